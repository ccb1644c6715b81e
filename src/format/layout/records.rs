//! Files in which each sample is one range of bytes, called its record.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::about::Sizes;
use crate::format::extent::{Arrival, Extent, Rows, share};
use crate::format::stored::{FormatValue, maybe_shared, shared};
use crate::format::tensor_slice::TensorAxis;
use crate::format::{Corruption, Store, TensorFile};
use crate::lang::spec::Content;

/// A list of many records this small would take memory in proportion to the data. One request holds many such records,
/// so their exact places make little difference to when they arrive.
const MAX_COUNTED_RECORD_BYTES: u64 = 4096;
const MIN_COUNTED_RECORDS: u64 = 1024;
/// Records with gaps between them arrive together, so a run of them ends once it has this many bytes.
const MAX_RUN_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Records {
    /// The length of the file.
    pub len: u64,
    pub count: u64,
    pub places: Places,
    /// The length of the header that a reader of single records reads first.
    pub header: u64,
    #[serde(with = "maybe_shared")]
    pub detail: Option<Arc<Detail>>,
}

/// Details that only some formats have.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// For an array: a sample's shape, and the bytes of an element.
    pub array: Option<(Vec<u64>, u64)>,
    pub checksum: Option<Checksum>,
    /// What the records are, if wlrun cannot decode them.
    pub undecodable: Option<String>,
    /// If other data lies between the records, one request passes over gaps of at most this many bytes.
    pub max_gap: Option<u64>,
    /// Whether the records are lines of text.
    pub has_lines: bool,
    pub offset_table: Option<OffsetTable>,
    /// Describes the samples whose parts lie apart in an archive, and which therefore count several times.
    pub samples_apart: Option<String>,
    /// What the format's decoder must know about the file, in a type of the format's own.
    pub decoding: Option<FormatValue>,
    /// If the records are tensors, how tensor parallelism cuts each of them.
    pub tensor_axes: Vec<TensorAxis>,
    /// For a checkpoint's file that is made of tensors, the requests that read it.
    #[serde(skip)]
    pub tensor_file: Option<TensorFile>,
}

/// A table in the file that has each record's offset, and then the last record's end. A loader does not keep the table
/// in memory, but looks up every record that it reads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OffsetTable {
    pub start: u64,
    /// The bytes of an entry.
    pub width: u64,
}

impl OffsetTable {
    /// Where a row's entry lies in the file.
    pub fn position(self, row: u64) -> u64 {
        self.start + row * self.width
    }
}

/// The CRC-32 that two ranges of a file have, when they are taken together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checksum {
    pub ranges: [Range<u64>; 2],
    pub crc32: u32,
}

impl Checksum {
    pub fn known(range: Range<u64>, crc32: u32) -> Self {
        Self { ranges: [range, 0..0], crc32 }
    }

    /// The range's CRC-32 is stored at `offset`. Any bytes followed by their CRC-32 have the same, constant CRC-32.
    pub fn stored_at(range: Range<u64>, offset: u64) -> Self {
        Self { ranges: [range, offset..offset + 4], crc32: 0x2144_df1c }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Places {
    /// Records of `span` bytes, back to back.
    Regular {
        first: u64,
        span: u64,
        payload: u64,
    },
    Listed(#[serde(with = "shared")] Arc<Table>),
    /// Small records that were only counted, and are taken to be evenly spaced. Such a file is only read whole.
    Counted {
        first: u64,
        end: u64,
        count: u64,
        payload: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    /// The records, and one extra row whose `payload_before` is the total payload.
    rows: Vec<Row>,
    /// The same records sorted by offset, if that differs from the order of the samples.
    by_offset: Option<Places>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Row {
    start: u64,
    end: u64,
    payload_before: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub start: u64,
    pub end: u64,
    pub payload: u64,
    pub payload_before: u64,
}

/// Collects records, and needs no table as long as they are equal in size and back to back.
#[derive(Default)]
pub struct Listing {
    count: u64,
    first: Option<Record>,
    rows: Vec<Row>,
    payload: u64,
    may_only_count: bool,
    /// The end of the latest record, once the records are only counted.
    counted_until: Option<u64>,
}

impl Listing {
    /// A listing for records that follow one another in the file that `store` holds.
    pub fn for_store(store: &dyn Store) -> Self {
        Self { may_only_count: store.is_read_whole(), ..Self::default() }
    }

    pub fn push(&mut self, start: u64, end: u64, payload: u64) {
        let first = *self.first.get_or_insert(Record { start, end, payload, payload_before: 0 });
        let are_many_and_small = self.count >= MIN_COUNTED_RECORDS && end / self.count < MAX_COUNTED_RECORD_BYTES;
        if self.counted_until.is_some() || (self.may_only_count && are_many_and_small) {
            self.rows = Vec::new();
            self.counted_until = Some(end);
            self.count += 1;
            self.payload += payload;
            return;
        }
        let span = first.end - first.start;
        let regular = |row: u64| {
            let start = first.start + row * span;
            Row { start, end: start + span, payload_before: row * first.payload }
        };
        let is_regular =
            span > 0 && (start, end - start, payload) == (first.start + self.count * span, span, first.payload);
        if !is_regular && self.rows.is_empty() {
            self.rows.extend((0..self.count).map(regular));
        }
        if !is_regular || !self.rows.is_empty() {
            self.rows.push(Row { start, end, payload_before: self.payload });
        }
        self.count += 1;
        self.payload += payload;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Records must not overlap.
    pub fn finish(mut self, len: u64) -> Records {
        if let (Some(first), Some(end)) = (self.first, self.counted_until) {
            let places = Places::Counted { first: first.start, end, count: self.count, payload: self.payload };
            return Records { len, count: self.count, places, header: 0, detail: None };
        }
        if self.rows.is_empty() {
            let first = self.first.unwrap_or(Record { start: 0, end: 1, payload: 0, payload_before: 0 });
            return Records::regular(len, self.count, first.start, first.end - first.start, first.payload);
        }
        let is_in_order = self.rows.is_sorted_by_key(|row| (row.start, row.end));
        self.rows.push(Row { start: u64::MAX, end: u64::MAX, payload_before: self.payload });
        self.rows.shrink_to_fit();
        let by_offset = (!is_in_order).then(|| {
            let mut records: Vec<Record> = self.rows.array_windows().map(|[row, next]| row.record(next)).collect();
            records.sort_unstable_by_key(|record| (record.start, record.end));
            let mut sorted = Self::default();
            records.iter().for_each(|record| sorted.push(record.start, record.end, record.payload));
            sorted.finish(len).places
        });
        let places = Places::Listed(Arc::new(Table { rows: self.rows, by_offset }));
        Records { len, count: self.count, places, header: 0, detail: None }
    }
}

impl Row {
    fn record(&self, next: &Self) -> Record {
        let Self { start, end, payload_before } = *self;
        Record { start, end, payload: next.payload_before - payload_before, payload_before }
    }
}

impl Places {
    #[inline]
    pub fn get(&self, row: u64) -> Record {
        match *self {
            Self::Regular { first, span, payload } => Record {
                start: first + row * span,
                end: first + (row + 1) * span,
                payload,
                payload_before: row * payload,
            },
            Self::Counted { first, end, count, payload } => Record {
                start: first + share(end - first, 0, row, count),
                end: first + share(end - first, 0, row + 1, count),
                payload: share(payload, row, 1, count),
                payload_before: share(payload, 0, row, count),
            },
            Self::Listed(ref table) => table.rows[row as usize].record(&table.rows[row as usize + 1]),
        }
    }

    pub fn payload(&self, rows: Rows) -> u64 {
        match self {
            Self::Regular { payload, .. } => rows.count * payload,
            Self::Counted { count, payload, .. } => share(*payload, rows.first, rows.count, *count),
            Self::Listed(table) => {
                table.rows[rows.end() as usize].payload_before - table.rows[rows.first as usize].payload_before
            }
        }
    }

    /// How many records end at or before an offset. The records must be in the file's order, and the result may exceed
    /// their number.
    fn ended_by(&self, at: u64) -> u64 {
        match self {
            Self::Regular { first, span, .. } => at.saturating_sub(*first) / span,
            Self::Counted { first, end, count, .. } => share(*count, 0, at.saturating_sub(*first), end - first),
            Self::Listed(table) => table.rows.partition_point(|row| row.end <= at) as u64,
        }
    }

    /// The payload bytes and the number of complete records of `rows` before an offset. Within a record, the payload
    /// counts before the framing.
    #[inline]
    pub fn before(&self, rows: Rows, at: u64) -> (u64, u64) {
        // Within the first of equal records, as in a file of one sample, no division is needed.
        if let Self::Regular { first, span, payload } = *self
            && let Some(within) = at.checked_sub(first + rows.first * span).filter(|within| *within < span)
            && rows.count > 0
        {
            return (within.min(payload), 0);
        }
        let done = Rows::between(rows.first, self.ended_by(at).min(rows.end()));
        let begun = (done.count < rows.count).then(|| self.get(done.end()));
        (self.payload(done) + begun.map_or(0, |record| at.saturating_sub(record.start).min(record.payload)), done.count)
    }

    fn by_offset(&self) -> Option<&Self> {
        if let Self::Listed(table) = self { table.by_offset.as_ref() } else { None }
    }
}

impl Records {
    pub fn regular(len: u64, count: u64, first: u64, span: u64, payload: u64) -> Self {
        Self { len, count, places: Places::Regular { first, span, payload }, header: 0, detail: None }
    }

    /// Generated samples without framing, from offset `first` on.
    pub fn back_to_back(content: &Content, file: u64, first: u64) -> Self {
        Self::generated(content, first, |row| [content.sample_bytes(file, row); 2].into())
    }

    /// Generated records, back to back from offset `first`. `size` gives a row's span and payload.
    pub fn generated(content: &Content, first: u64, size: impl Fn(u64) -> (u64, u64)) -> Self {
        let count = content.samples_per_file;
        if !content.varies_within_files() {
            let (span, payload) = size(0);
            return Self::regular(first + count * span, count, first, span, payload);
        }
        let mut listing = Listing::default();
        let mut at = first;
        for (span, payload) in (0..count).map(size) {
            listing.push(at, at + span, payload);
            at += span;
        }
        listing.finish(at)
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail: Some(Arc::new(detail)), ..self }
    }

    /// The [`Detail::decoding`] of the file.
    pub fn decoding<T: Serialize + DeserializeOwned + Debug + Send + Sync + 'static>(&self) -> Option<&T> {
        self.detail.as_ref()?.decoding.as_ref()?.get()
    }

    pub fn offset_table(&self) -> Option<OffsetTable> {
        self.detail.as_ref()?.offset_table
    }

    pub fn checksum(&self) -> Option<&Checksum> {
        self.detail.as_ref()?.checksum.as_ref()
    }

    pub fn all(&self) -> Rows {
        Rows { first: 0, count: self.count }
    }

    /// A read of all records follows their order in the file. A read of only some records follows the order of the
    /// samples.
    pub fn places_for(&self, rows: Rows) -> &Places {
        if rows.count == self.count { self.places.by_offset().unwrap_or(&self.places) } else { &self.places }
    }

    /// Each record that overlaps a byte range, with its row. The records must be in the file's order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Record)> {
        let rows = (self.places.ended_by(range.start)..self.count).map(|row| (row, self.places.get(row)));
        rows.take_while(move |(_, record)| record.start < range.end)
    }

    /// How many records start before an offset.
    fn started_before(&self, at: u64) -> u64 {
        let ended = self.places.ended_by(at).min(self.count);
        ended + u64::from(ended < self.count && self.places.get(ended).start < at)
    }

    pub fn wholly_within(&self, range: Range<u64>) -> Rows {
        Rows::between(self.started_before(range.start), self.places.ended_by(range.end).min(self.count))
    }

    pub fn starting_within(&self, range: Range<u64>) -> Rows {
        Rows::between(self.started_before(range.start), self.started_before(range.end))
    }

    pub fn whole(&self) -> Extent {
        let places = self.places_for(self.all());
        Extent::of(self.all(), 0, self.len, places.payload(self.all()), Arrival::Records(places.clone()))
    }

    /// The range of the leading records of `rows` that follow one another.
    pub fn leading(&self, rows: Rows) -> Extent {
        if rows.count > 1
            && let Some(max_gap) = self.detail.as_ref().and_then(|detail| detail.max_gap)
        {
            return self.leading_run(rows, max_gap);
        }
        let rows = if self.places.by_offset().is_some() { Rows { count: 1, ..rows } } else { rows };
        let (start, end) = (self.places.get(rows.first).start, self.places.get(rows.end() - 1).end);
        let arrival = if rows.count == 1 { Arrival::AtEnd } else { Arrival::Records(self.places.clone()) };
        Extent::of(rows, start, end, self.places.payload(rows), arrival)
    }

    fn leading_run(&self, rows: Rows, max_gap: u64) -> Extent {
        let start = self.places.get(rows.first).start;
        let follows = |row: &u64| {
            let end = self.places.get(row - 1).end;
            end - start < MAX_RUN_BYTES && (end..=end + max_gap).contains(&self.places.get(*row).start)
        };
        let run = Rows { count: 1 + (rows.first + 1..rows.end()).take_while(follows).count() as u64, ..rows };
        Extent::of(run, start, self.places.get(run.end() - 1).end, self.places.payload(run), Arrival::AtEnd)
    }

    pub fn sizes(&self) -> Sizes {
        match self.places {
            Places::Regular { payload, .. } => Sizes::repeated(payload, self.count),
            _ => (0..self.count).map(|row| self.places.get(row).payload).collect(),
        }
    }

    /// Fails if two records overlap, which a corrupt index may claim.
    pub fn without_overlap(self) -> Result<Self, Corruption> {
        let Places::Listed(table) = self.places_for(self.all()) else { return Ok(self) };
        match table.rows.array_windows().find(|[row, next]| next.start < row.end) {
            Some([_, next]) => Err(Corruption::at(next.start, "two samples overlap")),
            None => Ok(self),
        }
    }
}
