//! Gives DFTracer's calls the descriptors that the trace leaves out.
//!
//! A call names only its file. It gets the descriptor that its thread last opened on that file, or else the one that any
//! thread last opened.

use std::collections::HashMap;

use crate::interop::traces::calls::{Call, Descriptor, Kind, NameId, SeekTo};

/// Stands for a descriptor until [`number`] has run.
pub const DESCRIPTOR: i32 = -2;
/// The same, for a stream of stdio.
pub const STREAM: i32 = -3;
/// glibc's buffer has the file system's block size, which is most often this.
pub const STREAM_BUFFER_BYTES: u64 = 4096;
/// Lower numbers are the standard streams.
const FIRST_NUMBER: i32 = 3;

/// An open file.
#[derive(Default)]
struct Handle {
    position: u64,
    /// How far seeks have moved forward since the last transfer.
    skipped: u64,
    /// The index of the call that has partly filled the stream's buffer.
    filling: Option<usize>,
}

fn descriptor(kind: &mut Kind) -> Option<&mut Descriptor> {
    match kind {
        Kind::Open { opened: on, .. }
        | Kind::Close(on)
        | Kind::Sync(on)
        | Kind::Transfer { on, .. }
        | Kind::Seek { on, .. }
        | Kind::Inspect { on, .. }
        | Kind::Map { on, .. } => Some(on),
        _ => None,
    }
}

/// Numbers the descriptors of `calls`, which are in order, and joins a stream's small transfers as its buffer would.
/// It returns the bytes that seeks passed just before a close, which were probably read in a way that DFTracer misses.
pub fn number(calls: &mut Vec<Call>) -> u64 {
    let mut of_thread: HashMap<(Option<u32>, u32, Option<NameId>), Vec<i32>> = HashMap::new();
    let mut latest: HashMap<Option<NameId>, i32> = HashMap::new();
    let mut handles: HashMap<i32, Handle> = HashMap::new();
    let mut skipped_bytes = 0u64;
    let mut kept = 0;
    for (unused, index) in (FIRST_NUMBER..).zip(0..calls.len()) {
        let mut call = calls[index];
        let is_open = matches!(call.kind, Kind::Open { .. });
        let is_close = matches!(call.kind, Kind::Close(_));
        if let Some(on) = descriptor(&mut call.kind) {
            let is_stream = on.number == STREAM;
            let key = (call.pid, call.tid, on.shown);
            let mut opened = of_thread.remove(&key).unwrap_or_default();
            if is_open {
                opened.push(unused);
                latest.insert(on.shown, unused);
            }
            let number = if is_close { opened.pop() } else { opened.last().copied() };
            let number = number.unwrap_or_else(|| *latest.entry(on.shown).or_insert(unused));
            on.number = number;
            if !opened.is_empty() {
                of_thread.insert(key, opened);
            }

            let mut handle = handles.remove(&number).unwrap_or_default();
            let mut is_joined = false;
            match call.kind {
                Kind::Close(_) => skipped_bytes = skipped_bytes.saturating_add(handle.skipped),
                Kind::Transfer { moved, .. } => {
                    is_joined = handle.filling.is_some_and(|filling| join(&mut calls[filling], &call));
                    let filling = if is_joined { handle.filling } else { is_stream.then_some(kept) };
                    handle = Handle { position: handle.position.saturating_add(moved), skipped: 0, filling };
                }
                Kind::Seek { to: SeekTo::Start(position), .. } => {
                    let skipped = handle.skipped.saturating_add(position).saturating_sub(handle.position);
                    handle = Handle { position, skipped, filling: None };
                }
                Kind::Seek { .. } | Kind::Map { .. } => handle = Handle { position: u64::MAX, ..Handle::default() },
                _ => {}
            }
            if !is_close {
                handles.insert(number, handle);
            }
            if is_joined {
                continue;
            }
        }
        calls[kept] = call;
        kept += 1;
    }
    calls.truncate(kept);
    skipped_bytes
}

/// Adds `next` to the transfer before it, if both fit in one buffer.
fn join(earlier: &mut Call, next: &Call) -> bool {
    if let Kind::Transfer { is_write, moved, .. } = &mut earlier.kind
        && let Kind::Transfer { is_write: next_is_write, moved: more, .. } = next.kind
        && *is_write == next_is_write
        && moved.saturating_add(more) <= STREAM_BUFFER_BYTES
    {
        *moved += more;
        return true;
    }
    false
}
