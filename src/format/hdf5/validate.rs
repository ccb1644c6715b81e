//! Walks the structures of HDF5's earliest format, which h5py writes by default, and checks them as libhdf5 does.
//!
//! These structures have no checksums, and the library that wlrun reads them with passes over most corruption in them.
//! Later versions of the structures have checksums, which that library checks, so the walk stops at those.

use std::collections::HashSet;

use super::fields::{Fields, UNDEFINED, Widths, ensure};
use super::messages::{Messages, Storage};
use crate::format::{Corruption, Object};

/// The walk ends after this many structures.
const MAX_STRUCTURES: usize = 30_000;
/// This offset marks the end of a heap's list of free blocks.
const NO_FREE_BLOCK: u64 = 1;

struct File<'a> {
    object: &'a Object,
    /// Addresses count from `base`, and must be below `end`.
    base: u64,
    end: u64,
    widths: Widths,
    /// How many entries each kind of node has room for.
    symbols_per_node: u64,
    children_per_group_node: u64,
    children_per_chunk_node: u64,
    seen: HashSet<u64>,
    /// The addresses of the object headers that remain to be checked.
    pending: Vec<u64>,
}

/// A group's names, each ended by a zero.
struct Heap(Vec<u8>);

impl Heap {
    fn name(&self, offset: u64) -> Option<&[u8]> {
        let rest = self.0.get(offset as usize..)?;
        Some(&rest[..rest.iter().position(|byte| *byte == 0)?])
    }
}

/// `base` is the offset of the superblock.
pub fn check(object: &Object, base: u64) -> Result<(), Corruption> {
    let head = object.bytes("the superblock", base, (object.size() - base).min(100))?;
    if head.get(8).is_none_or(|version| *version >= 2) {
        return Ok(());
    }
    let mut file = File::open(object, base, &head).ok_or_else(|| Corruption::at(base, "its superblock is damaged"))?;
    Corruption::unless_inside("the HDF5 file", base, file.end, object.size())?;
    while let Some(address) = file.pending.pop() {
        file.check_object(address)?;
    }
    Ok(())
}

impl<'a> File<'a> {
    fn open(object: &'a Object, base: u64, head: &[u8]) -> Option<Self> {
        let [version, 0, 0, _, 0, address @ (2 | 4 | 8), length @ (2 | 4 | 8), _] = *head.get(8..16)? else {
            return None;
        };
        let widths = Widths { address: address.into(), length: length.into() };
        let mut fields = Fields::new(&head[16..], widths);
        let leaf_rank = fields.number(2)?;
        let group_rank = fields.number(2)?;
        let flags = fields.number(4)?;
        let chunk_rank = if version == 1 { fields.number(4)? & 0xffff } else { 32 };
        let stated_base = fields.address()?;
        let extension = fields.address()?;
        let end = fields.address()?;
        let driver = fields.address()?;
        // A user block may have been put in front of a finished file.
        ensure(leaf_rank > 0 && group_rank > 0 && flags < 8 && [0, base].contains(&stated_base))?;
        ensure(extension == UNDEFINED && driver == UNDEFINED)?;
        let _name = fields.length()?;
        let root = fields.address()?;
        let cache_type = fields.number(4)?;
        ensure(cache_type <= 1)?;
        Some(Self {
            object,
            base,
            end: end.checked_sub(stated_base)?,
            widths,
            symbols_per_node: 2 * leaf_rank,
            children_per_group_node: 2 * group_rank,
            children_per_chunk_node: 2 * chunk_rank,
            seen: HashSet::new(),
            pending: vec![root],
        })
    }

    fn holds(&self, address: u64, len: u64) -> bool {
        address.checked_add(len).is_some_and(|end| end <= self.end)
    }

    /// Whether the walk should look at the structure at `address`.
    fn is_new(&mut self, address: u64) -> bool {
        self.seen.len() < MAX_STRUCTURES && self.seen.insert(address)
    }

    /// Reads a structure and gives it to `parse`, which gives `None` if it is damaged.
    fn parse<T>(
        &self,
        what: &str,
        address: u64,
        len: u64,
        parse: impl FnOnce(Fields) -> Option<T>,
    ) -> Result<T, Corruption> {
        if !self.holds(address, len) {
            return Err(Corruption::at(self.base, format!("its metadata places {what} beyond the end of the file")));
        }
        let bytes = self.object.bytes(what, self.base + address, len)?;
        parse(Fields::new(&bytes, self.widths))
            .ok_or_else(|| Corruption::at(self.base + address, format!("{what} is damaged")))
    }

    fn check_object(&mut self, address: u64) -> Result<(), Corruption> {
        if !self.is_new(address) {
            return Ok(());
        }
        let prefix = |mut prefix: Fields| match prefix.take(8)? {
            [b'O', b'H', b'D', b'R', ..] => Some(None),
            [1, _, low, high, ..] => Some(Some((u16::from_le_bytes([*low, *high]), prefix.number(4)?))),
            _ => None,
        };
        let Some((mut messages_left, len)) = self.parse("an object header", address, 16, prefix)? else {
            return Ok(());
        };
        let mut messages = Messages::default();
        messages.continuations.push((address + 16, len));
        let mut blocks = HashSet::new();
        while let Some((block, len)) = messages.continuations.pop() {
            let is_new = blocks.insert(block);
            self.parse("an object header", block, len, |mut block| {
                ensure(is_new && len > 0)?;
                while !block.rest.is_empty() {
                    let kind = block.number(2)?;
                    let len = block.number(2)?;
                    let flags = block.number(4)? & 0xff;
                    ensure(len.is_multiple_of(8))?;
                    // Old versions of libhdf5 miscounted messages, so only the first block is checked against the
                    // count.
                    if blocks.len() == 1 {
                        messages_left = messages_left.checked_sub(1)?;
                    }
                    messages.read(kind, flags, Fields::new(block.take(len)?, self.widths))?;
                }
                Some(())
            })?;
        }
        let is_inside = match messages.storage {
            Some(Storage::Contiguous { address, len }) => address == UNDEFINED || self.holds(address, len),
            _ => true,
        };
        if !messages.agree() || !is_inside {
            return Err(Corruption::at(self.base + address, "an object's shape, type and storage do not fit together"));
        }
        match (&messages.storage, messages.symbol_table) {
            (_, Some((tree, heap))) => self.check_group(tree, heap),
            (Some(Storage::Chunked { tree, shape }), _) if *tree != UNDEFINED => {
                self.check_chunks(*tree, shape, messages.has_filters())
            }
            _ => Ok(()),
        }
    }

    fn read_heap(&self, address: u64) -> Result<Heap, Corruption> {
        let header_len = (8 + 2 * self.widths.length + self.widths.address) as u64;
        let (len, mut free, data) = self.parse("a heap of names", address, header_len, |mut header| {
            ensure(header.take(8)?.starts_with(b"HEAP\0"))?;
            Some((header.length()?, header.length()?, header.address()?))
        })?;
        self.parse("a heap of names", data, len, |names| {
            // A list with more blocks than the heap has bytes is a loop.
            for _ in 0..=len {
                if free == NO_FREE_BLOCK {
                    return Some(Heap(names.rest.into()));
                }
                let mut block = Fields::new(names.rest.get(free as usize..)?, self.widths);
                let next = block.length()?;
                let block_len = block.length()?;
                ensure(next != 0 && free.checked_add(block_len)? <= len)?;
                free = next;
            }
            None
        })
    }

    /// Reads a node of a B-tree, which has a key on each side of each child. Gives its level, keys and children.
    fn read_node(&self, address: u64, kind: u8, key_len: u64, level: Option<u64>) -> Result<Node, Corruption> {
        let room = if kind == 0 { self.children_per_group_node } else { self.children_per_chunk_node };
        let address_len = self.widths.address as u64;
        let len = 8 + 2 * address_len + room * (key_len + address_len) + key_len;
        self.parse("a B-tree's node", address, len, |mut node| {
            ensure(node.take(4)? == b"TREE" && node.number(1)? == u64::from(kind))?;
            let found_level = node.number(1)?;
            let count = node.number(2)?;
            ensure(count <= room && level.is_none_or(|level| level == found_level))?;
            node.take(2 * address_len)?;
            let mut keys = vec![node.take(key_len)?.to_vec()];
            let mut children = Vec::new();
            for _ in 0..count {
                children.push(node.address()?);
                keys.push(node.take(key_len)?.to_vec());
            }
            Some(Node { level: found_level, keys, children })
        })
    }

    fn check_group(&mut self, tree: u64, heap: u64) -> Result<(), Corruption> {
        let heap = self.read_heap(heap)?;
        let entry_len = (self.widths.length + self.widths.address + 24) as u64;
        let mut nodes = vec![(tree, None)];
        while let Some((address, level)) = nodes.pop() {
            if !self.is_new(address) {
                continue;
            }
            let node = self.read_node(address, 0, self.widths.length as u64, level)?;
            for (keys, child) in node.keys.windows(2).zip(&node.children) {
                if node.level > 0 {
                    nodes.push((*child, Some(node.level - 1)));
                    continue;
                }
                let name_at = |key: &[u8]| heap.name(Fields::new(key, self.widths).length()?);
                let len = 8 + self.symbols_per_node * entry_len;
                let objects = self.parse("a group's list of names", *child, len, |mut list| {
                    ensure(list.take(6)?.starts_with(b"SNOD\x01"))?;
                    let mut previous = name_at(&keys[0])?;
                    let last = name_at(&keys[1])?;
                    let mut objects = Vec::new();
                    for _ in 0..list.number(2)? {
                        let name = heap.name(list.length()?)?;
                        let object = list.address()?;
                        let cache_type = list.number(4)?;
                        // A lookup finds a name only if the names are in order. Type 2 is a symbolic link.
                        ensure(previous < name && name <= last && cache_type <= 2)?;
                        if cache_type != 2 {
                            objects.push(object);
                        }
                        previous = name;
                        list.take(20)?;
                    }
                    Some(objects)
                })?;
                self.pending.extend(objects);
            }
        }
        Ok(())
    }

    fn check_chunks(&mut self, tree: u64, shape: &[u64], has_filters: bool) -> Result<(), Corruption> {
        let chunk_len = shape.iter().fold(1u64, |len, axis| len.saturating_mul(*axis));
        let mut nodes = vec![(tree, None)];
        while let Some((address, level)) = nodes.pop() {
            if !self.is_new(address) {
                continue;
            }
            let node = self.read_node(address, 1, 8 + 8 * shape.len() as u64, level)?;
            // A key is the chunk's stored length, the filters that it skipped, and its offset on each axis.
            let is_sound = |(index, key): (usize, &Vec<u8>)| {
                let mut key = Fields::new(key, self.widths);
                let len = key.number(4)?;
                let _skipped = key.number(4)?;
                shape.iter().try_for_each(|axis| ensure(key.number(8)?.is_multiple_of(*axis)))?;
                let chunk = if node.level == 0 { node.children.get(index) } else { None };
                ensure(chunk.is_none_or(|chunk| self.holds(*chunk, len) && (has_filters || len == chunk_len)))
            };
            if node.keys.iter().enumerate().try_for_each(is_sound).is_none() {
                return Err(Corruption::at(self.base + address, "the index of a dataset's chunks is damaged"));
            }
            if node.level > 0 {
                nodes.extend(node.children.iter().map(|child| (*child, Some(node.level - 1))));
            }
        }
        Ok(())
    }
}

struct Node {
    /// Leaves have level 0.
    level: u64,
    keys: Vec<Vec<u8>>,
    children: Vec<u64>,
}
