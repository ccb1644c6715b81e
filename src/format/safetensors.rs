//! safetensors: a JSON header, then tensors back to back. Each tensor is a sample.

use std::collections::HashMap;
use std::fmt::Write;

use serde::Deserialize;

use super::Corruption;
use super::about::{About, Array};
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::{Detail, Listing, Records};
use super::source::{Store, little};
use super::tensor_slice::TensorAxis;
use super::window::{GeneratedFile, Window};
use crate::lang::spec::format_types::Safetensors;
use crate::lang::spec::{Container, Content, Described, Descriptor, Element, OnDisk, Precision, Sample, Word};

/// The size of the field before the header, which holds the header's length.
const LENGTH: u64 = 8;

impl Described for Safetensors {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "safetensors",
        extension: "safetensors",
        known_extensions: &["safetensors"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Records,
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: None,
        max_sample_bytes: None,
        // The safetensors library refuses a header of over 100 MB.
        max_samples_per_file: Some(500_000),
        refusal: |_| None,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: true,
        index_takes_a_pass: false,
        usual_loader: "weights",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Safetensors);

#[derive(Deserialize)]
struct Tensor {
    #[serde(skip)]
    name: String,
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

impl Tensor {
    /// The tensor's size in bits, if its type is known.
    fn bits(&self) -> Option<u128> {
        let width = match &*self.dtype {
            "F4" => 4,
            "F6_E2M3" | "F6_E3M2" => 6,
            "BOOL" | "U8" | "I8" | "F8_E5M2" | "F8_E4M3" | "F8_E8M0" | "F8_E4M3FNUZ" | "F8_E5M2FNUZ" => 8,
            "I16" | "U16" | "F16" | "BF16" => 16,
            "I32" | "U32" | "F32" => 32,
            "I64" | "U64" | "F64" | "C64" => 64,
            _ => return None,
        };
        self.shape.iter().try_fold(width, |bits: u128, axis| bits.checked_mul((*axis).into()))
    }
}

/// The name of an element type in safetensors, such as `F32` or `U8`.
fn type_name(element: Element) -> String {
    let class = if element == Element::Bfloat16 { "bf" } else { &element.word()[..1] };
    format!("{}{}", class.to_uppercase(), 8 * element.bytes())
}

impl FileFormat for Safetensors {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        let head = object.bytes("the header's length", 0, LENGTH + 1)?;
        if head[LENGTH as usize] != b'{' {
            return Err(Corruption::at(LENGTH, "no safetensors header starts"));
        }
        let text = object.bytes("the header", LENGTH, little(&head[..LENGTH as usize]))?;
        let invalid = |error| Corruption::at(LENGTH, format!("its header is not valid: {error}"));
        let mut entries: HashMap<String, serde_json::Value> = serde_json::from_slice(&text).map_err(invalid)?;
        let metadata = entries.remove("__metadata__").unwrap_or_default();
        serde_json::from_value::<Option<HashMap<String, String>>>(metadata).map_err(invalid)?;
        let named = entries.into_iter().map(|(name, entry)| Ok(Tensor { name, ..serde_json::from_value(entry)? }));
        let mut tensors = named.collect::<Result<Vec<Tensor>, _>>().map_err(invalid)?;
        tensors.sort_by_key(|tensor| tensor.data_offsets);

        let header = LENGTH + text.len() as u64;
        let mut listing = Listing::default();
        let mut reached = 0;
        for tensor in &tensors {
            let [start, end] = tensor.data_offsets;
            if start != reached || end < start {
                return Err(Corruption::at(header + reached, "its tensors do not follow one another"));
            }
            Corruption::unless_inside("a tensor", header + start, end - start, object.size())?;
            if tensor.bits() != Some(u128::from(end - start) * 8) {
                let reason =
                    format!("{} bytes are no tensor of {} with shape {:?}", end - start, tensor.dtype, tensor.shape);
                return Err(Corruption::at(header + start, reason));
            }
            listing.push(header + start, header + end, end - start);
            reached = end;
        }
        if header + reached != object.size() {
            return Err(Corruption::at(header + reached, "bytes follow its last tensor"));
        }
        let alike = tensors
            .first()
            .filter(|first| tensors.iter().all(|other| (&other.shape, &other.dtype) == (&first.shape, &first.dtype)));
        let array = alike.map(|tensor| Array {
            shape: tensor.shape.clone(),
            element: Element::ALL.iter().copied().find(|element| type_name(*element) == tensor.dtype),
            ..Array::default()
        });
        let tensor_axes = tensors.iter().map(|tensor| TensorAxis::of(&tensor.name, &tensor.shape)).collect();
        Ok(Index {
            layout: Records { header, ..listing.finish(object.size()) }
                .with(Detail { tensor_axes, ..Detail::default() })
                .into(),
            about: About { array, ..About::default() },
        })
    }
}

impl RecordFormat for Safetensors {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let header = header(content, file).len() as u64;
        let tensors = (0..content.samples_per_file).map(|row| generated_tensor(content, file, row));
        let tensor_axes = tensors.map(|(name, shape)| TensorAxis::of(&name, &shape)).collect();
        Records { header, ..Records::back_to_back(content, file, header) }
            .with(Detail { tensor_axes, ..Detail::default() })
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        window.lazily(generated.records.header, || generated.memo(|| header(&generated.content, generated.file)));
        window.payload(&generated.generator, 0, generated.records.len - generated.records.header);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}

/// The name and the shape of a generated tensor.
fn generated_tensor(content: &Content, file: u64, row: u64) -> (String, Vec<u64>) {
    if let Some(weights) = &content.weights {
        return weights.tensor(file, row);
    }
    let digits = content.samples_per_file.ilog10() as usize + 1;
    let shape = match &content.sample {
        Sample::Array { shape, .. } => shape.clone(),
        _ => vec![content.sample_bytes(file, row)],
    };
    (format!("tensor_{row:0digits$}"), shape)
}

fn generated_type(content: &Content) -> String {
    type_name(match content.weights.as_ref().map(|weights| weights.model.weights) {
        None => content.element(),
        Some(Precision::Fp8) => return "F8_E4M3".into(),
        Some(Precision::Int8) => Element::Int8,
        Some(Precision::Fp16) => Element::Float16,
        Some(Precision::Bf16) => Element::Bfloat16,
        Some(Precision::Fp32) => Element::Float32,
        Some(Precision::Fp64) => Element::Float64,
    })
}

fn header(content: &Content, file: u64) -> Vec<u8> {
    let mut text = String::new();
    let mut at = 0;
    let dtype = generated_type(content);
    for row in 0..content.samples_per_file {
        let end = at + content.sample_bytes(file, row);
        let (name, shape) = generated_tensor(content, file, row);
        let comma = if row == 0 { '{' } else { ',' };
        _ = write!(text, r#"{comma}"{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":[{at},{end}]}}"#);
        at = end;
    }
    // Spaces after the JSON align the tensors.
    let mut text = (text + "}").into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}
