//! Diagnostics as data.

use serde::Serialize;

use crate::diagnostic::{Diagnostic, Severity};

pub const LINT_SCHEMA: &str = "wlrun.lint/1";

/// The rules' verdict on a workload.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Lint {
    pub(crate) schema: &'static str,
    pub(crate) workload: Option<String>,
    pub(crate) rules: Option<String>,
    /// A division's name or `invalid`; `None` for a workload without rules.
    pub verdict: Option<String>,
    /// Mistakes, and what kept the workload out of each division before its own.
    pub findings: Vec<Finding>,
}

/// One error or remark.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `unknown_field`.
    pub code: String,
    /// For people; the wording may change.
    pub message: String,
    /// The source that it concerns, if any.
    pub file: Option<String>,
    /// Counts from 1.
    pub line: Option<usize>,
    /// Counts characters from 1.
    pub column: Option<usize>,
    /// `error`, `warning`, `note` or `pending`.
    pub severity: String,
    pub(crate) help: Option<String>,
    pub(crate) path: Option<String>,
    pub(crate) rank: Option<u64>,
    #[serde(skip)]
    pub(crate) diagnostic: Diagnostic,
}

impl Finding {
    pub(crate) fn new(diagnostic: Diagnostic) -> Self {
        let (line, column) = diagnostic.place().map(|span| span.line_and_column()).unzip();
        Self {
            code: diagnostic.code.as_str().into(),
            message: diagnostic.message.clone(),
            file: diagnostic.place().map(|span| span.source.name.clone()),
            line,
            column,
            severity: if diagnostic.severity == Severity::Error { "error" } else { "note" }.into(),
            help: diagnostic.help.clone(),
            path: diagnostic.path.as_ref().map(|path| path.display().to_string()),
            rank: diagnostic.rank,
            diagnostic,
        }
    }
}
