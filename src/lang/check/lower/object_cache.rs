//! An `each` that is an object cache: the roles of its members, and what their streams must have in common.

use super::Fields;
use super::phase::Context;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::units::Nanos;
use crate::lang::expr::Stage;
use crate::lang::spec::{AppliesTo, CacheRole, Node, ObjectCache, Open, Phase, Verb, phase_fields};

/// The fields of members that make an `each` an object cache.
pub fn fields() -> Vec<&'static str> {
    phase_fields(|usage| matches!(usage.applies_to, AppliesTo::CacheMembers(_)))
}

pub fn is_asked_for(member: &Node) -> bool {
    fields().into_iter().any(|name| !member.setting(name).is_default)
}

/// `places` lists the members in the order of a turn.
pub fn lower(outer: &mut Fields, members: &[&Node], places: &[usize], context: &Context) -> Option<ObjectCache> {
    if outer.count("epochs") != Some(1) {
        outer.forbid(&["epochs"], "to an object cache, which starts empty and runs once");
    }
    let writes = places.iter().filter(|member| !members[**member].setting("write").is_default).count();
    if writes != 1 {
        let message =
            format!("a turn of an object cache writes once, but a turn of `{}` has {writes} writes", outer.node.name);
        outer.reject(Code::Inapplicable, "each", message, "list one member with `write`, and list it once");
        return None;
    }
    let workers = outer.count("workers")?.max(1);
    let has_rate = outer.is_set("rate");
    let role = |node: &&Node| role(&mut Fields { node, errors: outer.errors }, workers, has_rate, context);
    let roles: Vec<_> = members.iter().map(role).collect();
    Some(ObjectCache { roles: roles.into_iter().collect::<Option<_>>()? })
}

fn role(member: &mut Fields, workers: u64, has_rate: bool, context: &Context) -> Option<CacheRole> {
    if member.is_set("write") {
        let memory = member.count("memory").unwrap_or(0);
        return Some(CacheRole::Store { memory, concurrency: member.count("concurrency").unwrap_or(workers) });
    }
    if member.is_set("delete") {
        return Some(CacheRole::Delete { capacity: member.count("capacity") });
    }
    member.forbid(&["stat", "mkdir", "rename", "list"], "to a member of an object cache");
    if !member.is_set("continues") {
        member.forbid(&["users", "forget_after"], "without `continues`");
        return Some(CacheRole::Read {
            times: times(member, context)?,
            max_size: member.count("max_size").unwrap_or(u64::MAX),
        });
    }
    member.forbid(&["times", "max_size"], "beside `continues`");
    if !has_rate {
        member.forbid(&["forget_after"], "without the outer phase's `rate`, since no turn queues");
    }
    let continues = member.number("continues")?.to_f64();
    if continues >= 1.0 {
        member.reject(Code::OutOfRange, "continues", "with 100%, no conversation would end".into(), "use 99% or less");
        return None;
    }
    let users = member.count("users").unwrap_or(workers);
    Some(CacheRole::Recall { continues, users, forget_after: member.time("forget_after").unwrap_or(Nanos::MAX) })
}

fn times(member: &mut Fields, context: &Context) -> Option<Vec<f64>> {
    let times = if member.is_set("times") { member.numbers("times") } else { vec![1.0] };
    let stream = member.value("read")?.as_stream()?;
    let dataset = context.datasets[context.dataset_nodes.get(&*stream.dataset.name)?.0].as_ref()?;
    let classes = dataset.generated().map_or(0, |generated| generated.content.size_classes.len());
    if times.len() > 1 && times.len() != classes {
        let message = format!(
            "`times` has {}, but `{}` has {classes} `sample_sizes`",
            human::counted(times.len() as u64, "number"),
            dataset.name()
        );
        member.reject(Code::OutOfRange, "times", message, "give one number, or one for each class of sizes");
    }
    (!times.is_empty()).then_some(times)
}

/// Checks that each unit is one object of one rank, and that all members mean the same object by it.
pub fn link(members: &mut [Phase], context: &Context, errors: &mut Vec<Diagnostic>) {
    let is_writer = |member: &&Phase| member.verb == Verb::Write && member.cache_role().is_some();
    let Some(writer) = members.iter().find(is_writer).cloned() else { return };
    let mut refuse = |member: &Phase, message: String, help: &str| {
        errors.push(Diagnostic::new(Code::Inapplicable, message).at(&member.stream_span, "this stream").help(help));
    };
    let reshapes = |stage: &Stage| stage.repeats() || matches!(stage, Stage::Split(_) | Stage::Group(_));
    let is_sharded = writer.has_stage(|stage| matches!(stage, Stage::Shard(_)));
    let dataset = writer.dataset().and_then(|index| context.datasets[index].as_ref()?.generated());
    if writer.has_stage(reshapes) || (!is_sharded && context.ranks > Some(1)) {
        let message = "each object of an object cache is a whole file, which one rank writes once".into();
        refuse(&writer, message, "use a stream such as `entries | shard`");
    } else if dataset.is_some_and(|dataset| !dataset.content.is_plain() || !dataset.content.blocks().is_empty()) {
        let message = "the files of an object cache have no compression, chunks or columns".into();
        refuse(&writer, message, "use `raw` or `npy` files");
    }
    for member in members {
        if !member.takes_same_units(&writer) {
            let message = format!("in an object cache, `{}` needs the stream of `{}`", member.name, writer.name);
            refuse(member, message, "give all members the same dataset and the same stages");
        }
        member.follows_write = member.verb != Verb::Write;
        // A file that stayed open would keep its space after it is deleted.
        member.open = Open::PerUnit;
    }
}
