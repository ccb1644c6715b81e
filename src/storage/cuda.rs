//! The few calls of the CUDA driver and of cuFile that wlrun makes. Both are loaded at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use libloading::Library;

use super::cuda_errors::{CuFileStatus, check_cufile, check_driver, cufile_error};
use crate::base::{dynamic_library, human};

const DRIVER: &str = "libcuda.so.1";
const CUFILE: &str = "libcufile.so.0";
const OPAQUE_FD: c_int = 1;
/// cuFile maps a device's memory in pages of this size.
const DEVICE_PAGE: usize = 64 << 10;

/// The alignment that direct reads need. The driver guarantees less.
fn page() -> usize {
    crate::base::os::safe_alignment() as usize
}
/// With this flag, a thread sleeps while it waits for a copy. By default it would spin.
const CU_CTX_SCHED_BLOCKING_SYNC: c_uint = 4;

/// The layout of cuFile's statistics changes between its versions. These are the places in 1.20, in 64-bit words.
const STATS_VERSION: c_int = 1200;
const STATS_WORDS: usize = FIRST_GPU_STATS + 16 * GPU_STATS_WORDS;
const FIRST_GPU_STATS: usize = 143;
const GPU_STATS_WORDS: usize = 31;
const TOTAL_READS: usize = 6;
const POSIX_READS: usize = 9;

/// The instance that opened cuFile's driver, which a process may do only once.
static OPENER: Mutex<Option<Arc<Cuda>>> = Mutex::new(None);
/// The number of `Staging` buffers that exist. After a failure, a thread that was left behind may still read into one.
static LIVE_BUFFERS: AtomicUsize = AtomicUsize::new(0);

/// The loaded libraries. Contexts, handles and device memory are addresses that only the libraries dereference.
pub struct Cuda {
    driver: &'static Library,
    cufile: Option<&'static Library>,
    pub devices: usize,
    /// Whether cuFile has refused to register a buffer.
    pub has_unregistered_buffers: AtomicBool,
}

#[repr(C)]
struct CuFileDescription {
    kind: c_int,
    /// A union of a descriptor and an address.
    handle: usize,
    operations: usize,
}

/// A buffer on a device. Unless cuFile reads into it, a pinned buffer of the same size on the host comes with it.
pub struct Staging {
    cuda: Arc<Cuda>,
    context: usize,
    /// The two buffers' addresses as allocated. Each has one extra page for alignment.
    pinned: usize,
    allocated: u64,
    is_registered: bool,
    pub len: usize,
}

/// A file that is registered with cuFile. The file must stay open as long as this value exists.
pub struct Registered {
    cuda: Arc<Cuda>,
    handle: usize,
}

/// Calls a function of a library, and turns a missing function into an I/O error.
macro_rules! call {
    ($($call:tt)*) => {
        $crate::base::dynamic_library::call_symbol!($($call)*).map_err(io::Error::other)
    };
}

macro_rules! driver {
    ($cuda:expr, $name:ident $arguments:tt) => {
        call!($cuda.driver, $name $arguments -> c_int).and_then(|code| check_driver($cuda.driver, stringify!($name), code))
    };
}

macro_rules! cufile {
    ($cuda:expr, $library:expr, $name:ident $arguments:tt) => {
        call!($library, $name $arguments -> CuFileStatus).and_then(|status| check_cufile($cuda.driver, stringify!($name), status))
    };
}

/// Closes cuFile before a process exits, unless it is in use. cuFile may crash if it is left to close itself at exit.
pub fn close_cufile() {
    let opener = OPENER.lock().unwrap_or_else(PoisonError::into_inner).take();
    if LIVE_BUFFERS.load(Relaxed) == 0
        && let Some(cuda) = opener
        && let Some(library) = cuda.cufile
    {
        // SAFETY: the signature matches `cufile.h`, under its new name and its old one.
        _ = unsafe {
            cufile!(cuda, library, cuFileDriverClose_v2()).or_else(|_| cufile!(cuda, library, cuFileDriverClose()))
        };
    }
}

impl Cuda {
    pub fn load(with_cufile: bool) -> io::Result<Arc<Self>> {
        let open = |name: &str| {
            // SAFETY: the libraries are NVIDIA's, by their standard names.
            let library = dynamic_library::open_first(&[name.into()], |name| unsafe { Library::new(name) });
            library.map(|library| &*Box::leak(Box::new(library))).map_err(io::Error::other)
        };
        let mut cuda = Self { driver: open(DRIVER)?, cufile: None, devices: 0, has_unregistered_buffers: false.into() };
        let mut devices = 0;
        // SAFETY: the signatures match `cuda.h`.
        unsafe {
            driver!(cuda, cuInit(0 => c_uint))
                .and_then(|()| driver!(cuda, cuDeviceGetCount(&mut devices => *mut c_int)))
        }?;
        if devices < 1 {
            return Err(io::Error::other("the driver finds no GPU"));
        }
        (cuda.devices, cuda.cufile) = (devices as usize, with_cufile.then(|| open(CUFILE)).transpose()?);
        let (cuda, mut opener) = (Arc::new(cuda), OPENER.lock().unwrap_or_else(PoisonError::into_inner));
        // The libraries are never unloaded, since they run their own threads.
        std::mem::forget(cuda.clone());
        if opener.is_none()
            && let Some(library) = &cuda.cufile
        {
            // SAFETY: the signature matches `cufile.h`.
            unsafe { cufile!(cuda, library, cuFileDriverOpen()) }?;
            // SAFETY: the signatures match `cufile.h`. Without these calls, `read_counts` finds no reads.
            _ = unsafe {
                cufile!(cuda, library, cuFileSetStatsLevel(3 => c_int))
                    .and_then(|()| cufile!(cuda, library, cuFileStatsStart()))
            };
            *opener = Some(cuda.clone());
        }
        Ok(cuda)
    }

    pub fn has_cufile(&self) -> bool {
        self.cufile.is_some()
    }

    /// The reads that cuFile has counted so far, and how many of them used POSIX calls, if its version is known.
    pub fn read_counts(&self) -> Option<(u64, u64)> {
        let library = self.cufile?;
        let mut version = 0;
        let mut stats = vec![0_u64; STATS_WORDS];
        // SAFETY: the signatures match `cufile.h`, and `stats` has the size of this version's `CUfileStatsLevel3_t`.
        unsafe {
            cufile!(self, library, cuFileGetVersion(&mut version => *mut c_int)).ok()?;
            if version / 10 != STATS_VERSION / 10 {
                return None;
            }
            cufile!(self, library, cuFileGetStatsL3(stats.as_mut_ptr() => *mut u64)).ok()?;
        }
        let sum = |word: usize| stats[FIRST_GPU_STATS..].chunks(GPU_STATS_WORDS).map(|gpu| gpu[word]).sum();
        Some((sum(TOTAL_READS), sum(POSIX_READS)))
    }

    fn device(&self, ordinal: usize) -> io::Result<c_int> {
        let mut device = 0;
        // SAFETY: the signature matches `cuda.h`, and the pointer is to a local.
        unsafe { driver!(self, cuDeviceGet(&mut device => *mut c_int, ordinal as c_int => c_int)) }?;
        Ok(device)
    }

    /// A device's product name and its PCI bus ID, as far as the driver gives them.
    pub fn describe(&self, ordinal: usize) -> io::Result<[Option<String>; 2]> {
        let device = self.device(ordinal)?;
        let mut name = [0_u8; 256];
        let mut bus_id = [0_u8; 256];
        // SAFETY: the signatures match `cuda.h`, and each buffer is longer than the length given.
        unsafe {
            _ = driver!(self, cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int));
            _ = driver!(self, cuDeviceGetPCIBusId(bus_id.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int));
        }
        let text = |bytes: [u8; 256]| Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned());
        Ok([name, bus_id].map(|bytes| text(bytes).filter(|text| !text.is_empty())))
    }

    pub fn stage(self: &Arc<Self>, ordinal: usize, len: usize) -> io::Result<Staging> {
        let device = self.device(ordinal)?;
        let len = len.next_multiple_of(if self.has_cufile() { DEVICE_PAGE } else { page() });
        let mut staging =
            Staging { cuda: self.clone(), context: 0, pinned: 0, allocated: 0, is_registered: false, len };
        LIVE_BUFFERS.fetch_add(1, Relaxed);
        let no_room = |error| {
            let size = human::size(len as u64);
            io::Error::other(format!(
                "no buffer of {size} for GPU {ordinal}: {error}; lower `workers`, `depth` or `request`"
            ))
        };
        // SAFETY: the signatures match `cuda.h` and `cufile.h`, and each pointer is to a local.
        unsafe {
            // A driver may refuse new flags for a context that is already in use.
            _ = driver!(self, cuDevicePrimaryCtxSetFlags_v2(device => c_int, CU_CTX_SCHED_BLOCKING_SYNC => c_uint));
            driver!(self, cuDevicePrimaryCtxRetain(&mut staging.context => *mut usize, device => c_int))?;
            staging.enter()?;
            driver!(self, cuMemAlloc_v2(&mut staging.allocated => *mut u64, len + page() => usize)).map_err(no_room)?;
            if let Some(library) = self.cufile {
                // Registering is optional. Without it, cuFile reads through a buffer of its own on the device.
                let registered =
                    cufile!(self, library, cuFileBufRegister(staging.device() => u64, len => usize, 0 => c_int));
                staging.is_registered = registered.is_ok();
                self.has_unregistered_buffers.fetch_or(!staging.is_registered, Relaxed);
            } else {
                driver!(self, cuMemHostAlloc(&mut staging.pinned => *mut usize, len + page() => usize, 0 => c_uint))
                    .map_err(no_room)?;
                std::ptr::write_bytes(staging.host() as *mut u8, 0, len);
            }
        }
        Ok(staging)
    }

    pub fn register(self: &Arc<Self>, file: &File) -> io::Result<Registered> {
        let (mut handle, mut description) =
            (0, CuFileDescription { kind: OPAQUE_FD, handle: file.as_raw_fd() as usize, operations: 0 });
        if let Some(library) = &self.cufile {
            // SAFETY: the signature matches `cufile.h`, and the descriptor stays open as long as the handle.
            unsafe {
                cufile!(self, library, cuFileHandleRegister(&mut handle => *mut usize, &mut description => *mut CuFileDescription))
            }?;
        }
        Ok(Registered { cuda: self.clone(), handle })
    }
}

impl Staging {
    /// Makes this buffer's device the current device of the calling thread.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: the context was retained, and is never released.
        unsafe { driver!(self.cuda, cuCtxSetCurrent(self.context => usize)) }
    }

    fn host(&self) -> usize {
        self.pinned.next_multiple_of(page())
    }

    fn device(&self) -> u64 {
        self.allocated.next_multiple_of(page() as u64)
    }

    pub fn pinned(&mut self) -> &mut [u8] {
        assert!(self.pinned != 0, "cuFile reads every file that it is loaded for");
        // SAFETY: only this value owns the memory, which has `len` bytes and was zeroed.
        unsafe { std::slice::from_raw_parts_mut(self.host() as *mut u8, self.len) }
    }

    /// Copies `len` bytes from the pinned buffer to the device, and returns once they have arrived.
    pub fn upload(&mut self, len: usize) -> io::Result<()> {
        let len = len.min(self.len);
        // SAFETY: both buffers have room for `len` bytes. `_ptds` uses this thread's stream, and not the one stream on
        // which the copies of all threads would queue.
        let code = unsafe {
            call!(self.cuda.driver, cuMemcpyHtoD_v2_ptds(self.device() => u64, self.host() => usize, len => usize) -> c_int)
                .or_else(|_| call!(self.cuda.driver, cuMemcpyHtoD_v2(self.device() => u64, self.host() => usize, len => usize) -> c_int))
        };
        check_driver(self.cuda.driver, "cuMemcpyHtoD", code?)
    }

    pub fn download(&mut self, out: &mut [u8]) -> io::Result<()> {
        let len = out.len().min(self.len);
        let out = out.as_mut_ptr().cast::<c_void>();
        // SAFETY: both buffers have room for `len` bytes, and `out` is borrowed until the copy has ended.
        let code = unsafe {
            call!(self.cuda.driver, cuMemcpyDtoH_v2_ptds(out => *mut c_void, self.device() => u64, len => usize) -> c_int)
                .or_else(|_| call!(self.cuda.driver, cuMemcpyDtoH_v2(out => *mut c_void, self.device() => u64, len => usize) -> c_int))
        };
        check_driver(self.cuda.driver, "cuMemcpyDtoH", code?)
    }

    /// Reads from a file straight to the device.
    pub fn read(&mut self, file: &Registered, offset: u64, len: usize) -> io::Result<usize> {
        let library = self.cuda.cufile.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the handle is registered, and the buffer has room for `self.len` bytes.
        let read = unsafe {
            call!(library, cuFileRead(file.handle => usize, self.device() => u64, len.min(self.len) => usize, offset as i64 => i64, 0 => i64) -> isize)
        };
        match read? {
            -1 => Err(io::Error::last_os_error()),
            code @ ..0 => Err(cufile_error("cuFileRead", -code as c_int)),
            len => Ok(len as usize),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = self.enter();
        // SAFETY: nothing uses the buffers afterwards, and each call undoes a call that has succeeded.
        unsafe {
            if let Some(library) = self.cuda.cufile.filter(|_| self.is_registered) {
                _ = cufile!(self.cuda, library, cuFileBufDeregister(self.device() => u64));
            }
            if self.allocated != 0 {
                _ = driver!(self.cuda, cuMemFree_v2(self.allocated => u64));
            }
            if self.pinned != 0 {
                _ = driver!(self.cuda, cuMemFreeHost(self.pinned => usize));
            }
        }
        LIVE_BUFFERS.fetch_sub(1, Relaxed);
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        if let Some(library) = &self.cuda.cufile {
            // SAFETY: the handle is registered, and nothing uses it afterwards.
            _ = unsafe { call!(library, cuFileHandleDeregister(self.handle => usize) -> ()) };
        }
    }
}
