//! Visits every name of a file in its scope.

use std::sync::Arc;

use super::{Declared, Meaning, Mention, NameIndex, Region};
use crate::base::diagnostic::Span;
use crate::lang::check::evaluator::{BlockId, Scope};
use crate::lang::check::names::{Plain, Target};
use crate::lang::expr::{FUNCTIONS, KERNELS, STAGES, Signature};
use crate::lang::spec::{Kind, Type, Word, fields};
use crate::lang::syntax::tree::{Block, Call, Expr, Field, Form, Item, Name};

#[derive(Clone, Copy)]
struct Setting<'a> {
    scope: &'a Scope,
    itself: Option<Plain<'a>>,
    /// The dataset whose columns are searched first when a name is resolved.
    table: Option<BlockId>,
}

impl NameIndex<'_> {
    pub(super) fn walk(&mut self, span: Span, items: &[Item], id: BlockId, scope: Arc<Scope>) {
        self.regions.push(Region { span, block: id, scope: scope.clone() });
        let imports: &[_] = if id == 0 { &self.evaluator.program.files[0].imports } else { &[] };
        let mut imports = imports.iter();
        for item in items {
            match item {
                Item::Import(import) => {
                    let Some(file) = imports.next().and_then(|loaded| loaded.file) else { continue };
                    self.plain(&import.span, Meaning::File(self.evaluator.blocks[file].lineage[0].clone()));
                    import.alias.iter().for_each(|alias| _ = self.note(alias, Some(Target::File(file)), true));
                }
                Item::Binding(binding) => {
                    let name = binding.name.text();
                    let is_kept = self.evaluator.blocks[id].bindings.contains_key(name);
                    self.note(&binding.name, is_kept.then(|| Target::Binding(id, name.into())), true);
                    self.expr(&binding.value, Setting { scope: &scope, itself: None, table: None });
                }
                Item::Field(field) => self.field(field, id, &scope),
                Item::Block(block) => self.block(block, id, &scope),
                Item::Broken(_) => {}
            }
        }
    }

    fn plain(&mut self, span: &Span, meaning: Meaning) {
        self.mentions.push(Mention { span: span.clone(), meaning, is_declaration: false, target: None });
    }

    fn note(&mut self, name: &Name, target: Option<Target>, is_declaration: bool) -> Option<Target> {
        let meaning = self.meaning_of(target.as_ref()?, name.text())?;
        self.mentions.push(Mention { span: name.clone(), meaning, is_declaration, target: target.clone() });
        target
    }

    fn block(&mut self, block: &Block, outer: BlockId, scope: &Arc<Scope>) {
        let Some(kind) = Kind::from_word(block.kind.text()) else { return };
        self.plain(&block.kind, Meaning::Kind(kind));
        block.subject.iter().for_each(|subject| self.plain(subject, Meaning::Word));
        if let Some([first, rest @ ..]) = block.base.as_deref() {
            let base = self.name(first, Setting { scope, itself: Some(Plain::Block(&block.name)), table: None });
            rest.iter().fold(base, |owner, name| self.member(owner, name));
        }
        let Some(index) = self.evaluator.blocks[outer].inner(block.name.text()) else {
            return self
                .plain(&block.name, Meaning::Declared { first: block.name.clone(), what: Declared::Block(kind) });
        };
        self.note(&block.name, Some(Target::Inner(outer, index)), true);
        if let Ok(id) = self.evaluator.instance(outer, index) {
            self.walk(block.span.clone(), &block.items, id, self.evaluator.inside(id, scope));
        }
    }

    fn field(&mut self, field: &Field, mut id: BlockId, scope: &Arc<Scope>) {
        let mut scope = scope.clone();
        let mut last = None;
        for (position, name) in field.path.iter().enumerate() {
            if position > 0 {
                let Some(inner) = last.take().and_then(|owner| self.block_of(owner)) else { break };
                id = inner;
                scope = self.evaluator.inside(inner, &scope);
            }
            let inner =
                if position + 1 < field.path.len() { self.evaluator.blocks[id].inner(name.text()) } else { None };
            let target = inner.map(|index| Target::Inner(id, index)).or_else(|| self.member_of(id, name.text()));
            last = self.note(name, target, false);
        }
        let mut setting = Setting { scope: &scope, itself: None, table: None };
        if let Some(Target::Field(id, entry)) = last {
            setting.itself = Some(Plain::Field(id, entry));
            match entry.ty {
                Type::Patterns | Type::Pattern => return self.patterns(&field.value, setting),
                Type::Transforms => setting.table = self.member_of(id, "read").and_then(|read| self.block_of(read)),
                _ => {}
            }
        }
        self.expr(&field.value, setting);
    }

    /// Records the fields that field patterns name. Patterns are read rather than evaluated.
    fn patterns(&mut self, expr: &Expr, at: Setting) {
        let (kind, name) = match expr.as_path().as_deref() {
            None => return expr.children().into_iter().for_each(|inner| self.patterns(inner, at)),
            Some([.., last]) if last.text() == "may_change" => return drop(self.expr(expr, at)),
            Some([name]) => (Some(Kind::Workload), *name),
            Some([owner, .., name]) => (Kind::from_word(owner.text()), *name),
            Some([]) => return,
        };
        let mut fields = fields::all().filter(|field| kind.is_none_or(|kind| field.kind == kind));
        if let Some(field) = fields.find(|field| field.name == name.text()) {
            self.plain(name, Meaning::Field(field));
        }
    }

    fn name(&mut self, name: &Name, at: Setting) -> Option<Target> {
        let column =
            at.table.and_then(|table| Some(Target::Inner(table, self.evaluator.blocks[table].inner(name.text())?)));
        let target = column.or_else(|| self.evaluator.resolve(name, at.scope, at.itself).ok()?);
        let words = if let Some(Plain::Field(_, field)) = at.itself { field.ty.words() } else { &[] };
        // In `phase verify { decode = verify }` the name finds the block, but means the word.
        let word = words.iter().find(|word| **word == name.text() && matches!(target, Some(Target::Inner(..))));
        self.note(name, word.map(|word| Target::Word(word)).or(target), false)
    }

    fn member(&mut self, owner: Option<Target>, name: &Name) -> Option<Target> {
        let target = self.block_of(owner?).and_then(|block| self.member_of(block, name.text()));
        self.note(name, target, false)
    }

    /// Records the names in an expression, and returns its target if it is a path.
    fn expr(&mut self, expr: &Expr, at: Setting) -> Option<Target> {
        match &expr.form {
            Form::Name(name) => return self.name(name, at),
            Form::Member(owner, name) => return self.expr(owner, at).and_then(|owner| self.member(Some(owner), name)),
            Form::Quantity { unit: Some(unit), .. } => self.plain(unit, Meaning::Unit),
            Form::Call(call) => self.call(call, FUNCTIONS.iter(), Meaning::Function, at),
            Form::Pipe(input, stages) => {
                let input = self.expr(input, at);
                for stage in stages {
                    let table = match &input {
                        Some(target) if stage.name.text() == "select" => self.block_of(target.clone()),
                        _ => None,
                    };
                    let at = Setting { table: table.or(at.table), ..at };
                    self.call(stage, STAGES.iter().chain(KERNELS), Meaning::Stage, at);
                }
            }
            _ => expr.children().into_iter().for_each(|inner| _ = self.expr(inner, at)),
        }
        None
    }

    fn call(
        &mut self,
        call: &Call,
        mut known: impl Iterator<Item = &'static Signature>,
        meaning: fn(&'static Signature) -> Meaning,
        at: Setting,
    ) {
        if let Some(signature) = known.find(|known| known.name == call.name.text()) {
            self.plain(&call.name, meaning(signature));
            let labels = call.arguments.iter().flat_map(|argument| &argument.label);
            labels.for_each(|label| self.plain(label, Meaning::Label(signature)));
        }
        call.arguments.iter().for_each(|argument| _ = self.expr(&argument.value, at));
    }
}
