//! Field patterns, as in `may_change` and `suggest`. They are read rather than evaluated, and held as texts.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::{self, Outcome, Scope, Value};
use crate::lang::spec::{Kind, Pattern, Word, fields};
use crate::lang::syntax::tree::{Expr, Form, Operator};

/// Reads a list of patterns: `[ranks, dataset.files]`, another division's list, or a sum of such lists.
pub fn list(expr: &Expr, scope: &mut dyn Scope) -> Outcome {
    match &expr.form {
        Form::List(items) => {
            let patterns: Vec<Outcome> = items.iter().map(|item| one(item, scope)).collect();
            patterns.into_iter().collect::<Outcome<_>>().map(Value::List)
        }
        Form::Binary(Operator::Add, left, right) => match (list(left, scope), list(right, scope)?) {
            (Ok(Value::List(left)), Value::List(right)) => Ok(Value::List([left, right].concat().into())),
            (left, _) => left.and_then(|_| Err(scope.report(not_a_pattern(expr)))),
        },
        Form::Member(_, name) if name.text() == "may_change" => expr::evaluate(expr, scope),
        Form::None | Form::Broken => expr::evaluate(expr, scope),
        _ => Err(scope.report(not_a_pattern(expr))),
    }
}

pub fn one(expr: &Expr, scope: &mut dyn Scope) -> Outcome {
    match expr.form {
        Form::None | Form::Broken => expr::evaluate(expr, scope),
        _ => text(expr).map(|text| Value::Text(text.into())).map_err(|error| scope.report(error)),
    }
}

pub fn from_value(value: &Value) -> Option<Pattern> {
    let Value::Text(text) = value else { return None };
    let field = text.split_once('.').and_then(|(kind, name)| fields::find(Kind::from_word(kind)?, name));
    Some(field.map_or_else(|| Pattern::Path(text.to_string()), Pattern::Field))
}

fn text(expr: &Expr) -> Result<String, Diagnostic> {
    let path = expr.as_path().ok_or_else(|| not_a_pattern(expr))?;
    let (kind, name) = match path[..] {
        [name] => (Kind::Workload, name),
        [kind, name] if let Some(kind) = Kind::from_word(kind.text()) => (kind, name),
        _ => return Ok(path.iter().map(|name| name.text()).collect::<Vec<_>>().join(".")),
    };
    fields::find(kind, name.text()).map(|field| format!("{kind}.{}", field.name)).ok_or_else(|| {
        let error = Diagnostic::new(Code::UnknownField, format!("a {kind} has no field `{}`", name.text()))
            .at(name, "unknown field");
        match fields::all().find(|field| field.name == name.text()) {
            Some(field) => error.meant(expr.span.text(), vec![format!("{}.{}", field.kind, field.name)]),
            None => error.choices(name.text(), fields::of(kind).map(|field| field.name)),
        }
    })
}

fn not_a_pattern(expr: &Expr) -> Diagnostic {
    Diagnostic::new(Code::WrongType, "a field pattern is `field`, `KIND.field` or `BLOCK.field`")
        .at(&expr.span, "not a field pattern")
        .help("for example: may_change = [ranks, dataset.files, train.workers]")
}
