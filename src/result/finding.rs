//! Diagnostics as data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Score;
use crate::base::diagnostic::{Code, Diagnostic, Severity};

pub const LINT_SCHEMA: &str = "wlrun.lint/1";

/// The rules' verdict on a workload.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Lint {
    pub(crate) schema: &'static str,
    pub(crate) workload: Option<String>,
    pub(crate) rules: Option<String>,
    /// A division's name or `invalid`; `None` for a workload without rules.
    pub verdict: Option<String>,
    /// Mistakes, advice, pending rules, and what kept the workload out of each stricter division.
    pub findings: Vec<Finding>,
    /// The score of the series, if the results hold exactly one series.
    #[cfg_attr(test, schemars(with = "Option<std::collections::BTreeMap<String, Option<f64>>>"))]
    pub(crate) score: Option<Score>,
    pub(crate) series: Vec<Audited>,
    /// The names of the rule book's divisions, strictest first.
    #[serde(skip)]
    pub(crate) divisions: Vec<String>,
    /// The source or the folder of results that was judged.
    #[serde(skip)]
    pub(crate) subject: String,
}

/// The runs of one workload on one kind of accelerator and one storage.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Audited {
    pub workload: Option<String>,
    pub accelerator: Option<String>,
    pub ranks: Option<u64>,
    pub verdict: Option<String>,
    #[cfg_attr(test, schemars(with = "Option<std::collections::BTreeMap<String, Option<f64>>>"))]
    pub score: Option<Score>,
    pub runs: Vec<String>,
    /// The codes of the runs' warnings.
    pub warnings: Vec<String>,
}

/// Sorts the codes, and removes duplicates.
pub fn distinct_codes<'a>(codes: impl Iterator<Item = &'a String>) -> Vec<String> {
    codes.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Suggestion {
    path: String,
    value: serde_json::Number,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Operand {
    expression: String,
    value: String,
}

/// One error or remark.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `unknown_field`, or the name of a rule.
    pub code: String,
    /// A message for people. The wording may change.
    pub message: String,
    /// The source that the finding concerns, if any.
    pub file: Option<String>,
    /// The line number, counted from 1.
    pub line: Option<usize>,
    /// The column in characters, counted from 1.
    pub column: Option<usize>,
    /// `error`, `warning`, `note` or `pending`.
    pub severity: String,
    pub(crate) help: Option<String>,
    pub(crate) path: Option<String>,
    pub(crate) rank: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cites: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) operands: Vec<Operand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) suggest: Option<Suggestion>,
    #[serde(skip, default = "blank_diagnostic")]
    pub(crate) diagnostic: Diagnostic,
}

/// A diagnostic holds its source text, which is not saved. So a finding that was loaded has only its other fields.
fn blank_diagnostic() -> Diagnostic {
    Diagnostic::new(Code::NoResults, "")
}

impl Finding {
    /// The finding as the command line shows it, with the source lines that it concerns.
    pub fn to_text(&self, colour: bool) -> String {
        self.diagnostic.render(colour)
    }

    /// The exit status that the finding calls for: 1 for a failed verdict, 2 for bad input, 3 for a failed run and 130
    /// for an interruption. It is 0 for a finding that is not an error.
    pub fn exit_status(&self) -> u8 {
        if self.has_severity(Severity::Error) { self.diagnostic.code.exit_status() } else { 0 }
    }

    /// Whether the finding is a rule that only a run can decide.
    pub fn is_pending(&self) -> bool {
        self.has_severity(Severity::Pending)
    }

    pub(crate) fn has_severity(&self, severity: Severity) -> bool {
        self.severity == severity.word()
    }

    pub(crate) fn new(diagnostic: Diagnostic) -> Self {
        let diagnostic = diagnostic.without_secrets();
        let (line, column) = diagnostic.place().map(|span| span.line_and_column()).unzip();
        let rule = diagnostic.rule.clone().unwrap_or_default();
        Self {
            code: diagnostic.name().into(),
            message: diagnostic.message.clone(),
            file: diagnostic.place().map(|span| span.source.name.clone()),
            line,
            column,
            severity: diagnostic.severity.word().into(),
            help: diagnostic.help.clone(),
            path: diagnostic.path.as_ref().map(|path| path.display().to_string()),
            rank: diagnostic.rank,
            cites: rule.cites,
            operands: rule.operands.into_iter().map(|(expression, value)| Operand { expression, value }).collect(),
            suggest: rule.suggestion.map(|(path, value)| Suggestion { path, value }),
            diagnostic,
        }
    }
}
