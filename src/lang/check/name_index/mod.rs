//! An index of what each name in one file means, for an editor. It works even if the file has errors.

mod offers;
mod walk;

use std::sync::Arc;

pub use offers::Offer;

use super::evaluator::{BlockId, Evaluator, Part, Scope};
use super::names::Target;
use super::program::Program;
use crate::base::diagnostic::Span;
use crate::lang::expr::{Signature, Value};
use crate::lang::spec::Kind;
use crate::lang::spec::fields::Field;
use crate::lang::syntax::tree::Item;

#[derive(Clone)]
pub enum Meaning {
    /// `first` is the name where it is first declared; a derived block may declare it again.
    Declared {
        first: Span,
        what: Declared,
    },
    Field(&'static Field),
    /// A value that can be read but not set.
    Readable,
    Word,
    Function(&'static Signature),
    /// A stage of a stream, or a kernel of a transform.
    Stage(&'static Signature),
    Label(&'static Signature),
    Unit,
    /// The word that starts a block.
    Kind(Kind),
    /// The path of an import, with the start of its file.
    File(Span),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Let,
    Param,
    Block(Kind),
    /// The name after `import ... as`.
    Alias,
}

#[derive(Clone)]
pub struct Mention {
    pub span: Span,
    pub meaning: Meaning,
    pub is_declaration: bool,
    target: Option<Target>,
}

/// What a mention stands for in its block.
#[derive(Default)]
pub struct Evaluated {
    pub value: Option<Value>,
    /// The assignment or declaration that decides the value; `None` for a default.
    pub origin: Option<Span>,
    /// The expression that `origin` replaced.
    pub replaced: Option<Span>,
    pub doc: Option<String>,
}

/// The text of a block, or of the whole file, with the block that was assembled from it.
struct Region {
    span: Span,
    block: BlockId,
    scope: Arc<Scope>,
}

pub struct NameIndex<'p> {
    evaluator: Evaluator<'p>,
    /// The mentions, in the order of the text.
    pub mentions: Vec<Mention>,
    /// The regions, each listed before the regions inside it.
    regions: Vec<Region>,
}

impl Program {
    /// The first file, unless it could not be parsed at all.
    pub fn root(&self) -> Option<(Span, &[Item])> {
        if !self.is_whole {
            return None;
        }
        let file = self.files.first()?;
        Some((Span::new(&file.source, 0, file.source.text.len()), &file.items))
    }

    /// The path in the first file's import through which the source of `span` is reached.
    pub fn import_leading_to(&self, span: &Span) -> Option<&Span> {
        let root = self.files.first()?;
        let paths = root
            .items
            .iter()
            .filter_map(|item| if let Item::Import(import) = item { Some(&import.span) } else { None });
        let mut seen = vec![0];
        for (path, import) in paths.zip(&root.imports) {
            let mut left: Vec<usize> = import.file.into_iter().collect();
            while let Some(index) = left.pop() {
                if self.files[index].source.name == span.source.name {
                    return Some(path);
                }
                if !seen.contains(&index) {
                    seen.push(index);
                    left.extend(self.files[index].imports.iter().filter_map(|import| import.file));
                }
            }
        }
        None
    }
}

impl<'p> NameIndex<'p> {
    /// Indexes the names in the program's first file.
    pub fn new(program: &'p Program) -> Self {
        let mut name_index =
            Self { evaluator: Evaluator::new(program, &[]), mentions: Vec::new(), regions: Vec::new() };
        if let Some((span, items)) = program.root() {
            name_index.walk(span, items, 0, Arc::new(Scope::File(0)));
        }
        name_index.mentions.sort_by_key(|mention| mention.span.start);
        name_index
    }

    /// The mention at `offset`. The cursor may also stand just after the name.
    pub fn mention_at(&self, offset: usize) -> Option<Mention> {
        self.mentions.iter().rfind(|mention| (mention.span.start..=mention.span.end).contains(&offset)).cloned()
    }

    pub fn evaluate(&mut self, mention: &Mention) -> Evaluated {
        let Some(target) = mention.target.clone() else { return Evaluated::default() };
        let value = self.evaluator.value_of(target.clone()).ok();
        let blocks = &self.evaluator.blocks;
        let slot = match (&target, &value) {
            (Target::Field(id, field), _) => blocks[*id].fields.get(field.name),
            (Target::Binding(id, name), _) => blocks[*id].bindings.get(name),
            (_, Some(Value::Block(block))) => {
                let origin = Some(block.identity.clone());
                let doc = blocks[block.handle].doc.clone();
                return Evaluated { value, origin, replaced: None, doc };
            }
            _ => None,
        };
        let origin = slot.map(|slot| slot.assignment.span.clone());
        Evaluated { value, origin, replaced: slot.and_then(|slot| slot.replaced.clone()), doc: None }
    }

    /// The fields that are set in a block, and what can be read from it, with their values.
    pub fn contents(&mut self, block: &Value) -> Vec<(&'static str, Value)> {
        let Value::Block(block) = block else { return Vec::new() };
        let id = block.handle;
        let evaluator = &mut self.evaluator;
        let Some(kind) = evaluator.blocks[id].kind else { return Vec::new() };
        let set =
            crate::lang::spec::fields::of(kind).filter(|field| evaluator.blocks[id].fields.contains_key(field.name));
        let mut targets: Vec<_> = set.map(|field| (field.name, Target::Field(id, field))).collect();
        let readable = crate::lang::spec::fields::readable(kind).iter().filter(|name| **name != "name");
        targets.extend(readable.map(|name| (*name, Target::Readable(id, name))));
        targets.into_iter().filter_map(|(name, target)| Some((name, evaluator.value_of(target).ok()?))).collect()
    }

    fn meaning_of(&mut self, target: &Target, name: &str) -> Option<Meaning> {
        Some(match target {
            Target::Field(_, field) => Meaning::Field(field),
            Target::Binding(id, name) => {
                let block = &self.evaluator.blocks[*id];
                let first = block.parts.iter().find_map(|placed| match &placed.part {
                    Part::Binding(binding) if binding.name.text() == name => Some(binding.name.clone()),
                    _ => None,
                })?;
                let what = if block.bindings[name].is_param { Declared::Param } else { Declared::Let };
                Meaning::Declared { first, what }
            }
            Target::Inner(id, index) => {
                // A workload's changed copy of a top-level block keeps that block's identity.
                let built = self.evaluator.instance(*id, *index);
                let blocks = &self.evaluator.blocks;
                let inner = &self.evaluator.blocks[*id].inners[*index];
                let first = built.map_or(&inner.name, |built| &blocks[built].lineage[0]).clone();
                Meaning::Declared { first, what: Declared::Block(inner.kind) }
            }
            Target::File(_) => {
                let mut aliases = self.evaluator.program.files[0].imports.iter().flat_map(|import| &import.alias);
                Meaning::Declared { first: aliases.find(|alias| alias.text() == name)?.clone(), what: Declared::Alias }
            }
            Target::Readable(..) | Target::Fact(_) => Meaning::Readable,
            Target::Word(_) => Meaning::Word,
        })
    }

    /// The block that a target is or names. For a list, this is its first item.
    fn block_of(&mut self, target: Target) -> Option<BlockId> {
        match &self.evaluator.value_of(target).ok()? {
            Value::Block(block) => Some(block.handle),
            Value::Stream(stream) => Some(stream.dataset.handle),
            Value::List(items) if let Some(Value::Block(block)) = items.first() => Some(block.handle),
            _ => None,
        }
    }

    fn member_of(&self, block: BlockId, name: &str) -> Option<Target> {
        self.evaluator.declared(block, name, None).or_else(|| self.evaluator.implied(block, name, None))
    }
}
