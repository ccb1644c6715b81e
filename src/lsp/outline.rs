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
            Item::Block(own) => {
                (own.name.clone(), own.span.clone(), STRUCT, own.kind.text(), symbols(&own.items, lines))
            }
            Item::Binding(own) => {
                let (kind, detail) = if own.is_param { (VARIABLE, "param") } else { (CONSTANT, "let") };
                (own.name.clone(), own.name.to(&own.value.span), kind, detail, Vec::new())
            }
            Item::Field(own) => {
                (own.path[0].to(own.path.last()?), own.path[0].to(&own.value.span), FIELD, "", Vec::new())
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
