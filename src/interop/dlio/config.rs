//! A DLIO config as one list of dotted keys, after Hydra's overrides.

use super::overrides::key_of;
use super::{keys, override_value};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use crate::base::human;
use crate::interop::Differences;
use crate::interop::yaml::{self, Form, Node};
use crate::lang::expr::{Quantity, Value};

const OVERRIDE: &str = "the command line";
/// How many `${...}` one value may take to resolve.
const MAX_INTERPOLATIONS: usize = 16;
const MAX_KEYS: usize = 2000;

#[derive(Clone)]
struct Entry {
    /// The key in its newest spelling.
    key: String,
    written: String,
    /// The span from the key's last word to the end of its value.
    span: Span,
    value: Node,
    is_used: bool,
}

#[derive(Clone)]
pub struct Config {
    entries: Vec<Entry>,
    /// The span that diagnostics point to for values that the config leaves to DLIO's defaults.
    pub start: Span,
    pub findings: Vec<Diagnostic>,
    pub differences: Differences,
    /// The differences that vanish on files that DLIO generated.
    pub differences_on_own_files: Differences,
}

/// A value, and where the config gives it.
pub type Given<T> = Option<(T, Span)>;

fn texts(node: &Node) -> Vec<Option<&str>> {
    if let Form::List(items) = &node.form { items.iter().map(Node::text).collect() } else { vec![node.text()] }
}

impl Config {
    pub fn parse(name: &str, text: &str) -> Result<Self, Diagnostic> {
        let source = Source::new(name, text);
        let root = yaml::parse(&Span::new(&source, 0, source.text.len()))?;
        let first_line =
            source.text[root.span.start..].find(['\r', '\n']).map_or(source.text.len(), |end| root.span.start + end);
        let mut config = Self {
            entries: Vec::new(),
            start: Span::new(&source, root.span.start, first_line),
            findings: Vec::new(),
            differences: Differences::default(),
            differences_on_own_files: Differences::default(),
        };
        for (key, value) in if let Form::Map(entries) = root.form { entries } else { Vec::new() } {
            let name = key.text().unwrap_or_default();
            // A run's merged config has everything under `workload`.
            let is_merged = name == "workload" && matches!(value.form, Form::Map(_));
            config.add(if is_merged { "" } else { name }, &key.span, value, false);
        }
        if config
            .entries
            .iter()
            .all(|entry| entry.key == "defaults" || keys::reason_for_no_effect(&entry.key).is_none())
        {
            return Err(Diagnostic::new(Code::NoWorkload, format!("{name} has none of the keys of a DLIO workload"))
                .at(&config.start, "expected `dataset`, `reader`, `train` or `checkpoint`")
                .help("give a workload's YAML, or a run's `config.yaml`"));
        }
        Ok(config)
    }

    fn add(&mut self, written: &str, place: &Span, value: Node, replaces: bool) {
        if let Form::Map(entries) = value.form {
            if replaces {
                // Hydra merges a dictionary into a dictionary, and puts it in the place of any other value.
                self.entries.retain(|entry| entry.key != written);
            }
            for (key, inner) in entries {
                let name = format!("{written}.{}", key.text().unwrap_or_default());
                self.add(name.trim_start_matches('.'), &key.span, inner, replaces);
            }
            return;
        }
        if self.entries.len() >= MAX_KEYS {
            let is_said = self.findings.last().is_some_and(|found| found.code == Code::Limit);
            if !is_said {
                let error = Diagnostic::new(Code::Limit, format!("a config has more than {MAX_KEYS} keys"));
                self.findings.push(error.at(place, "the limit is reached here"));
            }
            return;
        }
        let key = keys::newest(written);
        let is_short = value.text().is_some() && value.span.end > place.start;
        let span = if is_short { place.to(&value.span) } else { place.clone() };
        if replaces {
            self.remove(&key);
            // A key below a plain value, such as a time's `stdev`, turns that value into a dictionary.
            self.entries.retain(|entry| key.strip_prefix(&entry.key).is_none_or(|rest| !rest.starts_with('.')));
        }
        match self.entries.iter().find(|entry| entry.key == key) {
            _ if matches!(value.form, Form::Null)
                && (keys::is_section(written) || keys::reason_for_no_effect(&key).is_some()) => {}
            Some(first) if texts(&first.value) == texts(&value) => {}
            Some(first) => {
                let error = Diagnostic::new(
                    Code::Repeated,
                    format!("`{}` and `{written}` are one key, and differ", first.written),
                );
                self.findings.push(error.at(&span, "again here").at(&first.span, "first here"));
            }
            None => self.entries.push(Entry { key, written: written.into(), span, value, is_used: false }),
        }
    }

    fn remove(&mut self, key: &str) {
        self.entries
            .retain(|entry| entry.key.strip_prefix(key).is_none_or(|rest| !rest.is_empty() && !rest.starts_with('.')));
    }

    /// Carries out `++workload.a.b=v`, its spellings with fewer `+`, or `~workload.a.b`.
    pub fn apply(&mut self, word: &str) -> Result<(), Diagnostic> {
        self.apply_from(OVERRIDE, word)
    }

    pub fn apply_from(&mut self, origin: &str, word: &str) -> Result<(), Diagnostic> {
        let source = Source::argument(origin, word);
        let key = key_of(word);
        let span = |start, end| Span::new(&source, start, end);
        match word.find('=') {
            _ if word.starts_with('~') => self.remove(&keys::newest(key)),
            Some(equals) => {
                let value = override_value::parse(&span(equals + 1, source.text.len()))?;
                match (key, &value.form) {
                    ("workload", Form::Map(_)) => self.add("", &span(0, equals), value, true),
                    // This names the config, which has already been read.
                    ("workload", _) => {}
                    _ => self.add(key, &span(0, equals), value, true),
                }
            }
            None => {
                return Err(Diagnostic::new(Code::Syntax, "an override is KEY=VALUE")
                    .at(&span(0, word.len()), "expected `=` and a value")
                    .help("for example: ++workload.reader.read_threads=8"));
            }
        }
        Ok(())
    }

    /// Returns the key as it was written and its span, without marking the key as used.
    pub fn peek(&self, key: &str) -> Option<(&str, &Span)> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| (entry.written.as_str(), &entry.span))
    }

    /// Lists each key that has one value, as `key=value` in lower case. It leaves out object stores' options, which
    /// may be secret, and the folders of results, which differ from run to run.
    pub fn settings(&self) -> Vec<String> {
        let plain = self.entries.iter().filter(|entry| {
            !["storage.storage_options.", "hydra.", "output.folder", "output.log_file"]
                .iter()
                .any(|prefix| entry.key.starts_with(prefix))
        });
        let setting = |entry: &Entry| {
            let value = entry.value.text()?.to_lowercase();
            // The value of a key that DLIO does not have may be a secret.
            let is_known = keys::reason_for_no_effect(&entry.key).is_some();
            Some(format!("{}={}", entry.key, if is_known { &value } else { "xxx" }))
        };
        plain.filter_map(setting).map(|setting| crate::base::diagnostic::mask_secrets(&setting)).collect()
    }

    /// The span of a section's first key.
    pub fn section(&self, name: &str) -> Option<Span> {
        let is_within = |entry: &&Entry| entry.key.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        self.entries.iter().find(is_within).map(|entry| entry.span.clone())
    }

    pub fn node(&mut self, key: &str) -> Given<Node> {
        let entry = self.entries.iter_mut().find(|entry| entry.key == key)?;
        entry.is_used = true;
        Some((entry.value.clone(), entry.span.clone()))
    }

    /// Reads a key with `parse`, and reports a value that is not `expected`.
    fn read<T>(&mut self, key: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Given<T> {
        let (node, span) = self.node(key)?;
        let text = match node.text().map(|text| self.interpolate(text)).transpose() {
            Ok(text) => text,
            Err(name) => {
                let error = Diagnostic::new(Code::Unsupported, format!("wlrun cannot resolve `${{{name}}}`"));
                self.findings.push(error.at(&span, "here").help(format!("give the value: ++workload.{key}=...")));
                return None;
            }
        };
        let value = text.as_deref().and_then(parse);
        if value.is_none() {
            self.reject(&format!("`{}`", self.peek(key).map_or(key, |(written, _)| written)), expected, &span);
        }
        Some((value?, span))
    }

    pub fn reject(&mut self, what: &str, expected: &str, span: &Span) {
        self.findings
            .push(Diagnostic::new(Code::WrongType, format!("{what} must be {expected}")).at(span, "this is not"));
    }

    /// Resolves each `${...}` in `text`. The error is a name that matches no key.
    fn interpolate(&self, text: &str) -> Result<String, String> {
        let mut text = text.to_string();
        for round in 1.. {
            let Some((before, (name, after))) =
                text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
            else {
                break;
            };
            let key = keys::newest(key_of(name));
            let value = self.entries.iter().find(|entry| entry.key == key).and_then(|entry| entry.value.text());
            if round > MAX_INTERPOLATIONS {
                return Err(name.into());
            }
            text = format!("{before}{}{after}", value.ok_or(name)?);
        }
        Ok(text)
    }

    pub fn text(&mut self, key: &str) -> Given<String> {
        self.read(key, "a word or a text", |text| Some(text.into()))
    }

    pub fn word(&mut self, key: &str, words: &[&'static str]) -> Given<&'static str> {
        self.read(key, &human::quoted(words, "or"), |text| {
            words.iter().copied().find(|word| word.eq_ignore_ascii_case(text))
        })
    }

    pub fn flag(&mut self, key: &str) -> Given<bool> {
        self.read(key, "`True` or `False`", flag)
    }

    pub fn is_on(&mut self, key: &str) -> bool {
        self.flag(key).is_some_and(|(is_on, _)| is_on)
    }

    pub fn number(&mut self, key: &str) -> Given<Quantity> {
        self.read(key, "a number of at least 0", |text| Quantity::parse(text).filter(|number| !number.is_negative()))
    }

    pub fn count(&mut self, key: &str) -> Given<u64> {
        self.read(key, "a whole number of at least 0", count)
    }

    /// DLIO writes -1 for a number that is not set.
    pub fn unless_unset<T>(&mut self, key: &str, read: fn(&mut Self, &str) -> Given<T>) -> Given<T> {
        if self.node(key)?.0.text().and_then(Quantity::parse) == Some(Quantity::count(1).negated()) {
            None
        } else {
            read(self, key)
        }
    }

    pub fn counts(&mut self, key: &str) -> Given<Vec<u64>> {
        let (node, span) = self.node(key)?;
        let items = if let Form::List(items) = &node.form { Some(items) } else { None };
        let counts =
            items.and_then(|items| items.iter().map(|item| item.text().and_then(count)).collect::<Option<Vec<_>>>());
        if counts.is_none() {
            self.reject(&format!("`{key}`"), "a list of whole numbers", &span);
        }
        Some((counts.filter(|counts| !counts.is_empty())?, span))
    }

    /// The span of a key that only DLIO v1.0.0 reads, if the config has one.
    pub fn first_release_key(&self) -> Option<Span> {
        self.entries.iter().find(|entry| keys::is_of_first_release(&entry.written)).map(|entry| entry.span.clone())
    }

    /// Notes that only some versions of DLIO obey the key at `span`. A key that no version obeys belongs in
    /// `differences` instead.
    pub fn differs(&mut self, span: &Span, message: impl Into<String>) {
        self.findings.push(Diagnostic::new(Code::DlioDiffers, message).at(span, "here").note());
    }

    /// Returns all findings, including one for each key that was not used.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        for Entry { key, written, span, .. } in self.entries.iter().filter(|entry| !entry.is_used) {
            self.findings.push(match keys::reason_for_no_effect(key) {
                Some(reason) => Diagnostic::new(Code::NoEffect, format!("`{written}` has no effect: {reason}"))
                    .at(span, "here")
                    .note(),
                None if keys::is_section(key) => {
                    Diagnostic::new(Code::WrongType, format!("`{written}` must hold keys"))
                        .at(span, "this is one value")
                }
                None => {
                    let unknown =
                        Diagnostic::new(Code::UnknownKey, format!("DLIO has no key `{written}`")).at(span, "ignored");
                    Diagnostic {
                        help: keys::meant(written).map(|meant| format!("did you mean `{meant}`?")),
                        ..unknown.warning()
                    }
                }
            });
        }
        self.findings
    }
}

/// Parses a boolean. YAML 1.1, which Hydra reads, has more words for booleans than YAML 1.2.
pub fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub fn count(text: &str) -> Option<u64> {
    Value::Number(Quantity::parse(text)?).expect_count(0..=Value::MAX).ok()
}
