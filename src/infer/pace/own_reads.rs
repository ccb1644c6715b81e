//! The steps of a thread that reads a batch and then computes on it.

use super::activity::{Activity, blocked, bytes_loaded, waits_on};
use super::rhythm::{self, Gap, MIN_COMPUTE, MIN_REGULARITY, MIN_SHORT_STEPS, MIN_STEPS, MIN_SURE_COMPUTE};
use super::spans::{Span, merged, scaled, span_of, total, within};
use super::work::Work;
use super::{Evidence, Found, Loop, Step, Worker, known};
use crate::base::units::Nanos;
use crate::infer::numbers::{median, regularity};
use crate::recording::{Channel, Event, ThreadId, Times};

/// Steps that compute for less of their time than this are pauses in plain I/O.
const MIN_UTILISATION: f64 = 0.02;
/// One sample takes at most this many files, or places in a file.
const MAX_PLACES_PER_SAMPLE: f64 = 3.0;
/// A thread that waits this often within each step shares a lock with other threads that compute.
const MIN_LOCK_WAITS_PER_STEP: f64 = 3.0;

/// Finds the steps of a thread whose waits, such as those for a GPU, are part of its compute.
pub fn alone(activity: &Activity, thread: ThreadId) -> Option<Found> {
    find(activity, thread, activity.of(thread).access_spans())
}

/// Finds the steps of a pool's thread, which waits for its next task or for other threads that read for it.
pub fn in_pool(activity: &Activity, thread: ThreadId) -> Option<Found> {
    let timeline = activity.of(thread);
    let without = |counts: &dyn Fn(&Event) -> bool| {
        let waits = timeline.waits.iter().chain(&timeline.receives).filter(|wait| counts(wait));
        let after_first_access = waits.filter(|wait| timeline.accesses.first().is_some_and(|at| at.start < wait.end()));
        let busy = after_first_access.map(|wait| span_of(wait)).chain(timeline.access_spans());
        find(activity, thread, busy.collect())
    };
    let is_long = |found: &Found| found.compute() >= MIN_SURE_COMPUTE * 2;
    let between_waits = without(&|_| true);
    if between_waits.as_ref().is_some_and(is_long) {
        return between_waits;
    }
    // An interpreter's lock cuts the compute of its threads into many short pieces.
    let is_cut_up = |found: &Found| {
        let waits =
            found.training.steps.iter().map(|step| within(&timeline.waits, &(step.compute_start()..step.end())));
        let long_waits = waits.map(|waits| waits.iter().filter(|wait| blocked(wait) >= MIN_COMPUTE).count() as f64);
        median(long_waits) >= Some(MIN_LOCK_WAITS_PER_STEP)
    };
    without(&|wait| !waits_on(wait, Channel::Condition)).filter(is_cut_up).or(between_waits)
}

fn find(activity: &Activity, thread: ThreadId, busy: Vec<Span>) -> Option<Found> {
    let timeline = activity.of(thread);
    let busy = merged(busy);
    let all_gaps = rhythm::gaps(&busy, timeline);
    let work = Work::new(timeline);
    let mut level = Level::around(rhythm::beat(&all_gaps)?, &all_gaps, &work)?;
    while let Some(batches) = level.batches_of_samples(&all_gaps, &work) {
        level = batches;
    }
    // Where a request has no duration, the gap after it may be the storage's time.
    let reads_per_step = median(work.between(&level.gaps, |sum| sum.reads))?;
    let has_durations = activity.recording.times == Times::Measured;
    let only_faults = work.before(Nanos::MAX).faults == work.before(Nanos::MAX).reads;
    let may_be_latency = (!has_durations && reads_per_step < 2.0) || (only_faults && level.beat < MIN_SURE_COMPUTE);
    if !level.is_rhythm(&work) || may_be_latency {
        return None;
    }
    let Level { mut gaps, beat, .. } = level;

    // What the thread read before a gap of another length, it read to set up.
    let is_usual = |gap: &Gap| gap.compute <= scaled(beat, 2.5) && gap.compute >= scaled(beat, 0.4);
    let set_up = gaps.iter().position(is_usual)?;
    let earliest = set_up.checked_sub(1).map_or(busy[0].start, |last| gaps[last].span.end);
    gaps.drain(..set_up);
    let last_read = timeline.accesses.iter().rfind(|event| bytes_loaded(event) > 0)?.end();
    if last_read > gaps.last()?.span.end {
        let start = gaps.last()?.span.end.max(last_read);
        gaps.push(Gap { span: start..start.saturating_add(beat), compute: beat });
    }

    let mut steps = rhythm::steps(earliest, &gaps);
    let last_sample = work.time_per_sample(&busy, &steps).min(scaled(beat, 0.5));
    for step in &mut steps {
        let decoding = last_sample.min(step.compute);
        step.wait = step.wait.saturating_add(decoding);
        step.compute -= decoding;
    }
    if rhythm::utilisation(&steps) < MIN_UTILISATION {
        return None;
    }
    let batches = steps.iter().map(Step::loading).collect();
    let workers = vec![Worker { threads: vec![thread], batches }];
    Some(Found {
        training: Loop { rank: activity.recording.rank_of(thread), consumer: thread, start: earliest, steps, workers },
        workers: known(0, Evidence::Measured),
        prefetch: known(0, Evidence::Measured),
        workers_make_batches: false,
        evidence: if has_durations { Evidence::Inferred } else { Evidence::Assumed },
    })
}

/// The gaps above some length. The gaps after each sample are one level, and the gaps after each batch are the next.
struct Level {
    beat: Nanos,
    gaps: Vec<Gap>,
    /// How alike the reads between the gaps are.
    regularity: f64,
}

impl Level {
    /// Keeps the gaps near `beat` or longer, with the limit that cuts the reads most evenly.
    fn around(beat: Nanos, all_gaps: &[Gap], work: &Work) -> Option<Self> {
        let level = |share: f64| {
            let gaps: Vec<Gap> = all_gaps.iter().filter(|gap| gap.compute >= scaled(beat, share)).cloned().collect();
            Self { beat, regularity: work.regularity(&gaps, 0.25), gaps }
        };
        // Of equal levels, the last wins.
        let levels = [0.15, 0.8, 0.3, 0.65, 0.5].into_iter().map(level);
        levels.filter(|level| level.gaps.len() >= MIN_STEPS).max_by(|a, b| a.regularity.total_cmp(&b.regularity))
    }

    /// The next level, if this level's gaps only decode one sample each.
    fn batches_of_samples(&self, all_gaps: &[Gap], work: &Work) -> Option<Self> {
        if self.beat >= MIN_SURE_COMPUTE && work.places_per_step(&self.gaps) > MAX_PLACES_PER_SAMPLE {
            return None;
        }
        let longer = all_gaps.iter().filter(|gap| gap.compute > scaled(self.beat, 1.6));
        let next = Self::around(rhythm::beat(longer)?, all_gaps, work)?;
        let time = |level: &Self| total(level.gaps.iter().map(|gap| gap.compute));
        let is_coarser = next.gaps.len() * 3 <= self.gaps.len() * 2;
        let matters = time(&next).ratio(time(self)) >= 0.05;
        (is_coarser && matters && next.regularity >= MIN_REGULARITY && !work.are_epochs(&next.gaps)).then_some(next)
    }

    /// Other processes interrupt a thread too, but only briefly, and not after exactly the same reads.
    fn is_rhythm(&self, work: &Work) -> bool {
        if self.beat < MIN_SURE_COMPUTE {
            return self.gaps.len() >= MIN_SHORT_STEPS && work.regularity(&self.gaps, 0.03) >= MIN_REGULARITY;
        }
        let lengths: Vec<f64> = self.gaps.iter().map(|gap| gap.compute.as_f64()).collect();
        self.regularity.max(regularity(&lengths)) >= MIN_REGULARITY
    }
}
