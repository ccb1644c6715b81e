//! What a format's library does when it opens a file in order to keep it, beyond the headers that every open reads.

use super::extent::share;
use super::layout::{Layout, MetadataRange, Shape};
use super::{Files, registry};
use crate::lang::spec::OnDisk;

/// An index that is read in full is read in requests of this size.
const MAX_READ_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpeningStep {
    /// Opens an object that stays open. The reads that follow take the place of the object's usual header.
    Keep {
        object: u64,
    },
    /// Opens an object for the reads up to the next `Close`. `maps` says whether `io = mmap` applies to these reads.
    Visit {
        object: u64,
        maps: bool,
    },
    Read {
        offset: u64,
        len: u64,
    },
    /// Tells the kernel that a mapped range will be needed. The range may reach beyond the end of the file.
    WillNeed {
        offset: u64,
        len: u64,
    },
    Close,
}

/// The steps that open an object, read its first `len` bytes and close it.
pub(super) fn visit(object: u64, len: u64, maps: bool) -> Vec<OpeningStep> {
    let offsets = (0..len).step_by(MAX_READ_BYTES as usize);
    let reads = offsets.map(|offset| OpeningStep::Read { offset, len: MAX_READ_BYTES.min(len - offset) });
    [OpeningStep::Visit { object, maps }].into_iter().chain(reads).chain([OpeningStep::Close]).collect()
}

/// The steps that open a file to keep it, and read some ranges. Each range is an offset and a length.
pub(super) fn keep(ranges: impl IntoIterator<Item = (u64, u64)>) -> Vec<OpeningStep> {
    let reads = ranges.into_iter().map(|(offset, len)| OpeningStep::Read { offset, len });
    [OpeningStep::Keep { object: 0 }].into_iter().chain(reads).collect()
}

/// The steps that open a table without a footer. If PyArrow maps the file, it asks the kernel for each body that it passes.
fn walk_headers(mut headers: Vec<(u64, u64)>, is_mapped: bool) -> Vec<OpeningStep> {
    if !is_mapped {
        return keep(headers);
    }
    headers.sort_unstable();
    let mut steps = vec![OpeningStep::Keep { object: 0 }];
    for (index, &(offset, len)) in headers.iter().enumerate() {
        steps.push(OpeningStep::Read { offset, len });
        let body_start = offset + len;
        let body_end = headers.get(index + 1).map_or(u64::MAX, |(next_offset, _)| *next_offset);
        if body_end > body_start {
            steps.push(OpeningStep::WillNeed { offset: body_start, len: body_end - body_start });
        }
    }
    steps
}

impl Files {
    /// The steps with which a loader opens a file that it will keep. Most formats have none. `layout` is the file's
    /// layout if that is known, and `is_mapped` says whether the loader maps the file.
    pub fn opening(&self, file: u64, layout: Option<&Layout>, is_mapped: bool) -> Vec<OpeningStep> {
        match layout {
            Some(Layout { shape: Shape::Table(footer), .. }) if self.format.is_scanned_table() => {
                walk_headers(footer.group_headers(), is_mapped)
            }
            _ if self.format.is_scanned_table() => walk_headers(self.expected_group_headers(file).collect(), is_mapped),
            Some(layout) if self.format.is_folder_of_chunks() => {
                let read = |range: MetadataRange| visit(range.object, range.len, false);
                array_descriptions(layout).into_iter().flat_map(read).collect()
            }
            Some(layout) => registry::file_format(self.format).opening(layout, is_mapped),
            None => Vec::new(),
        }
    }

    /// The indexes beside an existing file that its opening reads. [`objects`](Self::objects) does not list them.
    pub fn indexes_beside(&self, file: u64) -> Vec<u64> {
        if !self.are_existing() || !matches!(self.format.on_disk(), OnDisk::FileWithIndexes(_)) {
            return Vec::new();
        }
        let visited = |step| if let OpeningStep::Visit { object, .. } = step { Some(object) } else { None };
        let steps = self.opening(file, self.layout(file).as_ref(), false);
        let mut objects: Vec<u64> = steps.into_iter().filter_map(visited).collect();
        objects.dedup();
        objects
    }

    /// Estimates the headers of a table that has not been scanned, for a plan or a simulation.
    fn expected_group_headers(&self, file: u64) -> impl Iterator<Item = (u64, u64)> {
        let groups = self.chunks_before(file, self.samples_in(file));
        let (file_len, _) = self.table_lengths(file);
        let header_len = registry::table_format(self.format).overheads().page_header_bytes.unwrap_or(1.0) as u64;
        (0..groups).map(move |group| (share(file_len, 0, group, groups), header_len))
    }
}

/// The objects that describe the arrays in a folder of chunks.
fn array_descriptions(layout: &Layout) -> Vec<MetadataRange> {
    let arrays = match &layout.shape {
        Shape::Grid(grid) => vec![(0, grid.header)],
        Shape::Joint(joint) => joint.first_objects_and_headers(),
        _ => Vec::new(),
    };
    arrays
        .into_iter()
        .filter(|(_, len)| *len > 0)
        .map(|(object, len)| MetadataRange { object, offset: 0, len })
        .collect()
}
