//! A workload as evaluated values with their origins, before they are given types.

use std::fmt::Write;

use super::fields::Field;
use super::types::Type;
use super::words::Kind;
use crate::base::diagnostic::Span;
use crate::lang::expr::Value;

/// A block with every field of its kind.
#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub name: String,
    /// The block's path in `--set`; empty for the workload.
    pub path: String,
    pub span: Span,
    pub doc: Option<String>,
    pub settings: Vec<Setting>,
    /// What can be read but not set, where it is known.
    pub readable: Vec<(&'static str, Option<Value>)>,
    /// The blocks that fields such as `accelerator` name, and after them the inner blocks.
    pub children: Vec<Node>,
    /// The workloads that a workload's `jobs` names.
    pub jobs: Vec<Node>,
    /// Whether part of the block could not be parsed, so that missing fields are not worth reporting.
    pub damaged: bool,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub field: &'static Field,
    /// `None` if it could not be evaluated.
    pub value: Option<Value>,
    /// The assignment that decided the value, even if it assigned `none`.
    pub origin: Option<Span>,
    pub is_default: bool,
}

/// A value that `extends` or `--set` put in place.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: String,
    pub value: Value,
    pub origin: Span,
    /// The expression that the value replaced, or `None` if it replaced a default.
    pub replaced: Option<Span>,
}

impl Node {
    pub fn setting(&self, name: &str) -> &Setting {
        self.settings.iter().find(|setting| setting.field.name == name).expect("a field of the table")
    }

    /// Where a field was set, or else the block.
    pub fn place_of(&self, name: &str) -> &Span {
        self.setting(name).origin.as_ref().unwrap_or(&self.span)
    }

    pub fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    pub fn children_of(&self, kind: Kind) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(move |child| child.kind == kind)
    }

    /// The block that a field such as `accelerator` or `cluster` names.
    pub fn named_child(&self, kind: Kind) -> Option<&Node> {
        self.children.iter().take_while(|child| child.kind.is_named_by_field()).find(|child| child.kind == kind)
    }

    /// This node and all below it, parents first.
    pub fn descendants(&self) -> Vec<&Node> {
        let mut all = Vec::new();
        let mut left = vec![self];
        while let Some(node) = left.pop() {
            all.push(node);
            left.extend(node.children.iter().rev());
        }
        all
    }

    /// A workload's phases, each before the phases nested in it.
    pub fn phases(&self) -> Vec<&Node> {
        self.descendants().into_iter().filter(|node| node.kind == Kind::Phase).collect()
    }

    /// A workload as a `.wl` file that stands alone. It leaves out the rules, which need their references.
    pub fn to_source(&self) -> String {
        let mut text = String::new();
        let workloads = || self.jobs.iter().chain([self]);
        let mut accelerators: Vec<&Node> =
            workloads().flat_map(|workload| workload.children_of(Kind::Accelerator)).collect();
        accelerators.sort_by_key(|accelerator| &accelerator.name);
        accelerators.dedup_by_key(|accelerator| &accelerator.name);
        for (index, block) in accelerators.into_iter().chain(workloads()).enumerate() {
            if index > 0 {
                text.push('\n');
            }
            block.write_block("", &[], &mut text);
        }
        text
    }

    /// `outer` are the settings of the enclosing block, which a member of a `mix` or `each` repeats.
    fn write_block(&self, indent: &str, outer: &[Setting], out: &mut String) {
        _ = writeln!(out, "{indent}{} {} {{", self.kind, self.name);
        let inner = format!("{indent}  ");
        self.write_fields(&inner, outer, out);
        for child in &self.children {
            match child.kind {
                Kind::Accelerator => {}
                Kind::Cluster | Kind::Storage => {
                    let prefix = format!("{inner}{}.", child.kind);
                    child.write_fields(&prefix, &[], out);
                    for backing in &child.children {
                        // The backing storage must be written even if none of its fields is set.
                        if backing.settings.iter().all(|setting| setting.is_default) {
                            _ = writeln!(out, "{prefix}backing.url = none");
                        }
                        backing.write_fields(&format!("{prefix}backing."), &[], out);
                    }
                }
                _ => child.write_block(&inner, &self.settings, out),
            }
        }
        _ = writeln!(out, "{indent}}}");
    }

    fn write_fields(&self, prefix: &str, outer: &[Setting], out: &mut String) {
        let is_inherited =
            |setting: &Setting| setting.origin.is_some() && outer.iter().any(|other| other.origin == setting.origin);
        for setting in self.settings.iter().filter(|setting| !is_inherited(setting)) {
            let wanted = match setting.field.ty {
                Type::Block(kind) => {
                    matches!(kind, Kind::Accelerator | Kind::Model | Kind::Dataset | Kind::Service)
                        && !setting.is_default
                }
                // The default path depends on which workload declared the dataset.
                _ => {
                    !setting.is_default
                        || (setting.field.name == "path"
                            && (self.kind == Kind::Model || self.setting("existing").is_default))
                }
            };
            if wanted && let Some(value) = &setting.value {
                _ = writeln!(out, "{prefix}{} = {value}", setting.field.name);
            }
        }
    }
}
