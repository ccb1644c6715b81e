//! JPEG. A generated image is baseline noise of exactly the wanted size, made without an encoder.
//!
//! Its Huffman codes and their value bits always add up to one byte, so any byte below 0xfe is one
//! coefficient, and 64 random bytes are a block that decoders work through like any other.

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::interface::{FileFormat, ImageFormat, Implementation, Index, RecordDecoder};
use super::layout::Records;
use super::source::{Store, Walk};
use super::window::GeneratedFile;
use super::{Corruption, Decoded};
use crate::lang::spec::format_types::Jpeg;
use crate::lang::spec::{Container, Content, Described, Descriptor, DlioFiles, Magic, OnDisk, Sample};

const MAGIC: &[u8] = b"\xff\xd8\xff";
const END: &[u8] = b"\xff\xd9";
const COMMENT: u8 = 0xfe;
const SCAN: u8 = 0xda;
const BLOCK: u64 = 64;
/// A segment's marker and length, and the most that it can hold.
const SEGMENT_HEAD: u64 = 4;
const MAX_SEGMENT: u64 = 65_000;

impl Described for Jpeg {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "jpeg",
        extension: "jpg",
        known_extensions: &["jpg", "jpeg", "jpe"],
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
        has_31_bit_lengths: false,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "image_folder",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Jpeg);

struct Picture {
    width: u64,
    height: u64,
    channels: u64,
    len: u64,
}

impl Picture {
    fn new(content: &Content, file: u64) -> Self {
        let wanted = content.sample_bytes(file, 0);
        let mut picture = Self { width: 8, height: 8, channels: 1, len: 0 };
        if let Sample::Array { shape, .. } = &content.sample {
            picture.height = shape[0];
            picture.width = shape[1];
            picture.channels = *shape.get(2).unwrap_or(&1);
        } else {
            let blocks = (wanted.saturating_sub(picture.framing()) / BLOCK).max(1);
            // Among the nearly square shapes, choose the one that leaves the fewest bytes for comments to fill.
            let across = (blocks.isqrt()..=blocks.isqrt() * 4 / 3).min_by_key(|across| blocks % across).unwrap_or(1);
            picture.width = 8 * across;
            picture.height = 8 * (blocks / across);
        }
        Self { len: wanted.max(picture.framing() + picture.blocks() * BLOCK), ..picture }
    }

    fn blocks(&self) -> u64 {
        self.width.div_ceil(8) * self.height.div_ceil(8) * self.channels
    }

    /// The bytes of the file besides the image data, including one empty comment.
    fn framing(&self) -> u64 {
        (self.tables().len() + self.scan_header().len() + END.len()) as u64 + SEGMENT_HEAD
    }

    fn tables(&self) -> Vec<u8> {
        let [height, width] = [self.height, self.width].map(|side| (side as u16).to_be_bytes());
        let mut frame = [&[8][..], &height, &width, &[self.channels as u8]].concat();
        (1..=self.channels as u8).for_each(|channel| frame.extend([channel, 0x11, 0]));
        // One code of each length from 1 to 7, for values of 7 bits down to 1.
        let codes = |table: u8| [&[table][..], &[1; 7], &[0; 9], &[7, 6, 5, 4, 3, 2, 1]].concat();
        let segments = [
            segment(0xe0, b"JFIF\0\x01\x01\0\0\x01\0\x01\0\0"),
            segment(0xdb, &[&[0][..], &[1; 64]].concat()),
            segment(0xc0, &frame),
            segment(0xc4, &[codes(0x00), codes(0x10)].concat()),
        ];
        [&MAGIC[..2], &segments.concat()].concat()
    }

    fn scan_header(&self) -> Vec<u8> {
        let channels = (1..=self.channels as u8).flat_map(|channel| [channel, 0]);
        segment(SCAN, &[self.channels as u8].into_iter().chain(channels).chain([0, 63, 0]).collect::<Vec<u8>>())
    }

    fn render(&self, generated: &GeneratedFile) -> Vec<u8> {
        let mut out = vec![0; self.len as usize];
        generated.generator.fill(0, &mut out);
        let tables = self.tables();
        let scan_header = self.scan_header();
        let (front, rest) = out.split_at_mut(tables.len());
        front.copy_from_slice(&tables);
        let (mut spare, rest) =
            rest.split_at_mut(rest.len() - scan_header.len() - (self.blocks() * BLOCK) as usize - END.len());
        while !spare.is_empty() {
            let len = if spare.len() as u64 > MAX_SEGMENT + SEGMENT_HEAD { MAX_SEGMENT as usize } else { spare.len() };
            let comment = spare.split_off_mut(..len).expect("no more than is left");
            comment.iter_mut().for_each(|byte| *byte = (*byte).min(0xfd));
            comment[..4].copy_from_slice(&[[0xff, COMMENT], (len as u16 - 2).to_be_bytes()].concat());
        }
        let (front, rest) = rest.split_at_mut(scan_header.len());
        front.copy_from_slice(&scan_header);
        let (scan, end) = rest.split_at_mut(rest.len() - END.len());
        scan.iter_mut().for_each(|byte| *byte = (*byte).min(0xfd));
        // A block's first coefficient is a difference from the previous block's, so every second block undoes the
        // difference.
        let stride = (self.channels * BLOCK) as usize;
        for at in (0..scan.len()).step_by(BLOCK as usize) {
            scan[at] = if (at / stride).is_multiple_of(2) { scan[at] } else { !scan[at - stride] } & 0x7f;
        }
        end.copy_from_slice(END);
        out
    }
}

fn segment(marker: u8, data: &[u8]) -> Vec<u8> {
    [&[0xff, marker][..], &(data.len() as u16 + 2).to_be_bytes(), data].concat()
}

impl FileFormat for Jpeg {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        object.expect_magic(MAGIC, "a JPEG image")?;
        let len = object.size();
        let mut walk = Walk::new(&object, None, 4096);
        if object.bytes("its end", len - 2, 2)? != END {
            find_end(&mut walk)?;
        }
        Ok(Index::of_raw(len))
    }
}

impl ImageFormat for Jpeg {
    const DECODER: RecordDecoder = decode;

    /// One in 17 million random values has the magic number, so a known name or a chain of segments must follow it.
    fn starts(bytes: &[u8]) -> bool {
        if !bytes.starts_with(MAGIC) {
            return false;
        }
        let is_named = matches!(bytes.get(6..11), Some(b"JFIF\0" | b"Exif\0"));
        let after_segment = |start: usize| match *bytes.get(start..)? {
            [0xff, 0xc0..=0xfe, high, low, ..] => Some(start + 2 + usize::from(u16::from_be_bytes([high, low]))),
            _ => None,
        };
        // Every image has at least its quantisation tables, a frame and a scan.
        is_named || after_segment(2).and_then(after_segment).and_then(after_segment).is_some()
    }

    fn file_len(content: &Content, file: u64) -> u64 {
        Picture::new(content, file).len
    }

    fn render(generated: &GeneratedFile) -> Vec<u8> {
        Picture::new(&generated.content, generated.file).render(generated)
    }
}

/// Finds the end-of-image marker. Cameras append data after the image, and put thumbnails with their own end markers
/// before it.
fn find_end(walk: &mut Walk) -> Result<(), Corruption> {
    walk.skip("the signature", 2)?;
    while let [0xff, marker, high, low] = walk.take("a segment", SEGMENT_HEAD)?[..]
        && marker != SCAN
    {
        walk.skip("a segment", u64::from(u16::from_be_bytes([high, low]).saturating_sub(2)))?;
    }
    let mut last = 0;
    while let bytes @ [first, ..] = walk.peek()? {
        if [last, *first] == END || bytes.windows(2).any(|pair| pair == END) {
            return Ok(());
        }
        let len = bytes.len();
        last = bytes[len - 1];
        walk.advance(len);
    }
    Corruption::unless_inside("the end of the image", walk.at, END.len() as u64, walk.at)
}

/// JPEG has no checksums, so the only check is to decode it: strictly for `verify`, and as loaders do for `full`.
fn decode(file: &[u8], _: &Records, is_full: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let options = DecoderOptions::default().set_max_width(1 << 16).set_max_height(1 << 16).set_strict_mode(!is_full);
    let invalid = |error| match error {
        DecodeErrors::Unsupported(scheme) => {
            Corruption::undecodable(format!("wlrun cannot decode this kind of JPEG image ({scheme:?})"))
        }
        error => Corruption::new(format!("the JPEG image does not decode: {error}")),
    };
    let mut headers = JpegDecoder::new_with_options(ZCursor::new(file), options);
    headers.decode_headers().map_err(invalid)?;
    let info = headers.info().expect("the headers were decoded");
    // A block of 64 pixels takes at least one bit.
    if u64::from(info.width) * u64::from(info.height) > 8 * BLOCK * file.len() as u64 {
        return Err(Corruption::new(format!(
            "{} bytes cannot hold {} by {} pixels",
            file.len(),
            info.width,
            info.height
        )));
    }
    // Pillow keeps the one channel of a grey image, and the four channels of a CMYK image.
    let kept = headers.input_colorspace().filter(|space| matches!(space.num_components(), 1 | 4));
    let options = kept.map_or(options, |space| options.jpeg_set_out_colorspace(space));
    let pixels = JpegDecoder::new_with_options(ZCursor::new(file), options).decode().map_err(invalid)?;
    decoded.image(file, pixels.len());
    Ok(())
}
