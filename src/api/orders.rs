//! The first host compiles, and tells the others what to do with it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::exec::RunOptions;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, Cancel};
use crate::cluster::Comm;
use crate::compiler::Compiler;
use crate::compiler::Error;
use crate::engine::Engine;
use crate::lang::spec::Workload;
use crate::run::Session;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Run { phases: Vec<String>, engine: Engine },
    Generate,
    Clean,
}

/// A plan is a function of the workload, so that travels instead, with every value in place.
#[derive(Serialize, Deserialize)]
struct Dispatch {
    order: Order,
    source: String,
    data: PathBuf,
}

impl Order {
    /// On the first host; on any other it does nothing. Whatever fails after this must go to [`Comm::fail`].
    pub fn give(self, comm: &Comm, workload: &Workload, data: &Path) -> Result<(), Diagnostic> {
        if comm.is_alone() || comm.index() > 0 {
            return Ok(());
        }
        let dispatch = Dispatch { order: self, source: workload.settings.to_source(), data: data.into() };
        pass_on(comm, Some(dispatch)).map(drop).map_err(|error| comm.fail(error))
    }
}

fn pass_on(comm: &Comm, own: Option<Dispatch>) -> Result<Option<Dispatch>, Diagnostic> {
    Ok(comm.exchange(&own)?.swap_remove(0))
}

/// What every host but the first does, until it is dismissed or a host fails.
pub fn follow(comm: &Comm, cancel: &Cancel) {
    let obey_all = || {
        while let Some(dispatch) = pass_on(comm, None).map_err(Error::one)? {
            obey(dispatch, comm, cancel)?;
        }
        Ok::<(), Error>(())
    };
    let ended =
        supervise::catch_panic(obey_all).unwrap_or_else(|message| Err(Error::one(supervise::internal(&message))));
    ended.err().into_iter().flat_map(Error::into_diagnostics).for_each(|error| _ = comm.fail(error));
}

fn obey(Dispatch { order, source, data }: Dispatch, comm: &Comm, cancel: &Cancel) -> Result<(), Error> {
    let workload = Compiler::new().on_hosts(comm.count()).compile_text("the first host's workload", &source)?;
    let mut session = Session { data: &data, comm, cancel, progress: &mut |_| {} };
    match order {
        Order::Run { phases, engine } => {
            let options = RunOptions::new(&data).engine(engine).cancel_on(cancel.0.clone()).on(comm);
            workload.measure(&phases.into_iter().fold(options, RunOptions::phase), session.progress).map(drop)
        }
        Order::Generate | Order::Clean => {
            let (spec, outcomes) = (&workload.as_found(&data, Some(cancel))?, &mut Vec::new());
            let work = |own: &mut Session| {
                if let Order::Clean = order { own.clean(spec, outcomes) } else { own.generate(spec, outcomes) }
            };
            session.run_data_command(spec, work).map(drop).map_err(Error::one)
        }
    }
}

/// The first host's last word.
pub fn dismiss(comm: &Comm) {
    _ = pass_on(comm, None).map_err(|error| comm.fail(error));
}
