//! The slice of a tensor that one rank takes under tensor parallelism.

use serde::{Deserialize, Serialize};

use super::extent::{Extent, Rows};
use super::layout::Records;

/// The projections that are cut along their input axis, by the names that Hugging Face's models give them.
const CUT_BY_INPUT: [&str; 9] = ["o_proj", "out_proj", "down_proj", "dense", "dense_4h_to_h", "fc2", "w2", "wo", "o"];
/// Every rank holds the whole router of a mixture of experts.
const ROUTERS: [&str; 2] = ["gate", "router"];

/// Slice number `part` of the tensor in row `row`, which is cut into `parts` slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorSlice {
    pub row: u64,
    pub part: u32,
    pub parts: u32,
}

/// The axis along which a tensor is cut.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TensorAxis {
    /// The product of the axes before it. A slice has this many ranges of bytes.
    ranges: u64,
    /// The length of the axis, or 0 if every rank takes the whole tensor.
    len: u64,
}

impl TensorAxis {
    pub(super) fn of(name: &str, shape: &[u64]) -> Self {
        let is_named = |names: &[&str]| name.split('.').any(|part| names.contains(&part));
        if shape.len() < 2 || is_named(&ROUTERS) {
            return Self { ranges: 1, len: 0 };
        }
        let axis = shape.len() - if is_named(&CUT_BY_INPUT) { 1 } else { 2 };
        Self { ranges: shape[..axis].iter().fold(1, |product, len| product.saturating_mul(*len)), len: shape[axis] }
    }
}

impl TensorSlice {
    /// Appends the slice's ranges, which together count as one sample.
    pub(super) fn extents(self, records: &Records, out: &mut Vec<Extent>) {
        let record = records.places.get(self.row);
        let rows = Rows { first: self.row, count: 1 };
        let detail = records.detail.as_ref().expect("`shard(slices)` is checked against the format");
        let TensorAxis { ranges, len } = detail.tensor_axes[self.row as usize];
        let parts = u64::from(self.parts);
        if parts == 1 || len < parts || record.payload == 0 {
            out.push(Extent::toward(rows, record.start, record.end, record.payload));
        } else {
            let stride = record.payload / ranges;
            let offset = |part: u64| (u128::from(stride) * u128::from(len * part / parts) / u128::from(len)) as u64;
            let from = offset(self.part.into());
            let to = offset(u64::from(self.part) + 1);
            let starts = (0..ranges).map(|range| record.start + range * stride);
            out.extend(starts.map(|start| Extent::toward(rows, start + from, start + to, to - from)));
        }
        out.last_mut().expect("a range was appended").close();
    }
}
