//! The stages that only choose and reorder units, as maps from a new position to an old one.

use crate::base::random::{Key, Permutation, Ranking};
use crate::lang::expr::{Shard, Shuffle, Stage};

#[derive(Debug)]
pub enum Order {
    /// Runs of `run` units that start `step` apart. This covers `shard`, `stride`, `skip` and `take`.
    Runs {
        start: u64,
        run: u64,
        step: u64,
    },
    Reverse {
        last: u64,
    },
    Repeat {
        len: u64,
    },
    /// Each part has `each` units, and the first `longer` parts have one more.
    Interleave {
        parts: u64,
        each: u64,
        longer: u64,
    },
    Shuffle(Permutation),
    Windows {
        key: Key,
        window: u64,
        len: u64,
    },
    /// A last, short block stays where it is.
    Blocks {
        order: Permutation,
        block: u64,
        whole_blocks: u64,
    },
    Draw {
        key: Key,
        len: u64,
    },
    Popular {
        key: Key,
        ranking: Ranking,
        by_place: Permutation,
    },
}

/// What a stage needs to know besides its input's length.
#[derive(Clone, Copy)]
pub struct Seeds {
    pub key: Key,
    /// Decides which units are popular; it does not change with the epoch or the workload.
    pub popularity: Key,
    pub rank: u64,
    pub ranks: u64,
}

/// Where a rank's share of `len` units starts, and how long it is.
pub fn share(shard: Shard, len: u64, rank: u64, ranks: u64) -> (u64, u64) {
    let (len, rank, ranks) = (u128::from(len), u128::from(rank), u128::from(ranks));
    let (start, count) = match shard {
        Shard::Slices => (0, len),
        Shard::Contiguous => (rank * len / ranks, (rank + 1) * len / ranks - rank * len / ranks),
        Shard::Block(block) => {
            let (block, round) = (u128::from(block), u128::from(block) * ranks);
            ((rank * block).min(len), len / round * block + (len % round).saturating_sub(rank * block).min(block))
        }
    };
    (start as u64, count as u64)
}

impl Order {
    /// The map and the length of its result, or `None` for a stage that needs to know the files.
    pub fn new(stage: &Stage, len: u64, seeds: Seeds) -> Option<(Self, u64)> {
        let from = |start| Self::Runs { start, run: 1, step: 1 };
        let key = seeds.key;
        Some(match *stage {
            Stage::Split(_)
            | Stage::Pack(_)
            | Stage::Group(_)
            | Stage::Partitions(_)
            | Stage::Buffer(_)
            | Stage::Tree => {
                return None;
            }
            Stage::Shard(shard) => {
                let (start, count) = share(shard, len, seeds.rank, seeds.ranks);
                match shard {
                    Shard::Block(run) => (Self::Runs { start, run, step: run.saturating_mul(seeds.ranks) }, count),
                    Shard::Contiguous | Shard::Slices => (from(start), count),
                }
            }
            Stage::Stride { every, take } => {
                (Self::Runs { start: 0, run: take, step: every }, len / every * take + (len % every).min(take))
            }
            Stage::Skip(amount) => (from(amount.of(len)), len - amount.of(len)),
            Stage::Take(amount) => (from(0), amount.of(len)),
            Stage::Slice { .. } | Stage::Select(_) | Stage::Coalesce { .. } => (from(0), len),
            Stage::Reverse => (Self::Reverse { last: len.saturating_sub(1) }, len),
            Stage::Repeat(times) => (Self::Repeat { len }, len.saturating_mul(times)),
            Stage::Interleave(parts) => (Self::Interleave { parts, each: len / parts, longer: len % parts }, len),
            Stage::Shuffle(Shuffle::All) => (Self::Shuffle(Permutation::new(key, len)), len),
            Stage::Shuffle(Shuffle::Window(window)) => (Self::Windows { key, window, len }, len),
            Stage::Shuffle(Shuffle::Block(block)) => {
                (Self::Blocks { order: Permutation::new(key, len / block), block, whole_blocks: len / block }, len)
            }
            Stage::Draw { .. } if len == 0 => (from(0), 0),
            Stage::Draw { count, by: None } => (Self::Draw { key, len }, count),
            Stage::Draw { count, by: Some(by) } => (
                Self::Popular {
                    key,
                    ranking: Ranking::new(by, len),
                    by_place: Permutation::new(seeds.popularity, len),
                },
                count,
            ),
        })
    }

    #[inline(always)]
    pub fn source(&self, index: u64) -> u64 {
        match *self {
            Self::Runs { start, run: 1, step } => start + index * step,
            Self::Draw { key, len } => key.below(index, len),
            _ => self.source_of_any_order(index),
        }
    }

    #[inline(never)]
    fn source_of_any_order(&self, index: u64) -> u64 {
        match *self {
            Self::Runs { start, run, step } => start + index / run * step + index % run,
            Self::Reverse { last } => last - index,
            Self::Repeat { len } => index % len,
            Self::Interleave { parts, each, longer } => {
                let part = index % parts;
                part * each + part.min(longer) + index / parts
            }
            Self::Shuffle(ref order) => order.get(index),
            Self::Windows { key, window, len } => {
                let start = index / window * window;
                start + Permutation::new(key.child(index / window), window.min(len - start)).get(index - start)
            }
            Self::Blocks { block, whole_blocks, .. } if index / block >= whole_blocks => index,
            Self::Blocks { ref order, block, .. } => order.get(index / block) * block + index % block,
            Self::Draw { key, len } => key.below(index, len),
            Self::Popular { key, ref ranking, ref by_place } => by_place.get(ranking.draw(key, index)),
        }
    }
}
