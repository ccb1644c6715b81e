//! Finds the processes and ranks behind the ids in a DFTracer trace.
//!
//! A job may put any number in `pid`, and DLIO puts its rank there. Older versions add `pid` to each `tid`, and give a
//! forked child its parent's `pid`.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::base::units::Nanos;
use crate::interop::traces::calls::{Call, Kind, NameId};

/// The events of one file that have the same host and `pid`.
#[derive(Default)]
pub struct Writer {
    pub host: NameId,
    pub pid: u32,
    /// The thread of the first line, which has started the tracer.
    pub first_tid: u32,
    pub parent: Option<u32>,
    pub rank: Option<u32>,
    pub has_started: bool,
    pub has_ended: bool,
}

/// A process of any host.
type Key = (NameId, u32);

/// Gives `calls`, which are in order, their real processes, parents and ranks. It returns the calls of each host.
pub fn by_host(writers: &[Writer], mut calls: Vec<Call>) -> impl Iterator<Item = Vec<Call>> {
    let writer_of = |call: &Call| &writers[call.pid.unwrap_or(0) as usize];
    let pids_are_ranks = writers.iter().any(|writer| writer.pid == 0);
    let child =
        |call: &Call| if let Kind::Fork { child, .. } = call.kind { Some((writer_of(call).host, child)) } else { None };
    let forked: HashSet<Key> = calls.iter().filter_map(child).collect();
    let identify = |call: &Call| {
        let writer = writer_of(call);
        let is_forked = |tid: u32| forked.contains(&(writer.host, tid));
        let less_pid = call.tid.wrapping_sub(writer.pid);
        let is_sum = writer.first_tid == writer.pid.wrapping_mul(2) || is_forked(less_pid) && !is_forked(call.tid);
        let tid = if is_sum { less_pid } else { call.tid };
        let main_thread = if pids_are_ranks { writer.first_tid } else { writer.pid };
        ((writer.host, if is_forked(tid) { tid } else { main_thread }), tid)
    };

    // DLIO marks a step twice, once inside the other.
    let mut step_ends: HashMap<Key, Nanos> = HashMap::new();
    calls.retain(|call| {
        if !matches!(call.kind, Kind::Step) {
            return true;
        }
        let end = step_ends.entry(identify(call).0).or_default();
        let is_new = call.start >= *end;
        *end = call.start.saturating_add(call.duration).max(*end);
        is_new
    });

    let processes: HashSet<Key> = calls.iter().map(|call| identify(call).0).collect();
    let parent_of = |writer: &Writer| writer.parent.filter(|&parent| processes.contains(&(writer.host, parent)));
    // Without ranks in the trace, each process that computes is a rank, or else each process that has no parent.
    let is_rank = |key: &Key, writer: &Writer| match step_ends.is_empty() {
        true => !forked.contains(key) && parent_of(writer).is_none(),
        false => step_ends.contains_key(key),
    };
    let has_ranks = pids_are_ranks || writers.iter().any(|writer| writer.rank.is_some());
    let mut next_rank = 0..;
    let mut first_of_rank: HashMap<Key, u32> = HashMap::new();
    let mut seen = HashSet::new();
    let mut has_forked = HashSet::new();
    let mut hosts: BTreeMap<NameId, Vec<Call>> = BTreeMap::new();
    for call in calls {
        let writer = writer_of(&call);
        let (key @ (host, pid), tid) = identify(&call);
        let list = hosts.entry(host).or_default();
        if seen.insert(key) {
            let made_up = |pid, kind| Call { duration: Nanos::ZERO, pid: Some(pid), tid: pid, kind, ..call };
            let mut rank = writer.rank.or(pids_are_ranks.then_some(writer.pid));
            if !has_ranks && is_rank(&key, writer) {
                rank = next_rank.next();
            }
            // A spawned worker has no fork in the trace, and a fork may be logged after its child has started.
            let first = rank.map(|rank| *first_of_rank.entry((host, rank)).or_insert(pid));
            let parent = parent_of(writer).or(first).filter(|&parent| parent != pid && seen.contains(&(host, parent)));
            if let Some(parent) = parent.filter(|_| !has_forked.contains(&key)) {
                list.push(made_up(parent, Kind::Fork { child: pid, is_thread: false }));
            }
            list.extend(rank.map(|rank| made_up(pid, Kind::Rank(rank))));
        }
        if let Kind::Fork { child, .. } = call.kind {
            if seen.contains(&(host, child)) {
                continue;
            }
            has_forked.insert((host, child));
        }
        list.push(Call { pid: Some(pid), tid, ..call });
    }
    hosts.into_values()
}
