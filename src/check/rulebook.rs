//! Reads a `rules` block. It is evaluated without `--set`, so that no override can bend the rules.

use super::evaluator::Evaluator;
use super::program::Program;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::expr::{Outcome, Reported, Value};
use crate::spec::fields::{self, Field};
use crate::spec::{Division, Kind, Rulebook, Word};
use crate::syntax::tree::{Expr, Form};

/// `lineage` is the workload's identity, then those of its bases.
pub fn read(program: &Program, rules: &Span, lineage: &[Span], errors: &mut Vec<Diagnostic>) -> Option<Rulebook> {
    let mut evaluator = Evaluator::new(program, &[]);
    let rulebook = evaluator.rulebook(rules, lineage);
    errors.append(&mut evaluator.errors);
    rulebook.ok()
}

impl Evaluator<'_> {
    fn rulebook(&mut self, rules: &Span, lineage: &[Span]) -> Outcome<Rulebook> {
        let id = self.top_level(rules)?;
        self.evaluate_all(id);
        let references: Vec<Span> = match self.field_named(id, "references")? {
            Value::List(items) => items.iter().filter_map(identity).collect(),
            _ => Vec::new(),
        };
        let block = &self.blocks[id];
        if block.broken.is_empty() && (references.is_empty() || block.inners.is_empty()) {
            let error = Diagnostic::new(
                Code::MissingField,
                format!("rules `{}` need `references` and a `division`", rules.text()),
            );
            return Err(self.report(error.at(rules, "incomplete")));
        }
        let mut divisions = Vec::new();
        for index in 0..self.blocks[id].inners.len() {
            let division = self.instance(id, index)?;
            let name = self.blocks[division].lineage[0].clone();
            if matches!(name.text(), "invalid" | "warning") {
                let error = Diagnostic::new(Code::Repeated, format!("`{}` is a verdict of its own", name.text()));
                return Err(self.report(error.at(&name, "choose another name for the division")));
            }
            let may_change = match self.field_named(division, "may_change")? {
                Value::List(patterns) => patterns.iter().filter_map(pattern_of).collect(),
                _ => Vec::new(),
            };
            divisions.push(Division { name: name.text().into(), may_change });
        }
        let by_descent = lineage.iter().find(|base| references.contains(base));
        let reference =
            by_descent.or_else(|| references.iter().find(|other| other.text() == lineage[0].text())).cloned();
        Ok(Rulebook { name: rules.text().into(), divisions, references, reference })
    }
}

fn identity(value: &Value) -> Option<Span> {
    let Value::Block(block) = value else { return None };
    Some(block.identity.clone())
}

fn pattern_of(value: &Value) -> Option<(Kind, &'static str)> {
    let Value::Text(text) = value else { return None };
    let (kind, name) = text.split_once('.')?;
    fields::find(Kind::from_word(kind)?, name).map(|field| (field.kind, field.name))
}

/// Reads `[ranks, dataset.files]` as a list of texts of the form `KIND.field`.
pub fn patterns(list: &Expr, errors: &mut Vec<Diagnostic>) -> Outcome {
    let items = match &list.form {
        Form::List(items) => items,
        Form::None => return Ok(Value::None),
        Form::Broken => return Err(Reported),
        _ => {
            errors.push(not_a_pattern(list));
            return Err(Reported);
        }
    };
    let known = errors.len();
    let fields = items.iter().filter_map(|item| pattern(item).map_err(|error| errors.push(error)).ok());
    let texts = fields.map(|field| Value::Text(format!("{}.{}", field.kind, field.name).into())).collect();
    if errors.len() > known { Err(Reported) } else { Ok(Value::List(texts)) }
}

fn pattern(item: &Expr) -> Result<&'static Field, Diagnostic> {
    let (kind, name) = match item.as_path().as_deref() {
        Some([name]) => (Kind::Workload, *name),
        Some([kind, name]) => (Kind::from_word(kind.text()).ok_or_else(|| not_a_pattern(item))?, *name),
        _ => return Err(not_a_pattern(item)),
    };
    fields::find(kind, name.text()).ok_or_else(|| {
        let error = Diagnostic::new(Code::UnknownField, format!("a {kind} has no field `{}`", name.text()))
            .at(name, "unknown field");
        match fields::ALL.iter().find(|field| field.name == name.text()) {
            Some(field) => error.help(format!("did you mean `{}.{}`?", field.kind, field.name)),
            None => error.choices(name.text(), fields::of(kind).map(|field| field.name)),
        }
    })
}

fn not_a_pattern(expr: &Expr) -> Diagnostic {
    Diagnostic::new(Code::WrongType, "`may_change` must be a list of `field` or `KIND.field`")
        .at(&expr.span, "not a field pattern")
        .help("for example: [ranks, dataset.files, phase.workers]")
}
