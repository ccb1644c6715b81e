//! A phase with `mix` or `each`, and its members: the inner phases that it interleaves.

use std::sync::Arc;

use super::io_modes::{self, Membership};
use super::phase::{self, Context};
use super::{Fields, object_cache, word as word_of};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::expr::{Dimension, Quantity, Value};
use crate::lang::spec::{AppliesTo, Group, InGroup, Io, Kind, Node, OnError, Order, Rate, TurnSchedule, phase_fields};

/// Shares count in hundredths of a percent.
const WHOLE: u64 = 10_000;

pub fn is_group(node: &Node) -> bool {
    ["mix", "each"].iter().any(|name| !node.setting(name).is_default)
}

/// Whether an inner phase of a group is nested in the group's steps. The other inner phases are its members.
pub fn is_nested(outer: &Node, inner: &Node) -> bool {
    !outer.setting("batch").is_default && !inner.setting("every").is_default && !is_listed(outer, inner)
}

fn is_listed(outer: &Node, inner: &Node) -> bool {
    listed(outer).iter().any(|item| names(item, inner))
}

/// The items of a group's `mix` or `each`.
fn listed(outer: &Node) -> &[Value] {
    let list = |name: &str| match &outer.setting(name).value {
        Some(Value::List(items)) => Some(&items[..]),
        _ => None,
    };
    list("mix").or(list("each")).unwrap_or_default()
}

fn names(item: &Value, phase: &Node) -> bool {
    matches!(item, Value::Block(block) if block.identity == phase.span)
}

/// Gives the members of each group the fields that they take from it.
pub fn inherit_fields(workload: &mut Node, errors: &mut Vec<Diagnostic>) {
    for outer in workload.children.iter_mut().filter(|node| node.kind == Kind::Phase && is_group(node)) {
        let is_mix = !outer.setting("mix").is_default;
        let mut children = std::mem::take(&mut outer.children);
        for member in children.iter_mut().filter(|inner| !is_nested(outer, inner)) {
            let reason = format!("to a member of `{}`, which sets it for all", outer.name);
            let outer_only = phase_fields(|usage| matches!(usage.in_group, InGroup::ForAll | InGroup::PerTurn));
            Fields { node: member, errors }.forbid(&outer_only, &reason);
            let ends_samples = is_mix || listed(outer).last().is_some_and(|last| names(last, member));
            if ends_samples && !is_mix {
                check_last_member(outer, member, errors);
            }
            let inherited = inherited_fields(member, ends_samples);
            for (setting, given) in member.settings.iter_mut().zip(&outer.settings) {
                // The default of `prefetch` depends on the outer phase's `workers`.
                let name = setting.field.name;
                let is_inherited = if given.is_default { name == "prefetch" } else { inherited.contains(&name) };
                if setting.is_default && is_inherited {
                    *setting = given.clone();
                }
            }
        }
        outer.children = children;
    }
}

/// The last member of an `each` spends the outer phase's time for each sample, and must do so exactly once.
fn check_last_member(outer: &Node, last: &Node, errors: &mut Vec<Diagnostic>) {
    let is_repeated = listed(outer).iter().filter(|item| names(item, last)).count() > 1;
    let inherited = inherited_fields(last, true);
    for name in phase_fields(|usage| usage.in_group == InGroup::OncePerSample) {
        let obstacle = if !last.setting(name).is_default {
            "sets it too"
        } else if is_repeated {
            "is listed more than once"
        } else if !inherited.contains(&name) {
            "has no such field"
        } else {
            continue;
        };
        let reason = format!("beside `each`, whose last member `{}` {obstacle}", last.name);
        Fields { node: outer, errors }.forbid(&[name], &reason);
    }
}

/// The fields that a member takes from the outer phase, unless the member sets them. `ends_samples` says whether a
/// sample is complete when this member has read it.
fn inherited_fields(member: &Node, ends_samples: bool) -> Vec<&'static str> {
    let mut verbs =
        phase_fields(|usage| usage.applies_to == AppliesTo::IsVerb && usage.in_group == InGroup::MemberOnly);
    verbs.retain(|verb| !member.setting(verb).is_default);
    phase_fields(|usage| match usage.in_group {
        InGroup::ForAll if usage.applies_to.needs_steps() || usage.applies_to == AppliesTo::Delivery => {
            verbs.contains(&"read")
        }
        InGroup::ForAll => true,
        InGroup::OncePerSample if !ends_samples => false,
        InGroup::Inherited | InGroup::OncePerSample => verbs.iter().any(|verb| !usage.applies_to.excludes_verb(verb)),
        InGroup::PerTurn | InGroup::PerTurnOrUnit | InGroup::MemberOnly | InGroup::Forbidden => false,
    })
}

pub fn lower(mut fields: Fields, context: &Context) -> Option<Arc<Group>> {
    let node = fields.node;
    let word = if fields.is_set("mix") { "mix" } else { "each" };
    let mut others = phase_fields(|usage| !usage.in_group.is_allowed_on_outer_phase());
    others.retain(|name| *name != word);
    fields.forbid(&others, &format!("beside `{word}`, whose inner phases do the work"));
    if fields.count("workers") == Some(0) {
        fields.forbid(&["think"], "beside `workers = 0`, where no worker could sleep");
    }
    if fields.word("order") == Some(Order::RoundRobin) {
        let message = format!("`order = round_robin` does not apply beside `{word}`");
        fields.reject(Code::Inapplicable, "order", message, "use `strict` or `ready`");
    }
    if fields.number("rate").is_some_and(|rate| rate.dimension == Dimension::BANDWIDTH) {
        let message = format!("beside `{word}`, `rate` counts turns");
        fields.reject(Code::Dimension, "rate", message, "write it as in `200/s`");
    }
    let members: Vec<&Node> = node.children_of(Kind::Phase).filter(|inner| !is_nested(node, inner)).collect();
    let Value::List(named) = fields.value(word)? else { return None };
    let place = |item: &Value| members.iter().position(|member| names(item, member));
    let places: Option<Vec<usize>> = named.iter().map(place).collect();
    let is_fit = |places: &Vec<usize>| {
        let has_all = (0..members.len()).all(|member| places.contains(&member));
        has_all && !places.is_empty() && (word == "each" || places.len() == members.len())
    };
    let Some(places) = places.filter(is_fit) else {
        let often = if word == "mix" { " once" } else { "" };
        let message = format!("`{word}` must name each phase inside `{}`{often}, and no other", node.name);
        let help = match members.iter().map(|member| &member.name).collect::<Vec<_>>() {
            names if names.is_empty() => "declare them in this phase".into(),
            names if fields.is_set("batch") => {
                format!("those are {}; a phase that runs between steps needs `every`", human::quoted(names, "and"))
            }
            names => format!("those are {}", human::quoted(names, "and")),
        };
        fields.reject(Code::UnknownName, word, message, help);
        return None;
    };
    if let Some(other) = members.iter().find(|member| member.setting("read").is_default) {
        fields.forbid(&["batch", "deliver"], &format!("beside `{word}`, whose member `{}` does not read", other.name));
    }
    let unmapped = members.iter().find(|member| word_of(member, "io").is_some_and(|io: Io| io != Io::Mmap));
    for (index, member) in members.iter().enumerate() {
        let mut member_fields = Fields { node: member, errors: fields.errors };
        let refused = phase_fields(|usage| usage.in_group == InGroup::Forbidden);
        member_fields.forbid(&refused, &format!("to a member of `{word}`"));
        if word == "each" {
            member_fields.forbid_fields_for(AppliesTo::MixMembers, "under `each`, which takes every member");
        } else {
            member_fields.forbid(&object_cache::fields(), "outside an `each`");
        }
        let membership = Membership {
            group_word: word,
            is_repeated: places.iter().filter(|place| **place == index).count() > 1,
            unmapped_member: unmapped.map(|other| other.name.as_str()),
        };
        io_modes::check_member(&mut member_fields, &membership);
    }
    let is_cache = word == "each" && members.iter().any(|member| object_cache::is_asked_for(member));
    if is_cache && fields.word("on_error") == Some(OnError::Count) {
        fields.forbid(&["on_error"], "to an object cache, which must know what it has stored");
    }
    let object_cache =
        if is_cache { Some(object_cache::lower(&mut fields, &members, &places, context)?) } else { None };
    Some(Arc::new(Group {
        object_cache,
        arrivals: phase::arrivals(&mut fields)?,
        name: node.name.clone(),
        members: members.iter().map(|member| member.name.clone()).collect(),
        turn_schedule: if word == "mix" {
            TurnSchedule::mix(&weights(&mut fields, &members)?)
        } else {
            TurnSchedule::Each(places)
        },
        rate: fields.number("rate").map(|rate| Rate::Requests(rate.to_f64())),
        think: fields.distribution("think"),
        max_p99: fields.time("max_p99"),
        has_steps: fields.is_set("batch"),
    }))
}

fn weights(outer: &mut Fields, members: &[&Node]) -> Option<Vec<u64>> {
    let weight = |node: &&Node| {
        let mut member_fields = Fields { node, errors: outer.errors };
        if !member_fields.is_set("share") {
            member_fields.missing("a `share`", "for example: `share = 70%`");
        }
        let weight = member_fields.number("share")?.times(Quantity::count(WHOLE))?;
        if weight.is_zero() || !weight.amount.is_integer() {
            let message = "a `share` is above 0%, with at most two decimals".into();
            member_fields.reject(Code::OutOfRange, "share", message, "for example: `share = 33.33%`");
            return None;
        }
        weight.floor_u64()
    };
    let weights: Vec<u64> = members.iter().map(weight).collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
    let total: u64 = weights.iter().sum();
    if total != WHOLE {
        let message = format!("the shares add up to {}%", total as f64 / 100.0);
        outer.reject(Code::OutOfRange, "mix", message, "make them add up to 100%");
    }
    (total == WHOLE).then_some(weights)
}
