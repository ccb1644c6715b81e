//! ADIOS2's BP5: a file is a folder, in which writers store blocks of arrays step by step.
//!
//! The data files hold raw elements. `md.idx` lists the steps, `md.0` has each writer's record of its blocks in each
//! step, and `mmd.0` describes the layout of those records.

mod choose;
mod ffs;
mod read;
mod steps;
mod variables;
mod write;

use super::interface::{FileFormat, Folder, FolderKind, Implementation, Index, StepFormat};
use super::layout::MetadataRange;
use super::stepped::SteppedFile;
use super::{Corruption, Store};
use crate::lang::spec::format_types::Adios2;
use crate::lang::spec::{Chunking, Container, Described, Descriptor, Element, OnDisk};

/// The numbers of the objects that hold metadata, and their names. The library reads them in this order.
const INDEX: u64 = 0;
const RECORDS: u64 = 1;
const RECORD_FORMATS: u64 = 2;
const METADATA_NAMES: [&str; 3] = ["md.idx", "md.0", "mmd.0"];

/// The library's numbers for the element types that the language has too. The last is `char`, NumPy's `int8`.
const TYPE_CODES: [(u64, Element); 11] = [
    (1, Element::Int8),
    (2, Element::Int16),
    (3, Element::Int32),
    (4, Element::Int64),
    (5, Element::Uint8),
    (6, Element::Uint16),
    (7, Element::Uint32),
    (8, Element::Uint64),
    (9, Element::Float32),
    (10, Element::Float64),
    (15, Element::Int8),
];

fn type_code(element: Element) -> Option<u64> {
    TYPE_CODES.iter().find(|(_, known)| *known == element).map(|(code, _)| *code)
}

impl Described for Adios2 {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "adios2",
        extension: "bp",
        // A plain file with this extension is BP3, which the error then names.
        known_extensions: &["bp"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Array(Chunking::ByWriter),
        on_disk: OnDisk::FolderOfChunks { has_shards: false },
        codecs: &[],
        dlio: None,
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: |content| type_code(content.element()).is_none().then_some("ADIOS2 has no floats of 16 bits"),
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: true,
        index_takes_a_pass: false,
        usual_loader: "hdf5",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Steps(&Adios2);

impl FileFormat for Adios2 {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        read::index(store)
    }
}

impl StepFormat for Adios2 {
    fn metadata_names(&self) -> &'static [&'static str] {
        &METADATA_NAMES
    }

    fn data_name(&self, number: u64) -> String {
        format!("data.{number}")
    }

    fn metadata_len(&self, file: &SteppedFile, object: u64) -> u64 {
        write::offset_of_step(file, object, file.steps)
    }

    fn fill_metadata(&self, file: &SteppedFile, object: u64, offset: u64, out: &mut [u8]) {
        write::fill(file, object, offset, out);
    }

    fn metadata_writes(&self, file: &SteppedFile, step: u64) -> Vec<MetadataRange> {
        write::ranges_of_step(file, step)
    }

    fn folder_kind(&self, folder: &Folder) -> Option<FolderKind> {
        let metadata = METADATA_NAMES[INDEX as usize];
        (folder.has)(metadata).then_some(FolderKind::Array { metadata })
    }
}

/// A little-endian number of `width` bytes at an offset, if it lies inside `bytes`.
fn number_at(bytes: &[u8], offset: u64, width: usize) -> Option<u64> {
    Some(super::source::little(bytes.get(usize::try_from(offset).ok()?..)?.get(..width)?))
}

/// Takes `len` bytes off the front of `bytes`, if it has that many.
fn take<'a>(bytes: &mut &'a [u8], len: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(len).ok()?)
}

fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    take(bytes, 8).map(super::source::little)
}

/// Says in which object, and where in it, something is wrong.
fn fault(object: u64, offset: u64, reason: impl std::fmt::Display) -> Corruption {
    Corruption::new(format!("at offset {offset} of its {}, {reason}", METADATA_NAMES[object as usize]))
}

/// The error for an object that ends in the middle of `what`, which starts at `offset`.
fn cut_short(object: u64, offset: u64, what: &str) -> Corruption {
    let reason = format!("its {} ends inside {what}, which starts at offset {offset}", METADATA_NAMES[object as usize]);
    Corruption { is_short: true, ..Corruption::new(reason) }
}
