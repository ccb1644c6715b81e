//! Chooses the bundled loader that suits existing data, and guesses what the data alone cannot tell.

use crate::base::diagnostic::{Code, Diagnostic, closest};
use crate::base::human;
use crate::dataset::DataSummary;
use crate::lang::check::bundled_names;
use crate::lang::spec::{Element, Existing};

pub const FOLDER: &str = "std/loaders/";
pub const PAIRS: &str = "image_pairs";
pub const SCAN: &str = "scan";
pub const PACKED_TOKENS: &str = "megatron";
pub const BLEND: &str = "megatron_blend";
const FILE_PER_SAMPLE: &str = "npy";
const MAPPED_ROWS: &str = "memmap";
const READ_ROWS: &str = "hdf5";
const TOKENS: &str = "nanogpt";
const WHOLE_SHARDS: &str = "webdataset";
const WEIGHTS: &str = "weights";

/// With fewer files than this, a file is taken for a shard and not for one sample.
const MIN_SAMPLE_FILES: u64 = 32;
/// A file with this many rows is taken for a shard, unless there are as many files too.
const MIN_SHARD_ROWS: u64 = 1000;
/// However many files of tokens there are, files of this size are shards.
const MIN_TOKEN_SHARD_BYTES: u64 = 32_000_000;
/// With more files than this, a worker is not expected to keep them all open.
const MAX_KEPT_FILES: u64 = 256;
/// GPT-2's context length.
const GUESSED_TOKENS: u64 = 1024;

/// What a sample is, where that is a guess.
#[derive(Clone, Copy)]
pub enum SampleGuess {
    WholeFile,
    Tokens { tokens: u64, token_bytes: u64 },
}

pub fn names() -> Vec<String> {
    bundled_names().iter().filter_map(|name| name.strip_prefix(FOLDER)).map(String::from).collect()
}

pub fn check_name(name: &str) -> Result<(), Diagnostic> {
    let names = names();
    if names.iter().any(|known| known == name) {
        return Ok(());
    }
    let help = match closest(name, names.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use {}", human::quoted(names.iter().map(String::as_str), "or")),
    };
    Err(Diagnostic::new(Code::Usage, format!("`{name}` is no loader")).help(help))
}

/// The loader that people most often use on such data. `given` has the fields that the user set.
pub fn usual(data: &DataSummary, given: &Existing) -> &'static str {
    let is_compressed = data.about.compression.is_some();
    match data.format.descriptor().usual_loader {
        _ if data.has_weights_names => WEIGHTS,
        _ if data.pairs.is_some() && (data.samples == data.files || are_files_samples(data)) => PAIRS,
        WEIGHTS if data.files > MAX_KEPT_FILES => FILE_PER_SAMPLE,
        FILE_PER_SAMPLE | MAPPED_ROWS if given.samples_per_file == Some(1) => FILE_PER_SAMPLE,
        FILE_PER_SAMPLE if data.format.is_unframed() && given.samples_per_file.is_some() => MAPPED_ROWS,
        FILE_PER_SAMPLE if data.format.is_unframed() && given.sample_bytes.is_some() => TOKENS,
        FILE_PER_SAMPLE if data.is_format_assumed && are_token_shards(data) => TOKENS,
        FILE_PER_SAMPLE if data.format.is_array() && !are_files_samples(data) => READ_ROWS,
        MAPPED_ROWS if given.sample_bytes.is_some() || token_type(data).is_some() => TOKENS,
        MAPPED_ROWS if data.format.is_array() && are_files_samples(data) => FILE_PER_SAMPLE,
        // Single samples cannot be taken from these files as they lie.
        _ if is_compressed && data.format.is_scanned_table() => SCAN,
        _ if is_compressed && data.format.can_be_packed() && !data.format.is_sequential() => WHOLE_SHARDS,
        _ if data.format.has_footer() && is_written_by_spark(&data.first_file) => SCAN,
        usual => usual,
    }
}

/// Whether a sample takes a row from each of several arrays, such as `X.npy` and `y.npy`.
pub fn joins_rows(loader: &str, data: &DataSummary) -> bool {
    [MAPPED_ROWS, READ_ROWS].contains(&loader) && !data.row_parts.is_empty()
}

/// Returns `None` if the files or the user's fields say what a sample is.
pub fn guess_sample(loader: &str, data: &DataSummary, given: &Existing) -> Option<SampleGuess> {
    if given.sample_bytes.or(given.samples_per_file).is_some() {
        return None;
    }
    let token_bytes = match token_type(data) {
        Some(element) => Some(element.bytes()),
        None if data.format.is_unframed() && loader != FILE_PER_SAMPLE && loader != WEIGHTS => Some(2),
        None => None,
    };
    match (loader, token_bytes) {
        (FILE_PER_SAMPLE | PAIRS, _) => (data.samples != data.files).then_some(SampleGuess::WholeFile),
        (_, Some(token_bytes)) => {
            // Even a tiny file must have enough windows for some steps.
            let tokens_per_file = data.payload / data.files / token_bytes;
            let tokens = GUESSED_TOKENS.min(tokens_per_file / 16).max(1);
            Some(SampleGuess::Tokens { tokens, token_bytes })
        }
        _ => None,
    }
}

/// The fields of `train` in which this data needs other values than the loader has, each with its reason.
pub fn adjustments(loader: &str, data: &DataSummary) -> Vec<&'static str> {
    let mut lines = Vec::new();
    if [READ_ROWS, MAPPED_ROWS].contains(&loader) && data.files > MAX_KEPT_FILES {
        lines.push("open = per_sample  # GUESS: these are too many files to keep open");
    }
    if loader == "hf_streaming" && data.format.has_footer() {
        lines.push("request = 32 MiB  # PyArrow reads up to this much at once");
    }
    lines
}

/// The type of the tokens, if the files are long arrays of whole numbers with one axis.
fn token_type(data: &DataSummary) -> Option<Element> {
    let array = data.about.array.as_ref()?;
    let element = array.element.filter(|element| !element.is_float() && array.shape.is_empty())?;
    let is_only_array = data.about.chosen_arrays.as_ref().is_none_or(|arrays| arrays.len() == 1);
    (is_only_array && are_token_shards(data)).then_some(element)
}

fn are_token_shards(data: &DataSummary) -> bool {
    let is_long = data.format.is_array() && data.samples_per_file.least >= 1000 * GUESSED_TOKENS;
    data.files < MIN_SAMPLE_FILES || is_long || data.stored / data.files >= MIN_TOKEN_SHARD_BYTES
}

fn are_files_samples(data: &DataSummary) -> bool {
    let has_single_numbers = data.about.array.as_ref().is_some_and(|array| array.shape.is_empty());
    let has_few_rows = has_single_numbers || data.samples_per_file.most < MIN_SHARD_ROWS;
    data.samples == data.files || data.files >= MIN_SHARD_ROWS || (data.files >= MIN_SAMPLE_FILES && has_few_rows)
}

/// Spark and Dask call their files `part-0` and `part.0`, and put them in folders such as `day=1`.
fn is_written_by_spark(path: &str) -> bool {
    path.contains('=') || path.rsplit('/').next().is_some_and(|base| base.starts_with("part"))
}
