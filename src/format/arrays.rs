//! Turns the named arrays of one file into the file's samples. A format lists its arrays, and this module chooses.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Corruption;
use super::about::{About, Array};
use super::array_choice::{Choice, Chooser, some_of};
use super::interface::Index;
use super::layout::{Joint, Layout, Member, MetadataRange, Shape};
use crate::lang::spec::{ArrayScope, ScanOptions, Word};

/// A read of a whole file goes from its start to its end if the one chosen array leaves out at most this share of it.
const MAX_SHARE_READ_IN_PASSING: f64 = 0.01;

/// One of the arrays of a file.
#[derive(Clone)]
pub struct StoredArray {
    /// The array's name inside the file, as in `data/demo_0/actions`. It has no leading `/`.
    pub path: String,
    /// All axes, the first included. A scalar has none, and its layout has one row.
    pub shape: Vec<u64>,
    pub about: Array,
    /// The codec's name.
    pub compression: Option<String>,
    /// Where the rows of this array alone lie, as records, a compressed stream, a grid or [`Layout::side_by_side`]. An
    /// error says why the bytes cannot be located, and is reported only if the array is chosen.
    pub layout: Result<Layout, Corruption>,
    /// What the format's library reads to open this array, beyond the file's own metadata.
    pub metadata: Vec<MetadataRange>,
    /// The dimension that the first axis runs along, if the file names it.
    pub dimension: Option<Dimension>,
}

/// A named dimension, such as netCDF's `time`. Two dimensions of one length are still two dimensions.
#[derive(Clone)]
pub struct Dimension {
    pub name: String,
    /// Whether the array only labels the dimension's steps, as `lat` does.
    pub is_coordinate: bool,
}

/// A file that holds named arrays.
pub struct ArrayFile {
    pub arrays: Vec<StoredArray>,
    /// The file's true size, which for a folder is the size of all its objects.
    pub stored_bytes: u64,
    /// What the format's library reads to open the file, whichever arrays it then reads.
    pub metadata: Vec<MetadataRange>,
}

impl StoredArray {
    pub(super) fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |elements, axis| elements.saturating_mul(*axis))
    }

    fn describe(&self) -> String {
        let element = self.about.element.map_or(String::new(), |element| format!("{} ", element.word()));
        format!("`{}` ({element}{:?})", self.path, self.shape)
    }
}

impl ArrayFile {
    /// Chooses the arrays that make up the samples, and describes the file.
    pub fn index(self, options: &ScanOptions) -> Result<Index, Corruption> {
        self.assemble(options, false)
    }

    /// Like [`Self::index`], for a folder in which each array is a subfolder that numbers its own objects.
    pub fn index_folders(self, options: &ScanOptions) -> Result<Index, Corruption> {
        self.assemble(options, true)
    }

    fn assemble(self, options: &ScanOptions, has_folders: bool) -> Result<Index, Corruption> {
        let chooser = Chooser::new(&self.arrays);
        let choice = chooser.choose(options, self.stored_bytes)?;
        let mut about = self.about(&choice, &chooser, options);
        let mut metadata = self.metadata.clone();
        let mut joint = match choice {
            Choice::Rows(chosen) => {
                let mut members = self.members(&chosen, has_folders);
                metadata.extend(members.iter_mut().flat_map(|member| std::mem::take(&mut member.metadata)));
                match &members[..] {
                    [] => return Ok(Index { layout: Layout::raw(0, 1)?.in_file(self.stored_bytes, metadata), about }),
                    [only] if !has_folders && self.is_read_as_file(&only.layout, &about, options) => {
                        return Ok(Index { layout: only.layout.clone().in_file(self.stored_bytes, metadata), about });
                    }
                    _ => Joint::of_rows(members),
                }
            }
            Choice::Groups { groups, .. } => {
                let mut groups: Vec<Vec<Member>> =
                    groups.iter().map(|group| self.members(group, has_folders)).collect();
                hoist_common_metadata(&mut groups, &mut metadata);
                about.array = None;
                Joint::of_groups(groups)
            }
        };
        if has_folders {
            joint = joint.in_folders()?;
        }
        Ok(Index { layout: Layout::from(Shape::Joint(Arc::new(joint))).in_file(self.stored_bytes, metadata), about })
    }

    /// Whether the layout of the one chosen array can stand for the file. Such a layout of records reads the whole
    /// file for a unit that takes all samples.
    fn is_read_as_file(&self, layout: &Layout, about: &About, options: &ScanOptions) -> bool {
        let other_bytes = self.stored_bytes.saturating_sub(layout.totals().0);
        let leaves_out_little = other_bytes as f64 <= MAX_SHARE_READ_IN_PASSING * self.stored_bytes as f64;
        layout.records().is_none()
            || about.left_out_ratio.is_none()
            || options.array_scope == ArrayScope::Largest
            || (options.arrays.is_empty() && leaves_out_little)
    }

    /// The chosen arrays of one sample that have rows. An array that links give several names is taken once.
    fn members(&self, chosen: &[usize], has_folders: bool) -> Vec<Member> {
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        for array in chosen.iter().map(|array| &self.arrays[*array]) {
            let Ok(layout) = &array.layout else { continue };
            let is_alias =
                !has_folders && layout.first_place().is_some_and(|place| !seen.insert((place, layout.totals().0)));
            if layout.rows() > 0 && !is_alias {
                let mut metadata = array.metadata.clone();
                let member = |part: &Layout| Member::new(&array.path, part.clone(), std::mem::take(&mut metadata));
                members.extend(layout.parts_of_rows().into_iter().map(member));
            }
        }
        members
    }

    fn about(&self, choice: &Choice, chooser: &Chooser, options: &ScanOptions) -> About {
        let chosen = choice.arrays();
        let is_chosen: HashSet<usize> = chosen.iter().copied().collect();
        let left_out: Vec<usize> = (0..self.arrays.len()).filter(|array| !is_chosen.contains(array)).collect();
        let describe = |arrays: &[usize]| some_of(arrays.iter().map(|array| self.arrays[*array].describe()).collect());
        let mut notes = Vec::new();
        match choice {
            Choice::Rows(_) if self.arrays.len() < 2 => {}
            Choice::Rows(arrays) => notes.push(format!("a sample is a row of {}", describe(arrays))),
            Choice::Groups { groups, pattern: Some(pattern) } => {
                notes.push(format!("a sample is each match of `{pattern}`, such as {}", describe(&groups[0])));
            }
            Choice::Groups { groups, .. } => {
                notes.push(format!("a sample is a group of whole arrays, such as {}", describe(&groups[0])));
            }
        }
        if !left_out.is_empty() {
            let explain = |array: &usize| match &self.arrays[*array] {
                array if !options.arrays.is_empty() => format!("`{}`", array.path),
                other => format!("`{}` ({})", other.path, chooser.why_left_out(*array)),
            };
            notes.push(format!("left out: {}", some_of(left_out.iter().map(explain).collect())));
        }
        let decoded_bytes = |array: &&StoredArray| array.layout.as_ref().map_or(0, Layout::decoded_bytes);
        let largest = chosen.iter().map(|array| &self.arrays[*array]).max_by_key(decoded_bytes);
        let left_out_ratio = chooser.payload(&left_out) as f64 / chooser.payload(&chosen).max(1) as f64;
        About {
            array: largest.map(|array| array.about.clone()),
            compression: largest.and_then(|array| array.compression.clone()),
            left_out_ratio: (!left_out.is_empty()).then_some(left_out_ratio),
            chosen_arrays: Some(chosen.iter().map(|array| self.arrays[*array].path.clone()).collect()),
            sample_groups: if let Choice::Groups { pattern, .. } = choice { pattern.clone() } else { None },
            array_notes: notes,
            ..About::default()
        }
    }
}

/// Moves the metadata that every group needs to the file's own metadata, which is read once after each open. A group
/// keeps each of its other ranges once.
fn hoist_common_metadata(groups: &mut [Vec<Member>], of_file: &mut Vec<MetadataRange>) {
    let mut users = HashMap::<MetadataRange, usize>::new();
    for group in groups.iter_mut() {
        let mut seen: HashSet<MetadataRange> = of_file.iter().copied().collect();
        for member in group {
            member.metadata.retain(|range| range.len > 0 && seen.insert(*range));
            member.metadata.iter().for_each(|range| *users.entry(*range).or_default() += 1);
        }
    }
    let count = groups.len();
    for (position, group) in groups.iter_mut().enumerate() {
        for member in group {
            let common: Vec<MetadataRange> = member.metadata.extract_if(.., |range| users[range] == count).collect();
            if position == 0 {
                of_file.extend(common);
            }
        }
    }
}
