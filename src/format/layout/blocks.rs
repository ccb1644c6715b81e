//! Arrays that parallel writers store as uncompressed blocks, of any shapes and in any of a folder's objects.
//!
//! The file's rows are the rows of its first step, then the rows of its second step, and so on. A sample is one row of
//! every variable that has that row.

use super::{MetadataRange, Region};
use crate::format::about::Sizes;
use crate::format::extent::{Extent, Rows};
use crate::lang::spec::Slab;

#[derive(Debug)]
pub struct Blocks {
    /// The first variable is the largest.
    variables: Vec<Variable>,
    /// The objects that describe the blocks come first, and the data files follow.
    pub objects: Vec<StoredObject>,
    /// What a reader reads when it opens the file.
    pub metadata: Vec<MetadataRange>,
    /// The rows before which no block of any variable is cut. The rows between two such ends are read together.
    group_ends: Vec<u64>,
    /// The rows before which no block of the largest variable is cut.
    pub chunk_ends: Vec<u64>,
    /// The largest shape that fits into every row of the largest variable.
    pub row_shape: Vec<u64>,
}

#[derive(Debug)]
pub struct StoredObject {
    pub name: String,
    pub len: u64,
}

#[derive(Debug)]
pub struct Variable {
    /// The bytes of an element.
    pub width: u64,
    /// The variable's arrays, by ascending row. No two arrays share a row.
    pub arrays: Vec<BlockArray>,
}

/// One array of a variable, such as the variable's value in one step.
#[derive(Debug)]
pub struct BlockArray {
    /// The array's place among the file's rows. All other axes start at 0.
    pub region: Region,
    /// The blocks in the order of writing. Where two blocks overlap, the later block counts.
    blocks: Vec<Block>,
    /// The blocks' positions by ascending first row, each with the furthest row end up to that block.
    by_row: Vec<(usize, u64)>,
}

/// A box of an array, whose elements are stored in row-major order.
#[derive(Debug)]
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
        Self { region, blocks, by_row }
    }

    /// What a read of `rows` takes of this array. A slab that does not fit the array's rows leaves them whole.
    pub fn wanted(&self, rows: Rows, slab: &Slab) -> Region {
        let row_shape = &self.region.shape[1..];
        let axes = if slab.fits(row_shape) { slab.over(row_shape) } else { Slab::default().over(row_shape) };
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
        self.arrays.iter().flat_map(|array| array.blocks.iter().map(|block| rows_of(&block.region.intersect(&array.region))))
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
    pub fn new(variables: Vec<Variable>, objects: Vec<StoredObject>, metadata_objects: usize) -> Self {
        let arrays = variables.iter().flat_map(|variable| &variable.arrays);
        let rows = arrays.map(|array| rows_of(&array.region).end()).max().unwrap_or(0);
        let row_shapes = variables[0].arrays.iter().map(|array| array.region.shape[1..].to_vec());
        let row_shape = row_shapes.reduce(|a, b| a.iter().zip(&b).map(|(a, b)| *a.min(b)).collect());
        let whole = |(object, stored): (u64, &StoredObject)| MetadataRange { object, offset: 0, len: stored.len };
        Self {
            metadata: (0..).zip(&objects[..metadata_objects]).map(whole).collect(),
            group_ends: uncut_ends(variables.iter().flat_map(Variable::block_rows), rows),
            chunk_ends: uncut_ends(variables[0].block_rows(), rows),
            row_shape: row_shape.unwrap_or_default(),
            variables,
            objects,
        }
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn rows(&self) -> u64 {
        self.group_ends.last().copied().unwrap_or(0)
    }

    /// The sum over all arrays of `elements`, in bytes.
    fn bytes(&self, elements: impl Fn(&BlockArray) -> u64) -> u64 {
        let elements = &elements;
        let of_arrays = self.variables.iter().flat_map(|variable| {
            variable.arrays.iter().map(move |array| elements(array).saturating_mul(variable.width))
        });
        of_arrays.fold(0, u64::saturating_add)
    }

    /// The stored payload bytes, and the total stored bytes.
    pub fn totals(&self) -> (u64, u64) {
        let stored = self.objects.iter().map(|object| object.len).fold(0, u64::saturating_add);
        (self.bytes(BlockArray::stored_elements), stored)
    }

    /// The bytes of the arrays that no block holds, and the bytes of the whole arrays.
    pub fn unwritten_bytes(&self) -> (u64, u64) {
        let unwritten = self.bytes(|array| array.region.elements().saturating_sub(array.stored_elements()));
        (unwritten, self.bytes(|array| array.region.elements()))
    }

    /// The stored sizes of the samples. The rows that are read together count as equal.
    pub fn sizes(&self) -> Sizes {
        let starts = [0].into_iter().chain(self.group_ends.iter().copied());
        let of_group = |(first, end): (u64, &u64)| {
            let rows = Rows::between(first, *end);
            let mut extents = Vec::new();
            self.extents(rows, &Slab::default(), &mut extents);
            let payload = extents.iter().map(|extent| extent.payload).fold(0, u64::saturating_add);
            Sizes::repeated(payload.div_ceil(rows.count), rows.count)
        };
        starts.zip(&self.group_ends).map(of_group).fold(Sizes::default(), Sizes::and)
    }

    /// The leading rows of `rows` that are read and decoded together.
    pub fn leading(&self, rows: Rows) -> Rows {
        let end = self.group_ends[self.group_ends.partition_point(|end| *end <= rows.first)];
        Rows::between(rows.first, rows.end().min(end))
    }

    /// Appends one range for each block that holds some of the wanted elements.
    pub fn extents(&self, rows: Rows, slab: &Slab, out: &mut Vec<Extent>) {
        let known = out.len();
        for variable in &self.variables {
            for array in variable.arrays_in(rows) {
                for (block, held) in array.holders(&array.wanted(rows, slab)) {
                    let (skipped, len) = block.span(&held, variable.width);
                    let start = block.offset + skipped;
                    let extent = Extent::toward(rows, start, start + len, held.elements() * variable.width);
                    out.push(Extent { object: block.object, is_over_read: true, ..extent });
                }
            }
        }
        // Rows that were never written have no bytes, but their samples must arrive.
        if out.len() == known {
            out.push(Extent::toward(rows, 0, 0, 0));
        }
        out.last_mut().expect("one was just added").close();
    }
}
