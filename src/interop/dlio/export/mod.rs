//! Exports a workload as a DLIO config. A setting that DLIO has no key for causes an error that names it.

mod checkpoint;
mod train;

use std::fmt::Write;
use std::path::Path;

use super::keys;
use crate::base::diagnostic::{self, Code, Diagnostic, Span};
use crate::lang::expr::{Quantity, Shape, Value};
use crate::lang::spec::{BoundPhase, BoundWorkload, Node, Target, Verb};

pub struct Exported {
    /// Dotted keys, with values in YAML.
    pub entries: Vec<(String, String)>,
}

struct Writer<'a> {
    workload: &'a BoundWorkload,
    entries: Vec<(String, String)>,
    errors: Vec<Diagnostic>,
}

/// A phase, and its settings.
type Part<'a> = (&'a BoundPhase, &'a Node);

pub fn export(workload: &BoundWorkload) -> Result<Exported, Vec<Diagnostic>> {
    let mut writer = Writer { workload, entries: Vec::new(), errors: Vec::new() };
    let mut train: Option<Part> = None;
    let mut eval: Option<Part> = None;
    let mut save: Option<Part> = None;
    let mut load: Option<Part> = None;
    if !workload.jobs.is_empty() {
        writer.refuse("`jobs`", workload.settings.place_of("jobs"), "export each job by itself, with `--workload`");
        return Err(writer.errors);
    }
    for part @ (phase, node) in workload.phases().map(|phase| (phase, workload.phase_node(&phase.name))) {
        let is_first = train.is_none() && save.is_none() && load.is_none();
        let is_nested = phase.nesting.is_some();
        let slot = match (phase.target, phase.verb) {
            (Target::Dataset(_), Verb::Read) if is_first && !is_nested && phase.group.is_none() => &mut train,
            (Target::Dataset(_), Verb::Read) if is_nested && train.is_some() && eval.is_none() => &mut eval,
            (Target::Model(_), Verb::Write) if is_first || (is_nested && train.is_some() && save.is_none()) => {
                &mut save
            }
            (Target::Model(_), Verb::Read)
                if !is_nested
                    && train.is_none()
                    && load.is_none()
                    && save.is_none_or(|(save, _)| save.target == phase.target) =>
            {
                &mut load
            }
            _ => {
                let help = "DLIO either trains, with one save and one evaluation nested in that, or saves and then loads one model";
                writer.refuse(&format!("phase `{}`", phase.name), &node.span, help);
                continue;
            }
        };
        *slot = Some(part);
    }
    writer.put_text("model.name", &workload.name);
    writer.put("workflow.generate_data", flag(workload.phase_trees.is_empty()));
    writer.put("workflow.train", flag(train.is_some()));
    writer.put("workflow.evaluation", flag(eval.is_some()));
    writer.put("workflow.checkpoint", flag(save.is_some() || load.is_some()));
    writer.training(train, eval);
    writer.checkpointing(save, load);
    diagnostic::tidy(&mut writer.errors);
    if writer.errors.is_empty() { Ok(Exported { entries: writer.entries }) } else { Err(writer.errors) }
}

fn flag(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

/// Formats a number in base units. Floats print without an exponent, which YAML 1.1 would take for text.
fn plain(number: Quantity) -> String {
    if number.amount.is_integer() { number.amount.to_string() } else { number.to_f64().to_string() }
}

impl Writer<'_> {
    fn put(&mut self, key: &str, value: impl ToString) {
        self.entries.push((key.into(), value.to_string()));
    }

    fn put_text(&mut self, key: &str, text: &str) {
        // Hydra would resolve `${...}` even in quotes.
        self.put(key, serde_json::Value::from(text.replace("${", "\\${")));
    }

    fn put_folder(&mut self, key: &str, root: Option<&Path>, path: &str) {
        let folder = root.map_or(path.into(), |root| root.join(path).display().to_string());
        let bucket = folder.strip_prefix("s3://").and_then(|rest| rest.split('/').next());
        if let (Some(bucket), false) = (bucket, self.entries.iter().any(|(key, _)| key == "storage.storage_type")) {
            self.put("storage.storage_type", "s3");
            self.put_text("storage.storage_root", bucket);
        }
        self.put_text(key, Some(folder.trim_end_matches('/')).filter(|folder| !folder.is_empty()).unwrap_or("."));
    }

    /// Writes a number or a normal distribution as `key` and `key_stdev`.
    fn put_distribution(&mut self, key: &str, node: &Node, field: &str) {
        match &node.setting(field).value {
            Some(Value::Number(number)) => self.put(key, plain(*number)),
            Some(Value::Distribution(distribution)) if distribution.shape == Shape::Normal => {
                self.put(key, plain(distribution.parameters[0]));
                self.put(&format!("{key}_stdev"), plain(distribution.parameters[1]));
            }
            Some(Value::Distribution(_)) => {
                self.refuse_field(node, field, "every version of DLIO has only fixed values and `normal`")
            }
            _ => {}
        }
    }

    fn refuse(&mut self, what: &str, place: &Span, help: &str) {
        let error = Diagnostic::new(Code::NotExportable, format!("DLIO cannot express {what}"));
        self.errors.push(error.at(place, "this cannot be carried over").help(help));
    }

    fn refuse_field(&mut self, node: &Node, field: &str, help: &str) {
        let value = node.setting(field).value.as_ref().map_or(String::new(), ToString::to_string);
        self.refuse(&format!("`{} = {value}`", node.path_of(field)), node.place_of(field), help);
    }

    /// Refuses each field that is neither among `carried` nor at its default.
    fn allow_only(&mut self, node: &Node, carried: &[&str]) {
        for setting in
            node.settings.iter().filter(|setting| !setting.is_default && !carried.contains(&setting.field.name))
        {
            if setting.value != setting.field.default.constant() {
                self.refuse_field(
                    node,
                    setting.field.name,
                    &format!("remove it, as with `--set {}=none`", node.path_of(setting.field.name)),
                );
            }
        }
    }
}

impl Exported {
    pub fn to_yaml(&self, workload: &BoundWorkload) -> String {
        let name = &workload.name;
        let ranks = workload.ranks;
        let run = format!("mpirun -np {ranks} dlio_benchmark --config-dir . workload={name}");
        let mut text = format!("# Save this as workload/{name}.yaml.\n");
        if !workload.datasets.is_empty() {
            _ = writeln!(
                text,
                "# To generate: {run} ++workload.workflow.generate_data=True ++workload.workflow.train=False ++workload.workflow.checkpoint=False"
            );
        }
        _ = writeln!(text, "# To run: {run}");
        // DLIO 2.0.0 knows only the older spellings, and would silently take its defaults.
        let spelled = self.entries.iter().flat_map(|(key, value)| {
            let old =
                keys::old_spellings(key).filter(|old| old.starts_with("dataset.") || *old == "checkpoint.model_size");
            let spellings: Vec<&str> = old.collect();
            std::iter::once(key.as_str()).chain(spellings).map(move |key| (key, value.as_str()))
        });
        write_map(&spelled.collect::<Vec<_>>(), "", &mut text);
        text
    }
}

fn write_map(entries: &[(&str, &str)], indent: &str, text: &mut String) {
    let mut sections = Vec::new();
    for (key, value) in entries {
        match key.split_once('.') {
            None if value.starts_with("- ") => {
                _ = writeln!(text, "{indent}{key}:\n{}", textwrap::indent(value, &format!("{indent}  ")));
            }
            None => _ = writeln!(text, "{indent}{key}: {value}"),
            Some((section, _)) if !sections.contains(&section) => {
                sections.push(section);
                let within = entries
                    .iter()
                    .filter_map(|(key, value)| Some((key.strip_prefix(section)?.strip_prefix('.')?, *value)));
                _ = writeln!(text, "{indent}{section}:");
                write_map(&within.collect::<Vec<_>>(), &format!("{indent}  "), text);
            }
            Some(_) => {}
        }
    }
}
