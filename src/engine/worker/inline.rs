//! `workers = 0`: the rank's one worker stands for the training loop, so it must do nothing while a step computes.
//!
//! The window alone would not ensure that. It lets a worker finish the samples that the worker has started on, and one
//! request may hold the samples of many batches.

use super::{Context, Worker};

impl Worker {
    /// Whether the worker must wait until the accelerator asks for its next batch. If so, the worker is woken then.
    #[inline]
    pub(super) fn waits_for_step(&mut self, cx: &Context) -> bool {
        if !cx.phase.reads_inline || cx.is_capped {
            return false;
        }
        let Some(rank) = cx.windows.get(self.rank) else { return false };
        self.is_held_by_window = self.is_held_by_window || rank.hold_if_served(self.position, self.address);
        self.is_held_by_window
    }
}
