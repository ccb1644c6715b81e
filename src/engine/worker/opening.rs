//! The first open of a file that will be kept, and the opens of all files with which a rank starts under
//! `open = at_start`.

use std::sync::Arc;

use super::{Context, Stage, Step, Stop, Worker};
use crate::engine::kept_files::{KeptFiles, Role};
use crate::format::OpeningStep;

impl Worker {
    /// Queues the steps with which the format's library opens the cursor's file.
    #[inline(never)]
    pub(super) fn queue_opening(&mut self, cx: &Context) {
        let steps = cx.state.schedule.opening(self.cursor.piece().file, self.file.layout.as_ref());
        self.file.opening = (!steps.is_empty()).then(|| Box::new(steps.into()));
    }

    /// Takes the queued steps, one after another.
    #[inline(never)]
    pub(super) fn follow_opening(&mut self, cx: &mut Context) -> Step {
        let file = self.cursor.piece().file;
        while let Some(step) = self.file.opening.as_ref().and_then(|steps| steps.front().copied()) {
            self.await_requests()?;
            if self.has_abandoned {
                return Err(Stop::Yielded);
            }
            match step {
                OpeningStep::Keep { object } => {
                    self.open(file, object, cx)?;
                    self.file.unread_index = None;
                    self.end_opening_step();
                }
                OpeningStep::Visit { object, maps } => {
                    self.release_file(cx)?;
                    if !cx.resources.take_slot(self.address.worker) {
                        return Err(Stop::Blocked);
                    }
                    self.end_opening_step();
                    self.file.stays_open = false;
                    self.request_open(file, object, maps, cx)?;
                }
                OpeningStep::Read { offset, len } => {
                    self.end_opening_step();
                    self.request_index(offset, len, cx)?;
                    self.retire(cx)?;
                    // A file may have a million headers, and the event loop must notice a deadline among them.
                    if self.requests.is_empty() {
                        return Err(Stop::Yielded);
                    }
                }
                OpeningStep::WillNeed { offset, len } => {
                    self.end_opening_step();
                    let started = cx.tick();
                    cx.resources.backend.will_need(self.address.worker, offset, len);
                    self.counters.io_time += cx.tick() - started;
                }
                OpeningStep::Close => {
                    self.release_file(cx)?;
                    self.end_opening_step();
                }
            }
        }
        self.await_requests()?;
        self.file.opening = None;
        Ok(())
    }

    fn end_opening_step(&mut self) {
        self.file.opening.as_mut().and_then(|steps| steps.pop_front());
    }

    /// The rank's first worker to get here opens the rank's files, and the other workers wait for it.
    pub(super) fn join_start(&mut self, cx: &mut Context) -> Step<Stage> {
        if cx.is_capped {
            return Ok(Stage::Claim);
        }
        match cx.state.context.hooks.shared_files.join(self.rank, self.address) {
            Role::Opens => Ok(Stage::OpenAtStart { file: 0 }),
            Role::Waits => Err(Stop::Blocked),
            Role::Shares(files) => {
                self.kept.get_or_insert_default().of_rank = Some(files);
                Ok(Stage::Claim)
            }
        }
    }

    /// Opens one of the rank's files and reads its headers.
    pub(super) fn open_at_start(&mut self, file: u64, cx: &mut Context) -> Step<Stage> {
        let schedule = &cx.state.schedule;
        if self.file.index.is_some_and(|open| open != file) || cx.is_capped {
            self.close(cx)?;
        }
        if file == schedule.files.count || cx.is_capped {
            return Ok(self.end_start(file == schedule.files.count, cx));
        }
        if let Some(piece) = schedule.piece_to_open(file) {
            self.cursor.point_at(piece);
            // The nodes of an index are read only when a worker needs them.
            self.file.looked_up = Some(piece.part);
            self.index(cx)?;
            self.follow_opening(cx)?;
            // Chunks are opened when they are needed.
            if !schedule.files.format.is_folder_of_chunks() {
                self.open(file, 0, cx)?;
                self.read_known_index(cx)?;
            }
        }
        Ok(Stage::OpenAtStart { file: file + 1 })
    }

    /// Hands the files that the worker has opened to its rank, unless `duration` has cut the start short.
    fn end_start(&mut self, is_complete: bool, cx: &Context) -> Stage {
        let mut of_rank = None;
        if is_complete {
            let files = Arc::new(*self.kept.take().unwrap_or_default());
            // The worker has read through these mappings, so it must unmap their pages when its epoch ends.
            let mut own = KeptFiles::default();
            files.objects().for_each(|(id, object)| own.insert(id, object.clone()));
            own.of_rank = Some(files.clone());
            self.kept = Some(Box::new(own));
            of_rank = Some(files);
        }
        cx.state.mailboxes.wake(cx.state.context.hooks.shared_files.publish(self.rank, of_rank));
        Stage::Claim
    }

    /// Whether the worker is opening its rank's files, or is waiting for them.
    pub fn is_starting(&self) -> bool {
        matches!(self.stage, Stage::JoinStart | Stage::OpenAtStart { .. })
    }
}
