//! Mounts that lack parts of POSIX, such as Mountpoint for S3, and Lustre with `noflock`.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::base::os::{self, Medium};

/// The kernel's own code for an unsupported call, which NFS and Lustre sometimes let out.
const ENOTSUPP: i32 = 524;

/// Whether a `rename` inside one folder, a `flock` or the sync of a folder failed because the mount has no such call.
pub fn is_unsupported(error: &io::Error) -> bool {
    let codes = [libc::ENOSYS, libc::EOPNOTSUPP, ENOTSUPP, libc::ENOLCK, libc::EINVAL, libc::EPERM, libc::EXDEV];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Adds advice to the `diagnostic` of a change to `path`, if `error` may be the refusal of a bucket mount.
pub fn explain_refusal(diagnostic: Diagnostic, path: &Path, error: &io::Error) -> Diagnostic {
    let is_refusal = is_unsupported(error) || error.raw_os_error() == Some(libc::EBADF);
    let is_on_fuse = |folder: &Path| File::open(folder).is_ok_and(|folder| os::medium(folder.as_fd()) == Medium::Fuse);
    if !is_refusal || !path.parent().is_some_and(is_on_fuse) {
        return diagnostic;
    }
    diagnostic.help(
        "a bucket mount such as Mountpoint for S3 only writes new files from start to end, renames nothing, and \
         needs `--allow-delete`; write whole files with `depth = 1`, or give the bucket's URL as `--data`",
    )
}
