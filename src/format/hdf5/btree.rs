//! Walks both versions of HDF5's B-tree. A visitor gets each entry with the nodes from the root down to it.

use super::fields::{Fields, UNDEFINED, ensure, width_for};
use super::file::{CHECKSUM_LEN, File, Route};
use crate::format::Corruption;
use crate::format::layout::MetadataRange;

const WHAT: &str = "a B-tree's node";
/// A tree of version 2 with more levels would hold more than 2^64 records.
const MAX_DEPTH: u64 = 64;
/// The signature, the version and the type of a node of version 2.
const PREFIX_LEN: u64 = 6;

/// What the nodes of a tree of version 1 look like.
pub struct TreeV1<'a> {
    /// Groups have type 0, and chunks have type 1.
    pub kind: u8,
    pub capacity: u64,
    pub key_len: u64,
    pub check_key: &'a dyn Fn(Fields) -> Option<()>,
}

/// The visitor gets the keys on both sides of a leaf's child, and the child's address.
pub type VisitChild<'a> = dyn FnMut([Fields; 2], u64, &[MetadataRange]) -> Result<(), Corruption> + 'a;
pub type VisitRecord<'a> = dyn FnMut(Fields, &[MetadataRange]) -> Result<(), Corruption> + 'a;

impl TreeV1<'_> {
    pub fn walk(&self, file: &File, root: u64, visit: &mut VisitChild) -> Result<(), Corruption> {
        self.walk_node(file, root, None, &mut Route::new(), visit)
    }

    /// Leaves have level 0. The root may have any level that fits in a byte, which bounds the recursion.
    fn walk_node(
        &self,
        file: &File,
        address: u64,
        expected_level: Option<u64>,
        route: &mut Route,
        visit: &mut VisitChild,
    ) -> Result<(), Corruption> {
        let len = 8 + 2 * file.address_len() + self.capacity * (self.key_len + file.address_len()) + self.key_len;
        let node = file.read_node(WHAT, address, len)?;
        let mut keys = Vec::new();
        let mut children = Vec::new();
        let level = node.parse(|mut fields| {
            fields.expect(b"TREE")?;
            fields.expect(&[self.kind])?;
            let level = fields.number(1).filter(|level| expected_level.is_none_or(|expected| expected == *level))?;
            let count = fields.number(2)?;
            let _siblings = fields.take(2 * file.address_len())?;
            keys.push(fields.take(self.key_len)?);
            for _ in 0..count {
                children.push(fields.address()?);
                keys.push(fields.take(self.key_len)?);
            }
            keys.iter().try_for_each(|key| (self.check_key)(Fields::new(key, file.widths)))?;
            Some(level)
        })?;
        route.push(node.range);
        for (keys, child) in keys.array_windows().zip(children) {
            match level.checked_sub(1) {
                Some(below) => self.walk_node(file, child, Some(below), route, visit)?,
                None => visit(keys.map(|key| Fields::new(key, file.widths)), child, route)?,
            }
        }
        route.pop();
        Ok(())
    }
}

/// What the nodes of a tree of version 2 look like.
struct TreeV2 {
    kind: u8,
    node_len: u64,
    record_len: u64,
    /// A pointer to a child has the child's address, its number of records, and the number of all records below it.
    count_width: usize,
    /// The width of that last number, by the child's depth. Leaves have depth 0.
    total_widths: Vec<usize>,
}

/// Visits the records of a tree of version 2, in their order.
pub fn walk_v2(file: &File, address: u64, visit: &mut VisitRecord) -> Result<(), Corruption> {
    let header = file.read_checked("a B-tree's header", address, 18 + file.address_len() + file.length_len())?;
    let (tree, depth, root, count) = header.parse(|mut fields| {
        fields.expect(b"BTHD\0")?;
        let kind = fields.number(1)? as u8;
        let node_len = fields.number(4)?;
        let record_len = fields.number(2).filter(|len| *len > 0)?;
        let depth = fields.number(2).filter(|depth| *depth <= MAX_DEPTH)?;
        let _split_and_merge_percent = fields.take(2)?;
        let room = node_len.checked_sub(PREFIX_LEN + CHECKSUM_LEN)?;
        let mut max_total = room / record_len;
        let mut tree = TreeV2 { kind, node_len, record_len, count_width: width_for(max_total), total_widths: vec![0] };
        for depth in 1..=depth {
            let pointer_len = tree.pointer_len(file, depth);
            let max_count = room.checked_sub(pointer_len)? / (record_len + pointer_len);
            max_total = max_total.saturating_mul(max_count + 1).saturating_add(max_count);
            tree.total_widths.push(width_for(max_total));
        }
        Some((tree, depth, fields.address()?, fields.number(2)?))
    })?;
    if root == UNDEFINED { Ok(()) } else { tree.walk_node(file, root, depth, count, &mut vec![header.range], visit) }
}

impl TreeV2 {
    /// The length of a pointer in a node at `depth`.
    fn pointer_len(&self, file: &File, depth: u64) -> u64 {
        let Some(below) = depth.checked_sub(1) else { return 0 };
        file.address_len() + (self.count_width + self.total_widths[below as usize]) as u64
    }

    fn walk_node(
        &self,
        file: &File,
        address: u64,
        depth: u64,
        count: u64,
        route: &mut Route,
        visit: &mut VisitRecord,
    ) -> Result<(), Corruption> {
        let pointer_len = self.pointer_len(file, depth);
        let len = PREFIX_LEN + count * self.record_len + (count + 1) * pointer_len;
        let node = file.read_checked(WHAT, address, len)?;
        let mut children = Vec::new();
        let records = node.parse(|mut fields| {
            ensure(len + CHECKSUM_LEN <= self.node_len)?;
            fields.expect(if depth == 0 { b"BTLF\0" } else { b"BTIN\0" })?;
            fields.expect(&[self.kind])?;
            let records = fields.take(count * self.record_len)?;
            while !fields.rest.is_empty() {
                let mut pointer = Fields::new(fields.take(pointer_len)?, file.widths);
                children.push((pointer.address()?, pointer.number(self.count_width)?));
            }
            Some(records)
        })?;
        route.push(file.range(address, self.node_len));
        let mut records = records.chunks(self.record_len as usize);
        for index in 0..=count as usize {
            if let Some((child, count)) = children.get(index) {
                self.walk_node(file, *child, depth - 1, *count, route, visit)?;
            }
            if let Some(record) = records.next() {
                visit(Fields::new(record, file.widths), route)?;
            }
        }
        route.pop();
        Ok(())
    }
}
