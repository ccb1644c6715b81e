//! Tells an io_uring that may move data from an io_uring that only serves an event loop.
//!
//! libuv, which torchrun and Node.js use, sets up a ring only to make several changes to an epoll set in one call.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::layout::{Record, kind};
use crate::{log, system};

const ENTRY_BYTES: usize = 64;

/// For each descriptor, modulo the length, the entries of the ring that was last set up on it.
static ENTRIES: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];
static IS_REPORTED: AtomicBool = AtomicBool::new(false);

/// Logs, once for each program, that its requests cannot be seen.
pub fn report() {
    if !IS_REPORTED.swap(true, Relaxed) {
        log::event(kind::ASYNC_IO, system::now(), Record::default(), &[]);
    }
}

/// `parameters` is the `struct io_uring_params` that the kernel has just filled in.
pub fn on_setup(ring: usize, parameters: usize) {
    const NO_SQARRAY: u32 = 1 << 16;
    // SAFETY: the kernel has just written these words.
    let [entries, _, flags] = unsafe { (parameters as *const [u32; 3]).read_unaligned() };
    // Other flags may change the entries' layout, or let the kernel take entries without a call.
    if flags & !NO_SQARRAY != 0 {
        return report();
    }
    ENTRIES[ring % ENTRIES.len()].store(entries, Relaxed);
    log::event(kind::WATCHED_RING, system::now(), Record::default(), &[]);
}

pub fn before_submit(ring: usize) {
    if !IS_REPORTED.load(Relaxed) && has_only_epoll_changes(ring) != Some(true) {
        report();
    }
}

/// The library maps the entries itself, since it cannot know whether the job's mapping of them still exists.
fn has_only_epoll_changes(ring: usize) -> Option<bool> {
    const ENTRIES_OFFSET: usize = 0x1000_0000;
    const NOP: u8 = 0;
    const EPOLL_CTL: u8 = 29;
    let bytes = ENTRIES[ring % ENTRIES.len()].load(Relaxed) as usize * ENTRY_BYTES;
    // SAFETY: the mapping is new, shared and read-only, and each entry's first byte lies inside it.
    unsafe {
        let entries = system::call(system::MMAP, [0, bytes, 1, 1, ring, ENTRIES_OFFSET])?;
        let mut operations =
            (0..bytes).step_by(ENTRY_BYTES).map(|start| ((entries + start) as *const u8).read_volatile());
        let is_harmless = operations.all(|operation| matches!(operation, NOP | EPOLL_CTL));
        system::call(system::MUNMAP, [entries, bytes]);
        Some(is_harmless)
    }
}
