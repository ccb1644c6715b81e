//! `std/`: the files of `workloads/`, built into the binary.

use include_dir::{Dir, include_dir};
use serde::Serialize;

use crate::diagnostic::Source;
use crate::syntax::{self, tree::Item};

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

#[derive(Serialize)]
pub struct Bundled {
    pub source: String,
    pub name: String,
    /// The first sentence of its documentation.
    pub doc: String,
}

pub fn workloads() -> Vec<Bundled> {
    let mut workloads = Vec::new();
    for source in names() {
        let items =
            syntax::parse_file(&Source::new(source.clone(), text(&source).unwrap_or_default()), &mut Vec::new());
        for item in items.into_iter().flatten() {
            if let Item::Block(block) = item
                && block.kind.text() == "workload"
            {
                let doc = block.doc.as_deref().unwrap_or_default().replace('\n', " ");
                let doc = doc.split_inclusive(". ").next().unwrap_or_default().trim().into();
                workloads.push(Bundled { source: source.clone(), name: block.name.text().into(), doc });
            }
        }
    }
    workloads
}

/// Lets an error say which import is missing.
pub fn declares_accelerator(name: &str) -> bool {
    text("std/accelerators").is_some_and(|text| text.contains(&format!("\naccelerator {name} ")))
}
