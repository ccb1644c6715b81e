//! The type of a directory entry.

use std::io;

use rustix::fs::{FileType, Stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Missing,
    File {
        len: u64,
        links: u64,
    },
    Folder,
    SymbolicLink,
    /// A FIFO, a socket or a device. Opening one may block, or act on hardware.
    Special,
}

impl Node {
    pub(super) fn of(status: &Stat) -> Self {
        match FileType::from_raw_mode(status.st_mode) {
            #[allow(clippy::useless_conversion, reason = "the width of `st_nlink` depends on the system")]
            FileType::RegularFile => Self::File { len: status.st_size as u64, links: status.st_nlink.into() },
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::SymbolicLink,
            _ => Self::Special,
        }
    }

    /// The words that follow "it is" in a message.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::File { links: 2.., .. } => "a hard link, and so also another file",
            Self::File { .. } => "a file",
            Self::Folder => "a folder",
            Self::SymbolicLink => "a symbolic link",
            Self::Special => "a FIFO, a socket or a device",
        }
    }

    /// Fails unless the entry is a regular file or missing. A file that will be written must have no hard links.
    pub fn expect_file(self, writes: bool) -> io::Result<()> {
        match self {
            Self::Missing | Self::File { links: 0 | 1, .. } => Ok(()),
            Self::File { .. } if !writes => Ok(()),
            other => Err(io::Error::other(format!("it is {}", other.noun()))),
        }
    }
}
