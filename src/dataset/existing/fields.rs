//! Applies the fields that say what a sample is, in the same way for a scan and for `inspect`.

use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::dataset::Faults;
use crate::format::{Corruption, Index, Layout};
use crate::lang::spec::{DlioFiles, Existing, Format};

pub fn check_text_fields(dataset: &Existing, format: Format) -> Result<(), Diagnostic> {
    if format.is_text() || (dataset.options.header.is_none() && dataset.options.skip_lines.is_none()) {
        return Ok(());
    }
    let message = format!("`header` and `skip_lines` do not apply to these files, which are `{format}`");
    Err(Diagnostic::new(Code::Inapplicable, message).help("remove them, or set `format`"))
}

/// The index of a file of `len` mere bytes, which needs no read.
pub fn unframed_index(dataset: &Existing, format: Format, path: &Path, len: u64) -> Result<Index, Diagnostic> {
    let layout = match dataset.sample_bytes {
        Some(_) => Layout::of_bytes(len),
        None => Layout::raw(len, dataset.samples_per_file.unwrap_or(1))
            .map_err(|corruption| Faults::Existing(format).damaged(path, corruption))?,
    };
    Ok(Index { layout, about: Default::default() })
}

/// Divides a file into the dataset's samples. Also returns the bytes at the end that are too few for a sample.
pub fn divide(dataset: &Existing, format: Format, path: &Path, index: &Index) -> Result<(Layout, u64), Diagnostic> {
    let refusal = |corruption| Faults::Existing(format).damaged(path, corruption);
    if !dataset.options.arrays.is_empty() && index.about.chosen_arrays.is_none() {
        let reason = "`arrays` has nothing to choose from, since the file has no named arrays";
        return Err(refusal(Corruption::misfit(reason, "remove `arrays`")));
    }
    let (layout, tail_bytes) = match dataset.sample_bytes {
        Some(sample_bytes) => index.layout.clone().cut(sample_bytes).map_err(refusal)?,
        None => (index.layout.clone(), 0),
    };
    if dataset.samples_per_chunk.and(layout.samples_per_chunk()).is_some() {
        let message = format!("`samples_per_chunk` does not apply to {}, which has chunks of its own", path.display());
        return Err(Diagnostic::new(Code::Inapplicable, message).on(path).help("remove it"));
    }
    let layout = match dataset.samples_per_file {
        Some(1) => layout.into_one_sample(),
        Some(samples)
            if dataset.is_from_dlio
                && matches!(format.descriptor().dlio, Some(DlioFiles::SamplesOnLastAxis { .. })) =>
        {
            layout.with_samples_last(samples).unwrap_or(layout)
        }
        _ => layout,
    };
    Ok((layout, tail_bytes))
}

/// Fails if a file has samples, but not as many as the dataset declares.
pub fn check_count(dataset: &Existing, path: &Path, samples: u64) -> Result<(), Diagnostic> {
    let Some(declared) = dataset.samples_per_file.filter(|declared| ![0, *declared].contains(&samples)) else {
        return Ok(());
    };
    let found = human::counted(samples, "sample");
    let message = format!("{} has {found}, but `samples_per_file` is {declared}", path.display());
    Err(Diagnostic::new(Code::DifferentDataset, message).on(path).help("without `samples_per_file`, files may differ"))
}
