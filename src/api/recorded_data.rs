//! Tells the inference about a recorded job's data, from wlrun's own scan of the files.

use std::path::Path;

use crate::base::supervise::Cancel;
use crate::dataset;
use crate::format::{Layout, Sizes};
use crate::infer::files::Glob;
use crate::infer::reads::formats::{FormatFacts, Formats, NamedPart, Survey};
use crate::lang::spec::{Format, ScanOptions, Word};
use crate::storage::Location;

/// The ranges of a sample are averaged over this many samples of each file that was indexed.
const MAX_MEASURED_SAMPLES: u64 = 64;

/// The files of this machine. They are only read.
#[derive(Default)]
pub struct RecordedData {
    pub cancel: Cancel,
}

impl Formats for RecordedData {
    fn enclosing_file(&self, path: &str) -> Option<String> {
        let is_array = |folder: &&Path| dataset::is_folder_of_arrays(&Location::local(folder));
        let folders = Path::new(path).ancestors().skip(1).filter(|folder| folder.is_absolute());
        let outermost = folders.skip_while(|folder| !is_array(folder)).take_while(is_array).last()?;
        outermost.to_str().map(String::from)
    }

    fn survey(&self, glob: &Glob, example: &str, parts: &[String]) -> Option<Survey> {
        // A relative path counts from a working directory that the trace does not tell.
        if !Path::new(&glob.folder).is_absolute() {
            return None;
        }
        let root = Location::local(&glob.folder);
        let example = example.strip_prefix(&glob.folder).unwrap_or(example);
        let options =
            ScanOptions { arrays: parts.iter().map(|name| globset::escape(name)).collect(), ..Default::default() };
        let files =
            root.scan_in_parallel(|| dataset::survey(&root, &glob.pattern, example, &options, &self.cancel)).ok()?;
        let indexed = files.indexed.as_ref().map_or(&[][..], |(_, layouts)| layouts);
        // A folder has no length of its own, so it gets the mean of the folders that were indexed.
        let stored: Sizes = indexed.iter().map(|(_, layout)| layout.totals().1).collect();
        let lengths: Vec<u64> = files.lengths.iter().map(|len| len.unwrap_or(stored.mean() as u64)).collect();
        let format = files.indexed.as_ref().and_then(|(format, layouts)| facts(*format, layouts, &lengths));
        lengths.iter().any(|len| *len > 0).then_some(Survey { names: files.names, lengths, format })
    }
}

fn facts(format: Format, layouts: &[(usize, Layout)], lengths: &[u64]) -> Option<FormatFacts> {
    let (_, example) = layouts.first()?;
    let counts: Sizes = layouts.iter().map(|(_, layout)| layout.samples()).collect();
    let sizes = layouts.iter().map(|(_, layout)| layout.sizes()).fold(Sizes::default(), Sizes::and);
    let scale = if counts.least == counts.most {
        lengths.len() as f64 / layouts.len() as f64
    } else {
        let indexed_bytes: f64 = layouts.iter().map(|(position, _)| lengths[*position] as f64).sum();
        lengths.iter().map(|len| *len as f64).sum::<f64>() / indexed_bytes.max(1.0)
    };
    let part = |(name, bytes, ranges)| NamedPart {
        name,
        bytes,
        ranges: if format.is_folder_of_chunks() { Vec::new() } else { ranges },
    };
    (sizes.count > 0).then(|| FormatFacts {
        word: format.word().into(),
        is_table: format.is_table(),
        samples: (sizes.count as f64 * scale).round() as u64,
        samples_per_chunk: example.samples_per_chunk(),
        min_sample_bytes: sizes.least,
        max_sample_bytes: sizes.most,
        sample_ranges: sample_ranges(layouts),
        parts: example.named_parts().into_iter().map(part).collect(),
    })
}

/// The mean length of a sample's longest range, of its second longest range, and so on.
fn sample_ranges(layouts: &[(usize, Layout)]) -> Vec<f64> {
    let mut sums: Vec<f64> = Vec::new();
    let mut samples = 0;
    for (_, layout) in layouts {
        let measured = layout.samples().min(MAX_MEASURED_SAMPLES);
        for turn in 0..measured {
            let ranges = layout.ranges_of_rows(turn * (layout.samples() / measured), 1);
            let mut lengths: Vec<u64> = ranges.iter().map(|range| range.end - range.start).collect();
            lengths.sort_unstable_by(|a, b| b.cmp(a));
            sums.resize(sums.len().max(lengths.len()), 0.0);
            sums.iter_mut().zip(lengths).for_each(|(sum, len)| *sum += len as f64);
        }
        samples += measured;
    }
    sums.iter().map(|sum| sum / samples as f64).collect()
}
