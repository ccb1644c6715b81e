//! Where a config's folders are.

use super::value;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::dlio::config::Config;
use crate::interop::draft::Block;
use crate::lang::expr::Value;

pub struct Storage {
    root: String,
    pub is_s3: bool,
    /// The span of a `storage_type` that asks for direct I/O.
    pub direct: Option<Span>,
}

impl Storage {
    pub fn read(config: &mut Config) -> Self {
        let kind = config.word("storage.storage_type", &["local_fs", "parallel_fs", "direct_fs", "s3", "aistore"]);
        Self {
            root: value(config.text("storage.storage_root")).unwrap_or_default(),
            is_s3: matches!(kind, Some(("s3" | "aistore", _))),
            direct: kind.filter(|(kind, _)| *kind == "direct_fs").map(|(_, span)| span),
        }
    }

    /// Writes the `path` and the storage of `inner`, a subfolder of the folder that `key` names.
    pub fn put(&self, config: &mut Config, block: &mut Block, (key, default): (&str, &str), inner: &str) {
        let (folder, origin) = config.text(key).unzip();
        let folder = folder.unwrap_or(default.into());
        let is_rooted = folder.starts_with('/') || folder.contains("://") || self.root.is_empty();
        let whole = if is_rooted { folder } else { format!("{}/{folder}", self.root.trim_end_matches('/')) };
        let parts = |path: &str| {
            path.split('/').filter(|part| !matches!(*part, "" | ".")).map(String::from).collect::<Vec<_>>()
        };
        let (url, mut path) = match whole.split_once("://") {
            Some(("file", path)) => (Some(path.into()), Vec::new()),
            Some((scheme, rest)) => (Some(format!("{scheme}://{}", parts(rest).join("/"))), Vec::new()),
            None if self.is_s3 => (Some(format!("s3://{}", parts(&whole).join("/"))), Vec::new()),
            None if whole.starts_with('/') => (Some(format!("/{}", parts(&whole).join("/"))), Vec::new()),
            None => (None, parts(&whole)),
        };
        if path.iter().any(|part| part == "..") {
            let error = Diagnostic::new(Code::BadPath, format!("`{key}` leads out of the `--data` folder"));
            let help = format!("give an absolute path, or one below `--data`: ++workload.{key}=...");
            config.findings.push(error.at(origin.as_ref().unwrap_or(&config.start), "this has `..`").help(help));
        }
        path.push(inner.into());
        url.as_ref().inspect(|url| block.field("storage.url", Value::Text(url.as_str().into()), origin.as_ref()));
        for (key, field) in [("endpoint_url", "endpoints"), ("region", "region")] {
            let is_s3 = url.as_ref().is_some_and(|url| url.starts_with("s3://"));
            if let Some((text, origin)) =
                is_s3.then(|| config.text(&format!("storage.storage_options.{key}"))).flatten()
            {
                block.field(&format!("storage.{field}"), Value::Text(text.into()), Some(&origin));
            }
        }
        block.field("path", Value::Text(path.join("/").into()), origin.as_ref());
    }
}
