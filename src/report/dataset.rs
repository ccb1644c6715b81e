//! A dataset's part of the text of `wlrun plan`.

use super::page::Page;
use super::phrases::{about, extras, spread};
use crate::base::diagnostic::escape_controls;
use crate::base::human::{self, bytes, count, counted};
use crate::format::Files;
use crate::lang::spec::{BoundPhase, Compression, Content, Existing, Generated, Placement, Sample, Writers};
use crate::plan::DatasetPlan;

pub fn generated(page: &mut Page, spec: &Generated, plan: &DatasetPlan, writer: Option<&BoundPhase>) {
    let content = &spec.content;
    let compression =
        (content.compression != Compression::None).then(|| format!("compression {}", content.compression));
    let place = spec.root.as_ref().map_or(spec.path.clone(), |root| root.join(&spec.path).display().to_string());
    let facts: Vec<String> =
        [plan.format.clone()].into_iter().chain(compression).chain([format!("in {place}/")]).collect();
    page.heading(&format!("dataset {}", spec.name), &facts);

    let each_file = if content.has_no_bytes() {
        "empty".into()
    } else {
        format!("with {}", counted(content.samples_per_file, "sample"))
    };
    let mut files = format!("{}, each {each_file}", count(spec.files));
    if let Some(table) = content.format.table() {
        let groups = content.samples_per_file.div_ceil(content.samples_per_chunk);
        files += &format!(" in {}", counted(groups, table.group_noun));
    }
    if content.chunked {
        let across = content.chunk_shape.as_ref().map_or(String::new(), |shape| format!(" by {shape:?}"));
        files += &format!(" in chunks of {}{across}", count(content.samples_per_chunk));
        files.extend(content.samples_per_shard.map(|samples| format!(" and shards of {}", count(samples))));
    }
    if let Some(Writers { steps, writers, aggregators }) = content.writers {
        files += &format!(
            " in {} by {}, in {}",
            counted(steps, "step"),
            counted(writers, "writer"),
            counted(aggregators, "data file")
        );
    }
    if let Some(tree) = content.tree {
        let leaves = if tree.leaves_only { "the leaves of " } else { "" };
        files +=
            &format!("; in {leaves}{} of {}", counted(content.folders, "tree"), counted(tree.directories(), "folder"));
    } else if content.folders > 0 {
        files += &format!("; in {}", counted(content.folders, "subfolder"));
    }
    page.row(if content.directories { "directories" } else { "files" }, files);
    if let (Some(each), Some(first), Some(last)) =
        (content.files_per_partition, content.partition_of(0), content.partition_of(spec.files - 1))
    {
        page.row(
            "partitions",
            format!("{} of {}, from {first} to {last}", count(spec.files / each), counted(each, "file")),
        );
    }
    if !content.has_no_bytes() {
        samples_and_size(page, content, plan);
    }
    if let Some(writer) = writer {
        page.row("made by", format!("phase {}", writer.name));
    }
}

fn samples_and_size(page: &mut Page, content: &Content, plan: &DatasetPlan) {
    let mean = format!(
        "{}{}",
        about(content.sample.fixed_bytes().is_some()),
        human::size(content.sample.mean_bytes().round() as u64)
    );
    let each = match &content.sample {
        _ if content.weights.is_some() => format!("a tensor, of {mean} on average"),
        _ if !content.size_classes.is_empty() => {
            format!("{mean} on average, from {} classes of sizes", content.size_classes.len())
        }
        Sample::Bytes(size) => spread(size, |size| human::size(size as u64)),
        Sample::Array { shape, element } => format!("{mean}: {element} of shape {shape:?}"),
        Sample::Columns(columns) => {
            format!("{mean} in {}", counted(columns.iter().map(|column| column.count).sum::<u64>(), "column"))
        }
    };
    page.row("samples", format!("{}, each {each}", count(plan.samples)));
    let layout = [
        content.column_layout.map(|_| "each block of like columns in one map"),
        content.column_order.map(|_| "the most popular columns first"),
    ];
    let ratios = [(content.compress_ratio, "compresses"), (content.dedup_ratio, "deduplicates")];
    let ratios = ratios.into_iter().filter_map(|(ratio, verb)| Some(format!("{verb} {} to 1", ratio?)));
    for (label, facts) in
        [("layout", layout.into_iter().flatten().map(String::from).collect::<Vec<_>>()), ("content", ratios.collect())]
    {
        if !facts.is_empty() {
            page.row(label, facts.join("; "));
        }
    }
    let expected = if plan.bytes_are_exact { "" } else { " expected" };
    let framing = extras(&[(plan.framing_bytes, "framing", content.is_plain() && !content.varies_within_files())]);
    page.row("size", format!("{}{expected}{framing}", page.strong(&bytes(plan.bytes as f64))));
}

pub fn existing(page: &mut Page, spec: &Existing, plan: &DatasetPlan, files: &Files) {
    let (kind, path) =
        spec.copy_of.as_ref().map_or(("existing", &spec.glob), |copy| ("a copy of existing files", &copy.path));
    let place = spec.root.as_ref().map_or(path.clone(), |root| root.join(path).display().to_string());
    page.heading(&format!("dataset {}", spec.name), &[plan.format.clone(), format!("{kind}, in {place}")]);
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
    if let Some(first) = files.entries().first().filter(|entry| !entry.array_notes.is_empty()) {
        let whose = if files.count > 1 { format!("in {}, ", first.name) } else { String::new() };
        page.row("arrays", escape_controls(&format!("{whose}{}", first.array_notes.join("; "))));
    }
    if let Some(tails) = plan.tail_bytes {
        let cut = counted(files.entries().iter().filter(|entry| entry.tail_bytes > 0).count() as u64, "file");
        page.row("left out", format!("{} at the end of {cut}, too short for a sample", bytes(tails as f64)));
    }
}

pub fn placement(page: &mut Page, placement: &Placement) {
    if placement.is_per_host {
        page.row("scope", "each host has its own");
    }
    if let Some(tier) = &placement.tier {
        let capacity = human::size(tier.capacity.get());
        let block = human::size(tier.block.get());
        page.row("cache", format!("up to {capacity} in blocks of {block}, in {}/", tier.folder("".as_ref()).display()));
    }
}

/// `has_cluster` says whether the workload declares its hosts and their memory, which a rule may need.
pub fn required_size(page: &mut Page, plan: &DatasetPlan, has_cluster: bool) {
    let Some((files, size)) = plan.required_files.zip(plan.required_bytes) else { return };
    let required = page.strong(&format!("{}, {}", counted(files, "file"), bytes(size as f64)));
    let advice = if files > plan.files { "; add `--grow`" } else { "" };
    page.row("rules ask", format!("at least {required}{advice}"));
    if !has_cluster {
        page.row("", "they may ask for more once `cluster.hosts` and `cluster.memory` are set");
    }
}
