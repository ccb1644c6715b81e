//! A workload that runs others at the same time.

use std::path::PathBuf;

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, Kind, Node, Target, Workload};

pub fn lower(node: &Node, hosts: u64, errors: &mut Vec<Diagnostic>) -> Option<Vec<Workload>> {
    let mut fields = Fields { node, errors };
    for name in ["ranks", "accelerator", "cluster", "seed", "rules"] {
        if fields.is_set(name) {
            let job = node.jobs.first().map_or("JOB", |job| &job.name);
            let message = format!("`{name}` does not apply beside `jobs`");
            let help = format!("each job has its own, as in `--set {job}.{name}=...`");
            fields.reject(Code::Inapplicable, name, message, help);
        }
    }
    let Value::List(named) = fields.value("jobs")? else { return None };
    let is_distinct =
        (0..node.jobs.len()).all(|index| node.jobs[..index].iter().all(|job| job.name != node.jobs[index].name));
    let problem = match named.len() {
        0 => Some(("`jobs` names no workload", "for example: `jobs = [first, second]`")),
        count if count != node.jobs.len() => Some(("a job cannot have `jobs` itself", "name its jobs here instead")),
        _ => (!is_distinct)
            .then_some(("two jobs have the same name", "to run one twice, derive it: `workload again extends ...`")),
    };
    if let Some((message, help)) = problem {
        fields.reject(Code::OutOfRange, "jobs", message.into(), help);
        return None;
    }
    if let Some(phase) =
        node.children_of(Kind::Phase).chain(node.children_of(Kind::Dataset)).chain(node.children_of(Kind::Model)).next()
    {
        let error = Diagnostic::new(Code::Inapplicable, format!("a {} does not apply beside `jobs`", phase.kind));
        errors.push(error.at(&phase.span, "declared here").help("put it in a job"));
    }
    let job = |node: &Node| {
        let job = super::workload(node.clone(), Vec::new(), Vec::new(), None, hosts, errors)?;
        Some(Workload { is_job: true, ..job })
    };
    let jobs: Vec<Workload> = node.jobs.iter().map(job).collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
    for (index, job) in jobs.iter().enumerate() {
        errors.extend(jobs[..index].iter().find_map(|other| clash(other, job)));
    }
    Some(jobs)
}

/// The directory of each generated dataset and model of a job. Each comes with its dataset (`None` for a model), its
/// settings, and whether the job changes it.
fn folders(job: &Workload) -> Vec<(PathBuf, Option<&Dataset>, &Node, bool)> {
    let changes = |target| job.users(target).any(|phase| phase.target == target && phase.verb.changes_data());
    let datasets = job.datasets.iter().zip(job.settings.children_of(Kind::Dataset)).enumerate();
    let datasets =
        datasets.filter(|(_, (dataset, _))| dataset.generated().is_some()).map(|(index, (dataset, node))| {
            (dataset.folder("".as_ref()), Some(dataset), node, changes(Target::Dataset(index)))
        });
    let models = job.models.iter().zip(job.settings.children_of(Kind::Model)).enumerate();
    datasets
        .chain(
            models.map(|(index, (model, node))| (model.folder("".as_ref()), None, node, changes(Target::Model(index)))),
        )
        .collect()
}

/// Returns an error if two jobs share a directory for any purpose other than reading the same data.
fn clash(first: &Workload, second: &Workload) -> Option<Diagnostic> {
    let ours = folders(first);
    let theirs = folders(second);
    let spec = |dataset: Option<&Dataset>| {
        dataset?.generated().map(|generated| (generated.files, generated.content.at_rest()))
    };
    ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs))).find_map(|(ours, theirs)| {
        let problem = match ours.0.starts_with(&theirs.0) || theirs.0.starts_with(&ours.0) {
            false => return None,
            true if ours.3 || theirs.3 => "one changes what the other uses",
            true if ours.0 != theirs.0 || spec(ours.1) != spec(theirs.1) => "they describe its data differently",
            true => return None,
        };
        let message = format!("jobs `{}` and `{}` share {}, and {problem}", first.name, second.name, ours.0.display());
        let error =
            Diagnostic::new(Code::BadPath, message).at(theirs.2.place_of("path"), format!("in `{}`", second.name));
        Some(error.help("give each its own `path`; to read part of a shared dataset, use `take` or `partitions`"))
    })
}
