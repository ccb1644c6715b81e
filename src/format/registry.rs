//! Each format's implementation, and how its files are recognised.

use super::damage::{Damage, guarded};
use super::interface::{FileFormat, Index};
use super::source::{GZIP_MAGIC, ReadAt, Store};
use super::table::Columnar;
use super::{
    csv, hdf5, indexed_binary, jpeg, lmdb, npy, npz, parquet, png, raw, safetensors, tfrecord, webdataset, zarr,
};
use crate::spec::Format;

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

/// The format that a file's extension stands for.
pub fn by_name(name: &str) -> Option<Format> {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let (_, extension) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
    // As in `train.tfrecord-00001-of-01024`.
    Some(match extension.split('-').next()? {
        "npy" => Format::Npy,
        "npz" => Format::Npz,
        "parquet" | "parq" | "pq" => Format::Parquet,
        "orc" => Format::Orc,
        "tfrecord" | "tfrecords" | "tfrec" => Format::Tfrecord,
        "tar" | "tgz" => Format::Webdataset,
        "h5" | "hdf5" | "he5" => Format::Hdf5,
        "mdb" | "lmdb" => Format::Lmdb,
        "jpg" | "jpeg" | "jpe" => Format::Jpeg,
        "png" => Format::Png,
        "csv" | "tsv" => Format::Csv,
        "safetensors" => Format::Safetensors,
        _ => return None,
    })
}

/// The format of a file whose name does not tell.
pub fn by_content(store: &dyn Store) -> Result<Format, Damage> {
    if indexed_binary::has_index(store)? {
        return Ok(Format::IndexedBinary);
    }
    let object = store.main()?;
    let head = <dyn ReadAt>::head(&*object, 512)?;
    let signatures: [(usize, &[u8], Format); 8] = [
        (0, super::orc::MAGIC, Format::Orc),
        (0, npy::MAGIC, Format::Npy),
        (0, parquet::MAGIC, Format::Parquet),
        (0, hdf5::MAGIC, Format::Hdf5),
        (0, png::MAGIC, Format::Png),
        (0, jpeg::MAGIC, Format::Jpeg),
        (16, lmdb::MAGIC, Format::Lmdb),
        (257, b"ustar", Format::Webdataset),
    ];
    let found = signatures.iter().find(|(at, magic, _)| head.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
    Ok(match found {
        Some((.., format)) => *format,
        None if tfrecord::starts(&object) => Format::Tfrecord,
        None => Format::Raw,
    })
}

/// Whether a file only serves another one, or the tool that wrote it.
pub fn is_companion(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".crc", ".idx", "lock.mdb", "-lock", "$folder$", "thumbs.db", "desktop.ini"].iter().any(|end| name.ends_with(end))
}
