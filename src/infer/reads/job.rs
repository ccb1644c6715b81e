//! The recording as the inference of reads sees it: which rank and which worker each thread reads for.

use std::collections::{BTreeSet, HashMap};

use crate::base::units::Nanos;
use crate::infer::files::Classified;
use crate::infer::pace::{Pace, Worker};
use crate::recording::{Ending, Event, Recording, ThreadId};

pub struct Job<'a> {
    pub recording: &'a Recording,
    /// The length of each file.
    pub sizes: &'a [u64],
    pub pace: &'a Pace,
    /// The ranks of the model. Each loop with steps is one rank.
    pub ranks: u32,
    /// The model's rank for each thread.
    ranks_of_threads: Vec<u32>,
    /// For each thread, the first thread of its worker. Any other thread stands for itself.
    readers: Vec<ThreadId>,
}

impl<'a> Job<'a> {
    pub fn new(recording: &'a Recording, classified: &'a Classified, pace: &'a Pace) -> Self {
        let threads = 0..recording.threads.len() as ThreadId;
        let mut job = Self {
            recording,
            sizes: &classified.sizes,
            pace,
            ranks: 1,
            ranks_of_threads: Vec::new(),
            readers: threads.clone().collect(),
        };
        let launched_ranks: Vec<u32> = if job.has_steps() {
            pace.loops.iter().map(|one| recording.rank_of(one.consumer)).collect()
        } else {
            let is_on_data = |event: &&Event| event.action.file().is_some_and(|file| classified.is_data[file as usize]);
            let ranks = recording.events.iter().filter(is_on_data).map(|event| recording.rank_of(event.thread));
            Vec::from_iter(ranks.collect::<BTreeSet<u32>>())
        };
        job.ranks = launched_ranks.len().max(1) as u32;
        let positions: HashMap<u32, u32> = launched_ranks.into_iter().zip(0..).collect();
        job.ranks_of_threads =
            threads.map(|thread| positions.get(&recording.rank_of(thread)).copied().unwrap_or(0)).collect();
        if job.has_steps() {
            job.assign_workers();
        }
        job
    }

    fn assign_workers(&mut self) {
        let mut consumers = HashMap::new();
        let are_alone = self.pace.workers.value == 0 && !self.is_pool_of_loops();
        for (rank, one) in (0..).zip(&self.pace.loops) {
            self.ranks_of_threads[one.consumer as usize] = rank;
            if are_alone {
                // A library's own threads may read for the loop while it waits.
                let process = self.recording.threads[one.consumer as usize].process;
                consumers.insert(process, one.consumer);
            }
            for worker in &one.workers {
                for thread in &worker.threads {
                    self.ranks_of_threads[*thread as usize] = rank;
                    self.readers[*thread as usize] = if are_alone { one.consumer } else { worker.threads[0] };
                }
            }
        }
        for (thread, reader) in self.recording.threads.iter().zip(&mut self.readers) {
            *reader = consumers.get(&thread.process).copied().unwrap_or(*reader);
        }
    }

    pub fn has_steps(&self) -> bool {
        self.pace.compute.is_some() && self.pace.loops.iter().any(|one| !one.steps.is_empty())
    }

    pub fn rank(&self, thread: ThreadId) -> u32 {
        self.ranks_of_threads[thread as usize]
    }

    pub fn reader(&self, thread: ThreadId) -> ThreadId {
        self.readers[thread as usize]
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.pace.loops.iter().flat_map(|one| &one.workers).filter(|worker| !worker.threads.is_empty())
    }

    /// Whether something happened before the loop of the thread's rank began.
    pub fn is_setup(&self, thread: ThreadId, time: Nanos) -> bool {
        self.pace.loops.get(self.rank(thread) as usize).is_some_and(|one| time < one.start)
    }

    /// Whether the job would have gone on reading.
    pub fn is_cut_short(&self) -> bool {
        self.recording.coverage.ending != Ending::JobEnded
    }

    /// Whether the loops are threads of one process, which do not wait for each other as the ranks of a job do.
    pub fn is_pool_of_loops(&self) -> bool {
        let ranks: BTreeSet<u32> = self.pace.loops.iter().map(|one| one.rank).collect();
        ranks.len() < self.pace.loops.len()
    }
}
