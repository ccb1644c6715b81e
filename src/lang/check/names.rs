//! What a name means where it stands.

use std::sync::Arc;

use super::evaluator::{BlockId, Cell, Evaluator, Scope};
use crate::base::diagnostic::{Code, Diagnostic, Fix, Span};
use crate::lang::expr::{self, BlockRef, Outcome, Reported, Value};
use crate::lang::spec::fields::{self, Field};
use crate::lang::spec::{Facts, Kind, built_in_words};
use crate::lang::syntax::tree::Name;

/// Each suggestion compares an unknown name with every declared name. Suggestions stop after this many comparisons.
const MAX_NAME_COMPARISONS: usize = 100_000;

#[derive(Clone)]
pub enum Target {
    Field(BlockId, &'static Field),
    Binding(BlockId, String),
    Inner(BlockId, usize),
    Readable(BlockId, &'static str),
    File(usize),
    Word(&'static str),
    Fact(Value),
}

/// The field or block that is being defined, which a lookup skips.
#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Field(BlockId, &'static Field),
    Block(&'a Span),
}

/// The context in which one expression is evaluated.
pub struct Place<'a, 'p> {
    pub evaluator: &'a mut Evaluator<'p>,
    pub scope: Arc<Scope>,
    pub itself: Option<Plain<'a>>,
    /// The dataset whose columns are searched first when a name is resolved.
    pub table: Option<BlockRef>,
}

impl Place<'_, '_> {
    fn find(&mut self, name: &Span) -> Outcome<Target> {
        let Some(dataset) = &self.table else { return self.evaluator.require(name, &self.scope, self.itself) };
        let block = &self.evaluator.blocks[dataset.handle];
        let text = name.text();
        if let Some(index) = block.inner(text).filter(|index| block.inners[*index].kind == Kind::Column) {
            return Ok(Target::Inner(dataset.handle, index));
        }
        let columns = block.inners.iter().filter(|inner| inner.kind == Kind::Column).map(|inner| inner.name.text());
        let error = Diagnostic::new(Code::UnknownName, format!("`{}` has no column `{text}`", dataset.name))
            .at(name, "unknown column")
            .help(format!("a stored column's name goes in quotes: `\"{text}\"`"))
            .suggest(text, columns);
        self.evaluator.resolve(name, &self.scope, self.itself)?.ok_or_else(|| self.evaluator.report(error))
    }
}

impl expr::Scope for Place<'_, '_> {
    fn name(&mut self, name: &Span) -> Outcome {
        let target = self.find(name)?;
        self.evaluator.value_of(target)
    }

    fn check_name(&mut self, name: &Span) {
        _ = self.find(name);
    }

    fn member(&mut self, block: &BlockRef, name: &Span) -> Outcome {
        self.evaluator.member(block.handle, name)
    }

    fn focus(&mut self, dataset: Option<BlockRef>) -> Option<BlockRef> {
        std::mem::replace(&mut self.table, dataset)
    }

    fn is_prose(&self) -> bool {
        self.evaluator.facts_in(&enclosing(&self.scope).0).is_some()
    }

    fn report(&mut self, error: Diagnostic) -> Reported {
        self.evaluator.report(error)
    }

    fn depth(&mut self) -> &mut usize {
        &mut self.evaluator.depth
    }
}

/// The blocks around a place, innermost first, and its file unless it is on the command line.
pub fn enclosing(mut scope: &Scope) -> (Vec<BlockId>, Option<usize>) {
    let mut blocks = Vec::new();
    loop {
        match scope {
            Scope::Block { id, outer } => {
                blocks.push(*id);
                scope = outer;
            }
            Scope::File(file) => return (blocks, Some(*file)),
            Scope::CommandLine => return (blocks, None),
        }
    }
}

fn is_itself(itself: Option<Plain>, id: BlockId, field: &Field) -> bool {
    matches!(itself, Some(Plain::Field(defined_id, defined)) if defined_id == id && defined.name == field.name)
}

impl Evaluator<'_> {
    /// Finds a `let`, `param`, inner block or set field directly in block `id`.
    pub fn declared(&self, id: BlockId, name: &str, itself: Option<Plain>) -> Option<Target> {
        let block = &self.blocks[id];
        let field = block.kind.and_then(|kind| fields::find(kind, name)).filter(|field| {
            (block.fields.contains_key(name) || block.overlays.contains_key(name)) && !is_itself(itself, id, field)
        });
        if let Some(field) = field {
            return Some(Target::Field(id, field));
        }
        if block.bindings.contains_key(name) {
            return Some(Target::Binding(id, name.into()));
        }
        let index = block.inner(name)?;
        let is_being_defined = matches!(itself, Some(Plain::Block(defined)) if *defined == block.inners[index].name);
        (!is_being_defined).then_some(Target::Inner(id, index))
    }

    /// An unset field's default, or a value that can only be read.
    pub fn implied(&self, id: BlockId, name: &str, itself: Option<Plain>) -> Option<Target> {
        let kind = self.blocks[id].kind?;
        match fields::find(kind, name) {
            Some(field) => (!is_itself(itself, id, field)).then_some(Target::Field(id, field)),
            None => fields::readable(kind).iter().find(|known| **known == name).map(|name| Target::Readable(id, name)),
        }
    }

    /// The other files whose declarations are visible from `file`. `None` stands for the command line.
    pub fn visible_files(&self, file: Option<usize>) -> Vec<usize> {
        let Some(file) = file else { return (1..self.program.files.len()).collect() };
        let imports = self.program.files[file].imports.iter().filter(|import| import.alias.is_none());
        let mut files: Vec<usize> = imports.filter_map(|import| import.file).filter(|other| *other != file).collect();
        files.sort_unstable();
        files.dedup();
        files
    }

    /// The file that is imported `as name`. If the import failed, this fails without reporting a second error.
    pub fn aliased(&self, file: usize, name: &str) -> Option<Outcome<usize>> {
        let mut imports = self.program.files[file].imports.iter();
        let import = imports.find(|import| import.alias.as_ref().is_some_and(|alias| alias.text() == name))?;
        Some(import.file.ok_or(Reported))
    }

    /// Only the expressions of rules see what is being judged.
    fn facts_in(&self, blocks: &[BlockId]) -> Option<&Facts> {
        let facts = self.facts.as_ref()?;
        let is_in_rules = blocks.iter().any(|id| matches!(self.blocks[*id].kind, Some(Kind::Rules | Kind::Rule)));
        is_in_rules.then_some(facts)
    }

    pub fn resolve(&mut self, name: &Name, scope: &Scope, itself: Option<Plain>) -> Outcome<Option<Target>> {
        let text = name.text();
        let (blocks, file) = enclosing(scope);
        let current_file = file.unwrap_or(0);
        let find = |facts: &[(String, Value)]| {
            facts.iter().find(|(known, _)| known == text).map(|(_, value)| Target::Fact(value.clone()))
        };
        let (given, default) =
            self.facts_in(&blocks).map_or((None, None), |facts| (find(&facts.given), find(&facts.defaults)));
        // A rule may be named after what it checks.
        let inner = (blocks.iter().find_map(|id| self.declared(*id, text, itself)))
            .filter(|target| !matches!(target, Target::Inner(..)) || (given.is_none() && default.is_none()));
        if let Some(target) = inner.or(given).or_else(|| self.declared(current_file, text, itself)) {
            return Ok(Some(target));
        }
        if let Some(aliased) = self.aliased(current_file, text) {
            return aliased.map(|file| Some(Target::File(file)));
        }
        let mut imported = self.visible_files(file);
        imported.retain(|file| self.declared(*file, text, itself).is_some());
        if let [first, second, ..] = imported[..] {
            let first = &self.blocks[first].name;
            let second = &self.blocks[second].name;
            let error = Diagnostic::new(Code::AmbiguousName, format!("both {first} and {second} declare `{text}`"))
                .at(name, "ambiguous")
                .help(format!("import one `as NAME` and write `NAME.{text}`"));
            return Err(self.report(error));
        }
        Ok(imported
            .first()
            .and_then(|file| self.declared(*file, text, itself))
            .or(default)
            .or_else(|| blocks.iter().find_map(|id| self.implied(*id, text, itself)))
            .or_else(|| built_in_words().find(|word| *word == text).map(Target::Word)))
    }

    fn require(&mut self, name: &Name, scope: &Scope, itself: Option<Plain>) -> Outcome<Target> {
        if let Some(target) = self.resolve(name, scope, itself)? {
            return Ok(target);
        }
        let text = name.text();
        let (mut blocks, file) = enclosing(scope);
        blocks.push(file.unwrap_or(0));
        blocks.extend(self.visible_files(file));
        let import_failed = self.program.files[file.unwrap_or(0)].imports.iter().any(|import| import.file.is_none());
        if import_failed || blocks.iter().any(|id| self.may_have_lost(*id, text)) {
            return Err(Reported);
        }
        let error = Diagnostic::new(Code::UnknownName, format!("cannot find `{text}`")).at(name, "unknown name");
        let error = match itself {
            Some(Plain::Field(_, field)) if field.name == text => {
                error.help(format!("a field cannot read itself; name the base's value, as in `BASE.{text}`"))
            }
            _ if self.facts.is_some() && matches!(text, "dataset" | "phase" | "plan" | "result") => {
                error.help("a rule `for dataset` reads `dataset`, one `for phase` reads `phase` and `plan`, and one `for series` has no `result`")
            }
            _ if matches!(text, "ms" | "min" | "h") => {
                error.help(format!("a unit needs a number, as in `60 / 1 {text}`"))
            }
            Some(Plain::Field(_, field)) if !field.ty.words().is_empty() => {
                error.choices(text, field.ty.words().iter().copied())
            }
            Some(Plain::Field(_, field)) if matches!(field.ty, crate::lang::spec::Type::Text) => {
                error.help(format!("text goes in quotes: `\"{text}\"`")).fix(Fix::Replace { written: text.into(), meant: vec![format!("\"{text}\"")] })
            }
            _ if super::bundled::accelerator_names().any(|known| known == text) => error.help("add `import \"std/accelerators\"`").fix(Fix::Import("std/accelerators")),
            _ if !self.can_afford_suggestion(&blocks) => error,
            _ => {
                let declared = blocks.iter().flat_map(|id| self.blocks[*id].declared_names());
                let kinds = blocks.iter().filter_map(|id| self.blocks[*id].kind);
                let facts = self.facts.iter().flat_map(|facts| facts.given.iter().chain(&facts.defaults));
                let known = declared.chain(kinds.flat_map(fields::of).map(|field| field.name)).chain(facts.map(|(name, _)| &**name));
                error.suggest(text, known.chain(built_in_words().map(|word| -> &str { word })))
            }
        };
        Err(self.report(error))
    }

    /// Whether the errors so far are few enough to search the names of `blocks` for one more suggestion.
    fn can_afford_suggestion(&self, blocks: &[BlockId]) -> bool {
        let names: usize =
            blocks.iter().map(|id| self.blocks[*id].bindings.len() + self.blocks[*id].inners.len()).sum();
        self.errors.len() * names <= MAX_NAME_COMPARISONS
    }

    /// Whether text that could not be used may have declared `name`.
    fn may_have_lost(&self, id: BlockId, name: &str) -> bool {
        let mentions = |text: &Span| {
            text.text().split(|char: char| !crate::lang::syntax::tokens::is_word_char(char)).any(|word| word == name)
        };
        self.blocks[id].broken.iter().any(mentions)
    }

    pub fn member(&mut self, id: BlockId, name: &Name) -> Outcome {
        let text = name.text();
        if let Some(target) = self.declared(id, text, None).or_else(|| self.implied(id, text, None)) {
            return self.value_of(target);
        }
        if self.may_have_lost(id, text) {
            return Err(Reported);
        }
        let block = &self.blocks[id];
        let readable = block.kind.map_or(&[][..], fields::readable).iter().copied();
        let mut error =
            Diagnostic::new(Code::UnknownField, format!("`{}` has no `{text}`", block.name)).at(name, "unknown field");
        if self.can_afford_suggestion(&[id]) {
            error = error.suggest(text, block.settable_names().chain(block.declared_names()).chain(readable));
        }
        Err(self.report(error))
    }

    /// The value of the path after `extends` in the block whose name is `derived`.
    pub fn follow(&mut self, path: &[Name], scope: &Scope, derived: &Span) -> Outcome {
        // `dataset data extends data` means an outer `data` if there is one, and is a cycle if not.
        let outer = self.resolve(&path[0], scope, Some(Plain::Block(derived)))?;
        let target = outer.map_or_else(|| self.require(&path[0], scope, None), Ok)?;
        let mut value = self.value_of(target)?;
        for name in &path[1..] {
            let Value::Block(block) = value else { break };
            value = self.member(block.handle, name)?;
        }
        Ok(value)
    }

    pub fn value_of(&mut self, target: Target) -> Outcome {
        match target {
            Target::Field(id, field) => self.check_is_known(id, field.name).and_then(|()| self.field(id, field)),
            Target::Binding(id, name) => self.cell(Cell::Binding(id, name)),
            Target::Inner(id, index) => self.instance(id, index).map(|inner| self.reference(inner)),
            Target::Readable(id, name) => self.check_is_known(id, name).and_then(|()| self.readable(id, name)),
            Target::File(file) => Ok(self.reference(file)),
            Target::Word(word) => Ok(Value::Word(word)),
            Target::Fact(value) => Ok(value),
        }
    }
}
