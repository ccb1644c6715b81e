//! Remembers what each descriptor is, and where its position stands, so that most calls need no further system call.
//!
//! A job can close a descriptor or move its position in ways that no wrapper sees. So the library asks the kernel again once
//! an entry is `MAX_AGE_NANOS` old, and stops predicting a position that was wrong or that others may share.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::layout::{Record, kind};
use crate::status::{self, Kind, Status};
use crate::text::Text;
use crate::{log, system};

const MAX_AGE_NANOS: u64 = 5_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Other,
    /// A regular file on storage.
    Stored,
    /// A regular file of the kernel's, or shared memory.
    Virtual,
    Pipe,
    LocalSocket,
    NetworkSocket,
}

const CLASSES: [Class; 6] =
    [Class::Other, Class::Stored, Class::Virtual, Class::Pipe, Class::LocalSocket, Class::NetworkSocket];

struct Entry {
    key: AtomicU64,
    class: AtomicU8,
    /// When the kernel last confirmed the key and the class, or 0.
    confirmed_at: AtomicU64,
    /// When the job opened the file, or 0 if the position cannot be predicted.
    private_since: AtomicU64,
    position: AtomicU64,
    position_confirmed_at: AtomicU64,
}

/// A descriptor beyond the table shares the entry of a lower descriptor, and neither is then remembered for long.
static ENTRIES: [Entry; 4096] = [const {
    Entry {
        key: AtomicU64::new(0),
        class: AtomicU8::new(0),
        confirmed_at: AtomicU64::new(0),
        private_since: AtomicU64::new(0),
        position: AtomicU64::new(0),
        position_confirmed_at: AtomicU64::new(0),
    }
}; 4096];
/// When the process last started a child or closed a range of descriptors. Older entries no longer count.
static ALL_FORGOTTEN_AT: AtomicU64 = AtomicU64::new(0);

fn entry(descriptor: c_int) -> &'static Entry {
    &ENTRIES[descriptor as usize % ENTRIES.len()]
}

fn is_in_table(descriptor: c_int) -> bool {
    (descriptor as usize) < ENTRIES.len()
}

fn is_recent(time: &AtomicU64, now: u64) -> bool {
    let time = time.load(Relaxed);
    time > ALL_FORGOTTEN_AT.load(Relaxed) && now.saturating_sub(time) < MAX_AGE_NANOS
}

fn remember(descriptor: c_int, key: u64, class: Class, time: u64) {
    let entry = entry(descriptor);
    entry.key.store(key, Relaxed);
    entry.class.store(class as u8, Relaxed);
    entry.confirmed_at.store(if is_in_table(descriptor) && class != Class::Other { time } else { 0 }, Relaxed);
}

/// The descriptor is about to be closed, replaced or shared.
pub fn forget(descriptor: c_int) {
    entry(descriptor).confirmed_at.store(0, Relaxed);
    entry(descriptor).private_since.store(0, Relaxed);
}

pub extern "C" fn forget_all() {
    ALL_FORGOTTEN_AT.store(system::now(), Relaxed);
}

fn class_of(path: &Text) -> Class {
    if path.is_virtual() { Class::Virtual } else { Class::Stored }
}

/// Notes a regular file that the job has just opened, and returns whether the file is on storage.
pub fn set_opened(descriptor: c_int, status: Status, path: &Text, time: u64, has_private_position: bool) -> bool {
    remember(descriptor, status.key, class_of(path), time);
    if has_private_position && is_in_table(descriptor) {
        let entry = entry(descriptor);
        entry.position.store(0, Relaxed);
        entry.position_confirmed_at.store(time, Relaxed);
        entry.private_since.store(time, Relaxed);
    }
    !path.is_virtual()
}

/// The descriptor's class and key. If the library did not see a file on storage opened, it logs the file's name.
#[inline]
pub fn identify(descriptor: c_int, time: u64) -> (Class, u64) {
    let entry = entry(descriptor);
    let known = (CLASSES[usize::from(entry.class.load(Relaxed)) % CLASSES.len()], entry.key.load(Relaxed));
    if is_in_table(descriptor) && is_recent(&entry.confirmed_at, time) {
        known
    } else {
        confirm(descriptor, known, time)
    }
}

#[inline(never)]
fn confirm(descriptor: c_int, (known_class, known_key): (Class, u64), time: u64) -> (Class, u64) {
    let status = status::of(descriptor);
    if status.key != known_key {
        forget(descriptor);
    }
    let class = match status.kind {
        Kind::File if status.key == known_key && matches!(known_class, Class::Stored | Class::Virtual) => known_class,
        Kind::File => name(descriptor, status, time),
        Kind::Pipe => Class::Pipe,
        Kind::Socket if status::is_local_socket(descriptor) => Class::LocalSocket,
        Kind::Socket => Class::NetworkSocket,
        Kind::Other => Class::Other,
    };
    remember(descriptor, status.key, class, time);
    (class, status.key)
}

#[cold]
#[inline(never)]
fn name(descriptor: c_int, status: Status, time: u64) -> Class {
    let mut path = Text::new();
    path.push_path_of(descriptor);
    if !path.is_virtual() {
        log::event(kind::NAME, time, Record { key: status.key, bytes: status.size, ..Record::default() }, path.get());
    }
    class_of(&path)
}

/// The key of a file on storage.
pub fn stored_key(descriptor: c_int, time: u64) -> Option<u64> {
    let (class, key) = identify(descriptor, time);
    (class == Class::Stored).then_some(key)
}

/// The offset of a transfer that has just moved the descriptor's position by `bytes`.
pub fn offset_of_transfer(descriptor: c_int, bytes: u64, time: u64) -> u64 {
    let entry = entry(descriptor);
    if !is_in_table(descriptor) || entry.private_since.load(Relaxed) <= ALL_FORGOTTEN_AT.load(Relaxed) {
        return status::position(descriptor).saturating_sub(bytes);
    }
    let predicted = entry.position.fetch_add(bytes, Relaxed);
    if is_recent(&entry.position_confirmed_at, time) {
        return predicted;
    }
    let offset = status::position(descriptor).saturating_sub(bytes);
    if offset == predicted {
        entry.position_confirmed_at.store(time, Relaxed);
    } else {
        entry.private_since.store(0, Relaxed);
    }
    offset
}

wrap!("lseek" "lseek64" fn(file: c_int, offset: i64, whence: c_int) -> i64, |call| {
    let position = call();
    if position >= 0 && is_in_table(file) {
        entry(file).position.store(position as u64, Relaxed);
    }
    position
});

// A stream moves the position through calls that no wrapper sees.
wrap!("fdopen" fn(file: c_int, mode: usize) -> usize, |call| {
    forget(file);
    call()
});

wrap!("dup" fn(file: c_int) -> c_int, |call| {
    forget(file);
    call()
});

wrap!("dup2" "dup3" fn(file: c_int, replaced: c_int, flags: c_int) -> c_int, |call| {
    let result = call();
    forget(file);
    forget(replaced);
    result
});

wrap!("fcntl" "fcntl64" fn(file: c_int, command: c_int, argument: usize) -> c_int, |call| {
    const F_DUPFD: c_int = 0;
    const F_SETFL: c_int = 4;
    const F_DUPFD_CLOEXEC: c_int = 1030;
    if matches!(command, F_DUPFD | F_SETFL | F_DUPFD_CLOEXEC) {
        forget(file);
    }
    call()
});

wrap!("close_range" "closefrom" fn(first: u32, last: u32, flags: c_int) -> c_int, |call| {
    forget_all();
    call()
});
