//! The page of one run.

use super::{Document, Part, Section, Tile, plots, tone};
use crate::base::diagnostic::Severity;
use crate::base::human::{self, bandwidth, bytes, count, counted, large, percent, seconds};
use crate::base::json;
use crate::lang::spec::INVALID;
use crate::plan::PhasePlan;
use crate::report::phrases::set_flags;
use crate::report::table::{Cell, Table, Tone, cell};
use crate::result::{Diagnosis, PhaseResult, RunResult, Status};

/// Only this many phases get charts, to keep the page small. Later phases show only their metrics.
const MAX_CHARTED_PHASES: usize = 8;

pub fn run(run: &RunResult) -> String {
    let (verdict, tone) = verdict(run);
    let sections = [Section::new("", summary(run))].into_iter().chain(details(run)).collect();
    Document { title: run.workload.clone(), facts: facts(run), is_simulated: run.simulated, verdict, tone, sections }
        .to_string()
}

pub(super) fn facts(run: &RunResult) -> Vec<String> {
    let ranks =
        counted(run.ranks, "rank") + &run.plan.accelerator.as_ref().map_or(String::new(), |name| format!(" of {name}"));
    let place = (!run.simulated).then(|| format!("{} on {}", run.place(), run.host.name));
    let time = run.started_at.get(..16).map(|time| time.replace('T', " ") + " UTC");
    [ranks].into_iter().chain((run.hosts > 1).then(|| counted(run.hosts, "host"))).chain(place).chain(time).collect()
}

fn verdict(run: &RunResult) -> (String, Tone) {
    if !run.is_complete() {
        return (
            format!(
                "The run {}, and has no score.",
                if run.status == Status::Failed { "failed" } else { "was interrupted" }
            ),
            Tone::Bad,
        );
    }
    if let Some(headline) = run.headline.clone().or_else(|| use_of_accelerators(run)) {
        let rules = if tone::is_invalid(run) { " The rules' verdict is `invalid`." } else { "" };
        return (headline + rules, tone::of_run(run));
    }
    let rate = |phase: &PhaseResult| match phase.bytes_per_second.filter(|rate| *rate > 0.0) {
        Some(rate) => format!("`{}` moved {}", phase.path(), bandwidth(rate)),
        None => format!("`{}` made {} requests/s", phase.path(), large(phase.requests_per_second.unwrap_or(0.0))),
    };
    let rates: Vec<String> = run.scored().take(3).map(rate).collect();
    (if rates.is_empty() { "Nothing was moved.".into() } else { human::series(rates, "and") + "." }, Tone::Plain)
}

/// The verdict on a run that has no headline, because it has no floor or was saved without goodput.
fn use_of_accelerators(run: &RunResult) -> Option<String> {
    let margin = |phase: &&PhaseResult| phase.goodput_at_most().unwrap_or(0.0) - phase.min_au.unwrap_or(0.0);
    let phase = run.scored().filter(|phase| phase.au.is_some()).min_by(|a, b| margin(a).total_cmp(&margin(b)))?;
    let floor = phase.min_au.map_or(String::new(), |floor| {
        let verb =
            run.au_met(phase).map_or("is inconclusive against", |is_met| if is_met { "meets" } else { "misses" });
        format!(", which {verb} the floor of {}", percent(floor))
    });
    // A rule book's floor is on AU.
    let busy = if run.verdict.is_some() && phase.min_au.is_some() { phase.au } else { phase.goodput_at_most() }?;
    Some(format!("`{}` kept its accelerators {} busy{floor}.", phase.path(), percent(busy)))
}

fn diagnosis(diagnosis: &Diagnosis) -> Part {
    let mut sentences = vec![diagnosis.message.clone(), diagnosis.evidence.clone()];
    sentences.extend(diagnosis.experiment.clone());
    if !diagnosis.try_next.is_empty() {
        sentences.push(format!("Try `{}` next.", set_flags(&diagnosis.try_next)));
    }
    Part::Text(sentences.join(" "), Tone::Plain)
}

pub(super) fn summary(run: &RunResult) -> Vec<Part> {
    let errors = run.errors.iter().map(|error| Part::Text(error.message.clone(), Tone::Bad));
    let rules = run.verdict.iter().map(|verdict| {
        Part::Text(
            format!("The rules' verdict is `{verdict}`."),
            if verdict == INVALID { Tone::Bad } else { Tone::Plain },
        )
    });
    let findings = run.findings.iter().filter(|finding| finding.has_severity(Severity::Error));
    let warnings = run.warnings.iter().filter(|warning| warning.code != "simulated");
    let doubt = |code: &str, message: &str| Part::Text(format!("`{code}`: {message}"), Tone::Wary);
    let doubts = findings.map(|finding| doubt(&finding.code, &finding.message));
    let doubts = doubts.chain(warnings.map(|warning| doubt(&warning.code, &warning.message)));
    errors.chain(run.diagnosis.iter().map(diagnosis)).chain(rules).chain(doubts).collect()
}

pub(super) fn details(run: &RunResult) -> Vec<Section> {
    let section = |(index, phase): (usize, &PhaseResult)| {
        let plan = run.planned(phase);
        let mut parts = Vec::new();
        let mut facts = vec![phase.verb.to_string(), json::word(phase.status)];
        if run.is_complete() && phase.bytes_per_second.is_some() {
            let noun = if phase.verb.moves_checkpoints() { "checkpoint" } else { "epoch" };
            facts[1] = format!("{} in {}", counted(phase.epochs_run, noun), seconds(phase.seconds));
            parts.push(Part::Tiles(tiles(run, phase, plan)));
            let is_news =
                |of_phase: &&Diagnosis| run.diagnosis.as_ref().is_none_or(|all| all.message != of_phase.message);
            parts.extend(phase.diagnosis.iter().filter(is_news).map(diagnosis));
            let charts = [
                plots::utilisation,
                plots::latency,
                plots::sizes,
                plots::ranks,
                plots::pattern,
                plots::service_workers,
            ]
            .into_iter()
            .map(|plot| plot(phase));
            let charts =
                std::iter::once_with(|| plots::throughput(phase, plan.and_then(|plan| plan.demand_bytes_per_second)))
                    .chain(charts);
            parts.push(Part::Charts(charts.take_while(|_| index < MAX_CHARTED_PHASES).flatten().collect()));
            parts.extend(service(phase).map(Part::Table));
            parts.extend(plan.map(|plan| Part::Table(against_plan(phase, plan))));
        }
        Section { title: format!("Phase {}", phase.path()), facts, parts }
    };
    let source = Section::new("The workload as it ran", vec![Part::Source(run.resolved_workload.clone())]);
    run.phases.iter().enumerate().map(section).chain([source]).collect()
}

fn tiles(run: &RunResult, phase: &PhaseResult, plan: Option<&PhasePlan>) -> Vec<Tile> {
    let tile = |name, value: Option<String>, aside: Option<String>| {
        Some(Tile { name, value: value?, aside: aside.unwrap_or_default(), tone: Tone::Plain })
    };
    let demand = |figure: fn(&PhasePlan) -> Option<f64>, unit: fn(f64) -> String| {
        plan.and_then(figure).map(|demanded| format!("of {} demanded", unit(demanded)))
    };
    let au =
        tile("Accelerator use", phase.au.map(percent), phase.min_au.map(|floor| format!("floor {}", percent(floor))));
    let goodput = tile("Goodput", phase.goodput.map(percent), Some("with first steps and stalls".into()));
    // A figure that reaches the floor is not to blame for a miss.
    let toned = |tile: Tile, figure: Option<f64>| match tone::of_phase(run, phase) {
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
            if phase.verb.moves_checkpoints() || phase.entries.is_some() {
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
        tile("Requests/s", phase.requests_per_second.map(large), demand(|plan| plan.demand_requests_per_second, large)),
        tile("Time to first step", phase.seconds_to_first_step.map(seconds), Some("with earlier phases".into())),
        tile("Training time lost", phase.stall_seconds.map(seconds), None),
        tile("Longest stall", phase.longest_stall_seconds.map(seconds), None),
    ];
    tiles.into_iter().flatten().collect()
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
