//! Arithmetic on spans of time.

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
