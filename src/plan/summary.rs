//! The plan as data: what `wlrun plan --format json` prints.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::alignment::{MIN_ALIGNMENT, check_direct_writes};
use super::checkpoint::ModelPlan;
use super::cost::{self, Cost};
use super::fetches::Fetches;
use super::schedule::{Epoch, Schedule};
use super::service::ServicePlan;
use super::sizes::PlannedSizes;
use super::timetable::Timetable;
use super::{generated_files, group, min_time, staging};
use crate::base::diagnostic::{Code, Diagnostic, names_secret};
use crate::base::json;
use crate::base::units::Nanos;
use crate::format::Files;
use crate::lang::expr::Value;
use crate::lang::spec::{
    BoundPhase, BoundWorkload, Change, Dataset, Decode, Operation, PhaseTree, Steps, Target, Verb, Word,
};

pub const SCHEMA: &str = "wlrun.plan/1";

/// What a workload will do, and what it demands of storage.
///
/// It serialises to the JSON of `wlrun plan`, which has more keys than this type has public fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Plan {
    pub(crate) schema: String,
    /// The workload's name.
    pub workload: String,
    /// How many accelerators are emulated.
    pub ranks: u64,
    pub(crate) accelerator: Option<String>,
    /// The datasets, in source order.
    pub datasets: Vec<DatasetPlan>,
    pub(crate) models: Vec<ModelPlan>,
    /// The phases in source order, each before those nested in it.
    pub phases: Vec<PhasePlan>,
    /// A lower bound on the time of the whole run, however fast the storage is.
    #[serde(default)]
    pub min_seconds: Option<f64>,
    pub(crate) overrides: Vec<Override>,
    /// The plan of each job. The jobs' datasets, models and phases are also in the lists above.
    #[serde(serialize_with = "save_jobs", deserialize_with = "load_jobs")]
    #[cfg_attr(test, schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>"))]
    pub(crate) jobs: Vec<Plan>,
}

/// What JSON keeps of a job's plan. The rest is in the lists of the whole plan.
#[derive(Serialize, Deserialize)]
struct SavedJob {
    name: String,
    ranks: u64,
}

fn save_jobs<S: serde::Serializer>(jobs: &[Plan], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(jobs.iter().map(|job| SavedJob { name: job.workload.clone(), ranks: job.ranks }))
}

fn load_jobs<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Plan>, D::Error> {
    let plan = |job: SavedJob| Plan {
        schema: SCHEMA.into(),
        workload: job.name,
        ranks: job.ranks,
        accelerator: None,
        datasets: Vec::new(),
        models: Vec::new(),
        phases: Vec::new(),
        min_seconds: None,
        overrides: Vec::new(),
        jobs: Vec::new(),
    };
    Ok(Vec::<SavedJob>::deserialize(input)?.into_iter().map(plan).collect())
}

/// A dataset's size.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DatasetPlan {
    /// The name of its block.
    pub name: String,
    pub(crate) format: String,
    pub(crate) path: String,
    /// How many files it has.
    pub files: u64,
    /// How many samples all files hold.
    pub samples: u64,
    /// The payload, or its expected value if sizes are random.
    pub bytes: u128,
    pub(crate) bytes_are_exact: bool,
    pub(crate) framing_bytes: u128,
    /// The bytes at the ends of existing files that are left out, because they are too few for a sample of `sample_size`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tail_bytes: Option<u128>,
    /// The fewest files that the workload's rules accept, and their payload. Only `wlrun plan` works these out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) required_files: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) required_bytes: Option<u128>,
    pub(crate) generated: bool,
    /// Whether the files are the user's own. `path` is then their glob.
    pub(crate) existing: bool,
    #[serde(skip)]
    pub(crate) root: Option<std::path::PathBuf>,
}

/// A phase's work. The figures describe its first epoch, summed over ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PhasePlan {
    /// The name of its block.
    pub name: String,
    pub(crate) job: Option<String>,
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) verb: Operation,
    pub(crate) dataset: Option<String>,
    pub(crate) model: Option<String>,
    /// Which ranks read the checkpoint in a `load`: `all` or `writers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) readers: Option<String>,
    /// In an object cache, the member's mean number of reads, writes or deletes in a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) operations_per_turn: Option<f64>,
    /// The phase that it is nested in.
    pub(crate) parent: Option<String>,
    /// How often the stream is run or a checkpoint moved, in all of the workload; `None` is unlimited.
    pub epochs: Option<u64>,
    /// The steps that each rank takes; `None` for a phase without steps.
    pub steps_per_epoch: Option<u64>,
    /// The time of each step's all-reduce. `delivery_seconds` is the time to copy a batch of mean size to the device.
    pub(crate) all_reduce_seconds: Option<f64>,
    pub(crate) delivery_seconds: Option<f64>,
    /// The number of turns of a `mix` or an `each`.
    pub(crate) turns_per_epoch: Option<u128>,
    /// The samples that are consumed.
    pub samples_per_epoch: u128,
    /// The samples that no step uses.
    pub dropped_per_epoch: u128,
    /// The payload that is moved.
    pub bytes_per_epoch: u128,
    pub(crate) bytes_are_exact: bool,
    pub(crate) framing_bytes_per_epoch: u128,
    pub(crate) over_read_bytes_per_epoch: u128,
    pub(crate) requests_per_epoch: u128,
    pub(crate) requests_are_exact: bool,
    pub(crate) opens_per_epoch: u128,
    pub(crate) opens_are_exact: bool,
    /// The dataset's files and folders that a `list` finds. The folders may hold other entries too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) entries_per_epoch: Option<u128>,
    #[serde(skip)]
    pub(crate) units_per_epoch: u128,
    /// A lower bound on the time of all the phase's epochs, with its pauses and its nested phases.
    #[serde(default)]
    pub min_seconds: Option<f64>,
    /// Whether files stay open from epoch to epoch. The opens and the index bytes are then the first epoch's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keeps_files_across_epochs: bool,
    /// What is read of footers, headers and indexes after the opens.
    pub(crate) index_bytes_per_epoch: u128,
    /// Whether the framing and the request sizes are guesses.
    #[serde(skip)]
    pub(crate) is_rough: bool,
    pub(crate) smallest_request_bytes: u64,
    pub(crate) largest_request_bytes: u64,
    pub(crate) request_sizes: Option<PlannedSizes>,
    /// What page faults fetch from the storage, under `io = mmap`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fetches: Option<Fetches>,
    pub(crate) selected: Option<Selected>,
    /// The `copy` that is proved to stage everything that this phase reads.
    pub(crate) staged_by: Option<String>,
    /// The payload a second that keeps every accelerator busy; `None` without compute time.
    pub demand_bytes_per_second: Option<f64>,
    pub(crate) demand_samples_per_second: Option<f64>,
    pub(crate) demand_requests_per_second: Option<f64>,
    pub(crate) demand_opens_per_second: Option<f64>,
    /// The most requests that the workers, their units and the prefetch window allow at once.
    pub(crate) requests_in_flight: u64,
    /// The most requests that one worker can have in flight, given its units.
    #[serde(skip)]
    pub(crate) reachable_depth: u64,
    /// The share of the workers' time that `preprocess` and `think` take at full accelerator use.
    pub(crate) demand_worker_sleep: Option<f64>,
    /// The CPU cores that `preprocess` needs to keep one accelerator fully busy. Reading and decoding need more.
    pub(crate) cores_per_accelerator: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) service: Option<ServicePlan>,
    pub(crate) memory_bytes: u128,
    /// The stored size of the samples that a real loader's shuffle buffers would hold. wlrun does not keep them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shuffle_buffer_bytes: Option<u128>,
    pub(crate) stages: Vec<StagePlan>,
}

/// What `select` keeps of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Selected {
    pub columns: u64,
    pub of_columns: u64,
    #[serde(deserialize_with = "json::number_or_null")]
    pub byte_share: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct StagePlan {
    pub stage: String,
    /// Whether the counts are of one rank's list, rather than of the list that all ranks share.
    pub per_rank: bool,
    pub fewest_units: u64,
    pub most_units: u64,
}

/// A value that `extends` or `--set` put in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Override {
    pub path: String,
    pub value: String,
    /// `--set`, or a file and line.
    pub origin: String,
    pub replaced: Option<String>,
    pub replaced_origin: Option<String>,
}

impl Plan {
    /// `files` holds the files of each dataset. A dataset whose files are unknown is left out, and so are its phases.
    pub(crate) fn new(workload: &BoundWorkload, files: &[Option<Files>]) -> Result<Self, Vec<Diagnostic>> {
        Self::of_all(workload, files, false)
    }

    /// Plans without the datasets whose files can only be found by reading storage.
    pub(crate) fn of_generated(workload: &BoundWorkload) -> Result<Self, Vec<Diagnostic>> {
        Self::new(workload, &generated_files(workload))
    }

    /// Like `of_generated`, but fast enough for every keystroke, because it counts requests and opens only roughly.
    pub(crate) fn sketch(workload: &BoundWorkload) -> Result<Self, Vec<Diagnostic>> {
        Self::of_all(workload, &generated_files(workload), true)
    }

    fn of_all(workload: &BoundWorkload, files: &[Option<Files>], is_sketch: bool) -> Result<Self, Vec<Diagnostic>> {
        let mut plan = Self::of_part(workload, files, is_sketch)?;
        let mut errors = Vec::new();
        for (job, files) in workload.with_parts(files).filter(|(part, _)| part.is_job) {
            let Ok(job_plan) = Self::of_part(job, files, is_sketch).map_err(|found| errors.extend(found)) else {
                continue;
            };
            for dataset in &job_plan.datasets {
                let is_new =
                    plan.datasets.iter().all(|known| (&known.root, &known.path) != (&dataset.root, &dataset.path));
                if is_new {
                    plan.datasets.push(dataset.clone());
                }
            }
            plan.models.extend(job_plan.models.iter().cloned());
            plan.phases.extend(job_plan.phases.iter().cloned());
            plan.min_seconds = plan.min_seconds.zip(job_plan.min_seconds).map(|(others, job)| others.max(job));
            plan.jobs.push(job_plan);
        }
        if errors.is_empty() { Ok(plan) } else { Err(errors) }
    }

    fn of_part(workload: &BoundWorkload, files: &[Option<Files>], is_sketch: bool) -> Result<Self, Vec<Diagnostic>> {
        let mut phases = Vec::<PhasePlan>::new();
        let mut errors = Vec::new();
        let timetable = Timetable::new(workload, files, is_sketch);
        for members in workload.phase_trees.iter().flat_map(PhaseTree::runs) {
            let phase = &members[0];
            let schedules = members.iter().map(|member| Schedule::first(workload, member, files));
            let Some(schedules) = schedules.collect::<Option<Vec<_>>>() else { continue };
            errors.extend(schedules.iter().filter_map(|schedule| check_direct_writes(schedule, MIN_ALIGNMENT).err()));
            let planned = match phase.target {
                Target::Model(_) => Ok(vec![PhasePlan::of_checkpoint(&schedules[0])]),
                Target::Dataset(_) => PhasePlan::together(workload, &schedules, files, is_sketch),
            };
            let Ok(mut planned) = planned.map_err(|error| errors.push(error)) else { continue };
            if let (Some(nesting), Ok(timetable)) = (&phase.nesting, &timetable) {
                let parent = workload.tree_of(phase).members[0].outer_name();
                let is_known = !nesting.counts_steps || phases.iter().rev().any(|other| other.name == *parent);
                planned[0].epochs = Some(timetable.epochs_of(phase)).filter(|epochs| is_known && *epochs != u64::MAX);
                planned[0].parent = Some(parent.clone());
            }
            phases.extend(planned.into_iter().map(|planned| PhasePlan { job: workload.job(), ..planned }));
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        // The first epochs are valid by now, so this error can only come from a later epoch.
        timetable.map_err(|error| vec![error])?;
        let min_seconds = (!is_sketch).then(|| min_time::add(workload, files, &mut phases));
        let dataset = |(index, dataset): (usize, _)| {
            Some(DatasetPlan::new(dataset, files[index].as_ref()?, workload.first_writer(index).is_none()))
        };
        Ok(Self {
            schema: SCHEMA.into(),
            workload: workload.name.clone(),
            ranks: workload.ranks,
            accelerator: workload.accelerator.clone(),
            datasets: workload.datasets.iter().enumerate().filter_map(dataset).collect(),
            models: workload.models.iter().map(ModelPlan::new).collect(),
            phases,
            min_seconds,
            overrides: workload.changes.iter().map(Override::new).collect(),
            jobs: Vec::new(),
        })
    }

    /// The plans of the jobs, or this plan if there are no jobs.
    pub(crate) fn parts(&self) -> &[Self] {
        if self.jobs.is_empty() { std::slice::from_ref(self) } else { &self.jobs }
    }

    pub(crate) fn phase(&self, name: &str) -> Option<&PhasePlan> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    /// The phases of a plan without jobs, for a caller that looks up all of them.
    pub(crate) fn phases_by_name(&self) -> HashMap<&str, &PhasePlan> {
        self.phases.iter().map(|phase| (phase.name.as_str(), phase)).collect()
    }
}

impl DatasetPlan {
    fn new(dataset: &Dataset, files: &Files, is_generated: bool) -> Self {
        let sum = |figure: fn(&crate::format::Entry) -> u64| {
            files.entries().iter().map(|entry| u128::from(figure(entry))).sum::<u128>()
        };
        let mut plan = Self {
            name: dataset.name().into(),
            format: if files.are_directories() { "directories" } else { files.format.word() }.into(),
            path: String::new(),
            files: files.count,
            samples: sum(|entry| entry.samples) as u64,
            bytes: sum(|entry| entry.payload),
            bytes_are_exact: files.has_exact_payloads(),
            framing_bytes: sum(|entry| entry.stored.saturating_sub(entry.payload).saturating_sub(entry.tail_bytes)),
            tail_bytes: Some(sum(|entry| entry.tail_bytes)).filter(|bytes| *bytes > 0),
            required_files: None,
            required_bytes: None,
            generated: false,
            existing: true,
            root: dataset.root().map(Into::into),
        };
        match dataset {
            Dataset::Existing(existing) => plan.path.clone_from(&existing.glob),
            Dataset::Generated(generated) => {
                let ((stored, payload), shrinks) = (files.stored_bytes(), generated.content.shrinks());
                (plan.path, plan.samples) = (generated.path.clone(), generated.samples());
                plan.bytes = if shrinks { payload as u128 * u128::from(files.count) } else { generated.bytes() };
                plan.framing_bytes = (stored - payload).round() as u128 * u128::from(files.count);
                (plan.bytes_are_exact, plan.generated, plan.existing) =
                    (files.are_alike() && !shrinks, is_generated, false);
            }
        }
        plan
    }
}

impl PhasePlan {
    /// The time that a batch takes to the device.
    pub(crate) fn delivery_time(&self) -> Nanos {
        Nanos((self.delivery_seconds.unwrap_or(0.0) * 1e9).min(1e16) as u64)
    }

    /// The workers that one rank needs for `preprocess` alone, since a worker uses one core at most.
    pub(crate) fn workers_for_preprocess(&self) -> Option<u64> {
        self.cores_per_accelerator.map(|cores| cores.ceil() as u64)
    }

    pub(super) fn blank(phase: &BoundPhase) -> Self {
        Self { name: phase.name.clone(), verb: phase.operation(), epochs: phase.epochs, ..Self::default() }
    }

    /// Returns the plan of one phase, or the plan of a group followed by the plans of its members.
    fn together(
        workload: &BoundWorkload,
        schedules: &[Schedule],
        files: &[Option<Files>],
        is_sketch: bool,
    ) -> Result<Vec<Self>, Diagnostic> {
        let epochs = group::epochs_together(schedules, 0)?;
        let mut plans = Vec::new();
        for epoch in &epochs {
            let phase = &epoch.schedule.phase;
            if phase.follows_write && epoch.schedule.files.needs_binding() {
                let format = epoch.schedule.files.format;
                let (what, change) = if format.is_table() {
                    (format!("`{format}` files"), "use another format")
                } else {
                    ("compressed chunks".into(), "remove `compression`")
                };
                let message = format!("`{}` cannot read {what} in the turn that writes them", phase.name);
                let error = Diagnostic::new(Code::Inapplicable, message)
                    .at(&phase.stream_span, "their index is read before the run");
                return Err(error.help(format!("{change}, or read in a later phase")));
            }
            let staged_by = staging::prove(workload, phase, files)?.map(|copy| copy.name.clone());
            let mut plan = Self { staged_by, ..Self::new(epoch, is_sketch) };
            if !is_sketch {
                plan.fetches = Fetches::of(workload, epoch, &plan);
            }
            plans.push(phase.group.iter().fold(plan, |plan, (group, _)| plan.join(group, &epoch.schedule)));
        }
        if let Some((group, _)) = &schedules[0].phase.group {
            let mut outer = Self::of_group(group, &epochs, &plans);
            outer.take_steps(group, &epochs, &mut plans);
            plans.insert(0, outer);
        }
        Ok(plans)
    }

    fn new(epoch: &Epoch, is_sketch: bool) -> Self {
        let (schedule, cost) = (&epoch.schedule, cost::of(epoch, is_sketch));
        let phase = &schedule.phase;
        let samples_per_second = phase
            .steps
            .as_ref()
            .and_then(|steps| Some(schedule.all_ranks() as f64 * steps.batch as f64 * 1e9 / steps.mean_time()?));
        let batch_bytes = |steps: &Steps| steps.batch as f64 * cost.payload as f64 / epoch.samples_read as f64;
        let demand = |per_epoch: f64| samples_per_second.map(|rate| rate * (per_epoch / epoch.samples_read as f64));
        let names =
            [schedule.stream_name.clone()].into_iter().chain(phase.stages.iter().map(|(stage, _)| stage.to_string()));
        let stages =
            names.zip(&epoch.lengths).enumerate().map(|(position, (stage, (fewest_units, most_units)))| StagePlan {
                stage,
                per_rank: phase.service.is_none() && schedule.shard().is_some_and(|(shard, _)| position > shard),
                fewest_units: *fewest_units,
                most_units: *most_units,
            });
        Self {
            dataset: Some(schedule.dataset_name.clone()),
            steps_per_epoch: epoch.steps,
            all_reduce_seconds: phase.steps.as_ref().map(|steps| steps.all_reduce.seconds()).filter(|time| *time > 0.0),
            delivery_seconds: phase.steps.as_ref().and_then(|steps| Some(batch_bytes(steps) / steps.link?)),
            samples_per_epoch: epoch.samples(),
            dropped_per_epoch: if phase.steps.is_some() { epoch.samples_listed - epoch.samples() } else { 0 },
            bytes_per_epoch: cost.payload,
            bytes_are_exact: cost.payload_is_exact,
            framing_bytes_per_epoch: cost.moved.framing.round() as u128,
            over_read_bytes_per_epoch: cost.moved.over_read.round() as u128,
            requests_per_epoch: cost.moved.requests.round() as u128,
            requests_are_exact: cost.requests_are_exact,
            opens_per_epoch: (cost.opens + cost.opens_at_start).round() as u128,
            opens_are_exact: cost.opens_are_exact,
            entries_per_epoch: (schedule.files.folder_tree.as_ref())
                .map(|tree| super::listing::total(epoch, tree, |holdings| holdings.entries)),
            units_per_epoch: epoch.units,
            keeps_files_across_epochs: phase.keeps_files_across_epochs(),
            index_bytes_per_epoch: if phase.verb == Verb::Read {
                (cost.index_reads * cost.moved.index_bytes + cost.opening_bytes) as u128
            } else {
                0
            },
            is_rough: cost.moved.is_rough,
            smallest_request_bytes: cost.moved.smallest_request,
            largest_request_bytes: cost.moved.largest_request,
            request_sizes: cost.sizes.planned(cost.moved.requests),
            selected: schedule.files.selected().map(|(columns, of_columns, byte_share)| Selected {
                columns,
                of_columns,
                byte_share,
            }),
            demand_bytes_per_second: demand(cost.payload as f64),
            demand_samples_per_second: samples_per_second,
            demand_requests_per_second: demand(cost.moved.requests),
            demand_opens_per_second: demand(cost.opens),
            requests_in_flight: in_flight(epoch, &cost),
            reachable_depth: reachable_depth(epoch, &cost),
            demand_worker_sleep: demand(sleep_seconds(epoch)).map(|sleep| sleep / busy_workers(epoch) as f64),
            cores_per_accelerator: phase.preprocess_cores(),
            service: ServicePlan::of(epoch, cost.payload, samples_per_second),
            memory_bytes: memory(epoch, phase, &cost),
            shuffle_buffer_bytes: shuffle_buffer_bytes(epoch, &cost),
            stages: stages.collect(),
            ..Self::blank(phase)
        }
    }
}

/// The workers that have a unit to work on, and room in the prefetch window for it.
fn busy_workers(epoch: &Epoch) -> u64 {
    let workers = epoch.units.min(epoch.schedule.all_workers().into()) as u64;
    workers.min(samples_in_window(epoch))
}

fn samples_in_window(epoch: &Epoch) -> u64 {
    let per_rank = |steps: &Steps| steps.prefetch.max(1).saturating_mul(steps.batch);
    let phase = &epoch.schedule.phase;
    // The threads of a service wait only for room in their worker's buffer.
    let steps = phase.steps.as_ref().filter(|_| phase.service.is_none());
    steps.map_or(u64::MAX, per_rank).saturating_mul(epoch.schedule.ranks)
}

fn requests_per(things: f64, cost: &Cost) -> u64 {
    (cost.moved.requests / things).ceil().max(1.0) as u64
}

/// A worker's requests drain before its next unit, and before its next file.
fn reachable_depth(epoch: &Epoch, cost: &Cost) -> u64 {
    epoch.schedule.phase.depth.min(requests_per(cost.opens.max(cost.file_changes).max(epoch.units as f64), cost))
}

fn in_flight(epoch: &Epoch, cost: &Cost) -> u64 {
    let in_window = samples_in_window(epoch).saturating_mul(requests_per(epoch.samples_read as f64, cost));
    (busy_workers(epoch) * reachable_depth(epoch, cost)).min(in_window)
}

/// The total time that all workers sleep in an epoch.
fn sleep_seconds(epoch: &Epoch) -> f64 {
    let phase = &epoch.schedule.phase;
    let sleeps = [(phase.preprocess, epoch.samples_read), (phase.think, epoch.units)];
    sleeps.iter().filter_map(|(time, times)| Some(time.as_ref()?.expectation(0) / 1e9 * *times as f64)).sum::<f64>()
        + 0.0
}

/// The buffers of all requests in flight, and what encoding or decoding holds.
fn memory(epoch: &Epoch, phase: &BoundPhase, cost: &Cost) -> u128 {
    let workers = epoch.units.min(epoch.schedule.all_workers().into());
    let in_flight = (workers * u128::from(phase.depth)).min(cost.moved.requests.ceil() as u128);
    let copies = match (epoch.schedule.files.format.is_table() || epoch.schedule.files.needs_binding(), phase.decode) {
        // A chunk is held twice: as stored, and as decoded arrays.
        (true, Decode::None) if phase.read_dataset().is_some() => 0,
        (true, _) => 2,
        (false, decode) => u128::from(decode == Decode::Full),
    };
    in_flight * u128::from(cost.moved.largest_request.next_multiple_of(4096))
        + workers * copies * u128::from(cost.moved.decoded_at_once)
}

fn shuffle_buffer_bytes(epoch: &Epoch, cost: &Cost) -> Option<u128> {
    let Schedule { phase, ranks, .. } = &epoch.schedule;
    phase.shuffle_buffer()?;
    let samples = (u128::from(phase.buffered_samples()) * u128::from(*ranks)).min(epoch.samples_read);
    Some((cost.payload as f64 * samples as f64 / epoch.samples_read as f64).round() as u128)
}

impl Override {
    fn new(change: &Change) -> Self {
        Self {
            path: change.path.clone(),
            value: match change.value {
                Value::Text(_) if names_secret(&change.path) => "\"xxx\"".into(),
                _ => change.value.to_string(),
            },
            origin: change.origin.to_string(),
            replaced: change.replaced.as_ref().map(|span| {
                span.source.masked()[span.start..span.end].split_whitespace().collect::<Vec<_>>().join(" ")
            }),
            replaced_origin: change.replaced.as_ref().map(ToString::to_string),
        }
    }
}
