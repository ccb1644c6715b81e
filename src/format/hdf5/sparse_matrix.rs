//! Finds compressed sparse matrices, as anndata and 10x Genomics store them: a group with the datasets `data`, `indices`
//! and `indptr`. A loader takes a row of the matrix as a sample, and `indptr` says where each row starts in the other two.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::dataset::Failure;
use super::file::File;
use super::sequences::each_run;
use crate::format::Corruption;
use crate::format::about::Array;
use crate::format::arrays::StoredArray;
use crate::format::layout::{Layout, Shape};
use crate::format::source::{MAX_HEADER, little};
use crate::lang::spec::ScanOptions;

const PARTS: [&str; 3] = ["data", "indices", "indptr"];

/// Replaces the three datasets of each matrix with one array, which has the group's path. A matrix stays apart if the
/// field `arrays` names one of its datasets.
pub fn combine(file: &File, arrays: &mut Vec<StoredArray>, options: &ScanOptions) -> Result<(), Corruption> {
    let by_path: HashMap<&str, &StoredArray> = arrays.iter().map(|array| (array.path.as_str(), array)).collect();
    let mut matrices = Vec::new();
    let mut replaced = HashSet::new();
    for group in arrays.iter().filter_map(|array| array.path.strip_suffix("/indptr")) {
        let paths = PARTS.map(|name| format!("{group}/{name}"));
        let [Some(data), Some(indices), Some(pointers)] = paths.each_ref().map(|path| by_path.get(path.as_str()))
        else {
            continue;
        };
        if !options.arrays.iter().any(|glob| paths.contains(glob))
            && let Some(starts) = read_starts(file, pointers)?
            && let Some(matrix) = matrix(group, [data, indices], &starts)
        {
            matrices.push(matrix);
            replaced.extend(paths);
        }
    }
    arrays.retain(|array| !replaced.contains(&array.path));
    arrays.extend(matrices);
    Ok(())
}

fn matrix(group: &str, parts: [&StoredArray; 2], starts: &Arc<[u64]>) -> Option<StoredArray> {
    let layouts = parts.iter().map(|part| part.layout.as_ref().ok()?.cut_at(starts)).collect::<Option<_>>()?;
    Some(StoredArray {
        path: group.into(),
        shape: vec![starts.len() as u64 - 1],
        about: Array::default(),
        compression: parts[0].compression.clone(),
        layout: Ok(Layout::side_by_side(layouts)),
        metadata: parts.iter().flat_map(|part| part.metadata.clone()).collect(),
        dimension: None,
    })
}

/// Reads `indptr`, which a loader keeps in memory. The result is `None` unless it holds integers that ascend from 0.
fn read_starts(file: &File, pointers: &StoredArray) -> Result<Option<Arc<[u64]>>, Corruption> {
    let (Ok(layout), Some(element), [count @ 2..=MAX_HEADER]) =
        (&pointers.layout, pointers.about.element, &pointers.shape[..])
    else {
        return Ok(None);
    };
    let width = element.bytes();
    if element.is_float() || count * width > MAX_HEADER {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    match &layout.shape {
        Shape::Records(records) => {
            bytes = file.object.bytes("a dataset", records.places.get(0).start, count * width)?
        }
        Shape::Grid(grid) => {
            let outcome = each_run(file, grid, &mut |_, run: &[u8]| {
                bytes.extend_from_slice(run);
                Ok(())
            });
            if let Err(Failure::Damaged(corruption)) = outcome {
                return Err(corruption);
            }
        }
        _ => {}
    }
    let starts: Arc<[u64]> = bytes.chunks(width as usize).map(little).collect();
    let is_index = starts.len() as u64 == *count && starts[0] == 0 && starts.is_sorted();
    Ok(is_index.then_some(starts))
}
