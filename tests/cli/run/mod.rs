//! `wlrun exec` and `wlrun simulate`.

mod accelerators;
mod checkpoints;
mod empty_files_and_directories;
mod exec;
mod jobs;
mod mix_and_each;
mod multi_host;
mod nested_phases;
mod pack;
mod page_cache;
mod planned_requests;
mod read_around;
mod simulate;
mod stream_shapes;
mod syncs_and_opens;
mod tiers;
