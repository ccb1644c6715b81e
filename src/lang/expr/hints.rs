//! The value of `mpiio(...)`.

use std::fmt;

use super::arguments::Arguments;
use super::quantity::{Dimension, Quantity};
use super::value::{Mismatch, Value};
use crate::base::diagnostic::{Code, Diagnostic};

/// Each numeric argument's label, its hint key in the MPI standard, and whether it is a size.
const NUMBERS: [(&str, &str, bool); 4] = [
    ("aggregators", "cb_nodes", false),
    ("buffer", "cb_buffer_size", true),
    ("stripes", "striping_factor", false),
    ("stripe_size", "striping_unit", true),
];
/// MPI libraries store each hint in an `int`.
const MAX_HINT_VALUE: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hints {
    pub is_collective: bool,
    numbers: [Option<u64>; 4],
}

impl Hints {
    pub(super) fn of(arguments: &mut Arguments) -> Result<Self, Diagnostic> {
        let flag = |value: &Value| {
            if let Value::Bool(flag) = value {
                Ok(*flag)
            } else {
                Err(Mismatch::new(Code::WrongType, "`true` or `false`"))
            }
        };
        let is_collective = arguments.labelled("collective").map_or(Ok(true), |argument| argument.check(flag))?;
        let mut numbers = [None; 4];
        for (number, (label, key, is_size)) in numbers.iter_mut().zip(NUMBERS) {
            let Some(argument) = arguments.labelled(label) else { continue };
            if !is_collective && key.starts_with("cb_") {
                return Err(arguments.misuse(
                    format!("`{label}` is only for collective calls"),
                    &argument.span,
                    "given here",
                ));
            }
            *number = Some(argument.check(|value| {
                if is_size { value.expect_size(1..=MAX_HINT_VALUE) } else { value.expect_count(1..=MAX_HINT_VALUE) }
            })?);
        }
        Ok(Self { is_collective, numbers })
    }

    /// The hints as the key-value pairs that the MPI library takes.
    pub fn keys(&self) -> impl Iterator<Item = (&'static str, String)> {
        NUMBERS.into_iter().zip(self.numbers).filter_map(|((_, key, _), number)| Some((key, number?.to_string())))
    }
}

impl fmt::Display for Hints {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let given = NUMBERS.into_iter().zip(self.numbers).filter_map(|((label, _, is_size), number)| {
            let dimension = if is_size { Dimension::SIZE } else { Dimension::PLAIN };
            Some(format!("{label}: {}", Quantity::new(i128::from(number?), dimension)))
        });
        let mut given: Vec<String> = given.collect();
        if !self.is_collective || given.is_empty() {
            given.insert(0, format!("collective: {}", self.is_collective));
        }
        write!(out, "mpiio({})", given.join(", "))
    }
}
