//! Walks blocks and evaluates what they hold.

use std::collections::{HashMap, HashSet};

use super::evaluator::{BlockId, Cell, Evaluator};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::expr::Value;
use crate::lang::spec::{Kind, Node, Setting, Type, fields};

impl Evaluator<'_> {
    /// The workload, its inner blocks, and the datasets and models from elsewhere that its phases use.
    pub fn workload_settings(&mut self, id: BlockId) -> Node {
        let mut workload = self.settings_without_jobs(id);
        let Some(Value::List(jobs)) = workload.setting("jobs").value.clone() else { return workload };
        for job in jobs.iter().filter_map(|job| if let Value::Block(job) = job { Some(job) } else { None }) {
            let known = self.changes.len();
            let node = self.settings_without_jobs(job.handle);
            let files = &self.blocks[..self.program.files.len()];
            for change in &mut self.changes[known..] {
                if files.iter().all(|file| !file.bindings.contains_key(&change.path)) {
                    change.path = format!("{}.{}", job.name, change.path);
                }
            }
            if node.setting("jobs").is_default {
                workload.jobs.push(node);
            }
        }
        workload
    }

    fn settings_without_jobs(&mut self, id: BlockId) -> Node {
        let mut workload = self.node(id, String::new());
        let mut known: HashSet<BlockId> = self.inners(id).into_iter().flatten().collect();
        let mut spans: HashMap<String, _> =
            workload.children.iter().rev().map(|child| (child.path.clone(), child.span.clone())).collect();
        let values = workload
            .phases()
            .into_iter()
            .flat_map(|phase| &phase.settings)
            .filter_map(|setting| setting.value.as_ref());
        let used = |value: &Value| match value {
            Value::Stream(stream) => Some(stream.dataset.clone()),
            Value::Block(block) => Some(block.clone()),
            _ => None,
        };
        for block in values.filter_map(used).collect::<Vec<_>>() {
            if !known.insert(block.handle) {
                continue;
            }
            if let Some(namesake) = spans.get(&*block.name) {
                let message = format!("the workload uses two blocks named `{}`", block.name);
                let error = Diagnostic::new(Code::Repeated, message)
                    .at(&block.identity, "this one")
                    .at(namesake, "and this one");
                self.report(error.help(format!("derive one under another name: `{} other extends ...`", block.kind)));
            }
            let node = self.node(block.handle, block.name.to_string());
            spans.entry(node.path.clone()).or_insert_with(|| node.span.clone());
            workload.children.push(node);
        }
        workload
    }

    /// Each inner block, or `None` where it could not be assembled.
    fn inners(&mut self, id: BlockId) -> Vec<Option<BlockId>> {
        (0..self.blocks[id].inners.len()).map(|index| self.instance(id, index).ok()).collect()
    }

    pub fn node(&mut self, id: BlockId, path: String) -> Node {
        let block = &self.blocks[id];
        let mut node = Node {
            kind: block.kind.expect("a file is never part of a workload"),
            name: block.name.to_string(),
            path,
            span: block.lineage[0].clone(),
            doc: block.doc.clone(),
            settings: Vec::new(),
            readable: Vec::new(),
            children: Vec::new(),
            jobs: Vec::new(),
            damaged: !block.broken.is_empty(),
        };
        for field in fields::of(node.kind) {
            let assigned = self.cell(Cell::Field(id, field.name));
            let is_default = matches!(assigned, Ok(Value::None)) && !self.is_set_to_none(id, field);
            let value = if is_default { self.preset(id, field) } else { assigned }.ok();
            let slot = self.blocks[id].fields.get(field.name).cloned();
            if let (Some(value), Some(slot)) = (&value, &slot) {
                self.note_change(node.path_of(field.name), value, slot);
            }
            // A chain of `backing` fields may form a cycle, and only the first `backing` is used.
            if let (Some(Value::Block(named)), false) =
                (&value, node.kind == Kind::Storage && node.path.ends_with(".backing"))
                && matches!(field.ty, Type::Block(kind) if kind.is_named_by_field())
            {
                node.children.push(self.node(named.handle, node.path_of(field.name)));
            }
            node.settings.push(Setting { field, value, origin: slot.map(|slot| slot.assignment.span), is_default });
        }
        for inner in self.inners(id) {
            let Some(inner) = inner else {
                node.damaged = true;
                continue;
            };
            let block = &self.blocks[inner];
            match block.kind {
                Some(Kind::Dataset | Kind::Column | Kind::Model | Kind::Service | Kind::Phase) => {
                    let path = node.path_of(&block.name);
                    node.children.push(self.node(inner, path));
                }
                Some(kind) if block.parts.iter().all(|part| part.layer == 0) => self.check_is_named(&node, kind, inner),
                _ => {}
            }
        }
        // No expression has asked for the read-only values, so it is not an error if one cannot be computed.
        let known = self.errors.len();
        for name in fields::readable(node.kind) {
            node.readable.push((name, self.check_is_known(id, name).and_then(|()| self.readable(id, name)).ok()));
        }
        self.errors.truncate(known);
        node
    }

    /// A `cluster` block in a workload does nothing until the field `cluster` names it.
    fn check_is_named(&mut self, outer: &Node, kind: Kind, inner: BlockId) {
        let block = &self.blocks[inner];
        let field =
            outer.settings.iter().find(|setting| matches!(setting.field.ty, Type::Block(named) if named == kind));
        if field.is_some_and(|setting| setting.origin.is_none() && setting.is_default) {
            let error = Diagnostic::new(Code::Inapplicable, format!("{kind} `{}` has no effect", block.name))
                .at(&block.lineage[0], "declared, but not used")
                .help(format!("add `{kind} = {}`", block.name));
            self.report(error);
        }
    }

    /// Evaluates everything in a block, even if nothing needs it. It skips the expressions of rules that read the facts
    /// being judged.
    pub fn evaluate_all(&mut self, id: BlockId) {
        let judges = matches!(self.blocks[id].kind, Some(Kind::Rules | Kind::Rule));
        let mut bindings: Vec<_> =
            self.blocks[id].bindings.iter().map(|(name, slot)| (slot.assignment.span.start, name.clone())).collect();
        bindings.sort_unstable();
        if !judges {
            for (_, name) in bindings {
                _ = self.cell(Cell::Binding(id, name));
            }
        }
        let block = &self.blocks[id];
        let set = block.fields.keys().chain(block.overlays.keys()).filter_map(|name| fields::find(block.kind?, name));
        let mut set: Vec<_> = set.filter(|field| !matches!(field.ty, Type::Formula)).collect();
        // Fields are evaluated in the order of the field table, which decides where a cycle is first found.
        set.sort_by_key(|field| std::ptr::from_ref(*field));
        for field in set {
            _ = self.field(id, field);
        }
        for inner in self.inners(id).into_iter().flatten() {
            self.evaluate_all(inner);
        }
    }

    /// Finds the errors in the rest of the user's file. Its other blocks may be templates, so an error that only
    /// follows from an unset value is not reported until the block is used.
    pub fn check_unused_blocks(&mut self) {
        let known = self.errors.len();
        self.evaluate_all(0);
        let follows_from_unset = |error: &Diagnostic| {
            error.code == Code::WrongType && error.labels.iter().any(|label| label.text.ends_with("`none`"))
        };
        let found = self.errors.split_off(known);
        self.errors.extend(found.into_iter().filter(|error| error.code != Code::NoMatch && !follows_from_unset(error)));
    }
}
