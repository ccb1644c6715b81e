//! Values as a rule's message shows them: exact where that is short, and rounded otherwise.

use super::quantity::{Dimension, Quantity};
use super::value::Value;
use crate::base::human;

const MAX_EXACT: usize = 11;

impl Value {
    pub fn to_prose(&self) -> String {
        match self {
            Self::Text(text) => text.to_string(),
            Self::Number(number) => number.to_prose(),
            Self::List(items) if items.is_empty() => "nothing".into(),
            Self::List(items) => human::series(items.iter().map(Self::to_prose), "and"),
            other => other.to_string(),
        }
    }
}

impl Quantity {
    fn to_prose(self) -> String {
        let exact = self.to_string().replace('_', "");
        let size = self.to_f64().abs();
        let rounded = match self.dimension {
            _ if exact.len() <= MAX_EXACT => return exact,
            Dimension::PLAIN if self.is_percent => format!("{}%", (size * 1e4).floor() / 100.0),
            Dimension::PLAIN if !self.amount.is_integer() => format!("{size:.2}"),
            Dimension::SIZE => human::bytes(size),
            Dimension::TIME => human::seconds(size),
            Dimension::BANDWIDTH => human::bandwidth(size),
            Dimension::FREQUENCY => format!("{size:.2}/s"),
            _ => return exact,
        };
        if self.is_negative() { format!("-{rounded}") } else { rounded }
    }
}
