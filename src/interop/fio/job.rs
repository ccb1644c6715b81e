//! Reads a job file into jobs, each with the options of the `global` sections above it.

use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Source, Span};

const ALIASES: [(&str, &str); 5] = [
    ("readwrite", "rw"),
    ("blocksize", "bs"),
    ("io_limit", "io_size"),
    ("wait_for_previous", "stonewall"),
    ("timeout", "runtime"),
];

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    /// The value, which is empty for a bare flag.
    pub value: String,
    pub span: Span,
}

/// A fio job. The importer takes its options one by one; any that remain in `left` were not carried over.
pub struct Job {
    pub name: String,
    pub span: Span,
    pub left: Vec<Setting>,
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
            if jobs.len() >= 1000 {
                return Err(Diagnostic::new(Code::Limit, "a job file has more than 1,000 jobs").at(&span, "this one"));
            }
            is_global = Some(name == "global");
            if name != "global" {
                jobs.push(Job { name: name.into(), span, left: global.clone(), is_decimal: false });
            }
        } else if text.starts_with("include ") || text.contains('$') {
            let error = Diagnostic::new(Code::Unsupported, "fio's includes, variables and keywords are not expanded");
            return Err(error.at(&span, "here").help("write their text in its place"));
        } else if !text.is_empty() {
            let (key, value) = text.split_once('=').map_or((text, ""), |(key, value)| (key.trim(), value.trim()));
            let key = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, canonical)| canonical);
            let settings = match (is_global, jobs.last_mut()) {
                (Some(false), Some(job)) => &mut job.left,
                (Some(_), _) => &mut global,
                (None, _) => return Err(wrong("this stands before any `[job]` of a fio job file")),
            };
            settings.retain(|setting: &Setting| setting.key != key);
            settings.push(Setting { key: key.into(), value: value.into(), span });
        }
    }
    for job in &mut jobs {
        job.is_decimal = job.take("kb_base").is_some_and(|setting| setting.value == "1000");
        job.name = job.take("name").map_or(job.name.clone(), |setting| setting.value);
    }
    Ok(jobs)
}

impl Setting {
    pub fn refuse(&self, expected: &str) -> Diagnostic {
        let message = format!("`{}={}` cannot be carried over", self.key, self.value);
        Diagnostic::new(Code::Unsupported, message).at(&self.span, format!("expected {expected}"))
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

    fn amount(&self, text: &str) -> Option<u64> {
        let (number, suffix) = split_number(text)?;
        // Only `KiB` turns the base around; fio reads `Ki` as `K`.
        let is_marked = suffix.ends_with("ib");
        let prefix = suffix.strip_suffix('b').unwrap_or(&suffix);
        let prefix = prefix.strip_suffix('i').unwrap_or(prefix);
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
        number
            .checked_mul(if is_marked == self.is_decimal { 1024u64 } else { 1000 }.pow(power as u32))
            .filter(|amount| *amount < 1 << 53)
    }

    /// Takes a numeric option. Returns `None` also for 0, which fio treats as unset.
    pub fn number(&mut self, key: &str) -> Result<Option<u64>, Diagnostic> {
        let Some(setting) = self.take(key) else { return Ok(None) };
        self.amount(&setting.value)
            .map(|amount| (amount > 0).then_some(amount))
            .ok_or_else(|| setting.refuse("one number, such as `4k`"))
    }

    /// Takes an option with one value for reads and one for writes, written as `4k` or `4k,64k`.
    pub fn pair(&mut self, key: &str) -> Result<[Option<u64>; 2], Diagnostic> {
        let Some(setting) = self.take(key) else { return Ok([None; 2]) };
        let parts: Vec<&str> = setting.value.split(',').map(str::trim).collect();
        let read = |text: &str| match text {
            "" => Ok(None),
            _ => self
                .amount(text)
                .map(|amount| (amount > 0).then_some(amount))
                .ok_or_else(|| setting.refuse("a number, or one for reads and one for writes")),
        };
        Ok([read(parts[0])?, read(parts.get(1).unwrap_or(&parts[0]))?])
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
