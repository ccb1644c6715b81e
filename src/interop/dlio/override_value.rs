//! The value of a Hydra override. It looks like YAML, but has a grammar of its own: a dictionary needs no space after a
//! colon, a backslash escapes punctuation, and there are no comments, anchors or tags.

use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::yaml::{Form, MAX_DEPTH, Node};

const BLANKS: [char; 2] = [' ', '\t'];
/// The characters that end a text without quotes.
const PUNCTUATION: &str = ",[]{}()";
const ESCAPABLE: &str = "\\,[]{}():= \t";

pub fn parse(whole: &Span) -> Result<Node, Diagnostic> {
    let mut parser = Parser { whole, rest: whole.text() };
    let value = parser.element(0)?;
    if parser.rest.starts_with(',') {
        let error = parser.error("Hydra takes values with commas between them for a sweep, and this is one run");
        return Err(error.help("give one value, a list in `[]`, or a text in quotes; `wlrun sweep` varies a value"));
    }
    if parser.rest.is_empty() { Ok(value) } else { Err(parser.error("expected the end of the override")) }
}

struct Parser<'a> {
    whole: &'a Span,
    rest: &'a str,
}

impl Parser<'_> {
    fn offset(&self) -> usize {
        self.whole.end - self.rest.len()
    }

    fn span_from(&self, start: usize) -> Span {
        Span::new(&self.whole.source, start, self.offset())
    }

    fn error(&self, message: &str) -> Diagnostic {
        Diagnostic::new(Code::Syntax, message).at(&self.span_from(self.offset()), "here")
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches(BLANKS);
    }

    fn take(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).inspect(|rest| self.rest = rest).is_some()
    }

    fn element(&mut self, depth: usize) -> Result<Node, Diagnostic> {
        self.skip_blanks();
        if depth > MAX_DEPTH {
            return Err(Diagnostic { code: Code::Limit, ..self.error(&format!("a value may nest {MAX_DEPTH} deep")) });
        }
        let start = self.offset();
        let form = if self.take('[') {
            Form::List(self.items(']', |parser| parser.element(depth + 1))?)
        } else if self.take('{') {
            Form::Map(self.items('}', |parser| parser.entry(depth + 1))?)
        } else {
            let value = self.primitive(false)?;
            let is_missing = depth > 0 && value.span.text().is_empty();
            return if is_missing { Err(self.error("expected a value")) } else { Ok(value) };
        };
        let span = self.span_from(start);
        self.skip_blanks();
        Ok(Node { form, span })
    }

    fn items<T>(
        &mut self,
        close: char,
        item: impl Fn(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let mut items = Vec::new();
        self.skip_blanks();
        while !self.take(close) {
            if !items.is_empty() && !self.take(',') {
                return Err(self.error(&format!("expected `,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn entry(&mut self, depth: usize) -> Result<(Node, Node), Diagnostic> {
        self.skip_blanks();
        let key = self.primitive(true)?;
        if key.text().is_none_or(str::is_empty) || !self.take(':') {
            return Err(self.error("a dictionary's entry is `KEY:VALUE`"));
        }
        Ok((key, self.element(depth)?))
    }

    /// Reads a text, a number or `null`, and the blanks after it. A colon ends only a key.
    fn primitive(&mut self, is_key: bool) -> Result<Node, Diagnostic> {
        let start = self.offset();
        if self.rest.starts_with(['“', '‘']) {
            return Err(self
                .error("these quotes are curly, and would be part of the value")
                .help("type straight ones"));
        }
        let quote = ['"', '\''].into_iter().find(|quote| self.take(*quote));
        let text = match quote {
            Some(quote) => self.quoted(quote)?,
            None => self.unquoted(is_key)?,
        };
        let span = self.span_from(start);
        self.skip_blanks();
        if self.rest.starts_with('(') {
            let error = Diagnostic::new(Code::Unsupported, "wlrun does not call Hydra's functions");
            return Err(error.at(&span, "a `(` follows this").help("give the value itself, or put a text in quotes"));
        }
        let is_null = quote.is_none() && text.eq_ignore_ascii_case("null");
        Ok(Node { form: if is_null { Form::Null } else { Form::Scalar(text) }, span })
    }

    /// Reads up to the closing quote. Backslashes escape only where they come just before such a quote.
    fn quoted(&mut self, quote: char) -> Result<String, Diagnostic> {
        let mut text = String::new();
        loop {
            let (part, rest) = self.rest.split_once(quote).ok_or_else(|| self.error("this quote is never closed"))?;
            self.rest = rest;
            let plain = part.trim_end_matches('\\');
            let backslashes = part.len() - plain.len();
            text.push_str(&part[..plain.len() + backslashes / 2]);
            if backslashes.is_multiple_of(2) {
                return Ok(text);
            }
            text.push(quote);
        }
    }

    fn unquoted(&mut self, is_key: bool) -> Result<String, Diagnostic> {
        let mut text = String::new();
        loop {
            let after_blanks = self.rest.trim_start_matches(BLANKS);
            let mut chars = after_blanks.chars();
            let Some(first) = chars.next().filter(|char| !(PUNCTUATION.contains(*char) || is_key && *char == ':'))
            else {
                return Ok(text);
            };
            text.push_str(&self.rest[..self.rest.len() - after_blanks.len()]);
            let (skipped, end) = match (first, chars.next()) {
                ('\\', Some(escaped)) if ESCAPABLE.contains(escaped) => (1, 2),
                ('$', Some('{')) => (0, 1 + after_blanks.find('}').ok_or_else(|| self.error("`${` is never closed"))?),
                _ => (0, first.len_utf8()),
            };
            text.push_str(&after_blanks[skipped..end]);
            self.rest = &after_blanks[end..];
        }
    }
}
