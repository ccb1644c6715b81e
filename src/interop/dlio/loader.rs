//! How DLIO's data loaders read a dataset.

use crate::lang::spec::Format;

/// wlrun keeps its checkpoints in this subfolder of DLIO's checkpoint folder, so that they cannot collide with DLIO's.
pub const CHECKPOINT_SUBFOLDER: &str = "wlrun";
pub const DEFAULT_PREFETCH: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// PyTorch's loader: each worker reads one batch's samples in turn, and batches arrive in order.
    Batches,
    /// TensorFlow's loader: each worker streams a file.
    Files,
    /// Each worker streams a Parquet file's row groups. The number is the rows in a group.
    RowGroups(u64),
}

impl Loader {
    pub fn of(is_pytorch: bool, format: Format, samples_per_file: u64, row_group: u64) -> Self {
        match format {
            Format::Parquet if samples_per_file > 1 => Self::RowGroups(row_group.min(samples_per_file)),
            _ if is_pytorch => Self::Batches,
            _ => Self::Files,
        }
    }

    /// The batches that are read ahead with DLIO's `prefetch_size`, as an expression that follows `--set`.
    pub fn prefetch_formula(self, size: u64) -> String {
        match self {
            Self::Batches if size == 0 => "2 * workers".into(),
            Self::Batches => format!("workers * ceil({size} / workers)"),
            // Besides the queue, each worker has a sample under way.
            Self::Files => format!("{size} + ceil(workers / batch)"),
            Self::RowGroups(rows) => format!("{size} + ceil(workers * {rows} / batch)"),
        }
    }

    /// The `prefetch_size` for which `prefetch_formula` gives `prefetch`.
    pub fn prefetch_size(self, prefetch: u64, workers: u64, batch: u64) -> Option<u64> {
        match self {
            Self::Batches if prefetch == workers * DEFAULT_PREFETCH.div_ceil(workers) => Some(DEFAULT_PREFETCH),
            Self::Batches if prefetch == 2 * workers => Some(0),
            Self::Batches => (prefetch > 0 && prefetch.is_multiple_of(workers)).then_some(prefetch),
            Self::Files => prefetch.checked_sub(workers.div_ceil(batch)),
            Self::RowGroups(rows) => prefetch.checked_sub(workers.saturating_mul(rows).div_ceil(batch)),
        }
    }
}
