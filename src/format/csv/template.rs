//! What generated lines look like.

use crate::format::lines::{integer_pattern, number_pattern};
use crate::lang::spec::{Content, Sample};

/// The header line, and the pattern of every other line. Numbers have a fixed width, so all lines are equally long.
pub fn template(content: &Content, file: u64) -> (Vec<u8>, Vec<u8>) {
    let numbered = |fields: Vec<Vec<u8>>| (0..).map(|index| format!("c{index}")).zip(fields).collect();
    let fields: Vec<(String, Vec<u8>)> = match &content.sample {
        Sample::Columns(columns) => columns
            .iter()
            .flat_map(|column| column.names().map(|name| (name, number_pattern(column.element))))
            .collect(),
        Sample::Array { shape, element } => {
            numbered(vec![number_pattern(*element); shape.iter().product::<u64>() as usize])
        }
        // Each field takes eight bytes with its comma, and the last also what is left over.
        Sample::Bytes(_) => {
            let size = content.sample_bytes(file, 0).max(2);
            let others = (size / 8).max(1) - 1;
            numbered((0..others).map(|_| integer_pattern(7)).chain([integer_pattern(size - 8 * others - 1)]).collect())
        }
    };
    let (names, patterns): (Vec<String>, Vec<Vec<u8>>) = fields.into_iter().unzip();
    ((names.join(",") + "\n").into_bytes(), [patterns.join(&b','), vec![b'\n']].concat())
}
