//! Reads options as IOR and mdtest read them, and accounts for each one by a table.

use std::collections::BTreeMap;

use super::Remarks;
use super::shell::{Word, part_of};
use crate::base::diagnostic::{Code, Diagnostic, Span};

/// The APIs whose options start with their name, as `--hdf5.noFill` does.
const MODULES: [&str; 11] = ["posix", "mpiio", "mmap", "aio", "hdf5", "ncmpi", "hdfs", "dummy", "dfs", "rados", "s3"];

#[derive(Clone, Copy)]
pub enum Effect {
    /// The importer reads the option.
    Carried,
    /// The option changes no request, order, concurrency, sync or pacing.
    Harmless,
    /// wlrun cannot do what the option does, unless its value is 0. The text says what the option does.
    Differs(&'static str),
    /// The option is a difference under the API that is named first, and has no effect under the others.
    DiffersUnder(&'static str, &'static str),
}

/// An option that some version of the tool has.
pub struct Known {
    /// Its flags and its keys in a script, with spaces between. The importer asks for the option by the first.
    spellings: &'static str,
    takes_value: bool,
    effect: Effect,
}

pub const fn flag(spellings: &'static str, effect: Effect) -> Known {
    Known { spellings, takes_value: false, effect }
}

pub const fn value(spellings: &'static str, effect: Effect) -> Known {
    Known { spellings, takes_value: true, effect }
}

#[derive(Clone)]
pub struct Setting {
    /// The flag or key as it was written.
    pub name: String,
    /// The value. For a flag without one, it is the number of times that the flag was given.
    pub value: String,
    pub span: Span,
    effect: Option<Effect>,
}

/// The options of one test. A later value replaces an earlier one.
#[derive(Clone)]
pub struct Settings {
    known: &'static [Known],
    given: BTreeMap<String, Setting>,
}

impl Settings {
    pub fn new(known: &'static [Known]) -> Self {
        Self { known, given: BTreeMap::new() }
    }

    /// Finds an option and its first spelling. A key may be written in any case, but a flag may not.
    fn find(&self, name: &str) -> Option<(&'static Known, &'static str)> {
        let is_it =
            |spelling: &str| spelling == name || (!name.starts_with('-') && spelling.eq_ignore_ascii_case(name));
        let known = self.known.iter().find(|known| known.spellings.split(' ').any(is_it))?;
        Some((known, known.spellings.split(' ').next()?))
    }

    fn set(&mut self, name: &str, value: Option<&str>, span: &Span) -> Result<(), Diagnostic> {
        const MAX_OPTIONS: usize = 1000;
        let found = self.find(name);
        let key = found.map_or(name, |(_, key)| key);
        if self.given.len() >= MAX_OPTIONS {
            let message = format!("a test has more than {MAX_OPTIONS} options");
            return Err(Diagnostic::new(Code::Limit, message).at(span, "the limit is reached here"));
        }
        let times = self.given.get(key).and_then(|setting| setting.value.parse::<u64>().ok()).unwrap_or(0);
        let value = value.map_or_else(|| times.saturating_add(1).to_string(), String::from);
        let effect = found.map(|(known, _)| known.effect);
        self.given.insert(key.into(), Setting { name: name.into(), value, span: span.clone(), effect });
        Ok(())
    }

    pub fn read_arguments(&mut self, words: &[Word]) -> Result<(), Diagnostic> {
        let mut words = words.iter().filter(|word| !word.is_redirection).peekable();
        while let Some(word) = words.next() {
            let wrong = |message: String| Diagnostic::new(Code::Syntax, message).at(&word.span, "here");
            let Some(letters) = word.text.strip_prefix('-').filter(|letters| !letters.is_empty()) else {
                return Err(wrong("expected a flag, which starts with `-`".into()));
            };
            // Each name, with the text that follows it in the word.
            let names: Vec<(String, &str)> = if letters.starts_with('-') {
                let (name, rest) = word.text.split_at(word.text.find('=').unwrap_or(word.text.len()));
                vec![(name.into(), rest)]
            } else {
                letters
                    .char_indices()
                    .map(|(at, letter)| (format!("-{letter}"), &letters[at + letter.len_utf8()..]))
                    .collect()
            };
            for (name, rest) in names.into_iter().filter(|(name, _)| name != "--") {
                let takes_value = match self.find(&name) {
                    Some((known, _)) => known.takes_value,
                    None => rest.is_empty() && words.peek().is_some_and(|next| !next.text.starts_with('-')),
                };
                let (value, span) = match rest.strip_prefix('=') {
                    Some(value) => (value, word.span.clone()),
                    None if !takes_value => {
                        self.set(&name, None, &word.span)?;
                        continue;
                    }
                    None if !rest.is_empty() => (rest, word.span.clone()),
                    None => {
                        let next = words.next().ok_or_else(|| wrong(format!("`{name}` has no value")))?;
                        (next.text.as_str(), word.span.to(&next.span))
                    }
                };
                if self.find(&name).is_some_and(|(_, key)| key == "-O") {
                    value.split(',').try_for_each(|directive| self.read_directive(directive, &span))?;
                } else {
                    self.set(&name, Some(value), &span)?;
                }
                break;
            }
        }
        Ok(())
    }

    /// Reads a line of a script, such as `blockSize=4m, transferSize=1m`.
    pub fn read_line(&mut self, line: &Span) -> Result<(), Diagnostic> {
        let mut directives = line.text().split(',').map(str::trim);
        directives.try_for_each(|directive| self.read_directive(directive, &part_of(line, directive)))
    }

    fn read_directive(&mut self, directive: &str, span: &Span) -> Result<(), Diagnostic> {
        match directive.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() && !value.is_empty() => self.set(key, Some(value), span),
            _ => {
                Err(Diagnostic::new(Code::Syntax, "expected a directive of IOR's, such as `blockSize=4m`")
                    .at(span, "here"))
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        debug_assert!(self.find(key).is_some_and(|(_, first)| first == key), "{key} is not in the table");
        self.given.get(key)
    }

    /// Reads a number, whose suffixes are powers of 1,024.
    pub fn number(&self, key: &str) -> Result<Option<u64>, Diagnostic> {
        let Some(Setting { name, value, span, .. }) = self.get(key) else { return Ok(None) };
        let (digits, suffix) = value.split_at(value.find(|char: char| !char.is_ascii_digit()).unwrap_or(value.len()));
        let suffix = suffix.trim().to_lowercase();
        let power =
            ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == suffix.trim_end_matches(['i', 'b']));
        let number =
            digits.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
        let message = || format!("`{name}` takes a whole number, such as `4` or `16m`");
        number.map(Some).ok_or_else(|| Diagnostic::new(Code::WrongType, message()).at(span, "this is not one"))
    }

    /// Reads a number for which 0 means that it is not set.
    pub fn positive(&self, key: &str) -> Result<Option<u64>, Diagnostic> {
        Ok(self.number(key)?.filter(|number| *number > 0))
    }

    /// Returns the setting if it is given and is not 0.
    pub fn on(&self, key: &str) -> Result<Option<&Setting>, Diagnostic> {
        Ok(self.positive(key)?.and(self.get(key)))
    }

    pub fn is_on(&self, key: &str) -> Result<bool, Diagnostic> {
        Ok(self.on(key)?.is_some())
    }

    /// The API in upper case.
    pub fn api(&self) -> String {
        self.get("-a").map_or("POSIX".into(), |api| api.value.to_uppercase())
    }

    /// Remarks on each option that the importer does not read. An option that is not in the table is a difference.
    pub fn account_for_the_rest(&self, remarks: &mut Remarks) {
        let api = self.api();
        for Setting { name, value, span, effect } in self.given.values() {
            let module =
                name.strip_prefix("--").and_then(|name| name.split_once('.')).map(|(module, _)| module.to_lowercase());
            let is_for_another_api =
                module.is_some_and(|module| MODULES.contains(&&*module) && !api.to_lowercase().starts_with(&module));
            match *effect {
                Some(Effect::Carried) => {}
                Some(_) if value == "0" => {}
                Some(Effect::DiffersUnder(only, _)) if only != api => {
                    remarks.note(span, format!("`{name}` is for another API"))
                }
                Some(Effect::Harmless) => remarks.note(span, format!("`{name}` changes no request")),
                Some(Effect::Differs(what) | Effect::DiffersUnder(_, what)) => {
                    remarks.differences.add(span, format!("`{name}` {what}, and wlrun does not"));
                }
                None if is_for_another_api => remarks.note(span, format!("`{name}` is for another API")),
                None => remarks.differences.add(span, format!("wlrun leaves out the unknown option `{name}`")),
            }
        }
    }

    /// Remarks on the option that says where the files are.
    pub fn account_for_location(&self, key: &str, remarks: &mut Remarks) {
        match self.get(key) {
            Some(Setting { name, value, span, .. }) if value.contains('@') => {
                remarks
                    .differences
                    .add(span, format!("`{name}` spreads the ranks over several places, and wlrun uses one"));
            }
            Some(Setting { name, span, .. }) => remarks.note(span, format!("give the folder of `{name}` as `--data`")),
            None => {}
        }
    }
}
