//! Parses and prints quantities with their units.

use std::fmt;

use num_traits::{CheckedDiv, CheckedMul};

use super::quantity::{Dimension, Exact, Quantity};
use crate::base::diagnostic::{Code, Diagnostic, Fix, Span};
use crate::base::human;

/// Each unit's name, its numerator and denominator in base units, and its dimension. Output prefers earlier entries.
const UNITS: &[(&str, i128, i128, Dimension)] = &[
    ("B", 1, 1, Dimension::SIZE),
    ("kB", 1_000, 1, Dimension::SIZE),
    ("KB", 1_000, 1, Dimension::SIZE),
    ("MB", 1_000_000, 1, Dimension::SIZE),
    ("GB", 1_000_000_000, 1, Dimension::SIZE),
    ("TB", 1_000_000_000_000, 1, Dimension::SIZE),
    ("PB", 1_000_000_000_000_000, 1, Dimension::SIZE),
    ("KiB", 1 << 10, 1, Dimension::SIZE),
    ("MiB", 1 << 20, 1, Dimension::SIZE),
    ("GiB", 1 << 30, 1, Dimension::SIZE),
    ("TiB", 1 << 40, 1, Dimension::SIZE),
    ("PiB", 1 << 50, 1, Dimension::SIZE),
    ("s", 1, 1, Dimension::TIME),
    ("ms", 1, 1_000, Dimension::TIME),
    ("us", 1, 1_000_000, Dimension::TIME),
    ("µs", 1, 1_000_000, Dimension::TIME),
    ("μs", 1, 1_000_000, Dimension::TIME),
    ("ns", 1, 1_000_000_000, Dimension::TIME),
    ("min", 60, 1, Dimension::TIME),
    ("h", 3_600, 1, Dimension::TIME),
    ("step", 1, 1, Dimension::STEPS),
    ("steps", 1, 1, Dimension::STEPS),
    ("epoch", 1, 1, Dimension::EPOCHS),
    ("epochs", 1, 1, Dimension::EPOCHS),
    ("host", 1, 1, Dimension::HOSTS),
    ("hosts", 1, 1, Dimension::HOSTS),
];

/// Each unit, and what it measures.
pub fn units() -> impl Iterator<Item = (&'static str, Dimension)> {
    UNITS.iter().map(|(name, .., dimension)| (*name, *dimension))
}

fn unit_value(unit: &str) -> Option<Quantity> {
    if let Some(numerator) = unit.strip_suffix("/s") {
        let numerator = if numerator.is_empty() { Quantity::count(1) } else { unit_value(numerator)? };
        return numerator.over(Quantity::new(1, Dimension::TIME));
    }
    let (_, numerator, denominator, dimension) = UNITS.iter().find(|(name, ..)| *name == unit)?;
    Some(Quantity::new(Exact::new(*numerator, *denominator), *dimension))
}

/// The value of a literal.
pub fn read(number: &Span, unit: Option<&Span>) -> Result<Quantity, Diagnostic> {
    let scale = match unit {
        None => Quantity::count(1),
        Some(unit) if unit.text() == "%" => Quantity::percent(1),
        Some(unit) => unit_value(unit.text()).ok_or_else(|| unknown_unit(number.text(), unit))?,
    };
    let value = Quantity::parse(number.text()).and_then(|value| value.times(scale)).ok_or_else(|| {
        Diagnostic::new(Code::Arithmetic, "this number cannot be held exactly").at(number, "more than 38 digits")
    })?;
    Ok(Quantity { is_percent: scale.is_percent, ..value })
}

fn unknown_unit(number: &str, unit: &Span) -> Diagnostic {
    let (stem, per) = unit.text().strip_suffix("/s").map_or((unit.text(), ""), |stem| (stem, "/s"));
    let error = Diagnostic::new(Code::UnknownUnit, format!("`{}` is not a unit", unit.text())).at(unit, "unknown unit");
    let meant: &[&str] = match stem.to_lowercase().as_str() {
        word if matches!(word, "mbps" | "gbps" | "mbit" | "gbit")
            || (per == "/s" && matches!(stem, "Mb" | "Gb" | "Tb")) =>
        {
            return error.help("rates are in bytes, so 100 Gbit/s is `12.5 GB/s`");
        }
        "k" | "kb" | "ki" => &["KiB", "kB"],
        "m" if stem == "m" => &["MiB", "MB", "min"],
        "m" | "mb" | "mi" => &["MiB", "MB"],
        "g" | "gb" | "gi" => &["GiB", "GB"],
        "t" | "tb" | "ti" => &["TiB", "TB"],
        "p" | "pb" | "pi" => &["PiB", "PB"],
        "b" | "byte" | "bytes" => &["B"],
        "sec" | "secs" | "second" | "seconds" => &["s"],
        "msec" => &["ms"],
        "usec" => &["us"],
        "minute" | "minutes" => &["min"],
        "hr" | "hour" | "hours" => &["h"],
        _ => {
            return error
                .help("sizes are in B, kB, KiB and so on; times in ns, us, ms, s, min or h; counts have no unit")
                .suggest(stem, UNITS.iter().map(|(name, ..)| *name));
        }
    };
    let spellings = meant.iter().map(|meant| format!("{number} {meant}{per}"));
    let fix = Fix::Replace {
        written: unit.text().into(),
        meant: meant.iter().map(|meant| format!("{meant}{per}")).collect(),
    };
    error.help(format!("did you mean {}?", human::quoted(spellings, "or"))).fix(fix)
}

/// Writes `amount` as a decimal, if 18 decimal places hold it exactly.
fn decimal(amount: Exact) -> Option<String> {
    let (places, scaled) = (0..=18).find_map(|places| {
        let scaled = amount.checked_mul(&10i128.pow(places).into())?;
        scaled.is_integer().then(|| (places as usize, scaled.to_integer()))
    })?;
    let digits = format!("{:01$}", scaled.unsigned_abs(), places + 1);
    let (whole, decimals) = digits.split_at(digits.len() - places);
    let whole = if whole.len() > 4 { human::grouped(whole, '_') } else { whole.into() };
    let sign = if scaled < 0 { "-" } else { "" };
    let point = if places > 0 { "." } else { "" };
    Some(format!("{sign}{whole}{point}{decimals}"))
}

/// The shortest exact spelling in a unit of `dimension`.
fn shortest(amount: Exact, dimension: Dimension) -> Option<String> {
    let spelling = |&(name, numerator, denominator, _): &(&str, i128, i128, Dimension)| {
        let number = decimal(amount.checked_div(&Exact::new(numerator, denominator))?)?;
        let wrong_plural =
            !matches!(dimension, Dimension::SIZE | Dimension::TIME) && name.ends_with('s') == (number == "1");
        Some(((wrong_plural, number.starts_with("0."), number.len()), format!("{number} {name}")))
    };
    let spellings = UNITS.iter().filter(|unit| unit.3 == dimension).filter_map(spelling);
    spellings.min_by_key(|(awkwardness, _)| *awkwardness).map(|(_, text)| text)
}

/// Source text that evaluates to exactly this quantity.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let literal = match self.dimension {
            Dimension::PLAIN if self.is_percent => {
                self.amount.checked_mul(&100.into()).and_then(decimal).map(|number| number + "%")
            }
            Dimension::PLAIN => decimal(self.amount),
            Dimension::FREQUENCY => decimal(self.amount).map(|number| number + "/s"),
            Dimension::BANDWIDTH => shortest(self.amount, Dimension::SIZE).map(|size| size + "/s"),
            dimension => shortest(self.amount, dimension),
        };
        if let Some(literal) = literal {
            return out.write_str(&literal);
        }
        let hundreds = if self.is_percent { "00%" } else { "" };
        write!(out, "({}{hundreds}", self.amount.numer())?;
        for (exponent, unit) in self.dimension.0.iter().zip(["B", "s", "step", "epoch", "host"]) {
            let factor = format!(" {} 1 {unit}", if *exponent < 0 { '/' } else { '*' });
            out.write_str(&factor.repeat(exponent.unsigned_abs().into()))?;
        }
        write!(out, " / {})", self.amount.denom())
    }
}
