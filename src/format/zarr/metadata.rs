//! Parses the metadata of an array, of version 2 or 3.

use serde_json::Value;

use super::types::{DataType, name_of};
use crate::format::codec::Codec;

/// What the metadata says.
pub struct Description {
    pub shape: Vec<u64>,
    /// The shape of what an object holds.
    pub stored: Vec<u64>,
    /// The type of the elements, or its name if the elements have no fixed size or the type is unknown.
    pub data_type: Result<DataType, String>,
    pub codecs: Vec<Codec>,
    pub prefix: &'static str,
    pub separator: char,
    pub sharding: Option<Sharding>,
}

pub struct Sharding {
    pub chunk: Vec<u64>,
    pub index_is_first: bool,
    pub index_is_big_endian: bool,
    pub has_checksum: bool,
}

/// Python writes `NaN` and `Infinity` without quotes, though JSON has no such numbers. They become texts here.
pub fn parse_json(bytes: &[u8]) -> Result<Value, Box<dyn std::error::Error>> {
    let mut rest = str::from_utf8(bytes)?;
    let mut json = String::with_capacity(rest.len());
    let mut is_quoted = false;
    let mut is_escaped = false;
    while let Some(char) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| !is_quoted && rest.starts_with(word));
        match word {
            Some(word) => json.extend(["\"", word, "\""]),
            None => json.push(char),
        }
        is_quoted ^= char == '"' && !is_escaped;
        is_escaped = char == '\\' && !is_escaped;
        rest = &rest[word.map_or(char.len_utf8(), str::len)..];
    }
    Ok(serde_json::from_str(&json)?)
}

fn numbers(list: &Value) -> Option<Vec<u64>> {
    list.as_array()?.iter().map(Value::as_u64).collect()
}

/// `settings` is the codec's own object in version 2, and its configuration in version 3.
fn codec(name: &str, settings: &Value, data_type: Option<DataType>, axes: usize) -> Option<Codec> {
    let order = || {
        let order: Vec<usize> = numbers(&settings["order"])?.into_iter().map(|axis| axis as usize).collect();
        (order.len() == axes && (0..axes).all(|axis| order.contains(&axis))).then_some(order)
    };
    Some(match name.trim_start_matches("numcodecs.") {
        "bytes" if settings["endian"] != "big" => return None,
        "bytes" => match data_type?.number_width() {
            Some(1) => return None,
            Some(width) => Codec::BigEndian(width),
            None => Codec::Unsupported("big-endian records".into()),
        },
        "zstd" => Codec::Zstd,
        "gzip" => Codec::Gzip,
        "zlib" => Codec::Zlib,
        "lz4" => Codec::SizedLz4,
        "crc32c" if settings["location"] == "start" => Codec::Unsupported("a CRC-32C at the start of a chunk".into()),
        "crc32c" => Codec::Crc32c,
        "fletcher32" => Codec::Fletcher32,
        // The default of numcodecs is four bytes, whatever the type is.
        "shuffle" => Codec::Shuffle(settings["elementsize"].as_u64().unwrap_or(4) as usize),
        "transpose" if let Some(order) = order() => Codec::Transpose(order),
        "blosc" => match settings["cname"].as_str().unwrap_or("lz4") {
            "lz4" | "lz4hc" | "zlib" | "zstd" => Codec::Blosc,
            inner => Codec::Unsupported(format!("Blosc with {inner}")),
        },
        "sharding_indexed" => Codec::Unsupported("Zarr shards that are nested or stand beside another codec".into()),
        other => Codec::Unsupported(format!("the Zarr codec {other}")),
    })
}

pub fn version_2(json: &Value) -> Option<Description> {
    let shape = numbers(&json["shape"])?;
    let data_type = DataType::of_version_2(&json["dtype"]);
    let steps = json["filters"].as_array().into_iter().flatten().chain([&json["compressor"]]).rev();
    let mut codecs: Vec<Codec> =
        steps.filter_map(|step| codec(step["id"].as_str()?, step, data_type, shape.len())).collect();
    if json["order"] == "F" && shape.len() > 1 {
        codecs.push(Codec::Transpose((0..shape.len()).rev().collect()));
    }
    Some(Description {
        stored: numbers(&json["chunks"])?,
        shape,
        data_type: data_type.ok_or_else(|| name_of(&json["dtype"])),
        codecs,
        prefix: "",
        separator: json["dimension_separator"].as_str().unwrap_or(".").parse().ok()?,
        sharding: None,
    })
}

pub fn version_3(json: &Value) -> Option<Description> {
    let shape = numbers(&json["shape"])?;
    let data_type = DataType::of_version_3(&json["data_type"]);
    let mut steps = json["codecs"].as_array()?;
    let mut sharding = None;
    if let [only] = &steps[..]
        && only["name"] == "sharding_indexed"
    {
        let settings = &only["configuration"];
        let index_codecs = settings["index_codecs"].as_array()?;
        sharding = Some(Sharding {
            chunk: numbers(&settings["chunk_shape"])?,
            index_is_first: settings["index_location"] == "start",
            index_is_big_endian: index_codecs.iter().any(|step| step["configuration"]["endian"] == "big"),
            has_checksum: index_codecs.iter().any(|step| name_of(step) == "crc32c"),
        });
        steps = settings["codecs"].as_array()?;
    }
    let codec = |step: &Value| codec(&name_of(step), &step["configuration"], data_type, shape.len());
    let codecs = steps.iter().rev().filter_map(codec).collect();
    let keys = &json["chunk_key_encoding"];
    let (prefix, usual) = if name_of(keys) == "v2" { ("", ".") } else { ("c", "/") };
    Some(Description {
        shape,
        stored: numbers(&json["chunk_grid"]["configuration"]["chunk_shape"])?,
        data_type: data_type.ok_or_else(|| name_of(&json["data_type"])),
        codecs,
        prefix,
        separator: keys["configuration"]["separator"].as_str().unwrap_or(usual).parse().ok()?,
        sharding,
    })
}
