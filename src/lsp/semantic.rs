//! Semantic tokens, of the standard types only, so that every theme colours them.

use serde_json::{Value, json};

use super::analysis::Analysis;
use super::positions::Position;
use crate::lang::check::{Declared, Meaning};
use crate::lang::syntax::tokens::{Class, KEYWORDS, tokens};

const TYPES: [&str; 12] = [
    "keyword",
    "comment",
    "string",
    "number",
    "variable",
    "parameter",
    "struct",
    "namespace",
    "property",
    "enumMember",
    "function",
    "method",
];

pub fn legend() -> Value {
    json!({ "tokenTypes": TYPES, "tokenModifiers": ["declaration"] })
}

fn type_of(meaning: &Meaning) -> &'static str {
    match meaning {
        Meaning::Declared { what: Declared::Let, .. } => "variable",
        Meaning::Declared { what: Declared::Param, .. } | Meaning::Label(_) => "parameter",
        Meaning::Declared { what: Declared::Block(_), .. } => "struct",
        Meaning::Declared { what: Declared::Alias, .. } => "namespace",
        Meaning::Field(_) | Meaning::Readable => "property",
        Meaning::Word => "enumMember",
        Meaning::Function(_) => "function",
        Meaning::Stage(_) => "method",
        Meaning::Unit => "number",
        Meaning::Kind(_) => "keyword",
        Meaning::File(_) => "string",
    }
}

pub fn all(analysis: &Analysis) -> Value {
    let survey = analysis.survey();
    let lines = analysis.lines();
    let named = survey
        .mentions
        .iter()
        .map(|mention| (mention.span.start..mention.span.end, type_of(&mention.meaning), mention.is_declaration));
    let plain = tokens(analysis.text()).into_iter().filter_map(|token| {
        let name = match token.class {
            Class::Word if KEYWORDS.contains(&token.text) => "keyword",
            Class::Comment => "comment",
            Class::Text => "string",
            Class::Number => "number",
            _ => return None,
        };
        Some((token.range, name, false))
    });
    let mut all: Vec<_> = named.chain(plain).collect();
    all.sort_by_key(|(range, ..)| range.start);
    let mut data = Vec::new();
    let mut last = Position::default();
    let mut covered = 0;
    for (range, name, is_declaration) in all {
        if range.start < covered {
            continue;
        }
        let start = lines.position(range.start);
        let column = start.character - if start.line == last.line { last.character } else { 0 };
        let len = analysis.text()[range.clone()].encode_utf16().count();
        let index = TYPES.iter().position(|known| *known == name);
        data.extend([start.line - last.line, column, len, index.unwrap_or(0), usize::from(is_declaration)]);
        (last, covered) = (start, range.end);
    }
    json!({ "data": data })
}
