//! What generated lines look like.

use crate::lang::spec::{Content, Element, Sample};

/// In the pattern of a generated line, `DIGIT` stands for any digit, and `LEADING` for any digit but zero.
const DIGIT: u8 = b'd';
const LEADING: u8 = b'n';

/// Turns random bytes into the digits that a pattern asks for.
pub fn spell(out: &mut [u8], pattern: &[u8]) {
    for (byte, wanted) in out.iter_mut().zip(pattern) {
        let least = u8::from(*wanted == LEADING);
        let digit = b'0' + least + ((u16::from(*byte) * u16::from(10 - least)) >> 8) as u8;
        *byte = if *wanted >= DIGIT { digit } else { *wanted };
    }
}

/// The header line, and the pattern of every other line. Numbers have a fixed width, so all lines are equally long.
pub fn template(content: &Content, file: u64) -> (Vec<u8>, Vec<u8>) {
    let number = |digits: u64| [&[LEADING][..], &vec![DIGIT; digits as usize - 1]].concat();
    let typed = |element: Element| match element {
        _ if element.is_float() => [&b"0."[..], &vec![DIGIT; 2 * element.bytes() as usize - 1]].concat(),
        _ => number([2, 4, 9, 18][element.bytes().ilog2() as usize]),
    };
    let numbered = |fields: Vec<Vec<u8>>| (0..).map(|index| format!("c{index}")).zip(fields).collect();
    let fields: Vec<(String, Vec<u8>)> = match &content.sample {
        Sample::Columns(columns) => {
            columns.iter().flat_map(|column| column.names().map(|name| (name, typed(column.element)))).collect()
        }
        Sample::Array { shape, element } => numbered(vec![typed(*element); shape.iter().product::<u64>() as usize]),
        // Each field takes eight bytes with its comma, and the last also what is left over.
        Sample::Bytes(_) => {
            let size = content.sample_bytes(file, 0).max(2);
            let others = (size / 8).max(1) - 1;
            numbered((0..others).map(|_| number(7)).chain([number(size - 8 * others - 1)]).collect())
        }
    };
    let (names, patterns): (Vec<String>, Vec<Vec<u8>>) = fields.into_iter().unzip();
    ((names.join(",") + "\n").into_bytes(), [patterns.join(&b','), vec![b'\n']].concat())
}
