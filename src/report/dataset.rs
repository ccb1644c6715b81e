//! A dataset's part of the text of `wlrun plan`.

use super::page::Page;
use super::phrases::{about, extras, spread};
use crate::format::Files;
use crate::human::{self, bytes, count, counted};
use crate::plan::DatasetPlan;
use crate::spec::{Compression, Existing, Generated, Phase, Sample};

pub fn generated(page: &mut Page, spec: &Generated, plan: &DatasetPlan, writer: Option<&Phase>) {
    let content = &spec.content;
    let compression =
        (content.compression != Compression::None).then(|| format!("compression {}", content.compression));
    let place = spec.root.as_ref().map_or(spec.path.clone(), |root| root.join(&spec.path).display().to_string());
    let facts: Vec<String> =
        [content.format.to_string()].into_iter().chain(compression).chain([format!("in {place}/")]).collect();
    page.heading(&format!("dataset {}", spec.name), &facts);

    let mut files = format!("{}, each with {}", count(spec.files), counted(content.samples_per_file, "sample"));
    if content.format.is_table() {
        files += &format!(" in {}", counted(content.samples_per_file.div_ceil(content.samples_per_chunk), "row group"));
    }
    if content.chunked {
        let across = content.chunk_shape.as_ref().map_or(String::new(), |shape| format!(" by {shape:?}"));
        files += &format!(" in chunks of {}{across}", count(content.samples_per_chunk));
        files.extend(content.samples_per_shard.map(|samples| format!(" and shards of {}", count(samples))));
    }
    if content.folders > 0 {
        files += &format!("; in {}", counted(content.folders, "subfolder"));
    }
    page.row("files", files);
    let mean = format!(
        "{}{}",
        about(content.sample.fixed_bytes().is_some()),
        human::size(content.sample.mean_bytes().round() as u64)
    );
    let each = match &content.sample {
        Sample::Bytes(size) => spread(size, |size| human::size(size as u64)),
        Sample::Array { shape, element } => format!("{mean}: {element} of shape {shape:?}"),
        Sample::Columns(columns) => {
            format!("{mean} in {}", counted(columns.iter().map(|column| column.count).sum::<u64>(), "column"))
        }
    };
    page.row("samples", format!("{}, each {each}", count(plan.samples)));
    let expected = if plan.bytes_are_exact { "" } else { " expected" };
    let framing = extras(&[(plan.framing_bytes, "framing", content.is_plain() && !content.varies_within_files())]);
    page.row("size", format!("{}{expected}{framing}", page.strong(&bytes(plan.bytes as f64))));
    if let Some(writer) = writer {
        page.row("made by", format!("phase {}", writer.name));
    }
}

pub fn existing(page: &mut Page, spec: &Existing, plan: &DatasetPlan, files: &Files) {
    let place = spec.root.as_ref().map_or(spec.glob.clone(), |root| root.join(&spec.glob).display().to_string());
    page.heading(&format!("dataset {}", spec.name), &[plan.format.into(), format!("existing, in {place}")]);
    let (fewest, most) = files.samples_per_file();
    let range = if fewest < most { format!("{} to ", count(fewest)) } else { String::new() };
    let empty = files.entries().iter().filter(|entry| entry.samples == 0).count() as u64;
    let empty = if empty > 0 { format!(", but for {} with none", count(empty)) } else { String::new() };
    page.row("files", format!("{}, each with {range}{}{empty}", count(plan.files), counted(most, "sample")));
    page.row(
        "samples",
        format!("{}, of {} on average", count(plan.samples), bytes(plan.bytes as f64 / plan.samples.max(1) as f64)),
    );
    page.row(
        "size",
        format!("{}{}", page.strong(&bytes(plan.bytes as f64)), extras(&[(plan.framing_bytes, "framing", true)])),
    );
}
