//! `wlrun plan`, and workloads at the limits of what it accepts.

mod large_workloads;
mod limits;
mod output;
