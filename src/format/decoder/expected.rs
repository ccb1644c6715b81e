//! Compares the bytes of a generated file with those that were written.

use crate::format::window::PIECE;

/// The first offset at which `found` matches none of `versions`. A write that was cut short leaves a file with bytes
/// of several versions. `fill` makes the bytes that a version has at an offset.
pub fn first_difference<V>(
    offset: u64,
    found: &[u8],
    versions: &[V],
    fill: impl Fn(&V, u64, &mut [u8]),
) -> Option<u64> {
    let mut expected = [0; PIECE];
    (offset..).step_by(PIECE).zip(found.chunks(PIECE)).find_map(|(offset, found)| {
        let expected = &mut expected[..found.len()];
        let is_one_version = versions.iter().any(|version| {
            fill(version, offset, expected);
            expected == found
        });
        if is_one_version {
            return None;
        }
        let mut is_known = vec![false; found.len()];
        for version in versions {
            fill(version, offset, expected);
            for (is_known, (expected, found)) in is_known.iter_mut().zip(expected.iter().zip(found)) {
                *is_known |= expected == found;
            }
        }
        is_known.iter().position(|is_known| !is_known).map(|index| offset + index as u64)
    })
}
