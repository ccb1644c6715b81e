//! What wlrun concludes from runs: searches, sweeps, comparisons, diagnoses and verdicts.

mod compare;
mod diagnosis;
mod hand_over;
mod max;
mod max_p99;
mod min;
mod min_au;
mod probe;
mod saved_results;
mod sweep;
mod withheld_scores;

/// A rank demands 100 MB/s.
const TRAINING: &str = "dataset data { format = raw; files = 1e6; file_size = 1 MB; storage.bandwidth = 1 GB/s }
    phase p { read = data | shard; batch = 10; workers = 4; compute = 100 ms; steps = 200; min_au = 90% }";
const SMALL: &str = "dataset data { format = raw; files = 16; file_size = 64 KiB }
    phase p { read = data | shard; batch = 1; compute = 1 ms }";
