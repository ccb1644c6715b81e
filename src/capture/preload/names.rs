//! Logs the calls that work on names: lookups, listings, renames and removals.

use core::ffi::{c_char, c_int};

use crate::layout::{Record, kind};
use crate::log;
use crate::system::{self, AT_FDCWD, ENOENT};
use crate::text::Text;

type Name = *const c_char;

#[inline(never)]
pub fn log_name(kind: u16, start: u64, directory: c_int, name: Name, exists: bool) {
    let mut path = Text::new();
    path.push_absolute(directory, name);
    if !path.is_virtual() {
        log::event(kind, start, Record { number: exists.into(), ..Record::default() }, path.get());
    }
}

fn on_name(kind: u16, directory: c_int, name: Name, call: impl FnOnce() -> c_int) -> c_int {
    let start = system::now();
    let result = call();
    let has_name = result == 0 || (kind == kind::LOOKUP && system::errno() == ENOENT);
    // An empty name makes the call an `fstat`.
    // SAFETY: the kernel has just read the name.
    if has_name && unsafe { name.as_ref() }.is_some_and(|first| *first != 0) {
        log_name(kind, start, directory, name, result == 0);
    }
    result
}

wrap!("stat" "stat64" "lstat" "lstat64" "access" fn(name: Name, out: usize) -> c_int, |call| {
    on_name(kind::LOOKUP, AT_FDCWD, name, call)
});

wrap!("__xstat" "__xstat64" "__lxstat" "__lxstat64" fn(version: c_int, name: Name, out: usize) -> c_int, |call| {
    on_name(kind::LOOKUP, AT_FDCWD, name, call)
});

wrap!("fstatat" "fstatat64" "statx" "faccessat" fn(directory: c_int, name: Name, a: usize, b: usize, c: usize) -> c_int, |call| {
    on_name(kind::LOOKUP, directory, name, call)
});

wrap!("__fxstatat" "__fxstatat64" fn(version: c_int, directory: c_int, name: Name, out: usize, flags: c_int) -> c_int, |call| {
    on_name(kind::LOOKUP, directory, name, call)
});

wrap!("unlink" "remove" fn(name: Name) -> c_int, |call| on_name(kind::REMOVE, AT_FDCWD, name, call));

wrap!("unlinkat" fn(directory: c_int, name: Name, flags: c_int) -> c_int, |call| on_name(kind::REMOVE, directory, name, call));

wrap!("mkdir" fn(name: Name, mode: u32) -> c_int, |call| on_name(kind::MAKE_DIRECTORY, AT_FDCWD, name, call));

wrap!("mkdirat" fn(directory: c_int, name: Name, mode: u32) -> c_int, |call| {
    on_name(kind::MAKE_DIRECTORY, directory, name, call)
});

fn list(directory: c_int, name: Name, call: impl FnOnce() -> usize) -> usize {
    let start = system::now();
    let stream = call();
    if stream != 0 {
        log_name(kind::LIST, start, directory, name, true);
    }
    stream
}

wrap!("opendir" fn(name: Name) -> usize, |call| list(AT_FDCWD, name, call));

wrap!("fdopendir" fn(directory: c_int) -> usize, |call| list(directory, core::ptr::null(), call));

fn rename(from: (c_int, Name), to: (c_int, Name), call: impl FnOnce() -> c_int) -> c_int {
    let start = system::now();
    let result = call();
    if result == 0 {
        let mut paths = Text::new();
        paths.push_absolute(from.0, from.1);
        paths.push(b"\0");
        paths.push_absolute(to.0, to.1);
        if !paths.is_virtual() {
            log::event(kind::RENAME, start, Record::default(), paths.get());
        }
    }
    result
}

wrap!("rename" fn(from: Name, to: Name) -> c_int, |call| rename((AT_FDCWD, from), (AT_FDCWD, to), call));

wrap!("renameat" "renameat2" fn(from_directory: c_int, from: Name, to_directory: c_int, to: Name, flags: u32) -> c_int, |call| {
    rename((from_directory, from), (to_directory, to), call)
});
