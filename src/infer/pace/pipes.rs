//! Worker processes, which get their tasks and send their batches through pipes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::activity::{Activity, pipe_of};
use super::messages::{WorkerProcess, messages, pipes_by_use, worker_process};
use crate::recording::{Event, ProcessId};

/// How many generations may lie between a loop's process and its workers.
const MAX_GENERATIONS: usize = 16;

/// A process and the worker processes that read for it.
pub struct Family {
    pub process: ProcessId,
    pub workers: Vec<WorkerProcess>,
    /// The pipes on which the workers send their results.
    pub result_pipes: HashSet<u32>,
    /// The pipes on which they receive their tasks.
    pub task_pipes: HashSet<u32>,
}

/// Finds the processes that get data from other processes.
pub fn families(activity: &Activity) -> Vec<Family> {
    let host = |process: ProcessId| activity.recording.processes[process as usize].host;
    let mut receivers: HashMap<(u32, u32), Vec<ProcessId>> = HashMap::new();
    let mut socket_receivers = HashSet::new();
    for process in activity.processes() {
        for pipe in pipes_by_use(activity.gather(activity.threads_of(process), |thread| &thread.receives)) {
            if pipe == 0 {
                socket_receivers.insert(process);
            } else {
                receivers.entry((host(process), pipe)).or_default().push(process);
            }
        }
    }
    let reads = |process: ProcessId| activity.reads_of(activity.threads_of(process));
    let reads: Vec<u64> = activity.processes().map(reads).collect();

    let rank = |process: ProcessId| activity.recording.processes[process as usize].rank;
    let mut sent_pipes: HashMap<ProcessId, HashSet<u32>> = HashMap::new();
    let mut families: BTreeMap<ProcessId, Family> = BTreeMap::new();
    for process in activity.processes().filter(|&process| reads[process as usize] > 0) {
        let ancestors = ancestors(activity, process);
        let receiver = |pipe: u32| {
            if pipe == 0 {
                return ancestors.iter().copied().find(|ancestor| socket_receivers.contains(ancestor));
            }
            // Tasks flow the other way, from a process to its descendants.
            let takes_results = |other: &ProcessId| {
                let is_stranger = reads[*other as usize] == 0 && !self::ancestors(activity, *other).contains(&process);
                ancestors.contains(other) || is_stranger
            };
            receivers.get(&(host(process), pipe))?.iter().copied().take(MAX_GENERATIONS).find(takes_results)
        };
        // A launcher also gets messages from its ranks. A worker's output may go to `tee`, and beside a pipe of results,
        // sockets only pass the descriptors of shared memory.
        let pipes = pipes_by_use(activity.gather(activity.threads_of(process), |thread| &thread.sends));
        let links = pipes.into_iter().filter_map(|pipe| Some((pipe, receiver(pipe)?)));
        let distance = |&(pipe, receiver): &(u32, ProcessId)| {
            let generation = ancestors.iter().position(|&ancestor| ancestor == receiver);
            (generation.is_none(), pipe == 0, generation)
        };
        let in_rank = links.filter(|&(pipe, receiver)| pipe != 0 || rank(receiver) == rank(process));
        let Some((pipe, consumer)) = in_rank.min_by_key(distance) else { continue };
        let sent = || pipes_by_use(activity.gather(activity.threads_of(consumer), |thread| &thread.sends));
        let from_consumer = sent_pipes.entry(consumer).or_insert_with(|| HashSet::from_iter(sent()));
        let worker = worker_process(activity, process, pipe, from_consumer);
        let family = families.entry(consumer).or_insert_with(|| Family::new(consumer));
        family.result_pipes.insert(pipe);
        family.task_pipes.extend(worker.task_pipe);
        family.workers.push(worker);
    }
    families.into_values().collect()
}

impl Family {
    pub fn new(process: ProcessId) -> Self {
        Self { process, workers: Vec::new(), result_pipes: HashSet::new(), task_pipes: HashSet::new() }
    }

    pub fn is_result(&self, receive: &Event) -> bool {
        self.result_pipes.contains(&pipe_of(receive))
    }

    /// The messages in which the family's process received results.
    pub fn results<'a>(&self, activity: &Activity<'a>) -> Vec<&'a Event> {
        let mut receives = activity.gather(activity.threads_of(self.process), |thread| &thread.receives);
        receives.retain(|receive| self.is_result(receive));
        messages(&receives)
    }

    /// The messages with which the family's process gave out tasks.
    pub fn tasks<'a>(&self, activity: &Activity<'a>) -> Vec<&'a Event> {
        let mut sends = activity.gather(activity.threads_of(self.process), |thread| &thread.sends);
        sends.retain(|send| self.task_pipes.contains(&pipe_of(send)));
        messages(&sends)
    }
}

/// The process's parent, its parent's parent, and so on.
pub fn ancestors(activity: &Activity, process: ProcessId) -> Vec<ProcessId> {
    let parent = |&process: &ProcessId| activity.recording.processes.get(process as usize)?.parent;
    std::iter::successors(parent(&process), parent).take(MAX_GENERATIONS).collect()
}
