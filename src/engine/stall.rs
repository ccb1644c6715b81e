//! The time for which training stands still while nested phases run.

use crate::base::units::Nanos;

/// What the nested phases that were due at one point cost their parent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stall {
    /// The time spent waiting for an earlier background run to end, and staging the next. This wait lowers AU.
    pub waited: Nanos,
    /// The timed part of the phases that ran in the foreground. AU leaves it out.
    pub foreground: Nanos,
    /// The part of `foreground` in which the accelerators computed, as they do in an evaluation.
    pub compute: Nanos,
}

impl Stall {
    pub fn add(&mut self, other: Self) {
        self.waited += other.waited;
        self.foreground += other.foreground;
        self.compute += other.compute;
    }
}
