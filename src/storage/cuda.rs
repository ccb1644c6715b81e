//! The few calls of the CUDA driver and of cuFile that wlrun makes. Both are loaded at run time.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, PoisonError};

use libloading::Library;

const DRIVER: &str = "libcuda.so.1";
const CUFILE: &str = "libcufile.so.0";
const OPAQUE_FD: c_int = 1;
/// The alignment that direct reads need. The driver guarantees less.
const PAGE: usize = 4096;

/// The instance that opened cuFile's driver, which a process may do only once.
static OPENER: Mutex<Option<Arc<Cuda>>> = Mutex::new(None);

/// The loaded libraries. Contexts, handles and device memory are addresses that only the libraries dereference.
pub struct Cuda {
    driver: &'static Library,
    cufile: Option<&'static Library>,
    pub devices: usize,
}

#[repr(C)]
struct CuFileStatus {
    error: c_int,
    cuda_error: c_int,
}

#[repr(C)]
struct CuFileDescription {
    kind: c_int,
    /// A union of a descriptor and an address.
    handle: usize,
    operations: usize,
}

/// A pinned buffer on the host, and a buffer of the same size on a device.
pub struct Staging {
    cuda: Arc<Cuda>,
    context: usize,
    /// The pinned buffer's address as allocated, with one extra page for alignment.
    pinned: usize,
    device: u64,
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
        call!($cuda.driver, $name $arguments -> c_int).and_then(|code| check(stringify!($name), code))
    };
}

macro_rules! cufile {
    ($library:expr, $name:ident $arguments:tt) => {
        call!($library, $name $arguments -> CuFileStatus).and_then(|status| check(stringify!($name), status.error))
    };
}

fn check(name: &str, code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::other(format!("{name} failed with code {code}"))) }
}

/// Closes cuFile before a process exits after a complete run. cuFile may crash if it is left to close itself at exit.
pub fn close_cufile() {
    let opener = OPENER.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(library) = opener.as_ref().and_then(|cuda| cuda.cufile.as_ref()) {
        // SAFETY: the signature matches `cufile.h`, under its new name and its old one.
        _ = unsafe { cufile!(library, cuFileDriverClose_v2()).or_else(|_| cufile!(library, cuFileDriverClose())) };
    }
}

impl Cuda {
    pub fn load(with_cufile: bool) -> io::Result<Arc<Self>> {
        let open = |name: &str| {
            // SAFETY: the libraries are NVIDIA's, by their standard names.
            unsafe { Library::new(name) }
                .map(|library| &*Box::leak(Box::new(library)))
                .map_err(|_| io::Error::other(format!("{name} cannot be loaded")))
        };
        let (mut cuda, mut devices) = (Self { driver: open(DRIVER)?, cufile: None, devices: 0 }, 0);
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
            unsafe { cufile!(library, cuFileDriverOpen()) }?;
            *opener = Some(cuda.clone());
        }
        Ok(cuda)
    }

    pub fn has_cufile(&self) -> bool {
        self.cufile.is_some()
    }

    pub fn stage(self: &Arc<Self>, ordinal: usize, len: usize) -> io::Result<Staging> {
        let mut device = 0;
        let mut staging = Staging { cuda: self.clone(), context: 0, pinned: 0, device: 0, len };
        // SAFETY: the signatures match `cuda.h` and `cufile.h`, and each pointer is to a local.
        unsafe {
            driver!(self, cuDeviceGet(&mut device => *mut c_int, ordinal as c_int => c_int))?;
            driver!(self, cuDevicePrimaryCtxRetain(&mut staging.context => *mut usize, device => c_int))?;
            staging.enter()?;
            driver!(self, cuMemHostAlloc(&mut staging.pinned => *mut usize, len + PAGE => usize, 0 => c_uint))?;
            driver!(self, cuMemAlloc_v2(&mut staging.device => *mut u64, len => usize))?;
            std::ptr::write_bytes(staging.host() as *mut u8, 0, len);
            self.cufile.iter().try_for_each(
                |library| cufile!(library, cuFileBufRegister(staging.device => u64, len => usize, 0 => c_int)),
            )?;
        }
        Ok(staging)
    }

    pub fn register(self: &Arc<Self>, file: &File) -> io::Result<Registered> {
        let (mut handle, mut description) =
            (0, CuFileDescription { kind: OPAQUE_FD, handle: file.as_raw_fd() as usize, operations: 0 });
        if let Some(library) = &self.cufile {
            // SAFETY: the signature matches `cufile.h`, and the descriptor stays open as long as the handle.
            unsafe {
                cufile!(library, cuFileHandleRegister(&mut handle => *mut usize, &mut description => *mut CuFileDescription))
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
        self.pinned.next_multiple_of(PAGE)
    }

    pub fn pinned(&mut self) -> &mut [u8] {
        // SAFETY: only this value owns the memory, which has `len` bytes and was zeroed.
        unsafe { std::slice::from_raw_parts_mut(self.host() as *mut u8, self.len) }
    }

    /// Copies `len` bytes from the pinned buffer to the device, and returns once they have arrived.
    pub fn upload(&mut self, len: usize) -> io::Result<()> {
        // SAFETY: both buffers have room for `self.len` bytes.
        unsafe {
            driver!(self.cuda, cuMemcpyHtoD_v2(self.device => u64, self.host() => usize, len.min(self.len) => usize))
        }
    }

    pub fn download(&mut self, out: &mut [u8]) -> io::Result<()> {
        let (len, out) = (out.len().min(self.len), out.as_mut_ptr().cast::<c_void>());
        // SAFETY: both buffers have room for `len` bytes, and `out` is borrowed until the copy has ended.
        unsafe { driver!(self.cuda, cuMemcpyDtoH_v2(out => *mut c_void, self.device => u64, len => usize)) }
    }

    /// Reads from a file straight to the device.
    pub fn read(&mut self, file: &Registered, offset: u64, len: usize) -> io::Result<usize> {
        let library = self.cuda.cufile.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the handle is registered, and the buffer has room for `self.len` bytes.
        let read = unsafe {
            call!(library, cuFileRead(file.handle => usize, self.device => u64, len.min(self.len) => usize, offset as i64 => i64, 0 => i64) -> isize)
        };
        match read? {
            -1 => Err(io::Error::last_os_error()),
            code @ ..0 => Err(io::Error::other(format!("cuFileRead failed with code {}", -code))),
            len => Ok(len as usize),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = self.enter();
        // SAFETY: nothing uses the buffers afterwards. The libraries refuse an address of zero.
        unsafe {
            self.cuda.cufile.iter().for_each(|library| _ = cufile!(library, cuFileBufDeregister(self.device => u64)));
            _ = driver!(self.cuda, cuMemFree_v2(self.device => u64));
            _ = driver!(self.cuda, cuMemFreeHost(self.pinned => usize));
        }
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
