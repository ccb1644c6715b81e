//! Finds the chunks of any Zarr array, of version 2 or 3.

use serde_json::Value;

use super::metadata::{self, Description, Sharding, parse_json};
use super::{ENTRY, METADATA, validate};
use crate::format::about::Array;
use crate::format::arrays::StoredArray;
use crate::format::codec::{Codec, crc32c};
use crate::format::layout::{ChunkPlaces, Grid, Keys, Layout, Place, Region};
use crate::format::source::little;
use crate::format::{Corruption, Object, Store};

/// The width assumed for text and other elements without a fixed width. It is so large that all stored bytes count as
/// payload.
const UNKNOWN_WIDTH: u64 = 1 << 20;

/// A folder that is one array.
pub struct ArrayFolder<'a> {
    /// The folder's path inside the file. It is empty or ends in `/`.
    pub path: &'a str,
    /// The name, length and content of the object that describes the array.
    pub metadata: &'static str,
    pub metadata_len: u64,
    pub json: Value,
    /// The name and the length of each object in the folder.
    pub objects: Vec<(&'a str, u64)>,
}

impl ArrayFolder<'_> {
    pub fn read(&self, store: &dyn Store) -> StoredArray {
        let mut array = StoredArray {
            path: self.path.trim_end_matches('/').into(),
            shape: Vec::new(),
            about: Array::default(),
            compression: None,
            layout: Layout::raw(0, 1),
            metadata: Vec::new(),
            dimension: None,
        };
        let grid = self.describe(store).and_then(|found| {
            array.shape.clone_from(&found.shape);
            array.about.shape = found.shape.iter().skip(1).copied().collect();
            array.about.element = found.data_type.as_ref().ok().and_then(|data_type| data_type.element);
            array.about.samples_per_shard = found.sharding.as_ref().and(found.stored.first().copied());
            array.compression = found.codecs.iter().find_map(Codec::compression);
            if found.shape.contains(&0) { Ok(None) } else { self.locate_chunks(found, store).map(Some) }
        });
        match grid {
            Ok(Some(grid)) => {
                array.about.chunk_shape = Some(grid.chunk[1..].into());
                array.layout = Ok(grid.into());
            }
            Ok(None) => {}
            Err(corruption) => array.layout = Err(corruption),
        }
        array
    }

    fn open(&self, store: &dyn Store, name: &str) -> Result<Object, Corruption> {
        store.beside(&format!("/{}{name}", self.path))?.ok_or_else(|| Corruption::new("it is gone"))
    }

    fn describe(&self, store: &dyn Store) -> Result<Description, Corruption> {
        let Self { metadata, json, .. } = self;
        let is_version_3 = *metadata == METADATA[0];
        let checked = if is_version_3 { validate::version_3(json) } else { validate::version_2(json) };
        checked.map_err(|fault| fault.after(format_args!("its {metadata}")))?;
        if !is_version_3 && self.objects.iter().any(|(name, _)| *name == ".zattrs") {
            let attributes = self.open(store, ".zattrs")?;
            parse_json(&attributes.bytes("the attributes", 0, attributes.size())?)
                .map_err(|error| Corruption::new(format!("its .zattrs is not JSON: {error}")))?;
        }
        let found = if is_version_3 { metadata::version_3(json) } else { metadata::version_2(json) };
        found.ok_or_else(|| Corruption::new(format!("its {metadata} does not describe an array with a regular grid")))
    }

    fn locate_chunks(&self, mut found: Description, store: &dyn Store) -> Result<Grid, Corruption> {
        let is_scalar = found.shape.is_empty() && found.stored.is_empty();
        if is_scalar {
            found.shape.push(1);
            found.stored.push(1);
            found.sharding.iter_mut().for_each(|sharding| sharding.chunk.push(1));
            found.codecs.retain(|codec| !matches!(codec, Codec::Transpose(_)));
        }
        let (width, fill) = match &found.data_type {
            Ok(data_type) => (data_type.width, data_type.fill(&self.json["fill_value"])),
            Err(name) => {
                found.codecs.push(Codec::Unsupported(format!("elements of the Zarr type {name}")));
                (UNKNOWN_WIDTH, Some(Vec::new()))
            }
        };
        let objects = Grid::new(found.shape.clone(), found.stored.clone(), width)?;
        let chunk = found.sharding.as_ref().map_or(&found.stored, |sharding| &sharding.chunk);
        let mut grid =
            Grid { codecs: found.codecs, header: self.metadata_len, ..Grid::new(found.shape, chunk.clone(), width)? };
        let mut keys = Keys {
            metadata: self.metadata.into(),
            prefix: found.prefix.into(),
            separator: found.separator,
            counts: objects.counts(),
        };
        // The one chunk of a scalar is `c`, or `0` in version 2.
        if is_scalar && !keys.prefix.is_empty() {
            keys.counts.clear();
        }

        let mut chunks = Vec::new();
        let mut indexes = Vec::new();
        for &(name, len) in &self.objects {
            let Some(object) = keys.object_named(name) else { continue };
            let known = chunks.len();
            let whole = Place { object, len, ..Place::default() };
            let listed = match &found.sharding {
                Some(sharding) => self.open(store, name).and_then(|shard| {
                    indexes.push(sharding.read(&shard, whole, &objects.region_of(object - 1), &grid, &mut chunks)?);
                    Ok(())
                }),
                None => {
                    chunks.push((object - 1, whole));
                    Corruption::unless_inside("a chunk", 0, 1, len)
                }
            };
            let checked = listed.and_then(|()| {
                if !grid.codecs.iter().all(|codec| matches!(codec, Codec::BigEndian(_) | Codec::Transpose(_))) {
                    return Ok(());
                }
                chunks[known..].iter().try_for_each(|(_, place)| {
                    Corruption::unless_inside("a chunk", place.offset, grid.chunk_bytes(), place.offset + place.len)
                })
            });
            checked.map_err(|corruption| Corruption {
                reason: format!("as for {name}, {}", corruption.reason),
                ..corruption
            })?;
        }
        if chunks.is_empty()
            && let Some(name) = self.objects.iter().map(|object| object.0).find(|name| is_chunk_name(name, &keys))
        {
            return Err(Corruption::new(format!(
                "it has chunks such as {name}, but its {} separates their coordinates with `{}`",
                self.metadata, keys.separator
            )));
        }
        chunks.sort_unstable_by_key(|(number, _)| *number);
        indexes.sort_unstable_by_key(|index| index.object);
        match fill {
            Some(fill) => grid.fill = fill,
            None if chunks.len() as u64 == grid.chunk_count() => {}
            None => grid.codecs.push(Codec::Unsupported(format!("the fill value {}", self.json["fill_value"]))),
        }
        Ok(Grid { places: ChunkPlaces::Listed { chunks, indexes }, keys: Some(keys), ..grid })
    }
}

/// Whether an object would be a chunk if the metadata gave the other separator. Early writers nested their chunks in
/// folders without saying so, and such an array would seem to be empty.
fn is_chunk_name(name: &str, keys: &Keys) -> bool {
    let separator = if keys.separator == '.' { '/' } else { '.' };
    keys.object_named(name).is_none() && Keys { separator, ..keys.clone() }.object_named(name).is_some()
}

impl Sharding {
    /// Lists the chunks of the shard at `whole`, which holds `region`. Returns the place of its index.
    fn read(
        &self,
        shard: &Object,
        whole: Place,
        region: &Region,
        grid: &Grid,
        chunks: &mut Vec<(u64, Place)>,
    ) -> Result<Place, Corruption> {
        if !region.shape.iter().zip(&self.chunk).all(|(shard, chunk)| shard.is_multiple_of(*chunk)) {
            return Err(Corruption::new("its chunks do not divide it"));
        }
        let in_chunks = |lens: &[u64]| lens.iter().zip(&self.chunk).map(|(len, chunk)| len / chunk).collect();
        let cells = Region { origin: in_chunks(&region.origin), shape: in_chunks(&region.shape) };
        let all = Region::of(&grid.counts());
        let len = cells.elements().saturating_mul(ENTRY).saturating_add(4 * u64::from(self.has_checksum));
        let offset = if self.index_is_first { 0 } else { whole.len.saturating_sub(len) };
        let index = shard.bytes("the shard's index", offset, len)?;
        let (entries, checksum) = index.split_at((cells.elements() * ENTRY) as usize);
        if self.has_checksum && little(checksum) != u64::from(crc32c(entries)) {
            return Err(Corruption::at(offset, "the checksum of the shard's index is wrong"));
        }
        let mut outcome = Ok(Place { offset, len, ..whole });
        cells.intersect(&all).each_point(cells.shape.len(), |cell| {
            let entry = &entries[(cells.position(cell) * ENTRY) as usize..];
            let number = |bytes| if self.index_is_big_endian { little(bytes).swap_bytes() } else { little(bytes) };
            let offset = number(&entry[..8]);
            let len = number(&entry[8..16]);
            match Corruption::unless_inside("a chunk", offset, len, whole.len) {
                _ if (offset, len) == (u64::MAX, u64::MAX) => {}
                Ok(()) => chunks.push((all.position(cell), Place { offset, len, ..whole })),
                Err(corruption) => outcome = Err(corruption),
            }
        });
        outcome
    }
}
