//! Text for people, as the command line prints it. With `colour`, the text holds a terminal's colour codes.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::saving::folder::REPORT;
use super::series::Saved;
use crate::base::diagnostic::{self, Code, Diagnostic};
use crate::base::{human, json};
use crate::compiler::Error;
use crate::report;
use crate::result::{
    BundledList, Comparison, DataChanges, JobComparison, Lint, LiveRecord, Minimum, RunResult, Search, Status, Sweep,
};

/// Writes each control character other than a line break or a tab as an escape, so that a terminal does not obey it.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    diagnostic::escape_controls(text)
}

/// Fails if a text for another program has a control character, where an escape would name another file.
pub fn check_generated(text: &str) -> Result<(), Error> {
    let Some(line) = text.lines().find(|line| escape_controls(line) != *line) else { return Ok(()) };
    let message = format!("a name has a control character, which this output cannot hold: {}", line.trim());
    Err(Diagnostic::new(Code::BadPath, message).help("rename it, or reach it through a symbolic link").into())
}

/// Hides the passwords and tokens in a text that quotes a command line.
pub fn mask_secrets(text: &str) -> String {
    diagnostic::mask_words(text)
}

/// Fails if an argument holds a URL with a secret, so that no command prints it, saves it or puts it in a script.
pub fn check_argument(argument: &str) -> Result<(), Error> {
    if !diagnostic::has_secret_url(argument) {
        return Ok(());
    }
    let masked = diagnostic::mask_secrets(argument);
    let message = format!("a storage's URL cannot hold a user, a password or a query, as in `{masked}`");
    Err(Diagnostic::new(Code::BadPath, message).help("credentials come from the environment").into())
}

/// Quotes a word for a shell, if it needs that.
pub fn shell_word(word: &str) -> String {
    crate::interop::shell_word(word)
}

/// A rate such as `1.25 GB/s`.
pub fn bandwidth(bytes_per_second: f64) -> String {
    human::bandwidth(bytes_per_second)
}

impl LiveRecord {
    /// The record's figures on one line, such as `1.2 GB/s · 1,150 IOPS · p50 2 ms · p99 9 ms · AU 97%`.
    pub fn to_text(&self) -> String {
        report::long_run::live(self)
    }
}

impl Saved<RunResult> {
    /// The report that `wlrun exec` prints.
    pub fn to_text(&self, colour: bool) -> String {
        report::result(&self.value, &self.paths, colour)
    }
}

impl Saved<Search> {
    /// The report that `wlrun max` prints.
    pub fn to_text(&self, colour: bool) -> String {
        report::search(&self.value, &self.paths, colour)
    }
}

impl Saved<Minimum> {
    /// The report that `wlrun min` prints.
    pub fn to_text(&self, colour: bool) -> String {
        report::minimum(&self.value, &self.paths, colour)
    }
}

impl Saved<Sweep> {
    /// The table that `wlrun sweep` prints.
    pub fn to_text(&self, colour: bool) -> String {
        let sweep = &self.value;
        let kind = if sweep.simulated { " · simulated" } else { "" };
        let mut text = format!("sweep of {} · {}{kind}\n", sweep.workload, json::word(sweep.status));
        text += &format!("{}\n{}\n", report::sweep::table(sweep).to_text(colour), report::sweep::verdict(sweep));
        text += &format!("Saved sweep.csv, sweep.parquet and {REPORT} in {}\n", self.paths[0]);
        if sweep.status != Status::Complete {
            text += "The same command tries the points that are not complete.\n";
        }
        text
    }
}

impl Lint {
    /// The verdict and the score, without the findings.
    pub fn to_text(&self, colour: bool) -> String {
        report::verdict(self, colour)
    }

    /// The findings and the verdict as a SARIF document.
    pub fn to_sarif(&self) -> Value {
        report::sarif(&self.findings, &self.subject, json!({ "verdict": self.verdict, "score": self.score }))
    }
}

impl Error {
    /// The findings as a SARIF document.
    pub fn to_sarif(&self) -> Value {
        report::sarif(self.findings(), ".", json!({ "verdict": null }))
    }
}

impl Comparison {
    /// The tables that `wlrun compare` prints.
    pub fn to_text(&self, colour: bool) -> String {
        report::comparison::text(self, colour)
    }
}

impl JobComparison {
    /// The table that `wlrun compare` prints for a recording and a result.
    pub fn to_text(&self, colour: bool) -> String {
        report::fit::text(self, colour)
    }
}

impl DataChanges {
    /// A line for each dataset.
    pub fn to_text(&self) -> String {
        report::data_changes(self)
    }
}

impl BundledList {
    /// A line for each workload.
    pub fn to_text(&self) -> String {
        report::bundled(self)
    }
}
