//! Passes signals on to a recorded job, and ends as the job ended.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpgid, getpgrp, kill_process, setrlimit};

/// The signals that people and schedulers send to a job, and that would otherwise end wlrun.
const RELAYED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// A sender that goes through a job's processes one by one reaches all of them within this time.
const GROUP_SIGNAL_DELAY: Duration = Duration::from_millis(50);

/// The pipe into which the handler writes each signal's number.
static SIGNALS: AtomicI32 = AtomicI32::new(-1);

extern "C" fn queue(signal: c_int) {
    // SAFETY: the buffer has one byte, and a signal handler may call `write`.
    unsafe { libc::write(SIGNALS.load(SeqCst), [signal as u8].as_ptr().cast(), 1) };
}

/// The signals that are waiting to be passed on.
pub struct Relay(PipeReader);

impl Relay {
    /// From here on, the signals are meant for the job.
    pub fn prepare() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        SIGNALS.store(writer.into_raw_fd(), SeqCst);
        set_handlers(queue as *const () as libc::sighandler_t);
        Ok(Self(reader))
    }

    pub fn start(self, job: u32) {
        let Some(job) = Pid::from_raw(job as i32) else { return };
        let witness = start_witness();
        std::thread::spawn(move || self.pass_on(job, witness));
    }

    fn pass_on(mut self, job: Pid, mut witness: Option<Child>) {
        let mut numbers = [0; 64];
        while let Ok(count @ 1..) = self.0.read(&mut numbers) {
            std::thread::sleep(GROUP_SIGNAL_DELAY);
            let ending = witness.as_mut().and_then(|witness| witness.try_wait().ok()?);
            if ending.is_some() {
                witness = start_witness();
            }
            let is_in_group = getpgid(Some(job)) == Ok(getpgrp());
            let received = ending.and_then(|status| status.signal()).filter(|_| is_in_group);
            let missed =
                numbers[..count].iter().map(|number| c_int::from(*number)).filter(|signal| Some(*signal) != received);
            for signal in missed.filter_map(Signal::from_named_raw) {
                _ = kill_process(job, signal);
            }
        }
    }
}

/// A terminal, mpirun and Slurm signal a whole process group, so the job has their signal already. A process cannot tell
/// such a signal from a signal for itself, but an idle process in the same group dies only of the first kind.
fn start_witness() -> Option<Child> {
    let mut idle = Command::new("/bin/sh");
    idle.args(["-c", "ulimit -c 0; read line"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    idle.spawn().ok()
}

/// A signal that is ignored, as under `nohup`, stays ignored, so that the job inherits that.
fn set_handlers(handler: libc::sighandler_t) {
    for signal in RELAYED {
        // SAFETY: all zeros are a valid `sigaction`, and `queue` makes only calls that a signal handler may make.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = handler;
                action.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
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
