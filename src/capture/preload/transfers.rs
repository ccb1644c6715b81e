//! Logs reads and writes, on files, pipes and sockets.

use core::ffi::c_int;

use crate::descriptor::{self, Class};
use crate::layout::{Record, kind};
use crate::{log, system};

/// A call that moves bytes on a descriptor.
#[derive(Clone, Copy)]
pub struct Request {
    pub descriptor: c_int,
    pub is_write: bool,
    /// It is `None` if the call uses the descriptor's position.
    pub offset: Option<u64>,
    /// It is 0 if only the result tells the size.
    pub size: usize,
    /// Whether the kernel counts the bytes in `/proc/PID/io`, as it does for all but `splice` and the calls that only sockets have.
    pub is_counted: bool,
}

impl Request {
    pub fn read(descriptor: c_int, offset: Option<u64>, size: usize) -> Self {
        Self { descriptor, is_write: false, offset, size, is_counted: true }
    }

    pub fn write(descriptor: c_int, offset: Option<u64>, size: usize) -> Self {
        Self { is_write: true, ..Self::read(descriptor, offset, size) }
    }

    #[inline(always)]
    pub fn run(self, call: impl FnOnce() -> isize) -> isize {
        let start = system::now();
        let result = call();
        if result >= 0 {
            self.log(start, system::now(), result as u64);
        }
        result
    }

    pub fn log(self, start: u64, end: u64, bytes: u64) {
        let (class, key) = descriptor::identify(self.descriptor, start);
        let message = if self.is_write { kind::SEND } else { kind::RECEIVE };
        let record = Record { kind: message, start, end, key, bytes, ..Record::default() };
        let record = match class {
            Class::Stored => Some(Record {
                kind: if self.is_write { kind::WRITE } else { kind::READ },
                offset: self.offset.unwrap_or_else(|| descriptor::offset_of_transfer(self.descriptor, bytes, start)),
                number: bytes.max(self.size as u64).min(u32::MAX.into()) as u32,
                ..record
            }),
            Class::Pipe => Some(record),
            Class::LocalSocket => Some(Record { key: 0, ..record }),
            Class::Virtual | Class::NetworkSocket | Class::Other => None,
        };
        log::with(|writer| {
            if self.is_counted {
                writer.chunk().bytes_seen += bytes;
            }
            match record {
                Some(record) => writer.event(record, &[]),
                None if class == Class::NetworkSocket && !self.is_write => writer.chunk().network_bytes += bytes,
                None => {}
            }
        });
    }
}

/// The offset -1 means the descriptor's position.
fn at(offset: i64) -> Option<u64> {
    offset.try_into().ok()
}

wrap!("read" "__read_chk" fn(file: c_int, buffer: usize, size: usize, room: usize) -> isize, |call| {
    Request::read(file, None, size).run(call)
});

wrap!("pread" "pread64" "__pread_chk" "__pread64_chk" fn(file: c_int, buffer: usize, size: usize, offset: i64, room: usize) -> isize,
    |call| Request::read(file, at(offset), size).run(call)
);

wrap!("readv" fn(file: c_int, buffers: usize, count: c_int) -> isize, |call| Request::read(file, None, 0).run(call));

wrap!("preadv" "preadv64" "preadv2" "preadv64v2" fn(file: c_int, buffers: usize, count: c_int, offset: i64, flags: c_int) -> isize,
    |call| Request::read(file, at(offset), 0).run(call)
);

wrap!("write" fn(file: c_int, buffer: usize, size: usize) -> isize, |call| Request::write(file, None, size).run(call));

wrap!("pwrite" "pwrite64" fn(file: c_int, buffer: usize, size: usize, offset: i64) -> isize, |call| {
    Request::write(file, at(offset), size).run(call)
});

wrap!("writev" fn(file: c_int, buffers: usize, count: c_int) -> isize, |call| Request::write(file, None, 0).run(call));

wrap!("pwritev" "pwritev64" "pwritev2" "pwritev64v2" fn(file: c_int, buffers: usize, count: c_int, offset: i64, flags: c_int) -> isize,
    |call| Request::write(file, at(offset), 0).run(call)
);

wrap!("recv" "recvfrom" "recvmsg" "__recv_chk" fn(socket: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize, |call| {
    Request { is_counted: false, ..Request::read(socket, None, 0) }.run(call)
});

wrap!("send" "sendto" "sendmsg" fn(socket: c_int, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize, |call| {
    Request { is_counted: false, ..Request::write(socket, None, 0) }.run(call)
});

/// Logs a copy inside the kernel as a read and a write. Each offset is null, or has been moved past the copied bytes.
fn copy(from: (c_int, *const u64), to: (c_int, *const u64), is_counted: bool, call: impl FnOnce() -> isize) -> isize {
    let start = system::now();
    let result = call();
    let end = system::now();
    if let Ok(bytes) = u64::try_from(result) {
        // SAFETY: the kernel has just written through each pointer that is not null.
        let offset = |end: *const u64| unsafe { end.as_ref() }.map(|end| end.saturating_sub(bytes));
        Request { is_counted, ..Request::read(from.0, offset(from.1), 0) }.log(start, end, bytes);
        Request { is_counted, ..Request::write(to.0, offset(to.1), 0) }.log(end, end, bytes);
    }
    result
}

wrap!("sendfile" "sendfile64" fn(to: c_int, from: c_int, offset: *const u64, size: usize) -> isize, |call| {
    copy((from, offset), (to, core::ptr::null()), true, call)
});

wrap!("copy_file_range" fn(from: c_int, from_offset: *const u64, to: c_int, to_offset: *const u64, size: usize, flags: u32) -> isize,
    |call| copy((from, from_offset), (to, to_offset), true, call)
);

wrap!("splice" fn(from: c_int, from_offset: *const u64, to: c_int, to_offset: *const u64, size: usize, flags: u32) -> isize,
    |call| copy((from, from_offset), (to, to_offset), false, call)
);
