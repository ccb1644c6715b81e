//! Converts a dataset's settings to a typed dataset.

use std::collections::HashSet;
use std::path::PathBuf;

use super::place::{connection, relative, root};
use super::{Fields, formats, shaped_samples, tree};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::random::Distribution;
use crate::lang::expr::Value;
use crate::lang::spec::{
    ArrayScope, Column, ColumnLayout, ColumnOrder, Content, Convention, CopyOf, Dataset, Existing, Format, Generated,
    Kind, Model, Names, Sample, ScanOptions,
};

const MAX_COLUMNS: u64 = 100_000;
const WAYS_TO_A_SAMPLE: [&str; 5] = ["sample_size", "shape", "file_size", "sample_sizes", "weights_of"];
const OF_EXISTING_TEXT: [&str; 2] = ["header", "skip_lines"];

/// `copied` is the dataset that a phase copies to this one.
pub fn lower(fields: Fields, copied: Option<usize>, models: &[Option<Model>]) -> Option<Dataset> {
    if fields.is_set("existing") {
        existing(fields, copied).map(Dataset::Existing)
    } else if fields.is_set("directories") {
        directories(fields).map(Dataset::Generated)
    } else {
        generated(fields, models).map(Dataset::Generated)
    }
}

fn existing(mut fields: Fields, copied: Option<usize>) -> Option<Existing> {
    const OF_GENERATED: &[&str] = &[
        "column_layout",
        "column_order",
        "compress_ratio",
        "dedup_ratio",
        "partitions",
        "shape",
        "type",
        "file_size",
        "sample_sizes",
        "size_weights",
        "directories",
        "chunk_shape",
        "samples_per_shard",
        "steps",
        "writers",
        "aggregators",
        "compression",
        "folders",
        "names",
        "layout",
    ];
    let copy_of = match copied {
        Some(source) => Some(CopyOf { source, path: relative(&mut fields, "path", "a folder")? }),
        None => {
            fields.forbid(&["path"], "beside `existing`, since the files decide that");
            None
        }
    };
    fields.forbid(&[OF_GENERATED, &tree::FIELDS].concat(), "beside `existing`, since the files decide that");
    fields.forbid(&["prefill"], "beside `existing`, since those files are only read");
    if let Some(column) = fields.node.children_of(Kind::Column).next() {
        let error = Diagnostic::new(Code::Inapplicable, "`column` does not apply beside `existing`");
        fields.errors.push(error.at(&column.span, "the files decide their columns"));
    }
    let format = fields.word::<Format>("format");
    let root = root(&mut fields);
    formats::check_is_built_in(&mut fields, format);
    if let Some(format) = format.filter(|format| !format.is_text()) {
        fields.forbid(&OF_EXISTING_TEXT, &format!("to format `{format}`"));
    }
    let header = if fields.is_set("header") { fields.flag("header") } else { None };
    let sample_bytes = cut_size(&mut fields, format);
    let arrays = array_globs(&mut fields, format);
    let is_one_sample = fields.is_set("samples_per_file") && fields.count("samples_per_file") == Some(1);
    let array_scope = if is_one_sample { ArrayScope::WholeFile } else { ArrayScope::Shared };
    let declared = |name| if fields.is_set(name) { fields.count(name) } else { None };
    let skip_lines = declared("skip_lines");
    Some(Existing {
        name: fields.node.name.clone(),
        span: fields.node.place_of("existing").clone(),
        format,
        files: declared("files"),
        samples_per_file: declared("samples_per_file"),
        samples_per_chunk: declared("samples_per_chunk"),
        sample_bytes,
        seed: fields.count("seed")?,
        glob: relative(&mut fields, "existing", "files")?,
        connection: connection(&mut fields, root.as_ref()?.as_deref()),
        root: root?,
        default_root: None,
        is_from_dlio: false,
        copy_of,
        options: ScanOptions { arrays, array_scope, header, skip_lines },
    })
}

/// The `sample_size` of an existing dataset.
fn cut_size(fields: &mut Fields, format: Option<Format>) -> Option<u64> {
    let size = fields.distribution("sample_size")?.fixed();
    fields.forbid(&["samples_per_file"], "beside `sample_size`, which decides how many samples an existing file has");
    if let Some(format) = format.filter(|format| !format.is_unframed() && !format.is_array()) {
        fields.forbid(&["sample_size"], &format!("to existing `{format}` files, which say where their samples lie"));
    } else if size.is_none() {
        let message = "existing files cannot be cut into samples of random sizes".into();
        fields.reject(Code::WrongType, "sample_size", message, "give one size, such as `8 KiB`");
    }
    size
}

fn array_globs(fields: &mut Fields, format: Option<Format>) -> Vec<String> {
    let Some(Value::List(items)) = fields.value("arrays") else { return Vec::new() };
    if let Some(format) = format.filter(|format| !format.is_array()) {
        fields.forbid(&["arrays"], &format!("to format `{format}`, which has no named arrays"));
    }
    if items.is_empty() {
        fields.reject(Code::OutOfRange, "arrays", "`arrays` names no array".into(), "remove it, and wlrun chooses");
    }
    let texts = items.iter().filter_map(|item| if let Value::Text(text) = item { Some(text) } else { None });
    // HDF5's tools print paths with a leading slash.
    let globs: Vec<String> = texts.map(|text| text.trim_matches('/').into()).collect();
    for (glob, error) in globs.iter().filter_map(|glob| Some((glob, globset::Glob::new(glob).err()?))) {
        let message = format!("`{glob}` is no glob: {}", error.kind());
        fields.reject(Code::BadPath, "arrays", message, "put a special character in brackets, as in `[[]`");
    }
    globs
}

fn generated(mut fields: Fields, models: &[Option<Model>]) -> Option<Generated> {
    fields.forbid(&["arrays"], "without `existing`");
    let format = fields.required_word::<Format>("format");
    fields.forbid(&OF_EXISTING_TEXT, "without `existing`");
    let sample = sample(&mut fields, format);
    let names = names(&mut fields);
    let path = relative(&mut fields, "path", "a folder");
    let root = root(&mut fields);
    let format = format?;
    formats::check_is_built_in(&mut fields, Some(format));
    formats::forbid_others(&mut fields, format);
    let samples_per_file = fields.count("samples_per_file")?;
    let ratio = |name| fields.number(name).map(|ratio| ratio.to_f64()).filter(|ratio| *ratio > 1.0);
    let mut content = Content {
        samples_per_file,
        compression: fields.word("compression")?,
        folders: fields.count("folders")?,
        chunk_shape: fields.shape("chunk_shape"),
        samples_per_shard: fields.count("samples_per_shard"),
        layout: fields.word("layout"),
        column_layout: fields.word("column_layout").filter(|layout| *layout != ColumnLayout::Flat),
        column_order: fields.word("column_order").filter(|order| *order != ColumnOrder::Declared),
        compress_ratio: ratio("compress_ratio"),
        dedup_ratio: ratio("dedup_ratio"),
        ..Content::new(format, sample?, names?, fields.count("seed")?)
    };
    let files = shaped_samples::apply(&mut fields, &mut content, models)?;
    let declared_sample = take_dlios_sizes(&mut content);
    content.files_per_partition = files_per_partition(&mut fields, files);
    tree::plant(&mut fields, &mut content, files)?;
    formats::forbid_needless(&mut fields, &content);
    if content.has_no_bytes() {
        fields.forbid(&["compress_ratio", "dedup_ratio"], "to empty files");
    }
    if format.has_steps() {
        content.writers = Some(formats::writers(&mut fields, samples_per_file)?);
    }
    formats::choose_chunks(&mut content, fields.count("samples_per_chunk"));
    if let Some(message) = formats::excess(files, &content) {
        fields.errors.push(Diagnostic::new(Code::OutOfRange, message).at(&fields.node.span, "this dataset"));
        return None;
    }
    Some(Generated { declared_sample, ..placed(fields, files, content, path, root)? })
}

fn directories(mut fields: Fields) -> Option<Generated> {
    const OF_DIRECTORIES: [&str; 6] = ["directories", "folders", "names", "path", "storage", "seed"];
    let node = fields.node;
    let names_of_fields = node.settings.iter().map(|setting| setting.field.name);
    let others: Vec<&str> =
        names_of_fields.filter(|name| !OF_DIRECTORIES.contains(name) && !tree::FIELDS.contains(name)).collect();
    fields.forbid(&others, "beside `directories`");
    if let Some(column) = node.children_of(Kind::Column).next() {
        let error = Diagnostic::new(Code::Inapplicable, "`column` does not apply beside `directories`");
        fields.errors.push(error.at(&column.span, "directories hold no data"));
    }
    let names = names(&mut fields);
    let path = relative(&mut fields, "path", "a folder");
    let root = root(&mut fields);
    let mut content = Content {
        directories: true,
        folders: fields.count("folders")?,
        ..Content::new(Format::PLAIN, Sample::Bytes(Distribution::Fixed(0)), names?, fields.count("seed")?)
    };
    let count = fields.count("directories")?;
    tree::plant(&mut fields, &mut content, count)?;
    placed(fields, count, content, path, root)
}

/// Gives generated content its place. `path` and `root` are `None` if their fields have errors.
fn placed(
    mut fields: Fields,
    files: u64,
    content: Content,
    path: Option<String>,
    root: Option<Option<PathBuf>>,
) -> Option<Generated> {
    let name = fields.node.name.clone();
    let span = fields.node.place_of("path").clone();
    let connection = connection(&mut fields, root.as_ref()?.as_deref());
    Some(Generated {
        name,
        files,
        content,
        path: path?,
        root: root?,
        connection,
        is_prefilled: fields.flag("prefill")?,
        declared_sample: None,
        has_default_names: !fields.is_set("names"),
        span,
    })
}

/// Turns `layout = dlio_exact` into DLIO's layout with DLIO's sizes, and returns the sample that was declared.
fn take_dlios_sizes(content: &mut Content) -> Option<Sample> {
    if content.layout != Some(Convention::DlioExact) {
        return None;
    }
    content.layout = Some(Convention::Dlio);
    let declared = content.sample.clone();
    if let Sample::Bytes(size) = &mut content.sample {
        *size = size.as_rectangles();
    }
    Some(declared)
}

fn files_per_partition(fields: &mut Fields, files: u64) -> Option<u64> {
    let partitions = fields.count("partitions")?;
    if fields.count("folders") != Some(0) {
        fields.forbid(&["folders"], "beside `partitions`");
    }
    fields.forbid(&["layout"], "beside `partitions`");
    if !files.is_multiple_of(partitions) {
        let message = format!("{} do not divide evenly among {partitions} partitions", human::counted(files, "file"));
        fields.reject(
            Code::OutOfRange,
            "partitions",
            message,
            format!("use {} files", files.next_multiple_of(partitions)),
        );
    }
    Some(files.div_ceil(partitions))
}

fn sample(fields: &mut Fields, format: Option<Format>) -> Option<Sample> {
    let node = fields.node;
    let mut ways = WAYS_TO_A_SAMPLE.into_iter().filter(|name| fields.is_set(name));
    let way = ways.next();
    let second_way = ways.collect::<Vec<_>>();
    let first_column = node.children_of(Kind::Column).next();
    if way != Some("shape") && !second_way.contains(&"shape") {
        fields.forbid(&["type"], "without `shape`");
    }
    if !fields.is_set("sample_sizes") {
        fields.forbid(&["size_weights"], "without `sample_sizes`");
    }
    match (way, first_column) {
        (None, None) => {
            let help = "give `sample_size`, or `shape` and `type`, or `column` blocks, or `file_size` for format `raw`";
            fields.missing("a sample", help);
            None
        }
        (_, Some(first)) => {
            fields.forbid(&WAYS_TO_A_SAMPLE, "beside `column` blocks");
            if let Some(format) = format.filter(|format| !format.has_columns()) {
                let error = Diagnostic::new(Code::Inapplicable, format!("format `{format}` has no columns"));
                let help = format!("use {}", Format::choices(Format::has_columns));
                fields.errors.push(error.at(&first.span, "a column").help(help));
            }
            columns(fields).map(Sample::Columns)
        }
        (Some(way), None) => {
            fields.forbid(&second_way, &format!("beside `{way}`"));
            if way == "file_size" {
                fields.forbid(&["samples_per_file"], "beside `file_size`, which makes each file one sample");
                if let Some(format) = format.filter(|format| !format.is_unframed()) {
                    fields.forbid(&["file_size"], &format!("to format `{format}`, which takes `sample_size`"));
                }
            }
            match fields.shape(way) {
                // `shaped_samples::apply` replaces this.
                _ if shaped_samples::FIELDS.contains(&way) => Some(Sample::Bytes(Distribution::Fixed(1))),
                Some(shape) => Some(Sample::Array { shape, element: fields.required_word("type")? }),
                _ => fields.distribution(way).map(Sample::Bytes),
            }
        }
    }
}

fn columns(dataset: &mut Fields) -> Option<Vec<Column>> {
    let mut columns = Vec::new();
    let mut names = HashSet::new();
    let mut total = 0;
    for node in dataset.node.children_of(Kind::Column) {
        let column = column(Fields { node, errors: dataset.errors });
        total += column.as_ref().map_or(0, |column| column.count);
        if total > MAX_COLUMNS {
            let error =
                Diagnostic::new(Code::Limit, format!("a table has more than {} columns", human::count(MAX_COLUMNS)));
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
    fields.refuse_none("coverage", "write `coverage = 0%` for only nulls, or `coverage = 100%` for the default");
    Some(Column {
        name: fields.node.name.clone(),
        element: fields.required_word("type")?,
        count: fields.count("count")?,
        length: fields.distribution("length")?,
        coverage: fields.number("coverage")?.to_f64(),
        popularity: fields
            .value("popularity")
            .and_then(|value| if let Value::Popularity(popularity) = value { Some(*popularity) } else { None }),
    })
}

fn names(fields: &mut Fields) -> Option<Names> {
    let names = Names::try_from(match fields.word("layout") {
        Some(Convention::Dlio | Convention::DlioExact) if !fields.is_set("names") => {
            let total = fields.count("files")?.to_string();
            format!("img_{}_of_{total}", "#".repeat(total.len()))
        }
        _ => fields.text("names")?.to_string(),
    });
    let reject = |needs| {
        fields.reject(Code::BadPath, "names", format!("`names` must have {needs}"), "for example: \"img_######\"")
    };
    names.map_err(reject).ok()
}
