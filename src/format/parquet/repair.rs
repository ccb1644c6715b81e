//! Overwrites the parts of a footer that PyArrow accepts, the library refuses, and wlrun does not use.

use std::ops::Range;

use super::thrift::{BINARY, I32, LIST, MAX_DEPTH, STRUCT, Thrift};

/// The ids of three fields of the footer.
const ROW_GROUPS: i64 = 4;
const KEY_VALUES: i64 = 5;
const CREATED_BY: i64 = 6;
/// The ids of a row group's columns, of a column's metadata, and of a field in that metadata.
const COLUMNS: i64 = 1;
const METADATA: i64 = 3;
const BLOOM_FILTER_LENGTH: i64 = 15;

/// Returns whether `footer` needed a repair. Its length stays the same.
pub fn repair(footer: &mut [u8]) -> bool {
    let mut faults = Faults { footer, binary_texts: Vec::new(), foreign_fields: Vec::new() };
    if faults.find().is_none() {
        return false;
    }
    let Faults { binary_texts, foreign_fields, .. } = faults;
    binary_texts.iter().for_each(|text| footer[text.clone()].fill(b'?'));
    // The high half of a field's header is the step from the previous id. The largest step gives an id that is skipped.
    foreign_fields.iter().for_each(|header| footer[*header] |= 0xf0);
    !binary_texts.is_empty() || !foreign_fields.is_empty()
}

struct Faults<'a> {
    footer: &'a [u8],
    /// The metadata that is not UTF-8.
    binary_texts: Vec<Range<usize>>,
    /// The offsets of the headers of fields that a writer added under an id which Parquet later gave another type.
    foreign_fields: Vec<usize>,
}

/// Consumes a struct. `visit` gets each field's id and type, and must consume its value.
fn each_field(thrift: &mut Thrift, mut visit: impl FnMut(&mut Thrift, i64, u8) -> Option<()>) -> Option<()> {
    let mut id = 0;
    while let kind @ 1.. = thrift.field(&mut id)? {
        visit(thrift, id, kind)?;
    }
    Some(())
}

/// Consumes a list of structs, and visits the fields of each struct.
fn each_field_in_list(thrift: &mut Thrift, mut visit: impl FnMut(&mut Thrift, i64, u8) -> Option<()>) -> Option<()> {
    (0..thrift.list()?.0).try_for_each(|_| each_field(thrift, &mut visit))
}

impl Faults<'_> {
    fn offset(&self, thrift: &Thrift) -> usize {
        self.footer.len() - thrift.0.len()
    }

    fn find(&mut self) -> Option<()> {
        each_field(&mut Thrift(self.footer), |thrift, id, kind| match (id, kind) {
            (ROW_GROUPS, LIST) => each_field_in_list(thrift, |thrift, id, kind| match (id, kind) {
                (COLUMNS, LIST) => self.columns(thrift),
                _ => thrift.skip(kind, MAX_DEPTH),
            }),
            (KEY_VALUES, LIST) => each_field_in_list(thrift, |thrift, _, kind| self.text(thrift, kind)),
            (CREATED_BY, _) => self.text(thrift, kind),
            _ => thrift.skip(kind, MAX_DEPTH),
        })
    }

    fn text(&mut self, thrift: &mut Thrift, kind: u8) -> Option<()> {
        if kind != BINARY {
            return thrift.skip(kind, MAX_DEPTH);
        }
        let len = thrift.unsigned()? as usize;
        let start = self.offset(thrift);
        if str::from_utf8(thrift.0.split_off(..len)?).is_err() {
            self.binary_texts.push(start..start + len);
        }
        Some(())
    }

    fn columns(&mut self, thrift: &mut Thrift) -> Option<()> {
        each_field_in_list(thrift, |thrift, id, kind| {
            if (id, kind) != (METADATA, STRUCT) {
                return thrift.skip(kind, MAX_DEPTH);
            }
            let mut header = self.offset(thrift);
            each_field(thrift, |thrift, id, kind| {
                // Dremio stores a list under this id.
                if id == BLOOM_FILTER_LENGTH && kind != I32 && (0x10..0xf0).contains(&self.footer[header]) {
                    self.foreign_fields.push(header);
                }
                thrift.skip(kind, MAX_DEPTH)?;
                header = self.offset(thrift);
                Some(())
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::repair;

    #[test]
    fn a_list_in_place_of_a_bloom_filters_length_gets_an_unknown_id() {
        // One row group has one column, whose metadata has field 13, and then field 15 with this header and value.
        let footer = |field: &[u8]| [b"\x49\x1c\x19\x1c\x3c\xd9\x0c", field, b"\0\0\0\0"].concat();
        let mut foreign = footer(b"\x29\x0c");
        assert!(repair(&mut foreign));
        assert_eq!(foreign, footer(b"\xf9\x0c"));
        assert!(!repair(&mut foreign));
        assert!(!repair(&mut footer(b"\x25\x02")));
    }
}
