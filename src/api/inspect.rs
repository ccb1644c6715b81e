//! `wlrun inspect`: describes existing data in numbers, and as a `dataset` block that reads it or imitates it.

use std::fmt::Write;

use super::options::RunOptions;
use super::{inspect_fields, look_alike};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::compiler::Error;
use crate::dataset::{self, DataSummary, Scope};
use crate::format::Sizes;
use crate::lang::expr::Value;
use crate::lang::spec::{self, Connection, Existing, Format, Word};
use crate::result::{INSPECT_SCHEMA, InspectedColumn, Inspection, Progress, Spread};
use crate::storage::{Location, remote};

/// The largest number of columns that the block's comment names.
const MAX_NAMED_COLUMNS: usize = 12;

/// How to describe existing data.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InspectOptions {
    /// Whether to read the index of every file, rather than of a sample of the files.
    pub is_exact: bool,
    /// Whether the block describes similar data that can be generated elsewhere.
    pub is_synthetic: bool,
    format: Option<Format>,
    assignments: Vec<String>,
}

impl InspectOptions {
    /// The words that [`read_as`](Self::read_as) takes.
    pub const FORMATS: &[&str] = Format::WORDS;

    /// Says which format the files have, so that wlrun need not detect it. Any file can be read as `raw`.
    pub fn read_as(self, format: &str) -> Result<Self, Error> {
        let unknown = || {
            Diagnostic::new(Code::Usage, format!("`{format}` is no format"))
                .help(format!("use {}", Format::choices(|_| true)))
        };
        Ok(Self { format: Some(Format::from_word(format).ok_or_else(unknown)?), ..self })
    }

    /// Whether a format or a field was given.
    pub(super) fn has_fields(&self) -> bool {
        self.format.is_some() || !self.assignments.is_empty()
    }

    /// Adds a field that says what a sample is, such as `header=true`, as `--set` does.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.assignments.push(assignment.into());
        self
    }
}

/// Describes the data at the options' location, without changing it.
pub fn inspect(
    how: InspectOptions,
    options: &RunOptions,
    mut progress: impl FnMut(&Progress),
) -> Result<Inspection, Error> {
    let (given, summary, mut inspection) = summarise(&how, Scope::AllFiles, options, &mut progress)?;
    if !how.is_synthetic {
        let mut remarks = remarks(&inspection);
        if given.sample_bytes.or(given.samples_per_file).is_none() {
            remarks.extend(advice_on_rows(&inspection));
        }
        let fields = inspect_fields::lines(&given);
        let block = dataset_block("data", &inspection.glob, inspection.format, &fields, &inspection.storage);
        inspection.block = comments(&remarks) + &block;
    } else if summary.samples == 0 {
        let message = format!("{} holds no samples to imitate", spec::location(&options.data)?.display());
        return Err(Diagnostic::new(Code::MissingData, message).into());
    } else if given.samples_per_file == Some(1) && summary.format.is_table() {
        let error = Diagnostic::new(Code::Inapplicable, "a generated table cannot have one sample for all its rows");
        return Err(error.help("leave out `samples_per_file`").into());
    } else {
        inspection.block = look_alike::block(&summary);
    }
    Ok(inspection)
}

/// Returns the fields that the user gave, what the data holds, and the same as figures that have no block yet.
pub(super) fn summarise(
    how: &InspectOptions,
    scope: Scope,
    options: &RunOptions,
    progress: &mut impl FnMut(&Progress),
) -> Result<(Existing, DataSummary, Inspection), Error> {
    let path = &spec::location(&options.data)?;
    let given = inspect_fields::compile(how.format, &how.assignments)?;
    let _scope = options.cancel.enter_scope();
    let retries = remote::retries_so_far();
    let location = Location::reach(path.into(), &Connection::default())?;
    let is_exact = how.is_exact;
    let fields = given.clone();
    let (summary, _) = options.session(path, progress).tallied("inspecting", move |tally, cancel| {
        location
            .scan_in_parallel(|| dataset::inspect(&location, scope, is_exact, &fields, tally, cancel))
            .map_err(inspect_fields::with_flags)
    })?;
    let mut inspection = figures(&summary);
    let retries = remote::retries_so_far() - retries;
    inspection.notes.extend(summary.folder_notes.iter().cloned());
    if retries > 0 {
        inspection.notes.push(format!("{} to the store had to be repeated", human::counted(retries, "request")));
    }
    if !summary.about.array_notes.is_empty() && given.options.arrays.is_empty() {
        inspection.notes.push("to read other arrays or groups, name them in the field `arrays`".into());
    }
    Ok((given, summary, inspection))
}

fn figures(summary: &DataSummary) -> Inspection {
    let spread = |sizes: &Sizes| {
        (sizes.count > 0).then(|| Spread {
            min: sizes.least,
            mean: sizes.mean(),
            max: sizes.most,
            stdev: sizes.stdev(),
        })
    };
    let about = &summary.about;
    let array = summary.about.array.as_ref();
    let left_out = summary.left_out.iter().map(|files| format!("left out: {files}"));
    Inspection {
        schema: INSPECT_SCHEMA,
        format: summary.format.word(),
        files: summary.files,
        folders: summary.folders,
        samples: summary.samples,
        bytes: summary.payload,
        stored_bytes: summary.stored,
        estimated: summary.read < summary.files,
        files_read: summary.read,
        storage: summary.root.display().to_string(),
        glob: summary.glob.clone(),
        sample_size: spread(&summary.sample_sizes),
        samples_per_file: spread(&summary.samples_per_file),
        samples_per_chunk: summary.samples_per_chunk,
        samples_per_shard: array.and_then(|array| array.samples_per_shard),
        shape: array.map(|array| array.shape.clone()),
        chunk_shape: array.and_then(|array| array.chunk_shape.clone()),
        element: array.and_then(|array| array.element).map(Word::word),
        compression: about.compression.clone(),
        columns: about
            .columns
            .iter()
            .map(|column| InspectedColumn { name: column.name.clone(), kind: column.kind.clone() })
            .collect(),
        notes: about.array_notes.iter().chain(&about.notes).cloned().chain(left_out).collect(),
        block: String::new(),
    }
}

pub(super) fn remarks(found: &Inspection) -> Vec<String> {
    let about = if found.estimated { "about " } else { "" };
    let files = human::counted(found.files, "file");
    let samples = human::counted(found.samples, "sample");
    let payload = human::bytes(found.bytes as f64);
    let stored = human::bytes(found.stored_bytes as f64);
    let mut lines = vec![format!("{files} with {about}{samples}: {about}{payload} of payload in {stored}")];
    if found.estimated {
        lines.push(format!("estimated from {}; `--exact` reads them all", human::counted(found.files_read, "file")));
    }
    if found.folders > 1 {
        lines.push(format!("in {}", human::counted(found.folders, "folder")));
    }
    let range = |spread: &Spread, unit: fn(u64) -> String| {
        if spread.min == spread.max {
            unit(spread.min)
        } else {
            format!(
                "{} to {}, mean {}, stdev {}",
                unit(spread.min),
                unit(spread.max),
                unit(spread.mean as u64),
                unit(spread.stdev as u64)
            )
        }
    };
    lines.extend(
        found.samples_per_file.as_ref().map(|spread| format!("samples per file: {}", range(spread, human::count))),
    );
    lines.extend(found.sample_size.as_ref().map(|spread| format!("sample size: {}", range(spread, human::size))));
    lines.extend(
        found
            .shape
            .as_ref()
            .map(|shape| format!("a sample: {} of shape {shape:?}", found.element.unwrap_or("elements"))),
    );
    let of_shape = found
        .chunk_shape
        .as_ref()
        .filter(|chunk| found.shape.as_ref() != Some(chunk))
        .map_or(String::new(), |chunk| format!(" by {chunk:?}"));
    lines.extend(
        found.samples_per_chunk.map(|samples| format!("chunks: {}{of_shape}", human::counted(samples, "sample"))),
    );
    lines.extend(found.samples_per_shard.map(|samples| format!("shards: {}", human::counted(samples, "sample"))));
    lines.extend(found.compression.as_ref().map(|codec| format!("compression: {codec}")));
    if !found.columns.is_empty() {
        let named =
            found.columns.iter().take(MAX_NAMED_COLUMNS).map(|column| format!("{} ({})", column.name, column.kind));
        let more = (found.columns.len() > MAX_NAMED_COLUMNS).then(|| "more".into());
        lines.push(format!(
            "{}: {}",
            human::counted(found.columns.len() as u64, "column"),
            human::series(named.chain(more), "and")
        ));
    }
    lines.extend(found.notes.iter().cloned());
    lines
}

/// Names the field to set if the rows of an array may not be the user's samples.
fn advice_on_rows(found: &Inspection) -> Option<String> {
    let is_array = Format::from_word(found.format).is_some_and(Format::is_array);
    let has_single_numbers = found.element.is_some() && found.shape.as_ref().is_some_and(Vec::is_empty);
    if is_array && has_single_numbers && found.samples > found.files {
        Some("each element counts as a sample; to cut tokens into sequences, add `sample_size`".into())
    } else if is_array && found.shape.is_some() && found.samples > found.files {
        Some("an array's first axis counts samples; if a file is one, add `samples_per_file = 1`".into())
    } else {
        None
    }
}

pub(super) fn comments(remarks: &[String]) -> String {
    let mut text = String::new();
    // Names come from the user's files, and a line break in one must not end the comment.
    for line in remarks.iter().flat_map(|remark| textwrap::wrap(remark, 98).into_iter().map(String::from)) {
        _ = writeln!(text, "# {}", line.replace(char::is_control, " "));
    }
    text
}

pub(super) fn dataset_block(name: &str, glob: &str, format: &str, fields: &[String], storage: &str) -> String {
    let [glob, storage] = [glob, storage].map(|text| Value::Text(text.into()));
    let fields: String = fields.iter().map(|field| format!("  {field}\n")).collect();
    format!("dataset {name} {{\n  existing = {glob}\n  format = {format}\n{fields}  storage.url = {storage}\n}}\n")
}
