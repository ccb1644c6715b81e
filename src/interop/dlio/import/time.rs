//! DLIO's times: a number of seconds with a `_stdev` beside it, or a map that names a distribution.

use super::value;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::dlio::config::{Config, Given};
use crate::lang::expr::{Dimension, Quantity};

pub fn seconds(number: Quantity) -> Quantity {
    Quantity::new(number.amount, Dimension::TIME)
}

/// Reads the time at `key` as a `.wl` expression. Returns `None` for no time at all.
pub fn read(config: &mut Config, key: &str) -> Given<String> {
    let normal = |mean: Quantity, stdev: Option<Quantity>| match stdev.filter(|stdev| !stdev.is_zero()) {
        Some(stdev) => Some(format!("normal({}, stdev: {})", seconds(mean), seconds(stdev))),
        None => (!mean.is_zero()).then(|| seconds(mean).to_string()),
    };
    let beside = value(config.number(&format!("{key}_stdev")));
    let section = config.section(key);
    let plain = config.number(key);
    let Some(place) = section else {
        let (mean, place) = config.number(key)?;
        return Some((normal(mean, beside)?, place));
    };
    let kind = config.word(&format!("{key}.type"), &["normal", "uniform", "gamma", "exponential", "poisson"]);
    let stdev = value(config.number(&format!("{key}.stdev"))).or(beside);
    let mut part = |name: &str| {
        let part = format!("{key}.{name}");
        if config.peek(&part).is_none() {
            config
                .findings
                .push(Diagnostic::new(Code::MissingField, format!("`{key}` needs `{name}`")).at(&place, "incomplete"));
        }
        value(config.number(&part))
    };
    let (mean, stdev) = match value(kind).unwrap_or("normal") {
        "normal" => return Some((normal(value(plain).or_else(|| part("mean"))?, stdev)?, place)),
        "uniform" => return Some((format!("uniform({}, {})", seconds(part("min")?), seconds(part("max")?)), place)),
        "gamma" => part("shape")
            .zip(part("scale"))
            .map(|(shape, scale)| (shape.to_f64(), scale.to_f64()))
            .map(|(shape, scale)| (shape * scale, shape.sqrt() * scale))?,
        "exponential" => part("scale").map(|scale| (scale.to_f64(), scale.to_f64()))?,
        _ => part("lam").map(|mean| (mean.to_f64(), mean.to_f64().sqrt()))?,
    };
    let message = format!("wlrun draws `{key}` from a lognormal distribution with the same mean and deviation");
    config.differences.add(&place, message);
    let [mean, stdev] = [mean, stdev].map(|figure| Quantity::measured(figure, Dimension::TIME));
    Some((format!("lognormal({}, stdev: {})", mean.filter(|mean| !mean.is_zero())?, stdev?), place))
}
