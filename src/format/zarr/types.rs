//! The element types of Zarr 2 and 3, and their fill values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use half::{bf16, f16};
use serde_json::Value;

use crate::format::npy;
use crate::lang::spec::{Element, Word};

/// A type whose elements all have one size.
#[derive(Clone, Copy)]
pub struct DataType {
    pub width: u64,
    pub element: Option<Element>,
    class: Class,
    /// Version 2 makes the byte order a part of the type, and zarr-python returns such elements as they are stored.
    is_big_endian: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Truth values, dates and durations are integers too.
    Integer,
    Float,
    Bfloat,
    Complex,
    /// Text with four bytes for each character.
    Text,
    Bytes,
    Record,
}

impl DataType {
    fn new(class: Class, width: u64) -> Option<Self> {
        (width > 0).then_some(Self { width, element: None, class, is_big_endian: false })
    }

    /// Parses a `dtype`, which is NumPy's name for a type, or a list of the fields of a record.
    pub fn of_version_2(dtype: &Value) -> Option<Self> {
        if let Some(fields) = dtype.as_array() {
            let field_width = |field: &Value| {
                let mut axes = field[2].as_array().into_iter().flatten();
                axes.try_fold(Self::of_version_2(&field[1])?.width, |width, axis| width.checked_mul(axis.as_u64()?))
            };
            return Self::new(Class::Record, total(fields.iter().map(field_width))?);
        }
        let text = dtype.as_str()?;
        let (width, element) = npy::parse_type(text)?;
        let class = match text.trim_start_matches(['<', '>', '|', '=']).chars().next()? {
            'f' => Class::Float,
            'c' => Class::Complex,
            'U' => Class::Text,
            'S' | 'V' => Class::Bytes,
            _ => Class::Integer,
        };
        Some(Self { width, element, class, is_big_endian: text.starts_with('>') })
    }

    /// Parses a `data_type`, which is a name, or an object with a name and a configuration.
    pub fn of_version_3(data_type: &Value) -> Option<Self> {
        let name = data_type["name"].as_str().or(data_type.as_str())?;
        let settings = &data_type["configuration"];
        let stem = name.trim_end_matches(|char: char| char.is_ascii_digit());
        let found = match (stem, name[stem.len()..].parse::<u64>().ok()) {
            ("bool", None) => Self::new(Class::Integer, 1),
            ("int" | "uint", Some(bits @ (8 | 16 | 32 | 64))) => Self::new(Class::Integer, bits / 8),
            ("numpy.datetime" | "numpy.timedelta", Some(64)) => Self::new(Class::Integer, 8),
            ("float", Some(bits @ (16 | 32 | 64))) => Self::new(Class::Float, bits / 8),
            ("bfloat", Some(16)) => Self::new(Class::Bfloat, 2),
            ("complex", Some(bits @ (64 | 128))) => Self::new(Class::Complex, bits / 8),
            ("r", Some(bits)) if bits.is_multiple_of(8) => Self::new(Class::Bytes, bits / 8),
            ("fixed_length_utf", Some(32)) => Self::new(Class::Text, settings["length_bytes"].as_u64()?),
            ("null_terminated_bytes" | "raw_bytes", None) => {
                Self::new(Class::Bytes, settings["length_bytes"].as_u64()?)
            }
            ("structured" | "struct", None) => {
                let field_width =
                    |field: &Value| Some(Self::of_version_3(field.get("data_type").unwrap_or(&field[1]))?.width);
                Self::new(Class::Record, total(settings["fields"].as_array()?.iter().map(field_width))?)
            }
            _ => None,
        };
        Some(Self { element: Element::from_word(name), ..found? })
    }

    /// The bytes of each number in an element, which a change of byte order reverses. A record has no one such size.
    pub fn number_width(self) -> Option<usize> {
        match self.class {
            Class::Integer | Class::Float | Class::Bfloat => Some(self.width as usize),
            Class::Complex => Some(self.width as usize / 2),
            Class::Text => Some(4),
            Class::Bytes => Some(1),
            Class::Record => None,
        }
    }

    /// The bytes of a `fill_value`, or `None` if it is no value of this type. Zero has no bytes.
    pub fn fill(self, value: &Value) -> Option<Vec<u8>> {
        let width = self.width as usize;
        let mut bytes = match (self.class, value) {
            (_, Value::Null) => Vec::new(),
            (_, Value::Number(number)) if number.as_u64() == Some(0) => Vec::new(),
            (Class::Integer, Value::Bool(truth)) => vec![u8::from(*truth)],
            (Class::Integer, Value::String(text)) if text == "NaT" => i64::MIN.to_le_bytes().into(),
            (Class::Integer, Value::Number(number)) => {
                let whole = number.as_i128().or(number.as_f64().map(|number| number as i128))?;
                whole.to_le_bytes()[..width].into()
            }
            (Class::Float | Class::Bfloat, _) => float_bytes(value, self.class, width)?,
            (Class::Complex, Value::Array(parts)) if parts.len() == 2 => {
                [float_bytes(&parts[0], self.class, width / 2)?, float_bytes(&parts[1], self.class, width / 2)?]
                    .concat()
            }
            (Class::Complex, _) => float_bytes(value, self.class, width / 2)?,
            (Class::Text, Value::String(text)) => text.chars().flat_map(|char| u32::from(char).to_le_bytes()).collect(),
            (Class::Bytes | Class::Record, Value::String(text)) => STANDARD.decode(text).ok()?,
            (Class::Bytes, Value::Array(bytes)) => {
                bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect::<Option<_>>()?
            }
            _ => return None,
        };
        if bytes.iter().all(|byte| *byte == 0) {
            return Some(Vec::new());
        }
        if width > MAX_FILL_BYTES {
            return None;
        }
        bytes.resize(width, 0);
        if let Some(number_width) = self.number_width().filter(|_| self.is_big_endian) {
            bytes.chunks_exact_mut(number_width).for_each(<[u8]>::reverse);
        }
        Some(bytes)
    }
}

const MAX_FILL_BYTES: usize = 1 << 20;

/// The name of a type, for a message.
pub fn name_of(data_type: &Value) -> String {
    data_type["name"].as_str().or(data_type.as_str()).map_or_else(|| data_type.to_string(), String::from)
}

fn total(mut widths: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    widths.try_fold(0u64, |sum, width| sum.checked_add(width?))
}

/// A float is a number, a word such as `NaN`, or its bits in hexadecimal.
fn float_bytes(value: &Value, class: Class, width: usize) -> Option<Vec<u8>> {
    if let Some(digits) = value.as_str().and_then(|text| text.strip_prefix("0x")) {
        return Some(u64::from_str_radix(digits, 16).ok()?.to_le_bytes().get(..width)?.into());
    }
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Some(match width {
        2 if class == Class::Bfloat => bf16::from_f64(number).to_le_bytes().into(),
        2 => f16::from_f64(number).to_le_bytes().into(),
        4 => (number as f32).to_le_bytes().into(),
        8 => number.to_le_bytes().into(),
        _ => return None,
    })
}
