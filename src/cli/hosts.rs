//! Under `mpirun` or `srun`, the first process runs the command, and the others follow it.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use wlrun::{Error, HostList, Hosts, RunOptions, Simulation, Workload, text};

use super::args::{Launching, Running, Shared};
use super::last_resort::{catch_signals, expect_launchers_signal};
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

fn check_launcher() -> Result<(), Error> {
    let arguments = std::env::args_os().skip(1).map(|argument| text::shell_word(&argument.to_string_lossy()));
    Hosts::check_launcher(&text::mask_secrets(&format!("wlrun {}", arguments.collect::<Vec<_>>().join(" "))))
}

/// Replaces this process with `mpirun`, so that signals and the exit status pass through. Returns only with an error.
fn become_mpirun(hosts: &HostList) -> Result<(), Error> {
    if has_several_processes() {
        return Err(Error::usage("a launcher has already started several processes")
            .help("leave out `--hosts`, or the launcher"));
    }
    let mut arguments = Vec::new();
    let mut given = std::env::args_os().skip(1);
    while let Some(argument) = given.next() {
        let word = argument.to_string_lossy();
        text::check_argument(&word)?;
        match word.split_once('=').map_or(&*word, |(flag, _)| flag) {
            "--hosts" | "--hostfile" if word.contains('=') => {}
            "--hosts" | "--hostfile" => _ = given.next(),
            _ => arguments.push(argument),
        }
    }
    let mut mpirun = hosts.command(&arguments)?;
    let error = mpirun.exec();
    Err(Error::usage(format!("cannot run {}: {error}", mpirun.get_program().display())))
}

impl Launch {
    pub fn join(&mut self, args: &Launching) -> Result<(), Error> {
        let list = match (&args.hosts, &args.hostfile) {
            (Some(list), _) => Some(HostList::parse(list)?),
            (_, Some(path)) => Some(HostList::read(path)?),
            _ => None,
        };
        if let Some(list) = list {
            return become_mpirun(&list);
        }
        check_launcher()?;
        // Open MPI gives each process a terminal, also where its own output goes to a file.
        console::set_colors_enabled(console::colors_enabled() && Hosts::launched().is_none());
        self.cancel = catch_signals()?;
        if has_several_processes() { self.start_mpi(args) } else { Ok(()) }
    }

    /// Prepares a command that must run as one process, and fails under a launcher with several.
    pub fn require_single_process(&mut self) -> Result<(), Error> {
        if has_several_processes() || check_launcher().is_err() {
            let error = Error::usage("simulations and probes run as one process");
            return Err(error.help(
                "leave out the launcher, or set `WLRUN_ALONE=1`; a simulation takes its hosts from `cluster.hosts`",
            ));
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
        let mut options = self.options(shared.data()).engine(running.engine);
        if let Some(address) = &running.prometheus {
            let (serving, address) = options.prometheus(address)?;
            output::note(&format!("serving metrics at http://{address}/metrics\n"));
            options = serving;
        }
        running.live.iter().try_fold(options, RunOptions::live)
    }

    pub fn simulation(&self, shared: &Shared, storage: Option<&Path>) -> Result<RunOptions, Error> {
        Ok(self.options(shared.data()).simulate(Simulation::new(storage)?))
    }

    fn start_mpi(&mut self, args: &Launching) -> Result<(), Error> {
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
        self.leave(status);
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
        self.leave(status);
    }

    fn leave(&self, status: u8) {
        expect_launchers_signal();
        self.hosts.leave(status);
    }
}
