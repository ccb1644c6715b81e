//! A checked `rules` block, and the inputs and results of its expressions.

use std::sync::Arc;

use super::fields::Field;
use super::settings::Node;
use super::words::Subject;
use crate::base::diagnostic::Span;
use crate::lang::expr::Value;

/// The verdict on a workload or run that qualifies for no division.
pub const INVALID: &str = "invalid";

/// A `rules` block, as it applies to one workload.
#[derive(Clone, Debug)]
pub struct Rulebook {
    /// The name in the block's declaration.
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
    /// This field in every block of its kind.
    Field(&'static Field),
    /// The path of a field or a whole inner block, as in `--set`.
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
    /// The workload's unset fields. Any declaration of the same name takes precedence.
    pub defaults: Vec<(String, Value)>,
}

#[derive(Clone, Debug)]
pub enum Ruling {
    /// The rule holds, or does not apply.
    Passed,
    /// The rule cannot be decided yet. The text says what it waits for.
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
            Self::Field(covered) => (covered.kind, covered.name) == (node.kind, field.name),
            Self::Path(_) => self.covers_block(&node.path_of(field.name)),
        }
    }

    pub fn covers_block(&self, path: &str) -> bool {
        let Self::Path(prefix) = self else { return false };
        path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}
