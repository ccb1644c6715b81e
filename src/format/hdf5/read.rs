//! Finds the samples of any HDF5 file.

use hdf5_pure::{DType, Dataset, File, Filter, FormatError, Group, Layout as Storage, MaxExtent, Source};
use std::collections::VecDeque;

use super::{MAGIC, validate};
use crate::format::about::Array;
use crate::format::arrays::{ArrayFile, StoredArray};
use crate::format::codec::Codec;
use crate::format::interface::Index;
use crate::format::layout::{ChunkPlaces, Detail, Grid, Layout, MetadataRange, Place, Records, Region};
use crate::format::{Corruption, Object};
use crate::lang::spec::{Element, ScanOptions};

/// Links can make groups a loop, so the search is bounded.
const MAX_GROUPS: usize = 10_000;
/// Roughly how many bytes h5py reads of a file before its data.
const HEADER_READ: u64 = 4096;

struct Bytes(Object);

impl Source for Bytes {
    fn len(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<(), FormatError> {
        let inside = Corruption::unless_inside("metadata", offset, out.len() as u64, self.len())
            .map_err(|corruption| corruption.reason);
        inside
            .and_then(|()| self.0.read_at(offset, out).map_err(|error| error.to_string()))
            .map_err(FormatError::Source)
    }
}

impl From<hdf5_pure::Error> for Corruption {
    fn from(error: hdf5_pure::Error) -> Self {
        match error {
            hdf5_pure::Error::Format(FormatError::InvalidLayoutVersion(5)) => Self::new(
                "wlrun does not read the chunk layout that is new in HDF5 2.0, which h5py writes if `libver` is latest",
            ),
            error => Self::at(0, format!("the HDF5 metadata that starts here cannot be read: {error}")),
        }
    }
}

fn list_arrays(root: Group, file_len: u64) -> Result<Vec<StoredArray>, Corruption> {
    let mut groups = VecDeque::from([(String::new(), root)]);
    let mut arrays = Vec::new();
    // Search breadth first, so that a link back to a parent hides nothing.
    for _ in 0..MAX_GROUPS {
        let Some((path, group)) = groups.pop_front() else { break };
        for (name, dataset) in group.iter_datasets()? {
            let shape = dataset.shape()?;
            let mut limits = shape.iter().zip(dataset.maxshape()?.unwrap_or_default());
            if limits.any(|(len, limit)| matches!(limit, MaxExtent::Fixed(max) if *len > max)) {
                return Err(Corruption::at(0, format!("the shape {shape:?} of `{path}{name}` exceeds its maximum")));
            }
            arrays.push(stored_array(format!("{path}{name}"), &dataset, file_len)?);
        }
        let room = MAX_GROUPS - groups.len();
        groups.extend(group.iter_groups()?.take(room).map(|(name, inner)| (format!("{path}{name}/"), inner)));
    }
    Ok(arrays)
}

pub fn index(object: &Object, options: &ScanOptions) -> Result<Index, Corruption> {
    // The superblock may follow a user block, as in MATLAB's files.
    let mut starts = [0].into_iter().chain((9..63).map(|power| 1 << power));
    let base = starts.find(|at| object.bytes("a signature", *at, 8).is_ok_and(|found| found == MAGIC));
    if base.is_none() {
        object.expect_magic(MAGIC, "an HDF5 file")?;
    }
    let index = locate_samples(object, options)?;
    validate::check(object, base.unwrap_or(0)).map(|()| index)
}

fn locate_samples(object: &Object, options: &ScanOptions) -> Result<Index, Corruption> {
    let len = object.size();
    let file = File::from_source(Bytes(object.clone())).map_err(|error| {
        Corruption::new(format!("between its start and its end at offset {len} there is no whole HDF5 file: {error}"))
    })?;
    ArrayFile { arrays: list_arrays(file.root(), len)?, stored_bytes: len, metadata: Vec::new() }.index(options)
}

fn stored_array(path: String, dataset: &Dataset, file_len: u64) -> Result<StoredArray, Corruption> {
    let shape = dataset.shape()?;
    let about = Array {
        shape: shape.iter().skip(1).copied().collect(),
        element: element(&dataset.dtype()?),
        ..Array::default()
    };
    let mut array =
        StoredArray { path, shape, about, compression: None, layout: Layout::raw(0, 1), metadata: Vec::new() };
    array.layout = locate_rows(&mut array, dataset, file_len);
    Ok(array)
}

fn locate_rows(array: &mut StoredArray, dataset: &Dataset, len: u64) -> Result<Layout, Corruption> {
    let name = &array.path;
    let shape = if array.shape.is_empty() { vec![1] } else { array.shape.clone() };
    let width = dataset.element_size()?;
    let unreadable =
        |what: &str| Err(Corruption::at(0, format!("wlrun cannot find the bytes of `{name}`, which is {what}")));
    let layout = match dataset.layout()? {
        _ if shape.contains(&0) => Layout::raw(0, 1)?,
        _ if matches!(dataset.dtype()?, DType::VariableLengthString)
            || format!("{:?}", dataset.datatype()?).starts_with("VariableLength") =>
        {
            return unreadable("of variable-length elements");
        }
        Storage::Contiguous { address: Some(start), .. } => {
            let size = Grid::new(shape.clone(), shape.clone(), width)?.chunk_bytes();
            Corruption::unless_inside(&format!("`{name}`"), start, size, len)?;
            let records = Records::regular(len, shape[0], start, size / shape[0], size / shape[0]);
            let detail = Detail { array: Some((array.about.shape.clone(), width)), ..Detail::default() };
            array.metadata.push(MetadataRange { object: 0, offset: 0, len: len.min(HEADER_READ) });
            records.with(detail).into()
        }
        Storage::Chunked { chunk_shape, .. } => {
            let grid = chunked(dataset, Grid::new(shape, chunk_shape, width)?, len)?;
            array.about.chunk_shape = Some(grid.chunk[1..].into());
            array.compression = grid.codecs.iter().find_map(Codec::compression);
            grid.into()
        }
        Storage::Contiguous { .. } => return unreadable("declared but never written"),
        other => return unreadable(&other.to_string()),
    };
    Ok(layout)
}

fn chunked(dataset: &Dataset, mut grid: Grid, file_len: u64) -> Result<Grid, Corruption> {
    grid.codecs = dataset.filter_pipeline().iter().rev().map(|filter| codec(filter, grid.width)).collect();
    let cells = Region::of(&grid.counts());
    let mut chunks = Vec::new();
    for chunk in dataset.chunks()? {
        let len = if grid.codecs.is_empty() { grid.chunk_bytes() } else { chunk.storage_size };
        Corruption::unless_inside("a chunk", chunk.address, len, file_len)?;
        let cell: Vec<u64> = chunk.offset.iter().zip(&grid.chunk).map(|(offset, len)| offset / len).collect();
        // A dataset that was shrunk may keep chunks beyond its end.
        if cell.iter().zip(&cells.shape).all(|(index, count)| index < count) {
            chunks.push((
                cells.position(&cell),
                Place { object: 0, offset: chunk.address, len, skipped_codecs: chunk.filter_mask },
            ));
        }
    }
    chunks.sort_unstable_by_key(|(number, _)| *number);
    grid.header = chunks.iter().map(|(_, place)| place.offset).min().unwrap_or(file_len).min(1 << 20);
    Ok(Grid { places: ChunkPlaces::Listed { chunks, indexes: Vec::new() }, ..grid })
}

fn codec(filter: &Filter, width: u64) -> Codec {
    match filter.id {
        1 => Codec::Zlib,
        2 => Codec::Shuffle(width as usize),
        3 => Codec::Fletcher32,
        32_000 => Codec::Lzf,
        // The seventh value names the compressor inside: LZ4, LZ4HC, zlib or zstd.
        32_001 if matches!(filter.client_data.get(6), Some(1 | 2 | 4 | 5)) => Codec::Blosc,
        32_001 => Codec::Unsupported("Blosc with blosclz or snappy".into()),
        32_015 => Codec::Zstd,
        _ => Codec::Unsupported(format!(
            "the HDF5 filter {}",
            filter.to_string().split(['(', ' ']).next().unwrap_or_default()
        )),
    }
}

fn element(dtype: &DType) -> Option<Element> {
    Some(match dtype {
        DType::I8 => Element::Int8,
        DType::I16 => Element::Int16,
        DType::I32 => Element::Int32,
        DType::I64 => Element::Int64,
        DType::U8 => Element::Uint8,
        DType::U16 => Element::Uint16,
        DType::U32 => Element::Uint32,
        DType::U64 => Element::Uint64,
        DType::F32 => Element::Float32,
        DType::F64 => Element::Float64,
        _ => return None,
    })
}
