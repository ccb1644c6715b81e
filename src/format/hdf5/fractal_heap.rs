//! Finds objects in a fractal heap, which holds the links of a large group or the messages that objects share.
//!
//! The heap's blocks form a table. Its first two rows have blocks of the starting size, and each later row doubles the
//! size. A block that would be larger than the largest direct block is itself such a table, called an indirect block.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::btree;
use super::fields::{Fields, UNDEFINED, ensure, width_for};
use super::file::{Block, CHECKSUM_LEN, File, Route};
use crate::format::Corruption;
use crate::format::layout::MetadataRange;

const WHAT: &str = "a fractal heap";
const BLOCKS_HAVE_CHECKSUMS: u64 = 2;

pub struct FractalHeap {
    address: u64,
    range: MetadataRange,
    has_checksums: bool,
    /// The widths of an object's offset and length in its ID.
    offset_width: usize,
    len_width: usize,
    columns: u64,
    starting_size: u64,
    max_direct_size: u64,
    root: u64,
    /// The root is a direct block if it has no rows.
    root_rows: u64,
    /// The address and the length of each object that is too large for a block, by its number.
    huge_objects: HashMap<u64, (u64, u64)>,
    blocks: HashMap<u64, Block>,
}

enum Id<'a> {
    InBlock { offset: u64, len: u64 },
    Huge { address: u64, len: u64 },
    Tiny(&'a [u8]),
}

impl FractalHeap {
    pub fn read(file: &File, address: u64) -> Result<Self, Corruption> {
        let filters_len = file.read(WHAT, address, 9)?.parse(|mut fields| {
            fields.expect(b"FRHP\0")?;
            let _id_len = fields.number(2)?;
            fields.number(2)
        })?;
        if filters_len > 0 {
            return Err(Corruption::unsupported("wlrun does not read a group whose links are compressed")
                .within(file.base + address));
        }
        let header = file.read_checked(WHAT, address, 22 + 12 * file.length_len() + 3 * file.address_len())?;
        let (mut heap, huge_tree) = header.parse(|mut fields| {
            fields.take(9)?;
            let flags = fields.number(1)?;
            let max_object_len = fields.number(4)?;
            let _next_huge_number = fields.length()?;
            let huge_tree = fields.address()?;
            let _statistics = fields.take(9 * file.length_len() + file.address_len())?;
            let columns = fields.number(2)?;
            let starting_size = fields.length()?;
            let max_direct_size = fields.length()?;
            let offset_bits = fields.number(2)?;
            let _starting_rows = fields.number(2)?;
            ensure([columns, starting_size, max_direct_size].iter().all(|size| size.is_power_of_two()))?;
            ensure(starting_size <= max_direct_size && max_direct_size <= 1 << 31 && offset_bits <= 64)?;
            let heap = Self {
                address,
                range: header.range,
                has_checksums: flags & BLOCKS_HAVE_CHECKSUMS != 0,
                offset_width: offset_bits.div_ceil(8) as usize,
                len_width: width_for(max_object_len).min(max_direct_size.ilog2().div_ceil(8) as usize),
                columns,
                starting_size,
                max_direct_size,
                root: fields.address()?,
                root_rows: fields.number(2)?,
                huge_objects: HashMap::new(),
                blocks: HashMap::new(),
            };
            Some((heap, huge_tree))
        })?;
        if huge_tree != UNDEFINED {
            btree::walk_v2(file, huge_tree, &mut |mut record, _| {
                let mut entry = || Some(((record.address()?, record.length()?), record.length().unwrap_or(0)));
                let (place, number) = entry().ok_or_else(|| file.damaged(WHAT, address))?;
                heap.huge_objects.insert(number, place);
                Ok(())
            })?;
        }
        Ok(heap)
    }

    /// Returns the object that has some ID, and adds the reads that reach it to `route`.
    pub fn object(&mut self, file: &File, id: &[u8], route: &mut Route) -> Result<Vec<u8>, Corruption> {
        route.push(self.range);
        match self.parse_id(Fields::new(id, file.widths)).ok_or_else(|| file.damaged(WHAT, self.address))? {
            Id::Tiny(bytes) => Ok(bytes.into()),
            Id::Huge { address, len } => {
                let object = file.read(WHAT, address, len)?;
                route.push(object.range);
                Ok(object.bytes)
            }
            Id::InBlock { offset, len } => self.object_in_block(file, offset, len, route),
        }
    }

    fn parse_id<'a>(&self, mut id: Fields<'a>) -> Option<Id<'a>> {
        let head = id.number(1)?;
        match head >> 4 {
            0 => Some(Id::InBlock { offset: id.number(self.offset_width)?, len: id.number(self.len_width)? }),
            1 if id.rest.len() >= id.widths.address + id.widths.length => {
                Some(Id::Huge { address: id.address()?, len: id.length()? })
            }
            1 => {
                let (address, len) = *self.huge_objects.get(&id.number(id.rest.len().min(8))?)?;
                Some(Id::Huge { address, len })
            }
            2 => id.take((head & 15) + 1).map(Id::Tiny),
            _ => None,
        }
    }

    fn object_in_block(
        &mut self,
        file: &File,
        mut offset: u64,
        len: u64,
        route: &mut Route,
    ) -> Result<Vec<u8>, Corruption> {
        let prefix_len = 5 + file.address_len() + self.offset_width as u64;
        let first_row_len = self.columns * self.starting_size;
        let mut address = self.root;
        let mut rows = self.root_rows;
        let mut size = self.starting_size;
        while rows > 0 {
            let row = (offset / first_row_len).checked_ilog2().map_or(0, |doublings| doublings + 1);
            size = self.starting_size << row.saturating_sub(1);
            let within_row = if row == 0 { offset } else { offset - size * self.columns };
            let entry = u64::from(row) * self.columns + within_row / size;
            let table_len = prefix_len + rows * self.columns * file.address_len();
            let table = self.block(address, route, || file.read_checked(WHAT, address, table_len))?;
            address = table.parse(|mut fields| {
                fields.expect(b"FHIB\0")?;
                fields.take(prefix_len - 5 + entry * file.address_len())?;
                fields.address()
            })?;
            offset = within_row % size;
            rows = 0;
            if size > self.max_direct_size {
                let doublings = (size / first_row_len).checked_ilog2();
                rows = u64::from(doublings.ok_or_else(|| file.damaged(WHAT, self.address))?) + 1;
            }
        }
        let has_checksum = self.has_checksums;
        let block = self.block(address, route, || read_direct_block(file, address, size, prefix_len, has_checksum))?;
        block.parse(|mut fields| fields.take(offset).and(fields.take(len)).map(Vec::from))
    }

    fn block(
        &mut self,
        address: u64,
        route: &mut Route,
        read: impl FnOnce() -> Result<Block, Corruption>,
    ) -> Result<&Block, Corruption> {
        let block = match self.blocks.entry(address) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(read()?),
        };
        route.push(block.range);
        Ok(block)
    }
}

fn read_direct_block(
    file: &File,
    address: u64,
    size: u64,
    prefix_len: u64,
    has_checksum: bool,
) -> Result<Block, Corruption> {
    let mut block = file.read_node(WHAT, address, size)?;
    block.parse(|mut fields| fields.expect(b"FHDB\0").and(ensure(size >= prefix_len + CHECKSUM_LEN)))?;
    if has_checksum {
        // The checksum follows the prefix, and covers the whole block with zeros in its own place.
        let mut stored = [0; CHECKSUM_LEN as usize];
        stored.swap_with_slice(&mut block.bytes[prefix_len as usize..][..CHECKSUM_LEN as usize]);
        block.expect_checksum(&stored)?;
    }
    Ok(block)
}
