//! The inferred workload as blocks and fields, each value with how sure it is.

use crate::base::human;
use crate::base::units::Nanos;

/// How sure a value of the model is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The recording shows the value itself.
    Measured,
    /// The value follows from a pattern in the recording.
    Inferred,
    /// The recording does not tell, so the value is a usual one.
    Assumed,
}

/// A value, with how sure it is.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Known<T> {
    pub value: T,
    pub evidence: Evidence,
}

/// A block such as `phase train { ... }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub kind: &'static str,
    pub name: String,
    pub fields: Vec<Field>,
    pub blocks: Vec<Block>,
}

/// A line such as `batch = 32  # inferred: each worker reads 32 files for a batch`.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: &'static str,
    /// The value as `.wl` source.
    pub value: String,
    pub evidence: Evidence,
    /// A few words on where the value comes from. They may be empty.
    pub reason: String,
}

impl Block {
    pub fn new(kind: &'static str, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), fields: Vec::new(), blocks: Vec::new() }
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString, evidence: Evidence, reason: impl Into<String>) {
        self.fields.push(Field { name, value: value.to_string(), evidence, reason: reason.into() });
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.name == name).map(|field| field.value.as_str())
    }
}

/// Spells a text, in quotes. The language has no escape for a carriage return, so the text must not hold one.
pub fn text(value: &str) -> String {
    let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\t", "\\t"), ("{", "{{"), ("}", "}}")];
    let escaped = escapes.iter().fold(value.to_string(), |text, (from, to)| text.replace(from, to));
    format!("\"{escaped}\"")
}

/// Spells a count exactly, as in `1024` or `50_000`.
pub fn count(value: u64) -> String {
    if value < 10_000 { value.to_string() } else { human::grouped(&value.to_string(), '_') }
}

/// Spells a size exactly, as in `64 KiB`, `100 kB` or `47_008 B`.
pub fn size(bytes: u64) -> String {
    let units =
        [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB"), (1024, "KiB"), (1000, "kB")];
    let unit = units.into_iter().find(|(factor, _)| bytes > 0 && bytes.is_multiple_of(*factor));
    let (factor, name) = unit.unwrap_or((1, "B"));
    format!("{} {name}", count(bytes / factor))
}

/// Spells a size with three significant digits, unless its exact spelling is as short.
pub fn round_size(bytes: u64) -> String {
    let exact = size(bytes);
    let is_short = exact.chars().filter(char::is_ascii_digit).count() <= 3;
    if is_short { exact } else { human::bytes(bytes as f64) }
}

/// Spells a time with three significant digits.
pub fn time(time: Nanos) -> String {
    human::seconds(time.seconds()).replace('µ', "u").replace(',', "_")
}
