//! Reasons to doubt that a phase's figures describe the storage.

use super::record::{Company, Record};
use crate::catalog::Eviction;
use crate::engine::Staffing;
use crate::result::{PhaseResult, Warning};
use crate::spec::{Cache, Io, Verb};
use crate::storage::cache::Medium;
use crate::{host, human};

/// More than this share of the data from memory changes a figure by more than its noise.
const MOST_CACHED: f64 = 0.1;
const BUSY_CPU: f64 = 0.85;
/// With accelerators this busy, nothing limited the run.
const FULL_AU: f64 = 0.99;

pub fn find(record: &Record, result: &PhaseResult, staffing: &Staffing) -> Vec<Warning> {
    let found = [
        ("cached", cached(record)),
        ("client_bound", client_bound(result, staffing, record.company)),
        ("eviction_failed", eviction_failed(record)),
        ("limited_concurrency", limited_concurrency(result, staffing)),
        (
            "au_undefined",
            result.min_au.and(result.au_reason).map(|reason| format!("`min_au` was not checked: {reason}")),
        ),
        (
            "partial_dataset",
            record
                .schedule
                .written
                .as_ref()
                .map(|_| "it saw only what a capped write had left, which is less than the plan shows".into()),
        ),
    ];
    let warning = |(code, message): (&str, Option<String>)| {
        Some(Warning {
            code: code.into(),
            message: format!("phase `{}`: {}", result.name, message?),
            phase: result.name.clone(),
        })
    };
    found.into_iter().filter_map(warning).collect()
}

fn cached(record: &Record) -> Option<String> {
    let (phase, share) = (&record.schedule.phase, record.cached_bytes as f64 / record.read_bytes.max(1) as f64);
    match phase.verb {
        _ if record.medium == Medium::Memory => {
            Some("the data is on a file system in memory, so no device was measured".into())
        }
        Verb::Stat => Some("the kernel's inode cache may have answered, which only root can empty".into()),
        Verb::Delete => None,
        Verb::Write => (!phase.fsync && phase.io != Io::Direct)
            .then(|| "without `fsync`, writes are timed only as far as the page cache".into()),
        Verb::Read => (share > MOST_CACHED).then(|| {
            let remedy = if phase.cache == Cache::Cold {
                "ranks or draws read the same bytes; try `io = direct`"
            } else {
                "try `cache = cold`"
            };
            format!("the page cache served {} of the bytes, not the storage; {remedy}", human::percent(share))
        }),
    }
}

fn client_bound(result: &PhaseResult, staffing: &Staffing, company: Company) -> Option<String> {
    let cores = if company == Company::Alone { staffing.threads() } else { u64::MAX }.min(host::cores() as u64);
    let busy = result.cpu_seconds / (result.seconds * cores as f64);
    // In a shorter run, starting and stopping take most of the CPU time.
    (busy >= BUSY_CPU && result.seconds >= 0.01 && result.au.is_none_or(|au| au < FULL_AU)).then(|| {
        let busy = human::percent(busy.min(1.0));
        format!(
            "wlrun kept the {} that it could use {busy} busy, so the storage may be faster than this",
            human::counted(cores, "core")
        )
    })
}

fn eviction_failed(record: &Record) -> Option<String> {
    (record.eviction == Some(Eviction::Failed) && record.medium != Medium::Memory)
        .then(|| "files stayed in the page cache; another process may have them mapped".into())
}

fn limited_concurrency(result: &PhaseResult, staffing: &Staffing) -> Option<String> {
    let declared = result.concurrency.as_ref()?.declared;
    let remedy = if staffing.file_slots < staffing.workers {
        "raise `ulimit -n`"
    } else {
        "`--engine uring` needs no thread for each"
    };
    (staffing.concurrency < declared).then(|| {
        format!(
            "at most {} of the {} declared requests could be in flight; {remedy}",
            human::count(staffing.concurrency),
            human::count(declared)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Method;

    #[test]
    fn the_client_is_the_limit_when_its_threads_are_busy_and_accelerators_wait() {
        let one_thread = Staffing { method: Method::Mmap, lanes: 1, workers: 1, file_slots: 1, concurrency: 1 };
        let is_bound = |cpu_seconds, au| {
            client_bound(
                &PhaseResult { seconds: 10.0, cpu_seconds, au, ..PhaseResult::default() },
                &one_thread,
                Company::Alone,
            )
            .is_some()
        };
        assert_eq!(
            [is_bound(9.0, None), is_bound(9.0, Some(0.5)), is_bound(9.0, Some(1.0)), is_bound(5.0, None)],
            [true, true, false, false]
        );
    }
}
