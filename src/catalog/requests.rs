//! Binds pieces to the requests that a run issues for them.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::{corrupt, fault, unwritable};
use crate::diagnostic::Diagnostic;
use crate::format::{Encoder, Indexed, Layout, Slice};
use crate::plan::{Piece, Schedule};
use crate::spec::{Content, Verb};
use crate::storage::Directory;

pub(super) fn read_layout(
    directory: &Directory,
    content: &Content,
    index: u64,
    by_rows: bool,
) -> Result<Layout, Diagnostic> {
    let name = content.file_name(index);
    let path = directory.path.join(&name);
    let file = directory.open_file(&name, OFlags::RDONLY).map_err(|error| fault("open", &path, &error))?;
    let len = file.metadata().map_err(|error| fault("read", &path, &error))?.len();
    let mut tail = Vec::new();
    loop {
        match Layout::index(content, len, &tail, by_rows).map_err(|damage| corrupt(&path, damage))? {
            Indexed::Done(layout) => return Ok(layout),
            Indexed::NeedsTail(needed) => {
                tail.resize(needed as usize, 0);
                file.read_exact_at(&mut tail, len - needed).map_err(|error| fault("read", &path, &error))?;
            }
        }
    }
}

/// Calls `visit` with each piece's file and data requests. `directory` is asked for only where an
/// index must be read.
pub fn for_each_request<E: From<Diagnostic>>(
    schedule: &Schedule,
    pieces: impl Iterator<Item = Piece>,
    directory: &mut dyn FnMut() -> Result<Arc<Directory>, Diagnostic>,
    mut visit: impl FnMut(u64, Slice) -> Result<(), E>,
) -> Result<(), E> {
    let (phase, content) = (&schedule.phase, &schedule.content);
    let (mut latest, mut extents): (Option<(u64, Layout)>, _) = (None, Vec::new());
    for Piece { file, part, .. } in pieces {
        if phase.verb == Verb::Write {
            let unencodable = |damage| unwritable(content.file_name(file).as_ref(), damage);
            let mut encoder = Encoder::new(content, file, part).map_err(unencodable)?;
            while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
                extent.slices(phase.request).try_for_each(|slice| visit(file, slice))?;
            }
            continue;
        }
        let layout = match (latest.take().filter(|(known, _)| *known == file), Layout::computed(content, file)) {
            (Some((_, layout)), _) | (_, Some(layout)) => layout,
            _ => read_layout(&*directory()?, content, file, schedule.takes_rows())?,
        };
        layout.extents(content, file, part, &mut extents);
        extents.drain(..).flat_map(|extent| extent.slices(phase.request)).try_for_each(|slice| visit(file, slice))?;
        latest = Some((file, layout));
    }
    Ok(())
}
