//! What a thread reads between the gaps in its reading.

use std::collections::HashSet;

use super::Step;
use super::activity::{Timeline, bytes_loaded};
use super::rhythm::Gap;
use super::spans::{Span, covered, length, within};
use crate::base::units::Nanos;
use crate::infer::numbers::{median, share_near_median};
use crate::recording::{Action, Event, FileId};

/// A page fault this far ahead of the last one continues the same run, since the kernel maps the pages in between.
const MAX_FAULT_DISTANCE: u64 = 256 * 1024;

/// Running totals of what a thread read.
pub struct Work<'a> {
    accesses: &'a [&'a Event],
    /// The totals before each access, and after the last.
    totals: Vec<Totals>,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    opens: f64,
    /// Runs of consecutive bytes.
    runs: f64,
    bytes: f64,
    /// Reads and page faults.
    pub reads: f64,
    pub faults: f64,
}

impl<'a> Work<'a> {
    pub fn new(thread: &'a Timeline) -> Self {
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

    pub fn before(&self, time: Nanos) -> &Totals {
        &self.totals[self.accesses.partition_point(|event| event.start < time)]
    }

    pub fn between(&self, gaps: &[Gap], measure: fn(&Totals) -> f64) -> Vec<f64> {
        let at_end = |gap: &Gap| measure(self.before(gap.span.end));
        gaps.windows(2).map(|pair| at_end(&pair[1]) - at_end(&pair[0])).collect()
    }

    /// Samples may differ in size or share files, so the most regular measure counts.
    pub fn regularity(&self, gaps: &[Gap], tolerance: f64) -> f64 {
        let measures: [fn(&Totals) -> f64; 3] = [|sum| sum.opens, |sum| sum.runs, |sum| sum.bytes];
        measures
            .into_iter()
            .map(|measure| share_near_median(&self.between(gaps, measure), tolerance))
            .fold(0.0, f64::max)
    }

    pub fn places_per_step(&self, gaps: &[Gap]) -> f64 {
        let per_step = |measure| median(self.between(gaps, measure)).unwrap_or(0.0);
        let opens = per_step(|sum| sum.opens);
        let runs = per_step(|sum| sum.runs);
        if opens > 1.0 { opens } else { runs }
    }

    /// Whether the thread reads about the same places between all the gaps.
    pub fn are_epochs(&self, gaps: &[Gap]) -> bool {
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
    pub fn time_per_sample(&self, busy: &[Span], steps: &[Step]) -> Nanos {
        let per_sample = |step: &Step| {
            let load = step.loading();
            let first = self.before(load.start);
            let last = self.before(load.end);
            let opens = last.opens - first.opens;
            let samples = if opens > 1.0 { opens } else { last.runs - first.runs };
            let outside_calls = length(&load).saturating_sub(covered(busy, &load));
            if samples > 1.0 { outside_calls.as_f64() / (samples - 1.0) } else { 0.0 }
        };
        Nanos::round(median(steps.iter().map(per_sample)).unwrap_or(0.0))
    }
}
