//! Finds a workload's phases without a search, so that the work for each phase does not grow with their number.

use std::collections::BTreeMap;

use super::{Kind, Node, Phase, Target};

#[derive(Clone, Debug, Default)]
pub struct PhaseIndex {
    /// For each name, the index of the top-level phase's block among the workload's children. A nested phase or a
    /// member also has its index among that block's children.
    pub(super) nodes: BTreeMap<String, (usize, Option<usize>)>,
    /// For each name, the index in the workload's phases.
    pub(super) positions: BTreeMap<String, usize>,
    /// For each dataset or model, the index of the first phase that uses it.
    pub(super) first_uses: BTreeMap<Target, usize>,
}

impl PhaseIndex {
    pub fn new(workload: &Node, phases: &[Phase]) -> Self {
        let mut index = Self::default();
        for (outer_index, outer) in phase_blocks(workload) {
            index.nodes.insert(outer.name.clone(), (outer_index, None));
            for (inner_index, inner) in phase_blocks(outer) {
                index.nodes.entry(inner.name.clone()).or_insert((outer_index, Some(inner_index)));
            }
        }
        for (position, phase) in phases.iter().enumerate() {
            index.positions.entry(phase.name.clone()).or_insert(position);
            for target in phase.source.map(Target::Dataset).into_iter().chain([phase.target]) {
                index.first_uses.entry(target).or_insert(position);
            }
        }
        index
    }
}

fn phase_blocks(node: &Node) -> impl Iterator<Item = (usize, &Node)> {
    node.children.iter().enumerate().filter(|(_, child)| child.kind == Kind::Phase)
}
