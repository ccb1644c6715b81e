//! Warns if a `shift` wraps all the way round, so that each rank still reads the data that it wrote.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::expr::{Dimension, Value};

pub(super) fn check(context: &Context, Subject { spec, node, .. }: &Subject) -> Option<Diagnostic> {
    let Some(Value::Number(distance)) = &node.setting("shift").value else { return None };
    let (turn, noun) = match distance.dimension {
        Dimension::HOSTS => (context.hosts() as u64, "host"),
        _ => (context.workload.ranks, "rank"),
    };
    // With one rank or host there is nowhere to shift to. That is no mistake, since the source may also run on more.
    (spec.shift == 0 && turn > 1 && distance.to_f64() > 0.0).then(|| {
        let message = format!("the `shift` of `{}` comes full circle on {}", spec.name, human::counted(turn, noun));
        Diagnostic::new(Code::Unused, message).at(node.place_of("shift"), "each rank reads its own list")
    })
}
