//! Reads a job file into jobs, each with the options of the `global` sections above it.

use std::sync::Arc;

use super::{harmless, variables};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use crate::interop::Differences;

const MAX_JOBS: usize = 1000;
/// fio has about 400 options.
const MAX_OPTIONS: usize = 1000;
const ALIASES: [(&str, &str); 12] = [
    ("readwrite", "rw"),
    ("blocksize", "bs"),
    ("io_limit", "io_size"),
    ("wait_for_previous", "stonewall"),
    ("timeout", "runtime"),
    ("blocksize_range", "bsrange"),
    ("blockalign", "ba"),
    ("blocksize_unaligned", "bs_unaligned"),
    ("nr_files", "nrfiles"),
    ("fileoffset", "offset"),
    ("iodepth_batch_submit", "iodepth_batch"),
    ("iodepth_batch_complete", "iodepth_batch_complete_min"),
];

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    /// The value with its variables expanded. It is empty for a bare flag.
    pub value: String,
    pub span: Span,
}

/// A fio job. The importer takes its options one by one; an option that it does not take must be harmless.
pub struct Job {
    /// The name of the job's section, which also names its files.
    pub name: String,
    pub span: Span,
    settings: Vec<Setting>,
    /// The settings that have not been taken.
    left: Vec<Setting>,
    pub notes: Vec<Diagnostic>,
    pub differences: Differences,
    /// Whether `k` is 1,000 and `Ki` 1,024, rather than the other way round.
    is_decimal: bool,
}

pub fn parse(source: &Arc<Source>) -> Result<Vec<Job>, Diagnostic> {
    let mut jobs = Vec::<Job>::new();
    let mut global = Vec::new();
    let mut is_global = None;
    let mut start = 0;
    for line in source.text.split_inclusive(['\n', '\r']) {
        let code = line.split(['#', ';']).next().unwrap_or_default();
        let text = code.trim();
        let first = start + code.len() - code.trim_start().len();
        let span = Span::new(source, first, first + text.len());
        let wrong = |message: &str| Diagnostic::new(Code::Syntax, message).at(&span, "this line");
        start += line.len();
        if let Some(name) = text.strip_prefix('[') {
            let name = name.strip_suffix(']').ok_or_else(|| wrong("a section's name has no `]`"))?.trim();
            if jobs.len() >= MAX_JOBS {
                return Err(Diagnostic::new(Code::Limit, "a job file has more than 1,000 jobs").at(&span, "this one"));
            }
            is_global = Some(name == "global");
            if name != "global" {
                jobs.push(Job {
                    name: variables::expand(name, &span)?,
                    span,
                    settings: Vec::new(),
                    left: global.clone(),
                    notes: Vec::new(),
                    differences: Differences::default(),
                    is_decimal: false,
                });
            }
        } else if text.starts_with("include ") {
            let error = Diagnostic::new(Code::Unsupported, "fio's includes are not expanded");
            return Err(error.at(&span, "here").help("write the file's text in its place"));
        } else if !text.is_empty() {
            let (key, value) = text.split_once('=').map_or((text, ""), |(key, value)| (key.trim(), value.trim()));
            let key = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, canonical)| canonical);
            let settings = match (is_global, jobs.last_mut()) {
                (Some(false), Some(job)) => &mut job.left,
                (Some(_), _) => &mut global,
                (None, _) => return Err(wrong("this stands before any `[job]` of a fio job file")),
            };
            settings.retain(|setting: &Setting| setting.key != key);
            if settings.len() >= MAX_OPTIONS {
                return Err(Diagnostic::new(Code::Limit, "a job has more than 1,000 options").at(&span, "this one"));
            }
            settings.push(Setting { key: key.into(), value: variables::expand(value, &span)?, span });
        }
    }
    for job in &mut jobs {
        job.settings = job.left.clone();
        job.is_decimal = match job.take("kb_base") {
            Some(setting) if !matches!(&*setting.value, "1000" | "1024") => return Err(setting.refuse("1000 or 1024")),
            base => base.is_some_and(|setting| setting.value == "1000"),
        };
    }
    Ok(jobs)
}

impl Setting {
    pub fn refuse(&self, expected: &str) -> Diagnostic {
        let message = format!("`{}` cannot be carried over", self.span.text());
        Diagnostic::new(Code::Unsupported, message).at(&self.span, format!("expected {expected}"))
    }

    /// The value's part for reads and its part for writes. A value without a comma is for both.
    pub fn directions(&self) -> [&str; 2] {
        let mut parts = self.value.split(',').map(str::trim);
        let reads = parts.next().unwrap_or_default();
        [reads, parts.next().unwrap_or(reads)]
    }
}

fn split_number(text: &str) -> Option<(u64, String)> {
    if let Some(digits) = text.strip_prefix("0x") {
        return Some((u64::from_str_radix(digits, 16).ok()?, String::new()));
    }
    let (digits, suffix) = text.split_at(text.find(|char: char| !char.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, suffix.trim().to_lowercase()))
}

impl Job {
    /// Whether the job sets the option, even if the option has been taken.
    pub fn has(&self, key: &str) -> bool {
        self.settings.iter().any(|setting| setting.key == key)
    }

    pub fn has_several_files(&self) -> bool {
        let lists_several = |setting: &Setting| match setting.key.as_str() {
            "nrfiles" => setting.value != "1",
            "filename" => setting.value.contains(':'),
            _ => false,
        };
        self.settings.iter().any(lists_several)
    }

    /// The place of an option, or of the job if it does not set the option.
    pub fn place_of(&self, key: &str) -> Span {
        self.settings.iter().find(|setting| setting.key == key).map_or(&self.span, |setting| &setting.span).clone()
    }

    /// Records that wlrun cannot do what an option says. `reason` says what wlrun does instead.
    pub fn differs(&mut self, key: &str, reason: &str) {
        let place = self.place_of(key);
        self.differences.add(&place, format!("`{}` is not carried over: {reason}", place.text()));
    }

    /// The error for a job that has no nearest workload. `problem` ends the sentence "job `name`".
    pub fn refuse(&self, problem: &str) -> Diagnostic {
        Diagnostic::new(Code::Unsupported, format!("job `{}` {problem}", self.name)).at(&self.span, "this job")
    }

    /// Turns each option that was not taken into a note if it is harmless, and otherwise into a difference.
    pub fn judge_the_rest(&mut self) {
        for setting in std::mem::take(&mut self.left) {
            if !harmless::is_harmless(&setting) {
                self.differences.leave_out(&setting.span, &format!("`{}`", setting.key));
            } else if setting.key != "name" {
                let note = Diagnostic::new(Code::NoEffect, format!("`{}` changes no request", setting.key));
                self.notes.push(note.at(&setting.span, "left out").note());
            }
        }
    }

    /// The one of `keys` that the job sets first, among the options that have not been taken.
    pub fn first_of(&self, keys: &[&'static str]) -> Option<&'static str> {
        self.left.iter().find_map(|setting| keys.iter().copied().find(|key| *key == setting.key))
    }

    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.left.iter().position(|setting| setting.key == key).map(|index| self.left.remove(index))
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, Diagnostic> {
        let read = |setting: Setting| match setting.value.as_str() {
            "" | "1" => Ok(true),
            "0" => Ok(false),
            _ => Err(setting.refuse("0 or 1")),
        };
        self.take(key).map(read).transpose()
    }

    /// Reads a number such as `4k`, or a product in parentheses such as `(8*1024)`.
    pub fn amount(&self, text: &str) -> Option<u64> {
        match text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')) {
            Some(inner) => variables::product(inner, |factor| self.literal(factor)),
            None => self.literal(text),
        }
        .filter(|amount| *amount < 1 << 53)
    }

    fn literal(&self, text: &str) -> Option<u64> {
        let (number, suffix) = split_number(text)?;
        // Only `KiB` turns the base around; fio reads `Ki` as `K`.
        let is_marked = suffix.ends_with("ib");
        let prefix = suffix.strip_suffix('b').unwrap_or(&suffix);
        let prefix = prefix.strip_suffix('i').unwrap_or(prefix);
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
        number.checked_mul(if is_marked == self.is_decimal { 1024u64 } else { 1000 }.pow(power as u32))
    }

    /// Takes a numeric option. Returns `None` also for 0, which fio treats as unset.
    pub fn number(&mut self, key: &str) -> Result<Option<u64>, Diagnostic> {
        let Some(setting) = self.take(key) else { return Ok(None) };
        self.amount(&setting.value)
            .map(|amount| (amount > 0).then_some(amount))
            .ok_or_else(|| setting.refuse("one number, such as `4k`"))
    }

    /// Like [`Self::number`], for an offset, which fio also takes as a percentage of the file.
    pub fn distance(&mut self, key: &str) -> Result<Option<u64>, Diagnostic> {
        if self.left.iter().any(|setting| setting.key == key && setting.value.ends_with('%')) {
            self.take(key);
            self.differs(key, "wlrun takes an offset only in bytes, and leaves this one out");
            return Ok(None);
        }
        self.number(key)
    }

    /// Takes an option with one value for reads and one for writes, written as `4k` or `4k,64k`.
    pub fn pair(&mut self, key: &str) -> Result<[Option<u64>; 2], Diagnostic> {
        let Some(setting) = self.take(key) else { return Ok([None; 2]) };
        let read = |text: &str| match text {
            "" => Ok(None),
            _ => self
                .amount(text)
                .map(|amount| (amount > 0).then_some(amount))
                .ok_or_else(|| setting.refuse("a number, or one for reads and one for writes")),
        };
        let [reads, writes] = setting.directions();
        Ok([read(reads)?, read(writes)?])
    }

    /// Takes a time option, and returns it in `.wl` syntax. A bare number has the unit `usual`.
    pub fn time(&mut self, key: &str, usual: &str) -> Result<Option<String>, Diagnostic> {
        let Some(setting) = self.take(key) else { return Ok(None) };
        let (number, suffix) = split_number(&setting.value).ok_or_else(|| setting.refuse("a time"))?;
        let (number, unit) = match suffix.as_str() {
            "" => (number, usual),
            "us" | "usec" => (number, "us"),
            "ms" | "msec" => (number, "ms"),
            "s" | "sec" => (number, "s"),
            "m" => (number, "min"),
            "h" => (number, "h"),
            "d" => (number.saturating_mul(24), "h"),
            _ => return Err(setting.refuse("a time, such as `30s`")),
        };
        Ok((number > 0).then(|| format!("{number} {unit}")))
    }
}
