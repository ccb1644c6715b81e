//! The thread that makes all MPI calls. It polls, since a blocking call could neither time out nor spare the processor.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::mpi::{Call, Mpi};
use super::pulse::{Pulse, Trouble};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::supervise::Cancel;

/// A call is polled at an eighth of its age, within these bounds.
const MIN_NAP: Duration = Duration::from_micros(20);
const MAX_NAP: Duration = Duration::from_millis(1);

pub type Reply = Box<dyn FnOnce(Vec<u8>) + Send>;

pub enum Errand {
    Call(Call, Reply),
    /// The fault is to be told now.
    Alert,
    /// Ends MPI, and answers. After a fault it ends all processes instead, with this status.
    Leave(u8, Sender<()>),
}

/// What the courier shares with those that it serves.
pub struct Health {
    /// The first on any host, as far as this one knows.
    pub fault: OnceLock<Diagnostic>,
    /// Whether the first host can no longer be told.
    pub is_cut_off: AtomicBool,
    pub cancel: Cancel,
    pub names: OnceLock<Vec<String>>,
    pub patience: Duration,
}

impl Health {
    pub fn fail(&self, fault: Diagnostic) {
        _ = self.fault.set(fault);
        self.cancel.0.store(true, Relaxed);
    }

    /// As in `host 2 (node17)`.
    pub fn title(&self, host: usize) -> String {
        self.names.get().map_or(format!("host {host}"), |names| format!("host {host} ({})", names[host]))
    }

    fn lose(&self, hosts: &[usize]) {
        let (names, time) =
            (hosts.iter().take(8).map(|host| self.title(*host)), human::seconds(self.patience.as_secs_f64()));
        let more = hosts.len().checked_sub(8).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let message = format!("nothing has been heard of {} for {time}", human::series(names.chain(more), "and"));
        self.fail(Diagnostic::new(Code::HostLost, message).help("if it is only slow, raise `--host-timeout`"));
    }
}

pub fn serve(mut mpi: Box<dyn Mpi>, hooks: &Receiver<Errand>, health: &Arc<Health>) {
    let mut leave = None;
    if let Err(reason) = run(&mut *mpi, hooks, health, &mut leave) {
        health.is_cut_off.store(mpi.place().0 > 0, Relaxed);
        health.fail(Diagnostic::new(Code::HostLost, format!("{}: {reason}", health.title(mpi.place().0))));
    }
    let asked = hooks
        .iter()
        .filter_map(|errand| if let Errand::Leave(status, done) = errand { Some((status, done)) } else { None });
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
    hooks: &Receiver<Errand>,
    health: &Health,
    leave: &mut Option<(u8, Sender<()>)>,
) -> Result<(), String> {
    let (mut pulse, is_first) = (Pulse::start(mpi)?, mpi.place().0 == 0);
    let mut calls: Vec<(u64, Instant, Reply)> = Vec::new();
    loop {
        let youngest = calls.last().map(|(_, start, _)| (start.elapsed() / 8).clamp(MIN_NAP, MAX_NAP));
        let nap = youngest.or(leave.as_ref().map(|_| MAX_NAP)).unwrap_or(Duration::MAX).min(pulse.until_next());
        match hooks.recv_timeout(nap) {
            Ok(Errand::Call(call, reply)) => calls.push((mpi.start(call)?, Instant::now(), reply)),
            Ok(Errand::Alert) => pulse.hurry(),
            Ok(Errand::Leave(status, done)) => *leave = Some((status, done)),
            Err(_) => {}
        }
        for place in (0..calls.len()).rev() {
            mpi.poll(calls[place].0)?.into_iter().for_each(|output| calls.remove(place).2(output));
        }
        if leave.is_some() && health.fault.get().is_none() {
            pulse.hurry();
        }
        match pulse.beat(mpi, health.fault.get(), leave.is_some(), health.patience)? {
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
        if leave.is_some() && if health.fault.get().is_some() { is_first } else { pulse.has_parted() } {
            return Ok(());
        }
    }
}
