//! Applies each rule to its subjects, and writes the findings.

use super::facts::{Case, Table};
use super::{INVALID, Judge, Verdict};
use crate::base::diagnostic::{Code, Diagnostic, RuleDetail, Severity};
use crate::lang::expr::{Quantity, Value};
use crate::lang::spec::{Facts, Kind, Node, Rule, Ruling, Subject, Type};
use crate::result::Run;

/// A rule that failed for one subject.
#[derive(Debug)]
pub struct Failure {
    pub finding: Diagnostic,
    pub rule: Rule,
    /// The path of the block for which the rule failed.
    pub subject: String,
    /// The path, type and value of the field that the rule suggests changing.
    pub remedy: Option<(String, Type, Option<Value>)>,
    pub operands: Vec<Quantity>,
}

fn subjects<'a>(rule: &Rule, workload: &'a Node) -> Vec<&'a Node> {
    match rule.subject {
        Subject::Workload | Subject::Series => vec![workload],
        Subject::Dataset => workload.children_of(Kind::Dataset).collect(),
        Subject::Phase => workload.phases(),
    }
}

fn readings<'a>(rule: &Rule, table: &Table<'a>, subject: &Node) -> Vec<(Option<&'a Run>, Facts)> {
    if rule.subject == Subject::Series { vec![(None, table.of_series())] } else { table.of_block(subject) }
}

impl Judge<'_> {
    pub(super) fn apply(&self, rule: &Rule, table: &Table, workload: &Node, verdict: &mut Verdict) {
        for subject in subjects(rule, workload) {
            let mut failures = Vec::new();
            let mut pending = None;
            let mut all = 0;
            for (run, facts) in readings(rule, table, subject) {
                match self.compiled.ruling(self.rules, rule, facts) {
                    Ok(Ruling::Passed) => {}
                    Ok(Ruling::Pending(needs)) => pending = Some(needs),
                    Ok(Ruling::Failed { message, operands }) => {
                        failures.push((run, failure(rule, workload, subject, message, &operands)));
                    }
                    Err(errors) => {
                        verdict.is_void = true;
                        return verdict.findings.extend(errors);
                    }
                }
                all += 1;
            }
            let first = failures.first().map(|(_, failure)| failure.finding.clone());
            let is_alike = !table.has_other_runs()
                && failures.len() == all
                && failures.iter().all(|(_, failure)| Some(&failure.finding) == first.as_ref());
            if let (Some(needs), true) = (pending, failures.is_empty()) {
                let message = format!("{}{} needs {needs}", title(rule), of(rule, subject));
                verdict
                    .findings
                    .push(finding(rule, Code::RulePending, Severity::Pending, message).at(&rule.name, "the rule"));
            }
            for (run, mut failure) in failures.into_iter().take(if is_alike { 1 } else { all }) {
                if !is_alike && let Some(run) = run {
                    failure.finding.message = format!("{}: {}", run.name, failure.finding.message);
                }
                if rule.otherwise != "warning"
                    && self.rules.depth_of(&rule.otherwise) > self.rules.depth_of(&verdict.name)
                {
                    verdict.name.clone_from(&rule.otherwise);
                }
                verdict.failures.push(failure);
            }
        }
    }

    /// Applies a failed rule to its subject again, and returns the worst outcome, or `None` if evaluation fails.
    pub fn retry(&self, failure: &Failure, case: &Case) -> Option<Ruling> {
        let rule = &failure.rule;
        let table = Table::new(case, self.rules, self.reference.as_ref());
        let subject = subjects(rule, &case.workload.settings).into_iter().find(|node| node.path == failure.subject)?;
        let mut worst = Ruling::Passed;
        for (_, facts) in readings(rule, &table, subject) {
            match self.compiled.ruling(self.rules, rule, facts).ok()? {
                Ruling::Passed => {}
                pending @ Ruling::Pending(_) => worst = pending,
                failed => return Some(failed),
            }
        }
        Some(worst)
    }
}

fn title(rule: &Rule) -> String {
    rule.cites.as_ref().map_or_else(|| format!("rule `{}`", rule.name.text()), |number| format!("rule {number}"))
}

fn of(rule: &Rule, subject: &Node) -> String {
    let is_part = matches!(rule.subject, Subject::Dataset | Subject::Phase);
    if is_part { format!(" for {} `{}`", subject.kind, subject.name) } else { String::new() }
}

fn finding(rule: &Rule, code: Code, severity: Severity, message: String) -> Diagnostic {
    let detail = RuleDetail { name: rule.name.text().into(), cites: rule.cites.clone(), ..RuleDetail::default() };
    Diagnostic { severity, rule: Some(Box::new(detail)), ..Diagnostic::new(code, message) }
}

fn failure(
    rule: &Rule,
    workload: &Node,
    subject: &Node,
    message: Option<String>,
    operands: &[(crate::base::diagnostic::Span, Value)],
) -> Failure {
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown: Vec<_> = operands.iter().map(|(span, value)| (one_line(span.text()), value.to_prose())).collect();
    let values = shown.iter().map(|(text, value)| format!("`{text}` is {value}")).collect::<Vec<_>>().join("; ");
    let (message, help) = match (message, &rule.cites) {
        (Some(message), Some(_)) => (format!("{}: {message}", title(rule)), values),
        (Some(message), None) => (message, values),
        (None, _) if values.is_empty() => (format!("{} fails{}", title(rule), of(rule, subject)), values),
        (None, _) => (format!("{} fails{}: {values}", title(rule), of(rule, subject)), String::new()),
    };
    let severity = if rule.otherwise == INVALID { Severity::Error } else { Severity::Warning };
    let mut finding = finding(rule, Code::RuleFailed, severity, message);
    finding.rule.iter_mut().for_each(|detail| detail.operands.clone_from(&shown));
    finding.help = Some(help).filter(|help| !help.is_empty());

    let nodes = subject.descendants().into_iter().chain(workload.descendants());
    let mut fields = nodes.flat_map(|node| node.settings.iter().map(move |setting| (node, setting)));
    let remedy =
        fields.find(|(node, setting)| rule.suggest.as_ref().is_some_and(|pattern| pattern.covers(node, setting.field)));
    if let Some((node, setting)) = remedy {
        finding =
            finding.at(node.place_of(setting.field.name), if setting.origin.is_some() { "set here" } else { "judged" });
    }
    let effect = match rule.otherwise.as_str() {
        "warning" => "this rule only warns".into(),
        verdict => format!("this rule makes it `{verdict}`"),
    };
    let number = |(_, value): &(_, Value)| if let Value::Number(number) = value { Some(*number) } else { None };
    Failure {
        finding: finding.at(&rule.name, effect),
        rule: rule.clone(),
        subject: subject.path.clone(),
        remedy: remedy
            .map(|(node, setting)| (node.path_of(setting.field.name), setting.field.ty, setting.value.clone())),
        operands: operands.iter().filter_map(number).collect(),
    }
}
