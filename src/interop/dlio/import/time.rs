//! DLIO's times: a number of seconds with a `_stdev` beside it, or a map that names a distribution.

use super::value;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::dlio::config::{Config, Given};
use crate::lang::expr::{Dimension, Quantity};

/// Up to this deviation, the negative draws change a mean time by less than 0.5%.
const MAX_RELATIVE_STDEV: f64 = 0.5;

pub fn seconds(number: Quantity) -> Quantity {
    Quantity::new(number.amount, Dimension::TIME)
}

fn normal(config: &mut Config, mean: Quantity, stdev: Option<Quantity>, place: Span) -> Given<String> {
    let Some(stdev) = stdev.filter(|stdev| !stdev.is_zero()) else {
        return (!mean.is_zero()).then(|| (seconds(mean).to_string(), place));
    };
    if stdev.to_f64() > MAX_RELATIVE_STDEV * mean.to_f64() {
        let message = "DLIO sleeps for the absolute value of a negative draw of this time, and wlrun does not sleep";
        config.differences.add(&place, message);
    }
    Some((format!("normal({}, stdev: {})", seconds(mean), seconds(stdev)), place))
}

/// Reads the time at `key` as a `.wl` expression. Returns `None` for no time at all.
pub fn read(config: &mut Config, key: &str) -> Given<String> {
    let beside = value(config.number(&format!("{key}_stdev")));
    let section = config.section(key);
    let Some(place) = section else {
        let (mean, place) = config.number(key)?;
        return normal(config, mean, beside, place);
    };
    let kind = config.word(&format!("{key}.type"), &["normal", "uniform", "gamma", "exponential", "poisson"]);
    // DLIO writes the key beside the dictionary over the one in it.
    let stdev = beside.or(value(config.number(&format!("{key}.stdev"))));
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
        "normal" => {
            let mean = part("mean")?;
            return normal(config, mean, stdev, place);
        }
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
