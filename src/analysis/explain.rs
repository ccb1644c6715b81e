//! `wlrun explain`: what a code, or the name or number of a bundled rule, means.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::check::{self, Program};

/// The manual's page of diagnostics. Each table row has a code, its meaning, and what to do.
const MANUAL: &str = include_str!("../../docs/diagnostics.md");

/// A cell of a table without its Markdown. A link keeps only its text.
fn plain_text(cell: &str) -> String {
    let mut text = cell.replace("\\|", "|");
    while let Some(middle) = text.find("](")
        && let (Some(start), Some(len)) = (text[..middle].rfind('['), text[middle..].find(')'))
    {
        text.replace_range(middle..=middle + len, "");
        text.remove(start);
    }
    text
}

pub fn explain(written: &str) -> Result<String, Diagnostic> {
    let wanted = written.trim_start_matches("wlrun::").trim_start_matches("rule::");
    let mut known = Vec::new();
    let mut heading = "";
    // A code may be both an error and a warning.
    let mut explanations = Vec::new();
    for line in MANUAL.lines() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        let Some((code, rest)) = line.strip_prefix("| `").and_then(|row| row.split_once("` | ")) else { continue };
        if code == wanted {
            let cells = rest.trim_end_matches(" |").split(" | ").map(|cell| paragraph(&plain_text(cell)));
            explanations.push(format!("{code} · {heading}\n{}", cells.collect::<String>()));
        }
        known.push(code.to_owned());
    }
    if !explanations.is_empty() {
        return Ok(explanations.join("\n"));
    }
    // Each rule's heading and text, with the editions that have it.
    let mut found: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for source in check::rule_files() {
        let rules = check::rules_alone(&Program::load(source.as_ref(), &crate::compiler::Disk));
        for rule in rules.map_or(Vec::new(), |book| book.rules) {
            if rule.name.text() == wanted
                || rule.cites.iter().flat_map(|all| all.split(", ")).any(|number| number == wanted)
            {
                let cites = rule.cites.as_ref().map_or(String::new(), |number| format!(" · rule {number}"));
                let doc = paragraph(&rule.doc.as_deref().unwrap_or_default().replace('\n', " "));
                found.entry(format!("{}{cites}\n{doc}", rule.name.text())).or_default().push(source.clone());
            }
            known.push(rule.name.text().to_owned());
        }
    }
    if found.is_empty() {
        return Err(Diagnostic::new(Code::Usage, format!("there is no code or bundled rule `{wanted}`"))
            .help("a diagnostic's first line has its code, as in `wlrun::unknown_field`")
            .suggest(wanted, known.iter().map(String::as_str)));
    }
    let entry = |(text, editions): (String, _)| {
        text + &paragraph(&format!("It is in {}.", crate::base::human::series(editions, "and")))
    };
    Ok(found.into_iter().map(entry).collect::<Vec<_>>().join("\n"))
}

fn paragraph(text: &str) -> String {
    format!("\n{}\n", textwrap::fill(text, 100))
}
