//! Turns pieces into the requests that a run issues for them.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Faults, disk, unwritable};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::format::{self, Encoder, Files, Layout, Progress, Store};
use crate::lang::spec::Verb;
use crate::plan::{Piece, Schedule, Share};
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
        format::read_index(&object, |tail| files.index(file, object.size(), tail, by_rows))
    };
    disk::examine(directory, &files.stem(file), Faults::of(files), read)
}

/// Reads the chunk indexes of generated arrays that are compressed, since no formula gives them.
pub fn bind(directory: &Directory, files: &Files, present: Vec<u64>, cancel: &Cancel) -> Result<Files, Diagnostic> {
    let layout = |file| cancel.check().and_then(|()| Ok((file, read_layout(directory, files, file, false)?)));
    let mut bound = files.clone();
    bound.bind(directory.place.in_parallel(|| present.into_par_iter().map(layout).collect::<Result<_, _>>())?);
    Ok(bound)
}

/// Appends the targets of a `stat` or `delete` of a file. A target is an object, or `None` for the objects' folder.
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

/// Returns the encoder that copies a file from `source`. Lengths that cannot be computed are looked up there.
pub fn copier(
    files: &Files,
    file: u64,
    source: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
) -> Result<Encoder, Diagnostic> {
    let mut look_up = |object: u64| {
        let (directory, name) = (source()?, files.name(file, object));
        let len = directory.len_of(&name).and_then(|len| len.ok_or(std::io::ErrorKind::NotFound.into()));
        Ok((object, len.map_err(|error| Faults::Generated.io("copy", &directory.path().join(name), &error))?))
    };
    let lengths = match files.lengths(file) {
        Some(lengths) => lengths,
        None => files.objects(file).into_iter().map(&mut look_up).collect::<Result<_, Diagnostic>>()?,
    };
    Ok(Encoder::of_copy(&lengths, files.samples_in(file), files.payload_of(file)))
}

/// Calls `visit` with the file, target, offset and length of each data request of a rank. `directory` opens the dataset
/// that is read, and is called only if an index must be read.
pub fn for_each_request<E: From<Diagnostic>>(
    schedule: &Schedule,
    share: &Share,
    directory: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
    mut visit: impl FnMut(u64, Option<u64>, u64, u64) -> Result<(), E>,
) -> Result<(), E> {
    let (phase, files) = (&schedule.phase, &schedule.files);
    let (mut latest, mut extents, mut names): (Option<(u64, Layout)>, _, _) = (None, Vec::new(), Vec::new());
    let mut of_run = |run: &[Piece]| {
        let Piece { file, part, .. } = run[0];
        if phase.verb.is_metadata() {
            targets(schedule, file, &mut names);
            return names.drain(..).try_for_each(|target| visit(file, target, 0, 0));
        }
        let mut request = |extent: format::Extent| {
            extent.slices(phase.request).try_for_each(|slice| visit(file, Some(slice.object), slice.offset, slice.len))
        };
        if phase.verb == Verb::Write {
            let unencodable = |damage| unwritable(files.stem(file).as_ref(), damage);
            let mut encoder = match phase.source {
                Some(_) => copier(files, file, directory)?,
                None => files.encoder(file, part).map_err(unencodable)?,
            };
            while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
                request(extent)?;
            }
            return Ok(());
        }
        let known = latest.take().filter(|(known, _)| *known == file).map(|(_, layout)| layout);
        let layout = match known.or_else(|| files.layout(file)) {
            Some(layout) => layout,
            None => read_layout(&*directory()?, files, file, schedule.takes_rows())?,
        };
        let mut progress = Progress::default();
        while !progress.is_done {
            match phase.gap {
                Some(gap) => {
                    layout.coalesced(run.iter().map(|piece| piece.part), &files.slab, gap, &mut extents);
                    progress.is_done = true;
                }
                None => layout.extents(part, &files.slab, &mut progress, &mut extents),
            }
            extents.drain(..).try_for_each(&mut request)?;
        }
        latest = Some((file, layout));
        Ok(())
    };
    for unit in (0..share.units).flat_map(|unit| std::iter::repeat_n(unit, phase.repeats() as usize)) {
        match phase.gap {
            Some(_) => share.list.sorted_pieces(unit).chunk_by(|a, b| a.file == b.file).try_for_each(&mut of_run)?,
            None => share.list.pieces(unit).try_for_each(|piece| of_run(&[piece]))?,
        }
    }
    Ok(())
}
