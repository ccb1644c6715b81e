//! Makes a trial of a search long enough that neither its prefetch nor its first step decides the answer.

use crate::base::diagnostic::Code;
use crate::base::host;
use crate::compiler::Workload;
use crate::lang::spec::{BoundPhase, Kind};
use crate::plan::Plan;

/// Growing a dataset that has too few files for one step takes at most this many tries.
const MAX_TRIES: usize = 16;
/// A read through a mapping fetches at most about this many windows of read-ahead besides its own bytes.
const MAX_WINDOWS_PER_READ: f64 = 3.0;
/// A mapped dataset is grown to this many times what a host caches of it, so that at most 5% of its reads are hits.
const DATA_PER_CACHED_BYTE: f64 = 20.0;

pub struct Lengthening<'a> {
    /// The workload, with the trial's number of ranks.
    pub workload: &'a Workload,
    /// A `mix` or an `each` appears as its members.
    pub phases: Vec<&'a BoundPhase>,
    /// An epoch should have this many times more steps than are prefetched.
    pub steps_per_prefetch: u64,
    pub may_add_files: bool,
    pub is_simulated: bool,
}

/// The steps that a phase's service can feed from the splits and buffers that it holds at once.
pub fn steps_ahead_in_service(workload: &Workload, phase: &BoundPhase) -> u64 {
    let Some(service) = &phase.service else { return 0 };
    let planned = || Some(Plan::sketch(&workload.spec).ok()?.phase(&phase.name)?.service.as_ref()?.steps_ahead);
    planned().unwrap_or((service.buffer * service.workers).div_ceil(service.ranks))
}

impl Lengthening<'_> {
    /// The values to set, as `PATH=EXPR`.
    pub fn sets(&self) -> Vec<String> {
        let mut sets = Vec::new();
        // A rule book says how long a run is, and forbids changes to that.
        let is_free = self.workload.spec.rules.is_none();
        if is_free {
            self.first_members().for_each(|phase| self.lift_caps(phase, &mut sets));
        }
        if self.may_add_files {
            self.add_files(&mut sets);
        }
        if is_free {
            self.first_members().for_each(|phase| self.keep_cadences(phase, &mut sets));
        }
        sets
    }

    /// The phases, with only the first member of each group.
    fn first_members(&self) -> impl Iterator<Item = &BoundPhase> {
        self.phases.iter().copied().filter(|phase| phase.group.as_ref().is_none_or(|(_, member)| *member == 0))
    }

    fn wanted_steps(&self, phase: &BoundPhase) -> u64 {
        if phase.steps.is_none() {
            return 0;
        }
        let ahead = phase.batches_ahead().saturating_add(steps_ahead_in_service(self.workload, phase));
        ahead.saturating_add(1).saturating_mul(self.steps_per_prefetch)
    }

    fn path(&self, phase: &BoundPhase, field: &str) -> String {
        self.workload.spec.path_of_field(phase, field)
    }

    /// The steps of each phase's epoch under `sets`, or the code of the reason why there is no plan.
    fn steps_with(&self, sets: &[String]) -> Result<Vec<u64>, Code> {
        let workload = self.workload.with(sets).map_err(|error| error.findings()[0].diagnostic.code)?;
        let plan = Plan::sketch(&workload.spec).map_err(|errors| errors[0].code)?;
        let steps = |phase: &&BoundPhase| {
            plan.phase(phase.outer_name()).and_then(|plan| plan.steps_per_epoch).unwrap_or(u64::MAX)
        };
        Ok(self.phases.iter().map(steps).collect())
    }

    fn lift_caps(&self, phase: &BoundPhase, sets: &mut Vec<String>) {
        let Some(steps) = &phase.steps else { return };
        let wanted = self.wanted_steps(phase);
        if steps.cap.is_some_and(|cap| cap < wanted) {
            sets.push(format!("{}={wanted}", self.path(phase, "steps")));
        }
        let time = wanted as f64 * steps.mean_time().unwrap_or(0.0) + phase.warmup().as_f64();
        if phase.duration.is_some_and(|duration| duration.as_f64() < time) {
            sets.push(format!("{}={}ms", self.path(phase, "duration"), (time / 1e6).ceil()));
        }
    }

    /// How many files a phase that maps parts of files needs, so that its page faults seldom find their pages cached.
    fn files_beyond_read_around(&self, phase: &BoundPhase) -> Option<u64> {
        let spec = &self.workload.spec;
        if !phase.reads_mapped_dataset() || !phase.splits_files() {
            return None;
        }
        let dataset = spec.datasets[phase.dataset()?].generated()?;
        let steps = phase.steps.as_ref()?;
        let sample_bytes = dataset.content.sample.mean_bytes();
        let places = phase.window_bytes().map_or(1.0, |window| 1.0 + window as f64 / sample_bytes);
        let fetched_per_sample = places * (sample_bytes + MAX_WINDOWS_PER_READ * phase.read_ahead.bytes as f64);
        let step_count = steps.cap.map_or(f64::INFINITY, |cap| cap.max(self.wanted_steps(phase)) as f64);
        let samples_per_host = step_count * steps.batch as f64 * spec.ranks.div_ceil(spec.host_count) as f64;
        let memory = spec.host_memory().unwrap_or_else(host::memory_bytes) as f64;
        let wanted_bytes = (samples_per_host * fetched_per_sample).min(memory) * DATA_PER_CACHED_BYTE;
        Some((wanted_bytes / (dataset.bytes() as f64 / dataset.files as f64)).ceil() as u64)
    }

    fn add_files(&self, sets: &mut Vec<String>) {
        let spec = &self.workload.spec;
        let declared: Vec<Option<u64>> = spec.datasets.iter().map(|dataset| Some(dataset.generated()?.files)).collect();
        let with_files = |files: &[Option<u64>]| {
            let grown = spec
                .settings
                .children_of(Kind::Dataset)
                .zip(files)
                .zip(&declared)
                .filter(|((_, now), before)| now != before);
            let more = grown.filter_map(|((node, files), _)| Some(format!("{}={}", node.path_of("files"), (*files)?)));
            sets.iter().cloned().chain(more).collect::<Vec<_>>()
        };
        // `best` holds the smallest file counts that have given the most steps so far, and those steps.
        let mut best: Option<(Vec<Option<u64>>, Vec<u64>)> = None;
        let mut files = declared.clone();
        for phase in self.phases.iter().filter(|_| self.is_simulated) {
            if let Some((dataset, count)) = phase.dataset().zip(self.files_beyond_read_around(phase)) {
                files[dataset] = files[dataset].max(Some(count));
            }
        }
        for _ in 0..MAX_TRIES {
            let steps = match self.steps_with(&with_files(&files)) {
                // More files add no steps to a stream that takes a fixed number of units.
                Ok(steps) if best.as_ref().is_some_and(|(_, before)| *before == steps) => break,
                Ok(steps) => best.insert((files.clone(), steps)).1.clone(),
                Err(Code::ZeroSteps | Code::EmptyStream) => vec![0; self.phases.len()],
                Err(_) => break,
            };
            let before = files.clone();
            for (phase, steps) in self.phases.iter().zip(steps) {
                let wanted = self.wanted_steps(phase);
                if steps < wanted
                    && let Some(dataset) = phase.dataset()
                {
                    let factor = if steps == 0 { 8.0 } else { wanted as f64 / steps as f64 };
                    // Every partition has the same number of files.
                    let generated = spec.datasets[dataset].generated();
                    let partitions = generated.and_then(|data| Some(data.files / data.content.files_per_partition?));
                    let grow = |count: u64| {
                        ((count as f64 * factor).ceil() as u64).checked_next_multiple_of(partitions.unwrap_or(1))
                    };
                    files[dataset] = files[dataset].max(before[dataset].and_then(grow));
                }
            }
            if files == before {
                break;
            }
        }
        if let Some((files, _)) = best {
            *sets = with_files(&files);
        }
    }

    /// A phase that is nested by epochs would run less often in longer epochs, so it is nested by steps instead.
    fn keep_cadences(&self, parent: &BoundPhase, sets: &mut Vec<String>) {
        if parent.nesting.is_some() {
            return;
        }
        let spec = &self.workload.spec;
        let position = self.phases.iter().position(|phase| phase.name == parent.name).unwrap_or(0);
        let steps_of = |sets: &[String]| self.steps_with(sets).map_or(1, |steps| steps[position]);
        for inner in &spec.tree_of(parent).nested {
            let Some(nesting) = inner.nesting.as_ref().filter(|nesting| !nesting.counts_steps) else { continue };
            let steps = steps_of(&[]);
            if steps < steps_of(sets) && nesting.cadence.first <= parent.epochs.unwrap_or(u64::MAX) {
                for (field, epochs) in [("every", nesting.cadence.every), ("after", nesting.cadence.first)] {
                    sets.push(format!("{}={}steps", self.path(inner, field), epochs.saturating_mul(steps)));
                }
            }
        }
    }
}
