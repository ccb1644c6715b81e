//! Walks the tree of any LMDB file.

use super::{BIG, BRANCH, LEAF, MAGIC, META, NODE_HEADER, OVERFLOW, PAGE_HEADER, TREE_LEN, TREES, VERSION};
use crate::format::layout::{Listing, Records};
use crate::format::source::little;
use crate::format::{Corruption, Object};

const EMPTY: u64 = u64::MAX;
/// A node's flags. `SUBTREE` means that its value is a named tree, and `DUPLICATES` that its key has several values.
const SUBTREE: u64 = 2;
const DUPLICATES: u64 = 4;
const META_LEN: u64 = 152;
/// The mask of all flags that a tree can have, and the flag for integer keys.
const TREE_FLAGS: u64 = 0x7e;
const INTEGER_KEYS: u64 = 8;
/// These flags are valid only for a tree whose keys have several values.
const DUPLICATE_OPTIONS: u64 = 0x70;
/// The header of a large value's first page costs a read, so only the first values' headers are checked.
const MAX_CHECKED_VALUES: u64 = 1024;

/// Lists the values of the main tree. A named tree's values are listed where the main tree has its name.
pub fn values(object: &Object) -> Result<Records, Corruption> {
    let meta = |offset: u64| {
        let page = object.bytes("a meta page", offset, META_LEN)?;
        match (&page[16..20] == MAGIC, little(&page[20..24])) {
            (true, VERSION) if little(&page[10..12]) == META => Ok(page),
            _ if &page[24..28] == MAGIC => {
                Err(Corruption::unsupported("it has the format of LMDB 1.0, and wlrun reads the format of 0.9")
                    .within(offset))
            }
            _ => Err(Corruption::at(offset, "there is no LMDB meta page")),
        }
    };
    let first = meta(0)?;
    let page_len =
        Some(little(&first[TREES..][..4])).filter(|len| len.is_power_of_two() && (512..=65_536).contains(len));
    let page_len = page_len.ok_or_else(|| Corruption::at(TREES as u64, "the page size is impossible"))?;
    let newest = std::cmp::max_by_key(first, meta(page_len)?, |page| little(&page[META_LEN as usize - 8..]));
    let last_page = little(&newest[TREES + 2 * TREE_LEN..][..8]);
    let [free_tree, main_tree] = [TREES, TREES + TREE_LEN].map(|start| &newest[start..][..TREE_LEN]);
    // A tree starts with a length and its flags. The first tree's length is the page size, and its keys are integers.
    let are_trees_sound = little(&free_tree[..4]) == page_len
        && little(&free_tree[4..6]) & TREE_FLAGS == INTEGER_KEYS
        && little(&main_tree[..4]) == 0
        && little(&main_tree[4..6]) & !TREE_FLAGS == 0
        && (little(&main_tree[4..6]) & DUPLICATES != 0 || little(&main_tree[4..6]) & DUPLICATE_OPTIONS == 0);
    if !are_trees_sound || last_page >= little(&newest[32..40]).max(object.size()) / page_len {
        return Err(Corruption::at(0, "its newest meta page is damaged"));
    }
    // With `writemap`, the file is as long as its map, and the pages after the last one in use are a hole.
    let used_len = object.size().min((last_page + 1) * page_len);
    let root_of = |tree: &[u8]| little(&tree[TREE_LEN - 8..TREE_LEN]);

    let mut pending = vec![Pending::Page(root_of(main_tree))];
    let mut listing = Listing::default();
    let mut seen = std::collections::HashSet::new();
    while let Some(next) = pending.pop() {
        match next {
            Pending::Value(start, len) => {
                Corruption::unless_inside("a value", start, len, used_len)?;
                listing.push(start, start + len, len);
            }
            Pending::Overflow(number, len) => {
                let offset = number.saturating_mul(page_len);
                Corruption::unless_inside("a value", offset.saturating_add(PAGE_HEADER), len, used_len)?;
                if listing.count() < MAX_CHECKED_VALUES {
                    let header = object.bytes("a page", offset, PAGE_HEADER)?;
                    let pages = little(&header[12..16]);
                    let fits = pages * page_len >= PAGE_HEADER + len && number + pages <= last_page + 1;
                    if little(&header[..8]) != number || little(&header[10..12]) != OVERFLOW || !fits {
                        return Err(Corruption::at(offset, "the header of a large value's pages is damaged"));
                    }
                }
                pending.push(Pending::Value(offset + PAGE_HEADER, len));
            }
            Pending::Page(EMPTY) => {}
            Pending::Page(number) => {
                let offset = number.saturating_mul(page_len);
                let page = object.bytes("a page", offset, page_len)?;
                if !seen.insert(number) {
                    return Err(Corruption::at(offset, "its tree is a loop"));
                }
                if number > last_page || little(&page[..8]) != number {
                    return Err(Corruption::at(offset, "its tree leads to a page that is no part of it"));
                }
                pending
                    .extend(children(&page, offset).map_err(|corruption| corruption.within(offset))?.into_iter().rev());
            }
        }
    }
    Records { header: 2 * page_len, ..listing.finish(used_len) }.without_overlap()
}

enum Pending {
    Page(u64),
    /// An offset and a length.
    Value(u64, u64),
    /// The first page and the length of a value that has pages to itself.
    Overflow(u64, u64),
}

fn children(page: &[u8], offset: u64) -> Result<Vec<Pending>, Corruption> {
    let damaged = || Corruption::new("a page of the tree is damaged");
    let number = |at: u64, width: u64| page.get(at as usize..(at + width) as usize).map(little).ok_or_else(damaged);
    let kind = number(10, 2)?;
    let page_len = page.len() as u64;
    // The pointers end at `lower`, and the nodes start at `upper`.
    let (lower, upper) = (number(12, 2)?, number(14, 2)?);
    let child = |pointer: u64| {
        let node = number(pointer, 2)?;
        let len = number(node, 4)?;
        let flags = number(node + 4, 2)?;
        let value = node + NODE_HEADER + number(node + 6, 2)?;
        match kind {
            _ if node < upper || node % 2 == 1 || value > page_len => Err(damaged()),
            BRANCH => Ok(Pending::Page(number(node, 6)?)),
            LEAF if flags & DUPLICATES != 0 => {
                Err(Corruption::unsupported("a key has several values (`dupsort`), which wlrun does not read"))
            }
            LEAF if flags & SUBTREE != 0 => Ok(Pending::Page(number(value + TREE_LEN as u64 - 8, 8)?)),
            LEAF if flags & BIG != 0 => Ok(Pending::Overflow(number(value, 8)?, len)),
            LEAF if value + len <= page_len => Ok(Pending::Value(offset + value, len)),
            _ => Err(damaged()),
        }
    };
    if !matches!(kind, BRANCH | LEAF) || lower <= PAGE_HEADER || lower > upper {
        return Err(damaged());
    }
    (PAGE_HEADER..lower).step_by(2).map(child).collect()
}
