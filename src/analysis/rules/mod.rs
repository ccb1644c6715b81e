//! Verdicts, scores and advice. No rule book is known here: those are `.wl` files.
//!
//! `divisions` compares a workload with its reference. `facts` turns workloads and runs into the
//! values that rules read, and `rulings` applies each rule to them.

pub mod advice;
mod divisions;
mod facts;
mod rehearsal;
mod rulings;
mod score;

pub use facts::{Case, NEEDS_PLAN, record_of};
pub use rulings::Failure;
pub use score::plain_score;

use crate::base::diagnostic::{Diagnostic, Span};
use crate::lang::expr::Value;
use crate::lang::spec::{Facts, INVALID, Node, Rule, Rulebook, Ruling};

/// The evaluations for which the rules need the compiler.
pub trait Compiled {
    /// A reference workload, with the given values at the given paths.
    fn reference(&self, reference: &Span, pins: &[(String, Value)]) -> Result<Node, Diagnostic>;
    fn ruling(&self, rules: &Rulebook, rule: &Rule, facts: Facts) -> Result<Ruling, Vec<Diagnostic>>;
    fn formula(&self, rules: &Rulebook, field: &str, facts: Facts) -> Result<Value, Vec<Diagnostic>>;
    /// Every accelerator that the program declares.
    fn accelerators(&self) -> Vec<Value>;
}

pub struct Judge<'a> {
    rules: &'a Rulebook,
    compiled: &'a dyn Compiled,
    /// The reference as it is written.
    reference: Option<Value>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// A division's name, or [`INVALID`].
    pub name: String,
    /// The division that the differences from the reference allow, before any rule is applied.
    pub placing: String,
    /// What kept the workload out of each stricter division, and the rules that are pending.
    pub findings: Vec<Diagnostic>,
    pub failures: Vec<Failure>,
    /// Whether a rule has a mistake, so that there is no verdict.
    pub is_void: bool,
}

impl<'a> Judge<'a> {
    pub fn new(rules: &'a Rulebook, compiled: &'a dyn Compiled) -> Self {
        let reference = rules.reference.as_ref().and_then(|reference| compiled.reference(reference, &[]).ok());
        Self { rules, compiled, reference: reference.map(|node| facts::node_record(&node, &[])) }
    }

    pub fn verdict(&self, case: &Case) -> Verdict {
        let (name, findings) = divisions::judge(&case.workload.settings, self.rules, self.compiled);
        let mut verdict = Verdict { placing: name.clone(), name, findings, failures: Vec::new(), is_void: false };
        // Rules are written for the references, and would only add noise to any other workload.
        let table = facts::Table::new(case, self.rules, self.reference.as_ref());
        if self.reference.is_some() {
            for rule in &self.rules.rules {
                self.apply(rule, &table, &case.workload.settings, &mut verdict);
            }
        }
        if case.runs.is_empty() && !verdict.is_void {
            let mistakes = self.rehearse(case);
            verdict.is_void = !mistakes.is_empty();
            verdict.findings.extend(mistakes);
        }
        verdict
    }
}

impl Rulebook {
    /// The position of a verdict among the divisions. The first, strictest division is 0.
    pub fn depth_of(&self, verdict: &str) -> usize {
        self.divisions.iter().position(|division| division.name == verdict).unwrap_or(self.divisions.len())
    }
}
