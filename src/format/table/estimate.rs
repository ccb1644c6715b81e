//! Estimates the cost of reading a generated table, from the expected size of each column.

use super::{Reading, chunk, rows_per_page};
use crate::format::coalesce::coalesce;
use crate::format::registry::table_format;
use crate::format::{Estimate, Extent, Part, Rows};
use crate::lang::spec::{Column, Compression, Content, Element, Format, Sample};

/// A footer takes about this much to describe a column, in every format.
const FOOTER_PER_COLUMN: f64 = 20.0;
/// The memory that a writer needs for a column's schema and metadata, as measured on the Parquet library.
const WRITER_BYTES_PER_COLUMN: u64 = 3_000;
/// The width of an offset, under [`RowEncoding::Slots`].
const OFFSET_BYTES: f64 = 4.0;
/// If a unit has more groups than this, the remaining groups are assumed to be like the first ones.
const MAX_MODELLED_GROUPS: usize = 8;

/// How a format marks nulls and the ends of lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowEncoding {
    /// Each value has a repetition level and a definition level.
    Levels,
    /// Each row has a bit that says whether it is null, and each list has a length.
    Lengths,
    /// Each row has a bit, and a value or an offset even if it is null. A row of an uncompressed group can be read alone,
    /// and a group has one page.
    Slots,
}

/// The bytes that a format adds to the payload, as measured on its writer's output. They vary a little with the values.
pub struct Overheads {
    pub row_encoding: RowEncoding,
    /// A reader first takes this much of a file's end.
    pub first_tail_bytes: u64,
    /// A narrower integer is stored this wide.
    pub min_integer_bytes: f64,
    /// The length that comes before each binary value takes this much.
    pub length_prefix_bytes: f64,
    /// The size of a page's header, or `None` if the format does not split column chunks into pages.
    pub page_header_bytes: Option<f64>,
    /// The footer takes this much for each column of each group.
    pub footer_bytes_per_chunk: f64,
    /// The footer holds this much of a binary column's least value, and as much of its greatest.
    pub max_statistic_bytes: f64,
}

/// The leaves that a phase reads. Each entry has the number of leaves stored before the leaf, the bytes of a row in
/// those earlier leaves, and the bytes of a row in the leaf itself.
#[derive(Debug)]
pub struct Model(Vec<(u64, f64, f64)>);

/// The bytes that one of a block's columns takes for a row, beyond its payload.
fn framing(column: &Column, format: Format) -> f64 {
    let encoding = table_format(format).overheads().row_encoding;
    let null_bit = if column.coverage < 1.0 { 0.125 } else { 0.0 };
    let levels = match (column.length.fixed(), column.coverage < 1.0) {
        (Some(1), _) if encoding == RowEncoding::Slots => {
            null_bit + (1.0 - column.coverage) * column.element.bytes() as f64
        }
        (Some(1), _) => null_bit,
        _ if encoding == RowEncoding::Slots => null_bit + OFFSET_BYTES,
        _ if encoding == RowEncoding::Lengths => null_bit + column.coverage,
        // Repetition and definition levels take a few bits a value, or a run of a few bytes a row.
        (Some(length), false) => (length as f64 / 8.0).min(4.0),
        _ => (0.4 * column.length.expectation(0) * column.coverage + 0.4).min(6.0),
    };
    levels + widening(column.mean_bytes(), column.element, format)
}

/// The bytes that a format adds by storing narrow integers wider.
fn widening(bytes: f64, element: Element, format: Format) -> f64 {
    if element.is_float() {
        0.0
    } else {
        bytes * (table_format(format).overheads().min_integer_bytes / element.bytes() as f64 - 1.0).max(0.0)
    }
}

pub(super) fn leaves_per_map(content: &Content) -> usize {
    content.format.table().and_then(|table| table.leaves_per_map).expect("the format has maps")
}

/// For each kind of leaf: how many there are, and the bytes of a row in one.
fn leaves(content: &Content) -> Vec<(u64, f64)> {
    let format = content.format;
    let payload = content.sample.mean_bytes();
    let of_block = |block: &Column| match content.is_map(block) {
        false => vec![(block.count, block.mean_bytes() + framing(block, format))],
        true => {
            let entries = block.count as f64 * block.coverage;
            let entry = Column { coverage: 1.0, ..block.clone() };
            let keys = 4.0 * entries + 4.0;
            let values = entries * (entry.mean_bytes() + framing(&entry, format)) + 4.0;
            if leaves_per_map(content) == 1 { vec![(1, keys + values)] } else { vec![(1, keys), (1, values)] }
        }
    };
    match &content.sample {
        Sample::Bytes(_) => vec![(1, payload + table_format(format).overheads().length_prefix_bytes)],
        Sample::Array { element, .. } => vec![(1, payload + 4.0 + widening(payload, *element, format))],
        Sample::Columns(blocks) => blocks.iter().flat_map(of_block).collect(),
    }
}

pub(super) fn leaf_count(content: &Content) -> u64 {
    leaves(content).iter().map(|(count, _)| count).sum()
}

/// The memory that describes the columns of one file while the file is written. It is 0 for anything but a table.
pub fn writer_metadata_bytes(content: &Content) -> u64 {
    if content.format.is_table() { leaf_count(content) * WRITER_BYTES_PER_COLUMN } else { 0 }
}

pub(super) fn model(content: &Content, read: &[usize]) -> Model {
    let sizes: Vec<f64> = match content.column_order {
        Some(_) => content
            .features()
            .iter()
            .map(|feature| feature.column.mean_bytes() + framing(&feature.column, content.format))
            .collect(),
        None => {
            leaves(content).into_iter().flat_map(|(count, bytes)| std::iter::repeat_n(bytes, count as usize)).collect()
        }
    };
    let starts: Vec<f64> = sizes.iter().scan(0.0, |sum, size| Some(std::mem::replace(sum, *sum + size))).collect();
    Model(read.iter().map(|leaf| (*leaf as u64, starts[*leaf], sizes[*leaf])).collect())
}

pub fn footer_bytes(content: &Content) -> f64 {
    let overheads = table_format(content.format).overheads();
    let chunks = content.samples_per_file.div_ceil(content.samples_per_chunk) as f64;
    let statistics = match content.sample {
        Sample::Bytes(_) => content.sample.mean_bytes().min(overheads.max_statistic_bytes) * 2.0,
        _ => 0.0,
    };
    50.0 + leaf_count(content) as f64 * (FOOTER_PER_COLUMN + chunks * (overheads.footer_bytes_per_chunk + statistics))
}

/// The bytes read when opening a file of `len` bytes: a first guess, and then the whole footer if it is longer.
pub fn tail_bytes(format: Format, len: u64, footer: u64) -> u64 {
    if !format.has_footer() {
        return 0;
    }
    let first = table_format(format).overheads().first_tail_bytes;
    len.min(first) + if footer > first { footer } else { 0 }
}

/// The expected sizes of a table's groups.
struct Sizes<'a> {
    content: &'a Content,
    leaves: u64,
    per_row: f64,
    page_rows: u64,
    page_header: f64,
    /// Whether a row can be read without its neighbours.
    locates_rows: bool,
}

impl<'a> Sizes<'a> {
    fn new(content: &'a Content) -> Self {
        let (leaves, per_row) = leaves(content)
            .into_iter()
            .fold((0, 0.0), |sum, (count, bytes)| (sum.0 + count, sum.1 + count as f64 * bytes));
        let overheads = table_format(content.format).overheads();
        let has_slots = overheads.row_encoding == RowEncoding::Slots;
        let (page_rows, page_header) = match overheads.page_header_bytes {
            Some(header) if has_slots => (content.samples_per_chunk, header),
            Some(header) => (rows_per_page(content), header),
            None => (content.samples_per_chunk, 0.0),
        };
        let locates_rows = has_slots && content.compression == Compression::None;
        Self { content, leaves, per_row, page_rows, page_header, locates_rows }
    }

    /// The stored size of the first `rows` rows of a group, in `leaves` leaves that together take `per_row` bytes a
    /// row.
    fn stored(&self, leaves: u64, per_row: f64, rows: u64) -> f64 {
        rows as f64 * per_row + (rows.div_ceil(self.page_rows) * leaves) as f64 * self.page_header
    }

    /// Appends the extents for the rows of `wanted` that lie in the same group as its first row.
    fn leading_extents(&self, wanted: Rows, reading: Option<&Reading>, out: &mut Vec<Extent>) {
        let index = wanted.first / self.content.samples_per_chunk;
        let group = chunk(self.content, index);
        let known = out.len();
        let rows = Rows::between(wanted.first, wanted.end().min(group.end()));
        let first = (rows.first - group.first) / self.page_rows * self.page_rows;
        let end = (rows.end() - group.first).next_multiple_of(self.page_rows).min(group.count);
        let start = index as f64 * self.stored(self.leaves, self.per_row, self.content.samples_per_chunk);
        let chosen = reading.and_then(|reading| reading.chosen.as_ref());
        let is_selected = reading.is_some_and(|reading| reading.selection.is_some());
        let is_located = self.locates_rows && rows != group && chosen.is_some();
        match chosen {
            Some(chosen) if is_located => {
                for (leaf, (leaves, before, _)) in chosen.model.0.iter().enumerate() {
                    let mut buffer_start = start + self.stored(*leaves, *before, group.count);
                    for (row_bytes, extra_bytes) in slot_buffers(&chosen.content, leaf) {
                        let offset = (buffer_start + row_bytes * (rows.first - group.first) as f64) as u64;
                        let len = (row_bytes * rows.count as f64 + extra_bytes).ceil() as u64;
                        out.push(Extent::toward(rows, offset, offset + len, 0));
                        buffer_start += row_bytes * group.count as f64 + extra_bytes;
                    }
                }
            }
            Some(chosen) if is_selected || end - first < group.count => {
                out.extend(chosen.model.0.iter().map(|(leaves, before, row_bytes)| {
                    let at = |rows| {
                        (start + self.stored(*leaves, *before, group.count) + self.stored(1, *row_bytes, rows)).round()
                    };
                    Extent::toward(rows, at(first) as u64, at(end) as u64, 0)
                }))
            }
            _ => {
                let end = start + self.stored(self.leaves, self.per_row, group.count);
                out.push(Extent::toward(rows, start.round() as u64, end.round() as u64, 0));
            }
        }
        let row_bytes = chosen.map_or_else(|| self.content.sample.mean_bytes(), |chosen| chosen.row_bytes);
        let mut payload = (rows.count as f64 * row_bytes).round() as u64;
        for extent in &mut out[known..] {
            extent.payload = payload.min(extent.end - extent.start);
            extent.is_over_read =
                (rows != group && !is_located) || (is_selected && self.content.column_layout.is_some());
            payload -= extent.payload;
        }
        out.last_mut().expect("a leaf is read").close();
    }
}

/// The buffers of a leaf under [`RowEncoding::Slots`]. Each entry has the bytes of a row, and the bytes that any run of
/// rows needs besides. Each block of `chosen` must be one column.
fn slot_buffers(chosen: &Content, leaf: usize) -> Vec<(f64, f64)> {
    let offsets = (OFFSET_BYTES, OFFSET_BYTES);
    let Some(column) = chosen.blocks().get(leaf) else { return vec![offsets, (chosen.sample.mean_bytes(), 0.0)] };
    let mut buffers = if column.coverage < 1.0 { vec![(0.125, 0.0)] } else { Vec::new() };
    match column.length.fixed() {
        Some(1) => buffers.push((column.element.bytes() as f64, 0.0)),
        _ => buffers.extend([offsets, (column.mean_bytes(), 0.0)]),
    }
    buffers
}

pub fn estimate(
    content: &Content,
    reading: Option<&Reading>,
    parts: &[Part],
    request: u64,
    gap: Option<u64>,
) -> Estimate {
    let sizes = Sizes::new(content);
    let all = Rows { first: 0, count: content.samples_per_file };
    let mut extents = Vec::new();
    let mut groups = 0;
    let mut modelled = 0;
    let mut wanted = 0;
    let mut held = 0;
    for part in parts {
        let mut rows = if let Part::Rows(rows) = part { *rows } else { all };
        wanted += rows.count;
        while rows.count > 0 && groups < MAX_MODELLED_GROUPS {
            let known = extents.len();
            sizes.leading_extents(rows, reading, &mut extents);
            held = extents[known..].iter().map(|extent| extent.end - extent.start).sum::<u64>().max(held);
            let taken = extents[known].rows;
            rows = Rows::between(taken.end(), rows.end());
            groups += 1;
            modelled += taken.count;
        }
    }
    let apart = extents.len();
    gap.inspect(|gap| coalesce(&mut extents, *gap));
    let mut estimate = Estimate { is_rough: true, decoded_at_once: held, ..Estimate::default() };
    let scale = wanted as f64 / modelled as f64;
    match &extents[..] {
        // If the modelled groups merged into one range, assume that the remaining groups join that range too.
        [only] if apart > 1 => {
            estimate.add_bytes(only, scale);
            estimate.add_ranges(1.0, ((only.end - only.start) as f64 * scale) as u64, request);
        }
        extents => extents.iter().for_each(|extent| estimate.add_extent(extent, scale, request)),
    }
    let (len, footer) = expected_len(content);
    Estimate { index_bytes: tail_bytes(content.format, len, footer) as f64, ..estimate }
}

/// The expected length of a file, and the expected length of its footer.
pub fn expected_len(content: &Content) -> (u64, u64) {
    let sizes = Sizes::new(content);
    let footer = footer_bytes(content);
    ((sizes.stored(sizes.leaves, sizes.per_row, content.samples_per_file) + footer) as u64, footer as u64)
}

/// Appends the expected extents for the rows of `wanted` that lie in the same group as its first row.
pub fn expected_extents(content: &Content, reading: Option<&Reading>, wanted: Rows, out: &mut Vec<Extent>) {
    Sizes::new(content).leading_extents(wanted, reading, out);
}
