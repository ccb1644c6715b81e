//! Replaces the job's datasets with generated look-alikes, so that the workload names nothing of the job.

use std::path::Path;

use super::super::look_alike;
use super::super::options::DEFAULT_DATA;
use crate::base::supervise::Cancel;
use crate::compiler::Workload;
use crate::dataset::{self, DataSummary, Scope, Tally};
use crate::format::{Column, Sizes};
use crate::infer::Model;
use crate::infer::outline::{self, Block, Evidence, count};
use crate::lang::spec::{Dataset, Existing, Format, fields};
use crate::recording::{FileId, Recording};
use crate::storage::Location;

const SELECT: &str = " | select(";
/// If the selected columns and the others take turns more often, each kind is stored side by side.
const MAX_COLUMN_RUNS: usize = 6;

/// `original` is the model, compiled.
pub fn replace_existing(model: &mut Model, original: &Workload, recording: &Recording) {
    model.workload.fields.retain(|field| field.name != "default_data");
    let (mut phases, mut blocks): (Vec<Block>, Vec<Block>) =
        std::mem::take(&mut model.workload.blocks).into_iter().partition(|block| block.kind == "phase");
    for block in &mut blocks {
        block.fields.retain(|field| field.name != "path");
        let dataset = original.spec.datasets.iter().find(|dataset| dataset.name() == block.name);
        let Some(dataset @ Dataset::Existing(existing)) = dataset.filter(|_| block.kind == "dataset") else { continue };
        block.fields.clear();
        block.blocks.clear();
        let summary = summarise(existing, &dataset.folder(Path::new(DEFAULT_DATA)));
        if let Some(summary) = &summary {
            for line in look_alike::lines(summary) {
                match line.strip_prefix("# ") {
                    Some(departure) => model.doubts.push(format!("`{}` is a look-alike: {departure}", block.name)),
                    None => add_line(block, &line),
                }
            }
        } else {
            let target = model.targets.iter().find(|target| target.name == block.name);
            describe_recorded(block, existing, recording, target.map_or(&[], |target| &target.files[0]));
        }
        let mut streams = Vec::new();
        selecting_streams(&mut phases, &block.name, &mut streams);
        rename_columns(block, summary.as_ref().map_or(&[], |summary| &summary.about.columns), streams);
    }
    model.workload.blocks = [blocks, phases].concat();
}

/// Collects the streams that take some columns of `dataset`.
fn selecting_streams<'a>(phases: &'a mut [Block], dataset: &str, streams: &mut Vec<&'a mut String>) {
    for Block { fields, blocks, .. } in phases {
        // A stream that takes `some` of all columns names none.
        let names_columns = |value: &str| value.split_once(SELECT).is_some_and(|(_, picks)| picks.starts_with('"'));
        let is_wanted = |value: &str| value.split(' ').next() == Some(dataset) && names_columns(value);
        streams.extend(fields.iter_mut().map(|field| &mut field.value).filter(|value| is_wanted(value)));
        selecting_streams(blocks, dataset, streams);
    }
}

/// Declares the columns that the streams select apart from the others, and makes the streams select them by their new
/// names. Without `columns`, the streams take whole files.
fn rename_columns(dataset: &mut Block, columns: &[Column], streams: Vec<&mut String>) {
    if streams.is_empty() {
        return;
    }
    let is_selected = |column: &Column| streams.iter().any(|stream| stream.contains(&outline::text(&column.name)));
    let mut runs: Vec<Vec<Column>> = columns.chunk_by(|a, b| is_selected(a) == is_selected(b)).map(Vec::from).collect();
    if runs.len() > MAX_COLUMN_RUNS {
        runs = <[_; 2]>::from(columns.iter().cloned().partition::<Vec<_>, _>(is_selected)).into();
    }
    let mut selected = Vec::new();
    dataset.blocks.clear();
    for run in runs {
        for line in look_alike::table_columns(&run) {
            add_line(dataset, &line);
            let name = format!("c{}", dataset.blocks.len() - 1);
            if is_selected(&run[0]) {
                selected.push(name.clone());
            }
            dataset.blocks.last_mut().expect("the line is a column").name = name;
        }
    }
    for stream in streams {
        let (before, rest) = stream.split_once(SELECT).expect("the stream selects");
        // No later stage has a text, so the stage ends at the first bracket after the last quote.
        let after = rest[rest.rfind('"').unwrap_or(0)..].split_once(')').map_or("", |(_, after)| after);
        let stage = if selected.is_empty() { String::new() } else { format!("{SELECT}{})", selected.join(", ")) };
        *stream = format!("{before}{stage}{after}");
    }
}

fn summarise(existing: &Existing, folder: &Path) -> Option<DataSummary> {
    let location = Location::local(folder);
    let inspect = || dataset::inspect(&location, Scope::Glob, false, existing, &Tally::default(), &Cancel::default());
    // A generated table cannot have one sample for all its rows.
    let can_imitate = |summary: &DataSummary| !summary.format.is_table() || existing.samples_per_file != Some(1);
    location.scan_in_parallel(inspect).ok().filter(|summary| summary.samples > 0 && can_imitate(summary))
}

/// Adds a field, or a `column` block with its fields.
fn add_line(block: &mut Block, line: &str) {
    if let Some((name, statements)) = line.strip_prefix("column ").and_then(|rest| rest.split_once(" { ")) {
        let mut column = Block::new("column", name);
        statements.trim_end_matches(" }").split("; ").for_each(|statement| add_line(&mut column, statement));
        block.blocks.push(column);
    } else if let Some((name, value)) = line.split_once(" = ")
        && let Some(field) = fields::all().find(|field| field.name == name)
    {
        block.set(field.name, value, Evidence::Measured, "");
    }
}

/// Describes files that cannot be inspected by the sizes that the recording shows.
fn describe_recorded(block: &mut Block, existing: &Existing, recording: &Recording, files: &[FileId]) {
    let sizes: Sizes = files.iter().filter_map(|file| recording.file(*file).size).collect();
    let cut_samples = existing.sample_bytes.map(|bytes| sizes.mean() as u64 / bytes);
    let samples = existing.samples_per_file.or(cut_samples).unwrap_or(1).max(1);
    let mean = existing.sample_bytes.map_or(sizes.mean() / samples as f64, |bytes| bytes as f64);
    let stdev = if samples == 1 { sizes.stdev().min(0.05 * mean * (files.len() as f64).sqrt()) } else { 0.0 };
    block.set("format", Format::PLAIN, Evidence::Assumed, "plain files of the job's sizes");
    block.set("files", count(files.len().max(1) as u64), Evidence::Measured, "");
    if samples > 1 {
        block.set("samples_per_file", count(samples), Evidence::Inferred, "");
    }
    block.set("sample_size", look_alike::distribution(mean, stdev, " B"), Evidence::Measured, "");
}
