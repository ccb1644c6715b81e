//! The sizes of a job's requests: `bs`, `bsrange` and `bssplit`.

use std::collections::{BTreeMap, BTreeSet};

use super::job::Job;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::Key;
use crate::lang::expr::BlockSizes;
use crate::lang::spec::MAX_REQUEST;

const DEFAULT_BLOCK: u64 = 4096;
/// The largest ratio of sizes for which the import works out what the random map does to them.
const MAX_SHORTENED_RATIO: u64 = 256;
/// The model of the random map covers about this many of the smallest blocks.
const MODELLED_BLOCKS: u64 = 1 << 17;
/// While a job covers less than this share of its file, hardly any request is shortened.
const MIN_SHORTENING_COVERAGE: f64 = 0.02;
const TOTAL_WEIGHT: u64 = 10_000;

/// Takes the sizes of reads and of writes. `bssplit` overrides `bsrange`, which overrides `bs`.
pub fn take(job: &mut Job) -> Result<[BlockSizes; 2], Diagnostic> {
    let mut sizes = job.pair("bs")?.map(|block| BlockSizes::Fixed(block.unwrap_or(DEFAULT_BLOCK)));
    type Parser = fn(&Job, &str) -> Option<BlockSizes>;
    let options: [(&str, Parser, &str); 2] = [
        ("bsrange", range, "a range that ends at a multiple of its start, such as `4k-64k`"),
        ("bssplit", split, "sizes with percentages that add up to 100, such as `4k/90:64k/10`"),
    ];
    for (key, parse, expected) in options {
        let Some(setting) = job.take(key) else { continue };
        for (sizes, text) in sizes.iter_mut().zip(setting.directions()) {
            if !text.is_empty() {
                *sizes = parse(job, text).ok_or_else(|| setting.refuse(expected))?;
            }
        }
    }
    if sizes.iter().any(|sizes| sizes.largest() > MAX_REQUEST) {
        return Err(job.refuse("has blocks of more than 1 GiB, which is wlrun's largest request"));
    }
    Ok(sizes)
}

fn block(job: &Job, text: &str) -> Option<u64> {
    job.amount(text.trim()).filter(|size| (1..=MAX_REQUEST).contains(size))
}

fn range(job: &Job, text: &str) -> Option<BlockSizes> {
    let (first, second) = text.split_once(['-', ':'])?;
    let mut bounds = [block(job, first)?, block(job, second)?];
    bounds.sort_unstable();
    BlockSizes::range(bounds[0], bounds[1]).filter(|_| bounds[1].is_multiple_of(bounds[0]))
}

fn split(job: &Job, text: &str) -> Option<BlockSizes> {
    let mut entries: Vec<(u64, Option<u64>)> = Vec::new();
    for entry in text.split(':') {
        let (size, percent) = entry.split_once('/').unwrap_or((entry, ""));
        let percent = if percent.trim().is_empty() { None } else { Some(percent.trim().parse::<u8>().ok()?.into()) };
        entries.push((block(job, size)?, percent));
    }
    let smallest = entries.iter().map(|(size, _)| *size).min()?;
    let unassigned = 100u64.checked_sub(entries.iter().filter_map(|(_, percent)| *percent).sum())?;
    let blanks = entries.iter().filter(|(_, percent)| percent.is_none()).count() as u64;
    let mut weights = BTreeMap::new();
    for (size, percent) in entries {
        // fio rounds each size down to a multiple of the smallest.
        *weights.entry(size - size % smallest).or_default() += percent.unwrap_or_else(|| unassigned / blanks);
    }
    // fio gives what is left of 100% to the commonest size.
    let rest = 100 - weights.values().sum::<u64>();
    *weights.values_mut().max_by_key(|weight| **weight)? += rest;
    Some(BlockSizes::weighted(weights.into_iter().filter(|(_, weight)| *weight > 0).collect()))
}

/// The sizes that fio really issues while its random map covers the share `coverage` of a file of `len` bytes.
///
/// fio starts each request at a random free block, and cuts it off at the first block that an earlier request took. With
/// `bssplit=4k/50:64k/50`, one pass so has 1.85 times the requests that the percentages suggest. This function plays
/// that process through. It returns `None` if the sizes are too far apart for that.
pub fn shortened(sizes: &BlockSizes, len: u64, coverage: f64) -> Option<BlockSizes> {
    if coverage < MIN_SHORTENING_COVERAGE {
        return Some(sizes.clone());
    }
    let smallest = sizes.smallest();
    if sizes.largest() / smallest > MAX_SHORTENED_RATIO {
        return None;
    }
    let blocks = (len / smallest).clamp(1, MODELLED_BLOCKS);
    let mut counts = BTreeMap::new();
    for pass in 0..MODELLED_BLOCKS / blocks {
        play_pass(sizes, blocks, coverage, Key::new(pass, "random map"), &mut counts);
    }
    let total: u64 = counts.values().sum();
    let mut weights = Vec::new();
    let mut counted = 0;
    for (length, count) in counts {
        // Rounding the running total keeps the rare sizes' share of the bytes.
        let weight = (counted + count) * TOTAL_WEIGHT / total - counted * TOTAL_WEIGHT / total;
        counted += count;
        if weight > 0 {
            weights.push((length * smallest, weight));
        }
    }
    Some(BlockSizes::weighted(weights))
}

/// Counts the requests of one pass by their lengths, in smallest blocks.
fn play_pass(sizes: &BlockSizes, blocks: u64, coverage: f64, key: Key, counts: &mut BTreeMap<u64, u64>) {
    const DRAWN_POSITIONS: u64 = 1 << 20;
    let smallest = sizes.smallest();
    let mut free: BTreeSet<u64> = (0..blocks).collect();
    let left_free = (blocks as f64 * (1.0 - coverage.min(1.0))) as usize;
    let left_free = left_free.min(free.len() - 1);
    let mut draws = 0;
    let mut draw = |bound: u64| {
        draws += 1;
        key.below(draws, bound)
    };
    while free.len() > left_free {
        let Some(&start) = free.range(draw(blocks)..).next().or(free.first()) else { return };
        let wanted = sizes.block(draw(DRAWN_POSITIONS)).1 / smallest;
        let length = (start..start + wanted).take_while(|block| free.remove(block)).count();
        *counts.entry(length as u64).or_default() += 1;
    }
}
