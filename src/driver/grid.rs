//! The points of a sweep.

use std::path::Path;

use super::compiler::Workload;
use super::error::Error;
use super::locations;
use crate::diagnostic::{Code, Diagnostic, names_secret};
use crate::human;
use crate::plan::Plan;
use crate::result::{Point, SWEEP_SCHEMA, Sweep};

const MOST_POINTS: usize = 10_000;

/// A path and its values, from `path=a,b`. Commas within brackets and quotes do not divide.
fn axis(text: &str) -> Result<(String, Vec<String>), Diagnostic> {
    let misuse = |problem: &str| {
        Diagnostic::new(Code::Usage, format!("`--vary {text}` {problem}")).help("write `--vary train.workers=1,2,4`")
    };
    let (path, list) = text.split_once('=').ok_or_else(|| misuse("has no `=`"))?;
    let (mut depth, mut is_quoted) = (0, false);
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
    match values.iter().any(String::is_empty) {
        true => Err(misuse("has an empty value")),
        false => Ok((path.replace(' ', ""), values)),
    }
}

impl Sweep {
    /// Compiles and plans every point, so that a mistake in the last costs no run. The last axis varies fastest.
    /// `circumstances` is all else that decides what is measured.
    pub fn plan(
        workload: &Workload,
        axes: &[String],
        simulated: bool,
        data: &Path,
        circumstances: &str,
    ) -> Result<Self, Error> {
        let axes = axes.iter().map(|text| axis(text)).collect::<Result<Vec<_>, _>>().map_err(Error::one)?;
        let mut grid = vec![Vec::new()];
        for (nth, (path, values)) in axes.iter().enumerate() {
            if axes[..nth].iter().any(|(other, _)| other == path) {
                return Err(Error::one(Diagnostic::new(Code::Repeated, format!("`{path}` is varied twice"))));
            }
            if grid.len() * values.len() > MOST_POINTS {
                let message = format!("a sweep has at most {}", human::counted(MOST_POINTS as u64, "point"));
                return Err(Error::one(Diagnostic::new(Code::Limit, message)));
            }
            grid = grid
                .iter()
                .flat_map(|outer| values.iter().map(move |value| [outer, std::slice::from_ref(value)].concat()))
                .collect();
        }
        let mut sweep = Self {
            schema: SWEEP_SCHEMA.into(),
            status: "interrupted".into(),
            workload: workload.spec.name.clone(),
            simulated,
            fingerprint: String::new(),
            varied: axes.into_iter().map(|(path, _)| path).collect(),
            points: grid
                .into_iter()
                .map(|values| Point { values, status: "pending".into(), result: None, error: None })
                .collect(),
            rows: Vec::new(),
            errors: Vec::new(),
        };
        let mut hash = crc32fast::Hasher::new();
        hash.update(circumstances.as_bytes());
        for sets in (0..sweep.points.len()).map(|point| sweep.sets(point)) {
            let planned = |own: Workload| Plan::sketch(&own.spec).map(|_| own).map_err(Error::all);
            let at_point = |error: Diagnostic| Diagnostic {
                message: format!("with {}: {}", sets.join(", "), error.message),
                ..error
            };
            let own = workload
                .with(&sets)
                .and_then(planned)
                .map_err(|error| Error::all(error.into_diagnostics().map(at_point).collect()))?;
            hash.update(own.spec.settings.to_source().as_bytes());
            // The environment may name the server, and so the same URL may lead to other storage.
            if !simulated {
                locations::endpoints(&own.spec, None, data).iter().for_each(|url| hash.update(url.as_bytes()));
            }
        }
        sweep.fingerprint = format!("{:08x}", hash.finalize());
        Ok(sweep)
    }

    pub fn sets(&self, point: usize) -> Vec<String> {
        self.varied.iter().zip(&self.points[point].values).map(|(path, value)| format!("{path}={value}")).collect()
    }
}
