//! The rows that describe a preprocessing service, in a plan and in a result.

use super::page::Page;
use crate::base::human::{self, bandwidth, bytes, count, counted, percent, seconds};
use crate::lang::spec::{Decode, Phase};
use crate::plan::PhasePlan;
use crate::result::{PhaseResult, ServiceResult};

fn sizes(stored: f64, decoded: Option<f64>, sent: f64) -> String {
    let decoded = decoded.map_or(String::new(), |size| format!(" · {} decoded", bytes(size)));
    format!("{} stored{decoded} · {} sent", bytes(stored), bytes(sent))
}

pub fn planned(page: &mut Page, phase: &Phase, plan: &PhasePlan) {
    let Some((service, plan)) = phase.service.as_ref().zip(plan.service.as_ref()) else { return };
    let workers = match service.autoscaling {
        Some(autoscaling) => format!("{} to {}", autoscaling.min_workers, counted(plan.workers, "worker")),
        None => counted(plan.workers, "worker"),
    };
    let threads = counted(plan.threads, "thread");
    let batches = if service.buffer == 1 { "1 batch".into() } else { format!("{} batches", count(service.buffer)) };
    page.row("service", format!("{}: {workers}, each with {threads} and a buffer of {batches}", plan.name));
    page.row("", format!("{} an epoch, dealt on demand", counted(plan.splits_per_epoch, "split")));
    if service.stragglers > 0 {
        let slowdown = human::figure(service.slowdown);
        page.row("", format!("{}, {slowdown} times as slow as the others", counted(service.stragglers, "straggler")));
    }
    let unknown = phase.decode == Decode::Full && service.declared_sent_size().is_none();
    page.row(
        "a sample",
        match unknown {
            true => format!(
                "{} stored; it is sent in its decoded size, which a run measures",
                bytes(plan.stored_sample_bytes)
            ),
            false => sizes(plan.stored_sample_bytes, plan.decoded_sample_bytes, plan.sent_sample_bytes),
        },
    );
    if let Some(demand) = plan.demand_bytes_per_second.filter(|_| !unknown) {
        page.row("to send", format!("{} for full accelerator use", bandwidth(demand)));
    }
    if let Some(needed) = plan.workers_needed {
        let reasons = [(plan.workers_for_cpu, "CPU"), (plan.workers_for_link, "links")];
        let reasons =
            reasons.into_iter().filter_map(|(workers, what)| Some(format!("{:.2} for their {what}", workers?)));
        page.row("needs", format!("{}: {}", page.strong(&counted(needed, "worker")), human::series(reasons, "and")));
    }
    if plan.splits_per_epoch < plan.workers * plan.threads {
        page.warning("Some threads get no split. Add data, or make the splits smaller with a stage such as `chunks`.");
    }
}

/// Each row is a label and a text.
pub fn rows(phase: &PhaseResult) -> Vec<(&'static str, String)> {
    let Some(service) = phase.service.as_deref() else { return Vec::new() };
    let workers = &service.all_workers;
    let place = if service.over_mpi { ", over MPI" } else { "" };
    let limit = if service.autoscaler.is_some() { "up to " } else { "" };
    let size = format!("{limit}{} of {}", counted(service.workers, "worker"), counted(service.threads, "thread"));
    let per_sample = |bytes: u64| bytes as f64 / workers.samples_read.max(1) as f64;
    let sent_size = workers.sent_bytes as f64 / workers.samples_sent.max(1) as f64;
    let rate_and_cores = |cpu_seconds: f64, count: f64| {
        let rate = bandwidth(workers.sent_bytes as f64 / phase.seconds / count);
        // A simulation may have no model of the CPU.
        if cpu_seconds == 0.0 {
            return rate;
        }
        format!("{rate} and used {}", human::cores(cpu_seconds / phase.seconds / count))
    };
    let processing = workers.processing_seconds();
    let times = [
        (processing, "processing"),
        (workers.busy_seconds - processing, "storage"),
        (workers.buffer_wait_seconds, "full buffer"),
        (workers.split_wait_seconds, if service.autoscaler.is_some() { "inactive or no split" } else { "no split" }),
    ];
    let times = times.map(|(time, what)| format!("{what} {}", percent(workers.share(time))));
    let active = service.active_workers();
    let trainers = &service.trainers;
    let mut rows = vec![
        ("service", format!("{}: {size}{place}; {}", service.name, counted(workers.splits, "split"))),
        ("a sample", sizes(per_sample(workers.stored_bytes), service.decoded_bytes.map(per_sample), sent_size)),
        ("each worker", format!("sent {}", rate_and_cores(workers.cpu_seconds, active))),
        ("its threads", times.join(" · ")),
        ("each trainer", format!("received {}", rate_and_cores(trainers.cpu_seconds, trainers.hosts as f64))),
    ];
    rows.extend(loads(service).map(|text| ("service load", text)));
    rows.extend(
        service.sample_time.map(|time| ("sample time", format!("{} of CPU, besides `preprocess`", seconds(time)))),
    );
    rows.extend(autoscaler(service).map(|text| ("autoscaler", text)));
    rows
}

fn loads(service: &ServiceResult) -> Option<String> {
    let load = &service.load;
    let loads = [
        (load.worker_cpu, "worker CPU"),
        (load.worker_link, "worker link"),
        (load.trainer_link, "trainer link"),
        (load.trainer_cpu, "trainer CPU"),
    ];
    let known = loads.into_iter().filter_map(|(load, what)| Some(format!("{what} {}", percent(load?.min(1.0)))));
    known.reduce(|text, next| format!("{text} · {next}"))
}

fn autoscaler(service: &ServiceResult) -> Option<String> {
    let autoscaler = service.autoscaler.as_ref()?;
    let workers = counted(autoscaler.workers, "worker");
    Some(match autoscaler.settle_seconds.zip(autoscaler.stall_seconds) {
        Some((time, stall)) => {
            format!("settled on {workers} after {}, with a stall of {} until then", seconds(time), seconds(stall))
        }
        None => format!("did not settle on a count that feeds the ranks, and ended at {workers}"),
    })
}
