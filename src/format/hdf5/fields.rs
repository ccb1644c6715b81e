//! Reads the little-endian fields of one of HDF5's structures, in turn.

use crate::format::source::little;

/// An address of all ones, at any width.
pub const UNDEFINED: u64 = u64::MAX;

/// The widths that a file's superblock sets.
#[derive(Clone, Copy)]
pub struct Widths {
    pub address: usize,
    pub length: usize,
}

/// Each method gives `None` if the structure ends too soon.
pub struct Fields<'a> {
    pub rest: &'a [u8],
    pub widths: Widths,
}

impl<'a> Fields<'a> {
    pub fn new(bytes: &'a [u8], widths: Widths) -> Self {
        Self { rest: bytes, widths }
    }

    pub fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..len as usize)
    }

    pub fn number(&mut self, width: usize) -> Option<u64> {
        self.take(width as u64).map(little)
    }

    pub fn address(&mut self) -> Option<u64> {
        let bytes = self.take(self.widths.address as u64)?;
        Some(if bytes.iter().all(|byte| *byte == 0xff) { UNDEFINED } else { little(bytes) })
    }

    pub fn length(&mut self) -> Option<u64> {
        self.number(self.widths.length)
    }

    /// Takes bytes that must have the given values.
    pub fn expect(&mut self, bytes: &[u8]) -> Option<()> {
        ensure(self.take(bytes.len() as u64)? == bytes)
    }

    /// Takes a name that ends with a zero, and the padding that makes its length a multiple of `alignment`.
    pub fn name(&mut self, alignment: u64) -> Option<&'a [u8]> {
        let len = self.rest.iter().position(|byte| *byte == 0)?;
        Some(&self.take((len as u64 + 1).next_multiple_of(alignment))?[..len])
    }
}

/// Lets a check end with `?`.
pub fn ensure(holds: bool) -> Option<()> {
    holds.then_some(())
}

/// The width of a field that holds numbers up to `max`.
pub fn width_for(max: u64) -> usize {
    max.max(1).ilog2() as usize / 8 + 1
}
