//! The values that `min` tries for a field, numbered in rising order.

use crate::api::field_paths::{is_only_simulated, setting};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::compiler::{Error, Workload};
use crate::lang::expr::{Dimension, Quantity, Value};
use crate::lang::spec::Type;

/// A value with a unit has three digits, from 100 to 999, so each power of ten has this many values.
const VALUES_PER_DECADE: u64 = 900;
const DECADES: u64 = 16;

/// A higher value of these fields asks more of the storage or the service, so their least value answers nothing.
const COSTS: [&str; 15] = [
    "ranks",
    "batch",
    "sample_size",
    "file_size",
    "decoded_size",
    "sent_size",
    "latency",
    "open_latency",
    "preprocess",
    "think",
    "handover",
    "sample_time",
    "stragglers",
    "startup",
    "scale_every",
];

#[derive(Clone, Copy)]
pub struct Scale {
    pub dimension: Dimension,
}

/// The number that a field or a parameter has now.
pub fn value_of(workload: &Workload, path: &str) -> Option<Quantity> {
    let changed = || workload.spec.changes.iter().rfind(|change| change.path == path).map(|change| &change.value);
    match setting(workload, path).and_then(|(_, setting)| setting.value.as_ref()).or_else(changed)? {
        Value::Number(number) => Some(*number),
        _ => None,
    }
}

/// Refuses a field whose least value would be no answer.
fn check_helps(workload: &Workload, path: &str, is_simulated: bool) -> Result<(), Error> {
    let Some((_, setting)) = setting(workload, path) else { return Ok(()) };
    let name = setting.field.name;
    let refusal = |why: &str, help: &str| {
        Err(Error::one(Diagnostic::new(Code::Usage, format!("`min` cannot search `{path}`, {why}")).help(help)))
    };
    if COSTS.contains(&name) {
        return refusal(
            "since a higher value can lower the AU",
            "use `wlrun sweep`, or `wlrun max` for the most ranks",
        );
    }
    if !is_simulated && is_only_simulated(workload, path) {
        return refusal("which has no effect on a real run", "add `--simulate`");
    }
    Ok(())
}

impl Scale {
    /// Finds what `path` takes by trying a value of each kind, since the block that holds it may not exist yet.
    pub fn of(workload: &Workload, path: &str, is_simulated: bool) -> Result<Self, Error> {
        let unsuitable = |what: &str| {
            let error = Diagnostic::new(Code::Usage, format!("`min` cannot search `{path}`, {what}"));
            Error::one(
                error
                    .help("name a count, a size, a rate or a time, such as `prep.workers` or `data.storage.bandwidth`"),
            )
        };
        if path.is_empty() || !path.chars().all(|character| character.is_alphanumeric() || "._".contains(character)) {
            return Err(unsuitable("which is no path of a field"));
        }
        let present = value_of(workload, path).map(|value| value.to_string());
        let mut first_error = None;
        for sample in present.iter().map(String::as_str).chain(["1", "1GB/s", "1MiB", "1s", "1/s"]) {
            let changed = match workload.with(&[format!("{path}={sample}")]) {
                Ok(changed) => changed,
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            check_helps(&changed, path, is_simulated)?;
            let ty = setting(&changed, path).map(|(_, setting)| setting.field.ty);
            return match value_of(&changed, path) {
                Some(value) if !value.is_percent && !matches!(ty, Some(Type::Ratio | Type::Factor | Type::Period)) => {
                    Ok(Self { dimension: value.dimension })
                }
                _ => Err(unsuitable("which is not a count and has no unit")),
            };
        }
        let is_known = setting(workload, path).is_some_and(|(_, setting)| setting.field.ty.step().is_none());
        Err(first_error.filter(|_| !is_known).unwrap_or_else(|| unsuitable("which takes no number")))
    }

    fn is_count(self) -> bool {
        self.dimension == Dimension::PLAIN
    }

    /// What the three digits of the lowest values are divided by. Times start at 1 µs, and frequencies at 1 a second.
    fn divisor(self) -> i128 {
        match self.dimension {
            Dimension::TIME => 100_000_000,
            Dimension::FREQUENCY => 100,
            _ => 1,
        }
    }

    pub fn last_index(self) -> u64 {
        if self.is_count() { 1 << 40 } else { DECADES * VALUES_PER_DECADE - 1 }
    }

    pub fn value(self, index: u64) -> Quantity {
        if self.is_count() {
            return Quantity::count(index);
        }
        let digits = i128::from(100 + index % VALUES_PER_DECADE);
        Quantity::new((digits * 10_i128.pow((index / VALUES_PER_DECADE) as u32), self.divisor()), self.dimension)
    }

    /// A value as people write it. Its three digits lose nothing in this form.
    pub fn text(self, value: Quantity) -> String {
        match self.dimension {
            Dimension::SIZE => human::bytes(value.to_f64()),
            Dimension::BANDWIDTH => human::bandwidth(value.to_f64()),
            _ => value.to_string(),
        }
    }

    /// The index of the least value that is at least `amount`.
    pub fn index(self, amount: f64) -> u64 {
        if self.is_count() {
            return (amount.ceil() as u64).min(self.last_index());
        }
        let digits = (amount * self.divisor() as f64).max(100.0);
        let decade = (digits.log10().floor() - 2.0).min(DECADES as f64);
        let within = (digits / 10_f64.powf(decade) - 1e-9).ceil() as u64;
        (decade as u64 * VALUES_PER_DECADE).saturating_add(within.saturating_sub(100)).min(self.last_index())
    }
}
