//! Validates a footer or a page header against the format's Thrift definition.
//!
//! The library reads each field as the type that it expects, whatever type the bytes name. Other readers refuse that.

use super::thrift::{BINARY, BYTE, I32, I64, LIST, MAX_DEPTH, STRUCT, Thrift};
use Presence::{Optional, Required};
use Type::{Bool, List, Plain, Struct};

enum Type {
    Bool,
    Plain(u8),
    List(&'static Type),
    Struct(&'static [Field]),
}

#[derive(PartialEq)]
enum Presence {
    Required,
    Optional,
}

/// A field's id, and what it must be. Fields that are not listed may be anything.
type Field = (i64, Presence, Type);

const INT: Type = Plain(I32);
const LONG: Type = Plain(I64);
const TEXT: Type = Plain(BINARY);

const UNIT: Type = Struct(&[(1, Required, Bool), (2, Required, Struct(&[]))]);
/// A logical type without parameters.
const EMPTY: Type = Struct(&[]);
const LOGICAL_TYPE: Type = Struct(&[
    (1, Optional, EMPTY),
    (2, Optional, EMPTY),
    (3, Optional, EMPTY),
    (4, Optional, EMPTY),
    (5, Optional, Struct(&[(1, Required, INT), (2, Required, INT)])),
    (6, Optional, EMPTY),
    (7, Optional, UNIT),
    (8, Optional, UNIT),
    (10, Optional, Struct(&[(1, Required, Plain(BYTE)), (2, Required, Bool)])),
    (11, Optional, EMPTY),
    (12, Optional, EMPTY),
    (13, Optional, EMPTY),
    (14, Optional, EMPTY),
    (15, Optional, EMPTY),
    (16, Optional, EMPTY),
    (17, Optional, EMPTY),
    (18, Optional, EMPTY),
]);
const SCHEMA_ELEMENT: Type = Struct(&[
    (1, Optional, INT),
    (2, Optional, INT),
    (3, Optional, INT),
    (4, Required, TEXT),
    (5, Optional, INT),
    (6, Optional, INT),
    (10, Optional, LOGICAL_TYPE),
]);
const KEY_VALUE: Type = Struct(&[(1, Required, TEXT)]);
const ENCODING_STATS: Type = Struct(&[(1, Required, INT), (2, Required, INT), (3, Required, INT)]);
const COLUMN_METADATA: Type = Struct(&[
    (1, Required, INT),
    (2, Required, List(&INT)),
    (3, Required, List(&TEXT)),
    (4, Required, INT),
    (5, Required, LONG),
    (6, Required, LONG),
    (7, Required, LONG),
    (8, Optional, List(&KEY_VALUE)),
    (9, Required, LONG),
    (11, Optional, LONG),
    (13, Optional, List(&ENCODING_STATS)),
    (16, Optional, Struct(&[(2, Optional, List(&LONG)), (3, Optional, List(&LONG))])),
]);
const COLUMN_CHUNK: Type = Struct(&[(2, Required, LONG), (3, Required, COLUMN_METADATA)]);
const SORTING_COLUMN: Type = Struct(&[(1, Required, INT), (2, Required, Bool), (3, Required, Bool)]);
const ROW_GROUP: Type = Struct(&[
    (1, Required, List(&COLUMN_CHUNK)),
    (2, Required, LONG),
    (3, Required, LONG),
    (4, Optional, List(&SORTING_COLUMN)),
]);
const FOOTER: Type = Struct(&[
    (1, Required, INT),
    (2, Required, List(&SCHEMA_ELEMENT)),
    (3, Required, LONG),
    (4, Required, List(&ROW_GROUP)),
    (5, Optional, List(&KEY_VALUE)),
    (7, Optional, List(&Struct(&[]))),
]);

const DATA_PAGE: Type = Struct(&[(1, Required, INT), (2, Required, INT), (3, Required, INT), (4, Required, INT)]);
const DICTIONARY_PAGE: Type = Struct(&[(1, Required, INT), (2, Required, INT), (3, Optional, Bool)]);
const DATA_PAGE_V2: Type = Struct(&[
    (1, Required, INT),
    (2, Required, INT),
    (3, Required, INT),
    (4, Required, INT),
    (5, Required, INT),
    (6, Required, INT),
    (7, Optional, Bool),
]);
const PAGE_HEADER: Type = Struct(&[
    (1, Required, INT),
    (2, Required, INT),
    (3, Required, INT),
    (4, Optional, INT),
    (5, Optional, DATA_PAGE),
    (7, Optional, DICTIONARY_PAGE),
    (8, Optional, DATA_PAGE_V2),
]);

impl Type {
    fn has_code(&self, code: u8) -> bool {
        match self {
            Bool => matches!(code, 1 | 2),
            Plain(expected) => code == *expected,
            List(_) => code == LIST,
            Struct(_) => code == STRUCT,
        }
    }

    /// Consumes one value. For each 32-bit field, `visit` gets the ids of the field's parent and of the field, and the
    /// value.
    fn pass(&self, thrift: &mut Thrift, parent: i64, visit: &mut impl FnMut([i64; 2], i64)) -> Option<()> {
        match self {
            Bool => Some(()),
            Plain(code) => thrift.skip(*code, 0),
            List(item) => {
                let (len, code) = thrift.list().filter(|(_, code)| *code <= STRUCT)?;
                // Writers differ in the type that they name for integers, and for the items of an empty list.
                let is_typed = len == 0 || item.has_code(code) || matches!((item, code), (Plain(I32 | I64), 4..=6));
                (0..len).try_for_each(|_| item.pass(thrift, parent, visit)).filter(|()| is_typed)
            }
            Struct(fields) => {
                let mut missing =
                    fields.iter().filter(|field| field.1 == Required).fold(0, |set, field| set | 1 << field.0);
                let mut id = 0;
                while let code @ 1.. = thrift.field(&mut id)? {
                    match fields.iter().find(|field| field.0 == id) {
                        None => thrift.skip(code, MAX_DEPTH)?,
                        Some((.., expected)) if !expected.has_code(code) => return None,
                        Some((.., Plain(I32))) => visit([parent, id], thrift.signed()?),
                        Some((.., expected)) => expected.pass(thrift, id, visit)?,
                    }
                    missing &= !1u32.checked_shl(id as u32).unwrap_or(0);
                }
                (missing == 0).then_some(())
            }
        }
    }
}

pub fn is_footer(bytes: &[u8]) -> bool {
    FOOTER.pass(&mut Thrift(bytes), 0, &mut |_, _| {}).is_some()
}

/// What a page's header says.
#[derive(Default)]
pub struct PageHeader {
    pub uncompressed_len: usize,
    pub stored_len: usize,
    /// The number of values, including nulls. It is 0 unless the page holds data.
    pub values: u64,
    /// A page of version 2 starts with this many bytes of levels, which are not compressed.
    pub levels_len: usize,
}

/// Takes a header off the front of `bytes`, if it is sound.
pub fn page_header(bytes: &mut &[u8]) -> Option<PageHeader> {
    let mut thrift = Thrift(bytes);
    let mut header = PageHeader::default();
    let mut page_type = 0;
    let mut detail = 0;
    let mut is_invalid = false;
    PAGE_HEADER.pass(&mut thrift, 0, &mut |field, value| {
        match field {
            [0, 1] => page_type = value,
            [0, 2] => header.uncompressed_len = value as usize,
            [0, 3] => header.stored_len = value as usize,
            [5 | 8, 1] => header.values = value as u64,
            [8, 5 | 6] => header.levels_len = header.levels_len.saturating_add(value as usize),
            _ => {}
        }
        detail = detail.max(field[0]);
        // Only the checksum may be negative, and a dictionary has one of the two plain encodings.
        is_invalid |= (value < 0 && field != [0, 4]) || (field == [7, 2] && !matches!(value, 0 | 2));
    })?;
    *bytes = thrift.0;
    // Each type of page has its details in a field of its own.
    (!is_invalid && matches!((page_type, detail), (0, 5) | (1, 0) | (2, 7) | (3, 8))).then_some(header)
}
