//! Turns a recording's reads into `dataset` blocks and the phases that read them.

pub mod formats;

use super::files::Classified;
use super::outline::Block;
use super::pace::Pace;
use crate::recording::{FileId, Recording};
use formats::Formats;

/// The reading half of a workload.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// The folder that the `existing` globs start from. It is `None` if all datasets are generated.
    pub root: Option<String>,
    pub ranks: u32,
    pub datasets: Vec<Dataset>,
    /// The phases, in the order in which the job ran them.
    pub phases: Vec<Block>,
    /// The position in `phases` of the training loop, or else of the phase that reads the most.
    pub main_phase: Option<usize>,
    /// The steps of the main phase in all its epochs, for one rank, and its epochs.
    pub steps: u64,
    pub epochs: u64,
    /// Sentences on what the model leaves out or only approximates. They hold no real names.
    pub doubts: Vec<String>,
}

/// A `dataset` block, and the recorded files whose reads the phases explain.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub block: Block,
    pub files: Vec<FileId>,
}

pub fn model(_recording: &Recording, _classified: &Classified, _pace: &Pace, _formats: &dyn Formats) -> Reads {
    Reads::default()
}
