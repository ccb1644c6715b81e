//! Reads as much of an Avro container file as Iceberg's manifests need: the integers and strings in its records.

use std::collections::HashMap;
use std::io::Read;

use flate2::read::DeflateDecoder;
use serde_json::{Map, Value};

use super::table::MAX_METADATA_BYTES;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_LEN: u64 = 16;
const MAX_DEPTH: usize = 32;
/// Values such as nulls take no bytes, so only this limit bounds the work that a damaged file can ask for.
const MAX_VALUES_PER_BYTE: u64 = 64;

/// Why a file's records cannot be read.
pub enum Refusal {
    Damaged(String),
    /// wlrun lacks the codec of this name.
    Codec(String),
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(reason: T) -> Self {
        Self::Damaged(reason.into())
    }
}

/// Returns the file's records. A record, at any depth, has only the fields that `wanted` names.
pub fn records(file: &[u8], wanted: &[&str]) -> Result<Vec<Value>, Refusal> {
    let mut input = Input(file.strip_prefix(MAGIC).ok_or("it does not start as an Avro file does")?);
    let mut header = HashMap::new();
    while let count @ 1.. = input.block_count()? {
        for _ in 0..count {
            header.insert(input.bytes()?, input.bytes()?);
        }
    }
    let sync = input.take(SYNC_LEN)?;
    let schema = header.get(&b"avro.schema"[..]).ok_or("it has no schema")?;
    let schema: Value = serde_json::from_slice(schema).map_err(|error| format!("its schema is damaged: {error}"))?;
    let codec = String::from_utf8_lossy(header.get(&b"avro.codec"[..]).copied().unwrap_or(b"null"));
    let mut decoder = Decoder { wanted, named_types: HashMap::new(), values_left: 0 };
    decoder.collect_names(&schema);
    let mut records = Vec::new();
    while !input.0.is_empty() {
        let count = input.length()?;
        let block = decompress(&codec, input.bytes()?)?;
        decoder.values_left = block.len() as u64 * MAX_VALUES_PER_BYTE;
        let mut block = Input(&block);
        if count > block.0.len() as u64 {
            return Err("a block claims more records than it can hold".into());
        }
        for _ in 0..count {
            records.push(decoder.value(&schema, &mut block, 0)?);
        }
        if !block.0.is_empty() || input.take(SYNC_LEN)? != sync {
            return Err("a block is damaged".into());
        }
    }
    Ok(records)
}

fn decompress(codec: &str, block: &[u8]) -> Result<Vec<u8>, Refusal> {
    let failed = |error| format!("a block does not decompress: {error}");
    let reader: Box<dyn Read> = match codec {
        "null" => Box::new(block),
        "deflate" => Box::new(DeflateDecoder::new(block)),
        "zstandard" => Box::new(zstd::Decoder::new(block).map_err(failed)?),
        _ => return Err(Refusal::Codec(codec.into())),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_METADATA_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

/// The bytes that are still to be read.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: u64) -> Result<&'a [u8], String> {
        self.0.split_off(..len as usize).ok_or_else(|| "it ends too soon".into())
    }

    /// An integer is a varint in zigzag encoding.
    fn integer(&mut self) -> Result<i64, String> {
        let mut bits = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
            }
        }
        Err("an integer is too long".into())
    }

    fn length(&mut self) -> Result<u64, String> {
        u64::try_from(self.integer()?).map_err(|_| "a length is negative".into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], String> {
        let len = self.length()?;
        self.take(len)
    }

    /// The number of items in the next block of an array or a map. The block's length follows a negative count.
    fn block_count(&mut self) -> Result<u64, String> {
        let count = self.integer()?;
        if count < 0 {
            self.length()?;
        }
        Ok(count.unsigned_abs())
    }
}

struct Decoder<'a> {
    wanted: &'a [&'a str],
    /// The types that a schema defines once and may then refer to, by their names without a namespace.
    named_types: HashMap<&'a str, &'a Value>,
    values_left: u64,
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl<'a> Decoder<'a> {
    fn collect_names(&mut self, schema: &'a Value) {
        if let (Some(name), Some("record" | "fixed" | "enum")) = (schema["name"].as_str(), schema["type"].as_str()) {
            self.named_types.insert(short_name(name), schema);
        }
        let members = schema.as_object().into_iter().flat_map(Map::values);
        for inner in members.chain(schema.as_array().into_iter().flatten()) {
            self.collect_names(inner);
        }
    }

    /// Decodes one value. A value that is not an integer, a string or a record is skipped, and gives null.
    fn value(&mut self, schema: &'a Value, input: &mut Input, depth: usize) -> Result<Value, String> {
        self.values_left = self.values_left.checked_sub(1).ok_or("a block claims more values than it can hold")?;
        if depth > MAX_DEPTH {
            return Err("its schema is nested too deeply".into());
        }
        if let Some(branches) = schema.as_array() {
            let branch = branches.get(input.length()? as usize).ok_or("a union has no such branch")?;
            return self.value(branch, input, depth + 1);
        }
        let Some(kind) = schema.as_str().or(schema["type"].as_str()) else {
            return self.value(schema.get("type").ok_or("its schema is damaged")?, input, depth + 1);
        };
        let skipped_len = match kind {
            "int" | "long" | "enum" => return Ok(input.integer()?.into()),
            "string" => return Ok(String::from_utf8_lossy(input.bytes()?).into()),
            "record" => return self.record(schema, input, depth),
            "null" => 0,
            "boolean" => 1,
            "float" => 4,
            "double" => 8,
            "bytes" => input.length()?,
            "fixed" => schema["size"].as_u64().ok_or("its schema is damaged")?,
            "array" | "map" => {
                while let count @ 1.. = input.block_count()? {
                    for _ in 0..count {
                        if kind == "map" {
                            input.bytes()?;
                        }
                        self.value(&schema[if kind == "map" { "values" } else { "items" }], input, depth + 1)?;
                    }
                }
                0
            }
            name => {
                let named = self.named_types.get(short_name(name)).ok_or_else(|| format!("`{name}` is no type"))?;
                return self.value(named, input, depth + 1);
            }
        };
        input.take(skipped_len).map(|_| Value::Null)
    }

    fn record(&mut self, schema: &'a Value, input: &mut Input, depth: usize) -> Result<Value, String> {
        let mut record = Map::new();
        for field in schema["fields"].as_array().ok_or("its schema is damaged")? {
            let value = self.value(&field["type"], input, depth + 1)?;
            if let Some(name) = field["name"].as_str().filter(|name| self.wanted.contains(name)) {
                record.insert(name.into(), value);
            }
        }
        Ok(record.into())
    }
}
