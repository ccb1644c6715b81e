//! The first host compiles the workload, and sends it to the other hosts with a command.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::exec::RunOptions;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, Cancel};
use crate::cluster::Comm;
use crate::compiler::Compiler;
use crate::compiler::Error;
use crate::engine::Engine;
use crate::lang::spec::BoundWorkload;
use crate::run::Session;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Run { phases: Vec<String>, engine: Engine },
    Generate,
    Clean,
}

/// The message to the other hosts. They can compute the plan from the workload, so it holds the workload's source, with
/// every value resolved.
#[derive(Serialize, Deserialize)]
struct Dispatch {
    order: Order,
    source: String,
    data: PathBuf,
}

impl Order {
    /// Sends the command from the first host, and does nothing on any other host. Any later error must go to
    /// [`Comm::fail`].
    pub fn give(self, comm: &Comm, workload: &BoundWorkload, data: &Path) -> Result<(), Diagnostic> {
        if comm.is_alone() || comm.index() > 0 {
            return Ok(());
        }
        let dispatch = Dispatch { order: self, source: workload.settings.to_source(), data: data.into() };
        broadcast(comm, Some(dispatch)).map(drop).map_err(|error| comm.fail(error))
    }
}

fn broadcast(comm: &Comm, dispatch: Option<Dispatch>) -> Result<Option<Dispatch>, Diagnostic> {
    Ok(comm.exchange(&dispatch)?.swap_remove(0))
}

/// Executes the first host's commands on any other host, until that host is dismissed or a host fails.
pub fn follow(comm: &Comm, cancel: &Cancel) {
    let execute_all = || {
        while let Some(dispatch) = broadcast(comm, None).map_err(Error::one)? {
            execute(dispatch, comm, cancel)?;
        }
        Ok::<(), Error>(())
    };
    let ended =
        supervise::catch_panic(execute_all).unwrap_or_else(|message| Err(Error::one(supervise::internal(&message))));
    ended.err().into_iter().flat_map(Error::into_diagnostics).for_each(|error| _ = comm.fail(error));
}

fn execute(Dispatch { order, source, data }: Dispatch, comm: &Comm, cancel: &Cancel) -> Result<(), Error> {
    let workload = Compiler::new().on_hosts(comm.count()).compile_text("the first host's workload", &source)?;
    let mut session = Session { data: &data, comm, cancel, progress: &mut |_| {} };
    match order {
        Order::Run { phases, engine } => {
            let options = RunOptions::new(&data).engine(engine).cancel_on(cancel.0.clone()).on(comm);
            workload.measure(&phases.into_iter().fold(options, RunOptions::phase), session.progress).map(drop)
        }
        Order::Generate | Order::Clean => {
            let spec = &workload.as_found(&data, Some(cancel))?;
            let outcomes = &mut Vec::new();
            let work = |session: &mut Session| {
                if let Order::Clean = order { session.clean(spec, outcomes) } else { session.generate(spec, outcomes) }
            };
            session.run_data_command(spec, work).map(drop).map_err(Error::one)
        }
    }
}

/// Tells the other hosts that the first host has no more commands.
pub fn dismiss(comm: &Comm) {
    _ = broadcast(comm, None).map_err(|error| comm.fail(error));
}
