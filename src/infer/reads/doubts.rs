//! Says where the main phase is less like the job than its fields suggest.

use super::job::Job;
use super::member::Member;
use super::timeline::Activity;
use crate::base::human;

/// A job that opens its files more often than this for each time that it reads them gets a remark.
const MAX_OPENS_PER_VISIT: f64 = 1.5;

/// With fewer steps, a streaming loader's reads may not have settled at one batch for each step.
const MIN_STREAMED_STEPS: usize = 200;

pub fn find(job: &Job, members: &[Member], activity: &Activity) -> Vec<String> {
    let mut doubts = Vec::new();
    if job.has_steps() && activity.steps.is_empty() {
        doubts.push("the job reads all its data before its first step, so the model has no steps".into());
    }
    if members.iter().any(|member| !member.source.is_here) {
        doubts.push("the model does not use the job's files, and generates files like those that the job read".into());
    }
    if members.iter().any(|member| member.is_mapped && member.stream.accesses.lacks_faults()) {
        doubts.push("the job maps its data, and the recording has no page faults, so what it reads is assumed".into());
    }
    let is_streamed = members.iter().any(|member| !member.units.unit.is_one_sample());
    if is_streamed && job.is_cut_short() && (1..MIN_STREAMED_STEPS * job.ranks as usize).contains(&activity.steps.len())
    {
        doubts.push("a shuffle buffer may still have been filling when the recording ended, so check `batch` or record for longer".into());
    }
    for member in members.iter().filter(|member| member.units.unit.is_whole_file()) {
        let opens = member.stream.accesses.opens.len() as f64 / member.units.pieces.len().max(1) as f64;
        if opens > MAX_OPENS_PER_VISIT {
            let times = human::figure(opens);
            doubts.push(format!(
                "the job opens a file of `{}` {times} times to read it, and the model once",
                member.source.name
            ));
        }
    }
    doubts
}
