//! Turns rows of a table into byte ranges, by what its footer says.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Ranges, Reading, Table, chunk, estimate};
use crate::base::diagnostic::Diagnostic;
use crate::format::about::About;
use crate::format::coalesce::coalesce;
use crate::format::corruption::guarded;
use crate::format::extent::share;
use crate::format::layout::Shape;
use crate::format::{Corruption, Extent, Indexed, Layout, Rows, registry};
use crate::lang::spec::{Content, Format, Leaf, Phase, Sample};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Corruption>>>;

/// A table's metadata, from its footer or from a scan. A group is a row group, a stripe or a record batch. A leaf is a
/// column that can be read alone.
pub trait TableMetadata: Debug + Send + Sync {
    fn group_rows(&self) -> Vec<u64>;
    fn leaves(&self) -> Arc<[Leaf]>;
    fn leaf_count(&self) -> usize;
    /// Appends the start and end of each byte range that holds `rows` of a leaf. `rows` is relative to the group.
    fn ranges(&self, group: usize, leaf: usize, rows: Rows, out: &mut Vec<(u64, u64)>);
    /// The one range that a reader of all rows and columns of a group reads, if that is more than the leaves' ranges.
    fn group_range(&self, _group: usize) -> Option<Range<u64>> {
        None
    }
    /// The offset and the length of each header that a reader walks to find the groups of a table without a footer.
    fn group_headers(&self) -> Vec<(u64, u64)> {
        Vec::new()
    }
    fn stored(&self, group: usize, leaf: usize) -> u64;
    /// The stored payload of `rows`, if their [`ranges`](Self::ranges) hold no other rows.
    fn located_payload(&self, _group: usize, _leaves: &[usize], _rows: Rows) -> Option<u64> {
        None
    }
    /// The number of values in a leaf, or the number of bytes in a binary leaf, if the footer gives it.
    fn values(&self, group: usize, leaf: usize) -> Option<u64>;
    /// The offset and the length of what must be read, and given to `feed`, before a group can be located.
    fn missing_range(&self, _group: usize) -> Option<(u64, u64)> {
        None
    }
    fn feed(&self, _offset: u64, _bytes: &[u8]) -> Result<(), Corruption> {
        Ok(())
    }
    fn batches(
        &self,
        group: usize,
        leaves: &[usize],
        rows: Rows,
        held: Ranges,
        batch: usize,
    ) -> Result<Batches, Corruption>;
    /// The format, and the bytes that a cached index keeps. A format whose tables have no footer implements this.
    fn to_stored(&self) -> Option<(Format, Vec<u8>)> {
        None
    }
    /// Whether a scan has decoded values that `batches` needs, and that `to_stored` leaves out.
    fn holds_values(&self) -> bool {
        false
    }
    fn undecodable(&self) -> Option<String>;
    fn about(&self) -> About;
}

/// What a table format gets in order to parse a footer.
pub struct FooterRequest<'a> {
    /// The length of the file.
    pub len: u64,
    /// The file's last bytes. The first request has none.
    pub tail: &'a [u8],
    /// Whether parts of groups will be asked for.
    pub by_rows: bool,
    /// The leaves whose values will be counted from their statistics, if that is known.
    pub counted: Option<&'a [usize]>,
    /// What the phase reads of the table. This is set only for timed reads.
    pub reading: Option<&'a Reading>,
}

/// How much a scan must find out about a table that has no footer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanDetail {
    /// Where each column of each group lies.
    Groups,
    /// Also how many bytes of each column are payload.
    Payload,
    /// Also where each row lies, and what decoding needs besides the rows.
    Rows,
}

pub enum Opened {
    Done(Box<dyn TableMetadata>),
    /// Call again with this many of the file's last bytes.
    NeedsTail(u64),
}

#[derive(Debug)]
pub struct Footer {
    pub(super) catalog: Arc<dyn TableMetadata>,
    pub(super) reading: Option<Arc<Reading>>,
    /// The dataset and the index of a generated file.
    pub(super) origin: Option<(Arc<Content>, u64)>,
    /// The leaves that are read, in the file's order.
    pub(super) leaves: Vec<usize>,
    /// The row after each group.
    ends: Arc<[u64]>,
    len: u64,
    /// Whether a scan found the groups of an existing file. The table is then kept, since no open can find them again.
    pub is_scanned: bool,
}

/// What a phase reads of a whole file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Taken {
    /// The number of leaves that the phase reads, and the total number of leaves.
    pub leaves: (u64, u64),
    pub payload: u64,
    pub over_read: u64,
    /// An evenly spaced sample of the ranges' lengths, from the shortest to the longest. `ranges` is the total number
    /// of ranges.
    pub lengths: Box<[u64]>,
    pub ranges: u64,
}

impl From<Footer> for Layout {
    fn from(footer: Footer) -> Self {
        Shape::Table(Arc::new(footer)).into()
    }
}

/// Only a scanned table of an existing file is stored.
impl Serialize for Footer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let stored = self.catalog.to_stored().ok_or_else(|| ser::Error::custom("the table cannot be stored"))?;
        (stored, self.len).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Footer {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let ((format, bytes), len) = <((Format, &[u8]), u64)>::deserialize(from)?;
        let catalog = registry::table_format(format).restore(bytes);
        let footer = catalog.and_then(|catalog| Self::new(catalog, None, None, len).ok());
        Ok(Self { is_scanned: true, ..footer.ok_or_else(|| de::Error::custom("the table cannot be restored"))? })
    }
}

fn leaves_to_read(catalog: &dyn TableMetadata, reading: Option<&Arc<Reading>>) -> Result<Vec<usize>, Corruption> {
    match reading.map(|reading| (&reading.chosen, &reading.selection)) {
        Some((Some(chosen), _)) => Ok(chosen.leaves.clone()),
        Some((_, Some(selection))) => selection
            .among(&catalog.leaves(), "it")
            .map_err(|error| Corruption::misfit(error.message, "select only columns that every file has")),
        _ => Ok((0..catalog.leaf_count()).collect()),
    }
}

impl Footer {
    /// Parses the footer in `tail`, which is empty in the first call. `by_rows` says that parts of groups will be asked
    /// for.
    pub fn read(
        format: Format,
        origin: Option<(&Arc<Content>, u64)>,
        reading: Option<&Arc<Reading>>,
        len: u64,
        tail: &[u8],
        by_rows: bool,
    ) -> Result<Indexed, Corruption> {
        // Only a generated file's payload is counted from its statistics.
        let chosen = reading.and_then(|reading| reading.chosen.as_ref()).map(|chosen| &chosen.leaves[..]);
        let counted = if origin.is_some() { chosen } else { Some(&[][..]) };
        let request = FooterRequest { len, tail, by_rows, counted, reading: reading.map(Arc::as_ref) };
        match guarded(|| registry::table_format(format).open(&request))? {
            Opened::NeedsTail(len) => Ok(Indexed::NeedsTail(len)),
            Opened::Done(catalog) => Ok(Indexed::Done(Self::new(catalog, origin, reading, len)?.into())),
        }
    }

    /// `origin` is the dataset and the index of a generated file, and `len` is the file's length.
    pub fn new(
        catalog: Box<dyn TableMetadata>,
        origin: Option<(&Arc<Content>, u64)>,
        reading: Option<&Arc<Reading>>,
        len: u64,
    ) -> Result<Self, Corruption> {
        let mut ends = catalog.group_rows();
        (1..ends.len()).for_each(|group| ends[group] = ends[group].saturating_add(ends[group - 1]));
        let footer = Self {
            leaves: leaves_to_read(&*catalog, reading)?,
            catalog: catalog.into(),
            reading: reading.cloned(),
            origin: origin.map(|(content, file)| (content.clone(), file)),
            ends: ends.into(),
            len,
            is_scanned: false,
        };
        match origin {
            Some((content, _)) if !footer.agrees_with(content) && content.format.has_footer() => {
                Err(Corruption::new("its footer does not describe this dataset's rows and columns"))
            }
            Some((content, _)) if !footer.agrees_with(content) => Err(Corruption {
                is_short: footer.rows() < content.samples_per_file,
                ..Corruption::at(len, "it ends without this dataset's rows and columns")
            }),
            _ => Ok(footer),
        }
    }

    /// The same existing table, with the columns that a phase reads.
    pub fn as_read_by(&self, reading: &Arc<Reading>) -> Result<Self, Corruption> {
        Ok(Self {
            catalog: self.catalog.clone(),
            reading: Some(reading.clone()),
            origin: None,
            leaves: leaves_to_read(&*self.catalog, Some(reading))?,
            ends: self.ends.clone(),
            len: self.len,
            is_scanned: self.is_scanned,
        })
    }

    fn agrees_with(&self, content: &Content) -> bool {
        self.ends.len() as u64 == content.samples_per_file.div_ceil(content.samples_per_chunk)
            && (0..self.ends.len()).all(|group| self.group(group) == chunk(content, group as u64))
            && self.catalog.leaf_count() as u64 == estimate::leaf_count(content)
    }

    /// The offset and the length of the next range that must be read before these rows can be located.
    pub fn missing_range(&self, rows: Rows) -> Option<(u64, u64)> {
        let groups =
            (self.group_of(rows.first)..self.ends.len()).take_while(|index| self.group(*index).first < rows.end());
        groups.filter(|group| self.group(*group).count > 0).find_map(|group| self.catalog.missing_range(group))
    }

    /// See [`TableMetadata::group_headers`].
    pub fn group_headers(&self) -> Vec<(u64, u64)> {
        self.catalog.group_headers()
    }

    pub fn feed(&self, offset: u64, bytes: &[u8]) -> Result<(), Corruption> {
        guarded(|| self.catalog.feed(offset, bytes))
    }

    /// Measures what a phase reads of this file, whose name is `table`. Fails if the phase names a column that the file
    /// lacks.
    pub fn measure(&self, phase: &Phase, table: &str) -> Result<Taken, Diagnostic> {
        const KEPT_LENGTHS: usize = 16;
        let names = self.catalog.leaves();
        let leaves = phase.selection.as_ref().map_or(Ok(self.leaves.clone()), |chosen| chosen.among(&names, table))?;
        let read: Vec<Leaf> = leaves.iter().map(|leaf| names[*leaf].clone()).collect();
        phase.transforms.iter().try_for_each(|transforms| transforms.check(&read, table))?;
        let mut extents = Vec::new();
        let mut payload = 0;
        for group in (0..self.ends.len()).filter(|group| self.group(*group).count > 0) {
            payload += leaves.iter().map(|leaf| self.catalog.stored(group, *leaf)).sum::<u64>();
            self.push_extents(self.group(group), &leaves, phase.selection.is_some(), &mut extents);
        }
        let stored = |extents: &[Extent]| extents.iter().map(|extent| extent.end - extent.start).collect::<Vec<_>>();
        let needed: u64 = stored(&extents).iter().sum();
        phase.coalesce_gap.inspect(|gap| coalesce(&mut extents, gap.get()));
        let mut lengths = stored(&extents);
        lengths.sort_unstable();
        let kept = lengths.len().min(KEPT_LENGTHS);
        Ok(Taken {
            leaves: (leaves.len() as u64, names.len() as u64),
            payload,
            over_read: lengths.iter().sum::<u64>() - needed,
            lengths: (0..kept).map(|index| lengths[(2 * index + 1) * lengths.len() / (2 * kept)]).collect(),
            ranges: lengths.len() as u64,
        })
    }

    /// The name, the stored bytes and the ranges of each top-level column.
    pub fn column_ranges(&self) -> Vec<(String, u64, Vec<Range<u64>>)> {
        let mut columns: Vec<(String, u64, Vec<Range<u64>>)> = Vec::new();
        let mut ranges = Vec::new();
        for (leaf, [name, _]) in self.catalog.leaves().iter().enumerate() {
            if columns.last().is_none_or(|(known, ..)| known != name) {
                columns.push((name.clone(), 0, Vec::new()));
            }
            let (_, bytes, column_ranges) = columns.last_mut().expect("one was pushed");
            for group in (0..self.ends.len()).filter(|group| self.group(*group).count > 0) {
                *bytes += self.catalog.stored(group, leaf);
                self.catalog.ranges(group, leaf, Rows { first: 0, ..self.group(group) }, &mut ranges);
            }
            column_ranges.extend(ranges.drain(..).map(|(start, end)| start..end));
        }
        columns
    }

    pub fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn group_ends(&self) -> impl Iterator<Item = u64> {
        self.ends.iter().copied()
    }

    pub(super) fn group(&self, index: usize) -> Rows {
        Rows::between(index.checked_sub(1).map_or(0, |last| self.ends[last]), self.ends[index])
    }

    pub(super) fn group_of(&self, row: u64) -> usize {
        self.ends.partition_point(|end| *end <= row)
    }

    fn stored(&self, group: usize) -> u64 {
        let sizes = self.leaves.iter().map(|leaf| self.catalog.stored(group, *leaf));
        if self.group(group).count == 0 { 0 } else { sizes.sum() }
    }

    pub fn totals(&self) -> (u64, u64) {
        ((0..self.ends.len()).map(|group| self.stored(group)).sum(), self.len)
    }

    pub fn undecodable(&self) -> Option<String> {
        self.catalog.undecodable()
    }

    pub fn holds_values(&self) -> bool {
        self.catalog.holds_values()
    }

    pub fn about(&self) -> About {
        self.catalog.about()
    }

    /// For a generated file, the dataset with only the wanted columns, and the file's index.
    pub(super) fn chosen(&self) -> Option<(&Arc<Content>, u64)> {
        let (content, file) = self.origin.as_ref()?;
        Some((self.reading.as_ref().and_then(|reading| reading.content()).unwrap_or(content), *file))
    }

    /// Adjacent ranges are merged. If `is_apart`, ranges of different columns stay separate.
    fn push_extents(&self, rows: Rows, leaves: &[usize], is_apart: bool, out: &mut Vec<Extent>) {
        let index = self.group_of(rows.first);
        let known = out.len();
        let within = Rows { first: rows.first - self.group(index).first, ..rows };
        if !is_apart
            && rows == self.group(index)
            && let Some(range) = self.catalog.group_range(index)
        {
            return out.push(Extent::toward(rows, range.start, range.end, 0));
        }
        let mut ranges = Vec::new();
        let mut leaf_ranges = Vec::new();
        for leaf in leaves {
            self.catalog.ranges(index, *leaf, within, &mut leaf_ranges);
            ranges.extend(leaf_ranges.drain(..).map(|(start, end)| (start, end, if is_apart { *leaf } else { 0 })));
        }
        ranges.sort_unstable();
        for run in ranges.chunk_by(|a, b| a.1 == b.0 && a.2 == b.2) {
            out.push(Extent::toward(rows, run[0].0, run[run.len() - 1].1, 0));
        }
        // Columns of nothing but nulls may take no bytes.
        if out.len() == known {
            out.push(Extent::toward(rows, 0, 0, 0));
        }
    }

    /// Appends the ranges for the rows of `wanted` that lie in the same group as its first row.
    pub fn leading_extents(&self, wanted: Rows, out: &mut Vec<Extent>) {
        let index = self.group_of(wanted.first);
        let group = self.group(index);
        let known = out.len();
        let rows = Rows::between(wanted.first, wanted.end().min(group.end()));
        let is_selected = self.reading.as_ref().is_some_and(|reading| reading.selection.is_some());
        self.push_extents(rows, &self.leaves, is_selected, out);
        let has_maps = self.origin.as_ref().is_some_and(|(content, _)| content.column_layout.is_some());
        let within = Rows { first: rows.first - group.first, ..rows };
        let located_payload =
            if rows == group { None } else { self.catalog.located_payload(index, &self.leaves, within) };
        let mut payload = match self.chosen().map(|(content, file)| (content, file, content.sample.fixed_bytes())) {
            Some((_, _, Some(bytes))) => bytes * rows.count,
            Some((content, file, _)) => (rows == group && !has_maps)
                .then(|| self.counted_payload(content, index))
                .flatten()
                .unwrap_or_else(|| Table::new(content, file).payload(rows)),
            None => located_payload.unwrap_or_else(|| share(self.stored(index), within.first, rows.count, group.count)),
        };
        for extent in &mut out[known..] {
            // Compression may leave fewer bytes than the payload; only bytes that move count.
            extent.payload = payload.min(extent.end - extent.start);
            extent.is_over_read = (rows != group && located_payload.is_none()) || (has_maps && is_selected);
            payload -= extent.payload;
        }
        out.last_mut().expect("one was pushed").close();
    }

    fn counted_payload(&self, content: &Content, group: usize) -> Option<u64> {
        let widths: Vec<u64> = match &content.sample {
            Sample::Columns(blocks) => blocks
                .iter()
                .flat_map(|block| std::iter::repeat_n(block.element.bytes(), block.count as usize))
                .collect(),
            _ => vec![content.element().bytes()],
        };
        let bytes = |(leaf, width): (&usize, u64)| Some(self.catalog.values(group, *leaf)?.saturating_mul(width));
        self.leaves.iter().zip(widths).map(bytes).try_fold(0, |sum: u64, bytes| Some(sum.saturating_add(bytes?)))
    }
}
