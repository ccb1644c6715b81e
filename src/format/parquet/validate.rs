//! Validates the start of a footer before the library reads it, because the library allocates memory for any count and
//! follows any nesting.

use super::thrift::{LIST, MAX_DEPTH, Thrift};

/// The ids of two fields of the footer, and of the field that counts a schema element's children.
const SCHEMA: i64 = 2;
const ROW_GROUPS: i64 = 4;
const CHILDREN: i64 = 5;
/// This is the one fault that a sound footer can have.
pub const TOO_DEEP: &str = "nests columns more than 64 deep";

impl Thrift<'_> {
    /// Consumes an element of the schema, and returns its number of children.
    fn children(&mut self) -> Option<u64> {
        let mut id = 0;
        let mut children = 0;
        while let kind @ 1.. = self.field(&mut id)? {
            if id == CHILDREN { children = self.signed()? as u64 } else { self.skip(kind, MAX_DEPTH)? }
        }
        Some(children)
    }
}

/// How many of a footer's first bytes hold its schema.
pub fn schema_end(footer: &[u8]) -> Option<usize> {
    let mut thrift = Thrift(footer);
    let mut id = 0;
    while id != SCHEMA {
        let kind = thrift.field(&mut id)?;
        thrift.skip(kind, MAX_DEPTH)?;
    }
    Some(footer.len() - thrift.0.len())
}

/// Describes a fault, in words that follow "its footer". `sound_schema` is the [`schema_end`] of a schema that an
/// earlier call has accepted. That schema is not walked again, since a real reader does not pay for this check.
pub fn fault_in(footer: &[u8], sound_schema: Option<usize>) -> Option<&'static str> {
    let mut thrift = Thrift(&footer[sound_schema.unwrap_or(0)..]);
    let mut id = if sound_schema.is_some() { SCHEMA } else { 0 };
    while let kind @ 1.. = thrift.field(&mut id)? {
        match id {
            SCHEMA => {
                // The children that each open group still waits for.
                let (len, _) = thrift.list()?;
                let mut open = Vec::<u64>::new();
                for _ in 0..len {
                    open.last_mut().into_iter().for_each(|left| *left -= 1);
                    open.push(thrift.children()?);
                    if open.last() > Some(&len.min(footer.len() as u64)) {
                        return Some("gives a column more children than there are columns");
                    }
                    if open.len() > MAX_DEPTH {
                        return Some(TOO_DEEP);
                    }
                    while open.pop_if(|left| *left == 0).is_some() {}
                }
            }
            ROW_GROUPS => {
                return (thrift.list()?.0 > footer.len() as u64).then_some("claims more row groups than it has bytes");
            }
            _ => thrift.skip(kind, MAX_DEPTH)?,
        }
    }
    None
}

/// An offset index starts with the list of its pages.
pub fn claims_too_many_pages(index: &[u8]) -> bool {
    let mut thrift = Thrift(index);
    thrift.field(&mut 0) == Some(LIST) && thrift.list().is_some_and(|(pages, _)| pages > index.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::{fault_in, schema_end};

    /// A footer of version 1, with a schema of `elements`, no rows, and the given start of the list of row groups.
    fn footer(elements: &[&[u8]], groups: &[u8]) -> Vec<u8> {
        [b"\x15\x02\x19\xfc", &[elements.len() as u8][..], &elements.concat(), b"\x16\x00\x19", groups].concat()
    }

    #[test]
    fn counts_and_nesting_that_cannot_be_are_named() {
        let parent: &[u8] = b"\x48\x01p\x15\x02\x00";
        let leaf: &[u8] = b"\x15\x02\x38\x01x\x00";
        let fault = |elements: &[&[u8]], groups: &[u8]| fault_in(&footer(elements, groups), None);
        assert_eq!(fault(&[parent, parent, leaf], b"\x1c"), None);
        assert!(fault(&[b"\x48\x01p\x15\xfe\xff\xff\xff\x0f\x00", leaf], b"\x1c").unwrap().contains("children"));
        assert!(fault(&[parent; 100], b"\x1c").unwrap().contains("deep"));

        let too_many_groups = footer(&[parent, leaf], b"\xfc\xff\xff\xff\xff\x07");
        assert_eq!(schema_end(&too_many_groups), Some(5 + parent.len() + leaf.len()));
        for sound_schema in [None, schema_end(&too_many_groups)] {
            assert!(fault_in(&too_many_groups, sound_schema).unwrap().contains("row groups"));
        }
    }
}
