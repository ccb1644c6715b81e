//! The kernel's report of page faults, through `perf_event_open`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::MemoryEvent;

/// The most that the kernel lets any user lock for each CPU, by default.
const MAX_RING_BYTES: usize = 512 << 10;
/// Where a ring's first page keeps the positions of the kernel's writing and of our reading.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

const RECORD_MAP: u32 = 1;
const RECORD_LOST: u32 = 2;
const RECORD_NAME: u32 = 3;
const RECORD_EXIT: u32 = 4;
const RECORD_FORK: u32 = 7;
const RECORD_SAMPLE: u32 = 9;
/// In a record's `misc`, this bit marks a mapping that is not executable, or a name that `exec` set.
const DATA_OR_EXEC: u16 = 1 << 13;

/// The first 96 bytes of `struct perf_event_attr`, which Linux has had since 4.1.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_watermark: u32,
    breakpoint_type: u32,
    unused: [u64; 4],
    user_stack_bytes: u32,
    clock: i32,
}

impl Attributes {
    /// An event that counts nothing, and reports mappings, forks and exits from the child's `exec` on.
    fn for_mappings(ring_bytes: usize) -> Self {
        const DUMMY: u64 = 9;
        // These bits are `mmap`, `comm`, `enable_on_exec`, `task`, `watermark`, `mmap_data` and `comm_exec`.
        let flags: u64 = [8, 9, 12, 13, 14, 17, 24].into_iter().map(|bit| 1 << bit).sum();
        let faults = Self::for_page_faults();
        Self { config: DUMMY, flags: faults.flags | flags, wakeup_watermark: (ring_bytes / 4) as u32, ..faults }
    }

    fn for_page_faults() -> Self {
        const SOFTWARE: u32 = 1;
        const PAGE_FAULTS: u64 = 2;
        const THREAD_TIME_AND_ADDRESS: u64 = 0b1110;
        // These bits are `disabled`, `inherit`, `exclude_kernel`, `exclude_hv`, `sample_id_all` and `use_clockid`.
        let flags = [0, 1, 5, 6, 18, 25].into_iter().map(|bit| 1 << bit).sum();
        Self {
            kind: SOFTWARE,
            size: size_of::<Self>() as u32,
            config: PAGE_FAULTS,
            sample_period: 1,
            sample_type: THREAD_TIME_AND_ADDRESS,
            flags,
            clock: libc::CLOCK_MONOTONIC,
            ..Self::default()
        }
    }

    fn open(&self, cpu: i32) -> io::Result<File> {
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        // SAFETY: the kernel only reads the attributes, and only as many bytes as their `size` says.
        let descriptor = unsafe { libc::syscall(libc::SYS_perf_event_open, self, 0, cpu, -1, CLOSE_ON_EXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { File::from_raw_fd(descriptor as i32) })
    }
}

const ENABLE: libc::Ioctl = 0x2400;
const SET_OUTPUT: libc::Ioctl = 0x2405;

fn control(event: &File, request: libc::Ioctl, argument: i32) -> io::Result<()> {
    // SAFETY: both requests take only a number.
    let result = unsafe { libc::ioctl(event.as_raw_fd(), request, libc::c_long::from(argument)) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// One CPU's events.
struct Ring {
    event: File,
    /// The event for page faults, which writes to the same ring once it is enabled.
    faults: File,
    memory: MmapRaw,
    bytes: usize,
}

impl Ring {
    fn open(cpu: i32, bytes: usize) -> io::Result<Self> {
        let event = Attributes::for_mappings(bytes).open(cpu)?;
        let memory = MmapOptions::new().len(rustix::param::page_size() + bytes).map_raw(&event)?;
        let faults = Attributes::for_page_faults().open(cpu)?;
        control(&faults, SET_OUTPUT, event.as_raw_fd())?;
        Ok(Self { event, faults, memory, bytes })
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the first page has an aligned 64-bit word at both offsets, and stays mapped as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }

    /// Moves the records that the kernel has written to the end of `records`.
    fn take(&mut self, records: &mut Vec<u8>) {
        let head = self.position(HEAD_OFFSET).load(Ordering::Acquire);
        let mut tail = self.position(TAIL_OFFSET).load(Ordering::Relaxed);
        while tail < head {
            let start = (tail % self.bytes as u64) as usize;
            let length = ((head - tail) as usize).min(self.bytes - start);
            // SAFETY: the range lies inside the mapping, and the kernel does not write between the tail and the head.
            records.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.memory.as_ptr().add(rustix::param::page_size() + start), length)
            });
            tail += length as u64;
        }
        self.position(TAIL_OFFSET).store(head, Ordering::Release);
    }
}

/// Watches each program that the calling thread starts from now on, with all of its descendants.
pub struct FaultWatcher {
    rings: Vec<Ring>,
    records: Vec<u8>,
}

impl FaultWatcher {
    pub fn start() -> io::Result<Self> {
        // SAFETY: the call takes a number and gives one.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as i32;
        let mut ring_bytes = MAX_RING_BYTES;
        loop {
            let is_offline =
                |ring: &io::Result<Ring>| matches!(ring, Err(error) if error.raw_os_error() == Some(libc::ENODEV));
            let rings = (0..cpus).map(|cpu| Ring::open(cpu, ring_bytes)).filter(|ring| !is_offline(ring));
            match rings.collect() {
                Ok(rings) => return Ok(Self { rings, records: Vec::new() }),
                // The recorders of several ranks on one host share the user's limit on locked memory.
                Err(error) if error.raw_os_error() == Some(libc::EPERM) && ring_bytes > rustix::param::page_size() => {
                    ring_bytes /= 2;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Until this call, the watcher reports only mappings and processes.
    pub fn sample_faults(&self) -> io::Result<()> {
        self.rings.iter().try_for_each(|ring| control(&ring.faults, ENABLE, 0))
    }

    /// Returns when a CPU's ring is a quarter full, when a signal arrives, or after `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let mut events: Vec<_> = self.rings.iter().map(|ring| PollFd::new(&ring.event, PollFlags::IN)).collect();
        _ = rustix::event::poll(&mut events, Timespec::try_from(timeout).ok().as_ref());
    }

    /// Adds the new events to `events`, each with its time on the monotonic clock. Only one CPU's events are in order.
    pub fn drain(&mut self, events: &mut Vec<(u64, MemoryEvent)>) {
        self.records.clear();
        for ring in &mut self.rings {
            ring.take(&mut self.records);
        }
        let mut rest = &self.records[..];
        while let Some(length) = field(rest, 6).map(u16::from_ne_bytes).filter(|length| *length > 0) {
            let Some((record, next)) = rest.split_at_checked(length.into()) else { break };
            events.extend(parse(record));
            rest = next;
        }
    }
}

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}

/// The layouts are in the manual page of `perf_event_open`.
fn parse(record: &[u8]) -> Option<(u64, MemoryEvent)> {
    let u32_at = |offset| field(record, offset).map(u32::from_ne_bytes);
    let u64_at = |offset| field(record, offset).map(u64::from_ne_bytes);
    let has_flag = u16::from_ne_bytes(field(record, 4)?) & DATA_OR_EXEC != 0;
    let pid = u32_at(8)?;
    let event = match u32_at(0)? {
        RECORD_SAMPLE => {
            return Some((u64_at(16)?, MemoryEvent::Fault { pid, tid: u32_at(12)?, address: u64_at(24)? }));
        }
        RECORD_MAP => MemoryEvent::Map {
            pid,
            address: u64_at(16)?,
            length: u64_at(24)?,
            offset: u64_at(32)?,
            is_code: !has_flag,
            path: String::from_utf8_lossy(record.get(40..)?.split(|byte| *byte == 0).next()?).into(),
        },
        RECORD_NAME if has_flag => MemoryEvent::Clear { pid },
        RECORD_EXIT if pid == u32_at(16)? => MemoryEvent::Clear { pid },
        RECORD_FORK if pid != u32_at(12)? => MemoryEvent::Fork { pid, parent: u32_at(12)? },
        RECORD_LOST => MemoryEvent::Lost { events: u64_at(16)? },
        _ => return None,
    };
    // Every record but a sample ends with its time.
    Some((u64_at(record.len() - 8)?, event))
}
