//! What is kept of an existing file.

use super::layout::{Layout, Shape};
use super::table::Taken;
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Format, Phase};

#[derive(Debug)]
pub struct Entry {
    /// Relative to the storage.
    pub name: Box<str>,
    pub samples: u64,
    pub payload: u64,
    pub stored: u64,
    /// The samples that `samples_per_file` promises, and that the file does not have.
    pub missing_samples: u64,
    pub(super) chunks: Chunks,
    /// `None` for a table, whose footer is too large to keep and is read at each open.
    pub layout: Option<Layout>,
    /// A feature that only `decode = none` can do without.
    pub undecodable: Option<Box<str>>,
    /// What each phase that selects, coalesces or transforms takes of a table.
    selected: Box<[(Box<str>, Taken)]>,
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
        Self {
            name,
            samples,
            payload,
            stored,
            missing_samples: 0,
            chunks,
            layout,
            undecodable,
            selected: Box::default(),
        }
    }

    /// Notes what each phase takes of a table, while its footer is at hand.
    pub fn measured(self, layout: &Layout, phases: &[Phase]) -> Result<Self, Diagnostic> {
        let (Shape::Table(footer), 1..) = (&layout.shape, self.samples) else { return Ok(self) };
        let phases = phases
            .iter()
            .filter(|phase| phase.selection.is_some() || phase.transforms.is_some() || phase.gap.is_some());
        let measure = |phase: &Phase| Ok((phase.name.as_str().into(), footer.measure(phase, &self.name)?));
        Ok(Self { selected: phases.map(measure).collect::<Result<_, Diagnostic>>()?, ..self })
    }

    pub(super) fn taken_by(&self, phase: &str) -> Option<&Taken> {
        self.selected.iter().find(|(own, _)| **own == *phase).map(|(_, taken)| taken)
    }

    pub fn payload_for(&self, phase: &str) -> u64 {
        self.taken_by(phase).map_or(self.payload, |taken| taken.payload)
    }

    /// A file whose index is not read. A table's footer still is, at each open.
    pub fn unscanned(format: Format, name: Box<str>, len: u64, samples: u64) -> Self {
        let entry = Self::new(name, Layout::opaque(len, if len == 0 { 0 } else { samples }), None);
        Self { layout: entry.layout.filter(|_| !format.is_table()), ..entry }
    }
}
