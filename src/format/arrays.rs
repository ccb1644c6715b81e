//! Turns the named arrays of one file into the file's samples. A format lists its arrays, and this module chooses.

use super::Corruption;
use super::about::{About, Array};
use super::interface::Index;
use super::layout::{Layout, MetadataRange};
use crate::lang::spec::ScanOptions;

/// One of the arrays of a file.
pub struct StoredArray {
    /// The array's name inside the file, as in `data/demo_0/actions`. It has no leading `/`.
    pub path: String,
    /// All axes, the first included. A scalar has none, and its layout has one row.
    pub shape: Vec<u64>,
    pub about: Array,
    /// The codec's name.
    pub compression: Option<String>,
    /// Where the rows of this array alone lie, as records, a compressed stream or a grid. An error says why the bytes
    /// cannot be located, and is reported only if the array is chosen.
    pub layout: Result<Layout, Corruption>,
    /// What the format's library reads to open this array, beyond the file's own metadata.
    pub metadata: Vec<MetadataRange>,
}

/// A file that holds named arrays.
pub struct ArrayFile {
    pub arrays: Vec<StoredArray>,
    /// The file's true size, which for a folder is the size of all its objects.
    pub stored_bytes: u64,
    /// What the format's library reads to open the file, whichever arrays it then reads.
    pub metadata: Vec<MetadataRange>,
}

impl ArrayFile {
    /// Chooses the arrays that make up the samples, and describes the file.
    pub fn index(mut self, options: &ScanOptions) -> Result<Index, Corruption> {
        let count = self.arrays.len();
        self.arrays.retain(|array| options.arrays.is_empty() || options.arrays.contains(&array.path));
        let payload = |array: &StoredArray| array.layout.as_ref().map_or(0, |layout| layout.totals().0);
        let Some(largest) = self.arrays.into_iter().rev().max_by_key(|array| (payload(array), array.shape.len()))
        else {
            return Ok(Index::of_raw(0));
        };
        let mut about = About {
            array: Some(largest.about),
            compression: largest.compression,
            has_other_arrays: count > 1,
            ..About::default()
        };
        if count > 1 {
            about.notes.push(format!("samples come from `{}`, the largest of {count} datasets", largest.path));
        }
        let metadata = [self.metadata, largest.metadata].concat();
        Ok(Index { layout: largest.layout?.in_file(self.stored_bytes, metadata), about })
    }
}
