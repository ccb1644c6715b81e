//! Where generation puts the bytes of one file or object.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use rustix::fs::OFlags;
use tokio::task::JoinSet;

use crate::storage::remote::{self, PartSizing, Upload, wait_for};
use crate::storage::{self, Directory};

pub enum Sink {
    File(File),
    /// An upload and its parts in flight. Dropping them aborts the upload.
    Upload(Arc<Upload>, JoinSet<io::Result<()>>),
}

impl Sink {
    /// Opens a file or starts an upload. With `is_resumed`, a file keeps its content.
    pub fn open(
        directory: &Directory,
        name: &str,
        len: Option<u64>,
        part_sizing: PartSizing,
        is_resumed: bool,
    ) -> io::Result<Self> {
        if let Some((client, key)) = directory.object(name) {
            return Ok(Self::Upload(Arc::new(Upload::new(client, key, len, part_sizing)), JoinSet::new()));
        }
        let flags = OFlags::WRONLY | OFlags::CREATE;
        match directory.open_file(name, flags | OFlags::EXCL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if is_resumed {
                    directory.open_file(name, flags)
                } else {
                    directory.open_emptied(name)
                }
            }
            new => new,
        }
        .map(Self::File)
    }

    /// The best size for a write: the part size for an upload, and `of_file` for a file.
    pub fn request(&self, of_file: u64) -> u64 {
        if let Self::Upload(upload, _) = self { upload.part_len() } else { of_file }
    }

    /// Writes the first `len` bytes of `buffer`. An upload takes the buffer, and returns once fewer than
    /// `parts_at_once` parts are in flight.
    pub fn write(&mut self, offset: u64, buffer: &mut Vec<u8>, len: usize, parts_at_once: usize) -> io::Result<()> {
        let (upload, parts) = match self {
            Self::File(file) => return file.write_all_at(&buffer[..len], offset),
            Self::Upload(upload, parts) => (upload, parts),
        };
        for (index, part) in upload.gather(offset, Bytes::from(std::mem::take(buffer)).slice(..len)) {
            let upload = upload.clone();
            remote::spawn_in(parts, async move { upload.send(index, part).await });
            wait_for(await_parts(parts, parts_at_once - 1))?;
        }
        Ok(())
    }

    pub fn close(self) -> io::Result<()> {
        match self {
            Self::File(file) => storage::close(file).map(drop),
            Self::Upload(upload, mut parts) => {
                wait_for(await_parts(&mut parts, 0)).and_then(|()| wait_for(upload.finish(false))).map(drop)
            }
        }
    }
}

async fn await_parts(parts: &mut JoinSet<io::Result<()>>, left: usize) -> io::Result<()> {
    while parts.len() > left
        && let Some(ended) = parts.join_next().await
    {
        ended??;
    }
    Ok(())
}
