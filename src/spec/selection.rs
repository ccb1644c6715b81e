//! The columns that `select` keeps.

use std::collections::HashSet;

use globset::GlobMatcher;

use super::dataset::{Column, Sample};
use crate::diagnostic::Span;

#[derive(Debug)]
pub struct Selection {
    pub names: HashSet<String>,
    /// Each also matches its own text, since a name may hold brackets.
    pub globs: Vec<(String, Option<GlobMatcher>)>,
    pub span: Span,
}

fn matches((text, glob): &(String, Option<GlobMatcher>), name: &str) -> bool {
    text == name || glob.as_ref().is_some_and(|glob| glob.is_match(name))
}

impl Selection {
    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name) || self.globs.iter().any(|glob| matches(glob, name))
    }

    /// The first text or glob that matches none of a table's columns.
    pub fn unmatched(&self, columns: &[String]) -> Option<&str> {
        let is_unmatched = |glob: &&(String, _)| !columns.iter().any(|name| matches(glob, name));
        self.globs.iter().find(is_unmatched).map(|(text, _)| text.as_str())
    }

    /// Each chosen column of a generated table, with its place among all.
    pub fn columns_of(&self, sample: &Sample) -> Vec<(usize, Column)> {
        let Sample::Columns(declared) = sample else { return Vec::new() };
        let singly =
            declared.iter().flat_map(|like| like.names().map(|name| Column { name, count: 1, ..like.clone() }));
        singly.enumerate().filter(|(_, column)| self.contains(&column.name)).collect()
    }
}
