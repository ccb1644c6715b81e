//! What a result says about its storage, in one sentence for each phase. This is the top of a report to hand over.

use super::table::Tone;
use crate::base::human::{bandwidth, bytes, count, counted, large, percent, seconds};
use crate::lang::spec::Operation;
use crate::result::{Doubt, MAX_CACHED, Obstacle, PhaseResult, RunResult, Search};

/// The usual spellings of the bundled models' names.
const MODELS: [(&str, &str); 11] = [
    ("resnet50", "ResNet-50"),
    ("unet3d", "3D U-Net"),
    ("cosmoflow", "CosmoFlow"),
    ("retinanet", "RetinaNet"),
    ("dlrm", "DLRM"),
    ("flux", "Flux"),
    ("llama3_8b", "Llama 3 8B"),
    ("llama3_70b", "Llama 3 70B"),
    ("llama3_405b", "Llama 3 405B"),
    ("llama3_1t", "Llama 3 1T"),
    ("kv_cache", "the KV cache"),
];

/// A run with at least this many main phases is a suite, and its report has a summary.
const MIN_SUITE_PHASES: usize = 4;

pub fn is_suite(run: &RunResult) -> bool {
    main_phases(run).count() >= MIN_SUITE_PHASES
}

/// The phases that stand for themselves. The members of a `mix` or an `each` are left out.
pub fn main_phases(run: &RunResult) -> impl Iterator<Item = &PhaseResult> {
    run.scored().filter(|phase| phase.parent.is_none() || phase.stall_seconds.is_some())
}

/// Words such as `48 H100s`.
fn accelerators(run: &RunResult, phase: &PhaseResult) -> String {
    let job = run.plan.parts().iter().find(|plan| phase.job.as_ref().is_none_or(|job| *job == plan.workload));
    let plan = job.unwrap_or(&run.plan);
    match plan.accelerator.as_deref() {
        // A product's name, such as `h100` or `mi355`, is a few letters and a number.
        Some(name) if name.len() <= 6 && name.ends_with(|last: char| last.is_ascii_digit()) => {
            counted(plan.ranks, &name.to_uppercase())
        }
        Some(name) => counted(plan.ranks, &format!("`{name}` accelerator")),
        None => counted(plan.ranks, "accelerator"),
    }
}

/// The name of the job that a phase with steps stands for.
fn model(run: &RunResult, phase: &PhaseResult) -> String {
    let workload = phase.job.as_ref().unwrap_or(&run.workload);
    let is_only_one = run.phases.iter().filter(|other| other.job == phase.job && other.steps.is_some()).count() == 1;
    let known = |name: &str| MODELS.iter().find(|(known, _)| *known == name).map(|(_, title)| title.to_string());
    let title = known(&phase.name).or(known(workload).filter(|_| is_only_one));
    title.unwrap_or_else(|| if is_only_one { format!("`{workload}`") } else { format!("`{workload}.{}`", phase.name) })
}

fn doubt(doubt: Option<Doubt>) -> &'static str {
    match doubt {
        Some(Doubt::Cached) => "a cache served its reads",
        Some(Doubt::Errors) => "operations failed",
        Some(Doubt::MissingData) => "data is missing",
        Some(Doubt::NullEngine) => "nothing was read",
        Some(Doubt::WarmNames) => "the files' names were cached",
        _ => "it was too short",
    }
}

/// Whether the storage feeds the accelerators of a phase with steps. `search` is the `max` that the run has confirmed.
pub fn feeding(run: &RunResult, phase: &PhaseResult, search: Option<&Search>) -> Option<String> {
    phase.steps.filter(|_| phase.au.or(phase.min_au).is_some())?;
    let storage = if run.simulated { "the simulated storage" } else { "this storage" };
    let subject = storage.replacen('t', "T", 1);
    let load = format!("{} on {}", accelerators(run, phase), model(run, phase));
    let is_cached = phase.cached_share > Some(MAX_CACHED);
    let is_the_clients = phase.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.cause.is_the_clients());
    Some(match run.au_met(phase) {
        Some(true) if is_cached => format!("The clients' memory, not {storage}, feeds {load}."),
        Some(true) if phase.p99_met == Some(false) => format!("{subject} feeds {load}, but misses the latency target."),
        Some(true) if search.is_some_and(|search| search.stopped_by == Some(Obstacle::Storage)) => {
            format!("{subject} feeds {load}, and no more.")
        }
        Some(true) => format!("{subject} feeds {load}."),
        Some(false) if is_the_clients => format!("The clients, not {storage}, are too slow for {load}."),
        Some(false) => format!("{subject} does not feed {load}."),
        None if phase.min_au.is_some() => {
            format!("The run does not show whether {storage} feeds {load}: {}.", doubt(phase.inconclusive))
        }
        None => {
            let source = if is_cached { ", with the help of a cache" } else { "" };
            format!("{subject} keeps {load} {} busy{source}.", percent(phase.goodput_at_most()?))
        }
    })
}

/// The main figure of a phase, in a few words.
pub fn figure(phase: &PhaseResult) -> String {
    let rate = bandwidth(phase.bytes_per_second.unwrap_or(0.0));
    let each = |total: f64| total / phase.epochs_run.max(1) as f64;
    let checkpoint = || format!("{} in {}, at {rate}", bytes(each(phase.bytes as f64)), seconds(each(phase.seconds)));
    match phase.verb {
        _ if let Some(au) = phase.au => match phase.goodput {
            Some(goodput) => format!("AU {}, goodput {}, at {rate}", percent(au), percent(goodput)),
            None => format!("AU {} at {rate}", percent(au)),
        },
        _ if let Some(time) = phase.seconds_until_ready => format!("ready in {}, at {rate}", seconds(time)),
        _ if let Some(entries) = phase.entries_per_second => format!("lists {} entries/s", large(entries)),
        _ if phase.is_metadata() => format!("{} operations/s", large(phase.requests_per_second.unwrap_or(0.0))),
        Operation::Save => format!("saves {}", checkpoint()),
        Operation::Load => format!("loads {}", checkpoint()),
        Operation::Mix | Operation::Each => {
            format!("{} turns/s, at {rate}", large(phase.turns_per_second.unwrap_or(0.0)))
        }
        // Each sample is a file, and files this small cost more in opens than in bytes.
        _ if phase.opens >= phase.samples && phase.bytes < 1_000_000 * phase.samples => {
            format!("{} {} files/s, at {rate}", verb(phase), large(phase.samples_per_second.unwrap_or(0.0)))
        }
        _ => format!("{} {rate}", verb(phase)),
    }
}

fn verb(phase: &PhaseResult) -> &'static str {
    match phase.verb {
        Operation::Write => "writes",
        Operation::Copy => "copies",
        _ => "reads",
    }
}

/// The verdict on a phase's targets, if it has any.
pub fn verdict(run: &RunResult, phase: &PhaseResult) -> Option<(String, Tone)> {
    let floor = phase.min_au.map(|floor| (format!("AU {}", percent(floor)), run.au_met(phase)));
    let target = phase.max_p99.map(|target| (format!("p99 {}", seconds(target)), phase.p99_met));
    let targets = Vec::from_iter(floor.into_iter().chain(target));
    let outcomes =
        [(Some(false), "misses", Tone::Bad), (None, "inconclusive on", Tone::Wary), (Some(true), "meets", Tone::Good)];
    outcomes.into_iter().find_map(|(outcome, words, tone)| {
        let names = Vec::from_iter(targets.iter().filter(|(_, is_met)| *is_met == outcome).map(|(name, _)| &name[..]));
        (!names.is_empty()).then(|| (format!("{words} {}", names.join(" and ")), tone))
    })
}

/// What a reader must know before quoting a phase's figure.
pub fn caveats(run: &RunResult, phase: &PhaseResult) -> String {
    let words = run.warning_codes(phase).into_iter().filter_map(|code| match &*code {
        "simulated" => None,
        "errors" => Some(format!("{} failed", count(phase.error_count()))),
        "cached" if phase.is_metadata() => Some("a cache may have helped".into()),
        "cached" => Some("a cache helped".into()),
        "client_bound" => Some("limited by the client".into()),
        _ => Some(code.replace('_', " ")),
    });
    let stall = phase.longest_stall_seconds.map(|time| format!("stalled for {}", seconds(time)));
    words.chain(stall).collect::<Vec<_>>().join(", ")
}
