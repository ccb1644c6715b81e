//! Runs a workload's jobs at the same time, each on a thread of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Instant;

use super::sequence;
use super::session::Session;
use super::setup::JobSetup;
use super::usage::Usage;
use super::warnings;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::{self, Cancel, TICK};
use crate::engine::Traffic;
use crate::lang::spec::{BoundWorkload, PhaseTree};
use crate::result::{JobResult, PhaseResult, Progress, RunResult, Together, TrafficCurve, Warning};
use crate::storage::cache::Medium;

/// A barrier at which each job waits, after it has evicted its files, until all jobs have done so.
pub struct Gate {
    missing: Mutex<usize>,
    all_came: Condvar,
    opened: OnceLock<(Instant, Usage)>,
}

impl Gate {
    pub fn pass(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        let mut missing = self.missing.lock().unwrap_or_else(PoisonError::into_inner);
        *missing -= 1;
        while *missing > 0 {
            cancel.check()?;
            missing = self.all_came.wait_timeout(missing, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        self.opened.get_or_init(|| (Instant::now(), Usage::now()));
        self.all_came.notify_all();
        Ok(())
    }
}

/// How a job ended, and when.
struct Ended {
    outcome: Result<(), Diagnostic>,
    warnings: Vec<Warning>,
    at: Instant,
}

/// Runs all jobs. `setups` has one list for each job. The first job to fail stops the others.
pub fn execute(
    spec: &BoundWorkload,
    mut setups: Vec<JobSetup>,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    let running = setups.iter().filter(|job_setups| !job_setups.is_empty()).count();
    let gate = Arc::new(Gate { missing: Mutex::new(running), all_came: Condvar::new(), opened: OnceLock::new() });
    let mut traffic = Arc::new(Traffic::default());
    let mut uses_store = false;
    let mut is_on_devices = true;
    for setup in setups.iter_mut().flatten().flat_map(PhaseTree::iter_mut) {
        setup.gate = setup.is_first.then(|| gate.clone());
        setup.traffic = Some(traffic.clone());
        uses_store |= setup.metrics.is_some();
        is_on_devices &= setup.cache_watch.medium == Medium::Counted;
    }

    let job_results = result.phases.chunk_by_mut(|a, b| a.job == b.job);
    let ended = run_all(setups.into_iter().zip(job_results).collect(), session);
    let (start, before) = gate.opened.get().copied().unwrap_or((Instant::now(), Usage::now()));
    let mut usage = Usage::now().since(&before);
    let comm = session.comm;
    if !comm.is_alone() && ended.iter().all(|ended| ended.outcome.is_ok()) {
        let (usages, parts): (Vec<Usage>, _) =
            comm.exchange::<(Usage, _)>(&(usage, traffic.take_part(comm.count())))?.into_iter().unzip();
        (usage, traffic) = (
            usages.iter().fold(Usage::ZERO, |sum, host_usage| sum.plus(host_usage)),
            Arc::new(Traffic::of_parts(parts)),
        );
    }
    let failures = spec.jobs.iter().zip(&ended).filter_map(|(job, ended)| Some((job, ended.outcome.as_ref().err()?)));
    let failure =
        failures.min_by_key(|(_, error)| error.code == Code::Interrupted).map(|(job, error)| match error.code {
            Code::Interrupted => error.clone(),
            _ => Diagnostic { message: format!("job `{}`: {}", job.name, error.message), ..error.clone() },
        });

    let seconds = |ended: &Ended| ended.at.saturating_duration_since(start).as_secs_f64();
    let of_jobs = spec.jobs.iter().zip(result.phases.chunk_by(|a, b| a.job == b.job)).zip(&ended);
    result.jobs = of_jobs
        .map(|((job, phases), ended)| JobResult::new(&job.name, job.ranks, phases, seconds(ended), failure.is_none()))
        .collect();
    let longest = ended.iter().map(seconds).fold(0.0, f64::max);
    let (classes, is_sampled) = traffic.bytes_by_reads();
    let stored = result.plan.datasets.iter().map(|dataset| (dataset.bytes + dataset.framing_bytes) as f64).sum();
    let together = Together {
        total: JobResult::new(&spec.name, spec.ranks, &result.phases, longest, failure.is_none()),
        device_bytes: usage.device_bytes.filter(|fetched| !uses_store && (is_on_devices || *fetched > 0)),
        cpu_seconds: usage.cpu.as_secs_f64(),
        traffic: TrafficCurve::new(&classes, stored, is_sampled).filter(|_| failure.is_none()),
    };
    result.warnings.extend(ended.into_iter().flat_map(|ended| ended.warnings));
    let cores = result.machines.iter().map(|machine| machine.cores as u64).sum();
    result.warnings.extend(warnings::of_jobs(&together, cores));
    result.together = Some(together);
    failure.map_or(Ok(()), Err)
}

fn run_all(jobs: Vec<(JobSetup, &mut [PhaseResult])>, session: &mut Session) -> Vec<Ended> {
    let cancel = Cancel::default();
    let data = session.data;
    let comm = session.comm;
    let count = jobs.len();
    // How far each job has come in its phase, and the bytes that it has moved there.
    let shown: Vec<Mutex<(f64, u64)>> = (0..count).map(|_| Mutex::default()).collect();
    let run = |(setups, results): (JobSetup, &mut [PhaseResult]), shown: &Mutex<(f64, u64)>| {
        let mut warnings = Vec::new();
        let shown = || shown.lock().unwrap_or_else(PoisonError::into_inner);
        let progress = &mut |update: &Progress| *shown() = (update.fraction.unwrap_or(0.0), update.bytes);
        let outcome =
            sequence::execute(setups, &mut Session { data, comm, cancel: &cancel, progress }, results, &mut warnings);
        cancel.0.fetch_or(outcome.is_err(), Relaxed);
        shown().0 = 1.0;
        Ended { outcome, warnings, at: Instant::now() }
    };
    let lost = |reason: &str| {
        cancel.0.store(true, Relaxed);
        Ended { outcome: Err(supervise::internal(reason)), warnings: Vec::new(), at: Instant::now() }
    };
    thread::scope(|scope| {
        let run = &run;
        let lost = &lost;
        let start = |(job, shown)| {
            let work = move || supervise::catch_panic(|| run(job, shown)).unwrap_or_else(|message| lost(&message));
            thread::Builder::new()
                .name("wlrun-job".into())
                .spawn_scoped(scope, work)
                .inspect_err(|_| cancel.0.store(true, Relaxed))
        };
        let threads: Vec<_> = jobs.into_iter().zip(&shown).map(start).collect();
        while threads.iter().flatten().any(|thread| !thread.is_finished()) {
            thread::sleep(TICK);
            cancel.0.fetch_or(session.cancel.is_set(), Relaxed);
            let all = shown.iter().map(|slot| *slot.lock().unwrap_or_else(PoisonError::into_inner));
            let (fraction, bytes) = all.fold((1.0, 0), |sum, (fraction, bytes)| (fraction.min(sum.0), sum.1 + bytes));
            (session.progress)(&Progress {
                activity: format!("{count} jobs"),
                fraction: Some(fraction),
                bytes,
                ..Progress::default()
            });
        }
        let join = |thread: thread::ScopedJoinHandle<Ended>| {
            thread.join().unwrap_or_else(|_| lost("a job ended without a result"))
        };
        threads.into_iter().map(|thread| thread.map_or_else(|error| lost(&error.to_string()), join)).collect()
    })
}
