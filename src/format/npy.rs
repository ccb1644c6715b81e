//! NumPy's `.npy`: a header, then one array whose first axis counts samples.

use super::Corruption;
use super::about::{About, Array};
use super::codec::Codec;
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::{Checksum, ChunkPlaces, Detail, Grid, Layout, Place, Records};
use super::opening::{self, OpeningStep};
use super::python_literal::{self, Literal};
use super::source::{Store, little};
use super::window::{GeneratedFile, Window};
use crate::lang::spec::format_types::Npy;
use crate::lang::spec::{Chunking, Container, Content, Described, Descriptor, DlioFiles, Element, Magic, OnDisk, Word};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic string, the version and the length of what follows.
const PREAMBLE_LEN: usize = 10;
const ALIGNMENT: usize = 64;
/// NumPy itself refuses longer headers unless it is told otherwise.
pub const MAX_HEADER: u64 = 16 << 10;

/// Python reads the start of a file through a buffer of this size.
const BUFFER_BYTES: u64 = 4096;

impl Described for Npy {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "npy",
        extension: "npy",
        known_extensions: &["npy"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        companion_endings: &[],
        is_built_in: true,
        container: Container::Array(Chunking::Never),
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: Some(DlioFiles::SamplesOnLastAxis { is_zipped: false }),
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "memmap",
    };
}

pub fn refusal(content: &Content) -> Option<&'static str> {
    content.has_element(Element::Bfloat16).then_some("NumPy has no `bfloat16`; `uint16` and `float16` have its size")
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Npy);

impl FileFormat for Npy {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        let header = Header::parse(&object.head(512)?, object.size())
            .or_else(|_| Header::parse(&object.head(MAX_HEADER)?, object.size()))?;
        let layout = match header.scattered(Place { len: object.size(), ..Place::default() }, None, None)? {
            Some(grid) => grid.into(),
            None => Records { header: header.len, ..header.records(0, object.size(), None) }.into(),
        };
        Ok(Index { layout, about: header.about() })
    }

    /// With `mmap_mode`, `np.load` opens the file to tell its type, again to read its header, and a third time to map it.
    fn opening(&self, layout: &Layout, is_mapped: bool) -> Vec<OpeningStep> {
        if !is_mapped {
            return Vec::new();
        }
        let (_, stored_bytes) = layout.totals();
        let read_start = opening::visit(0, stored_bytes.min(BUFFER_BYTES), false);
        [read_start.clone(), read_start, opening::keep([])].concat()
    }
}

impl RecordFormat for Npy {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        Records::back_to_back(content, file, header(content, file).len() as u64)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        let start = generated.records.places.get(0).start;
        window.lazily(start, || header(&generated.content, generated.file));
        window.payload(&generated.generator, 0, generated.records.len - start);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}

pub fn header(content: &Content, file: u64) -> Vec<u8> {
    let (axes, element) = content.array(file);
    let order = if element.bytes() == 1 { '|' } else { '<' };
    let class = &element.word()[..1];
    let axes: String = axes.iter().map(|axis| format!(" {axis},")).collect();
    let width = element.bytes();
    let samples = content.samples_per_file;
    let text = format!("{{'descr': '{order}{class}{width}', 'fortran_order': False, 'shape': ({samples},{axes})}}");
    let padded = (PREAMBLE_LEN + text.len() + 1).next_multiple_of(ALIGNMENT) - PREAMBLE_LEN;
    [MAGIC, b"\x01\x00", &(padded as u16).to_le_bytes(), format!("{text:<0$}\n", padded - 1).as_bytes()].concat()
}

/// The width of a type such as `<f4`, and its element if the language has it.
pub fn parse_type(text: &str) -> Option<(u64, Option<Element>)> {
    let (class, rest) = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text).split_at_checked(1)?;
    // A date or time type has its unit in brackets.
    let digits = if matches!(class, "M" | "m") { rest.split('[').next()? } else { rest };
    let count: u64 = digits.parse().ok()?;
    let width = match (class, count) {
        ("b", 1) | ("i" | "u", 1 | 2 | 4 | 8) | ("f", 2 | 4 | 8 | 12 | 16) | ("c", 8 | 16 | 24 | 32) => count,
        ("M" | "m", 8) | ("S" | "V", 1..) => count,
        ("U", 1..) => count.checked_mul(4)?,
        _ => return None,
    };
    let element = Element::ALL.iter().find(|element| element.word().starts_with(class) && element.bytes() == count);
    Some((width, element.copied()))
}

fn axes(shape: &Literal) -> Option<Vec<u64>> {
    let Literal::Tuple(axes) = shape else { return None };
    axes.iter().map(|axis| if let Literal::Number(len) = axis { Some(*len) } else { None }).collect()
}

/// The width of a type, which may be a record of named fields. `is_pickled` is set if it holds Python objects.
fn type_width(descr: &Literal, is_pickled: &mut bool) -> Option<u64> {
    match descr {
        Literal::Text(b"|O" | b"|O4" | b"|O8") => {
            *is_pickled = true;
            Some(0)
        }
        Literal::Text(b"|S0" | b"<U0" | b"|V0") => Some(0),
        Literal::Text(text) => Some(parse_type(str::from_utf8(text).ok()?)?.0),
        Literal::List(fields) => fields.iter().try_fold(0u64, |sum, field| {
            let Literal::Tuple(parts) = field else { return None };
            let shape = parts.get(2).map_or(Some(Vec::new()), axes)?;
            sum.checked_add(shape.into_iter().try_fold(type_width(parts.get(1)?, is_pickled)?, u64::checked_mul)?)
        }),
        _ => None,
    }
}

pub struct Header {
    pub len: u64,
    pub shape: Vec<u64>,
    width: u64,
    element: Option<Element>,
    is_fortran: bool,
    is_pickled: bool,
}

impl Header {
    /// `head` is the start of an array of `len` bytes.
    pub fn parse(head: &[u8], len: u64) -> Result<Self, Corruption> {
        if !head.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
            return Err(Corruption::at(0, "it does not start as a NumPy array does"));
        }
        Corruption::unless_inside("the header", 0, 12, len.min(head.len() as u64))?;
        if !matches!(head[6..8], [1..=3, 0]) {
            return Err(Corruption::at(6, format!("NumPy's format has no version {}.{}", head[6], head[7])));
        }
        let start = if head[6] == 1 { PREAMBLE_LEN } else { PREAMBLE_LEN + 2 };
        let end = start as u64 + little(&head[8..start]);
        Corruption::unless_inside("the header", 0, end, len)?;
        let text = head.get(start..end as usize);
        let mut header = text
            .and_then(|text| Self::from_text(text, end))
            .ok_or_else(|| Corruption::at(start as u64, "its header does not describe an array"))?;
        let elements =
            header.shape.iter().try_fold(1u64, |elements, axis| elements.checked_mul(*axis)).unwrap_or(u64::MAX);
        // A pickle takes up the rest of the file.
        if header.is_pickled {
            header.width = (len - end).div_ceil(elements.max(1)).max(1);
        }
        let size = if header.is_pickled { elements } else { elements.saturating_mul(header.width) };
        Corruption::unless_inside(&format!("an array of shape {:?}", header.shape), end, size, len).map(|()| header)
    }

    fn from_text(text: &[u8], len: u64) -> Option<Self> {
        let Literal::Dict(entries) = python_literal::parse(text)? else { return None };
        let value = |key: &[u8]| entries.iter().find(|entry| entry.0 == Literal::Text(key)).map(|entry| &entry.1);
        if entries.len() != 3 {
            return None;
        }
        let Literal::Bool(is_fortran) = *value(b"fortran_order")? else { return None };
        let mut shape = axes(value(b"shape")?)?;
        if shape.is_empty() {
            shape.push(1);
        }
        let mut is_pickled = false;
        let width = type_width(value(b"descr")?, &mut is_pickled)?;
        let element = match value(b"descr")? {
            Literal::Text(text) => parse_type(str::from_utf8(text).ok()?).and_then(|(_, element)| element),
            _ => None,
        };
        Some(Self { len, shape, width, element, is_fortran, is_pickled })
    }

    /// The rows of an array that starts at `start` in a file of `len` bytes.
    pub fn records(&self, start: u64, len: u64, checksum: Option<Checksum>) -> Records {
        let row = self.shape[1..].iter().fold(self.width, |bytes, axis| bytes.saturating_mul(*axis));
        let count = if row == 0 { 0 } else { self.shape[0] };
        let array = Some((self.shape[1..].into(), self.width));
        Records::regular(len, count, start + self.len, row.max(1), row).with(Detail {
            array,
            checksum,
            ..Detail::default()
        })
    }

    /// If the array's rows cannot be read separately, returns a grid whose only chunk is at `place`. `crc32` is
    /// the checksum of the header and the array together, if the file has one.
    pub fn scattered(
        &self,
        place: Place,
        packing: Option<Codec>,
        crc32: Option<u32>,
    ) -> Result<Option<Grid>, Corruption> {
        let last = match (self.is_pickled, self.is_fortran) {
            _ if self.width == 0 || self.shape.contains(&0) => return Ok(None),
            (true, _) => Codec::Unsupported("pickled Python objects".into()),
            (_, true) if self.shape.len() > 1 => Codec::Transpose((0..self.shape.len()).rev().collect()),
            _ => return Ok(None),
        };
        let outer: Vec<Codec> = packing.into_iter().chain(crc32.map(Codec::KnownCrc32)).collect();
        let (place, codecs) = match outer[..] {
            [_, ..] => (place, [outer, vec![Codec::Skip(self.len), last]].concat()),
            [] => (Place { offset: place.offset + self.len, len: place.len - self.len, ..place }, vec![last]),
        };
        let places = ChunkPlaces::Listed { chunks: vec![(0, place)], indexes: Vec::new() };
        Ok(Some(Grid { codecs, places, ..Grid::new(self.shape.clone(), self.shape.clone(), self.width)? }))
    }

    pub fn about(&self) -> About {
        let array = Array { shape: self.shape[1..].into(), element: self.element, ..Array::default() };
        let notes = self.is_fortran.then(|| "in Fortran order, so one sample takes a read of the whole array".into());
        About { array: Some(array), notes: notes.into_iter().collect(), ..About::default() }
    }
}
