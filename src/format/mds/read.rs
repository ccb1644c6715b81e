//! Reads the offsets and the config of an existing shard, and decodes its samples.

use super::config::{Config, FORMAT, VERSION};
use super::{NUMBER, OFFSETS};
use crate::format::about::{About, Column};
use crate::format::interface::{Index, SeeValue};
use crate::format::layout::{Layout, Listing, Records};
use crate::format::packing::Packing;
use crate::format::source::{MAX_HEADER, Store, Walk, little};
use crate::format::{Corruption, Decoded};
use crate::lang::spec::Element;

/// The columns' mean sizes come from this many samples.
const MAX_MEASURED_SAMPLES: u64 = 16;

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    let object = store.main()?;
    // A count of samples can look like any codec's magic number, so the name decides.
    let (_, packing) = Packing::split_name(&store.name().to_ascii_lowercase());
    let mut walk = Walk::new(&object, packing, 4096);
    let offsets = read_offsets(&mut walk)?;
    let config = read_config(&mut walk, offsets[0])?;
    let head_len = config.head_len();
    let mut listing = Listing::default();
    for (row, [start, end]) in (0..).zip(offsets.array_windows()) {
        let len = end.checked_sub(*start).filter(|len| *len >= head_len.max(1));
        let len = len.ok_or_else(|| {
            Corruption::at(OFFSETS.position(row), format!("the offsets {start} and {end} leave no room for a sample"))
        })?;
        listing.push(*start, *end, len - head_len);
    }
    let columns = describe_columns(&mut walk, &config, &offsets)?;
    let end = offsets[offsets.len() - 1];
    walk.skip("the rest of the samples", end - walk.at)?;
    let len = walk.finish()?;
    let about = About { columns, compression: packing.map(|packing| packing.name().into()), ..About::default() };
    Ok(Index { layout: Layout::maybe_packed(config.describe(listing.finish(len)), packing, object.size()), about })
}

/// The offset of each sample, and the offset of the last sample's end.
fn read_offsets(walk: &mut Walk) -> Result<Vec<u64>, Corruption> {
    let count = little(&walk.take("the count of samples", NUMBER)?);
    let len = (count + 1) * NUMBER;
    if len > MAX_HEADER {
        return Err(Corruption::at(0, format!("it claims {count} samples, so it does not start as a shard does")));
    }
    Ok(walk.take("the table of offsets", len)?.chunks(NUMBER as usize).map(little).collect())
}

/// Reads the JSON between the table of offsets and the first sample.
fn read_config(walk: &mut Walk, first_offset: u64) -> Result<Config, Corruption> {
    let start = walk.at;
    let len = first_offset.checked_sub(start).filter(|len| *len <= MAX_HEADER);
    let len = len.ok_or_else(|| Corruption::at(NUMBER, format!("no first sample can lie at offset {first_offset}")))?;
    let config: Config = serde_json::from_slice(&walk.take("the config", len)?)
        .map_err(|error| Corruption::at(start, format!("there is no valid config ({error})")))?;
    if config.format != FORMAT || config.version != VERSION {
        let reason =
            format!("its config says {:?} version {}, and wlrun reads version 2", config.format, config.version);
        return Err(Corruption::unsupported(reason).within(start));
    }
    let columns = config.column_names.len();
    if config.column_encodings.len() != columns || config.column_sizes.len() != columns {
        return Err(Corruption::at(start, "its config does not give an encoding and a size for each column"));
    }
    Ok(config)
}

/// Measures the columns of the first samples. The walk starts at the first sample.
fn describe_columns(walk: &mut Walk, config: &Config, offsets: &[u64]) -> Result<Vec<Column>, Corruption> {
    let column = |(name, kind): (&String, &String)| Column {
        name: name.clone(),
        kind: kind.clone(),
        element: Element::Uint8,
        length: 0.0,
        coverage: 1.0,
    };
    let mut columns: Vec<Column> = config.column_names.iter().zip(&config.column_encodings).map(column).collect();
    let measured = MAX_MEASURED_SAMPLES.min(offsets.len() as u64 - 1);
    for [start, end] in offsets.array_windows().take(measured as usize) {
        let head = walk.take("a sample", config.head_len())?;
        check_sizes(config, &head, end - start).map_err(|corruption| corruption.within(*start))?;
        for (column, size) in columns.iter_mut().zip(config.sizes(&head)) {
            column.length += size as f64 / measured as f64;
        }
        walk.skip("a sample", end - walk.at)?;
    }
    Ok(columns)
}

/// Fails unless the columns fill a sample of `len` bytes that starts with `head`.
fn check_sizes(config: &Config, head: &[u8], len: u64) -> Result<(), Corruption> {
    let needed = config.sizes(head).fold(head.len() as u64, u64::saturating_add);
    if needed != len {
        return Err(Corruption::new(format!("a sample has {len} bytes, but its columns take {needed}")));
    }
    Ok(())
}

/// Splits a sample into its columns, and checks the columns that hold text. Images and arrays stay bytes.
pub fn decode(
    record: &[u8],
    records: &Records,
    is_full: bool,
    decoded: &mut Decoded,
    see: SeeValue,
) -> Result<(), Corruption> {
    let config = Config::of(records);
    let (head, body) = record.split_at(config.head_len() as usize);
    check_sizes(config, head, record.len() as u64)?;
    let mut rest = body;
    for (position, size) in config.sizes(head).enumerate() {
        let value = rest.split_off(..size as usize).expect("the sizes add up");
        let encoding = config.column_encodings[position].as_str();
        let is_valid = match encoding {
            "str" => str::from_utf8(value).is_ok(),
            "json" => str::from_utf8(value).is_ok() && crate::format::jsonl::check_syntax(value).is_ok(),
            _ => true,
        };
        if !is_valid {
            let name = &config.column_names[position];
            return Err(Corruption::new(format!("the column {name:?} of a sample is not a valid `{encoding}`")));
        }
        if is_full {
            std::hint::black_box(value.to_vec());
            see(value);
        }
    }
    decoded.sample([body]);
    Ok(())
}
