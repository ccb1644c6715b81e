//! A phase with `mix` or `each`, and its members: the inner phases that it interleaves.

use std::sync::Arc;

use super::{Fields, io_modes};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::expr::{Dimension, Quantity, Value};
use crate::lang::spec::{AppliesTo, Group, InGroup, Kind, Node, Order, Phase, Rate, TurnSchedule, Verb, phase_fields};

/// Shares count in hundredths of a percent.
const WHOLE: u64 = 10_000;

pub fn is_group(node: &Node) -> bool {
    ["mix", "each"].iter().any(|name| !node.setting(name).is_default)
}

/// Gives the members of each group the fields that they take from it.
pub fn inherit_fields(workload: &mut Node, errors: &mut Vec<Diagnostic>) {
    for outer in workload.children.iter_mut().filter(|node| node.kind == Kind::Phase && is_group(node)) {
        for member in &mut outer.children {
            let reason = format!("to a member of `{}`, which sets it for all", outer.name);
            let outer_only = phase_fields(|usage| matches!(usage.in_group, InGroup::ForAll | InGroup::PerTurn));
            Fields { node: member, errors }.forbid(&outer_only, &reason);
            let inherited = inherited_fields(member);
            for (setting, given) in member.settings.iter_mut().zip(&outer.settings) {
                if setting.is_default && !given.is_default && inherited.contains(&setting.field.name) {
                    *setting = given.clone();
                }
            }
        }
    }
}

/// The fields that a member takes from the outer phase, unless the member sets them.
fn inherited_fields(member: &Node) -> Vec<&'static str> {
    let mut verbs =
        phase_fields(|usage| usage.applies_to == AppliesTo::IsVerb && usage.in_group == InGroup::MemberOnly);
    verbs.retain(|verb| !member.setting(verb).is_default);
    phase_fields(|usage| match usage.in_group {
        InGroup::ForAll => true,
        InGroup::Inherited => verbs.iter().any(|verb| !usage.applies_to.excludes_verb(verb)),
        InGroup::PerTurn | InGroup::PerTurnOrUnit | InGroup::MemberOnly | InGroup::Forbidden => false,
    })
}

pub fn lower(mut fields: Fields) -> Option<Arc<Group>> {
    let node = fields.node;
    let word = if fields.is_set("mix") { "mix" } else { "each" };
    let mut others = phase_fields(|usage| !usage.in_group.is_allowed_on_outer_phase());
    others.retain(|name| *name != word);
    fields.forbid(&others, &format!("beside `{word}`, whose inner phases do the work"));
    if fields.word("order") == Some(Order::RoundRobin) {
        let message = format!("`order = round_robin` does not apply beside `{word}`");
        fields.reject(Code::Inapplicable, "order", message, "use `strict` or `ready`");
    }
    if fields.number("rate").is_some_and(|rate| rate.dimension == Dimension::BANDWIDTH) {
        let message = format!("beside `{word}`, `rate` counts turns");
        fields.reject(Code::Dimension, "rate", message, "write it as in `200/s`");
    }
    let members: Vec<&Node> = node.children_of(Kind::Phase).collect();
    let Value::List(named) = fields.value(word)? else { return None };
    let place = |item: &Value| {
        members.iter().position(|member| matches!(item, Value::Block(block) if block.identity == member.span))
    };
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
            names => format!("those are {}", human::quoted(names, "and")),
        };
        fields.reject(Code::UnknownName, word, message, help);
        return None;
    };
    for member in &members {
        let mut member_fields = Fields { node: member, errors: fields.errors };
        let refused = phase_fields(|usage| usage.in_group == InGroup::Forbidden);
        member_fields.forbid(&refused, &format!("to a member of `{word}`"));
        if word == "each" {
            member_fields.forbid_fields_for(AppliesTo::MixMembers, "under `each`, which takes every member");
        }
        io_modes::check_member(&mut member_fields, word);
    }
    Some(Arc::new(Group {
        name: node.name.clone(),
        members: members.iter().map(|member| member.name.clone()).collect(),
        turn_schedule: if word == "mix" {
            TurnSchedule::mix(&weights(&mut fields, &members)?)
        } else {
            TurnSchedule::Each(places)
        },
        rate: fields.number("rate").map(|rate| Rate::Requests(rate.to_f64())),
        think: fields.distribution("think"),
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

/// Marks each member that takes the same unit that an earlier member has just written in the same turn.
pub fn link(members: &mut [Phase]) {
    let order = |phase: &Phase| phase.stages.iter().map(|(stage, _)| stage.clone()).collect::<Vec<_>>();
    for index in 0..members.len() {
        let current = &members[index];
        let feeds = |other: &Phase| {
            (other.verb, other.target) == (Verb::Write, current.target)
                && other.place_in_turn() < current.place_in_turn()
                && order(other) == order(current)
                && (other.stream_seed, other.reshuffles) == (current.stream_seed, current.reshuffles)
                && current.shift == 0
        };
        members[index].follows_write = members.iter().any(feeds);
    }
}
