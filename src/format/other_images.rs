//! Images of kinds that wlrun does not generate. Loaders go by a file's content, so they take these images under their
//! own extensions, and also under names such as `.jpg`.

use std::fmt::Display;
use std::io::Cursor;

use super::interface::{Index, RecordDecoder};
use super::layout::{Detail, Records};
use super::source::little;
use super::{About, Corruption, Decoded};

/// This many bytes of a file's start show which kind of image it is.
pub const HEAD_BYTES: u64 = 34;
/// Pillow refuses an image with more pixels as a decompression bomb.
const MAX_PIXELS: u64 = 178_956_970;
/// The lengths of the versions of a BMP file's second header.
const BMP_HEADER_LENS: [u8; 7] = [12, 40, 52, 56, 64, 108, 124];

#[derive(Clone, Copy)]
pub struct OtherImage {
    pub description: &'static str,
    /// If another file could have the magic number by chance: the extensions that confirm it.
    confirming_extensions: Option<&'static [&'static str]>,
    /// This is `None` if wlrun cannot decode the image.
    pub decoder: Option<RecordDecoder>,
    /// The least length of the file, by its header.
    min_len: u64,
}

impl OtherImage {
    pub fn of(head: &[u8]) -> Option<Self> {
        let has = |offset: usize, variants: &[&[u8]]| {
            variants.iter().any(|magic| head.get(offset..).is_some_and(|rest| rest.starts_with(magic)))
        };
        let named = |description| Self { description, confirming_extensions: None, decoder: None, min_len: 0 };
        let if_named = |description, extensions| Self { confirming_extensions: Some(extensions), ..named(description) };
        Some(match head {
            _ if has(0, &[b"RIFF"]) && has(8, &[b"WEBP"]) => {
                Self { decoder: Some(decode_webp), min_len: 8 + little(&head[4..8]), ..named("a WebP image") }
            }
            _ if has(0, &[b"GIF87a", b"GIF89a"]) => Self { decoder: Some(decode_gif), ..named("a GIF image") },
            [b'B', b'M', ..] if has(15, &[&[0; 3]]) && BMP_HEADER_LENS.contains(&head[14]) => match Bitmap::of(head) {
                Some(bitmap) => Self { decoder: Some(decode_bmp), min_len: bitmap.end(), ..named("a BMP image") },
                None => named("a BMP image with compression, bit masks or an OS/2 header"),
            },
            _ if has(0, &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]) => named("a TIFF image"),
            _ if has(4, &[b"ftypavif", b"ftypavis"]) => named("an AVIF image"),
            _ if has(4, &[b"ftypheic", b"ftypheix", b"ftypmif1"]) => named("a HEIF image"),
            _ if has(0, &[b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"]) => named("a JPEG 2000 image"),
            _ if has(0, &[b"8BPS"]) => named("a Photoshop image"),
            _ if has(0, &[b"qoif"]) => named("a QOI image"),
            _ if has(0, &[b"DDS |"]) => named("a DDS image"),
            [0, 0, 1, 0, 1..=255, 0, ..] => if_named("an ICO image", &["ico"]),
            [0x0a, 0 | 2 | 3 | 5, 1, 1 | 2 | 4 | 8, ..] => if_named("a PCX image", &["pcx"]),
            [b'P', b'1'..=b'6', b'\n' | b'\r' | b' ', ..] => if_named("a Netpbm image", &["pbm", "pgm", "ppm", "pnm"]),
            _ => return None,
        })
    }

    /// Whether a file of this name is this image, and has not just its magic number by chance.
    pub fn is_certain(self, name: &str) -> bool {
        let extension = name.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
        self.confirming_extensions.is_none_or(|extensions| extensions.contains(&extension.as_str()))
    }

    /// The index of this image's file, which has `len` bytes.
    pub fn index(self, len: u64) -> Result<Index, Corruption> {
        Corruption::unless_inside(self.description, 0, self.min_len, len)?;
        let limit = if self.decoder.is_some() { "" } else { " with `decode = none`" };
        let note = format!("at least one file is {}, which any image format reads{limit}", self.description);
        let about = About { notes: vec![note], ..About::default() };
        if self.decoder.is_some() {
            return Ok(Index { about, ..Index::of_raw(len) });
        }
        let detail = Detail { undecodable: Some(self.description.into()), ..Detail::default() };
        Ok(Index { layout: Records::regular(len, 1, 0, len, len).with(detail).into(), about })
    }
}

fn invalid(kind: &str, error: impl Display) -> Corruption {
    Corruption::new(format!("the {kind} image does not decode: {error}"))
}

fn count_pixels(kind: &str, width: u64, height: u64) -> Result<usize, Corruption> {
    match width.saturating_mul(height) {
        pixels @ ..=MAX_PIXELS => Ok(pixels as usize),
        _ => Err(invalid(kind, format!("it claims {width} by {height} pixels"))),
    }
}

/// Like Pillow, this decodes only the first frame of an animation.
fn decode_webp(file: &[u8], _: &Records, _: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(file)).map_err(|error| invalid("WebP", error))?;
    let (width, height) = decoder.dimensions();
    let channels = if decoder.has_alpha() { 4 } else { 3 };
    let mut pixels = vec![0; count_pixels("WebP", width.into(), height.into())? * channels];
    decoder.read_image(&mut pixels).map_err(|error| invalid("WebP", error))?;
    decoded.image(file, pixels.len());
    Ok(())
}

/// Like Pillow, this decodes only the first frame, to one palette index for each pixel.
fn decode_gif(file: &[u8], _: &Records, _: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let failed = |error| invalid("GIF", error);
    let mut decoder = gif::Decoder::new(file).map_err(failed)?;
    let screen_width = u64::from(decoder.width());
    let screen_height = u64::from(decoder.height());
    let frame = decoder.next_frame_info().map_err(failed)?.ok_or_else(|| invalid("GIF", "it has no frame"))?;
    let width = screen_width.max(u64::from(frame.left) + u64::from(frame.width));
    let height = screen_height.max(u64::from(frame.top) + u64::from(frame.height));
    let mut pixels = vec![0; count_pixels("GIF", width, height)?];
    let frame_len = decoder.buffer_size();
    decoder.read_into_buffer(&mut pixels[..frame_len]).map_err(failed)?;
    decoded.image(file, pixels.len());
    Ok(())
}

/// The pixels of a BMP file without compression.
struct Bitmap {
    start: u64,
    width: u64,
    height: u64,
    bits: u64,
}

impl Bitmap {
    fn of(head: &[u8]) -> Option<Self> {
        let header = head.get(..HEAD_BYTES as usize).filter(|header| header[14] >= 40)?;
        let bits = little(&header[28..30]);
        // A negative height means that the top line comes first.
        let height = u64::from((little(&header[22..26]) as i32).unsigned_abs());
        let is_plain = little(&header[30..34]) == 0 && matches!(bits, 1 | 4 | 8 | 24 | 32);
        is_plain.then(|| Self { start: little(&header[10..14]), width: little(&header[18..22]), height, bits })
    }

    /// Each line is padded to a multiple of four bytes.
    fn line_len(&self) -> u64 {
        (self.width * self.bits).div_ceil(32) * 4
    }

    fn end(&self) -> u64 {
        self.line_len().saturating_mul(self.height).saturating_add(self.start)
    }
}

fn decode_bmp(file: &[u8], _: &Records, _: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let bitmap =
        Bitmap::of(file).filter(|bitmap| bitmap.width > 0).ok_or_else(|| invalid("BMP", "it has no pixels"))?;
    Corruption::unless_inside("a BMP image", 0, bitmap.end(), file.len() as u64)?;
    let width = bitmap.width as usize;
    let bits = bitmap.bits as usize;
    let channels = if bits > 8 { 3 } else { 1 };
    let mut pixels = Vec::with_capacity(count_pixels("BMP", bitmap.width, bitmap.height)? * channels);
    for line in file[bitmap.start as usize..bitmap.end() as usize].chunks(bitmap.line_len() as usize).rev() {
        if bits > 8 {
            pixels.extend(line.chunks_exact(bits / 8).take(width).flat_map(|blue| [blue[2], blue[1], blue[0]]));
        } else {
            pixels.extend(unpacked(line, width, bits));
        }
    }
    decoded.image(file, std::hint::black_box(pixels).len());
    Ok(())
}

/// Gives each of a line's pixels its own byte, as loaders do. A pixel has at most 8 `bits`.
pub fn unpacked(line: &[u8], width: usize, bits: usize) -> impl Iterator<Item = u8> {
    (0..width).map(move |pixel| (line[pixel * bits / 8] << (pixel * bits % 8)) >> (8 - bits))
}
