//! Finds how many samples make a batch, and how many a streaming loader holds in its shuffle buffer.

use std::collections::HashMap;

use super::job::Job;
use super::units::{Arrival, USUAL_BATCH};
use crate::base::units::Nanos;
use crate::infer::numbers::{fit_line, is_near, median, roundest};
use crate::infer::outline::{self, Evidence};
use crate::recording::ThreadId;

/// Trends are taken from this many batches, since a small error in the batch size adds up.
const MAX_EARLY_BATCHES: usize = 512;

/// The reads that feed a phase's steps.
pub struct Supply<'a> {
    pub job: &'a Job<'a>,
    /// The samples that were read, in the order of time.
    pub arrivals: &'a [Arrival],
    /// When each step of any rank began to compute, in the order of time.
    pub steps: &'a [Nanos],
    /// The samples of one pass through the data by all ranks.
    pub all_samples: f64,
    /// Whether the readers go through files of many batches, so that their reads do not keep time with the batches.
    pub is_streamed: bool,
    pub is_mapped: bool,
}

pub struct Batch {
    pub samples: u64,
    pub evidence: Evidence,
    pub reason: &'static str,
}

impl Supply<'_> {
    pub fn batch(&self) -> Batch {
        let steps = self.steps.len() as f64;
        let read: f64 = self.arrivals.iter().map(|arrival| arrival.samples).sum();
        let inferred = |samples, reason| Batch { samples, evidence: Evidence::Inferred, reason };
        if read == 0.0 {
            let per_step = self.all_samples / steps;
            let samples = if per_step <= 32.0 * USUAL_BATCH { per_step.max(1.0) } else { USUAL_BATCH };
            return Batch {
                samples: samples as u64,
                evidence: Evidence::Assumed,
                reason: "the page faults were not recorded",
            };
        }
        let counted = if self.is_streamed { None } else { self.counted_in_batches() };
        if let Some(samples) = counted.filter(|_| !self.is_mapped) {
            return Batch {
                samples: roundest(samples, 0.02),
                evidence: Evidence::Measured,
                reason: "the samples that a worker reads for a batch",
            };
        }
        // Samples on pages that are mapped already cause no fault, so faults count too few of them.
        let (estimate, tolerance) =
            if self.is_mapped { (counted.unwrap_or(read / steps) * steps, 0.25) } else { (read, 0.03) };
        let passes = (estimate / self.all_samples).round().max(1.0);
        if !self.job.is_cut_short() && is_near(estimate, passes * self.all_samples, tolerance) {
            // Each worker may drop its last batch, or make a short one.
            let odd_batches = passes * f64::from(self.job.pace.workers.value.max(1) * self.job.ranks);
            let per_step = passes * self.all_samples / steps;
            let slack = if per_step.fract() == 0.0 { 0.0 } else { (odd_batches / steps).min(0.1) };
            return inferred(roundest(per_step, slack), "the dataset's samples, divided by an epoch's steps");
        }
        match counted {
            Some(samples) => inferred(roundest(samples, 0.03), "the places that a worker touches for a batch"),
            None => {
                inferred(roundest(self.rate().unwrap_or(read / steps), 0.04), "the samples that are read for each step")
            }
        }
    }

    /// The samples that each worker read for each of its batches. Workers that read none are left out.
    fn by_worker_and_batch(&self) -> Vec<Vec<f64>> {
        let mut by_reader: HashMap<ThreadId, Vec<&Arrival>> = HashMap::new();
        self.arrivals
            .iter()
            .for_each(|arrival| by_reader.entry(self.job.reader(arrival.thread)).or_default().push(arrival));
        let mut workers = Vec::new();
        for worker in self.job.workers().filter(|worker| !worker.batches.is_empty()) {
            let Some(arrivals) = by_reader.remove(&self.job.reader(worker.threads[0])) else { continue };
            let mut batches = vec![0.0; worker.batches.len()];
            for arrival in arrivals {
                if let Some(batch) = batches.get_mut(worker.batches.partition_point(|batch| batch.end < arrival.time)) {
                    *batch += arrival.samples;
                }
            }
            workers.push(batches);
        }
        workers
    }

    fn counted_in_batches(&self) -> Option<f64> {
        let workers = self.by_worker_and_batch();
        if self.is_mapped {
            return touches_per_batch(&workers);
        }
        let batches = || workers.iter().flatten().copied().filter(|samples| *samples > 0.0);
        median(batches()).filter(|_| is_near(batches().count() as f64, self.steps.len() as f64, 0.5))
    }

    /// The samples that had been read when each step began.
    fn read_before_steps(&self) -> Vec<f64> {
        let mut arrivals = self.arrivals.iter().peekable();
        let mut read = 0.0;
        let read_before = |step: &Nanos| {
            while let Some(arrival) = arrivals.next_if(|arrival| arrival.time <= *step) {
                read += arrival.samples;
            }
            read
        };
        self.steps.iter().map(read_before).collect()
    }

    /// The samples that are read for each step, after the queues have filled and before they drain.
    fn rate(&self) -> Option<f64> {
        let last_read = self.arrivals.last()?.time;
        let end = self.steps.partition_point(|step| *step <= last_read);
        let read = self.read_before_steps();
        let steady = read.get(end / 3..end).filter(|steady| steady.len() >= 4)?;
        let (_, slope) = fit_line(&Vec::from_iter(steady.iter().enumerate().map(|(step, read)| (step as f64, *read))));
        (slope > 0.0).then_some(slope)
    }

    /// The stage for the samples that a streaming loader reads ahead of its batches, if they are more than its
    /// requests and its prefetch explain. A request brings `request_samples`.
    pub fn shuffle_buffer(&self, batch: f64, request_samples: f64) -> Option<String> {
        let pace = self.job.pace;
        let of_worker = if pace.workers_make_batches { self.by_worker_and_batch().into_iter().next() } else { None };
        let (increments, queued) = match of_worker {
            Some(increments) => (increments, 0.0),
            None => {
                let ranks = self.job.ranks as usize;
                let read: Vec<f64> = self.read_before_steps().into_iter().step_by(ranks).collect();
                let increments =
                    [0.0].iter().chain(&read).zip(&read).map(|(before, after)| (after - before) / ranks as f64);
                (increments.collect(), f64::from(pace.prefetch.value) * batch)
            }
        };
        let increments = &increments[..increments.len().min(MAX_EARLY_BATCHES)];
        let leads = increments.iter().scan(0.0, |lead, samples| {
            *lead += samples - batch;
            Some(*lead)
        });
        let size = leads.fold(0.0, f64::max) - queued - request_samples / 2.0;
        if size < 2.0 * batch || size < request_samples {
            return None;
        }
        let first = increments.first()? - batch;
        let burst = median(increments[1..].iter().copied().filter(|samples| *samples > 0.5)).unwrap_or(0.0);
        let round = |samples: f64| outline::count(roundest(samples.max(1.0), 0.08));
        let arguments = if first < 0.5 * size {
            format!("{}, initial: {}", round(size), round(first - batch))
        } else if burst > 3.0 * batch && burst > 1.5 * request_samples {
            // Such a buffer gives out a batch before it reads on.
            let size = roundest(size + batch, 0.08);
            let burst = roundest(burst, 0.08).min(size);
            let kept = size - burst;
            // A buffer that takes whole chunks first reads only one chunk, and later holds a chunk beside what it has kept.
            if kept > 0 && kept < burst && is_near(first + batch, burst as f64, 0.1) {
                format!("{0}, refill: {1}, chunk: {0}", outline::count(burst), round((burst - kept) as f64))
            } else {
                format!("{}, refill: {}", outline::count(size), outline::count(burst))
            }
        } else {
            round(size)
        };
        Some(format!("shuffle(buffer: {arguments})"))
    }
}

/// Only a touch of a page that the worker has not mapped yet is a fault. So a batch has fewer faults the more faults
/// came before it, and the line through those counts starts at the number of touches.
fn touches_per_batch(faults_by_worker_and_batch: &[Vec<f64>]) -> Option<f64> {
    let mut points = Vec::new();
    for batches in faults_by_worker_and_batch {
        let batches = Vec::from_iter(batches.iter().copied().filter(|faults| *faults > 0.0));
        let usual_at_first = median(batches.iter().copied().take(3)).unwrap_or(0.0);
        let mut earlier = 0.0;
        for faults in batches.into_iter().take(MAX_EARLY_BATCHES).take_while(|faults| *faults >= 0.3 * usual_at_first) {
            points.push((earlier + faults / 2.0, faults));
            earlier += faults;
        }
    }
    let usual = median(points.iter().map(|(_, faults)| *faults))?;
    let (start, _) = fit_line(&points);
    Some(start.clamp(usual, 3.0 * usual))
}
