//! Phrases that the parts of a plan share.

use crate::base::human::bytes;
use crate::base::random::Distribution;

pub fn about(is_exact: bool) -> &'static str {
    if is_exact { "" } else { "about " }
}

pub fn spread(distribution: &Distribution, unit: impl Fn(f64) -> String) -> String {
    match *distribution {
        Distribution::Fixed(value) => unit(value as f64),
        Distribution::Uniform { low, high } => format!("{} to {}", unit(low as f64), unit(high as f64)),
        Distribution::Normal { mean, stdev } => format!("{} ± {}", unit(mean), unit(stdev)),
        Distribution::Lognormal { mean, stdev } => format!("{} ± {} (lognormal)", unit(mean), unit(stdev)),
        Distribution::Rectangle { side, side_stdev } => {
            // This is the deviation of a product of two independent sides.
            let stdev = side_stdev * (2.0 * (side as f64).powi(2) + side_stdev.powi(2)).sqrt();
            format!("{} ± {}", unit(distribution.expectation(1)), unit(stdev))
        }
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

pub fn title(phase: &str, job: Option<&str>) -> String {
    job.map_or(format!("phase {phase}"), |job| format!("phase {phase} of {job}"))
}

/// Cuts a call short, as in `select(a, b…)`.
pub fn shortened(call: &str, longest: usize) -> String {
    if call.chars().count() <= longest {
        call.into()
    } else {
        call.chars().take(longest - 2).collect::<String>() + "…)"
    }
}

/// The tenth, the median and the ninetieth percentile of request sizes.
pub fn size_percentiles(sizes: [u64; 3]) -> String {
    let [p10, p50, p90] = sizes.map(|size| bytes(size as f64));
    format!("p10 {p10} · median {p50} · p90 {p90}")
}

/// `--set a=1 --set b=2`, ready for a shell.
pub fn set_flags(sets: &[String]) -> String {
    sets.iter().map(|set| format!("--set {}", crate::interop::shell_word(set))).collect::<Vec<_>>().join(" ")
}
