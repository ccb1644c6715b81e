//! The top of a page to hand over: what the runs say about the storage, and what was tested.

use std::collections::BTreeMap;

use super::{MAX_LISTED_HOSTS, Part, Section, tone};
use crate::base::human::{bytes, count, seconds};
use crate::base::json;
use crate::report::table::{Cell, Table, Tone};
use crate::report::{long_run, summary, system};
use crate::result::{PhaseResult, RunResult, Search};

const MEANING: &str = "Accelerator use (AU) is the share of the time in which the emulated accelerators computed and did \
    not wait for data. Goodput also counts each epoch's first step, and p99 is the time within which 99% of the requests \
    ended.";

/// A run, with the search that it has confirmed if it comes from `wlrun max`.
pub struct Entry<'a> {
    pub run: &'a RunResult,
    pub search: Option<&'a Search>,
}

pub(super) fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

/// The main sentence, its colour, and what follows it. The main sentence is the worst news, or else the first.
pub(super) fn summary(entries: &[Entry]) -> (String, Tone, Vec<Part>) {
    let has_one_system = distinct(entries.iter().map(|entry| identity(entry.run))).len() == 1;
    let mut sentences = Vec::new();
    for Entry { run, search } in entries {
        let place = if has_one_system || run.simulated { String::new() } else { format!("At {}: ", run.place()) };
        if !run.is_complete() {
            sentences.push((
                format!("{place}`{}` is {}, and has no score.", run.workload, json::word(run.status)),
                Tone::Bad,
            ));
        }
        for phase in run.scored() {
            let sentence = summary::feeding(run, phase, *search).or(phase.headline.clone());
            sentences.extend(sentence.map(|sentence| (place.clone() + &sentence, tone::of_phase(run, phase))));
            let worst_incident = phase.history.as_ref().and_then(|history| Some((history, history.worst_incident()?)));
            if let Some((history, incident)) = worst_incident.filter(|_| phase.error_count() > 0) {
                let story = long_run::incident(history, incident);
                sentences.push((format!("{place}`{}`, phase `{}`: {story}", run.workload, phase.path()), Tone::Wary));
            }
        }
    }
    let mut sentences = distinct(sentences.into_iter());
    sentences.sort_by_key(|(_, tone)| std::cmp::Reverse(tone::severity(*tone)));
    let worst = tone::worst(sentences.iter().map(|(_, tone)| *tone));
    let verdict = match sentences.iter().find(|(_, tone)| *tone == worst) {
        Some((sentence, _)) => sentence.clone(),
        None => "No phase has a target to meet. These are the figures.".into(),
    };
    let others = sentences.into_iter().filter(|(sentence, _)| *sentence != verdict);
    let mut parts: Vec<Part> = others.map(|(sentence, tone)| Part::Claim(sentence, tone)).collect();
    parts.push(Part::Table(figures(entries, has_one_system)));
    parts.push(Part::Text(MEANING.into(), Tone::Plain));
    (verdict, worst, parts)
}

/// What tells one storage from another. Two folders on one mount are on the same storage.
fn identity(run: &RunResult) -> (bool, Vec<String>) {
    let kinds = distinct(run.systems.iter().filter_map(|tested| system::kind(tested, run)));
    (run.simulated, if kinds.is_empty() && !run.simulated { vec![run.place()] } else { kinds })
}

fn p99((time, noun): (f64, &str)) -> String {
    if noun == "requests" { seconds(time) } else { format!("{} for {noun}", seconds(time)) }
}

fn figures(entries: &[Entry], has_one_system: bool) -> Table {
    let row = |run: &RunResult, phase: &PhaseResult| {
        let (text, tone) = summary::verdict(run, phase).unwrap_or_default();
        let place = if run.simulated { "simulated".into() } else { run.place() };
        vec![
            if entries.len() > 1 { Cell::from(&run.workload) } else { Cell::default() },
            if has_one_system { Cell::default() } else { place.into() },
            phase.path().into(),
            count(run.ranks).into(),
            summary::figure(phase).into(),
            phase.judged_p99().map_or(String::new(), p99).into(),
            Cell { text, tone },
            Cell { text: summary::caveats(run, phase), tone: Tone::Wary },
        ]
    };
    let rows = entries.iter().flat_map(|Entry { run, .. }| summary::main_phases(run).map(|phase| row(run, phase)));
    Table::new(["workload", "storage", "phase", "ranks", "result", "p99", "target", "take note"], rows.collect())
}

/// The section on the storage and the hosts. It is empty for simulations.
pub(super) fn tested(runs: &[&RunResult]) -> Section {
    let real = Vec::from_iter(runs.iter().copied().filter(|run| !run.simulated));
    if real.is_empty() {
        return Section::new("", Vec::new());
    }
    let labelled = |run: &&RunResult| {
        Vec::from_iter(run.label.iter().map(|label| ("Label", label.clone())).chain(system::rows(run)))
    };
    let mut systems: Vec<Vec<(&str, String)>> = distinct(real.iter().map(labelled));
    if distinct(real.iter().map(|run| identity(run))).len() == 1 {
        let mut rows = distinct(systems.into_iter().flatten());
        let order = distinct(rows.iter().map(|(label, _)| *label));
        rows.sort_by_key(|(label, _)| order.iter().position(|other| other == label));
        systems = vec![rows];
    }
    let mut parts: Vec<Part> = systems.into_iter().map(Part::Facts).collect();
    parts.push(Part::Table(machines(&real)));
    Section::new("What was tested", parts)
}

fn machines(runs: &[&RunResult]) -> Table {
    let by_name: BTreeMap<_, _> =
        runs.iter().flat_map(|run| &run.machines).map(|machine| (&machine.name, machine)).collect();
    let alike = Vec::from_iter(by_name.into_values());
    let is_long = alike.len() > MAX_LISTED_HOSTS;
    let groups = alike.chunk_by(|a, b| is_long && (&a.kernel, a.cores) == (&b.kernel, b.cores));
    let rows = groups.map(|group| {
        let first = &group[0];
        let name = match group {
            [_, .., last] => format!("{} to {} ({} hosts)", first.name, last.name, group.len()),
            _ => first.name.clone(),
        };
        [name, count(first.cores as u64), bytes(first.memory_bytes as f64), first.kernel.clone()].map(Cell::from).into()
    });
    Table::new(["host", "cores", "memory", "kernel"], rows.collect())
}
