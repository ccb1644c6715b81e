//! Chooses the glob for a dataset, and asks what it matches on this machine.

use std::collections::{BTreeSet, HashSet};

use super::formats::{Formats, Survey};
use super::job::Job;
use crate::base::split_names::is_held_out;
use crate::infer::files::{Glob, MAX_KINDS, base, masked};
use crate::recording::Action;

/// A glob for `paths`, and the files that it matches if they are here. `strangers` are other datasets' files, and
/// `example` is the file whose parts the survey describes.
pub fn find(
    job: &Job,
    formats: &dyn Formats,
    paths: &[&str],
    strangers: &[&str],
    example: &str,
) -> (Glob, Option<Survey>) {
    let unreached = if job.is_cut_short() { unreached_files(job, paths, strangers) } else { Vec::new() };
    let wanted: Vec<&str> = paths.iter().copied().chain(unreached.iter().map(String::as_str)).collect();
    let glob = Glob::of(&wanted, strangers, job.is_cut_short());
    let Some(survey) = formats.survey(&glob, example, &[]) else { return (glob, None) };

    // The glob may match files that the job has no use for, such as `7_mask.png` beside `7.png`.
    let kinds: BTreeSet<String> = paths.iter().map(|path| masked(base(path))).collect();
    let is_unlike = |name: &&String| kinds.len() <= MAX_KINDS && !kinds.contains(&masked(base(name)));
    let unlike: Vec<String> = survey.names.iter().filter(is_unlike).map(|name| glob.folder.clone() + name).collect();
    if unlike.is_empty() {
        return (glob, Some(survey));
    }
    let strangers: Vec<&str> = strangers.iter().copied().chain(unlike.iter().map(String::as_str)).collect();
    let narrower = Glob::of(&wanted, &strangers, job.is_cut_short());
    let survey = if narrower == glob { Some(survey) } else { formats.survey(&narrower, example, &[]) };
    (narrower, survey)
}

/// A made-up file in each folder that the job listed beside the folders that it has read from so far.
fn unreached_files(job: &Job, paths: &[&str], strangers: &[&str]) -> Vec<String> {
    let listed = job.recording.events.iter().filter_map(|event| match event.action {
        Action::List { directory } => Some(job.recording.file(directory).path.trim_end_matches('/')),
        _ => None,
    });
    let listed: BTreeSet<&str> = listed.collect();
    let Some(above) = parent(paths[0]).and_then(parent).filter(|above| listed.contains(above)) else {
        return Vec::new();
    };
    let taken: HashSet<&str> = strangers.iter().filter_map(|path| parent(path)).collect();
    let is_sibling =
        |folder: &&str| parent(folder) == Some(above) && !is_held_out(base(folder)) && !taken.contains(folder);
    listed.into_iter().filter(is_sibling).map(|folder| format!("{folder}/{}", base(paths[0]))).collect()
}

fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(folder, _)| folder)
}
