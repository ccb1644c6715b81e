//! Mutations of text and binary files.

use crate::base::random::Key;

const MAX_LEN: usize = 200_000;
const NUMBERS: [&str; 14] = [
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e-30",
    "1e30",
    "1e999",
    "65536",
    "16777216",
    "4294967296",
    "9007199254740992",
    "9223372036854775807",
    "18446744073709551615",
];
const WORDS: [&str; 16] =
    ["{", "}", "[", "]", "(", ")", "\"", "\n", "=", "|", ",", "é", "\u{a0}", "none", "null", "unlimited"];

/// The word or the number at or after an offset.
fn run_from(bytes: &[u8], from: usize, is_part: fn(&u8) -> bool) -> std::ops::Range<usize> {
    let start = from + bytes[from..].iter().take_while(|byte| !is_part(byte)).count();
    let start = start - bytes[..start].iter().rev().take_while(|byte| is_part(byte)).count();
    start..start + bytes[start..].iter().take_while(|byte| is_part(byte)).count()
}

/// Mutates a valid file. Some mutations copy pieces from `other`.
pub fn damage(valid: &[u8], other: &[u8], key: Key) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    let is_text = std::str::from_utf8(valid).is_ok_and(|text| !text.contains('\0'));
    for key in (0..1 + key.below(0, 3)).map(|index| key.child(index)) {
        let below = |index, bound: usize| key.below(index, bound.max(1) as u64) as usize;
        // Headers are at a file's start or its end.
        let near = below(0, bytes.len().min(if is_text { usize::MAX } else { 256 << below(6, 8) }));
        let at = if below(1, 2) == 0 { near } else { bytes.len().saturating_sub(near + 1) };
        let some = at..bytes.len().min(at + 1 + below(2, 8));
        let from = below(3, other.len());
        let [is_word, is_line]: [fn(&u8) -> bool; 2] =
            [|byte| byte.is_ascii_alphanumeric() || *byte == b'_', |byte| *byte != b'\n'];
        let (range, new): (_, Vec<u8>) = match (is_text, below(4, 10)) {
            (true, 0..=3) | (false, 0) => {
                (run_from(&bytes, at, u8::is_ascii_digit), NUMBERS[below(5, NUMBERS.len())].into())
            }
            (true, 4 | 5) => (run_from(&bytes, at, is_word), other[run_from(other, from, is_word)].into()),
            (true, 6) => (run_from(&bytes, at, is_line), other[run_from(other, from, is_line)].into()),
            (true, 7) => (run_from(&bytes, at, is_line), Vec::new()),
            (true, 8) => (at..at, WORDS[below(5, WORDS.len())].into()),
            (false, 1..=3) => (some.clone(), vec![[0, 0xff, 0x7f, 0x80][below(5, 4)]; some.len()]),
            (false, 4..=7) => (at..bytes.len().min(at + 1), vec![key.bits(5) as u8]),
            (false, 8) => (at..bytes.len(), Vec::new()),
            _ => (some, other[from..other.len().min(from + below(5, 40))].into()),
        };
        bytes.splice(range, new);
    }
    bytes.truncate(MAX_LEN);
    bytes
}
