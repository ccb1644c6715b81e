//! What wlrun remembers about an existing file after scanning it.

use serde::{Deserialize, Serialize};

use super::Files;
use super::layout::{Layout, Shape};
use super::table::Taken;
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::lang::spec::{Format, Phase};

/// What the scan of an existing dataset has learnt about the storage, and what it has done to the name cache.
#[derive(Clone, Copy, Debug)]
pub struct ScanFacts {
    /// The median time of the scan's lookups of names that the kernel had not cached, if there were any.
    pub cold_lookup: Option<Nanos>,
    /// Whether this process has looked up the files' names, and so has put them into the kernel's name cache.
    pub is_fresh: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The file's path, relative to the storage.
    pub name: Box<str>,
    pub samples: u64,
    pub payload: u64,
    /// Whether `payload` is only the file's length, although a read will count the payload by the file's footer.
    is_payload_estimated: bool,
    pub stored: u64,
    /// The samples that `samples_per_file` promises, and that the file does not have.
    pub missing_samples: u64,
    /// The bytes at the end of the file or its arrays that are too few for a sample of `sample_size`.
    pub tail_bytes: u64,
    /// Which arrays make up a sample, and which are left out. Only a dataset's first file keeps this.
    pub array_notes: Box<[String]>,
    pub(super) chunks: Chunks,
    /// The file's layout, or `None` for a table with a footer, which is too large to keep and is read at each open.
    pub layout: Option<Layout>,
    /// A feature of the file that wlrun cannot decode, so that reading it needs `decode = none`.
    pub undecodable: Option<Box<str>>,
    /// What each phase that selects, coalesces or transforms takes of a table.
    selected: Box<[(Box<str>, Taken)]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Chunks {
    Every(u64),
    EndingAt(Box<[u64]>),
}

impl Entry {
    /// `samples_per_chunk` applies only to formats that have no chunks themselves.
    pub fn new(name: Box<str>, layout: Layout, samples_per_chunk: Option<u64>) -> Self {
        let samples = layout.samples();
        let (payload, stored) = layout.totals();
        let every = layout.samples_per_chunk().or(samples_per_chunk).unwrap_or(u64::MAX).min(samples).max(1);
        let undecodable = layout.undecodable().map(Box::from);
        let chunks = match &layout.shape {
            Shape::Table(footer) if samples > 1 => {
                let mut ends: Vec<u64> = footer.group_ends().filter(|end| *end > 0).collect();
                ends.dedup();
                let is_regular = (1..).zip(&ends).all(|(index, end)| *end == samples.min(index * every));
                if is_regular { Chunks::Every(every) } else { Chunks::EndingAt(ends.into()) }
            }
            Shape::Blocks(blocks) if samples > 1 => {
                let ends = &blocks.chunk_ends;
                let is_regular = (1..).zip(ends).all(|(index, end)| *end == samples.min(every.saturating_mul(index)));
                if is_regular { Chunks::Every(every) } else { Chunks::EndingAt(ends[..].into()) }
            }
            Shape::Table(_) => Chunks::Every(1),
            _ => Chunks::Every(every),
        };
        let has_footer = matches!(&layout.shape, Shape::Table(footer) if !footer.is_scanned);
        let layout = if has_footer { None } else { Some(layout) };
        Self {
            name,
            samples,
            payload,
            is_payload_estimated: false,
            stored,
            missing_samples: 0,
            tail_bytes: 0,
            array_notes: Box::default(),
            chunks,
            layout,
            undecodable,
            selected: Box::default(),
        }
    }

    /// Records what each phase reads of a table, while the table's footer is in memory.
    pub fn measured(self, layout: &Layout, phases: &[Phase]) -> Result<Self, Diagnostic> {
        let (Shape::Table(footer), 1..) = (&layout.shape, self.samples) else { return Ok(self) };
        let phases = phases.iter().filter(|phase| Self::is_measured_for(phase));
        let measure = |phase: &Phase| Ok((phase.name.as_str().into(), footer.measure(phase, &self.name)?));
        Ok(Self { selected: phases.map(measure).collect::<Result<_, Diagnostic>>()?, ..self })
    }

    /// Whether the entry of a table records what this phase reads.
    pub fn is_measured_for(phase: &Phase) -> bool {
        phase.selection.is_some() || phase.transforms.is_some() || phase.coalesce_gap.is_some()
    }

    /// Whether the entry holds some of the file's values, such as a dictionary. A cached index leaves those out.
    pub fn holds_values(&self) -> bool {
        matches!(self.layout.as_ref().map(|layout| &layout.shape), Some(Shape::Table(footer)) if footer.holds_values())
    }

    pub(super) fn taken_by(&self, phase: &str) -> Option<&Taken> {
        self.selected.iter().find(|(name, _)| **name == *phase).map(|(_, taken)| taken)
    }

    pub fn payload_for(&self, phase: &str) -> u64 {
        self.taken_by(phase).map_or(self.payload, |taken| taken.payload)
    }

    /// An entry for a file whose index is not scanned. A table's footer is still read at each open.
    pub fn unscanned(format: Format, name: Box<str>, len: u64, samples: u64) -> Self {
        let entry = Self::new(name, Layout::opaque(len, if len == 0 { 0 } else { samples }), None);
        if format.has_footer() { Self { layout: None, is_payload_estimated: len > 0, ..entry } } else { entry }
    }
}

impl Files {
    /// Whether the scan has found the payload that a read of each existing file will count.
    pub fn has_exact_payloads(&self) -> bool {
        !self.entries().iter().any(|entry| entry.is_payload_estimated)
    }
}
