//! Under `mpirun` or `srun`, the first process runs the command, and the others follow it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use wlrun::{Error, Hosts, RunOptions, Simulation, Workload};

use super::args::{Launching, Running, Shared};
use super::last_resort::catch_signals;
use super::output;

/// The launcher needs a moment to pass the last output on before all processes are ended.
const OUTPUT_FLUSH_DELAY: Duration = Duration::from_millis(200);

/// The processes of a command, and the flag that stops this process.
#[derive(Default)]
pub struct Launch {
    pub hosts: Hosts,
    cancel: Arc<AtomicBool>,
}

fn has_several_processes() -> bool {
    Hosts::launched().is_some_and(|processes| processes > 1)
}

impl Launch {
    pub fn join(&mut self, args: &Launching) -> Result<(), Error> {
        self.cancel = catch_signals()?;
        if has_several_processes() { self.start_mpi(args) } else { Ok(()) }
    }

    /// Prepares a command that must run as one process, and fails under a launcher with several.
    pub fn require_single_process(&mut self) -> Result<(), Error> {
        if has_several_processes() {
            let error = Error::usage("simulations and probes run as one process");
            return Err(error.help("leave out the launcher; a simulation takes its hosts from `cluster.hosts`"));
        }
        self.cancel = catch_signals()?;
        Ok(())
    }

    pub fn options(&self, data: &Path) -> RunOptions {
        RunOptions::new(data).cancel_on(self.cancel.clone()).on(&self.hosts)
    }

    /// Returns the options for running a workload here, and starts MPI if the workload needs it.
    pub fn options_for(
        &mut self,
        workload: &Workload,
        shared: &Shared,
        running: &Running,
    ) -> Result<RunOptions, Error> {
        if workload.uses_mpiio() && !self.hosts.has_joined() {
            self.start_mpi(&running.launching)?;
        }
        Ok(self.options(shared.data()).engine(running.engine))
    }

    pub fn simulation(&self, shared: &Shared, storage: Option<&Path>) -> Result<RunOptions, Error> {
        Ok(self.options(shared.data()).simulate(Simulation::new(storage)?))
    }

    fn start_mpi(&mut self, args: &Launching) -> Result<(), Error> {
        // Open MPI gives each process a terminal, also where its own output goes to a file.
        console::set_colors_enabled(console::colors_enabled() && Hosts::launched().is_none());
        self.hosts.join(self.cancel.clone(), Duration::from_secs(args.host_timeout))
    }

    /// Runs the follower loop, on every host but the first. Returns the host's exit status.
    pub fn follow(&self) -> u8 {
        self.hosts.follow();
        let fault = self.hosts.fault();
        // The first host reports every other fault.
        if fault.is_some() && self.hosts.has_lost_the_first() {
            output::show(fault.as_slice());
            std::thread::sleep(OUTPUT_FLUSH_DELAY);
        }
        let status = output::exit_status(fault.as_slice());
        self.hosts.leave(status);
        status
    }

    /// Ends the other hosts, once the first host has printed everything.
    pub fn end(&self, status: u8) {
        if !self.hosts.has_joined() {
            return;
        }
        self.hosts.release_followers();
        if self.hosts.fault().is_some() {
            std::thread::sleep(OUTPUT_FLUSH_DELAY);
        }
        self.hosts.leave(status);
    }
}
