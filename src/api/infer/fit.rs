//! Sets a workload's plan beside the recording that the workload was inferred from.

use crate::base::human;
use crate::infer::Model;
use crate::infer::usage::{self, Usage};
use crate::lang::spec::Operation;
use crate::plan::{PhasePlan, Plan};
use crate::recording::Recording;

/// A workload that explains less of the recorded bytes fits badly.
const MIN_EXPLAINED: f64 = 0.9;
/// So does a workload whose opens or requests differ from the job's by more than this factor.
const MAX_COUNT_RATIO: f64 = 1.5;
/// Counts that differ by less than this cannot matter.
const MIN_COUNT_DIFFERENCE: f64 = 100.0;
/// Bytes that are left out are not worth a remark below this share.
const MIN_LEFT_OUT_SHARE: f64 = 0.01;

/// The totals of the job or of its model. Data that the job mapped counts only with its opens.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    /// The bytes that were read, and the bytes that were written.
    bytes: [f64; 2],
    opens: f64,
    requests: f64,
}

#[derive(Debug, Default)]
pub struct Fit {
    job: Totals,
    model: Totals,
    /// The bytes that both the job and the model move, and the bytes that either moves, summed over the datasets.
    common_bytes: f64,
    all_bytes: f64,
    /// About how many bytes the job used of the mapped data that the model has too.
    mapped_bytes: f64,
    left_out_bytes: f64,
    /// The job's bytes and requests that the model lacks, and that the page cache would serve anyway.
    repeated_bytes: f64,
    absorbed_requests: f64,
}

impl Totals {
    fn add(&mut self, direction: usize, usage: Usage) {
        self.bytes[direction] += usage.bytes;
        self.opens += usage.opens;
        self.requests += usage.requests;
    }

    fn describe(&self) -> String {
        let [read, written] = self.bytes.map(human::bytes);
        let [opens, requests] = [(self.opens, "open"), (self.requests, "request")]
            .map(|(count, noun)| human::counted(count.round() as u64, noun));
        format!("{read} read, {written} written, {opens}, {requests}")
    }
}

fn planned(phase: &PhasePlan) -> Usage {
    let epochs = phase.epochs.unwrap_or(1) as f64;
    let opening_epochs = if phase.keeps_files_across_epochs { epochs.min(1.0) } else { epochs };
    let moved = phase.bytes_per_epoch + phase.framing_bytes_per_epoch + phase.over_read_bytes_per_epoch;
    let opens = phase.opens_per_epoch as f64 * opening_epochs;
    // The plan does not count the reads of headers, but each open then takes at least one.
    let header_reads = if phase.index_bytes_per_epoch > 0 { opens } else { 0.0 };
    Usage {
        bytes: moved as f64 * epochs + phase.index_bytes_per_epoch as f64 * opening_epochs,
        opens,
        requests: phase.requests_per_epoch as f64 * epochs + header_reads,
        ..Usage::default()
    }
}

impl Fit {
    pub fn new(recording: &Recording, model: &Model, plan: &Plan) -> Self {
        let mut fit = Self::default();
        let mut unexplained = usage::by_file(recording);
        let verbs = [[Operation::Read, Operation::Load], [Operation::Write, Operation::Save]];
        for target in &model.targets {
            for (direction, files) in target.files.iter().enumerate() {
                let mut job = Usage::default();
                files.iter().for_each(|file| job += std::mem::take(&mut unexplained[*file as usize][direction]));
                let mut modelled = Usage::default();
                let is_user = |phase: &&PhasePlan| {
                    phase.dataset.as_ref().or(phase.model.as_ref()) == Some(&target.name)
                        && verbs[direction].contains(&phase.verb)
                };
                plan.phases.iter().filter(is_user).for_each(|phase| modelled += planned(phase));
                fit.add(direction, job, modelled);
            }
        }
        for (usages, is_output) in unexplained.into_iter().zip(&model.is_output) {
            if usages[1].bytes + usages[1].mapped_bytes > 0.0 && !is_output {
                fit.left_out_bytes += usages[1].bytes;
            } else if usages.iter().any(|usage| usage.bytes + usage.mapped_bytes > 0.0) {
                // A file that is only opened is a lock.
                (0..).zip(usages).for_each(|(direction, usage)| fit.add(direction, usage, Usage::default()));
            }
        }
        fit
    }

    fn add(&mut self, direction: usize, mut job: Usage, mut modelled: Usage) {
        if job.is_mapped() && modelled.bytes > 0.0 {
            self.mapped_bytes += job.mapped_bytes;
            job = Usage { opens: job.opens, ..Usage::default() };
            modelled = Usage { opens: modelled.opens, ..Usage::default() };
        }
        self.job.add(direction, job);
        self.model.add(direction, modelled);
        let repeated_bytes = (job.bytes - modelled.bytes).max(0.0).min(job.repeated_bytes);
        self.repeated_bytes += repeated_bytes;
        self.absorbed_requests += (job.requests - modelled.requests).max(0.0).min(job.absorbed_requests);
        let job_bytes = job.bytes - repeated_bytes;
        self.common_bytes += job_bytes.min(modelled.bytes);
        self.all_bytes += job_bytes.max(job.mapped_bytes).max(modelled.bytes);
    }

    /// The share of the bytes that the model explains. Bytes that only the model moves count against it too. Returns
    /// `None` if nearly all the data was mapped.
    fn explained(&self) -> Option<f64> {
        (self.all_bytes > (1.0 - MIN_EXPLAINED) * self.mapped_bytes).then(|| self.common_bytes / self.all_bytes)
    }

    pub fn remarks(&self) -> Vec<String> {
        let share = self.explained().map(human::percent);
        let mut remarks = vec![match share {
            Some(share) if self.mapped_bytes == 0.0 => format!("the model explains {share} of the recorded bytes"),
            Some(share) => {
                format!("the model explains {share} of the recorded bytes, apart from mapped data, which no call shows")
            }
            None => "the job mapped its data, so its bytes and requests cannot be compared with the model's".into(),
        }];
        if self.explained().is_some() {
            remarks.push(format!("job:   {}", self.job.describe()));
            remarks.push(format!("model: {}", self.model.describe()));
        } else {
            let opens = human::counted(self.job.opens as u64, "open");
            remarks
                .push(format!("the job made {opens}, and the model makes {}", human::count(self.model.opens as u64)));
        }
        if self.repeated_bytes > MIN_LEFT_OUT_SHARE * self.all_bytes && self.explained().is_some() {
            let bytes = human::bytes(self.repeated_bytes);
            remarks.push(format!(
                "the share leaves out {bytes} that the job read twice in a row, and so from the page cache"
            ));
        }
        if self.left_out_bytes > MIN_LEFT_OUT_SHARE * (self.all_bytes + self.mapped_bytes) {
            remarks.push(format!("{} of logs and temporary files are left out", human::bytes(self.left_out_bytes)));
        }
        remarks
    }

    /// The factor by which the model's count of opens, and of requests, differs from the job's. It is 1 if the
    /// difference cannot matter.
    fn count_ratios(&self) -> [f64; 2] {
        let ratio = |job: f64, model: f64| {
            // Some tools do not trace opens.
            let matters = job > 0.0 && (job - model).abs() > MIN_COUNT_DIFFERENCE;
            if matters { job.max(model) / job.min(model).max(1.0) } else { 1.0 }
        };
        let requests = ratio(self.job.requests - self.absorbed_requests, self.model.requests);
        [ratio(self.job.opens, self.model.opens), if self.explained().is_some() { requests } else { 1.0 }]
    }

    /// How far the model is from the job. It is 0 for a perfect model, and about 0.1 if one figure is off by 10%.
    pub fn distance(&self) -> f64 {
        let bytes_ratio = 1.0 / self.explained().unwrap_or(1.0).max(0.001);
        self.count_ratios().into_iter().chain([bytes_ratio]).map(f64::ln).sum()
    }

    /// Says why the model fits badly, if it does.
    pub fn misfit(&self) -> Option<String> {
        let mut reasons = Vec::new();
        if let Some(share) = self.explained().filter(|share| *share < MIN_EXPLAINED) {
            reasons.push(format!("explains only {} of the bytes", human::percent(share)));
        }
        let counts =
            [("opens", self.job.opens, self.model.opens), ("requests", self.job.requests, self.model.requests)];
        for ((noun, job, model), ratio) in counts.into_iter().zip(self.count_ratios()) {
            if ratio > MAX_COUNT_RATIO {
                let [job, model] = [job, model].map(|count| human::count(count as u64));
                reasons.push(format!("makes {model} {noun} where the job made {job}"));
            }
        }
        (!reasons.is_empty())
            .then(|| format!("no compact model fits this job: the nearest {}", human::series(reasons, "and")))
    }
}
