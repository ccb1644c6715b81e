//! The inferred workload as blocks and fields, each value with how sure it is.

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
#[derive(Clone, Copy, Debug, PartialEq)]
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
}
