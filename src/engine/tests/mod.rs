//! The engine on a virtual clock. Every expected time is worked out by hand from the step formula.

mod faults;
mod meetings;
mod pacing;
mod steps;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use super::lane::{Lane, Turn};
use super::run::{EpochReport, Job, Post, Run};
use super::stats::Distributions;
use super::stepper::{Stepped, Stepper};
use crate::clock::{Clock, VirtualClock};
use crate::plan::{Epoch, Schedule};
use crate::storage::simulated::{Log, Model, Simulated};

const MS: u64 = 1_000_000;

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

fn latency(time: u64) -> Model {
    Box::new(move |seen| (time, Ok(seen.len)))
}

/// The schedule of a phase over `files` raw files of 4 KiB, named `0.bin` and on.
fn small_files(ranks: u64, files: u64, phase: &str) -> Schedule {
    schedule(ranks, &format!("files = {files}; file_size = 4 KiB"), phase)
}

fn schedule(ranks: u64, dataset: &str, phase: &str) -> Schedule {
    let workload = crate::check::compile_for_test(&format!(
        "workload w {{ ranks = {ranks}
           dataset data {{ format = raw; names = \"#\"; {dataset} }}
           phase p {{ {phase} }} }}"
    ));
    crate::plan::first_schedule(&workload)
}

fn run(schedule: &Schedule, model: Model) -> Outcome {
    run_with_slots(schedule, model, (schedule.ranks * schedule.phase.workers) as usize)
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

fn run_with_slots(schedule: &Schedule, model: Model, file_slots: usize) -> Outcome {
    run_epoch(&schedule.epoch(0).unwrap(), model, file_slots, &mut |_| unreachable!("no phase is nested"))
}

/// Given the steps so far, how long a meeting lasts and how much of that is the phase's own time.
type Meet<'a> = &'a mut dyn FnMut(u64) -> (u64, u64);

/// Plays the lane and the stepper in turn, and moves the clock on when neither has anything to do.
fn run_epoch(epoch: &Epoch, model: Model, file_slots: usize, meet: Meet) -> Outcome {
    let (schedule, mut parting) = (&epoch.schedule, None);
    let (clock, log, phase) = (Arc::new(VirtualClock::default()), Rc::<RefCell<Log>>::default(), &schedule.phase);
    let job = Arc::new(Job {
        schedule: schedule.clone(),
        folder: "data".into(),
        alignment: 1,
        clock: clock.clone(),
        errands: Default::default(),
    });
    let (post, woken) = (Post::new(1), Arc::new(Flag(AtomicBool::new(false))));
    post.lanes[0].set_waker(woken.clone().into());
    post.stepper.set_waker(woken.clone().into());
    let workers = schedule.ranks * phase.workers;
    let backend = Simulated::new(clock.clone(), workers as usize, model, log.clone());
    let mut lane = Lane::new(0, 0..workers, phase, Box::new(backend), file_slots);
    let run = Run::begin(&[(&job, epoch)], &post, |_| phase.duration.unwrap_or(u64::MAX));
    let (mut stepper, mut steps) = (phase.steps.as_ref().map(|steps| Stepper::new(run.clone(), steps)), Vec::new());
    lane.begin_epoch();
    loop {
        if let Some((_, counted)) = parting.take_if(|(time, _)| *time <= clock.now()) {
            run.resume(counted);
        }
        let work = match lane.turn(&run) {
            Turn::Busy => Some(clock.now()),
            Turn::Until(time) => Some(time.min(log.borrow().next_completion())),
            Turn::Finished => None,
        };
        let stepping = match stepper.as_mut().map(|stepper| stepper.advance(clock.now())) {
            Some(Stepped::Until(time)) => Some(time),
            Some(Stepped::Met(steps)) => {
                let (lasts, counted) = meet(steps);
                parting = Some((clock.now() + lasts, counted));
                Some(u64::MAX)
            }
            Some(Stepped::Finished(ranks)) => {
                (stepper, steps) = (None, ranks);
                None
            }
            None => None,
        };
        let Some(next) = work.into_iter().chain(stepping).chain(parting.map(|(time, _)| time)).min() else { break };
        if !woken.0.swap(false, Relaxed) {
            assert!(next < u64::MAX, "the run hangs at {} ns", clock.now());
            clock.set(next.max(clock.now()));
        }
    }
    Outcome {
        report: run.reports(lane.report(0), steps).remove(0),
        log: log.take(),
        distributions: lane.port.distributions.remove(0),
    }
}
