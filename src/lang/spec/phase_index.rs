//! Finds a workload's phases without a search, so that the work for each phase does not grow with their number.

use std::collections::BTreeMap;

use super::{Kind, Node, Phase, PhaseTree, Target};

#[derive(Clone, Debug, Default)]
pub struct PhaseIndex {
    /// For each name, the index of the top-level phase's block among the workload's children. A nested phase or a
    /// member also has its index among that block's children.
    pub(super) nodes: BTreeMap<String, (usize, Option<usize>)>,
    /// For each name, the index of the phase's tree, and the index of the phase in that tree.
    pub(super) positions: BTreeMap<String, (usize, usize)>,
    /// For each dataset or model, the positions of the phases that use it.
    pub(super) uses: BTreeMap<Target, Vec<(usize, usize)>>,
    /// For each dataset or model, the index of its block among the workload's children.
    pub(super) target_nodes: BTreeMap<Target, usize>,
}

impl PhaseIndex {
    pub fn new(workload: &Node, trees: &[PhaseTree<Phase>]) -> Self {
        let mut index = Self::default();
        for (outer_index, outer) in blocks(workload, Kind::Phase) {
            index.nodes.insert(outer.name.clone(), (outer_index, None));
            for (inner_index, inner) in blocks(outer, Kind::Phase) {
                index.nodes.entry(inner.name.clone()).or_insert((outer_index, Some(inner_index)));
            }
        }
        for (tree_index, tree) in trees.iter().enumerate() {
            for (phase_index, phase) in tree.iter().enumerate() {
                let position = (tree_index, phase_index);
                index.positions.entry(phase.name.clone()).or_insert(position);
                for target in phase.source.map(Target::Dataset).into_iter().chain([phase.target]) {
                    index.uses.entry(target).or_default().push(position);
                }
            }
        }
        let children_of = |kind| blocks(workload, kind).map(|(child, _)| child);
        index.target_nodes.extend((0..).map(Target::Dataset).zip(children_of(Kind::Dataset)));
        index.target_nodes.extend((0..).map(Target::Model).zip(children_of(Kind::Model)));
        index
    }
}

fn blocks(node: &Node, kind: Kind) -> impl Iterator<Item = (usize, &Node)> {
    node.children.iter().enumerate().filter(move |(_, child)| child.kind == kind)
}
