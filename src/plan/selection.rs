//! Works out which phases run when `--phase` names some.

use std::collections::HashSet;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{BoundPhase, BoundWorkload, Phase, PhaseTree};

/// The phases that run, with one list of trees for each job.
pub struct ChosenPhases {
    pub jobs: Vec<Vec<PhaseTree<BoundPhase>>>,
}

impl ChosenPhases {
    /// A chosen phase runs with its nested phases. A nested phase or a member that is chosen without the rest runs
    /// once, by itself.
    pub fn new(workload: &BoundWorkload, names: &[String]) -> Result<Self, Diagnostic> {
        Self::check_names(workload, names)?;
        let mut jobs = Vec::new();
        for job in workload.parts() {
            if job.phase_trees.is_empty() {
                return Err(Diagnostic::new(
                    Code::MissingField,
                    format!("workload `{}` has no phase to run", job.name),
                )
                .at(&job.settings.span, "only datasets")
                .help("generate them with `wlrun gen`, or add one: `phase scan { read = data }`"));
            }
            let mut trees = Vec::new();
            for tree in &job.phase_trees {
                if tree.members.iter().all(|member| is_chosen(member, names)) {
                    trees.push(tree.clone());
                } else {
                    let chosen = tree.iter().filter(|phase| is_chosen(phase, names));
                    trees.extend(chosen.map(|phase| PhaseTree::single(phase.alone())));
                }
            }
            jobs.push(trees);
        }
        Ok(Self { jobs })
    }

    /// Fails if one of `names` is not the name of a phase.
    pub fn check_names(workload: &BoundWorkload, names: &[String]) -> Result<(), Diagnostic> {
        let mut seen = HashSet::new();
        let all = workload.parts().iter().flat_map(BoundWorkload::phases).flat_map(|phase| names_of(phase));
        let known: Vec<&str> = all.filter(|name| seen.insert(*name)).collect();
        let Some(name) = names.iter().find(|name| !seen.contains(name.as_str())) else { return Ok(()) };
        let message = format!("workload `{}` has no phase `{name}`", workload.name);
        Err(Diagnostic::new(Code::Usage, message).choices(name, known))
    }

    pub fn of_job(&self, job: usize) -> impl Iterator<Item = &BoundPhase> {
        self.jobs[job].iter().flat_map(PhaseTree::iter)
    }

    pub fn count(&self) -> usize {
        self.jobs.iter().flatten().flat_map(PhaseTree::iter).count()
    }
}

/// Whether `names` chooses a phase. An empty list chooses all phases.
pub fn is_chosen(phase: &Phase, names: &[String]) -> bool {
    names.is_empty() || names_of(phase).any(|candidate| names.iter().any(|name| name == candidate))
}

/// The name of a `mix` or an `each` stands for its members.
fn names_of(phase: &Phase) -> impl Iterator<Item = &str> {
    phase.group.iter().map(|(group, _)| group.name.as_str()).chain([phase.name.as_str()])
}
