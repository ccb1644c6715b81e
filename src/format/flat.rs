//! Files that are a header, samples of one size back to back, and a trailer: raw, npy and npz.

use std::sync::Arc;

use super::filler::Filler;
use super::{Arrival, Damage, Estimate, Extent, Part, Rows, Slice, npy, npz};
use crate::spec::{Content, Decode, Element, Format, Sample};

/// Expected bytes are made in pieces that stay in the first-level cache.
const PIECE: usize = 8192;

#[derive(Clone, Copy, Debug)]
pub struct FlatFile {
    sample_bytes: u64,
    samples: u64,
    payload_start: u64,
    len: u64,
}

impl FlatFile {
    /// The samples of a file share one draw of their size: an array is rectangular.
    pub fn new(content: &Content, file: u64) -> Self {
        let sample_bytes = match (&content.sample, content.sample.fixed_bytes()) {
            (Sample::Bytes(size), None) => size.draw(content.key("size", file), 0, 1),
            (_, fixed) => fixed.expect("only tables have columns"),
        };
        let (payload_start, trailer) = match content.format {
            Format::Npy => (npy::header_len(content, sample_bytes), 0),
            Format::Npz => (npz::HEADER_LEN + npy::header_len(content, sample_bytes), npz::TRAILER_LEN),
            _ => (0, 0),
        };
        let samples = content.samples_per_file;
        Self { sample_bytes, samples, payload_start, len: payload_start + samples * sample_bytes + trailer }
    }

    fn payload_end(&self) -> u64 {
        self.payload_start + self.samples * self.sample_bytes
    }

    pub fn extent(&self, part: Part) -> Extent {
        let payload = |start: u64, samples: u64, each: u64| {
            let end = start + samples * each;
            Extent { start, end, payload_start: start, payload_end: end, samples, arrival: Arrival::Every(each) }
        };
        match part {
            Part::Whole => {
                Extent { start: 0, end: self.len, ..payload(self.payload_start, self.samples, self.sample_bytes) }
            }
            Part::Rows(rows) => {
                payload(self.payload_start + rows.first * self.sample_bytes, rows.count, self.sample_bytes)
            }
            Part::Bytes { offset, len } => payload(offset, 1, len),
        }
    }

    pub fn rows_within(&self, offset: u64, len: u64) -> Rows {
        let first = offset.saturating_sub(self.payload_start).div_ceil(self.sample_bytes);
        let end = ((offset + len).saturating_sub(self.payload_start) / self.sample_bytes).min(self.samples);
        Rows { first, count: end.saturating_sub(first) }
    }

    pub fn estimate(&self, part: Part, request: u64) -> Estimate {
        let extent = self.extent(part);
        let (len, payload) = (extent.end - extent.start, extent.payload_end - extent.payload_start);
        let decoded_at_once = payload / extent.samples;
        let mut estimate = Estimate {
            payload: payload as f64,
            framing: (len - payload) as f64,
            decoded_at_once,
            ..Estimate::default()
        };
        estimate.add_ranges(1, len, request);
        estimate
    }
}

/// Any range of the bytes of one flat file.
pub struct FlatBytes {
    file: FlatFile,
    content: Arc<Content>,
    filler: Filler,
    /// For npz: the checksum of the payload up to an offset. Going front to back keeps it current.
    checksum: Option<(crc32fast::Hasher, u64)>,
}

impl FlatBytes {
    pub fn new(file: FlatFile, content: &Arc<Content>, index: u64) -> Self {
        let element = if let Sample::Array { element, .. } = content.sample { element } else { Element::Uint8 };
        Self {
            file,
            content: content.clone(),
            filler: Filler::new(content.key("payload", index), element),
            checksum: None,
        }
    }

    pub fn fill(&mut self, offset: u64, out: &mut [u8]) {
        let FlatFile { payload_start, .. } = self.file;
        let (payload_end, end) = (self.file.payload_end(), offset + out.len() as u64);
        let within = |at: u64| (at.clamp(offset, end) - offset) as usize;
        let (front, trailer) = out.split_at_mut(within(payload_end));
        let (header, payload) = front.split_at_mut(within(payload_start));
        if !header.is_empty() {
            header.copy_from_slice(&self.header()[offset as usize..][..header.len()]);
        }
        if !payload.is_empty() {
            let at = offset.saturating_sub(payload_start);
            self.filler.fill(at, payload);
            if let Some((checksum, done)) = self.checksum.as_mut().filter(|(_, done)| *done == at) {
                checksum.update(payload);
                *done += payload.len() as u64;
            }
        }
        if !trailer.is_empty() {
            let bytes = npz::trailer(self.member_len(), self.finish_checksum());
            trailer.copy_from_slice(&bytes[offset.saturating_sub(payload_end) as usize..][..trailer.len()]);
        }
    }

    fn member_len(&self) -> u64 {
        self.file.payload_end() - npz::HEADER_LEN
    }

    fn header(&mut self) -> Vec<u8> {
        let array_header = npy::header(&self.content, self.file.sample_bytes);
        if self.content.format != Format::Npz {
            return array_header;
        }
        self.checksum.get_or_insert_with(|| start_checksum(&array_header));
        [npz::header(self.member_len()), array_header].concat()
    }

    fn finish_checksum(&mut self) -> u32 {
        let fresh = || start_checksum(&npy::header(&self.content, self.file.sample_bytes));
        let (checksum, done) = self.checksum.get_or_insert_with(fresh);
        let payload_len = self.file.samples * self.file.sample_bytes;
        while *done < payload_len {
            let mut piece = [0; PIECE];
            let piece = &mut piece[..(payload_len - *done).min(PIECE as u64) as usize];
            self.filler.fill(*done, piece);
            checksum.update(piece);
            *done += piece.len() as u64;
        }
        checksum.clone().finalize()
    }
}

fn start_checksum(array_header: &[u8]) -> (crc32fast::Hasher, u64) {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(array_header);
    (checksum, 0)
}

pub struct Checker {
    expected: FlatBytes,
    builds_arrays: bool,
}

impl Checker {
    pub fn new(expected: FlatBytes, decode: Decode) -> Self {
        Self { expected, builds_arrays: decode == Decode::Full }
    }

    pub fn accept(&mut self, slice: &Slice, bytes: &[u8], array: &mut Vec<u8>) -> Result<(), Damage> {
        let mut expected = [0; PIECE];
        for (offset, found) in (slice.offset..).step_by(PIECE).zip(bytes.chunks(PIECE)) {
            let expected = &mut expected[..found.len()];
            self.expected.fill(offset, expected);
            if expected != found {
                let same = expected.iter().zip(found).take_while(|(expected, found)| expected == found).count();
                return Err(Damage(format!(
                    "the byte at offset {} is not the one that was written",
                    offset + same as u64
                )));
            }
        }
        if self.builds_arrays {
            // An array is its samples in one piece of memory, however many requests brought them.
            let start = self.expected.file.payload_start.saturating_sub(slice.offset).min(slice.len - slice.payload);
            array.extend_from_slice(&bytes[start as usize..][..slice.payload as usize]);
            if slice.completes > 0 {
                std::hint::black_box(&array);
                array.clear();
            }
        }
        Ok(())
    }
}
