//! Payload: an endless incompressible byte stream, any range of which can be made alone.

use super::scramble::scramble;
use crate::base::random::Key;
use crate::lang::spec::{Content, Element};

const STEP: u64 = 0xa076_1d64_78bd_642f;
const BLOCK_WORDS: usize = 512;

/// A folded 128-bit product of a counter, as in wyrand. `twist` keeps two streams apart even where
/// their counters overlap.
const fn draw(start: u64, twist: u64, index: u64) -> u64 {
    let counter = start.wrapping_add(index.wrapping_mul(STEP));
    let product = counter as u128 * (counter ^ twist) as u128;
    (product >> 64) as u64 ^ product as u64
}

static NOISE: [u64; BLOCK_WORDS] = {
    let mut words = [0; BLOCK_WORDS];
    let mut index = 0;
    while index < BLOCK_WORDS {
        words[index] = draw(STEP, 0xe703_7ed1_a0b4_28db, index as u64);
        index += 1;
    }
    words
};

/// Each 4 KiB block is the same noise, scrambled by two random numbers drawn for that block. No two blocks then share a
/// run of bytes, and the loop is several times as fast as drawing a number for every word.
#[derive(Clone, Copy, Debug)]
pub struct PayloadGenerator {
    start: u64,
    twist: u64,
    mask: u64,
    /// The number of words in a block that are not zero.
    words: usize,
    /// The deduplication ratio, and the index of this stream's first block among all blocks that the ratio covers.
    repeats: Option<(f64, u64)>,
}

impl PayloadGenerator {
    pub fn new(key: Key, element: Element) -> Self {
        // Clearing the exponent's top bit leaves floats finite, so that they equal themselves.
        let mask = match element {
            Element::Float16 | Element::Bfloat16 => !0x4000_4000_4000_4000,
            Element::Float32 => !0x4000_0000_4000_0000,
            Element::Float64 => !0x4000_0000_0000_0000,
            _ => u64::MAX,
        };
        Self { start: key.bits(0), twist: key.bits(1), mask, words: BLOCK_WORDS, repeats: None }
    }

    /// The payload of a file, its samples back to back.
    pub fn of_file(content: &Content, file: u64, salt: u64) -> Self {
        let words = content.compress_ratio.map_or(BLOCK_WORDS, |ratio| (BLOCK_WORDS as f64 / ratio).round() as usize);
        // Files of equal size share one stream, so that small files have duplicate blocks too.
        let len = content.dedup_ratio.and(content.sample.fixed_bytes()).map(|bytes| bytes * content.samples_per_file);
        let first = len.map_or(0, |len| file.wrapping_mul(len.div_ceil(8 * BLOCK_WORDS as u64)));
        let key = content.key("payload", if len.is_some() { 0 } else { file }).salted(salt);
        Self { words, repeats: content.dedup_ratio.map(|ratio| (ratio, first)), ..Self::new(key, content.element()) }
    }

    fn fill_words(&self, mut index: u64, mut out: &mut [[u8; 8]]) {
        while !out.is_empty() {
            let block = index / BLOCK_WORDS as u64;
            let noise = &NOISE[index as usize % BLOCK_WORDS..];
            let block = self.repeats.map_or(block, |(ratio, first)| (first.wrapping_add(block) as f64 / ratio) as u64);
            let [added, flipped] = [0, 1].map(|position| draw(self.start, self.twist, 2 * block + position));
            let (here, rest) = out.split_at_mut(noise.len().min(out.len()));
            scramble(here, noise, [added, flipped, self.mask]);
            let kept = self.words.saturating_sub(index as usize % BLOCK_WORDS).min(here.len());
            here[kept..].fill([0; 8]);
            index += here.len() as u64;
            out = rest;
        }
    }

    /// Fills less than a word.
    fn fill_bytes(&self, offset: u64, out: &mut [u8]) {
        if !out.is_empty() {
            let mut word = [[0; 8]];
            self.fill_words(offset / 8, &mut word);
            out.copy_from_slice(&word[0][offset as usize % 8..][..out.len()]);
        }
    }

    pub fn fill(&self, offset: u64, out: &mut [u8]) {
        let (head, rest) = out.split_at_mut(((offset.next_multiple_of(8) - offset) as usize).min(out.len()));
        let (words, tail) = rest.as_chunks_mut::<8>();
        let first = offset.div_ceil(8);
        self.fill_bytes(offset, head);
        self.fill_words(first, words);
        self.fill_bytes(8 * (first + words.len() as u64), tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_equals_that_range_of_the_whole() {
        let generator = PayloadGenerator::new(Key::new(0, "test"), Element::Uint8);
        let mut whole = [0; 8192];
        generator.fill(0, &mut whole);
        for start in (0..20).chain(4080..4100) {
            for len in 0..30 {
                let mut part = vec![0; len];
                generator.fill(start as u64, &mut part);
                assert_eq!(part, whole[start..start + len]);
            }
        }
    }
}
