//! Each format's implementation.

use super::damage::{Damage, guarded};
use super::interface::{FileFormat, Index};
use super::source::{GZIP_MAGIC, Store};
use super::table::Columnar;
use super::{csv, hdf5, indexed_binary, jpeg, lmdb, npy, npz, png, raw, safetensors, tfrecord, webdataset, zarr};
use crate::lang::spec::Format;

pub fn of(format: Format) -> &'static dyn FileFormat {
    match format {
        Format::Raw => &raw::Raw,
        Format::Npy => &npy::Npy,
        Format::Npz => &npz::Npz,
        Format::Parquet => &Columnar(Format::Parquet),
        Format::Orc => &Columnar(Format::Orc),
        Format::Tfrecord => &tfrecord::Tfrecord,
        Format::Webdataset => &webdataset::Webdataset,
        Format::Hdf5 => &hdf5::Hdf5,
        Format::Zarr => &zarr::Zarr,
        Format::Lmdb => &lmdb::Lmdb,
        Format::Jpeg => &jpeg::Jpeg,
        Format::Png => &png::Png,
        Format::Csv => &csv::Csv,
        Format::IndexedBinary => &indexed_binary::IndexedBinary,
        Format::Safetensors => &safetensors::Safetensors,
    }
}

/// Image collections hold files whose extension is that of the other format, and loaders take them.
pub fn actual(format: Format, head: &[u8]) -> Format {
    match format {
        Format::Jpeg if head.starts_with(png::MAGIC) => Format::Png,
        Format::Png if head.starts_with(jpeg::MAGIC) => Format::Jpeg,
        _ => format,
    }
}

pub fn index(mut format: Format, store: &dyn Store) -> Result<Index, Damage> {
    if format.is_image() {
        format = actual(format, &store.main()?.head(8)?);
    }
    let name = store.name().to_ascii_lowercase();
    if name.ends_with(".gz") || name.ends_with(".tgz") {
        store.main()?.expect_magic(GZIP_MAGIC, "a gzip file")?;
    }
    guarded(|| of(format).index(store))
}
