//! Decodes and encodes ORC's runs of integers and bytes. The library keeps its own code for them private.

/// The numbers of bits that version 2 packs values in, by their code.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];
const MAX_INTEGER_RUN: usize = 512;
const MAX_BYTE_RUN: usize = 128;

/// How a stream stores the signs of its integers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signs {
    Zigzag,
    Unsigned,
    /// The stream is declared unsigned, but a writer may have put negative numbers in it.
    TwosComplement,
}

/// The runs of a stream of integers.
pub struct Runs<'a> {
    bytes: &'a [u8],
    is_version_2: bool,
    signs: Signs,
}

/// Yields the values of one run after another, and stops at a run that is cut short.
impl Iterator for Runs<'_> {
    type Item = Vec<i64>;

    fn next(&mut self) -> Option<Vec<i64>> {
        if self.is_version_2 { self.next_of_version_2() } else { self.next_of_version_1() }
    }
}

impl<'a> Runs<'a> {
    pub fn new(bytes: &'a [u8], is_version_2: bool, signs: Signs) -> Self {
        Self { bytes, is_version_2, signs }
    }

    fn byte(&mut self) -> Option<u32> {
        self.bytes.split_off_first().map(|byte| (*byte).into())
    }

    fn varint(&mut self) -> Option<u64> {
        let bytes = self.bytes.split_off(..=self.bytes.iter().position(|byte| *byte < 0x80)?)?;
        Some(bytes.iter().rfold(0, |high: u64, byte| high.saturating_mul(0x80) | u64::from(byte & 0x7f)))
    }

    fn value(&self, stored: u64) -> i64 {
        if self.signs == Signs::Zigzag { unzigzag(stored) } else { stored as i64 }
    }

    fn packed(&mut self, count: u32, width: u32) -> Option<impl Iterator<Item = u64> + use<'a>> {
        let mut bytes = self.bytes.split_off(..(count * width).div_ceil(8) as usize)?;
        let mut held = 0;
        let mut bits = 0;
        Some((0..count).map_while(move |_| {
            while bits < width {
                held = held << 8 | u128::from(*bytes.split_off_first()?);
                bits += 8;
            }
            bits -= width;
            Some((held >> bits & ((1 << width) - 1)) as u64)
        }))
    }

    fn next_of_version_1(&mut self) -> Option<Vec<i64>> {
        let header = self.byte()?;
        if header >= 0x80 {
            return (header..0x100).map(|_| self.varint().map(|stored| self.value(stored))).collect();
        }
        let step = i64::from(self.byte()? as i8);
        let first = self.varint()?;
        Some(walk(self.value(first), (0..header + 2).map(|_| step)))
    }

    fn next_of_version_2(&mut self) -> Option<Vec<i64>> {
        let header = self.byte()?;
        if header >> 6 == 0 {
            let repeated = self.packed(1, 8 * (header >> 3) + 8)?.next()?;
            return Some(vec![self.value(repeated); header as usize % 8 + 3]);
        }
        let code = (header >> 1 & 31) as usize;
        let count = (header % 2) * 0x100 + self.byte()? + 1;
        match header >> 6 {
            1 => Some(self.packed(count, WIDTHS[code])?.map(|stored| self.value(stored)).collect()),
            2 => self.patched(count, WIDTHS[code]),
            _ => {
                let first = self.varint()?;
                let step = unzigzag(self.varint()?);
                if code == 0 {
                    return Some(walk(self.value(first), (1..count).map(|_| step)));
                }
                let sign = if step > 0 { 1 } else { -1 };
                let later =
                    self.packed(count.checked_sub(2)?, WIDTHS[code])?.map(|size| (size as i64).wrapping_mul(sign));
                Some(walk(self.value(first), [step].into_iter().chain(later)))
            }
        }
    }

    /// Each value is a base and low bits, and a few get high bits from a patch.
    fn patched(&mut self, count: u32, width: u32) -> Option<Vec<i64>> {
        let third = self.byte()?;
        let fourth = self.byte()?;
        let base_width = 8 * (third >> 5) + 8;
        let stored_base = self.packed(1, base_width)?.next()?;
        let sign_bit = 1 << (base_width - 1);
        let is_negative = self.signs != Signs::Unsigned && stored_base & sign_bit != 0;
        let base = if is_negative { -((stored_base - sign_bit) as i64) } else { stored_base as i64 };
        let patch_width = WIDTHS[third as usize % 32];
        let mut values: Vec<u64> = self.packed(count, width)?.collect();
        let entry_width = WIDTHS.into_iter().find(|candidate| *candidate > patch_width + (fourth >> 5))?;
        let mut position = 0;
        for entry in self.packed(fourth % 32, entry_width)? {
            position += (entry >> patch_width) as usize;
            if let Some(value) = values.get_mut(position) {
                *value |= (entry % (1 << patch_width)).checked_shl(width).unwrap_or(0);
            }
        }
        Some(values.into_iter().map(|value| base.wrapping_add(value as i64)).collect())
    }
}

fn unzigzag(stored: u64) -> i64 {
    (stored >> 1) as i64 ^ -((stored & 1) as i64)
}

pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

/// The sequence that starts at `first` and changes by each of `steps`.
fn walk(first: i64, steps: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut value = first;
    let later = steps.map(|step| {
        value = value.wrapping_add(step);
        value
    });
    [first].into_iter().chain(later).collect()
}

/// Appends direct runs of version 2. Each run gives its values as many whole bytes as its largest value needs.
pub fn put_integers(out: &mut Vec<u8>, values: &[u64]) {
    for run in values.chunks(MAX_INTEGER_RUN) {
        let all_bits = run.iter().fold(1, |bits, value| bits | value);
        let bytes = all_bits.ilog2() / 8 + 1;
        let code = WIDTHS.iter().position(|width| *width == 8 * bytes).expect("whole bytes have a code");
        out.extend((0x4000 | (code as u16) << 9 | (run.len() as u16 - 1)).to_be_bytes());
        for value in run {
            out.extend_from_slice(&value.to_be_bytes()[8 - bytes as usize..]);
        }
    }
}

/// Appends runs of literal bytes.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    for run in bytes.chunks(MAX_BYTE_RUN) {
        out.push((run.len() as u8).wrapping_neg());
        out.extend_from_slice(run);
    }
}

#[cfg(test)]
mod tests {
    use super::{Runs, Signs};

    #[test]
    fn the_examples_of_the_specification_decode() {
        let patched = [
            0x8e, 0x13, 0x2b, 0x21, 0x07, 0xd0, 0x1e, 0x00, 0x14, 0x70, 0x28, 0x32, 0x3c, 0x46, 0x50, 0x5a, 0x64, 0x6e,
            0x78, 0x82, 0x8c, 0x96, 0xa0, 0xaa, 0xb4, 0xbe, 0xfc, 0xe8,
        ];
        let examples: [(&[u8], bool, Vec<i64>); 7] = [
            (&[0x61, 0x00, 0x07], false, vec![7; 100]),
            (&[0x61, 0xff, 0x64], false, (1..=100).rev().collect()),
            (&[0xfb, 0x02, 0x03, 0x06, 0x07, 0x0b], false, vec![2, 3, 6, 7, 11]),
            (&[0x0a, 0x27, 0x10], true, vec![10_000; 5]),
            (&[0x5e, 0x03, 0x5c, 0xa1, 0xab, 0x1e, 0xde, 0xad, 0xbe, 0xef], true, vec![23_713, 43_806, 57_005, 48_879]),
            (&patched, true, [2030, 2000, 2020, 1_000_000].into_iter().chain((2040..=2190).step_by(10)).collect()),
            (&[0xc6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46], true, vec![2, 3, 5, 7, 11, 13, 17, 19, 23, 29]),
        ];
        for (bytes, is_version_2, values) in examples {
            let decode = |bytes: &[u8]| Runs::new(bytes, is_version_2, Signs::Unsigned).flatten().collect::<Vec<_>>();
            assert_eq!(decode(&bytes.repeat(2)), values.repeat(2), "{bytes:x?}");
            assert!(decode(&bytes[..bytes.len() - 1]).is_empty(), "{bytes:x?}");
        }
    }

    #[test]
    fn no_run_overflows() {
        for (header, filler) in (0..=0xff).flat_map(|header| [0x7f, 0xf6, 0xff].map(|filler| (header, filler))) {
            let bytes = [&[header, 0xff][..], &[filler; 5000], &[1; 5000]].concat();
            for signs in [Signs::Zigzag, Signs::Unsigned] {
                assert!(Runs::new(&bytes, false, signs).count() > 0);
                assert!(Runs::new(&bytes, true, signs).all(|run| !run.is_empty()));
            }
        }
    }
}
