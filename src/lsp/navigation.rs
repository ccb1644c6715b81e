//! Definitions and references.

use std::path::PathBuf;

use gen_lsp_types::Location;

use super::analysis::Analysis;
use super::documents::{Documents, name_of_source};
use super::library;
use super::positions::Lines;
use crate::base::diagnostic::Span;
use crate::lang::check::{Declared, Meaning, Mention};

/// A declaration, identified in a way that is the same in every compilation.
#[derive(Clone, PartialEq)]
pub struct Symbol {
    pub file: String,
    pub offset: usize,
    pub name: String,
}

impl Symbol {
    pub fn of(mention: &Mention) -> Option<Self> {
        let Meaning::Declared { first, .. } = &mention.meaning else { return None };
        Some(Self { file: name_of_source(&first.source), offset: first.start, name: first.text().into() })
    }

    pub fn mentions_in(&self, analysis: &Analysis) -> Vec<Mention> {
        let mut mentions =
            if analysis.text().contains(&self.name) { analysis.name_index().mentions } else { Vec::new() };
        mentions.retain(|mention| mention.span.text() == self.name && Self::of(mention).as_ref() == Some(self));
        mentions
    }
}

pub fn location(span: &Span, documents: &Documents) -> Result<Location, String> {
    let name = name_of_source(&span.source);
    library::unpack(&name).map_err(|error| format!("cannot put a copy of {name} in the cache folder: {error}"))?;
    Ok(Location { uri: documents.uri(&name), range: Lines::new(&span.source.text).of(span) })
}

/// Goes from a use to the assignment that decides its value, or from an assignment to the expression that it replaced.
pub fn definition(analysis: &Analysis, documents: &Documents, offset: usize) -> Result<Option<Location>, String> {
    let mut name_index = analysis.name_index();
    let Some(mention) = name_index.mention_at(offset) else { return Ok(None) };
    let found = name_index.evaluate(&mention);
    let is_elsewhere = |origin: &Span| !super::analysis::is_within(&mention.span, origin);
    let target = match mention.meaning.clone() {
        Meaning::File(start) => Some(start),
        Meaning::Declared { first, what: Declared::Let | Declared::Param } => {
            let name = |origin: Span| {
                let end = origin.start + origin.text().find('=').map_or(0, |at| origin.text()[..at].trim_end().len());
                Span { end, ..origin }
            };
            found.origin.filter(is_elsewhere).map(name).or(Some(first))
        }
        Meaning::Declared { first, .. } => Some(first),
        _ => found.origin.filter(is_elsewhere).or(found.replaced),
    };
    target.map(|span| location(&span, documents)).transpose()
}

pub fn references(
    analysis: &Analysis,
    documents: &Documents,
    roots: &[PathBuf],
    offset: usize,
    with_declarations: bool,
) -> Result<Vec<Location>, String> {
    let name_index = analysis.name_index();
    let Some(mention) = name_index.mention_at(offset) else { return Ok(Vec::new()) };
    let mentions: Vec<Mention> = match (Symbol::of(&mention), &mention.meaning) {
        (Some(symbol), _) => (documents.neighbours(&symbol.file, roots).iter())
            .flat_map(|name| symbol.mentions_in(&Analysis::new(documents, name)))
            .collect(),
        // A name that is built into the language is searched for in this file only.
        (None, meaning) => (name_index.mentions.into_iter())
            .filter(|other| other.span.text() == mention.span.text())
            .filter(|other| match (meaning, &other.meaning) {
                (Meaning::Field(field), Meaning::Field(other)) => field.kind == other.kind,
                (meaning, other) => std::mem::discriminant(meaning) == std::mem::discriminant(other),
            })
            .collect(),
    };
    let wanted = mentions.iter().filter(|mention| with_declarations || !mention.is_declaration);
    wanted.map(|mention| location(&mention.span, documents)).collect()
}
