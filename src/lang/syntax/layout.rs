//! The canonical layout of a file.
//!
//! Tokens are copied from the source in order, and each comment stays between the same two tokens.
//! Only white space, `,` and `;` are written anew.

use std::sync::Arc;

use pest::iterators::Pair;

use super::build::{children, operator};
use super::printer::{self, Piece};
use super::{Rule, parse, parse_file};
use crate::base::diagnostic::{Diagnostic, Source, Span};

/// Returns the file in its canonical layout, or its syntax errors.
pub fn format(source: &Arc<Source>) -> Result<String, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    parse_file(source, &mut errors);
    if !errors.is_empty() {
        return Err(errors);
    }
    let whole = Span::new(source, 0, source.text.len());
    let file = parse(Rule::file, &whole).map_err(|error| vec![error])?;
    let mut layout = Layout { text: &source.text, cursor: 0, out: Vec::new() };
    layout.items(&file);
    let is_dos = source.text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    Ok(printer::print(&layout.out, if is_dos { "\r\n" } else { "\n" }))
}

struct Layout<'a> {
    text: &'a str,
    /// The offset up to which the text has been laid out.
    cursor: usize,
    out: Vec<Piece>,
}

/// Which of the blank lines around comments stay.
#[derive(Clone, Copy)]
struct Blanks {
    before: bool,
    after: bool,
}

const NO_BLANKS: Blanks = Blanks { before: false, after: false };

fn is_filler(char: char) -> bool {
    matches!(char, ' ' | '\t' | '\r' | '\n' | ',' | ';')
}

fn line_breaks(text: &str) -> usize {
    text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}

impl Layout<'_> {
    fn filler(&self) -> &str {
        let rest = &self.text[self.cursor..];
        &rest[..rest.len() - rest.trim_start_matches(is_filler).len()]
    }

    /// Whether the author of the file ended the line at the cursor.
    fn is_line_end(&self) -> bool {
        line_breaks(self.filler()) > 0 || self.text[self.cursor + self.filler().len()..].starts_with('#')
    }

    /// Lays out the comments and blank lines up to the next token.
    fn comments(&mut self, blanks: Blanks) {
        let mut is_first = true;
        loop {
            let breaks = line_breaks(self.filler());
            let starts_file = self.cursor == 0;
            self.cursor += self.filler().len();
            let rest = &self.text[self.cursor..];
            let is_comment = rest.starts_with('#');
            if breaks > 1 && (blanks.before || !is_first) && (blanks.after || is_comment) {
                self.out.push(Piece::BlankLine);
            }
            if !is_comment {
                return;
            }
            let comment = &rest[..rest.find(['\r', '\n']).unwrap_or(rest.len())];
            self.cursor += comment.len();
            let comment = comment.trim_end().to_string();
            if breaks == 0 && !starts_file {
                self.out.push(Piece::TrailingComment(comment));
            } else {
                self.out.extend([Piece::Line, Piece::Text(comment), Piece::Line]);
                is_first = false;
            }
        }
    }

    fn token(&mut self, text: &str) {
        self.comments(NO_BLANKS);
        assert!(self.text[self.cursor..].starts_with(text), "the layout lost its place at `{text}`");
        self.cursor += text.len();
        self.out.push(Piece::Text(text.into()));
    }

    fn spaced(&mut self, text: &str) {
        self.out.push(Piece::Space);
        self.token(text);
    }

    fn nested(&mut self, content: impl FnOnce(&mut Self)) -> Vec<Piece> {
        let outer = std::mem::take(&mut self.out);
        content(self);
        std::mem::replace(&mut self.out, outer)
    }

    fn items(&mut self, owner: &Pair<Rule>) {
        let is_item =
            |pair: &Pair<Rule>| matches!(pair.as_rule(), Rule::block | Rule::import | Rule::binding | Rule::field);
        let mut is_first = true;
        for item in owner.clone().into_inner().filter(is_item) {
            if !is_first {
                self.out.push(Piece::OnlyClosed(";"));
            }
            self.comments(Blanks { before: !is_first, after: true });
            self.out.extend([Piece::Space, Piece::Break]);
            if item.as_rule() == Rule::block {
                self.block(&item)
            } else {
                self.statement(item)
            }
            is_first = false;
        }
        self.comments(Blanks { before: !is_first, after: false });
    }

    fn block(&mut self, block: &Pair<Rule>) {
        for part in children(block, Rule::head).flat_map(Pair::into_inner) {
            self.spaced(part.as_str());
        }
        let holds = |rule| children(block, rule).next().is_some();
        let is_empty = ![Rule::block, Rule::import, Rule::binding, Rule::field].into_iter().any(holds);
        let is_open = holds(Rule::block) || (!is_empty && self.is_line_end());
        let mut pieces = vec![Piece::Indent(self.nested(|layout| layout.items(block)))];
        if !is_empty {
            pieces.extend([Piece::Space, Piece::Break]);
        }
        pieces.extend(self.nested(|layout| layout.token("}")));
        self.out.push(Piece::Group { pieces, is_open });
    }

    fn statement(&mut self, statement: Pair<Rule>) {
        let pieces = self.nested(|layout| {
            for part in statement.into_inner() {
                match part.as_rule() {
                    Rule::expr => {
                        layout.out.push(Piece::Space);
                        layout.expr(&part);
                    }
                    _ => layout.spaced(part.as_str()),
                }
            }
        });
        self.out.push(Piece::Hang(pieces));
    }

    fn expr(&mut self, expr: &Pair<Rule>) {
        self.comments(NO_BLANKS);
        let terms = Piece::Hang(self.nested(|layout| layout.terms(expr)));
        if children(expr, Rule::stage).next().is_none() {
            return self.out.push(terms);
        }
        let is_open = self.is_line_end();
        let stages = self.nested(|layout| {
            for stage in children(expr, Rule::stage) {
                layout.comments(NO_BLANKS);
                layout.out.extend([Piece::Space, Piece::Break]);
                layout.token("|");
                layout.out.push(Piece::Space);
                layout.call(stage);
            }
        });
        self.out.push(Piece::Group { pieces: vec![terms, Piece::Indent(stages)], is_open });
    }

    /// A long line wraps after the operators that bind least.
    fn terms(&mut self, expr: &Pair<Rule>) {
        let weakest = children(expr, Rule::operator).map(|pair| operator(&pair).1).min();
        for part in expr.clone().into_inner() {
            match part.as_rule() {
                Rule::stage => {}
                Rule::operator => {
                    part.as_str().split_whitespace().for_each(|word| self.spaced(word));
                    self.out.push(Piece::Space);
                    if Some(operator(&part).1) == weakest {
                        self.out.push(Piece::Wrap);
                    }
                }
                Rule::kw_not => {
                    self.token("not");
                    self.out.push(Piece::Space);
                }
                Rule::list => self.list(&part),
                Rule::matching => self.matching(&part),
                Rule::call => self.call(part),
                Rule::group => {
                    self.token("(");
                    self.hugged(&part, ")");
                }
                _ => self.token(part.as_str()),
            }
        }
    }

    /// Lays out the single expression of `owner` and then `close`, without a line break on either side of the
    /// expression.
    fn hugged(&mut self, owner: &Pair<Rule>, close: &str) {
        children(owner, Rule::wrapped).for_each(|inner| self.expr(&inner));
        self.token(close);
    }

    /// Lays out what follows an opening bracket, up to and including `close`.
    fn bracketed(&mut self, items: &[Pair<Rule>], close: &str, fills: bool) {
        let is_open = !items.is_empty() && self.is_line_end();
        let padding = || (close == "}").then_some(Piece::Space);
        let inner = self.nested(|layout| {
            for (index, item) in items.iter().enumerate() {
                layout.comments(NO_BLANKS);
                layout.out.extend(if index > 0 { Some(Piece::Space) } else { padding() });
                layout.out.push(if fills && index > 0 { Piece::Wrap } else { Piece::Break });
                layout.element(item);
                layout.out.push(if index + 1 < items.len() { Piece::Text(",".into()) } else { Piece::OnlyOpen(",") });
            }
            layout.comments(NO_BLANKS);
        });
        let mut pieces = vec![Piece::Indent(inner)];
        if !items.is_empty() {
            pieces.extend(padding().into_iter().chain([Piece::Break]));
        }
        pieces.extend(self.nested(|layout| layout.token(close)));
        self.out.push(Piece::Group { pieces, is_open });
    }

    /// An item of a list, an argument or an arm.
    fn element(&mut self, element: &Pair<Rule>) {
        if element.as_rule() == Rule::wrapped {
            return self.expr(element);
        }
        for (index, part) in element.clone().into_inner().enumerate() {
            if index > 0 {
                self.out.push(Piece::Space);
            }
            match part.as_rule() {
                Rule::expr | Rule::wrapped => self.expr(&part),
                Rule::label => {
                    self.token(part.as_str().trim_end_matches([':', ' ', '\t']));
                    self.token(":");
                }
                _ => self.token(part.as_str()),
            }
        }
    }

    fn list(&mut self, list: &Pair<Rule>) {
        let items: Vec<_> = children(list, Rule::wrapped).collect();
        let is_plain = |part: Pair<Rule>| match part.as_rule() {
            // A sentence reads best on a line of its own.
            Rule::string => !part.as_str().contains(' '),
            rule => matches!(rule, Rule::name | Rule::member | Rule::quantity | Rule::negate | Rule::literal),
        };
        self.token("[");
        self.bracketed(&items, "]", items.iter().all(|item| item.clone().into_inner().all(is_plain)));
    }

    /// A call or a stage.
    fn call(&mut self, call: Pair<Rule>) {
        for part in call.into_inner() {
            if part.as_rule() != Rule::arguments {
                self.token(part.as_str());
                continue;
            }
            self.token("(");
            match &children(&part, Rule::argument).collect::<Vec<_>>()[..] {
                [only] if only.as_str().starts_with('[') => self.hugged(only, ")"),
                arguments => self.bracketed(arguments, ")", false),
            }
        }
    }

    fn matching(&mut self, matching: &Pair<Rule>) {
        self.token("match");
        self.out.push(Piece::Space);
        children(matching, Rule::wrapped).for_each(|subject| self.expr(&subject));
        self.spaced("{");
        self.bracketed(&children(matching, Rule::arm).collect::<Vec<_>>(), "}", false);
    }
}
