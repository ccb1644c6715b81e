//! Memory for one request.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// An anonymous mapping. It is aligned for direct I/O, and its address stays the same when the `Buffer` moves.
pub struct Buffer(Box<MmapMut>);

impl Buffer {
    pub fn new(len: usize) -> io::Result<Self> {
        // Untouched pages cost nothing, and room to spare saves growing for a slightly larger request.
        Ok(Self(Box::new(MmapMut::map_anon(len.next_power_of_two().max(4096))?)))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
