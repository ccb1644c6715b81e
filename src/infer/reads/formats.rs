//! What the inference asks about the data's files, which it does not open itself.

/// Looks at the job's data, if it is on this machine.
pub trait Formats {}

/// Stands for data that is not on this machine.
pub struct Absent;

impl Formats for Absent {}
