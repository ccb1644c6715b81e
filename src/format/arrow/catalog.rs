//! Lists the record batches of a stream or a file, and turns their rows into byte ranges and arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions, make_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::decode::Decoder;
use super::dictionaries::{Dictionaries, Versions};
use super::linked_files;
use super::messages::Frames;
use super::nodes::{Header, Node};
use super::rows::RowIndex;
use super::schema::{ColumnType, Kind, Schema};
use crate::base::human;
use crate::format::about::{About, Column};
use crate::format::source::MAX_HEADER;
use crate::format::stored::shared;
use crate::format::table::{Batches, Ranges, ScanDetail, TableMetadata};
use crate::format::{Corruption, Object, Rows, guarded};
use crate::lang::spec::{Compression, Element, Format, Leaf, Word};

#[derive(Debug, Serialize, Deserialize)]
pub struct Catalog {
    schema: Schema,
    #[serde(with = "shared")]
    leaves: Arc<[Leaf]>,
    /// The batches that have rows.
    batches: Vec<Batch>,
    /// The values of each version of a dictionary. A fault in them matters only to a phase that decodes.
    #[serde(skip, default = "no_values")]
    dictionaries: Result<Vec<ArrayData>, Corruption>,
    has_huge_dictionary: bool,
    /// The number of bytes after the mark that ends the stream.
    trailing_bytes: u64,
}

fn no_values() -> Result<Vec<ArrayData>, Corruption> {
    Ok(Vec::new())
}

#[derive(Debug, Serialize, Deserialize)]
struct Batch {
    rows: u64,
    compression: Compression,
    /// The batch's message. It is widened to take in the schema, the dictionaries and the footer beside it.
    range: Range<u64>,
    /// The batch's header, without the body that follows it.
    header: Range<u64>,
    columns: Box<[Chunk]>,
    #[serde(with = "shared")]
    dictionary_versions: Versions,
    /// The id and the body of each dictionary in `range`.
    dictionary_bodies: Vec<(i64, Range<u64>)>,
    /// Whether each column's index lists the rows one by one.
    locates_rows: bool,
}

/// One column of one batch.
#[derive(Debug, Serialize, Deserialize)]
struct Chunk {
    node: Node,
    payload: u64,
    rows: Option<RowIndex>,
}

pub fn scan(object: &Object, detail: ScanDetail) -> Result<Catalog, Corruption> {
    let (mut frames, schema) = Frames::open(object, Schema::new)?;
    let mut dictionaries = Dictionaries::default();
    let mut batches = Vec::new();
    while let Some(frame) = frames.next_frame()? {
        let message = frame.message();
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            dictionaries.add(&frame, dictionary, &schema)?;
            continue;
        }
        let unexpected = || Corruption::at(frame.start, "a message is neither a record batch nor a dictionary");
        let batch = message.header_as_record_batch().ok_or_else(unexpected)?;
        let Header { rows, compression, columns } = Header::parse(&frame, batch, &schema.columns)?;
        if rows == 0 {
            continue;
        }
        let has_readable_offsets = compression == Compression::None && !schema.is_big_endian;
        linked_files::check_has_none(&schema, &columns, has_readable_offsets.then_some(object))?;
        let detail = if has_readable_offsets { detail } else { ScanDetail::Groups };
        let chunks = schema.columns.iter().zip(columns).map(|(column, node)| Chunk::read(object, column, node, detail));
        batches.push(Batch {
            rows,
            compression,
            range: frame.start..frame.body.end,
            header: frame.start..frame.body.start,
            columns: chunks.collect::<Result<_, _>>()?,
            dictionary_versions: dictionaries.current.clone(),
            dictionary_bodies: Vec::new(),
            locates_rows: detail == ScanDetail::Rows,
        });
    }
    share_out_the_rest(&mut batches, &dictionaries, frames.end);
    let has_huge_dictionary = dictionaries.are_too_large();
    let will_decode = detail == ScanDetail::Rows && !has_huge_dictionary && !schema.is_big_endian;
    Ok(Catalog {
        leaves: schema.names.iter().map(|name| [name.clone(), name.clone()]).collect(),
        batches,
        dictionaries: if will_decode { guarded(|| dictionaries.decode(object, &schema)) } else { Ok(Vec::new()) },
        has_huge_dictionary,
        trailing_bytes: object.size() - frames.end,
        schema,
    })
}

/// Gives the bytes before each batch to that batch, and the bytes up to `end` to the last batch. Reading all batches then
/// reads the whole file.
fn share_out_the_rest(batches: &mut [Batch], dictionaries: &Dictionaries, end: u64) {
    let mut by_offset: Vec<&mut Batch> = batches.iter_mut().collect();
    by_offset.sort_by_key(|batch| batch.range.start);
    let mut previous_end = 0;
    for batch in &mut by_offset {
        batch.range.start = previous_end;
        previous_end = batch.range.end;
    }
    let Some(last) = by_offset.last_mut() else { return };
    last.range.end = end;
    for message in &dictionaries.messages {
        let holder = by_offset.partition_point(|batch| batch.range.start <= message.body.start) - 1;
        by_offset[holder].dictionary_bodies.push((message.id, message.body.clone()));
    }
}

impl Chunk {
    fn read(object: &Object, column: &ColumnType, node: Node, detail: ScanDetail) -> Result<Self, Corruption> {
        if detail == ScanDetail::Groups {
            let mut payload = 0;
            node.for_each_buffer(&mut |buffer| payload += buffer.end - buffer.start);
            return Ok(Self { node, payload, rows: None });
        }
        let lists_rows = detail == ScanDetail::Rows;
        let index = RowIndex::read(object, column, &node, lists_rows)?;
        Ok(Self { node, payload: index.payload(index.all_rows()), rows: lists_rows.then_some(index) })
    }
}

impl TableMetadata for Catalog {
    fn group_rows(&self) -> Vec<u64> {
        self.batches.iter().map(|batch| batch.rows).collect()
    }

    fn leaves(&self) -> Arc<[Leaf]> {
        self.leaves.clone()
    }

    fn leaf_count(&self) -> usize {
        self.leaves.len()
    }

    /// The bytes of just these rows. A compressed column can only be read whole.
    fn ranges(&self, group: usize, leaf: usize, rows: Rows, out: &mut Vec<(u64, u64)>) {
        let batch = &self.batches[group];
        let chunk = &batch.columns[leaf];
        let mut ranges = Vec::new();
        match &chunk.rows {
            Some(index) if rows.count < batch.rows => index.ranges(rows, &mut ranges),
            _ => {
                // The padding between a column's buffers is read too.
                let mut span = (u64::MAX, 0);
                chunk.node.for_each_buffer(&mut |buffer| span = (span.0.min(buffer.start), span.1.max(buffer.end)));
                ranges.push(span);
            }
        }
        if rows.count == batch.rows {
            let used = batch.dictionary_bodies.iter().filter(|(id, _)| self.schema.columns[leaf].uses_dictionary(*id));
            ranges.extend(used.map(|(_, body)| (body.start, body.end)));
        }
        ranges.retain(|(start, end)| start < end);
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        out.extend(ranges);
    }

    fn group_range(&self, group: usize) -> Option<Range<u64>> {
        Some(self.batches[group].range.clone())
    }

    /// The schema comes first, and then the header of each batch. The bodies of dictionaries are passed over.
    fn group_headers(&self) -> Vec<(u64, u64)> {
        let mut ranges = Vec::new();
        for batch in &self.batches {
            let bodies = batch.dictionary_bodies.iter().map(|(_, body)| body);
            let mut start = batch.range.start;
            for body in bodies.filter(|body| body.end <= batch.header.start) {
                ranges.push(start..body.start);
                start = body.end;
            }
            ranges.push(start..batch.header.end);
        }
        let lengths = ranges.into_iter().filter(|range| !range.is_empty());
        lengths.map(|range| (range.start, (range.end - range.start).min(MAX_HEADER))).collect()
    }

    fn stored(&self, group: usize, leaf: usize) -> u64 {
        self.batches[group].columns[leaf].payload
    }

    fn located_payload(&self, group: usize, leaves: &[usize], rows: Rows) -> Option<u64> {
        let batch = &self.batches[group];
        let payload = |leaf: &usize| Some(batch.columns[*leaf].rows.as_ref()?.payload(rows));
        if batch.locates_rows { leaves.iter().map(payload).sum() } else { None }
    }

    fn values(&self, group: usize, leaf: usize) -> Option<u64> {
        let chunk = &self.batches[group].columns[leaf];
        match self.schema.columns[leaf].kind {
            Kind::Fixed(_) => Some(chunk.node.len - chunk.node.nulls),
            Kind::List(_) => Some(chunk.node.children[0].len),
            _ => None,
        }
    }

    fn batches(
        &self,
        group: usize,
        leaves: &[usize],
        rows: Rows,
        held: Ranges,
        _: usize,
    ) -> Result<Batches, Corruption> {
        let batch = &self.batches[group];
        let dictionaries = self.dictionaries.as_ref().map_err(Corruption::clone)?;
        let dictionary = |id| dictionaries.get(*batch.dictionary_versions.get(&id)?).cloned();
        let decoder = Decoder { held: &held, compression: batch.compression, dictionary: &dictionary };
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for leaf in leaves {
            let name = &self.schema.names[*leaf];
            let column = &self.schema.columns[*leaf];
            let array = decoder.array(column, &batch.columns[*leaf].node, rows.first..rows.end());
            let array = array.map_err(|fault| fault.after(format_args!("in column `{name}`,")))?;
            fields.push(Field::new(name, column.data_type.clone(), true));
            arrays.push(make_array(array));
        }
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count as usize));
        Ok(Box::new(std::iter::once(Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?))))
    }

    fn to_stored(&self) -> Option<(Format, Vec<u8>)> {
        Some((Format::Arrow, postcard::to_stdvec(self).ok()?))
    }

    fn holds_values(&self) -> bool {
        !self.dictionaries.as_ref().is_ok_and(Vec::is_empty)
    }

    fn undecodable(&self) -> Option<String> {
        if self.schema.is_big_endian && !self.batches.is_empty() {
            Some("big-endian Arrow".into())
        } else {
            self.has_huge_dictionary.then(|| "an Arrow dictionary of over 256 MiB".into())
        }
    }

    fn about(&self) -> About {
        let rows = self.batches.iter().fold(0, |sum: u64, batch| sum.saturating_add(batch.rows)).max(1);
        let compression = self.batches.iter().map(|batch| batch.compression).find(|codec| *codec != Compression::None);
        let column = |(leaf, column): (usize, &ColumnType)| {
            let stored: u64 = self.batches.iter().map(|batch| batch.columns[leaf].payload).sum();
            let row_bytes = stored as f64 / rows as f64;
            let element = closest_element(column, row_bytes);
            let length = row_bytes / element.bytes() as f64;
            Column { name: self.schema.names[leaf].clone(), kind: type_name(column), element, length, coverage: 1.0 }
        };
        let mut notes = Vec::new();
        if self.trailing_bytes > 0 {
            let size = human::bytes(self.trailing_bytes as f64);
            notes.push(format!("{size} follow the end of the Arrow stream; wlrun ignores them, as PyArrow does"));
        }
        About {
            columns: self.schema.columns.iter().enumerate().map(column).collect(),
            compression: compression.map(|codec| codec.word().into()),
            notes,
            ..About::default()
        }
    }
}

fn type_name(column: &ColumnType) -> String {
    match (&column.data_type, column.kind) {
        (DataType::Map(..), _) => "map".into(),
        (_, Kind::List(_) | Kind::FixedList(_) | Kind::ListViews(_)) => {
            format!("list of {}", type_name(&column.children[0]))
        }
        (other, _) => other.to_string().split('(').next().unwrap_or_default().to_lowercase(),
    }
}

/// The type of a generated column that takes `row_bytes` for each row, with as little framing as the original.
fn closest_element(column: &ColumnType, row_bytes: f64) -> Element {
    let own = match column.data_type {
        DataType::Float16 => Some(Element::Float16),
        DataType::Float32 => Some(Element::Float32),
        DataType::Float64 => Some(Element::Float64),
        _ => None,
    };
    let candidates = own.into_iter().chain([Element::Int8, Element::Int16, Element::Int32, Element::Int64]);
    let fits = |element: &Element| (0.5..=1.25).contains(&(row_bytes / element.bytes() as f64));
    let exact = candidates.clone().find(|element| element.bytes() as f64 == row_bytes);
    exact.or_else(|| candidates.into_iter().find(fits)).unwrap_or(Element::Uint8)
}
