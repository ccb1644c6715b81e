//! Reads the structures of an open HDF5 file by their addresses.

use std::cell::RefCell;
use std::collections::HashSet;

use super::checksum::lookup3;
use super::fields::{Fields, Widths};
use crate::format::layout::MetadataRange;
use crate::format::source::little;
use crate::format::{Corruption, Object};

/// libhdf5 reads this many bytes of a header whose length it does not know yet.
const GUESSED_HEADER_LEN: u64 = 512;
pub const CHECKSUM_LEN: u64 = 4;

/// The reads that libhdf5 makes, in their order, to reach a structure.
pub type Route = Vec<MetadataRange>;

pub struct File<'a> {
    pub object: &'a Object,
    /// Addresses count from the offset `base`, and must be below `end`.
    pub base: u64,
    pub end: u64,
    pub widths: Widths,
    pub capacities: Capacities,
    /// The addresses of the nodes that have been read.
    pub visited: RefCell<HashSet<u64>>,
}

/// How many entries each kind of node in the earliest format has room for.
pub struct Capacities {
    pub symbols: u64,
    pub group_children: u64,
    pub chunk_children: u64,
}

/// The bytes of one structure.
pub struct Block {
    what: &'static str,
    pub bytes: Vec<u8>,
    pub range: MetadataRange,
    widths: Widths,
}

impl File<'_> {
    pub fn address_len(&self) -> u64 {
        self.widths.address as u64
    }

    pub fn length_len(&self) -> u64 {
        self.widths.length as u64
    }

    /// Returns the offset in the file of `what`, which has `len` bytes at `address`.
    pub fn offset_of(&self, what: &str, address: u64, len: u64) -> Result<u64, Corruption> {
        if address.checked_add(len).is_some_and(|end| end <= self.end) {
            return Ok(self.base + address);
        }
        let reason = format!("its metadata places {what} of {len} bytes at address {address}, beyond the file's end");
        Err(Corruption::at(self.base, reason))
    }

    pub fn damaged(&self, what: &str, address: u64) -> Corruption {
        Corruption::at(self.base.saturating_add(address), format!("{what} is damaged"))
    }

    /// The range of `len` bytes at `address`, as far as the file reaches.
    pub fn range(&self, address: u64, len: u64) -> MetadataRange {
        let address = address.min(self.end);
        MetadataRange { object: 0, offset: self.base + address, len: len.min(self.end - address) }
    }

    /// The reads that libhdf5 makes for a header of `len` bytes: a first guess, and then any rest.
    pub fn guessed_reads(&self, address: u64, len: u64) -> Route {
        let mut reads = vec![self.range(address, GUESSED_HEADER_LEN)];
        if len > GUESSED_HEADER_LEN {
            reads.push(self.range(address + GUESSED_HEADER_LEN, len - GUESSED_HEADER_LEN));
        }
        reads
    }

    pub fn read(&self, what: &'static str, address: u64, len: u64) -> Result<Block, Corruption> {
        let bytes = self.object.bytes(what, self.offset_of(what, address, len)?, len)?;
        Ok(Block { what, bytes, range: self.range(address, len), widths: self.widths })
    }

    /// Reads `len` bytes, or fewer if the file ends before them.
    pub fn read_up_to(&self, what: &'static str, address: u64, len: u64) -> Result<Block, Corruption> {
        self.read(what, address, self.range(address, len).len.max(1))
    }

    /// Reads a structure that only one other structure may point to. So no walk through a damaged file can loop.
    pub fn read_node(&self, what: &'static str, address: u64, len: u64) -> Result<Block, Corruption> {
        let block = self.read(what, address, len)?;
        if self.visited.borrow_mut().insert(address) { Ok(block) } else { Err(self.damaged(what, address)) }
    }

    /// Reads a node of `len` bytes and the checksum that follows them.
    pub fn read_checked(&self, what: &'static str, address: u64, len: u64) -> Result<Block, Corruption> {
        self.read_node(what, address, len.saturating_add(CHECKSUM_LEN))?.checked()
    }
}

impl Block {
    /// `parse` gives `None` if the structure is damaged.
    pub fn parse<'a, T>(&'a self, parse: impl FnOnce(Fields<'a>) -> Option<T>) -> Result<T, Corruption> {
        parse(Fields::new(&self.bytes, self.widths))
            .ok_or_else(|| Corruption::at(self.range.offset, format!("{} is damaged", self.what)))
    }

    /// Checks and removes the checksum at the block's end.
    pub fn checked(mut self) -> Result<Self, Corruption> {
        let stored = self.bytes.split_off(self.bytes.len().saturating_sub(CHECKSUM_LEN as usize));
        self.expect_checksum(&stored).map(|()| self)
    }

    pub fn expect_checksum(&self, stored: &[u8]) -> Result<(), Corruption> {
        if u64::from(lookup3(&self.bytes)) == little(stored) {
            return Ok(());
        }
        Err(Corruption::at(self.range.offset, format!("the checksum of {} is wrong", self.what)))
    }
}
