//! The names that may be written at a place.

use super::{Meaning, NameIndex, Region};
use crate::base::diagnostic::{Source, Span};
use crate::lang::check::evaluator::BlockId;
use crate::lang::check::names::{Target, enclosing};
use crate::lang::spec::{Kind, fields};

pub struct Offer {
    pub name: String,
    pub meaning: Meaning,
}

impl NameIndex<'_> {
    fn region_at(&self, offset: usize) -> Option<&Region> {
        self.regions.iter().rfind(|Region { span, block, .. }| {
            // A block's head is outside its region, and a block that is never closed runs to the end.
            let is_closed = span.text().ends_with('}');
            let opening = span.start + span.text().find('{').unwrap_or(0);
            *block == 0 || (opening < offset && (offset < span.end || (offset == span.end && !is_closed)))
        })
    }

    /// The kind of the innermost block at `offset`; `None` at the top level.
    pub fn kind_at(&self, offset: usize) -> Option<Kind> {
        self.evaluator.blocks[self.region_at(offset)?.block].kind
    }

    /// Every declaration and set field that a name at `offset` can refer to, nearest first.
    pub fn visible_at(&mut self, offset: usize) -> Vec<Offer> {
        let Some(region) = self.region_at(offset) else { return Vec::new() };
        let blocks = enclosing(&region.scope).0.into_iter().chain([0]).chain(self.evaluator.visible_files(Some(0)));
        let mut offers: Vec<Offer> = blocks.flat_map(|block| self.offers_of(block, false)).collect();
        for import in &self.evaluator.program.files[0].imports {
            let Some((alias, file)) = import.alias.as_ref().zip(import.file) else { continue };
            let meaning = self.meaning_of(&Target::File(file), alias.text());
            offers.extend(meaning.map(|meaning| Offer { name: alias.text().into(), meaning }));
        }
        offers
    }

    /// Every member of the block that `path` names. An empty path means the block at `offset`.
    pub fn members_at(&mut self, offset: usize, path: &[&str]) -> Vec<Offer> {
        let Some(Region { block, scope, .. }) = self.region_at(offset) else { return Vec::new() };
        let mut block = *block;
        let scope = scope.clone();
        for (index, name) in path.iter().enumerate() {
            let target = match index {
                0 => self
                    .evaluator
                    .resolve(&Span::new(&Source::new("", *name), 0, name.len()), &scope, None)
                    .ok()
                    .flatten(),
                _ => self.member_of(block, name),
            };
            block = match (target.clone().and_then(|target| self.block_of(target)), target) {
                (Some(inner), _) => inner,
                // An unset `cluster` still has fields to set.
                (None, Some(Target::Field(_, fields::Field { ty: crate::lang::spec::Type::Block(kind), .. }))) => {
                    return Offer::fields_of(*kind);
                }
                _ => return Vec::new(),
            };
        }
        self.offers_of(block, true)
    }

    fn offers_of(&mut self, id: BlockId, with_unset: bool) -> Vec<Offer> {
        let block = &self.evaluator.blocks[id];
        let mut names: Vec<&str> = block.declared_names().collect();
        names.sort_unstable();
        let fields = block.kind.into_iter().flat_map(fields::of).map(|field| field.name);
        names.extend(fields.filter(|name| with_unset || block.fields.contains_key(name)));
        if with_unset && let Some(kind) = block.kind {
            names.extend(fields::readable(kind));
        }
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let offer = |name: String| Some(Offer { meaning: self.meaning_of(&self.member_of(id, &name)?, &name)?, name });
        names.into_iter().filter_map(offer).collect()
    }
}

impl Offer {
    pub fn fields_of(kind: Kind) -> Vec<Self> {
        fields::of(kind).map(|field| Self { name: field.name.into(), meaning: Meaning::Field(field) }).collect()
    }
}
