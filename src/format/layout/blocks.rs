//! Arrays that parallel writers store as uncompressed blocks, of any shapes and in any of a folder's objects.
//!
//! The file's rows are the rows of its first step, then the rows of its second step, and so on. A sample is one row of
//! every variable that has that row.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{MetadataRange, Region};
use crate::format::about::Sizes;
use crate::format::extent::{Extent, Rows};
use crate::format::stored::shared;
use crate::lang::spec::Slab;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocks {
    /// The first variable is the largest.
    #[serde(with = "shared")]
    variables: Arc<[Variable]>,
    /// A sample has one row, unless `sample_size` has cut arrays of one axis into longer samples.
    rows_per_sample: u64,
    /// The objects that describe the blocks come first, and the data files follow.
    pub objects: Vec<StoredObject>,
    /// What a reader reads when it opens the file.
    pub metadata: Vec<MetadataRange>,
    /// The samples before which no block of any variable is cut. The samples between two such ends are read together.
    group_ends: Vec<u64>,
    /// The samples before which no block of the largest variable is cut.
    pub chunk_ends: Vec<u64>,
    /// The largest shape that fits into every row of the largest variable.
    pub row_shape: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredObject {
    pub name: String,
    pub len: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Variable {
    /// The bytes of an element.
    pub width: u64,
    /// The variable's arrays, by ascending row. No two arrays share a row.
    pub arrays: Vec<BlockArray>,
}

/// One array of a variable, such as the variable's value in one step.
#[derive(Debug, Serialize, Deserialize)]
pub struct BlockArray {
    /// The array's place among the file's rows. All other axes start at 0.
    pub region: Region,
    /// The blocks in the order of writing. Where two blocks overlap, the later block counts.
    blocks: Vec<Block>,
    /// The blocks' positions by ascending first row, each with the furthest row end up to that block.
    by_row: Vec<(usize, u64)>,
    /// Bit `n` is set if `slice` cuts axis `n` of a row. It cuts the axes that are as long as in the largest variable.
    cut_axes: u64,
}

/// A box of an array, whose elements are stored in row-major order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    pub region: Region,
    pub object: u64,
    pub offset: u64,
}

fn rows_of(region: &Region) -> Rows {
    Rows { first: region.origin[0], count: region.shape[0] }
}

impl Block {
    /// The offset within the block and the length of the range from the first wanted byte to the last.
    pub fn span(&self, wanted: &Region, width: u64) -> (u64, u64) {
        let last: Vec<u64> = wanted.origin.iter().zip(&wanted.shape).map(|(start, len)| start + len - 1).collect();
        let start = self.region.position(&wanted.origin);
        (start * width, (self.region.position(&last) + 1 - start) * width)
    }
}

impl BlockArray {
    pub fn new(region: Region, mut blocks: Vec<Block>) -> Self {
        blocks.retain(|block| block.region.intersect(&region).elements() > 0);
        let mut by_row: Vec<(usize, u64)> = (0..blocks.len()).map(|position| (position, 0)).collect();
        by_row.sort_by_key(|(position, _)| blocks[*position].region.origin[0]);
        let mut furthest = 0;
        for (position, reach) in &mut by_row {
            furthest = furthest.max(rows_of(&blocks[*position].region).end());
            *reach = furthest;
        }
        Self { region, blocks, by_row, cut_axes: u64::MAX }
    }

    fn cuts(&self, axis: usize) -> bool {
        self.cut_axes.checked_shr(axis as u32).map_or(self.cut_axes == u64::MAX, |bits| bits & 1 == 1)
    }

    /// What a read of `rows` takes of this array.
    pub fn wanted(&self, rows: Rows, slab: &Slab) -> Region {
        let row_shape = &self.region.shape[1..];
        let axes = slab.along(|axis| self.cuts(axis)).over(row_shape);
        let (origin, shape) = [(rows.first, rows.count)].into_iter().chain(axes).unzip();
        Region { origin, shape }.intersect(&self.region)
    }

    /// The blocks that hold some of `wanted`, in the order of writing, each with the part that it holds.
    pub fn holders(&self, wanted: &Region) -> impl Iterator<Item = (&Block, Region)> {
        let rows = rows_of(wanted);
        let passed = self.by_row.partition_point(|(_, reach)| *reach <= rows.first);
        let candidates = self.by_row[passed..].iter().map(|(position, _)| *position);
        let mut positions: Vec<usize> =
            candidates.take_while(|position| self.blocks[*position].region.origin[0] < rows.end()).collect();
        positions.sort_unstable();
        let blocks = positions.into_iter().map(|position| &self.blocks[position]);
        blocks.map(|block| (block, block.region.intersect(wanted))).filter(|(_, held)| held.elements() > 0)
    }

    fn stored_elements(&self) -> u64 {
        self.blocks.iter().map(|block| block.region.intersect(&self.region).elements()).fold(0, u64::saturating_add)
    }
}

impl Variable {
    /// The arrays that hold some of `rows`.
    pub fn arrays_in(&self, rows: Rows) -> impl Iterator<Item = &BlockArray> {
        let passed = self.arrays.partition_point(|array| rows_of(&array.region).end() <= rows.first);
        self.arrays[passed..].iter().take_while(move |array| array.region.origin[0] < rows.end())
    }

    fn block_rows(&self) -> impl Iterator<Item = Rows> {
        self.arrays
            .iter()
            .flat_map(|array| array.blocks.iter().map(|block| rows_of(&block.region.intersect(&array.region))))
    }
}

/// Cuts the rows up to `end` wherever one of `spans` starts or ends and none is cut. Returns the end of each piece.
fn uncut_ends(spans: impl Iterator<Item = Rows>, end: u64) -> Vec<u64> {
    let mut spans: Vec<Rows> = spans.collect();
    spans.sort_unstable_by_key(|span| span.first);
    let mut ends = Vec::new();
    let mut reach = 0;
    for span in spans {
        if span.first >= reach {
            ends.extend([reach, span.first]);
        }
        reach = reach.max(span.end());
    }
    ends.extend([reach, end]);
    ends.retain(|end| *end > 0);
    ends.dedup();
    ends
}

impl Blocks {
    /// A reader reads each of the first `metadata_objects` objects whole. There must be at least one variable.
    pub fn new(mut variables: Vec<Variable>, objects: Vec<StoredObject>, metadata_objects: usize) -> Self {
        let arrays = variables.iter().flat_map(|variable| &variable.arrays);
        let rows = arrays.map(|array| rows_of(&array.region).end()).max().unwrap_or(0);
        let row_shapes = variables[0].arrays.iter().map(|array| array.region.shape[1..].to_vec());
        let row_shape =
            row_shapes.reduce(|a, b| a.iter().zip(&b).map(|(a, b)| *a.min(b)).collect()).unwrap_or_default();
        for array in variables[1..].iter_mut().flat_map(|variable| &mut variable.arrays) {
            let lengths = array.region.shape[1..].iter().zip(&row_shape).enumerate();
            array.cut_axes = lengths.map(|(axis, (len, largest))| u64::from(len == largest) << axis).sum();
        }
        let whole = |(object, stored): (u64, &StoredObject)| MetadataRange { object, offset: 0, len: stored.len };
        Self {
            metadata: (0..).zip(&objects[..metadata_objects]).map(whole).collect(),
            group_ends: uncut_ends(variables.iter().flat_map(Variable::block_rows), rows),
            chunk_ends: uncut_ends(variables[0].block_rows(), rows),
            row_shape,
            variables: variables.into(),
            rows_per_sample: 1,
            objects,
        }
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn samples(&self) -> u64 {
        self.group_ends.last().copied().unwrap_or(0)
    }

    pub fn rows_of(&self, samples: Rows) -> Rows {
        Rows { first: samples.first * self.rows_per_sample, count: samples.count * self.rows_per_sample }
    }

    /// The bytes of a row, if every row is a single element of every variable.
    pub fn element_bytes(&self) -> Option<u64> {
        let of_variable = |variable: &Variable| {
            let has_one_axis = variable.arrays.iter().all(|array| array.region.shape.len() == 1);
            let rows: u64 = variable.arrays.iter().map(|array| array.region.shape[0]).sum();
            (has_one_axis && rows == self.samples()).then_some(variable.width)
        };
        self.variables.iter().try_fold(0u64, |sum, variable| sum.checked_add(of_variable(variable)?))
    }

    /// The same blocks, with samples of `rows` rows. The rows after the last whole sample are never read.
    pub fn with_rows_per_sample(&self, rows: u64) -> Self {
        let in_samples = |ends: &[u64]| {
            let mut ends: Vec<u64> = ends.iter().map(|end| end / rows).filter(|end| *end > 0).collect();
            ends.dedup();
            ends
        };
        let group_ends = in_samples(&self.group_ends);
        let chunk_ends = in_samples(&self.chunk_ends);
        Self { rows_per_sample: rows, group_ends, chunk_ends, ..self.clone() }
    }

    /// The sum over all arrays of `elements`, in bytes.
    fn bytes(&self, elements: impl Fn(&BlockArray) -> u64) -> u64 {
        let elements = &elements;
        let of_arrays = self.variables.iter().flat_map(|variable| {
            variable.arrays.iter().map(move |array| elements(array).saturating_mul(variable.width))
        });
        of_arrays.fold(0, u64::saturating_add)
    }

    fn payload(&self, samples: Rows) -> u64 {
        let mut payload = 0u64;
        self.visit(samples, &Slab::default(), |_, held, width| {
            payload = payload.saturating_add(held.elements() * width)
        });
        payload
    }

    /// The stored payload bytes, and the total stored bytes.
    pub fn totals(&self) -> (u64, u64) {
        let stored = self.objects.iter().map(|object| object.len).fold(0, u64::saturating_add);
        (self.payload(Rows { first: 0, count: self.samples() }), stored)
    }

    /// The bytes of the arrays that no block holds, and the bytes of the whole arrays.
    pub fn unwritten_bytes(&self) -> (u64, u64) {
        let unwritten = self.bytes(|array| array.region.elements().saturating_sub(array.stored_elements()));
        (unwritten, self.bytes(|array| array.region.elements()))
    }

    /// The stored sizes of the samples. The samples that are read together count as equal.
    pub fn sizes(&self) -> Sizes {
        let starts = [0].into_iter().chain(self.group_ends.iter().copied());
        let of_group = |(first, end): (u64, &u64)| {
            let samples = Rows::between(first, *end);
            Sizes::repeated(self.payload(samples).div_ceil(samples.count), samples.count)
        };
        starts.zip(&self.group_ends).map(of_group).fold(Sizes::default(), Sizes::and)
    }

    /// The leading samples that are read and decoded together.
    pub fn leading(&self, samples: Rows) -> Rows {
        let end = self.group_ends[self.group_ends.partition_point(|end| *end <= samples.first)];
        Rows::between(samples.first, samples.end().min(end))
    }

    /// Visits the blocks that hold some of the wanted elements, in the order in which they are read. `visit` gets a
    /// block, the wanted elements that the block holds, and the bytes of an element.
    fn visit(&self, samples: Rows, slab: &Slab, mut visit: impl FnMut(&Block, Region, u64)) {
        let rows = self.rows_of(samples);
        for variable in self.variables.iter() {
            for array in variable.arrays_in(rows) {
                array.holders(&array.wanted(rows, slab)).for_each(|(block, held)| visit(block, held, variable.width));
            }
        }
    }

    /// Appends one range for each block that holds some of the wanted elements.
    pub fn extents(&self, samples: Rows, slab: &Slab, out: &mut Vec<Extent>) {
        let known = out.len();
        self.visit(samples, slab, |block, held, width| {
            let (skipped, len) = block.span(&held, width);
            let start = block.offset + skipped;
            let extent = Extent::toward(samples, start, start + len, held.elements() * width);
            out.push(Extent { object: block.object, is_over_read: true, ..extent });
        });
        // Rows that were never written have no bytes, but their samples must arrive.
        if out.len() == known {
            out.push(Extent::toward(samples, 0, 0, 0));
        }
        out.last_mut().expect("one was just added").close();
    }
}
