//! Parses the type of a dataset's elements.

use super::fields::{Fields, Widths, ensure, width_for};
use crate::lang::spec::Element;

const MAX_NESTING: u64 = 64;
const MAX_RANK: u64 = 32;
/// wlrun locates at most this many values of variable length in one row.
pub const MAX_SEQUENCES: u64 = 4096;

/// The classes of types.
const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const TIME: u8 = 2;
const STRING: u8 = 3;
const BIT_FIELD: u8 = 4;
const OPAQUE: u8 = 5;
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const ENUM: u8 = 8;
const VARIABLE_LENGTH: u8 = 9;
const ARRAY: u8 = 10;
const COMPLEX: u8 = 11;

#[derive(Default)]
pub struct Datatype {
    /// The bytes that an element takes in the dataset itself.
    pub width: u64,
    /// The same type in the language, if the language has it.
    pub element: Option<Element>,
    /// The values of variable length in an element. The list stops once it is longer than `MAX_SEQUENCES`.
    pub sequences: Vec<Sequence>,
    /// Whether a value of variable length holds further such values.
    pub has_nested_sequences: bool,
    /// Whether the type has a number that leaves most of its bits unused.
    pub has_mostly_unused_bits: bool,
}

/// A string or a list of variable length. The element holds only its descriptor, which points into the global heap.
#[derive(Clone, Copy)]
pub struct Sequence {
    /// The offset of the descriptor in the element.
    pub offset: u64,
    pub item_width: u64,
}

impl Sequence {
    /// A descriptor has the number of items, the address of a collection, and an object's number in the collection.
    pub fn descriptor_len(widths: Widths) -> u64 {
        8 + widths.address as u64
    }
}

impl Datatype {
    pub fn parse(mut fields: Fields) -> Option<Self> {
        Self::parse_nested(&mut fields, 0)
    }

    fn parse_nested(fields: &mut Fields, depth: u64) -> Option<Self> {
        let [head, low_bits, high_bits, _] = *fields.take(4)? else { return None };
        let version = head >> 4;
        let width = fields.number(4)?;
        ensure(matches!(version, 1..=5) && width > 0 && depth < MAX_NESTING)?;
        let member_count = u64::from(u16::from_le_bytes([low_bits, high_bits]));
        let name_alignment = if version < 3 { 8 } else { 1 };
        let mut datatype = Self { width, ..Self::default() };
        match head & 15 {
            INTEGER => {
                datatype.read_precision(fields)?;
                datatype.element = integer(width, low_bits & 8 != 0);
            }
            FLOAT => {
                datatype.read_precision(fields)?;
                datatype.element = float(fields, width, high_bits)?;
            }
            TIME => _ = fields.take(2)?,
            STRING | REFERENCE => {}
            BIT_FIELD => datatype.read_precision(fields)?,
            OPAQUE => _ = fields.take(low_bits.into())?,
            COMPOUND => {
                for _ in 0..member_count {
                    ensure(!fields.name(name_alignment)?.is_empty())?;
                    let offset = fields.number(if version < 3 { 4 } else { width_for(width) })?;
                    let count = if version == 1 { member_elements(fields)? } else { 1 };
                    datatype.include(&Self::parse_nested(fields, depth + 1)?, offset, count)?;
                }
            }
            ENUM => {
                let base = Self::parse_nested(fields, depth + 1).filter(|base| base.width == width)?;
                (0..member_count).try_for_each(|_| fields.name(name_alignment).map(drop))?;
                fields.take(member_count * width)?;
                datatype.element = base.element;
            }
            VARIABLE_LENGTH => {
                let item = Self::parse_nested(fields, depth + 1)?;

                datatype.width = Sequence::descriptor_len(fields.widths);
                datatype.sequences.push(Sequence { offset: 0, item_width: item.width });
                datatype.has_nested_sequences = !item.sequences.is_empty();
            }
            ARRAY => {
                let rank = fields.number(1).filter(|rank| *rank <= MAX_RANK)?;
                fields.take(if version < 3 { 3 } else { 0 })?;
                let count = (0..rank).try_fold(1u64, |count, _| count.checked_mul(fields.number(4)?))?;
                fields.take(if version < 3 { 4 * rank } else { 0 })?;
                datatype.include(&Self::parse_nested(fields, depth + 1)?, 0, count)?;
            }
            COMPLEX => datatype.include(&Self::parse_nested(fields, depth + 1)?, 0, 2)?,
            _ => return None,
        }
        Some(datatype)
    }

    fn read_precision(&mut self, fields: &mut Fields) -> Option<()> {
        let offset = fields.number(2)?;
        let precision = fields.number(2)?;
        self.has_mostly_unused_bits = self.width > 1 && 8 * self.width > 2 * (offset + precision);
        ensure(precision > 0 && offset + precision <= 8 * self.width)
    }

    /// Adds `count` elements of an inner type, which lie back to back from `offset` on.
    fn include(&mut self, inner: &Self, offset: u64, count: u64) -> Option<()> {
        ensure(count.checked_mul(inner.width)?.checked_add(offset)? <= self.width)?;
        self.has_nested_sequences |= inner.has_nested_sequences;
        self.has_mostly_unused_bits |= inner.has_mostly_unused_bits;
        let room = MAX_SEQUENCES as usize + 1 - self.sequences.len();
        self.sequences.extend(
            inner.sequences_in(count).take(room).map(|inner| Sequence { offset: offset + inner.offset, ..inner }),
        );
        Some(())
    }

    /// The values of variable length in `count` elements that lie back to back.
    pub fn sequences_in(&self, count: u64) -> impl Iterator<Item = Sequence> {
        let count = if self.sequences.is_empty() { 0 } else { count };
        (0..count).flat_map(move |index| {
            self.sequences
                .iter()
                .map(move |sequence| Sequence { offset: index * self.width + sequence.offset, ..*sequence })
        })
    }
}

fn integer(width: u64, is_signed: bool) -> Option<Element> {
    Some(match (width, is_signed) {
        (1, true) => Element::Int8,
        (2, true) => Element::Int16,
        (4, true) => Element::Int32,
        (8, true) => Element::Int64,
        (1, false) => Element::Uint8,
        (2, false) => Element::Uint16,
        (4, false) => Element::Uint32,
        (8, false) => Element::Uint64,
        _ => return None,
    })
}

/// The outer `None` means damage, and the inner `None` a float that the language lacks.
fn float(fields: &mut Fields, width: u64, sign_bit: u8) -> Option<Option<Element>> {
    let [exponent, exponent_bits, mantissa, mantissa_bits] = *fields.take(4)? else { return None };
    let fits = |start: u8, bits: u8| bits > 0 && u64::from(start) + u64::from(bits) <= 8 * width;
    ensure(fits(sign_bit, 1) && fits(exponent, exponent_bits) && fits(mantissa, mantissa_bits))?;
    let _bias = fields.take(4)?;
    Some(match (width, exponent_bits) {
        (2, 5) => Some(Element::Float16),
        (2, 8) => Some(Element::Bfloat16),
        (4, 8) => Some(Element::Float32),
        (8, 11) => Some(Element::Float64),
        _ => None,
    })
}

/// In version 1, a member of a compound may be an array of up to four axes. Returns the number of its elements.
fn member_elements(fields: &mut Fields) -> Option<u64> {
    let rank = u64::from(fields.take(12)?[0]);
    let mut axes = Fields::new(fields.take(16)?, fields.widths);
    (0..rank).try_fold(1u64, |count, _| count.checked_mul(axes.number(4)?))
}
