//! Imports the `dataset` section as the datasets for training and evaluation.

use super::place::Storage;
use super::{put, put_or, unfollowed, value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::dlio::config::{self, Config, Given};
use crate::interop::draft::{Block, identifier};
use crate::interop::yaml::{Form, Node};
use crate::lang::expr::{Dimension, Quantity, Value};
use crate::lang::spec::{Element, Format, Word};

const DEFAULT_RECORD: u64 = 65_536;
const DEFAULT_ROW_GROUP: u64 = 1024;

pub struct Split {
    pub name: &'static str,
    folder: &'static str,
    /// The suffix of this split's keys.
    suffix: &'static str,
    default_files: u64,
}

pub const TRAIN: Split = Split { name: "data", folder: "train", suffix: "train", default_files: 8 };
pub const VALID: Split = Split { name: "eval_data", folder: "valid", suffix: "eval", default_files: 0 };

/// The dataset settings that both splits share.
pub struct Description {
    pub format: Format,
    pub samples_per_file: u64,
    pub row_group: u64,
    /// The columns to read, or `None` if all are read.
    pub selected: Given<Vec<String>>,
    origin: Span,
    fields: Vec<(&'static str, String, Option<Span>)>,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    element: &'static str,
    length: u64,
    is_read: bool,
    origin: Span,
}

impl Description {
    pub fn read(config: &mut Config, is_version_1: bool) -> Self {
        let words: Vec<&str> =
            Format::ALL.iter().filter(|format| format.is_in_dlio()).map(|format| format.word()).collect();
        let (word, format_origin) =
            config.word("dataset.format", &[&words[..], &["mmap_indexed_binary"]].concat()).unzip();
        let format = word.map_or(Format::Tfrecord, |word| Format::from_word(word).unwrap_or(Format::IndexedBinary));
        let (samples, samples_origin) = config.count("dataset.num_samples_per_file").unzip();
        let mut description = Self {
            format,
            samples_per_file: samples.unwrap_or(1),
            row_group: DEFAULT_ROW_GROUP,
            selected: None,
            origin: config.section("dataset").unwrap_or(config.start.clone()),
            fields: Vec::new(),
            columns: Vec::new(),
        };
        description.fields.push(("format", format.to_string(), format_origin));
        if description.samples_per_file != 1 {
            description.fields.push((
                "samples_per_file",
                Quantity::count(description.samples_per_file).to_string(),
                samples_origin,
            ));
        }
        if format == Format::Parquet {
            description.read_table(config);
        }
        if description.columns.is_empty() {
            description.read_sample(config, is_version_1);
        }
        description.read_compression(config);
        unfollowed::check_dataset(config, format);
        description
    }

    fn read_sample(&mut self, config: &mut Config, is_version_1: bool) {
        if let Some((shape, origin)) = config.counts("dataset.record_dims") {
            let (element, element_origin) = config.word("dataset.record_element_type", Element::WORDS).unzip();
            self.fields.push(("shape", format!("{shape:?}"), Some(origin)));
            return self.fields.push(("type", element.unwrap_or("uint8").into(), element_origin));
        }
        const KEY: &str = "dataset.record_length_bytes";
        let bytes = |number: Quantity| Quantity::new(number.amount, Dimension::SIZE);
        let (mean, origin) = config.number(KEY).unzip();
        let mean = bytes(mean.unwrap_or(Quantity::count(DEFAULT_RECORD)));
        let stdev = config.number("dataset.record_length_bytes_stdev").filter(|(stdev, _)| !stdev.is_zero());
        if let (Format::Parquet, Some((_, place))) = (self.format, &stdev) {
            let message = "DLIO gives all rows of a Parquet file one size, and wlrun draws a size for each row";
            config.differences_on_own_files.add(place, message);
        }
        if self.format == Format::Csv {
            let message =
                "DLIO writes each byte of a CSV sample as a number, which takes about 3.6 times wlrun's bytes";
            config.differences_on_own_files.add(origin.as_ref().unwrap_or(&self.origin), message);
        }
        unfollowed::check_element_without_shape(config);
        if let (false, Some(("dataset.record_length", _)), Some(place)) = (is_version_1, config.peek(KEY), &origin) {
            config.differs(
                place,
                "this key is read as in MLPerf v1.0; later versions of DLIO need `record_length_bytes`",
            );
        }
        let size = stdev.map_or(mean.to_string(), |(stdev, _)| format!("normal({mean}, stdev: {})", bytes(stdev)));
        self.fields.push(("sample_size", size, origin));
    }

    fn read_table(&mut self, config: &mut Config) {
        let (rows, origin) = config.count("dataset.parquet.row_group_size").unzip();
        let batch = value(config.count("dataset.parquet.generation_batch_size")).filter(|rows| *rows > 0);
        self.row_group = rows.unwrap_or(DEFAULT_ROW_GROUP).min(batch.unwrap_or(u64::MAX));
        if self.samples_per_file > 1 {
            self.fields.push((
                "samples_per_chunk",
                Quantity::count(self.row_group.min(self.samples_per_file)).to_string(),
                origin,
            ));
        }
        for item in list(config, "dataset.parquet.columns").into_iter().flat_map(|(items, _)| items) {
            self.columns.extend(column(config, &item));
        }
        if let Some(unread) = self.columns.iter().find(|column| !column.is_read) {
            let message = "DLIO ignores `read: false` and fetches every column, but wlrun leaves such columns out";
            let difference = Diagnostic::new(Code::NotCarried, message).at(&unread.origin, "the first such column");
            config.differences.push(difference.help("remove each `read: false`, to read what DLIO reads"));
            let read = self.columns.iter().filter(|column| column.is_read).map(|column| column.name.clone());
            self.selected = Some((read.collect(), unread.origin.clone()));
        }
        if let Some((items, origin)) = list(config, "storage.storage_options.columns") {
            let message =
                "DLIO fetches one range from the first of these columns to the last, and wlrun only the columns";
            config.differences.add(&origin, message);
            self.selected =
                Some((items.iter().map(|item| identifier(item.text().unwrap_or_default())).collect(), origin));
        }
    }

    fn read_compression(&mut self, config: &mut Config) {
        if self.format == Format::Hdf5
            && let Some((true, origin)) = config.flag("dataset.enable_chunking")
        {
            self.fields.push(("samples_per_chunk", "1".into(), Some(origin)));
        }
        let words = ["none", "gzip", "snappy", "lz4", "zstd", "lzf", "bz2", "zip", "xz"];
        match config.word("dataset.compression", &words) {
            None | Some(("none", _)) => {}
            Some((word, origin))
                if self.format != Format::Tfrecord && self.format.codecs().iter().any(|codec| codec.word() == word) =>
            {
                self.fields.push(("compression", word.into(), Some(origin)));
            }
            Some((_, origin))
                if matches!(self.format, Format::Npy | Format::Jpeg | Format::Png | Format::IndexedBinary) =>
            {
                config.differs(&origin, format!("neither DLIO nor wlrun compresses `{}` files", self.format));
            }
            Some((word, origin)) => {
                let message =
                    format!("wlrun generates `{}` files without `{word}`, so it reads other bytes", self.format);
                config.differences_on_own_files.add(&origin, message);
            }
        }
    }

    /// Builds a split's dataset block. Returns `None` for evaluation files that are not needed and not there.
    pub fn block(&self, config: &mut Config, split: &Split, storage: &Storage, is_needed: bool) -> Option<Block> {
        let files = config.count(&format!("dataset.num_files_{}", split.suffix));
        if split.default_files == 0 && !is_needed && matches!(files, None | Some((0, _))) {
            return None;
        }
        let mut block = Block::new("dataset", split.name, &self.origin);
        storage.put(config, &mut block, ("dataset.data_folder", "data"), split.folder);
        block.field("layout", "dlio_exact", None);
        let digits = files.as_ref().map_or(split.default_files, |(files, _)| *files).to_string().len();
        put_or(&mut block, "files", files, split.default_files);
        // DLIO makes no subfolder when the count of subfolders is 1.
        put(
            &mut block,
            "folders",
            config.count(&format!("dataset.num_subfolders_{}", split.suffix)).filter(|(count, _)| *count > 1),
        );
        if let Some((prefix, origin)) = config.text("dataset.file_prefix").filter(|(prefix, _)| prefix != "img") {
            let pattern = Value::Text(format!("{prefix}_{}_of_", "#".repeat(digits)).into()).to_string();
            block.field("names", format!("{}{{files}}\"", &pattern[..pattern.len() - 1]), Some(&origin));
        }
        self.fields.iter().for_each(|(name, value, origin)| block.field(name, value, origin.as_ref()));
        for column in &self.columns {
            let mut inner = Block::new("column", &column.name, &column.origin);
            inner.field("type", column.element, None);
            put(&mut inner, "length", (column.length != 1).then(|| (column.length, column.origin.clone())));
            block.push(inner);
        }
        Some(block)
    }
}

fn list(config: &mut Config, key: &str) -> Given<Vec<Node>> {
    match config.node(key)? {
        (Node { form: Form::List(items), .. }, origin) => Some((items, origin)).filter(|(items, _)| !items.is_empty()),
        (_, origin) => {
            config.reject(&format!("`{key}`"), "a list", &origin);
            None
        }
    }
}

fn column(config: &mut Config, item: &Node) -> Option<Column> {
    const KEYS: [&str; 4] = ["name", "dtype", "size", "read"];
    let (Form::Map(entries), Some(name @ Node { form: Form::Scalar(text), .. })) = (&item.form, item.get("name"))
    else {
        config.reject("a column", "a map with a `name`", &item.span);
        return None;
    };
    for (key, _) in entries.iter().filter(|(key, _)| key.text().is_none_or(|key| !KEYS.contains(&key))) {
        let unknown = Diagnostic::new(Code::UnknownKey, format!("a column has no key `{}`", key.span.text()));
        config.findings.push(unknown.at(&key.span, "ignored").choices(key.span.text(), KEYS).warning());
    }
    fn part<T>(
        config: &mut Config,
        item: &Node,
        (key, expected): (&str, &str),
        parse: fn(&str) -> Option<T>,
    ) -> Option<T> {
        let node = item.get(key)?;
        node.text().and_then(parse).or_else(|| {
            config.reject(&format!("a column's `{key}`"), expected, &node.span);
            None
        })
    }
    let element = |text: &str| match text {
        "bool" | "string" | "binary" => Some("uint8"),
        "list" => Some("float32"),
        _ => Element::from_word(text).map(Word::word),
    };
    Some(Column {
        name: identifier(text),
        element: part(config, item, ("dtype", "a type such as `float32`"), element).unwrap_or("float32"),
        length: part(config, item, ("size", "a whole number"), config::count).unwrap_or(1),
        is_read: part(config, item, ("read", "`true` or `false`"), config::flag).unwrap_or(true),
        origin: name.span.clone(),
    })
}
