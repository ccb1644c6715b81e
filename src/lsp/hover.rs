//! What a name is, its value and where that was set, as Markdown.

use std::path::Path;

use gen_lsp_types::{Hover, MarkupContent, MarkupKind};

use super::analysis::Analysis;
use crate::base::diagnostic::Span;
use crate::base::human;
use crate::lang::check::{Declared, Meaning, Mention, NameIndex};
use crate::lang::expr::{self, Value};
use crate::lang::spec::{Kind, Word, fields};
use crate::lang::syntax;

pub fn at(analysis: &Analysis, offset: usize) -> Option<Hover> {
    let mut name_index = analysis.name_index();
    let mention = name_index.mention_at(offset)?;
    let text = paragraphs(&mut name_index, &mention).join("\n\n");
    Some(Hover { contents: markdown(text).into(), range: Some(analysis.lines().of(&mention.span)) })
}

pub fn markdown(text: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value: text }
}

/// The documentation of a name, which does not depend on where the name is used.
pub fn documentation(meaning: &Meaning, name: &str) -> Option<String> {
    Some(match meaning {
        Meaning::Field(field) => {
            let default = field.default.spelling().map_or(String::new(), |text| format!(" The default is `{text}`."));
            format!("{}\n\nIt takes {}.{default}", field.doc, field.ty.describe())
        }
        Meaning::Function(signature) | Meaning::Stage(signature) | Meaning::Label(signature) => {
            format!("{}\n\nAs in {}.", signature.doc, signature.usage)
        }
        Meaning::Kind(kind) => {
            format!("A block with the fields {}.", human::quoted(fields::of(*kind).map(|field| field.name), "and"))
        }
        Meaning::Word => {
            let takers = fields::all().filter(|field| field.ty.words().contains(&name));
            let names: Vec<String> = takers.map(|field| format!("{}.{}", field.kind, field.name)).collect();
            if names.is_empty() {
                "A built-in word.".into()
            } else {
                format!("A value of {}.", human::quoted(names, "and"))
            }
        }
        Meaning::Unit => match expr::units().find(|(unit, _)| *unit == name.trim_end_matches("/s")) {
            Some((_, dimension)) if !name.ends_with("/s") => format!("The unit of {}.", dimension.noun()),
            _ if name == "%" => "A hundredth.".into(),
            _ => "The unit of a rate.".into(),
        },
        Meaning::Readable => "It follows from the block's fields and name, and cannot be set.".into(),
        Meaning::Declared { first, what: Declared::Let | Declared::Param } => {
            let before = first.source.text[..first.start].trim_end().trim_end_matches(char::is_alphabetic);
            escaped(&syntax::comment_above(&Span { start: before.len(), ..first.clone() })?)
        }
        Meaning::Declared { .. } | Meaning::File(_) => return None,
    })
}

fn paragraphs(name_index: &mut NameIndex, mention: &Mention) -> Vec<String> {
    let name = mention.span.text();
    let found = name_index.evaluate(mention);
    let assigned = |head: String| match &found.value {
        Some(value) => format!("{head} = {}", with_rounded(value)),
        None => head,
    };
    let code = match &mention.meaning {
        Meaning::Declared { what: Declared::Let, .. } => assigned(format!("let {name}")),
        Meaning::Declared { what: Declared::Param, .. } => assigned(format!("param {name}")),
        Meaning::Declared { what: Declared::Block(kind), .. } => block(name_index, *kind, name, found.value.as_ref()),
        Meaning::Declared { what: Declared::Alias, .. } => {
            format!("import \"{}\" as {name}", found.value.as_ref().unwrap_or(&Value::None))
        }
        Meaning::Field(_) | Meaning::Readable => assigned(name.into()),
        Meaning::File(file) => format!("import \"{}\"", file.source.name),
        _ => name.into(),
    };
    let replaced = found
        .replaced
        .as_ref()
        .map_or(String::new(), |span| format!(", in place of {} at {}", quoted(span.text()), place(span)));
    let origin = match (&mention.meaning, &found.origin) {
        (Meaning::Declared { what: Declared::Alias, .. }, _) => None,
        (Meaning::Declared { what: Declared::Block(_), .. }, Some(origin)) => {
            Some(format!("Declared at {}.", place(origin)))
        }
        (_, Some(origin)) => Some(format!("Set at {}{replaced}.", place(origin))),
        (Meaning::Field(_), None) if found.value.is_some() => Some("It is not set here.".into()),
        _ => None,
    };
    let fence = "`".repeat(longest_backticks(&code).max(2) + 1);
    let docs = [found.doc.as_deref().map(escaped), documentation(&mention.meaning, name), origin];
    [format!("{fence}wlrun\n{code}\n{fence}")].into_iter().chain(docs.into_iter().flatten()).collect()
}

fn block(name_index: &mut NameIndex, kind: Kind, name: &str, value: Option<&Value>) -> String {
    let contents = value.map(|value| name_index.contents(value)).unwrap_or_default();
    let line = |(name, value): &(&str, Value)| {
        if fields::readable(kind).contains(name) {
            format!("  # {name}: {}\n", value.to_prose())
        } else {
            format!("  {name} = {}\n", with_rounded(value))
        }
    };
    format!("{} {name} {{\n{}}}", kind.word(), contents.iter().map(line).collect::<String>())
}

/// The exact value, and a rounded one where that is hard to read.
fn with_rounded(value: &Value) -> String {
    let exact = value.to_string();
    let rounded = value.to_prose();
    let is_long = matches!(value, Value::Number(number) if number.dimension != expr::Dimension::PLAIN || !number.amount.is_integer());
    if is_long && exact.len() > rounded.len() { format!("{exact}  # {rounded}") } else { exact }
}

fn place(span: &Span) -> String {
    let name = &span.source.name;
    let short =
        if name.starts_with('/') { Path::new(name).file_name().and_then(|file_name| file_name.to_str()) } else { None };
    quoted(&format!("{}:{}", short.unwrap_or(name), span.line_and_column().0))
}

fn longest_backticks(text: &str) -> usize {
    text.split(|char| char != '`').map(str::len).max().unwrap_or(0)
}

fn quoted(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match "`".repeat(longest_backticks(&text) + 1) {
        ticks if ticks.len() > 1 => format!("{ticks} {text} {ticks}"),
        _ => format!("`{text}`"),
    }
}

/// Escapes a comment for Markdown, so that it may mark code but cannot make links, images or HTML.
fn escaped(comment: &str) -> String {
    let parts: Vec<&str> = comment.split('`').collect();
    let mut text = String::new();
    for (index, part) in parts.iter().enumerate() {
        if index % 2 == 1 && index + 1 < parts.len() && !part.is_empty() {
            text += &format!("`{part}`");
            continue;
        }
        for char in part.chars() {
            if "\\<>[]*#".contains(char) {
                text.push('\\');
            }
            text.push(char);
        }
    }
    text
}
