//! Files whose samples each span several arrays. Every array keeps a layout of its own, and this module says in which
//! order their ranges are read and when a sample is complete.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Grid, Layout, MetadataRange, Places, Progress, Shape};
use crate::format::Corruption;
use crate::format::about::Sizes;
use crate::format::extent::{Arrival, Extent, Part, Rows};
use crate::lang::spec::Slab;

/// A read of many rows moves from one array to the next after about this many bytes, or this many chunks. The first
/// samples then arrive long before any array has been read to its end.
const MAX_TURN_BYTES: u64 = 8 << 20;
const MAX_TURN_CHUNKS: u64 = 256;

#[derive(Debug, Serialize, Deserialize)]
pub struct Joint {
    /// The arrays, in the order in which they are read. The last array of a sample is its largest.
    members: Vec<Member>,
    /// If a sample is a group of whole arrays, each sample's range of `members`. Otherwise a sample is one row of
    /// every member.
    groups: Option<Vec<Range<usize>>>,
    /// Whether each array is a folder, and numbers its objects from its own `first_object`.
    has_folders: bool,
}

/// One of the arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub path: Box<str>,
    pub layout: Layout,
    /// The metadata that is read before this array in a group, each time that the group is read.
    pub metadata: Vec<MetadataRange>,
    first_object: u64,
    /// Bit `n` is set if axis `n` of a row is as long as in the sample's largest array, so that `slice` cuts it.
    shared_axes: u64,
    /// The mean stored bytes of a row.
    row_bytes: u64,
}

impl Member {
    /// The array must have rows.
    pub fn new(path: &str, layout: Layout, metadata: Vec<MetadataRange>) -> Self {
        let row_bytes = layout.totals().0 / layout.rows();
        Self { path: path.into(), layout, metadata, first_object: 0, shared_axes: 0, row_bytes }
    }

    /// The layout to read the array with, and what `slab` keeps of this array's rows.
    pub fn taken_by(&self, slab: &Slab) -> (Layout, Slab) {
        let slab = slab.along(|axis| self.shared_axes >> axis & 1 == 1);
        let layout = if slab.is_whole() { self.layout.clone() } else { self.layout.clone().sliceable(None) };
        (layout, slab)
    }

    fn grid(&self) -> Option<&Grid> {
        if let Shape::Grid(grid) = &self.layout.shape { Some(grid) } else { None }
    }

    /// How many rows are read before it is another array's turn. No chunk is read in two turns.
    fn rows_per_turn(&self, slab: &Slab) -> u64 {
        let (layout, slab) = self.taken_by(slab);
        let by_bytes = (MAX_TURN_BYTES / self.row_bytes.max(1)).max(1);
        match &layout.shape {
            Shape::Records(_) => by_bytes,
            Shape::Grid(grid) => {
                let together = grid.leading(Rows { first: 0, count: grid.rows() }, &slab).count;
                let times = if slab.is_whole() { (by_bytes / together).clamp(1, MAX_TURN_CHUNKS) } else { 1 };
                together * times
            }
            _ => layout.rows(),
        }
    }
}

impl Joint {
    /// A sample is a row of each of `members`, which have equally many rows.
    pub fn of_rows(mut members: Vec<Member>) -> Self {
        put_largest_last(&mut members);
        Self { members, groups: None, has_folders: false }
    }

    /// A sample is all of one group's arrays.
    pub fn of_groups(groups: Vec<Vec<Member>>) -> Self {
        let mut members = Vec::new();
        let mut ranges = Vec::new();
        for mut group in groups {
            put_largest_last(&mut group);
            ranges.push(members.len()..members.len() + group.len());
            members.extend(group);
        }
        Self { members, groups: Some(ranges), has_folders: false }
    }

    /// The same arrays, each of which is a folder named by its path.
    pub fn in_folders(mut self) -> Result<Self, Corruption> {
        let mut next = 0u64;
        for member in &mut self.members {
            member.first_object = next;
            let objects = member.grid().map_or(0, Grid::chunk_count) + 1;
            next = next
                .checked_add(objects)
                .ok_or_else(|| Corruption::unsupported("its arrays have more than 2^64 chunks"))?;
        }
        Ok(Self { has_folders: true, ..self })
    }

    /// The same arrays with other layouts, if a sample is a row.
    pub(super) fn with_layouts(&self, convert: impl Fn(&Layout) -> Layout) -> Self {
        let convert = |member: &Member| {
            let layout = convert(&member.layout);
            let row_bytes = layout.totals().0 / layout.rows().max(1);
            Member { layout, row_bytes, shared_axes: 1, ..member.clone() }
        };
        Self { members: self.members.iter().map(convert).collect(), groups: None, has_folders: self.has_folders }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The array whose bytes an extent holds. The result is `None` for metadata.
    pub fn member(&self, array: u32) -> Option<&Member> {
        self.members.get(array.checked_sub(1)? as usize)
    }

    pub fn has_groups(&self) -> bool {
        self.groups.is_some()
    }

    /// The largest array, if a sample is a row.
    pub(super) fn largest(&self) -> Option<&Layout> {
        if self.has_groups() { None } else { self.members.last().map(|member| &member.layout) }
    }

    pub(super) fn samples(&self) -> u64 {
        self.groups.as_ref().map_or_else(|| self.largest().map_or(0, Layout::rows), |groups| groups.len() as u64)
    }

    pub(super) fn payload(&self) -> u64 {
        payload_of(&self.members)
    }

    pub(super) fn sizes(&self) -> Sizes {
        if let Some(groups) = &self.groups {
            return groups.iter().map(|group| payload_of(&self.members[group.clone()])).collect();
        }
        let mut listed = Vec::new();
        let mut even_bytes = 0u64;
        for member in &self.members {
            match &member.layout.shape {
                Shape::Records(records) if matches!(records.places, Places::Listed(_)) => listed.push(&records.places),
                _ => even_bytes = even_bytes.saturating_add(member.layout.totals().0),
            }
        }
        let even = even_bytes.div_ceil(self.samples().max(1));
        if listed.is_empty() {
            return Sizes::repeated(even, self.samples());
        }
        (0..self.samples()).map(|row| even + listed.iter().map(|places| places.get(row).payload).sum::<u64>()).collect()
    }

    /// The shape of a row of each sample's largest array.
    pub(super) fn row_shapes(&self) -> Vec<&[u64]> {
        let shape = |end: usize| self.members[end - 1].layout.row_shape().unwrap_or_default();
        match &self.groups {
            Some(groups) => groups.iter().filter(|group| !group.is_empty()).map(|group| shape(group.end)).collect(),
            None => vec![shape(self.members.len())],
        }
    }

    pub(super) fn undecodable(&self) -> Option<String> {
        let describe =
            |member: &Member| Some(format!("{} in the array `{}`", member.layout.undecodable()?, member.path));
        self.members.iter().find_map(describe)
    }

    /// The array whose folder holds an object, and the object's number in that folder.
    fn owner_of(&self, object: u64) -> Option<(&Member, u64)> {
        let later = self.members.partition_point(|member| member.first_object <= object);
        let member = &self.members[if self.has_folders { later.checked_sub(1)? } else { return None }];
        Some((member, object - member.first_object))
    }

    /// For each array of chunks: the number of its first object, and the length of its header.
    pub(in crate::format) fn first_objects_and_headers(&self) -> Vec<(u64, u64)> {
        self.members.iter().filter_map(|member| Some((member.first_object, member.grid()?.header))).collect()
    }

    pub(super) fn index_range(&self, object: u64) -> Option<(u64, u64)> {
        let (member, object) = self.owner_of(object)?;
        member.grid()?.index_of(object)
    }

    pub(super) fn each_lookup(&self, rows: Rows, visit: &mut dyn FnMut(MetadataRange)) {
        let Some(groups) = &self.groups else {
            return self.members.iter().for_each(|member| member.layout.each_lookup(Part::Rows(rows), visit));
        };
        for group in &groups[rows.first as usize..rows.end() as usize] {
            for Member { layout, .. } in &self.members[group.clone()] {
                layout.each_lookup(Part::Rows(Rows { first: 0, count: layout.rows() }), visit);
            }
        }
    }

    pub(super) fn push_object_name(&self, object: u64, out: &mut String) {
        match self.owner_of(object) {
            Some((member, object)) => {
                out.extend(["/", &member.path]);
                member.layout.push_object_name(object, out);
            }
            None => self.members.last().into_iter().for_each(|member| member.layout.push_object_name(object, out)),
        }
    }

    pub(super) fn objects(&self) -> Vec<u64> {
        let of_member = |member: &Member| {
            let first = member.first_object;
            member.layout.objects().into_iter().map(move |object| first + object)
        };
        let mut objects: Vec<u64> = self.members.iter().flat_map(of_member).collect();
        objects.sort_unstable();
        objects.dedup();
        objects
    }

    /// Appends the ranges of the leading samples of `left`, and returns how many samples those complete. `left` is what
    /// remains to be read of `wanted`.
    pub(super) fn extents(&self, wanted: Rows, left: Rows, slab: &Slab, out: &mut Vec<Extent>) -> u64 {
        if let Some(groups) = &self.groups {
            self.group_extents(groups[left.first as usize].clone(), slab, out);
            return 1;
        }
        let largest = self.members.len() - 1;
        let end_of_turn = |index: usize, row: u64| {
            if wanted.count == 1 || largest == 0 {
                return wanted.end();
            }
            row.next_multiple_of(self.members[index].rows_per_turn(slab)).min(wanted.end())
        };
        let known = out.len();
        let turn = Rows::between(left.first, end_of_turn(largest, left.first + 1));
        let done = self.leading_extents(largest, wanted, turn, slab, out);
        let of_largest = out.len() - known;
        // Each other array has been read to the end of the turn in which the previous sample lies.
        for index in 0..largest {
            let first = if left == wanted { left.first } else { end_of_turn(index, left.first) };
            self.pending_extents(index, wanted, Rows::between(first, end_of_turn(index, left.first + done)), slab, out);
        }
        out[known..].rotate_left(of_largest);
        done
    }

    fn group_extents(&self, group: Range<usize>, slab: &Slab, out: &mut Vec<Extent>) {
        let known = out.len();
        for index in group {
            let member = &self.members[index];
            for range in &member.metadata {
                out.push(Extent {
                    samples: 1,
                    ..Extent::framing(range.object, range.offset, range.offset + range.len)
                });
            }
            let all = Rows { first: 0, count: member.layout.rows() };
            self.pending_extents(index, all, all, slab, out);
        }
        // A group of empty arrays has no bytes, but its sample must arrive.
        if out.len() == known {
            out.push(Extent { samples: 1, ..Extent::default() });
        }
        out.last_mut().expect("one was just added").close();
    }

    /// Appends all ranges of some rows of one array, as ranges that complete no sample.
    fn pending_extents(&self, index: usize, wanted: Rows, mut rows: Rows, slab: &Slab, out: &mut Vec<Extent>) {
        let known = out.len();
        while rows.count > 0 {
            rows = Rows::between(rows.first + self.leading_extents(index, wanted, rows, slab, out), rows.end());
        }
        for extent in &mut out[known..] {
            extent.samples = extent.samples.min(1);
            extent.arrival = Arrival::Later;
        }
    }

    /// Appends the ranges of the leading rows of `rows` in one array, and returns the number of those rows.
    fn leading_extents(&self, index: usize, wanted: Rows, rows: Rows, slab: &Slab, out: &mut Vec<Extent>) -> u64 {
        let member = &self.members[index];
        let (layout, slab) = member.taken_by(slab);
        let is_whole = wanted.count == layout.rows() && slab.is_whole();
        if let Some(grid) = member.grid().filter(|_| self.has_folders && is_whole && rows.first == 0) {
            out.push(Extent::framing(member.first_object, 0, grid.header));
        }
        let known = out.len();
        let mut progress = Progress::default();
        layout.extents(Part::Rows(rows), &slab, &mut progress, out);
        for extent in &mut out[known..] {
            extent.object += member.first_object;
            extent.array = index as u32 + 1;
            if is_whole {
                cover_whole_array(&layout, extent);
            }
        }
        progress.rows
    }
}

/// Adjusts an extent for a read that takes every row of its array.
fn cover_whole_array(layout: &Layout, extent: &mut Extent) {
    extent.is_over_read = false;
    match &layout.shape {
        Shape::Packed(_) => extent.arrival = Arrival::Evenly,
        // A checksum can be checked only if the bytes around the rows are read too.
        Shape::Records(records) if let Some(checksum) = records.checksum() => {
            if extent.rows.first == 0 {
                extent.start = extent.start.min(checksum.ranges[0].start);
            }
            if extent.rows.end() == records.count {
                extent.end = extent.end.max(checksum.ranges[0].end);
            }
        }
        _ => {}
    }
}

fn payload_of(members: &[Member]) -> u64 {
    members.iter().fold(0, |sum, member| sum.saturating_add(member.layout.totals().0))
}

/// Moves the largest of a sample's arrays to the end, and notes which axes the other arrays share with it.
fn put_largest_last(members: &mut [Member]) {
    let Some(largest) = (0..members.len()).max_by_key(|index| members[*index].layout.decoded_bytes()) else { return };
    let reference = members[largest].layout.row_shape().unwrap_or_default().to_vec();
    members[largest..].rotate_left(1);
    for member in members {
        let axes = member.layout.row_shape().unwrap_or_default().iter().zip(&reference).take(u64::BITS as usize);
        member.shared_axes = axes.enumerate().map(|(axis, (len, wanted))| u64::from(len == wanted) << axis).sum();
    }
}
