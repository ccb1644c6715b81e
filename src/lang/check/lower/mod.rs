//! Converts settings to the typed workload, and makes the checks that involve more than one field.

mod copies;
mod dataset;
mod dependencies;
mod device;
mod entries;
mod formats;
mod group;
mod io_modes;
mod jobs;
mod model;
mod mpiio;
mod nesting;
mod object_cache;
mod opens;
mod phase;
mod place;
mod read_ahead;
mod selection;
mod service;
mod shaped_samples;
pub mod speed;
mod tree;

use std::collections::BTreeMap;
use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::random::Distribution;
use crate::base::units::Nanos;
use crate::lang::expr::{Dimension, Quantity, Shape, Value};
use crate::lang::spec::{
    AppliesTo, Change, Dataset, Existing, Generated, Kind, Model, Node, Phase, PhaseIndex, PhaseTree, Rulebook, Word,
    Workload, phase_fields,
};

pub use group::inherit_fields;
pub use service::serving_hosts;

pub fn workload(
    mut node: Node,
    bases: Vec<String>,
    changes: Vec<Change>,
    rules: Option<Rulebook>,
    running_hosts: u64,
    errors: &mut Vec<Diagnostic>,
) -> Option<Workload> {
    let has_jobs = !node.setting("jobs").is_default;
    let jobs = if has_jobs { jobs::lower(&node, running_hosts, errors)? } else { Vec::new() };
    inherit_fields(&mut node, errors);
    selection::imply_decoding(&mut node);
    let mut fields = Fields { node: &node, errors };
    let ranks = fields.count("ranks");
    let seed = fields.count("seed");
    let hosts = node.children_of(Kind::Cluster).find_map(|cluster| {
        let hosts = Fields { node: cluster, errors: fields.errors }.count("hosts")?;
        Some((hosts, cluster.place_of("hosts").clone()))
    });
    let host_cores = node
        .children_of(Kind::Cluster)
        .find_map(|cluster| Fields { node: cluster, errors: fields.errors }.count("cores"));
    // A workload with only datasets is valid, because they can still be generated.
    if !has_jobs && node.children_of(Kind::Phase).chain(node.children_of(Kind::Dataset)).next().is_none() {
        fields.missing("a `phase` block", "for example: `phase scan { read = data }`");
    }
    let sources = copies::sources(&node);
    let models: Vec<_> =
        node.children_of(Kind::Model).map(|model| model::lower(Fields { node: model, errors }, &node, ranks)).collect();
    let lower_dataset =
        |node: &Node| dataset::lower(Fields { node, errors }, sources.get(node.name.as_str()).copied(), &models);
    let mut datasets: Vec<_> = node.children_of(Kind::Dataset).map(lower_dataset).collect();
    place::apply_default_data(&node, &mut datasets, errors);
    let placements: Vec<_> = node.children_of(Kind::Dataset).map(|node| place::placement(node, errors)).collect();
    check_folders(&node, &datasets, &models, errors);
    let host_count = hosts.as_ref().map_or(running_hosts, |hosts| hosts.0);
    let context = phase::Context {
        workload: &node,
        dataset_nodes: by_name(&node, Kind::Dataset),
        model_nodes: by_name(&node, Kind::Model),
        datasets: &datasets,
        models: &models,
        placements: &placements,
        ranks,
        seed: seed.unwrap_or(0),
        hosts: host_count,
    };
    let phase_trees = phase_trees(&context, errors)?;
    copies::check_order(&phase_trees, &datasets, errors);
    let accelerator = node.children_of(Kind::Accelerator).next().map(|accelerator| accelerator.name.clone());
    Some(Workload {
        name: node.name.clone(),
        bases,
        ranks: if has_jobs { jobs.iter().map(|job| job.ranks).sum() } else { ranks? },
        seed: seed?,
        accelerator,
        hosts,
        host_count,
        host_cores,
        datasets: datasets.into_iter().collect::<Option<_>>()?,
        models: models.into_iter().collect::<Option<_>>()?,
        placements,
        phase_index: PhaseIndex::new(&node, &phase_trees),
        phase_trees,
        jobs,
        is_job: false,
        rules,
        settings: node,
        changes,
    })
}

/// The workload's blocks of one kind, each with its index among them. If a name is repeated, the first block counts.
fn by_name(workload: &Node, kind: Kind) -> BTreeMap<&str, (usize, &Node)> {
    let mut blocks = BTreeMap::new();
    for (index, node) in workload.children_of(kind).enumerate() {
        blocks.entry(node.name.as_str()).or_insert((index, node));
    }
    blocks
}

fn phase_trees(context: &phase::Context, errors: &mut Vec<Diagnostic>) -> Option<Vec<PhaseTree<Phase>>> {
    let mut trees = Vec::new();
    let mut seen = BTreeMap::<&str, &Node>::new();
    for outer in context.workload.children_of(Kind::Phase) {
        let is_group = group::is_group(outer);
        let group = if is_group { group::lower(Fields { node: outer, errors }, context) } else { None };
        let mut tree = PhaseTree { group, members: Vec::new(), nested: Vec::new() };
        for (index, node) in [outer].into_iter().chain(outer.children_of(Kind::Phase)).enumerate() {
            let is_inner = index > 0;
            if let Some(first) = seen.get(node.name.as_str()) {
                let error = Diagnostic::new(Code::Repeated, format!("two phases are named `{}`", node.name));
                errors.push(error.at(&node.span, "again here").at(&first.span, "first here"));
            }
            if is_inner && let Some(deeper) = node.children_of(Kind::Phase).next() {
                let error = Diagnostic::new(Code::Misplaced, "a nested phase cannot hold another");
                errors.push(error.at(&deeper.span, "nested twice").help(format!("put it in `{}`", outer.name)));
            }
            seen.entry(&node.name).or_insert(node);
            let mut fields = Fields { node, errors };
            if !is_group || (is_inner && group::is_nested(outer, node)) {
                fields.forbid_fields_for(AppliesTo::MixMembers, "outside a `mix`");
                fields.forbid_fields_for(AppliesTo::TopLevel, "to a nested phase");
                fields.forbid(&object_cache::fields(), "outside an `each`");
                phase::check_single_epoch(&mut fields);
                let phases = if is_inner { &mut tree.nested } else { &mut tree.members };
                phases.push(phase::lower(fields, is_inner.then_some(outer), context));
            } else if is_inner {
                let member = tree.group.clone().zip(phase::lower(fields, None, context));
                let place = tree.members.len();
                tree.members.push(member.map(|(group, phase)| Phase { group: Some((group, place)), ..phase }));
            } else {
                // The members lower the steps again. Their errors repeat these, whose help names the right phase.
                phase::steps(&mut fields, "read", context);
            }
        }
        // A group without members has been reported as an error.
        if !tree.members.is_empty() {
            trees.push(tree.try_map(|phase| phase.ok_or(())).ok());
        }
    }
    let mut trees: Vec<PhaseTree<Phase>> = trees.into_iter().collect::<Option<_>>()?;
    for tree in &mut trees {
        dependencies::link(&mut tree.members, errors);
        object_cache::link(&mut tree.members, context, errors);
        tree.iter().for_each(|phase| read_ahead::check_buffer(phase, errors));
        nesting::check_sharing(tree, errors);
    }
    Some(trees)
}

fn check_folders(
    workload: &Node,
    datasets: &[Option<Dataset>],
    models: &[Option<Model>],
    errors: &mut Vec<Diagnostic>,
) {
    let of_datasets = workload.children_of(Kind::Dataset).zip(datasets).filter_map(|(node, dataset)| {
        let dataset = dataset.as_ref()?;
        let (Dataset::Generated(Generated { root, .. }) | Dataset::Existing(Existing { root, .. })) = dataset;
        Some((root, Path::new(dataset.own_path()?), node))
    });
    let of_models = (workload.children_of(Kind::Model).zip(models))
        .filter_map(|(node, model)| model.as_ref().map(|model| (&model.root, Path::new(&model.path), node)));
    place::check_folders(of_datasets.chain(of_models).collect(), errors);
}

/// Typed access to a block's values. Each getter gives `None` for a field that is unset or failed.
struct Fields<'a> {
    node: &'a Node,
    errors: &'a mut Vec<Diagnostic>,
}

impl<'a> Fields<'a> {
    fn value(&self, name: &str) -> Option<&'a Value> {
        self.node.setting(name).value.as_ref()
    }

    /// Whether the field was set, even if its evaluation failed.
    fn is_set(&self, name: &str) -> bool {
        !self.node.setting(name).is_default
    }

    fn number(&self, name: &str) -> Option<Quantity> {
        let Value::Number(number) = self.value(name)? else { return None };
        Some(*number)
    }

    /// A count, or whole bytes.
    fn count(&self, name: &str) -> Option<u64> {
        self.number(name)?.floor_u64()
    }

    fn shape(&self, name: &str) -> Option<Vec<u64>> {
        let Value::List(axes) = self.value(name)? else { return None };
        Some(axes.iter().filter_map(|axis| axis.expect_count(1..=u64::MAX).ok()).collect())
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.value(name).map(|value| *value == Value::Bool(true))
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        let Value::Text(text) = self.value(name)? else { return None };
        Some(text)
    }

    fn word<W: Word>(&self, name: &str) -> Option<W> {
        word(self.node, name)
    }

    /// The field's time, if it is not a distribution.
    fn time(&self, name: &str) -> Option<Nanos> {
        self.distribution(name)?.fixed().map(Nanos)
    }

    /// The field's distribution, in bytes, values or nanoseconds.
    fn distribution(&self, name: &str) -> Option<Distribution> {
        distribution(self.value(name)?)
    }

    /// The items of a list, or none if the field is unset.
    fn list(&self, name: &str) -> &'a [Value] {
        if let Some(Value::List(items)) = self.value(name) { items } else { &[] }
    }

    fn numbers(&self, name: &str) -> Vec<f64> {
        let number = |item: &Value| if let Value::Number(number) = item { Some(number.to_f64()) } else { None };
        self.list(name).iter().filter_map(number).collect()
    }

    fn missing(&mut self, what: &str, help: &str) {
        if !self.node.damaged {
            let error =
                Diagnostic::new(Code::MissingField, format!("{} `{}` needs {what}", self.node.kind, self.node.name));
            self.errors.push(error.at(&self.node.span, "incomplete").help(help));
        }
    }

    fn required_word<W: Word>(&mut self, name: &str) -> Option<W> {
        if !self.is_set(name) {
            self.missing(&format!("a `{name}`"), &format!("it may be {}", self.node.setting(name).field.ty.describe()));
        }
        self.word(name)
    }

    fn reject(&mut self, code: Code, name: &str, message: String, help: impl Into<String>) {
        self.errors.push(Diagnostic::new(code, message).at(self.node.place_of(name), "set here").help(help));
    }

    /// Reports `name = none` for a field whose default is the opposite of what that seems to say.
    /// `help` offers both readings.
    fn refuse_none(&mut self, name: &str, help: &str) {
        let setting = self.node.setting(name);
        if setting.is_default && setting.origin.is_some() {
            let message = format!("`{name} = none` is ambiguous, since `none` would restore the default");
            self.reject(Code::WrongType, name, message, help);
        }
    }

    /// Reports each field that is set, but applies only to a kind of phase that this phase is not.
    fn forbid_fields_for(&mut self, phases: AppliesTo, reason: &str) {
        self.forbid(&phase_fields(|usage| usage.applies_to == phases), reason);
    }

    /// Reports each of `names` that is set; `reason` ends the sentence "`name` does not apply".
    fn forbid(&mut self, names: &[&str], reason: &str) {
        for name in names {
            if self.is_set(name) && !self.node.damaged {
                let help = format!("remove it; in a derived workload, write `{} = none`", self.node.path_of(name));
                self.reject(Code::Inapplicable, name, format!("`{name}` does not apply {reason}"), help);
            }
        }
    }
}

fn distribution(value: &Value) -> Option<Distribution> {
    let scale = |number: Quantity| if number.dimension == Dimension::TIME { 1e9 } else { 1.0 };
    let real = |number: Quantity| number.to_f64() * scale(number);
    let whole = |number: Quantity| match number.dimension {
        Dimension::TIME => Some(real(number).round() as u64),
        _ => number.floor_u64(),
    };
    let distribution = match value {
        Value::Number(number) => return whole(*number).map(Distribution::Fixed),
        Value::Distribution(distribution) => distribution,
        _ => return None,
    };
    let [first, second] = distribution.parameters;
    Some(match distribution.shape {
        Shape::Uniform if whole(first) == whole(second) => Distribution::Fixed(whole(first)?),
        Shape::Uniform => Distribution::Uniform { low: whole(first)?, high: whole(second)? },
        _ if second.is_zero() => Distribution::Fixed(whole(first)?),
        Shape::Normal => Distribution::Normal { mean: real(first), stdev: real(second) },
        Shape::Lognormal => Distribution::Lognormal { mean: real(first), stdev: real(second) },
    })
}

fn word<W: Word>(node: &Node, name: &str) -> Option<W> {
    match node.setting(name).value.as_ref()? {
        Value::Word(word) => W::from_word(word),
        Value::None => W::from_word("none"),
        Value::Keep(_) => W::from_word("keep"),
        Value::Hints(_) => W::from_word("mpiio"),
        _ => None,
    }
}
