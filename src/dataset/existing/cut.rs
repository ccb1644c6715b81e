//! Finds the files that have too few or too many samples, in a dataset whose indexes are otherwise not read.

use std::collections::HashMap;

use rayon::prelude::*;

use super::walk::Found;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::lang::spec::{DlioFiles, Format};

/// The samples that each such file really has, by the file's position in `found`.
///
/// A truncated file is smaller than the others, so indexes are read from the smallest file up until a file is whole.
/// A file with too many samples is likely to be the largest, whose index is read too.
/// wlrun may be unable to parse DLIO's files. If `opaque` is set, the largest file is tried first to find that out.
pub fn odd_files(
    format: Format,
    found: &[Found],
    declared: u64,
    opaque: bool,
    indexed_samples: &(dyn Fn(&str) -> Result<u64, Diagnostic> + Sync),
    cancel: &Cancel,
) -> Result<HashMap<usize, u64>, Diagnostic> {
    let mut odd = HashMap::new();
    let mut by_size: Vec<usize> = (0..found.len()).collect();
    by_size.par_sort_by_key(|position| found[*position].len);
    let largest_position = by_size[by_size.len() - 1];
    let largest = &found[largest_position];
    // The caller reads the first file's index.
    if !opaque && declared > 1 && largest.len > found[0].len {
        let samples = indexed_samples(&largest.name)?;
        odd.extend((samples != declared).then_some((largest_position, samples)));
    }
    by_size.retain(|position| found[*position].len < largest.len);
    // A table's footer is read, and its rows are counted, whenever it is opened.
    if format.has_footer() || by_size.is_empty() || (opaque && indexed_samples(&largest.name).is_err()) {
        return Ok(odd);
    }
    let counts_samples = declared > 1 && (!opaque || format.descriptor().dlio == Some(DlioFiles::Countable));
    let samples_of = |position: &usize| match indexed_samples(&found[*position].name) {
        Ok(samples) if counts_samples => Ok(samples),
        Ok(_) => Ok(declared),
        Err(error) if matches!(error.code, Code::ShortFile | Code::CorruptFile) => Ok(0),
        Err(error) => Err(Box::new(error)),
    };
    let mut rest = &by_size[..];
    while !rest.is_empty() {
        cancel.check()?;
        let (batch, later) = rest.split_at(odd.len().clamp(1, 256).min(rest.len()));
        let counts: Vec<u64> = batch.par_iter().map(samples_of).collect::<Result<_, _>>().map_err(|error| *error)?;
        odd.extend(
            batch
                .iter()
                .copied()
                .zip(counts.iter().copied())
                .filter(|(_, samples)| *samples < declared || (*samples > declared && !opaque)),
        );
        rest = if counts[counts.len() - 1] < declared { later } else { &[] };
    }
    Ok(odd)
}
