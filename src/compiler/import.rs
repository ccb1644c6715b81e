//! `wlrun import`: converts another tool's config or command to `.wl` text, and compiles that text.

use std::path::Path;

use super::dlio;
use super::error::Error;
use super::sources::{Disk, read_source};
use super::workload::{Compiler, Workload};
use crate::base::diagnostic::{Code, Diagnostic, Source};
use crate::interop::{Differences, Draft, Imported, fio, ior};
use crate::lang::check::Program;
use crate::lang::expr::Value;
use crate::plan::Plan;

impl Compiler {
    /// The workload, and its text with every `--set` in place. `source` may also be a command line of IOR or mdtest.
    pub(crate) fn import_file(&self, source: &Path) -> Result<(Workload, String), Error> {
        let command = if source.exists() {
            None
        } else {
            source.to_str().map(|text| Source::argument("the command", text)).filter(ior::is_command)
        };
        let read = command.map_or_else(|| read_source(source), Ok).map_err(Error::one)?;
        let (workload, mut draft, differences) = if dlio::is_config(source) && source.exists() {
            let compiled = self.compile_config(&read.name, &read.text)?;
            compiled.0.check_is_faithful(&compiled.0.spec)?;
            compiled
        } else {
            let has_sections = read.text.lines().any(|line| line.trim_start().starts_with('['));
            let imported = match source.file_stem().unwrap_or_default().to_string_lossy() {
                name if has_sections && source.extension().is_none_or(|extension| extension != "wl") => {
                    fio::import(&read, &name)
                }
                _ if ior::is_command(&read) => {
                    let has_ranks = self.options.sets.iter().any(|set| set.split('=').next().map(str::trim) == Some("ranks"));
                    // A job script is mostly run in its own folder.
                    let read_script = |path: &Path| match source.with_file_name(path) {
                        beside if !path.exists() && !read.is_argument && beside.exists() => read_source(&beside),
                        _ => read_source(path),
                    };
                    ior::import(&read, &ior::Surroundings { has_ranks, read: &read_script })
                }
                _ => Err(Diagnostic::new(Code::Usage, format!("{} is nothing that wlrun imports", source.display()))
                    .help("give a DLIO config that ends in `.yaml`, a fio job file, a command line of IOR or mdtest, a script of IOR's, a recording, or traces of Darshan, DFTracer, strace or fio")),
            };
            self.compile_draft(&read.name, imported.map_err(Error::one)?)?
        };
        for (path, written) in workload.options.sets.iter().filter_map(|set| set.split_once('=')) {
            let path = path.replace(' ', "");
            // A text may have been given without its quotes.
            let change = workload
                .spec
                .changes
                .iter()
                .find(|change| change.path == path && matches!(change.value, Value::Text(_)));
            draft.workload.set(&path, &change.map_or(written.trim().into(), |change| change.value.to_string()));
        }
        Ok((workload, differences.to_comments() + &draft.to_text()))
    }

    fn compile_draft(&self, name: &str, imported: Imported) -> Result<(Workload, Draft, Differences), Error> {
        let Imported { draft, mut notes, differences } = imported;
        let findings = differences.findings(self.approximates);
        if !self.approximates && !findings.is_empty() {
            return Err(Error::all(findings));
        }
        notes.extend(findings);
        let workload = self.check(Program::from_source(draft.to_source(name), &Disk))?;
        Plan::sketch(&workload.spec).map_err(Error::all)?;
        Ok((Workload { notes, ..workload }, draft, differences))
    }
}
