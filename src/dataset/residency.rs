//! Asks the kernel how much of what an epoch will read is in the page cache already.

use std::ops::Range;

use super::MayTouch;
use crate::format::Part;
use crate::plan::{Epoch, Share};
use crate::storage::Directory;
use crate::storage::cache::{self, Residency};

const MAX_RANKS: u64 = 4;
/// This many units are looked at evenly over a rank's list. Units 0, 1, 2, 4 and so on are looked at too, since a
/// `duration` may end the epoch anywhere.
const EVEN_SAMPLES: u64 = 12;

/// Samples from a few ranks. Each sample has the range of units that it represents, and the share that is cached.
pub struct Resident(Vec<(Range<u64>, f64)>);

impl Resident {
    /// Samples `ranks`, which are this host's ranks. Returns `None` if the kernel does not report residency.
    pub fn sample(directory: &Directory, epoch: &Epoch, ranks: Range<u64>, may_touch: MayTouch) -> Option<Self> {
        let mut samples = Vec::new();
        let stride = (ranks.end - ranks.start).div_ceil(MAX_RANKS).max(1);
        for share in ranks.step_by(stride as usize).map(|rank| epoch.share(rank)) {
            let gap = share.units.div_ceil(EVEN_SAMPLES);
            let mut unit = 0;
            while unit < share.units {
                let next = (unit + unit.clamp(1, gap)).min(share.units);
                let cached = match of_unit(directory, epoch, &share, unit, may_touch) {
                    Residency::Share(cached) => cached,
                    Residency::Bypassed => 0.0,
                    Residency::Unknown => return None,
                };
                samples.push((unit..next, cached));
                unit = next;
            }
        }
        Some(Self(samples))
    }

    /// The cached share of the first `units` of a rank's list.
    pub fn share_of_first(&self, units: u64) -> f64 {
        let weight = |range: &Range<u64>| range.end.min(units).saturating_sub(range.start) as f64;
        let total: f64 = self.0.iter().map(|(range, _)| weight(range)).sum();
        self.0.iter().map(|(range, cached)| weight(range) * cached).sum::<f64>() / total.max(1.0)
    }
}

/// The residency of a unit's first piece. Rows are taken to be cached like the rest of their file. A file that may not
/// be touched counts as not cached.
pub fn of_unit(directory: &Directory, epoch: &Epoch, share: &Share, unit: u64, may_touch: MayTouch) -> Residency {
    let files = &epoch.schedule.files;
    let Some(piece) = share.list.pieces(unit).next() else { return Residency::Share(0.0) };
    let object =
        if files.format.is_folder_of_chunks() { files.objects(piece.file).last().copied().unwrap_or(0) } else { 0 };
    let range = match piece.part {
        Part::Bytes { offset, len } => offset..offset + len,
        _ => 0..u64::MAX,
    };
    let name = files.name(piece.file, object);
    if may_touch(directory, &name) { cache::residency(directory, &name, range) } else { Residency::Share(0.0) }
}
