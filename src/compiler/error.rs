//! The library's error.

use std::fmt;

use crate::base::diagnostic::Diagnostic;
use crate::result::Finding;

/// Why a workload cannot be compiled, planned or started. It displays as the command line shows it.
pub struct Error(Vec<Finding>);

impl Error {
    /// Every independent error, and any warning that may explain one; never empty.
    pub fn findings(&self) -> &[Finding] {
        &self.0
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
        let rendered: Vec<String> = self.0.iter().map(|finding| finding.diagnostic.render(false)).collect();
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
