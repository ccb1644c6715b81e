//! Finds values of variable length in the global heap, which consists of collections of numbered objects.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::fields::{Fields, ensure};
use super::file::File;
use crate::format::Corruption;

const WHAT: &str = "a collection of variable-length values";
/// Objects' headers are read in pieces of this size, so that the values of large objects are passed over.
const PIECE_LEN: u64 = 4096;
/// The object with this number is the collection's free space.
const FREE_SPACE: u64 = 0;

/// The collections that have been read, by their address. Each has its objects in the order of their numbers.
#[derive(Default)]
pub struct GlobalHeap(HashMap<u64, Vec<HeapObject>>);

struct HeapObject {
    number: u64,
    address: u64,
    len: u64,
}

/// Where a value lies in the file.
#[derive(Clone, Copy, Default)]
pub struct Value {
    pub offset: u64,
    pub len: u64,
}

impl GlobalHeap {
    /// Follows a descriptor, whose items have `item_width` bytes each. A value that was never written is empty.
    pub fn find(&mut self, file: &File, mut descriptor: Fields, item_width: u64) -> Result<Value, Corruption> {
        let mut parse = || Some((descriptor.number(4)?, descriptor.address()?, descriptor.number(4)?));
        let (count, collection, number) = parse().expect("the type has room for the descriptor");
        if collection == 0 {
            return Ok(Value::default());
        }
        let objects = match self.0.entry(collection) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(read_collection(file, collection)?),
        };
        match objects.binary_search_by_key(&number, |object| object.number).map(|found| &objects[found]) {
            Ok(object) if object.len == count * item_width => {
                Ok(Value { offset: file.base + object.address, len: object.len })
            }
            _ => {
                Err(Corruption::at(file.base + collection, format!("{WHAT} lacks the value that a dataset points to")))
            }
        }
    }
}

fn read_collection(file: &File, address: u64) -> Result<Vec<HeapObject>, Corruption> {
    // The collection's header and an object's header have the same length.
    let header_len = (8 + file.length_len()).next_multiple_of(8);
    let mut piece = file.read_up_to(WHAT, address, PIECE_LEN)?;
    let len = piece.parse(|mut fields| ensure(fields.take(8)?.starts_with(b"GCOL\x01")).and(fields.length()))?;
    file.offset_of(WHAT, address, len)?;
    let end = address + len;
    let mut piece_start = address;
    let mut next = address + header_len;
    let mut objects = Vec::new();
    while next + header_len <= end {
        if next + header_len > piece_start + piece.range.len {
            piece = file.read_up_to(WHAT, next, PIECE_LEN)?;
            piece_start = next;
        }
        let (number, len) = piece.parse(|mut fields| {
            fields.take(next - piece_start)?;
            let number = fields.number(2)?;
            fields.take(6)?;
            // The length of the free space includes its header.
            let lens = if number == FREE_SPACE { header_len..=end - next } else { 0..=end - next - header_len };
            Some((number, fields.length().filter(|len| lens.contains(len))?))
        })?;
        if number == FREE_SPACE {
            next += len;
        } else {
            objects.push(HeapObject { number, address: next + header_len, len });
            next += header_len + len.next_multiple_of(8);
        }
    }
    objects.sort_unstable_by_key(|object| object.number);
    Ok(objects)
}
