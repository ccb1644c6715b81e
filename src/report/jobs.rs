//! The jobs' part of the text of `wlrun exec`.

use super::page::Page;
use crate::base::human::{bandwidth, bytes, counted, large, percent, seconds};
use crate::result::{JobResult, Together};

/// The shares of the bytes at which the curve of traffic is shown.
const SHOWN_POINTS: [f64; 5] = [0.1, 0.2, 0.4, 0.6, 0.8];

pub fn describe(page: &mut Page, jobs: &[JobResult], together: &Together) {
    if together.total.bytes_per_second.is_none() {
        return;
    }
    page.heading("all jobs", &[counted(jobs.len() as u64, "job"), seconds(together.total.seconds)]);
    for job in jobs {
        let au = job.au.map_or(String::new(), |au| format!(" · AU {}", percent(au)));
        let goodput = job.goodput.map_or(String::new(), |goodput| format!(" · goodput {}", percent(goodput)));
        page.row(&job.name, format!("{} in {}{au}{goodput}", rates(job), seconds(job.seconds)));
    }
    page.row("together", page.strong(&rates(&together.total)));
    page.row(
        "device",
        together.device_bytes.map_or("unknown".into(), |fetched| format!("{} fetched", bytes(fetched as f64))),
    );
    let Some(traffic) = &together.traffic else { return };
    let hottest = page
        .strong(&format!("{} of the stored bytes served 80% of the traffic", percent(traffic.share_for_80_percent)));
    let sampled = if traffic.is_sampled { ", by a sample" } else { "" };
    page.row("hot data", format!("{hottest}; {} were read{sampled}", percent(traffic.read_share)));
    let shown = traffic.curve.iter().filter(|point| SHOWN_POINTS.contains(&point.bytes));
    let points = shown.map(|point| format!("{:.0}% → {:.0}%", point.bytes * 100.0, point.traffic * 100.0));
    page.row("", format!("hottest bytes → traffic: {}", points.collect::<Vec<_>>().join(" · ")));
}

fn rates(job: &JobResult) -> String {
    let [bytes, samples, requests] =
        [job.bytes_per_second, job.samples_per_second, job.requests_per_second].map(Option::unwrap_or_default);
    if bytes == 0.0 && requests > 0.0 {
        return format!("{} requests/s", large(requests));
    }
    format!("{} · {} samples/s · {} requests/s", bandwidth(bytes), large(samples), large(requests))
}
