//! Reads the chunks and records of a log. A damaged or unfinished part is passed over.

use std::mem::offset_of;

use super::layout::{BLOCK_BYTES, Chunk, Control, MAGIC, Record};

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

/// Reads a field of a `#[repr(C)]` type from the type's bytes.
macro_rules! get {
    ($bytes:expr, $type:ty, $field:ident as $number:ty) => {
        <$number>::from_ne_bytes(field($bytes, offset_of!($type, $field)))
    };
}

pub struct Log<'a>(pub &'a [u8]);

impl<'a> Log<'a> {
    pub fn state(&self) -> u32 {
        get!(self.0, Control, state as u32)
    }

    pub fn dropped(&self) -> u32 {
        get!(self.0, Control, dropped as u32)
    }

    pub fn clock_origin(&self) -> u64 {
        get!(self.0, Control, clock_origin as u64)
    }

    /// Each chunk's header, with the bytes of its records.
    pub fn chunks(&self) -> impl Iterator<Item = (Chunk, &'a [u8])> + use<'a> {
        let log = self.0;
        (0..log.len()).step_by(BLOCK_BYTES as usize).skip(1).filter_map(move |start| {
            let bytes = &log[start..];
            let header = Chunk {
                magic: get!(bytes, Chunk, magic as u64),
                used: get!(bytes, Chunk, used as u64),
                pid: get!(bytes, Chunk, pid as u64),
                tid: get!(bytes, Chunk, tid as u64),
                process_start: get!(bytes, Chunk, process_start as u64),
                bytes_seen: get!(bytes, Chunk, bytes_seen as u64),
                network_bytes: get!(bytes, Chunk, network_bytes as u64),
                ..Chunk::default()
            };
            (header.magic == MAGIC).then_some((header, bytes.get(size_of::<Chunk>()..header.used as usize)?))
        })
    }

    /// Each record with its text and the header of its chunk. Only one thread's records are in order.
    pub fn records(&self) -> impl Iterator<Item = (Chunk, Record, &'a [u8])> + use<'a> {
        self.chunks().flat_map(|(chunk, mut rest)| {
            std::iter::from_fn(move || {
                let (bytes, after) = rest.split_at_checked(size_of::<Record>())?;
                let record = Record {
                    kind: get!(bytes, Record, kind as u16),
                    text_bytes: get!(bytes, Record, text_bytes as u16),
                    number: get!(bytes, Record, number as u32),
                    start: get!(bytes, Record, start as u64),
                    end: get!(bytes, Record, end as u64),
                    key: get!(bytes, Record, key as u64),
                    offset: get!(bytes, Record, offset as u64),
                    bytes: get!(bytes, Record, bytes as u64),
                };
                let length = usize::from(record.text_bytes);
                rest = after.get(length.next_multiple_of(8)..)?;
                Some((chunk, record, &after[..length]))
            })
        })
    }
}
