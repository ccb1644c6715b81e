//! Quick fixes for a misspelt name, a unit, a missing import, and a value that a rule suggests.

use serde_json::{Value, json};

use super::analysis::{Analysis, is_within};
use super::diagnostics::{Problem, problems};
use super::documents::Documents;
use super::positions::{Edit, Lines, Range};
use crate::analysis::Reviewed;
use crate::base::diagnostic::{Fix, Span};
use crate::lang::syntax::tokens::{Class, tokens};
use crate::lang::syntax::tree::Item;

/// The quick fixes for the problems on the lines of `range`.
pub fn actions(analysis: &Analysis, documents: &Documents, uri: &str, range: Range) -> Vec<Value> {
    let lines = analysis.lines();
    let mut actions = Vec::<Value>::new();
    for problem in problems(analysis) {
        let problem_range = lines.of(&problem.place);
        if problem_range.end.line < range.start.line || range.end.line < problem_range.start.line {
            continue;
        }
        let fixes = fixes(analysis, &lines, &problem).unwrap_or_default();
        for (title, edit) in &fixes {
            let edit = json!({ "changes": { uri: [edit] } });
            if actions.iter().all(|known| known["edit"] != edit) {
                actions.push(json!({
                    "title": title,
                    "kind": "quickfix",
                    "diagnostics": [problem.to_json(&lines, documents)],
                    "isPreferred": fixes.len() == 1,
                    "edit": edit,
                }));
            }
        }
    }
    actions
}

fn fixes(analysis: &Analysis, lines: &Lines, problem: &Problem) -> Option<Vec<(String, Edit)>> {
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
fn assignment(analysis: &Analysis, lines: &Lines, owner: &Reviewed, path: &str, value: &str) -> Option<Edit> {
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
