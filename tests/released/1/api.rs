//! The public API, as a program that names all of it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use wlrun::{
    Compiler, DatasetPlan, Engine, Error, Finding, Lint, PhasePlan, PhaseResult, Plan, Progress, RunOptions, RunResult,
    Status, Warning, Workload,
};

const _: fn() -> Compiler = Compiler::new;
const _: fn() -> Compiler = Compiler::default;
const _: fn(Compiler, String) -> Compiler = Compiler::workload;
const _: fn(Compiler, String) -> Compiler = Compiler::set;
const _: fn(Compiler, PathBuf) -> Compiler = Compiler::rules;
const _: fn(&Compiler, &'static Path) -> Result<Workload, Error> = Compiler::compile;
const _: fn(&Compiler, &str, &str) -> Result<Workload, Error> = Compiler::compile_text;

const _: fn(&Workload) -> Result<Plan, Error> = Workload::plan;
const _: fn(&Workload, &'static Path) -> Result<Plan, Error> = Workload::plan_in;
const _: fn(&Workload) -> Lint = Workload::lint;
type OnProgress = fn(&Progress);
const _: fn(&Workload, &RunOptions, OnProgress) -> Result<RunResult, Error> = Workload::run;

const _: fn(PathBuf) -> RunOptions = RunOptions::new;
const _: fn(RunOptions, String) -> RunOptions = RunOptions::phase;
const _: fn(RunOptions, Engine) -> RunOptions = RunOptions::engine;
const _: fn(RunOptions, Arc<AtomicBool>) -> RunOptions = RunOptions::cancel_on;

const _: fn(&Error) -> &[Finding] = Error::findings;
const _: fn(Error) -> Box<dyn std::error::Error + Send + Sync> = Box::from;
const _: [Engine; 3] = [Engine::Auto, Engine::Uring, Engine::Threads];
const _: [Status; 3] = [Status::Complete, Status::Interrupted, Status::Failed];

const fn is_data<T: Clone + Debug + Serialize + Send + Sync>() {}

macro_rules! fields {
    ($($of:ty { $($field:ident: $type:ty),* })*) => {
        $($(const _: fn($of) -> $type = |own| own.$field;)*)*
    };
}

fields! {
    Plan { workload: String, ranks: u64, datasets: Vec<DatasetPlan>, phases: Vec<PhasePlan> }
    DatasetPlan { name: String, files: u64, samples: u64, bytes: u128 }
    PhasePlan {
        name: String, epochs: Option<u64>, steps_per_epoch: Option<u64>, samples_per_epoch: u128,
        dropped_per_epoch: u128, bytes_per_epoch: u128, demand_bytes_per_second: Option<f64>
    }
    Lint { verdict: Option<String>, findings: Vec<Finding> }
    Finding {
        code: String, message: String, file: Option<String>, line: Option<usize>, column: Option<usize>, severity: String
    }
    RunResult {
        status: Status, workload: String, ranks: u64, errors: Vec<Finding>, warnings: Vec<Warning>, phases: Vec<PhaseResult>
    }
    PhaseResult {
        name: String, seconds: f64, samples: u64, bytes: u64, overhead_bytes: u64, requests: u64,
        samples_per_second: Option<f64>, bytes_per_second: Option<f64>, au: Option<f64>, au_met: Option<bool>
    }
    Warning { code: String, message: String }
    Progress { activity: String, fraction: Option<f64>, bytes: u64 }
}

const _: [(); 3] = [is_data::<Plan>(), is_data::<Lint>(), is_data::<RunResult>()];
