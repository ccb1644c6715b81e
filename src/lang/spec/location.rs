//! The location of a storage: a directory, or a URL with its connection settings.
//!
//! A URL is held as a path, so that names are joined to both kinds of location in the same way.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::words::{Credentials, Encryption, Scheme, Word};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;
use crate::base::units::Bytes;

/// The location of the data if the user names none.
pub const DEFAULT_DATA: &str = "wl-data";

/// The parts of `scheme://authority/key`. The key has no `/` at either end.
#[derive(Clone, Copy, Debug)]
pub struct Url<'a> {
    pub scheme: Scheme,
    /// A bucket, a container or a name node.
    pub authority: &'a str,
    pub key: &'a str,
}

/// The connection settings of a `storage` block. They hold no secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub endpoints: Vec<String>,
    pub region: Option<String>,
    pub credentials: Credentials,
    pub retries: u32,
    pub timeout: Duration,
    pub verify_tls: bool,
    /// Where this and `requester_pays` are `None`, the user's AWS settings decide.
    pub virtual_hosted: Option<bool>,
    pub requester_pays: Option<bool>,
    pub encryption: Option<Encryption>,
    pub kms_key: Option<String>,
    /// The size of a part and the uploads in flight, when a dataset is generated.
    pub part_size: Option<Bytes>,
    pub upload_concurrency: Option<usize>,
    /// The fields that were set, each with its span.
    pub set: Vec<(&'static str, Span)>,
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            endpoints: Vec::new(),
            region: None,
            credentials: Credentials::Environment,
            retries: 6,
            timeout: Duration::from_secs(30),
            verify_tls: true,
            virtual_hosted: None,
            requester_pays: None,
            encryption: None,
            kms_key: None,
            part_size: None,
            upload_concurrency: None,
            set: Vec::new(),
        }
    }
}

impl Connection {
    pub const FIELDS: [&str; 12] = [
        "endpoints",
        "region",
        "credentials",
        "retries",
        "timeout",
        "verify_tls",
        "virtual_hosted",
        "requester_pays",
        "encryption",
        "kms_key",
        "part_size",
        "upload_concurrency",
    ];

    /// Fails on the first field that means nothing at this location.
    pub fn check_applies(&self, location: &Path) -> Result<(), Diagnostic> {
        let scheme = Scheme::of(location);
        let applies = |field: &str| match scheme {
            None => false,
            Some(Scheme::S3) => true,
            Some(_) if matches!(field, "retries" | "timeout" | "part_size" | "upload_concurrency") => true,
            Some(Scheme::Hdfs) => false,
            Some(_) => matches!(field, "endpoints" | "credentials" | "verify_tls"),
        };
        let Some((field, span)) = self.set.iter().find(|(field, _)| !applies(field)) else {
            return scheme.map_or(Ok(()), |scheme| self.check_part_size(scheme));
        };
        let storage = scheme.map_or("a folder".into(), |scheme| format!("`{scheme}://` storage"));
        Err(Diagnostic::new(Code::Inapplicable, format!("`{field}` does not apply to {storage}"))
            .at(span, "set here")
            .help("remove it, or give another location with `url` or `--data`"))
    }

    fn check_part_size(&self, scheme: Scheme) -> Result<(), Diagnostic> {
        let least = scheme.min_part_bytes();
        match self.set.iter().find(|(field, _)| *field == "part_size") {
            Some((_, span)) if self.part_size.is_some_and(|size| size < least) => {
                let message =
                    format!("`part_size` must be at least {} on `{scheme}://` storage", human::size(least.get()));
                Err(Diagnostic::new(Code::OutOfRange, message).at(span, "set here").help("raise it"))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Url<'a> {
    /// Parses a location. Returns `None` for a directory.
    pub fn of(location: &'a Path) -> Option<Self> {
        let (scheme, rest) = location.to_str()?.split_once("://")?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { scheme: Scheme::from_word(scheme)?, authority, key: key.trim_matches('/') })
    }
}

impl Scheme {
    pub fn of(location: &Path) -> Option<Self> {
        Url::of(location).map(|url| url.scheme)
    }

    pub fn is_object_store(self) -> bool {
        self != Self::Hdfs
    }

    /// The minimum size of every part of a multipart upload except the last.
    pub fn min_part_bytes(self) -> Bytes {
        if matches!(self, Self::S3 | Self::Gs) { Bytes(5 << 20) } else { Bytes(1) }
    }

    pub fn max_parts(self) -> u64 {
        match self {
            Self::S3 | Self::Gs => 10_000,
            Self::Az => 50_000,
            Self::Hdfs => u64::MAX,
        }
    }
}

/// Normalises a storage's `url`, or `--data`. Errors never quote the text, since it may hold a secret.
pub fn location(text: &Path) -> Result<PathBuf, Diagnostic> {
    let bad = |message: &str, help: &str| Err(Diagnostic::new(Code::BadPath, message).help(help));
    let Some((scheme, rest)) = text.to_str().and_then(|text| text.split_once("://")) else {
        return match text.to_str().and_then(|text| Scheme::from_word(text.split_once(':')?.0)) {
            Some(known) => {
                bad(&format!("a URL starts with `{known}://`"), &format!("for a folder, write `./{known}:`"))
            }
            None if text.as_os_str().is_empty() => {
                bad("a storage's location cannot be empty", "give a folder or a URL")
            }
            None => Ok(text.into()),
        };
    };
    let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
    let parts = || key.split('/').filter(|part| !part.is_empty());
    match Scheme::from_word(scheme) {
        None if scheme == "file" && rest.starts_with('/') && !rest.contains('%') => Ok(rest.into()),
        None if scheme == "file" => bad(
            "a `file://` URL takes an absolute path, without `%` escapes",
            "write `file:///mnt/data`, or a plain path",
        ),
        None => Err(Diagnostic::new(Code::Unsupported, format!("wlrun cannot reach `{scheme}://` storage"))
            .help("give a folder, or a URL that starts with `s3://`, `gs://`, `az://` or `hdfs://`")),
        Some(_) if may_hold_secret(text.to_str().unwrap_or_default()) => {
            bad("a storage's URL cannot hold a user, a password or a query", "credentials come from the environment")
        }
        Some(known) if !is_host(authority) || (known.is_object_store() && authority.contains([':', '['])) => bad(
            &format!(
                "`{known}://` must be followed by {}",
                if known.is_object_store() { "a bucket" } else { "a name node" }
            ),
            if known.is_object_store() {
                "a server's address goes into `endpoints`"
            } else {
                "as in hdfs://host:8020/data"
            },
        ),
        Some(_) if parts().any(|part| matches!(part, "." | "..") || part.contains(char::is_control)) => {
            bad("a storage's URL cannot hold `.`, `..` or control characters", "write the path out")
        }
        Some(known) => Ok(parts().fold(format!("{known}://{authority}"), |url, part| url + "/" + part).into()),
    }
}

/// A password may have a `/` in it, so an `@` anywhere after a `:` counts.
pub fn may_hold_secret(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    rest.contains('?') || authority.contains('@') || (authority.contains(':') && rest.contains('@'))
}

fn is_host(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|char| char.is_ascii_alphanumeric() || "-._:[]".contains(char))
}

/// A server's address in normal form, or what is wrong with it.
pub fn endpoint(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    match text.split_once("://") {
        _ if may_hold_secret(text) => Err("cannot hold a user, a password or a query"),
        Some(("http" | "https", _)) if url::Url::parse(text).is_ok() && text.parse::<http::Uri>().is_ok() => {
            Ok(text.into())
        }
        _ => Err("must be a URL such as `https://host:9000`"),
    }
}

/// Makes a directory's path absolute. A URL stays as it is.
pub fn absolute(location: &Path) -> PathBuf {
    if Url::of(location).is_some() {
        return location.into();
    }
    std::path::absolute(location).unwrap_or_else(|_| location.into())
}
