//! The state of one evaluation of a program.
//!
//! A block is a list of parts in layers: its base's, then its own, then those that derived blocks
//! and `--set` add. A later layer replaces an earlier one's values. Each part keeps the scope
//! *around* the block that it was written in, and is evaluated inside the block that it ends up in,
//! which is what makes binding late.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::program::Program;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::lang::expr::{BlockRef, Outcome, Reported, Value};
use crate::lang::spec::{Change, Facts, Kind, Subject, Word};
use crate::lang::syntax::tree::{self, Expr, Item, Name};

/// An index into the evaluator's blocks. File `n` of the program is block `n`.
pub type BlockId = usize;

pub enum Scope {
    File(usize),
    /// The scope of a `--set`, which sees the declarations of every file, nearest first.
    CommandLine,
    Block {
        id: BlockId,
        outer: Arc<Scope>,
    },
}

#[derive(Clone)]
pub enum Right {
    Expr(Arc<Expr>),
    /// The text from a `--set`. The field that receives it decides whether it is an expression or plain text.
    Argument(Span),
    /// A value that was evaluated elsewhere, and is given to a reference workload.
    Pinned(Value),
}

#[derive(Clone)]
pub struct Assignment {
    pub path: Vec<Name>,
    pub right: Right,
    pub span: Span,
    /// The assignment's index among the overrides, if it is an override.
    pub override_index: Option<usize>,
}

#[derive(Clone)]
pub enum Part {
    Binding(tree::Binding),
    Block(Arc<tree::Block>),
    Assign(Assignment),
    /// All the parts of another block, whose identity is kept.
    Copy(BlockId),
    Broken(Span),
}

#[derive(Clone)]
pub struct Placed {
    pub part: Part,
    pub outer: Arc<Scope>,
    pub layer: usize,
    /// The workload whose text holds the part.
    pub home: Option<Name>,
}

/// The expression that a field, `let` or `param` ends up with.
#[derive(Clone)]
pub struct Slot {
    pub assignment: Assignment,
    pub outer: Arc<Scope>,
    pub layer: usize,
    pub is_param: bool,
    pub replaced: Option<Span>,
}

#[derive(Clone)]
pub struct Inner {
    pub name: Name,
    pub kind: Kind,
    pub definitions: Vec<Placed>,
    pub state: Lazy<BlockId>,
}

#[derive(Clone)]
pub enum Lazy<T> {
    Untouched,
    InProgress,
    Done(Outcome<T>),
}

/// An assembled block, or a file. The blocks of files are cloned for each evaluation, so large fields are shared.
#[derive(Clone)]
pub struct Block {
    /// `None` for a file.
    pub kind: Option<Kind>,
    pub name: Arc<str>,
    /// The block's identity, then the identities of the blocks that it extends, nearest first.
    pub lineage: Vec<Span>,
    pub doc: Option<String>,
    /// What a rule is `for`.
    pub subject: Option<Subject>,
    /// The workload that declares this block.
    pub home: Option<Name>,
    pub parts: Arc<Vec<Placed>>,
    pub bindings: Arc<HashMap<String, Slot>>,
    pub fields: BTreeMap<&'static str, Slot>,
    /// Assignments that reach through a field into the block that it names.
    pub overlays: BTreeMap<&'static str, Vec<Placed>>,
    /// The inner blocks. Only `push_inner` and `remove_inner` may change their number.
    pub inners: Vec<Inner>,
    /// The index in `inners` of each name.
    pub inner_indexes: Arc<HashMap<String, usize>>,
    /// Text in the block that could not be used.
    pub broken: Vec<Span>,
    /// The number of blocks that enclose this block.
    pub nesting: usize,
}

impl Block {
    pub fn new(kind: Option<Kind>, name: &str, identity: &Span) -> Self {
        Self {
            kind,
            name: name.into(),
            lineage: vec![identity.clone()],
            doc: None,
            subject: None,
            home: None,
            parts: Arc::default(),
            bindings: Arc::default(),
            fields: BTreeMap::new(),
            overlays: BTreeMap::new(),
            inners: Vec::new(),
            inner_indexes: Arc::default(),
            broken: Vec::new(),
            nesting: 0,
        }
    }

    pub fn inner(&self, name: &str) -> Option<usize> {
        self.inner_indexes.get(name).copied()
    }

    pub fn push_inner(&mut self, inner: Inner) {
        Arc::make_mut(&mut self.inner_indexes).insert(inner.name.text().into(), self.inners.len());
        self.inners.push(inner);
    }

    pub fn remove_inner(&mut self, index: usize) {
        let removed = self.inners.remove(index);
        let indexes = Arc::make_mut(&mut self.inner_indexes);
        indexes.remove(removed.name.text());
        indexes.values_mut().filter(|later| **later > index).for_each(|later| *later -= 1);
    }

    pub fn declared_names(&self) -> impl Iterator<Item = &str> {
        self.bindings.keys().map(String::as_str).chain(self.inners.iter().map(|inner| inner.name.text()))
    }

    /// The names that a dotted path or `--set` may start with.
    pub fn settable_names(&self) -> impl Iterator<Item = &str> {
        let params = self.bindings.iter().filter(|(_, slot)| slot.is_param).map(|(name, _)| name.as_str());
        let fields = self.kind.into_iter().flat_map(crate::lang::spec::fields::of).map(|field| field.name);
        params.chain(fields).chain(self.inners.iter().map(|inner| inner.name.text()))
    }
}

/// Something with a value: a field, or a `let` or `param`, of a block.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Cell {
    Field(BlockId, &'static str),
    Binding(BlockId, String),
}

/// Each file as a block, which is the same for every evaluation of a program.
#[derive(Clone)]
pub struct TopLevel {
    blocks: Vec<Block>,
    errors: Vec<Diagnostic>,
}

impl std::fmt::Debug for TopLevel {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} files", self.blocks.len())
    }
}

pub struct Evaluator<'p> {
    pub program: &'p Program,
    pub blocks: Vec<Block>,
    pub values: HashMap<Cell, Outcome>,
    /// The cells being evaluated, outermost first.
    pub pending: Vec<(Cell, Span)>,
    pub depth: usize,
    pub used_overrides: HashSet<usize>,
    pub changes: Vec<Change>,
    pub errors: Vec<Diagnostic>,
    /// The facts that rules are being applied to, if any.
    pub facts: Option<Facts>,
}

impl<'p> Evaluator<'p> {
    /// `overrides` are assignments to the top level of the file that each names.
    pub fn new(program: &'p Program, overrides: &[(usize, Assignment)]) -> Self {
        let TopLevel { blocks, errors } = program.top_level.get_or_init(|| Self::top_level_of(program)).clone();
        let mut evaluator = Self { blocks, errors, ..Self::empty(program) };
        let outer = Arc::new(Scope::CommandLine);
        for (file, assignment) in overrides {
            let placed = Placed { part: Part::Assign(assignment.clone()), outer: outer.clone(), layer: 1, home: None };
            evaluator.assign(*file, assignment, &placed);
        }
        evaluator
    }

    fn empty(program: &'p Program) -> Self {
        Self {
            program,
            blocks: Vec::new(),
            values: HashMap::new(),
            pending: Vec::new(),
            depth: 0,
            used_overrides: HashSet::new(),
            changes: Vec::new(),
            errors: Vec::new(),
            facts: None,
        }
    }

    fn top_level_of(program: &'p Program) -> TopLevel {
        let mut evaluator = Self::empty(program);
        for (index, file) in program.files.iter().enumerate() {
            let outer = Arc::new(Scope::File(index));
            let parts = file.items.iter().filter_map(|item| evaluator.part_of(item, None));
            let parts =
                Arc::new(parts.map(|part| Placed { part, outer: outer.clone(), layer: 0, home: None }).collect());
            evaluator.add_block(Block { parts, ..Block::new(None, &file.source.name, &Span::new(&file.source, 0, 0)) });
        }
        TopLevel { blocks: evaluator.blocks, errors: evaluator.errors }
    }

    pub fn part_of(&mut self, item: &Item, within: Option<Kind>) -> Option<Part> {
        Some(match (item, within) {
            (Item::Binding(binding), _) => Part::Binding(binding.clone()),
            (Item::Block(block), _) => Part::Block(block.clone()),
            (Item::Broken(text), _) => Part::Broken(text.clone()),
            (Item::Import(_), None) => return None,
            (Item::Import(import), Some(_)) => {
                let error = Diagnostic::new(Code::Misplaced, "an `import` cannot stand in a block");
                self.report(error.at(&import.span, "move this to the top of the file"));
                return None;
            }
            (Item::Field(field), None) => {
                let name = &field.path[0];
                let error = Diagnostic::new(Code::Misplaced, "a field cannot stand outside a block")
                    .at(name, "at the top level");
                self.report(
                    error.help(format!("move it into its block, or declare a value: `let {} = ...`", name.text())),
                );
                Part::Broken(name.clone())
            }
            (Item::Field(field), Some(_)) => Part::Assign(Assignment {
                path: field.path.clone(),
                right: Right::Expr(field.value.clone()),
                span: field.path[0].to(&field.value.span),
                override_index: None,
            }),
        })
    }

    pub fn report(&mut self, error: Diagnostic) -> Reported {
        self.errors.push(error);
        Reported
    }

    /// The scope of a part of block `id`.
    pub fn inside(&self, id: BlockId, outer: &Arc<Scope>) -> Arc<Scope> {
        if id < self.program.files.len() { outer.clone() } else { Arc::new(Scope::Block { id, outer: outer.clone() }) }
    }

    pub fn reference(&self, id: BlockId) -> Value {
        let block = &self.blocks[id];
        let kind = block.kind.map_or("file", Kind::word);
        Value::Block(BlockRef { handle: id, kind, name: block.name.clone(), identity: block.lineage[0].clone() })
    }

    /// The identity of a file's block of this kind: the named one, or else the last.
    pub fn choose(&self, file: usize, kind: Kind, name: Option<&str>) -> Result<Span, Diagnostic> {
        let block = &self.blocks[file];
        let mut found = block.inners.iter().filter(|inner| inner.kind == kind).map(|inner| &inner.name);
        let known: Vec<&str> = found.clone().map(Span::text).collect();
        let chosen = found.rfind(|found| name.is_none_or(|name| found.text() == name));
        chosen.cloned().ok_or_else(|| match name {
            Some(name) => {
                Diagnostic::new(Code::NoWorkload, format!("{} has no {kind} `{name}`", block.name)).choices(name, known)
            }
            None => Diagnostic::new(Code::NoWorkload, format!("{} has no `{kind}` block", block.name))
                .help(format!("add one: `{kind} NAME {{ ... }}`")),
        })
    }

    /// The file that holds a declaration.
    pub fn file_of(&self, identity: &Span) -> usize {
        let files = &self.program.files;
        files.iter().position(|file| Arc::ptr_eq(&file.source, &identity.source)).expect("a declaration is in a file")
    }

    pub fn top_level(&mut self, identity: &Span) -> Outcome<BlockId> {
        let file = self.file_of(identity);
        let inner = self.blocks[file].inner(identity.text()).ok_or(Reported)?;
        self.instance(file, inner)
    }
}
