//! The sections of a run's phases.

use super::chart::Chart;
use super::{MAX_LISTED_HOSTS, Part, Section, Tile, over_time, plots, tone};
use crate::base::human::{self, bandwidth, bytes, count, counted, large, percent, seconds};
use crate::base::json;
use crate::plan::PhasePlan;
use crate::report::phrases::set_flags;
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::{Diagnosis, HostResult, PhaseResult, RunResult, SoFar, StoreResult};

/// Only this many phases get charts, to keep the page small. Later phases show only their metrics.
const MAX_CHARTED_PHASES: usize = 12;

pub(super) fn diagnosis(diagnosis: &Diagnosis) -> Part {
    let mut sentences = vec![diagnosis.message.clone(), diagnosis.evidence.clone()];
    sentences.extend(diagnosis.experiment.clone());
    if !diagnosis.try_next.is_empty() {
        sentences.push(format!("Try `{}` next.", set_flags(&diagnosis.try_next)));
    }
    Part::Text(sentences.join(" "), Tone::Plain)
}

pub(super) fn details(run: &RunResult) -> Vec<Section> {
    let section = |(index, phase): (usize, &PhaseResult)| {
        let plan = run.planned(phase);
        let mut parts = Vec::new();
        let mut facts = vec![phase.verb.to_string(), json::word(phase.status)];
        let is_scored = phase.bytes_per_second.is_some();
        if is_scored {
            let noun = if phase.verb.moves_checkpoints() { "checkpoint" } else { "epoch" };
            facts[1] = format!("{} in {}", counted(phase.epochs_run, noun), seconds(phase.seconds));
            parts.push(Part::Tiles(tiles(run, phase, plan)));
            let is_news =
                |of_phase: &&Diagnosis| run.diagnosis.as_ref().is_none_or(|all| all.message != of_phase.message);
            parts.extend(phase.diagnosis.iter().filter(is_news).map(diagnosis));
        } else if let Some(so_far) = &phase.so_far {
            facts.push(format!("its figures for the first {}, which are no score", seconds(so_far.seconds)));
            parts.push(Part::Tiles(tiles_so_far(so_far).into_iter().chain(trouble_tiles(phase)).collect()));
        }
        if index < MAX_CHARTED_PHASES && (is_scored || phase.so_far.is_some()) {
            parts.push(Part::Charts(charts(phase, plan.and_then(|plan| plan.demand_bytes_per_second))));
        }
        if is_scored {
            parts.extend(service(phase).map(Part::Table));
            parts.extend(hosts(phase).map(Part::Table));
            parts.extend(phase.store.as_ref().map(store).map(Part::Table));
            parts.extend(plan.map(|plan| Part::Table(against_plan(phase, plan))));
        }
        Section { facts, ..Section::new(&format!("Phase {}", phase.path()), parts) }
    };
    let source = Section::new("The workload as it ran", vec![Part::Source(run.resolved_workload.clone())]);
    run.phases.iter().enumerate().map(section).chain([source]).collect()
}

fn store(store: &StoreResult) -> Table {
    let rows = crate::report::store::rows(store).into_iter().map(|(label, text)| vec![label.into(), text.into()]);
    Table::new(["store", "requests"], rows.collect())
}

fn charts(phase: &PhaseResult, demand: Option<f64>) -> Vec<Chart> {
    let [throughput, utilisation] = if over_time::tells_story(phase) {
        [over_time::throughput(phase, demand), over_time::utilisation(phase)]
    } else {
        [plots::throughput(phase, demand).or_else(|| over_time::throughput(phase, None)), plots::utilisation(phase)]
    };
    let others = [
        over_time::latency,
        over_time::failures,
        plots::latency,
        plots::sizes,
        plots::ranks,
        plots::pattern,
        plots::service_workers,
    ];
    [throughput, utilisation].into_iter().chain(others.map(|plot| plot(phase))).flatten().collect()
}

fn tile(name: &'static str, value: Option<String>, aside: Option<String>) -> Option<Tile> {
    Some(Tile { name, value: value?, aside: aside.unwrap_or_default(), tone: Tone::Plain })
}

fn tiles_so_far(so_far: &SoFar) -> Vec<Tile> {
    let tiles = [
        tile("Accelerator use", so_far.au.map(percent), None),
        tile(
            "Throughput",
            (so_far.bytes > 0).then(|| bandwidth(so_far.bytes_per_second)),
            Some(bytes(so_far.bytes as f64) + " in all"),
        ),
        tile("Requests/s", Some(large(so_far.requests_per_second)), None),
        tile("Latency, p99", so_far.latency.as_ref().map(|latency| seconds(latency.p99)), None),
    ];
    tiles.into_iter().flatten().collect()
}

fn trouble_tiles(phase: &PhaseResult) -> impl Iterator<Item = Tile> {
    let worst = phase.history.as_ref().and_then(|history| history.worst_incident());
    let recovery = worst.map(|incident| incident.recovery_seconds.map_or("never".into(), seconds));
    let errors = phase.errors.as_ref();
    let tiles = [
        tile("Errors", errors.map(|errors| count(errors.count)), errors.map(|errors| errors.kinds())),
        tile("Longest stall", phase.longest_stall_seconds.map(seconds), None),
        tile("Time to recover", recovery, Some("to 90% of the throughput".into())),
    ];
    tiles.into_iter().flatten()
}

fn tiles(run: &RunResult, phase: &PhaseResult, plan: Option<&PhasePlan>) -> Vec<Tile> {
    let demand = |figure: fn(&PhasePlan) -> Option<f64>, unit: fn(f64) -> String| {
        plan.and_then(figure).map(|demanded| format!("of {} demanded", unit(demanded)))
    };
    let au =
        tile("Accelerator use", phase.au.map(percent), phase.min_au.map(|floor| format!("floor {}", percent(floor))));
    let goodput = tile("Goodput", phase.goodput.map(percent), Some("with first steps and stalls".into()));
    // A figure that reaches the floor is not to blame for a miss.
    let toned = |tile: Tile, figure: Option<f64>| match tone::of_floor(run, phase) {
        Tone::Bad if figure >= phase.min_au && phase.goodput.is_some() => tile,
        tone => Tile { tone, ..tile },
    };
    let tiles = [
        au.map(|tile| toned(tile, phase.au)),
        goodput.map(|tile| toned(tile, phase.goodput)),
        tile(
            "Throughput",
            phase.bytes_per_second.filter(|rate| *rate > 0.0).map(bandwidth),
            demand(|plan| plan.demand_bytes_per_second, bandwidth),
        ),
        tile(
            "Samples/s",
            if phase.verb.moves_checkpoints() || phase.is_metadata() {
                None
            } else {
                phase.samples_per_second.map(large)
            },
            demand(|plan| plan.demand_samples_per_second, large),
        ),
        tile(
            "Entries/s",
            phase.entries_per_second.map(large),
            phase.folders.map(|all| format!("in {}", counted(all, "folder"))),
        ),
        tile(
            if phase.is_metadata() { "Operations/s" } else { "Requests/s" },
            phase.requests_per_second.map(large),
            demand(|plan| plan.demand_requests_per_second, large),
        ),
        phase.max_p99.zip(phase.judged_p99()).map(|(target, (p99, noun))| Tile {
            name: "Latency, p99",
            value: seconds(p99),
            aside: format!("of {noun}; target {}", seconds(target)),
            tone: tone::of_latency(phase),
        }),
        tile("Time to first step", phase.seconds_to_first_step.map(seconds), Some("with earlier phases".into())),
        tile("Training time lost", phase.stall_seconds.map(seconds), None),
    ];
    tiles.into_iter().flatten().chain(trouble_tiles(phase)).collect()
}

/// The figures of each host, or of the slowest hosts if there are many.
fn hosts(phase: &PhaseResult) -> Option<Table> {
    let is_member = phase.parent.is_some() && phase.stall_seconds.is_none();
    if phase.hosts.len() < 2 || is_member || phase.load.is_some() {
        return None;
    }
    let mut shown = Vec::from_iter(&phase.hosts);
    shown.sort_by(|a, b| b.data_wait_seconds.total_cmp(&a.data_wait_seconds).then(b.seconds.total_cmp(&a.seconds)));
    shown.truncate(MAX_LISTED_HOSTS);
    shown.sort_by_key(|host| host.host);
    let row = |host: &&HostResult| {
        vec![
            format!("{}: {}", host.host, host.name).into(),
            count(host.ranks).into(),
            cell(host.bytes_per_second.filter(|rate| *rate > 0.0), bandwidth),
            cell(Some(host.requests as f64 / host.seconds).filter(|rate| rate.is_finite()), large),
            cell(host.au, percent),
            cell(phase.steps.map(|_| host.data_wait_seconds), seconds),
            seconds(host.seconds).into(),
            human::cores(host.cpu_seconds / phase.seconds).into(),
        ]
    };
    let title = if shown.len() < phase.hosts.len() { "slowest hosts" } else { "host" };
    let head = [title, "ranks", "throughput", "requests/s", "AU", "waited for data", "time", "CPU"];
    Some(Table::new(head, shown.iter().map(row).collect()))
}

fn service(phase: &PhaseResult) -> Option<Table> {
    let mut rows = crate::report::service::rows(phase).into_iter();
    let (label, text) = rows.next()?;
    Some(Table::new([label, &text], rows.map(|(label, text)| vec![label.into(), text.into()]).collect()))
}

fn against_plan(phase: &PhaseResult, plan: &PhasePlan) -> Table {
    let whole: fn(f64) -> String = |value| count(value.round() as u128);
    let epochs = plan.epochs.map(|epochs| epochs as f64);
    let all = |each: u128| epochs.map(|epochs| each as f64 * epochs);
    let knows_all_opens = !plan.keeps_files_across_epochs || plan.epochs == Some(1);
    let opens = if knows_all_opens { all(plan.opens_per_epoch) } else { None };
    let rows = [
        ("epochs", epochs, Some(phase.epochs_run as f64), whole),
        ("steps", plan.steps_per_epoch.map(u128::from).and_then(all), phase.steps.map(|steps| steps as f64), whole),
        ("samples", all(plan.samples_per_epoch), Some(phase.samples as f64), whole),
        ("bytes", all(plan.bytes_per_epoch), Some(phase.bytes as f64), bytes),
        ("requests", all(plan.requests_per_epoch), Some(phase.requests as f64), whole),
        ("opens", opens, Some(phase.opens as f64), whole),
        (
            "in flight",
            Some(plan.requests_in_flight as f64),
            phase.concurrency.as_ref().map(|concurrency| concurrency.reached),
            human::figure,
        ),
    ];
    let (planned, measured) =
        rows.iter().map(|(_, planned, measured, unit)| (cell(*planned, unit), cell(*measured, unit))).unzip();
    let row = |name: &str, cells: Vec<Cell>| [name.into()].into_iter().chain(cells).collect();
    Table::new([""].into_iter().chain(rows.map(|row| row.0)), vec![row("planned", planned), row("this run", measured)])
}
