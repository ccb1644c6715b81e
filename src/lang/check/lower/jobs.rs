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
            let (message, help) = (
                format!("`{name}` does not apply beside `jobs`"),
                format!("each job has its own, as in `--set {job}.{name}=...`"),
            );
            fields.reject(Code::Inapplicable, name, message, help);
        }
    }
    let Value::List(named) = fields.value("jobs")? else { return None };
    let is_distinct =
        (0..node.jobs.len()).all(|nth| node.jobs[..nth].iter().all(|job| job.name != node.jobs[nth].name));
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
    for (nth, job) in jobs.iter().enumerate() {
        errors.extend(jobs[..nth].iter().find_map(|other| clash(other, job)));
    }
    Some(jobs)
}

/// Each folder that a job has a block in, with the dataset if it is one, and whether the job changes it.
fn folders(job: &Workload) -> Vec<(PathBuf, Option<&Dataset>, &Node, bool)> {
    let changes = |target| job.phases.iter().any(|phase| phase.target == target && phase.verb.changes_data());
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

/// Jobs share a folder only to read the same data.
fn clash(first: &Workload, second: &Workload) -> Option<Diagnostic> {
    let (own, theirs) = (folders(first), folders(second));
    let spec = |dataset: Option<&Dataset>| dataset?.generated().map(|own| (own.files, own.content.at_rest()));
    own.iter().flat_map(|own| theirs.iter().map(move |theirs| (own, theirs))).find_map(|(own, theirs)| {
        let problem = match own.0.starts_with(&theirs.0) || theirs.0.starts_with(&own.0) {
            false => return None,
            true if own.3 || theirs.3 => "one changes what the other uses",
            true if own.0 != theirs.0 || spec(own.1) != spec(theirs.1) => "they describe its data differently",
            true => return None,
        };
        let message = format!("jobs `{}` and `{}` share {}, and {problem}", first.name, second.name, own.0.display());
        let error =
            Diagnostic::new(Code::BadPath, message).at(theirs.2.place_of("path"), format!("in `{}`", second.name));
        Some(error.help("give each its own `path`; to read part of a shared dataset, use `take` or `partitions`"))
    })
}
