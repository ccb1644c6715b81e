//! Built-in advice about what is allowed but seldom intended. Each lint has a file, and no lint changes a verdict.

mod demand_above_network;
mod dropped_samples;
mod fits_in_memory;
mod idle_shift;
mod no_shard;
mod shuffle_window;
mod tiny_files;
mod unreachable_depth;
mod unused;

use std::collections::HashMap;

use crate::base::diagnostic::{Diagnostic, Severity, Span};
use crate::lang::expr::Value;
use crate::lang::spec::{BoundPhase, BoundWorkload, Kind, Node};
use crate::plan::{self, DatasetPlan, PhasePlan, Plan};

pub struct Context<'a> {
    pub workload: &'a BoundWorkload,
    pub plan: Option<&'a Plan>,
    /// The declarations that nothing names, each with its kind.
    pub unnamed: &'a [(&'a str, Span)],
    /// The memory of the host that runs the lint, in bytes.
    pub host_memory: u64,
}

/// A phase, with its settings, its plan and its dataset.
struct Subject<'a> {
    spec: &'a BoundPhase,
    node: &'a Node,
    plan: Option<&'a PhasePlan>,
    dataset: Option<(&'a Node, &'a DatasetPlan)>,
}

pub fn advise(context: &Context) -> Vec<Diagnostic> {
    let workload = context.workload;
    let mut found = unused::check(context);
    for (position, job) in workload.jobs.iter().enumerate() {
        found.extend(advise(&Context {
            workload: job,
            plan: context.plan.map(|plan| &plan.jobs[position]),
            unnamed: &[],
            ..*context
        }));
    }
    let dataset_nodes: Vec<&Node> = workload.settings.children_of(Kind::Dataset).collect();
    let dataset_plans: HashMap<&str, &DatasetPlan> =
        context.plan.iter().flat_map(|plan| &plan.datasets).map(|planned| (planned.name.as_str(), planned)).collect();
    let phase_plans = context.plan.map(Plan::phases_by_name).unwrap_or_default();
    for spec in workload.phases() {
        let node = workload.phase_node(&spec.name);
        let dataset = spec.source.or(spec.dataset()).and_then(|index| {
            let node = *dataset_nodes.get(index)?;
            Some((node, *dataset_plans.get(node.name.as_str())?))
        });
        let phase = Subject { spec, node, plan: phase_plans.get(spec.name.as_str()).copied(), dataset };
        let lints = [
            no_shard::check,
            fits_in_memory::check,
            idle_shift::check,
            tiny_files::check,
            dropped_samples::check,
            unreachable_depth::check,
            shuffle_window::check,
            demand_above_network::check,
        ];
        found.extend(lints.iter().filter_map(|lint| lint(context, &phase)));
        if let Some((group, 0)) = &spec.group {
            let outer = Subject { plan: phase_plans.get(group.name.as_str()).copied(), ..phase };
            found.extend(demand_above_network::check(context, &outer));
            // A `mix` leaves the rest of its longer members unread on purpose.
            if !group.turn_schedule.is_mix() {
                found.extend(dropped_samples::check(context, &outer));
            }
        }
    }
    found.extend(plan::unwritten_reads(workload));
    found.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    crate::base::diagnostic::tidy(&mut found);
    found
}

impl Context<'_> {
    /// A field of the cluster in base units, and where it was set.
    fn cluster(&self, field: &str) -> Option<(f64, &Span)> {
        let cluster = self.workload.settings.named_child(Kind::Cluster)?;
        let Some(Value::Number(number)) = &cluster.setting(field).value else { return None };
        Some((number.to_f64(), cluster.place_of(field)))
    }

    fn hosts(&self) -> f64 {
        self.cluster("hosts").map_or(1.0, |(hosts, _)| hosts)
    }
}
