//! A worker's one file: opening, indexing, syncing and closing it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::count::WorkerCounters;
use super::{Context, Stage, Step, Stop, Worker, errors};
use crate::base::units::{Bytes, Nanos};
use crate::engine::kept_files::{IndexNodes, ObjectId};
use crate::format::{Decoder, Indexed, Layout, MetadataRange, OpeningStep, Part};
use crate::lang::spec::{Open, Verb, Word};
use crate::result::{Event, EventKind};
use crate::storage::{Completion, Request, Tag};

#[derive(Default)]
pub struct FileState {
    /// The file in use. It may be closed for a while where descriptors are scarce.
    pub index: Option<u64>,
    pub object: u64,
    pub is_open: bool,
    /// Whether the open object is put aside, instead of closed, when the worker turns to another.
    pub stays_open: bool,
    /// Under `open = per_sample`, whether the file was opened for an earlier sample.
    pub has_served_sample: bool,
    /// Under `first_request`, whether the object has had no request yet, and the object that was opened last.
    pub awaits_first_request: bool,
    last_opened: Option<u64>,
    /// What remains of the steps with which the format's library opens a file to keep it.
    #[allow(clippy::box_collection, reason = "few workers have any, and a host may have 100,000 workers")]
    pub opening: Option<Box<VecDeque<OpeningStep>>>,
    pub unread_index: Option<(u64, u64)>,
    awaits_index: bool,
    /// How many of the layout's metadata ranges have been requested.
    pub metadata_requested: usize,
    /// The part whose nodes of the index were queued last. The nodes are boxed because few formats have any.
    pub looked_up: Option<Part>,
    pub index_nodes: Option<Box<IndexNodes>>,
    pub len: u64,
    /// A hash of the open object's path, where traffic is counted or the page cache is modelled.
    pub id: u64,
    pub open_started_at: Nanos,
    pub opened_at: Nanos,
    pub layout: Option<Layout>,
    /// The decoder is boxed because most workers have none, and a host may have 100,000 workers.
    pub decoder: Option<Box<Decoder>>,
    /// Whether the file was written since it was opened or synced.
    pub is_written: bool,
    /// Whether this worker writes the whole file, and so can sync it by itself.
    pub syncs_on_close: bool,
}

/// An operation on the file as a whole, during which the worker does nothing else.
#[derive(Clone, Copy)]
pub struct Control {
    action: Action,
    started: Nanos,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Open,
    Sync,
    Close,
    /// A request for one page of a folder's entries.
    List,
    /// The close of an object that the worker has kept.
    CloseKept(ObjectId),
    /// The metadata call that is the phase's verb, and the samples that it completes.
    Metadata {
        completes: u64,
    },
}

impl Worker {
    /// Opens one of a file's objects, in place of any other.
    #[inline(always)]
    pub(super) fn open(&mut self, file: u64, object: u64, cx: &mut Context) -> Step {
        if self.file.is_open && self.file.object == object { Ok(()) } else { self.open_another(file, object, cx) }
    }

    #[inline(never)]
    fn open_another(&mut self, file: u64, object: u64, cx: &mut Context) -> Step {
        self.release_file(cx)?;
        if cx.phase.open.keeps_files() && self.resume((file, object), cx)? {
            return Ok(());
        }
        if !cx.resources.take_slot(self.address.worker) {
            return Err(Stop::Blocked);
        }
        self.file.stays_open = cx.phase.open == Open::Keep || self.is_starting();
        self.file.unread_index =
            self.file.layout.as_ref().and_then(|layout| layout.index_range(object, self.cursor.piece().part));
        if let Some(footer) = cx.phase.wanted.footer_request {
            self.file.unread_index = cx.state.schedule.files.tail(file, footer.get());
        }
        self.request_open(file, object, true, cx)
    }

    /// The worker must have a file slot, and no current file. `maps` says whether `io = mmap` applies.
    pub(super) fn request_open(&mut self, file: u64, object: u64, maps: bool, cx: &mut Context) -> Step {
        (self.file.index, self.file.object) = (Some(file), object);
        if cx.phase.wanted.first_request.is_some() {
            // An object that was closed only because descriptors are scarce goes on where it was.
            self.file.awaits_first_request |= self.file.last_opened.replace(object) != Some(object);
        }
        let mut name = std::mem::take(&mut cx.resources.name);
        name.clear();
        cx.state.schedule.files.push_name(file, object, &mut name);
        if cx.state.context.hooks.traffic.is_some() || cx.state.context.hooks.page_cache.is_some() {
            self.file.id = BuildHasherDefault::<DefaultHasher>::new().hash_one(cx.state.context.folder.join(&name));
        }
        // Opening an object makes no request unless it is measured, so an empty object always is.
        let needs_len = if cx.phase.moves_no_bytes { cx.phase.remote.is_some() } else { self.file.layout.is_none() };
        let measure = cx.phase.verb == Verb::Read && needs_len;
        let len = if cx.phase.uploads() {
            self.cursor.encoder().and_then(|encoder| encoder.len_of(object))
        } else if cx.state.context.hooks.sampled_ranks.is_some() && cx.phase.reads_mapped_dataset() {
            cx.state.schedule.files.mapped_len(file)
        } else {
            None
        };
        let opened = self.control(Action::Open, Request::Open { name: &name, measure, len, maps }, cx);
        cx.resources.name = name;
        opened
    }

    /// Reads the open object's index as a real reader would, although wlrun already knows the layout.
    #[inline]
    pub(super) fn read_known_index(&mut self, cx: &mut Context) -> Step {
        if let Some((offset, len)) = self.file.unread_index.take() {
            self.file.awaits_index = true;
            self.request_index(offset, len, cx)?;
            self.retire(cx)?;
        }
        if self.file.awaits_index {
            self.await_requests()?;
            self.file.awaits_index = false;
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, layout: Option<Layout>, cx: &Context) {
        let (files, file) = (&cx.state.schedule.files, self.cursor.piece().file);
        self.file.decoder =
            layout.as_ref().and_then(|layout| files.decoder(file, layout, cx.phase.decode)).map(Box::new);
        (self.file.index, self.file.layout) = (Some(file), layout);
    }

    /// Reads the file's index, unless its layout is known.
    #[inline(always)]
    pub(super) fn index(&mut self, cx: &mut Context) -> Step {
        if self.file.layout.as_ref().is_some_and(Layout::needs_no_metadata) { Ok(()) } else { self.read_index(cx) }
    }

    #[inline(never)]
    fn read_index(&mut self, cx: &mut Context) -> Step {
        if self.file.index.is_none() && !self.recall_headers(cx) {
            self.adopt(cx.state.schedule.files.layout(self.cursor.piece().file), cx);
            if cx.phase.open.keeps_files() {
                self.queue_opening(cx);
            }
        }
        while self.file.layout.is_none() {
            if self.has_abandoned {
                return Err(Stop::Yielded);
            }
            self.open(self.cursor.piece().file, 0, cx)?;
            self.await_requests()?;
            self.feed_index(0, &[], cx)?;
            self.retire(cx)?;
        }
        while let Some((offset, len)) = self.lacking() {
            if self.has_abandoned {
                return Err(Stop::Yielded);
            }
            self.open(self.cursor.piece().file, 0, cx)?;
            self.await_requests()?;
            self.request_index(offset, len, cx)?;
            self.retire(cx)?;
        }
        self.read_metadata(cx)
    }

    /// Reads the file's metadata as its library would: one range after another, and all before the first sample.
    #[inline]
    fn read_metadata(&mut self, cx: &mut Context) -> Step {
        while let Some(MetadataRange { object, offset, len }) = self.unread_metadata() {
            self.open(self.cursor.piece().file, object, cx)?;
            self.await_requests()?;
            self.file.metadata_requested += 1;
            self.file.awaits_index = true;
            self.request_index(offset, len, cx)?;
            self.retire(cx)?;
        }
        self.read_index_nodes(cx)
    }

    /// Reads the nodes of the index that lead to the current parts, unless they were read since the file was opened.
    #[inline]
    fn read_index_nodes(&mut self, cx: &mut Context) -> Step {
        let FileState { layout: Some(layout), looked_up, index_nodes, .. } = &mut self.file else { return Ok(()) };
        let part = self.cursor.piece().part;
        if looked_up.replace(part) != Some(part) {
            let mut queue = |node| {
                let nodes = index_nodes.get_or_insert_default();
                if nodes.cached.insert(node) {
                    nodes.unread.push_back(node);
                }
            };
            self.cursor.parts().for_each(|part| layout.each_lookup(part, &mut queue));
        }
        while let Some(node) = self.file.index_nodes.as_ref().and_then(|nodes| nodes.unread.front().copied()) {
            if self.has_abandoned {
                return Err(Stop::Yielded);
            }
            self.open(self.cursor.piece().file, node.object, cx)?;
            self.await_requests()?;
            self.file.index_nodes.as_mut().and_then(|nodes| nodes.unread.pop_front());
            self.file.awaits_index = true;
            self.request_index(node.offset, node.len, cx)?;
            self.retire(cx)?;
        }
        Ok(())
    }

    #[inline]
    fn unread_metadata(&self) -> Option<MetadataRange> {
        self.file.layout.as_ref()?.metadata(self.cursor.piece().part).get(self.file.metadata_requested).copied()
    }

    fn lacking(&self) -> Option<(u64, u64)> {
        let layout = self.file.layout.as_ref()?;
        self.cursor.parts().find_map(|part| layout.missing_range(part))
    }

    /// Passes index bytes to the format. The format first asks for the end of the file, and then for more if it needs
    /// more.
    pub(super) fn feed_index(&mut self, offset: u64, bytes: &[u8], cx: &mut Context) -> Step {
        let schedule = &cx.state.schedule;
        if let Some(layout) = &self.file.layout {
            layout.feed(offset, bytes).map_err(|corruption| self.damaged(corruption, cx))?;
        } else {
            match schedule.files.index(self.cursor.piece().file, self.file.len, bytes, schedule.takes_rows()) {
                Ok(Indexed::Done(layout)) => self.adopt(Some(layout), cx),
                Ok(Indexed::NeedsTail(len)) => self.request_index(self.file.len - len, len, cx)?,
                Err(corruption) => return Err(self.damaged(corruption, cx)),
            }
        }
        Ok(())
    }

    /// Notes who will sync the file that is about to be written.
    pub(super) fn note_write(&mut self, cx: &Context) {
        if let Some(every) = cx.phase.syncs.every {
            self.unsynced_writes += 1;
            if self.unsynced_writes == every {
                self.stage = Stage::SyncWrites;
            }
        }
        if std::mem::replace(&mut self.file.is_written, true) || !cx.phase.fsync {
            return;
        }
        self.file.syncs_on_close = cx.state.schedule.takes_whole_files();
        if !self.file.syncs_on_close {
            self.rank_state(cx).mark_unsynced(self.cursor.piece().file, self.file.object);
        }
    }

    pub(super) fn sync(&mut self, cx: &mut Context) -> Step {
        self.control(Action::Sync, Request::Sync { is_data_only: false }, cx)
    }

    #[cold]
    pub(super) fn sync_writes(&mut self, cx: &mut Context) -> Step<Stage> {
        self.await_requests()?;
        self.unsynced_writes = 0;
        self.stage = Stage::Work;
        let request = Request::Sync { is_data_only: cx.phase.syncs.is_data_only };
        self.control(Action::Sync, request, cx).map(|()| Stage::Work)
    }

    /// Closes the file, but remembers its layout.
    pub(super) fn release_file(&mut self, cx: &mut Context) -> Step {
        self.await_requests()?;
        if std::mem::take(&mut self.file.syncs_on_close) {
            self.sync(cx)?;
        }
        if self.file.is_open && self.file.stays_open {
            self.put_aside(cx);
        }
        if self.file.is_open {
            self.control(
                Action::Close,
                Request::Close { is_cut: self.has_abandoned || self.stop_point().is_some() },
                cx,
            )
        } else {
            Ok(())
        }
    }

    pub(super) fn close(&mut self, cx: &mut Context) -> Step {
        self.release_file(cx)?;
        if cx.phase.open.keeps_files() {
            self.keep_headers(cx);
        }
        self.file = FileState::default();
        Ok(())
    }

    #[inline(always)]
    pub(super) fn control(&mut self, action: Action, request: Request, cx: &mut Context) -> Step {
        self.control = Some(Control { action, started: cx.tick() });
        let completion = cx
            .resources
            .backend
            .submit(Tag { worker: self.address.worker, ticket: 0 }, request)
            .ok_or(Stop::Blocked)?;
        cx.tick();
        self.complete(completion, cx)
    }

    /// Handles a completion that happened at the event loop's latest reading of the clock.
    pub fn complete(&mut self, completion: Completion, cx: &mut Context) -> Step {
        self.counters.finished_at = cx.resources.now;
        let Some(Control { action, started }) = self.control.take() else {
            return self.complete_request(completion, cx);
        };
        let now = cx.resources.now;
        self.counters.io_time += now - started;
        let verb = match action {
            Action::Open => "open",
            Action::Sync => "sync",
            Action::Close | Action::CloseKept(_) => "close",
            Action::List | Action::Metadata { .. } => cx.phase.verb.word(),
        };
        let id = match action {
            Action::CloseKept(id) => id,
            _ => (self.file.index.unwrap_or(self.cursor.piece().file), self.file.object),
        };
        let value = match completion.result {
            Ok(value) => value,
            Err(error) => {
                let fault = self.object_fault(verb, id, &error, cx);
                self.undo(action, cx);
                return Err(self.count_error(fault, errors::kind(&error), started, cx));
            }
        };
        if let Some(trace) = &cx.state.context.hooks.trace {
            let file = || cx.state.schedule.files.name(id.0, id.1);
            let what = || EventKind::Operation { verb, file: file(), range: None };
            trace.add(|| Event { rank: self.global_rank(cx), start: started.get(), end: now.get(), what: what() });
        }
        // A sync, and the close of an upload, take as long as there is data to write.
        if matches!(action, Action::Open | Action::List | Action::Metadata { .. }) {
            self.note_if_slow(started, cx);
        }
        match action {
            Action::Open => {
                if cx.phase.uploads() {
                    let WorkerCounters { payload, overhead, requests, samples, .. } = self.counters;
                    self.extras().counts_at_open = (payload, overhead, requests, samples);
                }
                self.file.open_started_at = started;
                self.file.opened_at = now;
                (self.file.is_open, self.file.len) = (true, value);
                self.counters.opens += 1;
                cx.distributions().open_latency.saturating_record((now - started).get());
            }
            Action::Metadata { completes } => self.count_without_bytes(completes, started, cx),
            Action::List => self.count_page(value.into(), started, cx),
            Action::Sync => {
                self.file.is_written = false;
                self.counters.syncs += 1;
                cx.distributions().record_sync(now - started);
                self.extras().sync_time = Some(now - started);
                cx.record_durable(self.take_undurable());
            }
            Action::CloseKept(_) => cx.resources.return_slot(),
            Action::Close => {
                self.file.is_open = false;
                self.file.is_written = false;
                cx.resources.return_slot();
                if cx.phase.uploads() && value > 0 {
                    self.retract(Bytes(value), cx);
                }
            }
        }
        Ok(())
    }
}
