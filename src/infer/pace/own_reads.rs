//! The steps of a thread that reads a batch and then computes on it.

use std::collections::HashSet;

use super::activity::{Activity, Timeline, blocked, bytes_loaded, waits_on};
use super::rhythm::{self, Gap, MIN_COMPUTE, MIN_REGULARITY, MIN_STEPS};
use super::stats::{Span, covered, length, median, merged, regularity, scaled, span_of, total, within};
use super::{Evidence, Found, Loop, Step, Worker, known};
use crate::base::units::Nanos;
use crate::recording::{Action, Channel, Event, FileId, ThreadId, Times};

/// Steps that compute for less of their time than this are pauses in plain I/O.
const MIN_UTILISATION: f64 = 0.02;
/// Gaps of this length, with several samples between them, are steps even if longer gaps come at regular times.
const MIN_SURE_COMPUTE: Nanos = Nanos(8_000_000);
/// One sample takes at most this many files, or places in a file.
const MAX_PLACES_PER_SAMPLE: f64 = 3.0;
/// A thread that waits this often within each step shares a lock with other threads that compute.
const MIN_LOCK_WAITS_PER_STEP: f64 = 3.0;
/// A page fault this far ahead of the last one continues the same run, since the kernel maps the pages in between.
const MAX_FAULT_DISTANCE: u64 = 256 * 1024;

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
    if !level.is_rhythm() || may_be_latency {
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
    let batches = steps.iter().map(|step| step.start..step.compute_start().saturating_add(Nanos(1))).collect();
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
            Self { beat, regularity: work.regularity(&gaps), gaps }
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

    /// Other processes interrupt a thread too, but neither at regular places nor for equal, long times.
    fn is_rhythm(&self) -> bool {
        let lengths: Vec<f64> = self.gaps.iter().map(|gap| gap.compute.as_f64()).collect();
        self.regularity >= MIN_REGULARITY || (self.beat >= MIN_SURE_COMPUTE && regularity(&lengths) >= MIN_REGULARITY)
    }
}

/// Running totals of what a thread read.
struct Work<'a> {
    accesses: &'a [&'a Event],
    /// The totals before each access, and after the last.
    totals: Vec<Totals>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    opens: f64,
    /// Runs of consecutive bytes.
    runs: f64,
    bytes: f64,
    /// Reads and page faults.
    reads: f64,
    faults: f64,
}

impl<'a> Work<'a> {
    fn new(thread: &'a Timeline) -> Self {
        let mut totals = vec![Totals::default()];
        let mut sum = Totals::default();
        let mut position: Option<(FileId, u64)> = None;
        for event in &thread.accesses {
            let mut go_to = |file, offset: u64, bytes, reach| {
                let continues = |(last, end): (FileId, u64)| last == file && offset >= end && offset - end <= reach;
                sum.runs += f64::from(!position.is_some_and(continues));
                position = Some((file, offset.saturating_add(bytes)));
            };
            match event.action {
                Action::Read(transfer) => go_to(transfer.file, transfer.offset, transfer.bytes, 0),
                Action::Fault { file, offset } => go_to(file, offset, 0, MAX_FAULT_DISTANCE),
                Action::Open { .. } => sum.opens += 1.0,
                _ => {}
            }
            sum.bytes += bytes_loaded(event) as f64;
            sum.reads += f64::from(bytes_loaded(event) > 0);
            sum.faults += f64::from(matches!(event.action, Action::Fault { .. }));
            totals.push(sum);
        }
        Self { accesses: &thread.accesses, totals }
    }

    fn before(&self, time: Nanos) -> &Totals {
        &self.totals[self.accesses.partition_point(|event| event.start < time)]
    }

    fn between(&self, gaps: &[Gap], measure: fn(&Totals) -> f64) -> Vec<f64> {
        let at_end = |gap: &Gap| measure(self.before(gap.span.end));
        gaps.windows(2).map(|pair| at_end(&pair[1]) - at_end(&pair[0])).collect()
    }

    /// Samples may differ in size or share files, so the most regular measure counts.
    fn regularity(&self, gaps: &[Gap]) -> f64 {
        let measures: [fn(&Totals) -> f64; 3] = [|sum| sum.opens, |sum| sum.runs, |sum| sum.bytes];
        measures.into_iter().map(|measure| regularity(&self.between(gaps, measure))).fold(0.0, f64::max)
    }

    fn places_per_step(&self, gaps: &[Gap]) -> f64 {
        let per_step = |measure| median(self.between(gaps, measure)).unwrap_or(0.0);
        let opens = per_step(|sum| sum.opens);
        let runs = per_step(|sum| sum.runs);
        if opens > 1.0 { opens } else { runs }
    }

    /// Whether the thread reads about the same places between all the gaps.
    fn are_epochs(&self, gaps: &[Gap]) -> bool {
        let places = |pair: &[Gap]| -> HashSet<(FileId, u64)> {
            let place = |event: &&Event| match event.action {
                Action::Read(transfer) => Some((transfer.file, transfer.offset)),
                Action::Fault { file, offset } => Some((file, offset)),
                _ => None,
            };
            within(self.accesses, &(pair[0].span.end..pair[1].span.end)).iter().filter_map(place).collect()
        };
        let [first, second] = [places(&gaps[0..2]), places(&gaps[1..3])];
        first.intersection(&second).count() * 4 > first.len() * 3
    }

    /// The usual time between two samples of a batch. The last sample takes it too, just before the compute.
    fn time_per_sample(&self, busy: &[Span], steps: &[Step]) -> Nanos {
        let per_sample = |step: &Step| {
            let load = step.start..step.compute_start();
            let (first, last) = (self.before(load.start), self.before(load.end.saturating_add(Nanos(1))));
            let opens = last.opens - first.opens;
            let samples = if opens > 1.0 { opens } else { last.runs - first.runs };
            let outside_calls = length(&load).saturating_sub(covered(busy, &load));
            if samples > 1.0 { outside_calls.as_f64() / (samples - 1.0) } else { 0.0 }
        };
        Nanos::round(median(steps.iter().map(per_sample)).unwrap_or(0.0))
    }
}
