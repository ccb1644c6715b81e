//! The library's error.

use std::path::Path;
use std::{fmt, io};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::result::Finding;

/// Why a workload cannot be compiled, planned or started. It displays as the command line shows it.
pub struct Error(Vec<Finding>);

impl Error {
    /// Every independent error, and any warning that may explain one; never empty.
    pub fn findings(&self) -> &[Finding] {
        &self.0
    }

    /// An error in how a program was called, with exit status 2.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::one(Diagnostic::new(Code::Usage, message))
    }

    /// A failure that the user's input did not cause, with exit status 3.
    pub fn failure(message: impl Into<String>) -> Self {
        Self::one(Diagnostic::new(Code::Io, message))
    }

    /// A failed system call. The message starts with "cannot", `action` and `path`.
    pub fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        Self::one(Diagnostic::io(action, path, error))
    }

    /// Adds advice on what to do about the error.
    #[must_use]
    pub fn help(self, help: &str) -> Self {
        Self::all(self.into_diagnostics().map(|diagnostic| diagnostic.help(help)).collect())
    }

    /// The highest [`Finding::exit_status`] of the findings.
    pub fn exit_status(&self) -> u8 {
        self.0.iter().map(Finding::exit_status).max().unwrap_or(0)
    }

    pub(crate) fn all(diagnostics: Vec<Diagnostic>) -> Self {
        Self(diagnostics.into_iter().map(Finding::new).collect())
    }

    pub(crate) fn into_diagnostics(self) -> impl Iterator<Item = Diagnostic> {
        self.0.into_iter().map(|finding| finding.diagnostic)
    }

    pub(crate) fn one(diagnostic: Diagnostic) -> Self {
        Self::all(vec![diagnostic])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rendered: Vec<String> = self.0.iter().map(|finding| finding.to_text(false)).collect();
        out.write_str(rendered.concat().trim_end())
    }
}

/// The output is the same as `Display`'s, because `unwrap` and a `main` that returns an error print `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::one(diagnostic)
    }
}
