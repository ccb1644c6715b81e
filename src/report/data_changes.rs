//! The text of `wlrun gen` and `wlrun clean`.

use crate::base::human;
use crate::result::{DataChange, DataChanges, GEN_SCHEMA};

pub fn data_changes(changes: &DataChanges) -> String {
    let describe = if changes.schema == GEN_SCHEMA { generated } else { cleaned };
    let line = |change: &DataChange| {
        if change.existing {
            format!("{}: existing files, left as they are\n", change.name)
        } else {
            format!("{}: {}\n", change.name, describe(change))
        }
    };
    let retries = changes.retries.filter(|count| *count > 0);
    let retries =
        retries.map(|count| format!("{} to the store had to be repeated\n", human::counted(count, "request")));
    let throttled = changes.throttled.filter(|count| *count > 0);
    let throttled = throttled.map(|count| format!("the store throttled {}\n", human::counted(count, "request")));
    changes.datasets.iter().map(line).chain(retries).chain(throttled).collect()
}

fn generated(outcome: &DataChange) -> String {
    let path = &outcome.path;
    let bytes = outcome.bytes.unwrap_or(0) as f64;
    match (&outcome.written_by, outcome.files) {
        (Some(phase), _) => format!("not generated, since phase {phase} writes it"),
        (None, 0) => format!("complete in {path}; nothing to write"),
        (None, files) if bytes == 0.0 => {
            format!("created {} in {path} in {}", human::counted(files, "empty item"), human::seconds(outcome.seconds))
        }
        (None, files) => format!(
            "wrote {} ({}) to {path} in {}, at {}",
            human::counted(files, "file"),
            human::bytes(bytes),
            human::seconds(outcome.seconds),
            human::bandwidth(bytes / outcome.seconds),
        ),
    }
}

fn cleaned(outcome: &DataChange) -> String {
    const MAX_NAMED: usize = 10;
    let left = if outcome.exists { "; the folder stays, since wlrun did not make it or all that it holds" } else { "" };
    let mut text = match outcome.files {
        0 => format!("no files of wlrun's in {}{left}", outcome.path),
        files => format!("removed {} from {}{left}", human::counted(files, "file"), outcome.path),
    };
    for (paths, reason) in [
        (&outcome.foreign_files, "which is not as wlrun wrote it"),
        (&outcome.orphaned_files, "because its source is gone or shorter"),
    ] {
        for path in paths.iter().take(MAX_NAMED) {
            text += &format!("\n  left {path}, {reason}");
        }
        if let Some(more @ 1..) = paths.len().checked_sub(MAX_NAMED) {
            text += &format!("\n  and {} more", human::count(more as u64));
        }
    }
    text
}
