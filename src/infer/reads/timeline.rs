//! Tells which streams the job reads at the same time, which steps they feed, and how they take turns with the others.

use super::job::Job;
use super::source::Source;
use super::streams::Stream;
use crate::base::units::Nanos;
use crate::infer::pace::Step;

/// Two streams are read at the same time if the job changes between them this often, and also for this share of the
/// shorter stream's runs.
const MIN_CHANGES: usize = 16;
const MIN_CHANGES_PER_RUN: f64 = 0.03;
/// An activity that feeds fewer steps at a time than this only happens to lie between the steps of another.
const MIN_STEPS_PER_BURST: usize = 2;

/// Streams that the job reads at the same time. Each activity becomes one phase.
pub struct Activity {
    /// The positions of the streams.
    pub streams: Vec<usize>,
    /// The steps of all ranks, in the order of their compute.
    pub steps: Vec<Step>,
    /// How many times the activity runs, with the main activity in between.
    pub bursts: u64,
    /// Whether the main activity has steps both before and after this activity's first read.
    pub interrupts_main: bool,
    times: Vec<Nanos>,
}

pub struct Timeline {
    /// The activities, in the order of their first reads.
    pub activities: Vec<Activity>,
    /// The position of the activity with the most steps, or else with the most bytes.
    pub main: usize,
}

impl Timeline {
    /// The positions of all activities, starting with the main activity.
    pub fn main_first(&self) -> impl Iterator<Item = usize> {
        [self.main].into_iter().chain((0..self.activities.len()).filter(|position| *position != self.main))
    }
}

/// `streams` must not be empty.
pub fn find(job: &Job, sources: &[Source], streams: &[Stream]) -> Timeline {
    let mut activities = activities(sources, streams);
    let is_setup = |activity: &Activity| streams[activity.streams[0]].is_setup;
    let mut steps: Vec<Step> = job.pace.loops.iter().flat_map(|one| &one.steps).copied().collect();
    steps.sort_by_key(Step::compute_start);
    for step in steps.into_iter().filter(|_| job.has_steps()) {
        // A step computes on the data that was read last.
        let latest_read = |activity: &&mut Activity| {
            activity.times[..activity.times.partition_point(|time| *time <= step.compute_start())].last().copied()
        };
        if let Some(activity) = activities.iter_mut().filter(|activity| !is_setup(activity)).max_by_key(latest_read) {
            activity.steps.push(step);
        }
    }
    let weight = |activity: &Activity| {
        let is_for_training = !sources[streams[activity.streams[0]].source].is_named_held_out();
        let bytes: f64 = activity.streams.iter().map(|stream| streams[*stream].accesses.bytes()).sum();
        (is_for_training && activity.steps.len() >= MIN_STEPS_PER_BURST, activity.steps.len(), bytes as u64)
    };
    let main = (0..activities.len()).max_by_key(|position| weight(&activities[*position])).unwrap_or(0);
    for other in (0..activities.len()).filter(|other| *other != main) {
        let bursts = bursts(&activities[other].times, &activities[main].times);
        activities[other].bursts = bursts;
        if activities[other].steps.len() < MIN_STEPS_PER_BURST * job.ranks as usize * bursts as usize {
            let strays = std::mem::take(&mut activities[other].steps);
            activities[main].steps.extend(strays);
            activities[main].steps.sort_by_key(Step::compute_start);
        }
        let start = activities[other].times[0];
        let earlier_steps = activities[main].steps.partition_point(|step| step.compute_start() < start);
        activities[other].interrupts_main =
            (2 * job.ranks as usize..activities[main].steps.len()).contains(&earlier_steps);
    }
    Timeline { activities, main }
}

fn activities(sources: &[Source], streams: &[Stream]) -> Vec<Activity> {
    let mut activities: Vec<Activity> = Vec::new();
    for (position, stream) in streams.iter().enumerate() {
        let times = stream.times();
        let is_concurrent = |activity: &&mut Activity| {
            let first = &streams[activity.streams[0]];
            let is_held_out = |stream: &Stream| sources[stream.source].is_named_held_out();
            let runs = stream.accesses.runs.len().min(first.accesses.runs.len());
            let changes = 2 * gaps(&times, &activity.times).count();
            (first.is_setup, is_held_out(first)) == (stream.is_setup, is_held_out(stream))
                && changes >= MIN_CHANGES.max((MIN_CHANGES_PER_RUN * runs as f64) as usize)
        };
        match activities.iter_mut().find(is_concurrent) {
            Some(activity) => {
                activity.streams.push(position);
                activity.times.extend(times);
                activity.times.sort();
            }
            None => {
                let streams = vec![position];
                activities.push(Activity { streams, steps: Vec::new(), bursts: 1, interrupts_main: false, times });
            }
        }
    }
    activities.sort_by_key(|activity| activity.times[0]);
    activities
}

/// For each gap between two of `times` that holds any of `others`, how many it holds.
fn gaps<'a>(times: &'a [Nanos], others: &'a [Nanos]) -> impl Iterator<Item = usize> + 'a {
    let mut passed = times.first().map_or(0, |first| others.partition_point(|other| other <= first));
    let within = move |time: &Nanos| {
        let count = others[passed..].iter().take_while(|other| *other <= time).count();
        passed += count;
        count
    };
    times.iter().map(within).filter(|count| *count > 0)
}

/// The main activity's workers go on prefetching at the start of a burst, so only long gaps lie between two bursts.
fn bursts(times: &[Nanos], main_times: &[Nanos]) -> u64 {
    let longest = gaps(times, main_times).max().unwrap_or(0);
    let is_long = |gap: &usize| 3 * gap >= longest && gap.saturating_mul(1000) >= main_times.len() && *gap >= 8;
    1 + gaps(times, main_times).filter(is_long).count() as u64
}
