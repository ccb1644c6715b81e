//! Logs the reads and writes that glibc's streams make. They do not pass through the wrappers of `read` and `write`, so they
//! are worked out from the stream's buffer and from how far the descriptor's position has moved.

use core::ffi::{CStr, c_char, c_int};

use crate::descriptor;
use crate::files::{self, WRITE_CREATE};
use crate::layout::kind;
use crate::system::{self, AT_FDCWD};
use crate::transfers::Request;

/// The start of glibc's `FILE`, whose layout is fixed because `getc` and `putc` are macros.
#[repr(C)]
#[derive(Clone, Copy)]
struct Stream {
    flags: c_int,
    read_next: usize,
    read_end: usize,
    read_start: usize,
    write_start: usize,
    write_next: usize,
    write_end: usize,
    unused: [usize; 7],
    descriptor: c_int,
}

fn state(stream: *const Stream) -> Option<Stream> {
    // SAFETY: the job passes null or an open stream. Another thread may change it meanwhile, which only spoils a record.
    let state = (!stream.is_null()).then(|| unsafe { stream.read_volatile() })?;
    (state.descriptor >= 0).then_some(state)
}

impl Stream {
    fn unread(&self) -> usize {
        self.read_end.saturating_sub(self.read_next)
    }

    fn filled(&self) -> u64 {
        self.read_end.saturating_sub(self.read_start) as u64
    }
}

wrap!("fopen" "fopen64" fn(name: *const c_char, mode: *const c_char) -> *const Stream, |call| {
    let start = system::now();
    let stream = call();
    // SAFETY: the C library has just read the mode.
    let mode = unsafe { CStr::from_ptr(mode) }.to_bytes();
    let flags = if mode.starts_with(b"r") { 0 } else { WRITE_CREATE };
    let flags = if mode.contains(&b'+') { flags & !1 | 2 } else { flags };
    files::log_open(start, AT_FDCWD, name, flags, state(stream).map_or(-1, |state| state.descriptor));
    stream
});

/// Runs a call that may move the descriptor's position, and passes the times and the positions before and after it to `log`.
fn watch<R>(file: c_int, call: impl FnOnce() -> R, log: impl FnOnce([u64; 2], [u64; 2])) -> R {
    let from = descriptor::position(file);
    let start = system::now();
    let result = call();
    log([start, system::now()], [from, descriptor::position(file)]);
    result
}

fn log_range(
    request: fn(c_int, Option<u64>, usize) -> Request,
    file: c_int,
    [start, end]: [u64; 2],
    [from, to]: [u64; 2],
) {
    if to > from {
        request(file, Some(from), 0).log(start, end, to - from);
    }
}

/// glibc reads the whole blocks of a large request straight into the caller's memory, and then fills its buffer.
fn read<R>(stream: *const Stream, is_buffered: impl FnOnce(&Stream) -> bool, call: impl FnOnce() -> R) -> R {
    let Some(before) = state(stream).filter(|state| !is_buffered(state)) else { return call() };
    watch(before.descriptor, call, |[start, end], [from, to]| {
        let buffer_start = to.saturating_sub(state(stream).map_or(0, |after| after.filled())).max(from);
        log_range(Request::read, before.descriptor, [start, end], [from, buffer_start]);
        let start = if buffer_start > from { end } else { start };
        log_range(Request::read, before.descriptor, [start, end], [buffer_start, to]);
    })
}

fn has_byte(stream: &Stream, byte: u8) -> bool {
    // SAFETY: the unread part of the buffer is readable.
    stream.unread() > 0
        && unsafe { core::slice::from_raw_parts(stream.read_next as *const u8, stream.unread()) }.contains(&byte)
}

wrap!("fread" "fread_unlocked" fn(out: usize, size: usize, count: usize, stream: *const Stream) -> usize, |call| {
    read(stream, |state| state.unread() >= size.saturating_mul(count), call)
});

wrap!("__fread_chk" fn(out: usize, room: usize, size: usize, count: usize, stream: *const Stream) -> usize, |call| {
    read(stream, |state| state.unread() >= size.saturating_mul(count), call)
});

wrap!("fgets" "fgets_unlocked" fn(out: usize, size: c_int, stream: *const Stream) -> usize, |call| {
    read(stream, |state| has_byte(state, b'\n'), call)
});

wrap!("getline" fn(out: usize, size: usize, stream: *const Stream) -> isize, |call| {
    read(stream, |state| has_byte(state, b'\n'), call)
});

wrap!("getdelim" "__getdelim" fn(out: usize, size: usize, delimiter: c_int, stream: *const Stream) -> isize, |call| {
    read(stream, |state| has_byte(state, delimiter as u8), call)
});

wrap!("fgetc" "getc" "__uflow" fn(stream: *const Stream) -> c_int, |call| read(stream, |state| state.unread() > 0, call));

wrap!("fwrite" "fwrite_unlocked" fn(bytes: usize, size: usize, count: usize, stream: *const Stream) -> usize, |call| {
    match state(stream).filter(|state| state.write_end.saturating_sub(state.write_next) < size.saturating_mul(count)) {
        Some(Stream { descriptor, .. }) => watch(descriptor, call, |times, range| log_range(Request::write, descriptor, times, range)),
        None => call(),
    }
});

/// Logs the write of the buffer that the next call will make.
fn log_flush(stream: &Stream) {
    let pending = stream.write_next.saturating_sub(stream.write_start) as u64;
    if pending > 0 {
        let from = descriptor::position(stream.descriptor);
        log_range(Request::write, stream.descriptor, [system::now(); 2], [from, from + pending]);
    }
}

wrap!("fflush" fn(stream: *const Stream) -> c_int, |call| {
    state(stream).iter().for_each(log_flush);
    call()
});

wrap!("fclose" fn(stream: *const Stream) -> c_int, |call| match state(stream).inspect(log_flush) {
    Some(state) => files::on_file(kind::CLOSE, state.descriptor, 0, call),
    None => call(),
});

// A seek to the middle of a block reads that block, or its part before the new position.
wrap!("fseek" "fseeko" "fseeko64" fn(stream: *const Stream, offset: i64, origin: c_int) -> c_int, |call| {
    match state(stream).inspect(log_flush) {
        Some(before) => watch(before.descriptor, call, |times, [from, to]| {
            let filled = state(stream).map_or(0, |after| after.filled());
            if to != from {
                log_range(Request::read, before.descriptor, times, [to.saturating_sub(filled), to]);
            }
        }),
        None => call(),
    }
});
