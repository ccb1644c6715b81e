//! Finds the bytes of each row in a column of an uncompressed batch, by reading the column's offsets.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::nodes::{Node, slot_bytes, view_target};
use super::schema::{ColumnType, Kind};
use crate::format::extent::share;
use crate::format::source::little;
use crate::format::stored::shared;
use crate::format::{Corruption, Object, Rows};

/// Offsets and views are read in blocks of this size.
const BLOCK_BYTES: u64 = 64 << 10;

/// Says which bytes of a column belong to which row.
#[derive(Debug, Serialize, Deserialize)]
pub struct RowIndex {
    rows: u64,
    parts: Vec<Part>,
}

/// One buffer, or the data buffers of an array of views.
#[derive(Debug, Serialize, Deserialize)]
enum Part {
    Slots {
        buffer_start: u64,
        bits: u64,
        extra_slots: u64,
        is_payload: bool,
        starts: Starts,
    },
    /// The range of the file that each row's views point into, and the total size of the data buffers.
    Scattered {
        ranges: Box<[(u64, u64)]>,
        stored: u64,
    },
    /// Bytes that any row may point into.
    Shared(Range<u64>),
}

/// The first element of each row in an array, and then the end of the last row.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Starts {
    Even { first: u64, step: u64 },
    Listed(#[serde(with = "shared")] Arc<[u64]>),
}

impl Starts {
    fn at(&self, row: u64) -> u64 {
        match self {
            Self::Even { first, step } => first + row * step,
            Self::Listed(starts) => starts[row as usize],
        }
    }

    fn elements(&self, rows: Rows) -> Range<u64> {
        self.at(rows.first)..self.at(rows.end())
    }

    /// `starts` must be sorted, and have at least two entries.
    fn new(starts: Vec<u64>) -> Self {
        let step = starts[1] - starts[0];
        if starts.windows(2).all(|pair| pair[1] - pair[0] == step) {
            Self::Even { first: starts[0], step }
        } else {
            Self::Listed(starts.into())
        }
    }

    fn times(&self, factor: u64) -> Self {
        match self {
            Self::Even { first, step } => Self::Even { first: first * factor, step: step * factor },
            Self::Listed(starts) => Self::Listed(starts.iter().map(|start| start * factor).collect()),
        }
    }
}

/// Reads the slots of a buffer in ascending order.
struct SlotReader<'a> {
    object: &'a Object,
    buffer: Range<u64>,
    width: u64,
    block_start: u64,
    block: Vec<u8>,
}

impl<'a> SlotReader<'a> {
    fn new(object: &'a Object, buffer: &Range<u64>, bits: u64) -> Self {
        Self { object, buffer: buffer.clone(), width: bits / 8, block_start: 0, block: Vec::new() }
    }

    /// The slot must lie in the buffer.
    fn slot(&mut self, index: u64) -> Result<&[u8], Corruption> {
        let start = self.buffer.start + index * self.width;
        if start + self.width > self.block_start + self.block.len() as u64 {
            self.block = self.object.bytes("a column's offsets", start, BLOCK_BYTES.min(self.buffer.end - start))?;
            self.block_start = start;
        }
        Ok(&self.block[(start - self.block_start) as usize..][..self.width as usize])
    }
}

impl RowIndex {
    /// Indexes a column. Unless `lists_rows` is set, the whole column counts as one row.
    pub fn read(object: &Object, column: &ColumnType, node: &Node, lists_rows: bool) -> Result<Self, Corruption> {
        let (rows, step) = if lists_rows { (node.len, 1) } else { (1, node.len) };
        let mut index = Self { rows, parts: Vec::new() };
        index.add(object, column, node, &Starts::Even { first: 0, step })?;
        index.parts.shrink_to_fit();
        Ok(index)
    }

    fn add(&mut self, object: &Object, column: &ColumnType, node: &Node, starts: &Starts) -> Result<(), Corruption> {
        if starts.at(0) == starts.at(self.rows) {
            return Ok(());
        }
        let kind = column.kind;
        let slots = |buffer: &Range<u64>, bits, extra_slots, is_payload, starts: &Starts| Part::Slots {
            buffer_start: buffer.start,
            bits,
            extra_slots,
            is_payload,
            starts: starts.clone(),
        };
        if node.nulls > 0 {
            self.parts.push(slots(&node.validity, 1, 0, false, starts));
        }
        for (bits, buffer) in kind.slot_bits().zip(&node.buffers) {
            let is_payload = matches!(kind, Kind::Fixed(_) | Kind::Views);
            self.parts.push(slots(buffer, bits, kind.extra_slots(), is_payload, starts));
        }
        let child_starts = match kind {
            Kind::Null | Kind::Fixed(_) => return Ok(()),
            Kind::Binary(bits) => {
                let data = &node.buffers[1];
                let byte_starts =
                    self.follow(SlotReader::new(object, &node.buffers[0], bits), starts, data.end - data.start)?;
                self.parts.push(slots(data, 8, 0, true, &byte_starts));
                return Ok(());
            }
            Kind::Views => return self.add_views(object, node, starts),
            Kind::ListViews(_) | Kind::DenseUnion | Kind::Runs => {
                for child in &node.children {
                    child.for_each_buffer(&mut |buffer| self.parts.push(Part::Shared(buffer.clone())));
                }
                return Ok(());
            }
            Kind::List(bits) => {
                self.follow(SlotReader::new(object, &node.buffers[0], bits), starts, node.children[0].len)?
            }
            Kind::FixedList(size) => starts.times(size),
            Kind::Struct | Kind::SparseUnion => starts.clone(),
        };
        let mut children = column.children.iter().zip(&node.children);
        children.try_for_each(|(column, node)| self.add(object, column, node, &child_starts))
    }

    /// Looks up the offset of each row's first element. No offset may exceed `limit`.
    fn follow(&self, mut offsets: SlotReader, starts: &Starts, limit: u64) -> Result<Starts, Corruption> {
        let mut targets = Vec::new();
        for row in 0..=self.rows {
            let target = little(offsets.slot(starts.at(row))?);
            if target > limit || targets.last().is_some_and(|last| target < *last) {
                let offset = offsets.buffer.start + starts.at(row) * offsets.width;
                return Err(Corruption::at(offset, "a column's offsets are out of order, or point beyond its values"));
            }
            targets.push(target);
        }
        Ok(Starts::new(targets))
    }

    fn add_views(&mut self, object: &Object, node: &Node, starts: &Starts) -> Result<(), Corruption> {
        let data = &node.buffers[1..];
        let stored = data.iter().map(|buffer| buffer.end - buffer.start).sum();
        if stored == 0 {
            return Ok(());
        }
        let mut views = SlotReader::new(object, &node.buffers[0], 128);
        let mut ranges = Vec::new();
        for row in 0..self.rows {
            let mut range: Option<(u64, u64)> = None;
            for element in starts.at(row)..starts.at(row + 1) {
                let view = views.slot(element)?.try_into().expect("a view has 16 bytes");
                // The view of a null may point anywhere.
                if let Some((index, target)) = view_target(view)
                    && let Some(buffer) = data.get(index).filter(|buffer| buffer.start + target.end <= buffer.end)
                {
                    let start = buffer.start + target.start;
                    let end = buffer.start + target.end;
                    range = Some(range.map_or((start, end), |known| (known.0.min(start), known.1.max(end))));
                }
            }
            ranges.push(range.unwrap_or_default());
        }
        self.parts.push(Part::Scattered { ranges: ranges.into(), stored });
        Ok(())
    }

    pub fn all_rows(&self) -> Rows {
        Rows { first: 0, count: self.rows }
    }

    /// Appends the start and the end of each range that holds some of `rows`. Ranges may be empty, and may overlap.
    pub fn ranges(&self, rows: Rows, out: &mut Vec<(u64, u64)>) {
        for part in &self.parts {
            match part {
                Part::Slots { buffer_start, bits, extra_slots, starts, .. } => {
                    let elements = starts.elements(rows);
                    if !elements.is_empty() {
                        let bytes = slot_bytes(&(elements.start..elements.end + extra_slots), *bits);
                        out.push((buffer_start + bytes.start, buffer_start + bytes.end));
                    }
                }
                Part::Scattered { ranges, .. } => out.extend(&ranges[rows.first as usize..rows.end() as usize]),
                Part::Shared(range) => out.push((range.start, range.end)),
            }
        }
    }

    /// The bytes of the values in these rows. Offsets and validity bitmaps are not values.
    pub fn payload(&self, rows: Rows) -> u64 {
        let of_part = |part: &Part| match part {
            Part::Slots { is_payload: false, .. } => 0,
            Part::Slots { bits, starts, .. } => {
                let elements = starts.elements(rows);
                (elements.end * bits).div_ceil(8) - (elements.start * bits).div_ceil(8)
            }
            Part::Scattered { ranges, stored } => {
                let ranges = ranges[rows.first as usize..rows.end() as usize].iter();
                ranges.fold(0, |sum: u64, (start, end)| sum.saturating_add(end - start)).min(*stored)
            }
            Part::Shared(range) => share(range.end - range.start, rows.first, rows.count, self.rows),
        };
        self.parts.iter().map(of_part).sum()
    }
}
