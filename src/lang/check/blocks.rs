//! Assembles a block from its layers: `extends`, redeclared inner blocks and dotted paths.

use std::sync::Arc;

use super::evaluator::{Assignment, Block, BlockId, Evaluator, Inner, Lazy, Part, Placed, Right, Scope, Slot};
use super::names::Target;
use crate::base::diagnostic::{Code, Diagnostic, Span, closest};
use crate::base::human;
use crate::lang::expr::{Outcome, Reported, Value};
use crate::lang::spec::{Kind, Subject, Type, Word, fields};
use crate::lang::syntax::tree::{self, Form, Name};

const MAX_BLOCK_DEPTH: usize = 4;
const MAX_BLOCKS: usize = 50_000;
const MAX_PARTS: usize = 100_000;
const MAX_DERIVATION: usize = 64;

impl Evaluator<'_> {
    /// The inner block number `index` of `parent`, assembled on first use.
    pub fn instance(&mut self, parent: BlockId, index: usize) -> Outcome<BlockId> {
        let inner = &mut self.blocks[parent].inners[index];
        let kind = inner.kind;
        let name = inner.name.clone();
        match inner.state {
            Lazy::Done(done) => return done,
            Lazy::InProgress => {
                let error = Diagnostic::new(Code::Cycle, format!("`{}` extends itself", name.text()));
                return Err(self.report(error.at(&name, "its bases lead back here")));
            }
            Lazy::Untouched => inner.state = Lazy::InProgress,
        }
        let definitions = inner.definitions.clone();
        let nesting = self.blocks[parent].nesting + 1;
        let built = if nesting > MAX_BLOCK_DEPTH || self.blocks.len() > MAX_BLOCKS {
            let message = format!("blocks may nest {MAX_BLOCK_DEPTH} deep, and number {MAX_BLOCKS}");
            let error = Diagnostic::new(Code::Limit, message).at(&name, "the limit is reached here");
            Err(self.report(error.help("a block cannot extend one that holds it")))
        } else {
            self.assemble(Block { nesting, ..Block::new(Some(kind), name.text(), &name) }, &definitions)
        };
        self.blocks[parent].inners[index].state = Lazy::Done(built);
        built
    }

    /// Expands `definitions`, which are parts of the enclosing block, into the parts of `block`.
    pub fn assemble(&mut self, mut block: Block, definitions: &[Placed]) -> Outcome<BlockId> {
        let mut layers = 0;
        for definitions in definitions.chunk_by(|a, b| a.layer == b.layer) {
            let mut layer_parts = Vec::new();
            for definition in definitions {
                let place = |part, home| Placed { part, outer: definition.outer.clone(), layer: 0, home };
                match &definition.part {
                    Part::Copy(base) => {
                        let base = &self.blocks[*base];
                        block.name = base.name.clone();
                        block.lineage = base.lineage.clone();
                        block.doc = base.doc.clone();
                        block.home = base.home.clone();
                        inherit(&mut block, base, &mut layers);
                    }
                    Part::Block(declared) => {
                        if layers == 0 {
                            block.doc = declared.doc.clone();
                            block.home = definition.home.clone();
                        }
                        if let Some(path) = &declared.base {
                            let base = self.base(&block, path, &definition.outer)?;
                            block.lineage.extend(self.blocks[base].lineage.iter().cloned());
                            inherit(&mut block, &self.blocks[base], &mut layers);
                        }
                        block.subject = declared
                            .subject
                            .as_ref()
                            .and_then(|word| Subject::from_word(word.text()))
                            .or(block.subject);
                        let is_workload = block.kind == Some(Kind::Workload);
                        let home = if is_workload { Some(declared.name.clone()) } else { definition.home.clone() };
                        for item in &declared.items {
                            layer_parts.extend(self.part_of(item, block.kind).map(|part| place(part, home.clone())));
                        }
                    }
                    other => layer_parts.push(place(other.clone(), definition.home.clone())),
                }
            }
            Arc::make_mut(&mut block.parts)
                .extend(layer_parts.into_iter().map(|part| Placed { layer: layers, ..part }));
            layers += 1;
            if block.parts.len() > MAX_PARTS || block.lineage.len() > MAX_DERIVATION {
                return Err(self.too_large(&block.lineage[0]));
            }
        }
        Ok(self.add_block(block))
    }

    fn too_large(&mut self, name: &Name) -> Reported {
        let message = format!("a block may have {MAX_PARTS} statements and {MAX_DERIVATION} bases");
        self.report(Diagnostic::new(Code::Limit, message).at(name, "this one has more"))
    }

    fn base(&mut self, block: &Block, path: &[Name], scope: &Arc<Scope>) -> Outcome<BlockId> {
        // A base's assembly takes about as much stack as this many nested expressions.
        const COST: usize = 4;
        if self.depth >= COST * MAX_DERIVATION {
            return Err(self.too_large(&block.lineage[0]));
        }
        self.depth += COST;
        let base = self.follow(path, scope, &block.lineage[0]);
        self.depth -= COST;
        let kind = block.kind.map_or("file", Kind::word);
        match base? {
            Value::Block(base) if base.kind == kind => Ok(base.handle),
            other => {
                let error = Diagnostic::new(Code::WrongType, format!("a `{kind}` can only extend another `{kind}`"));
                Err(self.report(error.at(&path[0].to(&path[path.len() - 1]), format!("this is {}", other.describe()))))
            }
        }
    }

    /// Sorts a block's parts into its fields, bindings and inner blocks, layer by layer.
    pub fn add_block(&mut self, block: Block) -> BlockId {
        let id = self.blocks.len();
        let parts = block.parts.clone();
        // Placing a part may assemble other blocks, so this block takes its id first.
        self.blocks.push(block);
        for layer in parts.chunk_by(|a, b| a.layer == b.layer) {
            let rest: Vec<&Placed> = layer.iter().filter(|placed| !self.remove_inner(id, placed)).collect();
            for placed in &rest {
                match &placed.part {
                    Part::Binding(binding) => self.declare_binding(id, binding, placed),
                    Part::Block(declared) => self.declare_block(id, declared, placed),
                    Part::Broken(text) => self.blocks[id].broken.push(text.clone()),
                    Part::Assign(_) | Part::Copy(_) => {}
                }
            }
            for placed in rest {
                if let Part::Assign(assignment) = &placed.part {
                    self.assign(id, assignment, placed);
                }
            }
        }
        id
    }

    /// Carries out `inner = none`, and returns whether `placed` was such an assignment.
    fn remove_inner(&mut self, id: BlockId, placed: &Placed) -> bool {
        let Part::Assign(assignment @ Assignment { path, .. }) = &placed.part else { return false };
        let is_none = match &assignment.right {
            Right::Expr(expr) => matches!(expr.form, Form::None),
            Right::Argument(text) => text.text().trim() == "none",
            Right::Pinned(_) => false,
        };
        let block = &mut self.blocks[id];
        let (true, [name], Some(_)) = (is_none, path.as_slice(), block.kind) else { return false };
        let Some(index) = block.inner(name.text()) else { return false };
        block.remove_inner(index);
        self.used_overrides.extend(assignment.override_index);
        true
    }

    fn repeated(&mut self, name: &str, again: &Span, first: &Span) {
        let error = Diagnostic::new(Code::Repeated, format!("`{name}` is given twice")).at(again, "again here");
        self.report(if first.source.is_argument {
            error.help(format!("an earlier `{first}` gives it too: keep one"))
        } else {
            error.at(first, "first here")
        });
    }

    fn declare_binding(&mut self, id: BlockId, binding: &tree::Binding, placed: &Placed) {
        let name = binding.name.text();
        let block = &self.blocks[id];
        let earlier = block.bindings.get(name);
        let same_layer = earlier.filter(|slot| slot.layer == placed.layer).map(|slot| slot.assignment.path[0].clone());
        if let Some(first) = same_layer.or_else(|| block.inner(name).map(|index| block.inners[index].name.clone())) {
            return self.repeated(name, &binding.name, &first);
        }
        let assignment = Assignment {
            path: vec![binding.name.clone()],
            right: Right::Expr(binding.value.clone()),
            span: binding.name.to(&binding.value.span),
            override_index: None,
        };
        let slot = Slot { is_param: binding.is_param, ..slot(&assignment, placed, earlier) };
        Arc::make_mut(&mut self.blocks[id].bindings).insert(name.into(), slot);
    }

    fn declare_block(&mut self, id: BlockId, declared: &tree::Block, placed: &Placed) {
        let kind = match inner_kind(self.blocks[id].kind, declared) {
            Ok(kind) => kind,
            Err(error) => {
                self.report(error);
                return self.blocks[id].broken.push(declared.name.clone());
            }
        };
        let definition = Placed { outer: self.inside(id, &placed.outer), ..placed.clone() };
        let name = declared.name.text();
        let block = &mut self.blocks[id];
        let first = match (block.bindings.get(name), block.inner(name).map(|index| &mut block.inners[index])) {
            (Some(slot), _) => slot.assignment.path[0].clone(),
            (_, Some(inner))
                if inner.kind != kind || inner.definitions.iter().any(|other| other.layer == placed.layer) =>
            {
                inner.name.clone()
            }
            (_, Some(inner)) => return inner.definitions.push(definition),
            (_, None) => {
                let name = declared.name.clone();
                return block.push_inner(Inner { name, kind, definitions: vec![definition], state: Lazy::Untouched });
            }
        };
        self.repeated(name, &declared.name, &first);
    }

    pub fn assign(&mut self, id: BlockId, assignment: &Assignment, placed: &Placed) {
        let head = &assignment.path[0];
        let block = &self.blocks[id];
        let field = block.kind.and_then(|kind| fields::find(kind, head.text()));
        if assignment.path.len() > 1 {
            return self.assign_within(id, assignment, placed);
        }
        // A `param` keeps its name when the language gains a field that is spelled the same.
        let field_has_priority = block.fields.contains_key(head.text()) || matches!(assignment.right, Right::Pinned(_));
        let param = block.bindings.get(head.text()).filter(|slot| slot.is_param && !field_has_priority);
        let (earlier, field) = match (param, field) {
            (Some(param), _) if param.layer < placed.layer || field.is_none() => (Some(param), None),
            (_, Some(field)) => (block.fields.get(field.name), Some(field)),
            _ => return self.reject(id, assignment, placed),
        };
        if let Some(first) = earlier.filter(|slot| slot.layer == placed.layer) {
            return self.repeated(head.text(), &assignment.span, &first.assignment.span.clone());
        }
        let slot = slot(assignment, placed, earlier);
        let block = &mut self.blocks[id];
        match field {
            Some(field) => block.fields.insert(field.name, slot),
            None => Arc::make_mut(&mut block.bindings).insert(head.text().into(), Slot { is_param: true, ..slot }),
        };
    }

    /// Hands `a.b = value` on to `a`.
    fn assign_within(&mut self, id: BlockId, assignment: &Assignment, placed: &Placed) {
        let head = &assignment.path[0];
        let rest = assignment.path[1..].to_vec();
        let part = Part::Assign(Assignment { path: rest, ..assignment.clone() });
        let definition = Placed { part, outer: self.inside(id, &placed.outer), ..placed.clone() };
        let block = &mut self.blocks[id];
        if let Some(index) = block.inner(head.text()) {
            return block.inners[index].definitions.push(definition);
        }
        match block.kind.map(|kind| fields::find(kind, head.text())) {
            Some(Some(field)) if matches!(field.ty, Type::Block(kind) if kind.is_named_by_field()) => {
                return block.overlays.entry(field.name).or_default().push(definition);
            }
            Some(None) if block.kind == Some(Kind::Workload) && !block.bindings.contains_key(head.text()) => {}
            _ => return self.reject(id, assignment, placed),
        }
        // A workload that changes a top-level block gets its own copy, which hides the original.
        let Ok(Some(Target::Inner(file, index))) = self.resolve(head, &placed.outer, None) else {
            return self.reject(id, assignment, placed);
        };
        let kind = self.blocks[file].inners[index].kind;
        if kind == Kind::Phase || !Kind::Workload.may_hold(kind) {
            return self.reject(id, assignment, placed);
        }
        if let Ok(base) = self.instance(file, index) {
            let definitions = vec![Placed { part: Part::Copy(base), ..definition.clone() }, definition];
            self.blocks[id].push_inner(Inner { name: head.clone(), kind, definitions, state: Lazy::Untouched });
        }
    }

    fn reject(&mut self, id: BlockId, assignment: &Assignment, placed: &Placed) {
        if matches!(assignment.right, Right::Pinned(_)) {
            return;
        }
        let head = &assignment.path[0];
        let outer_value = matches!(self.resolve(head, &placed.outer, None), Ok(Some(Target::Binding(..))));
        let error = unsettable(&self.blocks[id], &assignment.path, outer_value);
        if !self.blocks[id].broken.iter().any(|text| text.text() == head.text()) {
            self.report(error);
        }
        self.blocks[id].broken.push(head.clone());
    }
}

fn inherit(block: &mut Block, base: &Block, layers: &mut usize) {
    let first = *layers;
    block.subject = base.subject.or(block.subject);
    Arc::make_mut(&mut block.parts)
        .extend(base.parts.iter().map(|part| Placed { layer: first + part.layer, ..part.clone() }));
    *layers += base.parts.last().map_or(0, |part| part.layer) + 1;
}

fn slot(assignment: &Assignment, placed: &Placed, earlier: Option<&Slot>) -> Slot {
    let replaced = earlier.and_then(|slot| match &slot.assignment.right {
        Right::Expr(expr) => Some(expr.span.clone()),
        _ => None,
    });
    Slot { assignment: assignment.clone(), outer: placed.outer.clone(), layer: placed.layer, is_param: false, replaced }
}

fn inner_kind(outer: Option<Kind>, declared: &tree::Block) -> Result<Kind, Diagnostic> {
    let word = declared.kind.text();
    match &declared.subject {
        Some(subject) if word != "rule" => {
            return Err(Diagnostic::new(Code::Misplaced, "only a `rule` is `for` something").at(subject, "remove this"));
        }
        Some(subject) if Subject::from_word(subject.text()).is_none() => {
            return Err(Diagnostic::new(Code::UnknownName, format!("a rule cannot be for `{}`", subject.text()))
                .at(subject, "unknown subject")
                .choices(subject.text(), Subject::WORDS.iter().copied()));
        }
        _ => {}
    }
    match (outer, Kind::from_word(word)) {
        (_, None) => Err(Diagnostic::new(Code::UnknownBlock, format!("there is no kind of block `{word}`"))
            .at(&declared.kind, "unknown kind")
            .choices(word, Kind::WORDS.iter().copied())),
        (Some(outer), Some(kind)) if !outer.may_hold(kind) => {
            let holders =
                Kind::ALL.iter().filter(|holder| holder.may_hold(kind)).map(|holder| format!("in a `{holder}`"));
            Err(Diagnostic::new(Code::Misplaced, format!("a `{kind}` block cannot stand in a `{outer}` block"))
                .at(&declared.kind, "misplaced")
                .help(format!("it belongs {}", human::series(holders.chain(["at the top level".into()]), "or"))))
        }
        (_, Some(kind)) => Ok(kind),
    }
}

/// Why `path = ...` has no meaning in `block`.
fn unsettable(block: &Block, path: &[Name], is_outer_value: bool) -> Diagnostic {
    let head = &path[0];
    let name = path[0].text();
    let refusal = |message: String, help: String| {
        Diagnostic::new(Code::NotSettable, message).at(head, "cannot be set").help(help)
    };
    let is_field = block.kind.is_some_and(|kind| fields::find(kind, name).is_some());
    if path.len() > 1 && (is_field || block.bindings.contains_key(name)) {
        return refusal(format!("`{name}` has no fields to set"), format!("set it as a whole: `{name} = ...`"));
    }
    if block.bindings.contains_key(name) {
        return refusal(format!("`{name}` is a `let`"), "declare it with `param` to make it settable".into());
    }
    let (Some(kind), None) = (block.kind, block.inner(name)) else {
        return refusal(format!("`{name}` is a block"), format!("set one of its fields: `{name}.FIELD = ...`"));
    };
    if fields::readable(kind).contains(&name) {
        return refusal(
            format!("`{name}` of a {kind} can only be read"),
            "it follows from the block's other fields and its name".into(),
        );
    }
    let what = if path.len() > 1 { "inner block" } else { "field" };
    let error = Diagnostic::new(Code::UnknownField, format!("{kind} `{}` has no {what} `{name}`", block.name))
        .at(head, format!("unknown {what}"));
    let owners: Vec<&str> = fields::all().filter(|field| field.name == name).map(|field| field.kind.word()).collect();
    if is_outer_value {
        error.help(format!("to hide the outer `{name}` in this block, write `let {name} = ...`"))
    } else if !owners.is_empty() && path.len() == 1 && closest(name, block.settable_names()).is_none() {
        error.help(format!("`{name}` is a field of {} blocks", human::quoted(owners, "and")))
    } else {
        let mut known: Vec<&str> = block.settable_names().collect();
        known.sort_unstable();
        error.choices(name, known)
    }
}
