//! Splits any text into tokens, for an editor: the grammar has no tree for a half-written statement.

use std::ops::Range;

pub const KEYWORDS: [&str; 13] =
    ["import", "as", "let", "param", "extends", "match", "and", "or", "not", "in", "true", "false", "none"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Number,
    /// A string, or a part of one between its expressions.
    Text,
    Comment,
    LineEnd,
    Sign,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub range: Range<usize>,
    /// Whether the token is a `Text` that ends before its closing quote or its next expression.
    pub is_unfinished: bool,
}

pub fn is_word_char(char: char) -> bool {
    char.is_alphanumeric() || char == '_'
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut found = Vec::new();
    // For each open brace, whether a string goes on after it closes.
    let mut braces = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let mut is_unfinished = false;
        let run = |goes_on: fn(char) -> bool| rest.find(|char| !goes_on(char)).unwrap_or(rest.len());
        let (class, len) = match first {
            ' ' | '\t' => {
                start += 1;
                continue;
            }
            '\r' | '\n' => {
                braces.retain(|is_in_string: &bool| !is_in_string);
                (Class::LineEnd, 1)
            }
            '#' => (Class::Comment, run(|char| !matches!(char, '\r' | '\n'))),
            '"' | '}' if first == '"' || braces.pop() == Some(true) => {
                let (len, end) = text_part(rest);
                if end == Some('{') {
                    braces.push(true);
                }
                is_unfinished = end.is_none();
                (Class::Text, len)
            }
            '0'..='9' => (Class::Number, number(rest)),
            _ if is_word_char(first) => (Class::Word, run(is_word_char)),
            _ if ["==", "!=", "<=", ">=", "=>"].iter().any(|sign| rest.starts_with(sign)) => (Class::Sign, 2),
            _ => {
                if first == '{' {
                    braces.push(false);
                }
                (Class::Sign, first.len_utf8())
            }
        };
        found.push(Token { class, text: &rest[..len], range: start..start + len, is_unfinished });
        start += len;
    }
    found
}

/// Returns the length of the string part at the start of `text`, and the `"` or `{` that ends it.
fn text_part(text: &str) -> (usize, Option<char>) {
    let mut chars = text.char_indices().skip(1).peekable();
    while let Some((offset, char)) = chars.next() {
        match char {
            '\r' | '\n' => return (offset, None),
            '\\' => _ = chars.next_if(|(_, next)| !matches!(next, '\r' | '\n')),
            '{' if chars.next_if(|(_, next)| *next == '{').is_some() => {}
            '"' | '{' => return (offset + 1, Some(char)),
            _ => {}
        }
    }
    (text.len(), None)
}

fn number(text: &str) -> usize {
    let digits = |from: usize| {
        from + text[from..].find(|char: char| !char.is_ascii_digit() && char != '_').unwrap_or(text.len() - from)
    };
    let after = |end: usize, marks: &[&str]| {
        let rest = marks.iter().find_map(|mark| text[end..].strip_prefix(mark));
        rest.filter(|rest| rest.starts_with(|char: char| char.is_ascii_digit()))
            .map_or(end, |rest| digits(text.len() - rest.len()))
    };
    after(after(digits(0), &["."]), &["e+", "e-", "e", "E+", "E-", "E"])
}
