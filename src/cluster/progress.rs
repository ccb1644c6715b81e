//! The MPI progress thread. It polls, since a blocking call could not time out and would spin on the CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::heartbeat::{Bulletins, Heartbeat, Trouble};
use super::mpi::{Call, Mpi, Note};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::supervise::Cancel;

/// Calls are polled at intervals of an eighth of the time since anything last happened, within these bounds.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Over TCP, a library moves data only while it is polled. A poll that takes this long has probably moved some.
const MIN_BUSY_POLL: Duration = Duration::from_micros(25);
/// This limit keeps a flood of requests or notes from delaying the heartbeats.
const MAX_REQUESTS_AT_ONCE: usize = 1024;
/// MPICH on UCX over TCP can hang if one process starts to finalize while another still polls. The first process then
/// gets all its answers early, and stops answering. After this pause, no process polls any more.
const PAUSE_BEFORE_FINALIZE: Duration = Duration::from_millis(100);

pub type Listener = Box<dyn FnMut(Note) + Send>;
pub type Reply = Box<dyn FnOnce(Vec<u8>) + Send>;

pub enum Request {
    Call(Call, Reply),
    /// Passes each note that arrives on a channel to the listener, or stops doing that.
    Listen(usize, Option<Listener>),
    /// Tells the other hosts of the fault now.
    Alert,
    /// Ends MPI, and then answers. After a fault, it ends all processes with this status instead.
    Leave(u8, Sender<()>),
}

/// The state that the progress thread shares with its callers.
pub struct Health {
    /// The first fault on any host, as far as this host knows.
    pub fault: OnceLock<Diagnostic>,
    /// Whether the first host can no longer be reached.
    pub is_cut_off: AtomicBool,
    pub cancel: Cancel,
    pub names: OnceLock<Vec<String>>,
    pub timeout: Duration,
    pub bulletins: Bulletins,
}

impl Health {
    pub fn fail(&self, fault: Diagnostic) {
        _ = self.fault.set(fault);
        self.cancel.0.store(true, Relaxed);
    }

    /// A host's name for messages, such as `host 2 (node17)`.
    pub fn title(&self, host: usize) -> String {
        self.names.get().map_or(format!("host {host}"), |names| format!("host {host} ({})", names[host]))
    }

    fn lose(&self, hosts: &[usize]) {
        let names = hosts.iter().take(8).map(|host| self.title(*host));
        let time = human::seconds(self.timeout.as_secs_f64());
        let more = hosts.len().checked_sub(8).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let message = format!("nothing has been heard of {} for {time}", human::series(names.chain(more), "and"));
        self.fail(Diagnostic::new(Code::HostLost, message).help("if it is only slow, raise `--host-timeout`"));
    }
}

pub fn serve(mut mpi: Box<dyn Mpi>, requests: &Receiver<Request>, health: &Arc<Health>) {
    let mut leave = None;
    if let Err(reason) = run(&mut *mpi, requests, health, &mut leave) {
        health.is_cut_off.store(mpi.place().0 > 0, Relaxed);
        health.fail(Diagnostic::new(Code::HostLost, format!("{}: {reason}", health.title(mpi.place().0))));
    }
    let asked = requests
        .iter()
        .filter_map(|request| if let Request::Leave(status, done) = request { Some((status, done)) } else { None });
    let Some((status, done)) = leave.into_iter().chain(asked).next() else { return };
    match health.fault.get() {
        Some(fault) => mpi.abort(if status == 0 { fault.code.exit_status() } else { status }),
        None => {
            if mpi.version().contains("MPICH") {
                std::thread::sleep(PAUSE_BEFORE_FINALIZE);
            }
            mpi.finalize();
        }
    }
    _ = done.send(());
}

/// Returns when it is time to leave, or the first host has fallen silent.
fn run(
    mpi: &mut dyn Mpi,
    requests: &Receiver<Request>,
    health: &Health,
    leave: &mut Option<(u8, Sender<()>)>,
) -> Result<(), String> {
    let mut heartbeat = Heartbeat::start(mpi)?;
    let is_first = mpi.place().0 == 0;
    let mut work =
        Work { calls: Vec::new(), listeners: Vec::new(), last_activity: Instant::now(), is_moving_data: false };
    loop {
        let wait = work.poll_interval().or(leave.as_ref().map(|_| MAX_POLL_INTERVAL)).unwrap_or(Duration::MAX);
        let first = requests.recv_timeout(wait.min(heartbeat.until_next()));
        for request in first.into_iter().chain(requests.try_iter().take(MAX_REQUESTS_AT_ONCE)) {
            work.last_activity = Instant::now();
            match request {
                Request::Call(call, reply) => work.calls.push((mpi.start(call)?, reply)),
                Request::Listen(channel, Some(listener)) => work.listeners.push((channel, listener)),
                Request::Listen(channel, None) => work.listeners.retain(|(other, _)| *other != channel),
                Request::Alert => heartbeat.hurry(),
                Request::Leave(status, done) => *leave = Some((status, done)),
            }
        }
        work.poll(mpi)?;
        if leave.is_some() && health.fault.get().is_none() {
            heartbeat.hurry();
        }
        match heartbeat.beat(mpi, health.fault.get(), leave.is_some(), health.timeout, &health.bulletins)? {
            Some(Trouble::Reported(fault)) => health.fail(fault),
            Some(Trouble::Silent(hosts)) => {
                health.is_cut_off.store(!is_first, Relaxed);
                health.lose(&hosts);
                if !is_first {
                    return Ok(());
                }
            }
            None => {}
        }
        // After a fault the others wait for the first host, which has a result to save before it ends them all.
        if leave.is_some() && if health.fault.get().is_some() { is_first } else { heartbeat.is_finished() } {
            return Ok(());
        }
    }
}

/// What the progress thread waits for.
struct Work {
    /// The ticket of each call that has not ended.
    calls: Vec<(u64, Reply)>,
    listeners: Vec<(usize, Listener)>,
    last_activity: Instant,
    is_moving_data: bool,
}

impl Work {
    fn poll_interval(&self) -> Option<Duration> {
        if self.is_moving_data {
            return Some(Duration::ZERO);
        }
        let is_waiting = !self.calls.is_empty() || !self.listeners.is_empty();
        is_waiting.then(|| (self.last_activity.elapsed() / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL))
    }

    fn poll(&mut self, mpi: &mut dyn Mpi) -> Result<(), String> {
        let mut longest_poll = Duration::ZERO;
        for index in (0..self.calls.len()).rev() {
            let start = Instant::now();
            let output = mpi.poll(self.calls[index].0)?;
            longest_poll = longest_poll.max(start.elapsed());
            if let Some(output) = output {
                self.last_activity = start;
                self.calls.remove(index).1(output);
            }
        }
        self.is_moving_data = !self.listeners.is_empty() && longest_poll >= MIN_BUSY_POLL;
        for (channel, listener) in &mut self.listeners {
            for _ in 0..MAX_REQUESTS_AT_ONCE {
                let Some(note) = mpi.take_note(*channel)? else { break };
                self.last_activity = Instant::now();
                listener(note);
            }
        }
        Ok(())
    }
}
