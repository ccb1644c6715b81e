//! The parts of a file's index that its library reads only when it needs them for some rows, such as a B-tree's nodes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::MetadataRange;
use crate::format::extent::Rows;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lookups {
    /// The nodes by their depth in the index. Each level is sorted by its first rows, once it is finished.
    levels: Vec<Vec<Node>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node {
    range: MetadataRange,
    /// The rows from the first to the last that need the node.
    rows: Range<u64>,
    /// The greatest end of the rows of this node and of the nodes before it, which allows a binary search.
    reach: u64,
}

impl Lookups {
    /// Records that a reader of `rows` reads the nodes of `route`, from the root down.
    pub fn add(&mut self, rows: Rows, route: &[MetadataRange]) {
        if self.levels.len() < route.len() {
            self.levels.resize(route.len(), Vec::new());
        }
        for (level, range) in self.levels.iter_mut().zip(route) {
            match level.last_mut().filter(|node| node.range == *range) {
                Some(node) => node.rows = node.rows.start.min(rows.first)..node.rows.end.max(rows.end()),
                None => level.push(Node { range: *range, rows: rows.first..rows.end(), reach: 0 }),
            }
        }
    }

    /// Adds an index that a reader consults after this index.
    pub fn append(&mut self, later: Self) {
        self.levels.extend(later.levels);
    }

    /// Prepares the levels for searches, or returns `None` if there are none.
    pub(super) fn finished(mut self) -> Option<Self> {
        for level in &mut self.levels {
            level.sort_by_key(|node| node.rows.start);
            level.shrink_to_fit();
            let mut reach = 0;
            for node in level {
                reach = node.rows.end.max(reach);
                node.reach = reach;
            }
        }
        (!self.levels.is_empty()).then_some(self)
    }

    /// The nodes that a reader of `rows` needs, level by level from the root.
    pub(super) fn needed_for(&self, rows: Rows) -> impl Iterator<Item = MetadataRange> {
        self.levels.iter().flat_map(move |level| {
            let candidates = level[level.partition_point(|node| node.reach <= rows.first)..].iter();
            let started = candidates.take_while(move |node| node.rows.start < rows.end());
            started.filter(move |node| node.rows.end > rows.first).map(|node| node.range)
        })
    }
}
