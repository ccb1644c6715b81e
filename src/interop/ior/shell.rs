//! Splits a shell's text into commands and words. Nothing is expanded, and nothing is run.

use std::sync::Arc;

use crate::base::diagnostic::{Source, Span};

#[derive(Clone)]
pub struct Word {
    /// The word without its quotes.
    pub text: String,
    pub span: Span,
    /// Whether the word is the file of a redirection, and so no argument.
    pub is_redirection: bool,
}

impl Word {
    /// The last part of the word as a path.
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the word sets a variable, as `A=1` does.
    pub fn is_assignment(&self) -> bool {
        let is_name = |name: &str| name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
        self.text.split_once('=').is_some_and(|(name, _)| is_name(name))
    }

    pub fn names_kernel_setting(&self) -> bool {
        ["/proc/", "/sys/"].iter().any(|folder| self.text.starts_with(folder))
    }
}

/// Whether `word` is one of the words of `list`, which spaces separate.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// The commands of the source. None is empty.
pub fn commands(source: &Arc<Source>) -> Vec<Vec<Word>> {
    split(&Span::new(source, 0, source.text.len()))
}

/// The words of the `#SBATCH` lines.
pub fn batch_options(source: &Arc<Source>) -> Vec<Word> {
    let mut words = Vec::new();
    for line in lines(source) {
        if let Some(options) = line.text().strip_prefix("#SBATCH") {
            words.extend(split(&Span::new(source, line.end - options.len(), line.end)).concat());
        }
    }
    words
}

/// Each line of the source, without the white space around it.
pub fn lines(source: &Arc<Source>) -> impl Iterator<Item = Span> {
    let whole = Span::new(source, 0, source.text.len());
    source.text.split(['\r', '\n']).map(move |line| part_of(&whole, line.trim()))
}

/// The span of `part`, which must be a slice of the text of `whole`.
pub fn part_of(whole: &Span, part: &str) -> Span {
    let start = part.as_ptr().addr() - whole.source.text.as_ptr().addr();
    Span::new(&whole.source, start, start + part.len())
}

fn split(whole: &Span) -> Vec<Vec<Word>> {
    let mut commands = vec![Vec::new()];
    let mut rest = whole.text();
    let mut is_redirection = false;
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '#' => rest.find(['\r', '\n']).unwrap_or(rest.len()),
            '\\' if rest[1..].chars().next().is_none_or(char::is_whitespace) => {
                rest.len() - rest[1..].trim_start().len()
            }
            '<' | '>' => {
                is_redirection = true;
                rest.len() - rest.trim_start_matches(['<', '>', '&']).len()
            }
            '\r' | '\n' | ';' | '&' | '|' => {
                let next = rest[1..].trim_start();
                // Flags on a line of their own can only belong to the command above.
                if !next.starts_with(['-', '>']) {
                    commands.push(Vec::new());
                }
                rest.len() - next.len()
            }
            _ if first.is_whitespace() => first.len_utf8(),
            _ => {
                let (text, len) = word(rest);
                let is_descriptor = rest[len..].starts_with(['<', '>']) && matches!(text.as_str(), "0" | "1" | "2");
                if let (false, Some(command)) = (is_descriptor, commands.last_mut()) {
                    let span = part_of(whole, &rest[..len]);
                    command.push(Word { text, span, is_redirection: std::mem::take(&mut is_redirection) });
                }
                len
            }
        };
        rest = &rest[len..];
    }
    commands.retain(|command| !command.is_empty());
    commands
}

/// Reads the word at the start of `text`. Returns it without its quotes, and its length with them.
fn word(text: &str) -> (String, usize) {
    let mut word = String::new();
    let mut closing = None;
    let mut chars = text.char_indices().peekable();
    while let Some((at, char)) = chars.next() {
        match (char, closing) {
            ('\'' | '"', _) if closing == Some(char) => closing = None,
            ('\'' | '"', None) => closing = Some(char),
            ('\\', None) if at > 0 && chars.peek().is_some_and(|(_, next)| matches!(next, '\r' | '\n')) => {
                return (word, at);
            }
            ('\\', None | Some('"')) => word.extend(chars.next().map(|(_, escaped)| escaped)),
            (_, None) if char.is_whitespace() || ";&|<>".contains(char) => return (word, at),
            _ => {
                // A command's output, as in `$(date +%s)`, stays one word.
                match (char, closing) {
                    ('`', None) => closing = Some('`'),
                    ('(', None) if word.ends_with('$') => closing = Some(')'),
                    _ if closing == Some(char) => closing = None,
                    _ => {}
                }
                word.push(char);
            }
        }
    }
    (word, text.len())
}
