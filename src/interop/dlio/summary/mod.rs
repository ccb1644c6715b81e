//! DLIO's `summary.json`. Its MB and GB are binary.

mod read;
mod write;

pub use read::{Summary, read};
pub use write::write;

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
