//! Decodes the ranges that were read into record batches. Under `decode = verify`, it compares the batches of a
//! generated table with what was written.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::count::count_column;
use super::{Footer, Ranges, Table, maps, rows_per_page};
use crate::base::host;
use crate::base::units::Nanos;
use crate::format::corruption::guarded;
use crate::format::{Cause, Corruption, DecodeJob, Decoded, Rows, Slice};
use crate::lang::spec::Leaf;

const BATCH_ROWS: u64 = 8192;

/// Collects ranges until they make rows that can be decoded.
pub struct Gatherer {
    footer: Arc<Footer>,
    /// The salts that the values may come from. The list is empty if the values are not compared.
    salts: Arc<[u64]>,
    finds_images: bool,
    ranges: Vec<(u64, Vec<u8>)>,
}

impl Gatherer {
    pub fn new(footer: &Arc<Footer>, salts: Arc<[u64]>, finds_images: bool) -> Self {
        Self { footer: footer.clone(), salts, finds_images, ranges: Vec::new() }
    }

    pub fn accept(&mut self, slice: &Slice, bytes: &[u8], mut decoded: Decoded) -> Option<DecodeJob> {
        match self.ranges.last_mut() {
            Some((start, held)) if *start + held.len() as u64 == slice.offset => held.extend_from_slice(bytes),
            _ => self.ranges.push((slice.offset, bytes.to_vec())),
        }
        if !slice.ends_rows {
            return None;
        }
        let rows = slice.rows;
        let footer = self.footer.clone();
        self.ranges.sort_by_key(|(start, _)| *start);
        let ranges = Ranges(self.ranges.drain(..).map(|(start, bytes)| (start, bytes.into())).collect());
        let salts = self.salts.clone();
        let finds_images = self.finds_images;
        Some(Box::new(move || {
            let start = ranges.0[0].0;
            let outcome =
                guarded(|| decode(&footer, &salts, rows, ranges, finds_images, &mut decoded)).map(|()| decoded);
            outcome.map_err(|corruption| {
                if corruption.cause == Cause::Transform {
                    corruption
                } else {
                    corruption.after(format_args!("in the data from offset {start} on,"))
                }
            })
        }))
    }
}

fn decode(
    footer: &Footer,
    salts: &[u64],
    rows: Rows,
    held: Ranges,
    finds_images: bool,
    decoded: &mut Decoded,
) -> Result<(), Corruption> {
    let group = footer.group_of(rows.first);
    let within = Rows { first: rows.first - footer.group(group).first, ..rows };
    let batch_rows = footer.origin.as_ref().map_or(BATCH_ROWS, |(content, _)| rows_per_page(content));
    let table = |salt: &u64| footer.chosen().map(|(content, file)| Table::salted(content, file, *salt));
    let versions: Vec<Table> = salts.iter().filter_map(table).collect();
    let mut first = rows.first;
    let transformer = footer.reading.as_ref().and_then(|reading| reading.transformer.as_ref());
    // The entries of a generated map are named by the dataset, and not by the file.
    let named = if transformer.is_some() { table(&0) } else { None };
    for batch in footer.catalog.batches(group, &footer.leaves, within, held, batch_rows as usize)? {
        let batch = batch?;
        let columns = wanted_columns(footer, &batch)?;
        let count = batch.num_rows() as u64;
        columns.iter().try_for_each(|column| count_column(column, first, finds_images, decoded))?;
        let start = host::thread_time();
        let mut transforming = Nanos::ZERO;
        compare(&versions, Rows { first, count }, &columns)?;
        if let Some(transformer) = transformer {
            let leaf = |name: &str| [name.into(), name.into()];
            let names: Vec<Leaf> = match &named {
                Some(table) => table.names().map(leaf).collect(),
                None => batch.schema().fields().iter().map(|field| leaf(field.name())).collect(),
            };
            transforming =
                transformer.run(&names, &columns).map_err(|reason| Corruption::of(Cause::Transform, reason))?;
        }
        decoded.transform_time += transforming;
        decoded.check_time += host::thread_time() - start - transforming;
        first += count;
    }
    if first != rows.end() {
        return Err(Corruption::new(format!("{} rows decode instead of {}", first - rows.first, rows.count)));
    }
    Ok(())
}

/// Fails unless `columns` are these rows of one of `versions`, or there are no versions.
fn compare(versions: &[Table], rows: Rows, columns: &[ArrayRef]) -> Result<(), Corruption> {
    let Some((newest, older)) = versions.split_first() else { return Ok(()) };
    match newest.check(rows, columns) {
        Err(_) if older.iter().any(|table| table.check(rows, columns).is_ok()) => Ok(()),
        outcome => outcome,
    }
}

/// The batch's columns. A generated map is replaced by its selected entries, each as a column.
fn wanted_columns(footer: &Footer, batch: &RecordBatch) -> Result<Vec<ArrayRef>, Corruption> {
    let Some(chosen) = footer.reading.as_ref().and_then(|reading| reading.chosen.as_ref()) else {
        return Ok(batch.columns().to_vec());
    };
    let mut columns = Vec::new();
    for (column, keys) in batch.columns().iter().zip(&chosen.keys) {
        match keys {
            Some(keys) => columns.extend(maps::unpack(column, keys)?),
            None => columns.push(column.clone()),
        }
    }
    Ok(columns)
}
