//! A worker of a `list` phase: it opens a folder, asks for page after page of its entries, and closes it.

use super::file::Action;
use super::{Context, Stage, Step, Stop, Worker};
use crate::base::units::Nanos;
use crate::format::FolderTree;
use crate::storage::{Page, Request};

fn tree<'a>(cx: &Context<'a>) -> &'a FolderTree {
    cx.state.schedule.files.folder_tree.as_deref().expect("the phase lists folders")
}

impl Worker {
    /// Opens the cursor's folder once its parent is listed. If the stream has stages, or in a `mix`, the rank may never
    /// list the parent, and the worker does not wait.
    pub(super) fn open_folder(&mut self, cx: &mut Context) -> Step<Stage> {
        if cx.is_capped && self.file.index.is_none() {
            return Ok(self.abandon_unit(0));
        }
        let folder = self.cursor.piece().file;
        if cx.phase.walks_folders()
            && let Some(parent) = tree(cx).parent(folder)
            && !self.rank_state(cx).walk().is_done(parent, self.address)
        {
            return Err(Stop::Blocked);
        }
        self.await_rate(0, cx)?;
        self.open(folder, 0, cx)?;
        // The wait for a request's turn and the open come before the first page, and are not part of its latency.
        self.scheduled = self.scheduled.map(|due| due + (self.file.opened_at - self.file.open_started_at));
        Ok(Stage::ListFolder { page: 0 })
    }

    /// Asks for one page of the open folder's entries.
    pub(super) fn list_page(&mut self, page: u64, cx: &mut Context) -> Step<Stage> {
        if cx.is_capped {
            return Ok(self.abandon_unit(0));
        }
        self.await_rate(0, cx)?;
        let holdings = tree(cx).holdings(self.cursor.piece().file);
        let expected = Page {
            entries: holdings.entries_in_page(page, cx.phase.remote),
            is_last: page + 1 >= holdings.calls(cx.phase.remote),
        };
        self.stage = Stage::ListFolder { page: page + 1 };
        self.control(Action::List, Request::List { expected }, cx).map(|()| self.stage)
    }

    /// Counts a page that has just arrived. A folder counts as one sample, which its last page completes.
    pub(super) fn count_page(&mut self, page: Page, started: Nanos, cx: &mut Context) {
        self.counters.entries += page.entries;
        if page.is_last && cx.phase.remote.is_none() {
            // This call only found the folder's end. As a request, it would double the rate of listings.
            self.counters.overhead_requests += 1;
            self.deliver(1, self.position, self.counters.finished_at, cx);
        } else {
            self.count_without_bytes(page.is_last.into(), started, cx);
        }
        if !page.is_last {
            return;
        }
        self.stage = Stage::CloseFolder;
        if cx.phase.walks_folders() {
            cx.state.mailboxes.wake(self.rank_state(cx).walk().finish(self.cursor.piece().file));
        }
    }

    pub(super) fn close_folder(&mut self, cx: &mut Context) -> Step<Stage> {
        self.close(cx)?;
        self.advance_cursor(cx).map(|()| Stage::Work)
    }
}
