//! Where a dataset or a model lies on its storage.

use std::path::{Path, PathBuf};

use super::Fields;
use crate::diagnostic::{Code, Diagnostic};
use crate::expr::Value;
use crate::spec::{Kind, Node, local_folder};

/// A path in normal form that names `what` inside the storage.
pub fn relative(fields: &mut Fields, field: &str, what: &str) -> Option<String> {
    let path = fields.text(field)?;
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") || path.contains(char::is_control) {
        let message = format!("`{field}` must name {what} inside the storage: relative, and without `..`");
        fields.reject(
            Code::BadPath,
            field,
            message,
            "choose the location itself with `--data`, or with a `storage` block's `url`",
        );
        return None;
    }
    Some(parts.join("/"))
}

/// The outer `None` is a failure; the inner one is the `--data` location.
pub fn root(block: &mut Fields) -> Option<Option<PathBuf>> {
    let Some(node) = block.node.children_of(Kind::Storage).next() else { return Some(None) };
    let Value::Text(url) = node.setting("url").value.as_ref()? else { return Some(None) };
    match local_folder(Path::new(&**url)) {
        Ok(folder) => Some(Some(folder)),
        // A plan needs no storage, so the error waits until something does.
        Err(_) if url.starts_with("s3://") => Some(Some(PathBuf::from(&**url))),
        Err(error) => {
            block.errors.push(error.at(node.place_of("url"), "set here"));
            None
        }
    }
}

/// wlrun owns the whole folder of a dataset or a model, so none may lie in another's.
pub fn check_folders(mut folders: Vec<(&Option<PathBuf>, &Path, &Node)>, errors: &mut Vec<Diagnostic>) {
    folders.sort_by_key(|(root, path, _)| (*root, *path));
    for [(outer_root, outer_path, outer), (root, path, node)] in folders.array_windows() {
        if root == outer_root && path.starts_with(outer_path) {
            let error = Diagnostic::new(Code::BadPath, format!("`{}` and `{}` share a folder", outer.name, node.name))
                .at(node.place_of("path"), format!("in {}", path.display()))
                .at(outer.place_of("path"), format!("in {}", outer_path.display()));
            errors.push(error.help("give each its own `path`; to use part of a dataset, use `take` or `skip`"));
        }
    }
}
