//! Finds the rows of an existing file.

use super::parser::Parser;
use super::start::{self, TableStart, is_comment, walk_from};
use crate::format::Corruption;
use crate::format::about::{About, Column};
use crate::format::interface::Index;
use crate::format::layout::{Layout, Listing};
use crate::format::packing::Packing;
use crate::format::source::Store;
use crate::lang::spec::Element;

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    let object = store.main()?;
    let packing = Packing::of(&object)?;
    let table = start::find(store, &object, packing)?;
    let mut walk = walk_from(&object, packing, table.offset)?;
    let mut parser = Parser::new(table.dialect);
    let mut columns: Vec<Column> = if table.has_header {
        parser.line(&mut walk)?;
        parser.fields().map(|name| column(String::from_utf8_lossy(name).into())).collect()
    } else {
        (0..table.width).map(|position| column(position.to_string())).collect()
    };
    let mut listing = Listing::for_store(store);
    loop {
        let start = walk.at;
        let Some(is_ended) = parser.line(&mut walk)? else { break };
        let first_field = parser.fields().next().unwrap_or_default();
        let is_blank = parser.count() == 1 && columns.len() > 1 && first_field.trim_ascii().is_empty();
        if is_blank || (table.has_comments && is_comment(first_field, parser.count(), table.width)) {
            continue;
        }
        check_count(parser.count(), columns.len(), is_ended, &table).map_err(|corruption| corruption.within(start))?;
        if listing.count() == 0 {
            columns.iter_mut().zip(parser.fields()).for_each(|(column, value)| guess_type(column, value));
        }
        listing.push(start, walk.at, walk.at - start);
    }
    let records = table.dialect.describe(listing.finish(walk.at));
    let compression = packing.map(|packing| packing.name().into());
    let about = About { columns, compression, notes: notes(&table), ..About::default() };
    Ok(Index { layout: Layout::maybe_packed(records, packing, object.size()), about })
}

/// Fails if a line of `count` fields does not fit the table.
fn check_count(count: usize, columns: usize, is_ended: bool, table: &TableStart) -> Result<(), Corruption> {
    // R leaves the column of row names out of the header.
    if count > columns + usize::from(table.has_header) {
        let others = if table.has_header { "the header has" } else { "the first lines have" };
        let error = Corruption::new(format!("a line has {count} fields, but {others} {columns}"));
        return Err(error.with_help(format!("if the table starts further down, {}", super::start::SKIP_LINES_HELP)));
    }
    if !is_ended && count < columns {
        let reason = format!("its last line stops after {count} of {columns} fields");
        return Err(Corruption { is_short: true, ..Corruption::new(reason) });
    }
    Ok(())
}

fn notes(table: &TableStart) -> Vec<String> {
    let mut notes = Vec::new();
    if table.dialect.delimiter != b',' {
        notes.push(format!("fields are separated by {:?}", char::from(table.dialect.delimiter)));
    }
    if !table.dialect.has_quoting {
        notes.push("a quote is an ordinary character".into());
    }
    if table.has_comments || table.has_title {
        notes.push("the comments or the title above the table are no samples; `skip_lines` overrides that".into());
    }
    if !table.has_header {
        notes.push("the first row is a sample, since it does not look like a header; `header` overrides that".into());
    }
    notes
}

fn column(name: String) -> Column {
    Column { name, kind: "text".into(), element: Element::Uint8, length: 1.0, coverage: 1.0 }
}

fn guess_type(column: &mut Column, value: &[u8]) {
    let value = String::from_utf8_lossy(value);
    if value.parse::<f64>().is_ok() {
        column.kind = if value.parse::<i64>().is_ok() { "integer" } else { "float" }.into();
    }
}
