//! Converts a `service` block, and checks the phase that it serves.

use std::sync::Arc;

use super::Fields;
use super::phase::Context;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human::counted;
use crate::base::units::{Bytes, Nanos};
use crate::lang::expr::{Shard, Stage, Value};
use crate::lang::spec::{Autoscaling, Deliver, Kind, Node, Open, Order, Service, Target};

const DEFAULT_SCALING_INTERVAL: Nanos = Nanos(1_000_000_000);
/// The threads of all workers together. Products with it then stay far inside 64 bits.
const MAX_THREADS: u64 = 1 << 28;

/// The `service` block that a phase's `served_by` names.
fn named_by<'a>(phase: &Node, workload: &'a Node) -> Option<&'a Node> {
    let Some(Value::Block(named)) = &phase.setting("served_by").value else { return None };
    workload.children_of(Kind::Service).find(|node| node.name == *named.name)
}

/// The processes that a workload's services take from the processes that were started.
pub fn serving_hosts(workload: &Node) -> u64 {
    let workers = |phase: &Node| Fields { node: named_by(phase, workload)?, errors: &mut Vec::new() }.count("workers");
    let of_jobs: u64 = workload.jobs.iter().map(serving_hosts).sum();
    of_jobs + workload.children_of(Kind::Phase).filter_map(workers).max().unwrap_or(0)
}

/// Returns the phase's service, and the threads of each of its workers.
pub fn lower(
    phase: &mut Fields,
    is_nested: bool,
    (target, stages): (Target, &[(Stage, Span)]),
    context: &Context,
) -> Option<(Arc<Service>, u64)> {
    let node = named_by(phase.node, context.workload)?;
    if is_nested {
        phase.forbid(&["served_by"], "to a nested phase");
    }
    check_phase(phase, node, target, context);
    check_stages(stages, phase.errors);

    let mut fields = Fields { node, errors: phase.errors };
    let workers = fields.count("workers")?;
    let threads = fields.count("threads")?;
    if workers * threads > MAX_THREADS {
        let message = format!("a service has at most {} in all", counted(MAX_THREADS, "thread"));
        fields.reject(Code::Limit, "threads", message, "lower `workers` or `threads`");
    }
    for name in ["stragglers", "min_workers"] {
        if let Some(count) = fields.count(name).filter(|count| *count > workers) {
            let message = format!("`{name}` is {count}, but the service has only {}", counted(workers, "worker"));
            fields.reject(Code::OutOfRange, name, message, "lower it, or raise `workers`");
        }
    }
    if !fields.is_set("stragglers") {
        fields.forbid(&["slowdown"], "without `stragglers`");
    }
    if !fields.is_set("min_workers") {
        fields.forbid(&["scale_every", "startup"], "without `min_workers`, which turns the autoscaler on");
    } else if phase.node.setting("compute").is_default {
        fields.forbid(&["min_workers"], "to a phase without `compute` time, whose demand has no limit");
    }
    let rate = |name| fields.number(name).map(|rate| rate.to_f64());
    let service = Service {
        name: node.name.clone(),
        workers,
        ranks: context.ranks?,
        buffer: fields.count("buffer")?,
        decoded_size: fields.count("decoded_size").map(Bytes),
        sent_size: fields.count("sent_size").map(Bytes),
        stragglers: fields.count("stragglers")?,
        slowdown: rate("slowdown")?,
        autoscaling: fields.count("min_workers").map(|min_workers| Autoscaling {
            min_workers,
            interval: fields.time("scale_every").unwrap_or(DEFAULT_SCALING_INTERVAL).max(Nanos::MILLISECOND),
            startup: fields.time("startup").unwrap_or_default(),
        }),
        sample_time: fields.time("sample_time").unwrap_or_default(),
        cores: fields.count("cores"),
        network: rate("network"),
        receive_rate: rate("receive_rate"),
    };
    Some((Arc::new(service), threads))
}

/// Refuses the fields that need a rank to read for itself.
fn check_phase(fields: &mut Fields, service: &Node, target: Target, context: &Context) {
    fields.forbid(&["workers"], &format!("beside `served_by`, where `{}` do the reading", service.path_of("threads")));
    fields.forbid(&["rate", "shift"], "beside `served_by`");
    if fields.word::<Order>("order").is_some_and(|order| order != Order::Ready) {
        fields.forbid(&["order"], "beside `served_by`, since a service sends samples as they become ready");
    }
    if fields.word("open") == Some(Open::AtStart) {
        fields.forbid(&["open"], "beside `served_by`, since a worker does not know which splits it will get");
    }
    if matches!(fields.word("deliver"), Some(Deliver::Cuda | Deliver::Gds)) {
        fields.forbid(&["deliver"], "beside `served_by`, since a service's workers have no GPUs");
    }
    if let Target::Dataset(index) = target
        && context.placements[index].is_per_host
    {
        fields.forbid(&["served_by"], "to storage with `scope = host`, since any worker may get any split");
    }
}

fn check_stages(stages: &[(Stage, Span)], errors: &mut Vec<Diagnostic>) {
    for (stage, span) in stages {
        if matches!(stage, Stage::Buffer(_) | Stage::Shard(Shard::Slices)) {
            let error = Diagnostic::new(Code::Inapplicable, format!("`{stage}` does not apply beside `served_by`"));
            errors.push(error.at(span, "this stage").help("remove this stage"));
        }
    }
}
