//! `wlrun gen` and `wlrun clean`.

use super::hosts::Command;
use super::options::RunOptions;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::compiler::{Error, Workload};
use crate::lang::spec::{self, BoundWorkload};
use crate::result::{CLEAN_SCHEMA, DataChange, DataChanges, Finding, GEN_SCHEMA, Progress, Status};
use crate::run::Session;

type Work = fn(&mut Session, &BoundWorkload, &mut Vec<DataChange>) -> Result<(), Diagnostic>;

impl Workload {
    /// Creates the datasets, or writes the files that they lack. A fault or a cancellation is among the `errors` of
    /// the result.
    pub fn generate(&self, options: &RunOptions, mut progress: impl FnMut(&Progress)) -> Result<DataChanges, Error> {
        let work: Work = |session, spec, changes| session.generate(spec, changes);
        self.change_data(Command::Generate, GEN_SCHEMA, work, options, &mut progress)
    }

    /// Removes what wlrun made of the datasets and checkpoints, and nothing else.
    pub fn clean(&self, options: &RunOptions, mut progress: impl FnMut(&Progress)) -> Result<DataChanges, Error> {
        let work: Work = |session, spec, changes| session.clean(spec, changes);
        self.change_data(Command::Clean, CLEAN_SCHEMA, work, options, &mut progress)
    }

    fn change_data(
        &self,
        command: Command,
        schema: &'static str,
        work: Work,
        options: &RunOptions,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<DataChanges, Error> {
        let data = spec::location(&options.data)?;
        let spec = self.as_found(&data, Some(&options.cancel))?;
        command.send(&options.comm, &spec, &data)?;
        let mut datasets = Vec::new();
        let ended =
            options.session(&data, progress).run_data_command(&spec, |session| work(session, &spec, &mut datasets));
        let status = match &ended {
            Ok(_) => Status::Complete,
            Err(error) if error.code == Code::Interrupted => Status::Interrupted,
            Err(_) => Status::Failed,
        };
        let retries = ended.as_ref().ok().map(|retries| retries.all);
        let throttled = ended.as_ref().ok().map(|retries| retries.throttled);
        Ok(DataChanges {
            schema,
            status,
            datasets,
            retries,
            throttled,
            errors: Vec::from_iter(ended.err().map(Finding::new)),
        })
    }
}
