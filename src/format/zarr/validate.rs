//! Checks the parts of an array's metadata that wlrun has no use for, but that zarr-python insists on.

use serde_json::Value;

use crate::format::Corruption;

const REQUIRED_V2: [&str; 7] = ["zarr_format", "shape", "chunks", "dtype", "fill_value", "order", "compressor"];
const REQUIRED_V3: [&str; 8] =
    ["zarr_format", "node_type", "shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs"];
const OPTIONAL_V3: [&str; 3] = ["attributes", "storage_transformers", "dimension_names"];

/// An error describes the fault, in words that follow the name of the metadata file.
type Checked = Result<(), Corruption>;

fn require(json: &Value, keys: &[&str]) -> Checked {
    keys.iter().find(|key| json.get(key).is_none()).map_or(Ok(()), |key| Err(Corruption::new(format!("lacks `{key}`"))))
}

/// If `key` is there, it must have one of the values.
fn expect<T: Into<Value> + Copy>(json: &Value, key: &str, values: &[T]) -> Checked {
    match json.get(key) {
        Some(found) if !values.iter().any(|value| (*value).into() == *found) => {
            Err(Corruption::new(format!("has {found} as `{key}`")))
        }
        _ => Ok(()),
    }
}

/// Zarr lets extensions add names, so an unknown name is no sign of damage.
fn as_extension(fault: Corruption) -> Corruption {
    Corruption::unsupported(format!("{}, which wlrun does not know there", fault.reason))
}

fn allow_only(json: &Value, keys: &[&str]) -> Checked {
    let mut entries = json.as_object().into_iter().flatten();
    let unknown = entries.find(|(key, value)| !keys.contains(&key.as_str()) && value["must_understand"] != false);
    unknown.map_or(Ok(()), |(key, _)| Err(Corruption::unsupported(format!("has the unknown key `{key}`"))))
}

/// `settings` is the codec's object in version 2, and its configuration in version 3.
fn check_settings(codec: &str, settings: &Value) -> Checked {
    let keys: &[&str] = match codec.trim_start_matches("numcodecs.") {
        "bytes" => &["endian"],
        "zstd" => &["level", "checksum"],
        "gzip" | "zlib" => &["level"],
        "lz4" => &["acceleration"],
        "shuffle" => &["elementsize"],
        "transpose" => &["order"],
        "blosc" => &["cname", "clevel", "shuffle", "blocksize", "typesize"],
        "sharding_indexed" => &["chunk_shape", "codecs", "index_codecs", "index_location"],
        _ => return Ok(()),
    };
    allow_only(settings, &[keys, &["id"]].concat())?;
    expect(settings, "endian", &["little", "big"])?;
    expect(settings, "index_location", &["start", "end"])
}

fn check_codecs(codecs: &Value) -> Checked {
    for codec in codecs.as_array().into_iter().flatten().filter(|codec| codec.is_object()) {
        require(codec, &["name"])?;
        allow_only(codec, &["name", "configuration", "must_understand"])?;
        let settings = &codec["configuration"];
        check_settings(codec["name"].as_str().unwrap_or_default(), settings)?;
        check_codecs(&settings["codecs"])?;
        check_codecs(&settings["index_codecs"])?;
        for step in settings["index_codecs"].as_array().into_iter().flatten() {
            expect(step, "name", &["bytes", "crc32c"]).map_err(as_extension)?;
        }
    }
    Ok(())
}

pub fn version_2(json: &Value) -> Checked {
    require(json, &REQUIRED_V2)?;
    expect(json, "zarr_format", &[2])?;
    expect(json, "order", &["C", "F"])?;
    expect(json, "dimension_separator", &[Some("."), Some("/"), None])?;
    for codec in json["filters"].as_array().into_iter().flatten().chain([&json["compressor"]]) {
        if !codec.is_null() {
            require(codec, &["id"])?;
            check_settings(codec["id"].as_str().unwrap_or_default(), codec)?;
        }
    }
    Ok(())
}

pub fn version_3(json: &Value) -> Checked {
    require(json, &REQUIRED_V3)?;
    allow_only(json, &[&REQUIRED_V3[..], &OPTIONAL_V3].concat())?;
    expect(json, "zarr_format", &[3])?;
    expect(json, "node_type", &["array"])?;
    if let Some(transformer) = json["storage_transformers"].get(0) {
        let reason = format!("has the storage transformer {}, which wlrun does not know", transformer["name"]);
        return Err(Corruption::unsupported(reason));
    }
    require(&json["chunk_grid"], &["name"])?;
    if json["chunk_grid"]["name"] != "regular" {
        let reason = format!("has a {} grid of chunks, and wlrun reads only regular grids", json["chunk_grid"]["name"]);
        return Err(Corruption::unsupported(reason));
    }
    let keys = &json["chunk_key_encoding"];
    if keys.is_object() {
        require(keys, &["name"])?;
        expect(keys, "name", &["default", "v2"]).map_err(as_extension)?;
        allow_only(keys, &["name", "configuration"])?;
        allow_only(&keys["configuration"], &["separator"])?;
        expect(&keys["configuration"], "separator", &[".", "/"])?;
    }
    check_codecs(&json["codecs"])
}
