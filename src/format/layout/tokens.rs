//! Cuts a long run of elements, such as a file of tokens, into samples of one size.

use std::sync::Arc;

use super::{Detail, Grid, Layout, Listing, Packed, Records, Shape};
use crate::base::human;
use crate::format::Corruption;

impl Layout {
    /// A file of `len` bytes, as an array of single bytes.
    pub fn of_bytes(len: u64) -> Self {
        Records::regular(len, len, 0, 1, 1).with(Detail { array: Some((Vec::new(), 1)), ..Detail::default() }).into()
    }

    /// Cuts an array of one axis into samples of `sample_bytes`. If a sample spans several arrays, it takes equally many
    /// elements of each. Also returns the bytes at the end that are too few for a sample.
    pub fn cut(self, sample_bytes: u64) -> Result<(Self, u64), Corruption> {
        if self.rows() == 0 {
            return Ok((self, 0));
        }
        let width = self.element_bytes().ok_or_else(|| {
            Corruption::misfit(
                "`sample_size` cuts only raw files and arrays of one axis",
                "remove `sample_size`, or choose an array of one axis with `arrays`",
            )
        })?;
        if !sample_bytes.is_multiple_of(width) {
            let what = if self.is_joint() { "one element of each array" } else { "an element" };
            return Err(Corruption::misfit(
                format!("`sample_size` is not a multiple of the {} that {what} takes", human::size(width)),
                format!("use {} B", sample_bytes.next_multiple_of(width)),
            ));
        }
        let elements = sample_bytes / width;
        let tail = self.rows() % elements * width;
        Ok((self.with_elements_per_row(elements), tail))
    }

    /// Cuts an array of one axis into rows of unequal length. `starts` has each row's first element in ascending order,
    /// and then the array's length. The result is `None` for any other array.
    pub fn cut_at(&self, starts: &Arc<[u64]>) -> Option<Self> {
        let width = self.element_bytes().filter(|_| starts.last() == Some(&self.rows()))?;
        let shape = match &self.shape {
            Shape::Grid(grid) => Shape::Grid(Arc::new(Grid { row_starts: Some(starts.clone()), ..Grid::clone(grid) })),
            Shape::Records(records) => {
                let first = records.places.get(0).start;
                let mut listing = Listing::default();
                for [start, end] in starts.array_windows() {
                    listing.push(first + start * width, first + end * width, (end - start) * width);
                }
                Shape::Records(listing.finish(records.len))
            }
            _ => return None,
        };
        Some(Self { shape, ..self.clone() })
    }

    /// The bytes of a row, if a row is a single element of each array.
    fn element_bytes(&self) -> Option<u64> {
        match &self.shape {
            Shape::Grid(grid) => (grid.shape.len() == 1 && grid.row_starts.is_none()).then_some(grid.width),
            Shape::Blocks(blocks) => blocks.element_bytes(),
            Shape::Joint(joint) if !joint.has_groups() => {
                joint.members().iter().try_fold(0u64, |sum, member| sum.checked_add(member.layout.element_bytes()?))
            }
            _ => {
                let (axes, width) = self.records()?.detail.as_ref()?.array.as_ref()?;
                axes.is_empty().then_some(*width)
            }
        }
    }

    fn with_elements_per_row(&self, elements: u64) -> Self {
        let shape = match &self.shape {
            Shape::Records(records) => Shape::Records(longer_rows(records, elements)),
            Shape::Packed(packed) => {
                Shape::Packed(Arc::new(Packed { inner: longer_rows(&packed.inner, elements), ..**packed }))
            }
            Shape::Grid(grid) => Shape::Grid(Arc::new(Grid { elements_per_row: elements, ..Grid::clone(grid) })),
            Shape::Joint(joint) => {
                Shape::Joint(Arc::new(joint.with_layouts(|layout| layout.with_elements_per_row(elements))))
            }
            Shape::Blocks(blocks) => Shape::Blocks(Arc::new(blocks.with_rows_per_sample(elements))),
            other => other.clone(),
        };
        Self { shape, ..self.clone() }
    }
}

fn longer_rows(records: &Records, elements: u64) -> Records {
    let first = records.places.get(0);
    let bytes = first.payload * elements;
    let detail = Detail {
        array: Some((vec![elements], first.payload)),
        checksum: records.checksum().cloned(),
        ..Detail::default()
    };
    let places = Records::regular(records.len, 0, first.start, bytes, bytes).places;
    Records { count: records.count / elements, places, ..records.clone() }.with(detail)
}
