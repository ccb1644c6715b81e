//! Logs what a job does with a file, other than reading and writing it.

use core::ffi::{c_char, c_int};

use crate::descriptor::{self, Class};
use crate::layout::{Record, kind};
use crate::status::{self, Kind};
use crate::system::{self, AT_FDCWD, ENOENT};
use crate::text::Text;
use crate::{log, names};

pub const WRITE_CREATE: c_int = 0o1 | 0o100;
const READ_WRITE_CREATE: c_int = 0o2 | 0o100;
const O_APPEND: c_int = 0o2000;
const O_PATH: c_int = 0o10_000_000;

/// Logs an open that has just returned `file`. `is_stream` says whether stdio made it.
#[inline(never)]
pub fn log_open(start: u64, directory: c_int, name: *const c_char, flags: c_int, file: c_int, is_stream: bool) {
    let end = system::now();
    if file < 0 {
        if system::errno() == ENOENT {
            names::log_name(kind::LOOKUP, start, directory, name, false);
        }
        return;
    }
    descriptor::forget(file);
    let status = status::of(file);
    if status.kind != Kind::File || flags & O_PATH != 0 {
        return;
    }
    let mut path = Text::new();
    path.push_absolute(directory, name);
    if descriptor::set_opened(file, status, &path, end, !is_stream && flags & O_APPEND == 0) {
        let fields = Record { key: status.key, bytes: status.size, number: flags as u32, ..Record::default() };
        log::with(|writer| writer.event(Record { kind: kind::OPEN, start, end, ..fields }, path.get()));
    }
}

fn open(directory: c_int, name: *const c_char, flags: c_int, call: impl FnOnce() -> c_int) -> c_int {
    let start = system::now();
    let file = call();
    log_open(start, directory, name, flags, file, false);
    file
}

wrap!("open" "open64" "__open_2" "__open64_2" fn(name: *const c_char, flags: c_int, mode: u32) -> c_int, |call| {
    open(AT_FDCWD, name, flags, call)
});

wrap!("openat" "openat64" "__openat_2" "__openat64_2" fn(directory: c_int, name: *const c_char, flags: c_int, mode: u32) -> c_int,
    |call| open(directory, name, flags, call)
);

wrap!("creat" "creat64" fn(name: *const c_char, mode: u32) -> c_int, |call| open(AT_FDCWD, name, WRITE_CREATE, call));

wrap!("mkstemp" "mkstemp64" fn(name: *const c_char) -> c_int, |call| open(AT_FDCWD, name, READ_WRITE_CREATE, call));

wrap!("mkostemp" "mkostemp64" fn(name: *const c_char, flags: c_int) -> c_int, |call| {
    open(AT_FDCWD, name, READ_WRITE_CREATE | flags, call)
});

/// Runs a call that returns 0 if it succeeds, and logs it if `file` is on storage.
fn on_file(kind: u16, file: c_int, number: u32, call: impl FnOnce() -> c_int) -> c_int {
    let start = system::now();
    let key = descriptor::stored_key(file, start);
    let result = call();
    if let (Some(key), 0) = (key, result) {
        log::event(kind, start, Record { key, number, ..Record::default() }, &[]);
    }
    result
}

pub fn close(file: c_int, call: impl FnOnce() -> c_int) -> c_int {
    on_file(kind::CLOSE, file, 0, || {
        descriptor::forget(file);
        call()
    })
}

wrap!("close" fn(file: c_int) -> c_int, |call| close(file, call));

wrap!("fsync" "fdatasync" fn(file: c_int) -> c_int, |call| on_file(kind::SYNC, file, 0, call));

wrap!("posix_fadvise" "posix_fadvise64" fn(file: c_int, offset: i64, length: i64, advice: c_int) -> c_int, |call| {
    on_file(kind::ADVISE, file, advice as u32, call)
});

wrap!("ftruncate" "ftruncate64" fn(file: c_int, bytes: u64) -> c_int, |call| {
    let start = system::now();
    let result = call();
    if result == 0 && descriptor::identify(file, start).0 == Class::Virtual {
        log::event(kind::SHARE_MEMORY, start, Record { bytes, ..Record::default() }, &[]);
    }
    result
});

/// The lowest and the highest address at which the process has mapped a file. Allocators give advice on other memory all the time.
static MAPPED: [core::sync::atomic::AtomicU64; 2] =
    [core::sync::atomic::AtomicU64::new(u64::MAX), core::sync::atomic::AtomicU64::new(0)];

#[inline(never)]
fn log_map(start: u64, file: c_int, address: u64, fields: Record) {
    use core::sync::atomic::Ordering::Relaxed;
    let Some(key) = descriptor::stored_key(file, start) else { return };
    let mut path = Text::new();
    path.push_path_of(file);
    log::event(kind::MAP, start, Record { key, ..fields }, path.get());
    log::event(kind::ADDRESS, start, Record { key, offset: address, ..fields }, &[]);
    MAPPED[0].fetch_min(address, Relaxed);
    MAPPED[1].fetch_max(address, Relaxed);
    log::await_fault_sampling();
}

wrap!("mmap" "mmap64" fn(hint: usize, bytes: u64, protection: c_int, flags: c_int, file: c_int, offset: u64) -> isize, |call| {
    const MAP_SHARED: c_int = 1;
    const MAP_ANONYMOUS: c_int = 0x20;
    const PROT_WRITE: c_int = 2;
    if flags & MAP_ANONYMOUS != 0 {
        call()
    } else {
        let start = system::now();
        let address = call();
        if address != -1 {
            let number = u32::from(protection & PROT_WRITE != 0 && flags & MAP_SHARED != 0);
            log_map(start, file, address as u64, Record { offset, bytes, number, ..Record::default() });
        }
        address
    }
});

wrap!("madvise" "posix_madvise" fn(address: u64, bytes: usize, advice: c_int) -> c_int, |call| {
    const MADV_WILLNEED: c_int = 3;
    let [lowest, highest] = [0, 1].map(|end| MAPPED[end].load(core::sync::atomic::Ordering::Relaxed));
    if advice <= MADV_WILLNEED && (lowest..=highest).contains(&address) {
        log::event(kind::ADVISE, system::now(), Record { offset: address, number: advice as u32, ..Record::default() }, &[]);
    }
    call()
});
