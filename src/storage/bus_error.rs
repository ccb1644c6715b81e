//! Copies through a mapping whose file may be cut short or fail, which the kernel reports only by SIGBUS.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::{mem, ptr};

/// The handler that was there before, and the size of a page.
static BEFORE: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

thread_local! {
    /// The address range that this thread is copying. The signal handler clears it.
    static GUARDED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Runs `copy`, and returns whether it could access all of `range`. If not, part of the mapping no longer shows its
/// file.
///
/// # Safety
/// `range` lies in a live mapping that no reference points into. After a failure, any thread that shares the mapping
/// reads zeros there, so the failure must end the phase.
pub unsafe fn survive(range: Range<usize>, copy: impl FnOnce()) -> bool {
    BEFORE.get_or_init(install);
    GUARDED.set((range.start, range.end));
    compiler_fence(SeqCst);
    copy();
    compiler_fence(SeqCst);
    GUARDED.take() == (range.start, range.end)
}

fn install() -> (libc::sigaction, usize) {
    // SAFETY: zeros are a valid `sigaction`, and `handle` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let [mut action, mut before]: [libc::sigaction; 2] = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigaction(libc::SIGBUS, &action, &mut before);
        (before, rustix::param::page_size())
    }
}

/// Maps anonymous memory over the range, so that the copy can finish. For any other fault it restores the earlier
/// handler, which gets the signal when the fault repeats.
extern "C" fn handle(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let (Some((before, page)), (start, end)) = (BEFORE.get(), GUARDED.take()) else { return };
    let (first, access) = (start & !(page - 1), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel gives a valid `info`, the pages belong to `survive`'s caller, and neither call takes a lock.
    unsafe {
        let is_guarded = (start..end).contains(&((*info).si_addr() as usize));
        if !is_guarded || libc::mmap(first as *mut c_void, end - first, access, flags, -1, 0) == libc::MAP_FAILED {
            libc::sigaction(libc::SIGBUS, before, ptr::null_mut());
        }
    }
}
