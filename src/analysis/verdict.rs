//! Judges a workload by its rules, before it runs and after.

use super::suggest;
use crate::analysis::rules::{self, Case, Compiled, Judge, advice};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::host;
use crate::compiler::{Error, Workload};
use crate::lang::check::{self, Program};
use crate::lang::expr::Value;
use crate::lang::spec::{Facts, Node, Rule, Rulebook, Ruling};
use crate::plan::Plan;
use crate::result::{Audited, Finding, LINT_SCHEMA, Lint, Run, RunResult, Score};

impl Compiled for Program {
    fn reference(&self, reference: &Span, pins: &[(String, Value)]) -> Result<Node, Diagnostic> {
        check::reference_settings(self, reference, pins)
    }

    fn ruling(&self, rules: &Rulebook, rule: &Rule, facts: Facts) -> Result<Ruling, Vec<Diagnostic>> {
        check::ruling(self, &rules.identity, rule.name.text(), facts)
    }

    fn formula(&self, rules: &Rulebook, field: &str, facts: Facts) -> Result<Value, Vec<Diagnostic>> {
        check::formula(self, &rules.identity, field, facts)
    }

    fn accelerators(&self) -> Vec<Value> {
        check::accelerators(self)
    }
}

#[derive(Default)]
pub struct Judgement {
    /// The verdict, or `None` if there are no rules or the rules have a mistake.
    pub verdict: Option<String>,
    /// The division that the differences from the reference allow, before any rule is applied.
    pub placing: Option<String>,
    pub findings: Vec<Diagnostic>,
    /// Whether a suggested value would give the workload a plan.
    mends_plan: bool,
}

/// The number of hosts, and their total memory in bytes.
pub type Hosts = (Option<u64>, Option<f64>);

impl Workload {
    /// Gives the rules' verdict and the built-in advice, with any errors of the plan among the findings.
    /// It scans no data.
    pub fn lint(&self) -> Lint {
        let plan = Plan::of_generated(&self.spec);
        self.lint_with(&plan, &check::unused_declarations(&self.program, &self.options.sets))
    }

    pub(crate) fn lint_with(&self, plan: &Result<Plan, Vec<Diagnostic>>, unnamed: &[(&str, Span)]) -> Lint {
        let judgement = self.judge(&self.case(plan.as_ref().ok(), (None, None)));
        let context = advice::Context {
            workload: &self.spec,
            plan: plan.as_ref().ok(),
            unnamed,
            host_memory: host::memory_bytes(),
        };
        let advice = advice::advise(&context);
        // The error about too few files for one step is left out if a rule already says how many files are needed.
        let errors = plan
            .as_ref()
            .err()
            .into_iter()
            .flatten()
            .filter(|error| !(error.code == Code::ZeroSteps && judgement.mends_plan))
            .cloned();
        let findings = self.notes.iter().cloned().chain(errors).chain(advice).chain(judgement.findings);
        self.summarise(judgement.verdict, findings.collect())
    }

    /// The verdict on a run on these hosts, before it starts.
    pub(crate) fn lint_on_hosts(&self, plan: &Plan, hosts: usize, memory_bytes: u64) -> Lint {
        let judgement = self.judge(&self.case(Some(plan), (Some(hosts as u64), Some(memory_bytes as f64))));
        self.summarise(judgement.verdict, judgement.findings)
    }

    pub(crate) fn add_verdict(&self, result: &mut RunResult) {
        // No rule book accepts a simulated run.
        if self.spec.rules.is_some() && !result.simulated {
            let runs = self.runs_of(std::slice::from_ref(result));
            let judgement = self.judge(&Case { runs: &runs, ..self.case(Some(&result.plan), hosts_of(&runs)) });
            result.verdict = judgement.verdict;
            result.findings.retain(|finding| finding.diagnostic.code == Code::DlioDiffers);
            result.findings.extend(judgement.findings.into_iter().map(Finding::new));
        }
    }

    /// The verdict on runs of this workload, and their score.
    pub(crate) fn lint_series(&self, results: &[RunResult]) -> Lint {
        let runs = self.runs_of(results);
        let case = Case {
            runs: &runs,
            is_series: true,
            ..self.case(results.first().map(|first| &first.plan), hosts_of(&runs))
        };
        let mut judgement = self.judge(&case);
        let score = self.score(&case, &mut judgement.findings);
        let series = vec![self.audited(judgement.verdict.clone(), score.clone(), &runs)];
        Lint { score, series, ..self.summarise(judgement.verdict, judgement.findings) }
    }

    fn runs_of(&self, results: &[RunResult]) -> Vec<(Run, Value)> {
        let run = |(number, result): (u64, &RunResult)| {
            let run = Run::from_result(format!("run{number}"), result);
            let workload = rules::record_of(&self.spec, Some(&result.plan), (run.hosts, run.memory));
            (run, workload)
        };
        (1..).zip(results).map(run).collect()
    }

    pub(crate) fn case<'a>(&'a self, plan: Option<&'a Plan>, hosts: Hosts) -> Case<'a> {
        Case {
            workload: &self.spec,
            plan,
            hosts,
            dlio_overrides: self.dlio_overrides.as_deref(),
            dlio_settings: self.dlio_settings.as_deref(),
            runs: &[],
            wlrun_runs: None,
            is_series: false,
        }
    }

    pub(crate) fn judge(&self, case: &Case) -> Judgement {
        let Some(rules) = &self.spec.rules else { return Judgement::default() };
        let judge = Judge::new(rules, &*self.program);
        let verdict = judge.verdict(case);
        let mut mends_plan = false;
        let (pending, mut findings): (Vec<_>, Vec<_>) =
            verdict.findings.into_iter().partition(|finding| finding.code == Code::RulePending);
        for mut failure in verdict.failures {
            let mended = suggest::add_suggestion(self, &judge, case, &mut failure);
            mends_plan |= case.plan.is_none() && mended.is_some_and(|spec| Plan::sketch(&spec).is_ok());
            findings.push(failure.finding);
        }
        // A mistake in a `let` shows in every rule that reads it.
        let mut distinct: Vec<Diagnostic> = Vec::new();
        for finding in findings.into_iter().chain(pending) {
            if !distinct.contains(&finding) {
                distinct.push(finding);
            }
        }
        let all_ended = case.runs.iter().all(|(run, _)| run.may_be_scored());
        let name =
            (!verdict.is_void).then_some(verdict.name).filter(|name| all_ended || name == crate::lang::spec::INVALID);
        Judgement { verdict: name, placing: Some(verdict.placing), findings: distinct, mends_plan }
    }

    pub(crate) fn score(&self, case: &Case, findings: &mut Vec<Diagnostic>) -> Option<Score> {
        match &self.spec.rules {
            Some(rules) => {
                Judge::new(rules, &*self.program).score(case).map_err(|errors| findings.extend(errors)).ok()?
            }
            None => rules::plain_score(case.runs.iter().map(|(run, _)| run)),
        }
    }

    pub(crate) fn audited(&self, verdict: Option<String>, score: Option<Score>, runs: &[(Run, Value)]) -> Audited {
        let workload = Some(self.spec.name.clone());
        let ranks = Some(self.spec.ranks);
        let warnings = crate::result::distinct_codes(runs.iter().flat_map(|(run, _)| &run.warnings));
        let runs = runs.iter().map(|(run, _)| run.name.clone()).collect();
        Audited { workload, accelerator: self.spec.accelerator.clone(), ranks, verdict, score, runs, warnings }
    }

    fn summarise(&self, verdict: Option<String>, findings: Vec<Diagnostic>) -> Lint {
        Lint {
            subject: self.spec.settings.span.source.name.clone(),
            schema: LINT_SCHEMA,
            workload: Some(self.spec.name.clone()),
            rules: self.spec.rules.as_ref().map(|rules| rules.name().into()),
            verdict,
            findings: findings.into_iter().map(Finding::new).collect(),
            score: None,
            series: Vec::new(),
            divisions: self
                .spec
                .rules
                .iter()
                .flat_map(|rules| &rules.divisions)
                .map(|division| division.name.clone())
                .collect(),
        }
    }
}

/// The number of hosts and the total memory of the run that had the most memory.
pub fn hosts_of(runs: &[(Run, Value)]) -> Hosts {
    let largest =
        runs.iter().map(|(run, _)| run).max_by(|a, b| a.memory.unwrap_or(0.0).total_cmp(&b.memory.unwrap_or(0.0)));
    largest.map_or((None, None), |run| (run.hosts, run.memory))
}

impl Lint {
    /// Fails unless the verdict is the division `wanted` or an earlier, stricter one.
    pub fn require_division(&self, wanted: &str) -> Result<(), Error> {
        Ok(self.check_division(wanted)?)
    }

    /// Fails if the findings hold a mistake in the rules themselves.
    pub fn require_sound_rules(&self) -> Result<(), Error> {
        let Some(mistake) = self.findings.iter().find(|finding| finding.exit_status() > 1) else { return Ok(()) };
        Err(Diagnostic::new(mistake.diagnostic.code, format!("the rules cannot be applied: {}", mistake.message))
            .into())
    }

    /// The verdict on a run, where this was the verdict before it started.
    #[must_use]
    pub fn after_run(&self, result: &RunResult) -> Self {
        Self { verdict: result.verdict.clone(), findings: result.findings.clone(), ..self.clone() }
    }

    fn check_division(&self, wanted: &str) -> Result<(), Diagnostic> {
        let name = self.workload.as_ref().map_or("the results".into(), |name| format!("`{name}`"));
        let Some(rules) = &self.rules else {
            return Err(Diagnostic::new(
                Code::Usage,
                format!("`--division` needs rules, and there are none for {name}"),
            )
            .help("give them with `--rules`"));
        };
        let Some(last_allowed) = self.divisions.iter().position(|division| division == wanted) else {
            return Err(Diagnostic::new(Code::Usage, format!("rules `{rules}` have no division `{wanted}`"))
                .choices(wanted, self.divisions.iter().map(String::as_str)));
        };
        let Some(verdict) = &self.verdict else {
            return Err(Diagnostic::new(
                Code::DivisionMissed,
                format!("there is no verdict on {name}, but `{wanted}` was required"),
            ));
        };
        if self.divisions[..=last_allowed].contains(verdict) {
            return Ok(());
        }
        Err(Diagnostic::new(
            Code::DivisionMissed,
            format!("the verdict on {name} is `{verdict}`, but `{wanted}` was required"),
        ))
    }
}
