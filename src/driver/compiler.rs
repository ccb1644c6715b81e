//! From a source to a workload, and what can be said of one without running it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dlio;
use super::error::Error;
use super::session::Session;
use super::sources::{Disk, read_source};
use crate::catalog;
use crate::check::{self, Choice, Program};
use crate::comm::Comm;
use crate::diagnostic::{Code, Diagnostic, Source};
use crate::plan::Plan;
use crate::spec::{self, Dataset, Scheme};
use crate::supervise::Cancel;

pub const DEFAULT_DATA: &str = "wl-data";

/// Compiles `.wl` sources and DLIO configs. Its methods match the command line's flags.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    pub(super) choice: Choice,
    pub(super) rules: Option<PathBuf>,
}

/// A checked workload, ready to be planned, linted or run.
#[derive(Debug)]
pub struct Workload {
    pub(crate) spec: spec::Workload,
    pub(super) program: Arc<Program>,
    pub(super) choice: Choice,
    /// What importing a DLIO config had to say.
    pub(crate) notes: Vec<Diagnostic>,
    /// The keys that Hydra overrides gave it, where that is known.
    pub(super) dlio_overrides: Option<Vec<String>>,
    /// What its DLIO config says, as `key=value`, where that is known.
    pub(super) dlio_settings: Option<Vec<String>>,
}

impl Compiler {
    /// A compiler that takes a source's last workload as it is written.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the workload of this name instead, as `--workload` does.
    #[must_use]
    pub fn workload(mut self, name: impl Into<String>) -> Self {
        self.choice.workload = Some(name.into());
        self
    }

    /// Adds an override such as `train.workers=8`, as `--set` does. A DLIO config also takes Hydra's.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.choice.sets.push(assignment.into());
        self
    }

    /// Judges by the last `rules` block of another source, as `--rules` does.
    #[must_use]
    pub fn rules(mut self, source: impl Into<PathBuf>) -> Self {
        self.rules = Some(source.into());
        self
    }

    pub(crate) fn on(mut self, comm: &Comm) -> Self {
        self.choice.hosts = Some(comm.count() as u64);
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

    pub(super) fn compile_source(&self, source: Arc<Source>) -> Result<Workload, Error> {
        match dlio::is_config(source.name.as_ref()) {
            true => Ok(self.compile_config(&source.name, &source.text)?.0),
            false => self.check(Program::from_source(source, &Disk)),
        }
    }

    pub(super) fn check(&self, mut program: Program) -> Result<Workload, Error> {
        if let Some(word) = self.choice.sets.iter().find(|set| set.starts_with(['+', '~'])) {
            let error =
                Diagnostic::new(Code::Usage, format!("`{word}` is for Hydra, and applies only to a DLIO config"));
            return Err(Error::one(error.help("use `--set`, as in --set train.workers=8")));
        }
        let rules_file = self.rules.as_ref().and_then(|rules| program.add_root(rules, &Disk));
        Workload::new(Arc::new(program), Choice { rules_file, ..self.choice.clone() }).map_err(Error::all)
    }
}

impl Workload {
    pub(super) fn new(program: Arc<Program>, choice: Choice) -> Result<Self, Vec<Diagnostic>> {
        let spec = check::compile(&program, &choice)?;
        // Later compilations only try other values.
        let choice = Choice { is_proofread: true, ..choice };
        Ok(Workload {
            spec,
            program,
            choice,
            notes: Vec::new(),
            dlio_overrides: Some(Vec::new()),
            dlio_settings: Some(Vec::new()),
        })
    }

    /// The same workload with more overrides, which replace earlier ones of the same paths.
    pub(crate) fn with(&self, sets: &[String]) -> Result<Self, Error> {
        let (mut choice, path) =
            (self.choice.clone(), |set: &str| set.split('=').next().map(|path| path.replace(' ', "")));
        choice.sets.retain(|old| sets.iter().all(|new| path(new) != path(old)));
        choice.sets.extend_from_slice(sets);
        let (dlio_overrides, dlio_settings) = (self.dlio_overrides.clone(), self.dlio_settings.clone());
        Ok(Self { dlio_overrides, dlio_settings, ..Self::new(self.program.clone(), choice).map_err(Error::all)? })
    }

    /// Works out what will run, and fails if, say, a phase has no steps. It touches no storage but to
    /// scan `existing` datasets and those that DLIO generated, in `wl-data` unless they name their own.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.plan_in(DEFAULT_DATA)
    }

    /// As [`plan`](Self::plan), with `data` in place of `wl-data`.
    pub fn plan_in(&self, data: impl AsRef<Path>) -> Result<Plan, Error> {
        let data = &spec::location(data.as_ref()).map_err(Error::one)?;
        let mut session = Session { data, comm: &Comm::default(), cancel: &Cancel::default(), progress: &mut |_| {} };
        let spec = self.as_found(data, None)?;
        Plan::new(&spec, &session.files(&spec).map_err(Error::one)?).map_err(Error::all)
    }

    /// The plan of the phases whose files are known without a scan.
    pub(crate) fn partial_plan(&self) -> Result<Plan, Error> {
        Plan::of_generated(&self.spec).map_err(Error::all)
    }

    /// The workload, with each dataset in DLIO's layout as storage has it. A plan alone, which
    /// gives no `cancel`, asks no store for that.
    pub(crate) fn as_found(&self, data: &Path, cancel: Option<&Cancel>) -> Result<spec::Workload, Error> {
        let (mut spec, _heeding) = (self.spec.clone(), cancel.map(Cancel::heed));
        spec.place_in(data).and_then(|()| find_datasets(&mut spec, data, cancel.is_some())).map_err(Error::one)?;
        Ok(spec)
    }
}

fn find_datasets(spec: &mut spec::Workload, data: &Path, asks_stores: bool) -> Result<(), Diagnostic> {
    for (index, dataset) in spec.datasets.iter_mut().enumerate() {
        let generated = dataset.generated().filter(|own| asks_stores || Scheme::of(&own.folder(data)).is_none());
        let found = generated.map(|generated| catalog::as_found(generated, data)).transpose()?;
        let is_changed = spec.phases.iter().any(|phase| phase.dataset() == Some(index) && phase.verb.changes_data());
        // A write or a delete then meets a folder that is not wlrun's, and is refused.
        if let Some(found) = found.flatten().filter(|found| !is_changed || matches!(found, Dataset::Generated(_))) {
            *dataset = found;
        }
    }
    spec.jobs.iter_mut().try_for_each(|job| find_datasets(job, data, asks_stores))
}

/// Which phases of each part `names` chooses; none chooses all. A `mix` or an `each` stands for its members.
pub fn chosen_phases<'a>(spec: &'a spec::Workload, names: &[String]) -> Result<Vec<Vec<&'a spec::Phase>>, Diagnostic> {
    let names_of =
        |phase: &'a spec::Phase| phase.group.iter().map(|(group, _)| group.name.as_str()).chain([phase.name.as_str()]);
    let mut known: Vec<&str> = Vec::new();
    for name in spec.parts().iter().flat_map(|part| &part.phases).flat_map(names_of) {
        known.extend((!known.contains(&name)).then_some(name));
    }
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Diagnostic::new(Code::Usage, format!("workload `{}` has no phase `{name}`", spec.name))
            .choices(name, known));
    }
    let is_chosen =
        |phase: &&'a spec::Phase| names.is_empty() || names_of(phase).any(|own| names.iter().any(|name| name == own));
    Ok(spec.parts().iter().map(|part| part.phases.iter().filter(is_chosen).collect()).collect())
}
