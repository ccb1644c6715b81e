//! Imports and exports other tools' configs and results.

mod differences;
pub mod dlio;
mod draft;
pub mod fio;
pub mod hugging_face;
pub mod ior;
pub mod results;
pub mod schedulers;
pub mod traces;
mod yaml;

pub use differences::Differences;
pub use draft::{Draft, identifier};

use crate::base::diagnostic::{Code, Diagnostic, Span};

/// Another tool's config or command, translated.
pub struct Imported {
    /// The nearest workload.
    pub draft: Draft,
    /// The findings that are no differences, such as notes on settings that change no request.
    pub notes: Vec<Diagnostic>,
    pub differences: Differences,
}

/// The warning for a setting that an export leaves out.
fn not_carried(what: &str, span: &Span) -> Diagnostic {
    Diagnostic::new(Code::NotCarried, format!("{what} is not carried over")).at(span, "left out").warning()
}

/// Quotes any text as one word for a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let is_safe = |char: char| char.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(char);
    if !text.is_empty() && text.chars().all(is_safe) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
