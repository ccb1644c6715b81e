//! The shape of a top-level phase: what runs together, and what runs inside it.

use std::iter::Chain;
use std::slice;
use std::sync::Arc;

use super::group::Group;

/// A top-level phase with its inner phases. `P` is whatever a stage of the program keeps for each phase.
#[derive(Clone, Debug)]
pub struct PhaseTree<P> {
    /// This is set if the top-level phase is a `mix` or an `each`.
    pub group: Option<Arc<Group>>,
    /// The members of the group. Without a group, the top-level phase is the only member.
    pub members: Vec<P>,
    /// The phases that run between the steps or the epochs of the top-level phase. A group without steps has none.
    pub nested: Vec<P>,
}

impl<P> PhaseTree<P> {
    pub fn single(phase: P) -> Self {
        Self { group: None, members: vec![phase], nested: Vec::new() }
    }

    /// All phases in source order.
    pub fn iter(&self) -> Chain<slice::Iter<'_, P>, slice::Iter<'_, P>> {
        self.members.iter().chain(&self.nested)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut P> {
        self.members.iter_mut().chain(&mut self.nested)
    }

    /// The phase at an index of [`iter`](Self::iter).
    pub fn get(&self, index: usize) -> &P {
        self.members.get(index).unwrap_or_else(|| &self.nested[index - self.members.len()])
    }

    /// The sets of phases that share their workers: first the members, and then each nested phase alone.
    pub fn runs(&self) -> impl Iterator<Item = &[P]> {
        [&self.members[..]].into_iter().chain(self.nested.chunks(1))
    }

    pub fn as_ref(&self) -> PhaseTree<&P> {
        PhaseTree {
            group: self.group.clone(),
            members: self.members.iter().collect(),
            nested: self.nested.iter().collect(),
        }
    }

    pub fn map<Q>(self, mut convert: impl FnMut(P) -> Q) -> PhaseTree<Q> {
        let members = self.members.into_iter().map(&mut convert).collect();
        PhaseTree { group: self.group, members, nested: self.nested.into_iter().map(convert).collect() }
    }

    pub fn try_map<Q, E>(self, mut convert: impl FnMut(P) -> Result<Q, E>) -> Result<PhaseTree<Q>, E> {
        let members = self.members.into_iter().map(&mut convert).collect::<Result<_, _>>()?;
        let nested = self.nested.into_iter().map(convert).collect::<Result<_, _>>()?;
        Ok(PhaseTree { group: self.group, members, nested })
    }
}
