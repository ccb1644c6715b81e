//! Describes one dataset, and says where its rows lie.

use super::datatype::{Datatype, Sequence};
use super::fields::UNDEFINED;
use super::file::{File, Route};
use super::global_heap::GlobalHeap;
use super::header::{
    DATASPACE, DATATYPE, EXTERNAL_FILES, FILL_VALUE, FILTERS, Header, LAYOUT, OLD_FILL_VALUE, SYMBOL_TABLE,
};
use super::messages::{self, Dataspace, Storage};
use super::shared::SharedMessages;
use super::{chunks, sequences};
use crate::format::about::Array;
use crate::format::arrays::StoredArray;
use crate::format::codec::Codec;
use crate::format::extent::Rows;
use crate::format::layout::{Detail, Grid, Layout, Lookups, Records};
use crate::format::{Cause, Corruption};

/// libhdf5 reads small parts of a contiguous dataset through a buffer of this size.
const SIEVE_LEN: u64 = 64 << 10;

/// Why a dataset's rows cannot be located.
pub enum Failure {
    /// The file is refused, because a damaged dataset must not leave another to be taken for the samples.
    Damaged(Corruption),
    /// The dataset is valid, and the file's other datasets can be read. The text is a clause after "which".
    Unreadable(String),
    /// The dataset has no bytes yet.
    Unwritten,
}

impl Failure {
    pub fn unreadable(clause: impl Into<String>) -> Self {
        Self::Unreadable(clause.into())
    }
}

impl From<Corruption> for Failure {
    fn from(corruption: Corruption) -> Self {
        Self::Damaged(corruption)
    }
}

/// Where the elements lie.
pub enum Stored {
    Contiguous { offset: u64, len: u64 },
    Chunked(Box<Grid>),
}

pub struct Dataset<'a> {
    file: &'a File<'a>,
    header: &'a Header,
    space: Dataspace,
    datatype: Datatype,
    storage: Storage,
    /// The codecs, in the order of decoding.
    codecs: Vec<Codec>,
    /// The element that stands wherever no chunk was written. If it is empty, that element is zero.
    fill: Vec<u8>,
    route: Route,
}

/// The error for a valid dataset or link whose bytes wlrun cannot locate.
pub fn unreadable(path: &str, clause: &str) -> Corruption {
    Corruption::unsupported(format!("wlrun cannot find the bytes of `{path}`, which {clause}"))
}

impl<'a> Dataset<'a> {
    /// `route` leads to the header and loads it.
    pub fn read(
        file: &'a File,
        shared: &mut SharedMessages,
        header: &'a Header,
        mut route: Route,
    ) -> Result<Self, Corruption> {
        let space = shared.parse(file, header, DATASPACE, &mut route, messages::dataspace)?;
        let datatype = shared.parse(file, header, DATATYPE, &mut route, Datatype::parse)?;
        let storage = shared.parse(file, header, LAYOUT, &mut route, messages::layout)?;
        let (Some(space), Some(datatype), Some(storage)) = (space, datatype, storage) else {
            return Err(header.misfit(file));
        };
        let old_fill = shared.parse(file, header, OLD_FILL_VALUE, &mut route, messages::old_fill_value)?;
        let fill =
            shared.parse(file, header, FILL_VALUE, &mut route, messages::fill_value)?.or(old_fill).unwrap_or_default();
        if header.has(SYMBOL_TABLE) || ![0, datatype.width].contains(&(fill.len() as u64)) {
            return Err(header.misfit(file));
        }
        let codecs = shared.parse(file, header, FILTERS, &mut route, |fields| {
            messages::filters(fields)?.iter().rev().map(|filter| filter.codec(!datatype.sequences.is_empty())).collect()
        })?;
        Ok(Self { file, header, space, datatype, storage, codecs: codecs.unwrap_or_default(), fill, route })
    }

    /// The bytes of a dataset whose values lie in other datasets or files, or 0. An axis that has no length yet may
    /// have any length.
    pub fn bytes_elsewhere(&self) -> u64 {
        if !matches!(self.storage, Storage::Virtual) && !self.header.has(EXTERNAL_FILES) {
            return 0;
        }
        let axes = self.space.shape.iter().zip(&self.space.max_shape);
        axes.fold(self.datatype.width, |bytes, (len, max)| bytes.saturating_mul(if *len == 0 { *max } else { *len }))
    }

    pub fn into_array(self, path: String, heap: &mut GlobalHeap) -> Result<StoredArray, Corruption> {
        let Dataspace { shape, max_shape } = &self.space;
        if shape.iter().zip(max_shape).any(|(len, max)| len > max) {
            let reason = format!("the shape {shape:?} of `{path}` exceeds its maximum");
            return Err(Corruption::at(self.file.base + self.header.address, reason));
        }
        let layout = match self.locate(heap) {
            Err(Failure::Damaged(corruption)) => return Err(corruption),
            // libhdf5 refuses such a type too, unless a checksum vouches for it.
            _ if self.datatype.has_mostly_unused_bits && !self.header.has_checksums => Err(Corruption::at(
                self.file.base + self.header.address,
                format!("the numbers in `{path}` leave over half of their bits unused, so their type seems damaged"),
            )),
            Ok(layout) => Ok(layout),
            Err(Failure::Unwritten) => {
                Err(Corruption::of(Cause::Unwritten, format!("`{path}` was declared but never written")))
            }
            Err(Failure::Unreadable(clause)) => Err(unreadable(&path, &clause)),
        };
        let row_shape = shape.iter().skip(1).copied().collect();
        let mut about = Array { shape: row_shape, element: self.datatype.element, ..Array::default() };
        let mut compression = None;
        // Filters do not apply to values of variable length.
        if let (Storage::Chunked(chunking), []) = (&self.storage, &self.datatype.sequences[..]) {
            about.chunk_shape = Some(chunking.shape[1..].into());
            compression = self.codecs.iter().find_map(Codec::compression);
        }
        Ok(StoredArray {
            path,
            shape: self.space.shape,
            about,
            compression,
            layout,
            metadata: self.route,
            dimension: None,
        })
    }

    fn locate(&self, heap: &mut GlobalHeap) -> Result<Layout, Failure> {
        let shape = if self.space.shape.is_empty() { &[1] } else { &self.space.shape[..] };

        // A virtual dataset may claim no rows, and get its shape from its sources when it is opened.
        if matches!(self.storage, Storage::Virtual) {
            return Err(Failure::unreadable("is a virtual dataset, so its values lie in other datasets"));
        }
        if self.header.has(EXTERNAL_FILES) {
            return Err(Failure::unreadable("uses external storage, so its values lie in other files"));
        }
        if shape.contains(&0) {
            return Ok(Layout::raw(0, 1)?);
        }
        let (stored, mut lookups) = self.find_elements(shape)?;
        if self.datatype.sequences.is_empty() {
            return Ok(self.rows_of(stored, shape).with_lookups(lookups));
        }
        let columns = sequences::locate(self.file, heap, shape, &self.datatype, &stored)?;
        let mut parts: Vec<Layout> = columns.into_iter().map(Layout::from).collect();
        let descriptors_len = self.datatype.sequences.len() as u64 * Sequence::descriptor_len(self.file.widths);
        if self.datatype.width > descriptors_len {
            // The elements have fields of fixed width too, so they are part of the samples.
            parts.insert(0, self.rows_of(stored, shape));
        } else {
            lookups.append(self.descriptors(&stored, shape[0]));
        }
        parts[0] = parts[0].clone().with_lookups(lookups);
        Ok(Layout::side_by_side(parts))
    }

    fn rows_of(&self, stored: Stored, shape: &[u64]) -> Layout {
        match stored {
            Stored::Chunked(grid) => (*grid).into(),
            Stored::Contiguous { offset, len } => {
                let records =
                    Records::regular(self.file.object.size(), shape[0], offset, len / shape[0], len / shape[0]);
                records
                    .with(Detail { array: Some((shape[1..].into(), self.datatype.width)), ..Detail::default() })
                    .into()
            }
        }
    }

    /// Returns where the elements lie, and the parts of any index that finds them.
    fn find_elements(&self, shape: &[u64]) -> Result<(Stored, Lookups), Failure> {
        let file = self.file;
        let len = shape.iter().fold(self.datatype.width, |len, axis| len.saturating_mul(*axis));
        let address = match self.storage {
            Storage::Contiguous { address: UNDEFINED, .. } => {
                return Err(Failure::Unwritten);
            }
            Storage::Contiguous { address, len: stated } if stated.is_none_or(|stated| stated == len) => address,
            Storage::Compact { offset, len: stated } if stated == len => {
                offset + self.header.find(LAYOUT).expect("the layout was parsed").address
            }
            Storage::Chunked(ref chunking)
                if (chunking.shape.len(), chunking.element_width) == (shape.len(), self.datatype.width) =>
            {
                let grid = Grid::new(shape.into(), chunking.shape.clone(), self.datatype.width);
                let too_large = || format!("is too large with the shape {shape:?} in chunks of {:?}", chunking.shape);
                let mut grid = Grid {
                    codecs: self.codecs.clone(),
                    fill: self.fill.clone(),
                    ..grid.map_err(|_| Failure::Unreadable(too_large()))?
                };
                let lookups = chunks::locate(file, &mut grid, chunking, &self.space.max_shape)?;
                return Ok((Stored::Chunked(Box::new(grid)), lookups));
            }
            _ => return Err(self.header.misfit(file).into()),
        };
        Ok((Stored::Contiguous { offset: file.offset_of("a dataset", address, len)?, len }, Lookups::default()))
    }

    /// A reader of variable-length values first reads their descriptors, so those belong to the index.
    fn descriptors(&self, stored: &Stored, rows: u64) -> Lookups {
        let mut lookups = Lookups::default();
        let range = |offset: u64, len: u64| self.file.range(offset - self.file.base, len);
        match stored {
            // Compact descriptors come with the header.
            Stored::Contiguous { .. } if matches!(self.storage, Storage::Compact { .. }) => {}
            Stored::Contiguous { offset, len } => {
                let row_len = len / rows;
                let step = (SIEVE_LEN / row_len).max(1);
                for first in (0..rows).step_by(step as usize) {
                    let rows = Rows::between(first, rows.min(first + step));
                    lookups.add(rows, &[range(offset + first * row_len, rows.count * row_len)]);
                }
            }
            Stored::Chunked(grid) => {
                for (number, place) in grid.listed_chunks() {
                    let first = grid.region_of(*number).origin[0];
                    lookups
                        .add(Rows::between(first, rows.min(first + grid.chunk[0])), &[range(place.offset, place.len)]);
                }
            }
        }
        lookups
    }
}
