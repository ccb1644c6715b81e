//! Generated files in which each writer stores one block of an array in each step.
//!
//! Blocks are numbered by step and then by writer, so block `n` is the file's chunk `n`. Neighbouring writers share a
//! data file, which holds their blocks in the order of the blocks' numbers.

use super::estimate::Estimate;
use super::extent::{Arrival, Extent, Part, Rows};
use super::interface::StepFormat;
use super::layout::{Block, BlockArray, Blocks, Region, StoredObject, Variable};
use super::payload::PayloadGenerator;
use super::registry;
use crate::lang::spec::{Content, Element, Writers};

/// Each block starts at a multiple of this many bytes.
const BLOCK_ALIGNMENT: u64 = 4096;

/// The geometry of one generated file.
pub struct SteppedFile {
    format: &'static dyn StepFormat,
    pub steps: u64,
    pub writers: u64,
    pub data_files: u64,
    /// The shape of one block, rows first.
    pub block_shape: Vec<u64>,
    pub element: Element,
}

impl SteppedFile {
    /// Returns `None` unless the dataset's format has steps.
    pub fn of(content: &Content, file: u64) -> Option<Self> {
        let format = registry::step_format(content.format)?;
        let Writers { steps, writers, aggregators } = content.writers?;
        let (row_shape, element) = content.array(file);
        let block_shape = [&[content.samples_per_chunk], &row_shape[..]].concat();
        Some(Self { format, steps, writers, data_files: aggregators, block_shape, element })
    }

    pub fn block_bytes(&self) -> u64 {
        self.block_shape.iter().product::<u64>() * self.element.bytes()
    }

    /// The distance from one block of a data file to the next.
    fn stride(&self) -> u64 {
        self.block_bytes().next_multiple_of(BLOCK_ALIGNMENT)
    }

    fn writers_per_file(&self) -> u64 {
        self.writers / self.data_files
    }

    /// The number of a block's data file, and the block's offset in that file.
    pub fn place(&self, step: u64, writer: u64) -> (u64, u64) {
        let sharing = self.writers_per_file();
        (writer / sharing, (step * sharing + writer % sharing) * self.stride())
    }

    fn metadata_objects(&self) -> u64 {
        self.format.metadata_names().len() as u64
    }

    fn block(&self, number: u64) -> Block {
        let (data_file, offset) = self.place(number / self.writers, number % self.writers);
        let mut region = Region::of(&self.block_shape);
        region.origin[0] = number * self.block_shape[0];
        Block { region, object: self.metadata_objects() + data_file, offset }
    }

    /// The length of each object.
    pub fn lengths(&self) -> Vec<(u64, u64)> {
        let data_len = self.place(self.steps - 1, self.writers - 1).1 + self.block_bytes();
        let metadata = (0..self.metadata_objects()).map(|object| self.format.metadata_len(self, object));
        (0..).zip(metadata.chain((0..self.data_files).map(|_| data_len))).collect()
    }

    pub fn lay_out(&self) -> Blocks {
        let step_rows = self.writers * self.block_shape[0];
        let array_of_step = |step: u64| {
            let mut region = Region::of(&self.block_shape);
            region.origin[0] = step * step_rows;
            region.shape[0] = step_rows;
            BlockArray::new(region, (0..self.writers).map(|writer| self.block(step * self.writers + writer)).collect())
        };
        let variable = Variable { width: self.element.bytes(), arrays: (0..self.steps).map(array_of_step).collect() };
        let metadata_names = self.format.metadata_names().iter().map(|name| String::from(*name));
        let names = metadata_names.chain((0..self.data_files).map(|number| self.format.data_name(number)));
        let objects = names.zip(self.lengths()).map(|(name, (_, len))| StoredObject { name, len }).collect();
        Blocks::new(vec![variable], objects, self.metadata_objects() as usize)
    }

    fn block_extent(&self, number: u64) -> Extent {
        let Block { region, object, offset } = self.block(number);
        let rows = Rows { first: region.origin[0], count: region.shape[0] };
        let len = self.block_bytes();
        Extent { object, ..Extent::of(rows, offset, offset + len, len, Arrival::AtEnd) }
    }

    /// The ranges that write a part, in order. The part is the whole file or one block.
    pub fn extents_to_write(&self, part: Part) -> Vec<Extent> {
        let Part::Rows(rows) = part else { return self.whole_extents() };
        let number = rows.first / self.block_shape[0];
        let mut extents = vec![self.block_extent(number)];
        if number.is_multiple_of(self.writers) {
            let ranges = self.format.metadata_writes(self, number / self.writers).into_iter();
            extents.extend(ranges.map(|range| Extent::framing(range.object, range.offset, range.offset + range.len)));
        }
        extents
    }

    /// An upload cannot leave gaps or come back to an object, so each object is written from its start to its end.
    fn whole_extents(&self) -> Vec<Extent> {
        let lengths = self.lengths();
        let mut extents: Vec<Extent> = (0..self.steps * self.writers).map(|number| self.block_extent(number)).collect();
        extents.sort_by_key(|extent| extent.object);
        for extent in &mut extents {
            extent.end = lengths[extent.object as usize].1.min(extent.start + self.stride());
        }
        let metadata = lengths[..self.metadata_objects() as usize].iter().rev();
        extents.extend(metadata.map(|(object, len)| Extent::framing(*object, 0, *len)));
        extents
    }

    /// What it takes to write a part, in requests of at most `request` bytes.
    pub fn estimate_write(&self, part: Part, request: u64) -> Estimate {
        let mut estimate = Estimate::default();
        if part != Part::Whole {
            let extents = self.extents_to_write(part);
            extents.iter().for_each(|extent| estimate.add_extent(extent, 1.0, request));
            estimate.further_opens = (extents.chunk_by(|a, b| a.object == b.object).count() - 1) as f64;
            estimate.end_objects = Some((extents[0].object, extents[extents.len() - 1].object));
            return estimate;
        }
        let lengths = self.lengths();
        let blocks = self.steps * self.writers;
        estimate.add_ranges(self.data_files as f64, self.block_bytes(), request);
        if blocks > self.data_files {
            estimate.add_ranges((blocks - self.data_files) as f64, self.stride(), request);
        }
        for (_, len) in &lengths[..self.metadata_objects() as usize] {
            estimate.add_ranges(1.0, *len, request);
        }
        estimate.payload = (blocks * self.block_bytes()) as f64;
        estimate.framing = lengths.iter().map(|(_, len)| *len as f64).sum::<f64>() - estimate.payload;
        estimate.further_opens = (lengths.len() - 1) as f64;
        estimate
    }

    /// Generates the bytes at `offset` of an object.
    pub fn fill(&self, generator: &PayloadGenerator, object: u64, mut offset: u64, mut out: &mut [u8]) {
        let Some(data_file) = object.checked_sub(self.metadata_objects()) else {
            return self.format.fill_metadata(self, object, offset, out);
        };
        let sharing = self.writers_per_file();
        let stride = self.stride();
        let block_bytes = self.block_bytes();
        while !out.is_empty() {
            let position = offset / stride;
            let skipped = offset % stride;
            let number = position / sharing * self.writers + data_file * sharing + position % sharing;
            let (here, rest) = out.split_at_mut(out.len().min((stride - skipped) as usize));
            offset += here.len() as u64;
            let (payload, padding) = here.split_at_mut(here.len().min(block_bytes.saturating_sub(skipped) as usize));
            generator.fill(number * block_bytes + skipped, payload);
            padding.fill(0);
            out = rest;
        }
    }
}
