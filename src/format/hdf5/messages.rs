//! Checks the messages of an object header of version 1, each by itself and against one another.

use super::fields::{Fields, UNDEFINED, ensure};

const DATASPACE: u64 = 1;
const LINK_INFO: u64 = 2;
const DATATYPE: u64 = 3;
const OLD_FILL_VALUE: u64 = 4;
const FILL_VALUE: u64 = 5;
const LAYOUT: u64 = 8;
const FILTERS: u64 = 11;
const ATTRIBUTE: u64 = 12;
const CONTINUATION: u64 = 16;
const SYMBOL_TABLE: u64 = 17;
const MAX_KNOWN_TYPE: u64 = 24;
const MAX_RANK: u64 = 32;
/// The class of a type that is a record.
const COMPOUND: u8 = 6;

/// The flags of a message.
const SHARED: u64 = 2;
const NEVER_SHARED: u64 = 4;
const MUST_KNOW_TO_WRITE: u64 = 8;
const MARK_IF_UNKNOWN: u64 = 0x10;
const WAS_UNKNOWN: u64 = 0x20;
const SHAREABLE: u64 = 0x40;
const MUST_KNOW: u64 = 0x80;

pub enum Storage {
    Contiguous {
        address: u64,
        len: u64,
    },
    /// The last axis of the chunk's shape is the width of an element.
    Chunked {
        tree: u64,
        shape: Vec<u64>,
    },
}

/// What the messages of one object say.
#[derive(Default)]
pub struct Messages {
    /// The address and the length of each further block of messages.
    pub continuations: Vec<(u64, u64)>,
    /// The addresses of a group's B-tree and of its heap of names.
    pub symbol_table: Option<(u64, u64)>,
    pub storage: Option<Storage>,
    /// The known types that were met, as a set of bits.
    types: u32,
    shape: Option<Vec<u64>>,
    width: Option<u64>,
    fill_len: u64,
}

impl Messages {
    /// `body` is the message without its header. Gives `None` if it is damaged.
    pub fn read(&mut self, kind: u64, flags: u64, mut body: Fields) -> Option<()> {
        let has = |flag: u64| flags & flag != 0;
        ensure(!(has(SHARED) && has(NEVER_SHARED)))?;
        ensure(!has(WAS_UNKNOWN) || (has(MARK_IF_UNKNOWN) && !has(MUST_KNOW_TO_WRITE)))?;
        if kind > MAX_KNOWN_TYPE {
            return ensure(!has(MUST_KNOW));
        }
        self.types |= 1 << kind;
        if has(SHARED | SHAREABLE) {
            ensure(matches!(kind, DATASPACE | DATATYPE | OLD_FILL_VALUE | FILL_VALUE | FILTERS | ATTRIBUTE))?;
        }
        match kind {
            _ if has(SHARED) => ensure(matches!(body.number(1)?, 1..=3))?,
            DATASPACE => self.shape = dataspace(body)?,
            DATATYPE => self.width = Some(datatype(&mut body, 0)?.0),
            OLD_FILL_VALUE => _ = body.number(4).and_then(|len| body.take(len))?,
            FILL_VALUE => self.fill_len = fill_len(body)?,
            LAYOUT => self.storage = layout(body)?,
            FILTERS => filters(body)?,
            CONTINUATION => self.continuations.push((body.address()?, body.length()?)),
            SYMBOL_TABLE => self.symbol_table = Some((body.address()?, body.address()?)),
            _ => {}
        }
        Some(())
    }

    pub fn has_filters(&self) -> bool {
        self.has(FILTERS)
    }

    fn has(&self, kind: u64) -> bool {
        self.types >> kind & 1 == 1
    }

    /// Whether the messages together describe a valid group, dataset or named type.
    pub fn agree(&self) -> bool {
        if !self.has(LAYOUT) && !self.has(DATASPACE) {
            return self.has(SYMBOL_TABLE) || self.has(LINK_INFO) || self.has(DATATYPE);
        }
        if !(self.has(LAYOUT) && self.has(DATASPACE) && self.has(DATATYPE)) || self.has(SYMBOL_TABLE) {
            return false;
        }
        let (Some(shape), Some(width)) = (&self.shape, self.width) else { return true };
        let storage_fits = match &self.storage {
            Some(Storage::Contiguous { address, len }) => {
                *address == UNDEFINED || shape.iter().try_fold(width, |len, axis| len.checked_mul(*axis)) == Some(*len)
            }
            Some(Storage::Chunked { shape: chunk, .. }) => {
                chunk.len() == shape.len() + 1 && chunk[shape.len()] == width
            }
            None => true,
        };
        storage_fits && (self.fill_len == 0 || self.fill_len == width)
    }
}

/// The shape, unless the dataspace is null.
fn dataspace(mut body: Fields) -> Option<Option<Vec<u64>>> {
    let [version, rank, _flags, class] = *body.take(4)? else { return None };
    ensure(matches!((version, class), (1, _) | (2, 0..=2)) && u64::from(rank) <= MAX_RANK)?;
    if version == 1 {
        body.take(4)?;
    }
    let shape = (0..rank).map(|_| body.length()).collect::<Option<_>>()?;
    Some(if (version, class) == (2, 2) { None } else { Some(shape) })
}

/// Returns the width of an element, and whether the whole type was parsed. Only numbers and records of numbers are
/// parsed in full.
fn datatype(body: &mut Fields, depth: u64) -> Option<(u64, bool)> {
    let [head, low_bits, sign_bit, _] = *body.take(4)? else { return None };
    let version = head >> 4;
    let class = head & 15;
    let width = body.number(4)?;
    ensure(matches!(version, 1..=5) && class <= 11 && width > 0)?;
    if matches!(class, 0 | 1 | 4) {
        let offset = body.number(2)?;
        let precision = body.number(2)?;
        ensure(precision > 0 && offset + precision <= 8 * width)?;
    }
    if class == 1 {
        let [exponent, exponent_bits, mantissa, mantissa_bits] = *body.take(4)? else { return None };
        let fits = |start: u8, bits: u8| bits > 0 && u64::from(start) + u64::from(bits) <= 8 * width;
        ensure(fits(sign_bit, 1) && fits(exponent, exponent_bits) && fits(mantissa, mantissa_bits))?;
        body.take(4)?;
    }
    if class != COMPOUND || version > 2 || depth == MAX_RANK {
        return Some((width, matches!(class, 0 | 1 | 3 | 4)));
    }
    for _ in 0..u16::from_le_bytes([low_bits, sign_bit]) {
        let name_len = body.rest.iter().position(|byte| *byte == 0).filter(|len| *len > 0)? as u64;
        body.take((name_len + 1).next_multiple_of(8))?;
        let offset = body.number(4)?;
        // In version 1, a member may be an array of up to four axes.
        ensure(version > 1 || body.take(28)?[0] <= 4)?;
        let (member_width, is_read) = datatype(body, depth + 1)?;
        ensure(offset + member_width <= width)?;
        if !is_read {
            return Some((width, false));
        }
    }
    Some((width, true))
}

fn fill_len(mut body: Fields) -> Option<u64> {
    let is_defined = match body.number(1)? {
        1 | 2 => body.take(3)?[2] != 0,
        3 => body.number(1).filter(|flags| *flags < 0x40)? & 0x20 != 0,
        _ => return None,
    };
    // A length of -1 also says that there is no value.
    let len = if is_defined { body.number(4)? } else { 0 };
    if len == u64::from(u32::MAX) { Some(0) } else { body.take(len).map(|_| len) }
}

fn layout(mut body: Fields) -> Option<Option<Storage>> {
    Some(match (body.number(1)?, body.number(1)?) {
        (3..=5, 1) => Some(Storage::Contiguous { address: body.address()?, len: body.length()? }),
        (3, 2) => {
            let axes = body.number(1)?;
            let tree = body.address()?;
            let shape = (0..axes).map(|_| body.number(4).filter(|len| *len > 0)).collect::<Option<_>>()?;
            Some(Storage::Chunked { tree, shape })
        }
        (1 | 2, _) | (3, 0) | (4 | 5, 0..=3) => None,
        _ => return None,
    })
}

fn filters(mut body: Fields) -> Option<()> {
    const DEFLATE: u64 = 1;
    const SHUFFLE: u64 = 2;
    let version = body.number(1)?;
    let count = body.number(1)?;
    ensure(matches!(version, 1 | 2) && count <= 32)?;
    if version == 2 {
        return Some(());
    }
    body.take(6)?;
    for _ in 0..count {
        let id = body.number(2)?;
        let name_len = body.number(2)?;
        let _flags = body.number(2)?;
        let values = body.number(2)?;
        ensure(name_len.is_multiple_of(8))?;
        body.take(name_len).filter(|name| name.is_empty() || name.contains(&0))?;
        let settings: Vec<u64> = (0..values).map(|_| body.number(4)).collect::<Option<_>>()?;
        body.take(4 * (values % 2))?;
        ensure(matches!((id, &settings[..]), (DEFLATE, [0..=9]) | (SHUFFLE, [1..=u64::MAX]) | (3.., _)))?;
    }
    Some(())
}
