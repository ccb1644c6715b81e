//! Writes records into the calling thread's chunk of the log.

use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, compiler_fence};

use crate::layout::{
    BLOCK_BYTES, Chunk, Control, EXTENSION, FAULTS_OVERDUE, FAULTS_UNSAMPLED, FAULTS_WANTED, FULL, MAGIC,
    MAX_LOG_BYTES, Record, kind,
};
use crate::system::{self, AT_FDCWD};
use crate::text::Text;

/// A thread's chunks double up to this size, so that a short process takes little room and a busy thread few chunks.
const MAX_CHUNK_BYTES: u64 = 256 << 10;
/// Reading a thread's CPU clock is a system call, so it happens at most this often.
const CPU_SAMPLE_NANOS: u64 = 1_000_000;
const MERGE_GAP_NANOS: u64 = 1_000_000;
/// A wait that blocks for this long gets a record to itself.
const LONG_WAIT_NANOS: u64 = 200_000;

static CONTROL: AtomicPtr<Control> = AtomicPtr::new(null_mut());
/// The key under which each thread keeps its chunk.
static THREAD_KEY: AtomicU32 = AtomicU32::new(0);
static PID: AtomicU64 = AtomicU64::new(0);
static PROCESS_START: AtomicU64 = AtomicU64::new(0);
/// The log's path, with a zero byte at its end. Only `open` writes it.
static mut PATH: Text = Text::new();
static mut ZEROS: [u8; MAX_CHUNK_BYTES as usize] = [0; MAX_CHUNK_BYTES as usize];

unsafe extern "C" {
    safe fn pthread_key_create(key: &mut c_uint, destructor: extern "C" fn(*mut Chunk)) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> *mut Chunk;
    safe fn pthread_setspecific(key: c_uint, value: *mut Chunk) -> c_int;
}

fn control() -> Option<&'static Control> {
    // SAFETY: the pointer is null, or is a mapping that is never removed.
    unsafe { CONTROL.load(Acquire).as_ref() }
}

#[inline]
pub fn is_on() -> bool {
    control().is_some_and(|control| control.state.load(Relaxed) == 0)
}

/// Asks the recorder to sample page faults, if it does not yet, and waits for that. The job waits once, and only briefly.
pub fn await_fault_sampling() {
    const MAX_MILLISECONDS: usize = 250;
    let Some(Control { faults, .. }) = control() else { return };
    _ = faults.compare_exchange(FAULTS_UNSAMPLED, FAULTS_WANTED, Relaxed, Relaxed);
    for _ in 0..MAX_MILLISECONDS {
        if faults.load(Relaxed) != FAULTS_WANTED {
            return;
        }
        let millisecond = [0_u64, 1_000_000];
        // SAFETY: the kernel reads the two words of a `struct timespec`.
        unsafe { system::call(system::NANOSLEEP, [millisecond.as_ptr() as usize]) };
    }
    _ = faults.compare_exchange(FAULTS_WANTED, FAULTS_OVERDUE, Relaxed, Relaxed);
}

/// Maps this host's log. It must run only once, while the library is being loaded.
pub fn open(path_start: &[u8]) -> Option<()> {
    let mut names = [[0_u8; 65]; 6];
    // SAFETY: `names` has the layout of `struct utsname`.
    unsafe { system::call(system::UNAME, [names.as_mut_ptr() as usize]) }?;
    let host = names[1].split(|byte| *byte == 0).next()?;
    let path = &raw mut PATH;
    for part in [path_start, b".", host, b".", EXTENSION.as_bytes(), b"\0"] {
        // SAFETY: nothing reads the path until `CONTROL` is set.
        unsafe { (*path).push(part) };
    }
    let mut key = 0;
    if pthread_key_create(&mut key, unmap) != 0 {
        return None;
    }
    THREAD_KEY.store(key, Relaxed);
    // Other processes may use the control block already, so only its unused last byte is written.
    CONTROL.store(map(0, BLOCK_BYTES, 1)?.cast(), Release);
    let origin = system::unix_time().saturating_sub(system::now());
    _ = control()?.clock_origin.compare_exchange(0, origin, Relaxed, Relaxed);
    Some(())
}

/// Starts the records of a new process. After a fork, the thread's chunk still belongs to the parent.
pub fn start_process() -> u64 {
    pthread_setspecific(THREAD_KEY.load(Relaxed), null_mut());
    PID.store(system::id(system::GETPID), Relaxed);
    PROCESS_START.store(system::now(), Relaxed);
    PROCESS_START.load(Relaxed)
}

/// Maps a part of the log, after writing zeros to its last `zeroed` bytes. A store into a hole on a full disk would kill
/// the job with `SIGBUS`, and a write past `ulimit -f` would kill it with `SIGXFSZ`.
fn map(offset: u64, size: u64, zeroed: u64) -> Option<*mut u8> {
    const READ_WRITE_CREATE_CLOSE_ON_EXEC: usize = 0o2 | 0o100 | 0o2_000_000;
    const RLIMIT_FSIZE: usize = 1;
    let path = &raw const PATH;
    let mut limit = [0_u64; 2];
    // SAFETY: the path is complete unless it was cut off, each buffer is as long as its call needs, and the mapping is new.
    unsafe {
        system::call(system::GETRLIMIT, [RLIMIT_FSIZE, limit.as_mut_ptr() as usize])?;
        if offset + size > limit[0] || !(*path).get().ends_with(b"\0") {
            return None;
        }
        let path = (*path).get().as_ptr() as usize;
        let file = system::call(system::OPENAT, [AT_FDCWD as usize, path, READ_WRITE_CREATE_CLOSE_ON_EXEC, 0o600])?;
        let zeros = [file, &raw const ZEROS as usize, zeroed as usize, (offset + size - zeroed) as usize];
        let mut address = None;
        if system::call(system::PWRITE, zeros) == Some(zeroed as usize) {
            // The protection is read and write, and the mapping is shared.
            address = system::call(system::MMAP, [0, size as usize, 3, 1, file, offset as usize]);
        }
        system::call(system::CLOSE, [file]);
        address.map(|address| address as *mut u8)
    }
}

extern "C" fn unmap(chunk: *mut Chunk) {
    // SAFETY: the chunk is a mapping of its own size, and its thread has let go of it.
    unsafe { system::call(system::MUNMAP, [chunk as usize, (*chunk).size as usize]) };
}

/// Gives the thread a new chunk, which is busy.
#[cold]
fn new_chunk(size: u64, last_cpu_sample: u64) -> Option<*mut Chunk> {
    let control = control()?;
    let offset = BLOCK_BYTES + control.used.fetch_add(size, Relaxed);
    let Some(memory) = (offset + size <= MAX_LOG_BYTES).then(|| map(offset, size, size)).flatten() else {
        _ = control.state.compare_exchange(0, FULL, Relaxed, Relaxed);
        return None;
    };
    const MADV_POPULATE_WRITE: usize = 23;
    // SAFETY: the call only maps the chunk's pages, which is cheaper than a fault for each. An older kernel refuses it.
    unsafe { system::call(system::MADVISE, [memory as usize, size as usize, MADV_POPULATE_WRITE]) };
    let header = Chunk {
        magic: MAGIC,
        size,
        used: size_of::<Chunk>() as u64,
        pid: PID.load(Relaxed),
        tid: system::id(system::GETTID),
        process_start: PROCESS_START.load(Relaxed),
        is_busy: 1,
        last_cpu_sample,
        ..Chunk::default()
    };
    // SAFETY: the mapping is new, aligned and larger than a header.
    unsafe { memory.cast::<Chunk>().write(header) };
    pthread_setspecific(THREAD_KEY.load(Relaxed), memory.cast());
    Some(memory.cast())
}

/// The calling thread's chunk, while nothing else on the thread may write to it.
pub struct Writer(*mut Chunk);

/// Does nothing in a signal handler that has interrupted the same thread's logging.
#[inline]
pub fn with(write: impl FnOnce(&mut Writer)) {
    let current = pthread_getspecific(THREAD_KEY.load(Relaxed));
    let mut writer = Writer(current);
    if current.is_null() {
        let Some(first) = new_chunk(BLOCK_BYTES, 0) else { return };
        writer.0 = first;
    } else if core::mem::replace(&mut writer.chunk().is_busy, 1) == 1 {
        if let Some(control) = control() {
            control.dropped.fetch_add(1, Relaxed);
        }
        return;
    }
    compiler_fence(SeqCst);
    write(&mut writer);
    compiler_fence(SeqCst);
    writer.chunk().is_busy = 0;
}

/// Logs a call that started at `start` and has just returned.
pub fn event(kind: u16, start: u64, fields: Record, text: &[u8]) {
    let end = system::now();
    with(|writer| writer.event(Record { kind, start, end, ..fields }, text));
}

impl Writer {
    pub fn chunk(&mut self) -> &mut Chunk {
        // SAFETY: the chunk stays mapped while its thread has it, and no other thread uses it.
        unsafe { &mut *self.0 }
    }

    /// Returns where the record starts, or 0 if the log is full.
    fn push(&mut self, record: Record, text: &[u8]) -> u64 {
        let length = (size_of::<Record>() + text.len().next_multiple_of(8)) as u64;
        let Chunk { used, size, last_cpu_sample, .. } = *self.chunk();
        if used + length > size {
            let Some(next) = new_chunk((2 * size).min(MAX_CHUNK_BYTES), last_cpu_sample) else { return 0 };
            unmap(core::mem::replace(&mut self.0, next));
        }
        let position = self.chunk().used;
        // SAFETY: even the smallest chunk has room for a record with the longest text, and positions are multiples of 8.
        unsafe {
            let place = self.0.byte_add(position as usize).cast::<Record>();
            place.write(Record { text_bytes: text.len() as u16, ..record });
            place.add(1).cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        // A process that is killed here leaves either a whole record or none.
        core::sync::atomic::fence(Release);
        self.chunk().used += length;
        position
    }

    fn sample_cpu(&mut self, time: u64) {
        self.chunk().last_cpu_sample = time;
        let bytes = system::thread_cpu_time();
        self.push(Record { kind: kind::CPU_TIME, start: time, end: time, bytes, ..Record::default() }, &[]);
    }

    pub fn event(&mut self, record: Record, text: &[u8]) {
        self.push(record, text);
        self.chunk().mergeable = 0;
        if record.kind == kind::SEND || record.end.saturating_sub(self.chunk().last_cpu_sample) >= CPU_SAMPLE_NANOS {
            self.sample_cpu(record.end);
        }
    }

    /// Logs a wait or a wake. A burst of short ones of the same kind makes one record.
    pub fn burst(&mut self, kind: u16, start: u64, end: u64) {
        let blocked = end.saturating_sub(start);
        let is_short = blocked < LONG_WAIT_NANOS;
        let position = self.chunk().mergeable as usize;
        if is_short && position != 0 {
            // SAFETY: `mergeable` is the position of a record in this chunk.
            let last = unsafe { &mut *self.0.byte_add(position).cast::<Record>() };
            if last.kind == kind && start.saturating_sub(last.end) < MERGE_GAP_NANOS {
                last.end = end;
                last.number = last.number.saturating_add(1);
                last.bytes += blocked;
                return;
            }
        }
        if end.saturating_sub(self.chunk().last_cpu_sample) >= CPU_SAMPLE_NANOS {
            self.sample_cpu(end);
        }
        let position = self.push(Record { kind, number: 1, start, end, bytes: blocked, ..Record::default() }, &[]);
        self.chunk().mergeable = if is_short { position } else { 0 };
    }
}
