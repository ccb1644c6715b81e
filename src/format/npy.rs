//! The header of NumPy's `.npy`, version 1.0, for an array whose first axis counts samples.

use std::fmt::{self, Write};

use crate::spec::{Content, Element, Sample, Word};

/// The magic string, the version and the length of what follows.
const PREAMBLE_LEN: u64 = 10;
const ALIGNMENT: u64 = 64;

fn describe(content: &Content, sample_bytes: u64, out: &mut impl Write) -> fmt::Result {
    let (axes, element) = match &content.sample {
        Sample::Array { shape, element } => (shape.as_slice(), *element),
        _ => (std::slice::from_ref(&sample_bytes), Element::Uint8),
    };
    let (order, class) = (if element.bytes() == 1 { '|' } else { '<' }, &element.word()[..1]);
    write!(
        out,
        "{{'descr': '{order}{class}{}', 'fortran_order': False, 'shape': ({},",
        element.bytes(),
        content.samples_per_file
    )?;
    axes.iter().try_for_each(|axis| write!(out, " {axis},"))?;
    out.write_str(")}")
}

pub fn header_len(content: &Content, sample_bytes: u64) -> u64 {
    struct Counter(u64);
    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len() as u64;
            Ok(())
        }
    }
    let mut counter = Counter(0);
    _ = describe(content, sample_bytes, &mut counter);
    (PREAMBLE_LEN + counter.0 + 1).next_multiple_of(ALIGNMENT)
}

pub fn header(content: &Content, sample_bytes: u64) -> Vec<u8> {
    let padded = (header_len(content, sample_bytes) - PREAMBLE_LEN) as usize;
    let mut text = String::new();
    _ = describe(content, sample_bytes, &mut text);
    [b"\x93NUMPY\x01\x00".as_slice(), &(padded as u16).to_le_bytes(), format!("{text:<0$}\n", padded - 1).as_bytes()]
        .concat()
}
