//! Parses text into a tree with spans, and prints its canonical layout. Nothing here knows what a field means.

mod build;
mod explain;
mod layout;
mod printer;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod tree;

use std::sync::Arc;

use pest::Parser as _;

use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use build::Builder;
pub use build::comment_above;
pub use layout::format;
use tree::{Expr, Item, Name};

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/wl.pest"]
struct Grammar;

/// How deep brackets may nest. It bounds the stack of every pass over the tree.
const MAX_NESTING_DEPTH: usize = 32;

/// Parses as much as possible: the tree holds placeholders where `errors` gains entries.
pub fn parse_file(source: &Arc<Source>, errors: &mut Vec<Diagnostic>) -> Option<Vec<Item>> {
    let whole = Span::new(source, 0, source.text.len());
    let file = parse(Rule::file, &whole).map_err(|error| errors.push(error)).ok()?;
    Some(Builder::new(&whole, errors).items(file.into_inner()))
}

pub fn parse_path(text: &Span) -> Result<Vec<Name>, Diagnostic> {
    Ok(Builder::new(text, &mut Vec::new()).path(parse(Rule::lone_path, text)?))
}

pub fn parse_expr(text: &Span) -> Result<Expr, Diagnostic> {
    let mut errors = Vec::new();
    let expr = Builder::new(text, &mut errors).expr(parse(Rule::lone_expr, text)?);
    errors.pop().map_or(Ok(expr), Err)
}

fn parse(rule: Rule, text: &Span) -> Result<pest::iterators::Pair<'_, Rule>, Diagnostic> {
    check_nesting(text)?;
    let mut pairs = Grammar::parse(rule, text.text()).map_err(|error| explain::failure(text, &error))?;
    Ok(pairs.next().expect("every entry point yields a pair"))
}

fn check_nesting(text: &Span) -> Result<(), Diagnostic> {
    let mut open: Vec<char> = Vec::new();
    let mut chars = text.text().char_indices().peekable();
    while let Some((offset, char)) = chars.next() {
        let in_string = open.last() == Some(&'"');
        match char {
            '\\' if in_string => _ = chars.next_if(|(_, next)| *next != '\n'),
            '{' if in_string && chars.next_if(|(_, next)| *next == '{').is_some() => {}
            '"' | '\n' if in_string => _ = open.pop(),
            '{' | '"' => open.push(char),
            _ if in_string => {}
            '#' => while chars.next_if(|(_, next)| *next != '\n').is_some() {},
            '(' | '[' => open.push(char),
            ')' | ']' | '}' => _ = open.pop(),
            _ => {}
        }
        if open.len() > MAX_NESTING_DEPTH {
            let start = text.start + offset;
            return Err(Diagnostic::new(Code::Limit, format!("brackets nest more than {MAX_NESTING_DEPTH} deep"))
                .at(&Span::new(&text.source, start, start + 1), "too deep")
                .help("name the inner parts with `let`"));
        }
    }
    Ok(())
}
