//! `wlrun export --to mlpstorage`: the commands of the official run, from the rule book's `mlpstorage` formula.

use std::path::{Path, PathBuf};

use super::convert::EXPORT_SCHEMA;
use crate::analysis::rules::Judge;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::compiler::{Compiler, Error, Workload};
use crate::interop::{dlio, shell_word};
use crate::lang::expr::Value;
use crate::lang::spec::{self, INVALID, Io, Kind, Operation, Scheme, Target};
use crate::result::Conversion;

const GIB: f64 = (1 << 30) as f64;
/// The commands set these keys by flags, or from the location of the data.
const SET_BY_FLAGS: [&str; 6] = [
    "model.",
    "storage.",
    "dataset.data_folder",
    "checkpoint.checkpoint_folder",
    "checkpoint.mode",
    "checkpoint.num_checkpoints_",
];

impl Workload {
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
        // The commands are useful even if the run is invalid so far, for example because it has too few files.
        let division =
            &judgement.verdict.filter(|verdict| verdict != INVALID).or(judgement.placing).unwrap_or_default();
        let command = self.command(division, &spec::location(data)?)?;
        let lines = Judge::new(rules, &*self.program).formula("mlpstorage", &case, vec![("command".into(), command)]);
        let Value::List(lines) = lines.map_err(Error::all)? else { return Err(unofficial()) };
        let script: String = lines.iter().map(|line| line.to_prose().trim_end().to_owned() + "\n").collect();
        Ok(self.conversion(EXPORT_SCHEMA, &script, failed.into_iter().map(Diagnostic::warning).collect()))
    }

    /// Returns, as shell words, the keys in which the workload differs from its reference on the same accelerator.
    /// Direct I/O is not among them, since each edition asks for it in another way.
    fn params(&self) -> Result<Vec<String>, Error> {
        // DLIO does not run the KV cache.
        let runs_dlio = self.spec.phases().all(|phase| phase.cache_role().is_none());
        let Some(reference) = self.spec.rules.as_ref().and_then(|rules| rules.reference.as_ref()).filter(|_| runs_dlio)
        else {
            return Ok(Vec::new());
        };
        let direct = self.spec.phases().filter(|phase| phase.wanted.io == Io::Direct);
        let buffered: Vec<String> =
            direct.map(|phase| format!("{}=buffered", self.spec.path_of_field(phase, "io"))).collect();
        let exported = dlio::export(&self.with(&buffered)?.spec).map_err(Error::all)?;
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
    fn command(&self, division: &str, data: &Path) -> Result<Value, Error> {
        let cluster = self.spec.settings.children_of(Kind::Cluster).next();
        let declared = |field: &str, scale: f64, variable: &str| match cluster
            .and_then(|node| node.setting(field).value.as_ref())
        {
            // Rounding the memory up would make mlpstorage ask for more files than wlrun's rules did.
            Some(Value::Number(number)) => (number.to_f64() / scale).floor().max(1.0).to_string(),
            _ => format!("\"${{{variable}:?}}\""),
        };
        // DLIO needs folders of its own, beside wlrun's.
        let folder = |root: Option<&Path>, name: &str| spec::absolute(&root.unwrap_or(data).join(name));
        let data_folder = folder(self.spec.datasets.first().and_then(spec::Dataset::root), "mlpstorage-data");
        let checkpoints =
            folder(self.spec.models.first().and_then(|model| model.root.as_deref()), "mlpstorage-checkpoints");
        let has_datasets = self.spec.phases().any(|phase| matches!(phase.target, Target::Dataset(_)));
        let (bucket, data_folder) = match bucket_and_prefix(if has_datasets { &data_folder } else { &checkpoints })? {
            Some(_) if self.spec.phases().any(|phase| phase.cache_role().is_some()) => {
                let error =
                    Diagnostic::new(Code::NotExportable, "the official KV cache benchmark runs only on a file system");
                return Err(Error::one(error.help("mount the bucket, and give `--data` the mount")));
            }
            Some((bucket, prefix)) => (shell_word(&bucket), prefix),
            None => (String::new(), data_folder),
        };
        let accelerator = self.spec.accelerator.as_deref().map_or("\"${ACCELERATOR:?}\"".into(), shell_word);
        let epochs = |operation: Operation| {
            let phases = self.spec.phases().filter(|phase| phase.operation() == operation);
            phases.filter_map(|phase| phase.epochs).sum::<u64>().to_string()
        };
        // A store has no page cache to bypass.
        let is_direct = bucket.is_empty() && self.spec.phases().any(|phase| phase.wanted.io == Io::Direct);
        let params = self.params()?;
        let texts = [
            ("division", shell_word(division)),
            ("accelerator", accelerator),
            ("ranks", self.spec.ranks.to_string()),
            ("hosts", declared("hosts", 1.0, "HOST_COUNT")),
            ("memory", declared("memory", GIB, "HOST_MEMORY_GB")),
            ("bucket", bucket),
            ("data", shell_word(&data_folder.to_string_lossy())),
            ("checkpoints", shell_word(&checkpoints.to_string_lossy())),
            ("saves", epochs(Operation::Save)),
            ("loads", epochs(Operation::Load)),
            ("params", params.iter().map(|param| format!(" {param}")).collect()),
            ("each_param", params.iter().map(|param| format!(" --param {param}")).collect()),
        ];
        let members = texts.into_iter().map(|(name, text)| (name.into(), Value::Text(text.into())));
        Ok(Value::record("command", members.chain([("is_direct".into(), Value::Bool(is_direct))]).collect()))
    }
}

/// Splits a location on S3. It is `None` for a file system.
fn bucket_and_prefix(location: &Path) -> Result<Option<(String, PathBuf)>, Error> {
    match Scheme::of(location) {
        None => Ok(None),
        Some(Scheme::S3) => {
            let text = location.to_string_lossy();
            Ok(text.trim_start_matches("s3://").split_once('/').map(|(bucket, prefix)| (bucket.into(), prefix.into())))
        }
        Some(scheme) => {
            let error =
                Diagnostic::new(Code::NotExportable, format!("mlpstorage does not run on `{scheme}://` storage"));
            Err(Error::one(error.help("use a file system or S3")))
        }
    }
}
