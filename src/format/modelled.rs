//! Files as a simulation sees them: a layout that could only be read from the file is replaced by an estimate.

use std::sync::Arc;

use super::extent::{Extent, Part, Rows, share};
use super::layout::{Layout, Progress, Shape};
use super::{Encoder, Files, table};
use crate::lang::spec::{MAX_REQUEST, Slab};

/// A simulated table, whose footer is not read.
#[derive(Debug)]
pub struct Modelled {
    files: Files,
    file: u64,
    pub len: u64,
    pub index_bytes: u64,
}

impl Modelled {
    pub fn rows(&self) -> u64 {
        self.files.samples_in(self.file)
    }

    /// Appends the ranges for the rows of `wanted` that lie in the same group as its first row.
    pub fn leading_extents(&self, wanted: Rows, out: &mut Vec<Extent>) {
        let files = &self.files;
        let file = self.file;
        if let Some(content) = files.content() {
            return table::expected_extents(content, files.reading.as_deref(), wanted, out);
        }
        let group = files.chunk(file, files.chunks_before(file, wanted.first + 1) - 1);
        let rows = Rows::between(wanted.first, wanted.end().min(group.end()));
        let estimate = files.estimate(file, Part::Rows(rows), MAX_REQUEST);
        let known = out.len();
        let mut start = share(self.len, 0, group.first, self.rows());
        let entry = &files.entries()[file as usize];
        let in_file = files.reading.as_ref().map_or(entry.payload, |reading| entry.payload_for(&reading.phase));
        let mut payload = share(in_file, rows.first, rows.count, entry.samples);
        let mut owed = 0.5;
        for (len, times) in estimate.sizes {
            owed += times;
            while owed >= 1.0 {
                let extent = Extent { is_over_read: true, ..Extent::toward(rows, start, start + len, payload) };
                start = extent.end;
                payload -= extent.payload;
                owed -= 1.0;
                out.push(extent);
            }
        }
        if out.len() == known {
            out.push(Extent::toward(rows, start, start, 0));
        }
        // The ranges' lengths are estimates, but the payload is known. The last range takes the rest of the payload.
        let last = out.last_mut().expect("one was pushed");
        last.end += payload;
        last.payload += payload;
        last.close();
    }
}

impl Files {
    /// The same files for a simulation. Their layouts and encoders need no file, and generate no bytes.
    pub fn modelled(&self) -> Self {
        Self { is_modelled: true, ..self.clone() }
    }

    /// Whether the ranges that the simulated layouts give are already coalesced.
    pub fn models_coalescing(&self) -> bool {
        self.format.has_footer() && self.are_existing()
    }

    /// The length of a modelled file, or `None` for a file that is a folder of several objects.
    pub fn mapped_len(&self, file: u64) -> Option<u64> {
        if self.format.is_folder_of_chunks() { None } else { Some(self.layout(file)?.totals().1) }
    }

    /// The offset and the length of a plain file's last `bytes`, unless the file is empty.
    pub fn tail(&self, file: u64, bytes: u64) -> Option<(u64, u64)> {
        let len = self.layout(file)?.totals().1;
        (len > 0).then(|| (len.saturating_sub(bytes), len.min(bytes)))
    }

    /// A table's footer takes a second request if the first did not reach its start.
    pub fn index_requests(&self) -> u64 {
        let lengths = (self.format.is_table() && self.count > 0).then(|| self.table_lengths(0));
        1 + u64::from(lengths.is_some_and(|(len, footer)| {
            table::tail_bytes(self.format, len, footer) > table::tail_bytes(self.format, len, 0)
        }))
    }

    /// The length of a table's file, and the length of its footer.
    pub(super) fn table_lengths(&self, file: u64) -> (u64, u64) {
        let of_entry = |entry: &super::Entry| (entry.stored, entry.stored.saturating_sub(entry.payload));
        self.content().map_or_else(|| of_entry(&self.entries()[file as usize]), |content| table::expected_len(content))
    }

    pub(super) fn expected_layout(&self, file: u64) -> Layout {
        if !self.format.is_table() {
            return self.sliced(file, self.compressed_as_expected(self.generated_layout(file)));
        }
        let files = Self { is_modelled: false, ..self.clone() };
        let (len, footer) = self.table_lengths(file);
        let index_bytes = table::tail_bytes(self.format, len, footer).min(len);
        Shape::Modelled(Arc::new(Modelled { files, file, len, index_bytes })).into()
    }

    pub(super) fn expected_encoder(&self, file: u64, part: Part) -> Encoder {
        if let Some(stepped) = self.stepped(file) {
            return Encoder::of_extents(stepped.extents_to_write(part));
        }
        let layout = self.layout(file).expect("every modelled file has one");
        let mut extents = Vec::new();
        let mut progress = Progress::default();
        while !progress.is_done {
            layout.extents(part, &Slab::default(), &mut progress, &mut extents);
        }
        Encoder::of_extents(extents)
    }
}
