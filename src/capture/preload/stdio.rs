//! Logs the reads and writes that glibc's streams make, as the kernel gets them.
//!
//! They do not pass through the wrappers of `read` and `write`. Wrappers of the stream functions would miss `fprintf`, `fscanf`
//! and the flush at exit. But every stream reaches the kernel through a table of functions, so the library puts its own there.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::files::{self, WRITE_CREATE};
use crate::log;
use crate::system::{self, AT_FDCWD, Symbol};
use crate::transfers::Request;

/// The C library's `FILE`.
type Stream = core::ffi::c_void;

unsafe extern "C" {
    fn fileno(stream: *const Stream) -> c_int;
}

/// The words of glibc's `struct _IO_jump_t`.
const TABLE_WORDS: usize = 21;

static TABLES: [Symbol; 2] = [Symbol::new("_IO_file_jumps\0"), Symbol::new("_IO_wfile_jumps\0")];
static READ: Symbol = Symbol::new("_IO_file_read\0");
static WRITE: Symbol = Symbol::new("_IO_file_write\0");
static CLOSE: Symbol = Symbol::new("_IO_file_close\0");

fn descriptor_of(stream: *const Stream) -> c_int {
    // SAFETY: the C library passes and returns only null or an open stream.
    if stream.is_null() { -1 } else { unsafe { fileno(stream) } }
}

/// Calls one of glibc's three functions. The one that closes ignores the last two arguments.
fn call(function: &Symbol, stream: *const Stream, buffer: usize, size: usize) -> isize {
    let Some(address) = function.address() else { return system::missing() };
    // SAFETY: the function has this signature, or a part of it.
    let function: extern "C" fn(*const Stream, usize, usize) -> isize = unsafe { core::mem::transmute(address) };
    function(stream, buffer, size)
}

extern "C" fn read(stream: *const Stream, buffer: usize, size: usize) -> isize {
    let call = || call(&READ, stream, buffer, size);
    if log::is_on() { Request::read(descriptor_of(stream), None, size).run(call) } else { call() }
}

extern "C" fn write(stream: *const Stream, buffer: usize, size: usize) -> isize {
    let call = || call(&WRITE, stream, buffer, size);
    if log::is_on() { Request::write(descriptor_of(stream), None, size).run(call) } else { call() }
}

extern "C" fn close(stream: *const Stream) -> c_int {
    let call = || call(&CLOSE, stream, 0, 0) as c_int;
    if log::is_on() { files::close(descriptor_of(stream), call) } else { call() }
}

/// Replaces only the words that hold the three functions. If that fails, the kernel's count of bytes shows what was missed.
pub fn watch() {
    let hooks = [(&READ, read as *const ()), (&WRITE, write as *const ()), (&CLOSE, close as *const ())];
    for table in TABLES.iter().filter_map(Symbol::address) {
        // SAFETY: the table has this many words, and lasts as long as the process.
        let words = unsafe { table.cast::<[AtomicUsize; TABLE_WORDS]>().as_ref() };
        for (function, hook) in hooks {
            let Some(address) = function.address() else { continue };
            if let Some(word) = words.iter().find(|word| word.load(Relaxed) == address.addr().get()) {
                overwrite(word, hook as usize);
            }
        }
    }
}

/// Leaves the word's page as protected as it was. Most versions of glibc make the tables read-only.
fn overwrite(word: &AtomicUsize, value: usize) {
    const FUTEX_WAKE_OP_PRIVATE: usize = 5 | 128;
    const ADD_ZERO: usize = 1 << 28;
    const READ_ONLY: usize = 1;
    const READ_WRITE: usize = 3;
    let address = word.as_ptr() as usize;
    let page = address & !(system::page_bytes() - 1);
    // SAFETY: the page holds only data, and stays readable.
    let protect = |protection| unsafe { system::call(system::MPROTECT, [page, 1, protection]) }.is_some();
    // SAFETY: the kernel adds 0 to the word and wakes nobody, or fails because it cannot write there.
    if unsafe { system::call(system::FUTEX, [address, FUTEX_WAKE_OP_PRIVATE, 0, 0, address, ADD_ZERO]) }.is_some() {
        word.store(value, Relaxed);
    } else if protect(READ_WRITE) {
        word.store(value, Relaxed);
        protect(READ_ONLY);
    }
}

wrap!("fopen" "fopen64" "freopen" "freopen64" fn(name: *const c_char, mode: *const c_char, old: usize) -> *const Stream, |call| {
    let start = system::now();
    let stream = call();
    // SAFETY: the C library has just read the mode.
    let mode = unsafe { CStr::from_ptr(mode) }.to_bytes();
    let flags = if mode.starts_with(b"r") { 0 } else { WRITE_CREATE };
    let flags = if mode.contains(&b'+') { flags & !1 | 2 } else { flags };
    if !name.is_null() {
        files::log_open(start, AT_FDCWD, name, flags, descriptor_of(stream), true);
    }
    stream
});
