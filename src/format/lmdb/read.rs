//! Walks the tree of any LMDB file.

use super::{BIG, BRANCH, LEAF, MAGIC, NODE_HEADER, PAGE_HEADER, TREE_LEN, TREES, VERSION};
use crate::format::layout::{Listing, Records};
use crate::format::source::little;
use crate::format::{Damage, Object};

const EMPTY: u64 = u64::MAX;
/// A node's flags: its value is a named tree; its key has several values.
const SUBTREE: u64 = 2;
const DUPLICATES: u64 = 4;
const META_LEN: u64 = 152;

/// The values of the main tree, and of each named tree in the place of its name.
pub fn values(object: &Object) -> Result<Records, Damage> {
    let meta = |offset: u64| {
        let page = object.bytes("a meta page", offset, META_LEN)?;
        match (&page[16..20] == MAGIC, little(&page[20..24])) {
            (true, VERSION) => Ok(page),
            _ if &page[24..28] == MAGIC => {
                Err(Damage::at(offset, "it has the format of LMDB 1.0, and wlrun reads that of 0.9"))
            }
            _ => Err(Damage::at(offset, "there is no LMDB meta page")),
        }
    };
    let first = meta(0)?;
    let page_len =
        Some(little(&first[TREES..][..4])).filter(|len| len.is_power_of_two() && (512..=65_536).contains(len));
    let page_len = page_len.ok_or_else(|| Damage::at(TREES as u64, "the page size is impossible"))?;
    let newest = std::cmp::max_by_key(first, meta(page_len)?, |page| little(&page[META_LEN as usize - 8..]));
    let root_of = |tree: &[u8]| little(&tree[TREE_LEN - 8..TREE_LEN]);

    let (mut pending, mut listing) = (vec![Pending::Page(root_of(&newest[TREES + TREE_LEN..]))], Listing::default());
    let mut seen = std::collections::HashSet::new();
    while let Some(next) = pending.pop() {
        match next {
            Pending::Value(start, len) => {
                Damage::unless_inside("a value", start, len, object.size())?;
                listing.push(start, start + len, len);
            }
            Pending::Page(EMPTY) => {}
            Pending::Page(number) => {
                let offset = number.saturating_mul(page_len);
                let page = object.bytes("a page", offset, page_len)?;
                if !seen.insert(number) {
                    return Err(Damage::at(offset, "its tree is a loop"));
                }
                pending.extend(children(&page, offset).map_err(|reason| Damage::at(offset, reason))?.into_iter().rev());
            }
        }
    }
    Records { header: 2 * page_len, ..listing.finish(object.size()) }.without_overlap()
}

enum Pending {
    Page(u64),
    Value(u64, u64),
}

fn children(page: &[u8], offset: u64) -> Result<Vec<Pending>, &'static str> {
    const DAMAGED: &str = "a page of the tree is damaged";
    let number = |at: u64, width: u64| page.get(at as usize..(at + width) as usize).map(little).ok_or(DAMAGED);
    let (kind, page_len) = (number(10, 2)? & (BRANCH | LEAF), page.len() as u64);
    let child = |pointer: u64| {
        let node = number(pointer, 2)?;
        let (len, flags, value) = (number(node, 4)?, number(node + 4, 2)?, node + NODE_HEADER + number(node + 6, 2)?);
        match kind {
            BRANCH => Ok(Pending::Page(number(node, 6)?)),
            LEAF if flags & DUPLICATES != 0 => Err("a key has several values (`dupsort`), which wlrun does not read"),
            LEAF if flags & SUBTREE != 0 => Ok(Pending::Page(number(value + TREE_LEN as u64 - 8, 8)?)),
            LEAF if flags & BIG != 0 => {
                Ok(Pending::Value(number(value, 8)?.saturating_mul(page_len).saturating_add(PAGE_HEADER), len))
            }
            LEAF if value + len <= page_len => Ok(Pending::Value(offset + value, len)),
            _ => Err(DAMAGED),
        }
    };
    if kind == 0 {
        return Err(DAMAGED);
    }
    (PAGE_HEADER..number(12, 2)?).step_by(2).map(child).collect()
}
