//! Checks that no member of a `mix` or an `each` needs a file that another member may have deleted or renamed.

use std::collections::HashSet;

use super::schedule::Epoch;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{BoundPhase, TurnSchedule, Verb};

/// The limit that keeps this check fast enough for every keystroke. Beyond it, a run fails at the missing file.
const MAX_PIECES: u128 = 200_000;

/// `members` has an epoch of each member.
pub fn check(members: &[Epoch]) -> Result<(), Diagnostic> {
    for deleting in members.iter().filter(|epoch| matches!(epoch.schedule.phase.verb, Verb::Delete | Verb::Rename)) {
        let delete = &deleting.schedule.phase;
        for other in members {
            let phase = &other.schedule.phase;
            if phase.name == delete.name || phase.target != delete.target || is_safe(delete, phase) {
                continue;
            }
            // Many draws from a short list reach all of it.
            let drawn_from = other.schedule.before_draws().map(|schedule| schedule.epoch(other.index)).transpose()?;
            let (Some(deleted), Some(needed)) = (files_of(deleting), files_of(drawn_from.as_ref().unwrap_or(other)))
            else {
                continue;
            };
            if let Some(file) = deleted.intersection(&needed).min() {
                let file = other.schedule.files.stem(*file);
                let action = if delete.verb == Verb::Delete { "remove" } else { "rename" };
                let message = format!("`{}` may {action} {file} before `{}` gets to it", delete.name, phase.name);
                return Err(Diagnostic::new(Code::Inapplicable, message)
                    .at(&delete.stream_span, format!("{action}d here"))
                    .at(&phase.stream_span, "needed here")
                    .help("give them different files with `take` and `skip`, or the same stream in an `each` that deletes last"));
            }
        }
    }
    Ok(())
}

/// An object cache skips what is gone. In any other `each`, a turn may delete a file that it has finished with.
/// A `list` needs no file, and a member that trails another waits for it.
fn is_safe(delete: &BoundPhase, other: &BoundPhase) -> bool {
    let Some((group, member)) = &other.group else { return false };
    if other.verb == Verb::List || delete.trails == Some(*member) {
        return true;
    }
    let TurnSchedule::Each(order) = &group.turn_schedule else { return false };
    let is_earlier = order.iter().rposition(|listed| listed == member) < delete.place_in_turn();
    let takes_new_name = delete.verb == Verb::Rename && other.follows_rename;
    group.object_cache.is_some() || ((is_earlier || takes_new_name) && delete.takes_same_units(other))
}

fn files_of(epoch: &Epoch) -> Option<HashSet<u64>> {
    let ranks = epoch.schedule.ranks;
    if epoch.pieces.max(ranks.into()) > MAX_PIECES {
        return None;
    }
    let mut files = HashSet::new();
    (0..ranks).for_each(|rank| files.extend(epoch.share(rank).pieces().map(|(_, piece)| piece.file)));
    Some(files)
}
