//! Finds the chunks of any Zarr array, of version 2 or 3.

use serde_json::Value;

use super::{ENTRY, METADATA, validate};
use crate::format::about::{About, Array};
use crate::format::codec::{Codec, crc32c};
use crate::format::interface::Index;
use crate::format::layout::{ChunkPlaces, Grid, Keys, Place, Region};
use crate::format::source::little;
use crate::format::{Corruption, Store, npy};
use crate::lang::spec::{Element, Word};

/// The width assumed for text and other elements without a fixed width. It is so large that all stored bytes count as
/// payload.
const UNKNOWN_WIDTH: u64 = 1 << 20;

/// What the metadata says.
struct Description {
    shape: Vec<u64>,
    /// The shape of what an object holds.
    stored: Vec<u64>,
    width: u64,
    element: Option<Element>,
    codecs: Vec<Codec>,
    prefix: &'static str,
    separator: char,
    sharding: Option<Sharding>,
}

struct Sharding {
    chunk: Vec<u64>,
    index_is_first: bool,
    has_checksum: bool,
}

/// Python writes `NaN` and `Infinity` among the attributes, though JSON has no such numbers.
fn parse_json(bytes: &[u8]) -> Result<Value, Box<dyn std::error::Error>> {
    Ok(serde_json::from_str(&str::from_utf8(bytes)?.replace("NaN", "0").replace("Infinity", "0"))?)
}

fn numbers(list: &Value) -> Option<Vec<u64>> {
    list.as_array()?.iter().map(Value::as_u64).collect()
}

/// `settings` is the codec's own object in version 2, and its configuration in version 3.
fn codec(name: &str, settings: &Value, width: u64, axes: usize) -> Option<Codec> {
    let order = || {
        let order: Vec<usize> = numbers(&settings["order"])?.into_iter().map(|axis| axis as usize).collect();
        (order.len() == axes && (0..axes).all(|axis| order.contains(&axis))).then_some(order)
    };
    Some(match name.trim_start_matches("numcodecs.") {
        "bytes" => return None,
        "zstd" => Codec::Zstd,
        "gzip" => Codec::Gzip,
        "zlib" => Codec::Zlib,
        "lz4" => Codec::SizedLz4,
        "crc32c" => Codec::Crc32c,
        "shuffle" => Codec::Shuffle(settings["elementsize"].as_u64().unwrap_or(width) as usize),
        "transpose" if let Some(order) = order() => Codec::Transpose(order),
        "blosc" => match settings["cname"].as_str().unwrap_or_default() {
            "lz4" | "lz4hc" | "zlib" | "zstd" => Codec::Blosc,
            inner => Codec::Unsupported(format!("Blosc with {inner}")),
        },
        other => Codec::Unsupported(format!("the Zarr codec {other}")),
    })
}

fn version_2(json: &Value) -> Option<Description> {
    let shape = numbers(&json["shape"])?;
    let (width, element) = json["dtype"].as_str().and_then(npy::parse_type).unwrap_or((0, None));
    let steps = json["filters"].as_array().into_iter().flatten().chain([&json["compressor"]]).rev();
    let mut codecs: Vec<Codec> =
        steps.filter_map(|step| codec(step["id"].as_str()?, step, width, shape.len())).collect();
    if json["order"] == "F" {
        codecs.push(Codec::Transpose((0..shape.len()).rev().collect()));
    }
    let separator = json["dimension_separator"].as_str().unwrap_or(".").parse().ok()?;
    Some(Description {
        stored: numbers(&json["chunks"])?,
        shape,
        width,
        element,
        codecs,
        prefix: "",
        separator,
        sharding: None,
    })
}

fn version_3(json: &Value) -> Option<Description> {
    let shape = numbers(&json["shape"])?;
    let data_type = json["data_type"].as_str().unwrap_or_default();
    let class = data_type.trim_end_matches(|char: char| char.is_ascii_digit());
    let bits = match (class, data_type[class.len()..].parse::<u64>()) {
        ("bool", Err(_)) => 8,
        ("int" | "uint" | "float" | "bfloat" | "complex", Ok(bits @ (8 | 16 | 32 | 64 | 128))) | ("r", Ok(bits)) => {
            bits
        }
        _ => 0,
    };
    let mut steps = json["codecs"].as_array()?;
    let mut sharding = None;
    if let [only] = &steps[..]
        && only["name"] == "sharding_indexed"
    {
        let settings = &only["configuration"];
        sharding = Some(Sharding {
            chunk: numbers(&settings["chunk_shape"])?,
            index_is_first: settings["index_location"] == "start",
            has_checksum: settings["index_codecs"].as_array()?.iter().any(|step| step["name"] == "crc32c"),
        });
        steps = settings["codecs"].as_array()?;
    }
    let named = steps
        .iter()
        .rev()
        .map(|step| (step["name"].as_str().or(step.as_str()).unwrap_or("without a name"), &step["configuration"]));
    let codecs = named.filter_map(|(name, settings)| codec(name, settings, bits / 8, shape.len())).collect();
    let keys = &json["chunk_key_encoding"];
    let stored = numbers(&json["chunk_grid"]["configuration"]["chunk_shape"])?;
    let (prefix, usual) = if keys["name"] == "v2" { ("", ".") } else { ("c", "/") };
    let separator = keys["configuration"]["separator"].as_str().unwrap_or(usual).parse().ok()?;
    Some(Description {
        shape,
        stored,
        width: bits / 8,
        element: Element::from_word(data_type),
        codecs,
        prefix,
        separator,
        sharding,
    })
}

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    let (metadata, object) = match store.beside(&format!("/{}", METADATA[0]))? {
        Some(object) => (METADATA[0], object),
        None => (
            METADATA[1],
            store
                .beside(&format!("/{}", METADATA[1]))?
                .ok_or_else(|| Corruption::new("it is no folder with a `zarr.json` or `.zarray`"))?,
        ),
    };
    let json = parse_json(&object.bytes("the metadata", 0, object.size())?).map_err(|error| {
        Corruption::new(format!("its {metadata}, which ends at offset {}, is not JSON: {error}", object.size()))
    })?;
    let found = if metadata == METADATA[0] { version_3(&json) } else { version_2(&json) };
    let mut found = found
        .ok_or_else(|| Corruption::new(format!("its {metadata} does not describe an array with a regular grid")))?;
    let checked = if metadata == METADATA[0] { validate::version_3(&json) } else { validate::version_2(&json) };
    checked.map_err(|fault| Corruption::new(format!("its {metadata} {fault}")))?;
    if metadata == METADATA[1]
        && let Some(attributes) = store.beside("/.zattrs")?
    {
        parse_json(&attributes.bytes("the attributes", 0, attributes.size())?)
            .map_err(|error| Corruption::new(format!("its .zattrs is not JSON: {error}")))?;
    }
    if found.shape.is_empty() || found.shape.contains(&0) {
        return Ok(Index::of_raw(0));
    }
    if found.width == 0 {
        found.width = UNKNOWN_WIDTH;
        found.codecs.push(Codec::Unsupported("elements of this type".into()));
    }
    let objects = Grid::new(found.shape.clone(), found.stored.clone(), found.width)?;
    let chunk = found.sharding.as_ref().map_or(&found.stored, |sharding| &sharding.chunk);
    let grid =
        Grid { codecs: found.codecs, header: object.size(), ..Grid::new(found.shape, chunk.clone(), found.width)? };
    let keys = Keys { metadata, prefix: found.prefix, separator: found.separator, counts: objects.counts() };

    let mut chunks = Vec::new();
    let mut indexes = Vec::new();
    for (name, len) in store.list().map_err(Corruption::new)? {
        let Some(object) = keys.object_named(&name) else { continue };
        let known = chunks.len();
        let whole = Place { object, len, ..Place::default() };
        let listed = match &found.sharding {
            Some(sharding) => store.beside(&format!("/{name}")).and_then(|shard| {
                let shard = shard.ok_or_else(|| Corruption::new("it is gone"))?;
                indexes.push(sharding.read(&shard, whole, &objects.region_of(object - 1), &grid, &mut chunks)?);
                Ok(())
            }),
            None => {
                chunks.push((object - 1, whole));
                Corruption::unless_inside("a chunk", 0, 1, len)
            }
        };
        let checked = listed.and_then(|()| {
            if !grid.codecs.is_empty() {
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
    chunks.sort_unstable_by_key(|(number, _)| *number);
    indexes.sort_unstable_by_key(|index| index.object);
    let array = Array {
        shape: grid.shape[1..].into(),
        element: found.element,
        chunk_shape: Some(grid.chunk[1..].into()),
        samples_per_shard: found.sharding.map(|_| found.stored[0]),
    };
    let about =
        About { array: Some(array), compression: grid.codecs.iter().find_map(Codec::compression), ..About::default() };
    Ok(Index {
        layout: Grid { places: ChunkPlaces::Listed { chunks, indexes }, keys: Some(keys), ..grid }.into(),
        about,
    })
}

impl Sharding {
    /// Lists the chunks of the shard at `whole`, which holds `region`. Returns the place of its index.
    fn read(
        &self,
        shard: &crate::format::Object,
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
            let (offset, len) = (little(&entry[..8]), little(&entry[8..16]));
            match Corruption::unless_inside("a chunk", offset, len, whole.len) {
                _ if (offset, len) == (u64::MAX, u64::MAX) => {}
                Ok(()) => chunks.push((all.position(cell), Place { offset, len, ..whole })),
                Err(corruption) => outcome = Err(corruption),
            }
        });
        outcome
    }
}
