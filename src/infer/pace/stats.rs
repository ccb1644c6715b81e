//! Robust summaries of a few numbers, and arithmetic on spans of time.

use std::ops::Range;

use crate::base::units::Nanos;
use crate::recording::Event;

pub type Span = Range<Nanos>;

pub fn span_of(event: &Event) -> Span {
    event.start..event.end()
}

pub fn length(span: &Span) -> Nanos {
    span.end.saturating_sub(span.start)
}

pub fn total(times: impl IntoIterator<Item = Nanos>) -> Nanos {
    times.into_iter().fold(Nanos::ZERO, Nanos::saturating_add)
}

pub fn scaled(time: Nanos, factor: f64) -> Nanos {
    Nanos::round(time.as_f64() * factor)
}

/// Sorts the spans, and joins those that overlap.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// How much of `window` the merged `spans` cover.
pub fn covered(spans: &[Span], window: &Span) -> Nanos {
    let first = spans.partition_point(|span| span.end <= window.start);
    let inside = spans[first..].iter().take_while(|span| span.start < window.end);
    total(inside.map(|span| span.end.min(window.end).saturating_sub(span.start.max(window.start))))
}

/// The events, which are sorted, that start in `window`.
pub fn within<'a, 'e>(events: &'a [&'e Event], window: &Span) -> &'a [&'e Event] {
    let first = events.partition_point(|event| event.start < window.start);
    let count = events[first..].partition_point(|event| event.start < window.end);
    &events[first..first + count]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The share of the values that are within a quarter of their median. It is 0 if the median is 0.
pub fn regularity(values: &[f64]) -> f64 {
    share_near_median(values, 0.25)
}

/// The share of the values that differ from their median by at most `tolerance` of it.
pub fn share_near_median(values: &[f64], tolerance: f64) -> f64 {
    let Some(middle) = median(values.iter().copied()).filter(|&middle| middle > 0.0) else { return 0.0 };
    let close = values.iter().filter(|&&value| (value - middle).abs() <= middle * tolerance).count();
    close as f64 / values.len() as f64
}

/// The value below which `share` of the weight lies.
pub fn weighted_quantile(mut weighted: Vec<(u32, u64)>, share: f64) -> Option<u32> {
    weighted.sort_unstable();
    let mut left = weighted.iter().map(|&(_, weight)| weight as f64).sum::<f64>() * share;
    let reaches_share = |&(_, weight): &(u32, u64)| {
        left -= weight as f64;
        left <= 0.0
    };
    weighted.into_iter().find(reaches_share).map(|(value, _)| value)
}
