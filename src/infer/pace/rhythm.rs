//! The gaps in which a thread has nothing to do with its data, and their usual length.

use super::Step;
use super::activity::Timeline;
use super::spans::{Span, length, total};
use crate::base::units::Nanos;

/// A shorter gap is the time between two calls, and never a step.
pub const MIN_COMPUTE: Nanos = Nanos(1_000_000);
/// Fewer gaps of one length may be chance.
pub const MIN_STEPS: usize = 3;
/// Shorter gaps also come from decoding and from other processes' use of the CPU, so they need more proof.
pub const MIN_SURE_COMPUTE: Nanos = Nanos(8_000_000);
pub const MIN_SHORT_STEPS: usize = 10;
/// A rhythm is regular if this share of its steps are alike.
pub const MIN_REGULARITY: f64 = 0.6;

/// A time in which a loop's thread may have computed.
#[derive(Clone, Debug)]
pub struct Gap {
    pub span: Span,
    /// The gap's length, less its checkpoint.
    pub compute: Nanos,
}

impl Gap {
    pub fn new(span: Span, thread: &Timeline) -> Self {
        let compute = length(&span).saturating_sub(thread.checkpoint_time(&span));
        Self { span, compute }
    }
}

/// The gaps between merged spans that are long enough to be steps.
pub fn gaps(busy: &[Span], thread: &Timeline) -> Vec<Gap> {
    let between = busy.windows(2).map(|pair| pair[0].end..pair[1].start);
    let long = between.filter(|span| length(span) >= MIN_COMPUTE).map(|span| Gap::new(span, thread));
    long.filter(|gap| gap.compute >= MIN_COMPUTE).collect()
}

/// The usual length of the gaps: the median of the similar gaps that together take the most time.
pub fn beat<'a>(gaps: impl IntoIterator<Item = &'a Gap>) -> Option<Nanos> {
    let mut lengths: Vec<Nanos> = gaps.into_iter().map(|gap| gap.compute).collect();
    lengths.sort_unstable();
    let similar = |first: usize| {
        let count = lengths[first..].partition_point(|length| length.as_f64() <= lengths[first].as_f64() * 1.4);
        &lengths[first..first + count]
    };
    let groups = (0..lengths.len()).map(similar).filter(|group| group.len() >= MIN_STEPS);
    let heaviest = groups.max_by_key(|group| group[0].saturating_mul(group.len() as u64))?;
    Some(heaviest[heaviest.len() / 2])
}

/// Makes a step of each gap. The time before a gap is its step's wait.
pub fn steps(mut start: Nanos, gaps: &[Gap]) -> Vec<Step> {
    let step = |gap: &Gap| {
        let step_start = std::mem::replace(&mut start, gap.span.end).min(gap.span.start);
        Step { start: step_start, wait: gap.span.start - step_start, compute: gap.compute }
    };
    gaps.iter().map(step).collect()
}

/// The share of their time that the steps compute, after the first step's wait.
pub fn utilisation(steps: &[Step]) -> f64 {
    let compute = total(steps.iter().map(|step| step.compute));
    let wait = total(steps.iter().skip(1).map(|step| step.wait));
    compute.ratio(compute.saturating_add(wait).max(Nanos(1)))
}

impl Step {
    pub fn compute_start(&self) -> Nanos {
        self.start.saturating_add(self.wait)
    }

    /// The step's wait, with its last moment, at which a page fault takes no time.
    pub fn loading(&self) -> Span {
        self.start..self.compute_start().saturating_add(Nanos(1))
    }

    /// When the step would have ended without a checkpoint.
    pub fn end(&self) -> Nanos {
        self.compute_start().saturating_add(self.compute)
    }
}
