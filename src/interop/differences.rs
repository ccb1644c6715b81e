//! What an import cannot carry over: anything that changes requests, order, concurrency, syncs or pacing.

use crate::base::diagnostic::{self, Code, Diagnostic, Severity, Span, escape_controls};

const WAY_ON: &str = "`--approximate` takes the nearest workload instead";

/// The ways in which an imported workload differs from its original. An importer adds each difference and goes on with
/// the nearest workload. The compiler then refuses the import, unless the user asked for an approximation.
#[derive(Clone, Debug, Default)]
pub struct Differences(Vec<Diagnostic>);

impl Differences {
    /// Adds a difference. The message becomes a comment, so it should name the setting and say what wlrun does instead.
    pub fn add(&mut self, span: &Span, message: impl Into<String>) {
        self.push(Diagnostic::new(Code::NotCarried, message).at(span, "wlrun cannot do the same"));
    }

    /// Adds a setting that the workload lacks altogether, such as "`verify`".
    pub fn leave_out(&mut self, span: &Span, what: &str) {
        self.add(span, format!("{what} is not carried over"));
    }

    /// Adds a difference that has a label or help of its own.
    pub fn push(&mut self, difference: Diagnostic) {
        self.0.push(difference);
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The differences as warnings if `approximates` is set, and otherwise as errors.
    pub fn findings(&self, approximates: bool) -> Vec<Diagnostic> {
        let mut findings = self.in_order();
        for found in &mut findings {
            found.severity = if approximates { Severity::Warning } else { Severity::Error };
        }
        if let Some(last) = findings.last_mut()
            && !approximates
        {
            last.help = Some(last.help.take().map_or(WAY_ON.into(), |help| format!("{help}\n{WAY_ON}")));
        }
        findings
    }

    /// The comments for the top of the workload's text, with one line for each difference.
    pub fn to_comments(&self) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        let mut text =
            String::from("# This workload is an approximation. It differs from the original in these ways:\n");
        for found in self.in_order().into_iter().map(Diagnostic::without_secrets) {
            let place = found.place().map_or(String::new(), |place| format!("{place}: "));
            // A line break in a name or a value would end the comment.
            let line = escape_controls(&format!("{place}{}", found.message)).replace('\n', "\\n");
            text += &format!("# - {}\n", line.trim_end());
        }
        text + "\n"
    }

    fn in_order(&self) -> Vec<Diagnostic> {
        let mut differences = self.0.clone();
        diagnostic::tidy(&mut differences);
        differences
    }
}
