//! The only place where a user's input is quoted. The output has no secrets and no control characters.

use std::borrow::Cow;
use std::ops::Range;

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

use super::secrets::{hidden_words, mask, mask_words, names_secret};
use super::{Code, Diagnostic, Label, Source};

/// Whether a character can move a terminal's cursor, set its title, or reverse the direction of text.
fn is_unsafe(char: char) -> bool {
    (char.is_control() && !matches!(char, '\n' | '\t'))
        || matches!(char, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes unsafe characters, as in `\u{1b}`. Line breaks and tabs stay.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|char| if is_unsafe(char) { char.escape_default().to_string() } else { char.into() }).collect()
}

/// The lines that a range of a text touches, without the last line's end.
fn lines_of(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    let last = if range.end > range.start && text[..range.end].ends_with('\n') { range.end - 1 } else { range.end };
    start..text[last..].find('\n').map_or(text.len(), |at| last + at)
}

/// A range of a source with its secrets masked. The range holds all lines that have labels.
/// On the lines that have labels, whatever wlrun does not understand is masked too.
fn masked_for(source: &Source, code: Code, labels: &[&Label], window: Range<usize>) -> Vec<u8> {
    let text = &source.text;
    let mut bytes = source.masked().as_bytes()[window.clone()].to_vec();
    let mut hide = |range: Range<usize>| mask(&mut bytes[range.start - window.start..range.end - window.start]);
    let is_wl = source.name.ends_with(".wl");
    for Label { span, .. } in labels {
        let lines = lines_of(text, span.start..span.end);
        let before = &text[lines.start..span.start];
        let after = text.get(span.end..lines.end).unwrap_or_default();
        // Nobody knows what the value of an unknown key is, so it may be a secret.
        let is_text = after.starts_with([':', '=']) || after.trim_start_matches([' ', '=']).starts_with('"');
        if matches!(code, Code::UnknownKey | Code::UnknownField) && is_text {
            hide(lines.end - after.trim_start_matches([' ', ':', '=']).len()..lines.end);
        }
        if code == Code::UnknownKey
            && let Some(separator) = span.text().find([':', '='])
        {
            hide(span.start + separator + 1..span.end);
        }
        // A `key: value` at the start of a line belongs to a file of another kind, whose keys are unknown too.
        if code == Code::Syntax && span.text() == ":" && !before.trim().contains([' ', '=', '{']) {
            hide(span.end..lines.end);
        }
        // A file that was given by mistake may be nothing but secrets.
        if code == Code::Syntax && !is_wl && !source.is_argument && !text.contains(['{', '[', ':']) {
            hide(lines.clone());
        }
        // In YAML's `{a: 1, b: 2}`, the keys beside the one with the label may be unknown.
        if !is_wl
            && !source.is_argument
            && let Some(open) = before.find('{')
        {
            let mut start = lines.start + open;
            for item in text[start..lines.end].split_inclusive([',', '{', '}']) {
                let value = start + item.find(':').map_or(item.len(), |at| at + 1);
                let end = start + item.trim_end_matches([',', '{', '}']).len();
                let is_labelled = labels.iter().any(|label| label.span.start < end && start < label.span.end);
                if !is_labelled && value < end {
                    hide(value..end);
                }
                start += item.len();
            }
        }
    }
    bytes
}

impl Diagnostic {
    /// Removes secrets from the message, help and labels, which may repeat a value from the labelled sources.
    pub fn without_secrets(mut self) -> Self {
        let mut secrets: Vec<String> = Vec::new();
        for label in &self.labels {
            let source = &label.span.source;
            let lines = lines_of(&source.text, label.span.start..label.span.end);
            let masked = masked_for(source, self.code, &[label], lines.clone());
            secrets.extend_from_slice(source.secret_words());
            secrets.extend(hidden_words(&source.text[lines], &String::from_utf8_lossy(&masked)));
        }
        // A label on the name of a `param` may go on to quote its value.
        for label in self.labels.iter_mut().filter(|label| names_secret(label.span.text())) {
            label.text.truncate(label.text.find(", `").unwrap_or(label.text.len()));
        }
        let hide = |text: &mut String| {
            *text = secrets.iter().fold(mask_words(text), |text, secret| text.replace(secret, "xxx"));
        };
        hide(&mut self.message);
        self.help.iter_mut().for_each(hide);
        self.labels.iter_mut().for_each(|label| hide(&mut label.text));
        self
    }

    /// Makes a text of this diagnostic safe for a terminal. Line breaks in a file's name are escaped too.
    pub(super) fn printable(&self, text: &str) -> String {
        let name = self.path.as_ref().map(|path| path.display().to_string()).filter(|name| name.contains('\n'));
        let text = name.map_or(text.into(), |name| text.replace(&name, &name.replace('\n', "\\n")));
        escape_controls(&text).into()
    }
}

/// A source as a diagnostic shows it: only the lines that have labels, without their comments and secrets.
#[derive(Debug)]
pub(super) struct Quotation {
    name: String,
    text: String,
}

impl Quotation {
    pub fn new(source: &Source, code: Code, labels: &[&Label]) -> Self {
        let mut bytes = masked_for(source, code, labels, 0..source.text.len());
        for Label { span, .. } in labels {
            let lines = lines_of(&source.text, span.start..span.end);
            let mut start = lines.start;
            for line in source.text[lines].split_inclusive('\n') {
                let comment = start + comment_start(line)..start + line.trim_end_matches('\n').len();
                if !labels.iter().any(|label| comment.contains(&label.span.start)) {
                    bytes[comment.start.min(comment.end)..comment.end].fill(b' ');
                }
                start += line.len();
            }
        }
        let text = String::from_utf8(bytes).expect("whole characters were masked").replace("\r\n", " \n");
        // Each replacement has as many bytes as the character, so that the labels keep their offsets.
        let replacement =
            |char: char| if is_unsafe(char) { ['?', '¿', '\u{fffd}'][char.len_utf8() - 1] } else { char };
        Self { name: escape_controls(&mask_words(&source.name)).into(), text: text.chars().map(replacement).collect() }
    }
}

/// Where a line's comment starts, or its length if it has none.
fn comment_start(line: &str) -> usize {
    let mut is_quoted = false;
    let mut previous = ' ';
    let starts = |char: char| {
        is_quoted ^= char == '"' && previous != '\\';
        std::mem::replace(&mut previous, char).is_whitespace() && char == '#' && !is_quoted
    };
    line.find(starts).unwrap_or(line.len())
}

impl SourceCode for Quotation {
    /// miette calls this without context lines to find a span's line and column, and with them to get the text to draw.
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        context_before: usize,
        _context_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let range = span.offset()..span.offset() + span.len();
        self.text.get(range.clone()).ok_or(MietteError::OutOfBounds)?;
        let lines = lines_of(&self.text, range.clone());
        let line = self.text[..lines.start].matches('\n').count();
        let column = if context_before == 0 { self.text[lines.start..range.start].chars().count() } else { 0 };
        let shown = lines.start..(lines.end + 1).min(self.text.len());
        let text = &self.text[shown.clone()];
        let count = text.matches('\n').count();
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            text.as_bytes(),
            shown.into(),
            line,
            column,
            count,
        )))
    }
}
