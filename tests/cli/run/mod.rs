//! `wlrun exec` and `wlrun simulate`.

mod accelerators;
mod arrival;
mod checkpoints;
mod durations;
mod empty_files_and_directories;
mod exec;
mod group_steps;
mod jobs;
mod kept_files;
mod listing;
mod mix_and_each;
mod model_loading;
mod multi_host;
mod nested_phases;
mod object_cache;
mod pack;
mod page_cache;
mod planned_requests;
mod preprocessing;
mod read_around;
mod simulate;
mod stream_shapes;
mod syncs_and_opens;
mod tensor_checkpoints;
mod tiers;
