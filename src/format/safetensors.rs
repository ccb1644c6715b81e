//! safetensors: a JSON header, then tensors back to back. Each tensor is a sample.

use std::collections::HashMap;
use std::fmt::Write;

use serde::Deserialize;

use super::Damage;
use super::about::{About, Array};
use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::{Layout, Listing, Records};
use super::source::{Store, little};
use crate::spec::{Content, Element, Sample, Word};

/// The header's length comes before it.
const LENGTH: u64 = 8;

pub struct Safetensors;

#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

/// As in `F32` and `U8`.
fn type_name(element: Element) -> String {
    format!("{}{}", element.word()[..1].to_uppercase(), 8 * element.bytes())
}

impl FileFormat for Safetensors {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        let object = store.main()?;
        let head = object.bytes("the header's length", 0, LENGTH + 1)?;
        if head[LENGTH as usize] != b'{' {
            return Err(Damage::at(LENGTH, "no safetensors header starts"));
        }
        let text = object.bytes("the header", LENGTH, little(&head[..LENGTH as usize]))?;
        let invalid = |error| Damage::at(LENGTH, format!("its header is not valid: {error}"));
        let mut entries: HashMap<String, serde_json::Value> = serde_json::from_slice(&text).map_err(invalid)?;
        entries.remove("__metadata__");
        let mut tensors =
            entries.into_values().map(serde_json::from_value).collect::<Result<Vec<Tensor>, _>>().map_err(invalid)?;
        tensors.sort_by_key(|tensor| tensor.data_offsets);

        let (header, mut listing, mut reached) = (LENGTH + text.len() as u64, Listing::default(), 0);
        for [start, end] in tensors.iter().map(|tensor| tensor.data_offsets) {
            if start != reached || end < start {
                return Err(Damage::at(header + reached, "its tensors do not follow one another"));
            }
            Damage::unless_inside("a tensor", header + start, end - start, object.size())?;
            listing.push(header + start, header + end, end - start);
            reached = end;
        }
        let alike = tensors
            .first()
            .filter(|first| tensors.iter().all(|other| (&other.shape, &other.dtype) == (&first.shape, &first.dtype)));
        let array = alike.map(|tensor| Array {
            shape: tensor.shape.clone(),
            element: Element::ALL.iter().copied().find(|element| type_name(*element) == tensor.dtype),
            ..Array::default()
        });
        Ok(Index {
            layout: Records { header, ..listing.finish(object.size()) }.into(),
            about: About { array, ..About::default() },
        })
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        let header = header(content, file).len() as u64;
        Records { header, ..Records::back_to_back(content, file, header) }.into()
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        canvas.lazily(draft.records.header, || draft.memo(|| header(&draft.content, draft.file)));
        canvas.payload(&draft.filler, 0, draft.records.len - draft.records.header);
    }
}

fn header(content: &Content, file: u64) -> Vec<u8> {
    let (mut text, mut at, digits) = (String::new(), 0, content.samples_per_file.ilog10() as usize + 1);
    for row in 0..content.samples_per_file {
        let end = at + content.sample_bytes(file, row);
        let (shape, element) = match &content.sample {
            Sample::Array { shape, element } => (format!("{shape:?}"), *element),
            _ => (format!("[{}]", end - at), Element::Uint8),
        };
        let (comma, dtype) = (if row == 0 { '{' } else { ',' }, type_name(element));
        _ = write!(
            text,
            r#"{comma}"tensor_{row:0digits$}":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{at},{end}]}}"#
        );
        at = end;
    }
    // Spaces after the JSON align the tensors.
    let mut text = (text + "}").into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}
