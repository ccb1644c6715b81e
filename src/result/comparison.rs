//! Two sets of runs, side by side.

use serde::Serialize;

pub const COMPARE_SCHEMA: &str = "wlrun.compare/1";

/// The output of `compare`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    pub(crate) schema: &'static str,
    pub(crate) a: Side,
    pub(crate) b: Side,
    pub(crate) differences: Vec<Difference>,
    pub(crate) figures: Vec<Figure>,
    /// The share by which a rate, AU, goodput or latency may be worse in B, if that was asked.
    pub(crate) max_regression: Option<f64>,
    /// Why the two sides cannot be compared, such as a cache that served only one side. A mismatch fails
    /// `max_regression`.
    pub(crate) mismatch: Option<String>,
    /// Whether B is worse than A by more than the allowed share.
    pub regressed: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Side {
    pub path: String,
    pub workload: String,
    pub runs: usize,
    pub simulated: bool,
    /// The codes of the warnings of this side's runs.
    pub warnings: Vec<String>,
}

/// A setting that differs between A and B. `None` means that the setting is unset on that side.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Difference {
    pub path: String,
    pub a: Option<String>,
    pub b: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Figure {
    pub phase: String,
    pub name: &'static str,
    pub a: Option<Scatter>,
    pub b: Option<Scatter>,
    /// The change of the mean from A to B, as a share of A's mean.
    pub change: Option<f64>,
    /// Whether the runs of A and B overlap; `None` if each has only one.
    pub within_spread: Option<bool>,
    pub regressed: bool,
    #[serde(skip)]
    pub is_more_better: bool,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Scatter {
    pub mean: f64,
    pub stdev: Option<f64>,
    pub min: f64,
    pub max: f64,
}

impl Scatter {
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let stdev = (values.len() > 1)
            .then(|| (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt());
        Some(Self {
            mean,
            stdev,
            min: values.iter().copied().reduce(f64::min)?,
            max: values.iter().copied().reduce(f64::max)?,
        })
    }
}
