//! `wlrun import` and `wlrun export`.

use std::path::Path;

use crate::analysis::rules::Judge;
use crate::base::diagnostic::{Code, Diagnostic, Severity, mask_secrets};
use crate::compiler::{Compiler, Error, Workload};
use crate::interop::dlio::{self, Exported};
use crate::interop::{fio, shell_word};
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, INVALID, Kind, Operation};
use crate::result::{Conversion, Finding, Status};

const EXPORT_SCHEMA: &str = "wlrun.export/1";
const GIB: f64 = (1 << 30) as f64;
/// The `mlpstorage` wrappers set these keys from their own flags.
const SET_BY_FLAGS: [&str; 5] =
    ["model.", "dataset.data_folder", "checkpoint.checkpoint_folder", "checkpoint.mode", "checkpoint.num_checkpoints_"];

impl Compiler {
    /// Converts a DLIO config, a fio job file, a script of IOR's, or a command line of IOR or mdtest to a `.wl`
    /// source. The command line may be given in place of a path. Anything that cannot be carried over is an error,
    /// unless [`Compiler::approximate`] allows it.
    pub fn import(&self, source: impl AsRef<Path>) -> Result<Conversion, Error> {
        let (workload, text) = self.import_file(source.as_ref())?;
        Ok(workload.conversion("wlrun.import/1", &text, Vec::new()))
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

    fn conversion(&self, schema: &'static str, text: &str, warnings: Vec<Diagnostic>) -> Conversion {
        // A comment may repeat the command or the config that was imported.
        let mask = |line: &str| if line.trim_start().starts_with('#') { mask_secrets(line) } else { line.into() };
        Conversion {
            schema,
            status: Status::Complete,
            text: text.split_inclusive('\n').map(mask).collect(),
            findings: self.notes.iter().cloned().chain(warnings).map(Finding::new).collect(),
        }
    }

    /// A shell script that makes the official MLPerf Storage run of the workload in `data`.
    pub fn to_mlpstorage(&self, data: &Path) -> Result<Conversion, Error> {
        let unofficial = || {
            let message = format!("`{}` has no rules that give the commands of an official run", self.spec.name);
            let help = "start from a workload of `std/mlperf/`, or add `--rules std/mlperf/v3.0/rules`";
            Error::one(Diagnostic::new(Code::NotExportable, message).help(help))
        };
        let rules = self.spec.rules.as_ref().ok_or_else(unofficial)?;
        let case = self.case(None, (None, None));
        let judgement = self.judge(&case);
        let (failed, others): (Vec<_>, Vec<_>) =
            judgement.findings.into_iter().partition(|found| found.code == Code::RuleFailed);
        let forbidden: Vec<_> = others.into_iter().filter(|found| found.severity == Severity::Error).collect();
        if !forbidden.is_empty() {
            return Err(Error::all(
                forbidden.into_iter().map(|found| Diagnostic { code: Code::NotExportable, ..found }).collect(),
            ));
        }
        let exported = dlio::export(&self.spec).map_err(Error::all)?;
        // The commands are useful even if the run is invalid so far, for example because it has too few files.
        let division =
            &judgement.verdict.filter(|verdict| verdict != INVALID).or(judgement.placing).unwrap_or_default();
        let command = self.command(&self.params(&exported)?, division, data);
        let lines = Judge::new(rules, &*self.program).formula("mlpstorage", &case, vec![("command".into(), command)]);
        let Value::List(lines) = lines.map_err(Error::all)? else { return Err(unofficial()) };
        let script: String = lines.iter().map(|line| line.to_prose().trim_end().to_owned() + "\n").collect();
        Ok(self.conversion(EXPORT_SCHEMA, &script, failed.into_iter().map(Diagnostic::warning).collect()))
    }

    /// Returns, as shell words, the keys in which the workload differs from its reference on the same accelerator.
    fn params(&self, exported: &Exported) -> Result<Vec<String>, Error> {
        let Some(reference) = self.spec.rules.as_ref().and_then(|rules| rules.reference.as_ref()) else {
            return Ok(Vec::new());
        };
        let sets = self.spec.accelerator.iter().map(|name| format!("accelerator={name}"));
        let reference =
            sets.fold(Compiler::new().workload(reference.text()), Compiler::set).compile(&reference.source.name)?;
        let theirs = dlio::export(&reference.spec).map_err(Error::all)?;
        let differs = |entry: &&(String, String)| {
            !theirs.entries.contains(entry) && !SET_BY_FLAGS.iter().any(|key| entry.0.starts_with(key))
        };
        let saves = theirs.entries.iter().any(|(key, _)| key == "checkpoint.fsync");
        // The official config has a checkpoint schedule even where it turns checkpoints off.
        let params =
            exported.entries.iter().filter(differs).filter(|(key, _)| saves || !key.starts_with("checkpoint."));
        let params = params.filter(|(key, _)| key != "reader.sample_shuffle");
        Ok(params.map(|(key, value)| shell_word(&format!("{key}={value}"))).collect())
    }

    /// Builds the record that the rule book's `mlpstorage` formula reads. Each text is quoted for a shell. A value that
    /// the workload does not declare becomes a shell variable.
    fn command(&self, params: &[String], division: &str, data: &Path) -> Value {
        let cluster = self.spec.settings.children_of(Kind::Cluster).next();
        let declared = |field: &str, scale: f64, variable: &str| match cluster
            .and_then(|node| node.setting(field).value.as_ref())
        {
            Some(Value::Number(number)) => (number.to_f64() / scale).ceil().to_string(),
            _ => format!("\"${{{variable}:?}}\""),
        };
        // DLIO needs folders of its own, beside wlrun's.
        let folder = |root: Option<&Path>, name: &str| {
            let path = root.unwrap_or(data).join(name);
            shell_word(&crate::lang::spec::absolute(&path).to_string_lossy())
        };
        let accelerator = self.spec.accelerator.as_deref().map_or("\"${ACCELERATOR:?}\"".into(), shell_word);
        let epochs = |operation: Operation| {
            let phases = self.spec.phases().filter(|phase| phase.operation() == operation);
            phases.filter_map(|phase| phase.epochs).sum::<u64>().to_string()
        };
        let texts = [
            ("division", shell_word(division)),
            ("accelerator", accelerator),
            ("ranks", self.spec.ranks.to_string()),
            ("hosts", declared("hosts", 1.0, "HOST_COUNT")),
            ("memory", declared("memory", GIB, "HOST_MEMORY_GB")),
            ("data", folder(self.spec.datasets.first().and_then(Dataset::root), "mlpstorage-data")),
            (
                "checkpoints",
                folder(self.spec.models.first().and_then(|model| model.root.as_deref()), "mlpstorage-checkpoints"),
            ),
            ("saves", epochs(Operation::Save)),
            ("loads", epochs(Operation::Load)),
            ("params", params.iter().map(|param| format!(" {param}")).collect()),
            ("each_param", params.iter().map(|param| format!(" --param {param}")).collect()),
        ];
        Value::record(
            "command",
            texts.into_iter().map(|(name, text)| (name.into(), Value::Text(text.into()))).collect(),
        )
    }
}
