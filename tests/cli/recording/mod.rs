//! Recordings of jobs, and the workloads that are inferred from them.

mod compare;
mod formats;
mod import;
mod job;
mod outputs;
mod plans;
mod report;
mod round_trip;
mod staged_job;
mod traces;
