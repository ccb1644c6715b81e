//! `std/`: the files of `workloads/`, built into the binary.

use include_dir::{Dir, include_dir};
use serde::Serialize;

use crate::base::diagnostic::Source;
use crate::lang::syntax::{self, tree::Item};

static WORKLOADS: Dir = include_dir!("$CARGO_MANIFEST_DIR/workloads");

pub const PREFIX: &str = "std/";

/// The text of a name such as `std/accelerators`.
pub fn text(name: &str) -> Option<&'static str> {
    WORKLOADS.get_file(format!("{}.wl", name.strip_prefix(PREFIX)?))?.contents_utf8()
}

/// Whether a file only holds what the bundled workloads beside it share.
pub fn is_common(name: &str) -> bool {
    name.starts_with(PREFIX) && name.contains("/common/")
}

pub fn names() -> Vec<String> {
    let mut names = Vec::new();
    let mut folders = vec![&WORKLOADS];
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Bundled {
    pub source: String,
    pub name: String,
    /// The first sentence of its documentation.
    pub doc: String,
}

pub fn workloads() -> Vec<Bundled> {
    let mut workloads = Vec::new();
    for source in names().into_iter().filter(|name| !is_common(name)) {
        let items =
            syntax::parse_file(&Source::new(source.clone(), text(&source).unwrap_or_default()), &mut Vec::new());
        for item in items.into_iter().flatten() {
            if let Item::Block(block) = item
                && block.kind.text() == "workload"
            {
                let doc = block.doc.as_deref().unwrap_or_default();
                let doc = doc.split_inclusive(". ").next().unwrap_or_default().trim().into();
                workloads.push(Bundled { source: source.clone(), name: block.name.text().into(), doc });
            }
        }
    }
    workloads
}

pub fn accelerator_names() -> impl Iterator<Item = &'static str> {
    let lines = text("std/accelerators").unwrap_or_default().lines();
    lines.filter_map(|line| line.strip_prefix("accelerator ")?.split(' ').next())
}

pub fn rule_files() -> Vec<String> {
    names().into_iter().filter(|name| name.ends_with("/rules") && !is_common(name)).collect()
}
