//! Writing to stdout and stderr, either of which may be closed.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use serde_json::json;
use wlrun::text::{check_generated, escape_controls};
use wlrun::{Error, Finding};

use super::args::Format;

/// The exit status after Ctrl-C, SIGTERM or SIGHUP.
pub const INTERRUPTED: u8 = 130;
/// The most errors that are shown on a screen. The JSON output has all of them.
const MAX_SHOWN: usize = 50;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);
/// SIGHUP sets this flag. Nobody reads the output any more, so a failure to print must not keep a result from being saved.
pub static HAS_HUNG_UP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A command's exit status, or why it has no result.
pub type Outcome = Result<u8, Error>;

/// The JSON document of `command`, with no content but the error.
pub fn error_document(command: &str, error: &Error) -> serde_json::Value {
    let errors = error.findings();
    let status = if error.exit_status() == INTERRUPTED { "interrupted" } else { "failed" };
    match command {
        "lint" => json!({ "schema": "wlrun.lint/1", "verdict": null, "findings": errors, "score": null }),
        "exec" | "simulate" => {
            json!({ "schema": "wlrun.result/1", "status": status, "errors": errors, "warnings": [], "phases": [] })
        }
        "plan" | "gen" | "clean" | "inspect" | "list" | "import" | "export" | "max" | "min" | "sweep" | "compare"
        | "fit" | "probe" => {
            json!({ "schema": format!("wlrun.{command}/1"), "status": status, "errors": errors })
        }
        _ => json!({ "status": status, "errors": errors }),
    }
}

/// The worst status that the errors among `findings` call for.
pub fn exit_status(findings: &[Finding]) -> u8 {
    findings.iter().map(Finding::exit_status).max().unwrap_or(0)
}

pub fn show(findings: &[Finding]) {
    for finding in findings.iter().take(MAX_SHOWN) {
        note(&finding.to_text(console::colors_enabled_stderr()));
    }
    if findings.len() > MAX_SHOWN {
        note(&format!("and {} more\n", findings.len() - MAX_SHOWN));
    }
}

pub fn note(text: &str) {
    _ = io::stderr().write_all(printable(text, console::colors_enabled_stderr()).as_bytes());
}

/// Prints text for people.
pub fn print(text: &str) -> Result<(), Error> {
    write(|out| out.write_all(printable(text, console::colors_enabled()).as_bytes()))
}

/// Prints a source, a script or a page. It stays exactly as it is, unless it goes to a terminal.
pub fn print_document(text: &str) -> Result<(), Error> {
    let text = if io::stdout().is_terminal() { escape_controls(text) } else { text.into() };
    write(|out| out.write_all(text.as_bytes()))
}

/// Prints text that was made for another program, in which an escaped name would mean another file.
pub fn print_generated(text: &str) -> Result<(), Error> {
    check_generated(text)?;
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

pub fn print_json(document: &impl Serialize) -> Result<(), Error> {
    write(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        out.write_all(b"\n")
    })
}

/// Prints a result as JSON or as text. `text` is told whether it may use colours.
pub fn print_as(
    format: Option<Format>,
    document: &impl Serialize,
    text: impl FnOnce(bool) -> String,
) -> Result<(), Error> {
    if format == Some(Format::Json) { print_json(document) } else { print(&text(console::colors_enabled())) }
}

/// Once a command has begun to print, a second document must not follow.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Relaxed)
}

/// Writes to stdout. A reader that closes the pipe early, such as `head`, is not an error.
pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    HAS_PRINTED.store(true, Relaxed);
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe && !HAS_HUNG_UP.load(Relaxed) => {
            Err(Error::io("write to", "stdout".as_ref(), &error))
        }
        _ => Ok(()),
    }
}
