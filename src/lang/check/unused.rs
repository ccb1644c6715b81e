//! The declarations of the user's file that nothing names.

use std::collections::HashSet;

use super::program::Program;
use crate::base::diagnostic::Span;
use crate::lang::syntax::tree::{Expr, Form, Item};

/// Returns the kind and the name of each unused declaration. Names are matched by spelling alone, so this misses some
/// unused declarations but never reports a used one.
pub fn unused_declarations<'a>(program: &'a Program, sets: &'a [String]) -> Vec<(&'a str, Span)> {
    let words = |text: &'a String| text.split(|char: char| !crate::lang::syntax::tokens::is_word_char(char));
    let mut named: HashSet<&str> = sets.iter().flat_map(words).collect();
    program.files.iter().for_each(|file| collect_names(&file.items, &mut named));
    let file = &program.files[0];
    let mut unused = Vec::new();
    collect_declarations(&file.items, true, &mut unused);
    unused.retain(|(_, name)| !named.contains(name.text()));

    let imports =
        file.items.iter().filter_map(|item| if let Item::Import(import) = item { Some(import) } else { None });
    let mut named_in_file = HashSet::new();
    collect_names(&file.items, &mut named_in_file);
    named_in_file.extend(sets.iter().flat_map(words));
    for (import, loaded) in imports.zip(&file.imports) {
        let declared =
            loaded.file.iter().flat_map(|index| &program.files[*index].items).filter_map(|item| match item {
                Item::Binding(binding) => Some(&binding.name),
                Item::Block(block) => Some(&block.name),
                _ => None,
            });
        let names: Vec<&Span> = import.alias.as_ref().map_or_else(|| declared.collect(), |alias| vec![alias]);
        if !names.iter().any(|name| named_in_file.contains(name.text())) {
            unused.push(("import", import.span.clone()));
        }
    }
    unused
}

fn collect_declarations<'a>(items: &'a [Item], is_top: bool, found: &mut Vec<(&'a str, Span)>) {
    for item in items {
        match item {
            Item::Binding(binding) => {
                found.push((if binding.is_param { "param" } else { "let" }, binding.name.clone()))
            }
            Item::Block(block) => {
                // Commands select workloads and rules from outside the file.
                if is_top && !matches!(block.kind.text(), "workload" | "rules") {
                    found.push((block.kind.text(), block.name.clone()));
                }
                collect_declarations(&block.items, false, found);
            }
            _ => {}
        }
    }
}

fn collect_names<'a>(items: &'a [Item], named: &mut HashSet<&'a str>) {
    let mut exprs: Vec<&Expr> = Vec::new();
    for item in items {
        match item {
            Item::Binding(binding) => exprs.push(&binding.value),
            Item::Field(field) => {
                named.extend(field.path.iter().rev().skip(1).map(Span::text));
                exprs.push(&field.value);
            }
            Item::Block(block) => {
                named.extend(block.base.iter().flatten().map(Span::text));
                collect_names(&block.items, named);
            }
            Item::Import(_) | Item::Broken(_) => {}
        }
    }
    while let Some(expr) = exprs.pop() {
        if let Form::Name(name) | Form::Member(_, name) = &expr.form {
            named.insert(name.text());
        }
        exprs.extend(expr.children());
    }
}
