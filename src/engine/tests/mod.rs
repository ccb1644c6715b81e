//! The engine on a virtual clock. Every expected time is worked out by hand from the step formula.

mod arrival;
mod barriers;
mod counted_errors;
mod faults;
mod group_steps;
mod pacing;
mod schedules;
mod steps;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::epoch::PhaseContext;
use super::report::EpochReport;
use super::single_thread::{Next, SingleThreadRunner};
use super::stall::Stall;
use super::stats::Distributions;
use crate::base::clock::{Clock, VirtualClock};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::plan::{Epoch, Schedule};
use crate::storage::scripted::{Log, Model, Scripted};

const MS: Nanos = Nanos::MILLISECOND;

struct Outcome {
    report: EpochReport,
    log: Log,
    distributions: Distributions,
}

impl Outcome {
    fn au(&self) -> Vec<Option<f64>> {
        self.report.ranks.iter().map(|rank| rank.steps.unwrap().au()).collect()
    }

    fn request_times(&self) -> Vec<u64> {
        self.log.transfers.iter().map(|seen| seen.time / MS).collect()
    }
}

fn latency(time: Nanos) -> Model {
    Box::new(move |seen| (time, Ok(seen.len)))
}

/// The schedule of a phase over `files` raw files of 4 KiB, named `0.bin` and on.
fn small_files(ranks: u64, files: u64, phase: &str) -> Schedule {
    schedule(ranks, &format!("files = {files}; file_size = 4 KiB"), phase)
}

fn schedule(ranks: u64, dataset: &str, phase: &str) -> Schedule {
    let workload = crate::lang::check::compile_for_test(&format!(
        "workload w {{ ranks = {ranks}
           dataset data {{ format = raw; names = \"#\"; {dataset} }}
           phase p {{ {phase} }} }}"
    ));
    crate::plan::first_schedule(&workload)
}

fn run(schedule: &Schedule, model: Model) -> Outcome {
    run_with_slots(schedule, model, (schedule.ranks * schedule.phase.workers) as usize)
}

fn run_with_slots(schedule: &Schedule, model: Model, file_slots: usize) -> Outcome {
    run_epoch(&schedule.epoch(0).unwrap(), model, file_slots, &mut |_| unreachable!("no phase is nested"))
}

/// Maps the steps so far to the length of a phase barrier, and the part of it spent waiting for a background phase.
type RunNested<'a> = &'a mut dyn FnMut(u64) -> (Nanos, Nanos);

/// Faults other than failed transfers.
#[derive(Clone, Copy, Debug, Default)]
struct Mishaps {
    sound_calls: Option<u64>,
    host_lost_at: Option<Nanos>,
}

fn run_epoch(epoch: &Epoch, model: Model, file_slots: usize, run_nested: RunNested) -> Outcome {
    run_with_mishaps(epoch, model, file_slots, run_nested, Mishaps::default())
}

fn run_with_mishaps(
    epoch: &Epoch,
    model: Model,
    file_slots: usize,
    run_nested: RunNested,
    mishaps: Mishaps,
) -> Outcome {
    run_members(&[epoch], model, file_slots, run_nested, mishaps)
}

/// Runs an epoch of each member of a group. The outcome has the first member's report.
fn run_members(
    epochs: &[&Epoch],
    model: Model,
    file_slots: usize,
    run_nested: RunNested,
    mut mishaps: Mishaps,
) -> Outcome {
    let (schedule, mut resumption) = (&epochs[0].schedule, None);
    let (clock, log, phase) = (Arc::new(VirtualClock::default()), Rc::<RefCell<Log>>::default(), &schedule.phase);
    let context = |epoch: &&Epoch| {
        Arc::new(PhaseContext {
            schedule: epoch.schedule.clone(),
            folder: "data".into(),
            alignment: 1,
            clock: clock.clone(),
            hooks: Default::default(),
        })
    };
    let contexts: Vec<_> = epochs.iter().map(context).collect();
    let workers = (schedule.ranks * phase.workers) as usize * epochs.len();
    let backend = Scripted::new(clock.clone(), workers, model, log.clone());
    let mut single_thread = SingleThreadRunner::begin(
        &Vec::from_iter(contexts.iter().zip(epochs.iter().copied())),
        Box::new(backend),
        file_slots,
        Nanos::ZERO,
        phase.time_limit().unwrap_or(Nanos::MAX),
    );
    log.borrow_mut().sound_calls = mishaps.sound_calls;
    for turn in 0.. {
        assert!(turn < 10_000_000, "the run spins at {:?}", clock.now());
        if mishaps.host_lost_at.take_if(|time| *time <= clock.now()).is_some() {
            single_thread.fail(Diagnostic::new(Code::HostLost, "a host is lost"));
        }
        if let Some((_, stall)) = resumption.take_if(|(time, _)| *time <= clock.now()) {
            single_thread.resume(stall);
        }
        match single_thread.advance() {
            Next::At(time) => {
                let next =
                    time.min(log.borrow().next_completion()).min(resumption.map_or(Nanos::MAX, |(time, _)| time));
                let next = next.min(mishaps.host_lost_at.unwrap_or(Nanos::MAX));
                assert!(next < Nanos::MAX, "the run hangs at {:?}", clock.now());
                clock.set(next.max(clock.now()));
            }
            Next::AtBarrier(steps) => {
                let (lasts, waited) = run_nested(steps);
                resumption =
                    Some((clock.now() + lasts, Stall { waited, foreground: lasts - waited, compute: Nanos::ZERO }));
            }
            Next::Done => break,
        }
    }
    Outcome {
        report: single_thread.reports().remove(0),
        log: log.take(),
        distributions: single_thread.distributions()[0].clone(),
    }
}
