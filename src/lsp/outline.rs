//! A document's symbols.

use serde_json::{Value, json};

use super::positions::Lines;
use crate::lang::syntax::tree::Item;

const FIELD: u8 = 8;
const VARIABLE: u8 = 13;
const CONSTANT: u8 = 14;
const STRUCT: u8 = 23;

pub fn symbols(items: &[Item], lines: &Lines) -> Vec<Value> {
    let symbol = |item: &Item| {
        let (name, whole, kind, detail, children) = match item {
            Item::Block(block) => {
                (block.name.clone(), block.span.clone(), STRUCT, block.kind.text(), symbols(&block.items, lines))
            }
            Item::Binding(binding) => {
                let (kind, detail) = if binding.is_param { (VARIABLE, "param") } else { (CONSTANT, "let") };
                (binding.name.clone(), binding.name.to(&binding.value.span), kind, detail, Vec::new())
            }
            Item::Field(field) => {
                (field.path[0].to(field.path.last()?), field.path[0].to(&field.value.span), FIELD, "", Vec::new())
            }
            Item::Import(_) | Item::Broken(_) => return None,
        };
        Some(json!({
            "name": name.text(),
            "detail": detail,
            "kind": kind,
            "range": lines.of(&whole),
            "selectionRange": lines.of(&name),
            "children": children,
        }))
    };
    items.iter().filter_map(symbol).collect()
}
