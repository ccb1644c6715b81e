//! Token files: samples back to back, with their offsets and sizes in files beside them.
//!
//! wlrun writes DLIO's two indexes of 64-bit numbers. It also reads Megatron's single `.idx`.

use serde::{Deserialize, Serialize};

use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::{Detail, Layout, Listing, Records};
use super::opening::{self, OpeningStep};
use super::source::{Object, Store, Walk, little};
use super::stored::FormatValue;
use super::window::{GeneratedFile, Window};
use super::{About, Corruption};
use crate::lang::spec::format_types::IndexedBinary;
use crate::lang::spec::{Container, Content, Described, Descriptor, DlioFiles, OnDisk};

const OFFSETS: &str = ".off.idx";
const SIZES: &str = ".sz.idx";
const MEGATRON_MAGIC: &[u8] = b"MMIDIDX\0\0";
const MEGATRON_HEADER: u64 = 34;
/// The number of Megatron's index among a file's objects. It comes after DLIO's two indexes.
const MEGATRON_OBJECT: u64 = 3;
/// Python reads the start of a file through a buffer of this size.
const BUFFER_BYTES: u64 = 4096;

/// Marks the layout of a file that has Megatron's index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct MegatronIndex {
    len: u64,
}

impl Described for IndexedBinary {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "indexed_binary",
        extension: "bin",
        known_extensions: &[],
        magic: None,
        companion_endings: &[".idx"],
        is_built_in: true,
        container: Container::Records,
        on_disk: OnDisk::FileWithIndexes(&[OFFSETS, SIZES]),
        codecs: &[],
        dlio: Some(DlioFiles::Uncountable),
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: |_| None,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "megatron",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&IndexedBinary);

fn megatron_index(store: &dyn Store) -> Result<Option<Object>, Corruption> {
    let Some(stem) = store.name().strip_suffix(".bin") else { return Ok(None) };
    let index = store.open(&format!("{stem}.idx")).map_err(Corruption::new)?;
    Ok(index.filter(|index| index.head(9).is_ok_and(|head| head == MEGATRON_MAGIC)))
}

/// A reader of one index, which holds numbers of `width` bytes that must each be multiplied by `scale`.
struct Numbers {
    walk: Walk,
    width: u64,
    scale: u64,
}

impl Numbers {
    fn new(object: &Object, start: u64, width: u64, scale: u64) -> Result<Self, Corruption> {
        let mut walk = Walk::new(object, None, 1 << 16);
        walk.skip("the index", start).map(|()| Self { walk, width, scale })
    }

    fn next(&mut self) -> Result<u64, Corruption> {
        Ok(little(&self.walk.take("an entry of the index", self.width)?) * self.scale)
    }
}

/// The number of samples, their offsets, their sizes, and the index that holds them if it is Megatron's.
fn open_index(store: &dyn Store) -> Result<(u64, Numbers, Numbers, Option<MegatronIndex>), Corruption> {
    if let (Some(offsets), Some(sizes)) = (store.beside(OFFSETS)?, store.beside(SIZES)?) {
        let count = offsets.size().max(sizes.size()).div_ceil(8);
        return Ok((count, Numbers::new(&offsets, 0, 8, 1)?, Numbers::new(&sizes, 0, 8, 1)?, None));
    }
    let lacking =
        || Corruption::new(format!("it has neither `{OFFSETS}` and `{SIZES}` beside it, nor Megatron's `.idx`"));
    let index = megatron_index(store)?.ok_or_else(lacking)?;
    let header = index.bytes("the header of the index", 0, MEGATRON_HEADER)?;
    let token_widths = [1, 1, 2, 4, 8, 8, 4, 2];
    let token = token_widths
        .get(usize::from(header[17]).wrapping_sub(1))
        .ok_or_else(|| Corruption::at(17, "the type is unknown"))?;
    let count = little(&header[18..26]);
    let offsets = Numbers::new(&index, count.saturating_mul(4).saturating_add(MEGATRON_HEADER), 8, 1)?;
    let sizes = Numbers::new(&index, MEGATRON_HEADER, 4, *token)?;
    Ok((count, offsets, sizes, Some(MegatronIndex { len: index.size() })))
}

impl FileFormat for IndexedBinary {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let len = store.main()?.size();
        let mut listing = Listing::default();
        let in_index = |corruption: Corruption| Corruption {
            reason: format!("as for its index, {}", corruption.reason),
            ..corruption
        };
        let (count, mut offsets, mut sizes, megatron) = open_index(store)?;
        for _ in 0..count {
            let start = offsets.next().map_err(in_index)?;
            let size = sizes.next().map_err(in_index)?;
            Corruption::unless_inside("a sample", start, size, len)?;
            listing.push(start, start + size, size);
        }
        let mut records = listing.finish(len).without_overlap()?;
        if let Some(index) = megatron {
            records = records.with(Detail { decoding: Some(FormatValue::new(index)), ..Detail::default() });
        }
        Ok(Index { layout: records.into(), about: About::default() })
    }

    /// Megatron reads its index's header, and then maps the index and reads all its arrays. DLIO reads its two indexes.
    fn opening(&self, layout: &Layout, _: bool) -> Vec<OpeningStep> {
        let Some(records) = layout.records() else { return Vec::new() };
        let indexes = match records.decoding::<MegatronIndex>() {
            Some(index) => [
                opening::visit(MEGATRON_OBJECT, index.len.min(BUFFER_BYTES), false),
                opening::visit(MEGATRON_OBJECT, index.len, true),
            ],
            None => [1, 2].map(|object| opening::visit(object, self.object_len(records, object), false)),
        };
        [opening::keep([]), indexes.concat()].concat()
    }

    fn recognises(&self, store: &dyn Store) -> Result<bool, Corruption> {
        Ok(store.beside(OFFSETS)?.is_some() || megatron_index(store)?.is_some())
    }
}

impl RecordFormat for IndexedBinary {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        Records::back_to_back(content, file, 0)
    }

    fn object_len(&self, records: &Records, object: u64) -> u64 {
        if object == 0 { records.len } else { 8 * records.count }
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        if window.object == 0 {
            return window.payload(&generated.generator, 0, generated.records.len);
        }
        let rows = window.range().start / 8..window.range().end.div_ceil(8);
        window.seek(8 * rows.start);
        for record in rows.map(|row| generated.records.places.get(row)) {
            window.bytes(&if window.object == 1 { record.start } else { record.payload }.to_le_bytes());
        }
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}
