//! Phrases that the parts of a plan share.

use crate::human::bytes;
use crate::random::Distribution;

pub fn about(is_exact: bool) -> &'static str {
    if is_exact { "" } else { "about " }
}

pub fn spread(distribution: &Distribution, unit: impl Fn(f64) -> String) -> String {
    match *distribution {
        Distribution::Fixed(value) => unit(value as f64),
        Distribution::Uniform { low, high } => format!("{} to {}", unit(low as f64), unit(high as f64)),
        Distribution::Normal { mean, stdev } => format!("{} ± {}", unit(mean), unit(stdev)),
        Distribution::Lognormal { mean, stdev } => format!("{} ± {} (lognormal)", unit(mean), unit(stdev)),
    }
}

/// `, plus 1 MB of framing and 2 MB of over-read`, for the amounts that are not zero.
pub fn extras(amounts: &[(u128, &str, bool)]) -> String {
    let phrase = |(amount, what, is_exact): &(u128, &str, bool)| {
        format!("{}{} of {what}", about(*is_exact), bytes(*amount as f64))
    };
    let phrases: Vec<String> = amounts.iter().filter(|(amount, ..)| *amount > 0).map(phrase).collect();
    if phrases.is_empty() { String::new() } else { format!(", plus {}", phrases.join(" and ")) }
}
