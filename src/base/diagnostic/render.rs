//! Diagnostics as miette draws them.

use std::fmt::{self, Display};
use std::sync::Arc;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, SourceCode};

use super::quoting::Quotation;
use super::{Code, Diagnostic, Label, Severity};

/// A longer quoted line would bury the message, and miette could not pad to its columns.
const MAX_QUOTED_LINE: usize = 1000;

impl Diagnostic {
    pub fn render(&self, colour: bool) -> String {
        let mut safe = self.clone().without_secrets();
        safe.message = self.printable(&safe.message);
        safe.help = safe.help.map(|help| self.printable(&help));
        safe.labels.iter_mut().for_each(|label| label.text = self.printable(&label.text));
        safe.draw(colour)
    }

    fn draw(&self, colour: bool) -> String {
        // These findings are numerous and need no action, so they are shown briefly.
        if self.severity == Severity::Pending
            || matches!(self.code, Code::NoEffect | Code::DlioDiffers | Code::StrayFile)
                && self.severity == Severity::Note
        {
            return self.render_briefly(colour);
        }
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
            Ok(()) => text.lines().map(|line| line.trim_end().to_owned() + "\n").collect::<String>() + "\n",
            Err(fmt::Error) => self.render_briefly(colour),
        }
    }

    fn render_briefly(&self, colour: bool) -> String {
        let head = console::Style::new().cyan().force_styling(colour).apply_to(format!(
            "{}[{}]",
            self.severity.word(),
            self.name()
        ));
        let place = self.place().filter(|_| self.rule.is_none()).map_or(String::new(), |place| format!("{place}: "));
        let options = textwrap::Options::new(100)
            .subsequent_indent("    ")
            .break_words(false)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(&format!("{head} {place}{}", self.message), options) + "\n"
    }
}

/// miette quotes one source per report, so labels in other sources become lines of the help.
#[derive(Debug)]
struct Drawn<'a> {
    diagnostic: &'a Diagnostic,
    source: Option<Quotation>,
    quoted: Vec<&'a Label>,
    help: Vec<String>,
}

impl<'a> Drawn<'a> {
    fn new(diagnostic: &'a Diagnostic) -> Self {
        let source = diagnostic
            .place()
            .map(|span| &span.source)
            .filter(|source| source.text.lines().all(|line| line.len() <= MAX_QUOTED_LINE));
        let (quoted, elsewhere): (Vec<_>, Vec<_>) = diagnostic
            .labels
            .iter()
            .partition(|label| source.is_some_and(|source| Arc::ptr_eq(source, &label.span.source)));
        let pointers = elsewhere.iter().map(|label| format!("{}: {}", label.span, label.text));
        Self {
            diagnostic,
            source: source.map(|source| Quotation::new(source, diagnostic.code, &quoted)),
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
        Some(Box::new(format!(
            "{}::{}",
            if self.diagnostic.rule.is_some() { "rule" } else { "wlrun" },
            self.diagnostic.name()
        )))
    }

    fn severity(&self) -> Option<miette::Severity> {
        Some(match self.diagnostic.severity {
            Severity::Error => miette::Severity::Error,
            Severity::Warning => miette::Severity::Warning,
            Severity::Note | Severity::Pending => miette::Severity::Advice,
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
            let text = Some(label.text.clone());
            let range = label.span.start..label.span.end;
            if index == 0 {
                LabeledSpan::new_primary_with_span(text, range)
            } else {
                LabeledSpan::new_with_span(text, range)
            }
        })))
    }
}
