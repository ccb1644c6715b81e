//! The charts of one phase.

use super::chart::{Chart, FRAME, tick_step};
use crate::base::human::{self, bandwidth, bytes, count, percent, seconds};
use crate::result::{LatencyBucket, PhaseResult, RankResult, SizeBucket};

/// Beyond these limits, neighbouring ranks share a cell, and neighbouring epochs share a bar.
const MAX_CELLS: usize = 1024;
const MAX_BARS: usize = 100;

/// One bar of a histogram of latencies or of sizes.
struct Bucket {
    up_to: f64,
    requests: f64,
}

fn whole(value: f64) -> String {
    count(value.round() as u128)
}

pub fn throughput(phase: &PhaseResult, demand: Option<f64>) -> Option<Chart> {
    // Each interval is its end time and its bytes.
    let mut intervals: Vec<(f64, f64)> = match &phase.timeline {
        Some(timeline) => (1..)
            .zip(&timeline.bytes)
            .map(|(index, bytes)| ((f64::from(index) * timeline.seconds_each).min(phase.seconds), *bytes as f64))
            .collect(),
        None => (phase.epochs.iter())
            .scan(0.0, |time, epoch| {
                *time += epoch.seconds;
                Some((*time, epoch.bytes as f64))
            })
            .collect(),
    };
    // Requests count when they complete, so an interval with few requests, or a very short last one, shows only noise.
    let each = (intervals.len() as f64 * 16.0 / phase.requests as f64).ceil().max(1.0) as usize;
    let end = intervals.last()?.0;
    let by_steps = match phase.steps {
        Some(steps) if phase.timeline.is_some() => (intervals.len() as f64 * 4.0 / steps as f64).ceil() as usize,
        _ => 1,
    };
    intervals = intervals
        .chunks(each.max(by_steps).max(1))
        .map(|run| (run[run.len() - 1].0, run.iter().map(|interval| interval.1).sum()))
        .collect();
    if let [.., before, _] = intervals[..]
        && end - before.0 < intervals[0].0 / 2.0
        && let Some(last) = intervals.pop()
    {
        *intervals.last_mut()? = (end, before.1 + last.1);
    }
    let mut start = 0.0;
    let mut points = Vec::new();
    if phase.bytes > 0 {
        for (end, bytes) in intervals {
            if end > start {
                let rate = bytes / (end - start);
                points.extend([[start, rate], [end, rate]]);
            }
            start = end;
        }
    }
    if points.is_empty() {
        return None;
    }
    let top = points.iter().map(|point| point[1]).chain(demand).reduce(f64::max)?;
    let caption = if phase.timeline.is_some() { "over the phase's own time" } else { "as the mean of each epoch" };
    let length = if phase.timeline.is_some() { phase.seconds } else { end };
    let mut chart = Chart::new("Throughput", caption.into(), [0.0, length], [0.0, top * 1.05], bandwidth);
    chart.line("area", [[0.0, 0.0]].into_iter().chain(points.iter().copied()).chain([[end, 0.0]]));
    chart.line("", points);
    demand.into_iter().for_each(|demand| chart.goal(demand, format!("demand {}", bandwidth(demand))));
    time_ticks(&mut chart, length);
    Some(chart)
}

pub fn time_ticks(chart: &mut Chart, length: f64) {
    let unit = [3600.0, 60.0].into_iter().find(|unit| length >= 10.0 * unit).unwrap_or(0.0);
    chart.ticks(if unit > 0.0 { tick_step(length / unit, 5.0).ceil() * unit } else { 0.0 }, seconds);
}

pub fn utilisation(phase: &PhaseResult) -> Option<Chart> {
    let epochs = phase.epochs.len() as f64;
    let each = phase.epochs.len().div_ceil(MAX_BARS).max(1);
    let caption = if each > 1 { format!("as the mean of each {each} epochs") } else { "in each epoch".into() };
    let mut chart =
        Chart::new("Accelerator use", caption, [-0.6, epochs - 0.4], [0.0, phase.au.map(|_| 1.0)?], percent);
    for (index, run) in phase.epochs.chunks(each).enumerate() {
        let known: Vec<f64> = run.iter().filter_map(|epoch| epoch.au).collect();
        let au = known.iter().sum::<f64>() / known.len() as f64;
        let first = (index * each) as f64;
        let class = if phase.min_au.is_some_and(|floor| au < floor) { "miss" } else { "" };
        let half = (epochs / 14.0).min(0.36);
        if au.is_finite() {
            chart.block(
                class,
                [[first - half, 0.0], [first + (run.len() - 1) as f64 + half, au]],
                0.8,
                format!("epoch {first}: {}", percent(au)),
            );
        }
    }
    chart.au_floor(phase.min_au);
    chart.ticks(1.0, whole);
    Some(chart)
}

/// Draws a histogram on a logarithmic axis, whose ticks are powers of `base`. A bucket spans a factor of `width`.
fn histogram(
    title: &str,
    caption: String,
    buckets: &[Bucket],
    (width, base): (f64, f64),
    unit: fn(f64) -> String,
) -> Option<Chart> {
    let all = buckets.iter().map(|bucket| bucket.requests).sum::<f64>();
    let log = |value: f64| value.max(1e-9).log(base);
    let (low, high) = ((log(buckets.first()?.up_to / width) - 0.3).floor(), (log(buckets.last()?.up_to) + 0.3).ceil());
    let top = buckets.iter().map(|bucket| bucket.requests / all).reduce(f64::max).filter(|top| top.is_finite())?;
    let mut chart = Chart::new(title, caption, [low, high], [0.0, top], percent);
    for bucket in buckets {
        let end = log(bucket.up_to);
        let span = log(width);
        let share = bucket.requests / all;
        chart.block(
            "",
            [[end - 0.92 * span, 0.0], [end - 0.08 * span, share]],
            0.8,
            format!("up to {}: {}", unit(bucket.up_to), whole(bucket.requests)),
        );
    }
    (0..12)
        .map(|index| low + f64::from(index) * ((high - low) / 7.0).ceil())
        .take_while(|power| *power <= high)
        .for_each(|power| chart.tick(power, unit(base.powf(power))));
    Some(chart)
}

pub fn latency(phase: &PhaseResult) -> Option<Chart> {
    let latency = phase.latency.as_ref()?;
    latency_histogram("Latency", [latency.p50, latency.p99], &phase.latency_histogram)
}

pub fn latency_histogram(title: &str, [median, p99]: [f64; 2], buckets: &[LatencyBucket]) -> Option<Chart> {
    let caption = format!("median {}, p99 {}", seconds(median), seconds(p99));
    let buckets = buckets.iter().map(|bucket| Bucket { up_to: bucket.up_to, requests: bucket.requests as f64 });
    histogram(title, caption, &Vec::from_iter(buckets), (std::f64::consts::SQRT_2, 10.0), seconds)
}

pub fn sizes(phase: &PhaseResult) -> Option<Chart> {
    let sizes = phase.request_sizes.as_ref()?;
    size_histogram("Request sizes", sizes.p50 as f64, &sizes.histogram)
}

pub fn size_histogram(title: &str, median: f64, buckets: &[SizeBucket]) -> Option<Chart> {
    let buckets = buckets.iter().map(|bucket| Bucket { up_to: bucket.up_to as f64, requests: bucket.requests as f64 });
    let caption = format!("median {}", bytes(median));
    histogram(title, caption, &Vec::from_iter(buckets), (2.0, 4.0), |size| human::size(size.round() as u64))
}

pub fn ranks(phase: &PhaseResult) -> Option<Chart> {
    let (what, figure): (_, fn(&RankResult) -> f64) = match phase.steps {
        Some(_) => ("waited for data, after first steps,", |rank| rank.data_wait_seconds),
        None => ("took", |rank| rank.seconds),
    };
    let each = phase.ranks.len().div_ceil(MAX_CELLS).max(1);
    let cells: Vec<f64> = phase.ranks.chunks(each).map(|run| run.iter().map(figure).fold(0.0, f64::max)).collect();
    if cells.len() < 2 {
        return None;
    }
    let least = cells.iter().copied().reduce(f64::min)?;
    let most = cells.iter().copied().reduce(f64::max)?;
    let mut chart = Chart::blank(
        "Ranks",
        format!("each {what} {} to {}; the stronger the colour, the longer", seconds(least), seconds(most)),
    );
    let columns = if cells.len() <= 8 { 8 } else { ((cells.len() as f64 * 2.4).sqrt() as usize).next_multiple_of(8) };
    let [left, right, top, _] = FRAME;
    let side = (right - left) / columns as f64;
    for (index, value) in cells.iter().enumerate() {
        let [x, y] = [left + (index % columns) as f64 * side, top + (index / columns) as f64 * side];
        let gap = (side / 12.0).max(0.7);
        let name = if each > 1 {
            format!("ranks {} to {}", index * each, phase.ranks.len().min((index + 1) * each) - 1)
        } else {
            format!("rank {index}")
        };
        let strength = if most > 0.0 { value / most } else { 0.0 };
        chart.block(
            "c1",
            [[x, y], [x + side - gap, y + side - gap]],
            0.1 + 0.9 * strength,
            format!("{name} {what} {}", seconds(*value)),
        );
        if index % (columns * (14.0 / side).ceil() as usize) == 0 {
            chart.label("end", [x, y + side / 2.0], [-6.0, 3.0], format!("rank {}", index * each));
        }
        chart.height = (y + side + 8.0).ceil();
    }
    Some(chart)
}

pub fn pattern(phase: &PhaseResult) -> Option<Chart> {
    let pattern = phase.access_pattern.as_ref().filter(|pattern| pattern.ranks.len() > 1)?;
    let low = *pattern.starts.iter().min()? as f64;
    let high = *pattern.ends.iter().max()? as f64;
    let ranks = pattern.ranks.iter().max()?.min(&7) + 1;
    let mut chart = Chart::new(
        "Access pattern",
        "offset against order, for the first pieces".into(),
        [0.0, pattern.ranks.len() as f64],
        [low, high],
        bytes,
    );
    for (index, (rank, (start, end))) in pattern.ranks.iter().zip(pattern.starts.iter().zip(&pattern.ends)).enumerate()
    {
        let [start, end] = [*start as f64, *end as f64];
        let tip = format!("rank {rank}: {} from {}", bytes(end - start), bytes(start));
        chart.dot(&format!("c{}", rank % 8), [[index as f64 + 0.1, start], [index as f64 + 0.9, end]], 4.0, tip);
    }
    chart.ticks(1.0, whole);
    chart.legend((0..ranks).map(|rank| format!("rank {rank}")));
    Some(chart)
}

/// The workers of a service over time, if an autoscaler has chosen them.
pub fn service_workers(phase: &PhaseResult) -> Option<Chart> {
    let service = phase.service.as_ref()?;
    let autoscaler = service.autoscaler.as_ref()?;
    let caption = "as the autoscaler chose them".into();
    let mut chart = Chart::new(
        "Service workers",
        caption,
        [0.0, phase.seconds],
        [0.0, service.workers.max(4) as f64],
        human::figure,
    );
    let ends = autoscaler.changes.iter().skip(1).map(|change| change.seconds).chain([phase.seconds]);
    let levels = autoscaler.changes.iter().zip(ends);
    chart.line("", levels.flat_map(|(change, end)| [change.seconds, end].map(|time| [time, change.workers as f64])));
    chart.ticks(0.0, seconds);
    Some(chart)
}
