//! Works out which workload each run of a tree ran, and says what is missing to be sure of that.

use std::path::{Path, PathBuf};

use super::FoundRun;
use crate::base::diagnostic::{Code, Diagnostic, Severity, Source};
use crate::base::human;
use crate::compiler::Error;
use crate::compiler::dlio::{accelerator_in, read_overrides};
use crate::compiler::read_source;
use crate::compiler::{Compiler, Workload};
use crate::interop::dlio::summary::Summary;
use crate::interop::dlio::{Config, Overrides};
use crate::interop::results::{Found, Maker, Tree, stray};
use crate::lang::spec::Operation;
use crate::lang::spec::Rulebook;
use crate::result::{Figures, Run, RunResult};

const TOLERANCE: f64 = 0.01;
/// A reported rate may be this many times the planned maximum. DLIO 1.0 counts the first step's samples but not its
/// time, which raises the rate of a short run.
const MAX_OF_CEILING: f64 = 1.5;

pub struct Evidence<'a> {
    pub compiler: &'a Compiler,
    pub rules: Option<&'a Rulebook>,
    pub findings: Vec<Diagnostic>,
}

pub fn missing(message: String) -> Diagnostic {
    Diagnostic { severity: Severity::Pending, ..Diagnostic::new(Code::MissingEvidence, message) }
}

fn read_config(path: &Path) -> Result<Config, Diagnostic> {
    read_source(path).and_then(|source| Config::parse(&source.name, &source.text))
}

/// Whether a config asks for nothing but generating data.
fn only_generates(path: &Path) -> bool {
    read_config(path).is_ok_and(|mut config| {
        config.is_on("workflow.generate_data")
            && !config.is_on("workflow.train")
            && !config.is_on("workflow.checkpoint")
    })
}

/// Treats each Hydra file that cannot be parsed as missing, and warns about it.
pub fn set_aside_unreadable(tree: &mut Tree) {
    for found in &mut tree.runs {
        let Maker::Dlio { config, overrides, .. } = &mut found.maker else { continue };
        let errors = [
            config.as_deref().and_then(|path| read_config(path).err()),
            overrides.as_deref().and_then(|path| read_overrides(path).err()),
        ];
        for (file, error) in [config, overrides].into_iter().zip(errors) {
            tree.findings.extend(error.and_then(|error| Some(stray(&file.take()?, &error.message).warning())));
        }
    }
}

/// Returns a run's file. If the run lacks that file, the file of the nearest run in the tree is used.
fn file_or_nearest<'a>(
    found: &'a Found,
    all: &[&'a Found],
    file: fn(&Maker) -> Option<&PathBuf>,
) -> Option<&'a PathBuf> {
    let shared =
        |other: &&&Found| found.path.components().zip(other.path.components()).take_while(|(a, b)| a == b).count();
    file(&found.maker).or_else(|| {
        all.iter().filter(|other| file(&other.maker).is_some()).max_by_key(shared).and_then(|other| file(&other.maker))
    })
}

fn config_of(maker: &Maker) -> Option<&PathBuf> {
    if let Maker::Dlio { config, .. } = maker { config.as_ref() } else { None }
}

fn overrides_of(maker: &Maker) -> Option<&PathBuf> {
    if let Maker::Dlio { overrides, .. } = maker { overrides.as_ref() } else { None }
}

impl Evidence<'_> {
    pub fn read(&mut self, tree: &Tree) -> Vec<FoundRun> {
        let is_datagen = |found: &&Found| {
            let is_named_so = || {
                found.path.components().any(|part| part.as_os_str() == "datagen") && found.run().headline().is_none()
            };
            config_of(&found.maker).map_or_else(is_named_so, |config| only_generates(config))
        };
        let all: Vec<&Found> = tree.runs.iter().filter(|found| !is_datagen(found)).collect();
        for lone in tree.lone_configs.iter().filter(|lone| read_config(lone).is_ok() && !only_generates(lone)) {
            self.findings.push(stray(lone, "no `summary.json` is beside it, so its run did not end").warning());
        }
        for (name, file) in
            [("config.yaml", config_of as fn(&Maker) -> Option<&PathBuf>), ("overrides.yaml", overrides_of)]
        {
            let lacking =
                all.iter().filter(|found| matches!(found.maker, Maker::Dlio { .. }) && file(&found.maker).is_none());
            let (lacking, stand_in): (Vec<_>, Vec<_>) =
                lacking.map(|found| (&found.run().name, file_or_nearest(found, &all, file))).unzip();
            if !lacking.is_empty() && self.rules.is_some() {
                let instead =
                    if stand_in[0].is_some() { "another run's stands in" } else { "what it would show is unchecked" };
                self.findings
                    .push(missing(format!("there is no `{name}` for {}; {instead}", human::series(lacking, "and"))));
            }
        }

        let mut runs: Vec<FoundRun> = Vec::new();
        let mut rest = all.iter().peekable();
        while let Some(found) = rest.next() {
            let mut run = found.run().clone();
            let second = rest.next_if(|next| continues(found, next));
            second.inspect(|second| run.continue_with(second.run().clone()));
            let workload = match self.workload_of(found, second.copied(), &all) {
                Ok(workload) => workload,
                Err(error) => {
                    let reason = error.into_diagnostics().into_iter().find(|found| found.severity == Severity::Error);
                    let reason = reason.map_or(String::new(), |reason| format!(" ({})", reason.message));
                    self.findings
                        .push(stray(&found.path, &format!("wlrun cannot follow its workload{reason}")).warning());
                    self.findings.extend(self.rules.map(|_| missing(format!("{} was not checked", run.name))));
                    continue;
                }
            };
            if let (Some(workload), Maker::Dlio { summary, config: Some(_), .. }) = (&workload, &found.maker) {
                count_checkpoints(&mut run, workload);
                self.check_figures(&found.path, summary, &mut run, workload);
            }
            runs.push(FoundRun { path: found.path.clone(), run, workload });
        }
        runs
    }

    fn workload_of(
        &mut self,
        found: &Found,
        second: Option<&Found>,
        all: &[&Found],
    ) -> Result<Option<Workload>, Error> {
        let summary = match &found.maker {
            Maker::Wlrun { result, .. } => return self.saved_workload(&found.path, result).map(Some),
            Maker::Dlio { summary, .. } => summary,
        };
        let reads = second.and_then(|second| config_of(&second.maker)).and_then(|path| read_config(path).ok());
        let reads =
            reads.and_then(|mut config| config.count("checkpoint.num_checkpoints_read")).map(|(count, _)| count);
        let overrides = file_or_nearest(found, all, overrides_of).and_then(|path| read_overrides(path).ok());
        self.check_summary(found, summary);
        match file_or_nearest(found, all, config_of) {
            Some(path) => self.configured(path, summary, overrides, reads).map(Some),
            None => self.presumed(&found.path, summary, overrides),
        }
    }

    /// Discards the metrics that are impossible under the run's config.
    fn check_figures(&mut self, path: &Path, summary: &Summary, run: &mut Run, workload: &Workload) {
        let Ok(plan) = workload.partial_plan() else { return };
        let mut doubt = |problem: String| {
            let message = format!("in {}, {problem}; its figures do not count", path.display());
            self.findings.push(Diagnostic::new(Code::InconsistentResult, message).on(path).warning());
        };
        let ceiling = plan.phase("train").and_then(|train| train.demand_samples_per_second);
        let size = plan.models.first().map(|model| model.bytes as f64).zip(summary.checkpoint_bytes);
        for figures in &mut run.phases {
            match (
                figures.au,
                figures.samples_per_second.zip(ceiling),
                if figures.seconds_per_epoch.is_some() { size } else { None },
            ) {
                (Some(au), ..) if au > 1.0 + TOLERANCE => doubt(format!("the AU is {}", human::percent(au))),
                (_, Some((rate, ceiling)), _) if rate > MAX_OF_CEILING * ceiling => {
                    doubt(format!(
                        "{} samples/s is more than the {} that its accelerators take",
                        human::large(rate),
                        human::large(ceiling)
                    ));
                }
                (.., Some((planned, stated)))
                    if plan.phase("train").is_none() && (stated / planned - 1.0).abs() > TOLERANCE =>
                {
                    doubt(format!(
                        "a checkpoint has {}, but a checkpoint of its model has {}",
                        human::bytes(stated),
                        human::bytes(planned)
                    ));
                }
                _ => continue,
            }
            *figures = Figures { name: figures.name.clone(), epochs: figures.epochs, ..Figures::default() };
        }
    }

    fn check_summary(&mut self, found: &Found, summary: &Summary) {
        let path = found.path.display();
        if summary.ranks.is_none() {
            self.findings.push(missing(format!("{path} has no `num_accelerators`; the workload's own ranks stand in")));
        }
        for key in &summary.inconsistent {
            let message = format!("in {path}, `{key}` is not the mean of the epochs; the lower of the two counts");
            self.findings.push(Diagnostic::new(Code::InconsistentResult, message).on(&found.path).warning());
        }
    }

    fn compiler(&self, sets: impl IntoIterator<Item = String>) -> Compiler {
        sets.into_iter().fold(self.compiler.rules.iter().fold(Compiler::new(), Compiler::rules), Compiler::set)
    }

    /// Compiles the workload in a result. Without `--rules`, the rules that it ran under apply, if they still exist.
    fn saved_workload(&mut self, path: &Path, result: &RunResult) -> Result<Workload, Error> {
        let mut compiler = self.compiler([]);
        let available_rules =
            result.rules_source.as_deref().filter(|source| source.starts_with("std/") || Path::new(source).is_file());
        if let (Some(source), None, None) = (result.rules_source.as_deref(), available_rules, &compiler.rules) {
            let lost = missing(format!("a run was made under the rules of {source}, which is not there"))
                .help("give them with `--rules`");
            if !self.findings.contains(&lost) {
                self.findings.push(lost);
            }
        }
        compiler.rules = compiler.rules.take().or(available_rules.map(PathBuf::from));
        compiler.options.bases = result.extends.clone();
        // A result without `readers` is from a release in which each rank loaded only what it had written.
        for load in result.plan.phases.iter().filter(|phase| phase.verb == Operation::Load && phase.readers.is_none()) {
            let names = [load.job.as_ref(), load.parent.as_ref(), Some(&load.name)].into_iter().flatten();
            compiler = compiler.set(names.map(|name| format!("{name}.")).collect::<String>() + "readers=writers");
        }
        let source = Source::new(format!("{} (resolved_workload)", path.display()), &result.resolved_workload);
        Ok(Workload {
            dlio_overrides: result.dlio_overrides.clone(),
            dlio_settings: result.dlio_settings.clone(),
            ..compiler.compile_source(source)?
        })
    }

    /// Imports a DLIO config, with the counts that the summary says the run really used. `reads` is the number of
    /// checkpoints that a second invocation read.
    fn configured(
        &self,
        path: &Path,
        summary: &Summary,
        overrides: Option<Overrides>,
        reads: Option<u64>,
    ) -> Result<Workload, Error> {
        let mut config = read_config(path).map_err(Error::one)?;
        for (key, count) in
            summary.counts.iter().copied().chain(reads.map(|reads| ("checkpoint.num_checkpoints_read", reads)))
        {
            if config.count(key).map_or(count != 1, |(configured, _)| configured != count) {
                config
                    .apply_from(&format!("the summary of {}", summary.run.name), &format!("{key}={count}"))
                    .map_err(Error::one)?;
            }
        }
        let compiler = self.compiler(summary.ranks.map(|ranks| format!("ranks={ranks}")));
        // DLIO itself made the run, so what wlrun would do differently does not matter.
        Ok(compiler.approximate().import_dlio(config, &path.display().to_string(), overrides)?.0)
    }

    /// Infers the workload of a run that has no config. The workload is the reference that the overrides, `--workload`
    /// or a directory names, with the summary's counts.
    fn presumed(
        &self,
        path: &Path,
        summary: &Summary,
        overrides: Option<Overrides>,
    ) -> Result<Option<Workload>, Error> {
        let named = overrides.as_ref().and_then(|overrides| overrides.config_name.clone()).or(self
            .compiler
            .options
            .workload
            .clone());
        let hint = named.unwrap_or_else(|| {
            std::path::absolute(path).unwrap_or(path.into()).display().to_string().replace('-', "_")
        });
        let references = self.rules.iter().flat_map(|rules| &rules.references);
        let Some(reference) =
            references.filter(|name| hint.contains(name.text())).max_by_key(|name| hint.rfind(name.text()))
        else {
            return Ok(None);
        };
        let counts = summary.counts.iter().map(|(key, count)| match *key {
            "dataset.num_files_train" => format!("data.files={count}"),
            "dataset.num_samples_per_file" => format!("data.samples_per_file={count}"),
            key => format!("{key}={count}"),
        });
        let mut sets: Vec<String> = counts.chain(summary.ranks.map(|ranks| format!("ranks={ranks}"))).collect();
        sets.extend(accelerator_in(&hint).map(|name| format!("accelerator={name}")));
        let workload = self.compiler(sets).workload(reference.text()).compile(&reference.source.name)?;
        Ok(Some(Workload {
            dlio_overrides: overrides.map(|overrides| overrides.keys),
            dlio_settings: None,
            ..workload
        }))
    }
}

/// Whether two invocations in a row are one run: say, the saves and then the loads.
fn continues(first: &Found, second: &Found) -> bool {
    let is_same = match (&first.maker, &second.maker) {
        (Maker::Wlrun { result, .. }, Maker::Wlrun { result: other, .. }) => {
            result.resolved_workload == other.resolved_workload
        }
        (Maker::Dlio { summary, .. }, Maker::Dlio { summary: other, .. }) => {
            let model = |found: &Found| {
                config_of(&found.maker)
                    .and_then(|path| read_config(path).ok()?.text("model.name"))
                    .map(|(name, _)| name)
            };
            summary.ranks == other.ranks && summary.counts.is_empty() && model(first) == model(second)
        }
        _ => false,
    };
    is_same && first.run().is_continued_by(second.run())
}

/// Fills in the number of checkpoints from the config, because DLIO's summary has only their means.
fn count_checkpoints(run: &mut Run, workload: &Workload) {
    for figures in run
        .phases
        .iter_mut()
        .filter(|figures| figures.epochs.is_none() && figures.bytes_per_second.or(figures.seconds_per_epoch).is_some())
    {
        figures.epochs = workload.spec.phase(&figures.name).and_then(|phase| phase.epochs);
    }
}
