//! Source texts, and spans within them.

use std::fmt;
use std::sync::{Arc, OnceLock};

#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// Whether the text is a command-line argument, and so has no line numbers.
    pub is_argument: bool,
    /// For a translated source: the offset at which each part starts, and the span of the original that it came from.
    origins: Vec<(usize, Span)>,
    /// The offsets of the line breaks. They are cached, since a file may have a finding on every line.
    newlines: OnceLock<Vec<usize>>,
    masked: OnceLock<String>,
    secret_words: OnceLock<Vec<String>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        let mut text: String = text.into();
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        Arc::new(Self { name: name.into(), text, ..Self::default() })
    }

    pub fn argument(name: &str, text: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), is_argument: true, ..Self::default() })
    }

    /// The text with its secrets masked.
    pub fn masked(&self) -> &str {
        self.masked.get_or_init(|| super::mask_secrets(&self.text))
    }

    /// The words that no message about this source may repeat.
    pub(super) fn secret_words(&self) -> &[String] {
        self.secret_words.get_or_init(|| super::secrets::hidden_words(&self.text, self.masked()))
    }

    pub fn translation(name: &str, text: String, origins: Vec<(usize, Span)>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text, origins, ..Self::default() })
    }
}

/// A range of bytes in a source. It carries the source, so that it can be shown anywhere.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(source: &Arc<Source>, start: usize, end: usize) -> Self {
        Self { source: source.clone(), start, end }
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.start..self.end]
    }

    /// What the user wrote: this span, or the place that it was translated from.
    pub fn origin(&self) -> &Span {
        self.source.origins.iter().rfind(|(start, _)| *start <= self.start).map_or(self, |(_, origin)| origin)
    }

    /// From the start of this span to the end of a later one.
    pub fn to(&self, last: &Span) -> Span {
        Span::new(&self.source, self.start, last.end)
    }

    /// The line and column both count from 1, and the column counts characters.
    pub fn line_and_column(&self) -> (usize, usize) {
        let Source { text, newlines, .. } = &*self.source;
        let newlines = newlines.get_or_init(|| text.match_indices('\n').map(|(at, _)| at).collect());
        let before = &newlines[..newlines.partition_point(|at| *at < self.start)];
        let line_start = before.last().map_or(0, |newline| newline + 1);
        (before.len() + 1, text[line_start..self.start].chars().count() + 1)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && (self.start, self.end) == (other.start, other.end)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let origin = self.origin();
        if origin.source.is_argument {
            out.write_str(&origin.source.name)
        } else {
            write!(out, "{}:{}", origin.source.name, origin.line_and_column().0)
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
