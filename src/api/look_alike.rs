//! Describes a synthetic twin of an inspected dataset: the storage sees the same I/O, but none of the original's names
//! appear.
//!
//! Generated values do not compress, so the twin takes the stored sizes of the original.

use crate::base::human;
use crate::dataset::DataSummary;
use crate::format::Column;
use crate::lang::spec::{Compression, Container, Word, Writers};

fn number(value: u64) -> String {
    if value < 10_000 { value.to_string() } else { human::grouped(&value.to_string(), '_') }
}

/// Writes a size distribution, with `unit` after each number. It is lognormal if a normal distribution would reach
/// below zero.
pub fn distribution(mean: f64, stdev: f64, unit: &str) -> String {
    let [mean, stdev] = [mean.max(1.0), stdev].map(|value| value.round() as u64);
    match (stdev, if 3 * stdev > mean { "lognormal" } else { "normal" }) {
        _ if 100 * stdev < mean => format!("{}{unit}", number(mean)),
        (_, shape) => format!("{shape}({}{unit}, stdev: {}{unit})", number(mean), number(stdev)),
    }
}

pub fn block(summary: &DataSummary) -> String {
    let body: String = lines(summary).iter().map(|line| format!("  {line}\n")).collect();
    let files = human::counted(summary.files, "file");
    let bytes = human::bytes(summary.stored as f64);
    let basis = if summary.read < summary.files { ", estimated from some of them" } else { "" };
    format!("# A look-alike of {files} with {bytes}{basis}. It has none of their content.\ndataset data {{\n{body}}}\n")
}

/// The lines of the block. Each is a field, a `column` block or a comment.
pub fn lines(summary: &DataSummary) -> Vec<String> {
    let format = summary.format;
    let about = &summary.about;
    let filled = summary.files as f64 * summary.samples_per_file.count as f64 / summary.read as f64;
    let per_file = (summary.samples as f64 / filled).round().max(1.0) as u64;
    let writers = about.writers.map(|original| even_writers(original, per_file));
    let files = (summary.samples as f64 / per_file as f64).round().max(1.0) as u64;
    let mut lines = vec![format!("format = {format}"), format!("files = {}", number(files))];
    // Generated blocks are equal, so the samples may be fewer and larger to keep the total.
    let original_per_file = per_file;
    let per_file = writers.map_or(per_file, |writers| per_file - per_file % writers.blocks());
    if per_file > 1 {
        lines.push(format!("samples_per_file = {}", number(per_file)));
    }

    if let Some(Writers { steps, writers, aggregators }) = writers {
        let counts = [("steps", steps), ("writers", writers), ("aggregators", aggregators)];
        lines.extend(counts.map(|(field, count)| format!("{field} = {}", number(count))));
    }
    if summary.folders > 1 {
        lines.push(format!("folders = {}", number(summary.folders)));
    }

    let named = about
        .compression
        .as_deref()
        .map(|name| Compression::from_word(name).filter(|codec| format.codecs().contains(codec)));
    let codec = named.and_then(|same| same.or(format.codecs().last().copied()));
    let sizes = &summary.sample_sizes;
    // A generated file has one array, which then stands for all arrays of the original file.
    let left_out_ratio = about.left_out_ratio.filter(|ratio| *ratio > 0.1);
    let is_merged = left_out_ratio.is_some();
    let bytes = (summary.payload as f64 * (1.0 + left_out_ratio.unwrap_or(0.0))).min(summary.stored as f64);
    let growth = original_per_file as f64 / per_file as f64;
    let mean = growth * bytes / summary.samples as f64;
    // With few random sizes, a wide spread could give any total. This cap keeps the total's standard deviation within
    // 5%.
    let draws = if format.sizes_each_sample() { summary.samples } else { files };
    let stdev = sizes.stdev().min(0.05 * mean * (draws as f64).sqrt());
    let array = about.array.as_ref().and_then(|array| Some((array, array.element?))).filter(|(array, element)| {
        let bytes = array.shape.iter().product::<u64>() * element.bytes();
        !array.shape.is_empty() && !is_merged && (0.9..=1.01).contains(&(mean / bytes as f64))
    });
    match (format.container(), array) {
        (Container::Table(_), _) => lines.extend(table_columns(&about.columns)),
        (Container::Archive, _) => lines.extend(members(&about.columns, mean, stdev)),
        (_, Some((array, element))) => {
            lines.extend([format!("shape = {:?}", array.shape), format!("type = {element}")]);
            let chunk = array.chunk_shape.iter().flatten().zip(&array.shape).map(|(chunk, len)| *chunk.min(len));
            let chunk = Some(Vec::from_iter(chunk)).filter(|chunk| !chunk.is_empty() && *chunk != array.shape);
            lines.extend(chunk.map(|chunk| format!("chunk_shape = {chunk:?}")));
        }
        _ => {
            let grown = if codec.is_some() { 1.0 / format.compressed_share() } else { 1.0 };
            let least = if format.is_image() { 256.0 } else { 1.0 };
            lines.push(format!("sample_size = {}", distribution((mean * grown).max(least), stdev * grown, " B")));
        }
    }
    if let Some(chunk) = summary.samples_per_chunk.filter(|_| writers.is_none()).map(|samples| samples.min(per_file)) {
        let shard = about.array.as_ref().and_then(|array| array.samples_per_shard);
        lines.push(format!("samples_per_chunk = {}", number(chunk)));
        lines.extend(shard.map(|samples| format!("samples_per_shard = {}", number(samples.next_multiple_of(chunk)))));
    }
    lines.extend(codec.map(|codec| format!("compression = {codec}")));
    let departures = [
        (
            is_merged || about.chosen_arrays.as_ref().is_some_and(|arrays| arrays.len() > 1),
            "one array stands for the several of each file",
        ),
        (
            writers != about.writers || per_file != original_per_file,
            "unlike the original, it has equal blocks and data files",
        ),
        (about.compression.is_some() && codec.is_none(), "unlike the original, it is not compressed"),
        (
            stdev < 0.9 * sizes.stdev() && !format.is_table(),
            "sizes spread less than the original's, so that the total stays close",
        ),
    ];
    lines.extend(departures.iter().filter(|(applies, _)| *applies).map(|(_, departure)| format!("# {departure}")));
    lines
}

/// The nearest counts that give every block at least one of a file's `samples`, and every aggregator as many writers.
fn even_writers(original: Writers, samples: u64) -> Writers {
    let max_blocks = samples.min(Writers::MAX_BLOCKS);
    let steps = original.steps.clamp(1, max_blocks);
    let writers = original.writers.clamp(1, max_blocks / steps);
    let aggregators = original.aggregators.clamp(1, writers);
    Writers { steps, writers: writers - writers % aggregators, aggregators }
}

/// Columns with equal fields share a block.
pub fn table_columns(columns: &[Column]) -> Vec<String> {
    let mut kinds: Vec<(String, u64)> = Vec::new();
    for column in columns {
        // Page headers add a little to every column, which should not turn values into lists.
        let length = (column.length - 0.25).ceil().max(1.0);
        let percent = (100.0 * column.length / length).round().max(1.0);
        let mut fields = format!("type = {}", column.element);
        if length > 1.0 {
            fields += &format!("; length = {}", number(length as u64));
        }
        if percent < 97.0 {
            fields += &format!("; coverage = {percent}%");
        }
        match kinds.iter_mut().find(|(known, _)| *known == fields) {
            Some((_, count)) => *count += 1,
            None => kinds.push((fields, 1)),
        }
    }
    let count = |count: u64| if count > 1 { format!("; count = {count}") } else { String::new() };
    (0..).zip(kinds).map(|(index, (fields, like))| format!("column c{index} {{ {fields}{} }}", count(like))).collect()
}

/// The largest member gets the spread of the whole sample.
fn members(columns: &[Column], sample: f64, spread: f64) -> Vec<String> {
    let mean = |column: &Column| column.length * column.coverage;
    let largest = columns.iter().map(mean).fold(0.0, f64::max);
    let total = columns.iter().map(mean).sum::<f64>();
    let member = |(index, column): (u64, &Column)| {
        let stdev = if mean(column) == largest { spread } else { 0.0 };
        format!(
            "column m{index} {{ type = uint8; length = {} }}",
            distribution(mean(column) * sample / total, stdev, "")
        )
    };
    (0..).zip(columns).map(member).collect()
}
