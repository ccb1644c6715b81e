//! Prepares the environment that makes a job load the library, and tells the library when to stop.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;

use super::layout::{
    BLOCK_BYTES, Control, EXTENSION, FAULTS_OVERDUE, FAULTS_UNSAMPLED, FAULTS_WANTED, FULL, LIBRARY_PREFIX, STOPPED,
    VARIABLE,
};
use crate::base::host;

/// It is empty on a system for which `build.rs` does not compile the library.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// One recorder's log on this host, and its copy of the library.
pub struct Session {
    path_start: PathBuf,
    log: File,
    library: PathBuf,
    is_library_temporary: bool,
}

impl Session {
    /// `logs` is absolute, and `rank` tells this recorder from the others that write there.
    pub fn start(logs: &Path, rank: u32) -> io::Result<Self> {
        if LIBRARY.is_empty() {
            return Err(io::Error::other("recording needs Linux with glibc, on x86-64 or AArch64"));
        }
        let create = |path: &Path| File::options().read(true).write(true).create_new(true).mode(0o600).open(path);
        let path_start = logs.join(format!("rank-{rank}"));
        let mut log = create(&path_start.with_extension(format!("{}.{EXTENSION}", host::identity().0)))?;
        log.write_all(&[0; BLOCK_BYTES as usize])?;

        // Beside the logs, the ranks on other hosts find the library too.
        let temporary = [std::env::temp_dir(), "/dev/shm".into()];
        let folder =
            [logs].into_iter().chain(temporary.iter().map(PathBuf::as_path)).find(|folder| can_preload_from(folder));
        let folder =
            folder.ok_or_else(|| io::Error::other("neither that folder nor the temporary one allows programs"))?;
        let library = folder.join(format!("{LIBRARY_PREFIX}{rank}-{}.so", std::process::id()));
        create(&library)?.write_all(LIBRARY)?;
        Ok(Self { path_start, log, library, is_library_temporary: folder != logs })
    }

    pub fn environment(&self) -> [(&'static OsStr, OsString); 2] {
        // A sanitizer's or an allocator's library must stay the first.
        let mut preload = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        if !preload.is_empty() {
            preload.push(":");
        }
        preload.push(&self.library);
        [("LD_PRELOAD".as_ref(), preload), (VARIABLE.as_ref(), self.path_start.clone().into())]
    }

    fn control_word(&self, offset: usize) -> Option<u32> {
        let mut word = [0; 4];
        self.log.read_exact_at(&mut word, offset as u64).ok().map(|()| u32::from_ne_bytes(word))
    }

    fn set_control_word(&self, offset: usize, value: u32) {
        _ = self.log.write_all_at(&value.to_ne_bytes(), offset as u64);
    }

    pub fn is_full(&self) -> bool {
        self.control_word(offset_of!(Control, state)) == Some(FULL)
    }

    /// The job's processes on this host stop logging, and go on.
    pub fn stop(&self) {
        if !self.is_full() {
            self.set_control_word(offset_of!(Control, state), STOPPED);
        }
        self.set_samples_faults(true);
    }

    /// Until this is set, a process that maps a file asks for its page faults to be sampled, and waits.
    pub fn set_samples_faults(&self, samples: bool) {
        self.set_control_word(offset_of!(Control, faults), if samples { 0 } else { FAULTS_UNSAMPLED });
    }

    pub fn wants_faults(&self) -> bool {
        matches!(self.control_word(offset_of!(Control, faults)), Some(FAULTS_WANTED | FAULTS_OVERDUE))
    }

    /// The bytes that the library has written for itself.
    pub fn log_bytes(&self) -> u64 {
        self.log.metadata().map_or(0, |status| status.len().saturating_sub(BLOCK_BYTES))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_library_temporary {
            _ = fs::remove_file(&self.library);
        }
    }
}

/// `LD_PRELOAD` has no way to quote its separators, and expands `$`.
fn can_preload_from(folder: &Path) -> bool {
    let is_plain = folder.is_absolute() && !folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    // The flag is `ST_NOEXEC`, which only Linux names.
    let no_exec = StatVfsMountFlags::from_bits_retain(8);
    is_plain && rustix::fs::statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(no_exec))
}
