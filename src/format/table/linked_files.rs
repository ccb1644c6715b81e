//! The tables in which Hugging Face `datasets` keeps only the paths of images, sounds or other files.
//!
//! Such a value is a struct of `bytes` and `path`. If `bytes` is null, the loader opens the file at `path`. A read of
//! the table alone would leave out nearly all of the loader's work.

use crate::format::Corruption;

/// `datasets` describes its columns under this key of a table's metadata.
pub const METADATA_KEY: &str = "huggingface";
pub const BYTES_FIELD: &str = "bytes";
pub const PATH_FIELD: &str = "path";

pub fn refusal(column: &str, example: Option<String>) -> Corruption {
    let example = example.map_or(String::new(), |path| format!(" such as {path}"));
    let reason =
        format!("its column `{column}` holds only the paths of files{example}, and a loader opens each of those");
    Corruption::unsupported(reason).with_help(
        "give wlrun the folder of those files, or a copy of the dataset by `save_to_disk`, which holds their bytes",
    )
}
