//! Diagnostics as miette draws them.

use std::fmt::{self, Display};
use std::sync::Arc;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, NamedSource, SourceCode};

use super::{Diagnostic, Label, Severity};

/// Beyond this, a quoted line buries the message, and miette cannot pad to its columns.
const LONGEST_QUOTED_LINE: usize = 1000;

impl Diagnostic {
    pub fn render(&self, colour: bool) -> String {
        let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut text = String::new();
        let drawn = GraphicalReportHandler::new_themed(theme)
            .with_width(100)
            .with_break_words(false)
            .with_word_splitter(textwrap::WordSplitter::NoHyphenation)
            .with_word_separator(textwrap::WordSeparator::AsciiSpace)
            .with_links(false)
            .render_report(&mut text, &Drawn::new(self));
        match drawn {
            Ok(()) => text,
            Err(fmt::Error) => format!("{}: {}\n", self.code.as_str(), self.message),
        }
    }
}

/// miette quotes one source per report, so labels in other sources become lines of the help.
#[derive(Debug)]
struct Drawn<'a> {
    diagnostic: &'a Diagnostic,
    source: Option<NamedSource<String>>,
    quoted: Vec<&'a Label>,
    help: Vec<String>,
}

impl<'a> Drawn<'a> {
    fn new(diagnostic: &'a Diagnostic) -> Self {
        let source = diagnostic
            .place()
            .map(|span| &span.source)
            .filter(|source| source.text.lines().all(|line| line.len() <= LONGEST_QUOTED_LINE));
        let (quoted, elsewhere): (Vec<_>, Vec<_>) = diagnostic
            .labels
            .iter()
            .partition(|label| source.is_some_and(|source| Arc::ptr_eq(source, &label.span.source)));
        let pointers = elsewhere.iter().map(|label| format!("{}: {}", label.span, label.text));
        Self {
            diagnostic,
            source: source.map(|source| NamedSource::new(&source.name, source.text.clone())),
            quoted,
            help: diagnostic.help.iter().cloned().chain(pointers).collect(),
        }
    }
}

impl Display for Drawn<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.diagnostic.message)
    }
}

impl std::error::Error for Drawn<'_> {}

impl miette::Diagnostic for Drawn<'_> {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(format!("wlrun::{}", self.diagnostic.code.as_str())))
    }

    fn severity(&self) -> Option<miette::Severity> {
        Some(match self.diagnostic.severity {
            Severity::Error => miette::Severity::Error,
            Severity::Note => miette::Severity::Advice,
        })
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        (!self.help.is_empty()).then(|| Box::new(self.help.join("\n")) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.source.as_ref().map(|source| source as _)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.quoted.iter().enumerate().map(|(index, label)| {
            let (text, range) = (Some(label.text.clone()), label.span.start..label.span.end);
            if index == 0 {
                LabeledSpan::new_primary_with_span(text, range)
            } else {
                LabeledSpan::new_with_span(text, range)
            }
        })))
    }
}
