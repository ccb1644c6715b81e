//! Whole numbers with a unit, so that the compiler refuses a time where a size or a count belongs.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Declares a `u64` with a unit. Its arithmetic overflows and rounds exactly as `u64` does.
macro_rules! unit {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);
            pub const MAX: Self = Self(u64::MAX);

            #[inline]
            pub const fn get(self) -> u64 {
                self.0
            }

            #[inline]
            pub const fn as_f64(self) -> f64 {
                self.0 as f64
            }

            #[inline]
            pub const fn is_zero(self) -> bool {
                self.0 == 0
            }

            /// Divides by `whole`, and keeps the fraction.
            #[inline]
            pub const fn ratio(self, whole: Self) -> f64 {
                self.as_f64() / whole.as_f64()
            }

            #[inline]
            pub const fn div_ceil(self, part: Self) -> u64 {
                self.0.div_ceil(part.0)
            }

            #[inline]
            pub const fn saturating_add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }

            #[inline]
            pub const fn saturating_sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }

            #[inline]
            pub const fn saturating_mul(self, times: u64) -> Self {
                Self(self.0.saturating_mul(times))
            }
        }

        impl From<u64> for $name {
            #[inline]
            fn from(value: u64) -> Self {
                Self(value)
            }
        }

        impl From<$name> for u64 {
            #[inline]
            fn from(value: $name) -> Self {
                value.0
            }
        }

        impl Add for $name {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl SubAssign for $name {
            #[inline]
            fn sub_assign(&mut self, other: Self) {
                self.0 -= other.0;
            }
        }

        impl Mul<u64> for $name {
            type Output = Self;

            #[inline]
            fn mul(self, times: u64) -> Self {
                Self(self.0 * times)
            }
        }

        impl Mul<$name> for u64 {
            type Output = $name;

            #[inline]
            fn mul(self, value: $name) -> $name {
                value * self
            }
        }

        impl Div<u64> for $name {
            type Output = Self;

            #[inline]
            fn div(self, parts: u64) -> Self {
                Self(self.0 / parts)
            }
        }

        /// Counts how many whole `part`s fit.
        impl Div for $name {
            type Output = u64;

            #[inline]
            fn div(self, part: Self) -> u64 {
                self.0 / part.0
            }
        }

        impl Sum for $name {
            #[inline]
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self::ZERO, Add::add)
            }
        }
    };
}

unit! {
    /// A size, or an amount of data that was moved.
    Bytes
}

impl From<Bytes> for u128 {
    #[inline]
    fn from(size: Bytes) -> Self {
        size.0.into()
    }
}

unit! {
    /// A duration, or a time on a [`Clock`](super::clock::Clock), in nanoseconds. As a time, `MAX` means never.
    Nanos
}

impl Nanos {
    pub const MILLISECOND: Self = Self(1_000_000);

    /// Rounds a fractional number of nanoseconds to the nearest whole number.
    #[inline]
    pub fn round(nanoseconds: f64) -> Self {
        Self(nanoseconds.round() as u64)
    }

    #[inline]
    pub const fn seconds(self) -> f64 {
        self.as_f64() / 1e9
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos() as u64)
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(time: Nanos) -> Self {
        Self::from_nanos(time.0)
    }
}

/// A [`Nanos`] that threads share. Its operations are relaxed, so they order no other memory access.
#[derive(Default)]
pub struct AtomicNanos(AtomicU64);

impl AtomicNanos {
    #[inline]
    pub fn get(&self) -> Nanos {
        Nanos(self.0.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, time: Nanos) {
        self.0.store(time.0, Relaxed);
    }

    #[inline]
    pub fn add(&self, time: Nanos) {
        self.0.fetch_add(time.0, Relaxed);
    }
}

pub fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
