//! Reads a `rules` block. It is evaluated without `--set`, so that no override can bend the rules.

use super::evaluator::{BlockId, Evaluator};
use super::patterns;
use super::program::Program;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::expr::{Outcome, Reported, Value};
use crate::lang::spec::{Division, INVALID, Kind, Pattern, Rule, Rulebook, Subject, Word, fields};

const BUILT_IN_OUTCOMES: [&str; 2] = ["warning", INVALID];

/// The ancestry of a workload, which selects its reference. `lineage` holds its declaration and the declarations of its
/// bases. `names` are matched instead if no declaration in `lineage` is a reference.
pub struct Descent<'a> {
    pub lineage: &'a [Span],
    pub names: Vec<&'a str>,
}

pub fn read(program: &Program, rules: &Span, descent: &Descent, errors: &mut Vec<Diagnostic>) -> Option<Rulebook> {
    let mut evaluator = Evaluator::new(program, &[]);
    let rulebook = evaluator.rulebook(rules, descent);
    errors.append(&mut evaluator.errors);
    rulebook.ok()
}

impl Evaluator<'_> {
    fn rulebook(&mut self, identity: &Span, descent: &Descent) -> Outcome<Rulebook> {
        let id = self.top_level(identity)?;
        self.evaluate_all(id);
        let mut references = Vec::new();
        let mut block_names = Vec::new();
        if let Value::List(items) = self.field_named(id, "references")? {
            for block in items.iter().filter_map(|item| if let Value::Block(block) = item { Some(block) } else { None })
            {
                references.push(block.identity.clone());
                self.collect_block_names(block.handle, &mut block_names);
            }
        }
        let divisions = self.inners_of(id, Kind::Division)?.into_iter().map(|inner| self.division(inner, &block_names));
        let divisions: Vec<Division> = divisions.collect::<Outcome<_>>()?;
        if self.blocks[id].broken.is_empty() && (references.is_empty() || divisions.is_empty()) {
            let message = format!("rules `{}` need `references` and a `division`", identity.text());
            return Err(self.report(Diagnostic::new(Code::MissingField, message).at(identity, "incomplete")));
        }
        let rules = self.inners_of(id, Kind::Rule)?.into_iter().map(|inner| self.rule(inner, &divisions, &block_names));
        let rules = rules.collect::<Vec<_>>().into_iter().collect::<Outcome<_>>()?;
        let by_name = || descent.names.iter().find_map(|name| references.iter().find(|other| other.text() == *name));
        let reference = descent.lineage.iter().find(|base| references.contains(base)).or_else(by_name).cloned();
        Ok(Rulebook { identity: identity.clone(), divisions, rules, references, reference, block_names })
    }

    fn inners_of(&mut self, id: BlockId, kind: Kind) -> Outcome<Vec<BlockId>> {
        let inners = self.blocks[id].inners.iter().enumerate().filter(|(_, inner)| inner.kind == kind);
        inners.map(|(index, _)| index).collect::<Vec<_>>().into_iter().map(|index| self.instance(id, index)).collect()
    }

    fn collect_block_names(&mut self, id: BlockId, names: &mut Vec<String>) {
        for kind in [Kind::Dataset, Kind::Model, Kind::Service, Kind::Phase] {
            for inner in self.inners_of(id, kind).unwrap_or_default() {
                let name = self.blocks[inner].name.to_string();
                if !names.contains(&name) {
                    names.push(name);
                }
                self.collect_block_names(inner, names);
            }
        }
    }

    fn place_of(&self, id: BlockId, field: &str) -> Span {
        self.blocks[id].fields.get(field).map_or(&self.blocks[id].lineage[0], |slot| &slot.assignment.span).clone()
    }

    fn pattern(&mut self, value: &Value, place: &Span, block_names: &[String]) -> Outcome<Pattern> {
        let pattern = patterns::from_value(value).ok_or(Reported)?;
        let Pattern::Path(path) = &pattern else { return Ok(pattern) };
        let blocks = || block_names.iter().map(String::as_str);
        let any = || blocks().chain(fields::all().map(|field| field.name));
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        let error =
            |name: &str| Diagnostic::new(Code::UnknownField, format!("no reference has `{name}`, as in `{path}`"));
        let error = match rest.split('.').find(|name| !any().any(|known| known == *name)) {
            _ if !blocks().any(|known| known == head) => {
                error(head).suggest(head, blocks().chain(Kind::WORDS.iter().copied()))
            }
            Some(name) => error(name).suggest(name, any()),
            None => return Ok(pattern),
        };
        Err(self.report(error.at(place, "named here")))
    }

    fn division(&mut self, id: BlockId, block_names: &[String]) -> Outcome<Division> {
        let name = self.blocks[id].lineage[0].clone();
        let place = self.place_of(id, "may_change");
        if BUILT_IN_OUTCOMES.contains(&name.text()) {
            let error = Diagnostic::new(Code::Repeated, format!("`{}` is a verdict of its own", name.text()));
            return Err(self.report(error.at(&name, "choose another name for the division")));
        }
        let may_change = match self.field_named(id, "may_change")? {
            Value::List(items) => {
                items.iter().map(|item| self.pattern(item, &place, block_names)).collect::<Outcome<_>>()?
            }
            _ => Vec::new(),
        };
        Ok(Division { name: name.text().into(), may_change })
    }

    fn rule(&mut self, id: BlockId, divisions: &[Division], block_names: &[String]) -> Outcome<Rule> {
        let block = &self.blocks[id];
        let name = block.lineage[0].clone();
        let doc = block.doc.clone();
        if !block.fields.contains_key("require") && block.broken.is_empty() {
            let error = Diagnostic::new(Code::MissingField, format!("rule `{}` needs `require`", name.text()));
            return Err(self.report(error.at(&name, "incomplete").help("for example: `require = ranks <= 64`")));
        }
        let subject = block.subject.unwrap_or(Subject::Workload);
        let otherwise = self.text_named(id, "otherwise")?.unwrap_or(INVALID.into());
        let outcomes = || divisions.iter().map(|division| division.name.as_str()).chain(BUILT_IN_OUTCOMES);
        if !outcomes().any(|outcome| outcome == otherwise) {
            let error = Diagnostic::new(Code::UnknownName, format!("there is no division `{otherwise}`"));
            return Err(
                self.report(error.at(&self.place_of(id, "otherwise"), "set here").choices(&otherwise, outcomes()))
            );
        }
        let place = self.place_of(id, "suggest");
        let suggest = match self.field_named(id, "suggest")? {
            Value::None => None,
            value => Some(self.pattern(&value, &place, block_names)?),
        };
        if let Some(Pattern::Field(field)) = &suggest
            && field.ty.step().is_none()
        {
            let message = format!("`{}` has no smallest value to suggest", field.name);
            return Err(
                self.report(Diagnostic::new(Code::WrongType, message).at(&place, "expected a count, a size or a time"))
            );
        }
        Ok(Rule { name, subject, otherwise, suggest, cites: self.text_named(id, "cites")?, doc })
    }

    fn text_named(&mut self, id: BlockId, name: &str) -> Outcome<Option<String>> {
        Ok(if let Value::Text(text) = self.field_named(id, name)? { Some(text.to_string()) } else { None })
    }
}
