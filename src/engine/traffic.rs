//! How often each byte is read, over all jobs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::base::random::mix;
use crate::base::sync::locked;

/// Files are counted in regions of this size.
const REGION: u64 = 1 << 20;
/// Beyond this many range borders (about 30 MB of memory), half of the regions are dropped, repeatedly if needed.
const MAX_BORDERS: usize = 1 << 20;

/// A read: a file's hash, an offset and a length.
pub type Touch = (u64, u64, u64);

#[derive(Default)]
pub struct Traffic(Mutex<Regions>);

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Regions {
    /// Maps each region's hash to its borders: the offsets at which the count of reads changes, and by how much.
    borders: HashMap<u64, BTreeMap<u32, i64>>,
    count: usize,
    /// Only the regions whose hashes end in this many zero bits are kept.
    halvings: u32,
}

impl Traffic {
    pub fn add(&self, touches: impl Iterator<Item = Touch>) {
        let regions = &mut *locked(&self.0);
        for (file, offset, len) in touches {
            for region in offset / REGION..(offset + len).div_ceil(REGION) {
                let within = |at: u64| at.saturating_sub(region * REGION).min(REGION) as u32;
                regions.add(mix(file ^ mix(region)), within(offset), within(offset + len));
            }
        }
    }

    /// Takes this host's counts, thinned so that the parts of all `hosts` together fit the limit.
    pub fn take_part(&self, hosts: usize) -> Regions {
        let mut regions = std::mem::take(&mut *locked(&self.0));
        regions.thin_to(MAX_BORDERS / hosts);
        regions
    }

    pub fn of_parts(parts: Vec<Regions>) -> Self {
        let mut all =
            Regions { halvings: parts.iter().map(|part| part.halvings).max().unwrap_or(0), ..Regions::default() };
        for (region, borders) in parts
            .into_iter()
            .flat_map(|part| part.borders)
            .filter(|(region, _)| region.trailing_zeros() >= all.halvings)
        {
            let known = all.borders.entry(region).or_default();
            borders.into_iter().for_each(|(offset, change)| *known.entry(offset).or_default() += change);
        }
        Self(Mutex::new(all))
    }

    /// Returns pairs of a read count and the bytes that were read that often, highest count first. Also returns whether
    /// the pairs are estimated from a sample.
    pub fn bytes_by_reads(&self) -> (Vec<(u64, f64)>, bool) {
        let (regions, mut bytes) = (locked(&self.0), BTreeMap::new());
        for borders in regions.borders.values() {
            let mut reads = 0;
            for ((start, change), end) in borders.iter().zip(borders.keys().skip(1)) {
                reads += change;
                *bytes.entry(reads as u64).or_insert(0.0) +=
                    f64::from(end - start) * f64::from(regions.halvings).exp2();
            }
        }
        (bytes.into_iter().rev().filter(|(reads, _)| *reads > 0).collect(), regions.halvings > 0)
    }
}

impl Regions {
    fn add(&mut self, region: u64, start: u32, end: u32) {
        if region.trailing_zeros() < self.halvings {
            return;
        }
        let borders = self.borders.entry(region).or_default();
        let known = borders.len();
        for (offset, change) in [(start, 1), (end, -1)] {
            *borders.entry(offset).or_default() += change;
        }
        // A region takes about as much memory as six borders.
        self.count += borders.len() - known + if known == 0 { 6 } else { 0 };
        self.thin_to(MAX_BORDERS);
    }

    fn thin_to(&mut self, most: usize) {
        while self.count > most && self.borders.len() > 1 {
            self.halvings += 1;
            self.borders.retain(|region, _| region.trailing_zeros() >= self.halvings);
            self.count = self.borders.values().map(|borders| borders.len() + 6).sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_reads_count_each_byte_as_often_as_it_was_read() {
        let traffic = Traffic::default();
        traffic.add([(1, 0, 3 * REGION), (1, REGION - 10, 30), (1, REGION, 5), (2, 100, 7)].into_iter());
        assert_eq!(traffic.bytes_by_reads(), (vec![(3, 5.0), (2, 25.0), (1, 3.0 * REGION as f64 - 30.0 + 7.0)], false));
    }

    #[test]
    fn a_sample_of_many_files_keeps_the_proportions() {
        let traffic = Traffic::default();
        traffic.add((0..400_000).chain(0..100_000).map(|file| (mix(file), 0, 1000)));
        let (bytes, is_sampled) = traffic.bytes_by_reads();
        assert!(is_sampled && locked(&traffic.0).count <= MAX_BORDERS);
        assert!((bytes[0].1 / 1e8 - 1.0).abs() < 0.02 && (bytes[1].1 / 3e8 - 1.0).abs() < 0.02, "{bytes:?}");
    }
}
