//! A worker takes its rank's units one at a time, and issues the operations that the plan's [`Cursor`] gives for each.
//!
//! A worker never blocks. Every step either makes progress or returns [`Stop`], and a stopped step is tried again after
//! the next event. So each step must be safe to repeat.

mod compute;
mod count;
mod errors;
mod extras;
mod file;
mod inline;
mod kept;
mod listing;
mod metadata;
mod opening;
mod requests;
mod served;

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::epoch::{EpochState, PhaseContext};
use super::kept_files::KeptFiles;
use super::rank::{Address, Rank};
use super::report::StopPoint;
use super::resources::LoopResources;
use super::stats::Distributions;
use super::timeline::Undurable;
use super::turns::Turns;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::dataset::{self, Faults};
use crate::format::{Corruption, Slice};
use crate::lang::spec::{BoundPhase, OnError, Open, Verb};
use crate::plan::{Cursor, List, Op, Piece};
use crate::storage::{Directory, cache};
use count::WorkerCounters;
use extras::Extras;
use file::{Control, FileState};
use requests::{InFlight, Processing};

/// With a blocking backend, a worker would never stop by itself. So it yields after `STEPS_PER_TURN` steps, or after a
/// step longer than `SLOW_STEP`. The event loop then sees to other workers, the deadline and failures.
const STEPS_PER_TURN: usize = 32;
const SLOW_STEP: Nanos = Nanos(20_000);
/// While each request completes at once, one step may take this many operations and this much time.
const MAX_OPS_PER_STEP: usize = 768;
const MAX_STEP_TIME: Nanos = Nanos(200_000);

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
    /// Under `open = at_start`, the worker needs its rank's files.
    JoinStart,
    /// The worker opens its rank's files, and `file` is next.
    OpenAtStart {
        file: u64,
    },
    Claim,
    /// The worker is a thread of a straggler, and sleeps before it starts on its split.
    Lag {
        until: Nanos,
    },
    /// The worker follows its cursor.
    Work,
    Think {
        until: Nanos,
    },
    /// The worker syncs its file for `sync_every`, and then goes on with its unit.
    SyncWrites,
    /// The worker has opened an empty file. It closes the file, and then goes on with its unit.
    CloseEmptyFile,
    /// The worker has opened a folder, and has asked for the pages before this one.
    ListFolder {
        page: u64,
    },
    CloseFolder,
    /// An operation has failed under `on_error = count`, and the worker gives up the rest of its unit.
    GiveUp,
    /// No unit is left.
    Drain,
    AwaitWriters,
    SyncFiles {
        /// The file and the object that are next.
        file: Option<(u64, u64)>,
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
    /// `position` is the position of the unit's first sample in the rank's stream of batches.
    Unit {
        unit: u64,
        position: u64,
    },
    /// No turn is left.
    Released,
}

pub struct Worker {
    pub address: Address,
    pub rank: usize,
    /// The index of the worker's phase among the members of a `mix` or an `each`.
    member: Option<u32>,
    pub assignment: Assignment,
    stage: Stage,
    pub counters: WorkerCounters,
    /// Whether one of the worker's requests was abandoned or has failed. If so, its remaining reads cannot be decoded.
    has_abandoned: bool,

    cursor: Cursor,
    /// Whether the cursor's unit is of this epoch, and the position of that unit's first sample.
    has_claimed: bool,
    unit_position: u64,

    /// The position in the rank's stream of the next sample that a request will complete.
    position: u64,
    /// Samples that the window has admitted, and that no request issued so far completes.
    admitted: u64,
    is_held_by_window: bool,
    /// When the next request is due under `rate`.
    scheduled: Option<Nanos>,
    timer: Nanos,

    file: FileState,
    pub kept: Option<Box<KeptFiles>>,
    /// The writes since the last sync for `sync_every`, which may have been in an earlier epoch.
    unsynced_writes: u64,
    control: Option<Control>,
    /// Requests in the order of issue. A request stays until it and all earlier requests are retired.
    requests: VecDeque<InFlight>,
    first_ticket: u32,
    /// How many of `requests` hold a buffer.
    buffers_held: u64,
    processing: Processing,
    extras: Option<Box<Extras>>,
}

/// What a worker's steps act on.
pub struct Context<'a> {
    pub state: &'a EpochState,
    pub phase: &'a BoundPhase,
    pub resources: &'a mut LoopResources,
    member: usize,
    /// The ranks whose prefetch windows the workers use. The list is empty if the workers' slot does that for them.
    windows: &'a [Rank],
    pub is_capped: bool,
    /// Whether a trace, the traffic or the model of the page cache must hear of each request.
    has_observers: bool,
    clock: &'a dyn Clock,
}

impl Worker {
    pub fn new(address: Address, rank: usize, member: Option<u32>) -> Self {
        Self {
            address,
            rank,
            member,
            assignment: if member.is_some() { Assignment::Awaited } else { Assignment::Free },
            stage: Stage::Claim,
            counters: WorkerCounters::default(),
            has_abandoned: false,
            cursor: Cursor::default(),
            has_claimed: false,
            unit_position: 0,
            position: 0,
            admitted: 0,
            is_held_by_window: false,
            scheduled: None,
            timer: Nanos::ZERO,
            file: FileState::default(),
            kept: None,
            unsynced_writes: 0,
            control: None,
            requests: VecDeque::new(),
            first_ticket: 0,
            buffers_held: 0,
            processing: Processing::Idle,
            extras: None,
        }
    }

    /// Resets the worker for a new epoch, but keeps the memory that it allocated, and the files that it kept.
    pub fn reset(&mut self, state: &EpochState) {
        let mut extras = self.extras.take();
        extras.iter_mut().for_each(|extras| extras.reset(self.counters.requests));
        let requests = std::mem::take(&mut self.requests);
        let unsynced_writes = self.unsynced_writes;
        let kept = self.kept.take();
        *self = Self { extras, requests, unsynced_writes, kept, ..Self::new(self.address, self.rank, self.member) };
        if state.member(self.member.unwrap_or(0) as usize).schedule.phase.open == Open::AtStart {
            self.stage = Stage::JoinStart;
        }
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    pub fn is_idle(&self) -> bool {
        (self.stage, self.assignment) == (Stage::Claim, Assignment::Awaited)
    }

    /// Notes a unit of an abandoned turn.
    pub fn forgo(&mut self, unit: u64) {
        self.extras().stop_point = Some(StopPoint { unit, pieces: 0, offset: 0 });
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
            let before = cx.resources.now;
            self.stage = match self.stage {
                Stage::JoinStart => self.join_start(cx)?,
                Stage::OpenAtStart { file } => self.open_at_start(file, cx)?,
                Stage::Claim => self.claim(cx)?,
                Stage::Lag { until } => self.sleep(until, cx).map(|()| Stage::Work)?,
                Stage::Work => self.work(cx)?,
                Stage::Think { until } => self.sleep(until, cx).map(|()| Stage::Claim)?,
                Stage::SyncWrites => self.sync_writes(cx)?,
                Stage::CloseEmptyFile => self.close_empty_file(cx)?,
                Stage::ListFolder { page } => self.list_page(page, cx)?,
                Stage::CloseFolder => self.close_folder(cx)?,
                Stage::GiveUp => self.give_up_unit(cx)?,
                Stage::Drain => self.drain(cx)?,
                Stage::AwaitWriters if self.rank_state(cx).is_writing() => return Err(Stop::Blocked),
                Stage::AwaitWriters => Stage::SyncFiles { file: None },
                Stage::SyncFiles { file } => self.sync_files(file, cx)?,
                Stage::Close => {
                    self.close_all(cx)?;
                    // With `sync_every`, the last writes may never be synced.
                    cx.record_durable(self.take_undurable());
                    self.stage = Stage::Finished;
                    return Ok(());
                }
                Stage::Finished => return Ok(()),
            };
            if cx.resources.now - before > SLOW_STEP {
                break;
            }
        }
        Err(Stop::Yielded)
    }

    /// The number of the worker's rank among the ranks of all hosts.
    fn global_rank(&self, cx: &Context) -> u64 {
        cx.state.first_rank + self.rank as u64
    }

    fn rank_state<'a>(&self, cx: &Context<'a>) -> &'a Rank {
        &cx.state.ranks[self.rank]
    }

    fn list<'a>(&self, cx: &Context<'a>) -> &'a List {
        &self.rank_state(cx).share.list
    }

    #[inline(always)]
    fn claim(&mut self, cx: &mut Context) -> Step<Stage> {
        let rank = self.rank_state(cx);
        let claimed = match self.assignment {
            _ if cx.is_capped => None,
            _ if let Some(service) = &cx.state.service => self.claim_split(service, cx)?.map(|split| (split, 0)),
            Assignment::Free => rank.claim_after(self.has_claimed.then_some((self.cursor.unit(), self.unit_position))),
            Assignment::Awaited => return Err(Stop::Idle),
            Assignment::Unit { unit, position } => {
                self.assignment = Assignment::Awaited;
                rank.note_claim(unit);
                Some((unit, position))
            }
            Assignment::Released => None,
        };
        let Some((unit, position)) = claimed else { return Ok(Stage::Drain) };
        self.has_claimed = true;
        self.unit_position = position;
        self.position = position;
        self.cursor.start_unit(&cx.state.schedule, &rank.share.list, unit);
        if cx.phase.on_error == OnError::Count {
            self.note_unit_start();
        }
        if let Some(directory) = &cx.state.context.hooks.evict_directory {
            self.evict_unit(directory, unit, cx)?;
        }
        if cx.state.service.is_some() {
            return Ok(Stage::Lag { until: self.split_start() });
        }
        Ok(Stage::Work)
    }

    #[inline(never)]
    fn evict_unit(&mut self, directory: &Directory, unit: u64, cx: &mut Context) -> Step {
        let files = &cx.state.schedule.files;
        let names =
            |piece: Piece| files.objects(piece.file).into_iter().map(move |object| files.name(piece.file, object));
        for name in self.list(cx).pieces(unit).flat_map(names) {
            if let Err(error) = cache::evict(directory, &name) {
                let fault = self.fail(cx, self.faults(cx).io("evict", &directory.path().join(&name), &error));
                self.stage = Stage::Work;
                return Err(self.count_error(fault, errors::kind(&error), cx.resources.now, cx));
            }
        }
        self.extras().evicted_at = cx.tick();
        Ok(())
    }

    /// Follows the cursor, unit after unit, until a request is left in flight or the step has taken long enough.
    #[inline(never)]
    fn work(&mut self, cx: &mut Context) -> Step<Stage> {
        let end = cx.resources.now + MAX_STEP_TIME;
        for _ in 0..MAX_OPS_PER_STEP {
            match *self.cursor.peek() {
                Op::StartPiece if cx.is_capped => return Ok(self.abandon_unit(0)),
                Op::Transfer(Slice { offset, .. }) if cx.is_capped => return Ok(self.abandon_unit(offset)),
                Op::StartPiece => {
                    self.start_piece(cx)?;
                    continue;
                }
                Op::Transfer(_) => self.issue(cx)?,
                Op::Metadata { .. } if !cx.phase.verb.is_metadata() => self.stage = self.open_empty_file(cx)?,
                Op::Metadata { .. } if cx.phase.verb == Verb::List => self.stage = self.open_folder(cx)?,
                Op::Metadata { object, completes } => self.call_on_name(object, completes, cx)?,
                Op::EndUnit => self.stage = self.end_unit(cx)?,
            }
            let has_more_to_do = !self.requests.is_empty() || !matches!(self.processing, Processing::Idle);
            if has_more_to_do || self.stage != Stage::Work || cx.resources.now > end {
                break;
            }
        }
        Ok(self.stage)
    }

    /// Gives the cursor what it needs for its piece, such as the file's layout.
    #[inline]
    fn start_piece(&mut self, cx: &mut Context) -> Step {
        if cx.phase.moves_no_bytes {
            self.cursor.start_metadata(&cx.state.schedule, self.list(cx));
            return Ok(());
        }
        let file = self.cursor.piece().file;
        if self.file.index.is_some_and(|open| open != file || cx.phase.uploads() || self.file.has_served_sample) {
            self.close(cx)?;
        }
        // Opening is part of reading, so it too waits for the window.
        self.admit(1, cx)?;
        if cx.phase.verb == Verb::Write {
            self.file.has_served_sample = cx.phase.open == Open::PerSample;
            return self.start_write(cx);
        }
        self.index(cx)?;
        if self.file.opening.is_some() {
            self.follow_opening(cx)?;
        }
        self.file.has_served_sample = cx.phase.open == Open::PerSample;
        self.cursor.start_read(&cx.state.schedule, self.file.layout.as_ref().expect("the index has been read"));
        Ok(())
    }

    fn start_write(&mut self, cx: &Context) -> Step {
        let Piece { file, part, .. } = self.cursor.piece();
        let files = &cx.state.schedule.files;
        let encoder = match &cx.state.context.hooks.source {
            Some(source) => {
                dataset::copier(files, file, &mut || Ok(source.clone())).map_err(|error| self.fail(cx, error))
            }
            None => files.encoder(file, part).map_err(|corruption| self.unwritable(corruption, cx)),
        };
        self.cursor
            .start_write(&cx.state.schedule, self.list(cx), encoder?)
            .map_err(|corruption| self.unwritable(corruption, cx))
    }

    /// Moves the cursor past the operation that is being issued.
    #[inline(always)]
    fn advance_cursor(&mut self, cx: &Context) -> Step {
        let advanced = self.cursor.advance(&cx.state.schedule, self.list(cx), self.file.layout.as_ref());
        advanced.map_err(|corruption| self.unwritable(corruption, cx))
    }

    /// `offset` is where the current piece stops.
    fn abandon_unit(&mut self, offset: u64) -> Stage {
        self.extras().stop_point =
            Some(StopPoint { unit: self.cursor.unit(), pieces: self.cursor.pieces_done(), offset });
        Stage::Drain
    }

    #[inline]
    fn end_unit(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_requests()?;
        if cx.resources.slots_are_scarce {
            // There are more workers than file descriptors, so most workers are waiting. Freeing the empty queue lets
            // another worker reuse its memory.
            self.requests = VecDeque::new();
        }
        // Whole files are closed at once, so that a sync is not put off until after a pause.
        if cx.phase.open.closes_after_unit()
            || cx.resources.slots_are_scarce
            || self.file.syncs_on_close
            || cx.phase.uploads()
        {
            self.close(cx)?;
        }
        let Some(think) = cx.phase.think else {
            self.stage = Stage::Claim;
            return self.claim(cx);
        };
        let time = think.draw_time(cx.state.think_key.child(self.global_rank(cx)), self.cursor.unit());
        // Counting from when the unit was done keeps the time spent here out of the sleep.
        Ok(Stage::Think { until: self.counters.finished_at + time })
    }

    fn drain(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_requests()?;
        if !cx.phase.fsync || cx.state.schedule.takes_whole_files() {
            return Ok(Stage::Close);
        }
        if cx.resources.slots_are_scarce {
            self.close(cx)?;
        }
        cx.state.mailboxes.wake(self.rank_state(cx).finish_writing(
            self.address,
            cx.phase.workers,
            self.take_undurable(),
        ));
        Ok(Stage::AwaitWriters)
    }

    /// Syncs the files that the rank's workers wrote parts of, each once.
    fn sync_files(&mut self, file: Option<(u64, u64)>, cx: &mut Context) -> Step<Stage> {
        let Some((file, object)) = file else {
            let next = self.rank_state(cx).take_unsynced(self.file.index.map(|file| (file, self.file.object)));
            if next.is_none() {
                cx.record_durable(self.rank_state(cx).finish_syncing(cx.phase.workers));
            }
            return Ok(next.map_or(Stage::Close, |file| Stage::SyncFiles { file: Some(file) }));
        };
        if self.file.index != Some(file) {
            self.close(cx)?;
        }
        self.open(file, object, cx)?;
        self.stage = Stage::SyncFiles { file: None };
        self.sync(cx).map(|()| self.stage)
    }

    fn await_requests(&self) -> Step {
        if self.requests.is_empty() { Ok(()) } else { Err(Stop::Blocked) }
    }

    /// Makes sure that the window has admitted `samples` for this worker.
    #[inline(always)]
    fn admit(&mut self, samples: u64, cx: &mut Context) -> Step {
        if samples <= self.admitted && !cx.phase.reads_inline {
            return Ok(());
        }
        if cx.phase.steps.is_none() && cx.state.service.is_none() && self.member.is_none() {
            self.admitted = self.admitted.max(samples);
            return Ok(());
        }
        self.ask_window(samples, cx)
    }

    fn ask_window(&mut self, samples: u64, cx: &mut Context) -> Step {
        // Once all samples of a piece are complete, the rest of the piece is read without a wait.
        let waits_for_step = samples > 0 && self.waits_for_step(cx);
        if samples <= self.admitted && !waits_for_step {
            return Ok(());
        }
        let may_be_held = (self.admitted == 0).then_some(self.address);
        let more = samples.saturating_sub(self.admitted);
        let position = self.position;
        let is_full = |rank: &Rank| !rank.admit(more, position, may_be_held);
        self.is_held_by_window = self.is_held_by_window
            || match &cx.state.service {
                Some(service) => may_be_held.is_some() && self.waits_for_buffer(service, cx),
                None => cx.windows.get(self.rank).is_some_and(is_full),
            };
        if self.is_held_by_window {
            // Another rank may need the slot to finish the step that this one is waiting for.
            if cx.resources.slots_are_scarce {
                self.release_file(cx)?;
            }
            return Err(Stop::Blocked);
        }
        self.admitted = samples;
        Ok(())
    }

    /// Waits until a request of `len` bytes is due under `rate`.
    #[inline]
    fn await_rate(&mut self, len: u64, cx: &mut Context) -> Step {
        let Some(rate) = cx.phase.rate else { return Ok(()) };
        let due = *self.scheduled.get_or_insert_with(|| cx.state.schedule_request(rate, len));
        self.sleep(due, cx)
    }

    /// Sleeps until a time on the clock. Reaching the deadline ends every sleep.
    fn sleep(&mut self, until: Nanos, cx: &mut Context) -> Step {
        if cx.resources.now >= until || cx.is_capped {
            self.counters.finished_at = self.counters.finished_at.max(until.min(cx.resources.now));
            return Ok(());
        }
        if self.timer != until {
            self.timer = until;
            cx.resources.timers.push(Reverse((until, self.address.worker)));
        }
        Err(Stop::Blocked)
    }

    fn fail(&self, cx: &Context, error: Diagnostic) -> Stop {
        Stop::Failed(Box::new(error.by_rank(self.global_rank(cx))))
    }

    fn unwritable(&self, corruption: Corruption, cx: &Context) -> Stop {
        self.fail(cx, dataset::unwritable(&self.path(cx), corruption))
    }

    fn faults(&self, cx: &Context) -> Faults {
        Faults::of(&cx.state.schedule.files)
    }

    fn path(&self, cx: &Context) -> std::path::PathBuf {
        let file = self.file.index.unwrap_or(self.cursor.piece().file);
        cx.state.context.folder.join(cx.state.schedule.files.name(file, self.file.object))
    }
}

impl<'a> Context<'a> {
    pub fn of(worker: &Worker, state: &'a EpochState, resources: &'a mut LoopResources, is_capped: bool) -> Self {
        let member = worker.member.unwrap_or(0) as usize;
        let windows =
            if state.turns.as_ref().is_some_and(Turns::delivers_whole_turns) { &[] } else { &state.ranks[..] };
        let state = state.member(member);
        let PhaseContext { schedule, hooks, clock, .. } = &*state.context;
        let has_observers = hooks.trace.is_some() || hooks.traffic.is_some() || hooks.page_cache.is_some();
        Self { state, phase: &schedule.phase, resources, member, windows, is_capped, has_observers, clock: &**clock }
    }

    fn distributions(&mut self) -> &mut Distributions {
        &mut self.resources.distributions[self.member]
    }

    /// Enters bytes in the timeline that have just become durable.
    fn record_durable(&mut self, written: Undurable) {
        let time = self.state.phase_time(self.resources.now);
        self.distributions().timeline.record_durable(written, time);
    }

    /// Reads the clock.
    #[inline(always)]
    fn tick(&mut self) -> Nanos {
        self.resources.now = self.resources.clock.now(self.clock);
        self.resources.now
    }
}
