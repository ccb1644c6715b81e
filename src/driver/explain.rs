//! `wlrun explain`: what a code or the name of a bundled rule means.

use crate::check::{self, Program};
use crate::diagnostic::{Code, Diagnostic};

/// Each row of its tables is a code, what that means, and what to do.
const MANUAL: &str = include_str!("../../docs/diagnostics.md");

pub fn explain(written: &str) -> Result<String, Diagnostic> {
    let wanted = written.trim_start_matches("wlrun::").trim_start_matches("rule::");
    let (mut known, mut heading) = (Vec::new(), "");
    for line in MANUAL.lines() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        let Some((code, rest)) = line.strip_prefix("| `").and_then(|row| row.split_once("` | ")) else { continue };
        if code == wanted {
            let cells = rest.trim_end_matches(" |").split(" | ").map(|cell| paragraph(&cell.replace("\\|", "|")));
            return Ok(format!("{code} · {heading}\n{}", cells.collect::<String>()));
        }
        known.push(code.to_owned());
    }
    let (mut editions, mut text) = (Vec::new(), String::new());
    for source in check::rule_files() {
        let rules = check::rules_alone(&Program::load(source.as_ref(), &super::sources::Disk))
            .map_or(Vec::new(), |own| own.rules);
        if let Some(rule) = rules.iter().find(|rule| rule.name.text() == wanted) {
            let cites = rule.cites.as_ref().map_or(String::new(), |number| format!(" · rule {number}"));
            text =
                format!("{wanted}{cites}\n{}", paragraph(&rule.doc.as_deref().unwrap_or_default().replace('\n', " ")));
            editions.push(source);
        }
        known.extend(rules.iter().map(|rule| rule.name.text().to_owned()));
    }
    if editions.is_empty() {
        return Err(Diagnostic::new(Code::Usage, format!("there is no code or bundled rule `{wanted}`"))
            .help("a diagnostic's first line has its code, as in `wlrun::unknown_field`")
            .suggest(wanted, known.iter().map(String::as_str)));
    }
    Ok(text + &paragraph(&format!("It is in {}.", crate::human::series(editions, "and"))))
}

fn paragraph(text: &str) -> String {
    format!("\n{}\n", textwrap::fill(text, 100))
}
