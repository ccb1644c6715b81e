//! A dataset's settings to a typed dataset.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Fields;
use crate::diagnostic::{Code, Diagnostic};
use crate::expr::Value;
use crate::human;
use crate::spec::{Column, Content, Dataset, Format, Kind, Names, Node, Sample, local_folder};

/// The default row group. Markers store the resulting row count, so this may never change.
const CHUNK_BYTES: f64 = (64 << 20) as f64;
const LARGEST_FILE: f64 = (1u64 << 53) as f64;
/// Parquet counts a page's bytes in 31 bits, and a row never spans pages.
const LARGEST_ROW: f64 = (1u64 << 30) as f64;
/// Parquet numbers row groups in 15 bits.
const MOST_CHUNKS: u64 = 32_767;
const MOST_COLUMNS: u64 = 100_000;

pub fn lower(mut fields: Fields) -> Option<Dataset> {
    let format = fields.required_word::<Format>("format");
    let sample = sample(&mut fields, format);
    let (names, path, root) = (names(&mut fields), path(&mut fields), root(&mut fields));
    let format = format?;
    if !format.is_table() {
        fields.forbid(&["samples_per_chunk", "compression"], &format!("to format `{format}`"));
    }
    let (files, samples_per_file, sample) = (fields.count("files")?, fields.count("samples_per_file")?, sample?);
    let by_default = if format.is_table() { (CHUNK_BYTES / sample.mean_bytes().max(1.0)) as u64 } else { u64::MAX };
    let content = Content {
        format,
        samples_per_file,
        samples_per_chunk: fields.count("samples_per_chunk").unwrap_or(by_default).clamp(1, samples_per_file),
        sample,
        compression: fields.word("compression")?,
        folders: fields.count("folders")?,
        names: names?,
        seed: fields.count("seed")?,
    };
    if let Some(message) = excess(files, &content) {
        fields.errors.push(Diagnostic::new(Code::OutOfRange, message).at(&fields.node.span, "this dataset"));
        return None;
    }
    Some(Dataset { name: fields.node.name.clone(), files, content, path: path?, root: root? })
}

fn excess(files: u64, content: &Content) -> Option<String> {
    let (sample, is_table) = (content.sample.high_bytes(), content.format.is_table());
    if files.checked_mul(content.samples_per_file).is_none_or(|samples| samples > Value::LARGEST) {
        Some(format!("a dataset holds at most {} samples", human::count(Value::LARGEST)))
    } else if sample * content.samples_per_file as f64 > LARGEST_FILE {
        Some("a file holds at most 8 PiB".into())
    } else if is_table && sample > LARGEST_ROW {
        Some(format!("a Parquet row holds at most 1 GiB, and these may reach {}", human::bytes(sample)))
    } else if is_table && content.samples_per_file.div_ceil(content.samples_per_chunk) > MOST_CHUNKS {
        Some(format!(
            "a Parquet file holds at most {} row groups; raise `samples_per_chunk`",
            human::count(MOST_CHUNKS)
        ))
    } else {
        None
    }
}

fn sample(fields: &mut Fields, format: Option<Format>) -> Option<Sample> {
    let node = fields.node;
    let mut ways = ["sample_size", "shape", "file_size"].into_iter().filter(|name| fields.is_set(name));
    let (way, second_way) = (ways.next(), ways.collect::<Vec<_>>());
    let first_column = node.children_of(Kind::Column).next();
    if way != Some("shape") && !second_way.contains(&"shape") {
        fields.forbid(&["type"], "without `shape`");
    }
    match (way, first_column) {
        (None, None) => {
            let help = "give `sample_size`, or `shape` and `type`, or `column` blocks, or `file_size` for format `raw`";
            fields.missing("a sample", help);
            None
        }
        (_, Some(first)) => {
            fields.forbid(&["sample_size", "shape", "file_size"], "beside `column` blocks");
            if let Some(format) = format.filter(|format| !format.is_table()) {
                let error = Diagnostic::new(Code::Inapplicable, format!("format `{format}` has no columns"));
                fields.errors.push(error.at(&first.span, "a column").help("use `format = parquet`"));
            }
            columns(fields).map(Sample::Columns)
        }
        (Some(way), None) => {
            fields.forbid(&second_way, &format!("beside `{way}`"));
            if way == "file_size" {
                fields.forbid(&["samples_per_file"], "beside `file_size`, which makes each file one sample");
                if let Some(format) = format.filter(|format| *format != Format::Raw) {
                    fields.forbid(&["file_size"], &format!("to format `{format}`, which takes `sample_size`"));
                }
            }
            match fields.value(way)? {
                Value::List(axes) => Some(Sample::Array {
                    shape: axes.iter().filter_map(|axis| axis.expect_count(1..=u64::MAX).ok()).collect(),
                    element: fields.required_word("type")?,
                }),
                _ => fields.distribution(way).map(Sample::Bytes),
            }
        }
    }
}

fn columns(dataset: &mut Fields) -> Option<Vec<Column>> {
    let (mut columns, mut names, mut total) = (Vec::new(), HashSet::new(), 0);
    for node in dataset.node.children_of(Kind::Column) {
        let column = column(Fields { node, errors: dataset.errors });
        total += column.as_ref().map_or(0, |column| column.count);
        if total > MOST_COLUMNS {
            let error =
                Diagnostic::new(Code::Limit, format!("a table has more than {} columns", human::count(MOST_COLUMNS)));
            dataset.errors.push(error.at(&node.span, "the limit is reached here"));
            return None;
        }
        if let Some(name) = column.iter().flat_map(Column::names).find(|name| !names.insert(name.clone())) {
            let error = Diagnostic::new(Code::Repeated, format!("two columns are named `{name}`"));
            dataset.errors.push(error.at(&node.span, "the second comes from here"));
        }
        columns.push(column);
    }
    columns.into_iter().collect()
}

fn column(mut fields: Fields) -> Option<Column> {
    Some(Column {
        name: fields.node.name.clone(),
        element: fields.required_word("type")?,
        count: fields.count("count")?,
        length: fields.distribution("length")?,
        coverage: fields.number("coverage")?.to_f64(),
    })
}

fn names(fields: &mut Fields) -> Option<Names> {
    let names = Names::try_from(fields.text("names")?.to_string());
    let reject = |needs| {
        fields.reject(Code::BadPath, "names", format!("`names` must have {needs}"), "for example: \"img_######\"")
    };
    names.map_err(reject).ok()
}

fn path(fields: &mut Fields) -> Option<String> {
    let path = fields.text("path")?;
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") || path.contains(char::is_control) {
        let message = "`path` must name a folder inside the storage: relative, and without `..`".into();
        fields.reject(
            Code::BadPath,
            "path",
            message,
            "choose the location itself with `--data`, or with a `storage` block's `url`",
        );
        return None;
    }
    Some(parts.join("/"))
}

/// The outer `None` is a failure; the inner one is the `--data` location.
fn root(dataset: &mut Fields) -> Option<Option<PathBuf>> {
    let Some(node) = dataset.node.children_of(Kind::Storage).next() else { return Some(None) };
    let Value::Text(url) = node.setting("url").value.as_ref()? else { return Some(None) };
    let folder = local_folder(Path::new(&**url))
        .map_err(|error| dataset.errors.push(error.at(node.place_of("url"), "set here")));
    folder.ok().map(Some)
}

/// wlrun owns a dataset's whole folder, so none may lie in another's.
pub fn check_folders<'a>(
    datasets: impl Iterator<Item = (&'a Node, &'a Option<Dataset>)>,
    errors: &mut Vec<Diagnostic>,
) {
    let mut folders: Vec<_> = datasets
        .filter_map(|(node, dataset)| dataset.as_ref().map(|dataset| (&dataset.root, Path::new(&dataset.path), node)))
        .collect();
    folders.sort_by_key(|(root, path, _)| (*root, *path));
    for [(outer_root, outer_path, outer), (root, path, node)] in folders.array_windows() {
        if root == outer_root && path.starts_with(outer_path) {
            let error =
                Diagnostic::new(Code::BadPath, format!("datasets `{}` and `{}` share a folder", outer.name, node.name))
                    .at(node.place_of("path"), format!("in {}", path.display()))
                    .at(outer.place_of("path"), format!("in {}", outer_path.display()));
            errors.push(error.help("give each its own `path`; to use part of a dataset, use `take` or `skip`"));
        }
    }
}
