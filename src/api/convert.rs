//! `wlrun import` and `wlrun export`.

use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic, mask_secrets};
use crate::compiler::{Compiler, Error, Workload, read_source};
use crate::interop::schedulers::{Job, Source};
use crate::interop::{dlio, fio, hugging_face};
use crate::lang::spec::{self, Scheme};
use crate::result::{Conversion, Finding, Status};
use crate::run::limits;

const IMPORT_SCHEMA: &str = "wlrun.import/1";
pub(super) const EXPORT_SCHEMA: &str = "wlrun.export/1";

impl Compiler {
    /// Converts a DLIO config, a fio job file, a script of IOR's, or a command line of IOR or mdtest to a `.wl`
    /// source, and a Hugging Face `config.json` to a `model` block. The command line may be given in place of a path. Anything that cannot be carried over is an error,
    /// unless [`Compiler::approximate`] allows it.
    pub fn import(&self, source: impl AsRef<Path>) -> Result<Conversion, Error> {
        if hugging_face::is_config(source.as_ref()) {
            let text = read_source(source.as_ref())?.text.to_string();
            return Ok(Conversion { schema: IMPORT_SCHEMA, status: Status::Complete, text, findings: Vec::new() });
        }
        let (workload, text) = self.import_file(source.as_ref())?;
        Ok(workload.conversion(IMPORT_SCHEMA, &text, Vec::new()))
    }
}

impl Workload {
    /// The workload as a DLIO config.
    pub fn to_dlio(&self) -> Result<Conversion, Error> {
        let yaml = dlio::export(&self.spec).map_err(Error::all)?.to_yaml(&self.spec);
        Ok(self.conversion(EXPORT_SCHEMA, &yaml, Vec::new()))
    }

    /// The workload as a fio job file that works on the files in `data`.
    pub fn to_fio(&self, data: &Path) -> Result<Conversion, Error> {
        self.partial_plan()?;
        let (text, left_out) =
            fio::export(&self.spec, &crate::plan::generated_files(&self.spec), data).map_err(Error::all)?;
        Ok(self.conversion(EXPORT_SCHEMA, &text, left_out))
    }

    /// A batch script for Slurm that generates the data in `data` and runs the workload. `words` are the source and
    /// the flags that give this workload on the command line, and `rules` is the source for `--rules`.
    pub fn to_slurm(&self, data: &Path, words: &[String], rules: Option<&Path>) -> Result<Conversion, Error> {
        let script = self.describe_job(data, |job| job.to_slurm(words, rules))?;
        Ok(self.conversion(EXPORT_SCHEMA, &script, Vec::new()))
    }

    /// An MPIJob for Kubeflow's MPI operator. `words` are as for [`to_slurm`](Self::to_slurm). If they name a file, the
    /// job carries the workload's text instead.
    pub fn to_kubernetes(&self, data: &Path, words: &[String], image: &str) -> Result<Conversion, Error> {
        let text = self.spec.settings.to_source();
        let is_bundled = words.first().is_some_and(|source| source.starts_with("std/"));
        let source = if is_bundled { Source::Words(words) } else { Source::Text(&text) };
        let yaml = self.describe_job(data, |job| job.to_kubernetes(source, image))?;
        let without_rules = (!is_bundled && self.spec.rules.is_some()).then(|| {
            let warning =
                Diagnostic::new(Code::NotExportable, "the job carries the workload without its `rules`").warning();
            warning.help("export a workload of `std/` with `--set`, or judge the result with `wlrun lint --rules`")
        });
        Ok(self.conversion(EXPORT_SCHEMA, &yaml, Vec::from_iter(without_rules)))
    }

    fn describe_job(&self, data: &Path, describe: impl FnOnce(&Job) -> String) -> Result<String, Error> {
        self.partial_plan()?;
        let data = spec::absolute(&spec::location(data)?);
        let parts = self.spec.parts();
        let trainers = parts.iter().map(|part| part.host_count).max().unwrap_or(1);
        parts.iter().try_for_each(|part| limits::check_trainers(part, trainers, self.spec.serving_hosts()))?;
        Ok(describe(&Job {
            workload: &self.spec.name,
            trainers,
            serving: self.spec.serving_hosts(),
            data: &data.to_string_lossy(),
            is_store: Scheme::of(&data).is_some(),
        }))
    }

    pub(super) fn conversion(&self, schema: &'static str, text: &str, warnings: Vec<Diagnostic>) -> Conversion {
        // A comment may repeat the command or the config that was imported.
        let mask = |line: &str| if line.trim_start().starts_with('#') { mask_secrets(line) } else { line.into() };
        Conversion {
            schema,
            status: Status::Complete,
            text: text.split_inclusive('\n').map(mask).collect(),
            findings: self.notes.iter().cloned().chain(warnings).map(Finding::new).collect(),
        }
    }
}
