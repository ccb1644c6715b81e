//! The values of fields, `let`s and `param`s, each evaluated once, on demand.

use std::sync::Arc;

use super::evaluator::{Block, BlockId, Cell, Evaluator, Part, Placed, Right, Slot};
use super::names::{Place, Plain};
use super::patterns;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::expr::{self, Dimension, Outcome, Quantity, Reported, Scope as _, Stream, Value};
use crate::lang::spec::fields::{self, Field, FieldDefault};
use crate::lang::spec::{Change, Element, Kind, Type, Word};
use crate::lang::syntax;
use crate::lang::syntax::tree::{Expr, Form};

impl Evaluator<'_> {
    pub fn field(&mut self, id: BlockId, field: &'static Field) -> Outcome {
        match self.cell(Cell::Field(id, field.name))? {
            Value::None if !self.is_set_to_none(id, field) => self.preset(id, field),
            value => Ok(value),
        }
    }

    /// Whether a field whose value is `none` was explicitly set to it, and treats `none` as different from its default.
    pub fn is_set_to_none(&self, id: BlockId, field: &Field) -> bool {
        matches!(field.default, FieldDefault::WordUnlessNone(_)) && self.blocks[id].fields.contains_key(field.name)
    }

    pub fn field_named(&mut self, id: BlockId, name: &str) -> Outcome {
        self.field(id, self.table_entry(id, name))
    }

    fn table_entry(&self, id: BlockId, name: &str) -> &'static Field {
        self.blocks[id].kind.and_then(|kind| fields::find(kind, name)).expect("a field of the table")
    }

    pub fn preset(&mut self, id: BlockId, field: &Field) -> Outcome {
        Ok(match (field.default, &self.blocks[id]) {
            (preset, _) if let Some(value) = preset.constant() => value,
            (FieldDefault::TwiceWorkers, _) => return self.product(id, &[Value::count(2)], &["workers"]),
            (_, Block { home: Some(home), name, .. }) => Value::Text(format!("{}/{name}", home.text()).into()),
            (_, Block { name, .. }) => Value::Text(name.clone()),
        })
    }

    /// The value that was assigned, which is `none` for an unset field.
    pub fn cell(&mut self, cell: Cell) -> Outcome {
        // Most fields are unset.
        if let Cell::Field(id, name) = cell
            && !self.blocks[id].fields.contains_key(name)
            && !self.blocks[id].overlays.contains_key(name)
        {
            return Ok(Value::None);
        }
        if let Some(known) = self.values.get(&cell) {
            return known.clone();
        }
        if let Some(start) = self.pending.iter().position(|(pending, _)| *pending == cell) {
            return Err(self.report(cycle(&self.pending[start..])));
        }
        let (id, slot, field) = match &cell {
            Cell::Field(id, name) => (*id, self.blocks[*id].fields.get(name), Some(self.table_entry(*id, name))),
            Cell::Binding(id, name) => (*id, self.blocks[*id].bindings.get(name), None),
        };
        let slot = slot.cloned();
        let place = slot.as_ref().map_or(&self.blocks[id].lineage[0], |slot| &slot.assignment.path[0]).clone();
        self.pending.push((cell.clone(), place));
        let mut value = slot.as_ref().map_or(Ok(Value::None), |slot| self.slot(id, slot, field));
        match (field, &slot, &value) {
            (Some(field), _, Ok(named)) => value = self.overlay(id, field, named.clone(), slot.as_ref()),
            (None, Some(slot), Ok(value)) => self.note_change(slot.assignment.path[0].text().into(), value, slot),
            _ => {}
        }
        self.pending.pop();
        self.values.insert(cell, value.clone());
        value
    }

    /// Records the value of a slot if it replaced another.
    pub fn note_change(&mut self, path: String, value: &Value, slot: &Slot) {
        let is_new_binding =
            slot.replaced.is_none() && self.pending.last().is_some_and(|(cell, _)| matches!(cell, Cell::Binding(..)));
        if slot.assignment.override_index.is_some() || (slot.layer > 0 && !is_new_binding) {
            let origin = slot.assignment.span.clone();
            let replaced = slot.replaced.clone();
            self.changes.push(Change { path, value: value.clone(), origin, replaced });
        }
    }

    fn slot(&mut self, id: BlockId, slot: &Slot, field: Option<&'static Field>) -> Outcome {
        self.used_overrides.extend(slot.assignment.override_index);
        let scope = self.inside(id, &slot.outer);
        let table = match field.map(|field| field.ty) {
            Some(Type::Transforms) => self.field_named(id, "read")?.as_stream().map(|stream| stream.dataset.clone()),
            _ => None,
        };
        let mut place = Place { evaluator: self, scope, itself: field.map(|field| Plain::Field(id, field)), table };
        let takes_text = match field {
            Some(field) => matches!(field.ty, Type::Text),
            None => slot.replaced.as_ref().is_some_and(|replaced| replaced.text().starts_with('"')),
        };
        let expr: Arc<Expr> = match &slot.assignment.right {
            Right::Expr(expr) => expr.clone(),
            Right::Argument(text) if takes_text => return Ok(Value::Text(unquoted(text.text()).into())),
            Right::Argument(text) => syntax::parse_expr(text).map_err(|error| place.report(error))?.into(),
            Right::Pinned(value) => return adopt(value, &mut place),
        };
        let Some(field) = field else { return expr::evaluate(&expr, &mut place) };
        match (field.ty, &expr.form) {
            (Type::Patterns, _) => return patterns::list(&expr, &mut place),
            (Type::Pattern, _) => return patterns::one(&expr, &mut place),
            (Type::Outcome, Form::Name(name)) => return Ok(Value::Text(name.text().into())),
            _ => {}
        }
        match expr::evaluate(&expr, &mut place)? {
            Value::None => Ok(Value::None),
            value => field.ty.admit(field.name, &value).map_err(|mut mismatch| {
                mismatch.help.get_or_insert_with(|| format!("`{}`: {}", field.name, field.doc));
                self.report(mismatch.report(&format!("`{}`", field.name), &value, &expr.span))
            }),
        }
    }

    /// Applies `cluster.hosts = 2` to a copy of the block that `cluster` names, or to an empty one.
    fn overlay(&mut self, id: BlockId, field: &Field, named: Value, slot: Option<&Slot>) -> Outcome {
        let (Type::Block(kind), Some(overlays)) = (field.ty, self.blocks[id].overlays.get(field.name)) else {
            return Ok(named);
        };
        // Replacing the field as a whole discards what earlier layers did to its parts.
        let since = slot.map_or(0, |slot| slot.layer);
        let mut definitions: Vec<Placed> = overlays.iter().filter(|overlay| overlay.layer >= since).cloned().collect();
        let Some(first @ Placed { part: Part::Assign(assignment), .. }) = definitions.first() else { return Ok(named) };
        let block = Block::new(Some(kind), field.name, &assignment.span);
        if let Value::Block(base) = named {
            definitions.insert(0, Placed { part: Part::Copy(base.handle), ..first.clone() });
        }
        self.assemble(block, &definitions).map(|copy| self.reference(copy))
    }

    /// Fails if `name` can only be known by scanning existing files, since a source is compiled without its data.
    pub fn check_is_known(&mut self, id: BlockId, name: &str) -> Outcome<()> {
        let needed: &[&'static str] = match name {
            "files" => &["files"],
            "samples_per_file" => &["samples_per_file"],
            "samples" => &["files", "samples_per_file"],
            "bytes" => &["sample_size"],
            _ => &[],
        };
        let Some(existing) = self.blocks[id].fields.get("existing").map(|slot| slot.assignment.span.clone()) else {
            return Ok(());
        };
        for field in needed {
            if self.cell(Cell::Field(id, field))? == Value::None
                && self.cell(Cell::Field(id, "existing"))? != Value::None
            {
                let message = format!("`{}.{name}` is not known until its files are scanned", self.blocks[id].name);
                let error = Diagnostic::new(Code::MissingField, message).at(&existing, "these files decide it");
                return Err(self.report(error.help("set `files` and `samples_per_file` beside `existing`, or write the figure that `wlrun inspect` gives")));
            }
        }
        Ok(())
    }

    pub fn readable(&mut self, id: BlockId, name: &str) -> Outcome {
        match name {
            "samples" => self.product(id, &[], &["files", "samples_per_file"]),
            "bytes" => {
                self.sample_bytes(id).and_then(|bytes| self.product(id, &[bytes], &["files", "samples_per_file"]))
            }
            _ => Ok(Value::Text(self.blocks[id].name.clone())),
        }
    }

    /// The nominal payload of a dataset's sample.
    fn sample_bytes(&mut self, id: BlockId) -> Outcome {
        for name in ["sample_size", "file_size"] {
            match self.field_named(id, name)? {
                Value::None => {}
                size => return Ok(size),
            }
        }
        if let Value::List(axes) = self.field_named(id, "shape")? {
            let width = self.element_bytes(id)?;
            return self.product(id, &[&*axes, &[width]].concat(), &[]);
        }
        let mut total = Quantity::new(0, Dimension::SIZE);
        for index in 0..self.blocks[id].inners.len() {
            if self.blocks[id].inners[index].kind == Kind::Column {
                let column = self.instance(id, index)?;
                let width = self.element_bytes(column)?;
                let Value::Number(bytes) = self.product(column, &[width], &["count", "length", "coverage"])? else {
                    continue;
                };
                total = total.plus(bytes).ok_or_else(|| self.too_large_to_count(id))?;
            }
        }
        Ok(Value::Number(total))
    }

    fn element_bytes(&mut self, id: BlockId) -> Outcome {
        let Value::Word(word) = self.field_named(id, "type")? else {
            let error =
                Diagnostic::new(Code::MissingField, format!("`{}` has no size without a `type`", self.blocks[id].name));
            return Err(self.report(error.at(&self.blocks[id].lineage[0], "its size is needed")));
        };
        let bytes = Element::from_word(word).ok_or(Reported)?.bytes();
        Ok(Value::Number(Quantity::new(i128::from(bytes), Dimension::SIZE)))
    }

    /// Multiplies `factors` and the named fields, taking a distribution's mean.
    fn product(&mut self, id: BlockId, factors: &[Value], names: &[&str]) -> Outcome {
        let named = names.iter().map(|name| self.field_named(id, name)).collect::<Outcome<Vec<_>>>()?;
        let product = factors.iter().chain(&named).try_fold(Quantity::count(1), |product, factor| match factor {
            Value::Distribution(distribution) => product.times(distribution.mean),
            Value::Number(number) => product.times(*number),
            _ => None,
        });
        product.map(Value::Number).ok_or_else(|| self.too_large_to_count(id))
    }

    fn too_large_to_count(&mut self, id: BlockId) -> Reported {
        let error = Diagnostic::new(Code::Arithmetic, "this block's size cannot be held exactly");
        self.report(error.at(&self.blocks[id].lineage[0], "more than 38 digits"))
    }
}

/// Shells strip quotes, but people used to `.wl` add them all the same. A script from Windows adds a carriage return.
fn unquoted(text: &str) -> &str {
    let text = text.trim_end_matches('\r');
    text.strip_prefix(['"', '“']).and_then(|text| text.strip_suffix(['"', '”'])).unwrap_or(text)
}

/// Replaces the handles of another evaluator in a pinned value.
fn adopt(value: &Value, place: &mut Place) -> Outcome {
    match value {
        Value::Block(block) if matches!(block.kind, "model" | "dataset") => place.name(&block.identity),
        // The block's fields are pinned one by one.
        Value::Block(block) => {
            let id = place.evaluator.add_block(Block::new(Kind::from_word(block.kind), &block.name, &block.identity));
            Ok(place.evaluator.reference(id))
        }
        Value::Stream(stream) => match place.name(&stream.dataset.identity)? {
            Value::Block(dataset) => Ok(Value::Stream(Arc::new(Stream { dataset, stages: stream.stages.clone() }))),
            _ => Err(Reported),
        },
        other => Ok(other.clone()),
    }
}

fn cycle(cells: &[(Cell, Span)]) -> Diagnostic {
    let names: Vec<&str> = cells.iter().chain(&cells[..1]).map(|(_, place)| place.text()).collect();
    let error = Diagnostic::new(Code::Cycle, format!("`{}` depends on itself: {}", names[0], names.join(" → ")));
    cells.iter().zip(&names[1..]).fold(error, |error, ((_, place), next)| error.at(place, format!("needs `{next}`")))
}
