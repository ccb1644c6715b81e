//! Finds the first division that allows every difference between a workload and its reference.

use std::collections::BTreeMap;

use super::{Compiled, INVALID};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;
use crate::lang::expr::Value;
use crate::lang::spec::{Kind, Node, Pattern, Rulebook, Setting, Type};

/// A division's name or [`INVALID`], and what kept the workload out of each division before that.
type Placing = (String, Vec<Diagnostic>);

pub fn judge(workload: &Node, rules: &Rulebook, compiled: &dyn Compiled) -> Placing {
    let Some(reference) = &rules.reference else { return (INVALID.into(), vec![no_reference(workload, rules)]) };
    let on = |accelerator: Option<&Value>| {
        let pin = |(path, value): &(String, Value)| {
            Some((path.clone(), if path == "accelerator" { accelerator? } else { value }.clone()))
        };
        place(workload, rules, &|pins| compiled.reference(reference, &pins.iter().filter_map(pin).collect::<Vec<_>>()))
    };
    let declared = workload.setting("accelerator");
    let first = on(if declared.is_default { None } else { declared.value.as_ref() });
    if !declared.is_default || first.1.is_empty() {
        return first;
    }
    // A DLIO config need not say which accelerator its step time belongs to, so every accelerator is tried.
    let guesses = compiled.accelerators().into_iter().map(|accelerator| on(Some(&accelerator)));
    let best = [first].into_iter().chain(guesses).min_by_key(|(name, findings)| (rules.depth_of(name), findings.len()));
    best.expect("there is a first")
}

/// Evaluates the reference with the given values at the given paths.
type Evaluate<'a> = &'a dyn Fn(&[(String, Value)]) -> Result<Node, Diagnostic>;

fn place(workload: &Node, rules: &Rulebook, evaluate: Evaluate) -> Placing {
    let invalid = |findings| (INVALID.into(), findings);
    let mut allowed = Vec::new();
    // The differences that the previous division did not allow.
    let mut open: Vec<Difference> = Vec::new();
    let mut findings = Vec::new();
    for (index, division) in rules.divisions.iter().enumerate() {
        allowed.extend(division.may_change.iter().cloned());
        let pins = values(workload, &allowed).into_iter().filter(|entry| entry.is_allowed);
        let pins: Vec<_> = pins.filter_map(|entry| Some((entry.path, entry.setting.value.clone()?))).collect();
        let remaining = match evaluate(&pins) {
            Ok(expected) => differences(workload, &expected, &allowed),
            Err(error) => return invalid(vec![error]),
        };
        for settled in open.iter().filter(|old| remaining.iter().all(|new| new.path != old.path)) {
            let earlier = human::quoted(rules.divisions[..index].iter().map(|division| &division.name), "or");
            let label = format!("allowed in `{}`, but not in {earlier}", division.name);
            findings.push(Diagnostic::new(Code::OutsideDivision, &settled.message).at(&settled.place, label).note());
        }
        if remaining.is_empty() {
            return (division.name.clone(), findings);
        }
        open = remaining;
    }
    let label = format!("no division of `{}` allows this", rules.name());
    let errors = open.iter().map(|left| Diagnostic::new(Code::ForbiddenChange, &left.message).at(&left.place, &label));
    invalid(errors.chain(findings).collect())
}

fn no_reference(workload: &Node, rules: &Rulebook) -> Diagnostic {
    Diagnostic::new(Code::NoReference, format!("rules `{}` have no reference for `{}`", rules.name(), workload.name))
        .at(&workload.span, "neither extends a reference nor has the name of one")
        .help(format!("the references are {}", human::quoted(rules.references.iter().map(Span::text), "and")))
}

struct Entry<'a> {
    path: String,
    node: &'a Node,
    setting: &'a Setting,
    is_allowed: bool,
}

/// Every value of a workload. Allowing a field allows all of the block that it names.
fn values<'a>(workload: &'a Node, allowed: &[Pattern]) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    for node in workload.descendants() {
        let inherited =
            node.kind.is_named_by_field() && entries.iter().any(|entry| entry.is_allowed && entry.path == node.path);
        for setting in node.settings.iter().filter(|setting| setting.field.name != "rules") {
            let is_allowed = inherited || allowed.iter().any(|pattern| pattern.covers(node, setting.field));
            entries.push(Entry { path: node.path_of(setting.field.name), node, setting, is_allowed });
        }
    }
    entries
}

struct Difference {
    path: String,
    message: String,
    place: Span,
}

fn differences(workload: &Node, reference: &Node, allowed: &[Pattern]) -> Vec<Difference> {
    let mut found = structural_differences(workload, reference, allowed);
    let actual = values(workload, allowed);
    let theirs = values(reference, allowed);
    let mut pairs: BTreeMap<&str, [Option<&Entry>; 2]> = BTreeMap::new();
    for (side, entries) in [&actual, &theirs].into_iter().enumerate() {
        for entry in entries {
            pairs.entry(&entry.path).or_default()[side] = Some(entry);
        }
    }
    for (path, pair) in pairs {
        let Some(entry) = pair[0].or(pair[1]) else { continue };
        // The name of a cluster or a storage means nothing; their fields are compared instead.
        let is_only_a_name = matches!(entry.setting.field.ty, Type::Block(Kind::Cluster | Kind::Storage));
        let is_in_unmatched_block = pair.iter().any(Option::is_none) && !entry.node.kind.is_named_by_field();
        // Blocks of two evaluations can only be compared by name, and text does that exactly.
        let [value, expected] = pair
            .map(|side| side.map_or(Some("none".into()), |entry| entry.setting.value.as_ref().map(Value::to_string)));
        if entry.is_allowed || is_only_a_name || is_in_unmatched_block || value == expected {
            continue;
        }
        let expected = expected.map_or("has no value for it".into(), |expected| format!("has `{expected}`"));
        found.push(Difference {
            path: path.into(),
            message: format!(
                "`{path}` is `{}`, but the reference `{}` {expected}",
                value.unwrap_or_default(),
                reference.name
            ),
            place: pair[0].map_or(&workload.span, |entry| entry.node.place_of(entry.setting.field.name)).clone(),
        });
    }
    found
}

/// Datasets, columns and phases that only one side has, or has in another order.
fn structural_differences(actual: &Node, reference: &Node, allowed: &[Pattern]) -> Vec<Difference> {
    // Leaving a phase out counts as setting its `epochs` to 0.
    let is_dropped = |child: &Node| {
        child.kind == Kind::Phase
            && actual.children_of(Kind::Phase).all(|phase| phase.name != child.name)
            && allowed.iter().any(|pattern| pattern.covers(child, child.setting("epochs").field))
    };
    let counts = |child: &&Node| !is_dropped(child) && !allowed.iter().any(|pattern| pattern.covers_block(&child.path));
    let mut found = Vec::new();
    for kind in [Kind::Dataset, Kind::Column, Kind::Phase] {
        let [names, expected] = [actual, reference].map(|node| {
            let mut names: Vec<&str> = node.children_of(kind).filter(counts).map(|child| child.name.as_str()).collect();
            if kind == Kind::Dataset {
                names.sort_unstable();
            }
            names
        });
        if names != expected {
            let extra = actual.children_of(kind).find(|child| !expected.contains(&child.name.as_str()));
            found.push(Difference {
                path: actual.path_of(&format!("{kind} blocks")),
                message: format!(
                    "the {kind}s of `{}` are [{}], but the reference has [{}]",
                    actual.name,
                    names.join(", "),
                    expected.join(", ")
                ),
                place: extra.unwrap_or(actual).span.clone(),
            });
        }
        for child in actual.children_of(kind) {
            let counterpart = reference.children_of(kind).find(|other| other.name == child.name);
            found.extend(counterpart.into_iter().flat_map(|other| structural_differences(child, other, allowed)));
        }
    }
    found
}
