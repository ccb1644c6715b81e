//! What rules and scores need to know about a finished run of wlrun or another tool. `None` means unknown.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use crate::lang::expr::Dimension;

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// A name for people: the run's directory or its number.
    pub name: String,
    pub is_complete: Option<bool>,
    /// The start time in seconds, on the clock of the run's first host.
    pub start: Option<f64>,
    pub end: Option<f64>,
    /// The time between the two invocations, for a run that was made in two.
    pub handover: Option<f64>,
    pub hosts: Option<u64>,
    /// The total memory of all hosts, in bytes.
    pub memory: Option<f64>,
    /// Whether the results were saved on the file system under test.
    pub shares_file_system: Option<bool>,
    /// The location of the data, if wlrun made the run.
    pub data: Option<String>,
    /// The codes of the run's warnings.
    pub warnings: Vec<String>,
    pub phases: Vec<Figures>,
}

/// A phase's metrics. As in MLPerf Storage, each metric is the mean over the epochs.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub name: String,
    pub epochs: Option<u64>,
    pub au: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub steady_samples_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub seconds_per_epoch: Option<f64>,
    pub cache_cleared: Option<bool>,
    /// The rates over the phase's whole time, which only wlrun's results have.
    pub overall_samples_per_second: Option<f64>,
    pub overall_bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Score {
    pub samples_per_second: Option<f64>,
    pub au: Option<f64>,
    /// How many runs count towards the score.
    pub runs: u64,
    pub others: Vec<(String, f64, Dimension)>,
}

impl Run {
    /// Reads a run from the JSON of `wlrun exec`.
    pub fn from_result(name: String, result: &Value) -> Self {
        let time = |key: &str| Some(result[key].as_str()?.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64());
        Self {
            name,
            is_complete: result["status"].as_str().map(|status| status == "complete"),
            start: time("started_at"),
            end: time("finished_at"),
            handover: Some(0.0),
            hosts: result["hosts"].as_u64(),
            memory: result["machines"]
                .as_array()
                .and_then(|all| all.iter().map(|machine| machine["memory_bytes"].as_f64()).sum()),
            shares_file_system: result["shares_file_system"].as_bool(),
            data: result["data"].as_str().map(|data| match result["endpoints"][0].as_str() {
                Some(endpoint) => format!("{data} at {endpoint}"),
                None => data.into(),
            }),
            warnings: result["warnings"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|warning| Some(warning["code"].as_str()?.into()))
                .collect(),
            phases: match &result["together"] {
                Value::Null => result["phases"].as_array().into_iter().flatten().map(Figures::from_result).collect(),
                together => vec![Figures::of_jobs(together)],
            },
        }
    }

    pub fn phase(&self, name: &str) -> Option<&Figures> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    /// The first phase with an AU, or else the first that ran.
    pub fn headline(&self) -> Option<&Figures> {
        self.phases.iter().find(|phase| phase.au.is_some()).or(self.phases.iter().find(|phase| phase.has_run()))
    }

    pub fn may_be_scored(&self) -> bool {
        self.is_complete != Some(false)
    }

    /// Whether `later` ran only phases that come after every phase that this run ran.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        let last = self.phases.iter().rposition(Figures::has_run);
        let first = later.phases.iter().position(Figures::has_run);
        last.zip(first).is_some_and(|(last, first)| last < first) && self.phases.len() == later.phases.len()
    }

    pub fn continue_with(&mut self, later: Self) {
        self.handover = later.start.zip(self.end).map(|(start, end)| start - end);
        self.is_complete = self.is_complete.zip(later.is_complete).map(|(first, second)| first && second);
        self.name = format!("{} and {}", self.name, later.name);
        self.end = later.end;
        self.warnings.extend(later.warnings);
        self.phases
            .iter_mut()
            .zip(later.phases)
            .filter(|(_, other)| other.has_run())
            .for_each(|(phase, other)| *phase = other);
    }
}

impl Figures {
    fn has_run(&self) -> bool {
        self.epochs != Some(0)
    }

    fn of_jobs(together: &Value) -> Self {
        let [au, samples_per_second, bytes_per_second] =
            ["au", "samples_per_second", "bytes_per_second"].map(|key| together[key].as_f64());
        Self { name: "together".into(), au, samples_per_second, bytes_per_second, ..Self::default() }
    }

    fn from_result(phase: &Value) -> Self {
        let is_scored = matches!(phase["status"].as_str(), Some("complete" | "capped"));
        let epochs = phase["epochs"].as_array().filter(|_| is_scored).map_or(&[][..], Vec::as_slice);
        let mean = |figure: &dyn Fn(&Value) -> Option<f64>| {
            let values: Vec<f64> = epochs.iter().filter_map(figure).filter(|value| value.is_finite()).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        // Only the first epochs of a long phase are listed, and they do not stand for the rest.
        let is_long = is_scored && phase["epochs_run"].as_u64() > Some(epochs.len() as u64);
        // MLPerf leaves the whole of a checkpoint out of an epoch's time, even while workers read ahead.
        let epoch_seconds =
            |epoch: &Value| Some(epoch["seconds"].as_f64()? - epoch["stall_read_seconds"].as_f64().unwrap_or(0.0));
        let ratio = |of: &Value, key: &str, by: &str| Some(of[key].as_f64()? / of[by].as_f64()?);
        let rate = |key| {
            if is_long {
                ratio(phase, key, "seconds")
            } else {
                mean(&|epoch| Some(epoch[key].as_f64()? / epoch_seconds(epoch)?))
            }
        };
        Self {
            name: phase["name"].as_str().unwrap_or_default().into(),
            epochs: phase["epochs_run"].as_u64(),
            au: phase["au"].as_f64(),
            overall_samples_per_second: phase["samples_per_second"].as_f64(),
            overall_bytes_per_second: phase["bytes_per_second"].as_f64(),
            samples_per_second: rate("samples"),
            steady_samples_per_second: mean(&|epoch| epoch["steady_samples_per_second"].as_f64()).filter(|_| !is_long),
            bytes_per_second: rate("bytes"),
            seconds_per_epoch: ratio(phase, "seconds", "epochs_run")
                .filter(|_| is_long)
                .or_else(|| mean(&epoch_seconds)),
            cache_cleared: match phase["cache"]["outcome"].as_str() {
                Some("evicted" | "needless") => Some(phase["cache"]["policy"] == "cold"),
                Some("kept" | "failed") => Some(false),
                _ => None,
            },
        }
    }
}

impl Serialize for Score {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("samples_per_second", &self.samples_per_second)?;
        map.serialize_entry("au", &self.au)?;
        map.serialize_entry("runs", &self.runs)?;
        self.others.iter().try_for_each(|(name, value, _)| map.serialize_entry(name, value))?;
        map.end()
    }
}
