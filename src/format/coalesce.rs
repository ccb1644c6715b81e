//! Merges nearby ranges, and the gaps between them, into one read.

use std::sync::Arc;

use super::extent::{Arrival, Extent, Slice};

/// The extents that a merged extent was made of, by ascending offset.
#[derive(Clone, Debug)]
pub struct Members(Arc<[Extent]>);

/// Merges each extent with the previous extent if at most `gap` bytes lie between them.
pub fn coalesce(extents: &mut Vec<Extent>, gap: u64) {
    let is_near = |a: &Extent, b: &Extent| {
        a.object == b.object
            && a.start < a.end
            && b.start < b.end
            && b.start.checked_sub(a.end).is_some_and(|distance| distance <= gap)
    };
    let join = |run: &[Extent]| match run {
        [first, .., last] => Extent { end: last.end, arrival: Arrival::Joined(Members(run.into())), ..first.clone() },
        _ => run[0].clone(),
    };
    *extents = extents.chunk_by(is_near).map(join).collect();
}

impl Members {
    /// The part of each member that a request covers.
    pub fn within(&self, offset: u64, len: u64) -> impl Iterator<Item = Slice> {
        let end = offset + len;
        let first = self.0.partition_point(|member| member.end <= offset);
        let members = self.0[first..].iter().take_while(move |member| member.start < end);
        members.map(move |member| member.slice(member.start.max(offset), end - member.start.max(offset)))
    }

    pub(super) fn slice(&self, offset: u64, len: u64) -> Slice {
        let whole = Slice { object: self.0[0].object, offset, len, over_read: len, ..Slice::default() };
        self.within(offset, len).fold(whole, |sum, member| Slice {
            payload: sum.payload + member.payload,
            over_read: sum.over_read - (member.len - member.over_read),
            completes: sum.completes + member.completes,
            works_on: sum.completes + member.works_on,
            ..sum
        })
    }
}

impl Extent {
    pub fn members(&self) -> Option<&Members> {
        if let Arrival::Joined(members) = &self.arrival { Some(members) } else { None }
    }
}
