//! PNG. A generated image is noise of exactly the wanted size, stored as any encoder stores noise.

use super::interface::{FileFormat, ImageFormat, Implementation, Index, RecordDecoder};
use super::layout::Records;
use super::other_images::unpacked;
use super::source::{Store, Walk};
use super::window::GeneratedFile;
use super::{Corruption, Decoded};
use crate::lang::spec::format_types::Png;
use crate::lang::spec::{Container, Content, Described, Descriptor, DlioFiles, Magic, OnDisk, Sample};

const MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";
const END: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";
/// A chunk's length, type and checksum.
const CHUNK_FRAMING: u64 = 12;
/// The signature, four chunks, the image's header, and zlib's header and checksum.
const FRAMING: u64 = 8 + 4 * CHUNK_FRAMING + 13 + 6;
/// The header of a stored deflate block, and the most that one holds.
const BLOCK_HEAD: u64 = 5;
const MAX_BLOCK: u64 = 65_535;

impl Described for Png {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "png",
        extension: "png",
        known_extensions: &["png"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        companion_endings: &[],
        is_built_in: true,
        container: Container::Image,
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: Some(DlioFiles::Uncountable),
        max_sample_bytes: Some(256 << 20),
        max_samples_per_file: None,
        refusal: |_| None,
        has_31_bit_lengths: true,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "image_folder",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Png);

struct Picture {
    width: u64,
    height: u64,
    channels: u64,
    len: u64,
}

impl Picture {
    fn new(content: &Content, file: u64) -> Self {
        let wanted = content.sample_bytes(file, 0);
        let (height, width, channels) = match &content.sample {
            Sample::Array { shape, .. } => (shape[0], shape[1], *shape.get(2).unwrap_or(&1)),
            _ => {
                let room = wanted.saturating_sub(FRAMING + wanted.div_ceil(MAX_BLOCK) * BLOCK_HEAD).max(2);
                (room.isqrt(), room / room.isqrt() - 1, 1)
            }
        };
        let picture = Self { width, height, channels, len: 0 };
        Self { len: wanted.max(picture.least_len()), ..picture }
    }

    /// Each line starts with the number of its filter.
    fn lines_len(&self) -> u64 {
        self.height * (1 + self.width * self.channels)
    }

    fn least_len(&self) -> u64 {
        FRAMING + self.lines_len() + self.lines_len().div_ceil(MAX_BLOCK) * BLOCK_HEAD
    }

    fn render(&self, generated: &GeneratedFile) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.len as usize);
        out.extend(MAGIC);
        chunk(&mut out, b"IHDR", |out| {
            out.extend([self.width, self.height].iter().flat_map(|side| (*side as u32).to_be_bytes()));
            out.extend([8, if self.channels == 3 { 2 } else { 0 }, 0, 0, 0]);
        });
        // A private chunk, which decoders pass over, makes up the size.
        chunk(&mut out, b"paDd", |out| _ = append_noise(out, generated, self.lines_len(), self.len - self.least_len()));
        chunk(&mut out, b"IDAT", |out| {
            out.extend([0x78, 0x01]);
            let line_len = 1 + self.width * self.channels;
            let mut checksum = simd_adler32::Adler32::new();
            // Each block is finished while it is still in the CPU's cache.
            for start in (0..self.lines_len()).step_by(MAX_BLOCK as usize) {
                let len = (self.lines_len() - start).min(MAX_BLOCK);
                out.push(u8::from(start + len == self.lines_len()));
                out.extend([len as u16, !(len as u16)].iter().flat_map(|len| len.to_le_bytes()));
                let block = append_noise(out, generated, start, len);
                let first_filter = start.next_multiple_of(line_len) - start;
                block.iter_mut().skip(first_filter as usize).step_by(line_len as usize).for_each(|filter| *filter %= 5);
                checksum.write(block);
            }
            out.extend(checksum.finish().to_be_bytes());
        });
        out.extend(END);
        out
    }
}

/// Appends `len` bytes of the file's payload from `offset` on, and returns those bytes.
fn append_noise<'a>(out: &'a mut Vec<u8>, generated: &GeneratedFile, offset: u64, len: u64) -> &'a mut [u8] {
    let start = out.len();
    out.resize(start + len as usize, 0);
    generated.generator.fill(offset, &mut out[start..]);
    &mut out[start..]
}

fn chunk(out: &mut Vec<u8>, kind: &[u8; 4], data: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([[0; 4], *kind].concat());
    data(out);
    let len = (out.len() - start - 8) as u32;
    out[start..start + 4].copy_from_slice(&len.to_be_bytes());
    out.extend(crc32fast::hash(&out[start + 4..]).to_be_bytes());
}

impl FileFormat for Png {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        object.expect_magic(MAGIC, "a PNG image")?;
        let len = object.size();
        let mut walk = Walk::new(&object, None, 4096);
        if !object.bytes("its end", len.saturating_sub(CHUNK_FRAMING), CHUNK_FRAMING).is_ok_and(|end| end == END) {
            walk.skip("the signature", MAGIC.len() as u64)?;
            while let [a, b, c, d, kind @ ..] = &walk.take("a chunk", 8)?[..]
                && kind != b"IEND"
            {
                walk.skip("a chunk", u64::from(u32::from_be_bytes([*a, *b, *c, *d])) + 4)?;
            }
        }
        Ok(Index::of_raw(len))
    }
}

impl ImageFormat for Png {
    const DECODER: RecordDecoder = decode;

    fn starts(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    fn file_len(content: &Content, file: u64) -> u64 {
        Picture::new(content, file).len
    }

    fn render(generated: &GeneratedFile) -> Vec<u8> {
        Picture::new(&generated.content, generated.file).render(generated)
    }
}

fn decode(file: &[u8], _: &Records, _: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let invalid = |error| Corruption::new(format!("the PNG image does not decode: {error}"));
    let mut options = png::DecodeOptions::default();
    options.set_skip_ancillary_crc_failures(false);
    let mut reader =
        png::Decoder::new_with_options(std::io::Cursor::new(file), options).read_info().map_err(invalid)?;
    // Deflate grows at most 1,032 times.
    let len = reader.output_buffer_size().filter(|len| *len / 1032 <= file.len());
    let mut pixels = vec![0; len.ok_or_else(|| Corruption::new("the PNG image claims more pixels than it can hold"))?];
    let frame = reader.next_frame(&mut pixels).map_err(invalid)?;
    reader.finish().map_err(invalid)?;
    let bits = frame.bit_depth as usize;
    if bits < 8 {
        let lines = pixels.chunks_exact(frame.line_size);
        pixels = std::hint::black_box(lines.flat_map(|line| unpacked(line, frame.width as usize, bits)).collect());
    }
    decoded.image(file, pixels.len());
    Ok(())
}
