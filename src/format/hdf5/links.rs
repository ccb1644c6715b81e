//! Lists the links of a group. The earliest format keeps them in a B-tree with a heap of names. Later formats keep a few
//! in the group's header, and more in a fractal heap.

use super::btree::{self, TreeV1};
use super::fields::{Fields, UNDEFINED, ensure};
use super::file::{Block, File, Route};
use super::fractal_heap::FractalHeap;
use super::header::{Header, LINK, LINK_INFO, SYMBOL_TABLE};
use crate::format::Corruption;

const NAMES: &str = "a heap of names";
/// This offset marks the end of a heap's list of free blocks.
const NO_FREE_BLOCK: u64 = 1;
/// The kind of entry in a list of names that is a soft link.
const SOFT_ENTRY: u64 = 2;

/// The flags of a link's message.
const HAS_ORDER: u64 = 4;
const HAS_TYPE: u64 = 8;
const HAS_CHARACTER_SET: u64 = 0x10;

pub struct Link {
    pub name: String,
    pub target: Target,
    /// The reads that look the name up, once the group's header is loaded.
    pub route: Route,
}

pub enum Target {
    /// The address of an object's header.
    Hard(u64),
    /// A path in the same file.
    Soft(String),
    /// The name of another file.
    External(String),
    /// A kind of link that only the program that wrote it can follow.
    UserDefined,
}

/// Returns the links in the order of their names, or `None` if the object is no group.
pub fn of_group(file: &File, header: &Header) -> Result<Option<Vec<Link>>, Corruption> {
    let mut links = if let Some(message) = header.find(LINK_INFO) {
        match message.parse(file, link_info)? {
            (UNDEFINED, _) => header.all(LINK).map(|message| message.parse(file, link)).collect::<Result<_, _>>()?,
            (heap, tree) => in_fractal_heap(file, heap, tree)?,
        }
    } else if let Some(message) = header.find(SYMBOL_TABLE) {
        let (tree, heap) = message.parse(file, |mut fields| Some((fields.address()?, fields.address()?)))?;
        in_symbol_table(file, tree, heap)?
    } else {
        return Ok(None);
    };
    links.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(Some(links))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Returns the addresses of the heap of links, and of the B-tree that finds them by name.
fn link_info(mut fields: Fields) -> Option<(u64, u64)> {
    fields.expect(&[0])?;
    let tracks_order = fields.number(1).filter(|flags| *flags < 4)? & 1 == 1;
    if tracks_order {
        fields.take(8)?;
    }
    Some((fields.address()?, fields.address()?))
}

fn link(mut fields: Fields) -> Option<Link> {
    fields.expect(&[1])?;
    let flags = fields.number(1).filter(|flags| *flags < 0x20)?;
    let kind = if flags & HAS_TYPE != 0 { fields.number(1)? } else { 0 };
    if flags & HAS_ORDER != 0 {
        fields.take(8)?;
    }
    if flags & HAS_CHARACTER_SET != 0 {
        ensure(fields.number(1)? <= 1)?;
    }
    let name_len = fields.number(1 << (flags & 3)).filter(|len| *len > 0)?;
    let name = text(fields.take(name_len)?);
    let target = match kind {
        0 => Target::Hard(fields.address()?),
        1 => Target::Soft(text(fields.number(2).and_then(|len| fields.take(len))?)),
        64 => {
            let _len_and_flags = fields.take(3)?;
            Target::External(text(fields.name(1)?))
        }
        65.. => Target::UserDefined,
        _ => return None,
    };
    Some(Link { name, target, route: Route::new() })
}

fn in_fractal_heap(file: &File, heap_address: u64, tree: u64) -> Result<Vec<Link>, Corruption> {
    let mut heap = FractalHeap::read(file, heap_address)?;
    let mut links = Vec::new();
    btree::walk_v2(file, tree, &mut |record, nodes| {
        let damaged = || file.damaged("a group's heap of links", heap_address);
        // The hash of the name comes before the link's ID in the heap.
        let id = record.rest.get(4..).ok_or_else(damaged)?;
        let mut in_heap = Route::new();
        let message = heap.object(file, id, &mut in_heap)?;
        // libhdf5 opens both the tree and the heap before it searches.
        let route = [&nodes[..1], &in_heap[..1], &nodes[1..], &in_heap[1..]].concat();
        links.push(Link { route, ..link(Fields::new(&message, file.widths)).ok_or_else(damaged)? });
        Ok(())
    })?;
    Ok(links)
}

/// Returns a group's names, each ended by a zero, and the reads that load them.
fn read_names(file: &File, address: u64) -> Result<(Block, Route), Corruption> {
    let header_len = (8 + 2 * file.length_len() + file.address_len()).next_multiple_of(8);
    let (len, mut free, start) = file.read(NAMES, address, header_len)?.parse(|mut fields| {
        ensure(fields.take(8)?.starts_with(b"HEAP\0"))?;
        Some((fields.length()?, fields.length()?, fields.address()?))
    })?;
    let names = file.read_node(NAMES, start, len)?;
    names.parse(|fields| {
        // A list with more blocks than the heap has bytes is a loop.
        for _ in 0..=len {
            if free == NO_FREE_BLOCK {
                return Some(());
            }
            let mut block = Fields::new(fields.rest.get(free as usize..)?, file.widths);
            let next = block.length()?;
            ensure(next != 0 && free.checked_add(block.length()?)? <= len)?;
            free = next;
        }
        None
    })?;
    let route = if start == address + header_len {
        file.guessed_reads(address, header_len + len)
    } else {
        [file.guessed_reads(address, header_len), vec![names.range]].concat()
    };
    Ok((names, route))
}

fn in_symbol_table(file: &File, root: u64, heap: u64) -> Result<Vec<Link>, Corruption> {
    let (names, route_to_names) = read_names(file, heap)?;
    let name_at = |offset: u64| Fields::new(names.bytes.get(offset as usize..)?, file.widths).name(1);
    let capacity = file.capacities.group_children;
    let tree = TreeV1 { kind: 0, capacity, key_len: file.length_len(), check_key: &|_| Some(()) };
    let list_len = 8 + file.capacities.symbols * (file.length_len() + file.address_len() + 24);
    let mut links = Vec::new();
    tree.walk(file, root, &mut |[mut before, mut last], address, nodes| {
        let list = file.read_node("a group's list of names", address, list_len)?;
        let route = [&route_to_names, nodes, &[list.range]].concat();
        list.parse(|mut fields| {
            ensure(fields.take(6)?.starts_with(b"SNOD\x01"))?;
            let mut previous = name_at(before.length()?)?;
            let last = name_at(last.length()?)?;
            for _ in 0..fields.number(2)? {
                let name = name_at(fields.length()?)?;
                let object = fields.address()?;
                let kind = fields.number(4)?;
                let _reserved = fields.number(4)?;
                let soft_target = fields.number(4)?;
                fields.take(12)?;
                // A lookup finds a name only if the names are in order.
                ensure(previous < name && name <= last && kind <= SOFT_ENTRY)?;
                let target =
                    if kind == SOFT_ENTRY { Target::Soft(text(name_at(soft_target)?)) } else { Target::Hard(object) };
                links.push(Link { name: text(name), target, route: route.clone() });
                previous = name;
            }
            Some(())
        })
    })?;
    Ok(links)
}
