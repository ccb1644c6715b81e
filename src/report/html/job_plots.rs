//! The charts of a recorded job.

use super::chart::Chart;
use super::plots::{latency_histogram, size_histogram, time_ticks};
use crate::base::human::{bandwidth, count, large, seconds};
use crate::result::profile::{JobTimeline, Traffic, Waits};

/// Draws each series of amounts as rates. It returns `None` if all are zero.
fn rates(title: &str, seconds_each: f64, series: &[&[f64]], unit: fn(f64) -> String) -> Option<Chart> {
    let top = series.iter().copied().flatten().copied().reduce(f64::max).filter(|top| *top > 0.0)? / seconds_each;
    let length = series[0].len() as f64 * seconds_each;
    let caption = "from the first access to the last".into();
    let mut chart = Chart::new(title, caption, [0.0, length], [0.0, top * 1.05], unit);
    for (index, amounts) in series.iter().enumerate().filter(|(_, amounts)| amounts.iter().any(|amount| *amount > 0.0))
    {
        let level = |(interval, amount): (usize, &f64)| {
            [interval, interval + 1].map(|edge| [edge as f64 * seconds_each, amount / seconds_each])
        };
        let points = || amounts.iter().enumerate().flat_map(level);
        if index == 0 {
            chart.line("area", [[0.0, 0.0]].into_iter().chain(points()).chain([[length, 0.0]]));
        }
        chart.line(&format!("c{index}"), points());
    }
    time_ticks(&mut chart, length);
    Some(chart)
}

/// Calls show only a part of the reads of a job that maps its data, so such a job's chart has only its writes.
pub fn throughput(timeline: &JobTimeline, is_mapped: bool) -> Option<Chart> {
    let [read, written] = &timeline.bytes;
    if is_mapped {
        return rates("Throughput of writes", timeline.seconds_each, &[written], bandwidth);
    }
    let mut chart = rates("Throughput", timeline.seconds_each, &[read, written], bandwidth)?;
    if written.iter().any(|bytes| *bytes > 0.0) {
        chart.legend(["read", "written"].map(String::from));
    }
    Some(chart)
}

pub fn faults(timeline: &JobTimeline) -> Option<Chart> {
    rates("Page faults a second", timeline.seconds_each, &[&timeline.faults], large)
}

pub fn waits(waits: &Waits, compute: f64) -> Chart {
    let each = waits.steps_each;
    let caption = if each > 1 { format!("as the longest of each {each} steps") } else { "in each step".into() };
    let steps = (waits.longest.len() * each) as f64;
    let top = waits.longest.iter().copied().fold(compute, f64::max);
    let mut chart = Chart::new("Wait for data", caption, [0.0, steps + 0.5], [0.0, top * 1.05], seconds);
    for (bar, wait) in waits.longest.iter().enumerate().filter(|(_, wait)| **wait > 0.0) {
        let first = bar * each + 1;
        let corners = [[first as f64 - 0.4, 0.0], [(first + each - 1) as f64 + 0.4, *wait]];
        chart.block("c1", corners, 0.8, format!("step {}: {}", count(first as u64), seconds(*wait)));
    }
    chart.goal(compute, format!("compute {}", seconds(compute)));
    chart.ticks(1.0, |step| count(step.round() as u64));
    chart
}

/// `noun` is `Read` or `Write`.
pub fn requests(noun: &str, traffic: &Traffic) -> impl Iterator<Item = Chart> {
    let sizes = traffic.median_size.and_then(|median| size_histogram(&format!("{noun} sizes"), median, &traffic.sizes));
    let title = format!("{noun} latency");
    let latency = traffic.latency.and_then(|quantiles| latency_histogram(&title, quantiles, &traffic.latencies));
    sizes.into_iter().chain(latency)
}
