//! The page of one run.

use super::{Document, Part, Section, Tile, plots};
use crate::human::{self, bandwidth, bytes, count, counted, large, percent, seconds};
use crate::report::phrases::set_flags;
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::saved::{Diagnosis, Phase, PlannedPhase, Saved};
use crate::spec::INVALID;

/// The later phases of a workload with more have figures only, to keep the page small.
const MOST_CHARTED_PHASES: usize = 8;

pub fn run(run: &Saved) -> String {
    let (verdict, tone) = verdict(run);
    let sections = [Section::new("", summary(run))].into_iter().chain(details(run)).collect();
    Document { title: run.workload.clone(), facts: facts(run), is_simulated: run.simulated, verdict, tone, sections }
        .to_string()
}

pub(super) fn facts(run: &Saved) -> Vec<String> {
    let ranks =
        counted(run.ranks, "rank") + &run.plan.accelerator.as_ref().map_or(String::new(), |name| format!(" of {name}"));
    let place = (!run.simulated).then(|| format!("{} on {}", run.data, run.host.name));
    let time = run.started_at.get(..16).map(|time| time.replace('T', " ") + " UTC");
    [ranks].into_iter().chain((run.hosts > 1).then(|| counted(run.hosts, "host"))).chain(place).chain(time).collect()
}

fn verdict(run: &Saved) -> (String, Tone) {
    if !run.is_complete() {
        return (
            format!("The run {}, and has no score.", if run.status == "failed" { "failed" } else { "was interrupted" }),
            Tone::Bad,
        );
    }
    let margin = |own: &&Phase| own.au.unwrap_or(0.0) - own.min_au.unwrap_or(0.0);
    let stepped = run.scored().filter(|own| own.au.is_some()).min_by(|a, b| margin(a).total_cmp(&margin(b)));
    if let Some((phase, au)) = stepped.and_then(|own| Some((own, own.au?))) {
        let floor = phase.min_au.map_or(String::new(), |floor| {
            format!(
                ", which {} the floor of {}",
                if phase.au_met == Some(true) { "meets" } else { "misses" },
                percent(floor)
            )
        });
        return (
            format!("`{}` kept its accelerators {} busy{floor}.", phase.path(), percent(au)),
            Tone::of(phase.au_met),
        );
    }
    let rate = |own: &Phase| match own.bytes_per_second.filter(|rate| *rate > 0.0) {
        Some(rate) => format!("`{}` moved {}", own.path(), bandwidth(rate)),
        None => format!("`{}` made {} requests/s", own.path(), large(own.requests_per_second.unwrap_or(0.0))),
    };
    let rates: Vec<String> = run.scored().take(3).map(rate).collect();
    (if rates.is_empty() { "Nothing was moved.".into() } else { human::series(rates, "and") + "." }, Tone::Plain)
}

fn diagnosis(own: &Diagnosis) -> Part {
    let next =
        if own.try_next.is_empty() { String::new() } else { format!(" Try `{}` next.", set_flags(&own.try_next)) };
    Part::Text(format!("{} {}{next}", own.message, own.evidence), Tone::Plain)
}

pub(super) fn summary(run: &Saved) -> Vec<Part> {
    let errors = run.errors.iter().map(|own| Part::Text(own.message.clone(), Tone::Bad));
    let rules = run.verdict.iter().map(|own| {
        Part::Text(format!("The rules' verdict is `{own}`."), if own == INVALID { Tone::Bad } else { Tone::Plain })
    });
    let findings = run.findings.iter().filter(|own| own.severity == "error");
    let doubts = findings.chain(run.warnings.iter().filter(|own| own.code != "simulated"));
    let doubts = doubts.map(|own| Part::Text(format!("`{}`: {}", own.code, own.message), Tone::Wary));
    errors.chain(run.diagnosis.iter().map(diagnosis)).chain(rules).chain(doubts).collect()
}

pub(super) fn details(run: &Saved) -> Vec<Section> {
    let section = |(nth, phase): (usize, &Phase)| {
        let (plan, mut parts) = (run.planned(phase), Vec::new());
        let mut facts = vec![phase.verb.clone(), phase.status.clone()];
        if run.is_complete() && phase.bytes_per_second.is_some() {
            let noun = if matches!(&*phase.verb, "save" | "load") { "checkpoint" } else { "epoch" };
            facts[1] = format!("{} in {}", counted(phase.epochs_run as u64, noun), seconds(phase.seconds));
            parts.push(Part::Tiles(tiles(phase, plan)));
            let is_news = |own: &&Diagnosis| run.diagnosis.as_ref().is_none_or(|all| all.message != own.message);
            parts.extend(phase.diagnosis.iter().filter(is_news).map(diagnosis));
            let charts = [plots::utilisation, plots::latency, plots::sizes, plots::ranks, plots::pattern]
                .into_iter()
                .map(|plot| plot(phase));
            let charts =
                std::iter::once_with(|| plots::throughput(phase, plan.and_then(|own| own.demand_bytes_per_second)))
                    .chain(charts);
            parts.push(Part::Charts(charts.take_while(|_| nth < MOST_CHARTED_PHASES).flatten().collect()));
            parts.extend(plan.map(|plan| Part::Table(against_plan(phase, plan))));
        }
        Section { title: format!("Phase {}", phase.path()), facts, parts }
    };
    let source = Section::new("The workload as it ran", vec![Part::Source(run.resolved_workload.clone())]);
    run.phases.iter().enumerate().map(section).chain([source]).collect()
}

fn tiles(phase: &Phase, plan: Option<&PlannedPhase>) -> Vec<Tile> {
    let tile = |name, value: Option<String>, aside: Option<String>| {
        Some(Tile { name, value: value?, aside: aside.unwrap_or_default(), tone: Tone::Plain })
    };
    let demand = |figure: fn(&PlannedPhase) -> Option<f64>, unit: fn(f64) -> String| {
        plan.and_then(figure).map(|own| format!("of {} demanded", unit(own)))
    };
    let au =
        tile("Accelerator use", phase.au.map(percent), phase.min_au.map(|floor| format!("floor {}", percent(floor))));
    let tiles = [
        au.map(|own| Tile { tone: Tone::of(phase.au_met), ..own }),
        tile(
            "Throughput",
            phase.bytes_per_second.filter(|rate| *rate > 0.0).map(bandwidth),
            demand(|own| own.demand_bytes_per_second, bandwidth),
        ),
        tile(
            "Samples/s",
            phase.samples_per_second.filter(|_| !matches!(&*phase.verb, "save" | "load")).map(large),
            demand(|own| own.demand_samples_per_second, large),
        ),
        tile("Requests/s", phase.requests_per_second.map(large), demand(|own| own.demand_requests_per_second, large)),
        tile("Training time lost", phase.stall_seconds.map(seconds), None),
    ];
    tiles.into_iter().flatten().collect()
}

fn against_plan(phase: &Phase, plan: &PlannedPhase) -> Table {
    let whole: fn(f64) -> String = |value| count(value.round() as u128);
    let all = |each: f64| plan.epochs.map(|epochs| each * epochs);
    let rows = [
        ("epochs", plan.epochs, Some(phase.epochs_run), whole),
        ("steps", plan.steps_per_epoch.and_then(all), phase.steps, whole),
        ("samples", all(plan.samples_per_epoch), Some(phase.samples), whole),
        ("bytes", all(plan.bytes_per_epoch), Some(phase.bytes), bytes),
        ("requests", all(plan.requests_per_epoch), Some(phase.requests), whole),
        ("opens", all(plan.opens_per_epoch), Some(phase.opens), whole),
        ("in flight", Some(plan.requests_in_flight), phase.concurrency.as_ref().map(|own| own.reached), human::figure),
    ];
    let (planned, measured) =
        rows.iter().map(|(_, planned, measured, unit)| (cell(*planned, unit), cell(*measured, unit))).unzip();
    let row = |name: &str, cells: Vec<Cell>| [name.into()].into_iter().chain(cells).collect();
    Table::new([""].into_iter().chain(rows.map(|row| row.0)), vec![row("planned", planned), row("this run", measured)])
}
