//! Finds corruption in a footer and in page headers that the library accepts and PyArrow rejects.

use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{Compression, LogicalType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::Type;

use super::structs::{self, PageHeader};
use super::thrift::Thrift;
use crate::format::{Corruption, guarded};

const DAMAGED_HEADER: &str = "a page's header is damaged";

/// Describes a fault, in words that follow "its footer". `metadata` is the library's parse of `footer`.
pub fn fault_in_footer(footer: &[u8], metadata: &ParquetMetaData) -> Option<&'static str> {
    if !structs::is_footer(footer) {
        return Some("lacks a field, or has one of the wrong type");
    }
    if has_unknown_group(metadata.file_metadata().schema()) {
        return Some("has a nested column of an unknown type");
    }
    let file = metadata.file_metadata();
    // The library also fails for types that it does not support and for binary metadata, which are not corruption.
    let arrow_schema = guarded(|| Ok(parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())?));
    if arrow_schema
        .is_err_and(|Corruption { reason, .. }| reason.contains(ARROW_SCHEMA_META_KEY) && !reason.contains("Utf8Error"))
    {
        return Some("has an Arrow schema that cannot be decoded");
    }
    for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
        for column in group.columns() {
            let schema = column.column_descr();
            let is_flat = schema.max_rep_level() == 0;
            if column.num_values() < group.num_rows() || (is_flat && column.num_values() != group.num_rows()) {
                return Some("gives a column another number of values than its rows need");
            }
            if column.data_page_offset() < column.dictionary_page_offset().unwrap_or(0) {
                return Some("places a column's data before its dictionary");
            }
            let histograms = [
                (column.repetition_level_histogram(), schema.max_rep_level()),
                (column.definition_level_histogram(), schema.max_def_level()),
            ];
            let misfits = |len: usize, max: i16| len != 0 && len != max as usize + 1;
            if histograms.iter().any(|(levels, max)| levels.is_some_and(|levels| misfits(levels.len(), *max))) {
                return Some("has statistics of levels that do not fit the schema");
            }
        }
    }
    None
}

fn has_unknown_group(field: &Type) -> bool {
    let is_unknown = matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::_Unknown { .. }));
    field.is_group() && (is_unknown || field.get_fields().iter().any(|child| has_unknown_group(child)))
}

/// Walks the headers of the pages in `bytes`, and gives how many values they hold. It stops at the column's last value.
pub fn count_values(mut bytes: &[u8], column: &ColumnChunkMetaData) -> Result<u64, &'static str> {
    let mut values = 0u64;
    while !bytes.is_empty() && values < column.num_values() as u64 {
        let Some(header) = structs::page_header(&mut bytes) else {
            let is_encrypted = values == 0 && is_encrypted(bytes);
            return Err(if is_encrypted {
                "the pages are encrypted, which wlrun's decoder lacks"
            } else {
                DAMAGED_HEADER
            });
        };
        let body = bytes.split_off(..header.stored_len).ok_or("a page reaches beyond its column")?;
        if !has_stated_length(&header, body, column.compression()) {
            return Err("a page does not have the length that its header gives");
        }
        values = values.saturating_add(header.values);
    }
    Ok(values)
}

/// Whether `bytes` consist of encrypted modules. Each module is its length, a nonce of 12 bytes, and more.
fn is_encrypted(mut bytes: &[u8]) -> bool {
    while let Some((len, rest)) = bytes.split_first_chunk() {
        let len = u32::from_le_bytes(*len) as usize;
        match rest.get(len..) {
            Some([]) => return len > 12,
            Some(later) if len > 12 => bytes = later,
            _ => break,
        }
    }
    false
}

/// Snappy and zstd state what they decompress to. For the other codecs, the library makes this check.
fn has_stated_length(header: &PageHeader, body: &[u8], compression: Compression) -> bool {
    let (Some(values), Some(wanted)) =
        (body.get(header.levels_len..), header.uncompressed_len.checked_sub(header.levels_len))
    else {
        return false;
    };
    let stated = match compression {
        // A page of version 2 may be stored as it is.
        _ if values.len() == wanted => None,
        Compression::SNAPPY => Thrift(values).unsigned(),
        Compression::ZSTD(_) if zstd::zstd_safe::find_frame_compressed_size(values) == Ok(values.len()) => {
            zstd::zstd_safe::get_frame_content_size(values).ok().flatten()
        }
        _ => None,
    };
    stated.is_none_or(|len| len == wanted as u64)
}
