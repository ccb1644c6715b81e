//! A document's symbols.

use gen_lsp_types::{DocumentSymbol, SymbolKind};

use super::positions::Lines;
use crate::base::diagnostic::Span;
use crate::lang::syntax::tree::Item;

pub fn symbols(items: &[Item], lines: &Lines) -> Vec<DocumentSymbol> {
    items.iter().filter_map(|item| symbol(item, lines)).collect()
}

fn symbol(item: &Item, lines: &Lines) -> Option<DocumentSymbol> {
    #[expect(deprecated, reason = "the struct has no default, so its deprecated field must be named")]
    let leaf = |name: &Span, whole: &Span, kind, detail: &str| DocumentSymbol {
        name: name.text().into(),
        detail: Some(detail.into()),
        kind,
        range: lines.of(whole),
        selection_range: lines.of(name),
        children: Some(Vec::new()),
        tags: None,
        deprecated: None,
    };
    match item {
        Item::Block(block) => {
            let mut symbol = leaf(&block.name, &block.span, SymbolKind::Struct, block.kind.text());
            symbol.children = Some(symbols(&block.items, lines));
            Some(symbol)
        }
        Item::Binding(binding) => {
            let kind = if binding.is_param { SymbolKind::Variable } else { SymbolKind::Constant };
            let keyword = if binding.is_param { "param" } else { "let" };
            Some(leaf(&binding.name, &binding.name.to(&binding.value.span), kind, keyword))
        }
        Item::Field(field) => {
            let name = field.path[0].to(field.path.last()?);
            Some(leaf(&name, &name.to(&field.value.span), SymbolKind::Field, ""))
        }
        Item::Import(_) | Item::Broken(_) => None,
    }
}
