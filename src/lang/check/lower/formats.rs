//! What each format asks of a generated dataset.

use super::Fields;
use crate::base::diagnostic::Code;
use crate::base::human;
use crate::lang::expr::Value;
use crate::lang::spec::{
    Chunking, Compression, Content, Element, Format, MAX_LISTED_SAMPLES, OnDisk, Sample, Word, Writers,
};

const MIB: f64 = (1 << 20) as f64;
/// The default sizes of a row group and of an array chunk. Markers store the resulting row counts, so these sizes may
/// never change.
const GROUP_BYTES: f64 = 64.0 * MIB;
const CHUNK_BYTES: f64 = 16.0 * MIB;
const MAX_FILE_BYTES: f64 = (1u64 << 53) as f64;
/// The smallest size of an image. An image's headers alone would not fit in less.
const MIN_IMAGE_BYTES: f64 = 256.0;

pub fn forbid_others(fields: &mut Fields, format: Format) {
    let reason = format!("to format `{format}`");
    if format.has_steps() {
        fields.forbid(&["samples_per_chunk"], &format!("{reason}, whose chunks follow from `steps` and `writers`"));
    } else {
        fields.forbid(&["steps", "writers", "aggregators"], &reason);
    }
    if matches!(format.chunking(), Chunking::Never | Chunking::ByWriter) {
        fields.forbid(&["chunk_shape"], &reason);
    } else if !fields.is_set("shape") {
        fields.forbid(&["chunk_shape"], "without `shape`");
    }
    if !format.is_in_dlio() {
        fields.forbid(&["layout"], &format!("{reason}, which DLIO does not have"));
    }
    if !matches!(format.on_disk(), OnDisk::FolderOfChunks { has_shards: true }) {
        fields.forbid(&["samples_per_shard"], &reason);
    }
    match (fields.word("compression"), format.codecs()) {
        (None | Some(Compression::None), _) => {}
        (_, []) => fields.forbid(&["compression"], &reason),
        (Some(codec), codecs) if !codecs.contains(&codec) => {
            let help = format!("it takes {}", human::quoted(codecs.iter().map(|codec| codec.word()), "or"));
            fields.reject(Code::Inapplicable, "compression", format!("`{codec}` does not apply {reason}"), help);
        }
        _ => {}
    }
}

pub fn check_is_built_in(fields: &mut Fields, format: Option<Format>) {
    let error = format.and_then(|format| format.check_is_built_in().err());
    fields.errors.extend(error.map(|error| error.at(fields.node.place_of("format"), "set here")));
}

/// Refuses the fields that differ from their defaults but could not change the files.
pub fn forbid_needless(fields: &mut Fields, content: &Content) {
    let format = content.format;
    let blocks = content.blocks();
    let to_format = format!("to format `{format}`");
    let problems: [(&str, bool, &str); 8] = [
        ("column_layout", format.table().is_none_or(|table| table.leaves_per_map.is_none()), &to_format),
        ("column_layout", blocks.iter().all(|block| block.count == 1), "without a `column` block that has a `count`"),
        ("column_order", !format.is_table(), &to_format),
        ("column_order", content.column_layout.is_some(), "beside `column_layout = map`"),
        ("column_order", blocks.iter().all(|block| block.popularity.is_none()), "unless a column has a `popularity`"),
        ("compress_ratio", format.is_table() || format.is_image() || format.is_text(), &to_format),
        (
            "compress_ratio",
            content.compression != Compression::None,
            "beside `compression`, which would leave storage nothing to compress",
        ),
        ("dedup_ratio", !format.is_unframed(), "to a format whose framing shifts its blocks; use `raw`"),
    ];
    let used = [
        ("column_layout", content.column_layout.is_some()),
        ("column_order", content.column_order.is_some()),
        ("compress_ratio", content.compress_ratio.is_some()),
        ("dedup_ratio", content.dedup_ratio.is_some()),
    ];
    for (name, _) in used.into_iter().filter(|(_, is_used)| *is_used) {
        let problem = problems.iter().find(|(field, applies, _)| *field == name && *applies);
        problem.inspect(|(_, _, reason)| fields.forbid(&[name], reason));
    }
}

/// Reads the fields of a format with steps, and checks that they divide a file's `samples` evenly.
pub fn writers(fields: &mut Fields, samples: u64) -> Option<Writers> {
    let writers = Writers {
        steps: fields.count("steps")?,
        writers: fields.count("writers")?,
        aggregators: fields.count("aggregators")?,
    };
    let blocks = writers.blocks();
    let of_blocks = if fields.is_set("writers") { "writers" } else { "steps" };
    let (field, message, help) = if blocks > Writers::MAX_BLOCKS {
        let message = format!("a file holds at most {} blocks", human::count(Writers::MAX_BLOCKS));
        (of_blocks, message, "use fewer `steps` or `writers`, and more `files`".into())
    } else if !samples.is_multiple_of(blocks) {
        let message = format!(
            "a file's {} cannot be divided evenly among {} and {}",
            human::counted(samples, "sample"),
            human::counted(writers.steps, "step"),
            human::counted(writers.writers, "writer")
        );
        (of_blocks, message, format!("set `samples_per_file` to a multiple of {blocks}"))
    } else if !writers.writers.is_multiple_of(writers.aggregators) {
        let message = format!(
            "{} cannot be divided evenly among {} aggregators",
            human::counted(writers.writers, "writer"),
            writers.aggregators
        );
        ("aggregators", message, "make `writers` a multiple of `aggregators`".into())
    } else {
        return Some(writers);
    };
    fields.reject(Code::OutOfRange, field, message, help);
    None
}

pub fn choose_chunks(content: &mut Content, declared: Option<u64>) {
    let is_asked = declared.is_some() || content.chunk_shape.is_some() || content.compression != Compression::None;
    content.chunked = match content.format.chunking() {
        // A writer's block has no padding and no index of its own, so the file stays plain.
        Chunking::Never | Chunking::ByWriter => false,
        Chunking::OnRequest => is_asked,
        Chunking::Always => true,
    };
    let sample = content.sample.mean_bytes().max(1.0);
    let samples = content.samples_per_file;
    let fitting = |bytes: f64| ((bytes / sample) as u64).max(1);
    let by_default = match content.samples_per_shard {
        _ if let Some(table) = content.format.table() => fitting(GROUP_BYTES).min(table.max_default_group_rows),
        _ if let Some(writers) = content.writers => samples / writers.blocks(),
        _ if !content.chunked => samples,
        // A shard is read in parts, so its chunks default to the smallest size.
        Some(_) => 1,
        // The last chunk is padded, so chunks are made as equal as they can be.
        None => samples.div_ceil(samples.div_ceil(fitting(CHUNK_BYTES))),
    };
    content.samples_per_chunk = declared.unwrap_or(by_default).min(samples);
}

/// Says what the format cannot hold, if the dataset exceeds a limit.
pub fn excess(files: u64, content: &Content) -> Option<String> {
    let format = content.format;
    let descriptor = format.descriptor();
    let sample = content.sample.high_bytes();
    let samples = content.samples_per_file;
    let is_listed = content.varies_within_files() && !format.is_table();
    let max_samples = descriptor.max_samples_per_file.or(is_listed.then_some(MAX_LISTED_SAMPLES));
    if files.checked_mul(samples).is_none_or(|samples| samples > Value::MAX) {
        Some(format!("a dataset holds at most {} samples", human::count(Value::MAX)))
    } else if sample * samples as f64 > MAX_FILE_BYTES {
        Some("a file holds at most 8 PiB".into())
    } else if let Some(max_bytes) = descriptor.max_sample_bytes
        && sample > max_bytes as f64
    {
        let largest = human::size(max_bytes);
        Some(format!("a `{format}` sample holds at most {largest}, and these may reach {}", human::bytes(sample)))
    } else if let Some(table) = format.table()
        && samples.div_ceil(content.samples_per_chunk) > table.max_groups
    {
        Some(format!(
            "a table's file holds at most {}; raise `samples_per_chunk`",
            human::counted(table.max_groups, table.group_noun)
        ))
    } else if let Some(max_samples) = max_samples
        && samples > max_samples
    {
        Some(format!("such a `{format}` file holds at most {} samples; use more files", human::count(max_samples)))
    } else if format.is_table() && content.has_element(Element::Bfloat16) {
        Some(format!("`{format}` has no `bfloat16`; `int16` has its size"))
    } else if let Some(reason) = (descriptor.refusal)(content) {
        Some(reason.into())
    } else if content.chunked {
        chunk_excess(content)
    } else if format.is_image() {
        image_excess(content).map(String::from)
    } else {
        None
    }
}

fn chunk_excess(content: &Content) -> Option<String> {
    let (across, bytes_of_sample): (u64, f64) = match (&content.sample, &content.chunk_shape) {
        (Sample::Array { shape, element }, Some(chunk)) => {
            if chunk.len() != shape.len() || chunk.iter().zip(shape).any(|(chunk, len)| chunk > len) {
                return Some(format!(
                    "`chunk_shape` must have the axes of `shape`, {shape:?}, and be no longer on any"
                ));
            }
            let across = shape.iter().zip(chunk).map(|(len, chunk)| len.div_ceil(*chunk)).product();
            (across, chunk.iter().product::<u64>() as f64 * element.bytes() as f64)
        }
        _ => (1, content.sample.high_bytes()),
    };
    let rows = content.samples_per_file.max(content.samples_per_shard.unwrap_or(0));
    if content.samples_per_shard.is_some_and(|shard| !shard.is_multiple_of(content.samples_per_chunk)) {
        Some(format!("`samples_per_shard` must be a multiple of the {} in a chunk", content.samples_per_chunk))
    } else if bytes_of_sample * content.samples_per_chunk as f64 > 1024.0 * MIB {
        Some("a chunk holds at most 1 GiB; lower `samples_per_chunk` or `chunk_shape`".into())
    } else {
        let chunks = across.saturating_mul(rows.div_ceil(content.samples_per_chunk));
        (chunks > 1 << 22).then(|| format!("a file holds at most 2^22 chunks, and these have {}", human::count(chunks)))
    }
}

fn image_excess(content: &Content) -> Option<&'static str> {
    match &content.sample {
        _ if content.samples_per_file > 1 => Some("an image file holds one sample"),
        Sample::Array { shape, element } => {
            let is_picture = matches!(shape[..], [..=65_500, ..=65_500] | [..=65_500, ..=65_500, 1 | 3]);
            (!is_picture || *element != Element::Uint8).then_some(
                "an image is `uint8` of shape [height, width] or [height, width, 3], with sides of at most 65,500",
            )
        }
        sample => (sample.mean_bytes() < MIN_IMAGE_BYTES).then_some("an image takes at least 256 B"),
    }
}
