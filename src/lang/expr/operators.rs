//! Arithmetic and comparisons on evaluated operands.

use std::cmp::Ordering;

use super::quantity::Quantity;
use super::value::Value;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::syntax::tree::Operator;

pub type Operand<'a> = (&'a Value, &'a Span);

pub fn overflow(span: &Span) -> Diagnostic {
    Diagnostic::new(Code::Arithmetic, "the result cannot be held exactly").at(span, "more than 38 digits")
}

pub fn division_by_zero(span: &Span) -> Diagnostic {
    Diagnostic::new(Code::Arithmetic, "division by zero").at(span, "this is zero")
}

fn unsuited(code: Code, message: String, left: Operand, right: Operand) -> Diagnostic {
    Diagnostic::new(code, message).at(left.1, left.0.describe()).at(right.1, right.0.describe())
}

/// Both operands as numbers; `verb` names the operation in errors.
fn numbers(verb: &str, left: Operand, right: Operand) -> Result<(Quantity, Quantity), Diagnostic> {
    if let (Value::Number(left), Value::Number(right)) = (left.0, right.0) {
        return Ok((*left, *right));
    }
    let error = unsuited(Code::WrongType, format!("cannot {verb} these values"), left, right);
    Err(match (left.0, right.0) {
        (Value::Distribution(_), _) | (_, Value::Distribution(_)) => {
            error.help("`mean(d)` is the mean of a distribution")
        }
        _ => error.help("expected numbers or quantities"),
    })
}

/// Both operands as numbers of one dimension.
pub fn alike(verb: &str, left: Operand, right: Operand) -> Result<(Quantity, Quantity), Diagnostic> {
    let (first, second) = numbers(verb, left, right)?;
    if first.dimension != second.dimension {
        let message = format!("cannot {verb} {} and {}", first.dimension.noun(), second.dimension.noun());
        return Err(unsuited(Code::Dimension, message, left, right));
    }
    Ok((first, second))
}

/// Comparing values of different types is an error rather than false, since that is always a mistake.
pub fn equal(left: Operand, right: Operand) -> Result<bool, Diagnostic> {
    match (left.0, right.0) {
        (Value::Number(_), Value::Number(_)) => alike("compare", left, right).map(|(left, right)| left == right),
        (first, second) if let (Some(first), Some(second)) = (first.as_block(), second.as_block()) => {
            Ok(first == second)
        }
        // Fields may hold `none`, or a word or a distribution in place of a number.
        (Value::None, _)
        | (_, Value::None)
        | (Value::Word(_) | Value::Distribution(_), Value::Number(_))
        | (Value::Number(_), Value::Word(_) | Value::Distribution(_)) => Ok(left.0 == right.0),
        (first, second) if std::mem::discriminant(first) == std::mem::discriminant(second) => Ok(first == second),
        _ => Err(unsuited(Code::WrongType, "cannot compare these values".into(), left, right)),
    }
}

fn contains(item: Operand, list: Operand) -> Result<bool, Diagnostic> {
    let Value::List(items) = list.0 else {
        return Err(Diagnostic::new(Code::WrongType, "`in` needs a list").at(list.1, list.0.describe()));
    };
    items.iter().try_fold(false, |found, other| Ok(equal(item, (other, list.1))? || found))
}

/// Applies any operator except `and` and `or`, which evaluate their right side only when they must.
pub fn apply(operator: Operator, left: Operand, right: Operand) -> Result<Value, Diagnostic> {
    if let Some(unknown) = left.0.first_unknown().or(right.0.first_unknown()) {
        return Ok(Value::unknown(&unknown.needs));
    }
    let order = |wanted: fn(Ordering) -> bool| {
        alike("compare", left, right).map(|(left, right)| Value::Bool(wanted(left.amount.cmp(&right.amount))))
    };
    let number = match operator {
        Operator::Equal => return equal(left, right).map(Value::Bool),
        Operator::NotEqual => return equal(left, right).map(|equal| Value::Bool(!equal)),
        Operator::In => return contains(left, right).map(Value::Bool),
        Operator::NotIn => return contains(left, right).map(|found| Value::Bool(!found)),
        Operator::Less => return order(Ordering::is_lt),
        Operator::LessOrEqual => return order(Ordering::is_le),
        Operator::Greater => return order(Ordering::is_gt),
        Operator::GreaterOrEqual => return order(Ordering::is_ge),
        Operator::Add => match (left.0, right.0) {
            (Value::List(first), Value::List(second)) => return Ok(Value::List([&**first, &**second].concat().into())),
            _ => alike("add", left, right).map(|(left, right)| left.plus(right))?,
        },
        Operator::Subtract => match (left.0, right.0) {
            (Value::List(all), Value::List(gone)) => {
                return Ok(Value::List(all.iter().filter(|item| !gone.contains(item)).cloned().collect()));
            }
            _ => alike("subtract", left, right).map(|(left, right)| left.minus(right))?,
        },
        Operator::Multiply => numbers("multiply", left, right).map(|(left, right)| left.times(right))?,
        Operator::Divide => match numbers("divide", left, right)? {
            (_, divisor) if divisor.is_zero() => return Err(division_by_zero(right.1)),
            (dividend, divisor) => dividend.over(divisor),
        },
        Operator::And | Operator::Or => unreachable!("the evaluator handles logic"),
    };
    number.map(Value::Number).ok_or_else(|| overflow(&left.1.to(right.1)))
}
