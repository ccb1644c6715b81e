//! Reads ranges that lie close together as one, with what lies between them.

use std::sync::Arc;

use super::extent::{Arrival, Extent, Slice};

/// The extents that one was made of, by ascending offset.
#[derive(Clone, Debug)]
pub struct Members(Arc<[Extent]>);

/// Joins each extent to the one before, if it starts at most `gap` after that one ends.
pub fn coalesce(extents: &mut Vec<Extent>, gap: u64) {
    let is_near = |a: &Extent, b: &Extent| {
        a.object == b.object
            && a.start < a.end
            && b.start < b.end
            && b.start.checked_sub(a.end).is_some_and(|own| own <= gap)
    };
    let join = |run: &[Extent]| match run {
        [first, .., last] => Extent { end: last.end, arrival: Arrival::Joined(Members(run.into())), ..first.clone() },
        _ => run[0].clone(),
    };
    *extents = extents.chunk_by(is_near).map(join).collect();
}

impl Members {
    /// What a request holds of each.
    pub fn within(&self, offset: u64, len: u64) -> impl Iterator<Item = Slice> {
        let (end, first) = (offset + len, self.0.partition_point(|member| member.end <= offset));
        let members = self.0[first..].iter().take_while(move |member| member.start < end);
        members.map(move |member| member.slice(member.start.max(offset), end - member.start.max(offset)))
    }

    pub(super) fn slice(&self, offset: u64, len: u64) -> Slice {
        let whole = Slice { object: self.0[0].object, offset, len, over_read: len, ..Slice::default() };
        self.within(offset, len).fold(whole, |sum, own| Slice {
            payload: sum.payload + own.payload,
            over_read: sum.over_read - (own.len - own.over_read),
            completes: sum.completes + own.completes,
            works_on: sum.completes + own.works_on,
            ..sum
        })
    }
}

impl Extent {
    pub fn members(&self) -> Option<&Members> {
        if let Arrival::Joined(members) = &self.arrival { Some(members) } else { None }
    }
}
