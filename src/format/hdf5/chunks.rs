//! Lists the stored chunks of a dataset, from any of the six kinds of index.

use super::btree::{self, TreeV1};
use super::chunk_arrays::{walk_extensible, walk_fixed};
use super::fields::{Fields, UNDEFINED, ensure};
use super::file::File;
use super::messages::{ChunkIndex, Chunking, UNLIMITED};
use crate::format::Corruption;
use crate::format::extent::Rows;
use crate::format::layout::{ChunkPlaces, Grid, Lookups, MetadataRange, Place, Region};

const WHAT: &str = "the index of a dataset's chunks";

/// A chunk as its index describes it.
struct Chunk {
    address: u64,
    len: u64,
    skipped_filters: u32,
}

struct Collector<'a> {
    file: &'a File<'a>,
    grid: &'a Grid,
    chunking: &'a Chunking,
    /// The number of chunks along each axis: now, and if the dataset grew to its maximum shape.
    cells: Region,
    max_counts: Vec<u64>,
    chunks: Vec<(u64, Place)>,
    lookups: Lookups,
}

/// Gives `grid` the places of its chunks, and returns the parts of the index that find them.
pub fn locate(file: &File, grid: &mut Grid, chunking: &Chunking, max_shape: &[u64]) -> Result<Lookups, Corruption> {
    let max_count =
        |(len, chunk): (&u64, &u64)| if *len == UNLIMITED { UNLIMITED } else { len.div_ceil(*chunk).max(1) };
    let mut collector = Collector {
        file,
        grid,
        chunking,
        cells: Region::of(&grid.counts()),
        max_counts: max_shape.iter().zip(&grid.chunk).map(max_count).collect(),
        chunks: Vec::new(),
        lookups: Lookups::default(),
    };
    if chunking.address != UNDEFINED {
        collector.walk()?;
    }
    let Collector { mut chunks, lookups, .. } = collector;
    chunks.sort_unstable_by_key(|(number, _)| *number);
    if chunks.array_windows().any(|[(number, _), (next, _)]| number == next) {
        return Err(file.damaged(WHAT, chunking.address));
    }
    grid.places = ChunkPlaces::Listed { chunks, indexes: Vec::new() };
    Ok(lookups)
}

impl Collector<'_> {
    fn walk(&mut self) -> Result<(), Corruption> {
        let file = self.file;
        let address = self.chunking.address;
        match self.chunking.index {
            ChunkIndex::TreeV1 => self.walk_tree_v1(),
            ChunkIndex::Single(filtered) => {
                let (len, skipped_filters) = filtered.unwrap_or((self.grid.chunk_bytes(), 0));
                self.add(&vec![0; self.max_counts.len()], Chunk { address, len, skipped_filters }, &[])
            }
            ChunkIndex::Implicit => self.list_implicit(),
            ChunkIndex::FixedArray => {
                walk_fixed(file, address, &mut |position, entry, route| self.add_entry(position, entry, route))
            }
            ChunkIndex::ExtensibleArray => {
                walk_extensible(file, address, &mut |position, entry, route| self.add_entry(position, entry, route))
            }
            ChunkIndex::TreeV2 => btree::walk_v2(file, address, &mut |record, route| {
                let (cell, chunk) = self.parse_record(record).ok_or_else(|| self.damaged())?;
                self.add(&cell, chunk, route)
            }),
        }
    }

    fn damaged(&self) -> Corruption {
        self.file.damaged(WHAT, self.chunking.address)
    }

    /// A key has the chunk's stored length, the filters that it skipped, its offset on each axis, and an offset within
    /// an element.
    fn walk_tree_v1(&mut self) -> Result<(), Corruption> {
        let chunking = self.chunking;
        let parse_key = |mut key: Fields| {
            let len = key.number(4)?;
            let skipped_filters = key.number(4)? as u32;
            let mut index =
                |axis: &u64| key.number(8).filter(|offset| offset.is_multiple_of(*axis)).map(|offset| offset / axis);
            let cell = chunking.shape.iter().map(&mut index).collect::<Option<Vec<u64>>>()?;
            index(&chunking.element_width)?;
            Some((cell, len, skipped_filters))
        };
        let tree = TreeV1 {
            kind: 1,
            capacity: self.file.capacities.chunk_children,
            key_len: 16 + 8 * chunking.shape.len() as u64,
            check_key: &|key| parse_key(key).map(drop),
        };
        tree.walk(self.file, chunking.address, &mut |[key, _], address, route| {
            let (cell, len, skipped_filters) = parse_key(key).ok_or_else(|| self.damaged())?;
            self.add(&cell, Chunk { address, len, skipped_filters }, route)
        })
    }

    /// The file has room for every chunk of the maximum shape, so the file's size bounds this loop.
    fn list_implicit(&mut self) -> Result<(), Corruption> {
        let len = self.grid.chunk_bytes();
        let all_len = self.max_counts.iter().fold(len, |len, count| len.saturating_mul(*count));
        self.file.offset_of("a dataset", self.chunking.address, all_len)?;
        let max_cells = Region::of(&self.max_counts);
        for number in 0..self.cells.elements() {
            let cell = cell_at(number, &self.cells.shape, 0);
            let address = self.chunking.address + max_cells.position(&cell) * len;
            self.add(&cell, Chunk { address, len, skipped_filters: 0 }, &[])?;
        }
        Ok(())
    }

    /// An array counts the chunks of the maximum shape, with any unlimited axis as the slowest.
    fn add_entry(&mut self, position: u64, entry: Fields, route: &[MetadataRange]) -> Result<(), Corruption> {
        let chunk = self.parse_entry(entry).ok_or_else(|| self.damaged())?;
        if chunk.address == UNDEFINED {
            return Ok(());
        }
        let slowest = self.max_counts.iter().position(|count| *count == UNLIMITED).unwrap_or(0);
        self.add(&cell_at(position, &self.max_counts, slowest), chunk, route)
    }

    /// A filtered chunk's address is followed by its length, in whatever width is left, and by the skipped filters.
    fn parse_entry(&self, mut entry: Fields) -> Option<Chunk> {
        let address = entry.address()?;
        if self.grid.codecs.is_empty() {
            return ensure(entry.rest.is_empty()).map(|()| Chunk {
                address,
                len: self.grid.chunk_bytes(),
                skipped_filters: 0,
            });
        }
        let len_width = entry.rest.len().checked_sub(4).filter(|width| (1..=8).contains(width))?;
        Some(Chunk { address, len: entry.number(len_width)?, skipped_filters: entry.number(4)? as u32 })
    }

    /// A record of a B-tree of version 2 is an array's entry, followed by the chunk's cell.
    fn parse_record(&self, mut record: Fields) -> Option<(Vec<u64>, Chunk)> {
        let entry = record.take(record.rest.len().checked_sub(8 * self.max_counts.len())? as u64)?;
        let cell = self.max_counts.iter().map(|_| record.number(8)).collect::<Option<_>>()?;
        Some((cell, self.parse_entry(Fields::new(entry, record.widths))?))
    }

    fn add(&mut self, cell: &[u64], chunk: Chunk, route: &[MetadataRange]) -> Result<(), Corruption> {
        let grid = self.grid;
        let offset = self.file.offset_of("a chunk", chunk.address, chunk.len)?;
        if chunk.len == 0 || (grid.codecs.is_empty() && chunk.len != grid.chunk_bytes()) {
            return Err(self.damaged());
        }
        // A dataset that was shrunk may keep chunks beyond its end.
        if cell.iter().zip(&self.cells.shape).any(|(index, count)| index >= count) {
            return Ok(());
        }
        let number = self.cells.position(cell);
        let is_unfiltered = self.chunking.has_unfiltered_edges && grid.payload_of(number) < grid.chunk_bytes();
        let skipped_codecs = if is_unfiltered { u32::MAX } else { chunk.skipped_filters };
        self.chunks.push((number, Place { object: 0, offset, len: chunk.len, skipped_codecs }));
        let first = cell[0] * grid.chunk[0];
        self.lookups.add(Rows::between(first, grid.shape[0].min(first + grid.chunk[0])), route);
        Ok(())
    }
}

/// The cell at a position in row-major order, except that the axis `slowest` comes first.
fn cell_at(mut position: u64, counts: &[u64], slowest: usize) -> Vec<u64> {
    let mut cell = vec![0; counts.len()];
    for axis in (0..counts.len()).rev().filter(|axis| *axis != slowest) {
        cell[axis] = position % counts[axis];
        position /= counts[axis];
    }
    cell[slowest] = position;
    cell
}
