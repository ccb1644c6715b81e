//! The user's settings for a store: environment variables, and AWS's profile files.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{self, Connection};

/// The value of the first of these environment variables that is set and not empty.
pub fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

pub fn in_home(path: &str) -> Option<PathBuf> {
    variable(&["HOME"]).map(|home| PathBuf::from(home).join(path))
}

pub fn unset(message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Code::StoreSettings, message).help(help)
}

/// Checks that a secret is printable ASCII, since the libraries panic on any other header.
pub fn secret(what: &str, value: &str) -> Result<String, Diagnostic> {
    let value = value.trim();
    let bad = || unset(format!("{what} has characters that no key has"), "copy it again");
    value.bytes().all(|byte| byte.is_ascii_graphic()).then(|| value.into()).ok_or_else(bad)
}

/// Returns the workload's endpoints, or else the endpoint that the user has `configured`.
pub fn endpoints(connection: &Connection, configured: Option<String>) -> Result<Vec<String>, Diagnostic> {
    let bad = |reason| {
        unset(
            format!("the endpoint in the environment or the profile {reason}"),
            "correct it, or set the storage's `endpoints`",
        )
    };
    match configured {
        Some(endpoint) if connection.endpoints.is_empty() => Ok(vec![spec::endpoint(&endpoint).map_err(bad)?]),
        _ => Ok(connection.endpoints.clone()),
    }
}

/// One profile of `~/.aws/config` and `~/.aws/credentials`. A nested key is `outer.inner`.
pub struct Profile {
    pub name: String,
    keys: Section,
}

type Section = HashMap<String, String>;

impl Profile {
    pub fn read() -> Result<Self, Diagnostic> {
        let chosen = variable(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]);
        let name = chosen.clone().unwrap_or("default".into());
        let mut config = sections("AWS_CONFIG_FILE", ".aws/config")?;
        let found = [
            if name == "default" { config.remove("default") } else { None },
            config.remove(&format!("profile {name}")),
            sections("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?.remove(&name),
        ];
        if chosen.is_some() && found.iter().all(Option::is_none) {
            return Err(unset(format!("there is no AWS profile `{name}`"), "check `AWS_PROFILE`, and `~/.aws/config`"));
        }
        let mut keys: Section = found.into_iter().flatten().flatten().collect();
        keys.extend(
            keys.get("services").and_then(|name| config.remove(&format!("services {name}"))).unwrap_or_default(),
        );
        Ok(Self { name, keys })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.keys.get(key).cloned()
    }
}

fn sections(named_by: &str, usual: &str) -> Result<HashMap<String, Section>, Diagnostic> {
    let Some(path) = variable(&[named_by]).map(PathBuf::from).or_else(|| in_home(usual)) else {
        return Ok(HashMap::new());
    };
    let text = match std::fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        read => {
            read.map_err(|error| unset(format!("cannot read {}: {error}", path.display()), "it holds AWS's profiles"))?
        }
    };
    // The line is not quoted, since it may hold a key.
    parse(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}')).map_err(|line| {
        unset(
            format!("line {line} of {} is neither `[profile]` nor `key = value`", path.display()),
            "correct it, and save the file as UTF-8",
        )
    })
}

/// Parses a profile file. The error is the number of the bad line.
fn parse(text: &str) -> Result<HashMap<String, Section>, usize> {
    let (mut sections, mut name, mut outer) = (HashMap::<String, Section>::new(), None, None);
    for (number, raw) in (1usize..).zip(text.lines()) {
        let line = raw.trim();
        if let Some((inside, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let words = inside.split_whitespace().collect::<Vec<_>>().join(" ");
            sections.entry(words.clone()).or_default();
            (name, outer) = (Some(words), None);
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once(['=', ':']).ok_or(number)?;
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            if !raw.starts_with(char::is_whitespace) {
                outer = None;
            }
            let section = name.as_ref().and_then(|name| sections.get_mut(name)).ok_or(number)?;
            match &outer {
                Some(outer) => _ = section.insert(format!("{outer}.{key}"), value.into()),
                None if value.is_empty() => outer = Some(key),
                None => _ = section.insert(key, value.into()),
            }
        }
    }
    Ok(sections)
}
