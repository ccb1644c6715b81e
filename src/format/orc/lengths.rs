//! Adds up the lengths of lists before the library decodes them, because the library allocates any total that a file
//! claims.

use std::io::Read;

use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;

use crate::format::Corruption;

/// At eight bytes each, this many values take the 8 GiB that may be decoded at once.
const MAX_VALUES: u64 = 1 << 30;
/// The numbers of bits that version 2 packs values in, by their code.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];

pub fn check(stripe: &Stripe) -> Result<(), Corruption> {
    let mut bytes = Vec::new();
    for outer in stripe.columns() {
        let mut pending = vec![outer.clone()];
        while let Some(column) = pending.pop() {
            pending.extend(column.children());
            let mut values = column.dictionary_size() as u64;
            if matches!(column.data_type(), DataType::List { .. } | DataType::Map { .. }) {
                bytes.clear();
                let mut stream = stripe.stream_map().get(&column, Kind::Length).take(MAX_VALUES);
                stream.read_to_end(&mut bytes).map_err(Corruption::new)?;
                values = total(&bytes, matches!(column.encoding().kind(), Encoding::DirectV2 | Encoding::DictionaryV2));
            }
            if values > MAX_VALUES {
                return Err(Corruption::new(format!(
                    "column `{}` claims over 2^30 values in one stripe",
                    outer.name()
                )));
            }
        }
    }
    Ok(())
}

/// An upper bound on the sum of a stream of unsigned integers. A truncated run is left for the library to report.
fn total(bytes: &[u8], is_version_2: bool) -> u64 {
    let mut runs = Runs(bytes);
    let next = if is_version_2 { Runs::next_of_version_2 } else { Runs::next_of_version_1 };
    std::iter::from_fn(|| next(&mut runs)).fold(0, |sum, run| sum.saturating_add(run.try_into().unwrap_or(u64::MAX)))
}

struct Runs<'a>(&'a [u8]);

impl<'a> Runs<'a> {
    fn byte(&mut self) -> Option<u32> {
        self.0.split_off_first().map(|byte| (*byte).into())
    }

    fn varint(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().position(|byte| *byte < 0x80)?)?;
        Some(bytes.iter().rfold(0, |high: u64, byte| high.saturating_mul(0x80) | u64::from(byte & 0x7f)))
    }

    fn packed(&mut self, count: u32, width: u32) -> Option<impl Iterator<Item = u128> + use<'a>> {
        let mut bytes = self.0.split_off(..(count * width).div_ceil(8) as usize)?;
        let mut held = 0;
        let mut bits = 0;
        Some((0..count).map_while(move |_| {
            while bits < width {
                held = held << 8 | u128::from(*bytes.split_off_first()?);
                bits += 8;
            }
            bits -= width;
            Some(held >> bits & ((1 << width) - 1))
        }))
    }

    fn next_of_version_1(&mut self) -> Option<u128> {
        let header = self.byte()?;
        if header >= 0x80 {
            return (header..0x100).map(|_| self.varint().map(u128::from)).sum();
        }
        let step = i128::from(self.byte()? as i8);
        Some(walk(self.varint()?, (0..header + 2).map(|_| step)))
    }

    fn next_of_version_2(&mut self) -> Option<u128> {
        let header = self.byte()?;
        if header >> 6 == 0 {
            return Some(self.packed(1, 8 * (header >> 3) + 8)?.next()? * u128::from(header % 8 + 3));
        }
        let code = (header >> 1 & 31) as usize;
        let count = (header % 2) * 0x100 + self.byte()? + 1;
        match header >> 6 {
            1 => Some(self.packed(count, WIDTHS[code])?.sum()),
            2 => self.patched(count, WIDTHS[code]),
            _ => {
                let first = self.varint()?;
                let zigzag = self.varint()?;
                let step = i128::from(zigzag >> 1) ^ -i128::from(zigzag & 1);
                if code == 0 {
                    return Some(walk(first, (1..count).map(|_| step)));
                }
                let later = self.packed(count.checked_sub(2)?, WIDTHS[code])?;
                let sign = if step > 0 { 1 } else { -1 };
                Some(walk(first, [step].into_iter().chain(later.map(|size| sign * size as i128))))
            }
        }
    }

    /// Each value is a base and low bits, and a few get high bits from a patch.
    fn patched(&mut self, count: u32, width: u32) -> Option<u128> {
        let third = self.byte()?;
        let fourth = self.byte()?;
        let base = self.packed(1, 8 * (third >> 5) + 8)?.next()?;
        let patch_width = WIDTHS[third as usize % 32];
        let low: u128 = self.packed(count, width)?.sum();
        let entry_width = WIDTHS.into_iter().find(|candidate| *candidate > patch_width + (fourth >> 5))?;
        let high: u128 = self.packed(fourth % 32, entry_width)?.map(|entry| entry % (1 << patch_width)).sum();
        Some((base * u128::from(count) + low).saturating_add(high.saturating_mul(1 << width)))
    }
}

/// The sum of the absolute values of a sequence that starts at `first` and changes by each of `steps`.
fn walk(first: u64, steps: impl Iterator<Item = i128>) -> u128 {
    steps
        .fold((i128::from(first), u128::from(first)), |(at, sum), step| (at + step, sum + (at + step).unsigned_abs()))
        .1
}

#[cfg(test)]
mod tests {
    use super::total;

    #[test]
    fn the_examples_of_the_specification_add_up() {
        let patched = [
            0x8e, 0x13, 0x2b, 0x21, 0x07, 0xd0, 0x1e, 0x00, 0x14, 0x70, 0x28, 0x32, 0x3c, 0x46, 0x50, 0x5a, 0x64, 0x6e,
            0x78, 0x82, 0x8c, 0x96, 0xa0, 0xaa, 0xb4, 0xbe, 0xfc, 0xe8,
        ];
        let examples: [(&[u8], bool, u64); 7] = [
            (&[0x61, 0x00, 0x07], false, 100 * 7),
            (&[0x61, 0xff, 0x64], false, (1..=100).sum()),
            (&[0xfb, 0x02, 0x03, 0x06, 0x07, 0x0b], false, 2 + 3 + 6 + 7 + 11),
            (&[0x0a, 0x27, 0x10], true, 5 * 10_000),
            (&[0x5e, 0x03, 0x5c, 0xa1, 0xab, 0x1e, 0xde, 0xad, 0xbe, 0xef], true, 23_713 + 43_806 + 57_005 + 48_879),
            (&patched, true, 2030 + 2000 + 2020 + 1_000_000 + (2040..=2190).step_by(10).sum::<u64>()),
            (&[0xc6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46], true, 2 + 3 + 5 + 7 + 11 + 13 + 17 + 19 + 23 + 29),
        ];
        for (bytes, is_version_2, sum) in examples {
            assert_eq!(total(&bytes.repeat(2), is_version_2), 2 * sum, "{bytes:x?}");
            assert_eq!(total(&bytes[..bytes.len() - 1], is_version_2), 0, "{bytes:x?}");
        }
    }

    #[test]
    fn no_run_overflows() {
        for (header, filler) in (0..=0xff).flat_map(|header| [0x7f, 0xf6, 0xff].map(|filler| (header, filler))) {
            let bytes = [&[header, 0xff][..], &[filler; 5000], &[1; 5000]].concat();
            assert!(total(&bytes, false) > 0);
            total(&bytes, true);
        }
    }
}
