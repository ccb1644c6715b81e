//! From a source to a workload, and what can be said of one without running it.

use std::path::{Path, PathBuf};

use super::data::Session;
use super::error::Error;
use super::sources::Disk;
use crate::check::{self, Choice, Program};
use crate::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::plan::{self, Plan};
use crate::result::{Finding, LINT_SCHEMA, Lint};
use crate::rules::{self, Verdict};
use crate::spec;
use crate::supervise::Cancel;

pub const DEFAULT_DATA: &str = "wl-data";

/// Compiles `.wl` sources. Its methods match the command line's flags.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    workload: Option<String>,
    sets: Vec<String>,
    rules: Option<PathBuf>,
}

/// A checked workload, ready to be planned, linted or run.
#[derive(Debug)]
pub struct Workload {
    pub(crate) spec: spec::Workload,
    program: Program,
}

impl Compiler {
    /// A compiler that takes a source's last workload as it is written.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the workload of this name instead, as `--workload` does.
    #[must_use]
    pub fn workload(mut self, name: impl Into<String>) -> Self {
        self.workload = Some(name.into());
        self
    }

    /// Adds an override such as `train.workers=8`, as `--set` does.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.sets.push(assignment.into());
        self
    }

    /// Judges by the last `rules` block of another source, as `--rules` does.
    #[must_use]
    pub fn rules(mut self, source: impl Into<PathBuf>) -> Self {
        self.rules = Some(source.into());
        self
    }

    /// Compiles a file, or a bundled name such as `std/quickstart`.
    pub fn compile(&self, source: impl AsRef<Path>) -> Result<Workload, Error> {
        self.check(Program::load(source.as_ref(), &Disk))
    }

    /// Compiles `text` as if it were a file called `name`, which errors show and imports start from.
    pub fn compile_text(&self, name: &str, text: &str) -> Result<Workload, Error> {
        self.check(Program::from_text(name, text, &Disk))
    }

    fn check(&self, mut program: Program) -> Result<Workload, Error> {
        let rules_file = self.rules.as_ref().and_then(|rules| program.add_root(rules, &Disk));
        let choice = Choice { workload: self.workload.as_deref(), sets: &self.sets, rules_file };
        Ok(Workload { spec: check::compile(&program, &choice).map_err(Error::all)?, program })
    }
}

impl Workload {
    /// Works out what will run, and fails if, say, a phase has no steps. It touches no storage but
    /// to scan `existing` datasets, in `wl-data` unless they name their own.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.plan_in(DEFAULT_DATA)
    }

    /// As [`plan`](Self::plan), with `data` in place of `wl-data`.
    pub fn plan_in(&self, data: impl AsRef<Path>) -> Result<Plan, Error> {
        let mut session = Session { data: data.as_ref(), cancel: &Cancel::default(), progress: &mut |_| {} };
        self.plan_with(&session.files(&self.spec).map_err(Error::one)?)
    }

    pub(crate) fn plan_with(&self, files: &[Option<Files>]) -> Result<Plan, Error> {
        Plan::new(&self.spec, files).map_err(Error::all)
    }

    /// The plan of the phases whose files are known without a scan.
    pub(crate) fn partial_plan(&self) -> Result<Plan, Error> {
        self.plan_with(&plan::generated_files(&self.spec))
    }

    /// Gives the rules' verdict, with any errors of the plan among the findings. It scans no data.
    pub fn lint(&self) -> Lint {
        let (verdict, reasons) = self.verdict().map(|verdict| (verdict.name, verdict.findings)).unzip();
        let findings =
            Plan::new(&self.spec, &plan::generated_files(&self.spec)).err().into_iter().chain(reasons).flatten();
        Lint {
            schema: LINT_SCHEMA,
            workload: Some(self.spec.name.clone()),
            rules: self.spec.rules.as_ref().map(|rules| rules.name.clone()),
            verdict,
            findings: findings.map(Finding::new).collect(),
        }
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let evaluate = |reference: &_, pins: &_| check::reference_settings(&self.program, reference, pins);
        self.spec.rules.as_ref().map(|rules| rules::judge(&self.spec.settings, rules, &evaluate))
    }

    /// Fails unless `verdict` is the division `wanted` or an earlier, stricter one.
    pub(crate) fn require_division(&self, verdict: Option<&str>, wanted: &str) -> Result<(), Diagnostic> {
        let name = &self.spec.name;
        let (Some(rules), Some(verdict)) = (&self.spec.rules, verdict) else {
            return Err(Diagnostic::new(Code::Usage, format!("`--division` needs rules, and `{name}` has none"))
                .help("give them with `--rules`"));
        };
        let divisions = || rules.divisions.iter().map(|division| division.name.as_str());
        let Some(last_allowed) = divisions().position(|division| division == wanted) else {
            return Err(Diagnostic::new(Code::Usage, format!("rules `{}` have no division `{wanted}`", rules.name))
                .choices(wanted, divisions()));
        };
        if divisions().take(last_allowed + 1).any(|division| division == verdict) {
            return Ok(());
        }
        Err(Diagnostic::new(Code::DivisionMissed, format!("`{name}` is `{verdict}`, but `{wanted}` was required")))
    }

    /// Which phases `names` chooses; none chooses all.
    pub(crate) fn chosen_phases(&self, names: &[String]) -> Result<Vec<&spec::Phase>, Diagnostic> {
        let known = || self.spec.phases.iter().map(|phase| phase.name.as_str());
        if let Some(name) = names.iter().find(|name| !known().any(|known| known == *name)) {
            return Err(Diagnostic::new(Code::Usage, format!("workload `{}` has no phase `{name}`", self.spec.name))
                .choices(name, known()));
        }
        Ok(self.spec.phases.iter().filter(|phase| names.is_empty() || names.contains(&phase.name)).collect())
    }
}
