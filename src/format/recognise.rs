//! Which format a file has.

use super::source::{ReadAt, Store};
use super::{Damage, hdf5, indexed_binary, jpeg, lmdb, npy, parquet, png, tfrecord};
use crate::lang::spec::Format;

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
