//! The stage `pack`: a list of samples, here called documents, laid end to end and cut into windows of one size.
//!
//! A list holds each window as one piece, which is the window's first fragment, so the list's totals need no pass over
//! the windows. [`Windows::after`] leads from each fragment to the next.

use std::sync::Arc;

use rayon::prelude::*;

use super::list::{List, Piece, TooLong};
use crate::format::{Files, Fragment, Part};

/// The table has at most this many running sums, which take 16 MiB.
const MAX_SUMS: u64 = 1 << 21;
/// At least this many documents lie between two running sums.
const MIN_STRIDE: u64 = 8;
/// Fewer documents than this are summed on one thread.
const MIN_PARALLEL_DOCUMENTS: u64 = 1 << 18;
/// Summing sizes uses all cores, so it may visit this many times the units of another pass.
const PASS_FACTOR: u64 = 10;

#[derive(Debug)]
pub struct Windows {
    documents: Arc<List>,
    files: Arc<Files>,
    /// The bytes of each window.
    size: u32,
    starts: Starts,
    pub count: u64,
}

/// Where the documents start, once they are laid end to end.
#[derive(Debug)]
enum Starts {
    /// All documents have this size.
    Every(u64),
    /// `sums` holds the bytes before every `stride`-th document.
    Table { stride: u64, sums: Vec<u64> },
}

impl Windows {
    /// Each unit of `documents` must be one sample.
    pub fn new(documents: &Arc<List>, files: &Arc<Files>, size: u32) -> Result<Self, TooLong> {
        let mut windows =
            Self { documents: documents.clone(), files: files.clone(), size, starts: Starts::Every(1), count: 0 };
        let (starts, total) = match files.content().and_then(|content| content.sample.fixed_bytes()) {
            Some(each) => (Starts::Every(each), documents.len.checked_mul(each).ok_or(TooLong::ToCount)?),
            None => windows.tabulate()?,
        };
        windows.starts = starts;
        windows.count = total / u64::from(size);
        Ok(windows)
    }

    /// Returns the running sums, and the bytes of all documents.
    fn tabulate(&self) -> Result<(Starts, u64), TooLong> {
        let len = self.documents.len;
        if len > self.documents.longest_pass.saturating_mul(PASS_FACTOR) {
            return Err(TooLong::ToWalk(len));
        }
        let stride = len.div_ceil(MAX_SUMS).max(MIN_STRIDE);
        let bytes_of_run = |run: u64| {
            let positions = run * stride..len.min((run + 1) * stride);
            positions.map(|position| self.document(position).2).fold(0, u64::saturating_add)
        };
        let runs = 0..len.div_ceil(stride);
        let mut sums: Vec<u64> = if len < MIN_PARALLEL_DOCUMENTS {
            runs.map(bytes_of_run).collect()
        } else {
            runs.into_par_iter().map(bytes_of_run).collect()
        };
        let mut total = 0u64;
        for sum in &mut sums {
            let bytes = std::mem::replace(sum, total);
            total = total.checked_add(bytes).filter(|total| *total < u64::MAX).ok_or(TooLong::ToCount)?;
        }
        Ok((Starts::Table { stride, sums }, total))
    }

    /// The file, the row and the payload bytes of the document at a position.
    fn document(&self, position: u64) -> (u64, u64, u64) {
        let Piece { file, index: row, .. } = self.documents.piece(position, 0);
        (file, row, self.files.record_payload(file, row))
    }

    /// A window's first fragment.
    pub fn first(&self, window: u64) -> Piece {
        let start = window * u64::from(self.size);
        match &self.starts {
            Starts::Every(each) => self.fragment(start / each, start % each, self.size),
            Starts::Table { stride, sums } => {
                let run = sums.partition_point(|sum| *sum <= start) - 1;
                self.fragment(run as u64 * stride, start - sums[run], self.size)
            }
        }
    }

    /// The next fragment of the same window, if there is one.
    pub fn after(&self, piece: &Piece) -> Option<Piece> {
        let Part::Fragment(Fragment { left: left @ 1.., .. }) = piece.part else { return None };
        Some(self.fragment(piece.index + 1, 0, left))
    }

    /// The fragment of at most `wanted` bytes that starts `offset` bytes after the start of the document at `position`.
    fn fragment(&self, mut position: u64, mut offset: u64, wanted: u32) -> Piece {
        loop {
            let (file, row, bytes) = self.document(position);
            if offset < bytes {
                let len = (bytes - offset).min(wanted.into()) as u32;
                let fragment = Fragment { row, offset, len, left: wanted - len };
                return Piece { file, part: Part::Fragment(fragment), index: position };
            }
            offset -= bytes;
            position += 1;
        }
    }
}
