//! Finds the dimension of each dataset's first axis. HDF5 represents a dimension by a dataset that it calls a scale, and
//! netCDF-4 writes one scale for each of its dimensions.

use std::collections::HashMap;

use super::attributes::{Attribute, Attributes};
use super::datatype::Sequence;
use super::fields::Fields;
use super::file::File;
use super::global_heap::GlobalHeap;
use crate::format::Corruption;
use crate::format::arrays::{Dimension, StoredArray};
use crate::format::source::little;

/// This attribute of a scale has the value `SCALE_CLASS`.
const CLASS: &str = "CLASS";
const SCALE_CLASS: &[u8] = b"DIMENSION_SCALE";
/// This attribute of a dataset lists, for each axis, the addresses of the scales that are attached to the axis.
const ATTACHED_SCALES: &str = "DIMENSION_LIST";
/// netCDF also numbers its dimensions, and can be told not to attach scales. A scale has its number, and a variable
/// has a number for each axis.
const SCALE_NUMBER: &str = "_Netcdf4Dimid";
const AXIS_NUMBERS: &str = "_Netcdf4Coordinates";
pub const ATTRIBUTES: [&str; 4] = [CLASS, ATTACHED_SCALES, SCALE_NUMBER, AXIS_NUMBERS];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ScaleId {
    Address(u64),
    Number(u64),
}

/// Datasets are given by their positions in the file's list of arrays.
#[derive(Default)]
pub struct Dimensions {
    scales: HashMap<ScaleId, usize>,
    /// Each other dataset, with the scales of its first axis.
    variables: Vec<(usize, Vec<ScaleId>)>,
}

impl Dimensions {
    /// Records the dataset whose header is at `address`.
    pub fn add(
        &mut self,
        file: &File,
        heap: &mut GlobalHeap,
        address: u64,
        position: usize,
        attributes: &Attributes,
    ) -> Result<(), Corruption> {
        let number = |name| Some(ScaleId::Number(little(attributes.get(name)?.bytes.get(..4)?)));
        if attributes.get(CLASS).is_some_and(|class| class.bytes.starts_with(SCALE_CLASS)) {
            self.scales.insert(ScaleId::Address(address), position);
            self.scales.extend(number(SCALE_NUMBER).map(|id| (id, position)));
        } else if let Some(list) = attributes.get(ATTACHED_SCALES) {
            self.variables.push((position, scales_of_first_axis(file, heap, list)?));
        } else if let Some(id) = number(AXIS_NUMBERS) {
            self.variables.push((position, vec![id]));
        }
        Ok(())
    }

    /// Gives the arrays their dimensions. Scales that are attached to the same axis are one dimension, which has the
    /// name of the first of them.
    pub fn name(&self, arrays: &mut [StoredArray]) {
        // Each scale leads to an earlier scale of its dimension, if there is one.
        let mut earlier = HashMap::<usize, usize>::new();
        let first_of = |earlier: &HashMap<usize, usize>, mut scale: usize| {
            while let Some(before) = earlier.get(&scale) {
                scale = *before;
            }
            scale
        };
        let mut members: Vec<(usize, usize)> = self.scales.values().map(|scale| (*scale, *scale)).collect();
        for (position, ids) in &self.variables {
            let scales: Vec<usize> =
                ids.iter().filter_map(|id| Some(first_of(&earlier, *self.scales.get(id)?))).collect();
            let Some(&first) = scales.iter().min() else { continue };
            earlier.extend(scales.into_iter().filter(|scale| *scale != first).map(|scale| (scale, first)));
            members.push((*position, first));
        }
        for (position, scale) in members {
            let name = arrays[first_of(&earlier, scale)].path.clone();
            arrays[position].dimension = Some(Dimension { name, is_coordinate: position == scale });
        }
    }
}

fn scales_of_first_axis(file: &File, heap: &mut GlobalHeap, list: &Attribute) -> Result<Vec<ScaleId>, Corruption> {
    let descriptor = list.bytes.get(..Sequence::descriptor_len(file.widths) as usize);
    let ([Sequence { offset: 0, item_width }], Some(descriptor)) = (&list.datatype.sequences[..], descriptor) else {
        return Ok(Vec::new());
    };
    let value = heap.find(file, Fields::new(descriptor, file.widths), *item_width)?;
    let references = file.object.bytes("a list of dimension scales", value.offset, value.len)?;
    let addresses = references.chunks(*item_width as usize).filter_map(|item| Fields::new(item, file.widths).address());
    Ok(addresses.map(ScaleId::Address).collect())
}
