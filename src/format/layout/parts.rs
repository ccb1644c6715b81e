//! Lists where a file's arrays or columns lie, so that reads of the file can be told apart by name.

use std::ops::Range;

use super::{Layout, Member, Progress, Shape};
use crate::format::extent::{Extent, Part, Rows};
use crate::lang::spec::Slab;

/// Further ranges are left out.
const MAX_RANGES: usize = 1 << 16;

impl Layout {
    /// The name, the stored bytes and the ranges of each array or top-level column that is a part of every sample.
    pub fn named_parts(&self) -> Vec<(String, u64, Vec<Range<u64>>)> {
        match &self.shape {
            Shape::Table(footer) => footer.column_ranges(),
            Shape::Joint(joint) if !joint.has_groups() => {
                let part = |member: &Member| {
                    (member.path.to_string(), member.layout.totals().0, member.layout.ranges_of_rows(0, u64::MAX))
                };
                joint.members().iter().map(part).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The ranges that a read of up to `count` rows takes. They may lie in different objects.
    pub fn ranges_of_rows(&self, first: u64, count: u64) -> Vec<Range<u64>> {
        let rows = Rows { first, count: count.min(self.rows().saturating_sub(first)) };
        let mut extents: Vec<Extent> = Vec::new();
        let mut progress = if rows.count == 0 { Progress::DONE } else { Progress::default() };
        while !progress.is_done && extents.len() < MAX_RANGES {
            self.extents(Part::Rows(rows), &Slab::default(), &mut progress, &mut extents);
        }
        extents.iter().map(|extent| extent.start..extent.end).collect()
    }
}
