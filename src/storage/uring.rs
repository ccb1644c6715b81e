//! io_uring: one ring per thread, with requests submitted in batches.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, opcode, squeue};
use rustix::event::{EventfdFlags, PollFlags};
use rustix::io::Errno;

use super::directory::{FILE_MODE, FOLDER_MODE};
use super::file::{Access, len_if, not_open};
use super::kept_files::{KeptFile, restore};
use super::{Backend, Buffer, Completion, Request, Tag};

const MAX_QUEUED: usize = 4096;
const MAX_COMPLETED: usize = 65_536;
/// A device idles while a longer batch is gathered, and a shorter one costs more system calls.
const DIRECT_BATCH: usize = 4;
/// The `user_data` of the poll on the waker's eventfd. All other values are indices of slots.
const WAKER_POLL: u64 = u64::MAX;

pub struct Uring {
    ring: IoUring,
    accesses: Vec<Access>,
    files: Vec<Option<Arc<File>>>,
    /// Memory for names that no request uses at the moment.
    spare_names: Vec<Vec<u8>>,
    slots: Vec<Option<InFlight>>,
    free_slots: Vec<usize>,
    /// Pages for the kernel to put a file's status in.
    spare_status: Vec<Buffer>,
    waker: Arc<EventFdWaker>,
    waker_is_polled: bool,
}

struct InFlight {
    tag: Tag,
    buffer: Option<Buffer>,
    /// The file's name and a zero, which the kernel may read until the request completes.
    name: Option<Vec<u8>>,
    /// For an open: whether the file's length is wanted.
    opens: Option<bool>,
    is_stat: bool,
}

struct EventFdWaker(OwnedFd);

impl Wake for EventFdWaker {
    fn wake(self: Arc<Self>) {
        _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

/// Whether this kernel, and whatever confines this process, lets the backend work.
pub fn probe() -> io::Result<()> {
    new_ring(1).map(drop)
}

fn new_ring(in_flight: usize) -> io::Result<IoUring> {
    let entries = (in_flight + 1).next_power_of_two();
    let queued = entries.min(MAX_QUEUED) as u32;
    let mut builder = IoUring::builder();
    builder.setup_cqsize(entries.min(MAX_COMPLETED) as u32);
    // From Linux 6.1 on, completions can be left until the thread asks, which spares it interrupts.
    let ring =
        builder.clone().setup_single_issuer().setup_defer_taskrun().build(queued).or_else(|_| builder.build(queued))?;
    if !ring.params().is_feature_ext_arg() {
        return Err(io::Error::other("wlrun needs the io_uring of Linux 5.11 or later"));
    }
    // What cannot be done without blocking goes to kernel threads, by default at most four per core.
    // Before Linux 5.15 that limit stays.
    _ = ring.submitter().register_iowq_max_workers(&mut [in_flight as u32, 0]);
    Ok(ring)
}

impl Uring {
    pub fn new(accesses: Vec<Access>, workers: usize, depth: usize) -> io::Result<Self> {
        Ok(Self {
            ring: new_ring(workers * depth)?,
            accesses,
            files: (0..workers).map(|_| None).collect(),
            spare_names: Vec::new(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            spare_status: Vec::new(),
            waker: Arc::new(EventFdWaker(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)),
            waker_is_polled: false,
        })
    }

    fn push(&mut self, entry: &squeue::Entry) -> io::Result<()> {
        // SAFETY: an entry points only at a buffer or a name in `slots`. Both keep their
        // addresses and stay untouched until the completion is reaped, or else `drop` leaks them.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.ring.submit().map(drop).or_else(ignore_transient)?;
        }
        if self.accesses.iter().any(|access| access.is_direct) && self.ring.submission().len() >= DIRECT_BATCH {
            // The entry is queued by now, so an error is left for `wait` to meet and report.
            _ = self.ring.submit();
        }
        Ok(())
    }

    fn entry(&mut self, request: Request, in_flight: &mut InFlight) -> io::Result<squeue::Entry> {
        let worker = in_flight.tag.worker as usize;
        let file = self.files[worker].as_ref().map(|file| Fd(file.as_raw_fd())).ok_or_else(not_open);
        let access = &self.accesses[worker % self.accesses.len()];
        let folder = Fd(access.directory.descriptor()?.as_raw_fd());
        let mut hold = |name: &str| {
            let held = in_flight.name.insert(self.spare_names.pop().unwrap_or_default());
            held.clear();
            held.extend(name.bytes().chain([0]));
            held.as_ptr().cast()
        };
        Ok(match request {
            Request::Stat { name } => {
                let status = in_flight.buffer.insert(self.spare_status.pop().map_or_else(|| Buffer::new(0), Ok)?);
                in_flight.is_stat = true;
                opcode::Statx::new(folder, hold(name), status.as_mut_ptr().cast()).mask(libc::STATX_BASIC_STATS).build()
            }
            Request::Delete { name, is_folder } => {
                opcode::UnlinkAt::new(folder, hold(name)).flags(if is_folder { libc::AT_REMOVEDIR } else { 0 }).build()
            }
            Request::List { .. } => return Err(io::ErrorKind::Unsupported.into()),
            Request::Mkdir { name } => opcode::MkDirAt::new(folder, hold(name)).mode(FOLDER_MODE).build(),
            Request::Rename { name, new_name } => {
                let names: *const libc::c_char = hold(&[name, new_name].join("\0"));
                opcode::RenameAt::new(folder, names, folder, names.wrapping_add(name.len() + 1)).build()
            }
            Request::Open { name, measure, .. } => {
                in_flight.opens = Some(measure);
                access.make_folders(name)?;
                // io_uring never blocks on a FIFO, and would fail any read of a file with this flag that has to wait.
                let flags = access.flags() - rustix::fs::OFlags::NONBLOCK;
                opcode::OpenAt::new(folder, hold(name)).flags(flags.bits() as i32).mode(FILE_MODE).build()
            }
            Request::Transfer(mut transfer) => {
                let (bytes, len, offset) = (transfer.bytes().as_mut_ptr(), transfer.len as u32, transfer.offset);
                in_flight.buffer = Some(transfer.buffer);
                if access.writes {
                    opcode::Write::new(file?, bytes, len).offset(offset).build()
                } else {
                    opcode::Read::new(file?, bytes, len).offset(offset).build()
                }
            }
            Request::Sync { is_data_only: true } => {
                opcode::Fsync::new(file?).flags(io_uring::types::FsyncFlags::DATASYNC).build()
            }
            Request::Sync { .. } => opcode::Fsync::new(file?).build(),
            Request::Close { .. } => match Arc::into_inner(self.files[worker].take().ok_or_else(not_open)?) {
                Some(file) => opcode::Close::new(Fd(file.into_raw_fd())).build(),
                // Another worker still holds the file.
                None => opcode::Nop::new().build(),
            },
        })
    }
}

/// Turns the errors that only mean "look again" into success.
fn ignore_transient(error: io::Error) -> io::Result<()> {
    match Errno::from_io_error(&error) {
        Some(Errno::TIME | Errno::INTR | Errno::BUSY | Errno::AGAIN) => Ok(()),
        _ => Err(error),
    }
}

impl Backend for Uring {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        Some(self.files[worker as usize].take()?)
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = Some(restore(file));
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        let mut in_flight = InFlight { tag, buffer: None, name: None, opens: None, is_stat: false };
        match self.entry(request, &mut in_flight).and_then(|entry| self.push(&entry.user_data(slot as u64))) {
            Ok(()) => {
                self.slots[slot] = Some(in_flight);
                None
            }
            Err(error) => {
                self.free_slots.push(slot);
                Some(Completion { tag, result: Err(error), buffer: in_flight.buffer })
            }
        }
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        for entry in self.ring.completion() {
            if entry.user_data() == WAKER_POLL {
                _ = rustix::io::read(&self.waker.0, &mut [0; 8]);
                self.waker_is_polled = false;
                continue;
            }
            let slot = entry.user_data() as usize;
            let InFlight { tag, mut buffer, name, opens, is_stat } =
                self.slots[slot].take().expect("each request completes once");
            self.free_slots.push(slot);
            self.spare_status.extend(buffer.take_if(|_| is_stat));
            let result = match (entry.result(), opens) {
                (outcome, Some(measure)) => {
                    let opened = match outcome {
                        ..0 => Err(io::Error::from_raw_os_error(-outcome)),
                        // SAFETY: a successful open completes with a new descriptor that nothing else owns.
                        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
                    };
                    let access = &self.accesses[tag.worker as usize % self.accesses.len()];
                    let name = name.as_ref().and_then(|name| str::from_utf8(name.strip_suffix(&[0])?).ok());
                    let name = name.unwrap_or_default();
                    let opened = access.directory.unless_changed(name, opened);
                    let opened = opened.and_then(|file| access.note_open(name, &file).map(|()| file));
                    opened.and_then(|file| len_if(measure, self.files[tag.worker as usize].insert(Arc::new(file))))
                }
                (error @ ..0, None) => Err(io::Error::from_raw_os_error(-error)),
                (moved, None) => Ok(moved as u64),
            };
            self.spare_names.extend(name);
            done.push(Completion { tag, result, buffer });
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait(Some(Duration::ZERO))
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        if !self.waker_is_polled {
            self.push(
                &opcode::PollAdd::new(Fd(self.waker.0.as_raw_fd()), PollFlags::IN.bits().into())
                    .build()
                    .user_data(WAKER_POLL),
            )?;
            self.waker_is_polled = true;
        }
        let entered = match timeout.map(Timespec::from) {
            Some(timeout) => self.ring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout)),
            None => self.ring.submit_and_wait(1),
        };
        entered.map(drop).or_else(ignore_transient)
    }

    fn waker(&self) -> Waker {
        self.waker.clone().into()
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        // After a failure, the kernel may go on using these once the ring is closed.
        if self.free_slots.len() < self.slots.len() {
            std::mem::forget(std::mem::take(&mut self.slots));
        }
    }
}
