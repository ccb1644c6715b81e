//! One thread's share of the workers, and the loop that gives each its turn.

use std::cmp::Reverse;
use std::ops::Range;

use super::port::Port;
use super::rank::Address;
use super::run::{Halt, Mail, Run, WorkReport};
use super::worker::{Context, Stop, Worker};
use crate::storage::{Backend, Completion};

pub struct Lane {
    index: u32,
    pub port: Port,
    workers: Vec<Worker>,
    unfinished: usize,
    is_capped: bool,
    mail: Vec<Mail>,
    completions: Vec<Completion>,
}

pub enum Turn {
    /// A worker can go on at once.
    Busy,
    /// Nothing happens before this time, a completion or mail.
    Until(u64),
    Finished,
}

impl Lane {
    /// `workers` are numbered through all ranks, each of which has `per_rank`.
    pub fn new(index: usize, workers: Range<u64>, per_rank: u64, backend: Box<dyn Backend>, file_slots: usize) -> Self {
        let index = index as u32;
        let workers: Vec<Worker> = (0..)
            .zip(workers)
            .map(|(worker, number)| Worker::new(Address { lane: index, worker }, (number / per_rank) as usize))
            .collect();
        let port = Port::new(backend, workers.len(), file_slots);
        Self { index, port, workers, unfinished: 0, is_capped: false, mail: Vec::new(), completions: Vec::new() }
    }

    pub fn begin_epoch(&mut self) {
        self.workers.iter_mut().for_each(Worker::reset);
        (self.unfinished, self.is_capped) = (self.workers.len(), false);
        self.port.timers.clear();
        self.port.runnable.push_all();
    }

    pub fn turn(&mut self, run: &Run) -> Turn {
        if let Err(Stop::Failed(failure)) = self.serve_workers(run) {
            run.fail(*failure);
        }
        // With steps, it is the stepper that says when time is up.
        let deadline = if run.steps == 0 && !self.is_capped { run.deadline } else { u64::MAX };
        match self.port.runnable.len() {
            _ if self.unfinished == 0 || run.halted() == Halt::Aborted => Turn::Finished,
            0 => Turn::Until(self.port.timers.peek().map_or(u64::MAX, |timer| timer.0.0).min(deadline)),
            _ => Turn::Busy,
        }
    }

    fn serve_workers(&mut self, run: &Run) -> Result<(), Stop> {
        let port = &mut self.port;
        port.backend.reap(&mut self.completions);
        run.post.lanes[self.index as usize].take(&mut self.mail);
        port.now = run.job.clock.now();
        if !self.is_capped && (run.halted() == Halt::Capped || (run.steps == 0 && port.now >= run.deadline)) {
            self.is_capped = true;
            port.runnable.push_all();
        }
        while let Some(&Reverse((_, worker))) = port.timers.peek().filter(|timer| timer.0.0 <= port.now) {
            port.timers.pop();
            port.runnable.push(worker);
        }

        let mut cx = Context { run, phase: &run.job.schedule.phase, port, is_capped: self.is_capped };
        for completion in self.completions.drain(..) {
            cx.port.runnable.push(completion.tag.worker);
            self.workers[completion.tag.worker as usize].complete(completion, &mut cx)?;
        }
        for mail in self.mail.drain(..) {
            let (Mail::Woken(worker) | Mail::Decoded(worker, _)) = mail;
            cx.port.runnable.push(worker);
            match mail {
                Mail::Woken(_) => self.workers[worker as usize].wake(),
                Mail::Decoded(_, outcome) => self.workers[worker as usize].decoded(outcome, &mut cx)?,
            }
        }
        for _ in 0..cx.port.runnable.len() {
            let Some(index) = cx.port.runnable.pop() else { break };
            let worker = &mut self.workers[index as usize];
            if worker.is_finished() {
                continue;
            }
            match worker.advance(&mut cx) {
                Ok(()) => self.unfinished -= 1,
                Err(Stop::Blocked) => {}
                Err(Stop::Yielded) => cx.port.runnable.push(index),
                failed => return failed,
            }
        }
        cx.port.offer_slots();
        Ok(())
    }

    pub fn report(&self) -> Vec<WorkReport> {
        let of_rank = |workers: &[Worker]| {
            let mut report = WorkReport { rank: workers[0].rank, counters: Default::default(), cuts: Vec::new() };
            for worker in workers {
                report.counters.add(&worker.counters);
                report.cuts.extend(worker.cut);
            }
            report
        };
        self.workers.chunk_by(|a, b| a.rank == b.rank).map(of_rank).collect()
    }
}
