//! Runs a phase's `transform` on decoded columns, as a recommendation job's preprocessing does.

mod feature;
mod kernels;

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ArrayRef;

use crate::base::host;
use crate::base::units::Nanos;
use crate::lang::expr::{Chain, Kernel};
use crate::lang::spec::{Leaf, Transforms};
use feature::Feature;

#[derive(Debug)]
pub struct Transformer {
    spec: Arc<Transforms>,
    outputs: Mutex<Vec<Output>>,
}

/// What one chain has made so far.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Output {
    pub values: u64,
    /// The sum of each value times its position in its row, counted from 1.
    #[serde(deserialize_with = "number_or_nan")]
    pub weighted_sum: f64,
    /// The CPU time spent in the kernels.
    pub time: Nanos,
}

/// JSON stores a number that is not finite as `null`.
fn number_or_nan<'de, D: serde::Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    <Option<f64> as serde::Deserialize>::deserialize(input).map(|number| number.unwrap_or(f64::NAN))
}

impl Output {
    pub fn add(&mut self, other: Self) {
        self.values += other.values;
        self.weighted_sum += other.weighted_sum;
        self.time += other.time;
    }
}

/// A batch's columns, and their names.
struct Batch<'a> {
    names: &'a [Leaf],
    columns: &'a [ArrayRef],
}

impl Transformer {
    pub fn new(spec: &Arc<Transforms>) -> Self {
        Self { spec: spec.clone(), outputs: Mutex::new(vec![Output::default(); spec.chains.len()]) }
    }

    /// Each chain as it is written, with its output.
    pub fn outputs(&self) -> Vec<(String, Output)> {
        let outputs = self.outputs.lock().unwrap_or_else(PoisonError::into_inner).clone();
        self.spec.chains.iter().map(ToString::to_string).zip(outputs).collect()
    }

    /// Runs every chain on one batch, and returns the CPU time spent in the kernels.
    pub fn run(&self, names: &[Leaf], columns: &[ArrayRef]) -> Result<Nanos, String> {
        let batch = Batch { names, columns };
        let mut time = Nanos::ZERO;
        for (index, chain) in self.spec.chains.iter().enumerate() {
            let start = host::thread_time();
            let features = self.apply(chain, &batch)?;
            let took = host::thread_time() - start;
            let sums = features.iter().fold((0, 0.0), |sum, next| (sum.0 + next.len(), sum.1 + next.weighted_sum()));
            let output = Output { values: sums.0 as u64, weighted_sum: sums.1, time: took };
            self.outputs.lock().unwrap_or_else(PoisonError::into_inner)[index].add(output);
            time += took;
        }
        Ok(time)
    }

    fn apply(&self, chain: &Chain, batch: &Batch) -> Result<Vec<Feature>, String> {
        let read = |place: usize| {
            let error = |kind| format!("no kernel takes column `{}`, of type {kind}", batch.names[place][0]);
            Feature::of(&batch.columns[place]).map_err(error)
        };
        let mut features =
            self.spec.chooser.choose(&chain.input, batch.names).into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
        for kernel in &chain.kernels {
            features = match kernel {
                Kernel::Intersect(other) => {
                    let others: Vec<_> = self.apply(other, batch)?.into_iter().map(Feature::into_ids).collect();
                    features
                        .into_iter()
                        .zip(others.iter().cycle())
                        .map(|(feature, other)| kernels::intersect(feature, other))
                        .collect()
                }
                kernel => features.into_iter().map(kernels::of(kernel)).collect::<Result<_, _>>()?,
            };
        }
        Ok(features)
    }
}
