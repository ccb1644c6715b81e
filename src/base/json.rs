//! Helpers for the types that are saved as JSON and loaded again.

use serde::{Deserialize, Deserializer, Serialize};

/// The value of a metric that an earlier release did not save. It is written as `null`, and never equals a measurement.
pub fn unknown() -> f64 {
    f64::NAN
}

/// Reads a number that may not have been finite when it was saved, and was then written as `null`.
pub fn number_or_null<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_else(unknown))
}

/// The word that stands for an enum's variant in JSON, such as `too_short`.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
