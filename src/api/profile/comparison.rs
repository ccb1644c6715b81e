//! Sets a recorded job beside a run of its model, by the same definitions on both sides.

use std::path::Path;

use crate::base::human::{self, counted};
use crate::lang::spec::Operation;
use crate::result::profile::{Profile, Traffic};
use crate::result::{FIT_SCHEMA, JobComparison, JobFigure, PhaseResult, PhaseStatus, RankResult, RunResult};

/// A model's figure is close if it differs by at most this share.
const MAX_DIFFERENCE: f64 = 0.05;
/// Storage is another if it takes this many times as long for a read and for a byte, and this many seconds longer for a read.
const MAX_LATENCY_RATIO: f64 = 3.0;
const MAX_LATENCY_GAP: f64 = 20e-6;
/// A result tells neither the sizes nor the places of its reads of headers, so they must be less than this share.
const MAX_HEADER_SHARE: f64 = 0.05;
/// Other files with less than this share of the bytes are not worth a note.
const MIN_OTHER_SHARE: f64 = 0.01;

/// A value, or a clause that says why there is none.
type Value = Result<f64, &'static str>;

/// The run's phases that read, or those that write.
struct Phases<'a>(Vec<&'a PhaseResult>);

impl<'a> Phases<'a> {
    fn of(run: &'a RunResult, verbs: [Operation; 2]) -> Self {
        Self(run.phases.iter().filter(|phase| verbs.contains(&phase.verb)).collect())
    }

    fn sum(&self, figure: impl Fn(&PhaseResult) -> u64) -> f64 {
        self.0.iter().fold(0.0, |sum, phase| sum + figure(phase) as f64)
    }

    fn bytes(&self) -> f64 {
        self.sum(|phase| phase.bytes) + self.sum(|phase| phase.overhead_bytes)
    }

    fn requests(&self) -> f64 {
        self.sum(|phase| phase.requests) + self.sum(|phase| phase.overhead_requests)
    }

    /// The mean of a figure over all data requests, if each phase with requests has the figure.
    fn mean(&self, figure: impl Fn(&PhaseResult) -> Option<f64>) -> Option<f64> {
        let busy = self.0.iter().filter(|phase| phase.requests > 0);
        let sum: f64 = busy.map(|phase| Some(figure(phase)? * phase.requests as f64)).sum::<Option<f64>>()?;
        Some(sum / self.sum(|phase| phase.requests)).filter(|mean| mean.is_finite())
    }

    fn sequential_share(&self) -> Value {
        if self.sum(|phase| phase.overhead_requests) > MAX_HEADER_SHARE * self.requests() {
            return Err("the result does not tell where its reads of headers lie");
        }
        self.mean(|phase| phase.sequential_share).ok_or("the result does not tell the order of its reads")
    }
}

/// `obstacle` says why two known values still cannot be compared. A difference is held against `scale`, or else against
/// the job's value.
fn figure(name: &'static str, job: Value, model: Value, obstacle: Option<&str>, scale: Option<f64>) -> JobFigure {
    let reason = job.err().or(model.err()).or(obstacle).map(String::from);
    let (job, model) = (job.ok(), model.ok());
    let difference = job.zip(model).filter(|_| reason.is_none()).map(|(job, model)| model - job);
    let is_close = difference.zip(scale.or(job)).map(|(difference, scale)| difference.abs() <= MAX_DIFFERENCE * scale);
    JobFigure { name, job, model, difference, is_close, reason }
}

pub fn compare(job: &Profile, run: &RunResult, [recording, result]: [&Path; 2]) -> JobComparison {
    let reading = Phases::of(run, [Operation::Read, Operation::Load]);
    let writing = Phases::of(run, [Operation::Write, Operation::Save]);
    let main = run.phases.iter().filter(|phase| phase.parent.is_none()).max_by_key(|phase| (phase.steps, phase.bytes));
    let extent = other_extent(job, run, main);
    let extent = extent.as_deref();
    let mut figures = Vec::new();
    let reads = ["bytes_read", "read_requests", "mean_read_bytes"];
    let writes = ["bytes_written", "write_requests", "mean_write_bytes"];
    figures.extend(transfers(reads, &job.traffic[0], &reading, extent));
    let sequential = job.traffic[0].sequential_share.ok_or("the recording does not show the order of reads");
    figures.push(figure(
        "sequential_share",
        unless_mapped(&job.traffic[0], sequential),
        reading.sequential_share(),
        has_repeats(&job.traffic[0]).then_some("the model may leave out reads that the page cache serves"),
        Some(1.0),
    ));
    figures.extend(transfers(writes, &job.traffic[1], &writing, extent));
    let opens = Some(job.traffic[0].opens + job.traffic[1].opens).filter(|opens| *opens > 0.0);
    let model_opens = reading.sum(|phase| phase.opens) + writing.sum(|phase| phase.opens);
    figures.push(figure("opens", opens.ok_or("the trace has no opens"), Ok(model_opens), extent, None));

    let latencies = job.traffic[0].mean_latency.filter(|_| !job.traffic[0].is_mapped);
    let latencies = latencies.zip(reading.mean(|phase| Some(phase.latency.as_ref()?.mean)));
    let storage = other_storage(job, run, latencies, reading.bytes() / reading.requests());
    figures.extend(steps(job, main, extent, storage.as_deref()));
    JobComparison {
        schema: FIT_SCHEMA,
        recording: recording.display().to_string(),
        result: result.display().to_string(),
        workload: run.workload.clone(),
        simulated: run.simulated,
        figures,
        notes: notes(job, run, latencies.is_none() && storage.is_none()),
    }
}

fn has_repeats(reads: &Traffic) -> bool {
    !reads.is_mapped && reads.repeated[0] > MAX_DIFFERENCE * reads.requests
}

fn unless_mapped(traffic: &Traffic, value: Value) -> Value {
    if traffic.is_mapped { Err("the job mapped its data, which no call shows") } else { value }
}

fn transfers(names: [&'static str; 3], job: &Traffic, model: &Phases, extent: Option<&str>) -> [JobFigure; 3] {
    let mean = |bytes: f64, requests: f64| {
        if requests > 0.0 { Ok(bytes / requests) } else { Err("one side has no such requests") }
    };
    let job_mean = unless_mapped(job, mean(job.bytes, job.requests));
    let [repeats, repeated_bytes] = job.repeated;
    let fewest_bytes = job.bytes - repeated_bytes;
    let fewest_requests = (job.requests - repeats).max(1.0);
    let bytes = figure(names[0], unless_mapped(job, Ok(job.bytes)), Ok(model.bytes()), extent, None);
    let requests = figure(names[1], unless_mapped(job, Ok(job.requests)), Ok(model.requests()), extent, None);
    let size = figure(names[2], job_mean, mean(model.bytes(), model.requests()), None, None);
    [allowing(bytes, fewest_bytes), allowing(requests, fewest_requests), allowing(size, fewest_bytes / fewest_requests)]
}

/// A model may leave out any of the job's reads that the page cache serves. So its figure is also close if it lies between
/// the job's figure and the figure without those reads.
fn allowing(mut figure: JobFigure, without_repeats: f64) -> JobFigure {
    if let (Some(job), Some(model), Some(is_close)) = (figure.job, figure.model, &mut figure.is_close) {
        let lowest = job.min(without_repeats) * (1.0 - MAX_DIFFERENCE);
        let highest = job.max(without_repeats) * (1.0 + MAX_DIFFERENCE);
        *is_close = (lowest..=highest).contains(&model);
    }
    figure
}

/// Why the totals of the two sides are not totals of the same work.
fn other_extent(job: &Profile, run: &RunResult, main: Option<&PhaseResult>) -> Option<String> {
    let has_status = |status| run.phases.iter().any(|phase| phase.status == status);
    let reads_data = |main: &&PhaseResult| {
        job.epochs > 0 && !matches!(main.verb, Operation::Write | Operation::Save | Operation::Load)
    };
    let epochs = main.filter(reads_data).map_or(job.epochs, |main| main.epochs_run);
    if run.ranks != job.ranks {
        Some(format!("the job had {}, and the run {}", counted(job.ranks, "rank"), human::count(run.ranks)))
    } else if epochs != job.epochs {
        Some(format!("the job had {}, and the run {}", counted(job.epochs, "epoch"), human::count(epochs)))
    } else if has_status(PhaseStatus::Skipped) {
        Some("the run left out a phase".into())
    } else if has_status(PhaseStatus::Capped) {
        Some("`duration` ended the run".into())
    } else {
        (!job.gaps.is_empty()).then(|| "the recording is partial".into())
    }
}

/// Why the run's waits say nothing about the job's. `latencies` has the mean read of the job and of the run, and
/// `mean_read` is the size of the run's.
fn other_storage(job: &Profile, run: &RunResult, latencies: Option<(f64, f64)>, mean_read: f64) -> Option<String> {
    if run.simulated {
        return Some("the run was simulated".into());
    }
    if run.warnings.iter().any(|warning| warning.code == "null_engine") {
        return Some("the run touched no storage".into());
    }
    let is_in_run = |folder: &str| run.locations.iter().any(|location| Path::new(folder).starts_with(location));
    let is_far = |a: f64, b: f64| a.max(b) > MAX_LATENCY_RATIO * a.min(b);
    let size_ratio = job.traffic[0].bytes / job.traffic[0].requests / mean_read;
    match latencies {
        Some((job, run))
            if is_far(job, run) && is_far(job, run * size_ratio) && (job - run).abs() > MAX_LATENCY_GAP =>
        {
            let [job, run] = [job, run].map(human::seconds);
            Some(format!("the storage or its cache differed: a read took {job} in the job, and {run} in the run"))
        }
        None if !job.groups.iter().any(|group| is_in_run(&group.folder)) => {
            Some("the run used another folder, which may be on other storage".into())
        }
        _ => None,
    }
}

fn steps(job: &Profile, main: Option<&PhaseResult>, extent: Option<&str>, storage: Option<&str>) -> [JobFigure; 4] {
    let training = job.training.as_ref().map_err(|reason| *reason);
    let waits = training.and_then(|training| training.waits.as_ref().map_err(|reason| *reason));
    let main = main.and_then(|phase| Some((phase, phase.steps?))).ok_or("the run has no steps");
    let too_short = "the run has no step after its first, or no compute";
    let per_step = |time: fn(&RankResult) -> f64| {
        let (phase, steps) = main?;
        let later_steps = steps.saturating_sub(phase.epochs_run) as f64 * phase.ranks.len() as f64;
        let sum: f64 = phase.ranks.iter().map(time).sum();
        if later_steps > 0.0 { Ok(sum / later_steps) } else { Err(too_short) }
    };
    let compute = per_step(|rank| rank.compute_seconds);
    let wait = per_step(|rank| rank.data_wait_seconds + rank.delivery_wait_seconds + rank.barrier_wait_seconds);
    let au = main.and_then(|(phase, _)| phase.au.ok_or(too_short));
    let step_time = training.ok().zip(waits.ok()).map(|(training, waits)| training.compute + waits.mean);
    let other_ranks = main.is_ok_and(|(phase, _)| phase.ranks.len() as u64 != job.ranks);
    let load = storage.or(extent.filter(|_| other_ranks));
    [
        figure("steps", training.map(|training| training.steps), main.map(|(_, steps)| steps as f64), extent, None),
        figure("step_compute_seconds", training.map(|training| training.compute), compute, None, None),
        figure("step_wait_seconds", waits.map(|waits| waits.mean), wait, load, step_time),
        figure("au", waits.map(|waits| waits.au), au, load, Some(1.0)),
    ]
}

fn notes(job: &Profile, run: &RunResult, is_speed_unknown: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if !job.gaps.is_empty() {
        notes.push(format!("The recording is partial: {}.", job.gaps.join("; ")));
    }
    if job.has_failed {
        notes.push("The job failed, so it may have ended early.".into());
    }
    let [repeats, repeated_bytes] = job.traffic[0].repeated;
    if has_repeats(&job.traffic[0]) {
        notes.push(format!(
            "About {} of the job's reads, with {}, repeated what it had just read. The page cache serves such reads, so a \
             model that leaves them out counts as close.",
            human::count(repeats as u64),
            human::bytes(repeated_bytes)
        ));
    }
    if job.is_slowed {
        notes.push("strace slowed each call, so the job's times are longer than without it.".into());
    }
    if !run.plan.overrides.is_empty() {
        let changes = run.plan.overrides.iter().map(|change| format!("{}={}", change.path, change.value));
        notes.push(format!("The run changed the model with {}.", human::quoted(changes, "and")));
    }
    if is_speed_unknown && job.training.as_ref().is_ok_and(|training| training.waits.is_ok()) {
        notes.push("The recording does not show whether the storage or its cache was as fast as in the run.".into());
    }
    if job.other_bytes > MIN_OTHER_SHARE * (job.traffic[0].bytes + job.traffic[1].bytes) && !job.traffic[0].is_mapped {
        let bytes = human::bytes(job.other_bytes);
        notes.push(format!("The job's figures leave out {bytes} in other files, such as logs and settings."));
    }
    notes
}
