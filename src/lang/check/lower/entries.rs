//! Checks that a phase's verb fits the entries of its dataset: files, empty files or directories.

use super::Fields;
use crate::base::diagnostic::Code;
use crate::lang::expr::{Split, Stage};
use crate::lang::spec::{Dataset, Io, OnDisk, Open, Verb};

/// `verb_word` is the verb as it was written. `has_tier` says that the dataset lies behind a cache.
pub fn check(fields: &mut Fields, verb_word: &str, verb: Verb, dataset: &Dataset, has_tier: bool) {
    let name = dataset.name();
    let content = dataset.generated().map(|generated| &generated.content);
    let are_directories = content.is_some_and(|content| content.directories);
    let (problem, help) = match verb {
        Verb::Mkdir if !are_directories => {
            ("which holds files", "it takes a dataset such as `{ directories = 1000 }`, or the stage `tree`")
        }
        Verb::Rename if content.is_some_and(|content| !matches!(content.format.on_disk(), OnDisk::File)) => {
            ("whose files are folders, or are tied to an index by their names", "use a format such as `raw` or `npy`")
        }
        Verb::Read | Verb::Write if are_directories => {
            ("which holds directories", "use `mkdir`, `stat`, `rename` or `delete`")
        }
        _ if verb.is_metadata() || !content.is_some_and(|content| content.has_no_bytes()) => return,
        Verb::Read if has_tier => ("whose empty files a cache cannot hold", "read them from the cache's `backing`"),
        _ => return check_opens_alone(fields, verb_word),
    };
    fields.reject(Code::Inapplicable, verb_word, format!("`{verb_word}` does not apply to `{name}`, {problem}"), help);
}

/// Refuses what needs a transfer, in a phase that only opens and closes its files.
fn check_opens_alone(fields: &mut Fields, verb_word: &str) {
    const REASON: &str = "to empty files, which are only opened and closed";
    fields.forbid(
        &["batch", "preprocess", "sync_every", "open_sync", "deliver", "first_request", "footer_request"],
        REASON,
    );
    if fields.word("open").is_some_and(Open::keeps_files) {
        fields.forbid(&["open"], REASON);
    }
    if fields.word("io") == Some(Io::Mpiio) {
        fields.forbid(&["io"], REASON);
    }
    let stream = fields.value(verb_word).and_then(|value| value.as_stream());
    let has_blocks = stream
        .is_some_and(|stream| stream.stages.iter().any(|(stage, _)| matches!(stage, Stage::Split(Split::Blocks(_)))));
    if has_blocks {
        fields.reject(Code::Inapplicable, verb_word, format!("`blocks` does not apply {REASON}"), "remove that stage");
    }
}
