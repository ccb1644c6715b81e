//! The calls of MPI-IO. They block, and any thread may make them.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use libloading::os::unix::Library;

use super::mpi::{Constants, call};

/// Open MPI and MPICH use the same values for these modes.
const MODE_CREATE: c_int = 1;
const MODE_READ: c_int = 2;
const MODE_READ_WRITE: c_int = 8;
const MAX_HINT: usize = 255;

/// An `MPI_File`, which is an address in both Open MPI and MPICH. Closing the file consumes it.
pub struct File {
    address: usize,
    writes: bool,
    is_collective: bool,
}

/// Larger than any library's `MPI_Status`.
type Status = [u64; 8];

pub trait Files: Send + Sync {
    /// Opens a file. With a channel, all hosts open the file together, and each call on it is collective.
    fn open(&self, channel: Option<usize>, path: &Path, writes: bool, hints: &[(&str, String)])
    -> Result<File, String>;
    /// The value that the library actually uses for a hint.
    fn hint(&self, file: &File, key: &str) -> Result<Option<String>, String>;
    fn size(&self, file: &File) -> Result<u64, String>;
    fn transfer(&self, file: &File, offset: u64, bytes: &mut [u8]) -> Result<usize, String>;
    fn sync(&self, file: &File) -> Result<(), String>;
    fn close(&self, file: File) -> Result<(), String>;
    /// Whether `flag` is true on any host.
    fn any(&self, channel: usize, flag: bool) -> Result<bool, String>;
}

pub(super) struct Calls<H> {
    pub library: &'static Library,
    pub constants: Constants<H>,
    pub channels: Arc<Mutex<Vec<H>>>,
    /// An open is collective even on `MPI_COMM_SELF`, and MPI forbids two such calls at once on one communicator.
    pub opening: Mutex<()>,
}

fn text(bytes: impl AsRef<[u8]>) -> Result<CString, String> {
    CString::new(bytes.as_ref()).map_err(|error| error.to_string())
}

impl<H: Copy> Calls<H> {
    fn communicator(&self, channel: usize) -> H {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)[channel]
    }
}

impl<H: Copy + Default + Send + Sync> Files for Calls<H> {
    fn open(
        &self,
        channel: Option<usize>,
        path: &Path,
        writes: bool,
        hints: &[(&str, String)],
    ) -> Result<File, String> {
        let library = self.library;
        let path = text(path.as_os_str().as_bytes())?;
        let mut info = H::default();
        let mut address = 0;
        let communicator = channel.map_or(self.constants.comm_self, |channel| self.communicator(channel));
        // A writer needs read access too, because a write with holes reads the bytes in between.
        let mode = if writes { MODE_CREATE | MODE_READ_WRITE } else { MODE_READ };
        let _one_at_a_time = channel.is_none().then(|| self.opening.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the signatures are the standard's, and each text and local outlives its call.
        unsafe {
            call!(library, MPI_Info_create(&mut info => *mut H))?;
            for (key, value) in hints {
                let key = text(key)?;
                let value = text(value)?;
                call!(library, MPI_Info_set(info => H, key.as_ptr() => *const c_char, value.as_ptr() => *const c_char))?;
            }
            let opened = call!(library, MPI_File_open(
                communicator => H, path.as_ptr() => *const c_char, mode => c_int, info => H, &mut address => *mut usize,
            ));
            opened.and(call!(library, MPI_Info_free(&mut info => *mut H)))?;
        }
        Ok(File { address, writes, is_collective: channel.is_some() })
    }

    fn hint(&self, file: &File, key: &str) -> Result<Option<String>, String> {
        let library = self.library;
        let key = text(key)?;
        let mut info = H::default();
        let mut value = [0_u8; MAX_HINT + 1];
        let mut is_set = 0;
        // SAFETY: the file is open, and `value` has room for the length given and a zero.
        unsafe {
            call!(library, MPI_File_get_info(file.address => usize, &mut info => *mut H))?;
            call!(library, MPI_Info_get(
                info => H, key.as_ptr() => *const c_char, MAX_HINT as c_int => c_int,
                value.as_mut_ptr().cast() => *mut c_char, &mut is_set => *mut c_int,
            ))?;
            call!(library, MPI_Info_free(&mut info => *mut H))?;
        }
        if is_set == 0 {
            return Ok(None);
        }
        Ok(CStr::from_bytes_until_nul(&value).ok().map(|value| value.to_string_lossy().into()))
    }

    fn size(&self, file: &File) -> Result<u64, String> {
        let mut size = 0;
        // SAFETY: the file is open, and an `MPI_Offset` has 64 bits.
        unsafe { call!(self.library, MPI_File_get_size(file.address => usize, &mut size => *mut i64)) }?;
        Ok(size as u64)
    }

    fn transfer(&self, file: &File, offset: u64, bytes: &mut [u8]) -> Result<usize, String> {
        let library = self.library;
        let byte = self.constants.byte;
        let mut status = Status::default();
        let mut moved = 0;
        let len = c_int::try_from(bytes.len()).map_err(|error| error.to_string())?;
        macro_rules! transfer {
            ($name:ident) => {
                call!(library, $name(
                    file.address => usize, offset as i64 => i64, bytes.as_mut_ptr().cast() => *mut c_void, len => c_int,
                    byte => H, &mut status => *mut Status,
                ))
            };
        }
        // SAFETY: the file is open, the four calls have one signature, and `bytes` is `len` long and borrowed until they end.
        unsafe {
            match (file.writes, file.is_collective) {
                (false, false) => transfer!(MPI_File_read_at),
                (false, true) => transfer!(MPI_File_read_at_all),
                (true, false) => transfer!(MPI_File_write_at),
                (true, true) => transfer!(MPI_File_write_at_all),
            }?;
            call!(library, MPI_Get_count(&status => *const Status, byte => H, &mut moved => *mut c_int))?;
        }
        Ok(moved.clamp(0, len) as usize)
    }

    fn sync(&self, file: &File) -> Result<(), String> {
        // SAFETY: the file is open.
        unsafe { call!(self.library, MPI_File_sync(file.address => usize)) }
    }

    fn close(&self, mut file: File) -> Result<(), String> {
        // SAFETY: the file is open, and no one has it afterwards.
        unsafe { call!(self.library, MPI_File_close(&mut file.address => *mut usize)) }
    }

    fn any(&self, channel: usize, flag: bool) -> Result<bool, String> {
        let local = i64::from(flag);
        let mut all = 0;
        let Constants { int64, max, .. } = self.constants;
        // SAFETY: the signature is the standard's, and both buffers hold the one value.
        unsafe {
            call!(self.library, MPI_Allreduce(
                &local => *const i64, &mut all => *mut i64, 1 => c_int, int64 => H, max => H, self.communicator(channel) => H,
            ))
        }?;
        Ok(all > 0)
    }
}
