//! The columns that a phase selects and transforms, checked against a generated table.

use std::sync::Arc;

use super::Fields;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::random::Key;
use crate::lang::expr::{Chain, Pick, Stage, Value};
use crate::lang::spec::{Chooser, Dataset, Decode, Feature, Kind, Leaf, Node, Selection, Transforms, Word};

pub type Columns = (Option<Arc<Selection>>, Option<Arc<Transforms>>);

pub fn lower(fields: &Fields, stages: &[(Stage, Span)], dataset: &Dataset, seed: u64) -> Result<Columns, Diagnostic> {
    let content = dataset.generated().map(|generated| &generated.content);
    let selection = stages.iter().find_map(|(stage, span)| {
        let Stage::Select(picks) = stage else { return None };
        let chooser = Chooser::new(content, picks.iter(), Key::new(seed, "select"));
        Some(Selection { latest: Default::default(), picks: picks.clone(), chooser, span: span.clone() })
    });
    let transforms = fields.value("transform").and_then(|value| {
        let Value::List(items) = value else { return None };
        let chains: Vec<Arc<Chain>> = items.iter().filter_map(Value::as_chain).collect();
        let inputs: Vec<&Pick> = chains.iter().flat_map(|chain| chain.inputs()).collect();
        let chooser = Chooser::new(content, inputs, Key::new(seed, "transform"));
        Some(Transforms { chains, chooser, span: fields.node.place_of("transform").clone() })
    });
    let first = (selection.as_ref().map(|selection| ("select", &selection.span)))
        .or(transforms.as_ref().map(|transforms| ("transform", &transforms.span)));
    if let (Some(content), Some((what, span))) = (content, first) {
        let table = format!("`{}`", dataset.name());
        let mut leaves: Vec<Leaf> = content.features().iter().map(Feature::leaf).collect();
        if leaves.is_empty() {
            let message = format!("`{what}` does not apply: {table} has no `column` blocks");
            return Err(Diagnostic::new(Code::Inapplicable, message).at(span, "used here"));
        }
        if let Some(selection) = &selection {
            leaves = selection.among(&leaves, &table)?.into_iter().map(|place| leaves[place].clone()).collect();
        }
        transforms.iter().try_for_each(|transforms| transforms.check(&leaves, &table))?;
    }
    Ok((selection.map(Arc::new), transforms.map(Arc::new)))
}

/// Beside `transform`, the default of `decode` is `full`.
pub fn imply_decoding(node: &mut Node) {
    if node.kind == Kind::Phase && !node.setting("transform").is_default {
        let unset =
            node.settings.iter_mut().filter(|setting| setting.field.name == "decode" && setting.origin.is_none());
        unset.for_each(|setting| setting.value = Some(Value::Word(Decode::Full.word())));
    }
    node.children.iter_mut().for_each(imply_decoding);
}
