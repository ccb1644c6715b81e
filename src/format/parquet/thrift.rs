//! Reads Thrift's compact protocol, in which Parquet writes its footer and its page headers.

pub const MAX_DEPTH: usize = 64;
/// The codes of types. A boolean field has its value in its type, as 1 or 2.
pub const BYTE: u8 = 3;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub const STRUCT: u8 = 12;

/// A reader that holds the remaining bytes. Its methods return `None` if the bytes are invalid.
pub struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        let mut value = 0;
        let mut shift = 0u32;
        loop {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).wrapping_shl(shift);
            shift = shift.wrapping_add(7);
            if byte < 0x80 {
                return Some(value);
            }
        }
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
    }

    /// Reads a field's header, updates `id` and returns the field's type. Type 0 ends a struct.
    pub fn field(&mut self, id: &mut i64) -> Option<u8> {
        let byte = self.byte()?;
        if byte & 15 > 0 {
            *id = if byte < 16 { self.signed()? } else { id.wrapping_add(i64::from(byte >> 4)) };
        }
        Some(byte & 15)
    }

    /// Reads a list's header, and returns the list's length and the type of its elements.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let byte = self.byte()?;
        Some((if byte >> 4 == 15 { self.unsigned()? } else { (byte >> 4).into() }, byte & 15))
    }

    pub fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let len = match kind {
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => self.unsigned()? as usize,
            MAP => {
                let len = self.unsigned()?;
                let kinds = if len > 0 { self.byte()? } else { 0 };
                let mut skip = |kind: u8| self.skip(kind.max(3), depth.checked_sub(1)?);
                return (0..len).try_for_each(|_| skip(kinds >> 4).and_then(|()| skip(kinds & 15)));
            }
            LIST | SET => {
                let (len, kind) = self.list().filter(|(len, kind)| *len == 0 || *kind > 0)?;
                // In a list, a boolean takes a byte.
                return (0..len).try_for_each(|_| self.skip(kind.max(3), depth.checked_sub(1)?));
            }
            STRUCT => {
                while let kind @ 1.. = self.field(&mut 0)? {
                    self.skip(kind, depth.checked_sub(1)?)?;
                }
                0
            }
            _ => return None,
        };
        self.0.split_off(..len).map(drop)
    }
}
