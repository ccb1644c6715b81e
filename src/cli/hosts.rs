//! Under `mpirun` or `srun`, the first process runs the command, and the others follow it.

use std::path::Path;
use std::time::Duration;

use super::args::{Launching, Running, Shared};
use super::output::{self, Failure};
use crate::api::{self, RunOptions, Simulation, Workload};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::cluster::{self, Comm};
use crate::lang::spec::Io;
use crate::result::Finding;

/// The launcher needs a moment to pass the last output on before all processes are ended.
const OUTPUT_FLUSH_DELAY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Hosts {
    pub comm: Comm,
    pub cancel: Cancel,
}

impl Hosts {
    pub fn join(&mut self, args: &Launching) -> Result<(), Failure> {
        self.cancel = super::catch_signals()?;
        if cluster::detect().processes > 1 { self.start_mpi(args) } else { Ok(()) }
    }

    /// Prepares a command that must run as one process, and fails under a launcher with several.
    pub fn require_single_process(&mut self) -> Result<(), Failure> {
        if cluster::detect().processes > 1 {
            let error = Diagnostic::new(Code::Usage, "simulations and probes run as one process");
            Err(error.help("leave out the launcher; a simulation takes its hosts from `cluster.hosts`"))?;
        }
        self.cancel = super::catch_signals()?;
        Ok(())
    }

    /// Returns the options for running a workload here, and starts MPI if the workload needs it.
    pub fn options(&mut self, workload: &Workload, shared: &Shared, running: &Running) -> Result<RunOptions, Failure> {
        if workload.spec.parts().iter().flat_map(|part| part.phases()).any(|phase| phase.io == Io::Mpiio) {
            self.start_mpi(&running.launching)?;
        }
        Ok(RunOptions::new(shared.data())
            .engine(running.engine.engine())
            .cancel_on(self.cancel.0.clone())
            .on(&self.comm))
    }

    pub fn simulation(&self, shared: &Shared, storage: Option<&Path>) -> Result<RunOptions, Failure> {
        let mut options = RunOptions::new(shared.data()).cancel_on(self.cancel.0.clone());
        options.simulation = Some(Simulation::new(storage)?);
        Ok(options)
    }

    /// Starts MPI. A single process needs MPI only for MPI-IO.
    fn start_mpi(&mut self, args: &Launching) -> Result<(), Failure> {
        if self.comm.library().is_some() {
            return Ok(());
        }
        // Open MPI gives each process a terminal, also where its own output goes to a file.
        console::set_colors_enabled(console::colors_enabled() && cluster::detect().variable.is_empty());
        self.comm = Comm::join(&cluster::detect(), &self.cancel, Duration::from_secs(args.host_timeout))?;
        Ok(self.comm.greet(env!("CARGO_PKG_VERSION")).map_err(|error| self.comm.fail(error))?)
    }

    /// Runs the follower loop, on every host but the first. Returns the host's exit status.
    pub fn follow(&self) -> u8 {
        api::follow(&self.comm, &self.cancel);
        let fault = self.comm.fault();
        // The first host reports every other fault.
        if let Some(fault) = fault.filter(|_| self.comm.has_lost_the_first()) {
            output::show(&[Finding::new(fault.clone())]);
            std::thread::sleep(OUTPUT_FLUSH_DELAY);
        }
        let status = fault.map_or(0, |fault| fault.code.exit_status());
        self.comm.leave(status);
        status
    }

    /// Ends the other hosts, once the first host has printed everything.
    pub fn part(&self, status: u8) {
        if self.comm.library().is_none() {
            return;
        }
        api::dismiss(&self.comm);
        if self.comm.fault().is_some() {
            std::thread::sleep(OUTPUT_FLUSH_DELAY);
        }
        self.comm.leave(status);
    }
}
