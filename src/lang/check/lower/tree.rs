//! A dataset's trees of directories, and the phases that create and remove them.

use std::num::NonZeroU64;

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;
use crate::lang::expr::Stage;
use crate::lang::spec::{Content, Dataset, Tree, Verb};

pub const FIELDS: [&str; 3] = ["tree_depth", "tree_branches", "leaves_only"];
/// A plan visits every directory that a `list` walks, and a worker queues all directories of a tree.
const MAX_DIRECTORIES: u64 = 1 << 24;

/// Puts a dataset's `files` in trees if it has a `tree_depth`. Each of its `folders` is the root of one tree.
pub fn plant(fields: &mut Fields, content: &mut Content, files: u64) -> Option<()> {
    if !fields.is_set("tree_depth") {
        fields.forbid(&FIELDS, "without `tree_depth`");
        return Some(());
    }
    fields.forbid(&["partitions", "layout"], "beside `tree_depth`");
    content.folders = content.folders.max(1);
    let tree = Tree {
        depth: fields.count("tree_depth")?.try_into().ok()?,
        branches: NonZeroU64::new(fields.count("tree_branches")?)?,
        leaves_only: fields.flag("leaves_only")?,
        entries: NonZeroU64::new(files.div_ceil(content.folders))?,
    };
    if tree.directories().saturating_mul(content.folders) > MAX_DIRECTORIES {
        let message = format!("a dataset's trees may have at most {} directories", human::count(MAX_DIRECTORIES));
        fields.reject(Code::OutOfRange, "tree_depth", message, "lower `tree_depth`, `tree_branches` or `folders`");
        return None;
    }
    if content.index_in(&Tree::branch_name(0)).is_some() {
        let message = "these names could be the names of the tree's directories, such as `d0`".into();
        fields.reject(Code::BadPath, "names", message, "start them with other letters");
    }
    content.tree = Some(tree);
    Some(())
}

/// Checks a phase whose stream has the stage `tree`. `dataset` is `None` if it has errors.
pub fn check_phase(fields: &mut Fields, verb: Verb, stages: &[(Stage, Span)], dataset: Option<&Dataset>) {
    let Some((_, span)) = stages.iter().find(|(stage, _)| *stage == Stage::Tree) else { return };
    let has_no_folders = |dataset: &Dataset| dataset.generated().is_none_or(|dataset| dataset.content.folders == 0);
    let (reason, help) = match stages {
        _ if !matches!(verb, Verb::Mkdir | Verb::Delete) => {
            ("only `mkdir` and `delete` take the directories of a tree", "remove this stage")
        }
        _ if dataset.is_some_and(has_no_folders) => {
            ("the dataset has no directories around its files", "give it a `tree_depth` or `folders`")
        }
        [(Stage::Tree, _)] | [(Stage::Tree, _), (Stage::Shard(_), _)] => {
            return fields.forbid(&["duration"], "beside `tree`, since later phases need all its directories");
        }
        _ => ("it must come first, and only `shard` may follow it", "write `data | tree | shard`"),
    };
    let error = Diagnostic::new(Code::Inapplicable, format!("`tree` does not apply: {reason}"));
    fields.errors.push(error.at(span, "this stage").help(help));
}
