//! The pages of a database that was filled in key order: two meta pages, each leaf followed by its
//! overflow pages, and then the branches.

use super::{BIG, BRANCH, LEAF, MAGIC, META, NODE_HEADER, OVERFLOW, PAGE_HEADER, VERSION};
use crate::format::layout::{Listing, Records};
use crate::format::source::put;
use crate::format::window::{GeneratedFile, Window};
use crate::lang::spec::Content;

const PAGE: u64 = 4096;
/// Keys are the row's number in eight digits, as Caffe's are.
const KEY: u64 = 8;
/// A longer value goes to overflow pages, since two nodes must fit in a page.
const MAX_INLINE: u64 = 2022;
/// The size of a node with its pointer, but without its value.
const BARE_NODE: u64 = 2 + NODE_HEADER + KEY;
const FAN_OUT: usize = ((PAGE - PAGE_HEADER) / BARE_NODE) as usize;

/// A page's number, and its first row.
type Child = (u64, u64);

pub struct Tree {
    sizes: Vec<u64>,
    leaves: Vec<Child>,
    /// The children of each branch, from the lowest level up.
    branches: Vec<Vec<Child>>,
    first_branch: u64,
    depth: u64,
}

/// The bytes that a value takes in its leaf.
fn in_leaf(size: u64) -> u64 {
    if size > MAX_INLINE { 8 } else { size.next_multiple_of(2) }
}

fn overflow_pages(size: u64) -> u64 {
    if size > MAX_INLINE { (PAGE_HEADER + size).div_ceil(PAGE) } else { 0 }
}

/// Where a row's node, and its value, are.
struct Node {
    row: u64,
    size: u64,
    at: u64,
    overflow: Option<u64>,
}

impl Tree {
    pub fn new(content: &Content, file: u64) -> Self {
        let sizes: Vec<u64> = (0..content.samples_per_file).map(|row| content.sample_bytes(file, row)).collect();
        let mut leaves = Vec::new();
        let mut pages = 2;
        let mut room = 0;
        for (row, size) in (0..).zip(&sizes) {
            if room < BARE_NODE + in_leaf(*size) {
                leaves.push((pages, row));
                pages += 1;
                room = PAGE - PAGE_HEADER;
            }
            pages += overflow_pages(*size);
            room = room - BARE_NODE - in_leaf(*size);
        }
        let mut branches = Vec::<Vec<Child>>::new();
        let mut level = leaves.clone();
        let mut depth = 1;
        while level.len() > 1 {
            // Dividing the children evenly leaves no branch with only one child, which the library refuses.
            let count = level.len().div_ceil(FAN_OUT);
            let known = branches.len();
            branches.extend(
                (0..count).map(|index| level[index * level.len() / count..(index + 1) * level.len() / count].to_vec()),
            );
            level = (known..branches.len()).map(|index| (pages + index as u64, branches[index][0].1)).collect();
            depth += 1;
        }
        Self { sizes, leaves, branches, first_branch: pages, depth }
    }

    fn pages(&self) -> u64 {
        self.first_branch + self.branches.len() as u64
    }

    /// A leaf's nodes, which lie in key order up to the end of its page.
    fn nodes(&self, leaf: usize) -> Vec<Node> {
        let (page, first) = self.leaves[leaf];
        let sizes =
            &self.sizes[first as usize..self.leaves.get(leaf + 1).map_or(self.sizes.len(), |next| next.1 as usize)];
        let len = |size: u64| NODE_HEADER + KEY + in_leaf(size);
        let mut at = (page + 1) * PAGE - sizes.iter().map(|size| len(*size)).sum::<u64>();
        let mut next_page = page + 1;
        let node = |(row, size): (u64, &u64)| {
            let node = Node { row, size: *size, at, overflow: (overflow_pages(*size) > 0).then_some(next_page) };
            at += len(*size);
            next_page += overflow_pages(*size);
            node
        };
        (first..).zip(sizes).map(node).collect()
    }

    pub fn records(&self) -> Records {
        let mut listing = Listing::default();
        for node in (0..self.leaves.len()).flat_map(|leaf| self.nodes(leaf)) {
            let start = node.overflow.map_or(node.at + NODE_HEADER + KEY, |page| page * PAGE + PAGE_HEADER);
            listing.push(start, start + node.size, node.size);
        }
        Records { header: 2 * PAGE, ..listing.finish(self.pages() * PAGE) }
    }

    pub fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        let pages = window.range().start / PAGE..window.range().end.div_ceil(PAGE);
        (0..2).for_each(|page| window.lazily(PAGE, || self.meta(page)));
        let first = self.leaves.partition_point(|(page, _)| *page <= pages.start).saturating_sub(1);
        (first..self.leaves.len())
            .take_while(|leaf| self.leaves[*leaf].0 < pages.end)
            .for_each(|leaf| self.fill_leaf(leaf, generated, window));
        for page in pages.filter(|page| *page >= self.first_branch) {
            window.seek(page * PAGE);
            window.bytes(&branch(page, &self.branches[(page - self.first_branch) as usize]));
        }
    }

    fn meta(&self, page: u64) -> Vec<u8> {
        let mut out = Vec::new();
        let leaves = self.leaves.len() as u64;
        let last = self.pages() - 1;
        put(&mut out, &[(8, page), (2, 0), (6, META)]);
        out.extend(MAGIC);
        put(&mut out, &[(4, VERSION), (8, 0), (8, self.pages() * PAGE)]);
        // The empty tree of free pages, which has integer keys and holds the page size.
        put(&mut out, &[(4, PAGE), (4, 8), (8, 0), (8, 0), (8, 0), (8, 0), (8, u64::MAX)]);
        put(
            &mut out,
            &[
                (6, 0),
                (2, self.depth),
                (8, self.branches.len() as u64),
                (8, leaves),
                (8, self.first_branch - 2 - leaves),
            ],
        );
        put(&mut out, &[(8, self.sizes.len() as u64), (8, if leaves == 1 { 2 } else { last }), (8, last), (8, page)]);
        out.resize(PAGE as usize, 0);
        out
    }

    fn fill_leaf(&self, leaf: usize, generated: &GeneratedFile, window: &mut Window) {
        let page = self.leaves[leaf].0;
        let nodes = self.nodes(leaf);
        let value = |node: &Node, window: &mut Window| {
            window.payload(&generated.generator, generated.records.places.get(node.row).payload_before, node.size);
        };
        window.seek(page * PAGE);
        window.bytes(&page_front(page, LEAF, nodes.iter().map(|node| node.at - page * PAGE).collect()));
        for node in &nodes {
            window.zeros_until(node.at);
            window
                .lazily(NODE_HEADER + KEY, || node_front(node.size | node.overflow.map_or(0, |_| BIG << 32), node.row));
            match node.overflow {
                Some(page) => window.bytes(&page.to_le_bytes()),
                None => value(node, window),
            }
        }
        window.zeros_until((page + 1) * PAGE);
        for (node, page) in nodes.iter().filter_map(|node| Some((node, node.overflow?))) {
            let pages = overflow_pages(node.size);
            window.bytes([page, pages << 32 | OVERFLOW << 16].map(u64::to_le_bytes).as_flattened());
            value(node, window);
            window.zeros_until((page + pages) * PAGE);
        }
    }
}

/// A page's header and its pointers to nodes, which ascend.
fn page_front(page: u64, kind: u64, pointers: Vec<u64>) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, &[(8, page), (2, 0), (2, kind), (2, PAGE_HEADER + 2 * pointers.len() as u64), (2, pointers[0])]);
    pointers.iter().for_each(|pointer| put(&mut out, &[(2, *pointer)]));
    out
}

/// `first` is a leaf's size and flags, or a branch's child.
fn node_front(first: u64, row: u64) -> Vec<u8> {
    [&(first | KEY << 48).to_le_bytes()[..], format!("{row:08}").as_bytes()].concat()
}

fn branch(page: u64, children: &[Child]) -> Vec<u8> {
    let start = PAGE - children.len() as u64 * (NODE_HEADER + KEY);
    let mut out = page_front(page, BRANCH, (start..PAGE).step_by((NODE_HEADER + KEY) as usize).collect());
    out.resize(start as usize, 0);
    out.extend(children.iter().flat_map(|(child, row)| node_front(*child, *row)));
    out
}
