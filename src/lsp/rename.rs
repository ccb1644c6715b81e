//! Renaming. The result is compiled before it is offered, and refused if anything but the name would change.

use std::collections::HashMap;
use std::path::PathBuf;

use gen_lsp_types::{Range, TextEdit, WorkspaceEdit};

use super::analysis::Analysis;
use super::documents::{Document, Documents};
use super::navigation::Symbol;
use crate::base::diagnostic::{Code, Source, Span};
use crate::lang::check::{Mention, bundled_text};
use crate::lang::syntax;
use crate::lang::syntax::tokens::{Class, tokens};

fn renamable(analysis: &Analysis, offset: usize) -> Result<(Mention, Symbol), String> {
    let mention = analysis.name_index().mention_at(offset).ok_or("there is no name here")?;
    let symbol = Symbol::of(&mention).ok_or_else(|| format!("`{}` is part of the language", mention.span.text()))?;
    if bundled_text(&symbol.file).is_some() {
        return Err(format!("`{}` is declared in {}, which is built in", symbol.name, symbol.file));
    }
    Ok((mention, symbol))
}

pub fn prepare(analysis: &Analysis, offset: usize) -> Result<Range, String> {
    renamable(analysis, offset).map(|(mention, _)| analysis.lines().of(&mention.span))
}

pub fn rename(
    analysis: &Analysis,
    documents: &Documents,
    roots: &[PathBuf],
    offset: usize,
    new: &str,
) -> Result<WorkspaceEdit, String> {
    let (_, symbol) = renamable(analysis, offset)?;
    let written = Source::new("", new);
    let path = syntax::parse_path(&Span::new(&written, 0, written.text.len()));
    if !path.is_ok_and(|path| path.len() == 1 && path[0].text() == new) {
        return Err(format!("`{new}` cannot be a name"));
    }
    let mut after = documents.clone();
    let mut changes = HashMap::new();
    let mut before = Vec::new();
    for name in documents.neighbours(&symbol.file, roots) {
        let original = Analysis::new(documents, &name);
        let lines = original.lines();
        let edits: Vec<TextEdit> = symbol
            .mentions_in(&original)
            .iter()
            .map(|mention| lines.edit(mention.span.start, mention.span.end, new))
            .collect();
        if !edits.is_empty() {
            let uri = documents.uri(&name);
            after.0.insert(name.clone(), Document { uri: uri.clone(), version: None, text: lines.apply(&edits) });
            changes.insert(uri, edits);
            before.push((name, original));
        }
    }
    for (name, original) in before {
        let [old, renamed] =
            [&original, &Analysis::new(&after, &name)].map(|version| summary(version, &symbol.name, new));
        if old != renamed {
            return Err(format!("renaming `{}` to `{new}` would change what {name} means", symbol.name));
        }
    }
    Ok(WorkspaceEdit { changes: Some(changes), ..Default::default() })
}

/// Summarises what a file's names refer to and what its workloads evaluate to, treating `old` and `new` as one name.
fn summary(analysis: &Analysis, old: &str, new: &str) -> Vec<String> {
    let name_index = analysis.name_index();
    let review = analysis.review();
    let mut symbols: Vec<Symbol> = Vec::new();
    let named = name_index.mentions.iter().filter(|mention| [old, new].contains(&mention.span.text()));
    let mut summary: Vec<String> = (named.map(Symbol::of))
        .map(|symbol| {
            let known = symbols.iter().position(|known| Some(known) == symbol.as_ref());
            if known.is_none() {
                symbols.extend(symbol.clone());
            }
            format!("{:?}", symbol.map(|_| known.unwrap_or(symbols.len() - 1)))
        })
        .collect();
    summary.extend(review.errors.iter().map(|error| error.name().into()));
    for reviewed in &review.workloads {
        let source = reviewed.workload.spec.settings.to_source();
        // A default `path` follows its block's name.
        let words = tokens(&source).into_iter().flat_map(|token| match token.class {
            Class::Text => token.text.split(['"', '/']).collect(),
            _ => vec![token.text],
        });
        // The check for unused names goes by spelling, so its findings are left out.
        let findings = reviewed
            .lint
            .findings
            .iter()
            .map(|finding| finding.code.as_str())
            .filter(|code| *code != Code::Unused.as_str());
        let all = words.chain(findings).chain(reviewed.lint.verdict.as_deref());
        summary.extend(all.map(|word| if word == new { old } else { word }.to_string()));
    }
    summary
}
