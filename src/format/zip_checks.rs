//! Checks of a ZIP file that Python's `zipfile` makes and the ZIP library leaves out.

use super::source::little;
use super::{Corruption, Object};

const END_LEN: usize = 22;
const LOCATOR_LEN: usize = 20;
const MAX_VERSION: u8 = 63;
/// The flags for encryption, patches and strong encryption.
const UNSUPPORTED_FLAGS: u64 = 0x61;

/// The directory must lie where the end record says, directly before the end records.
pub fn check_end(object: &Object, comment_len: u64) -> Result<(), Corruption> {
    let end_at = object.size().saturating_sub(END_LEN as u64 + comment_len);
    let start = end_at.saturating_sub(LOCATOR_LEN as u64);
    let tail = object.bytes("the end record", start, (LOCATOR_LEN + END_LEN) as u64)?;
    let (locator, end) = tail.split_at(LOCATOR_LEN);
    if !end.starts_with(b"PK\x05\x06") {
        // Bytes follow the end record, which is allowed.
        return Ok(());
    }
    let (size, offset, limit) = if locator.starts_with(b"PK\x06\x07") {
        let record_at = little(&locator[8..16]);
        let record = object.bytes("the ZIP64 end record", record_at, 56)?;
        (little(&record[40..48]), little(&record[48..56]), record_at)
    } else {
        (little(&end[12..16]), little(&end[16..20]), end_at)
    };
    if offset.checked_add(size) != Some(limit) {
        return Err(Corruption::at(end_at, "its end record misplaces the ZIP directory"));
    }
    Ok(())
}

/// A member's local header and its entry in the directory must agree.
pub fn check_member(object: &Object, name: &[u8], header_at: u64, entry_at: u64) -> Result<(), Corruption> {
    let entry = object.bytes("a directory entry", entry_at, 10)?;
    if entry[6] > MAX_VERSION || little(&entry[8..10]) & UNSUPPORTED_FLAGS != 0 {
        return Err(
            Corruption::unsupported("a member is encrypted, or needs an unknown version of ZIP").within(entry_at)
        );
    }
    let header = object.bytes("a member's header", header_at, 30 + name.len() as u64)?;
    if little(&header[26..28]) != name.len() as u64 || header[30..] != *name {
        return Err(Corruption::at(header_at, "a member's header and the ZIP directory give it different names"));
    }
    Ok(())
}
