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
    /// Samples go in `chunk` at a time, and nothing comes out until the buffer is full or overfull. The buffer then
    /// gives out samples until it has room for `refill`, before it reads again.
    Refill { refill: u64, chunk: u64 },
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
            None => Filling::Refill {
                refill: arguments.labelled("refill").map_or(Ok(1), |refill| count(refill, size))?,
                chunk: arguments.labelled("chunk").map_or(Ok(1), |chunk| count(chunk, size))?,
            },
        };
        Ok(Some(Self { size, filling }))
    }

    /// The samples that the buffer has read when its first sample comes out.
    fn first_fill(self) -> u64 {
        match self.filling {
            Filling::Refill { chunk, .. } => self.size.div_ceil(chunk).saturating_mul(chunk),
            Filling::Initial(initial) => initial.next_multiple_of(2).min(self.size),
        }
    }

    /// The samples that a full buffer gives out at once, and then reads at once.
    pub fn burst(self) -> u64 {
        match self.filling {
            Filling::Refill { refill, chunk } => refill.div_ceil(chunk).saturating_mul(chunk),
            Filling::Initial(_) => 1,
        }
    }

    /// The most samples that the buffer holds. A chunk may overfill it.
    pub fn max_held(self) -> u64 {
        match self.filling {
            Filling::Refill { refill, .. } => self.first_fill().max((self.size - refill).saturating_add(self.burst())),
            Filling::Initial(_) => self.size,
        }
    }

    /// How many samples must be read for `given` samples to come out, as long as the input lasts.
    pub fn reads_for(self, given: u64) -> u64 {
        let Some(earlier) = given.checked_sub(1) else { return 0 };
        match self.filling {
            Filling::Refill { refill, .. } => {
                let first_burst = self.first_fill() - (self.size - refill);
                let later_bursts = given.saturating_sub(first_burst).div_ceil(self.burst());
                self.first_fill().saturating_add(later_bursts.saturating_mul(self.burst()))
            }
            Filling::Initial(_) => self.first_fill().saturating_add(earlier).min(self.size).saturating_add(earlier),
        }
    }

    /// How many samples can come out once `read` samples were read, if the input has not ended.
    pub fn given_after(self, read: u64) -> u64 {
        let Some(later) = read.checked_sub(self.first_fill()) else { return 0 };
        match self.filling {
            Filling::Refill { refill, .. } => read - later % self.burst() - (self.size - refill),
            Filling::Initial(_) => (later / 2).max(read.saturating_sub(self.size)) + 1,
        }
    }
}

impl fmt::Display for ShuffleBuffer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "buffer: {}", Quantity::count(self.size))?;
        match self.filling {
            Filling::Refill { refill, chunk } => {
                let mut arguments = [("refill", refill), ("chunk", chunk)].into_iter().filter(|(_, count)| *count > 1);
                arguments.try_for_each(|(label, count)| write!(out, ", {label}: {}", Quantity::count(count)))
            }
            Filling::Initial(initial) => write!(out, ", initial: {}", Quantity::count(initial)),
        }
    }
}
