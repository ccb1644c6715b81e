//! `--hosts` and `--hostfile`: starts this program on other machines.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::cluster::mpirun;
use crate::compiler::{Error, read_source};

const FORMS: &str = "write `node1`, or `node1:4` or `node1 slots=4` for four processes on it";

/// The machines to run on, each with its number of processes.
#[derive(Debug)]
pub struct HostList(mpirun::HostList);

impl HostList {
    /// Takes a list such as `node1,node2:4`.
    pub fn parse(list: &str) -> Result<Self, Error> {
        let mut hosts = mpirun::HostList::default();
        let added = list.split(',').try_for_each(|entry| hosts.add(entry));
        added.map_err(|problem| Diagnostic::new(Code::Usage, format!("in `--hosts`, {problem}")).help(FORMS))?;
        Ok(Self(hosts))
    }

    /// Reads a host file of Open MPI's or MPICH's, with one host on each line. `#` starts a comment.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let source = read_source(path)?;
        let mut hosts = mpirun::HostList::default();
        let mut start = 0;
        for line in source.text.split_inclusive(['\n', '\r']) {
            let entry = line.split('#').next().unwrap_or_default().trim_end();
            if !entry.is_empty() {
                let place = Span { source: source.clone(), start, end: start + entry.len() };
                hosts
                    .add(entry)
                    .map_err(|problem| Diagnostic::new(Code::Usage, problem).at(&place, "here").help(FORMS))?;
            }
            start += line.len();
        }
        if hosts.processes() == 0 {
            return Err(Diagnostic::new(Code::Usage, format!("{} names no host", path.display())).help(FORMS).into());
        }
        Ok(Self(hosts))
    }

    /// The `mpirun` command that runs this program with `arguments` on these hosts. Every host needs the program at
    /// the same path.
    pub fn command(&self, arguments: &[OsString]) -> Result<Command, Error> {
        Ok(self.0.command(arguments)?)
    }
}
