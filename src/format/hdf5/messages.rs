//! Parses the messages that describe a dataset's shape, storage and filters. Each function gives `None` if its message
//! is damaged.

use super::fields::{Fields, UNDEFINED, ensure};
use crate::format::codec::Codec;

const MAX_RANK: u64 = 32;
const MAX_FILTERS: u64 = 32;
/// The maximum length of an axis that can grow without limit.
pub const UNLIMITED: u64 = u64::MAX;

/// The flags of a chunked layout.
const EDGES_ARE_UNFILTERED: u64 = 1;
const SINGLE_CHUNK_IS_FILTERED: u64 = 2;

pub struct Dataspace {
    /// A scalar has no axes. A null dataspace, which has no elements, has one axis of length 0.
    pub shape: Vec<u64>,
    pub max_shape: Vec<u64>,
}

pub enum Storage {
    /// The values are `len` bytes of the layout message itself, from `offset` on.
    Compact {
        offset: u64,
        len: u64,
    },
    /// The oldest versions do not give the length.
    Contiguous {
        address: u64,
        len: Option<u64>,
    },
    Chunked(Chunking),
    Virtual,
}

pub struct Chunking {
    pub shape: Vec<u64>,
    pub element_width: u64,
    pub index: ChunkIndex,
    /// The address of the index, or of the chunks if they need none.
    pub address: u64,
    /// Whether the chunks that reach beyond the dataset's edge skip all filters.
    pub has_unfiltered_edges: bool,
}

pub enum ChunkIndex {
    TreeV1,
    /// A filtered chunk comes with its stored length and the filters that it skipped.
    Single(Option<(u64, u32)>),
    /// All chunks lie back to back.
    Implicit,
    FixedArray,
    ExtensibleArray,
    TreeV2,
}

pub struct Filter {
    id: u64,
    settings: Vec<u64>,
}

pub fn dataspace(mut fields: Fields) -> Option<Dataspace> {
    let [version, rank, flags, class] = *fields.take(4)? else { return None };
    ensure(matches!((version, class, rank), (1, ..) | (2, 1, _) | (2, 0 | 2, 0)) && u64::from(rank) <= MAX_RANK)?;
    if version == 1 {
        fields.take(4)?;
    }
    if (version, class) == (2, 2) {
        return Some(Dataspace { shape: vec![0], max_shape: vec![0] });
    }
    let all_ones = u64::MAX >> (64 - 8 * fields.widths.length);
    let mut axes = || (0..rank).map(|_| fields.length()).collect::<Option<Vec<u64>>>();
    let shape = axes()?;
    let max_shape = if flags & 1 == 1 { axes()? } else { shape.clone() };
    let max_shape = max_shape.into_iter().map(|len| if len == all_ones { UNLIMITED } else { len }).collect();
    Some(Dataspace { shape, max_shape })
}

/// Returns the value of elements that were never written. It is empty if they are zeros.
pub fn fill_value(mut fields: Fields) -> Option<Vec<u8>> {
    let is_defined = match fields.number(1)? {
        1 | 2 => fields.take(3)?[2] != 0,
        3 => fields.number(1).filter(|flags| *flags < 0x40)? & 0x20 != 0,
        _ => return None,
    };
    if is_defined { old_fill_value(fields) } else { Some(Vec::new()) }
}

pub fn old_fill_value(mut fields: Fields) -> Option<Vec<u8>> {
    let len = fields.number(4)?;
    // A length of -1 also says that there is no value.
    if len == u64::from(u32::MAX) { Some(Vec::new()) } else { fields.take(len).map(Vec::from) }
}

pub fn layout(mut fields: Fields) -> Option<Storage> {
    let message_len = fields.rest.len();
    let compact = |fields: &mut Fields, len_width: usize| {
        let len = fields.number(len_width)?;
        let offset = (message_len - fields.rest.len()) as u64;
        fields.take(len).map(|_| Storage::Compact { offset, len })
    };
    match *fields.take(2)? {
        [1 | 2, rank] => {
            let class = fields.take(6)?[0];
            let address = if class == 0 { UNDEFINED } else { fields.address()? };
            let axes = axes(&mut fields, rank.into(), 4)?;
            match class {
                0 => compact(&mut fields, 4),
                1 => Some(Storage::Contiguous { address, len: None }),
                2 => chunked(axes, ChunkIndex::TreeV1, address, 0),
                _ => None,
            }
        }
        [3..=5, 0] => compact(&mut fields, 2),
        [3..=5, 1] => Some(Storage::Contiguous { address: fields.address()?, len: Some(fields.length()?) }),
        [3, 2] => {
            let rank = fields.number(1)?;
            let address = fields.address()?;
            chunked(axes(&mut fields, rank, 4)?, ChunkIndex::TreeV1, address, 0)
        }
        // Version 5 only widens the chunks' lengths in the index, and the index gives that width itself.
        [4 | 5, 2] => {
            let flags = fields.number(1).filter(|flags| *flags < 4)?;
            let rank = fields.number(1)?;
            let axis_width = fields.number(1).filter(|width| (1..=8).contains(width))?;
            let axes = axes(&mut fields, rank, axis_width as usize)?;
            let index = chunk_index(&mut fields, flags)?;
            chunked(axes, index, fields.address()?, flags)
        }
        [4 | 5, 3] => Some(Storage::Virtual),
        _ => None,
    }
}

fn axes(fields: &mut Fields, rank: u64, width: usize) -> Option<Vec<u64>> {
    (0..rank).map(|_| fields.number(width)).collect()
}

/// The last of `axes` is the width of an element.
fn chunked(mut axes: Vec<u64>, index: ChunkIndex, address: u64, flags: u64) -> Option<Storage> {
    ensure(axes.len() > 1 && !axes.contains(&0))?;
    let element_width = axes.pop()?;
    let has_unfiltered_edges = flags & EDGES_ARE_UNFILTERED != 0;
    Some(Storage::Chunked(Chunking { shape: axes, element_width, index, address, has_unfiltered_edges }))
}

/// Skips the settings that the index repeats in its own header.
fn chunk_index(fields: &mut Fields, flags: u64) -> Option<ChunkIndex> {
    match fields.number(1)? {
        1 if flags & SINGLE_CHUNK_IS_FILTERED != 0 => {
            Some(ChunkIndex::Single(Some((fields.length()?, fields.number(4)? as u32))))
        }
        1 => Some(ChunkIndex::Single(None)),
        2 => Some(ChunkIndex::Implicit),
        3 => fields.take(1).map(|_| ChunkIndex::FixedArray),
        4 => fields.take(5).map(|_| ChunkIndex::ExtensibleArray),
        5 => fields.take(6).map(|_| ChunkIndex::TreeV2),
        _ => None,
    }
}

/// Returns the filters in the order in which a writer applies them.
pub fn filters(mut fields: Fields) -> Option<Vec<Filter>> {
    let version = fields.number(1)?;
    let count = fields.number(1)?;
    ensure(matches!(version, 1 | 2) && count <= MAX_FILTERS)?;
    let is_padded = version == 1;
    if is_padded {
        fields.take(6)?;
    }
    let filter = |_| {
        let id = fields.number(2)?;
        // Version 2 leaves out the names of libhdf5's own filters.
        let name_len = if is_padded || id >= 256 { fields.number(2)? } else { 0 };
        let _flags = fields.number(2)?;
        let setting_count = fields.number(2)?;
        ensure(!is_padded || name_len.is_multiple_of(8))?;
        fields.take(name_len).filter(|name| name.is_empty() || name.contains(&0))?;
        let settings = axes(&mut fields, setting_count, 4)?;
        if is_padded {
            fields.take(4 * (setting_count % 2))?;
        }
        Some(Filter { id, settings })
    };
    (0..count).map(filter).collect()
}

impl Filter {
    /// Returns `None` if the filter's settings are damaged.
    pub fn codec(&self, has_sequences: bool) -> Option<Codec> {
        let unsupported = |name: &str| Codec::Unsupported(format!("the HDF5 filter {name}"));
        Some(match (self.id, &self.settings[..]) {
            (1, [0..=9]) => Codec::Zlib,
            (2, [width @ 1..=u64::MAX]) => Codec::Shuffle(*width as usize),
            // libhdf5 does not set up a shuffle of descriptors, and every chunk then skips it.
            (2, []) if has_sequences => Codec::Shuffle(1),
            (0..=2, _) => return None,
            (3, _) => Codec::Fletcher32,
            (4, _) => unsupported("szip"),
            (5, _) => unsupported("nbit"),
            (6, _) => unsupported("scaleoffset"),
            (305, _) => unsupported("LZO"),
            (307, _) => unsupported("bzip2"),
            (32_000, _) => Codec::Lzf,
            // The seventh setting names the compressor inside: LZ4, LZ4HC, zlib or zstd.
            (32_001, [_, _, _, _, _, _, 1 | 2 | 4 | 5, ..]) => Codec::Blosc,
            (32_001, _) => Codec::Unsupported("Blosc with blosclz or snappy".into()),
            (32_004, _) => unsupported("LZ4"),
            (32_008, _) => unsupported("bitshuffle"),
            (32_013, _) => unsupported("ZFP"),
            (32_015, _) => Codec::Zstd,
            (32_026, _) => unsupported("Blosc2"),
            (id, _) => unsupported(&format!("number {id}")),
        })
    }
}
