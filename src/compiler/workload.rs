//! Compiles a source to a workload, and answers what is known without running the workload.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dlio;
use super::error::Error;
use super::sources::{Disk, read_source};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use crate::interop::dlio::{datasets_with_too_few_files, differences_in_saves};
use crate::lang::check::{self, CompileOptions, Program};
use crate::lang::spec::{self};
use crate::plan::Plan;
use crate::result::Finding;

/// Compiles `.wl` sources and DLIO configs. Its methods match the command line's flags.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    pub(crate) options: CompileOptions,
    pub(crate) rules: Option<PathBuf>,
    pub(crate) approximates: bool,
}

/// A checked workload, ready to be planned, linted or run.
#[derive(Debug)]
pub struct Workload {
    pub(crate) spec: spec::BoundWorkload,
    pub(crate) program: Arc<Program>,
    pub(crate) options: CompileOptions,
    /// The notes and warnings from importing another tool's config.
    pub(crate) notes: Vec<Diagnostic>,
    /// The ways in which the workload differs from its DLIO config, unless it reads files that DLIO generated.
    pub(crate) errors_on_own_files: Vec<Diagnostic>,
    /// DLIO's key for the steps between checkpoints, if the workload must save when DLIO would.
    pub(crate) saves_by_steps: Option<Span>,
    /// The keys that Hydra overrides set, if they are known.
    pub(crate) dlio_overrides: Option<Vec<String>>,
    /// The settings of the workload's DLIO config, as `key=value`, if they are known.
    pub(crate) dlio_settings: Option<Vec<String>>,
}

impl Compiler {
    /// A compiler that takes a source's last workload as it is written.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the workload of this name instead, as `--workload` does.
    #[must_use]
    pub fn workload(mut self, name: impl Into<String>) -> Self {
        self.options.workload = Some(name.into());
        self
    }

    /// Adds an override such as `train.workers=8`, as `--set` does. A DLIO config also takes Hydra overrides.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.options.sets.push(assignment.into());
        self
    }

    /// Judges by the last `rules` block of another source, as `--rules` does.
    #[must_use]
    pub fn rules(mut self, source: impl Into<PathBuf>) -> Self {
        self.rules = Some(source.into());
        self
    }

    /// Takes the nearest workload where another tool's config cannot be carried over exactly, as `--approximate` does.
    /// Each difference is then a warning, and not an error.
    #[must_use]
    pub fn approximate(mut self) -> Self {
        self.approximates = true;
        self
    }

    /// Compiles for a run on this many hosts, which rules and per-host storage take into account.
    #[must_use]
    pub fn on_hosts(mut self, count: usize) -> Self {
        self.options.hosts = Some(count as u64);
        self
    }

    /// Compiles a `.wl` file, a DLIO config that ends in `.yaml` or `.yml`, or a bundled name such as `std/quickstart`.
    pub fn compile(&self, source: impl AsRef<Path>) -> Result<Workload, Error> {
        match source.as_ref() {
            path if dlio::is_config(path) => self.compile_source(read_source(path).map_err(Error::one)?),
            path => self.check(Program::load(path, &Disk)),
        }
    }

    /// Compiles `text` as if it were a file called `name`, which errors show and imports start from.
    pub fn compile_text(&self, name: &str, text: &str) -> Result<Workload, Error> {
        self.compile_source(Source::new(name, text))
    }

    pub(crate) fn compile_source(&self, source: Arc<Source>) -> Result<Workload, Error> {
        if dlio::is_config(source.name.as_ref()) {
            Ok(self.compile_config(&source.name, &source.text)?.0)
        } else {
            self.check(Program::from_source(source, &Disk))
        }
    }

    pub(crate) fn check(&self, mut program: Program) -> Result<Workload, Error> {
        if let Some(word) = self.options.sets.iter().find(|set| set.starts_with(['+', '~'])) {
            let error =
                Diagnostic::new(Code::Usage, format!("`{word}` is for Hydra, and applies only to a DLIO config"));
            return Err(Error::one(error.help("use `--set`, as in --set train.workers=8")));
        }
        let rules_file = self.rules.as_ref().and_then(|rules| program.add_root(rules, &Disk));
        Workload::new(Arc::new(program), CompileOptions { rules_file, ..self.options.clone() }).map_err(Error::all)
    }
}

impl Workload {
    /// The notes and warnings from importing another tool's config.
    pub fn notes(&self) -> Vec<Finding> {
        self.notes.iter().cloned().map(Finding::new).collect()
    }

    /// Whether a phase has `io = mpiio`. Such a workload needs MPI even on one host.
    pub fn uses_mpiio(&self) -> bool {
        self.spec.parts().iter().flat_map(|part| part.phases()).any(|phase| phase.io == spec::Io::Mpiio)
    }

    pub(crate) fn new(program: Arc<Program>, options: CompileOptions) -> Result<Self, Vec<Diagnostic>> {
        let spec = check::compile(&program, &options)?;
        // Later compilations only try other values, so they need not check the unused blocks again.
        let options = CompileOptions { are_unused_blocks_checked: true, ..options };
        Ok(Workload {
            spec,
            program,
            options,
            notes: Vec::new(),
            errors_on_own_files: Vec::new(),
            saves_by_steps: None,
            dlio_overrides: Some(Vec::new()),
            dlio_settings: Some(Vec::new()),
        })
    }

    /// The same workload with more overrides, which replace earlier ones of the same paths.
    pub(crate) fn with(&self, sets: &[String]) -> Result<Self, Error> {
        let mut options = self.options.clone();
        let path = |set: &str| set.split('=').next().map(|path| path.replace(' ', ""));
        options.sets.retain(|old| sets.iter().all(|new| path(new) != path(old)));
        options.sets.extend_from_slice(sets);
        let dlio_overrides = self.dlio_overrides.clone();
        let dlio_settings = self.dlio_settings.clone();
        let errors_on_own_files = self.errors_on_own_files.clone();
        Ok(Self {
            errors_on_own_files,
            saves_by_steps: self.saves_by_steps.clone(),
            dlio_overrides,
            dlio_settings,
            ..Self::new(self.program.clone(), options).map_err(Error::all)?
        })
    }

    /// Fails if the workload would differ from its DLIO config on the datasets of `found`, which is the workload with
    /// the datasets that are really there.
    pub(crate) fn check_is_faithful(&self, found: &spec::BoundWorkload) -> Result<(), Error> {
        self.check_saves_as_dlio()?;
        if self.errors_on_own_files.is_empty() || found.datasets.iter().all(|dataset| dataset.generated().is_none()) {
            return Ok(());
        }
        Err(Error::all(self.errors_on_own_files.clone()))
    }

    /// Fails if overrides have left a DLIO config fewer files than ranks, with which DLIO reads in another way.
    pub(crate) fn check_files_as_dlio(&self) -> Result<(), Error> {
        let is_config = self.dlio_settings.as_ref().is_some_and(|settings| !settings.is_empty());
        let Some(name) = datasets_with_too_few_files(&self.spec).pop().filter(|_| is_config) else { return Ok(()) };
        let message = format!(
            "`{name}` has fewer files than ranks, so DLIO's ranks would share files, and wlrun deals out whole ones"
        );
        Err(Error::one(Diagnostic::new(Code::ZeroSteps, message).help("give the dataset a file for each rank")))
    }

    /// Fails if the workload would save after other steps than its DLIO config. Each override can change that.
    pub(crate) fn check_saves_as_dlio(&self) -> Result<(), Error> {
        let Some(key) = &self.saves_by_steps else { return Ok(()) };
        let errors = differences_in_saves(&self.spec, key).findings(false);
        if errors.is_empty() { Ok(()) } else { Err(Error::all(errors)) }
    }

    /// The plan of the phases whose files are known without a scan.
    pub(crate) fn partial_plan(&self) -> Result<Plan, Error> {
        Plan::of_generated(&self.spec).map_err(Error::all)
    }
}
