//! Adds up a figure of the folders that an epoch of a `list` phase takes.

use super::schedule::Epoch;
use crate::format::{FolderTree, Holdings};

/// If the stream chooses among the folders, this many folders of each of this many ranks stand for all.
const SAMPLED_FOLDERS: u64 = 1024;
const SAMPLED_RANKS: u64 = 16;

pub fn total(epoch: &Epoch, tree: &FolderTree, figure: impl Fn(Holdings) -> u64) -> u128 {
    let schedule = &epoch.schedule;
    if schedule.covers_dataset() {
        return tree.total(figure) * schedule.passes();
    }
    let mut sum = 0;
    let mut sampled = 0;
    for rank in 0..schedule.ranks.min(SAMPLED_RANKS) {
        let share = epoch.share(rank);
        // An odd step does not keep hitting the same folder of a list that repeats two or four.
        let step = share.units.div_ceil(SAMPLED_FOLDERS) | 1;
        for unit in (0..share.units).step_by(step as usize) {
            sum += u128::from(figure(tree.holdings(share.list.piece(unit, 0).file)));
            sampled += 1;
        }
    }
    sum.saturating_mul(epoch.pieces) / sampled.max(1)
}
