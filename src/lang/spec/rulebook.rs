//! A checked `rules` block, and what its expressions are given and give back.

use std::sync::Arc;

use super::fields::Field;
use super::settings::Node;
use super::words::Subject;
use crate::base::diagnostic::Span;
use crate::lang::expr::Value;

/// The verdict on what is in no division.
pub const INVALID: &str = "invalid";

/// A `rules` block, as it bears on one workload.
#[derive(Clone, Debug)]
pub struct Rulebook {
    /// The name in its declaration.
    pub identity: Span,
    pub divisions: Vec<Division>,
    pub rules: Vec<Rule>,
    /// The name, in its declaration, of each reference workload.
    pub references: Vec<Span>,
    /// The reference that the workload is judged against.
    pub reference: Option<Span>,
    /// The inner blocks of all references, which rules may name although a workload lacks them.
    pub block_names: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Division {
    pub name: String,
    pub may_change: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// That field of every block of its kind.
    Field(&'static Field),
    /// A field or a whole inner block, as `--set` reaches it.
    Path(String),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Span,
    pub subject: Subject,
    /// A division's name, `warning` or `invalid`.
    pub otherwise: String,
    pub suggest: Option<Pattern>,
    pub cites: Option<String>,
    pub doc: Option<String>,
}

/// The names that a rule's expressions can read.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub given: Vec<(String, Value)>,
    /// The workload's unset fields, which yield to any declaration.
    pub defaults: Vec<(String, Value)>,
}

#[derive(Clone, Debug)]
pub enum Ruling {
    /// It holds, or does not apply.
    Passed,
    /// With what it waits for.
    Pending(Arc<str>),
    Failed {
        message: Option<String>,
        operands: Vec<(Span, Value)>,
    },
}

impl Rulebook {
    pub fn name(&self) -> &str {
        self.identity.text()
    }
}

impl Pattern {
    pub fn covers(&self, node: &Node, field: &Field) -> bool {
        match self {
            Self::Field(own) => (own.kind, own.name) == (node.kind, field.name),
            Self::Path(_) => self.covers_block(&node.path_of(field.name)),
        }
    }

    pub fn covers_block(&self, path: &str) -> bool {
        let Self::Path(own) = self else { return false };
        path.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}
