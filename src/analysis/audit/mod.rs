//! `wlrun lint RESULTS`: sorts the runs of a tree into series, and judges and scores each.

mod evidence;

use std::path::{Path, PathBuf};

use super::verdict::hosts_of;
use crate::analysis::rules::{self, Case};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::compiler::Error;
use crate::compiler::{Compiler, Workload};
use crate::interop::results::{self, Found, Maker};
use crate::lang::check::{self, Program};
use crate::lang::expr::Value;
use crate::lang::spec::{INVALID, Rulebook};
use crate::plan::Plan;
use crate::result::{Audited, Finding, LINT_SCHEMA, Lint, Run};
use evidence::Evidence;

/// A run, and the workload that it ran if that is known.
struct FoundRun {
    path: PathBuf,
    run: Run,
    workload: Option<Workload>,
}

/// Whether a path names saved results, and so suits [`Compiler::audit`] rather than [`Compiler::compile`].
pub fn is_results(path: &Path) -> bool {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    is_json || (path.is_dir() && !path.with_added_extension("wl").is_file())
}

impl Compiler {
    /// Judges and scores the results of wlrun or DLIO at or below `root`.
    pub fn audit(&self, root: &Path) -> Result<Lint, Error> {
        let given = self.rules.as_ref().map(|rules| check::rules_alone(&Program::load(rules, &crate::compiler::Disk)));
        let given = given.transpose().map_err(Error::all)?;
        let mut tree = results::find(root).map_err(Error::one)?;
        evidence::set_aside_unreadable(&mut tree);
        let is_simulated = |found: &mut Found| matches!(&found.maker, Maker::Wlrun { result, .. } if result.simulated);
        tree.findings.extend(
            tree.runs.extract_if(.., is_simulated).map(|found| results::stray(&found.path, "it was simulated")),
        );
        let mut evidence = Evidence { compiler: self, rules: given.as_ref(), findings: tree.findings.clone() };
        let mut runs = evidence.read(&tree);
        runs.retain(|found_run| {
            self.options.workload.is_none()
                || found_run.workload.as_ref().map(|workload| &workload.spec.name) == self.options.workload.as_ref()
        });
        let mut findings = evidence.findings;
        let is_chosen = |folder: &&PathBuf| {
            self.options.workload.is_none() || runs.iter().any(|found_run| found_run.path.starts_with(folder))
        };
        findings.extend(
            tree.incomplete_series
                .iter()
                .filter(is_chosen)
                .map(|folder| results::incomplete_series(Code::UnfinishedRun, folder)),
        );
        if runs.is_empty() {
            let of = self.options.workload.as_ref().map_or(String::new(), |name| format!(" of `{name}`"));
            let error = Diagnostic::new(Code::NoResults, format!("{} holds no run{of}", root.display()));
            findings.push(error.help("a run is wlrun's `result.json`, or DLIO's `summary.json`"));
            return Err(Error::all(findings));
        }

        let rules = given.or_else(|| runs.iter().find_map(|found_run| found_run.workload.as_ref()?.spec.rules.clone()));
        let mut series = Vec::new();
        let systems: Vec<Option<PathBuf>> = runs.iter().map(FoundRun::system).collect();
        // A directory that holds only one run belongs to that run, and does not identify a system.
        let series_key = |found_run: &FoundRun| {
            let is_shared = |system: &PathBuf| {
                system.ends_with("training")
                    || system.ends_with("checkpointing")
                    || systems.iter().flatten().filter(|other| *other == system).count() > 1
            };
            (
                found_run
                    .workload
                    .as_ref()
                    .map(|workload| (workload.spec.name.clone(), workload.spec.accelerator.clone())),
                found_run.system().filter(is_shared),
                found_run.run.data.as_deref().map(PathBuf::from),
            )
        };
        while let Some(key) = runs.first().map(series_key) {
            let known = findings.len();
            let members: Vec<FoundRun> = runs.extract_if(.., |found_run| series_key(found_run) == key).collect();
            let is_cut = members
                .iter()
                .any(|found_run| tree.incomplete_series.iter().any(|folder| found_run.path.starts_with(folder)));
            let mut audited = judge(members, rules.as_ref(), &mut findings);
            if is_cut {
                audited.score = None;
                audited.verdict = audited.verdict.filter(|verdict| verdict == INVALID);
            }
            if !runs.is_empty() || !series.is_empty() {
                let from = format!("{} in {}", audited.workload.as_deref().unwrap_or("the runs"), audited.runs[0]);
                findings[known..]
                    .iter_mut()
                    .for_each(|finding| finding.message = format!("{from}: {}", finding.message));
            }
            series.push(audited);
        }
        findings.sort_by_key(|finding| finding.severity == Severity::Pending);
        let only = if series.len() == 1 { series.first() } else { None };
        let all_ended = findings.iter().all(|finding| finding.code != Code::UnfinishedRun);
        let verdicts = series
            .iter()
            .filter_map(|audited| audited.verdict.clone())
            .filter(|verdict| all_ended || verdict == INVALID);
        Ok(Lint {
            subject: root.display().to_string(),
            schema: LINT_SCHEMA,
            workload: only.and_then(|only| only.workload.clone()),
            rules: rules.as_ref().map(|rules| rules.name().into()),
            verdict: rules.as_ref().and_then(|rules| verdicts.max_by_key(|verdict| rules.depth_of(verdict))),
            findings: findings.into_iter().map(Finding::new).collect(),
            score: only.and_then(|only| only.score.clone()),
            divisions: rules.iter().flat_map(|rules| &rules.divisions).map(|division| division.name.clone()).collect(),
            series,
        })
    }
}

impl FoundRun {
    /// The directory of the system that the run belongs to. A submission has a tree for each system, and each tree is
    /// judged separately. In v1.0 the tree is `results/SYSTEM/WORKLOAD`.
    fn system(&self) -> Option<PathBuf> {
        let path = std::path::absolute(&self.path).ok()?;
        let is_workloads = |folder: &Path| {
            self.workload.as_ref().is_some_and(|workload| folder.ends_with(&workload.spec.name))
                && folder.ancestors().nth(2).is_some_and(|above| above.ends_with("results"))
        };
        let of_kind = path.ancestors().find(|folder| folder.ends_with("training") || folder.ends_with("checkpointing"));
        of_kind.or_else(|| path.ancestors().find(|folder| is_workloads(folder))).map(Path::to_owned)
    }
}

fn judge(members: Vec<FoundRun>, rules: Option<&Rulebook>, findings: &mut Vec<Diagnostic>) -> Audited {
    let mut runs: Vec<(Run, Value)> = Vec::new();
    // Each distinct workload, with the indices of its runs.
    let mut workloads: Vec<(Workload, Vec<usize>)> = Vec::new();
    for FoundRun { run, workload, path } in members {
        if !run.may_be_scored() {
            let message = format!("the run in {} failed or was interrupted", path.display());
            let error = Diagnostic::new(Code::UnfinishedRun, message).on(&path);
            findings.push(error.help("a series with it has no score; move that away, and run it again"));
        }
        let record = workload
            .as_ref()
            .map_or(Value::None, |workload| rules::record_of(&workload.spec, None, (run.hosts, run.memory)));
        runs.push((run, record));
        let text = |workload: &Workload| {
            (workload.spec.settings.to_source(), workload.dlio_overrides.clone(), workload.dlio_settings.clone())
        };
        let Some(workload) = workload else { continue };
        match workloads.iter_mut().find(|(known, _)| text(known) == text(&workload)) {
            Some((_, wlrun_runs)) => wlrun_runs.push(runs.len() - 1),
            None => workloads.push((workload, vec![runs.len() - 1])),
        }
    }
    let Some((last, _)) = workloads.last() else {
        let names: Vec<String> = runs.iter().map(|(run, _)| run.name.clone()).collect();
        if rules.is_some() {
            let error =
                evidence::missing(format!("nothing tells which workload {} ran, so no rule was checked", names[0]));
            findings.push(error.help(
                "keep DLIO's `config.yaml` or `overrides.yaml` with it, or name the reference with `--workload`",
            ));
        }
        let score = if rules.is_none() { rules::plain_score(runs.iter().map(|(run, _)| run)) } else { None };
        return Audited { score, runs: names, ..Audited::default() };
    };
    let mut verdicts = Vec::new();
    let mut score = None;
    let known = findings.len();
    for (workload, wlrun_runs) in &workloads {
        let plan = Plan::of_generated(&workload.spec).ok();
        let case = Case {
            runs: &runs,
            wlrun_runs: Some(wlrun_runs),
            is_series: true,
            ..workload.case(plan.as_ref(), hosts_of(&runs))
        };
        let mut judgement = workload.judge(&case);
        // Only rules can say that runs of different workloads belong together.
        let is_one_series = workloads.len() == 1 || workload.spec.rules.is_some();
        // Scoring adds findings, which are wanted even where the score is not.
        let computed = workload.score(&case, &mut judgement.findings);
        score = if is_one_series { computed } else { None };
        verdicts.extend(
            judgement
                .verdict
                .zip(workload.spec.rules.as_ref())
                .map(|(verdict, rules)| (rules.depth_of(&verdict), verdict)),
        );
        let warnings = workload.notes.iter().filter(|note| note.code == Code::UnknownKey).cloned();
        for finding in warnings.chain(judgement.findings) {
            let is_new = findings[known..]
                .iter()
                .all(|other| (other.name(), &other.message) != (finding.name(), &finding.message));
            if is_new {
                findings.push(finding);
            }
        }
    }
    last.audited(verdicts.into_iter().max().map(|(_, verdict)| verdict), score, &runs)
}
