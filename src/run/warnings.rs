//! Reasons to doubt that a phase's metrics describe the storage.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::name_cache::OtherUsers;
use super::record::Record;
use super::setup::Setup;
use super::store_figures;
use super::usage::ConcurrentActivity;
use crate::base::diagnostic::escape_controls;
use crate::base::human;
use crate::cluster::Comm;
use crate::dataset::Eviction;
use crate::engine::ThreadLayout;
use crate::lang::expr::Value;
use crate::lang::spec::{BoundWorkload, Cache, Io, Readers, Verb};
use crate::result::{FULL_AU, HostResult, MAX_CACHED, MAX_CPU_WAIT_SHARE, PhaseResult, Together, Warning};
use crate::storage::Method;
use crate::storage::cache::Medium;
use crate::storage::mpiio::MpiIo;

const BUSY_CPU: f64 = 0.85;

pub fn find(
    record: &Record,
    result: &PhaseResult,
    thread_layout: &ThreadLayout,
    mpiio: Option<&MpiIo>,
    setup: &Setup,
) -> Vec<Warning> {
    let other_users = setup.other_users;
    let is_unregistered = setup.gpus.as_ref().is_some_and(|gpus| gpus.cuda().has_unregistered_buffers.load(Relaxed));
    // CPU time and threads belong to a whole group, or to all jobs, so a member gets no warning about them.
    let is_alone = record.schedule.phase.group.is_none();
    let is_partial = record.schedule.written.is_some();
    let is_null = thread_layout.method == Method::Null;
    let of_store = result.store.iter().flat_map(store_figures::warnings);
    about(
        result,
        [
            ("null_engine", is_null.then(|| "no data was moved, so these figures are the engine's alone".into())),
            ("errors", errors(result)),
            ("cached", cached(record, result, other_users).filter(|_| !is_null)),
            (
                "sparse_files",
                record.sparse_file.as_ref().map(|name| {
                    format!("{name}, and perhaps other files, has holes, which read as zeros and reach no storage; write it in full, or if it is generated remove it and run `gen`")
                }),
            ),
            missing_data(record),
            (
                "assumed_raw",
                record.schedule.files.is_format_assumed.then(|| {
                    "the files have no format that wlrun knows, so it read them as `raw`; set `format` to say what they are".into()
                }),
            ),
            ("samples_apart", record.schedule.files.samples_apart()),
            ("client_bound", client_bound(result, thread_layout, record.concurrent_activity).filter(|_| is_alone)),
            ("service_in_process", service_in_process(result)),
            ("shared_gpu", shared_gpu(result)),
            ("one_call_at_a_time", mpiio.and_then(|mpiio| one_call_at_a_time(mpiio, result))),
            ("hint_not_taken", mpiio.and_then(hint_not_taken)),
            (
                "gds_fell_back",
                (result.gds_fell_back == Some(true))
                    .then(|| "cuFile read through POSIX calls, so this is not the direct path to the GPU".into()),
            ),
            (
                "gds_unregistered",
                is_unregistered.then(|| {
                    "cuFile could not register wlrun's buffers, so it copied through its own buffers on the GPU".into()
                }),
            ),
            ("writes_gathered", writes_gathered(record, result)),
            ("writes_unsent", writes_unsent(record)),
            ("warm_names", warm_names(record, result)),
            ("eviction_failed", eviction_failed(record)),
            ("eviction_unverified", eviction_unverified(record)),
            ("limited_concurrency", limited_concurrency(result, thread_layout).filter(|_| is_alone)),
            ("au_undefined", au_undefined(result)),
            (
                "partial_dataset",
                is_partial
                    .then(|| "it saw only what a capped write had left, which is less than the plan shows".into()),
            ),
        ].into_iter().chain(of_store),
    )
}

pub fn of_group(members: &[Record], result: &PhaseResult, thread_layout: &ThreadLayout) -> Vec<Warning> {
    about(
        result,
        [
            ("client_bound", client_bound(result, thread_layout, members[0].concurrent_activity)),
            ("limited_concurrency", limited_concurrency(result, thread_layout)),
            ("au_undefined", au_undefined(result)),
        ],
    )
}

pub fn of_hosts(comm: &Comm) -> Option<Warning> {
    let hosts = comm.count() as u64;
    let machines = comm.distinct_machines().len() as u64;
    let machines = (machines < hosts).then(|| human::counted(machines, "machine"))?;
    let message =
        format!("all hosts: the {hosts} hosts are processes on {machines}, and share memory, caches and links there");
    Some(Warning { code: "shared_machine".into(), message, phase: String::new(), job: None })
}

/// `failure` says why a `--live` file may lack records.
pub fn live_incomplete(failure: String) -> Warning {
    Warning { code: "live_incomplete".into(), message: format!("the run: {failure}"), phase: String::new(), job: None }
}

/// The `caveat` of the workload, or of each of its jobs.
pub fn caveats(workload: &BoundWorkload) -> Vec<Warning> {
    let caveat = |part: &BoundWorkload| {
        let Some(Value::Text(text)) = &part.settings.setting("caveat").value else { return None };
        let message = format!("workload `{}`: {}", part.name, escape_controls(text));
        Some(Warning { code: "caveat".into(), message, phase: String::new(), job: None })
    };
    workload.parts().iter().filter_map(caveat).collect()
}

/// `cores` is the total over all machines.
pub fn of_jobs(together: &Together, cores: u64) -> Vec<Warning> {
    let found = [("client_bound", is_busy(together.cpu_seconds, together.total.seconds, cores, together.total.au))];
    let warning = |(code, message): (&str, Option<String>)| {
        Some(Warning { code: code.into(), message: format!("all jobs: {}", message?), phase: String::new(), job: None })
    };
    found.into_iter().filter(|_| together.total.bytes_per_second.is_some()).filter_map(warning).collect()
}

pub fn about(result: &PhaseResult, found: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<Warning> {
    let job = result.job.as_ref().map_or(String::new(), |job| format!(" of job `{job}`"));
    let warning = |(code, message): (&str, Option<String>)| {
        Some(Warning {
            code: code.into(),
            message: format!("phase `{}`{job}: {}", result.name, message?),
            phase: result.name.clone(),
            job: result.job.clone(),
        })
    };
    found.into_iter().filter_map(warning).collect()
}

/// `missing_data` makes a phase inconclusive. `short_files` names the files if too little is missing for that.
fn missing_data(record: &Record) -> (&'static str, Option<String>) {
    let files = &record.schedule.files;
    match files.missing_data() {
        _ if record.schedule.phase.verb != Verb::Read => ("missing_data", None),
        None => ("short_files", files.short_files()),
        message => ("missing_data", message),
    }
}

fn errors(result: &PhaseResult) -> Option<String> {
    let errors = result.errors.as_ref().filter(|errors| errors.count > 0)?;
    let failed = human::counted(errors.count, "operation");
    let lost = human::counted(errors.lost_samples, "sample");
    Some(format!("{failed} failed, and the figures leave out {lost}; for example, {}", errors.first.as_ref()?))
}

fn au_undefined(result: &PhaseResult) -> Option<String> {
    result.min_au.and(result.au_reason.as_ref()).map(|reason| format!("`min_au` was not checked: {reason}"))
}

fn cached(record: &Record, result: &PhaseResult, other_users: OtherUsers) -> Option<String> {
    let phase = &record.schedule.phase;
    match phase.verb {
        _ if record.medium == Medium::Memory => {
            Some("the data is on a file system in memory, so no device was measured".into())
        }
        _ if record.medium == Medium::Store => None,
        // The ranks of a real replica share their host's page cache too.
        Verb::Read
            if phase.replicas.is_some_and(|replicas| replicas <= result.hosts.len() as u64)
                && is_cold(record, other_users) =>
        {
            None
        }
        Verb::Read if !phase.moves_no_bytes => cached_reads(record),
        Verb::Stat | Verb::Read => Some("the kernel's inode cache may have answered".into()),
        Verb::List => cached_listing(record, other_users),
        Verb::Delete | Verb::Mkdir | Verb::Rename => None,
        Verb::Write => (!phase.times_syncs() && phase.io != Io::Direct)
            .then(|| "without `fsync`, writes are timed only as far as the page cache".into()),
    }
}

/// Whether only the run's own reads can have filled the cache that a phase reads.
fn is_cold(record: &Record, other_users: OtherUsers) -> bool {
    let was_evicted = record.eviction == Some(Eviction::Evicted) && record.schedule.phase.cache == Cache::Cold;
    was_evicted || (record.schedule.phase.cache == Cache::Keep && other_users.has_earlier_phase)
}

fn cached_listing(record: &Record, other_users: OtherUsers) -> Option<String> {
    // A local file system keeps its directories' blocks in memory even after their names are dropped.
    let has_cold_names = record.names.is_some_and(|names| names.are_cold()) && record.medium != Medium::Counted;
    let is_cold = has_cold_names && !other_users.has_earlier_phase && record.epochs_run <= 1;
    // A listing before training only delays the first step, and by little unless lookups are slow.
    let is_negligible = other_users.has_later_steps && record.names.is_none_or(|names| names.cold_lookup.is_zero());
    (!is_cold && !is_negligible).then(|| "the kernel's cache of directories may have answered".into())
}

fn cached_reads(record: &Record) -> Option<String> {
    let phase = &record.schedule.phase;
    let share = human::percent(record.cached_share().filter(|share| *share > MAX_CACHED)?);
    let has_replicas = record.schedule.files.as_checkpoint().is_some_and(|(model, _)| model.data_parallel > 1);
    let remedy = match phase.cache {
        _ if matches!(record.medium, Medium::Zfs | Medium::Gpfs) => {
            return Some(format!(
                "this file system has a cache of its own that wlrun cannot empty, and that may have served {share} of the reads; use a dataset of 5 times the hosts' memory"
            ));
        }
        _ if phase.io == Io::Direct => {
            return Some(format!(
                "{share} of the bytes came from no device; the files may have holes, or their file system may compress or cache them"
            ));
        }
        _ if phase.replicas > Some(1) => "replicas on one host share its page cache; give each replica a host",
        Cache::Cold if has_replicas && phase.readers == Some(Readers::All) => {
            "replicas on one host share its page cache; if yours do not, run on more hosts or use `io = direct`"
        }
        Cache::Cold if phase.io == Io::Mmap => {
            "earlier page faults or their read-ahead had fetched those pages; use more data than the hosts have memory"
        }
        Cache::Cold if phase.io == Io::Mpiio => "ranks read the same pages; use more data than the hosts have memory",
        _ if phase.tier.is_some() => "that includes the tier's own file; try `io = direct`",
        Cache::Cold if record.concurrent_activity == ConcurrentActivity::Jobs => {
            "jobs read the same bytes; try `io = direct`"
        }
        Cache::Cold => "ranks or draws read the same pages, or files have holes; try `io = direct`",
        _ => "try `cache = cold`",
    };
    Some(format!("the page cache served {share} of the reads, not the storage; {remedy}"))
}

fn client_bound(
    result: &PhaseResult,
    thread_layout: &ThreadLayout,
    concurrent_activity: ConcurrentActivity,
) -> Option<String> {
    // The trainers do not read, and the service's result has the load on its workers.
    if result.service.as_ref().is_some_and(|service| service.over_mpi) {
        return starved(result);
    }
    let has_dedicated_threads = (concurrent_activity == ConcurrentActivity::Alone || result.turns.is_some())
        && result.store.is_none()
        && !matches!(thread_layout.method, Method::Async { .. });
    let threads = if has_dedicated_threads { thread_layout.threads() } else { u64::MAX };
    let of_host = |host: &HostResult| {
        let busy = is_busy(host.cpu_seconds, result.seconds, threads.min(host.cores as u64), result.au)?;
        Some(if result.hosts.len() > 1 { format!("on host {} ({}), {busy}", host.host, host.name) } else { busy })
    };
    result
        .hosts
        .iter()
        .find_map(of_host)
        .filter(|_| concurrent_activity != ConcurrentActivity::Jobs)
        .or_else(|| starved(result))
}

fn starved(result: &PhaseResult) -> Option<String> {
    let share = result.cpu_wait_share.filter(|share| *share >= MAX_CPU_WAIT_SHARE)?;
    (result.seconds >= 0.05 && result.au.is_none_or(|au| au < FULL_AU)).then(|| {
        format!(
            "wlrun waited for a CPU for {} of the time, behind other work or a cgroup's quota, so the storage may be faster than this",
            human::percent(share)
        )
    })
}

fn is_busy(cpu_seconds: f64, seconds: f64, cores: u64, au: Option<f64>) -> Option<String> {
    let busy = cpu_seconds / (seconds * cores as f64);
    // In a shorter run, starting and stopping take most of the CPU time.
    (busy >= BUSY_CPU && seconds >= 0.01 && au.is_none_or(|au| au < FULL_AU)).then(|| {
        let busy = human::percent(busy.min(1.0));
        format!(
            "wlrun kept the {} that it could use {busy} busy, so the storage may be faster than this",
            human::counted(cores, "core")
        )
    })
}

fn service_in_process(result: &PhaseResult) -> Option<String> {
    let service = result.service.as_ref().filter(|service| !service.over_mpi)?;
    Some(format!(
        "the workers of `{}` are threads of this process, so they share its cores and no batch crossed a network; `mpirun -np {}` gives each a process",
        service.name,
        service.workers + 1
    ))
}

fn shared_gpu(result: &PhaseResult) -> Option<String> {
    let gpus: BTreeSet<_> =
        result.gpus.iter().map(|gpu| (&gpu.machine, gpu.pci_bus_id.as_ref().ok_or(gpu.ordinal))).collect();
    (gpus.len() < result.gpus.len()).then(|| {
        let gpus = human::counted(gpus.len() as u64, "GPU");
        format!("its {} ranks share {gpus}, and so share links to them", result.gpus.len())
    })
}

fn one_call_at_a_time(mpiio: &MpiIo, result: &PhaseResult) -> Option<String> {
    let declared = result.concurrency.as_ref()?.declared;
    let hosts = result.hosts.len() as u64;
    (mpiio.is_serial() && declared > hosts).then(|| {
        format!(
            "a process makes these MPI-IO calls one at a time, so at most {} of the {} declared requests were in flight, and latency includes the wait for the others; start a process for each rank, with `workers = 1` and `depth = 1`",
            human::count(hosts),
            human::count(declared)
        )
    })
}

fn hint_not_taken(mpiio: &MpiIo) -> Option<String> {
    // The hints that wlrun adds by itself are only for ROMIO, and are not reported.
    let asked = mpiio.untaken_hints().iter().filter(|(key, _)| !key.starts_with("romio_") && *key != "cb_config_list");
    let found: Vec<String> = asked
        .map(|(key, taken)| taken.as_ref().map_or(format!("no `{key}`"), |taken| format!("`{key}` = {taken}")))
        .collect();
    (!found.is_empty()).then(|| {
        format!("the MPI library did not take all arguments of `mpiio`: it has {}", human::series(found, "and"))
    })
}

fn writes_gathered(record: &Record, result: &PhaseResult) -> Option<String> {
    let uploads = result.store.as_ref().filter(|_| record.schedule.phase.uploads())?.uploads;
    (uploads < result.requests).then(|| {
        let writes = human::counted(result.requests, "write");
        let uploads = human::counted(uploads, "upload");
        format!("its {writes} reached the store as {uploads}, whose latency is the one that counts")
    })
}

fn writes_unsent(record: &Record) -> Option<String> {
    (!record.total.unsent.is_zero()).then(|| {
        let unsent = human::bytes(record.total.unsent.as_f64());
        format!("its `duration` ended uploads before {unsent} of them were sent; the figures leave those bytes out")
    })
}

fn eviction_unverified(record: &Record) -> Option<String> {
    let is_read = record.schedule.phase.verb == Verb::Read;
    (is_read && record.medium == Medium::Fuse && record.eviction == Some(Eviction::Unverified)).then(|| {
        "the program behind this FUSE mount may have a cache of its own, which wlrun can neither empty nor see".into()
    })
}

fn warm_names(record: &Record, result: &PhaseResult) -> Option<String> {
    let names = result.cache.as_ref()?.names.as_ref()?;
    let share_saved = names.saved_seconds / (names.saved_seconds + record.total.io_time.seconds());
    (share_saved > MAX_CACHED).then(|| {
        let state = names.cached_share.map_or("may have had the".into(), |share| format!("had {} of the", human::percent(share)));
        format!(
            "the kernel {state} files' names cached, which spares a lookup of {} for each; as root, wlrun can drop them",
            human::seconds(names.lookup_seconds)
        )
    })
}

fn eviction_failed(record: &Record) -> Option<String> {
    (record.eviction == Some(Eviction::Failed) && record.medium != Medium::Memory)
        .then(|| "files stayed in the page cache; another process may have them mapped".into())
}

fn limited_concurrency(result: &PhaseResult, thread_layout: &ThreadLayout) -> Option<String> {
    // This is the first host's concurrency. The other hosts are assumed to be alike.
    let declared = result.concurrency.as_ref().map(|_| thread_layout.workers * thread_layout.depth)?;
    let remedy = if thread_layout.file_slots < thread_layout.workers {
        "raise `ulimit -n`"
    } else {
        "`--engine uring` needs no thread for each"
    };
    (thread_layout.concurrency < declared).then(|| {
        format!(
            "at most {} of the {} declared requests could be in flight; {remedy}",
            human::count(thread_layout.concurrency),
            human::count(declared)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_limit_when_its_threads_are_busy_and_accelerators_wait() {
        let one_thread =
            ThreadLayout { method: Method::Mmap, event_loops: 1, workers: 1, depth: 1, file_slots: 1, concurrency: 1 };
        let is_bound = |cpu_seconds, au| {
            client_bound(
                &PhaseResult {
                    seconds: 10.0,
                    hosts: vec![HostResult { cores: 2, cpu_seconds, ..HostResult::default() }],
                    au,
                    ..PhaseResult::default()
                },
                &one_thread,
                ConcurrentActivity::Alone,
            )
            .is_some()
        };
        assert_eq!(
            [is_bound(9.0, None), is_bound(9.0, Some(0.5)), is_bound(9.0, Some(1.0)), is_bound(5.0, None)],
            [true, true, false, false]
        );
    }
}
