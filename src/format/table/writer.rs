//! Encodes a generated table, one group at a time.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::{Table, chunk, rows_per_page};
use crate::format::extent::Arrival;
use crate::format::{Corruption, Extent, Rows, registry};
use crate::lang::spec::Content;

/// The writer of one table format.
pub trait Sink {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption>;
    /// Swaps the empty `out` for the bytes encoded since the last call. After the last group, these include the footer.
    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption>;
}

pub struct Writer {
    content: Arc<Content>,
    table: Table,
    sink: Box<dyn Sink>,
    next_chunk: u64,
    /// The latest extent starts here, and holds these bytes.
    start: u64,
    held: Vec<u8>,
}

impl Writer {
    pub fn new(content: &Arc<Content>, file: u64) -> Result<Self, Corruption> {
        let table = Table::new(content, file);
        let schema = table.batch(Rows::default())?.schema();
        let sink = registry::table_format(content.format).sink(content, schema)?;
        Ok(Self { content: content.clone(), table, sink, next_chunk: 0, start: 0, held: Vec::new() })
    }

    pub fn next_extent(&mut self) -> Result<Option<Extent>, Corruption> {
        if self.next_chunk * self.content.samples_per_chunk >= self.content.samples_per_file {
            return Ok(None);
        }
        self.start += self.held.len() as u64;
        self.held.clear();
        let rows = chunk(&self.content, self.next_chunk);
        let page_rows = rows_per_page(&self.content);
        for first in (rows.first..rows.end()).step_by(page_rows as usize) {
            self.sink.write(&self.table.batch(Rows { first, count: page_rows.min(rows.end() - first) })?)?;
        }
        self.next_chunk += 1;
        self.sink.end_group(rows.end() == self.content.samples_per_file, &mut self.held)?;
        Ok(Some(Extent::of(
            rows,
            self.start,
            self.start + self.held.len() as u64,
            self.table.payload(rows),
            Arrival::AtEnd,
        )))
    }

    pub fn fill(&self, offset: u64, out: &mut [u8]) {
        out.copy_from_slice(&self.held[(offset - self.start) as usize..][..out.len()]);
    }
}
