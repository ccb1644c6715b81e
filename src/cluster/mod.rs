//! Reductions and exchanges among the hosts of a run, over the site's MPI. A host is one process.
//!
//! A channel is an MPI communicator. All hosts make the same calls on a channel, in the same order. Activities that run
//! at the same time use separate channels.

mod files;
mod heartbeat;
mod launcher;
mod libraries;
mod mpi;
pub mod mpirun;
mod port;
mod progress;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::host;
use crate::base::supervise::{self, Cancel, TICK};
pub use files::{File, Files};
pub use heartbeat::MAX_BULLETIN_BYTES;
pub use launcher::{Launch, Launched, check_joinable, detect, launched, prepare_environment};
use mpi::Call;
pub use mpi::NOTE_BYTES;
pub use port::{Delivery, Port};
use progress::{Health, Request};

/// Starting MPI on thousands of hosts takes longer than any later wait.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(300);

/// One channel among all hosts. The default value is for a single host without MPI.
#[derive(Clone, Default)]
pub struct Comm {
    world: Option<Arc<World>>,
    channel: usize,
    /// The number of hosts that run ranks, if the hosts after them are set aside for services.
    trainers: Option<usize>,
    /// Whether the channel leaves out the hosts that are set aside.
    is_among_trainers: bool,
}

struct World {
    index: usize,
    count: usize,
    library: String,
    files: Option<Arc<dyn Files>>,
    machines: OnceLock<Vec<Machine>>,
    requests: Sender<Request>,
    health: Arc<Health>,
    /// The channels that have been made, by the caller's number and by the count of trainers if they are among trainers.
    channels: Mutex<HashMap<(usize, Option<usize>), usize>>,
}

/// What a host runs on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub kernel: String,
    pub cores: usize,
    /// The cores with the part of a core that a quota may allow. A simulated host may have no limit.
    pub usable_cores: Option<f64>,
    pub memory_bytes: u64,
}

impl Machine {
    fn local() -> Self {
        let (name, kernel) = host::identity();
        Self {
            name,
            kernel,
            cores: host::cores(),
            usable_cores: Some(host::usable_cores()),
            memory_bytes: host::memory_bytes(),
        }
    }
}

impl std::fmt::Debug for Comm {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "channel {} of {} hosts", self.channel, self.count())
    }
}

impl Comm {
    /// Starts MPI. `cancel` will be set if any host has a fault, or is silent for `timeout`.
    pub fn join(launch: &Launch, cancel: &Cancel, timeout: Duration) -> Result<Self, Diagnostic> {
        let health = Arc::new(Health {
            fault: OnceLock::new(),
            is_cut_off: false.into(),
            cancel: cancel.clone(),
            names: OnceLock::new(),
            timeout,
            bulletins: Default::default(),
        });
        let (requests, inbox) = mpsc::channel();
        let (started, start) = mpsc::channel();
        let thread_health = health.clone();
        let libraries = launch.libraries();
        let processes = launch.processes;
        supervise::spawn("wlrun-mpi", move || {
            host::minimise_timer_slack();
            let mpi = mpi::load(&libraries);
            _ = started.send(
                mpi.as_ref().map(|mpi| (mpi.place(), mpi.version().to_owned(), mpi.files())).map_err(String::clone),
            );
            mpi.into_iter()
                .filter(|mpi| mpi.place().1 == processes)
                .for_each(|mpi| progress::serve(mpi, &inbox, &thread_health));
        })?;
        let unusable = |reason: String| {
            let message = match processes {
                1 => format!("`io = mpiio` needs MPI, but {reason}"),
                _ => format!("{} was started as one of {processes} processes, but {reason}", host::identity().0),
            };
            Diagnostic::new(Code::MpiUnavailable, message).help(launch.remedy())
        };
        let timeout = timeout.max(MIN_START_TIMEOUT);
        let wait = move || Ok(start.recv_timeout(timeout).unwrap_or_else(|_| Err("MPI did not start in time".into())));
        let ((index, count), library, files) = cancel.supervise(wait, || {})?.map_err(unusable)?;
        if count != processes {
            return Err(unusable(format!(
                "{library} counts {count}; it is not the library of the launcher that set `{}`",
                launch.variable
            )));
        }
        let world = World {
            index,
            count,
            library,
            files,
            machines: OnceLock::new(),
            requests,
            health,
            channels: Mutex::default(),
        };
        Ok(Self { world: Some(Arc::new(world)), ..Self::default() })
    }

    /// Learns the hosts' names, and fails unless all run this version.
    pub fn greet(&self, version: &str) -> Result<(), Diagnostic> {
        let Some(world) = &self.world else { return Ok(()) };
        // Only text is exchanged at first, since another version may describe its machine differently.
        let all: Vec<[String; 2]> = self.exchange(&[version, &host::identity().0])?;
        _ = world.health.names.set(all.iter().map(|[_, name]| name.clone()).collect());
        if let Some((other, [theirs, _])) = all.iter().enumerate().find(|(_, greeting)| greeting[0] != all[0][0]) {
            let message = format!("{} has wlrun {theirs}, and {} has {}", self.title(other), self.title(0), all[0][0]);
            return Err(Diagnostic::new(Code::HostsDiffer, message).help("install the same binary on all"));
        }
        _ = world.machines.set(self.exchange(&Machine::local())?);
        Ok(())
    }

    pub fn index(&self) -> usize {
        self.world.as_ref().map_or(0, |world| world.index)
    }

    pub fn count(&self) -> usize {
        if self.is_among_trainers { self.trainers() } else { self.world.as_ref().map_or(1, |world| world.count) }
    }

    /// The same channel, on which only the first `trainers` hosts run ranks.
    pub fn with_trainers(&self, trainers: usize) -> Self {
        Self { trainers: Some(trainers).filter(|trainers| *trainers < self.count()), ..self.clone() }
    }

    /// The number of hosts that run ranks.
    pub fn trainers(&self) -> usize {
        self.trainers.unwrap_or_else(|| self.world.as_ref().map_or(1, |world| world.count))
    }

    pub fn is_alone(&self) -> bool {
        self.count() == 1
    }

    pub fn library(&self) -> Option<String> {
        self.world.as_ref().map(|world| world.library.clone())
    }

    /// The calls of MPI-IO, and the channel to give them.
    pub fn files(&self) -> Result<(Arc<dyn Files>, usize), Diagnostic> {
        let reason = self.library().map_or("only the `wlrun` command starts MPI".into(), |library| {
            format!("{library} takes calls from only one thread")
        });
        let files = self.world.as_ref().and_then(|world| world.files.clone());
        let files =
            files.ok_or_else(|| Diagnostic::new(Code::MpiUnavailable, format!("`io = mpiio` cannot run: {reason}")))?;
        Ok((files, self.channel))
    }

    /// The machine of each host.
    pub fn machines(&self) -> Vec<Machine> {
        self.world.as_ref().and_then(|world| world.machines.get().cloned()).unwrap_or_else(|| vec![Machine::local()])
    }

    /// Each machine once, however many hosts are on it.
    pub fn distinct_machines(&self) -> Vec<Machine> {
        let mut machines = self.machines();
        machines.sort_by(|a, b| a.name.cmp(&b.name));
        machines.dedup_by(|a, b| a.name == b.name);
        machines
    }

    pub fn memory_bytes(&self) -> u64 {
        self.distinct_machines().iter().map(|machine| machine.memory_bytes).sum()
    }

    pub fn title(&self, host: usize) -> String {
        self.world.as_ref().map_or("this host".into(), |world| world.health.title(host))
    }

    /// The range of ranks that a host runs, out of `ranks` in total.
    pub fn ranks_of(&self, host: usize, ranks: u64) -> Range<u64> {
        let start = |host: usize| host.min(self.trainers()) as u64 * ranks / self.trainers() as u64;
        start(host)..start(host + 1)
    }

    /// The host that runs `rank`, out of `ranks` in total.
    pub fn host_of(&self, rank: u64, ranks: u64) -> usize {
        (((rank + 1) * self.trainers() as u64 - 1) / ranks) as usize
    }

    pub fn local_ranks(&self, ranks: u64) -> Range<u64> {
        self.ranks_of(self.index(), ranks)
    }

    /// Returns another channel, numbered from 1. All hosts must ask for it at the same point.
    pub fn channel(&self, number: usize) -> Result<Self, Diagnostic> {
        let Some(world) = &self.world else { return Ok(self.clone()) };
        Ok(Self { channel: world.channel((number, None), || world.wait(Call::Duplicate))?, ..self.clone() })
    }

    /// Returns a channel among the hosts that run ranks. All hosts must ask for it at the same point, after `channel`.
    pub fn among_trainers(&self) -> Result<Self, Diagnostic> {
        let Some((world, trainers)) = self.world.as_ref().zip(self.trainers) else { return Ok(self.clone()) };
        // The split blocks the heartbeats, so no host starts it before all are ready.
        let split = || self.barrier().and_then(|()| world.wait(Call::Split(world.index < trainers)));
        Ok(Self {
            channel: world.channel((self.channel, self.trainers), split)?,
            is_among_trainers: true,
            ..self.clone()
        })
    }

    /// Calls `reply` with the maximum of each value over all hosts, later and on another thread. After a fault, `reply`
    /// may never be called.
    pub fn post_all_reduce_max(&self, values: [u64; 2], reply: impl FnOnce([u64; 2]) + Send + 'static) {
        let Some(world) = &self.world else { return reply(values) };
        _ = world.requests.send(Request::Call(self.reduction(values), Box::new(move |bytes| reply(numbers(&bytes)))));
    }

    fn reduction(&self, values: [u64; 2]) -> Call {
        let bytes = values.map(|value| value.min(i64::MAX as u64).to_ne_bytes()).concat();
        Call::AllReduceMax { channel: self.channel, bytes }
    }

    pub fn greatest(&self, value: u64) -> Result<u64, Diagnostic> {
        self.world
            .as_ref()
            .map_or(Ok(value), |world| world.wait(self.reduction([value, 0])).map(|bytes| numbers(&bytes)[0]))
    }

    /// Whether `flag` is true on any host. The call is also a barrier.
    pub fn any(&self, flag: bool) -> Result<bool, Diagnostic> {
        self.greatest(flag.into()).map(|greatest| greatest > 0)
    }

    pub fn barrier(&self) -> Result<(), Diagnostic> {
        self.any(false).map(drop)
    }

    /// Gathers one value from each host, in the order of the hosts.
    pub fn exchange<T: DeserializeOwned>(&self, value: &impl Serialize) -> Result<Vec<T>, Diagnostic> {
        let garbled =
            |error: serde_json::Error| supervise::internal(&format!("a message between hosts is garbled: {error}"));
        let mut bytes = serde_json::to_vec(value).map_err(garbled)?;
        let len = self.greatest(bytes.len() as u64)? as usize;
        bytes.resize(len, b' ');
        let all = match &self.world {
            Some(world) => world.wait(Call::GatherAll { channel: self.channel, bytes })?,
            None => bytes,
        };
        all.chunks(len).map(|json| serde_json::from_slice(json).map_err(garbled)).collect()
    }

    /// Tells all hosts to stop, unless a host has already done so. Returns the error to report, which names its host.
    pub fn fail(&self, error: Diagnostic) -> Diagnostic {
        let Some(World { health, requests, index, count, .. }) = self.world.as_deref() else { return error };
        let is_local = *count > 1 && error.code != Code::Interrupted && !error.message.starts_with("host ");
        let message =
            if is_local { format!("{}: {}", health.title(*index), error.message) } else { error.message.clone() };
        health.fail(Diagnostic { message, ..error.clone() });
        _ = requests.send(Request::Alert);
        health.fault.get().cloned().unwrap_or(error)
    }

    /// Sends news to the first host with the next heartbeat. The news is dropped after a fault.
    pub fn send_bulletin(&self, bytes: Vec<u8>) {
        if let Some(world) = &self.world {
            world.health.bulletins.post(bytes);
        }
    }

    /// On the first host, takes the bulletins that have arrived. Each may be followed by zeros.
    pub fn take_bulletins(&self) -> Vec<Vec<u8>> {
        let first = self.world.as_ref().filter(|world| world.index == 0);
        first.map_or(Vec::new(), |world| world.health.bulletins.queue().drain(..).collect())
    }

    pub fn has_lost_the_first(&self) -> bool {
        self.world.as_ref().is_some_and(|world| world.health.is_cut_off.load(Relaxed))
    }

    pub fn fault(&self) -> Option<&Diagnostic> {
        self.world.as_ref()?.health.fault.get()
    }

    /// Ends MPI. After a fault the first host ends all processes with `status`, and this does not return.
    pub fn leave(&self, status: u8) {
        let Some(world) = &self.world else { return };
        let (done, wait) = mpsc::channel();
        _ = world.requests.send(Request::Leave(status, done));
        _ = wait.recv_timeout(3 * world.health.timeout);
    }
}

fn numbers(bytes: &[u8]) -> [u64; 2] {
    [0, 1].map(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]))
}

impl World {
    /// Returns the channel that is known by `key`, and calls `make` first if that channel is new.
    fn channel(
        &self,
        key: (usize, Option<usize>),
        make: impl FnOnce() -> Result<Vec<u8>, Diagnostic>,
    ) -> Result<usize, Diagnostic> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        if !channels.contains_key(&key) {
            make()?;
        }
        let next = channels.len() + 1;
        Ok(*channels.entry(key).or_insert(next))
    }

    fn wait(&self, call: Call) -> Result<Vec<u8>, Diagnostic> {
        self.health.cancel.check()?;
        let (reply, answer) = mpsc::channel();
        _ = self.requests.send(Request::Call(call, Box::new(move |bytes| _ = reply.send(bytes))));
        loop {
            match answer.recv_timeout(TICK) {
                Ok(bytes) => return Ok(bytes),
                Err(RecvTimeoutError::Timeout) => self.health.cancel.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(supervise::interrupted()),
            }
        }
    }
}
