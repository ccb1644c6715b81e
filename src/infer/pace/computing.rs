//! Turns a consumer's waits and marks into steps, also where a step left no sign.

use super::activity::Activity;
use super::rhythm::{self, Gap, MIN_COMPUTE, MIN_REGULARITY, MIN_SHORT_STEPS, MIN_STEPS, MIN_SURE_COMPUTE};
use super::spans::{Span, covered, length, merged, scaled, span_of};
use super::supply::Supply;
use crate::base::units::Nanos;
use crate::infer::numbers::{median, regularity};
use crate::recording::ThreadId;

/// The most steps that one gap without signs is taken to hold.
const MAX_HIDDEN_STEPS: f64 = 4096.0;

/// The same, where nothing tells how many batches there were. A longer gap is likelier a pause.
const MAX_MULTIPLE: f64 = 16.5;

/// The gaps in which a consumer computed.
pub struct Computing {
    pub gaps: Vec<Gap>,
    pub beat: Nanos,
    /// The share of the gaps that are alike.
    pub regularity: f64,
    /// The merged times in which the consumer waited for data or read it.
    pub waits: Vec<Span>,
}

/// Cuts the time between the waits at the marks.
pub fn between(activity: &Activity, consumer: ThreadId, waits: Vec<Span>, marks: &[Nanos]) -> Option<Computing> {
    let timeline = activity.of(consumer);
    let signs = merged(waits.iter().cloned().chain(marks.iter().map(|&mark| mark..mark)).collect());
    let mut all_gaps = rhythm::gaps(&signs, timeline);
    let savers = activity.other_writers(consumer);
    let holds_checkpoint = |gap: &Gap| savers.checkpoint_time(&gap.span) > Nanos::ZERO;
    let beat =
        rhythm::beat(all_gaps.iter().filter(|gap| !holds_checkpoint(gap))).or_else(|| rhythm::beat(&all_gaps))?;
    // A consumer that waits while other threads save a checkpoint has still made only one step.
    let own_waits = merged(timeline.waits.iter().map(|wait| span_of(wait)).collect());
    let shorten = |gap: &mut Gap| {
        if gap.compute > beat && holds_checkpoint(gap) && covered(&own_waits, &gap.span) >= (gap.compute - beat) / 2 {
            gap.compute = beat;
        }
    };
    all_gaps.iter_mut().for_each(shorten);
    let has_marks = marks.len() * 2 > all_gaps.iter().filter(|gap| gap.compute >= beat / 2).count();
    let divisor = if has_marks { None } else { common_divisor(&all_gaps, beat) };
    let beat = divisor.unwrap_or(beat);
    let lengths_from = |shortest: Nanos| -> Vec<f64> {
        all_gaps.iter().filter(|gap| gap.compute >= shortest).map(|gap| gap.compute.as_f64()).collect()
    };
    let regularity = if divisor.is_some() { 1.0 } else { regularity(&lengths_from(scaled(beat, 0.2))) };
    let shortest = scaled(beat, if regularity >= MIN_REGULARITY { 0.45 } else { 0.25 }).max(MIN_COMPUTE);

    // A mark takes no time, and a mark soon after a wait or another mark belongs to the same batch.
    let edges = [signs.first()?.start, signs.last()?.end].map(|edge| edge..edge);
    let stops = merged(waits.iter().cloned().chain(edges).collect());
    let mut gaps = Vec::new();
    for pair in stops.windows(2) {
        let Span { mut start, end } = pair[0].end..pair[1].start;
        let inside = marks[marks.partition_point(|&mark| mark <= start)..].iter();
        for &mark in inside.take_while(|mark| mark.saturating_add(shortest) <= end) {
            if mark - start >= shortest {
                gaps.push(Gap::new(start..mark, timeline));
                start = mark;
            }
        }
        if end - start >= shortest {
            gaps.push(Gap::new(start..end, timeline));
        }
    }
    gaps.iter_mut().for_each(shorten);
    gaps.retain(|gap| gap.compute >= shortest);
    let mut computing = Computing { gaps, beat, regularity, waits };
    if divisor.is_some() {
        computing.split_multiples();
    }
    (computing.gaps.len() >= MIN_STEPS).then_some(computing)
}

/// A starved loop takes batches that arrive close together without a sign. Then its gaps are multiples of one step, and
/// this finds that step.
fn common_divisor(gaps: &[Gap], beat: Nanos) -> Option<Nanos> {
    let lengths: Vec<Nanos> = gaps.iter().map(|gap| gap.compute).filter(|&length| length >= beat / 5).collect();
    let multiple = |length: Nanos, step: Nanos| {
        let steps = length.ratio(step);
        ((steps - steps.round()).abs() <= 0.12).then(|| steps.round() as u64)
    };
    let fits = |&parts: &u64| {
        let multiples: Vec<u64> = lengths.iter().filter_map(|&length| multiple(length, beat / parts)).collect();
        let not_of_beat = multiples.iter().filter(|&&steps| steps % parts != 0).count();
        multiples.len() * 4 >= lengths.len() * 3 && not_of_beat >= MIN_STEPS.max(lengths.len() / 8)
    };
    let parts = (2..=4).filter(|&parts| beat / parts >= MIN_SURE_COMPUTE / 2).find(fits);
    let beat_fits =
        || lengths.iter().filter(|&&length| multiple(length, beat).is_some()).count() * 4 >= lengths.len() * 3;
    parts.map(|parts| beat / parts).or_else(|| beat_fits().then_some(beat))
}

impl Computing {
    /// The time in the gaps that are about one step long.
    pub fn time(&self) -> f64 {
        let usual = self.gaps.iter().filter(|gap| gap.compute <= scaled(self.beat, 1.5));
        usual.map(|gap| gap.compute.as_f64()).sum()
    }

    /// Whether the gaps are steps. `follow_reads` says that each gap takes about the same amount of data.
    pub fn is_credible(&self, follow_reads: bool) -> bool {
        let is_steady = follow_reads && self.regularity >= MIN_REGULARITY && self.gaps.len() >= MIN_SHORT_STEPS;
        self.beat >= MIN_SURE_COMPUTE || is_steady
    }

    /// Takes the time in which the consumer started new workers out of the gaps.
    pub fn shorten_gaps_around(&mut self, starts: impl Iterator<Item = Nanos>) {
        let mut starts: Vec<Nanos> = starts.collect();
        starts.sort_unstable();
        for gap in &mut self.gaps {
            let next = starts.get(starts.partition_point(|&start| start < gap.span.start));
            if let Some(&start) = next.filter(|&&start| start < gap.span.end) {
                let before = start - gap.span.start;
                let whole_steps = self.beat.saturating_mul((before / self.beat).max(1));
                gap.compute = gap.compute.min(whole_steps);
            }
        }
    }

    /// Splits the long gaps into as many steps as there were batches, and adds the steps after the last sign. If the supply
    /// is exact or the gap is unusually short, a gap in which the consumer had no batch is no step.
    pub fn fit_to(&mut self, supply: &Supply, is_exact: bool, end: Nanos) {
        let last_sign = self.gaps.last().map(|gap| gap.span.end).max(self.waits.last().map(|wait| wait.end));
        let tail = last_sign.unwrap_or(end).min(end)..end;
        let tail = Gap { compute: length(&tail), span: tail };
        let seen = self.gaps.len();
        let middle = median(self.gaps.iter().map(|gap| gap.compute.as_f64())).map_or(self.beat, Nanos::round);
        let usual = middle.clamp(scaled(self.beat, 0.7), self.beat);
        let mut steps: Vec<Gap> = Vec::new();
        for (index, gap) in std::mem::take(&mut self.gaps).into_iter().chain([tail]).enumerate() {
            let is_tail = index == seen;
            let stock = (supply.batches_at(gap.span.end.saturating_sub(self.beat / 4)) - steps.len() as f64).round();
            let room = gap.compute.ratio(usual);
            let soon_after = gap.span.end..gap.span.end.saturating_add(self.beat / 2);
            let runs_dry = is_exact && covered(&self.waits, &soon_after) >= self.beat / 4;
            let may_split = is_tail || runs_dry || room >= 2.5 || self.regularity >= MIN_REGULARITY;
            let is_odd = room < 0.75 && self.regularity >= MIN_REGULARITY;
            let fewest = if is_tail || is_exact || is_odd { 0.0 } else { 1.0 };
            let count = if may_split { (room + 0.25).floor().max(1.0) } else { 1.0 };
            let count = count.min(stock).clamp(fewest, MAX_HIDDEN_STEPS) as u64;
            if count == 1 && !is_tail {
                steps.push(gap);
                continue;
            }
            let compute = if is_tail { usual } else { usual.min(gap.compute / count.max(1)) };
            for start in (0..count).map(|step| gap.span.start.saturating_add(compute.saturating_mul(step))) {
                steps.push(Gap { span: start..start.saturating_add(compute), compute });
            }
        }
        self.gaps = steps;
    }

    /// Splits the gaps that are a whole number of steps long, where nothing tells how many batches there were.
    pub fn split_multiples(&mut self) {
        if self.regularity < MIN_REGULARITY {
            return;
        }
        let split = |gap: Gap| {
            let room = gap.compute.ratio(self.beat);
            let is_multiple = room <= MAX_MULTIPLE && (room - room.round()).abs() <= 0.2;
            let count = if is_multiple { (room.round() as u64).max(1) } else { 1 };
            let part = length(&gap.span) / count;
            let starts = (0..count).map(move |step| gap.span.start + part * step);
            starts.map(move |start| Gap { span: start..start + part, compute: gap.compute / count })
        };
        self.gaps = std::mem::take(&mut self.gaps).into_iter().flat_map(split).collect();
    }
}
