//! Finds an object's attributes by their names. A few lie in the object's header, and more in a fractal heap.

use std::collections::HashMap;

use super::btree;
use super::checksum::lookup3;
use super::datatype::Datatype;
use super::fields::{Fields, UNDEFINED};
use super::file::{File, Route};
use super::fractal_heap::FractalHeap;
use super::header::{ATTRIBUTE, ATTRIBUTE_INFO, Header, Message, SHARED};
use super::shared::{self, HEAP_ID_LEN, SharedMessages};
use crate::format::Corruption;

pub struct Attribute {
    pub datatype: Datatype,
    /// The elements, which padding may follow.
    pub bytes: Vec<u8>,
}

pub type Attributes = HashMap<&'static str, Attribute>;

/// Returns the attributes that have one of `names`. libhdf5 reads a dataset whatever its attributes hold, so an
/// attribute that does not parse is passed over.
pub fn read(
    file: &File,
    shared: &mut SharedMessages,
    header: &Header,
    names: &[&'static str],
) -> Result<Attributes, Corruption> {
    let in_heap = match header.find(ATTRIBUTE_INFO).map(|message| message.parse(file, attribute_info)).transpose()? {
        None | Some((UNDEFINED, _)) => Vec::new(),
        Some((heap, tree)) => in_fractal_heap(file, heap, tree, names)?,
    };
    let mut attributes = Attributes::new();
    for message in header.all(ATTRIBUTE).chain(&in_heap) {
        let resolved = message.is_shared.then(|| shared.resolve(file, message, &mut Route::new())).transpose()?;
        attributes.extend(parse(Fields::new(&resolved.as_ref().unwrap_or(message).body, file.widths), names));
    }
    Ok(attributes)
}

/// Returns the addresses of the heap of attributes, and of the B-tree that finds them by name.
fn attribute_info(mut fields: Fields) -> Option<(u64, u64)> {
    fields.expect(&[0])?;
    let tracks_order = fields.number(1)? & 1 == 1;
    if tracks_order {
        fields.take(2)?;
    }
    Some((fields.address()?, fields.address()?))
}

/// Returns the messages of the attributes whose names have the same hash as one of `names`.
fn in_fractal_heap(file: &File, address: u64, tree: u64, names: &[&str]) -> Result<Vec<Message>, Corruption> {
    let hashes: Vec<u64> = names.iter().map(|name| lookup3(name.as_bytes()).into()).collect();
    let mut heap = FractalHeap::read(file, address)?;
    let mut messages = Vec::new();
    btree::walk_v2(file, tree, &mut |mut record, _| {
        let mut parse = || Some((record.take(HEAP_ID_LEN)?, record.number(1)?, record.number(4)?, record.number(4)?));
        let (id, flags, _order, hash) = parse().ok_or_else(|| file.damaged("an index of attributes", tree))?;
        if hashes.contains(&hash) {
            let is_shared = flags & SHARED != 0;
            let body =
                if is_shared { [shared::IN_HEAP, id].concat() } else { heap.object(file, id, &mut Route::new())? };
            messages.push(Message { kind: ATTRIBUTE, is_shared, address, body });
        }
        Ok(())
    })?;
    Ok(messages)
}

fn parse(mut fields: Fields, names: &[&'static str]) -> Option<(&'static str, Attribute)> {
    let version = fields.take(2)?[0];
    let name_len = fields.number(2)?;
    let type_len = fields.number(2)?;
    let shape_len = fields.number(2)?;
    if version == 3 {
        let _character_set = fields.take(1)?;
    }
    let alignment = if version == 1 { 8 } else { 1 };
    let widths = fields.widths;
    let mut part = |len: u64| Some(Fields::new(fields.take(len.next_multiple_of(alignment))?, widths));
    let stored_name = part(name_len)?.name(1)?;
    let name = names.iter().find(|name| name.as_bytes() == stored_name)?;
    let datatype = Datatype::parse(part(type_len)?)?;
    part(shape_len)?;
    Some((name, Attribute { datatype, bytes: fields.rest.into() }))
}
