//! The system calls of a timed phase.
//!
//! A tracer in `LD_PRELOAD`, such as `wlrun record` or Darshan, sees only calls that go through libc. Without one, the
//! calls skip libc, whose bookkeeping for thread cancellation shows in small cached reads.
//!
//! The CPU mispredicts each return from a function that was entered before a system call. So these calls are inlined,
//! and so are the functions that lead to them.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags, RawMode};
use rustix::io::Errno;
use rustix::path::Arg;

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("LD_PRELOAD").is_some());

#[inline(always)]
pub fn read_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<usize> {
    if *IS_TRACED { file.read_at(out, offset) } else { Ok(rustix::io::pread(file, out, offset)?) }
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    if *IS_TRACED { file.write_at(bytes, offset) } else { Ok(rustix::io::pwrite(file, bytes, offset)?) }
}

#[inline(always)]
pub fn open_at(folder: BorrowedFd, name: &str, flags: OFlags, mode: RawMode) -> io::Result<File> {
    if *IS_TRACED {
        return open_through_libc(folder, name, flags, mode);
    }
    Ok(rustix::io::retry_on_intr(|| rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(mode)))?.into())
}

#[allow(unsafe_code)]
fn open_through_libc(folder: BorrowedFd, name: &str, flags: OFlags, mode: RawMode) -> io::Result<File> {
    let open = || {
        name.into_with_c_str(|name| {
            // SAFETY: the name ends in a NUL, and the folder stays open during the call.
            match unsafe {
                libc::openat(folder.as_raw_fd(), name.as_ptr(), flags.bits() as i32, libc::c_uint::from(mode))
            } {
                -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
                // SAFETY: the descriptor is new, so nothing else owns it.
                descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
            }
        })
    };
    Ok(rustix::io::retry_on_intr(open)?)
}

/// Network file systems report failed writes on close, which dropping the file would hide.
#[allow(unsafe_code)]
#[inline(always)]
pub fn close(file: File) -> io::Result<u64> {
    // SAFETY: the file gives up its descriptor, so nothing else closes or uses it.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(0) } else { Err(io::Error::last_os_error()) }
}
