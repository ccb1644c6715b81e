//! `wlrun export`: a workload as DLIO's config, as fio's job file, or as the commands of the official benchmark.

use std::path::Path;

use crate::analysis::rules::Judge;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::compiler::Error;
use crate::compiler::{Compiler, Workload};
use crate::interop::dlio::{self, Exported};
use crate::interop::{fio, shell_word};
use crate::lang::expr::Value;
use crate::lang::spec::INVALID;
use crate::lang::spec::{Dataset, Kind};

const GIB: f64 = (1 << 30) as f64;
/// The wrappers set these from flags of their own.
const SET_BY_FLAGS: [&str; 5] =
    ["model.", "dataset.data_folder", "checkpoint.checkpoint_folder", "checkpoint.mode", "checkpoint.num_checkpoints_"];

impl Workload {
    pub(crate) fn to_dlio(&self) -> Result<String, Error> {
        Ok(dlio::export(&self.spec).map_err(Error::all)?.to_yaml(&self.spec))
    }

    /// A job file, and what it leaves out.
    pub(crate) fn to_fio(&self, data: &Path) -> Result<(String, Vec<Diagnostic>), Error> {
        self.partial_plan()?;
        fio::export(&self.spec, &crate::plan::generated_files(&self.spec), data).map_err(Error::all)
    }

    /// A shell script, and what the rules have to say of the run that it makes.
    pub(crate) fn to_mlpstorage(&self, data: &Path) -> Result<(String, Vec<Diagnostic>), Error> {
        let unofficial = || {
            let message = format!("`{}` has no rules that give the commands of an official run", self.spec.name);
            let help = "start from a workload of `std/mlperf/`, or add `--rules std/mlperf/v3.0/rules`";
            Error::one(Diagnostic::new(Code::NotExportable, message).help(help))
        };
        let (rules, case) = (self.spec.rules.as_ref().ok_or_else(unofficial)?, self.case(None, (None, None)));
        let judgement = self.judge(&case);
        let (failed, others): (Vec<_>, Vec<_>) =
            judgement.findings.into_iter().partition(|found| found.code == Code::RuleFailed);
        let forbidden: Vec<_> = others.into_iter().filter(|found| found.severity == Severity::Error).collect();
        if !forbidden.is_empty() {
            return Err(Error::all(
                forbidden.into_iter().map(|found| Diagnostic { code: Code::NotExportable, ..found }).collect(),
            ));
        }
        let own = dlio::export(&self.spec).map_err(Error::all)?;
        // The commands are still of use to a run that is invalid so far, say for want of files.
        let division =
            &judgement.verdict.filter(|verdict| verdict != INVALID).or(judgement.placing).unwrap_or_default();
        let command = self.command(&self.params(&own)?, division, data);
        let lines = Judge::new(rules, &*self.program).formula("mlpstorage", &case, vec![("command".into(), command)]);
        let Value::List(lines) = lines.map_err(Error::all)? else { return Err(unofficial()) };
        let script = lines.iter().map(|line| line.to_prose().trim_end().to_owned() + "\n").collect();
        Ok((script, failed.into_iter().map(Diagnostic::warning).collect()))
    }

    /// The keys in which it differs from its reference on the same accelerator, as words for a shell.
    fn params(&self, own: &Exported) -> Result<Vec<String>, Error> {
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
        // The official config has the schedule of the checkpoints that it leaves off.
        let params = own.entries.iter().filter(differs).filter(|(key, _)| saves || !key.starts_with("checkpoint."));
        let params = params.filter(|(key, _)| key != "reader.sample_shuffle");
        Ok(params.map(|(key, value)| shell_word(&format!("{key}={value}"))).collect())
    }

    /// What the rules' `mlpstorage` reads. Each text is ready for a shell; what is not declared is left to a variable.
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
        let epochs = |verb: &str| {
            let phases = self.spec.phases.iter().filter(|phase| phase.verb_word() == verb);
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
            ("saves", epochs("save")),
            ("loads", epochs("load")),
            ("params", params.iter().map(|param| format!(" {param}")).collect()),
            ("each_param", params.iter().map(|param| format!(" --param {param}")).collect()),
        ];
        Value::record(
            "command",
            texts.into_iter().map(|(name, text)| (name.into(), Value::Text(text.into()))).collect(),
        )
    }
}
