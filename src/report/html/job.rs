//! The page of a recorded job.

use super::{Document, Part, Section, Tile, job_plots};
use crate::base::diagnostic::escape_controls;
use crate::base::human::{bytes, count, counted, percent, seconds};
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::profile::{FileGroup, Profile, Stall, Waits, WriteBurst};

/// A job that waits for more than this share of its time misses the usual floor.
const MAX_WAIT_SHARE: f64 = 0.1;
const MAX_LISTED_BURSTS: usize = 20;

pub fn job(name: &str, job: &Profile) -> String {
    let (verdict, tone) = verdict(job);
    let mut facts = vec![format!("recorded by {}", job.tool), counted(job.ranks, "rank")];
    facts.push(format!("{} in {}", counted(job.events, "event"), processes(job.processes)));
    facts.extend(job.seconds.map(seconds));
    let sections = [
        Section::new("", summary(job)),
        Section::new("Steps", steps(job)),
        Section::new("Datasets and outputs", files(job)),
        Section::new("Checkpoints and other writes", bursts(&job.bursts)),
        Section::new("Requests", requests(job)),
        Section::new("Coverage", coverage(job)),
    ];
    let sections = sections.into_iter().filter(|section| !section.parts.is_empty()).collect();
    Document { title: name.into(), facts, is_simulated: false, verdict, tone, sections }.to_string()
}

fn processes(number: u64) -> String {
    format!("{} process{}", count(number), if number == 1 { "" } else { "es" })
}

fn waits(job: &Profile) -> Result<&Waits, &'static str> {
    job.training.as_ref().map_err(|reason| *reason)?.waits.as_ref().map_err(|reason| *reason)
}

fn writing_seconds(job: &Profile) -> f64 {
    job.bursts.iter().filter_map(|burst| burst.seconds).sum()
}

fn verdict(job: &Profile) -> (String, Tone) {
    let waits = match waits(job) {
        Ok(waits) => waits,
        Err(reason) => return (format!("How long the job waited for data is unknown, because {reason}."), Tone::Wary),
    };
    let share = waits.seconds / (waits.seconds + waits.compute_seconds);
    let is_first = waits.first_seconds > waits.seconds / 2.0;
    let first = if job.epochs > 1 { ", mostly at the start of its epochs" } else { ", mostly for its first batch" };
    let tone = match share > MAX_WAIT_SHARE {
        true if waits.au < 1.0 - MAX_WAIT_SHARE => Tone::Bad,
        false if job.gaps.is_empty() && writing_seconds(job) <= MAX_WAIT_SHARE * waits.compute_seconds => Tone::Good,
        _ => Tone::Wary,
    };
    let sentence = format!("The job waited for data for {} of its steps' time", percent(share));
    (format!("{sentence}{}.", if is_first { first } else { "" }), tone)
}

fn summary(job: &Profile) -> Vec<Part> {
    let tile = |name, value, aside| Tile { name, value, aside, tone: Tone::Plain };
    let mut tiles = Vec::new();
    if let Ok(waits) = waits(job) {
        let all = seconds(waits.seconds + waits.compute_seconds);
        tiles.push(tile("Wait for data", seconds(waits.seconds), format!("of {all} in steps")));
        tiles.push(tile("Accelerator use", percent(waits.au), "without first steps".into()));
    }
    if let Ok(training) = &job.training {
        let aside = format!("of {} in {}", seconds(training.compute), counted(job.epochs.max(1), "epoch"));
        tiles.push(tile("Steps", count(training.steps.round() as u64), aside));
    }
    for (name, traffic) in ["Read", "Written"].into_iter().zip(&job.traffic) {
        if traffic.is_mapped {
            tiles.push(tile(name, "unknown".into(), "the files were mapped".into()));
        } else if traffic.bytes > 0.0 {
            tiles.push(tile(name, bytes(traffic.bytes), format!("in {}", counted(traffic.requests as u64, "request"))));
        }
    }
    if writing_seconds(job) > 0.0 {
        tiles.push(tile("Time to write", seconds(writing_seconds(job)), "not a wait for data".into()));
    }
    let mut parts = Vec::new();
    if !job.gaps.is_empty() {
        parts.push(Part::Text(
            "The recording is partial, so its figures may not be the job's. See Coverage.".into(),
            Tone::Wary,
        ));
    }
    parts.extend(job.has_failed.then(|| Part::Text("The job failed, so it may have ended early.".into(), Tone::Wary)));
    let slowed = "strace slowed each call, so the job's times are longer than without it.";
    parts.extend(job.is_slowed.then(|| Part::Text(slowed.into(), Tone::Wary)));
    parts.push(Part::Tiles(tiles));
    parts
}

fn steps(job: &Profile) -> Vec<Part> {
    let (Ok(training), Ok(waits)) = (&job.training, waits(job)) else { return Vec::new() };
    let mut parts = Vec::new();
    // The time of a page fault counts as CPU time or as none, so a mapped job's times cannot be split.
    if let Some(cpu) = waits.loader_cpu_seconds.filter(|_| !job.traffic[0].is_mapped) {
        let calls = seconds(job.traffic[0].call_seconds / job.ranks as f64);
        let text = format!(
            "A step waits for the whole loader, and not only for the storage. A rank's readers spent {calls} in calls on \
             the data, and {} of CPU time outside these calls.",
            seconds(cpu)
        );
        parts.push(Part::Text(text, Tone::Plain));
    }
    parts.push(Part::Charts(vec![job_plots::waits(waits, training.compute)]));
    let row = |stall: &Stall| {
        let first = if stall.is_first_of_epoch { ", an epoch's first" } else { "" };
        let call = stall.slowest.as_ref();
        let time = call.and_then(|call| call.seconds).map_or(String::new(), |time| format!(" of {}", seconds(time)));
        vec![
            seconds(stall.seconds).into(),
            format!("{}{first}", count(stall.step as u64)).into(),
            cell((job.ranks > 1).then_some(stall.rank.into()), |rank| rank.to_string()),
            cell((!job.traffic[0].is_mapped).then_some(stall.bytes[0]), bytes),
            cell(Some(stall.bytes[1]).filter(|written| *written > 0.0), bytes),
            call.map_or("none".into(), |call| format!("{}{time}", call.verb)).into(),
            call.map_or(Cell::default(), |call| escape_controls(&call.path).into()),
        ]
    };
    let head = ["longest waits", "step", "rank", "read meanwhile", "written meanwhile", "slowest call", "its file"];
    parts.extend(
        (!waits.stalls.is_empty()).then(|| Part::Table(Table::new(head, waits.stalls.iter().map(row).collect()))),
    );
    parts
}

fn files(job: &Profile) -> Vec<Part> {
    if job.groups.is_empty() {
        return vec![Part::Text("The recording shows only code, settings, logs and small files.".into(), Tone::Wary)];
    }
    let moved = |moved: Option<f64>| {
        moved.map_or("mapped".into(), |moved| cell(Some(moved).filter(|moved| *moved > 0.0), bytes))
    };
    let row = |group: &FileGroup| {
        vec![
            Cell::from(&group.name),
            escape_controls(&group.folder).into(),
            count(group.files).into(),
            moved(group.bytes[0]),
            moved(group.bytes[1]),
            cell(Some(group.opens).filter(|opens| *opens > 0.0), |opens| count(opens as u64)),
        ]
    };
    let head = ["name in the model", "folder", "files used", "read", "written", "opens"];
    let mut parts = vec![Part::Table(Table::new(head, job.groups.iter().map(row).collect()))];
    if job.other_bytes > 0.0 {
        let text = format!(
            "This page leaves out code, and {} in other files, such as logs and settings.",
            bytes(job.other_bytes)
        );
        parts.push(Part::Text(text, Tone::Plain));
    }
    if let Some(timeline) = &job.timeline {
        let is_mapped = job.traffic[0].is_mapped;
        let faults = job_plots::faults(timeline).filter(|_| is_mapped);
        parts.push(Part::Charts(job_plots::throughput(timeline, is_mapped).into_iter().chain(faults).collect()));
    }
    parts
}

fn bursts(bursts: &[WriteBurst]) -> Vec<Part> {
    let row = |burst: &WriteBurst| {
        vec![
            Cell::from(&burst.name),
            cell((burst.after_step > 0).then_some(burst.after_step as f64), |step| count(step as u64)),
            bytes(burst.bytes).into(),
            cell(burst.seconds, seconds),
        ]
    };
    let head = ["name in the model", "after step", "written", "from the first write to the last sync"];
    let rows: Vec<_> = bursts.iter().take(MAX_LISTED_BURSTS).map(row).collect();
    let more = bursts.len() - rows.len();
    let more = (more > 0).then(|| Part::Text(format!("{} more are not listed.", count(more as u64)), Tone::Plain));
    (!rows.is_empty()).then(|| Part::Table(Table::new(head, rows))).into_iter().chain(more).collect()
}

fn requests(job: &Profile) -> Vec<Part> {
    let seen = ["Read", "Write"].into_iter().zip(&job.traffic).filter(|(_, traffic)| !traffic.is_mapped);
    let charts: Vec<_> = seen.flat_map(|(noun, traffic)| job_plots::requests(noun, traffic)).collect();
    let text = match (job.traffic[0].is_mapped, job.traffic[0].sequential_share) {
        (true, _) => Some("The job mapped its data, so no call shows the sizes or the latencies of its reads.".into()),
        (_, share) => share.map(|share| format!("{} of the reads were sequential.", percent(share))),
    };
    let text = text.map(|text| Part::Text(text, Tone::Plain));
    text.into_iter().chain((!charts.is_empty()).then_some(Part::Charts(charts))).collect()
}

fn coverage(job: &Profile) -> Vec<Part> {
    let seen = match job.coverage {
        Some([seen, counted]) => {
            let share = percent((seen as f64 / counted as f64).min(1.0));
            format!(
                "The recorder saw {share} of the {} that the kernel counted in reads and writes.",
                bytes(counted as f64)
            )
        }
        None => "The recording has no count by the kernel, so the share of the I/O that it lacks is unknown.".into(),
    };
    let gaps = job.gaps.iter().map(|gap| Part::Text(format!("The recording is partial: {gap}."), Tone::Wary));
    [Part::Text(seen, Tone::Plain)].into_iter().chain(gaps).collect()
}
