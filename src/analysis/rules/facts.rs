//! Workloads, plans and runs as the values that rules read. `docs/rules.md` lists them.

use std::sync::Arc;

use crate::lang::expr::{BlockRef, Dimension, Quantity, Record, Value};
use crate::lang::spec::{BoundWorkload, Facts, Kind, Node, Rulebook, Setting, Type, Word, fields};
use crate::plan::{ModelPlan, PhasePlan, Plan};
use crate::result::{Figures, Latency, Run};

pub const NEEDS_PLAN: &str = "the plan";
const NEEDS_RUN: &str = "a run";
const NEEDS_SERIES: &str = "a series of runs";

/// The workload, plan and runs that the rules judge.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub workload: &'a BoundWorkload,
    pub plan: Option<&'a Plan>,
    /// The number of hosts and their total memory, which are used if no `cluster` is declared.
    pub hosts: (Option<u64>, Option<f64>),
    /// The keys that Hydra overrides gave a DLIO config, where that is known.
    pub dlio_overrides: Option<&'a [String]>,
    /// The settings of the DLIO config, each as `key=value`.
    pub dlio_settings: Option<&'a [String]>,
    /// The indices of the runs that ran exactly this workload. `None` means all runs.
    pub wlrun_runs: Option<&'a [usize]>,
    /// Each run with the record of its workload, in the order in which they ran.
    pub runs: &'a [(Run, Value)],
    /// Whether `runs` is a complete series, so that no more runs will follow.
    pub is_series: bool,
}

type Members = Vec<(String, Value)>;
/// The path of a field, and the value to use if the workload leaves that field open.
type Resolved = (String, Value);

fn measured(value: Option<f64>, dimension: Dimension, needs: &str) -> Value {
    value.and_then(|value| Quantity::measured(value, dimension)).map_or_else(|| Value::unknown(needs), Value::Number)
}

fn exact(value: impl Into<u128>, dimension: Dimension) -> Value {
    Value::Number(Quantity::new(value.into() as i128, dimension))
}

fn members<const N: usize>(pairs: [(&str, Value); N]) -> Members {
    pairs.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Builds the record of a workload, including the values that come from its plan and its hosts.
pub fn record_of(workload: &BoundWorkload, plan: Option<&Plan>, (hosts, memory): (Option<u64>, Option<f64>)) -> Value {
    let mut resolved: Vec<Resolved> = Vec::new();
    for model in workload.models.iter().map(ModelPlan::new) {
        let mut add = |name, value| resolved.push((format!("{}.{name}", model.name), value));
        add("data_parallel", Value::count(model.data_parallel));
        add("bytes", exact(model.bytes, Dimension::SIZE));
    }
    for dataset in plan.iter().flat_map(|plan| &plan.datasets).filter(|dataset| dataset.existing) {
        let mut add = |name, value| resolved.push((format!("{}.{name}", dataset.name), value));
        add("files", Value::count(dataset.files));
        add("samples", Value::count(dataset.samples));
        add("bytes", exact(dataset.bytes, Dimension::SIZE));
    }
    let each = memory.zip(hosts).map(|(memory, hosts)| (memory / hosts.max(1) as f64).floor());
    resolved.extend(hosts.map(|hosts| ("cluster.hosts".into(), Value::count(hosts))));
    resolved.extend(each.map(|each| ("cluster.memory".into(), exact(each as u64, Dimension::SIZE))));
    node_record(&workload.settings, &resolved)
}

pub fn node_record(node: &Node, resolved: &[Resolved]) -> Value {
    record_within(node, node, resolved)
}

fn fallback(path: &str, resolved: &[Resolved]) -> Option<Value> {
    resolved.iter().find(|(other_path, _)| other_path == path).map(|(_, value)| value.clone())
}

fn record_within(workload: &Node, node: &Node, resolved: &[Resolved]) -> Value {
    let inner = node.children.iter().filter(|child| !child.kind.is_named_by_field());
    // An inner block comes first, since an unset field may have its name.
    let mut all: Members = inner.map(|child| (child.name.clone(), record_within(workload, child, resolved))).collect();
    let settings = node.settings.iter();
    all.extend(settings.map(|setting| (setting.field.name.into(), field_value(workload, node, setting, resolved))));
    let of_model = (node.kind == Kind::Model).then_some(("bytes", None));
    for (name, value) in node.readable.iter().cloned().chain(of_model) {
        let value = value.or_else(|| fallback(&node.path_of(name), resolved));
        all.push((name.into(), value.unwrap_or_else(|| Value::unknown("a scan of the existing files"))));
    }
    let block =
        BlockRef { handle: 0, kind: node.kind.word(), name: node.name.as_str().into(), identity: node.span.clone() };
    Value::Record(Arc::new(Record { name: block.name.clone(), block: Some(block), members: all }))
}

fn field_value(workload: &Node, node: &Node, setting: &Setting, resolved: &[Resolved]) -> Value {
    let name = setting.field.name;
    let path = node.path_of(name);
    let undeclared = |path: &str| fallback(path, resolved).unwrap_or_else(|| Value::unknown(&format!("`{path}`")));
    let is_existing = node.kind == Kind::Dataset && !node.setting("existing").is_default;
    match (&setting.value, setting.field.ty) {
        (Some(Value::Block(block)), Type::Block(kind)) if kind != Kind::Rules => {
            let mut candidates = node.children_of(kind).chain(workload.children_of(kind));
            let named = candidates.find(|child| *child.name == *block.name);
            named.map_or(Value::Block(block.clone()), |child| record_within(workload, child, resolved))
        }
        (_, Type::Block(kind @ (Kind::Cluster | Kind::Accelerator))) => {
            let names = fields::of(kind).map(|field| field.name).chain(["name"]);
            let blank = Value::record(
                name,
                names.map(|member| (member.into(), undeclared(&format!("{path}.{member}")))).collect(),
            );
            if kind == Kind::Cluster { blank } else { blank.once_known("`accelerator`") }
        }
        _ if setting.is_default && matches!(node.kind, Kind::Cluster | Kind::Accelerator) => undeclared(&path),
        _ if setting.is_default && is_existing && matches!(name, "files" | "samples_per_file" | "sample_size") => {
            undeclared(&path)
        }
        (Some(Value::None), _) => fallback(&path, resolved).unwrap_or(Value::None),
        (value, _) => value.clone().unwrap_or_else(|| undeclared(&path)),
    }
}

fn figures(phase: Option<&Figures>) -> Members {
    let number = |name: &str, value: fn(&Figures) -> Option<f64>, dimension| {
        (name.to_string(), measured(phase.and_then(value), dimension, &format!("the result's `{name}`")))
    };
    let mut all = vec![
        number("au", |phase| phase.au, Dimension::PLAIN),
        number("goodput", |phase| phase.goodput, Dimension::PLAIN),
        number("requests_per_second", |phase| phase.requests_per_second, Dimension::FREQUENCY),
        number("errors", |phase| phase.errors.map(|errors| errors as f64), Dimension::PLAIN),
        number("longest_stall_seconds", |phase| phase.longest_stall_seconds, Dimension::TIME),
        ("latency".into(), latency(phase.and_then(|phase| phase.latency.as_ref()))),
        number("samples_per_second", |phase| phase.samples_per_second, Dimension::FREQUENCY),
        number("steady_samples_per_second", |phase| phase.steady_samples_per_second, Dimension::FREQUENCY),
        number("bytes_per_second", |phase| phase.bytes_per_second, Dimension::BANDWIDTH),
        number("seconds_per_epoch", |phase| phase.seconds_per_epoch, Dimension::TIME),
        number("epochs", |phase| phase.epochs.map(|epochs| epochs as f64), Dimension::PLAIN),
        number(
            "read_bytes_per_second",
            |phase| Some(phase.object_cache.as_ref()?.read_bytes_per_second),
            Dimension::BANDWIDTH,
        ),
        number(
            "write_bytes_per_second",
            |phase| Some(phase.object_cache.as_ref()?.write_bytes_per_second),
            Dimension::BANDWIDTH,
        ),
        // MLPerf scores a latency that no operation had as 0.
        number("read_p95", |phase| Some(phase.object_cache.as_ref()?.read_p95.unwrap_or(0.0)), Dimension::TIME),
        number("sync_p95", |phase| Some(phase.object_cache.as_ref()?.sync_p95.unwrap_or(0.0)), Dimension::TIME),
        number(
            "turns_per_storage_second",
            |phase| Some(phase.object_cache.as_ref()?.turns_per_storage_second),
            Dimension::FREQUENCY,
        ),
        ("cache_cleared".into(), flag(phase.and_then(|phase| phase.cache_cleared), "proof that caches were cleared")),
    ];
    for (_, share) in &mut all[..2] {
        if let Value::Number(share) = share {
            share.is_percent = true;
        }
    }
    all
}

fn latency(latency: Option<&Latency>) -> Value {
    let time = |value: fn(&Latency) -> f64| measured(latency.map(value), Dimension::TIME, "the result's `latency`");
    let times = members([
        ("mean", time(|latency| latency.mean)),
        ("p50", time(|latency| latency.p50)),
        ("p90", time(|latency| latency.p90)),
        ("p99", time(|latency| latency.p99)),
        ("p999", time(|latency| latency.p999)),
        ("max", time(|latency| latency.max)),
    ]);
    Value::record("latency", times)
}

/// The member `warnings`, which lists their codes.
fn warnings(codes: Option<&[String]>) -> (String, Value) {
    let list = codes.map(|codes| Value::List(codes.iter().map(|code| Value::Text(code.as_str().into())).collect()));
    ("warnings".into(), list.unwrap_or_else(|| Value::unknown("the result's `warnings`")))
}

fn flag(value: Option<bool>, needs: &str) -> Value {
    value.map_or_else(|| Value::unknown(needs), Value::Bool)
}

fn planned(plan: Option<&PhasePlan>) -> Value {
    let values = plan.cloned().unwrap_or_default();
    let record = Value::record(
        "plan",
        members([
            ("epochs", values.epochs.map_or(Value::Word("unlimited"), Value::count)),
            ("steps_per_epoch", values.steps_per_epoch.map_or(Value::None, Value::count)),
            ("samples_per_epoch", exact(values.samples_per_epoch, Dimension::PLAIN)),
            ("dropped_per_epoch", exact(values.dropped_per_epoch, Dimension::PLAIN)),
            ("bytes_per_epoch", exact(values.bytes_per_epoch, Dimension::SIZE)),
            (
                "demand_bytes_per_second",
                values
                    .demand_bytes_per_second
                    .map_or(Value::None, |rate| measured(Some(rate), Dimension::BANDWIDTH, NEEDS_PLAN)),
            ),
        ]),
    );
    if plan.is_some() { record } else { record.once_known(NEEDS_PLAN) }
}

/// A case's values, made once for all rules.
pub(super) struct Table<'a> {
    case: &'a Case<'a>,
    rules: &'a Rulebook,
    workload: Value,
    base: Facts,
}

impl<'a> Table<'a> {
    pub fn new(case: &'a Case<'a>, rules: &'a Rulebook, reference: Option<&Value>) -> Self {
        let workload = record_of(case.workload, case.plan, case.hosts);
        let mut table = Self { case, rules, workload, base: Facts::default() };
        let series = if case.is_series {
            Value::List((0..case.runs.len()).map(|index| table.run(Some(index), None)).collect())
        } else {
            table.run(None, None).once_known(NEEDS_SERIES)
        };
        let texts = |items: Option<&[String]>, part: fn(&str) -> &str, file: &str| {
            let list = items.map(|items| items.iter().map(|item| Value::Text(part(item).into())).collect());
            list.map_or_else(|| Value::unknown(&format!("the run's `{file}`")), Value::List)
        };
        table.base.given = members([
            ("workload", table.workload.clone()),
            ("reference", reference.cloned().unwrap_or_else(|| Value::unknown("a reference"))),
            ("series", series),
            ("dlio_overrides", texts(case.dlio_overrides, |key| key, "overrides.yaml")),
            (
                "dlio_keys",
                texts(case.dlio_settings, |setting| setting.split('=').next().unwrap_or(setting), "config.yaml"),
            ),
            ("dlio_settings", texts(case.dlio_settings, |setting| setting, "config.yaml")),
        ]);
        let node = &case.workload.settings;
        for (name, value) in if let Value::Record(record) = &table.workload { &record.members[..] } else { &[] } {
            let is_declared = node.children.iter().any(|child| child.path == *name)
                || node.settings.iter().any(|setting| setting.field.name == name && !setting.is_default);
            let list = if is_declared { &mut table.base.given } else { &mut table.base.defaults };
            list.push((name.clone(), value.clone()));
        }
        let absent = rules.block_names.iter().map(|name| (name.clone(), Value::unknown(&format!("a block `{name}`"))));
        table.base.defaults.extend(absent);
        table
    }

    /// Builds the record of a run, with the metrics of `phase`, or else of the first phase that has an AU. An `index`
    /// of `None` stands for a run that has not happened yet.
    fn run(&self, index: Option<usize>, phase: Option<&str>) -> Value {
        let blank = Run::default();
        let runs = self.case.runs;
        let (run, workload) = index.map_or((&blank, &self.workload), |index| (&runs[index].0, &runs[index].1));
        let time = |value: Option<f64>| measured(value, Dimension::TIME, "the times of the runs");
        let gap = match index {
            Some(index @ 1..) => run.start.zip(runs[index - 1].0.end).map(|(start, end)| start - end),
            _ => Some(0.0),
        };
        let place = if self.case.is_series { index.map(|index| index as f64) } else { None };
        let mut all = figures(phase.map_or_else(|| run.headline(), |name| run.phase(name)));
        all.extend(members([
            ("index", measured(place, Dimension::PLAIN, NEEDS_SERIES)),
            ("complete", flag(run.is_complete, "the end of each run")),
            ("seconds", time(run.end.zip(run.start).map(|(end, start)| end - start))),
            ("gap", time(gap)),
            ("handover", time(run.handover)),
            ("hosts", measured(run.hosts.map(|hosts| hosts as f64), Dimension::PLAIN, "the number of hosts")),
            ("memory", measured(run.memory.map(f64::floor), Dimension::SIZE, "the hosts' measured memory")),
            ("shares_file_system", flag(run.shares_file_system, "a record of where the results were saved")),
            ("workload", workload.clone()),
        ]));
        let groups = self.case.workload.phase_trees.iter().filter_map(|tree| Some(&tree.group.as_ref()?.name));
        let names = self.case.workload.phases().map(|phase| &phase.name).chain(groups).chain(&self.rules.block_names);
        let of_phase = |name: &String| {
            let phase = run.phase(name);
            let mut all = figures(phase);
            all.push(warnings(phase.and_then(|phase| phase.warnings.as_deref())));
            (name.clone(), Value::record(name, all))
        };
        // Only wlrun's runs have a location, and only they have warnings.
        all.push(warnings(run.data.as_ref().map(|_| &run.warnings[..])));
        all.extend(names.map(of_phase));
        Value::record("result", all)
    }

    pub fn has_other_runs(&self) -> bool {
        self.case.wlrun_runs.is_some_and(|indices| indices.len() < self.case.runs.len())
    }

    /// What the `score`, or a rule for the series, reads.
    pub fn of_series(&self) -> Facts {
        self.base.clone()
    }

    /// The facts that a rule for the workload, a dataset or a phase reads: one set for each run, or one without runs.
    pub fn of_block(&self, block: &Node) -> Vec<(Option<&'a Run>, Facts)> {
        let block_value =
            block.path.split('.').filter(|name| !name.is_empty()).try_fold(&self.workload, |outer, name| {
                if let Value::Record(record) = outer { record.get(name) } else { None }
            });
        let phase = (block.kind == Kind::Phase).then_some(block.name.as_str());
        let facts = |result: Value| {
            let mut given =
                members([("result", result), (block.kind.word(), block_value.cloned().unwrap_or(Value::None))]);
            given.extend(phase.map(|name| ("plan".into(), planned(self.case.plan.and_then(|plan| plan.phase(name))))));
            given.extend(self.base.given.iter().cloned());
            Facts { given, defaults: self.base.defaults.clone() }
        };
        match self.case.runs {
            [] => vec![(None, facts(self.run(None, phase).once_known(NEEDS_RUN)))],
            runs => (0..runs.len())
                .filter(|index| self.case.wlrun_runs.is_none_or(|indices| indices.contains(index)))
                .map(|index| (Some(&runs[index].0), facts(self.run(Some(index), phase))))
                .collect(),
        }
    }
}
