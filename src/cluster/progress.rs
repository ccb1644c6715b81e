//! The MPI progress thread. It polls, since a blocking call could not time out and would spin on the CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::heartbeat::{Heartbeat, Trouble};
use super::mpi::{Call, Mpi};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::supervise::Cancel;

/// A call is polled at intervals of an eighth of its age, within these bounds.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub type Reply = Box<dyn FnOnce(Vec<u8>) + Send>;

pub enum Request {
    Call(Call, Reply),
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
        None => mpi.finalize(),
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
    let mut calls: Vec<(u64, Instant, Reply)> = Vec::new();
    loop {
        let youngest =
            calls.last().map(|(_, start, _)| (start.elapsed() / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
        let wait =
            youngest.or(leave.as_ref().map(|_| MAX_POLL_INTERVAL)).unwrap_or(Duration::MAX).min(heartbeat.until_next());
        match requests.recv_timeout(wait) {
            Ok(Request::Call(call, reply)) => calls.push((mpi.start(call)?, Instant::now(), reply)),
            Ok(Request::Alert) => heartbeat.hurry(),
            Ok(Request::Leave(status, done)) => *leave = Some((status, done)),
            Err(_) => {}
        }
        for index in (0..calls.len()).rev() {
            mpi.poll(calls[index].0)?.into_iter().for_each(|output| calls.remove(index).2(output));
        }
        if leave.is_some() && health.fault.get().is_none() {
            heartbeat.hurry();
        }
        match heartbeat.beat(mpi, health.fault.get(), leave.is_some(), health.timeout)? {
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
