//! How a worker puts files aside, takes them up again and closes them, under `open = keep` and `open = at_start`.

use super::file::Action;
use super::{Context, Step, Stop, Worker};
use crate::engine::kept_files::{Headers, KeptObject, ObjectId};
use crate::lang::spec::{Cache, Open};
use crate::storage::Request;

impl Worker {
    /// Makes a kept object the current one, and returns whether there was such an object. If there was none, makes room
    /// for one.
    #[inline(never)]
    pub(super) fn resume(&mut self, id: ObjectId, cx: &mut Context) -> Step<bool> {
        if !self.kept.get_or_insert_default().has(id) {
            let room = cx.phase.max_kept_files.map_or(u64::MAX, |max| max - 1);
            return self.close_oldest(room, cx).map(|()| false);
        }
        if !cx.resources.take_slot(self.address.worker) {
            return Err(Stop::Blocked);
        }
        let kept = self.kept.as_mut().and_then(|kept| kept.take(id)).expect("the object is kept");
        cx.resources.backend.take_up(self.address.worker, kept.handle);
        self.file.index = Some(id.0);
        self.file.object = id.1;
        self.file.len = kept.len;
        self.file.id = kept.id;
        self.file.opened_at = cx.state.start;
        self.file.is_open = true;
        self.file.stays_open = true;
        self.file.unread_index = None;
        self.file.awaits_first_request = false;
        Ok(true)
    }

    /// Puts the current object aside without closing it.
    #[inline(never)]
    pub(super) fn put_aside(&mut self, cx: &mut Context) {
        let Some(handle) = cx.resources.backend.put_aside(self.address.worker) else { return };
        let id = (self.file.index.unwrap_or(0), self.file.object);
        self.kept.get_or_insert_default().insert(id, KeptObject { handle, len: self.file.len, id: self.file.id });
        self.file.is_open = false;
        self.file.is_written = false;
        cx.resources.return_slot();
    }

    /// Remembers what the worker has read of the headers of the file that it is leaving.
    #[inline(never)]
    pub(super) fn keep_headers(&mut self, cx: &Context) {
        let (Some(file), Some(layout)) = (self.file.index, self.file.layout.take()) else { return };
        let kept = self.kept.get_or_insert_default();
        if cx.phase.max_kept_files.is_none() || kept.has_object_of(file) {
            let index_nodes = self.file.index_nodes.take();
            kept.headers
                .insert(file, Headers { layout, metadata_requested: self.file.metadata_requested, index_nodes });
        }
    }

    /// Takes up the kept headers of the cursor's file, and returns whether there were any.
    pub(super) fn recall_headers(&mut self, cx: &Context) -> bool {
        let file = self.cursor.piece().file;
        let Some(headers) = self.kept.as_mut().and_then(|kept| kept.take_headers(file)) else { return false };
        self.adopt(Some(headers.layout), cx);
        self.file.metadata_requested = headers.metadata_requested;
        self.file.index_nodes = headers.index_nodes;
        true
    }

    /// Closes the objects that were used longest ago, until at most `max_left` are kept.
    fn close_oldest(&mut self, max_left: u64, cx: &mut Context) -> Step {
        while let Some(kept) = self.kept.as_mut().filter(|kept| kept.len() > max_left) {
            if !cx.resources.take_slot(self.address.worker) {
                return Err(Stop::Blocked);
            }
            let (id, object) = kept.take_oldest().expect("some objects are kept");
            cx.resources.backend.take_up(self.address.worker, object.handle);
            self.control(Action::CloseKept(id), Request::Close { is_cut: false }, cx)?;
        }
        Ok(())
    }

    /// Ends the worker's epoch. Closes the current file, and each kept file that does not outlive the epoch.
    pub(super) fn close_all(&mut self, cx: &mut Context) -> Step {
        self.close(cx)?;
        if cx.phase.open == Open::Keep && !cx.phase.persistent_workers {
            self.close_oldest(0, cx)?;
        }
        // The kernel evicts no page that is mapped. A worker process that ends takes its page tables with it.
        let unmaps_pages = cx.phase.cache == Cache::Cold || !cx.phase.persistent_workers;
        for (id, object) in self.kept.iter().flat_map(|kept| kept.objects()) {
            object.handle.end_epoch(unmaps_pages).map_err(|error| self.object_fault("read", id, &error, cx))?;
        }
        if !cx.phase.persistent_workers {
            self.kept = None;
        }
        Ok(())
    }

    pub(super) fn object_fault(
        &self,
        verb: &str,
        (file, object): ObjectId,
        error: &std::io::Error,
        cx: &Context,
    ) -> Stop {
        let path = cx.state.context.folder.join(cx.state.schedule.files.name(file, object));
        self.fail(cx, self.faults(cx).io(verb, &path, error))
    }
}
