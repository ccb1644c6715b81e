//! Passes signals on to a recorded job, and ends as the job ended.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use rustix::process::{Resource, Rlimit, setrlimit};

/// The signals that people and schedulers send to a job, and that would otherwise end wlrun.
const RELAYED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// The job's process id, or 0 before the job has started.
static JOB: AtomicI32 = AtomicI32::new(0);
/// A signal that arrived before the job had started.
static EARLY_SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn relay(signal: c_int, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    let job = JOB.load(SeqCst);
    if job == 0 {
        EARLY_SIGNAL.store(signal, SeqCst);
        return;
    }
    // SAFETY: the kernel passes a valid `info` to a handler that has `SA_SIGINFO`.
    let is_from_kernel = unsafe { (*info).si_code } > 0;
    // The terminal sends Ctrl-C to the whole process group, so the job has it already.
    if !(is_from_kernel && matches!(signal, SIGINT | SIGQUIT)) {
        send(job, signal);
    }
}

fn send(process: i32, signal: c_int) {
    // SAFETY: the call takes only numbers, and a signal handler may make it.
    unsafe { libc::kill(process, signal) };
}

/// A signal that is ignored, as under `nohup`, stays ignored, so that the job inherits that.
fn set_handlers(handler: libc::sighandler_t) {
    for signal in RELAYED {
        // SAFETY: all zeros are a valid `sigaction`, and `relay` makes only calls that a signal handler may make.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = handler;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// From here on, the signals are meant for the job.
pub fn prepare() {
    set_handlers(relay as *const () as libc::sighandler_t);
}

pub fn start(job: u32) {
    JOB.store(job as i32, SeqCst);
    let signal = EARLY_SIGNAL.swap(0, SeqCst);
    if signal != 0 {
        send(job as i32, signal);
    }
}

/// Once the job has ended, the signals end wlrun again.
pub fn stop() {
    set_handlers(libc::SIG_DFL);
}

/// Returns the job's exit status. If a signal ended the job, the same signal ends wlrun.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    // wlrun's core dump could replace the job's.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: both calls take only numbers.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    128 + signal as u8
}
