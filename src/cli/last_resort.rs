//! Ends the process with a message when it cannot end by itself: it ignores Ctrl-C, or has run out of memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use wlrun::{Error, process};

use super::{output, progress};

/// How often a waiting thread looks at its flag.
const TICK: Duration = Duration::from_millis(50);
/// How long the process has to stop after a signal.
const MAX_STOP_TIME: Duration = Duration::from_millis(800);
/// How long the process has to stop if it is cleaning up, which it then says.
const MAX_CLEANUP_TIME: Duration = Duration::from_secs(10);

/// The output and status of a forced exit, rendered beforehand so that exiting needs neither memory nor a lock.
struct ExitMessage {
    stderr: String,
    stdout: String,
    status: u8,
}

static STUCK: OnceLock<ExitMessage> = OnceLock::new();
static OUT_OF_MEMORY: OnceLock<ExitMessage> = OnceLock::new();
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
static IS_LEAVING_MPI: AtomicBool = AtomicBool::new(false);

/// After a fault, the launcher ends all processes with SIGTERM. That signal is not the user's, and needs no answer.
pub fn expect_launchers_signal() {
    IS_LEAVING_MPI.store(true, Relaxed);
}

/// Renders the exit messages. `json_of` names the command, if the user asked for JSON.
pub fn prepare(json_of: Option<&str>) {
    let render = |error: Error| ExitMessage {
        stderr: error.findings()[0].to_text(false),
        status: error.exit_status(),
        stdout: json_of.map_or(String::new(), |command| format!("{:#}\n", output::error_document(command, &error))),
    };
    _ = STUCK.set(render(process::stuck_error()));
    let help = "raise the limit on memory, or lower `ranks`, `workers`, `depth` or `request`";
    _ = OUT_OF_MEMORY.set(render(Error::failure("wlrun has run out of memory").help(help)));
}

fn write(descriptor: i32, text: &str) {
    // SAFETY: stdout and stderr stay open for the life of the process.
    _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(descriptor) }, text.as_bytes());
}

fn end(ending: &OnceLock<ExitMessage>) {
    let Some(ExitMessage { stderr, stdout, status }) = ending.get() else { return };
    while HAS_ENDED.swap(true, Relaxed) {
        std::thread::sleep(TICK);
    }
    write(2, stderr);
    if !output::has_printed() {
        write(1, stdout);
    }
    // SAFETY: the call takes a number, and runs none of the process's own code.
    unsafe { libc::_exit((*status).into()) }
}

/// Whether the process was started with a signal ignored, as `nohup` starts it with SIGHUP.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// From here on, Ctrl-C, SIGTERM and SIGHUP ask the work to stop. If it does not, the process ends all the same.
pub fn catch_signals() -> Result<Arc<AtomicBool>, Error> {
    let cancel = Arc::<AtomicBool>::default();
    // MPI also sets `cancel` for a fault on another host, and then has its own ways to end.
    let signalled = Arc::<AtomicBool>::default();
    let failed = |error| Error::failure(format!("cannot handle signals: {error}"));
    let mut flags = vec![(SIGUSR1, progress::IS_STATE_WANTED.clone())];
    // Past `ulimit -f`, a write should fail like any other instead of killing the process.
    flags.push((SIGXFSZ, Arc::default()));
    let mut stopping = vec![SIGINT, SIGTERM];
    if !is_ignored(SIGHUP) {
        stopping.push(SIGHUP);
        flags.push((SIGHUP, output::HAS_HUNG_UP.clone()));
    }
    flags.extend(stopping.into_iter().flat_map(|signal| [(signal, cancel.clone()), (signal, signalled.clone())]));
    for (signal, flag) in flags {
        signal_hook::flag::register(signal, flag).map_err(failed)?;
    }
    let watcher = std::thread::Builder::new().name("wlrun-signals".into()).spawn(move || watch(&signalled));
    watcher.map_err(|error| Error::failure(format!("cannot start a thread: {error}")))?;
    Ok(cancel)
}

fn watch(signalled: &AtomicBool) {
    while !signalled.swap(false, Relaxed) {
        std::thread::sleep(TICK);
    }
    let start = Instant::now();
    std::thread::sleep(MAX_STOP_TIME);
    if let Some(what) = process::cleaning_up() {
        if !IS_LEAVING_MPI.load(Relaxed) {
            write(2, &format!("stopping: wlrun is still {what}; interrupt it again to leave at once\n"));
        }
        signalled.store(false, Relaxed);
        while start.elapsed() < MAX_CLEANUP_TIME && !signalled.load(Relaxed) {
            std::thread::sleep(TICK);
        }
    }
    end(&STUCK);
}

/// The system's allocator. Where Rust would abort for want of memory, it reports an error.
pub struct Allocator;

fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        end(&OUT_OF_MEMORY);
    }
    memory
}

// SAFETY: each call is passed on to the system's allocator unchanged, and so is what that returns.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
