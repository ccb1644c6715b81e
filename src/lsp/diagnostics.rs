//! Errors, advice and the rules' verdict, each at a place in the document.

use std::collections::HashSet;

use gen_lsp_types::{DiagnosticRelatedInformation, DiagnosticSeverity, DiagnosticTag};

use super::analysis::{Analysis, is_within};
use super::documents::Documents;
use super::navigation::location;
use super::positions::Lines;
use crate::analysis::Reviewed;
use crate::base::diagnostic::{Code, Diagnostic, Severity, Span};
use crate::lang::syntax::tree::Item;
use crate::report;

/// The largest number of problems to show. More would slow an editor down.
const MAX_SHOWN: usize = 500;

pub struct Problem<'a> {
    pub diagnostic: &'a Diagnostic,
    /// The place in the document at which the problem is shown, even if its cause lies in another file.
    pub place: Span,
    pub owner: Option<&'a Reviewed>,
}

pub fn problems(analysis: &Analysis) -> Vec<Problem<'_>> {
    let review = analysis.review();
    let judged = review.workloads.iter().filter(|reviewed| !reviewed.is_template || reviewed.lint.verdict.is_some());
    let findings = judged
        .flat_map(|reviewed| reviewed.lint.findings.iter().map(move |finding| (&finding.diagnostic, Some(reviewed))));
    let all = review.errors.iter().map(|error| (error, None)).chain(findings);
    let mut seen = HashSet::new();
    all.filter(|(diagnostic, _)| diagnostic.severity != Severity::Pending)
        .map(|(diagnostic, owner)| Problem { diagnostic, place: place(analysis, diagnostic, owner), owner })
        .filter(|problem| seen.insert((problem.place.start, &problem.diagnostic.message)))
        .take(MAX_SHOWN)
        .collect()
}

fn place(analysis: &Analysis, diagnostic: &Diagnostic, owner: Option<&Reviewed>) -> Span {
    let spans = || diagnostic.labels.iter().map(|label| &label.span);
    // A failed rule is shown at the workload, because the rule's text is not at fault.
    let in_rules = |span: &Span| {
        let is_around = |item: &Item| matches!(item, Item::Block(block) if block.kind.text() == "rules" && is_within(span, &block.span));
        diagnostic.code == Code::RuleFailed && analysis.items().iter().any(is_around)
    };
    let in_document = spans().find(|span| analysis.holds(span) && !in_rules(span));
    let import = || spans().find_map(|span| analysis.program.import_leading_to(span));
    let found = in_document.or(owner.map(|owner| &owner.block.name)).or_else(import);
    found.cloned().unwrap_or_else(|| Span { end: 0, ..analysis.file.clone() })
}

impl Problem<'_> {
    pub fn to_protocol(&self, lines: &Lines, documents: &Documents) -> gen_lsp_types::Diagnostic {
        let diagnostic = self.diagnostic;
        let mut message = diagnostic.message.clone();
        let operands =
            diagnostic.rule.iter().flat_map(|rule| &rule.operands).map(|(text, value)| format!("{text} = {value}"));
        // A rule's help names its operands already.
        for line in diagnostic.help.clone().map_or_else(|| operands.collect(), |help| vec![help]) {
            message += &format!("\n{line}");
        }
        let related = diagnostic.labels.iter().filter(|label| label.span != self.place);
        let related = related.filter_map(|label| {
            let location = location(&label.span, documents).ok()?;
            Some(DiagnosticRelatedInformation { location, message: label.text.clone() })
        });
        let severity = match diagnostic.severity {
            Severity::Error => DiagnosticSeverity::Error,
            Severity::Warning => DiagnosticSeverity::Warning,
            Severity::Note | Severity::Pending => DiagnosticSeverity::Information,
        };
        let tags = if diagnostic.code == Code::Unused { vec![DiagnosticTag::Unnecessary] } else { Vec::new() };
        gen_lsp_types::Diagnostic {
            range: lines.of(&self.place),
            severity: Some(severity),
            code: Some(diagnostic.name().into()),
            source: Some("wlrun".into()),
            message: message.into(),
            related_information: Some(related.collect()),
            tags: Some(tags),
            ..Default::default()
        }
    }
}

pub fn all(analysis: &Analysis, documents: &Documents) -> Vec<gen_lsp_types::Diagnostic> {
    let lines = analysis.lines();
    let judged = analysis.review().workloads.iter().filter(|reviewed| reviewed.lint.rules.is_some());
    let verdicts = judged.map(|reviewed| gen_lsp_types::Diagnostic {
        range: lines.of(&reviewed.block.name),
        severity: Some(DiagnosticSeverity::Information),
        code: Some("verdict".into()),
        source: Some("wlrun".into()),
        message: report::verdict(&reviewed.lint, false).trim_end().into(),
        ..Default::default()
    });
    problems(analysis).iter().map(|problem| problem.to_protocol(&lines, documents)).chain(verdicts).collect()
}
