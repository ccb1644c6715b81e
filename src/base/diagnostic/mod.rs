//! Errors and findings as facts: a stable code, a message, places in the source and help.

mod code;
mod quoting;
mod render;
mod secrets;
mod source;

pub use code::Code;
pub use quoting::escape_controls;
pub use secrets::{has_secret_url, mask_secrets, mask_words, names_secret};
pub use source::{Source, Span};

use std::io;
use std::path::{Path, PathBuf};

use crate::base::human;
use crate::base::stamp::ChangedFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    Note,
    /// The rule cannot be decided yet.
    Pending,
}

/// What a rule adds to its finding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleDetail {
    pub name: String,
    pub cites: Option<String>,
    /// Each expression, and its value.
    pub operands: Vec<(String, String)>,
    /// A field's path, and its value in base units.
    pub suggestion: Option<(String, serde_json::Number)>,
}

/// An edit that an editor can offer.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// Replaces the last `written` within the diagnostic's span with one of `meant`.
    Replace {
        written: String,
        meant: Vec<String>,
    },
    Import(&'static str),
    /// Sets a field, as `--set` would.
    Set {
        path: String,
        value: String,
    },
}

/// The payload of an `io::Error` when a cancellation ended the wait for a store.
#[derive(Debug)]
pub struct Cancelled;

impl std::fmt::Display for Cancelled {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Cancelled {}

impl Severity {
    pub fn word(self) -> &'static str {
        ["error", "warning", "note", "pending"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// The first label is the place of the diagnostic.
    pub labels: Vec<Label>,
    pub help: Option<String>,
    /// The file on storage that a fault concerns. The boxes keep every `Result` small.
    pub path: Option<Box<PathBuf>>,
    pub fix: Option<Box<Fix>>,
    pub rank: Option<u64>,
    pub rule: Option<Box<RuleDetail>>,
}

impl Diagnostic {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            message: message.into(),
            labels: Vec::new(),
            help: None,
            path: None,
            fix: None,
            rank: None,
            rule: None,
        }
    }

    /// A failed system call, classified by what the user can do about it.
    pub fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind as Kind;
        let code = match error.kind() {
            _ if error.get_ref().is_some_and(|inner| inner.is::<Cancelled>()) => {
                return Self::new(Code::Interrupted, error.to_string());
            }
            _ if error.get_ref().is_some_and(|inner| inner.is::<ChangedFile>()) => {
                let changed = Self::new(Code::ChangedFile, format!("cannot use {}: {error}", path.display()));
                return changed.on(path).help("run the command again, and wlrun will scan the data anew");
            }
            Kind::NotFound => Code::MissingFile,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
            Kind::StorageFull | Kind::QuotaExceeded => Code::DiskFull,
            _ => Code::Io,
        };
        let is_link = error.raw_os_error() == Some(libc::ELOOP);
        let help = is_link
            .then(|| "it is a loop of symbolic links, or a link in a folder of wlrun's, where it follows none".into());
        Self { help, ..Self::new(code, format!("cannot {action} {}: {error}", path.display())).on(path) }
    }

    /// The error for a source or a result that cannot be read.
    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::new(Code::UnreadableSource, format!("cannot read {}: {error}", path.display()))
    }

    pub fn at(mut self, span: &Span, text: impl Into<String>) -> Self {
        self.labels.push(Label { span: span.origin().clone(), text: text.into() });
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn on(mut self, path: &Path) -> Self {
        self.path = Some(Box::new(path.into()));
        self
    }

    pub fn by_rank(mut self, rank: u64) -> Self {
        self.message = format!("rank {rank}: {}", self.message);
        self.rank = Some(rank);
        self
    }

    pub fn note(self) -> Self {
        Self { severity: Severity::Note, ..self }
    }

    pub fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// The name of the rule that the diagnostic comes from, or else its code.
    pub fn name(&self) -> &str {
        self.rule.as_ref().map_or(self.code.as_str(), |rule| &rule.name)
    }

    pub fn fix(self, fix: Fix) -> Self {
        Self { fix: Some(Box::new(fix)), ..self }
    }

    /// Asks "did you mean", and offers each answer in place of `written`.
    pub fn meant(self, written: &str, meant: Vec<String>) -> Self {
        self.help(format!("did you mean {}?", human::quoted(&meant, "or")))
            .fix(Fix::Replace { written: written.into(), meant })
    }

    /// Adds "did you mean", if one of `known` is close to `written`.
    pub fn suggest<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(written, known) {
            Some(meant) => self.meant(written, vec![meant.into()]),
            None => self,
        }
    }

    /// Like [`Self::suggest`], but lists all of `known` if none is close and the list is short enough to read.
    pub fn choices<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const MAX_LISTED: usize = 100;
        let known: Vec<&str> = known.into_iter().collect();
        if known.is_empty() || known.len() > MAX_LISTED {
            return self.suggest(written, known);
        }
        self.help(format!("expected {}", human::quoted(&known, "or"))).suggest(written, known)
    }

    pub fn place(&self) -> Option<&Span> {
        self.labels.first().map(|label| &label.span)
    }
}

/// The known word that `written` most likely misspells.
pub fn closest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lower = written.to_lowercase();
    let allowed = (written.chars().count() / 3).max(1);
    let distance = |word: &str| {
        let edits = strsim::osa_distance(&lower, &word.to_lowercase());
        // `batch_size` for `batch` is a likelier mistake than its edit distance suggests.
        let compound = lower.contains('_') && lower.split('_').any(|part| part == word);
        if compound { edits.min(allowed) } else { edits }
    };
    known
        .into_iter()
        .filter(|word| *word != written && word.len().abs_diff(written.len()) < 64)
        .map(|word| (distance(word), word))
        .filter(|(distance, _)| *distance <= allowed && *distance < written.len())
        .min()
        .map(|(_, word)| word)
}

/// Sorts by place and drops repeats, which derived blocks cause by sharing their base's text.
pub fn tidy(diagnostics: &mut Vec<Diagnostic>) {
    let place = |found: &Diagnostic| found.place().map(|span| (span.source.name.clone(), span.start));
    diagnostics.sort_by_cached_key(|found| (place(found), found.code as u8, found.message.clone()));
    diagnostics.dedup_by(|a, b| a.code == b.code && a.message == b.message && a.place() == b.place());
}
