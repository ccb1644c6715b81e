//! The stage `shuffle(buffer: N)`: how many samples must go into the buffer before others come out.

use std::fmt;

use super::arguments::{Argument, Arguments};
use super::quantity::Quantity;
use super::value::Value;
use crate::base::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShuffleBuffer {
    /// The samples that the buffer holds when it is full.
    pub size: u64,
    pub filling: Filling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filling {
    /// Nothing comes out until the buffer is full. It then gives out this many samples before it reads as many again.
    Refill(u64),
    /// Samples come out from this fill on. The buffer reads two samples at a time until it is full.
    Initial(u64),
}

impl ShuffleBuffer {
    /// Gives `None` for a `shuffle` without `buffer`.
    pub(super) fn of(arguments: &mut Arguments) -> Result<Option<Self>, Diagnostic> {
        let count = |argument: Argument, max: u64| argument.check(|value| value.expect_count(1..=max));
        let Some(size) = arguments.labelled("buffer") else { return Ok(None) };
        let size = count(size, Value::MAX)?;
        let filling = match arguments.labelled("initial") {
            Some(initial) => Filling::Initial(count(initial, Value::MAX)?),
            None => Filling::Refill(arguments.labelled("refill").map_or(Ok(1), |refill| count(refill, size))?),
        };
        Ok(Some(Self { size, filling }))
    }

    /// The samples that the buffer has read when its first sample comes out.
    fn first_fill(self) -> u64 {
        match self.filling {
            Filling::Refill(_) => self.size,
            Filling::Initial(initial) => initial.next_multiple_of(2).min(self.size),
        }
    }

    /// How many samples must be read for `given` samples to come out, as long as the input lasts.
    pub fn reads_for(self, given: u64) -> u64 {
        let Some(earlier) = given.checked_sub(1) else { return 0 };
        match self.filling {
            Filling::Refill(refill) => self.size.saturating_add(earlier / refill * refill),
            Filling::Initial(_) => self.first_fill().saturating_add(earlier).min(self.size).saturating_add(earlier),
        }
    }

    /// How many samples can come out once `read` samples were read, if the input has not ended.
    pub fn given_after(self, read: u64) -> u64 {
        let Some(later) = read.checked_sub(self.first_fill()) else { return 0 };
        match self.filling {
            Filling::Refill(refill) => (later / refill + 1) * refill,
            Filling::Initial(_) => (later / 2).max(read.saturating_sub(self.size)) + 1,
        }
    }
}

impl fmt::Display for ShuffleBuffer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "buffer: {}", Quantity::count(self.size))?;
        match self.filling {
            Filling::Refill(1) => Ok(()),
            Filling::Refill(refill) => write!(out, ", refill: {}", Quantity::count(refill)),
            Filling::Initial(initial) => write!(out, ", initial: {}", Quantity::count(initial)),
        }
    }
}
