//! Computes the score of a series of runs.

use super::Judge;
use super::facts::{Case, Table};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::{Dimension, Value};
use crate::result::{Figures, Run, Score};

/// The means of the rates that the runs reported. A run that did not finish leaves the series without a score.
pub fn plain_score<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> Option<Score> {
    let count = runs.clone().count();
    let mean = |figure: fn(&Figures) -> Option<f64>| {
        runs.clone().map(|run| run.headline().and_then(figure)).sum::<Option<f64>>().map(|sum| sum / count as f64)
    };
    let bytes_per_second = mean(|phase| phase.overall_bytes_per_second.or(phase.bytes_per_second))?;
    if !runs.clone().all(Run::may_be_scored) {
        return None;
    }
    Some(Score {
        samples_per_second: mean(|phase| phase.overall_samples_per_second.or(phase.samples_per_second)),
        au: mean(|phase| phase.au),
        runs: count as u64,
        others: vec![("bytes_per_second".into(), bytes_per_second, Dimension::BANDWIDTH)],
    })
}

impl Judge<'_> {
    /// Computes the score, or `None` if a metric that the score needs is missing.
    pub fn score(&self, case: &Case) -> Result<Option<Score>, Vec<Diagnostic>> {
        let runs = case.runs.iter().map(|(run, _)| run);
        if self.reference.is_none() || !runs.clone().all(Run::may_be_scored) {
            return Ok(None);
        }
        let members = match self.formula("score", case, Vec::new())? {
            Value::None => return Ok(plain_score(runs)),
            Value::Record(record) => record.members.clone(),
            Value::Number(rate) if rate.dimension == Dimension::FREQUENCY => {
                vec![("samples_per_second".into(), Value::Number(rate))]
            }
            other => vec![("value".into(), other)],
        };
        let mut score = Score { samples_per_second: None, au: None, runs: case.runs.len() as u64, others: Vec::new() };
        for (name, value) in members {
            match (name.as_str(), value) {
                (_, Value::Unknown(_) | Value::None) => return Ok(None),
                ("samples_per_second", Value::Number(rate)) => score.samples_per_second = Some(rate.to_f64()),
                ("au", Value::Number(au)) => score.au = Some(au.to_f64()),
                ("runs", Value::Number(runs)) => score.runs = runs.to_f64() as u64,
                (_, Value::Number(number)) => score.others.push((name, number.to_f64(), number.dimension)),
                (_, other) => {
                    let message = format!("a score is a number or a `record` of numbers, not {}", other.describe());
                    return Err(vec![
                        Diagnostic::new(Code::WrongType, message).at(&self.rules.identity, "these rules"),
                    ]);
                }
            }
        }
        Ok(Some(score))
    }

    /// Evaluates a field of the rule book. The field's expression can also read the values in `more`.
    pub fn formula(&self, field: &str, case: &Case, more: Vec<(String, Value)>) -> Result<Value, Vec<Diagnostic>> {
        let mut facts = Table::new(case, self.rules, self.reference.as_ref()).of_series();
        facts.given.splice(..0, more);
        self.compiled.formula(self.rules, field, facts)
    }
}
