//! The code that a format provides. Every format implements [`FileFormat`], and the traits that its container
//! needs: [`RecordFormat`], [`ArrayFormat`], [`StepFormat`] or [`TableFormat`].

use arrow_schema::SchemaRef;

use super::Corruption;
use super::about::About;
use super::decoder::Decoded;
use super::layout::{Grid, Layout, Lookups, MetadataRange, Place, Records};
use super::manifest::ManifestFormat;
use super::opening::OpeningStep;
use super::source::{Object, Store};
use super::stepped::SteppedFile;
use super::table::{FooterRequest, Opened, Overheads, ScanDetail, Sink, TableMetadata};
use super::window::{GeneratedFile, Window};
use crate::lang::spec::Content;

/// The result of reading a file's index.
pub struct Index {
    pub layout: Layout,
    pub about: About,
}

impl Index {
    /// A file that is one sample, or none if it is empty.
    pub fn of_raw(len: u64) -> Self {
        Self { layout: Records::regular(len, len.min(1), 0, len.max(1), len).into(), about: About::default() }
    }
}

/// The traits that a format implements. Each format's module has one of these, called `IMPLEMENTATION`.
#[derive(Clone, Copy)]
pub enum Implementation {
    Records(&'static dyn RecordFormat),
    Chunks(&'static dyn ArrayFormat),
    /// The format stores an array as records, unless the dataset asks for chunks.
    RecordsOrChunks(&'static dyn RecordFormat, &'static dyn ArrayFormat),
    Steps(&'static dyn StepFormat),
    Table(&'static dyn TableFormat),
}

pub trait FileFormat: Sync {
    /// Reads the index of a file that anyone may have written.
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption>;

    /// Whether a file has this format. Only a format without a magic number needs to look.
    fn recognises(&self, _store: &dyn Store) -> Result<bool, Corruption> {
        Ok(false)
    }

    /// The steps with which the format's library opens a file that it keeps, if it does more than read the header that
    /// the layout gives. `is_mapped` says whether the library maps the file.
    fn opening(&self, _layout: &Layout, _is_mapped: bool) -> Vec<OpeningStep> {
        Vec::new()
    }

    /// The code for the manifest, if the format's files are `OnDisk::FileInManifest`.
    fn manifest(&self) -> Option<&'static dyn ManifestFormat> {
        None
    }
}

/// A format in which each sample is one range of bytes, called its record.
pub trait RecordFormat: FileFormat {
    /// Says where the samples of a generated file lie, before any compression.
    fn lay_out(&self, content: &Content, file: u64) -> Records;

    /// The length of one of a generated file's objects. Object 0 holds the samples, and any others are indexes.
    fn object_len(&self, records: &Records, _object: u64) -> u64 {
        records.len
    }

    /// Generates the range of an object that lies in the window.
    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window);

    /// Returns the function that checks a record and extracts its sample, or `None` if a record is just the sample.
    fn record_decoder(&self) -> Option<RecordDecoder>;

    /// Returns the function that decodes a record in full, if a record has values that may be images.
    fn value_decoder(&self) -> Option<ValueDecoder> {
        None
    }

    /// Whether a value inside another format's sample is an image of this format, though perhaps a damaged one.
    fn is_image(&self, _value: &[u8]) -> bool {
        false
    }
}

/// The function gets a record, the layout of the record's file, and whether to decode the record in full.
pub type RecordDecoder = fn(&[u8], &Records, bool, &mut Decoded) -> Result<(), Corruption>;

/// Like a [`RecordDecoder`], but the function also passes each binary value of the record to its last argument.
pub type ValueDecoder = fn(&[u8], &Records, bool, &mut Decoded, SeeValue) -> Result<(), Corruption>;
pub type SeeValue<'a> = &'a mut dyn FnMut(&[u8]);

/// A format whose file is one picture, which is generated whole. Such a format is a [`RecordFormat`] with one record.
pub trait ImageFormat: FileFormat {
    const DECODER: RecordDecoder;

    /// Whether the bytes start as such an image does. Billions of random values must not pass this test by chance.
    fn starts(bytes: &[u8]) -> bool;

    /// The length of a generated file.
    fn file_len(content: &Content, file: u64) -> u64;

    /// Generates all the bytes of a file.
    fn render(generated: &GeneratedFile) -> Vec<u8>;
}

impl<T: ImageFormat> RecordFormat for T {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let len = T::file_len(content, file);
        Records::regular(len, 1, 0, len, content.sample_bytes(file, 0))
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        window.bytes(generated.memo::<Vec<u8>>(|| T::render(generated)));
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(T::DECODER)
    }

    fn is_image(&self, value: &[u8]) -> bool {
        T::starts(value)
    }
}

/// A format that stores an array as a grid of chunks.
pub trait ArrayFormat: FileFormat {
    /// Says where the chunks of a generated file lie, before any compression.
    fn lay_out_grid(&self, content: &Content, file: u64) -> Grid;

    /// The parts of a generated file's header that each row needs. If there are none, a reader reads the whole header.
    fn header_lookups(&self, _grid: &Grid) -> Lookups {
        Lookups::default()
    }

    /// Makes the bytes that follow the `chunks` of an object other than object 0. There may be none.
    fn shard_index(&self, grid: &Grid, chunks: &[Place]) -> Vec<u8>;

    /// Makes the start of object 0, which describes the array and is written last. `chunks` are in object 0.
    fn header(&self, content: &Content, grid: &Grid, chunks: &[Place]) -> Vec<u8>;

    /// Says whether a folder is an array or a group of arrays in this format.
    fn folder_kind(&self, folder: &Folder) -> Option<FolderKind>;
}

/// A format whose file is a folder, in which writers store raw blocks step by step. The format adds the metadata.
pub trait StepFormat: FileFormat {
    /// The names of the objects that hold metadata, from object 0 on. The data files follow them.
    fn metadata_names(&self) -> &'static [&'static str];

    fn data_name(&self, number: u64) -> String;

    fn metadata_len(&self, file: &SteppedFile, object: u64) -> u64;

    /// Generates the bytes at `offset` of an object that holds metadata.
    fn fill_metadata(&self, file: &SteppedFile, object: u64, offset: u64, out: &mut [u8]);

    /// The ranges of metadata that the first writer writes in a step, after its block.
    fn metadata_writes(&self, file: &SteppedFile, step: u64) -> Vec<MetadataRange>;

    /// Says whether a folder is a file in this format.
    fn folder_kind(&self, folder: &Folder) -> Option<FolderKind>;
}

/// A directory that a scan has reached.
pub struct Folder<'a> {
    /// Tells whether the folder holds a file of some name.
    pub has: &'a dyn Fn(&str) -> bool,
    /// Reads one of the folder's files, up to a number of bytes. A file that cannot be read is empty.
    pub read: &'a dyn Fn(&str, u64) -> Vec<u8>,
}

pub enum FolderKind {
    /// The folder is one array, which the file called `metadata` describes.
    Array { metadata: &'static str },
    /// The folder's subfolders are arrays or further groups.
    Group,
}

/// A format with groups of rows in which each column is stored separately.
pub trait TableFormat: FileFormat {
    /// Parses a footer, or asks for more of the file's end.
    fn open(&self, request: &FooterRequest) -> Result<Opened, Corruption>;

    /// Finds the groups of a file. A format that has no footer implements this.
    fn scan(&self, _object: &Object, _detail: ScanDetail) -> Result<Box<dyn TableMetadata>, Corruption> {
        unreachable!("a table with a footer is not scanned")
    }

    /// Undoes [`TableMetadata::to_stored`].
    fn restore(&self, _bytes: &[u8]) -> Option<Box<dyn TableMetadata>> {
        None
    }

    /// Starts a generated file.
    fn sink(&self, content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption>;

    /// The bytes that the format adds to the payload, for estimates.
    fn overheads(&self) -> Overheads;

    /// Whether a parsed footer never changes, so that later opens of the file can share it.
    fn can_share_footers(&self) -> bool;
}
