//! Names the kinds of files that wlrun has no format for, so that an error can say what a file is.

use super::other_images::OtherImage;
use super::source::GZIP_MAGIC;

/// Every magic number, of a format or of a foreign file, lies within this many bytes of a file's start.
pub const HEAD_BYTES: u64 = 512;

const LFS_POINTER: &str = "a Git LFS pointer (`git lfs pull` fetches the data)";
const ANNEX_POINTER: &str = "a git-annex pointer (`git annex get` fetches the data)";
const GZIP: &str = "compressed with gzip";
const ZSTD: &str = "compressed with zstd";
const ZIP: &str = "a ZIP archive";
const DICOM: &str = "a DICOM file";
const PICKLE: &str = "a Python pickle";
const PYTORCH: &str = "a PyTorch file, which holds a pickle";

/// An lzma file has no magic number. It starts with its usual settings, the size of its dictionary at one of the
/// levels from 0 to 9, and a length that is left open.
const LZMA_MAGIC: &[&[u8]] = &[
    b"\x5d\0\0\x04\0\xff\xff\xff\xff",
    b"\x5d\0\0\x10\0\xff\xff\xff\xff",
    b"\x5d\0\0\x20\0\xff\xff\xff\xff",
    b"\x5d\0\0\x40\0\xff\xff\xff\xff",
    b"\x5d\0\0\x80\0\xff\xff\xff\xff",
    b"\x5d\0\0\0\x01\xff\xff\xff\xff",
    b"\x5d\0\0\0\x02\xff\xff\xff\xff",
    b"\x5d\0\0\0\x04\xff\xff\xff\xff",
];

/// Each kind's description, the offset of its magic number, and the magic number's variants. The first match counts.
/// No magic number is shorter than three bytes, because a file of tokens can start with any two bytes.
const SIGNATURES: &[(&str, usize, &[&[u8]])] = &[
    (LFS_POINTER, 0, &[b"version https://git-lfs", b"version https://hawser"]),
    (ANNEX_POINTER, 0, &[b"/annex/objects/"]),
    (GZIP, 0, &[GZIP_MAGIC]),
    (ZSTD, 0, &[b"\x28\xb5\x2f\xfd"]),
    ("compressed with xz", 0, &[b"\xfd7zXZ\0"]),
    ("compressed with lzma", 0, LZMA_MAGIC),
    ("compressed with bzip2", 4, &[b"1AY&SY"]),
    ("compressed with lz4", 0, &[b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18"]),
    ("compressed with Snappy", 0, &[b"\xff\x06\0\0sNaPpY", b"\x82SNAPPY\0"]),
    ("compressed with lzip", 0, &[b"LZIP\x01"]),
    ("compressed with lzop", 0, &[b"\x89LZO\0"]),
    ("compressed with `compress` (LZW)", 0, &[b"\x1f\x9d\x90"]),
    (ZIP, 0, &[b"PK\x03\x04", b"PK\x05\x06"]),
    ("a 7z archive", 0, &[b"7z\xbc\xaf\x27\x1c"]),
    ("a RAR archive", 0, &[b"Rar!\x1a\x07"]),
    ("a SquashFS image", 0, &[b"hsqs"]),
    (PYTORCH, 0, &[b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"]),
    (PICKLE, 0, &[b"\x80\x04\x95", b"\x80\x05\x95", b"\x80\x02c", b"\x80\x03c"]),
    (PICKLE, 0, &[b"\x80\x02}q", b"\x80\x02]q", b"\x80\x03}q", b"\x80\x03]q"]),
    ("a GGUF model", 0, &[b"GGUF"]),
    ("an Avro file", 0, &[b"Obj\x01"]),
    ("a Hadoop SequenceFile", 0, &[b"SEQ\x06"]),
    ("an MXNet RecordIO file", 0, &[b"\x0a\x23\xd7\xce"]),
    ("a Riegeli or ArrayRecord file", 0, &[b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"]),
    ("an SQLite database", 0, &[b"SQLite format 3\0"]),
    ("a DuckDB database", 8, &[b"DUCK"]),
    ("a classic netCDF file", 0, &[b"CDF\x01", b"CDF\x02", b"CDF\x05"]),
    ("an HDF4 file", 0, &[b"\x0e\x03\x13\x01"]),
    ("a MATLAB file from before version 7.3", 0, &[b"MATLAB 5.0 MAT-file"]),
    ("a GRIB file", 0, &[b"GRIB"]),
    ("a FITS file", 0, &[b"SIMPLE  ="]),
    ("a ROOT file", 0, &[b"root\0"]),
    (DICOM, 128, &[b"DICM"]),
    ("a NIfTI file", 344, &[b"n+1\0", b"ni1\0"]),
    ("a NIfTI file", 4, &[b"n+2\0", b"ni2\0"]),
    ("an NRRD file", 0, &[b"NRRD000"]),
    ("an MP4 or QuickTime file of video or audio", 4, &[b"ftyp", b"moov"]),
    ("a Matroska or WebM video", 0, &[b"\x1a\x45\xdf\xa3"]),
    ("an AVI video", 8, &[b"AVI LIST"]),
    ("a WAV audio file", 8, &[b"WAVE"]),
    ("a FLAC audio file", 0, &[b"fLaC"]),
    ("an Ogg file of audio or video", 0, &[b"OggS"]),
    ("an MP3 audio file", 0, &[b"ID3\x02", b"ID3\x03", b"ID3\x04"]),
    ("a PDF document", 0, &[b"%PDF-"]),
    ("a WARC archive", 0, &[b"WARC/1."]),
];

/// What the start of a file shows, if the file has none of wlrun's formats.
#[derive(Clone, Copy, Debug)]
pub struct Foreign {
    /// The words that complete "the file is", or `None` if the file has no known magic number.
    pub description: Option<&'static str>,
    pub is_text: bool,
}

impl Foreign {
    pub fn of(head: &[u8]) -> Self {
        let image = OtherImage::of(head).filter(|image| image.is_certain(""));
        let signature = SIGNATURES.iter().find(|(_, offset, variants)| {
            variants.iter().any(|magic| head.get(*offset..).is_some_and(|rest| rest.starts_with(magic)))
        });
        let description = match signature {
            // A DICOM file may start with a TIFF header, so that programs without DICOM can show it.
            Some((DICOM, ..)) => Some(DICOM),
            _ if image.is_some() => image.map(|image| image.description),
            Some((ZIP, ..)) if head.windows(9).any(|name| name == b"/data.pkl") => Some(PYTORCH),
            signature => signature.map(|(description, ..)| *description),
        };
        let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
        Self { description, is_text }
    }

    /// Whether the magic number cannot be the start of a text file's own content.
    pub fn rules_out_text(self) -> bool {
        self.is_pointer() || (self.description.is_some() && !self.is_text)
    }

    /// Whether the file only stands in for data that was never fetched.
    pub fn is_pointer(self) -> bool {
        matches!(self.description, Some(LFS_POINTER | ANNEX_POINTER))
    }

    /// Whether the file is compressed with a codec that wlrun has.
    pub fn has_known_codec(self) -> bool {
        matches!(self.description, Some(GZIP | ZSTD))
    }

    pub fn is_dicom(self) -> bool {
        self.description == Some(DICOM)
    }

    pub fn is_zip(self) -> bool {
        self.description == Some(ZIP)
    }
}
