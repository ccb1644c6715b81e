//! Reads Parquet's runs of repeated and of bit-packed numbers, in which it stores levels and dictionary indices.

use super::thrift::Thrift;

enum Run<'a> {
    Repeated {
        count: usize,
        value: &'a [u8],
    },
    /// Each group has eight numbers.
    Packed {
        groups: usize,
        bytes: &'a [u8],
    },
}

/// Takes the next run of numbers that have `width` bits.
fn next_run<'a>(bytes: &mut &'a [u8], width: usize) -> Option<Run<'a>> {
    let mut input = Thrift(bytes);
    let header = u32::try_from(input.unsigned()?).ok().filter(|header| *header > 1)? as usize;
    *bytes = input.0;
    let count = header >> 1;
    if header & 1 == 0 {
        return Some(Run::Repeated { count, value: bytes.split_off(..width.div_ceil(8))? });
    }
    // Some writers leave out the padding of the last group.
    let packed = bytes.split_off(..bytes.len().min(count * width))?;
    (width == 0 || packed.len() > (count - 1) * width).then_some(Run::Packed { groups: count, bytes: packed })
}

/// Whether the runs hold at least `count` numbers of `width` bits.
pub fn hold(mut bytes: &[u8], width: usize, mut count: usize) -> bool {
    while count > 0 {
        count = count.saturating_sub(match next_run(&mut bytes, width) {
            Some(Run::Repeated { count, .. }) => count,
            Some(Run::Packed { groups, .. }) => 8 * groups,
            None => return false,
        });
    }
    true
}

/// Decodes `count` levels. Gives `None` if there are fewer, or if one is above `max`.
pub fn expand(mut bytes: &[u8], max: u8, count: usize, out: &mut Vec<u8>) -> Option<()> {
    let width = max.ilog2() as usize + 1;
    let unpackers = [unpack::<1>, unpack::<2>, unpack::<3>, unpack::<4>, unpack::<5>, unpack::<6>, unpack::<7>];
    let unpack = unpackers.get(width - 1)?;
    out.clear();
    while out.len() < count {
        match next_run(&mut bytes, width)? {
            Run::Repeated { count: repeats, value } => out.resize(count.min(out.len() + repeats), value[0]),
            Run::Packed { groups, bytes } if bytes.len() == groups * width => unpack(bytes, out),
            Run::Packed { groups, bytes } => unpack(&[bytes, &vec![0; groups * width - bytes.len()]].concat(), out),
        }
    }
    out.truncate(count);
    (out.iter().fold(0, |most, level| most.max(*level)) <= max).then_some(())
}

/// Each `WIDTH` bytes hold eight levels.
fn unpack<const WIDTH: usize>(packed: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + packed.len() / WIDTH * 8, 0);
    for (group, levels) in packed.as_chunks::<WIDTH>().0.iter().zip(out[start..].as_chunks_mut::<8>().0) {
        let bits = group.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        // Each step moves the upper half of every group of levels to its place.
        let spread = |bits: u64, levels: usize, groups: u64| {
            let mask = ((1 << (levels * WIDTH)) - 1) * groups;
            bits & mask | (bits >> (levels * WIDTH) & mask) << (8 * levels)
        };
        *levels = spread(spread(spread(bits, 4, 1), 2, 0x1_0000_0001), 1, 0x1_0001_0001_0001).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn the_example_of_the_specification_unpacks() {
        let mut levels = Vec::new();
        // The numbers 0 to 7 in three bits each, and then 5 twice.
        assert!(expand(&[3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 4, 5], 7, 10, &mut levels).is_some());
        assert_eq!(levels, [0, 1, 2, 3, 4, 5, 6, 7, 5, 5]);
        assert!(expand(&[4, 5], 4, 2, &mut levels).is_none());
        assert!(expand(&[4, 1], 1, 3, &mut levels).is_none());
    }
}
