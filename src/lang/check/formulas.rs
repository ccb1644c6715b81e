//! Evaluates the expressions of a `rules` block on the facts of one workload, run or series.

use super::evaluator::{BlockId, Evaluator, Right};
use super::names::Place;
use super::program::Program;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::expr::{self, Outcome, Reported, Value};
use crate::lang::spec::{Facts, Ruling};
use crate::lang::syntax::tree::{Expr, Form, Operator};

fn with_facts<T>(
    program: &Program,
    rules: &Span,
    facts: Facts,
    evaluate: impl FnOnce(&mut Evaluator, BlockId) -> Outcome<T>,
) -> Result<T, Vec<Diagnostic>> {
    let mut evaluator = Evaluator::new(program, &[]);
    evaluator.facts = Some(facts);
    let outcome = evaluator.top_level(rules).and_then(|id| evaluate(&mut evaluator, id));
    match outcome {
        Ok(value) if evaluator.errors.is_empty() => Ok(value),
        _ => Err(evaluator.errors),
    }
}

/// The value of one of the block's own fields, such as `score`.
pub fn formula(program: &Program, rules: &Span, field: &str, facts: Facts) -> Result<Value, Vec<Diagnostic>> {
    with_facts(program, rules, facts, |evaluator, id| evaluator.field_named(id, field))
}

pub fn ruling(program: &Program, rules: &Span, rule: &str, facts: Facts) -> Result<Ruling, Vec<Diagnostic>> {
    with_facts(program, rules, facts, |evaluator, id| {
        let index = evaluator.blocks[id].inner(rule).ok_or(Reported)?;
        evaluator.instance(id, index).and_then(|rule| evaluator.ruling(rule))
    })
}

impl Evaluator<'_> {
    fn ruling(&mut self, id: BlockId) -> Outcome<Ruling> {
        // A misspelt name is reported at once, even if the rule does not apply or does not fail.
        for field in ["require", "message"] {
            self.at(id, field, |expr, place| expr::check_unevaluated(expr, place));
        }
        let applies = self.condition(id, "when")?;
        if applies == Value::Bool(false) {
            return Ok(Ruling::Passed);
        }
        Ok(match (applies, self.condition(id, "require")?) {
            (_, Value::Bool(true)) => Ruling::Passed,
            (Value::Unknown(unknown), _) | (_, Value::Unknown(unknown)) => Ruling::Pending(unknown.needs.clone()),
            _ => {
                let message = Some(self.field_named(id, "message")?).filter(|message| *message != Value::None);
                let known = self.errors.len();
                let mut operands = Vec::new();
                self.at(id, "require", |expr, place| collect_operands(expr, place, &mut operands));
                // An operand that `and` or `or` guards may have no value.
                self.errors.truncate(known);
                Ruling::Failed { message: message.map(|message| message.to_prose()), operands }
            }
        })
    }

    fn at(&mut self, id: BlockId, field: &str, visit: impl FnOnce(&Expr, &mut Place)) {
        if let Some(slot) = self.blocks[id].fields.get(field).cloned()
            && let Right::Expr(expr) = &slot.assignment.right
        {
            let scope = self.inside(id, &slot.outer);
            visit(expr, &mut Place { evaluator: self, scope, itself: None, table: None });
        }
    }

    fn condition(&mut self, id: BlockId, field: &str) -> Outcome {
        match (self.field_named(id, field)?, self.blocks[id].fields.get(field)) {
            (Value::None, _) if field == "when" => Ok(Value::Bool(true)),
            (value @ (Value::Bool(_) | Value::Unknown(_)), _) => Ok(value),
            (other, slot) => {
                let place = slot.map_or(&self.blocks[id].lineage[0], |slot| &slot.assignment.span);
                let error = Diagnostic::new(Code::WrongType, format!("`{field}` must be `true` or `false`"));
                Err(self.report(error.at(place, format!("this is {}", other.describe()))))
            }
        }
    }
}

/// Collects the operands of each comparison with their values, except for literals.
fn collect_operands(expr: &Expr, place: &mut Place, operands: &mut Vec<(Span, Value)>) {
    let sides = match &expr.form {
        Form::Binary(Operator::And | Operator::Or, ..) | Form::Not(_) => {
            return expr.children().into_iter().for_each(|inner| collect_operands(inner, place, operands));
        }
        Form::Binary(..) => expr.children(),
        _ => vec![expr],
    };
    for side in sides {
        let is_written_out =
            matches!(side.form, Form::Quantity { .. } | Form::Text(_) | Form::Bool(_) | Form::None | Form::List(_));
        if !is_written_out && operands.iter().all(|(known, _)| known.text() != side.span.text()) {
            let value = expr::evaluate(side, place).ok().filter(|value| value.to_string() != side.span.text());
            operands.extend(value.map(|value| (side.span.clone(), value)));
        }
    }
}
