//! Works out where a file's table starts, how it is written, and whether it has a header.

use super::head::{Head, Row, is_comment_or_blank, width};
use super::header::{Kind, Verdict, judge, kind};
use super::parser::Dialect;
use super::quoting::is_plainly_quoted;
use crate::format::lines::{skip_lines, start_text};
use crate::format::packing::Packing;
use crate::format::source::{Object, Store, Walk};
use crate::format::{Cause, Corruption};
use crate::lang::spec::ScanOptions;

/// A title is looked for only among this many lines.
const MAX_TITLE_LINES: usize = 50;
pub const SKIP_LINES_HELP: &str = "give the number of lines above the header, or above the first row if there is no \
    header, as in `skip_lines = 1`";

pub struct TableStart {
    /// The offset of the header, or of the first row if there is no header.
    pub offset: u64,
    pub dialect: Dialect,
    pub has_header: bool,
    /// The number of fields in most of the first rows.
    pub width: usize,
    /// Whether comments lie above the table, so that more may lie among its rows.
    pub has_comments: bool,
    pub has_title: bool,
}

/// A reader at an offset of the file's text.
pub fn walk_from(object: &Object, packing: Option<Packing>, offset: u64) -> Result<Walk, Corruption> {
    let mut walk = Walk::new(object, packing, 1 << 16);
    walk.skip("the lines above the table", offset).map(|()| walk)
}

pub fn find(store: &dyn Store, object: &Object, packing: Option<Packing>) -> Result<TableStart, Corruption> {
    let options = store.options();
    let mut walk = walk_from(object, packing, 0)?;
    start_text(&mut walk)?;
    skip_lines(&mut walk, options.skip_lines.unwrap_or(0))?;
    // Excel names the delimiter in a first line such as `sep=;`.
    let mut named_delimiter = None;
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *walk.peek()? {
        named_delimiter = Some(named);
        skip_lines(&mut walk, 1)?;
    }
    let head = Head::read(&mut walk)?;
    let comments = if options.skip_lines.is_some() { 0 } else { comments_len(&head) };
    let is_named_tsv = Packing::split_name(&store.name().to_ascii_lowercase()).0.ends_with(".tsv");
    let delimiter = named_delimiter.unwrap_or_else(|| head.delimiter(comments, is_named_tsv));
    let has_quoting =
        delimiter != b'\t' || is_plainly_quoted(&mut walk_from(object, packing, head.start + comments as u64)?)?;
    let dialect = Dialect { delimiter, has_quoting };

    let comments = without_rows(&head, comments, dialect);
    let has_comments = head.text[..comments].contains(&b'#');
    let mut rows = head.rows(comments, dialect);
    let width = width(&rows).or(rows.first().map(|row| row.count)).unwrap_or(1);
    if has_comments {
        rows.retain(|row| !is_comment(row.fields[0].as_bytes(), row.count, width));
    }
    let titles = if options.skip_lines.is_some() { 0 } else { title_rows(&rows, width, options)? };
    let table = &rows[titles..];
    Ok(TableStart {
        offset: table.first().map_or(head.start + comments as u64, |row| row.start),
        dialect,
        has_header: options.header.map_or_else(|| has_header(table, width), Ok)?,
        width,
        has_comments,
        has_title: titles > 0,
    })
}

/// Whether a line among the rows is a comment, given its first field and its number of fields.
pub fn is_comment(first_field: &[u8], count: usize, width: usize) -> bool {
    first_field.starts_with(b"# ") || (first_field.starts_with(b"#") && count != width)
}

/// The bytes of the comments and blank lines at the start of the head.
fn comments_len(head: &Head) -> usize {
    let len = head.lines().take_while(|line| is_comment_or_blank(line)).map(<[u8]>::len).sum();
    // If every line starts as `#ff0000` does, the lines are rows.
    let are_rows = len == head.text.len() && !head.lines().any(|line| line.starts_with(b"# "));
    if are_rows { 0 } else { len }
}

/// Shortens the comments by their last lines if those belong to the table, as `#id,name` or `#ff0000,red` does.
fn without_rows(head: &Head, comments: usize, dialect: Dialect) -> usize {
    if comments == 0 {
        return 0;
    }
    let rows = head.rows(comments, dialect);
    let Some(width) = width(&rows).filter(|_| judge(&rows) != Verdict::Header) else { return comments };
    let lines = head.text[..comments].split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).rev();
    let belongs = |line: &&[u8]| {
        let count = 1 + line.iter().filter(|byte| **byte == dialect.delimiter).count();
        line.trim_ascii().is_empty() || (line.starts_with(b"#") && !is_comment(line, count, width))
    };
    comments - lines.take_while(belongs).map(<[u8]>::len).sum::<usize>()
}

/// How many of the first rows are a title, or other remarks above the table.
fn title_rows(rows: &[Row], width: usize, options: &ScanOptions) -> Result<usize, Corruption> {
    let full = rows.iter().filter(|row| row.count == width).map(|row| row.filled).max().unwrap_or(0);
    let is_partial = |row: &&Row| (width > 1 && row.filled < full) || row.count != width;
    let top = rows.iter().take(MAX_TITLE_LINES).take_while(is_partial).count();
    let Some(first) = rows.first().filter(|_| top < rows.len()) else { return Ok(0) };
    let unclear = |row: &Row| {
        let reason = "without `skip_lines`, it is unclear whether a line is a title or part of the table";
        Err(Corruption::of(Cause::Ambiguous, reason).within(row.start).with_help(SKIP_LINES_HELP))
    };
    let verdict = judge(&rows[top..]);
    if top == 0 {
        // A second line of names may hold units, or the first line may be a title with delimiters in it.
        let has_two_headers = verdict != Verdict::Header && rows.len() > 3 && judge(&rows[1..]) == Verdict::Header;
        let is_text = |row: &Row| row.fields.iter().all(|field| kind(field) != Kind::Typed);
        return if has_two_headers && is_text(first) && options.header.is_none() { unclear(first) } else { Ok(0) };
    }
    let is_lone_text = |row: &Row| row.filled == 0 || (row.filled == 1 && kind(&row.fields[0]) == Kind::Text);
    let are_lone_texts = rows[..top].iter().all(is_lone_text);
    // R's header has no name for the first column.
    let may_be_header = top == 1 && first.filled > 0 && first.count + 1 >= width && (first.filled > 1 || width <= 2);
    let is_value_below =
        |row: &Row| row.filled == 1 && rows[top..].iter().any(|below| below.fields.contains(&row.fields[0]));
    match verdict {
        Verdict::Header => Ok(top),
        // Rows of a list may be shorter than the others. A title does not come again as a value.
        Verdict::Data if !may_be_header && rows[..top].iter().all(is_value_below) => unclear(first),
        // A row without any value may be a spreadsheet's margin, or a sample.
        Verdict::Data if rows[..top].iter().all(|row| row.filled == 0 && row.count == width) => unclear(first),
        Verdict::LikelyHeader if are_lone_texts => Ok(top),
        _ if may_be_header && options.header == Some(false) && are_lone_texts && first.count < width => Ok(top),
        Verdict::Unclear if may_be_header && are_lone_texts => unclear(first),
        _ if may_be_header => Ok(0),
        _ if are_lone_texts && (first.count < width || rows[..top].iter().any(|row| row.filled == 0)) => Ok(top),
        // The first rows of data may lack their last values, and a header may be longer than the rows.
        Verdict::Data if first.count >= width && !are_lone_texts => Ok(0),
        _ if first.count >= width && judge(rows) == Verdict::Header && first.filled > 1 => Ok(0),
        _ => unclear(first),
    }
}

fn has_header(table: &[Row], width: usize) -> Result<bool, Corruption> {
    let Some(first) = table.first() else { return Ok(true) };
    if first.count + 1 == width && first.fields.iter().all(|field| kind(field) == Kind::Text) {
        return Ok(true);
    }
    match judge(table) {
        Verdict::Header | Verdict::LikelyHeader => Ok(true),
        Verdict::Data => Ok(false),
        Verdict::Unclear => {
            let reason = "without `header`, it is unclear whether the first line is a header or a sample";
            let error = Corruption::of(Cause::Ambiguous, reason).within(first.start);
            Err(error.with_help("set `header = true` or `header = false`"))
        }
    }
}
