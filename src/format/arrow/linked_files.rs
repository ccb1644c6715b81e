//! Finds the columns in which Hugging Face `datasets` keeps only the paths of images, sounds or other files.

use arrow_schema::DataType;

use super::nodes::Node;
use super::schema::{ColumnType, Kind, Schema};
use crate::format::source::little;
use crate::format::table::linked_files::{BYTES_FIELD, PATH_FIELD, refusal};
use crate::format::{Corruption, Object};

const MAX_PATH_BYTES: u64 = 4096;

/// Fails if a batch has such a column.
/// `object` is given if the batch's buffers can be read as they are.
pub fn check_has_none(schema: &Schema, columns: &[Node], object: Option<&Object>) -> Result<(), Corruption> {
    if !schema.is_from_hugging_face {
        return Ok(());
    }
    for ((name, column), node) in schema.names.iter().zip(&schema.columns).zip(columns) {
        let Some(paths) = paths_without_bytes(column, node, object) else { continue };
        return Err(refusal(name, object.and_then(|object| first_path(object, paths))));
    }
    Ok(())
}

/// The array of paths in a column, if any value has no bytes of its own.
fn paths_without_bytes<'a>(column: &ColumnType, node: &'a Node, object: Option<&Object>) -> Option<&'a Node> {
    if let DataType::Struct(fields) = &column.data_type
        && let (2, Some((bytes, _)), Some((path, _))) =
            (fields.len(), fields.find(BYTES_FIELD), fields.find(PATH_FIELD))
    {
        let paths = node.children.get(path).filter(|_| matches!(column.children[path].kind, Kind::Binary(_)))?;
        let bytes = node.children.get(bytes).filter(|bytes| bytes.nulls > 0 && paths.nulls < paths.len)?;
        let lacks_bytes = bytes.nulls > node.nulls || has_null_in_valid_slot(object?, node, bytes)?;
        return lacks_bytes.then_some(paths);
    }
    column.children.iter().zip(&node.children).find_map(|(column, node)| paths_without_bytes(column, node, object))
}

/// Whether `child` is null where `parent` is not. Both have nulls. Below a null parent, a child may be null or valid.
fn has_null_in_valid_slot(object: &Object, parent: &Node, child: &Node) -> Option<bool> {
    let bitmap =
        |Node { validity, .. }: &Node| object.bytes("a bitmap", validity.start, validity.end - validity.start).ok();
    let pairs = bitmap(parent)?.into_iter().zip(bitmap(child)?);
    let slots = pairs.flat_map(|(parent, child)| (0..8).map(move |bit| (parent & !child) >> bit & 1 == 1));
    Some(slots.take(parent.len as usize).any(|is_null| is_null))
}

/// The first path in an uncompressed array with offsets of 32 bits, which is how `datasets` writes it.
fn first_path(object: &Object, paths: &Node) -> Option<String> {
    let [offsets, text] = &paths.buffers[..] else { return None };
    let offsets = object.bytes("an offset", offsets.start, 8).ok()?;
    let offset = |at: usize| Some(little(offsets.get(at..at + 4)?));
    let start = offset(0)?;
    let len = offset(4)?.checked_sub(start).filter(|len| (1..=MAX_PATH_BYTES).contains(len))?;
    let path = object.bytes("a path", text.start + start, len).ok().filter(|_| text.start + start + len <= text.end)?;
    Some(String::from_utf8_lossy(&path).replace(char::is_control, " "))
}
