//! Where the first pieces of the first ranks lie, for a picture of the access pattern.

use serde::{Deserialize, Serialize};

use super::schedule::Epoch;
use crate::format::{Files, Part};

const MAX_RANKS: u64 = 8;
const MAX_MARKS: usize = 144;

/// Entry `n` of each list is one piece. The ranks take turns, and offsets count through all files as if they were of one size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pattern {
    pub ranks: Vec<u64>,
    pub starts: Vec<u64>,
    pub ends: Vec<u64>,
}

impl Pattern {
    pub fn of(epoch: &Epoch) -> Self {
        let (files, mut pattern) = (&epoch.schedule.files, Self::default());
        if files.have_no_bytes() {
            return pattern;
        }
        let shares: Vec<_> = (0..epoch.schedule.ranks.min(MAX_RANKS)).map(|rank| epoch.share(rank)).collect();
        let mut lists: Vec<_> = shares.iter().map(|share| share.pieces()).collect();
        let size = files.payload() / files.count as f64;
        for rank in (0..shares.len()).cycle().take(MAX_MARKS) {
            let Some((_, piece)) = lists[rank].next() else { continue };
            let [start, end] =
                within(files, piece.file, piece.part).map(|share| ((piece.file as f64 + share) * size).round() as u64);
            pattern.ranks.push(rank as u64);
            pattern.starts.push(start);
            pattern.ends.push(end);
        }
        pattern
    }
}

/// A part's start and end, as shares of its file.
fn within(files: &Files, file: u64, part: Part) -> [f64; 2] {
    let (ends, whole) = match part {
        Part::Whole => ([0, 1], 1),
        Part::Rows(rows) => ([rows.first, rows.end()], files.samples_in(file)),
        Part::Fragment(fragment) => ([fragment.row, fragment.row + 1], files.samples_in(file)),
        Part::Slice(slice) => {
            let start = slice.row * u64::from(slice.parts) + u64::from(slice.part);
            ([start, start + 1], files.samples_in(file) * u64::from(slice.parts))
        }
        Part::Bytes { offset, len } => {
            ([offset, offset + len], files.byte_range(file, Part::Whole).map_or(offset + len, |all| all.end))
        }
    };
    ends.map(|end| end as f64 / whole.max(1) as f64)
}
