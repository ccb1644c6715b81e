//! Writing to stdout and stderr, either of which may be closed.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use serde_json::json;

use crate::api::Error;
use crate::api::saving::files::write_json;
use crate::base::diagnostic::{Code, Diagnostic, Severity, escape_controls};
use crate::result::{self, Finding, LINT_SCHEMA};

/// The most errors that are shown on a screen. The JSON output has all of them.
const MAX_SHOWN: usize = 50;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// A command's exit status, or why it has no result.
pub type Outcome = Result<u8, Failure>;

pub struct Failure(pub Vec<Finding>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.findings().to_vec())
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![Finding::new(diagnostic)])
    }
}

impl Failure {
    pub fn show(&self) {
        show(&self.0);
    }

    pub fn exit_status(&self) -> u8 {
        exit_status(&self.0)
    }

    pub fn print_sarif(&self) {
        _ = print_json(&crate::report::sarif(&self.0, json!({ "verdict": null })));
    }

    /// Prints the document of `command` with no content but the errors.
    pub fn print_json(&self, command: &str) {
        _ = print_json(&self.document(command));
    }

    pub fn document(&self, command: &str) -> serde_json::Value {
        let errors = &self.0;
        let status = if self.exit_status() == Code::Interrupted.exit_status() { "interrupted" } else { "failed" };
        match command {
            "lint" => json!({ "schema": LINT_SCHEMA, "verdict": null, "findings": errors, "score": null }),
            "exec" | "simulate" => {
                json!({ "schema": result::SCHEMA, "status": status, "errors": errors, "warnings": [], "phases": [] })
            }
            "plan" => json!({ "schema": crate::plan::SCHEMA, "status": status, "errors": errors }),
            "gen" | "clean" | "inspect" | "list" | "import" | "export" | "max" | "sweep" | "compare" | "probe" => {
                json!({ "schema": format!("wlrun.{command}/1"), "status": status, "errors": errors })
            }
            _ => json!({ "status": status, "errors": errors }),
        }
    }
}

/// The worst status that the errors among `findings` call for.
pub fn exit_status(findings: &[Finding]) -> u8 {
    findings
        .iter()
        .filter(|finding| finding.has_severity(Severity::Error))
        .map(|finding| finding.diagnostic.code.exit_status())
        .max()
        .unwrap_or(0)
}

/// Fails if the findings hold mistakes in the rules themselves.
pub fn refuse_mistakes(findings: &[Finding]) -> Result<(), Failure> {
    let mistakes = findings.iter().filter(|finding| exit_status(std::slice::from_ref(finding)) > 1);
    let stop = |first: &Finding| {
        Diagnostic::new(first.diagnostic.code, format!("the rules cannot be applied: {}", first.message))
    };
    mistakes.map(stop).next().map_or(Ok(()), |error| Err(error.into()))
}

pub fn show(findings: &[Finding]) {
    for finding in findings.iter().take(MAX_SHOWN) {
        note(&finding.diagnostic.render(console::colors_enabled_stderr()));
    }
    if findings.len() > MAX_SHOWN {
        note(&format!("and {} more\n", findings.len() - MAX_SHOWN));
    }
}

pub fn note(text: &str) {
    _ = io::stderr().write_all(printable(text, console::colors_enabled_stderr()).as_bytes());
}

/// Prints text for people.
pub fn print(text: &str) -> Result<(), Diagnostic> {
    write(|out| out.write_all(printable(text, console::colors_enabled()).as_bytes()))
}

/// Prints a source, a script or a page. It stays exactly as it is, unless it goes to a terminal.
pub fn print_document(text: &str) -> Result<(), Diagnostic> {
    let text = if io::stdout().is_terminal() { escape_controls(text) } else { text.into() };
    write(|out| out.write_all(text.as_bytes()))
}

/// Prints text that was made for another program, in which an escaped name would mean another file.
pub fn print_generated(text: &str) -> Result<(), Diagnostic> {
    if let Some(line) = text.lines().find(|line| escape_controls(line) != *line) {
        let message = format!("a name has a control character, which this output cannot hold: {}", line.trim());
        return Err(Diagnostic::new(Code::BadPath, message).help("rename it, or reach it through a symbolic link"));
    }
    print_document(text)
}

/// Escapes the control characters that names from storage may have. wlrun's own colour codes are kept.
fn printable(text: &str, has_colours: bool) -> String {
    let is_colour =
        |rest: &str| rest.trim_start_matches(|char: char| char.is_ascii_digit() || char == ';').starts_with('m');
    let mut parts = text.split("\x1b[");
    let first = escape_controls(parts.next().unwrap_or_default()).into_owned();
    parts.fold(first, |text, part| {
        text + if has_colours && is_colour(part) { "\x1b[" } else { "\\u{1b}[" } + &escape_controls(part)
    })
}

pub fn print_json(document: &impl Serialize) -> Result<(), Diagnostic> {
    write(|out| write_json(out, document))
}

/// Once a command has begun to print, a second document must not follow.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Relaxed)
}

/// Writes to stdout. A reader that closes the pipe early, such as `head`, is not an error.
pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Diagnostic> {
    HAS_PRINTED.store(true, Relaxed);
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::io("write to", "stdout".as_ref(), &error))
        }
        _ => Ok(()),
    }
}
