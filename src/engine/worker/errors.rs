//! What a worker does when an operation hangs, or fails under `on_error = count`.
//!
//! After an error, the worker waits for its other requests, closes its file, and gives up the rest of its unit. It then
//! pauses, so that an outage does not use up the whole dataset in a moment, and takes the next unit.

use std::io;

use super::count::WorkerCounters;
use super::file::{Action, FileState};
use super::{Context, Stage, Step, Stop, Worker};
use crate::base::units::Nanos;
use crate::engine::report::Losses;
use crate::engine::slow::MIN_LATENCY;
use crate::lang::spec::{OnError, Verb};
use crate::plan::Measure;
use crate::storage::remote;

/// The pause after an error doubles with each unit that fails in a row.
const FIRST_PAUSE: Nanos = Nanos::MILLISECOND;
const MAX_PAUSE: Nanos = Nanos(200_000_000);

/// The state of a worker under `on_error = count`.
#[derive(Default)]
pub struct Recovery {
    /// The worker's counters when it took its current unit.
    at_unit_start: WorkerCounters,
    outage: Option<Outage>,
    losses: Losses,
    /// Whether the worker has given up a unit in its slot's current turn.
    has_lost_unit: bool,
}

/// A row of failures without any request that succeeded in between.
#[derive(Clone, Copy)]
struct Outage {
    /// When the first failed operation began, on the clock and in phase time.
    since: Nanos,
    since_in_phase: Nanos,
    pause: Nanos,
    /// The worker's count of requests after its latest failure. A higher count means that the outage is over.
    requests: u64,
}

impl Recovery {
    pub fn for_next_epoch(self, requests: u64) -> Self {
        let outage = self.outage.filter(|outage| outage.requests == requests);
        Self { outage: outage.map(|outage| Outage { requests: 0, ..outage }), ..Self::default() }
    }
}

/// The word under which an error is counted: a store's kind of fault, or the name of an `errno`. A lost lease has
/// no such word, because no run may go on without its lease.
pub(super) fn kind(error: &io::Error) -> Option<String> {
    if remote::has_lost_lease(error) {
        return None;
    }
    macro_rules! named {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    const NAMES: &[(i32, &str)] = &named!(
        EIO ENOENT ESTALE ETIMEDOUT ENOTCONN ECONNABORTED ECONNREFUSED ECONNRESET ESHUTDOWN EHOSTDOWN EHOSTUNREACH
        ENETUNREACH EACCES EPERM EROFS ENOSPC EDQUOT EFBIG EEXIST ENOTEMPTY EAGAIN EBUSY ENODEV ENXIO EINVAL ENOMEM
    );
    let of_errno = |code| {
        NAMES.iter().find(|(known, _)| *known == code).map_or(format!("errno {code}"), |(_, name)| (*name).into())
    };
    Some(remote::error_kind(error).map(String::from).or(error.raw_os_error().map(of_errno)).unwrap_or("other".into()))
}

/// Whether each unit that is written is durable when it ends.
fn is_stored_unit_by_unit(cx: &Context) -> bool {
    cx.phase.uploads() || (cx.phase.fsync && cx.state.schedule.takes_whole_files())
}

impl Worker {
    fn recovery(&mut self) -> &mut Recovery {
        self.extras().recovery.get_or_insert_default()
    }

    pub fn losses(&self) -> Option<&Losses> {
        Some(&self.extras.as_ref()?.recovery.as_ref()?.losses).filter(|losses| losses.errors.count > 0)
    }

    /// Whether the worker has given up a unit since the last call.
    pub fn take_loss(&mut self) -> bool {
        let recovery = self.extras.as_mut().and_then(|extras| extras.recovery.as_mut());
        recovery.is_some_and(|recovery| std::mem::take(&mut recovery.has_lost_unit))
    }

    pub(super) fn note_unit_start(&mut self) {
        self.recovery().at_unit_start = self.counters;
    }

    /// The outage that the worker is in, or else a new outage that begins at `started`.
    fn outage(&self, started: Nanos, cx: &Context) -> Outage {
        let requests = self.counters.requests;
        let current = self.extras.as_ref().and_then(|extras| extras.recovery.as_ref()?.outage);
        current.filter(|outage| outage.requests == requests).unwrap_or(Outage {
            since: started,
            since_in_phase: cx.state.phase_time(started),
            pause: Nanos::ZERO,
            requests,
        })
    }

    /// Call this when an operation has ended, and before counting it.
    #[inline]
    pub(super) fn note_if_slow(&self, started: Nanos, cx: &mut Context) {
        if cx.resources.now - started >= MIN_LATENCY {
            self.note_trouble(started, cx.resources.now, cx);
        }
    }

    /// Notes that the storage has not served the worker from `started` to `end`, or since its outage began.
    #[cold]
    fn note_trouble(&self, started: Nanos, end: Nanos, cx: &mut Context) {
        let Outage { since, since_in_phase, .. } = self.outage(started, cx);
        cx.resources.meter.add_trouble(since, end);
        let end_in_phase = cx.state.phase_time(end);
        if end_in_phase >= since_in_phase + MIN_LATENCY {
            cx.distributions().slow.insert(since_in_phase, end_in_phase);
        }
    }

    /// Brings the worker's file into the state that a failed operation leaves it in.
    #[cold]
    pub(super) fn undo(&mut self, action: Action, cx: &mut Context) {
        let is_after_last_unit = matches!(self.stage, Stage::Drain | Stage::SyncFiles { .. } | Stage::Close);
        let has_lost_writes = match action {
            Action::Open => is_after_last_unit,
            Action::Sync | Action::Close | Action::CloseKept(_) => {
                !is_stored_unit_by_unit(cx) && !cx.phase.moves_no_bytes
            }
            Action::List | Action::Metadata { .. } => false,
        };
        if has_lost_writes && cx.phase.verb == Verb::Write {
            self.recovery().losses.has_failed_sync = true;
        }
        if matches!(action, Action::Open | Action::Close | Action::CloseKept(_)) {
            cx.resources.return_slot();
        }
        if action == Action::Close {
            self.file.is_open = false;
        }
    }

    /// Returns `fault`, which ends the run, unless the phase counts its errors. The operation began at `started`.
    #[cold]
    pub(super) fn count_error(&mut self, fault: Stop, kind: Option<String>, started: Nanos, cx: &mut Context) -> Stop {
        let (Stop::Failed(error), Some(kind)) = (&fault, kind) else { return fault };
        if cx.phase.on_error == OnError::Fail || self.is_starting() {
            return fault;
        }
        // The close of a file that has already failed is no news.
        if self.stage == Stage::GiveUp && !self.file.is_open {
            return Stop::Yielded;
        }
        self.note_trouble(started, cx.resources.now, cx);
        cx.resources.meter.add_error();
        let outage = self.outage(started, cx);
        let recovery = self.recovery();
        recovery.outage = Some(outage);
        let errors = &mut recovery.losses.errors;
        errors.count += 1;
        *errors.by_kind.entry(kind).or_default() += 1;
        errors.first.get_or_insert_with(|| error.clone().without_secrets().message);
        self.has_abandoned = true;
        self.stage = match self.stage {
            Stage::SyncFiles { .. } => Stage::SyncFiles { file: None },
            // The deadline has cut the worker's last unit short, and the part that it had begun is lost too.
            Stage::Drain if !self.requests.is_empty() => Stage::GiveUp,
            Stage::Close if self.stop_point().is_some() && is_stored_unit_by_unit(cx) => Stage::GiveUp,
            Stage::Drain | Stage::Close => self.stage,
            _ => Stage::GiveUp,
        };
        Stop::Yielded
    }

    #[cold]
    pub(super) fn give_up_unit(&mut self, cx: &mut Context) -> Step<Stage> {
        // The file's descriptor may be stale, so the file is neither synced nor kept.
        self.file.syncs_on_close = false;
        self.file.stays_open = false;
        self.release_file(cx)?;
        self.file = FileState::default();
        if cx.phase.verb == Verb::Write {
            self.take_back_writes(cx);
        }
        if !cx.is_capped {
            self.skip_samples(cx)?;
        }
        self.note_lost_unit(cx);
        self.has_abandoned = false;
        self.scheduled = None;
        let requests = self.counters.requests;
        let outage = self.recovery().outage.as_mut().expect("an error was counted");
        // Requests that were in flight with the failed request may have succeeded since, which ends no outage.
        outage.requests = requests;
        outage.pause = (outage.pause * 2).clamp(FIRST_PAUSE, MAX_PAUSE);
        let until = cx.resources.now + outage.pause;
        self.note_trouble(cx.resources.now, until.min(cx.state.deadline).max(cx.resources.now), cx);
        Ok(Stage::Think { until })
    }

    /// Counts nothing of a unit that was not written in full.
    fn take_back_writes(&mut self, cx: &mut Context) {
        let before = self.recovery().at_unit_start;
        let lost = self.counters.payload - before.payload;
        let WorkerCounters { payload, overhead, requests, samples, .. } = before;
        self.counters = WorkerCounters { payload, overhead, requests, samples, ..self.counters };
        let undurable = &mut self.extras().undurable.bytes;
        let uncharted = lost.min(*undurable);
        *undurable -= uncharted;
        cx.distributions().timeline.retract(lost - uncharted);
        cx.resources.meter.retract_bytes(lost);
    }

    /// Fills the unit's remaining places in the rank's batches, so that the steps can go on without those samples.
    fn skip_samples(&mut self, cx: &mut Context) -> Step {
        let delivered = self.counters.samples - self.recovery().at_unit_start.samples;
        let lost = self.list(cx).amount_in(Measure::Samples, self.cursor.unit()).saturating_sub(delivered);
        let position = self.unit_position + delivered;
        if let Some(rank) = cx.windows.get(self.rank).filter(|_| cx.state.steps > 0) {
            // The window has already admitted the samples of the requests that were dropped.
            self.admitted += self.position - position;
            self.position = position;
            self.admit(lost, cx)?;
            rank.lose_samples(lost);
        }
        self.admitted = self.admitted.saturating_sub(lost);
        self.recovery().losses.errors.lost_samples += lost;
        self.hand_over(lost, position, cx.resources.now, cx);
        Ok(())
    }

    fn note_lost_unit(&mut self, cx: &mut Context) {
        let unit = self.cursor.unit();
        let recovery = self.recovery();
        recovery.has_lost_unit = true;
        if cx.phase.verb.changes_data() {
            recovery.losses.units.insert(unit);
        }
        // Other workers may be waiting to list the folders inside this one.
        if cx.phase.verb == Verb::List && cx.phase.walks_folders() {
            cx.state.mailboxes.wake(self.rank_state(cx).walk().finish(self.cursor.piece().file));
        }
        self.cursor = self.cursor.abandoned();
    }
}
