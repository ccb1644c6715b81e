//! Completion, from the field table and the names in scope.

use std::collections::HashSet;
use std::path::Path;

use gen_lsp_types::{CompletionItem, CompletionItemKind};

use super::analysis::Analysis;
use super::context::{Wanted, context};
use super::documents::sources_in;
use super::hover::{documentation, markdown};
use crate::lang::check::{Declared, Meaning, NameIndex, Offer, bundled_names};
use crate::lang::expr::{self, Dimension, FUNCTIONS, KERNELS, STAGES, Signature};
use crate::lang::spec::fields::{self, Field};
use crate::lang::spec::{INVALID, Kind, Subject, Type, Word};
use crate::lang::syntax::tokens::is_word_char;

struct Item {
    label: String,
    kind: CompletionItemKind,
    doc: Option<String>,
    /// What is inserted after the label.
    suffix: &'static str,
}

impl From<Offer> for Item {
    fn from(Offer { name, meaning }: Offer) -> Self {
        let (kind, suffix) = match meaning {
            Meaning::Declared { what: Declared::Block(_), .. } => (CompletionItemKind::Struct, ""),
            Meaning::Declared { what: Declared::Alias, .. } => (CompletionItemKind::Module, ""),
            Meaning::Declared { .. } => (CompletionItemKind::Variable, ""),
            Meaning::Field(_) | Meaning::Readable => (CompletionItemKind::Field, ""),
            Meaning::Word => (CompletionItemKind::EnumMember, ""),
            Meaning::Function(_) => (CompletionItemKind::Function, ""),
            Meaning::Stage(_) => (CompletionItemKind::Method, ""),
            Meaning::Label(_) => (CompletionItemKind::Property, ": "),
            Meaning::Unit => (CompletionItemKind::Unit, ""),
            Meaning::Kind(_) => (CompletionItemKind::Keyword, " "),
            Meaning::File(_) => (CompletionItemKind::File, ""),
        };
        Self { doc: documentation(&meaning, &name), label: name, kind, suffix }
    }
}

fn item(name: &str, meaning: Meaning) -> Item {
    Offer { name: name.into(), meaning }.into()
}

fn bare(kind: CompletionItemKind, labels: impl IntoIterator<Item = impl Into<String>>) -> Vec<Item> {
    labels.into_iter().map(|label| Item { label: label.into(), kind, doc: None, suffix: "" }).collect()
}

pub fn at(analysis: &Analysis, offset: usize) -> Vec<CompletionItem> {
    let context = context(&analysis.text()[..offset]);
    let mut name_index = analysis.name_index();
    let field = context.field.split_last().and_then(|(name, path)| {
        name_index.members_at(offset, path).into_iter().find_map(|offer| match offer.meaning {
            Meaning::Field(field) if field.name == *name => Some(field),
            _ => None,
        })
    });
    let rest = analysis.text()[offset..].trim_start_matches(is_word_char);
    let mut place =
        Place { name_index, offset, field, has_equals: rest.trim_start_matches(' ').starts_with(['=', '.']) };
    let mut items = match context.wanted {
        Wanted::Nothing => Vec::new(),
        Wanted::Path => paths(&analysis.file.source.name, &analysis.text()[context.start..offset]),
        Wanted::Statement => place.statements(),
        Wanted::Head(words) => place.head(&words),
        Wanted::Member { path, is_value } => place.members(&path, is_value),
        Wanted::Unit => units(field.map(|field| field.ty)),
        Wanted::Stage => place.stages(),
        Wanted::Value { callee, is_direct, table } => place.values(callee, is_direct, table),
    };
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.label.clone()));
    let lines = analysis.lines();
    let to_protocol = |(index, item): (usize, Item)| CompletionItem {
        kind: Some(item.kind),
        sort_text: Some(format!("{index:04}")),
        text_edit: Some(lines.edit(context.start, offset, item.label.clone() + item.suffix).into()),
        documentation: item.doc.map(|doc| markdown(doc).into()),
        label: item.label,
        ..Default::default()
    };
    items.into_iter().enumerate().map(to_protocol).collect()
}

fn paths(current_file: &str, written: &str) -> Vec<Item> {
    let folder = &written[..written.rfind('/').map_or(0, |slash| slash + 1)];
    let beside = if current_file.starts_with('/') {
        Path::new(current_file).parent().map(|parent| sources_in(&parent.join(folder)))
    } else {
        None
    };
    let others = beside.into_iter().flatten().filter(|path| path != current_file);
    let mut names: Vec<String> =
        others.filter_map(|path| Some(format!("{folder}{}", path.file_stem()?.to_str()?))).collect();
    names.sort();
    bare(CompletionItemKind::File, names.into_iter().chain(bundled_names()))
}

/// The units to offer. The units that suit the field's type come first.
fn units(ty: Option<Type>) -> Vec<Item> {
    let rates = ["/s", "kB/s", "MB/s", "GB/s", "KiB/s", "MiB/s", "GiB/s"];
    let mut all: Vec<_> = expr::units().filter(|(name, _)| name.is_ascii()).collect();
    all.extend(rates.map(|name| (name, Dimension::BANDWIDTH)).into_iter().chain([("%", Dimension::PLAIN)]));
    let wanted: &[Dimension] = match ty {
        Some(Type::Size(_) | Type::Sizes | Type::SizesOrZero | Type::Or(Type::Size(_), _)) => &[Dimension::SIZE],
        Some(Type::Time | Type::Times) => &[Dimension::TIME],
        Some(Type::Rate | Type::Bandwidth) => &[Dimension::BANDWIDTH],
        Some(Type::Period) => &[Dimension::STEPS, Dimension::EPOCHS],
        Some(Type::Ratio) => &[Dimension::PLAIN],
        Some(Type::Shift) => &[Dimension::HOSTS],
        // A list that pops up after every count would be in the way.
        Some(Type::Count(..) | Type::Or(..) | Type::Shape | Type::Lengths | Type::Factor | Type::Frequency) => {
            return Vec::new();
        }
        _ => &[],
    };
    all.sort_by_key(|(_, dimension)| !wanted.contains(dimension));
    all.into_iter().map(|(name, _)| item(name, Meaning::Unit)).collect()
}

fn is_block(offer: &Offer, kind: Kind) -> bool {
    matches!(offer.meaning, Meaning::Declared { what, .. } if what == Declared::Block(kind))
}

struct Place<'p> {
    name_index: NameIndex<'p>,
    offset: usize,
    /// The field whose value is being written.
    field: Option<&'static Field>,
    /// Whether the word at the cursor is followed by the rest of an assignment.
    has_equals: bool,
}

impl Place<'_> {
    fn statements(&mut self) -> Vec<Item> {
        let outer = self.name_index.kind_at(self.offset);
        let mut items =
            if outer.is_some() { self.members(&[], false) } else { bare(CompletionItemKind::Keyword, ["import"]) };
        let kinds = Kind::ALL.iter().filter(|kind| outer.is_none_or(|outer| outer.may_hold(**kind)));
        items.extend(kinds.map(|kind| item(kind.word(), Meaning::Kind(*kind))));
        items.extend(bare(CompletionItemKind::Keyword, ["let", "param"]));
        items
    }

    fn head(&mut self, words: &[&str]) -> Vec<Item> {
        match (words, Kind::from_word(words[0])) {
            (["import", _], _) => bare(CompletionItemKind::Keyword, ["as"]),
            (["rule", _], _) => bare(CompletionItemKind::Keyword, ["for", "extends"]),
            (["rule", _, "for"], _) => bare(CompletionItemKind::EnumMember, Subject::WORDS.iter().copied()),
            ([_, _] | [_, _, "for", _], Some(_)) => bare(CompletionItemKind::Keyword, ["extends"]),
            ([.., "extends"], Some(kind)) => {
                // An inner block may be reached through the workload or the file that holds it.
                let leads_on = |offer: &Offer| {
                    matches!(offer.meaning, Meaning::Declared { what: Declared::Alias, .. })
                        || Kind::ALL.iter().any(|outer| outer.may_hold(kind) && is_block(offer, *outer))
                };
                let (same_kind, others): (Vec<_>, Vec<_>) =
                    self.name_index.visible_at(self.offset).into_iter().partition(|offer| is_block(offer, kind));
                same_kind.into_iter().chain(others.into_iter().filter(leads_on)).map(Item::from).collect()
            }
            _ => Vec::new(),
        }
    }

    fn members(&mut self, path: &[&str], is_value: bool) -> Vec<Item> {
        let mut offers = self.name_index.members_at(self.offset, path);
        // In patterns and rules, `dataset` stands for any dataset.
        if let ([word], true) = (path, offers.is_empty()) {
            offers = Kind::from_word(word).map_or_else(Vec::new, Offer::fields_of);
        }
        let item = |offer: Offer| match offer.meaning {
            _ if is_value => Some(offer.into()),
            Meaning::Readable | Meaning::Declared { what: Declared::Let, .. } => None,
            Meaning::Field(_) if !self.has_equals => Some(Item { suffix: " = ", ..offer.into() }),
            _ => Some(offer.into()),
        };
        offers.into_iter().filter_map(item).collect()
    }

    fn stages(&self) -> Vec<Item> {
        let known: &[&[Signature]] = match self.field.map(|field| field.ty) {
            Some(Type::Transforms) => &[KERNELS],
            Some(_) => &[STAGES],
            None => &[STAGES, KERNELS],
        };
        known.iter().copied().flatten().map(|stage| item(stage.name, Meaning::Stage(stage))).collect()
    }

    fn values(&mut self, callee: Option<&str>, is_direct: bool, table: Option<&str>) -> Vec<Item> {
        let ty = self.field.map(|field| field.ty);
        let mut items = Vec::new();
        for signature in
            STAGES.iter().chain(KERNELS).chain(FUNCTIONS).filter(|signature| Some(signature.name) == callee)
        {
            items.extend(signature.labels.iter().map(|label| item(label, Meaning::Label(signature))));
        }
        if callee == Some("shard") {
            items.push(item("contiguous", Meaning::Word));
        }
        if let Some(dataset) = table.or(matches!(ty, Some(Type::Transforms)).then_some("read")) {
            let members = self.name_index.members_at(self.offset, &[dataset]).into_iter();
            items.extend(members.filter(|offer| is_block(offer, Kind::Column)).map(Item::from));
        }
        let mut visible = self.name_index.visible_at(self.offset);
        visible.retain(|offer| !matches!(offer.meaning, Meaning::Field(offered) if self.field.is_some_and(|field| std::ptr::eq(offered, field))));
        items.extend(ty.iter().flat_map(Type::words).map(|word| item(word, Meaning::Word)));
        let expected = if is_direct { ty } else { None };
        let kind = match expected {
            Some(Type::Patterns | Type::Pattern) => {
                let kinds = Kind::ALL.iter().filter(|kind| **kind != Kind::Workload && Kind::Workload.may_hold(**kind));
                let workload_fields = fields::of(Kind::Workload).map(|field| item(field.name, Meaning::Field(field)));
                return workload_fields
                    .chain(bare(CompletionItemKind::Struct, kinds.map(|kind| kind.word())))
                    .collect();
            }
            Some(Type::Outcome) => {
                items.extend(bare(CompletionItemKind::EnumMember, ["warning", INVALID]));
                Some(Kind::Division)
            }
            Some(Type::Bool) => {
                items.extend(bare(CompletionItemKind::Keyword, ["true", "false"]));
                None
            }
            Some(Type::Words(_)) => None,
            Some(Type::Stream) => Some(Kind::Dataset),
            Some(Type::Block(kind) | Type::Blocks(kind)) => Some(kind),
            _ => {
                items.extend(visible.into_iter().map(Item::from));
                items.extend(FUNCTIONS.iter().map(|function| item(function.name, Meaning::Function(function))));
                items.extend(bare(CompletionItemKind::Keyword, ["match", "not", "true", "false", "none"]));
                return items;
            }
        };
        visible.retain(|offer| match offer.meaning {
            Meaning::Declared { what: Declared::Block(declared), .. } => Some(declared) == kind,
            Meaning::Declared { .. } => true,
            _ => false,
        });
        visible.sort_by_key(|offer| !kind.is_some_and(|kind| is_block(offer, kind)));
        items.extend(visible.into_iter().map(Item::from).chain(bare(CompletionItemKind::Keyword, ["match", "none"])));
        items
    }
}
