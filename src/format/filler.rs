//! Payload: an endless incompressible byte stream, any range of which can be made alone.

use crate::random::Key;
use crate::spec::Element;

const STEP: u64 = 0xa076_1d64_78bd_642f;

/// Each 8 bytes are one folded 128-bit product of a counter, as in wyrand. The second key keeps
/// two streams apart even where their counters overlap.
#[derive(Clone, Copy, Debug)]
pub struct Filler {
    start: u64,
    twist: u64,
    mask: u64,
}

impl Filler {
    pub fn new(key: Key, element: Element) -> Self {
        // Clearing the exponent's top bit leaves floats finite, so that they equal themselves.
        let mask = match element {
            Element::Float16 => !0x4000_4000_4000_4000,
            Element::Float32 => !0x4000_0000_4000_0000,
            Element::Float64 => !0x4000_0000_0000_0000,
            _ => u64::MAX,
        };
        Self { start: key.bits(0), twist: key.bits(1), mask }
    }

    fn word(&self, index: u64) -> [u8; 8] {
        let counter = self.start.wrapping_add(index.wrapping_mul(STEP));
        let product = u128::from(counter) * u128::from(counter ^ self.twist);
        (((product >> 64) as u64 ^ product as u64) & self.mask).to_le_bytes()
    }

    pub fn fill(&self, offset: u64, out: &mut [u8]) {
        let skip = (offset % 8) as usize;
        let (head, rest) = out.split_at_mut(((8 - skip) % 8).min(out.len()));
        head.copy_from_slice(&self.word(offset / 8)[skip..][..head.len()]);
        let (words, tail) = rest.as_chunks_mut::<8>();
        let first = offset.div_ceil(8);
        for (index, word) in (first..).zip(words.iter_mut()) {
            *word = self.word(index);
        }
        tail.copy_from_slice(&self.word(first + words.len() as u64)[..tail.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_equals_that_range_of_the_whole() {
        let filler = Filler::new(Key::new(0, "test"), Element::Uint8);
        let mut whole = [0; 64];
        filler.fill(0, &mut whole);
        for start in 0..20 {
            for len in 0..30 {
                let mut part = vec![0; len];
                filler.fill(start as u64, &mut part);
                assert_eq!(part, whole[start..start + len]);
            }
        }
    }
}
