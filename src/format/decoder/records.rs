//! Decodes records from the bytes of a file, or from what they unpack to, holding one at a time.

use std::sync::Arc;

use super::expected::first_difference;
use super::{DecodeJob, Decoded};
use crate::format::embedded_image::EmbeddedImage;
use crate::format::extent::{Rows, Slice};
use crate::format::interface::{RecordDecoder, ValueDecoder};
use crate::format::layout::{Packed, Records};
use crate::format::other_images::OtherImage;
use crate::format::packing::Unpacker;
use crate::format::recognise::actual_image_format;
use crate::format::window::GeneratedFile;
use crate::format::{Corruption, guarded, registry};
use crate::lang::spec::Format;

/// At most this many bytes are decompressed at once.
const UNPACKED_PIECE: u64 = 128 << 10;

pub struct Reader {
    stream: Stream,
    packed: Option<Arc<Packed>>,
    unpacked: Option<Unpacked>,
}

/// The state of a compressed stream that is being read.
struct Unpacked {
    unpacker: Unpacker,
    buffer: Vec<u8>,
    /// The offset in the content that the output has reached.
    reached: u64,
}

struct Stream {
    format: Format,
    records: Records,
    /// The file as each of its salts generates it. The list is empty if the bytes are not compared.
    generated_files: Vec<GeneratedFile>,
    is_full: bool,
    /// How many of the rows that are being read are done.
    done: u64,
    /// The running checksum of the current sample, for formats whose records have no framing.
    sample_checksum: crc32fast::Hasher,
    /// The running checksum of the ranges that the file's checksum covers, and the number of bytes hashed so far.
    file_checksum: (crc32fast::Hasher, u64),
    job: Option<DecodeJob>,
    /// This is set if the images inside the samples are to be decoded.
    value_decoder: Option<ValueDecoder>,
    /// The images that the current request has completed.
    images: Vec<FoundImage>,
}

struct FoundImage {
    image: EmbeddedImage,
    /// The number of the image's sample in the file, and the offset of that sample's record.
    sample: u64,
    start: u64,
}

impl Reader {
    pub fn new(
        format: Format,
        records: &Records,
        packed: Option<Arc<Packed>>,
        generated_files: Vec<GeneratedFile>,
        is_full: bool,
        finds_images: bool,
    ) -> Self {
        let stream = Stream {
            format,
            records: records.clone(),
            generated_files,
            is_full,
            done: 0,
            sample_checksum: Default::default(),
            file_checksum: Default::default(),
            job: None,
            value_decoder: if finds_images { registry::record_format(format).value_decoder() } else { None },
            images: Vec::new(),
        };
        Self { stream, packed, unpacked: None }
    }

    pub fn accept(
        &mut self,
        slice: &Slice,
        bytes: &[u8],
        held: &mut Vec<u8>,
        decoded: &mut Decoded,
    ) -> Result<Option<DecodeJob>, Corruption> {
        match self.packed.clone() {
            Some(packed) => self.unpack(&packed, slice, bytes, held, decoded)?,
            None => self.stream.take(slice.rows, slice.offset, bytes, held, decoded)?,
        }
        if slice.ends_rows {
            self.stream.done = 0;
        }
        if !self.stream.images.is_empty() {
            let images = std::mem::take(&mut self.stream.images);
            return Ok(Some(Box::new(move || decode_images(&images))));
        }
        Ok(self.stream.job.take())
    }

    fn unpack(
        &mut self,
        packed: &Packed,
        slice: &Slice,
        bytes: &[u8],
        held: &mut Vec<u8>,
        decoded: &mut Decoded,
    ) -> Result<(), Corruption> {
        let Unpacked { unpacker, buffer, reached } = self.unpacked.get_or_insert_with(|| Unpacked {
            unpacker: Unpacker::new(packed.packing),
            buffer: vec![0; UNPACKED_PIECE.min(packed.inner.len + 1) as usize],
            reached: 0,
        });
        let within = |at: u64| (at.clamp(slice.offset, slice.offset + slice.len) - slice.offset) as usize;
        let mut input = &bytes[within(packed.start)..within(packed.end)];
        while let len @ 1.. =
            unpacker.unpack(&mut input, buffer).map_err(|error| unpacker.corruption(slice.offset, &error))?
        {
            let taken = if *reached + len as u64 > packed.inner.len {
                Err(Corruption::at(*reached, "it goes on beyond its end"))
            } else {
                self.stream.take(slice.rows, *reached, &buffer[..len], held, decoded)
            };
            taken.map_err(|corruption| Corruption { is_short: false, ..corruption.after("once unpacked,") })?;
            *reached += len as u64;
        }
        let Some(Unpacked { unpacker, reached, .. }) = self.unpacked.take_if(|_| slice.ends_rows) else {
            return Ok(());
        };
        unpacker.finish().map_err(|error| unpacker.corruption(packed.end, &error))?;
        Corruption::unless_inside("its unpacked content", 0, packed.inner.len, reached)
    }
}

impl Stream {
    fn take(
        &mut self,
        rows: Rows,
        offset: u64,
        bytes: &[u8],
        held: &mut Vec<u8>,
        decoded: &mut Decoded,
    ) -> Result<(), Corruption> {
        if !self.generated_files.is_empty() {
            return match first_difference(offset, bytes, &self.generated_files, |generated, at, out| {
                generated.fill(0, at, out)
            }) {
                Some(at) => Err(Corruption::new(format!("the byte at offset {at} is not the one that was written"))),
                None => Ok(()),
            };
        }
        self.check_file(offset, bytes)?;
        let end = offset + bytes.len() as u64;
        let decoder = registry::record_format(self.format).record_decoder();
        let within = |at: u64| (at.clamp(offset, end) - offset) as usize;
        while self.done < rows.count {
            let record = self.records.places_for(rows).get(rows.first + self.done);
            let part = &bytes[within(record.start)..within(record.end)];
            let is_last = record.end <= end;
            if decoder.is_none() && self.value_decoder.is_none() {
                self.take_plain(part, is_last, held, decoded);
            } else if !is_last || !held.is_empty() {
                held.extend_from_slice(part);
            }
            if !is_last {
                break;
            }
            let whole = if held.is_empty() { part } else { &held[..] };
            if let Some(decoder) = self.value_decoder {
                self.find_images(decoder, rows.first + self.done, record.start, whole, decoded)?;
            } else if let Some(decoder) = decoder {
                self.decode(decoder, record.start, whole, decoded)?;
            }
            held.clear();
            self.done += 1;
        }
        Ok(())
    }

    /// Decoding an array means gathering the sample in one buffer, however many requests brought it.
    fn take_plain(&mut self, part: &[u8], is_last: bool, array: &mut Vec<u8>, decoded: &mut Decoded) {
        decoded.bytes += part.len() as u64;
        if self.is_full {
            array.extend_from_slice(part);
            std::hint::black_box(&array);
        }
        if decoded.wants_checksum {
            self.sample_checksum.update(part);
            if is_last {
                decoded.add_checksum(std::mem::take(&mut self.sample_checksum).finalize());
            }
        }
    }

    fn decode(
        &mut self,
        decoder: RecordDecoder,
        start: u64,
        record: &[u8],
        decoded: &mut Decoded,
    ) -> Result<(), Corruption> {
        if !self.format.is_image() {
            return decoder(record, &self.records, self.is_full, decoded)
                .map_err(|corruption| corruption.within(start));
        }
        let actual = match OtherImage::of(record) {
            Some(image) => image.decoder,
            None => registry::record_format(actual_image_format(record).unwrap_or(self.format)).record_decoder(),
        };
        let decoder = actual.unwrap_or(decoder);
        let record = record.to_vec();
        let records = self.records.clone();
        let is_full = self.is_full;
        let mut result = *decoded;
        self.job =
            Some(Box::new(move || guarded(|| decoder(&record, &records, is_full, &mut result)).map(|()| result)));
        Ok(())
    }

    /// Decodes a record, and keeps its images for the decoding pool. Their pixels will count instead of their bytes.
    fn find_images(
        &mut self,
        decoder: ValueDecoder,
        sample: u64,
        start: u64,
        record: &[u8],
        decoded: &mut Decoded,
    ) -> Result<(), Corruption> {
        let mut image_bytes = 0;
        decoder(record, &self.records, true, decoded, &mut |value| {
            if let Some(image) = EmbeddedImage::of(value) {
                image_bytes += image.stored_bytes();
                self.images.push(FoundImage { image, sample, start });
            }
        })
        .map_err(|corruption| corruption.within(start))?;
        decoded.bytes -= image_bytes;
        Ok(())
    }

    /// The file's own checksum can be checked only by a read that covers its range.
    fn check_file(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Corruption> {
        let Some(checksum) = self.records.checksum() else {
            return Ok(());
        };
        if (offset..offset + bytes.len() as u64).contains(&checksum.ranges[0].start) {
            self.file_checksum = Default::default();
        }
        let (hasher, covered) = &mut self.file_checksum;
        let mut before = 0;
        let covered_before = *covered;
        for range in &checksum.ranges {
            let (start, end) = (range.start.max(offset), range.end.min(offset + bytes.len() as u64));
            if start < end && before + (start - range.start) == *covered {
                hasher.update(&bytes[(start - offset) as usize..(end - offset) as usize]);
                *covered += end - start;
            }
            before += range.end - range.start;
        }
        if *covered == before && *covered > covered_before && hasher.clone().finalize() != checksum.crc32 {
            return Err(Corruption::at(checksum.ranges[0].start, "the array's CRC-32 is wrong"));
        }
        Ok(())
    }
}

fn decode_images(images: &[FoundImage]) -> Result<Decoded, Corruption> {
    let mut decoded = Decoded::default();
    for FoundImage { image, sample, start } in images {
        decoded.bytes += image.decode().map_err(|corruption| corruption.in_sample(*sample).within(*start))?;
    }
    Ok(decoded)
}
