//! `std/`: the files of `workloads/`, built into the binary.

use include_dir::{Dir, include_dir};

static WORKLOADS: Dir = include_dir!("$CARGO_MANIFEST_DIR/workloads");

pub const PREFIX: &str = "std/";

/// The text of a name such as `std/accelerators`.
pub fn text(name: &str) -> Option<&'static str> {
    WORKLOADS.get_file(format!("{}.wl", name.strip_prefix(PREFIX)?))?.contents_utf8()
}

pub fn names() -> Vec<String> {
    let (mut names, mut folders) = (Vec::new(), vec![&WORKLOADS]);
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        names.extend(
            folder.files().filter_map(|file| Some(format!("{PREFIX}{}", file.path().to_str()?.strip_suffix(".wl")?))),
        );
    }
    names.sort();
    names
}

/// Lets an error say which import is missing.
pub fn declares_accelerator(name: &str) -> bool {
    text("std/accelerators").is_some_and(|text| text.contains(&format!("\naccelerator {name} ")))
}
