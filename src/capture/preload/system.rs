//! The system calls that the library makes for itself. They bypass the C library, so they neither set `errno` nor reach a wrapper.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub const AT_FDCWD: c_int = -100;
pub const ENOENT: c_int = 2;

const fn number(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

pub const CLOSE: usize = number(3, 57);
pub const CLOSE_RANGE: usize = 436;
pub const DUP3: usize = number(292, 24);
pub const FACCESSAT: usize = number(269, 48);
pub const FSTAT: usize = number(5, 80);
pub const FUTEX: usize = number(202, 98);
pub const GETCWD: usize = number(79, 17);
pub const GETPID: usize = number(39, 172);
pub const GETPPID: usize = number(110, 173);
pub const GETRLIMIT: usize = number(97, 163);
pub const GETSOCKOPT: usize = number(55, 209);
pub const GETTID: usize = number(186, 178);
pub const IO_SETUP: usize = number(206, 0);
pub const IO_URING_ENTER: usize = 426;
pub const IO_URING_SETUP: usize = 425;
pub const LSEEK: usize = number(8, 62);
pub const MADVISE: usize = number(28, 233);
pub const MMAP: usize = number(9, 222);
pub const MPROTECT: usize = number(10, 226);
pub const MUNMAP: usize = number(11, 215);
pub const NANOSLEEP: usize = number(35, 101);
pub const OPENAT: usize = number(257, 56);
pub const PWRITE: usize = number(18, 68);
pub const READLINKAT: usize = number(267, 78);
pub const STATX: usize = number(332, 291);
pub const UNAME: usize = number(63, 160);

unsafe extern "C" {
    pub safe fn abort() -> !;
    safe fn __errno_location() -> *mut c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn getauxval(key: usize) -> usize;
    safe fn dlerror() -> *const c_char;
    fn dlsym(library: isize, name: *const u8) -> *mut c_void;
}

/// Returns `None` if the call fails.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Option<usize> {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: this is Linux's calling convention, and the caller vouches for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e,
            in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, in("x4") e,
            in("x5") f, options(nostack));
    }
    usize::try_from(result).ok()
}

/// Makes `GETPID`, `GETPPID` or `GETTID`.
pub fn id(number: usize) -> u64 {
    // SAFETY: these calls take no arguments.
    unsafe { call(number, []) }.unwrap_or(0) as u64
}

fn clock(clock: c_int) -> u64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

pub fn unix_time() -> u64 {
    clock(0)
}

pub fn now() -> u64 {
    clock(1)
}

pub fn thread_cpu_time() -> u64 {
    clock(3)
}

pub fn errno() -> c_int {
    // SAFETY: each thread has an `errno`.
    unsafe { *__errno_location() }
}

fn set_errno(error: c_int) {
    // SAFETY: each thread has an `errno`.
    unsafe { *__errno_location() = error };
}

pub fn page_bytes() -> usize {
    const AT_PAGESZ: usize = 6;
    getauxval(AT_PAGESZ)
}

/// The result of a function that the C library lacks.
pub fn missing() -> isize {
    const ENOSYS: c_int = 38;
    set_errno(ENOSYS);
    -1
}

pub fn variable(name: &str) -> Option<&'static [u8]> {
    let mut terminated = [0_u8; 32];
    terminated[..31].get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    // SAFETY: the library reads variables only while it is being loaded, when no thread changes them.
    unsafe { getenv(terminated.as_ptr().cast()).as_ref().map(|value| CStr::from_ptr(value).to_bytes()) }
}

/// A function of the next library, which is looked up when it is first needed.
pub struct Symbol {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    /// `name` ends with a zero byte.
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(core::ptr::null_mut()) }
    }

    #[inline]
    pub fn address(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Relaxed)).or_else(|| self.look_up())
    }

    #[cold]
    fn look_up(&self) -> Option<NonNull<c_void>> {
        const NEXT: isize = -1;
        const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
        let errno = errno();
        // SAFETY: the names and the version end with a zero byte, and `dlvsym` has this signature.
        let find = |version: Option<&CStr>| unsafe {
            let Some(version) = version else { return NonNull::new(dlsym(NEXT, self.name.as_ptr())) };
            // musl has no `dlvsym`, and would not start a program whose library imports it.
            let dlvsym: Option<extern "C" fn(isize, *const u8, *const c_char) -> *mut c_void> =
                core::mem::transmute(dlsym(NEXT, c"dlvsym".as_ptr().cast()));
            NonNull::new(dlvsym?(NEXT, self.name.as_ptr(), version.as_ptr()))
        };
        // On x86-64, these functions have an older version that behaves differently, and `dlsym` may choose it.
        let versions = [("pthread_cond_", c"GLIBC_2.3.2"), ("posix_spawn", c"GLIBC_2.15")];
        let newer = versions.iter().find(|(start, _)| self.name.starts_with(start));
        // `dlsym` may not find a function that glibc keeps only for old programs, such as `__xstat`.
        let address =
            newer.and_then(|(_, version)| find(Some(version))).or_else(|| find(None)).or_else(|| find(Some(OLDEST)));
        // The job must not see the failed attempts.
        dlerror();
        set_errno(errno);
        self.address.store(address?.as_ptr(), Relaxed);
        address
    }
}
