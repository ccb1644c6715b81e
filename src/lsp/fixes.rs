//! Quick fixes for a misspelt name, a unit, a missing import, and a value that a rule suggests.

use std::collections::HashMap;

use gen_lsp_types::{CodeAction, CodeActionKind, Range, TextEdit, Uri, WorkspaceEdit};

use super::analysis::{Analysis, is_within};
use super::diagnostics::{Problem, problems};
use super::documents::Documents;
use super::positions::Lines;
use crate::analysis::Reviewed;
use crate::base::diagnostic::{Fix, Span};
use crate::lang::syntax::tokens::{Class, tokens};
use crate::lang::syntax::tree::Item;

/// The quick fixes for the problems on the lines of `range`.
pub fn actions(analysis: &Analysis, documents: &Documents, uri: &Uri, range: Range) -> Vec<CodeAction> {
    let lines = analysis.lines();
    let mut actions = Vec::<CodeAction>::new();
    for problem in problems(analysis) {
        let problem_range = lines.of(&problem.place);
        if problem_range.end.line < range.start.line || range.end.line < problem_range.start.line {
            continue;
        }
        let fixes = fixes(analysis, &lines, &problem).unwrap_or_default();
        let is_only_fix = fixes.len() == 1;
        for (title, edit) in fixes {
            let changes = HashMap::from([(uri.clone(), vec![edit])]);
            let edit = Some(WorkspaceEdit { changes: Some(changes), ..Default::default() });
            if actions.iter().all(|known| known.edit != edit) {
                actions.push(CodeAction {
                    title,
                    kind: Some(CodeActionKind::QuickFix),
                    diagnostics: Some(vec![problem.to_protocol(&lines, documents)]),
                    is_preferred: Some(is_only_fix),
                    edit,
                    ..Default::default()
                });
            }
        }
    }
    actions
}

fn fixes(analysis: &Analysis, lines: &Lines, problem: &Problem) -> Option<Vec<(String, TextEdit)>> {
    let is_here = problem.diagnostic.place() == Some(&problem.place);
    match problem.diagnostic.fix.as_deref()? {
        Fix::Replace { written, meant } if is_here => {
            let start = problem.place.start + problem.place.text().rfind(written)?;
            // A unit reads better apart from its number.
            let space = if analysis.text()[..start].ends_with(|char: char| char.is_ascii_digit()) { " " } else { "" };
            let edit = |meant| lines.edit(start, start + written.len(), format!("{space}{meant}"));
            Some(meant.iter().map(|meant| (format!("Change to `{meant}`"), edit(meant))).collect())
        }
        Fix::Import(path) if is_here => {
            let first = analysis
                .items()
                .iter()
                .find_map(|item| if let Item::Import(import) = item { Some(&import.span) } else { None });
            let start = first.map_or(0, |span| analysis.text()[..span.start].rfind('\n').map_or(0, |end| end + 1));
            let text = format!("import \"{path}\"\n{}", if first.is_some() { "" } else { "\n" });
            Some(vec![(format!("Import \"{path}\""), lines.edit(start, start, text))])
        }
        Fix::Set { path, value } => {
            Some(vec![(format!("Set `{path}` to {value}"), assignment(analysis, lines, problem.owner?, path, value)?)])
        }
        _ => None,
    }
}

/// Changes the assignment if it is in the workload itself or in a top-level block, and otherwise adds an assignment.
fn assignment(analysis: &Analysis, lines: &Lines, owner: &Reviewed, path: &str, value: &str) -> Option<TextEdit> {
    let nodes = owner.workload.spec.settings.descendants();
    let origin = nodes.iter().find_map(|node| {
        node.settings.iter().find(|setting| node.path_of(setting.field.name) == path)?.origin.as_ref()
    });
    let is_in_workload = |span: &Span| {
        let is_around = |item: &Item| matches!(item, Item::Block(block) if block.kind.text() == "workload" && is_within(span, &block.span));
        analysis.items().iter().any(is_around)
    };
    let block = &owner.block.span;
    if let Some(origin) =
        origin.filter(|span| is_within(span, block) || (analysis.holds(span) && !is_in_workload(span)))
    {
        let equals = origin.start + origin.text().find('=')?;
        return Some(lines.edit(equals, origin.end, format!("= {value}")));
    }
    let inside = block.text().strip_suffix('}')?;
    let last = tokens(inside).into_iter().rfind(|token| token.class != Class::LineEnd)?;
    let end = block.start + last.range.end;
    let close = block.end - 1;
    let text = match last.text {
        _ if inside.contains('\n') => format!("\n  {path} = {value}\n"),
        "{" | ";" => format!(" {path} = {value} "),
        _ => format!("; {path} = {value} "),
    };
    Some(lines.edit(end, close, text))
}
