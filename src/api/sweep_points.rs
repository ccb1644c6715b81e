//! The points of a sweep.

use std::path::Path;

use super::options::RunOptions;
use crate::base::diagnostic::{Code, Diagnostic, names_secret};
use crate::base::human;
use crate::base::random::Distribution;
use crate::compiler::{Error, Workload};
use crate::engine::Engine;
use crate::lang::spec::{self, Device};
use crate::plan::Plan;
use crate::result::{Point, PointStatus, SWEEP_SCHEMA, Status, Sweep};
use crate::run::locations;

const MAX_POINTS: usize = 10_000;

/// Parses `path=a,b` into a path and its values. Commas within brackets and quotes do not separate values.
fn axis(text: &str) -> Result<(String, Vec<String>), Diagnostic> {
    let misuse = |problem: &str| {
        Diagnostic::new(Code::Usage, format!("`--vary {text}` {problem}")).help("write `--vary train.workers=1,2,4`")
    };
    let (path, list) = text.split_once('=').ok_or_else(|| misuse("has no `=`"))?;
    let mut depth = 0;
    let mut is_quoted = false;
    let divides = |char: char| {
        is_quoted ^= char == '"';
        depth += if is_quoted { 0 } else { i32::from("([{".contains(char)) - i32::from(")]}".contains(char)) };
        char == ',' && depth == 0 && !is_quoted
    };
    let values: Vec<String> = list.split(divides).map(|value| value.trim().into()).collect();
    let is_number = |value: &String| value.starts_with(|char: char| char.is_ascii_digit());
    if names_secret(path.trim()) && !values.iter().all(is_number) {
        let message =
            format!("`{path}` seems to name a secret, and a sweep prints and saves the values that it varies");
        return Err(Diagnostic::new(Code::Usage, message).help("rename the `param`"));
    }
    if values.iter().any(String::is_empty) {
        return Err(misuse("has an empty value"));
    }
    Ok((path.replace(' ', ""), values))
}

/// Describes everything besides the workloads that decides what a sweep measures. Stored sweeps resume by a hash of
/// this text, so it must never change.
fn circumstances(options: &RunOptions) -> String {
    let engine = match options.engine {
        Engine::Auto => "Auto",
        Engine::Uring => "Uring",
        Engine::Threads => "Threads",
        Engine::Null => "Null",
    };
    let simulation =
        optional(options.simulation.as_ref().map(|simulation| {
            format!("Simulation {{ usual: {} }}", optional(simulation.usual.as_ref().map(device_text)))
        }));
    let phases: Vec<String> = options.phases.iter().map(|name| quoted(name)).collect();
    let data = quoted(&spec::absolute(&options.data).to_string_lossy());
    format!("({data}, [{}], {engine}, {}, {simulation})", phases.join(", "), options.comm.count())
}

fn optional(text: Option<String>) -> String {
    text.map_or("None".into(), |text| format!("Some({text})"))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.escape_debug().to_string().replace("\\'", "'"))
}

/// Formats a number with a decimal point, or with an exponent if it is very large or small.
fn decimal(number: f64) -> String {
    if number != 0.0 && !(1e-4..1e16).contains(&number) {
        format!("{number:e}")
    } else if number.fract() == 0.0 {
        format!("{number:.1}")
    } else {
        number.to_string()
    }
}

fn device_text(device: &Device) -> String {
    let Device { name, url, read_bytes, write_bytes, requests, latency, open_latency, read_ahead, count, is_per_host } =
        device;
    let time = |time: Distribution| match time {
        Distribution::Fixed(value) => format!("Fixed({value})"),
        Distribution::Normal { mean, stdev } => {
            format!("Normal {{ mean: {}, stdev: {} }}", decimal(mean), decimal(stdev))
        }
        Distribution::Lognormal { mean, stdev } => {
            format!("Lognormal {{ mean: {}, stdev: {} }}", decimal(mean), decimal(stdev))
        }
        Distribution::Uniform { low, high } => format!("Uniform {{ low: {low}, high: {high} }}"),
        Distribution::Rectangle { .. } => unreachable!("only samples have such sizes"),
    };
    let [read_bytes, write_bytes, requests] =
        [read_bytes, write_bytes, requests].map(|rate| optional(rate.map(decimal)));
    let [latency, open_latency] = [latency, open_latency].map(|latency| optional(latency.map(time)));
    // Saved sweeps are recognised by this text, so it names `read_ahead` only if that is set.
    let read_ahead = read_ahead.map_or(String::new(), |bytes| format!(", read_ahead: {bytes}"));
    format!(
        "Device {{ name: {}, url: {}, read_bytes: {read_bytes}, write_bytes: {write_bytes}, requests: {requests}, \
         latency: {latency}, open_latency: {open_latency}, count: {count}, is_per_host: {is_per_host}{read_ahead} }}",
        quoted(name),
        optional(url.as_deref().map(quoted)),
    )
}

impl Sweep {
    /// Compiles and plans every point, so that a mistake in the last costs no run. The last axis varies fastest.
    pub(crate) fn plan(workload: &Workload, axes: &[String], options: &RunOptions, data: &Path) -> Result<Self, Error> {
        let simulated = options.simulation.is_some();
        let axes = axes.iter().map(|text| axis(text)).collect::<Result<Vec<_>, _>>().map_err(Error::one)?;
        let mut grid = vec![Vec::new()];
        for (index, (path, values)) in axes.iter().enumerate() {
            if axes[..index].iter().any(|(other, _)| other == path) {
                return Err(Error::one(Diagnostic::new(Code::Repeated, format!("`{path}` is varied twice"))));
            }
            if grid.len() * values.len() > MAX_POINTS {
                let message = format!("a sweep has at most {}", human::counted(MAX_POINTS as u64, "point"));
                return Err(Error::one(Diagnostic::new(Code::Limit, message)));
            }
            grid = grid
                .iter()
                .flat_map(|outer| values.iter().map(move |value| [outer, std::slice::from_ref(value)].concat()))
                .collect();
        }
        let mut sweep = Self {
            schema: SWEEP_SCHEMA.into(),
            status: Status::Interrupted,
            workload: workload.spec.name.clone(),
            simulated,
            fingerprint: String::new(),
            varied: axes.into_iter().map(|(path, _)| path).collect(),
            points: grid
                .into_iter()
                .map(|values| Point { values, status: PointStatus::Pending, result: None, error: None })
                .collect(),
            rows: Vec::new(),
            errors: Vec::new(),
        };
        let mut hash = crc32fast::Hasher::new();
        hash.update(circumstances(options).as_bytes());
        for sets in (0..sweep.points.len()).map(|point| sweep.sets(point)) {
            let planned = |variant: Workload| {
                variant.check_files_as_dlio()?;
                Plan::sketch(&variant.spec).map_err(Error::all)?;
                variant.check_saves_as_dlio()?;
                Ok(variant)
            };
            let at_point = |error: Diagnostic| Diagnostic {
                message: format!("with {}: {}", sets.join(", "), error.message),
                ..error
            };
            let variant = workload
                .with(&sets)
                .and_then(planned)
                .map_err(|error| Error::all(error.into_diagnostics().map(at_point).collect()))?;
            hash.update(variant.spec.settings.to_source().as_bytes());
            // The environment may name the server, and so the same URL may lead to other storage.
            if !simulated {
                locations::endpoints(&variant.spec, None, data).iter().for_each(|url| hash.update(url.as_bytes()));
            }
        }
        sweep.fingerprint = format!("{:08x}", hash.finalize());
        Ok(sweep)
    }

    pub(crate) fn sets(&self, point: usize) -> Vec<String> {
        self.varied.iter().zip(&self.points[point].values).map(|(path, value)| format!("{path}={value}")).collect()
    }
}
