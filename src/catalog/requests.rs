//! Binds pieces to the requests that a run issues for them.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Faults, disk, unwritable};
use crate::diagnostic::Diagnostic;
use crate::format::{self, Files, Indexed, Layout, Progress, Store};
use crate::plan::{Piece, Schedule};
use crate::spec::Verb;
use crate::storage::Directory;
use crate::supervise::Cancel;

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
        let (object, mut tail) = (store.main()?, Vec::new());
        loop {
            match files.index(file, object.size(), &tail, by_rows)? {
                Indexed::Done(layout) => return Ok(layout),
                Indexed::NeedsTail(len) => tail = object.bytes("the footer", object.size() - len, len)?,
            }
        }
    };
    disk::examine(directory, &files.stem(file), Faults::of(files), read)
}

/// Reads the chunk indexes of generated arrays that are compressed, since no formula gives them.
pub fn bind(directory: &Directory, files: &Files, present: Vec<u64>, cancel: &Cancel) -> Result<Files, Diagnostic> {
    let layout = |file| cancel.check().and_then(|()| Ok((file, read_layout(directory, files, file, false)?)));
    let mut bound = files.clone();
    bound.bind(present.into_par_iter().map(layout).collect::<Result<_, _>>()?);
    Ok(bound)
}

/// Appends what `stat` or `delete` names of a file: objects, or with `None` the folder that holds them.
pub fn targets(schedule: &Schedule, file: u64, out: &mut Vec<Option<u64>>) {
    let files = &schedule.files;
    if schedule.phase.verb == Verb::Stat {
        return out.push(Some(0));
    }
    out.extend(files.objects(file).into_iter().map(Some).chain(files.format.is_folder().then_some(None)));
}

pub fn push_target(files: &Files, file: u64, target: Option<u64>, out: &mut String) {
    match target {
        Some(object) => files.push_name(file, object, out),
        None => files.push_stem(file, out),
    }
}

/// Calls `visit` with the file, target, offset and length of each data request of the pieces.
/// `directory` is asked for only where an index must be read.
pub fn for_each_request<E: From<Diagnostic>>(
    schedule: &Schedule,
    pieces: impl Iterator<Item = Piece>,
    directory: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
    mut visit: impl FnMut(u64, Option<u64>, u64, u64) -> Result<(), E>,
) -> Result<(), E> {
    let (phase, files) = (&schedule.phase, &schedule.files);
    let (mut latest, mut extents, mut names): (Option<(u64, Layout)>, _, _) = (None, Vec::new(), Vec::new());
    for Piece { file, part, .. } in pieces {
        if phase.verb.is_metadata() {
            targets(schedule, file, &mut names);
            names.drain(..).try_for_each(|target| visit(file, target, 0, 0))?;
            continue;
        }
        let mut request = |extent: format::Extent| {
            extent.slices(phase.request).try_for_each(|slice| visit(file, Some(slice.object), slice.offset, slice.len))
        };
        if phase.verb == Verb::Write {
            let unencodable = |damage| unwritable(files.stem(file).as_ref(), damage);
            let mut encoder = files.encoder(file, part).map_err(unencodable)?;
            while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
                request(extent)?;
            }
            continue;
        }
        let known = latest.take().filter(|(known, _)| *known == file).map(|(_, layout)| layout);
        let layout = match known.or_else(|| files.layout(file)) {
            Some(layout) => layout,
            None => read_layout(&*directory()?, files, file, schedule.takes_rows())?,
        };
        let mut progress = Progress::default();
        while !progress.is_done {
            layout.extents(part, &files.slab, &mut progress, &mut extents);
            extents.drain(..).try_for_each(&mut request)?;
        }
        latest = Some((file, layout));
    }
    Ok(())
}
