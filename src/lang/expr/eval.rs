//! Evaluates an expression in a scope, reporting all of its independent errors.

use std::sync::Arc;

use super::arguments::Arguments;
use super::columns::Chain;
use super::stages::{Stage, Stream};
use super::value::{BlockRef, Value};
use super::{columns, functions, operators, stages, units};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;
use crate::lang::syntax::tree::{Arm, Call, Expr, Form, Operator, TextPart};

/// These limits stop a chain of `let`s from doubling a value until memory runs out.
const MAX_TEXT: usize = 1 << 16;
const MAX_LIST_VALUES: usize = 10_000;
const MAX_STAGES: usize = 64;

/// An error has been reported, and whatever depends on the failed value stays silent.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Outcome<T = Value> = Result<T, Reported>;

/// Resolves the names that an expression uses.
pub trait Scope {
    fn name(&mut self, name: &Span) -> Outcome;
    /// Reports a name that does not exist, without evaluating one that does.
    fn check_name(&mut self, name: &Span);
    fn member(&mut self, block: &BlockRef, name: &Span) -> Outcome;
    /// Makes names resolve to this dataset's columns first. Returns the dataset that had the focus before.
    fn focus(&mut self, dataset: Option<BlockRef>) -> Option<BlockRef>;
    /// Whether texts are messages for people, rather than names.
    fn is_prose(&self) -> bool;
    fn report(&mut self, error: Diagnostic) -> Reported;
    /// The depth of nested evaluations, shared with those that `name` and `member` start.
    fn depth(&mut self) -> &mut usize;
}

/// Limits the depth of the stack, whether long expressions or chains of names fill it.
const MAX_EVALUATION_DEPTH: usize = 256;

pub fn evaluate(expr: &Expr, scope: &mut dyn Scope) -> Outcome {
    Evaluation { scope }.value(expr)
}

/// Finds misspellings without evaluating.
pub fn check_unevaluated(expr: &Expr, scope: &mut dyn Scope) {
    Evaluation { scope }.check_unevaluated(expr);
}

struct Evaluation<'a> {
    scope: &'a mut dyn Scope,
}

impl Evaluation<'_> {
    fn or_report<T>(&mut self, result: Result<T, Diagnostic>) -> Outcome<T> {
        result.map_err(|error| self.scope.report(error))
    }

    fn past_limit<T>(&mut self, what: String, span: &Span) -> Outcome<T> {
        Err(self.scope.report(Diagnostic::new(Code::Limit, what).at(span, "the limit is reached here")))
    }

    fn wrong_type<T>(&mut self, message: impl Into<String>, found: &Value, span: &Span) -> Outcome<T> {
        let error = Diagnostic::new(Code::WrongType, message).at(span, format!("this is {}", found.describe()));
        Err(self.scope.report(error))
    }

    fn value(&mut self, expr: &Expr) -> Outcome {
        if *self.scope.depth() >= MAX_EVALUATION_DEPTH {
            return self
                .past_limit(format!("values depend on each other more than {MAX_EVALUATION_DEPTH} deep"), &expr.span);
        }
        *self.scope.depth() += 1;
        let value = self.form(expr);
        *self.scope.depth() -= 1;
        match value? {
            list @ (Value::List(_) | Value::Record(_)) if list.weight() > MAX_LIST_VALUES => {
                self.past_limit(format!("a list holds more than {MAX_LIST_VALUES} values"), &expr.span)
            }
            value => Ok(value),
        }
    }

    fn form(&mut self, expr: &Expr) -> Outcome {
        match &expr.form {
            Form::Broken => Err(Reported),
            Form::None => Ok(Value::None),
            Form::Bool(value) => Ok(Value::Bool(*value)),
            Form::Quantity { number, unit } => self.or_report(units::read(number, unit.as_ref())).map(Value::Number),
            Form::Text(parts) => self.text(parts, &expr.span),
            Form::List(items) => Ok(Value::List(self.all(items.iter())?.into())),
            Form::Name(name) => self.scope.name(name),
            Form::Member(owner, name) => self.value(owner).and_then(|value| self.member(&value, &owner.span, name)),
            Form::Call(call) if call.name.text() == "record" => self.record(call),
            Form::Call(call) => self.function(call),
            Form::Not(inner) => match self.boolean(inner)? {
                Value::Bool(value) => Ok(Value::Bool(!value)),
                unknown => Ok(unknown),
            },
            Form::Negate(inner) => match self.value(inner)? {
                Value::Number(number) => Ok(Value::Number(number.negated())),
                unknown @ Value::Unknown(_) => Ok(unknown),
                other => self.wrong_type("`-` needs a number", &other, &inner.span),
            },
            Form::Binary(operator, left, right) => self.binary(*operator, left, right),
            Form::Match(subject, arms) => self.matching(subject, arms),
            Form::Pipe(input, stages) => self.pipe(input, stages),
        }
    }

    /// Evaluates all expressions, even after an error, so that the errors of each are reported.
    fn all<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>) -> Outcome<Vec<Value>> {
        let values: Vec<Outcome> = exprs.map(|expr| self.value(expr)).collect();
        values.into_iter().collect()
    }

    /// Evaluates an expression that must be true, false or unknown.
    fn boolean(&mut self, expr: &Expr) -> Outcome {
        match self.value(expr)? {
            value @ (Value::Bool(_) | Value::Unknown(_)) => Ok(value),
            other => self.wrong_type("expected `true` or `false`", &other, &expr.span),
        }
    }

    fn text(&mut self, parts: &[TextPart], span: &Span) -> Outcome {
        let mut len = 0;
        let pieces: Vec<Outcome<String>> = parts
            .iter()
            .map(|part| match part {
                TextPart::Literal(text) => Ok(text.clone()),
                TextPart::Value(expr) => match self.value(expr)? {
                    value if self.scope.is_prose() => Ok(value.to_prose()),
                    Value::Text(text) => Ok(text.to_string()),
                    // Text ends up in file names, where `65_536` would surprise.
                    number @ Value::Number(_) => Ok(number.to_string().replace('_', "")),
                    other => Ok(other.to_string()),
                },
            })
            .take_while(|piece: &Outcome<String>| {
                let fits = len <= MAX_TEXT;
                len += piece.as_ref().map_or(0, String::len);
                fits
            })
            .collect();
        let text: String = pieces.into_iter().collect::<Outcome<_>>()?;
        if text.len() > MAX_TEXT {
            return self.past_limit(format!("a text is longer than {MAX_TEXT} bytes"), span);
        }
        Ok(Value::Text(text.into()))
    }

    fn member(&mut self, owner: &Value, owner_span: &Span, name: &Span) -> Outcome {
        match owner {
            Value::Block(block) => self.scope.member(block, name),
            Value::Record(record) => self.or_report(record.member(name)),
            Value::Unknown(unknown) => self.or_report(unknown.member(name)),
            Value::List(items) => {
                items.iter().map(|item| self.member(item, owner_span, name)).collect::<Outcome<_>>().map(Value::List)
            }
            other => self.wrong_type(format!("only a block has a field `{}`", name.text()), other, owner_span),
        }
    }

    fn function(&mut self, call: &Call) -> Outcome {
        let signature = self.or_report(functions::signature(&call.name))?;
        let values = self.all(call.arguments.iter().map(|argument| &argument.value))?;
        match functions::despite_unknown(signature.name, &values) {
            Some(value) => Ok(value),
            None => self.or_report(Arguments::new(call, signature, values).and_then(functions::apply)),
        }
    }

    /// Evaluates `record(...)`, the only call whose labels the user chooses.
    fn record(&mut self, call: &Call) -> Outcome {
        let mut members: Vec<(String, Value)> = Vec::new();
        for (argument, value) in
            call.arguments.iter().zip(self.all(call.arguments.iter().map(|argument| &argument.value))?)
        {
            let label = argument.label.as_ref().map(Span::text);
            let Some(label) = label.filter(|label| members.iter().all(|(known, _)| known != label)) else {
                let error = Diagnostic::new(Code::BadArguments, "each figure of a `record` needs a name of its own");
                return Err(self
                    .scope
                    .report(error.at(&argument.value.span, "this one").help("write `record(au: x, runs: 5)`")));
            };
            members.push((label.into(), value));
        }
        Ok(Value::record("record", members))
    }

    fn stage(&mut self, call: &Call, dataset: Option<&BlockRef>) -> Outcome<Stage> {
        // An unknown stage's arguments may be names that only that stage would know.
        let signature = self.or_report(stages::signature(&call.name, false))?;
        let focus = (signature.name == "select").then(|| dataset.cloned().ok_or(Reported)).transpose()?;
        let outer = self.scope.focus(focus);
        let values = self.all(call.arguments.iter().map(|argument| &argument.value));
        self.scope.focus(outer);
        self.or_report(Arguments::new(call, signature, values?).and_then(stages::build))
    }

    fn chain(&mut self, input: Arc<Chain>, calls: &[Call]) -> Outcome {
        let mut kernel = |call: &Call| {
            let signature = self.or_report(stages::signature(&call.name, true))?;
            let values = self.all(call.arguments.iter().map(|argument| &argument.value))?;
            self.or_report(Arguments::new(call, signature, values).and_then(columns::kernel))
        };
        let added: Vec<_> = calls.iter().map(&mut kernel).collect();
        let mut chain = Arc::unwrap_or_clone(input);
        chain.kernels.extend(added.into_iter().collect::<Outcome<Vec<_>>>()?);
        if chain.weight() > MAX_STAGES {
            return self.past_limit(format!("a transform has more than {MAX_STAGES} kernels"), &calls[0].span);
        }
        Ok(Value::Chain(Arc::new(chain)))
    }

    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr) -> Outcome {
        if let Operator::And | Operator::Or = operator {
            return match self.boolean(left) {
                Ok(Value::Bool(value)) if value == (operator == Operator::And) => self.boolean(right),
                Ok(unknown @ Value::Unknown(_)) => self
                    .boolean(right)
                    .map(|other| if other == Value::Bool(operator == Operator::Or) { other } else { unknown }),
                decided => {
                    self.check_unevaluated(right);
                    decided
                }
            };
        }
        let first = self.value(left);
        let second = self.value(right);
        self.or_report(operators::apply(operator, (&first?, &left.span), (&second?, &right.span)))
    }

    fn matching(&mut self, subject: &Expr, arms: &[Arm]) -> Outcome {
        let value = self.value(subject);
        if let Ok(Value::Unknown(unknown)) = &value {
            arms.iter().for_each(|arm| self.check_unevaluated(&arm.value));
            return Ok(Value::unknown(&unknown.needs));
        }
        let mut chosen = value.as_ref().map(|_| None).map_err(|reported| *reported);
        for arm in arms {
            let matches = arm.pattern.as_ref().map_or(Ok(true), |pattern| {
                let expected = self.value(pattern)?;
                let value = value.clone()?;
                self.or_report(operators::equal((&value, &subject.span), (&expected, &pattern.span)))
            });
            match (chosen, matches) {
                (Ok(None), Ok(true)) => chosen = Ok(Some(&arm.value)),
                (_, matches) => {
                    chosen = matches.and(chosen);
                    self.check_unevaluated(&arm.value);
                }
            }
        }
        if let Some(expr) = chosen? {
            return self.value(expr);
        }
        let patterns = arms.iter().filter_map(|arm| arm.pattern.as_ref()).map(|pattern| pattern.span.text());
        let value = value?;
        let error = Diagnostic::new(Code::NoMatch, format!("no arm matches `{value}`"))
            .at(&subject.span, format!("this is {}", value.describe()))
            .help(if subject.span.source.name.starts_with("std/") {
                format!(
                    "this bundled file has a value only for {}; set the field with `--set`",
                    human::quoted(patterns, "and")
                )
            } else {
                format!("the arms cover {}; add one for it, or `_ => ...`", human::quoted(patterns, "and"))
            });
        Err(self.scope.report(error))
    }

    fn pipe(&mut self, input: &Expr, calls: &[Call]) -> Outcome {
        let value = self.value(input);
        let is_kernel = stages::signature(&calls[0].name, true).is_ok();
        match &value {
            Ok(Value::Text(_)) if !is_kernel => {}
            Ok(value) => {
                if let Some(chain) = value.as_chain() {
                    return self.chain(chain, calls);
                }
            }
            Err(_) if is_kernel => return Err(Reported),
            Err(_) => {}
        }
        let stream = value.and_then(|value| match value.as_stream() {
            Some(stream) => Ok(stream),
            None => self.wrong_type("a stream starts with a dataset", &value, &input.span),
        });
        let dataset = stream.as_ref().ok().map(|stream| &stream.dataset);
        let added: Vec<_> = calls.iter().map(|call| Ok((self.stage(call, dataset)?, call.span.clone()))).collect();
        let mut stream = Arc::unwrap_or_clone(stream?);
        stream.stages.extend(added.into_iter().collect::<Outcome<Vec<_>>>()?);
        if let Some((_, span)) = stream.stages.get(MAX_STAGES) {
            return self.past_limit(format!("a stream has more than {MAX_STAGES} stages"), span);
        }
        Ok(Value::Stream(Arc::new(stream)))
    }

    /// Finds misspellings in a branch that is not taken.
    fn check_unevaluated(&mut self, expr: &Expr) {
        let mut unread = vec![expr];
        while let Some(expr) = unread.pop() {
            match &expr.form {
                Form::Name(name) => self.scope.check_name(name),
                Form::Quantity { .. } => _ = self.form(expr),
                Form::Call(call) => _ = self.or_report(functions::signature(&call.name)),
                // Which columns there are depends on the dataset.
                Form::Pipe(_, calls) if stages::signature(&calls[0].name, true).is_ok() => {
                    calls.iter().for_each(|call| _ = self.or_report(stages::signature(&call.name, true)));
                    continue;
                }
                Form::Pipe(input, calls) => {
                    calls.iter().for_each(|call| _ = self.or_report(stages::signature(&call.name, false)));
                    let arguments =
                        calls.iter().filter(|call| call.name.text() != "select").flat_map(|call| &call.arguments);
                    unread.extend(arguments.map(|argument| &argument.value).chain([&**input]));
                    continue;
                }
                _ => {}
            }
            unread.extend(expr.children());
        }
    }
}

impl Value {
    /// A dataset is the stream of its files.
    pub fn as_stream(&self) -> Option<Arc<Stream>> {
        match self {
            Self::Stream(stream) => Some(stream.clone()),
            Self::Block(block) if block.kind == "dataset" => {
                Some(Arc::new(Stream { dataset: block.clone(), stages: Vec::new() }))
            }
            _ => None,
        }
    }
}
