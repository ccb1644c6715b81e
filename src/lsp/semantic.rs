//! Semantic tokens, of the standard types only, so that every theme colours them.

use gen_lsp_types::{
    Position, SemanticToken, SemanticTokenModifiers, SemanticTokenTypes as TokenType, SemanticTokens,
    SemanticTokensLegend,
};

use super::analysis::Analysis;
use crate::lang::check::{Declared, Meaning};
use crate::lang::syntax::tokens::{Class, KEYWORDS, tokens};

/// A token gives its type as an index into this list.
const TYPES: [TokenType; 12] = [
    TokenType::Keyword,
    TokenType::Comment,
    TokenType::String,
    TokenType::Number,
    TokenType::Variable,
    TokenType::Parameter,
    TokenType::Struct,
    TokenType::Namespace,
    TokenType::Property,
    TokenType::EnumMember,
    TokenType::Function,
    TokenType::Method,
];

pub fn legend() -> SemanticTokensLegend {
    SemanticTokensLegend {
        token_types: TYPES.map(String::from).into(),
        token_modifiers: vec![SemanticTokenModifiers::Declaration.into()],
    }
}

fn type_of(meaning: &Meaning) -> TokenType {
    match meaning {
        Meaning::Declared { what: Declared::Let, .. } => TokenType::Variable,
        Meaning::Declared { what: Declared::Param, .. } | Meaning::Label(_) => TokenType::Parameter,
        Meaning::Declared { what: Declared::Block(_), .. } => TokenType::Struct,
        Meaning::Declared { what: Declared::Alias, .. } => TokenType::Namespace,
        Meaning::Field(_) | Meaning::Readable => TokenType::Property,
        Meaning::Word => TokenType::EnumMember,
        Meaning::Function(_) => TokenType::Function,
        Meaning::Stage(_) => TokenType::Method,
        Meaning::Unit => TokenType::Number,
        Meaning::Kind(_) => TokenType::Keyword,
        Meaning::File(_) => TokenType::String,
    }
}

pub fn all(analysis: &Analysis) -> SemanticTokens {
    let name_index = analysis.name_index();
    let lines = analysis.lines();
    let named = name_index
        .mentions
        .iter()
        .map(|mention| (mention.span.start..mention.span.end, type_of(&mention.meaning), mention.is_declaration));
    let plain = tokens(analysis.text()).into_iter().filter_map(|token| {
        let token_type = match token.class {
            Class::Word if KEYWORDS.contains(&token.text) => TokenType::Keyword,
            Class::Comment => TokenType::Comment,
            Class::Text => TokenType::String,
            Class::Number => TokenType::Number,
            _ => return None,
        };
        Some((token.range, token_type, false))
    });
    let mut all: Vec<_> = named.chain(plain).collect();
    all.sort_by_key(|(range, ..)| range.start);
    let mut data = Vec::new();
    let mut last = Position::default();
    let mut covered = 0;
    for (range, token_type, is_declaration) in all {
        if range.start < covered {
            continue;
        }
        let start = lines.position(range.start);
        let previous_column = if start.line == last.line { last.character } else { 0 };
        data.push(SemanticToken {
            delta_line: start.line - last.line,
            delta_start: start.character - previous_column,
            length: analysis.text()[range.clone()].encode_utf16().count() as u32,
            token_type: TYPES.iter().position(|known| *known == token_type).unwrap_or(0) as u32,
            token_modifiers_bitset: u32::from(is_declaration),
        });
        last = start;
        covered = range.end;
    }
    SemanticTokens { data, result_id: None }
}
