//! Reads the output of strace: one file, the files of `-ff`, or one of those for each rank.

mod line;
mod syscalls;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use line::{Body, Line, Stamp, Syscall};

use super::calls::{Call, Calls, Kind, Names};
use super::replay::{Gaps, replay};
use super::{blind_spots, input};
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::recording::{BlindSpot, Builder, Ending, Recording, Times, Tool};

const DAY: Nanos = Nanos(86_400_000_000_000);
/// Stands for the first process, whose id strace does not print while that process is alone.
const FIRST_PROCESS: u32 = 0;

/// Whether `head`, the start of a file, is strace's.
pub fn is_start(head: &str) -> bool {
    let mut lines = head.lines().map(input::trim).filter(|line| !line.is_empty() && !line.starts_with("strace: "));
    lines.next().and_then(Line::parse).is_some_and(|line| match line.body {
        Body::Call(text) => Syscall::parse(text).is_some() || text.starts_with("execve(\""),
        Body::Remark => head.contains("--- SIG"),
        Body::Unfinished(_) | Body::Resumed(_) | Body::Exit => true,
    })
}

/// `-ff` names each file `NAME.TID`, and leaves the id out of its lines.
fn thread_file(path: &Path) -> Option<(PathBuf, u32)> {
    let plain = if path.extension()? == "gz" { path.with_extension("") } else { path.into() };
    let tid = plain.extension()?.to_str()?.parse().ok()?;
    let head = input::head(path).ok()?;
    let has_ids = String::from_utf8_lossy(&head).lines().filter_map(Line::parse).any(|line| line.tid.is_some());
    (!has_ids).then(|| (plain.with_extension(""), tid))
}

pub fn read(paths: &[PathBuf]) -> Result<Recording, Diagnostic> {
    let mut runs: BTreeMap<PathBuf, Vec<(&Path, Option<u32>)>> = BTreeMap::new();
    for path in paths {
        let (name, tid) = thread_file(path).map_or((path.clone(), None), |(name, tid)| (name, Some(tid)));
        runs.entry(name).or_default().push((path, tid));
    }
    let mut runs: Vec<_> = runs.into_values().collect();
    runs.sort_by_key(|files| super::natural_order(files[0].0));

    let mut builder = Builder::new(Tool::Strace);
    let mut gaps = Gaps::default();
    for (index, files) in (0..).zip(&runs) {
        let mut run = Run { has_file_per_thread: files.len() > 1, ..Run::default() };
        for &(path, tid) in files {
            let blind_spots = run.read(path, tid)?;
            builder.recording.coverage.blind_spots.extend(blind_spots);
        }
        let times = run.times();
        if index > 0 && times != builder.recording.times {
            let why = "strace wrote it with other options for times than the folder's other files";
            return Err(input::damaged(files[0].0, "line 1", why));
        }
        builder.recording.times = times;
        let (calls, is_full) = std::mem::take(&mut run.calls).sorted();
        if is_full {
            builder.recording.coverage.ending = Ending::Full;
        }
        let calls = run.arrange(calls);
        replay(&mut builder, &mut gaps, &run.names, &calls, 0, (runs.len() > 1).then_some(index));
    }
    Ok(blind_spots::finish(builder, &gaps))
}

/// Where and when a call started.
#[derive(Clone, Copy)]
struct Start {
    line: u64,
    time: Nanos,
}

/// The calls that one strace command wrote.
#[derive(Default)]
struct Run {
    has_file_per_thread: bool,
    names: Names,
    calls: Calls,
    /// The lines of all files so far.
    lines: u64,
    time: Nanos,
    lacks_times: bool,
    has_durations: bool,
    unfinished: HashMap<u32, (Start, String)>,
    /// The id of [`FIRST_PROCESS`], once a line has shown it.
    first_tid: Option<u32>,
    kinds: Vec<Kind>,
}

impl Run {
    fn read(&mut self, path: &Path, tid: Option<u32>) -> Result<Vec<BlindSpot>, Diagnostic> {
        // Without `-o`, the job's own output is mixed with the trace.
        let mut is_strict = self.has_file_per_thread;
        let mut foreign_lines = 0u64;
        let mut first_foreign_line = None;
        let mut interrupted = String::new();
        let cut_off = input::for_each_line(path, |number, text| {
            // strace reports a new process in the middle of the line that it is writing.
            if let Some((start, _)) = text.rsplit_once("strace: Process ").filter(|_| text.ends_with(" attached")) {
                if interrupted.is_empty() {
                    interrupted = start.into();
                }
                return Ok(());
            }
            let joined = std::mem::take(&mut interrupted) + text;
            let line = Line::parse(&joined);
            is_strict |= number == 1 && line.as_ref().is_some_and(|line| line.has_id_column);
            if line.and_then(|line| self.take(line, tid)).is_some() || is_summary(text) {
                return Ok(());
            }
            if is_strict {
                return Err("this is no line of strace's".into());
            }
            foreign_lines += 1;
            first_foreign_line.get_or_insert(number);
            Ok(())
        })?;
        let left_out = first_foreign_line.map(|first| BlindSpot::Truncated {
            reason: format!("lines that are cut off or hold the job's own output were left out: {foreign_lines}, from line {first} on"),
        });
        Ok(cut_off.into_iter().chain(left_out).collect())
    }

    fn advance_clock(&mut self, stamp: Stamp) {
        match stamp {
            Stamp::SinceEpoch(time) => self.time = time,
            Stamp::TimeOfDay(time) => {
                // Takes the day that puts the line nearest to the line before it. The first line is on day 1.
                let latest = self.time.max(DAY).saturating_add(if self.time.is_zero() { time } else { DAY / 2 });
                self.time = time.saturating_add(DAY.saturating_mul(latest.saturating_sub(time).get() / DAY.get()));
            }
            // The gap is from the last line in any of the files, so the files of `-ff` cannot be aligned.
            Stamp::SinceLastLine(gap) if !self.has_file_per_thread => self.time = self.time.saturating_add(gap),
            Stamp::SinceLastLine(_) | Stamp::Missing => self.lacks_times = true,
        }
    }

    fn take(&mut self, line: Line, file_tid: Option<u32>) -> Option<()> {
        if line.body != Body::Remark || line.stamp != Stamp::Missing {
            self.advance_clock(line.stamp);
        }
        self.lines += 1;
        let here = Start { line: self.lines, time: self.time };
        let tid = line.tid.or(file_tid).or(self.first_tid).unwrap_or(FIRST_PROCESS);
        match line.body {
            Body::Call(text) => self.take_call(tid, here, text)?,
            Body::Unfinished(text) => _ = self.unfinished.insert(tid, (here, text.into())),
            Body::Resumed(rest) => {
                let mut started = self.unfinished.remove(&tid);
                if started.is_none() && line.tid.is_some() {
                    started = self.unfinished.remove(&FIRST_PROCESS);
                    self.first_tid = self.first_tid.or(started.as_ref().and(line.tid));
                } else if started.is_none() && self.unfinished.len() == 1 {
                    // Only one thread is left, so strace no longer prints its id.
                    let (tid, (start, text)) = self.unfinished.drain().next()?;
                    return self.take_call(tid, start, &(text + rest));
                }
                // A trace that starts in the middle of a job lacks the starts of some calls.
                let Some((start, text)) = started else { return Some(()) };
                self.take_call(tid, start, &(text + rest))?;
            }
            Body::Exit => self.push(tid, here, Nanos::ZERO, Kind::Exit),
            Body::Remark => {}
        }
        Some(())
    }

    fn take_call(&mut self, tid: u32, start: Start, text: &str) -> Option<()> {
        let call = Syscall::parse(text)?;
        self.has_durations |= call.duration.is_some();
        if !self.calls.wants(self.order(start, Nanos::ZERO, false)) {
            return Some(());
        }
        self.kinds.clear();
        syscalls::translate(&call, &mut self.names, &mut self.kinds)?;
        for index in 0..self.kinds.len() {
            self.push(tid, start, call.duration.unwrap_or(Nanos::ZERO), self.kinds[index]);
        }
        Some(())
    }

    /// The lines of one file are in order. Several files have only their times in common.
    fn order(&self, start: Start, duration: Nanos, is_at_end: bool) -> u64 {
        match (self.has_file_per_thread && !self.lacks_times, is_at_end) {
            (true, true) => start.time.saturating_add(duration).get(),
            (true, false) => start.time.get(),
            (false, true) => self.lines,
            (false, false) => start.line,
        }
    }

    fn push(&mut self, tid: u32, start: Start, duration: Nanos, kind: Kind) {
        let order = self.order(start, duration, kind.makes_descriptor());
        self.calls.push(Call { order, start: start.time, duration, pid: None, tid, kind });
    }

    fn times(&self) -> Times {
        match (self.lacks_times, self.has_durations) {
            (true, _) => Times::OrderOnly,
            (false, false) => Times::StartsOnly,
            (false, true) => Times::Measured,
        }
    }

    /// Gives the first process its id, and calls without times their places.
    fn arrange(&self, mut calls: Vec<Call>) -> Vec<Call> {
        let child = |call: &Call| if let Kind::Fork { child, .. } = call.kind { Some(child) } else { None };
        let children: HashSet<u32> = calls.iter().filter_map(child).collect();
        let is_first = |tid: &u32| *tid != FIRST_PROCESS && !children.contains(tid);
        // If the trace lacks the forks, any id may be a child's.
        let unforked = calls.iter().map(|call| call.tid).find(is_first).filter(|_| !children.is_empty());
        if let Some(first_tid) = self.first_tid.or(unforked) {
            calls.iter_mut().filter(|call| call.tid == FIRST_PROCESS).for_each(|call| call.tid = first_tid);
        }
        if self.lacks_times {
            if self.has_file_per_thread {
                calls = children_at_their_forks(&calls, &children);
            }
            for (place, call) in (0..).zip(&mut calls) {
                call.start = Nanos(place);
                call.duration = Nanos::ZERO;
            }
        }
        calls
    }
}

/// Puts all calls of each child right after its fork, so that the child inherits the right descriptors.
fn children_at_their_forks(calls: &[Call], children: &HashSet<u32>) -> Vec<Call> {
    let files = calls.chunk_by(|call, next| call.tid == next.tid);
    let (forked, mut stack): (Vec<_>, Vec<_>) = files.rev().partition(|file| children.contains(&file[0].tid));
    let mut forked: BTreeMap<u32, &[Call]> = forked.into_iter().map(|file| (file[0].tid, file)).collect();
    let mut arranged = Vec::with_capacity(calls.len());
    while let Some(file) = stack.pop().or_else(|| Some(forked.pop_first()?.1)) {
        let Some((call, rest)) = file.split_first() else { continue };
        arranged.push(*call);
        stack.push(rest);
        if let Kind::Fork { child, .. } = call.kind {
            stack.extend(forked.remove(&child));
        }
    }
    arranged
}

/// Whether the line belongs to the table that `-C` adds.
fn is_summary(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().take(7).collect();
    let is_row = matches!(words.len(), 5 | 6) && words[..4].iter().all(|word| word.parse::<f64>().is_ok());
    is_row || text.starts_with("% time ") || text.starts_with("------ ")
}
