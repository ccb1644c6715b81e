//! Runs on several hosts. The first host compiles the workload, and sends it to the other hosts with a command.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::options::RunOptions;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, Cancel};
use crate::cluster::{self, Comm};
use crate::compiler::{Compiler, Error};
use crate::engine::Engine;
use crate::lang::spec::BoundWorkload;
use crate::result::Finding;

/// The processes that `mpirun` or `srun` has started for one run. The default is this process alone.
///
/// Every process calls [`join`](Self::join). The first then runs commands with [`RunOptions::on`], and calls
/// [`release_followers`](Self::release_followers). The others call [`follow`](Self::follow). All end with
/// [`leave`](Self::leave).
#[derive(Debug, Default)]
pub struct Hosts {
    comm: Comm,
    cancel: Cancel,
}

impl Hosts {
    /// How many processes the launcher has started, or `None` if this process has no launcher.
    pub fn launched() -> Option<usize> {
        let launch = cluster::detect();
        (!launch.variable.is_empty()).then_some(launch.processes)
    }

    /// Fails under a launcher that wlrun cannot join, such as torchrun. The error repeats `command` in a form that works.
    pub fn check_launcher(command: &str) -> Result<(), Error> {
        Ok(cluster::check_joinable(command)?)
    }

    /// Starts MPI. A fault on any host sets `cancel`, and so does a host that is silent for `timeout`.
    pub fn join(&mut self, cancel: Arc<AtomicBool>, timeout: Duration) -> Result<(), Error> {
        self.cancel = Cancel(cancel);
        self.comm = Comm::join(&cluster::detect(), &self.cancel, timeout)?;
        Ok(self.comm.greet(env!("CARGO_PKG_VERSION")).map_err(|error| self.comm.fail(error))?)
    }

    /// Whether MPI has been started.
    pub fn has_joined(&self) -> bool {
        self.comm.library().is_some()
    }

    /// The number of hosts.
    pub fn count(&self) -> usize {
        self.comm.count()
    }

    /// Whether this process is the first host.
    pub fn is_first(&self) -> bool {
        self.comm.index() == 0
    }

    /// Executes the first host's commands, until that host releases the others or a host fails.
    pub fn follow(&self) {
        let execute_all = || {
            while let Some(dispatch) = broadcast(&self.comm, None)? {
                self.execute(dispatch)?;
            }
            Ok::<(), Error>(())
        };
        let ended = supervise::clean_up("waiting for the first host", || supervise::catch_panic(execute_all));
        if let Err(error) = ended.unwrap_or_else(|message| Err(supervise::internal(&message).into())) {
            error.into_diagnostics().for_each(|error| _ = self.comm.fail(error));
        }
    }

    fn execute(&self, Dispatch { command, source, data }: Dispatch) -> Result<(), Error> {
        let workload = Compiler::new().on_hosts(self.count()).compile_text("the first host's workload", &source)?;
        let options = RunOptions::new(data).cancel_on(self.cancel.0.clone()).on(self);
        let changes = match command {
            Command::Run { phases, engine } => {
                let options = phases.into_iter().fold(options.engine(engine), RunOptions::phase);
                return workload.measure(&options, &mut |_| {}).map(drop);
            }
            Command::Generate => workload.generate(&options, |_| {})?,
            Command::Clean => workload.clean(&options, |_| {})?,
        };
        changes.errors.into_iter().next().map_or(Ok(()), |finding| Err(finding.diagnostic.into()))
    }

    /// Tells the other hosts that the first host has no more commands.
    pub fn release_followers(&self) {
        let release = || broadcast(&self.comm, None).map_err(|error| self.comm.fail(error));
        _ = supervise::clean_up("ending the other hosts", release);
    }

    /// The first fault on any host.
    pub fn fault(&self) -> Option<Finding> {
        self.comm.fault().cloned().map(Finding::new)
    }

    /// Whether the first host has gone silent, and so cannot report the fault.
    pub fn has_lost_the_first(&self) -> bool {
        self.comm.has_lost_the_first()
    }

    /// Ends MPI. After a fault, this may end all processes with `status`.
    pub fn leave(&self, status: u8) {
        supervise::clean_up("ending the other hosts", || self.comm.leave(status));
    }
}

impl RunOptions {
    /// Runs on all of `hosts`.
    #[must_use]
    pub fn on(mut self, hosts: &Hosts) -> Self {
        self.comm = hosts.comm.clone();
        self
    }
}

#[derive(Serialize, Deserialize)]
pub enum Command {
    Run { phases: Vec<String>, engine: Engine },
    Generate,
    Clean,
}

/// The message to the other hosts. They can compute the plan from the workload, so it holds the workload's source, with
/// every value resolved.
#[derive(Serialize, Deserialize)]
struct Dispatch {
    command: Command,
    source: String,
    data: PathBuf,
}

impl Command {
    /// Sends the command from the first host, and does nothing on any other host. Any later error must go to
    /// [`Comm::fail`].
    pub fn send(self, comm: &Comm, workload: &BoundWorkload, data: &Path) -> Result<(), Diagnostic> {
        if comm.is_alone() || comm.index() > 0 {
            return Ok(());
        }
        let dispatch = Dispatch { command: self, source: workload.settings.to_source(), data: data.into() };
        broadcast(comm, Some(dispatch)).map(drop).map_err(|error| comm.fail(error))
    }
}

fn broadcast(comm: &Comm, dispatch: Option<Dispatch>) -> Result<Option<Dispatch>, Diagnostic> {
    Ok(comm.exchange(&dispatch)?.swap_remove(0))
}
