//! What a file's index says besides where the samples lie, for `wlrun inspect`.

use crate::lang::spec::{Element, Writers};

#[derive(Clone, Debug, Default)]
pub struct About {
    pub array: Option<Array>,
    pub columns: Vec<Column>,
    /// The codec's name.
    pub compression: Option<String>,
    /// For a file with steps: the steps that hold samples, the most writers in a step, and the data files.
    pub writers: Option<Writers>,
    /// The stored bytes of the arrays that are no part of the samples, for each byte of the samples. It is `None` if
    /// there are no such arrays.
    pub left_out_ratio: Option<f64>,
    /// The paths of the arrays that make up the samples, or `None` for a format without named arrays.
    pub chosen_arrays: Option<Vec<String>>,
    /// A glob for the groups that are the samples, if wlrun found such groups itself.
    pub sample_groups: Option<String>,
    /// Says for people which arrays make up a sample, and which are left out.
    pub array_notes: Vec<String>,
    /// Other remarks for people.
    pub notes: Vec<String>,
}

/// The array whose first axis counts samples, or the largest of several such arrays.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Array {
    /// The shape of one sample, which leaves out the first axis. `chunk_shape` leaves it out too.
    pub shape: Vec<u64>,
    /// The element type, or `None` if the language has no such type.
    pub element: Option<Element>,
    pub chunk_shape: Option<Vec<u64>>,
    pub samples_per_shard: Option<u64>,
}

/// A column of a table, or a member of a WebDataset sample.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// The column's type, as the format names it.
    pub kind: String,
    /// The closest column that wlrun can generate: a row that is not null has `length` values of this type on average.
    pub element: Element,
    pub length: f64,
    pub coverage: f64,
}

/// Summary statistics of a set of sizes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub count: u64,
    pub least: u64,
    pub most: u64,
    sum: f64,
    squares: f64,
}

impl Default for Sizes {
    fn default() -> Self {
        Self { count: 0, least: u64::MAX, most: 0, sum: 0.0, squares: 0.0 }
    }
}

impl Sizes {
    pub fn repeated(size: u64, count: u64) -> Self {
        let sum = size as f64 * count as f64;
        if count == 0 {
            Self::default()
        } else {
            Self { count, least: size, most: size, sum, squares: sum * size as f64 }
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    pub fn stdev(&self) -> f64 {
        (self.squares / self.count.max(1) as f64 - self.mean().powi(2)).max(0.0).sqrt()
    }
}

impl FromIterator<u64> for Sizes {
    fn from_iter<I: IntoIterator<Item = u64>>(sizes: I) -> Self {
        sizes.into_iter().map(|size| Self::repeated(size, 1)).fold(Self::default(), Self::and)
    }
}
