//! Tells from a file's content whether wlrun wrote the file, or began to write it.

use std::collections::BTreeMap;

use super::{Corruption, Encoder, Files, Part};

const BLOCK: u64 = 4096;
/// This many matching bytes of payload cannot be chance.
const MIN_PAYLOAD_BYTES: usize = 8;
/// In a compressed file or a table, this many matching bytes reach past any header.
const MIN_ENCODED_BYTES: usize = 512;

/// One of a file's objects, as it is stored.
pub trait ObjectSample {
    fn len(&self) -> u64;
    fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>, Corruption>;
    /// The first offset at or after `from` that is not in a hole of a sparse file, if there is one.
    fn next_data(&self, from: u64) -> Option<u64>;
}

/// Recognises the files of one dataset or checkpoint.
pub struct Authorship {
    /// The files under each of their salts, newest first.
    versions: Vec<Files>,
    /// The same files under a salt that was never used. Any byte that differs from these files is payload, not framing.
    decoy: Files,
}

impl Authorship {
    pub fn new(files: &Files, salts: &[u64]) -> Self {
        let salts = if salts.is_empty() { &[0] } else { salts };
        let versions = salts.iter().rev().map(|salt| files.with_salts(&[*salt])).collect();
        Self { versions, decoy: files.with_salts(&[u64::MAX]) }
    }

    /// Returns the first of `objects` that wlrun cannot have written. If `is_unfinished`, the file may have holes.
    pub fn first_foreign<S: ObjectSample>(
        &self,
        file: u64,
        mut objects: BTreeMap<u64, S>,
        is_unfinished: bool,
    ) -> Result<Option<u64>, Corruption> {
        if self.decoy.content().is_some_and(|content| !content.is_plain()) {
            objects.retain(|_, object_sample| object_sample.len() > 0);
            for version in &self.versions {
                if !objects.is_empty() {
                    drop_encoded(version.encoder(file, Part::Whole)?, &mut objects, is_unfinished)?;
                }
            }
            return Ok(objects.into_keys().next());
        }
        let versions = self.versions.iter().map(|version| version.encoder(file, Part::Whole));
        let plain = Plain {
            versions: versions.collect::<Result<_, _>>()?,
            decoy: self.decoy.encoder(file, Part::Whole)?,
            is_unfinished,
        };
        for (object, object_sample) in objects {
            if !plain.wrote(object, &object_sample)? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }
}

/// An uncompressed file, any range of which can be computed.
struct Plain {
    versions: Vec<Encoder>,
    decoy: Encoder,
    is_unfinished: bool,
}

/// What the blocks that were compared have shown.
#[derive(Default)]
struct Evidence {
    payload_bytes: usize,
    has_gaps: bool,
    has_nonzero_bytes: bool,
}

impl Plain {
    /// Compares blocks from the start on until some payload has matched, which as a rule takes one block.
    fn wrote(&self, object: u64, object_sample: &impl ObjectSample) -> Result<bool, Corruption> {
        let len = object_sample.len();
        let whole = self.decoy.len_of(object).unwrap_or(0);
        let mut evidence = Evidence::default();
        if len > whole {
            return Ok(false);
        }
        let mut from = 0;
        while from < len && evidence.payload_bytes < MIN_PAYLOAD_BYTES {
            let next = if self.is_unfinished { object_sample.next_data(from) } else { Some(from) };
            let Some(start) = next.filter(|start| *start < len) else { break };
            from = len.min(start + BLOCK);
            if !self.compare(object, start, &object_sample.read(start, from - start)?, &mut evidence) {
                return Ok(false);
            }
        }
        // Another program may have cut the file short, and added bytes of its own.
        let tail = len.saturating_sub(BLOCK).max(from);
        if len < whole
            && tail < len
            && !self.compare(object, tail, &object_sample.read(tail, len - tail)?, &mut evidence)
        {
            return Ok(false);
        }
        Ok(evidence.has_nonzero_bytes || !evidence.has_gaps || from == 0)
    }

    /// Whether each byte of `found` matches some version of the file, or is a zero that has not been overwritten yet.
    fn compare(&self, object: u64, offset: u64, found: &[u8], evidence: &mut Evidence) -> bool {
        let make = |encoder: &Encoder| {
            let mut bytes = vec![0; found.len()];
            encoder.fill(object, offset, &mut bytes);
            bytes
        };
        let mut versions = Vec::new();
        for encoder in &self.versions {
            if versions.last().is_none_or(|last: &Vec<u8>| last != found) {
                versions.push(make(encoder));
            }
        }
        let decoy = make(&self.decoy);
        found.iter().enumerate().all(|(index, byte)| {
            let is_known = versions.iter().any(|version| version[index] == *byte);
            evidence.payload_bytes += usize::from(is_known && *byte != 0 && *byte != decoy[index]);
            evidence.has_nonzero_bytes |= *byte != 0;
            evidence.has_gaps |= !is_known;
            is_known || (*byte == 0 && self.is_unfinished)
        })
    }
}

/// Encodes a file again as far as needed, and takes the objects that start with the same bytes out of `objects`.
fn drop_encoded<S: ObjectSample>(
    mut encoder: Encoder,
    objects: &mut BTreeMap<u64, S>,
    is_unfinished: bool,
) -> Result<(), Corruption> {
    // For each object that is undecided, how many bytes have matched.
    let mut matched: BTreeMap<u64, usize> = objects.keys().map(|object| (*object, 0)).collect();
    while !matched.is_empty()
        && let Some(extent) = encoder.next_extent()?
    {
        let mut offset = extent.start;
        while let Some(count) = matched.get_mut(&extent.object) {
            let end = extent.end.min(offset + BLOCK).min(objects[&extent.object].len());
            if end <= offset {
                break;
            }
            let found = objects[&extent.object].read(offset, end - offset)?;
            let mut expected = vec![0; found.len()];
            encoder.fill(extent.object, offset, &mut expected);
            let pairs = || found.iter().zip(&expected);
            *count += pairs().filter(|(found, expected)| found == expected && **found != 0).count();
            if !pairs().all(|(found, expected)| found == expected || (*found == 0 && is_unfinished)) {
                matched.remove(&extent.object);
            } else if *count >= MIN_ENCODED_BYTES || (*count > 0 && end == objects[&extent.object].len()) {
                matched.remove(&extent.object);
                objects.remove(&extent.object);
            }
            offset = end;
        }
    }
    Ok(())
}
