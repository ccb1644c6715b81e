//! Turns the part of a file that a unit takes into the I/O requests that move it.

use super::coalesce::Members;
use super::fragment::Fragment;
use super::layout::Places;
use super::tensor_slice::TensorSlice;

/// What a unit takes of one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Whole,
    Rows(Rows),
    /// A byte range, which counts as one sample and consists only of payload.
    Bytes {
        offset: u64,
        len: u64,
    },
    /// A range of one record, which is part of a window of `pack`.
    Fragment(Fragment),
    Slice(TensorSlice),
}

/// Consecutive samples of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    pub first: u64,
    pub count: u64,
}

impl Rows {
    pub fn between(first: u64, end: u64) -> Self {
        Self { first, count: end.saturating_sub(first) }
    }

    pub fn end(self) -> u64 {
        self.first + self.count
    }
}

/// Divides `total` among `all` equal items, and returns the share of the `count` items after the first `before`. The
/// shares add up to exactly `total`.
pub(super) fn share(total: u64, before: u64, count: u64, all: u64) -> u64 {
    let up_to = |things: u64| (u128::from(total) * u128::from(things) / u128::from(all.max(1))) as u64;
    up_to(before + count) - up_to(before)
}

/// A contiguous range of bytes that is read or written from front to back.
#[derive(Clone, Debug, Default)]
pub struct Extent {
    /// The number of the object, for a file that consists of several objects.
    pub object: u64,
    pub start: u64,
    pub end: u64,
    pub(super) payload: u64,
    /// The samples that these bytes count towards.
    pub(super) samples: u64,
    pub(super) arrival: Arrival,
    /// The rows that are decoded from these bytes, and whether no later extent is needed for them.
    pub(super) rows: Rows,
    pub(super) ends_rows: bool,
    /// Whether the bytes beyond the payload belong to other samples or columns, rather than to the framing.
    pub(super) is_over_read: bool,
    /// Where a sample spans several arrays, the number of the array that the bytes belong to, from 1. Otherwise 0.
    pub(super) array: u32,
}

/// When an extent's samples are complete.
#[derive(Clone, Debug, Default)]
pub(super) enum Arrival {
    /// Each sample is complete where its record ends.
    Records(Places),
    /// Samples complete in proportion to the bytes, for a stream whose record boundaries are not visible.
    Evenly,
    AtEnd,
    /// Samples complete as they do in the extents that were merged into this extent.
    Joined(Members),
    /// The samples complete with a later extent.
    #[default]
    Later,
}

/// One request's share of an extent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slice {
    pub object: u64,
    pub offset: u64,
    pub len: u64,
    pub payload: u64,
    pub over_read: u64,
    /// The number of samples whose last byte is in this request.
    pub completes: u64,
    /// The number of samples that are in progress once this request is issued.
    pub works_on: u64,
    pub(super) rows: Rows,
    /// Whether this is the last request for `rows`.
    pub(super) ends_rows: bool,
    pub(super) array: u32,
}

impl Slice {
    /// A request for a header or footer.
    pub fn of_index(offset: u64, len: u64) -> Self {
        Self { offset, len, ..Self::default() }
    }

    /// The only request for a block that is not text.
    pub fn of_block(offset: u64, len: u64) -> Self {
        Self { offset, len, payload: len, completes: 1, works_on: 1, ends_rows: true, ..Self::default() }
    }
}

impl Extent {
    /// One of several extents for `rows`; [`close`](Self::close) marks the last.
    pub(super) fn toward(rows: Rows, start: u64, end: u64, payload: u64) -> Self {
        Self { start, end, payload: payload.min(end - start), samples: rows.count, rows, ..Self::default() }
    }

    pub(super) fn close(&mut self) {
        self.arrival = Arrival::AtEnd;
        self.ends_rows = true;
    }

    /// The only extent for `rows`.
    pub(super) fn of(rows: Rows, start: u64, end: u64, payload: u64, arrival: Arrival) -> Self {
        Self { arrival, ends_rows: true, ..Self::toward(rows, start, end, payload) }
    }

    /// Bytes that belong to no sample.
    pub(super) fn framing(object: u64, start: u64, end: u64) -> Self {
        Self { object, start, end, ..Self::default() }
    }

    /// The payload bytes and the number of complete samples before an offset.
    fn before(&self, at: u64) -> (u64, u64) {
        match &self.arrival {
            Arrival::Records(places) => places.before(self.rows, at),
            Arrival::Evenly => {
                let so_far = |total| share(total, 0, at - self.start, self.end - self.start);
                (so_far(self.payload), so_far(self.samples))
            }
            Arrival::AtEnd | Arrival::Later | Arrival::Joined(_) => (self.payload.min(at - self.start), 0),
        }
    }

    /// The request that starts at `offset`.
    pub fn slice(&self, offset: u64, largest: u64) -> Slice {
        self.slice_after(if offset == self.start { (0, 0) } else { self.before(offset) }, offset, largest)
    }

    /// Like `slice`, for a caller who knows the payload bytes and the complete samples `before` the offset.
    #[inline(always)]
    pub fn slice_after(&self, before: (u64, u64), offset: u64, largest: u64) -> Slice {
        let end = self.end.min(offset.saturating_add(largest));
        if let Arrival::Joined(members) = &self.arrival {
            return members.slice(offset, end - offset);
        }
        let after = match self.arrival {
            _ if end < self.end => self.before(end),
            Arrival::Later => (self.payload, 0),
            _ => (self.payload, self.samples),
        };
        let completes = after.1 - before.1;
        let works_on = match self.arrival {
            Arrival::AtEnd | Arrival::Later => self.samples,
            _ => completes.max(1).min(self.samples - before.1),
        };
        Slice {
            object: self.object,
            offset,
            len: end - offset,
            payload: after.0 - before.0,
            over_read: if self.is_over_read { (end - offset).saturating_sub(after.0 - before.0) } else { 0 },
            completes,
            works_on,
            rows: self.rows,
            ends_rows: self.ends_rows && end == self.end,
            array: self.array,
        }
    }

    /// Splits the extent into requests of at most `largest` bytes. An empty sample takes one empty request.
    pub fn slices(self, largest: u64) -> impl Iterator<Item = Slice> {
        let offsets = self.start..self.end.max(self.start + 1);
        offsets.step_by(largest as usize).map(move |offset| self.slice(offset, largest))
    }
}
