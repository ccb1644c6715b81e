//! A dataset's settings to a typed dataset.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Fields, formats};
use crate::diagnostic::{Code, Diagnostic};
use crate::expr::Value;
use crate::human;
use crate::spec::{Column, Content, Dataset, Existing, Format, Generated, Kind, Names, Node, Sample, local_folder};

const MOST_COLUMNS: u64 = 100_000;

pub fn lower(fields: Fields) -> Option<Dataset> {
    if fields.is_set("existing") {
        existing(fields).map(Dataset::Existing)
    } else {
        generated(fields).map(Dataset::Generated)
    }
}

fn existing(mut fields: Fields) -> Option<Existing> {
    const OF_GENERATED: [&str; 10] = [
        "sample_size",
        "shape",
        "type",
        "file_size",
        "chunk_shape",
        "samples_per_shard",
        "compression",
        "folders",
        "names",
        "path",
    ];
    fields.forbid(&OF_GENERATED, "beside `existing`, since the files decide that");
    if let Some(column) = fields.node.children_of(Kind::Column).next() {
        let error = Diagnostic::new(Code::Inapplicable, "`column` does not apply beside `existing`");
        fields.errors.push(error.at(&column.span, "the files decide their columns"));
    }
    let (format, root) = (fields.word::<Format>("format"), root(&mut fields));
    let declared = |name| fields.count(name).filter(|_| fields.is_set(name));
    Some(Existing {
        name: fields.node.name.clone(),
        span: fields.node.place_of("existing").clone(),
        format,
        files: declared("files"),
        samples_per_file: declared("samples_per_file"),
        samples_per_chunk: declared("samples_per_chunk"),
        seed: fields.count("seed")?,
        glob: relative(&mut fields, "existing", "files")?,
        root: root?,
    })
}

fn generated(mut fields: Fields) -> Option<Generated> {
    let format = fields.required_word::<Format>("format");
    let sample = sample(&mut fields, format);
    let (names, path, root) = (names(&mut fields), relative(&mut fields, "path", "a folder"), root(&mut fields));
    let format = format?;
    formats::forbid_others(&mut fields, format);
    let (files, samples_per_file) = (fields.count("files")?, fields.count("samples_per_file")?);
    let mut content = Content {
        format,
        samples_per_file,
        samples_per_chunk: samples_per_file,
        sample: sample?,
        compression: fields.word("compression")?,
        folders: fields.count("folders")?,
        names: names?,
        seed: fields.count("seed")?,
        chunked: false,
        chunk_shape: fields.shape("chunk_shape"),
        samples_per_shard: fields.count("samples_per_shard"),
    };
    formats::choose_chunks(&mut content, fields.count("samples_per_chunk"));
    if let Some(message) = formats::excess(files, &content) {
        fields.errors.push(Diagnostic::new(Code::OutOfRange, message).at(&fields.node.span, "this dataset"));
        return None;
    }
    Some(Generated { name: fields.node.name.clone(), files, content, path: path?, root: root? })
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
            if let Some(format) = format.filter(|format| !format.has_columns()) {
                let error = Diagnostic::new(Code::Inapplicable, format!("format `{format}` has no columns"));
                fields.errors.push(error.at(&first.span, "a column").help("use `parquet`, `csv` or `webdataset`"));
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
            match fields.shape(way) {
                Some(shape) => Some(Sample::Array { shape, element: fields.required_word("type")? }),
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

/// A path in normal form that names `what` inside the storage.
fn relative(fields: &mut Fields, field: &str, what: &str) -> Option<String> {
    let path = fields.text(field)?;
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") || path.contains(char::is_control) {
        let message = format!("`{field}` must name {what} inside the storage: relative, and without `..`");
        fields.reject(
            Code::BadPath,
            field,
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
        .filter_map(|(node, dataset)| {
            dataset.as_ref()?.generated().map(|dataset| (&dataset.root, Path::new(&dataset.path), node))
        })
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
