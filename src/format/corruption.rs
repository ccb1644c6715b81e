//! The error for a file whose bytes are not what its dataset says.

use std::fmt::Display;

#[derive(Clone, Debug)]
pub struct Corruption {
    pub reason: String,
    /// Whether the file ends too soon.
    pub is_short: bool,
    /// Whether the file itself is valid, and the fault is a `transform` that does not fit it.
    pub is_of_transform: bool,
    /// If the file itself is valid, and the fault is a field of its dataset that does not fit it: what to change.
    pub field_help: Option<Box<str>>,
}

impl Corruption {
    pub fn new(reason: impl Display) -> Self {
        Self { reason: reason.to_string(), is_short: false, is_of_transform: false, field_help: None }
    }

    /// The error for a valid file that the fields of its dataset do not fit.
    pub fn misfit(reason: impl Display, help: impl Display) -> Self {
        Self { field_help: Some(help.to_string().into()), ..Self::new(reason) }
    }

    pub fn in_array(self, path: &str) -> Self {
        Self { reason: format!("in array `{path}`, {}", self.reason), ..self }
    }

    pub fn at(offset: u64, reason: impl Display) -> Self {
        Self::new(reason).within(offset)
    }

    pub fn within(self, offset: u64) -> Self {
        Self { reason: format!("at offset {offset}, {}", self.reason), ..self }
    }

    /// Fails unless `what`, which has `size` bytes at `offset`, lies inside a file of `len` bytes.
    pub fn unless_inside(what: &str, offset: u64, size: u64, len: u64) -> Result<(), Self> {
        if offset.checked_add(size).is_some_and(|end| end <= len) {
            return Ok(());
        }
        let reason = format!("it ends at offset {len}, but {what} at offset {offset} needs {size} bytes");
        Err(Self { is_short: true, ..Self::new(reason) })
    }
}

/// Runs `work` and turns a panic into an error, because libraries report some corruption by panicking.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Corruption>) -> Result<T, Corruption> {
    crate::base::supervise::catch_panic(work)
        .unwrap_or_else(|message| Err(Corruption::new(format!("its decoder gave up on it ({message})"))))
}
