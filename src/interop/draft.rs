//! A `.wl` file being written from another tool's config, with the place that each line comes from.

use std::sync::Arc;

use crate::base::diagnostic::{Source, Span};
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::syntax::{self, tokens::KEYWORDS};

pub struct Draft {
    pub imports: Vec<&'static str>,
    /// Blocks that the workload names.
    pub others: Vec<Block>,
    pub workload: Block,
}

pub struct Block {
    kind: &'static str,
    name: String,
    origin: Span,
    fields: Vec<(String, String, Span)>,
    blocks: Vec<Block>,
}

impl Block {
    pub fn new(kind: &'static str, name: &str, origin: &Span) -> Self {
        Self { kind, name: name.into(), origin: origin.clone(), fields: Vec::new(), blocks: Vec::new() }
    }

    /// Adds a field. Without an `origin`, the field points to the same place in the config as the block.
    pub fn field(&mut self, name: &str, value: impl ToString, origin: Option<&Span>) {
        self.fields.push((name.into(), value.to_string(), origin.unwrap_or(&self.origin).clone()));
    }

    /// Adds fields that point to the same place in the config as the block.
    pub fn fields(&mut self, fields: impl IntoIterator<Item = (&'static str, String)>) {
        fields.into_iter().for_each(|(name, value)| self.field(name, value, None));
    }

    pub fn push(&mut self, block: Self) {
        self.blocks.push(block);
    }

    /// Does what `--set` does.
    pub fn set(&mut self, path: &str, value: &str) {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        match (
            self.blocks.iter().position(|block| block.name == head),
            self.fields.iter_mut().find(|field| field.0 == path),
        ) {
            (Some(index), _) if rest.is_empty() => _ = self.blocks.remove(index),
            (Some(index), _) => self.blocks[index].set(rest, value),
            (None, Some(field)) => field.1 = value.into(),
            (None, None) => self.field(path, value, None),
        }
    }

    fn write(&self, indent: &str, text: &mut String, origins: &mut Vec<(usize, Span)>) {
        let is_one_line = self.kind == "column";
        origins.push((text.len(), self.origin.clone()));
        *text += &format!("{indent}{} {} {{", self.kind, self.name);
        for (index, (name, value, origin)) in self.fields.iter().enumerate() {
            origins.push((text.len(), origin.clone()));
            *text += &match (is_one_line, index) {
                (true, 0) => format!(" {name} = {value}"),
                (true, _) => format!("; {name} = {value}"),
                (false, _) => format!("\n{indent}  {name} = {}", value.replace('\n', &format!("\n{indent}  "))),
            };
        }
        for (index, block) in self.blocks.iter().enumerate() {
            let is_tight = if index == 0 { self.fields.is_empty() } else { block.kind == "column" };
            *text += if is_tight { "\n" } else { "\n\n" };
            block.write(&format!("{indent}  "), text, origins);
        }
        *text += &if is_one_line { " }".into() } else { format!("\n{indent}}}") };
    }
}

impl Draft {
    /// Renders the draft in the canonical layout, which breaks long lines.
    pub fn to_text(&self) -> String {
        let source = self.to_source("");
        syntax::format(&source).unwrap_or_else(|_| source.text.clone())
    }

    /// Renders the draft as a source whose diagnostics point into the original config.
    pub fn to_source(&self, name: &str) -> Arc<Source> {
        let mut text: String = self.imports.iter().map(|path| format!("import \"{path}\"\n\n")).collect();
        let mut origins = vec![(0, self.workload.origin.clone())];
        for other in &self.others {
            other.write("", &mut text, &mut origins);
            text += "\n\n";
        }
        self.workload.write("", &mut text, &mut origins);
        Source::translation(name, text + "\n", origins)
    }
}

/// A size as `.wl` spells it.
pub fn size(bytes: u64) -> String {
    Quantity::new(i128::from(bytes), Dimension::SIZE).to_string()
}

/// Turns `text` into the nearest valid name for a block.
pub fn identifier(text: &str) -> String {
    let name = text.replace(|char: char| !char.is_ascii_digit() && !char.is_alphabetic(), "_");
    let is_usable =
        name.starts_with(|char: char| !char.is_ascii_digit()) && name != "_" && !KEYWORDS.contains(&name.as_str());
    if is_usable { name } else { format!("_{name}") }
}
