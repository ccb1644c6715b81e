//! Linux's cache of file names (the dentry cache): where it saves round trips, and how root empties it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

const FUSE: u32 = libc::FUSE_SUPER_MAGIC as u32;
const NFS: u32 = libc::NFS_SUPER_MAGIC as u32;
/// A path has at most 4,096 bytes, so no directory lies deeper than this below its mount point.
const MAX_DEPTH: usize = 2048;

fn magic_number(folder: BorrowedFd) -> Option<u32> {
    rustix::fs::fstatfs(folder).ok().map(|status| status.f_type as u32)
}

/// Whether the file system is known to send its lookups and opens to a server.
pub fn is_networked(folder: BorrowedFd) -> bool {
    const BEEGFS: u32 = 0x1983_0326;
    const CEPH: u32 = 0x00c3_6400;
    const GPFS: u32 = 0x4750_4653;
    const LUSTRE: u32 = 0x0bd0_0bd0;
    const SMB2: u32 = 0xfe53_4d42;
    matches!(magic_number(folder), Some(FUSE | NFS | BEEGFS | CEPH | GPFS | LUSTRE | SMB2))
}

/// Whether [`drop_names_of_mount`] applies. Other file systems may take a missing option as a request for its default.
pub fn can_drop_names_of_mount(folder: BorrowedFd) -> bool {
    matches!(magic_number(folder), Some(FUSE | NFS))
}

/// Drops the unused names of one file system, by reconfiguring it with no option changed. This needs `CAP_SYS_ADMIN`.
pub fn drop_names_of_mount(folder: BorrowedFd) -> io::Result<()> {
    const FSCONFIG_CMD_RECONFIGURE: libc::c_uint = 7;
    if !can_drop_names_of_mount(folder) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let context = pick_mount_above(folder)?;
    let null = std::ptr::null::<libc::c_char>();
    // SAFETY: the descriptor is open, and this command takes no key and no value.
    match unsafe { libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), FSCONFIG_CMD_RECONFIGURE, null, null, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// `fspick` accepts only the root of a mount, so this goes up from `folder` until it succeeds.
fn pick_mount_above(folder: BorrowedFd) -> io::Result<OwnedFd> {
    const FSPICK_CLOEXEC: libc::c_uint = 1;
    const FSPICK_EMPTY_PATH: libc::c_uint = 8;
    let mut current = folder.try_clone_to_owned()?;
    for _ in 0..MAX_DEPTH {
        let flags = FSPICK_CLOEXEC | FSPICK_EMPTY_PATH;
        // SAFETY: the descriptor is open, and the path is a string that ends in a zero.
        let picked = unsafe { libc::syscall(libc::SYS_fspick, current.as_raw_fd(), c"".as_ptr(), flags) };
        if picked >= 0 {
            // SAFETY: the call has returned a new descriptor that nothing else owns.
            return Ok(unsafe { OwnedFd::from_raw_fd(picked as i32) });
        }
        let error = io::Error::last_os_error();
        if Errno::from_io_error(&error) != Some(Errno::INVAL) {
            return Err(error);
        }
        current = rustix::fs::openat(current.as_fd(), "..", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    }
    Err(io::ErrorKind::NotFound.into())
}

/// Drops the unused names and inodes of every file system on the machine. This needs root.
pub fn drop_all_names() -> io::Result<()> {
    std::fs::write("/proc/sys/vm/drop_caches", "2")
}
