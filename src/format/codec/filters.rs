//! Small filters of HDF5 and Zarr.

use crate::format::layout::Region;

pub fn unshuffle(bytes: &[u8], width: usize) -> Vec<u8> {
    let mut out = bytes.to_vec();
    let count = bytes.len() / width.max(1);
    if count > 0 {
        for (place, plane) in bytes.chunks(count).take(width).enumerate() {
            out[place..].iter_mut().step_by(width).zip(plane).for_each(|(out, byte)| *out = *byte);
        }
    }
    out
}

/// Undoes a bit shuffle. Blosc does not shuffle a block whose number of elements is not a multiple of eight.
pub fn unshuffle_bits(bytes: &[u8], width: usize) -> Vec<u8> {
    let mut out = bytes.to_vec();
    let count = bytes.len() / width;
    if count == 0 || !count.is_multiple_of(8) {
        return out;
    }
    out[..count * width].fill(0);
    for (place, plane) in bytes.chunks(count / 8).take(8 * width).enumerate() {
        for element in 0..count {
            out[element * width + place / 8] |= (plane[element / 8] >> (element % 8) & 1) << (place % 8);
        }
    }
    out
}

pub fn untranspose(bytes: &[u8], shape: &[u64], order: &[usize], width: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(bytes.len());
    Region::of(shape).each_point(shape.len(), |point| {
        let stored = order.iter().fold(0, |before, axis| before * shape[*axis] + point[*axis]) as usize;
        out.extend_from_slice(&bytes[stored * width..][..width]);
    });
    out
}

/// HDF5's variant of Fletcher-32, which adds big-endian words, with sums that reach 65,535 rather than wrap to zero.
pub fn fletcher32(bytes: &[u8]) -> u32 {
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    let (low, high) = bytes.chunks(2).fold((0, 0), |(low, high), word| {
        let low = fold(low + (u32::from(word[0]) << 8 | u32::from(*word.get(1).unwrap_or(&0))));
        (low, fold(high + low))
    });
    high << 16 | low
}

/// Appends a copy of the `len` bytes that start `distance` bytes back. The source may overlap the copy.
fn repeat(out: &mut Vec<u8>, distance: usize, len: usize) -> Option<()> {
    let start = out.len().checked_sub(distance)?;
    (start..start + len).for_each(|from| out.push(out[from]));
    Some(())
}

pub fn unlzf(mut bytes: &[u8], max_len: usize) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    while let Some(control) = bytes.split_off_first().map(|byte| usize::from(*byte))
        && out.len() <= max_len
    {
        match control >> 5 {
            0 => out.extend_from_slice(bytes.split_off(..control + 1)?),
            short => {
                let len = if short == 7 { 7 + usize::from(*bytes.split_off_first()?) } else { short };
                repeat(&mut out, ((control & 31) << 8) + usize::from(*bytes.split_off_first()?) + 1, len + 2)?;
            }
        }
    }
    Some(out)
}
