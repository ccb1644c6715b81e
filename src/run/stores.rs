//! What a command does before and after its work because stores may be involved.

use std::path::Path;

use super::locations;
use super::session::Session;
use crate::base::diagnostic::Diagnostic;
use crate::base::human;
use crate::dataset::Located;
use crate::lang::spec::BoundWorkload;
use crate::storage::remote;

/// Checks the settings of every store, before any store is modified.
pub fn connect_all(workload: &BoundWorkload, data: &Path) -> Result<(), Diagnostic> {
    for part in workload.parts() {
        part.datasets.iter().try_for_each(|dataset| dataset.location(data).map(drop))?;
        part.models.iter().try_for_each(|model| model.location(data).map(drop))?;
    }
    Ok(())
}

/// Waits for the uploads that a failure has left to be aborted, and says so if some were not.
pub fn after_failure(error: Diagnostic) -> Diagnostic {
    match crate::base::supervise::clean_up("aborting its uploads", remote::await_aborts) {
        0 => error,
        left => {
            let note = format!("{} could not be aborted, and may still take up space", human::counted(left, "upload"));
            Diagnostic {
                help: Some(error.help.clone().map_or(note.clone(), |help| format!("{help}\n{note}"))),
                ..error
            }
        }
    }
}

/// The requests to stores that were repeated, and the attempts that the stores throttled.
#[derive(Clone, Copy)]
pub struct Retries {
    pub all: u64,
    pub throttled: u64,
}

impl Session<'_> {
    /// Runs the `work` of `gen` or `clean`. Returns the retries of all hosts.
    pub fn run_data_command(
        &mut self,
        workload: &BoundWorkload,
        work: impl FnOnce(&mut Self) -> Result<(), Diagnostic>,
    ) -> Result<Retries, Diagnostic> {
        let _scope = self.cancel.enter_scope();
        let retries = remote::retries_so_far();
        let throttled = remote::throttled_so_far();
        let all = locations::check_parents_exist(workload, None, self.data)
            .and_then(|()| connect_all(workload, self.data))
            .and_then(|()| work(self))
            .and_then(|()| {
                self.comm.exchange::<(u64, u64)>(&(
                    remote::retries_so_far() - retries,
                    remote::throttled_so_far() - throttled,
                ))
            });
        let hosts = all.map_err(|error| after_failure(self.comm.fail(error)))?;
        Ok(Retries { all: hosts.iter().map(|host| host.0).sum(), throttled: hosts.iter().map(|host| host.1).sum() })
    }
}
