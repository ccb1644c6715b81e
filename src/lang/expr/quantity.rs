//! Exact numbers with dimensions.

use std::cmp::Ordering;

use num_rational::Ratio;
use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, CheckedSub};

pub type Exact = Ratio<i128>;

/// The exponents of bytes, seconds, steps, epochs and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension(pub(super) [i8; 5]);

impl Dimension {
    pub const PLAIN: Self = Self([0, 0, 0, 0, 0]);
    pub const SIZE: Self = Self([1, 0, 0, 0, 0]);
    pub const TIME: Self = Self([0, 1, 0, 0, 0]);
    pub const BANDWIDTH: Self = Self([1, -1, 0, 0, 0]);
    pub const FREQUENCY: Self = Self([0, -1, 0, 0, 0]);
    pub const STEPS: Self = Self([0, 0, 1, 0, 0]);
    pub const EPOCHS: Self = Self([0, 0, 0, 1, 0]);
    pub const HOSTS: Self = Self([0, 0, 0, 0, 1]);

    fn combine(self, other: Self, sign: i8) -> Option<Self> {
        let mut exponents = self.0;
        for (exponent, other) in exponents.iter_mut().zip(other.0) {
            *exponent = exponent.checked_add(other.checked_mul(sign)?)?;
        }
        Some(Self(exponents))
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::PLAIN => "a number",
            Self::SIZE => "a size",
            Self::TIME => "a time",
            Self::BANDWIDTH => "a bandwidth",
            Self::FREQUENCY => "a rate",
            Self::STEPS => "a number of steps",
            Self::EPOCHS => "a number of epochs",
            Self::HOSTS => "a number of hosts",
            _ => "a compound quantity",
        }
    }
}

/// An exact number with a dimension. Operations return `None` where the exact result does not fit.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    /// The amount in base units: bytes and seconds.
    pub amount: Exact,
    pub dimension: Dimension,
    /// Tells `take(100%)` from `take(1)`. Equality ignores it.
    pub is_percent: bool,
}

impl Quantity {
    pub fn new(amount: impl Into<Exact>, dimension: Dimension) -> Self {
        Self { amount: amount.into(), dimension, is_percent: false }
    }

    pub fn count(count: u64) -> Self {
        Self::new(i128::from(count), Dimension::PLAIN)
    }

    pub fn percent(percent: i128) -> Self {
        Self { is_percent: true, ..Self::new(Exact::new(percent, 100), Dimension::PLAIN) }
    }

    /// Reads a literal such as `1_000.5e3`.
    pub fn parse(literal: &str) -> Option<Self> {
        let literal = literal.replace('_', "").to_lowercase();
        let (mantissa, exponent) = literal.split_once('e').unwrap_or((&literal, "0"));
        let (whole, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits: i128 = format!("{whole}{decimals}").parse().ok()?;
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(decimals.len().try_into().ok()?)?;
        let scale = 10i128.checked_pow(exponent.unsigned_abs())?;
        let amount = if exponent < 0 { Exact::new(digits, scale) } else { digits.checked_mul(scale)?.into() };
        Some(Self::new(amount, Dimension::PLAIN))
    }

    /// Rounds a measurement to a billionth of its unit, so that sums and products of a few measurements still fit.
    pub fn measured(value: f64, dimension: Dimension) -> Option<Self> {
        (value.abs() < 1e19).then(|| Self::new(Exact::new((value * 1e9).round() as i128, 1_000_000_000), dimension))
    }

    pub fn to_f64(self) -> f64 {
        *self.amount.numer() as f64 / *self.amount.denom() as f64
    }

    /// The amount rounded down, or `None` if it is negative or too large.
    pub fn floor_u64(self) -> Option<u64> {
        self.floor().amount.to_integer().try_into().ok()
    }

    pub fn floor(self) -> Self {
        Self::new(self.amount.numer().div_euclid(*self.amount.denom()), self.dimension)
    }

    pub fn is_zero(self) -> bool {
        *self.amount.numer() == 0
    }

    pub fn is_negative(self) -> bool {
        *self.amount.numer() < 0
    }

    fn with(self, amount: Option<Exact>) -> Option<Self> {
        // The most negative integer cannot be negated, and reducing a fraction may negate it.
        amount.filter(|amount| *amount.numer() != i128::MIN).map(|amount| Self { amount, ..self })
    }

    pub fn negated(self) -> Self {
        Self { amount: -self.amount, ..self }
    }

    /// The caller has checked that the dimensions agree.
    pub fn plus(self, other: Self) -> Option<Self> {
        let is_percent = self.is_percent && other.is_percent;
        Self { is_percent, ..self }.with(self.amount.checked_add(&other.amount))
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        let is_percent = self.is_percent && other.is_percent;
        Self { is_percent, ..self }.with(self.amount.checked_sub(&other.amount))
    }

    /// A percentage of a number is a number.
    pub fn times(self, other: Self) -> Option<Self> {
        let dimension = self.dimension.combine(other.dimension, 1)?;
        let is_percent = self.is_percent && other.is_percent;
        Self { dimension, is_percent, ..self }.with(self.amount.checked_mul(&other.amount))
    }

    /// A percentage divided by a number is a percentage.
    pub fn over(self, other: Self) -> Option<Self> {
        let dimension = self.dimension.combine(other.dimension, -1)?;
        let is_percent = self.is_percent && !other.is_percent && dimension == Dimension::PLAIN;
        Self { dimension, is_percent, ..self }.with(self.amount.checked_div(&other.amount))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.dimension == other.dimension).then(|| self.amount.cmp(&other.amount))
    }
}
