//! The ways of doing I/O, and the table of abilities that decides which of them combine.
//!
//! A phase uses several modes at once. For example, it may read with `Direct` through a `Tier` from a `Store`.
//! Two modes combine if each supports every ability that the other needs.

use super::words::{Deliver, Io};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoMode {
    Buffered,
    Direct,
    Mmap,
    Mpiio,
    /// The files are in an object store or in HDFS.
    Store,
    /// Reads go through a cache tier.
    Tier,
    /// The phase's verb is `copy`.
    Copy,
    Cuda,
    /// GPUDirect Storage.
    Gds,
    /// io_uring, which the engine chooses when the phase starts.
    Uring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    /// The mode works on the files of a file system.
    FileSystem,
    /// The mode works on a file that is opened with `O_DIRECT`.
    DirectIo,
    /// The mode makes plain read and write calls, which a layer such as the cache tier can wrap.
    Layers,
    /// The mode needs no blocking calls, so an asynchronous back end can issue its requests.
    NonBlocking,
    /// The mode can share its threads with the other members of a `mix` or an `each`.
    Groups,
    /// A worker may have a `depth` above 1.
    QueueDepth,
}

impl IoMode {
    /// The abilities that a mode needs of every other mode in the phase, and the abilities that it supports itself.
    fn needs_and_supports(self) -> (&'static [Ability], &'static [Ability]) {
        use Ability::{DirectIo, FileSystem, Groups, Layers, NonBlocking, QueueDepth};
        match self {
            Self::Buffered => (&[], &[FileSystem, Layers, NonBlocking, Groups, QueueDepth]),
            Self::Direct => (&[], &[FileSystem, DirectIo, Layers, NonBlocking, Groups, QueueDepth]),
            Self::Mmap => (&[FileSystem], &[FileSystem, Groups]),
            Self::Mpiio => (&[FileSystem], &[FileSystem, QueueDepth]),
            Self::Store => (&[], &[Layers, NonBlocking, Groups, QueueDepth]),
            Self::Tier => (&[Layers], &[FileSystem, DirectIo, Groups, QueueDepth]),
            Self::Copy => (&[Layers], &[FileSystem, DirectIo, QueueDepth]),
            Self::Cuda => (&[Layers], &[FileSystem, DirectIo, QueueDepth]),
            Self::Gds => (&[DirectIo, FileSystem, Layers], &[FileSystem, DirectIo, QueueDepth]),
            Self::Uring => (&[FileSystem, NonBlocking], &[FileSystem, DirectIo, NonBlocking, Groups, QueueDepth]),
        }
    }

    pub fn supports(self, ability: Ability) -> bool {
        self.needs_and_supports().1.contains(&ability)
    }

    /// The first ability that one of two different modes needs and the other lacks.
    pub fn conflict_with(self, other: Self) -> Option<Ability> {
        let unmet = |user: Self, provider: Self| {
            user.needs_and_supports().0.iter().copied().find(|ability| !provider.supports(*ability))
        };
        unmet(self, other).or(unmet(other, self))
    }

    pub fn combines_with(self, other: Self) -> bool {
        self.conflict_with(other).is_none()
    }

    pub fn of_io(io: Io) -> Self {
        match io {
            Io::Buffered => Self::Buffered,
            Io::Direct => Self::Direct,
            Io::Mmap => Self::Mmap,
            Io::Mpiio => Self::Mpiio,
        }
    }

    /// The mode that takes data to a real GPU, if `deliver` asks for one.
    pub fn of_delivery(deliver: Deliver) -> Option<Self> {
        match deliver {
            Deliver::Host | Deliver::Emulated => None,
            Deliver::Cuda => Some(Self::Cuda),
            Deliver::Gds => Some(Self::Gds),
        }
    }
}
