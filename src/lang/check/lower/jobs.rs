//! A workload that runs others at the same time.

use std::path::PathBuf;

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Value;
use crate::lang::spec::{Dataset, Decode, Kind, Node, Phase, Target, Verb, Workload};

pub fn lower(node: &Node, hosts: u64, errors: &mut Vec<Diagnostic>) -> Option<Vec<Workload>> {
    let mut fields = Fields { node, errors };
    for name in ["ranks", "accelerator", "cluster", "seed", "rules", "default_data", "caveat"] {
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
    let kinds = [Kind::Phase, Kind::Dataset, Kind::Model, Kind::Service];
    if let Some(phase) = kinds.into_iter().find_map(|kind| node.children_of(kind).next()) {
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

/// A job's use of the directory of a generated dataset or of a model.
struct FolderUse<'a> {
    path: PathBuf,
    /// This is `None` for a model.
    dataset: Option<&'a Dataset>,
    node: &'a Node,
    changes: bool,
    /// Whether the job's use is sound while another job overwrites the files.
    tolerates_writes: bool,
}

fn folders(job: &Workload) -> Vec<FolderUse<'_>> {
    let changes = |target| job.users(target).any(|phase| phase.target == target && phase.verb.changes_data());
    let is_tolerant = |phase: &Phase| {
        !matches!(phase.verb, Verb::Delete | Verb::Rename | Verb::Mkdir)
            && phase.decode == Decode::None
            && phase.source.is_none()
            && phase.tier.is_none()
    };
    let tolerates_writes = |dataset: &Dataset, index| {
        dataset.generated().is_some_and(|generated| {
            generated.is_prefilled && generated.content.format.is_unframed() && generated.content.is_plain()
        }) && job.users(Target::Dataset(index)).all(is_tolerant)
    };
    let datasets = job.datasets.iter().zip(job.settings.children_of(Kind::Dataset)).enumerate();
    let datasets =
        datasets.filter(|(_, (dataset, _))| dataset.generated().is_some()).map(|(index, (dataset, node))| FolderUse {
            path: dataset.folder("".as_ref()),
            dataset: Some(dataset),
            node,
            changes: changes(Target::Dataset(index)),
            tolerates_writes: tolerates_writes(dataset, index),
        });
    let models = job.models.iter().zip(job.settings.children_of(Kind::Model)).enumerate();
    let models = models.map(|(index, (model, node))| FolderUse {
        path: model.folder("".as_ref()),
        dataset: None,
        node,
        changes: changes(Target::Model(index)),
        tolerates_writes: false,
    });
    datasets.chain(models).collect()
}

/// Returns an error if two jobs share a directory, unless both read the same data or both tolerate writes to it.
fn clash(first: &Workload, second: &Workload) -> Option<Diagnostic> {
    let ours = folders(first);
    let theirs = folders(second);
    let spec = |dataset: Option<&Dataset>| {
        dataset?.generated().map(|generated| (generated.files, generated.content.at_rest()))
    };
    ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| (ours, theirs))).find_map(|(ours, theirs)| {
        let are_tolerant = ours.tolerates_writes && theirs.tolerates_writes;
        let problem = match ours.path.starts_with(&theirs.path) || theirs.path.starts_with(&ours.path) {
            false => return None,
            true if (ours.changes || theirs.changes) && !are_tolerant => "one changes what the other uses",
            true if ours.path != theirs.path || spec(ours.dataset) != spec(theirs.dataset) => {
                "they describe its data differently"
            }
            true => return None,
        };
        let message =
            format!("jobs `{}` and `{}` share {}, and {problem}", first.name, second.name, ours.path.display());
        let error =
            Diagnostic::new(Code::BadPath, message).at(theirs.node.place_of("path"), format!("in `{}`", second.name));
        Some(error.help("give each its own `path`; to read part of a shared dataset, use `take` or `partitions`"))
    })
}
