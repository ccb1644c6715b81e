//! Finds the members of a `mix` or an `each` that take a unit only after another member has created or renamed it.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{Phase, TurnSchedule, Verb};

/// Marks the members that depend on another member, and refuses the members that could not run.
pub fn link(members: &mut [Phase], errors: &mut Vec<Diagnostic>) {
    let Some((group, _)) = members.first().and_then(|member| member.group.clone()) else { return };
    for index in 0..members.len() {
        if group.turn_schedule.is_mix() {
            errors.extend(link_in_mix(members, index, &group.turn_schedule).err());
        } else {
            link_in_each(members, index);
        }
    }
    errors.extend(members.iter().filter_map(|member| check(member, members).err()));
}

fn link_in_each(members: &mut [Phase], index: usize) {
    let member = &members[index];
    let earlier = || {
        members.iter().filter(|other| other.place_in_turn() < member.place_in_turn() && other.takes_same_units(member))
    };
    let follows_write = earlier().any(|other| other.verb.creates());
    let follows_rename =
        matches!(member.verb, Verb::Stat | Verb::Delete) && earlier().any(|other| other.verb == Verb::Rename);
    members[index].follows_write = follows_write;
    members[index].follows_rename = follows_rename;
}

/// A `delete` or a `rename` trails the member that creates the same units.
fn link_in_mix(members: &mut [Phase], index: usize, turn_schedule: &TurnSchedule) -> Result<(), Diagnostic> {
    let member = &members[index];
    let creator = members.iter().position(|other| other.verb.creates() && other.takes_same_units(member));
    let (Some(creator), Verb::Delete | Verb::Rename) = (creator, member.verb) else { return Ok(()) };
    if !turn_schedule.stays_ahead(creator, index) {
        let leader = &members[creator].name;
        let message = format!("`{}` would {} files before `{leader}` has created them", member.name, member.verb);
        return Err(refusal(member, message)
            .help(format!("give `{leader}` a larger `share`, or the same `share` and declare it first")));
    }
    members[index].follows_write = true;
    members[index].trails = Some(creator);
    members[creator].is_trailed = true;
    Ok(())
}

fn refusal(member: &Phase, message: String) -> Diagnostic {
    Diagnostic::new(Code::Inapplicable, message).at(&member.stream_span, "these files")
}

fn check(member: &Phase, members: &[Phase]) -> Result<(), Diagnostic> {
    let name = &member.name;
    if member.takes_trees() {
        let message = "`tree` does not apply to a member of a `mix` or an `each`".into();
        return Err(refusal(member, message).help(format!("make `{name}` a phase by itself")));
    }
    let mut others = members.iter().filter(|other| other.name != *name && other.target == member.target);
    if member.verb == Verb::Mkdir
        && let Some(other) =
            others.clone().find(|other| other.verb != Verb::List && other.verb != Verb::Mkdir && !other.follows_write)
    {
        let message = format!("`{}` may need a directory before `{name}` has created it", other.name);
        return Err(refusal(other, message)
            .help(format!("give `{name}` a dataset to itself, or both the same stream in an `each`")));
    }
    let Some(done) = member.verb.only_once() else { return Ok(()) };
    let (can_repeat, remedy) = match member.verb {
        Verb::Delete => (member.follows_write, "write each file earlier in the same turn"),
        Verb::Mkdir => (
            !member.is_trailed && others.any(|other| other.verb == Verb::Delete),
            "delete each directory later in the same turn",
        ),
        // wlrun gives the names back after each epoch.
        _ => (true, ""),
    };
    let (when, help) = match member.repeats() {
        1 if can_repeat || member.epochs == Some(1) => return Ok(()),
        1 => ("in each epoch", format!("use one epoch, or {remedy}")),
        _ => ("twice in a turn", "list it once".into()),
    };
    let (noun, action) = match member.verb {
        Verb::Delete => ("file", "remove"),
        Verb::Mkdir => ("directory", "create"),
        _ => ("file", "rename"),
    };
    Err(refusal(member, format!("a {noun} can be {done} only once, but `{name}` would {action} it {when}")).help(help))
}
