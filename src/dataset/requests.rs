//! Supplies the plan's cursor with what only stored files can tell: their layouts and their lengths.

use std::sync::Arc;

use rayon::prelude::*;

use super::disk::Disk;
use super::{Faults, unwritable};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::format::{self, Encoder, Files, Layout, Store};
use crate::lang::spec::{Open, Verb};
use crate::plan::{Cursor, KeptPieces, Op, Piece, Schedule, Share};
use crate::storage::Directory;

/// Reads the layout of a file for which it cannot be computed, or checks that it is as computed.
pub(super) fn read_layout(
    directory: &Directory,
    files: &Files,
    file: u64,
    by_rows: bool,
) -> Result<Layout, Diagnostic> {
    let read = |store: &dyn Store| {
        if files.content().is_some_and(|content| content.chunked) {
            let layout = format::index(files.format, store)?.layout;
            return files.check_bound(file, &layout).map(|()| layout);
        }
        let object = store.main()?;
        if files.format.is_scanned_table() {
            return files.scan_table(file, &object, by_rows);
        }
        format::read_index(&object, |tail| files.index(file, object.size(), tail, by_rows))
    };
    Disk::new(directory, &files.stem(file)).examine(Faults::of(files), read)
}

/// Reads the indexes of generated files that no formula gives and no open reads: compressed arrays, and tables without
/// a footer. `by_rows` says that parts of chunks will be asked for.
pub fn bind(
    directory: &Directory,
    files: &Files,
    present: Vec<u64>,
    by_rows: bool,
    cancel: &Cancel,
) -> Result<Files, Diagnostic> {
    let layout = |file| cancel.check().and_then(|()| Ok((file, read_layout(directory, files, file, by_rows)?)));
    let mut bound = files.clone();
    bound.bind(directory.location.in_parallel(|| present.into_par_iter().map(layout).collect::<Result<_, _>>())?);
    Ok(bound)
}

/// Appends the name of one of a file's objects, or with `None` the name of the directory that holds them.
pub fn push_target(files: &Files, file: u64, object: Option<u64>, out: &mut String) {
    match object {
        Some(object) => files.push_name(file, object, out),
        None => files.push_stem(file, out),
    }
}

/// Returns the encoder that copies a file from `source`. Lengths that cannot be computed are looked up there.
pub fn copier(
    files: &Files,
    file: u64,
    source: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
) -> Result<Encoder, Diagnostic> {
    if let Some(copier) = files.copier_of_existing(file) {
        return Ok(copier);
    }
    let mut look_up = |object: u64| {
        let directory = source()?;
        let name = files.name(file, object);
        let len = directory.len_of(&name).and_then(|len| len.ok_or(std::io::ErrorKind::NotFound.into()));
        Ok((object, len.map_err(|error| Faults::Generated.io("copy", &directory.path().join(name), &error))?))
    };
    let lengths = match files.lengths(file) {
        Some(lengths) => lengths,
        None => files.objects(file).into_iter().map(&mut look_up).collect::<Result<_, Diagnostic>>()?,
    };
    Ok(Encoder::of_copy(&lengths, files.samples_in(file), files.payload_of(file)))
}

/// Calls `visit` with the file, object, offset and length of each data request of a rank. `directory` opens the dataset
/// that is read, and is called only if an index must be read.
pub fn for_each_request<E: From<Diagnostic>>(
    schedule: &Schedule,
    Share { list, units }: &Share,
    directory: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
    mut visit: impl FnMut(u64, Option<u64>, u64, u64) -> Result<(), E>,
) -> Result<(), E> {
    let Schedule { phase, files, .. } = schedule;
    let mut cursor = Cursor::default();
    let mut open: Option<(u64, Layout)> = None;
    // For `first_request`: the open object, and the kept files, of one worker that takes all the units.
    let mut open_object = None;
    let mut kept = KeptPieces::default();
    for unit in (0..*units).flat_map(|unit| std::iter::repeat_n(unit, phase.repeats() as usize)) {
        cursor.start_unit(schedule, list, unit);
        if phase.open.closes_after_unit() {
            open_object = None;
        }
        loop {
            let Piece { file, part, .. } = cursor.piece();
            let unencodable = |corruption| unwritable(files.stem(file).as_ref(), corruption);
            match cursor.op() {
                Op::StartPiece if phase.moves_no_bytes => {
                    cursor.start_metadata(schedule, list);
                    continue;
                }
                Op::StartPiece if phase.verb == Verb::Write => {
                    let encoder = match phase.source {
                        Some(_) => copier(files, file, directory)?,
                        None => files.encoder(file, part).map_err(unencodable)?,
                    };
                    cursor.start_write(schedule, list, encoder).map_err(unencodable)?;
                    continue;
                }
                Op::StartPiece => {
                    let known = open.take().filter(|(open_file, _)| *open_file == file).map(|(_, layout)| layout);
                    let layout = match known.or_else(|| files.layout(file)) {
                        Some(layout) => layout,
                        None => read_layout(&*directory()?, files, file, schedule.takes_rows())?,
                    };
                    cursor.start_read(schedule, &open.insert((file, layout)).1);
                    if phase.open == Open::PerSample {
                        open_object = None;
                    } else if phase.open == Open::Keep && kept.take(cursor.piece(), phase.max_kept_files).is_some() {
                        open_object = Some((file, 0));
                    }
                    continue;
                }
                Op::Transfer(slice)
                    if let Some(first_request) = phase.wanted.first_request
                        && open_object.replace((file, slice.object)) != Some((file, slice.object)) =>
                {
                    if files.layout(file).is_some_and(|layout| {
                        !layout.reads_index_first(slice.object, part)
                            && schedule.opening(file, Some(&layout)).is_empty()
                    }) {
                        cursor.split_request(first_request.get());
                    }
                    continue;
                }
                Op::Transfer(slice) => visit(file, Some(slice.object), slice.offset, slice.len)?,
                Op::Metadata { object, .. } => visit(file, object, 0, 0)?,
                Op::EndUnit => break,
            }
            cursor.advance(schedule, list, open.as_ref().map(|(_, layout)| layout)).map_err(unencodable)?;
        }
    }
    Ok(())
}
