//! Checks, before anything is written, that these hosts can run the workload.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::{host, human};
use crate::cluster::Comm;
use crate::format::max_index_bytes;
use crate::lang::expr::{Shuffle, Stage};
use crate::lang::spec::{BoundWorkload, Kind, Phase, Verb};
use crate::plan::{PhasePlan, Plan, Schedule};

/// A generous estimate of the memory that a worker needs besides its buffers.
const BYTES_PER_WORKER: u128 = 2048;
/// The memory that a rank needs for its list, its counters and its part of the result.
const BYTES_PER_RANK: u128 = 2048;
/// The address space that a thread's stack reserves.
const STACK_BYTES: u128 = 2 << 20;

/// Checks the number of processes, and returns how many of them run ranks. The others are set aside for services.
pub fn trainers(spec: &BoundWorkload, comm: &Comm) -> Result<usize, Diagnostic> {
    let running = comm.count() as u64;
    let serving = if comm.is_alone() { 0 } else { spec.serving_hosts() };
    let declared = spec.parts().iter().find_map(|part| part.hosts.as_ref()).map(|(hosts, _)| *hosts);
    if serving > 0 && running < serving + declared.unwrap_or(1) {
        let trainers = declared.unwrap_or(1);
        let message = format!(
            "{} and {} need {} processes, but {running} were started",
            human::counted(trainers, "trainer"),
            human::counted(serving, "service worker"),
            human::count(trainers + serving)
        );
        let service = spec.parts().iter().flat_map(|part| part.settings.children_of(Kind::Service)).next();
        let place = service.map_or(&spec.settings.span, |service| service.place_of("workers"));
        let error = Diagnostic::new(Code::HostsDiffer, message).at(place, "each worker is a process");
        return Err(error.help("start more processes, or lower `workers`"));
    }
    // With `cluster.hosts`, a service may leave processes idle, as it does in a search for its size.
    let trainers = declared.filter(|_| serving > 0).unwrap_or(running - serving);
    spec.parts().iter().try_for_each(|part| check_trainers(part, trainers, spec.serving_hosts()))?;
    Ok(trainers as usize)
}

pub fn check_trainers(spec: &BoundWorkload, running: u64, serving: u64) -> Result<(), Diagnostic> {
    if let Some((hosts, span)) = spec.hosts.as_ref().filter(|(hosts, _)| *hosts != running) {
        let message = format!("the workload is meant for {}, but runs on {running}", human::counted(*hosts, "host"));
        let help = format!("start it with `mpirun -np {}`, or add `--set cluster.hosts={running}`", hosts + serving);
        return Err(Diagnostic::new(Code::HostsDiffer, message).at(span, "set here").help(help));
    }
    if spec.ranks < running {
        let message =
            format!("`{}` has {}, too few for {running} hosts", spec.name, human::counted(spec.ranks, "rank"));
        let error =
            Diagnostic::new(Code::HostsDiffer, message).at(spec.settings.place_of("ranks"), "each host needs one");
        let help = match serving {
            0 => "start fewer processes, or raise `ranks`".into(),
            _ => format!(
                "{serving} more processes serve; start fewer, raise `ranks`, or set `cluster.hosts` to leave some idle"
            ),
        };
        return Err(error.help(help));
    }
    Ok(())
}

/// Checks that all hosts have the same plan, since each host scans existing data by itself.
pub fn check_plans_agree(plan: &Plan, comm: &Comm) -> Result<(), Diagnostic> {
    // What a mapping fetches depends on each host's device and memory.
    let phases: Vec<_> = plan.phases.iter().map(|phase| PhasePlan { fetches: None, ..phase.clone() }).collect();
    let local_hash = serde_json::to_vec(&(&plan.datasets, phases)).map_or(0, |text| crc32fast::hash(&text));
    let all: Vec<u32> = comm.exchange(&local_hash)?;
    let Some(other) = all.iter().position(|hash| *hash != all[0]) else { return Ok(()) };
    let message = format!("{} finds other files than {}", comm.title(other), comm.title(0));
    Err(Diagnostic::new(Code::HostsDiffer, message).help("compare what `wlrun plan` shows on each"))
}

/// Refuses to split a file's writes among hosts on node-local storage. The parts that other hosts write would be holes,
/// which read as zeros.
pub fn check_split_writes(schedule: &Schedule, spec: &BoundWorkload) -> Result<(), Diagnostic> {
    let phase = &schedule.phase;
    let is_per_host = phase.dataset().is_some_and(|index| spec.placements[index].is_per_host) && spec.host_count > 1;
    let dealt = &phase.stages[..schedule.shard().map_or(0, |(position, _)| position)];
    let splits = !schedule.takes_whole_files() && dealt.iter().any(|(stage, _)| matches!(stage, Stage::Split(_)));
    if !(is_per_host && phase.verb == Verb::Write && splits) {
        return Ok(());
    }
    let error =
        Diagnostic::new(Code::Inapplicable, "hosts cannot write parts of one file on storage with `scope = host`");
    Err(error.at(&phase.stream_span, "this stream").help("put `shard` before the stage that splits the files"))
}

/// What a phase holds in memory on this host.
pub struct Footprint {
    pub ranks: u64,
    pub threads: u64,
    /// The bytes of the buffers for requests, decoding and indexes.
    pub buffers: u128,
}

/// `phases` run at the same time, so their memory adds up.
pub fn check_memory(phases: &[(&Phase, Footprint)]) -> Result<(), Diagnostic> {
    let mut limits = host::memory_limits().to_vec();
    limits.sort_by_key(|limit| limit.bytes);
    for limit in limits {
        let bytes = |(phase, footprint): &(&Phase, Footprint)| {
            let stacks = if limit.counts_addresses { u128::from(footprint.threads) * STACK_BYTES } else { 0 };
            let per_rank = BYTES_PER_RANK + u128::from(phase.workers) * BYTES_PER_WORKER;
            footprint.buffers + stacks + u128::from(footprint.ranks) * per_rank
        };
        let needed: u128 = phases.iter().map(bytes).sum();
        if needed <= limit.bytes.into() {
            continue;
        }
        let Some((largest, _)) = phases.iter().max_by_key(|phase| bytes(phase)) else { continue };
        let needed = human::bytes(needed as f64);
        let allowed = human::bytes(limit.bytes as f64);
        let others = if phases.len() > 1 { ", with those that run beside it," } else { "" };
        let message =
            format!("phase `{}`{others} needs {needed} of memory, and {} allows {allowed}", largest.name, limit.source);
        let fields = match largest.service {
            Some(_) => "the service's `workers`, `threads` or `sent_size`, or `prefetch` or `request`",
            None => "`ranks`, `workers`, `depth` or `request`",
        };
        return Err(Diagnostic::new(Code::Limit, message).help(format!("lower {fields}")));
    }
    Ok(())
}

/// Checks that the index fits in memory. Reads that jump between files need the offsets of all samples, and computing
/// them again for each read would measure wlrun instead of the storage.
pub fn check_index(schedule: &Schedule) -> Result<(), Diagnostic> {
    let stages = schedule.phase.stages.iter();
    let mut after_split = stages.skip_while(|(stage, _)| !matches!(stage, Stage::Split(_)));
    let jump = after_split.find(|(stage, _)| {
        matches!(stage, Stage::Shuffle(Shuffle::All | Shuffle::Block(_)) | Stage::Draw { .. } | Stage::Interleave(_))
    });
    let (Some((_, span)), Some(needed)) = (jump, schedule.files.index_bytes()) else { return Ok(()) };
    if needed <= max_index_bytes() {
        return Ok(());
    }
    let message = format!(
        "the index of `{}` needs {} of memory, and may take {}, a quarter of what wlrun may use",
        schedule.dataset_name,
        human::bytes(needed as f64),
        human::bytes(max_index_bytes() as f64)
    );
    Err(Diagnostic::new(Code::Limit, message)
        .at(span, "this needs the place of every sample")
        .help("give all samples one size, or shuffle the files and then use `shuffle(window: N)` on their samples"))
}
