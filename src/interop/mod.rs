//! Imports and exports other tools' configs and results.

pub mod dlio;
mod draft;
pub mod fio;
pub mod ior;
pub mod results;
mod yaml;

pub use draft::{Draft, identifier};

use crate::base::diagnostic::{Code, Diagnostic, Span};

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
