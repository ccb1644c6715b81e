//! Which parts of a dataset a run has written so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::list::Piece;
use crate::format::{Files, Part};

#[derive(Debug)]
pub struct Written {
    files: Files,
    /// Ranges that neither overlap nor touch, as a map from (file, start) to end.
    ranges: BTreeMap<(u64, u64), u64>,
}

impl Written {
    pub fn nothing(files: &Files) -> Self {
        Self { files: files.clone(), ranges: BTreeMap::new() }
    }

    pub fn everything(files: &Files) -> Self {
        let mut written = Self::nothing(files);
        (0..files.count).for_each(|file| written.add(Piece { file, part: Part::Whole, index: 0 }, None));
        written
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// The files that were written at least in part.
    pub fn files(&self) -> Vec<u64> {
        let mut files: Vec<u64> = self.ranges.keys().map(|(file, _)| *file).collect();
        files.dedup();
        files
    }

    /// One piece for each file that was written at least in part.
    pub fn as_whole_files(&self) -> Arc<[Piece]> {
        self.files().into_iter().map(|file| Piece { file, part: Part::Whole, index: 0 }).collect()
    }

    pub fn has_some_of(&self, file: u64) -> bool {
        self.ranges.range((file, 0)..(file + 1, 0)).next().is_some()
    }

    pub fn remove(&mut self, file: u64) {
        self.ranges.extract_if((file, 0)..(file + 1, 0), |_, _| true).for_each(drop);
    }

    /// A file that is not plain is written whole or not at all, so a range of one byte stands for it, as it does
    /// for an empty file. In a file with steps, the range counts rows.
    fn range(&self, file: u64, part: Part) -> (u64, u64) {
        match part {
            // Existing files are copied whole.
            _ if self.files.are_existing() => (0, 1),
            Part::Rows(rows) if self.files.format.has_steps() => (rows.first, rows.end()),
            _ if self.files.format.has_steps() => (0, self.files.samples_in(file)),
            _ if self.files.have_no_bytes() => (0, 1),
            _ => self.files.byte_range(file, part).map_or((0, 1), |range| (range.start, range.end)),
        }
    }

    /// Adds a piece, or with `up_to` only the bytes before that offset.
    pub fn add(&mut self, piece: Piece, up_to: Option<u64>) {
        let (file, (mut start, mut end)) = (piece.file, self.range(piece.file, piece.part));
        end = end.min(up_to.unwrap_or(end));
        if end <= start || (up_to.is_some() && self.files.lengths(file).is_none_or(|objects| objects.len() > 1)) {
            return;
        }
        while let Some((&key, &other_end)) =
            self.ranges.range((file, 0)..=(file, end)).next_back().filter(|(_, other)| **other >= start)
        {
            self.ranges.remove(&key);
            (start, end) = (start.min(key.1), end.max(other_end));
        }
        self.ranges.insert((file, start), end);
    }

    pub fn contains(&self, piece: Piece) -> bool {
        let (start, end) = self.range(piece.file, piece.part);
        self.ranges
            .range((piece.file, 0)..=(piece.file, start))
            .next_back()
            .is_some_and(|(_, written_end)| *written_end >= end)
    }

    pub fn is_everything(&self) -> bool {
        self.ranges.len() as u64 == self.files.count
            && (0..self.files.count).all(|file| self.contains(Piece { file, part: Part::Whole, index: 0 }))
    }

    /// What later phases see in place of the dataset's files. In a format with framing, only whole files count.
    pub fn pieces(&self) -> Arc<[Piece]> {
        let piece = |(&(file, start), &end): (&(u64, u64), &u64)| {
            if (start, end) == self.range(file, Part::Whole) {
                Some(Piece { file, part: Part::Whole, index: 0 })
            } else {
                self.files.format.is_unframed().then_some(Piece {
                    file,
                    part: Part::Bytes { offset: start, len: end - start },
                    index: 0,
                })
            }
        };
        self.ranges.iter().filter_map(piece).collect()
    }
}
