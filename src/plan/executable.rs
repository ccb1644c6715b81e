//! The plan in the form that runs. Real runs and simulations both start from these types.

use super::schedule::Schedule;
use super::selection::ChosenPhases;
use super::summary::{PhasePlan, Plan};
use crate::format::Files;
use crate::lang::spec::{BoundPhase, BoundWorkload, PhaseTree};

/// One job, or a whole workload without jobs.
pub struct PlannedJob<'a> {
    pub spec: &'a BoundWorkload,
    /// The files of each dataset.
    pub files: &'a [Option<Files>],
    /// What `wlrun plan` prints for the job.
    pub summary: &'a Plan,
    /// The phases that run.
    pub trees: Vec<PhaseTree<PlannedPhase<'a>>>,
}

pub struct PlannedPhase<'a> {
    pub schedule: Schedule,
    /// What `wlrun plan` prints for the phase.
    pub summary: &'a PhasePlan,
}

impl<'a> PlannedJob<'a> {
    /// `plan` must be the plan of `workload` and `files`, and the files of all datasets must be known.
    pub fn all(
        workload: &'a BoundWorkload,
        files: &'a [Option<Files>],
        plan: &'a Plan,
        chosen: &ChosenPhases,
    ) -> Vec<Self> {
        let mut jobs = Vec::new();
        for (((spec, files), summary), trees) in workload.with_parts(files).zip(plan.parts()).zip(&chosen.jobs) {
            let summaries = summary.phases_by_name();
            let planned = |phase: &BoundPhase| PlannedPhase {
                schedule: Schedule::first(spec, phase, files).expect("the files of all datasets are known"),
                summary: summaries[phase.name.as_str()],
            };
            jobs.push(Self {
                spec,
                files,
                summary,
                trees: trees.iter().map(|tree| tree.as_ref().map(planned)).collect(),
            });
        }
        jobs
    }

    pub fn phases(&self) -> impl Iterator<Item = &PlannedPhase<'a>> + Clone {
        self.trees.iter().flat_map(PhaseTree::iter)
    }
}

impl PlannedPhase<'_> {
    pub fn phase(&self) -> &BoundPhase {
        &self.schedule.phase
    }
}
