//! The error for a file that cannot be read as its dataset says. The file may be damaged, or sound.

use std::fmt::Display;

const READ_AS_BYTES: &str = "with `format = raw`, each whole file is one sample";
const SKIP_DECODING: &str = "with `decode = none`, wlrun reads the same ranges";

#[derive(Clone, Debug)]
pub struct Corruption {
    pub reason: String,
    /// Whether the file ends too soon.
    pub is_short: bool,
    pub cause: Cause,
    /// What the user can change.
    pub help: Option<Box<str>>,
}

/// Why a file is refused. With every cause but `Damage`, the file may well be sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Damage,
    /// The file uses a part of its format that wlrun lacks.
    Unsupported,
    /// The file is of a kind that wlrun has no format for.
    Foreign,
    /// The file can be read in several ways, and the dataset does not say which is meant.
    Ambiguous,
    /// The file declares data that was never written.
    Unwritten,
    /// Decoding would take more memory than wlrun allows.
    TooLarge,
    /// A field of the dataset, or a stage, does not fit the file.
    Field,
    /// A `transform` does not fit the file.
    Transform,
}

impl Corruption {
    pub fn new(reason: impl Display) -> Self {
        Self::of(Cause::Damage, reason)
    }

    pub fn of(cause: Cause, reason: impl Display) -> Self {
        Self { reason: reason.to_string(), is_short: false, cause, help: None }
    }

    pub fn unsupported(reason: impl Display) -> Self {
        Self::of(Cause::Unsupported, reason)
    }

    /// The error for a feature that wlrun lacks, and that only decoding needs.
    pub fn undecodable(reason: impl Display) -> Self {
        Self::unsupported(reason).with_help(SKIP_DECODING)
    }

    pub fn too_large(reason: impl Display) -> Self {
        Self::of(Cause::TooLarge, reason).with_help(SKIP_DECODING)
    }

    pub fn foreign(reason: impl Display) -> Self {
        Self::of(Cause::Foreign, reason).or_read_as_bytes()
    }

    /// The error for a valid file that the fields of its dataset do not fit.
    pub fn misfit(reason: impl Display, help: impl Display) -> Self {
        Self::of(Cause::Field, reason).with_help(help)
    }

    pub fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string().into()), ..self }
    }

    pub fn or_read_as_bytes(self) -> Self {
        self.with_help(READ_AS_BYTES)
    }

    /// Puts `words` and a space before the reason.
    pub fn after(self, words: impl Display) -> Self {
        Self { reason: format!("{words} {}", self.reason), ..self }
    }

    pub fn in_array(self, path: &str) -> Self {
        self.after(format_args!("in array `{path}`,"))
    }

    /// `sample` is the sample's number in its file.
    pub fn in_sample(self, sample: u64) -> Self {
        self.after(format_args!("in sample {sample} (counting from 0),"))
    }

    pub fn at(offset: u64, reason: impl Display) -> Self {
        Self::new(reason).within(offset)
    }

    pub fn within(self, offset: u64) -> Self {
        self.after(format_args!("at offset {offset},"))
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
