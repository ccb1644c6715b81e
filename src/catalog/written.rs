//! Which parts of a dataset a run has written so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::format::{self, Part};
use crate::plan::Piece;
use crate::spec::{Content, Format};

#[derive(Debug)]
pub struct Written {
    content: Arc<Content>,
    files: u64,
    /// Disjoint ranges that do not touch: file and start, to end.
    ranges: BTreeMap<(u64, u64), u64>,
}

impl Written {
    pub fn nothing(content: &Arc<Content>, files: u64) -> Self {
        Self { content: content.clone(), files, ranges: BTreeMap::new() }
    }

    /// A table is written whole or not at all, so one byte can stand for its file.
    fn range(&self, file: u64, part: Part) -> (u64, u64) {
        format::byte_range(&self.content, file, part).unwrap_or((0, 1))
    }

    /// Adds a piece, or with `up_to` only the bytes before that offset.
    pub fn add(&mut self, piece: Piece, up_to: Option<u64>) {
        let (file, (mut start, mut end)) = (piece.file, self.range(piece.file, piece.part));
        end = end.min(up_to.unwrap_or(end));
        if end <= start || (up_to.is_some() && self.content.format.is_table()) {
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
        self.ranges.len() as u64 == self.files
            && (0..self.files).all(|file| self.contains(Piece { file, part: Part::Whole, index: 0 }))
    }

    /// What later phases see in place of the dataset's files. Of a format with framing, only whole files.
    pub fn pieces(&self) -> Arc<[Piece]> {
        let piece = |(&(file, start), &end): (&(u64, u64), &u64)| match (start, end) == self.range(file, Part::Whole) {
            true => Some(Piece { file, part: Part::Whole, index: 0 }),
            false => (self.content.format == Format::Raw).then_some(Piece {
                file,
                part: Part::Bytes { offset: start, len: end - start },
                index: 0,
            }),
        };
        self.ranges.iter().filter_map(piece).collect()
    }
}
