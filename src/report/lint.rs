//! The text of `wlrun lint`: verdicts and scores.

use console::Style;

use super::page::Page;
use crate::base::diagnostic::Severity;
use crate::base::human::{self, counted};
use crate::lang::expr::Dimension;
use crate::lang::spec::INVALID;
use crate::result::{Audited, Finding, Lint, Score};

const MIB: f64 = (1 << 20) as f64;

pub fn verdict(lint: &Lint, colour: bool) -> String {
    let mut page = Page::new(colour);
    let workload = lint.workload.as_deref().unwrap_or("the results");
    let with = |severity: &str| lint.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
    let warnings =
        if with("warning") > 0 { format!(", {}", counted(with("warning"), "warning")) } else { String::new() };
    let line = match (&lint.verdict, &lint.rules) {
        (Some(verdict), Some(rules)) => {
            let is = if lint.workload.is_some() { "is" } else { "are" };
            format!("{workload} {is} {} under {rules}{}\n", styled(&page, verdict), pending(&lint.findings))
        }
        (None, Some(rules)) if with("error") == 0 => {
            format!("{workload}: no verdict under {rules}{}\n", pending(&lint.findings))
        }
        (_, rules) => {
            let lack = if rules.is_some() { "so no verdict" } else { "and no rules to give a verdict" };
            format!(
                "{workload}: {}{warnings}, {lack}{}\n",
                counted(with("error"), "mistake"),
                if rules.is_some() { String::new() } else { pending(&lint.findings) }
            )
        }
    };
    lint.series.iter().for_each(|series| audited(&mut page, series));
    if lint.series.is_empty() {
        line
    } else {
        format!("{}\n{line}wlrun's verdicts and scores are never official.\n", page.finish())
    }
}

pub(super) fn pending(findings: &[Finding]) -> String {
    match findings.iter().filter(|finding| finding.has_severity(Severity::Pending)).count() {
        0 => String::new(),
        count => format!(", with {} pending", counted(count as u64, "check")),
    }
}

fn styled(page: &Page, verdict: &str) -> String {
    page.styled(if verdict == INVALID { Style::new().red() } else { Style::new().green() }.bold(), verdict)
}

fn audited(page: &mut Page, series: &Audited) {
    let accelerator = series.accelerator.as_ref().map_or(String::new(), |name| format!(" of {name}"));
    let ranks = series.ranks.map(|ranks| counted(ranks, "rank") + &accelerator);
    let verdict = series.verdict.as_ref().map(|verdict| styled(page, verdict));
    let facts: Vec<String> =
        ranks.into_iter().chain([counted(series.runs.len() as u64, "run")]).chain(verdict).collect();
    page.heading(&format!("series {}", series.workload.as_deref().unwrap_or("of an unknown workload")), &facts);
    page.row("runs", series.runs.join(", "));
    match &series.score {
        Some(score) => figures(page, score),
        None => page.row("score", "none: the runs are not alike, one did not finish, or a figure is missing"),
    }
    if !series.warnings.is_empty() {
        page.warning(&format!("its runs warned of {}", human::quoted(&series.warnings, "and")));
    }
}

fn figures(page: &mut Page, score: &Score) {
    let rate = score.samples_per_second.map(|rate| page.strong(&format!("{rate:.2} samples/s")));
    let au = score.au.map(|au| format!("AU {:.2}%", au * 100.0));
    let headline: Vec<String> =
        rate.into_iter().chain(au).chain([format!("from {}", counted(score.runs, "run"))]).collect();
    page.row("score", headline.join(" · "));
    for (name, value, dimension) in &score.others {
        let shown = match *dimension {
            // MLPerf Storage publishes binary units.
            Dimension::BANDWIDTH if *value < 1024.0 * MIB => {
                format!("{} ({:.2} MiB/s)", human::bandwidth(*value), value / MIB)
            }
            Dimension::BANDWIDTH => {
                format!("{} ({:.2} MiB/s, {:.2} GiB/s)", human::bandwidth(*value), value / MIB, value / MIB / 1024.0)
            }
            Dimension::SIZE => human::bytes(*value),
            Dimension::TIME => human::seconds(*value),
            _ => format!("{value:.2}"),
        };
        page.row("", format!("{name}: {shown}"));
    }
}
