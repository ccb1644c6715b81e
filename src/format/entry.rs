//! What is kept of an existing file.

use std::sync::Arc;

use super::layout::{Layout, Shape};
use crate::diagnostic::{Code, Diagnostic};
use crate::spec::{Format, Selection};

#[derive(Debug)]
pub struct Entry {
    /// Relative to the storage.
    pub name: Box<str>,
    pub samples: u64,
    pub payload: u64,
    pub stored: u64,
    pub(super) chunks: Chunks,
    /// `None` for a table, whose footer is too large to keep and is read at each open.
    pub layout: Option<Layout>,
    /// A feature that only `decode = none` can do without.
    pub undecodable: Option<Box<str>>,
    /// For each `select` of a table: its bytes, and its ranges in a row group.
    selected: Box<[(Arc<Selection>, (u64, u64))]>,
}

#[derive(Debug)]
pub(super) enum Chunks {
    Every(u64),
    EndingAt(Box<[u64]>),
}

impl Entry {
    /// `samples_per_chunk` holds for formats without chunks of their own.
    pub fn new(name: Box<str>, layout: Layout, samples_per_chunk: Option<u64>) -> Self {
        let (samples, (payload, stored)) = (layout.samples(), layout.totals());
        let every = layout.samples_per_chunk().or(samples_per_chunk).unwrap_or(u64::MAX).min(samples).max(1);
        let undecodable = layout.undecodable().map(Box::from);
        let (chunks, layout) = match &layout.shape {
            Shape::Table(footer) if samples > 1 => {
                let mut ends: Vec<u64> = footer.group_ends().filter(|end| *end > 0).collect();
                ends.dedup();
                let is_regular = (1..).zip(&ends).all(|(nth, end)| *end == samples.min(nth * every));
                (if is_regular { Chunks::Every(every) } else { Chunks::EndingAt(ends.into()) }, None)
            }
            Shape::Table(_) => (Chunks::Every(1), None),
            _ => (Chunks::Every(every), Some(layout)),
        };
        Self { name, samples, payload, stored, chunks, layout, undecodable, selected: Box::default() }
    }

    /// Notes what each selection takes of a table, while its footer is at hand.
    pub fn measured(self, layout: &Layout, selections: &[Arc<Selection>]) -> Result<Self, Diagnostic> {
        let (Shape::Table(footer), 1..) = (&layout.shape, self.samples) else { return Ok(self) };
        let measure = |selection: &Arc<Selection>| {
            footer.measure(selection).map(|figures| (selection.clone(), figures)).map_err(|(text, names)| {
                Diagnostic::new(Code::UnknownName, format!("{} has no column `{text}`", self.name))
                    .at(&selection.span, "selected here")
                    .suggest(&text, names.iter().map(String::as_str))
            })
        };
        Ok(Self { selected: selections.iter().map(measure).collect::<Result<_, _>>()?, ..self })
    }

    /// The bytes that a phase takes of a table, and the ranges that they make in a row group.
    pub fn taken_by(&self, selection: Option<&Arc<Selection>>) -> (u64, u64) {
        let measured = self.selected.iter().find(|(known, _)| selection.is_some_and(|own| Arc::ptr_eq(own, known)));
        measured.map_or((self.payload, 1), |(_, figures)| *figures)
    }

    /// A file whose index is not read. A table's footer still is, at each open.
    pub fn unscanned(format: Format, name: Box<str>, len: u64, samples: u64) -> Self {
        let entry = Self::new(name, Layout::opaque(len, if len == 0 { 0 } else { samples }), None);
        Self { layout: entry.layout.filter(|_| !format.is_table()), ..entry }
    }
}
