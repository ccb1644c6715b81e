//! Checks that this host can hold the files that `open = keep` and `open = at_start` keep open.

use super::service;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::{host, human};
use crate::cluster::Comm;
use crate::lang::spec::{Io, Scheme};
use crate::plan::{PlannedJob, PlannedPhase};

/// The descriptors that are left for eviction, results and directories.
const RESERVED_DESCRIPTORS: f64 = 32.0;
/// A thread's stack, its guard page and its buffers are mappings too.
const MAPPINGS_PER_WORKER: f64 = 8.0;
/// The mappings that are left for the allocator and for libraries.
const RESERVED_MAPPINGS: f64 = 1024.0;

/// What a phase needs of one limit: the files that it keeps, and what its workers need besides.
type Need<'a> = &'a dyn Fn(&PlannedPhase, f64, f64) -> (f64, f64);

pub fn check(jobs: &[PlannedJob], comm: &Comm) -> Result<(), Diagnostic> {
    if !jobs.iter().flat_map(|job| job.phases()).any(|planned| planned.phase().open.keeps_files()) {
        return Ok(());
    }
    // Each worker has a current file, and each core may have a ring and its eventfd.
    let descriptors: Need = &|planned, kept, workers| {
        let needs_descriptors = !planned.phase().remote.is_some_and(Scheme::is_object_store);
        (if needs_descriptors { kept } else { 0.0 }, workers + 2.0 * workers.min(host::cores() as f64))
    };
    let spare = host::spare_descriptors() as f64 - RESERVED_DESCRIPTORS;
    check_limit(jobs, comm, descriptors, spare, ("open", "the hard limit on open files (`ulimit -Hn`)"))?;
    let mappings: Need = &|planned, kept, workers| {
        (if planned.phase().io == Io::Mmap { kept } else { 0.0 }, workers * MAPPINGS_PER_WORKER)
    };
    let spare = host::spare_mappings().map_or(f64::MAX, |spare| spare as f64 - RESERVED_MAPPINGS);
    check_limit(jobs, comm, mappings, spare, ("mapped", "`vm.max_map_count`"))
}

/// The phases of a tree run together, and so do jobs.
fn check_limit(
    jobs: &[PlannedJob],
    comm: &Comm,
    need: Need,
    spare: f64,
    (state, limit): (&str, &str),
) -> Result<(), Diagnostic> {
    let mut concurrent = Vec::new();
    for job in jobs {
        let need_of = |planned: &PlannedPhase| {
            let (local, all) = service::readers(&planned.schedule, comm);
            let ranks = local as f64;
            let kept = planned.schedule.max_kept_objects(planned.summary) * ranks / all as f64;
            need(planned, kept.ceil(), ranks * planned.phase().workers as f64)
        };
        let trees =
            job.trees.iter().map(|tree| Vec::from_iter(tree.iter().map(|planned| (job, planned, need_of(planned)))));
        let kept_by = |tree: &Vec<(_, _, (f64, f64))>| tree.iter().map(|(.., (kept, _))| kept).sum::<f64>() as u64;
        concurrent.extend(trees.max_by_key(kept_by).unwrap_or_default());
    }
    let kept: f64 = concurrent.iter().map(|(.., (kept, _))| kept).sum();
    let room = (spare - concurrent.iter().map(|(.., (_, besides))| besides).sum::<f64>()).max(0.0);
    let largest = concurrent.iter().max_by_key(|(.., (kept, _))| *kept as u64);
    let Some((job, planned, _)) = largest.filter(|_| kept > room) else { return Ok(()) };
    let name = &planned.phase().name;
    let others = if concurrent.len() > 1 { ", with those that run beside it," } else { "" };
    let message = format!(
        "phase `{name}`{others} would keep up to {} {state} on this host, but {limit} leaves room for {}",
        human::counted(kept as u64, "file"),
        human::count(room as u64)
    );
    Err(Diagnostic::new(Code::Limit, message)
        .at(job.spec.phase_node(name).place_of("open"), "this keeps them")
        .help("raise that limit, run fewer ranks on each host, or use `open = keep(N)`"))
}
