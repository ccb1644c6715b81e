//! The threads that a library uses to read a file for the thread that opened it.

use std::collections::HashSet;

use super::activity::{Activity, bytes_loaded};
use super::spans::merged;
use super::{Found, Step};
use crate::recording::{Action, Event, FileId, ThreadId};

/// The `threads` that open no data, and mostly read the files of `loops` while one of these waits for its data.
pub fn of_loops(activity: &Activity, loops: &[Found], threads: &[ThreadId]) -> Vec<ThreadId> {
    let opened_by = |thread: ThreadId| {
        let opens = activity.of(thread).accesses.iter().filter(|event| matches!(event.action, Action::Open { .. }));
        opens.filter_map(|open| open.action.file())
    };
    let consumers: HashSet<ThreadId> = loops.iter().map(|one| one.training.consumer).collect();
    let files: HashSet<FileId> = consumers.iter().flat_map(|&consumer| opened_by(consumer)).collect();
    let loading = merged(loops.iter().flat_map(|one| &one.training.steps).map(Step::loading).collect());
    let is_for_loop = |read: &&&Event| {
        let next = loading.get(loading.partition_point(|span| span.end <= read.start));
        let is_awaited = next.is_some_and(|span| span.contains(&read.start));
        is_awaited && read.action.file().is_some_and(|file| files.contains(&file))
    };
    let helps = |&thread: &ThreadId| {
        let timeline = activity.of(thread);
        let for_loops = timeline.accesses.iter().filter(|event| bytes_loaded(event) > 0).filter(is_for_loop).count();
        !consumers.contains(&thread) && opened_by(thread).next().is_none() && for_loops as u64 * 2 > timeline.reads
    };
    threads.iter().copied().filter(helps).collect()
}
