//! Makes up events that have the totals of a record of counters.
//!
//! The events have the record's bytes, requests, opens, commonest sizes, share of consecutive requests, and first and last
//! times. All else is spread evenly.

use std::ops::Range;

use super::records::{Counters, Traffic};
use crate::base::random::{Key, Permutation};
use crate::base::units::Nanos;
use crate::recording::{Action, FileId, OpenMode, Transfer};

/// Takes the events of one log.
pub trait Sink {
    /// It returns `None` once the recording is full.
    fn add(&mut self, rank: u32, span: Range<Nanos>, action: Action) -> Option<()>;
}

/// The part of `total` that goes to one of `parts` parts. The parts differ by at most 1.
pub fn share(total: u64, part: u64, parts: u64) -> u64 {
    total / parts + u64::from(part < total % parts)
}

fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1))).try_into().unwrap_or(u64::MAX)
}

pub fn open_mode(reads: bool, writes: bool) -> OpenMode {
    OpenMode { reads: reads || !writes, writes, creates: writes, ..OpenMode::default() }
}

/// Requests of one size.
#[derive(Clone, Copy)]
struct Class {
    size: u64,
    count: u64,
}

/// The sizes of all requests, with the largest first. The requests that have no known size share the remaining bytes.
fn classes(traffic: &Traffic) -> Vec<Class> {
    let mut classes = Vec::new();
    let mut requests = traffic.requests.max(traffic.bytes.min(1));
    let mut bytes = traffic.bytes;
    for &(size, count) in &traffic.sizes {
        let mut count = count.min(requests).min(bytes.checked_div(size).unwrap_or(u64::MAX));
        if count > 0 && count == requests && count * size < bytes {
            count -= 1;
        }
        requests -= count;
        bytes -= count * size;
        classes.push(Class { size, count });
    }
    if let Some(size) = bytes.checked_div(requests) {
        classes.push(Class { size: size + 1, count: bytes % requests });
        classes.push(Class { size, count: requests - bytes % requests });
    }
    classes.retain(|class| class.count > 0);
    classes.sort_by_key(|class| std::cmp::Reverse(class.size));
    classes
}

/// One record, to be spread over its ranks.
pub struct Spread<'a> {
    pub counters: &'a Counters,
    pub file: FileId,
    pub ranks: Range<u32>,
    /// The most runs of consecutive requests that the reads, or the writes, may become.
    pub max_runs: u64,
}

impl Spread<'_> {
    pub fn add_to(&self, sink: &mut impl Sink) -> Option<()> {
        let counters = self.counters;
        let mut sides = vec![(&counters.writes, true), (&counters.reads, false)];
        sides.retain(|(traffic, _)| traffic.requests > 0);
        sides.sort_by_key(|(traffic, _)| traffic.span.start);
        let ranks = self.ranks.len() as u64;
        let opens = counters.opens;
        match sides[..] {
            [] => self.add_bare_opens(sink),
            [(traffic, is_write)] => self.add_side(sink, traffic, is_write, opens, opens),
            // Each rank opened the file once for both.
            [first, second] if opens < 2 * ranks => {
                self.add_side(sink, first.0, first.1, opens, 0)?;
                self.add_side(sink, second.0, second.1, 0, opens)
            }
            [first, second, ..] => {
                let early = opens / ranks / 2 * ranks;
                self.add_side(sink, first.0, first.1, early, early)?;
                self.add_side(sink, second.0, second.1, opens - early, opens - early)
            }
        }
    }

    fn rank(&self, turn: u64) -> u32 {
        self.ranks.start + (turn % self.ranks.len() as u64) as u32
    }

    fn add_bare_opens(&self, sink: &mut impl Sink) -> Option<()> {
        let Counters { opens, first_open, last_close, .. } = *self.counters;
        let file = self.file;
        for turn in 0..opens {
            let time =
                first_open.saturating_add(Nanos(scale(last_close.saturating_sub(first_open).get(), turn, opens)));
            sink.add(self.rank(turn), time..time, Action::Open { file, mode: open_mode(true, false) })?;
            sink.add(self.rank(turn), time..time, Action::Close { file })?;
        }
        Some(())
    }

    /// Deals the requests out to visits, each of which is one rank's time from an open to a close.
    fn add_side(&self, sink: &mut impl Sink, traffic: &Traffic, is_write: bool, opens: u64, closes: u64) -> Option<()> {
        let file = self.file;
        let ranks = self.ranks.len() as u64;
        let visits = opens.max(ranks.min(traffic.requests));
        let rounds = visits.div_ceil(ranks);
        let span = traffic.span.end.saturating_sub(traffic.span.start).get();
        let width = if rounds == 1 { span } else { (traffic.busy.get() / visits).min(span / rounds) };
        let classes = classes(traffic);
        let mut offsets = Offsets::new(traffic, visits, self.max_runs, self.counters.id);
        let mode = open_mode(!is_write || closes == 0, is_write || closes == 0);
        let Counters { first_open, last_close, .. } = *self.counters;
        let other = if is_write { &self.counters.reads } else { &self.counters.writes };
        let is_earliest = other.requests == 0 || traffic.span.start <= other.span.start;
        let is_latest = other.requests == 0 || traffic.span.start >= other.span.start;
        let syncs = if is_write { self.counters.syncs } else { 0 };
        for visit in 0..visits {
            let rank = self.rank(visit);
            let start = traffic.span.start.saturating_add(Nanos(scale(span - width, visit / ranks, rounds - 1)));
            let end = start.saturating_add(Nanos(width));
            if visit < opens {
                let is_first = visit < ranks && is_earliest && !first_open.is_zero();
                let time = if is_first { start.min(first_open) } else { start };
                sink.add(rank, time..time, Action::Open { file, mode })?;
            }
            let requests: u64 = classes.iter().map(|class| share(class.count, visit, visits)).sum();
            let time_of = |request: u64| start.saturating_add(Nanos(scale(width, request, requests)));
            let mut done = 0;
            for class in &classes {
                let mut left = share(class.count, visit, visits);
                while left > 0 {
                    let (offset, count) = offsets.next_run(class.size, left);
                    let request_size = class.size.try_into().unwrap_or(u32::MAX);
                    let transfer =
                        Transfer { file, offset, bytes: count * class.size, request_size, requests: count as u32 };
                    let busy = Nanos(scale(traffic.busy.get(), count, traffic.requests));
                    let run = time_of(done)..time_of(done).saturating_add(busy).min(time_of(done + count));
                    sink.add(rank, run, if is_write { Action::Write(transfer) } else { Action::Read(transfer) })?;
                    done += count;
                    left -= count;
                }
            }
            for _ in 0..share(syncs, visit, visits) {
                sink.add(rank, end..end, Action::Sync { file })?;
            }
            if visit < closes {
                let time = if visit + ranks >= visits && is_latest { end.max(last_close) } else { end };
                sink.add(rank, time..time, Action::Close { file })?;
            }
        }
        Some(())
    }
}

/// Places runs of consecutive requests in a file.
struct Offsets {
    extent: u64,
    /// The requests in a run. It is `None` if the file is read or written from end to end.
    run: Option<u64>,
    runs: u64,
    is_forward: bool,
    salt: u64,
    placed: u64,
    position: u64,
}

impl Offsets {
    fn new(traffic: &Traffic, visits: u64, max_runs: u64, salt: u64) -> Self {
        let jumps = traffic.requests.saturating_sub(traffic.consecutive);
        // Darshan takes neither the first request of a pass, nor a read at the file's end, for consecutive.
        let passes = visits.max(traffic.bytes / traffic.extent.max(1));
        let is_scattered = jumps > passes.saturating_mul(3);
        let runs = jumps.min(max_runs).max(1);
        let run = (traffic.requests.saturating_add(runs / 2) / runs).max(1);
        Self {
            extent: traffic.extent,
            run: is_scattered.then_some(run),
            runs: traffic.requests.div_ceil(run),
            is_forward: traffic.requests.saturating_sub(traffic.forward) <= passes.saturating_mul(2).max(jumps / 10),
            salt,
            placed: 0,
            position: 0,
        }
    }

    /// The offset and the length of the next run, of at most `left` requests.
    fn next_run(&mut self, size: u64, left: u64) -> (u64, u64) {
        let left = left.min(u32::MAX.into());
        if size == 0 {
            return (self.extent, left);
        }
        let fitting = (self.extent / size).max(1);
        let Some(run) = self.run else {
            if self.position.saturating_add(size) > self.extent {
                self.position = 0;
            }
            let offset = self.position;
            let count = left.min(((self.extent - offset) / size).max(1));
            self.position += count * size;
            return (offset, count);
        };
        let run = run.min(fitting);
        let cells = fitting / run;
        let cell = if self.is_forward {
            scale(self.placed, cells.max(self.runs), self.runs) % cells
        } else {
            Permutation::new(Key::new(self.salt, "offsets").child(self.placed / cells), cells).get(self.placed % cells)
        };
        self.placed += 1;
        (cell * run * size, left.min(run))
    }
}
