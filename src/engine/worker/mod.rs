//! A worker takes its rank's units one at a time, and turns each into requests.
//!
//! A worker never blocks. Every step either makes progress or returns [`Stop`], and a stopped step is tried again after
//! the next event. So each step must be safe to repeat.

mod count;
mod file;
mod names;
mod requests;

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::port::LoopResources;
use super::rank::{Address, Rank};
use super::run::{Cut, Run};
use super::stats::{Counters, Distributions};
use crate::base::diagnostic::Diagnostic;
use crate::dataset::{self, Faults};
use crate::format::{Encoder, Extent, Part, Progress};
use crate::lang::spec::{Open, Phase, Verb};
use crate::plan::{Measure, Piece};
use crate::storage::cache;
use file::{Control, FileState};
use requests::{InFlight, Processing};

/// With a blocking backend, a worker would never stop by itself. So it yields after `STEPS_PER_TURN` steps, or after a
/// step longer than `SLOW_STEP` nanoseconds. The event loop then sees to other workers, the deadline and failures.
const STEPS_PER_TURN: usize = 32;
const SLOW_STEP: u64 = 20_000;
/// The most blocks, and the most nanoseconds, that the fast path may take in one step.
const FAST_PATH_LIMITS: (usize, u64) = (256, 200_000);

/// Why a worker cannot go on.
pub enum Stop {
    /// The worker waits for a completion, a timer or a message.
    Blocked,
    /// The worker belongs to a `mix` or an `each`, and waits to be assigned a unit.
    Idle,
    /// The worker could continue, but lets the other workers run first.
    Yielded,
    Failed(Box<Diagnostic>),
}

type Step<T = ()> = Result<T, Stop>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Claim,
    StartPiece,
    Transfer,
    Names,
    EndUnit,
    Think {
        until: u64,
    },
    /// No unit is left.
    Drain,
    AwaitWriters,
    SyncFiles {
        file: Option<u64>,
    },
    Close,
    Finished,
}

/// Where a worker's next unit comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignment {
    /// The worker claims its rank's next unit by itself.
    Free,
    Awaited,
    Unit(u64),
    /// No turn is left.
    Released,
}

pub struct Worker {
    address: Address,
    pub rank: usize,
    /// The index of the worker's phase among the members of a `mix` or an `each`.
    member: Option<usize>,
    pub assignment: Assignment,
    stage: Stage,
    pub counters: Counters,
    pub cut: Option<Cut>,
    /// Whether one of the worker's reads was abandoned. If so, its remaining reads cannot be decoded.
    has_abandoned: bool,

    unit: u64,
    pieces: u64,
    nth: u64,
    piece: Piece,
    /// Under `coalesce`, the unit's pieces in the order in which they are read.
    sorted: Vec<Piece>,
    /// The next ranges of the piece, last first, and the one being requested.
    extents: Vec<Extent>,
    extent: Extent,
    offset: u64,
    progress: Progress,
    encoder: Option<Encoder>,
    /// The names that are left to `stat` or `delete` for the piece, last first.
    targets: Vec<Option<u64>>,

    /// The position in the rank's stream of the next sample that a request will complete.
    position: u64,
    /// Samples that the window has admitted, and that no request issued so far completes.
    admitted: u64,
    is_held_by_window: bool,
    /// When the next request is due under `rate`.
    scheduled: Option<u64>,
    timer: u64,

    file: FileState,
    control: Option<Control>,
    /// Requests in the order of issue. A request stays until it and all earlier requests are retired.
    requests: VecDeque<InFlight>,
    first_ticket: u32,
    /// How many of `requests` hold a buffer.
    buffers_held: u64,
    processing: Processing,
    /// Memory for bytes that wait to be decoded.
    array: Vec<u8>,
}

/// What a worker's steps act on.
pub struct Context<'a> {
    pub run: &'a Run,
    pub phase: &'a Phase,
    pub port: &'a mut LoopResources,
    member: usize,
    pub is_capped: bool,
}

impl Worker {
    pub fn new(address: Address, rank: usize, member: Option<usize>) -> Self {
        Self {
            address,
            rank,
            member,
            assignment: if member.is_some() { Assignment::Awaited } else { Assignment::Free },
            sorted: Vec::new(),
            stage: Stage::Claim,
            counters: Counters::default(),
            cut: None,
            has_abandoned: false,
            unit: 0,
            pieces: 0,
            nth: 0,
            piece: Piece { file: 0, part: Part::Whole, index: 0 },
            extents: Vec::new(),
            extent: Extent::default(),
            offset: 0,
            progress: Progress::default(),
            encoder: None,
            targets: Vec::new(),
            position: 0,
            admitted: 0,
            is_held_by_window: false,
            scheduled: None,
            timer: 0,
            file: FileState::default(),
            control: None,
            requests: VecDeque::new(),
            first_ticket: 0,
            buffers_held: 0,
            processing: Processing::Idle,
            array: Vec::new(),
        }
    }

    /// Resets the worker for a new epoch, but keeps the memory that it allocated.
    pub fn reset(&mut self) {
        self.array.clear();
        let (array, requests) = (std::mem::take(&mut self.array), std::mem::take(&mut self.requests));
        *self = Self { array, requests, ..Self::new(self.address, self.rank, self.member) };
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    pub fn is_idle(&self) -> bool {
        (self.stage, self.assignment) == (Stage::Claim, Assignment::Awaited)
    }

    /// Notes a unit of an abandoned turn.
    pub fn forgo(&mut self, unit: u64) {
        self.cut = Some(Cut { unit, pieces: 0, offset: 0 });
    }

    pub fn wake(&mut self) {
        self.is_held_by_window = false;
    }

    /// Runs the worker until it has finished or must stop.
    pub fn advance(&mut self, cx: &mut Context) -> Step {
        for _ in 0..STEPS_PER_TURN {
            if self.control.is_some() {
                return Err(Stop::Blocked);
            }
            self.retire(cx)?;
            let before = cx.port.now;
            self.stage = match self.stage {
                Stage::StartPiece | Stage::Transfer if cx.is_capped => self.abandon_unit(),
                Stage::Claim => self.claim(cx)?,
                Stage::StartPiece => self.fast_path(cx)?,
                Stage::Transfer => self.transfer(cx)?,
                Stage::Names => self.next_name(cx)?,
                Stage::EndUnit => self.end_unit(cx)?,
                Stage::Think { until } => self.sleep(until, cx).map(|()| Stage::Claim)?,
                Stage::Drain => self.drain(cx)?,
                Stage::AwaitWriters if self.rank_state(cx).is_writing() => return Err(Stop::Blocked),
                Stage::AwaitWriters => Stage::SyncFiles { file: None },
                Stage::SyncFiles { file } => self.sync_files(file, cx)?,
                Stage::Close => return self.close(cx).map(|()| self.stage = Stage::Finished),
                Stage::Finished => return Ok(()),
            };
            if cx.port.now - before > SLOW_STEP {
                break;
            }
        }
        Err(Stop::Yielded)
    }

    /// The number of the worker's rank among the ranks of all hosts.
    fn global_rank(&self, cx: &Context) -> u64 {
        cx.run.first_rank + self.rank as u64
    }

    fn rank_state<'a>(&self, cx: &Context<'a>) -> &'a Rank {
        &cx.run.ranks[self.rank]
    }

    #[inline]
    fn claim(&mut self, cx: &mut Context) -> Step<Stage> {
        let rank = self.rank_state(cx);
        let claimed = match self.assignment {
            _ if cx.is_capped => None,
            Assignment::Free => rank.claim(),
            Assignment::Awaited => return Err(Stop::Idle),
            Assignment::Unit(unit) => {
                self.assignment = Assignment::Awaited;
                rank.note_claim(unit);
                Some((unit, 0))
            }
            Assignment::Released => None,
        };
        let Some((unit, position)) = claimed else { return Ok(Stage::Drain) };
        (self.unit, self.position) = (unit, position);
        (self.pieces, self.nth) = (rank.share.list.amount_in(Measure::Pieces, unit), 0);
        if cx.phase.gap.is_some() {
            self.sorted = rank.share.list.sorted_pieces(unit);
        }
        if let (Some(directory), files) = (&cx.run.job.hooks.evict_directory, &cx.run.schedule.files) {
            let names =
                |piece: Piece| files.objects(piece.file).into_iter().map(move |object| files.name(piece.file, object));
            for name in rank.share.list.pieces(unit).flat_map(names) {
                let fault = |error| self.fail(cx, self.faults(cx).io("evict", &directory.path().join(&name), &error));
                cache::evict(directory, &name).map_err(fault)?;
            }
        }
        Ok(self.take_piece(cx))
    }

    /// The fast path, which reads block after block for as long as each read completes at once.
    fn fast_path(&mut self, cx: &mut Context) -> Step<Stage> {
        let end = cx.port.now + FAST_PATH_LIMITS.1;
        for _ in 0..FAST_PATH_LIMITS.0 {
            if !self.read_block(cx)? {
                return self.start_piece(cx);
            }
            self.stage = self.next_piece(cx);
            if self.stage == Stage::EndUnit && self.requests.is_empty() {
                self.stage = self.end_unit(cx)?;
            }
            if self.stage != Stage::StartPiece || !self.requests.is_empty() || cx.port.now > end {
                break;
            }
        }
        Ok(self.stage)
    }

    fn start_piece(&mut self, cx: &mut Context) -> Step<Stage> {
        let (Piece { file, part, .. }, files) = (self.piece, &cx.run.schedule.files);
        if cx.phase.verb.is_metadata() {
            return Ok(self.start_names(cx));
        }
        if self.file.index.is_some_and(|open| open != file || cx.phase.uploads()) {
            self.close(cx)?;
        }
        // Opening is part of reading, so it too waits for the window.
        self.admit(1, cx)?;
        if cx.phase.verb == Verb::Write {
            let encoder = match &cx.run.job.hooks.source {
                Some(source) => dataset::copier(files, file, &mut || Ok(source.clone())),
                None => files.encoder(file, part).map_err(|damage| dataset::unwritable(&self.path(cx), damage)),
            };
            self.encoder = Some(encoder.map_err(|error| self.fail(cx, error))?);
        } else {
            self.index(cx)?;
        }
        (self.extent.end, self.offset, self.progress) = (0, 0, Progress::default());
        if let (Some(gap), Some(layout)) = (cx.phase.gap, &self.file.layout) {
            let parts = self.parts_together().collect::<Vec<_>>();
            layout.coalesced(parts.iter().copied(), &files.slab, gap, &mut self.extents);
            self.extents.reverse();
            (self.nth, self.progress.is_done) = (self.nth + parts.len() as u64 - 1, true);
        }
        self.next_extent(cx)?;
        self.stage = Stage::Transfer;
        self.transfer(cx)
    }

    fn transfer(&mut self, cx: &mut Context) -> Step<Stage> {
        self.issue(cx)?;
        Ok(if self.offset < self.extent.end || self.next_extent(cx)? { Stage::Transfer } else { self.next_piece(cx) })
    }

    fn next_piece(&mut self, cx: &Context) -> Stage {
        self.nth += 1;
        if self.nth == self.pieces {
            return Stage::EndUnit;
        }
        self.take_piece(cx)
    }

    #[inline]
    fn take_piece(&mut self, cx: &Context) -> Stage {
        let sorted = self.sorted.get(self.nth as usize).copied();
        self.piece = sorted.unwrap_or_else(|| self.rank_state(cx).share.list.piece(self.unit, self.nth));
        Stage::StartPiece
    }

    /// The current piece's part, followed under `coalesce` by the unit's remaining parts in the same file.
    fn parts_together(&self) -> impl Iterator<Item = Part> {
        let rest = self.sorted.iter().skip(self.nth as usize + 1).take_while(|piece| piece.file == self.piece.file);
        [&self.piece].into_iter().chain(rest).map(|piece| piece.part)
    }

    fn next_extent(&mut self, cx: &mut Context) -> Step<bool> {
        if let Some(layout) = self.file.layout.as_ref().filter(|_| self.extents.is_empty() && !self.progress.is_done) {
            layout.extents(self.piece.part, &cx.run.schedule.files.slab, &mut self.progress, &mut self.extents);
            self.extents.reverse();
        }
        let extent = match self.encoder.as_mut().map(Encoder::next_extent) {
            Some(Err(damage)) => return Err(self.fail(cx, dataset::unwritable(&self.path(cx), damage))),
            Some(Ok(extent)) => extent,
            None => self.extents.pop(),
        };
        Ok(extent.map(|extent| (self.offset, self.extent) = (extent.start, extent)).is_some())
    }

    fn abandon_unit(&mut self) -> Stage {
        let offset = if self.stage == Stage::Transfer { self.offset } else { 0 };
        self.cut = Some(Cut { unit: self.unit, pieces: self.nth, offset });
        Stage::Drain
    }

    #[inline]
    fn end_unit(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_requests()?;
        // Whole files are closed at once, so that a sync is not put off until after a pause.
        if cx.phase.open == Open::PerUnit || cx.port.slots_are_scarce || self.file.syncs_on_close || cx.phase.uploads()
        {
            self.close(cx)?;
        }
        let Some(think) = cx.phase.think else {
            self.stage = Stage::Claim;
            return self.claim(cx);
        };
        let time = think.draw(cx.run.think_key.child(self.global_rank(cx)), self.unit, 0);
        // Counting from when the unit was done keeps the time spent here out of the sleep.
        Ok(Stage::Think { until: self.counters.finished_at + time })
    }

    fn drain(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_requests()?;
        if !cx.phase.fsync || cx.run.schedule.takes_whole_files() {
            return Ok(Stage::Close);
        }
        if cx.port.slots_are_scarce {
            self.close(cx)?;
        }
        cx.run.mailboxes.wake(self.rank_state(cx).finish_writing(self.address));
        Ok(Stage::AwaitWriters)
    }

    /// Syncs the files that the rank's workers wrote parts of, each once.
    fn sync_files(&mut self, file: Option<u64>, cx: &mut Context) -> Step<Stage> {
        let Some(file) = file else {
            let next = self.rank_state(cx).take_unsynced(self.file.index);
            return Ok(next.map_or(Stage::Close, |file| Stage::SyncFiles { file: Some(file) }));
        };
        if self.file.index != Some(file) {
            self.close(cx)?;
        }
        self.open(file, 0, cx)?;
        self.stage = Stage::SyncFiles { file: None };
        self.sync(cx).map(|()| self.stage)
    }

    fn await_requests(&self) -> Step {
        if self.requests.is_empty() { Ok(()) } else { Err(Stop::Blocked) }
    }

    /// Makes sure that the window has admitted `samples` for this worker.
    #[inline]
    fn admit(&mut self, samples: u64, cx: &mut Context) -> Step {
        if samples <= self.admitted {
            return Ok(());
        }
        let may_be_held = (self.admitted == 0).then_some(self.address);
        self.is_held_by_window =
            self.is_held_by_window || !self.rank_state(cx).admit(samples - self.admitted, self.position, may_be_held);
        if self.is_held_by_window {
            // Another rank may need the slot to finish the step that this one is waiting for.
            if cx.port.slots_are_scarce {
                self.release_file(cx)?;
            }
            return Err(Stop::Blocked);
        }
        self.admitted = samples;
        Ok(())
    }

    /// Waits until a request of `len` bytes is due under `rate`.
    fn await_turn(&mut self, len: u64, cx: &mut Context) -> Step {
        let Some(rate) = cx.phase.rate else { return Ok(()) };
        let due = *self.scheduled.get_or_insert_with(|| cx.run.schedule_request(rate, len));
        self.sleep(due, cx)
    }

    /// Sleeps until a time on the clock. Reaching the deadline ends every sleep.
    fn sleep(&mut self, until: u64, cx: &mut Context) -> Step {
        if cx.port.now >= until || cx.is_capped {
            self.counters.finished_at = self.counters.finished_at.max(until.min(cx.port.now));
            return Ok(());
        }
        if self.timer != until {
            self.timer = until;
            cx.port.timers.push(Reverse((until, self.address.worker)));
        }
        Err(Stop::Blocked)
    }

    fn fail(&self, cx: &Context, error: Diagnostic) -> Stop {
        Stop::Failed(Box::new(error.by_rank(self.global_rank(cx))))
    }

    fn faults(&self, cx: &Context) -> Faults {
        Faults::of(&cx.run.schedule.files)
    }

    fn path(&self, cx: &Context) -> std::path::PathBuf {
        let file = self.file.index.unwrap_or(self.piece.file);
        cx.run.job.folder.join(cx.run.schedule.files.name(file, self.file.object))
    }
}

impl<'a> Context<'a> {
    pub fn of(worker: &Worker, run: &'a Run, port: &'a mut LoopResources, is_capped: bool) -> Self {
        let member = worker.member.unwrap_or(0);
        let run = run.member(member);
        Self { run, phase: &run.job.schedule.phase, port, member, is_capped }
    }

    fn distributions(&mut self) -> &mut Distributions {
        &mut self.port.distributions[self.member]
    }

    /// Reads the clock.
    fn tick(&mut self) -> u64 {
        self.port.now = self.run.job.clock.now();
        self.port.now
    }
}
