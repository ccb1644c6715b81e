//! Reads saved runs, and sets two sets of them side by side.

use std::path::Path;

use super::regression::{self, Runs};
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::base::json;
use crate::interop::results::{self, Maker};
use crate::lang::syntax::{self, tree::Item};
use crate::result::{
    COMPARE_SCHEMA, Comparison, Difference, Figure, PhaseResult, RunResult, Scatter, Side, distinct_codes,
};

type Reading = fn(&PhaseResult) -> Option<f64>;

/// The metrics to compare: each one's name, whether higher is better, and how to read it.
const FIGURES: [(&str, bool, Reading); 9] = [
    ("au", true, |phase| phase.au),
    ("goodput", true, |phase| phase.goodput),
    ("bytes_per_second", true, |phase| phase.bytes_per_second.filter(|rate| *rate > 0.0)),
    ("samples_per_second", true, |phase| phase.samples_per_second),
    ("requests_per_second", true, |phase| phase.requests_per_second),
    ("seconds", false, |phase| Some(phase.seconds)),
    ("stall_seconds", false, |phase| phase.stall_seconds),
    ("latency_p50", false, |phase| phase.latency.as_ref().map(|latency| latency.p50)),
    ("latency_p99", false, |phase| phase.latency.as_ref().map(|latency| latency.p99)),
];

/// Loads wlrun's runs at or below a path, in order of start time, with diagnostics for what was left out.
pub fn load_runs(path: &Path) -> Result<(Vec<RunResult>, Vec<Diagnostic>), Diagnostic> {
    if !path.exists() {
        return Err(Diagnostic::new(Code::NoResults, format!("{} does not exist", path.display())));
    }
    let mut tree = results::find(path)?;
    let mut runs = Vec::new();
    if let Some(folder) = tree.incomplete_series.first() {
        return Err(results::incomplete_series(Code::NoResults, folder));
    }
    for found in tree.runs {
        match found.maker {
            Maker::Wlrun { result, .. } => runs.push(*result),
            Maker::Dlio { .. } => tree.findings.push(results::stray(&found.path, "it is DLIO's")),
        }
    }
    if runs.is_empty() {
        let why = tree
            .findings
            .first()
            .map_or("give a `result.json`, or a folder with one below it".into(), |finding| finding.message.clone());
        return Err(Diagnostic::new(Code::NoResults, format!("{} holds no run of wlrun's", path.display())).help(why));
    }
    Ok((runs, tree.findings))
}

/// Lists each setting of a run with its path, followed by where the run took place.
fn settings(run: &RunResult) -> Vec<(String, String)> {
    fn flatten(items: &[Item], prefix: &str, out: &mut Vec<(String, String)>) {
        for item in items {
            match item {
                Item::Field(field) => {
                    out.push((
                        format!("{prefix}{}", field.path[0].to(&field.path[field.path.len() - 1]).text()),
                        field.value.span.text().into(),
                    ));
                }
                Item::Block(block) => flatten(&block.items, &format!("{prefix}{}.", block.name.text()), out),
                _ => {}
            }
        }
    }
    let mut items = syntax::parse_file(&Source::new("", &run.resolved_workload), &mut Vec::new()).unwrap_or_default();
    let mut all = vec![("(workload)".into(), run.workload.clone())];
    if let Some(Item::Block(workload)) = items.pop() {
        flatten(&workload.items, "", &mut all);
    }
    // Accelerators are compared by name, so their blocks are left out.
    items.retain(|item| matches!(item, Item::Block(block) if block.kind.text() == "workload"));
    flatten(&items, "", &mut all);
    let circumstances = [
        ("(data)", run.place()),
        ("(host)", run.host.name.clone()),
        ("(hosts)", run.hosts.to_string()),
        ("(engine)", run.engine.clone().unwrap_or_default()),
        ("(version)", run.version.clone()),
    ];
    all.into_iter().chain(circumstances.map(|(path, value)| (path.into(), value))).collect()
}

fn differences(a: &RunResult, b: &RunResult) -> Vec<Difference> {
    let (a, b) = (settings(a), settings(b));
    let find = |side: &[(String, String)], path: &str| {
        side.iter().find(|(other_path, _)| other_path == path).map(|(_, value)| value.clone())
    };
    let paths = a.iter().chain(b.iter().filter(|(path, _)| find(&a, path).is_none())).map(|(path, _)| path);
    paths
        .map(|path| Difference { path: path.clone(), a: find(&a, path), b: find(&b, path) })
        .filter(|difference| difference.a != difference.b)
        .collect()
}

/// Fails unless the runs are repeats of one workload.
pub fn check_alike(path: &Path, runs: &[RunResult]) -> Result<(), Diagnostic> {
    let setting = |run: &RunResult| (run.simulated, run.place(), run.hosts);
    let is_unlike =
        |run: &&RunResult| run.resolved_workload != runs[0].resolved_workload || setting(run) != setting(&runs[0]);
    let Some(other) = runs.iter().find(is_unlike) else { return Ok(()) };
    let what = differences(&runs[0], other)
        .first()
        .map_or(" in where they ran".into(), |difference| format!(" in `{}`", difference.path));
    let message =
        format!("the runs in {} are not alike: {} and {} differ{what}", path.display(), runs[0].name, other.name);
    Err(Diagnostic::new(Code::NoResults, message).help("name one run, or the folder of one series"))
}

pub fn compare(
    [(a_path, a), (b_path, b)]: [(&Path, &[RunResult]); 2],
    max_regression: Option<f64>,
) -> Result<Comparison, Diagnostic> {
    let side = |path: &Path, runs: &[RunResult]| {
        check_alike(path, runs)?;
        if let Some(run) = runs.iter().find(|run| !run.is_complete()) {
            let status = json::word(run.status);
            let message = format!("{} in {} has no figures, since its status is `{status}`", run.name, path.display());
            return Err(Diagnostic::new(Code::NoResults, message));
        }
        Ok(Side {
            warnings: distinct_codes(runs.iter().flat_map(|run| &run.warnings).map(|warning| &warning.code)),
            path: path.display().to_string(),
            workload: runs[0].workload.clone(),
            runs: runs.len(),
            simulated: runs[0].simulated,
        })
    };
    let sides = (side(a_path, a)?, side(b_path, b)?);
    let mut phases = Vec::new();
    for path in a.iter().chain(b).flat_map(RunResult::scored).map(PhaseResult::path) {
        if !phases.contains(&path) {
            phases.push(path);
        }
    }
    let figure = |phase: &String, (name, is_more_better, read): (&'static str, bool, Reading)| {
        let runs = [a, b].map(|runs| Runs {
            phases: runs.iter().flat_map(RunResult::scored).filter(|scored| scored.path() == *phase).collect(),
            are_simulated: runs[0].simulated,
        });
        let [a, b] =
            runs.each_ref().map(|runs| Scatter::of(&runs.phases.iter().copied().filter_map(read).collect::<Vec<_>>()));
        a.or(b)?;
        let change = a.zip(b).filter(|(a, _)| a.mean > 0.0).map(|(a, b)| b.mean / a.mean - 1.0);
        let within_spread =
            a.zip(b).filter(|(a, b)| a.stdev.or(b.stdev).is_some()).map(|(a, b)| a.min <= b.max && b.min <= a.max);
        let figure =
            Figure { phase: phase.clone(), name, a, b, change, within_spread, regressed: false, is_more_better };
        let regressed = max_regression.is_some_and(|allowed| regression::has_regressed(&figure, &runs, allowed));
        Some(Figure { regressed, ..figure })
    };
    let figures: Vec<Figure> =
        phases.iter().flat_map(|phase| FIGURES.into_iter().filter_map(|metric| figure(phase, metric))).collect();
    let mismatch = regression::mismatch(&sides.0, &sides.1);
    Ok(Comparison {
        schema: COMPARE_SCHEMA,
        a: sides.0,
        b: sides.1,
        differences: differences(&a[0], &b[0]),
        regressed: figures.iter().any(|figure| figure.regressed) || (mismatch.is_some() && max_regression.is_some()),
        mismatch,
        figures,
        max_regression,
    })
}
