//! Compiles a DLIO config, by way of the `.wl` text that `wlrun import` prints.

use std::path::Path;

use super::error::Error;
use super::sources::{Disk, read_source};
use super::workload::{Compiler, Workload};
use crate::base::diagnostic::{self, Diagnostic, Severity};
use crate::interop::dlio::{self, Config, Imported, Overrides};
use crate::interop::{Differences, Draft};
use crate::lang::check::{self, Program};

pub fn is_config(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn read_overrides(path: &Path) -> Result<Overrides, Diagnostic> {
    Overrides::read(&read_source(path)?)
}

/// The accelerator in a name such as `unet3d_h100_s3`.
pub fn accelerator_in(name: &str) -> Option<&'static str> {
    let mut words = name.rsplit(|char: char| !char.is_ascii_alphanumeric());
    words.find_map(|word| check::accelerator_names().find(|known| known.eq_ignore_ascii_case(word)))
}

impl Compiler {
    /// Compiles a DLIO config. If it is the merged `config.yaml` of a run, the `overrides.yaml` beside it is read too.
    pub(crate) fn compile_config(&self, name: &str, text: &str) -> Result<(Workload, Draft, Differences), Error> {
        let beside = Path::new(name).with_file_name("overrides.yaml");
        let is_merged = Path::new(name).ends_with("config.yaml") && beside.is_file();
        let overrides = if is_merged { read_overrides(&beside).map_err(Error::one)? } else { Overrides::default() };
        self.import_dlio(Config::parse(name, text).map_err(Error::one)?, name, Some(overrides))
    }

    /// `overrides` are the Hydra overrides that have already been applied to the config, if they are known. The
    /// differences that are returned include those that vanish on files that DLIO generated.
    pub(crate) fn import_dlio(
        &self,
        mut config: Config,
        name: &str,
        mut overrides: Option<Overrides>,
    ) -> Result<(Workload, Draft, Differences), Error> {
        let (for_hydra, sets): (Vec<_>, Vec<_>) =
            self.options.sets.iter().cloned().partition(|set| dlio::is_override(set));
        for word in &for_hydra {
            config.apply(word).map_err(Error::one)?;
            overrides.iter_mut().for_each(|overrides| overrides.add(word));
        }
        let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
        let accelerator =
            accelerator_in(overrides.as_ref().and_then(|overrides| overrides.config_name.as_deref()).unwrap_or(&stem));
        let dlio_settings = Some(config.settings());
        let mut imported = dlio::import(config, accelerator);
        if imported.draft.imports.is_empty() && sets.iter().any(|set| set.starts_with("accelerator")) {
            imported.draft.imports.push("std/accelerators");
        }
        diagnostic::tidy(&mut imported.findings);
        let (notes, mut serious): (Vec<_>, Vec<_>) =
            imported.findings.iter().cloned().partition(|found| found.severity == Severity::Note);
        if serious.iter().any(|found| found.severity == Severity::Error) {
            return Err(Error::all(serious));
        }
        let mut compiler = self.clone();
        compiler.options.sets = sets;
        let workload = match compiler.check(Program::from_source(imported.draft.to_source(name), &Disk)) {
            Ok(workload) => workload,
            Err(error) => {
                // A misspelt key may be the cause of the error.
                serious.extend(error.into_diagnostics());
                return Err(Error::all(serious));
            }
        };
        let Imported { draft, mut differences, differences_on_own_files, saves_by_steps, .. } = imported;
        if let Some(key) = &saves_by_steps {
            differences.append(dlio::differences_in_saves(&workload.spec, key));
        }
        let is_refused = !self.approximates && !differences.findings(false).is_empty();
        differences.append(differences_on_own_files.clone());
        if is_refused {
            return Err(Error::all([serious, differences.findings(false)].concat()));
        }
        let notes = [notes, serious, differences.findings(true)].concat();
        let errors_on_own_files = if self.approximates { Vec::new() } else { differences_on_own_files.findings(false) };
        let dlio_overrides = overrides.map(|overrides| overrides.keys);
        let saves_by_steps = if self.approximates { None } else { saves_by_steps };
        let workload =
            Workload { notes, errors_on_own_files, saves_by_steps, dlio_overrides, dlio_settings, ..workload };
        Ok((workload, draft, differences))
    }
}
