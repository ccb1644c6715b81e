//! Where a dataset or a model lies on its storage.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::units::Bytes;
use crate::lang::expr::Value;
use crate::lang::spec::{self, Connection, Dataset, Encryption, Kind, Node, Placement, Reach, Scheme, Tier};

/// The page size. Direct I/O accepts multiples of it on any file system.
const PAGE: u64 = 4096;

/// The fields of a store for which `none` could be read in two ways, each with the advice to give.
const AMBIGUOUS_NONE: [(&str, &str); 4] = [
    ("verify_tls", "write `verify_tls = false` to skip the check, or `verify_tls = true` for the default"),
    ("retries", "write `retries = 0` for no retries, or `retries = 6` for the default"),
    ("timeout", "every request has a timeout; write a long one, or `timeout = 30 s` for the default"),
    ("credentials", "write `credentials = anonymous` to send none, or `credentials = environment` for the default"),
];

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

/// The location of the data. With a cache, this is the location of its `backing`. The outer `None` is a failure, and
/// the inner `None` means the `--data` location.
pub fn root(block: &mut Fields) -> Option<Option<PathBuf>> {
    let Some(node) = block.node.children_of(Kind::Storage).next() else { return Some(None) };
    if block.node.kind == Kind::Model {
        Fields { node, errors: block.errors }.forbid(&["backing", "capacity", "block"], "to the storage of a model");
    }
    location(node.children_of(Kind::Storage).next().unwrap_or(node), block.errors)
}

/// The connection settings of the storage that holds the data.
pub fn connection(block: &mut Fields, root: Option<&Path>) -> Connection {
    let usual = Connection::default();
    let Some(outer) = block.node.children_of(Kind::Storage).next() else { return usual };
    let node = outer.children_of(Kind::Storage).next().unwrap_or(outer);
    let mut fields = Fields { node, errors: block.errors };
    let mut endpoints = Vec::new();
    let listed = if let Some(Value::List(items)) = fields.value("endpoints") { &items[..] } else { &[] };
    for text in listed.iter().filter_map(|item| if let Value::Text(text) = item { Some(text) } else { None }) {
        match spec::endpoint(text) {
            Ok(endpoint) => endpoints.push(endpoint),
            Err(reason) => {
                let error = Diagnostic::new(Code::BadPath, format!("each of `endpoints` {reason}"));
                fields.errors.push(placed(error, node, "endpoints", text));
            }
        }
    }
    let set = Connection::FIELDS.into_iter().filter(|name| fields.is_set(name));
    // `Fields::flag` gives `false` for a field that is not set.
    let flag = |name| if let Some(Value::Bool(flag)) = fields.value(name) { Some(*flag) } else { None };
    let connection = Connection {
        endpoints,
        region: fields.text("region").map(String::from),
        credentials: fields.word("credentials").unwrap_or(usual.credentials),
        retries: fields.count("retries").map_or(usual.retries, |retries| retries as u32),
        timeout: fields.time("timeout").map_or(usual.timeout, Duration::from),
        verify_tls: flag("verify_tls").unwrap_or(usual.verify_tls),
        virtual_hosted: flag("virtual_hosted"),
        requester_pays: flag("requester_pays"),
        encryption: fields.word("encryption"),
        kms_key: fields.text("kms_key").map(String::from),
        part_size: fields.count("part_size").map(Bytes),
        upload_concurrency: fields.count("upload_concurrency").map(|uploads| uploads as usize),
        set: set.map(|name| (name, node.place_of(name).clone())).collect(),
    };
    if !matches!(connection.encryption, Some(Encryption::Kms | Encryption::DualKms)) {
        fields.forbid(&["kms_key"], "without `encryption = sse_kms` or `dsse_kms`");
    } else if connection
        .kms_key
        .as_ref()
        .is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        fields.reject(
            Code::OutOfRange,
            "kms_key",
            "`kms_key` must be the ID, the alias or the ARN of a key".into(),
            "copy it again",
        );
    }
    // These fields do not apply to a directory, and `none` is the way to remove them.
    if root.is_none_or(|root| Scheme::of(root).is_some()) {
        for (name, help) in AMBIGUOUS_NONE {
            fields.refuse_none(name, help);
        }
    }
    block.errors.extend(root.and_then(|root| connection.check_applies(root).err()));
    connection
}

/// Points `error` at the field. If the URL may hold a secret, the error names the field without quoting its line.
fn placed(error: Diagnostic, node: &Node, field: &str, url: &str) -> Diagnostic {
    if spec::may_hold_secret(url) {
        Diagnostic { message: format!("`{}`: {}", node.path_of(field), error.message), ..error }
    } else {
        error.at(node.place_of(field), "set here")
    }
}

pub fn is_per_host(model: &Node) -> bool {
    model
        .children_of(Kind::Storage)
        .any(|node| Fields { node, errors: &mut Vec::new() }.word("scope") == Some(Reach::Host))
}

pub fn placement(dataset: &Node, errors: &mut Vec<Diagnostic>) -> Placement {
    let Some(node) = dataset.children_of(Kind::Storage).next() else { return Placement::default() };
    let mut fields = Fields { node, errors };
    let is_per_host = fields.word("scope") == Some(Reach::Host);
    let Some(backing) = node.children_of(Kind::Storage).next() else {
        fields.forbid(&["capacity", "block"], "without `backing`");
        return Placement { tier: None, is_per_host };
    };
    if !fields.is_set("capacity") {
        fields.missing("a `capacity` beside `backing`", "for example: `capacity = 100 GB`");
    }
    let capacity = fields.count("capacity");
    let block = fields.count("block").unwrap_or(PAGE);
    if !block.is_multiple_of(PAGE) {
        fields.reject(Code::OutOfRange, "block", "`block` must be a multiple of 4 KiB".into(), "for example: `64 KiB`");
    } else if capacity.is_some_and(|capacity| capacity < block) {
        let message = format!("`capacity` must hold at least one block of {}", human::size(block));
        fields.reject(Code::OutOfRange, "capacity", message, "raise it");
    }
    fields.forbid(&Connection::FIELDS, "to a cache, only to its `backing`");
    let mut behind = Fields { node: backing, errors };
    behind.forbid(&["backing", "capacity", "block"], "to a `backing`: a cache has one level");
    let is_backing_per_host = behind.word("scope") == Some(Reach::Host);
    Placement {
        tier: location(node, errors).zip(capacity).map(|(root, capacity)| Tier {
            root,
            is_per_host,
            capacity: Bytes(capacity),
            block: Bytes(block),
        }),
        is_per_host: is_backing_per_host,
    }
}

fn location(node: &Node, errors: &mut Vec<Diagnostic>) -> Option<Option<PathBuf>> {
    location_in(node, "url", errors)
}

fn location_in(node: &Node, field: &str, errors: &mut Vec<Diagnostic>) -> Option<Option<PathBuf>> {
    let Value::Text(url) = node.setting(field).value.as_ref()? else { return Some(None) };
    spec::location(Path::new(&**url)).map(Some).map_err(|error| errors.push(placed(error, node, field, url))).ok()
}

/// Gives the workload's `default_data` to each existing dataset that names no location, and that wlrun only reads.
pub fn apply_default_data(workload: &Node, datasets: &mut [Option<Dataset>], errors: &mut Vec<Diagnostic>) {
    let default_root = location_in(workload, "default_data", errors).flatten();
    for dataset in datasets {
        if let Some(Dataset::Existing(existing)) = dataset
            && existing.root.is_none()
            && existing.copy_of.is_none()
        {
            existing.default_root.clone_from(&default_root);
        }
    }
}

/// Checks that no directory of a dataset or a model lies inside another, since wlrun owns each one entirely.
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
