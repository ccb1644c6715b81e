//! Reads that end in a GPU's memory: through pinned buffers, or with cuFile.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Source;
use super::cuda::{Cuda, Registered, Staging};

/// Direct reads are padded at both ends.
const PADDING: usize = 2 * 4096;

/// One thread's way to one GPU; or, without buffers, a phase's way to all.
pub struct Gpu {
    cuda: Arc<Cuda>,
    ordinal: usize,
    /// The largest request that is expected.
    request: usize,
    /// Whether the bytes are also wanted on the host, to be decoded.
    comes_back: bool,
    idle: Mutex<Vec<Staging>>,
}

/// It is registered with cuFile, if that reads it. The registration is dropped before the file.
pub struct GpuFile(Arc<Gpu>, Option<Registered>, Source);

impl std::fmt::Debug for Gpu {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "GPU {}", self.ordinal)
    }
}

impl Gpu {
    pub fn new(with_cufile: bool, request: u64, comes_back: bool) -> io::Result<Self> {
        Ok(Self {
            cuda: Cuda::load(with_cufile)?,
            ordinal: 0,
            request: request as usize + PADDING,
            comes_back,
            idle: Mutex::default(),
        })
    }

    /// A host's ranks take its GPUs in turn. The buffers are made now, since that takes long.
    pub fn for_rank(&self, rank: usize, buffers: usize) -> io::Result<Self> {
        let ordinal = rank % self.cuda.devices;
        let idle = (0..buffers).map(|_| self.cuda.stage(ordinal, self.request)).collect::<io::Result<_>>()?;
        Ok(Self { cuda: self.cuda.clone(), ordinal, idle: Mutex::new(idle), ..*self })
    }

    pub fn open(self: &Arc<Self>, source: Source) -> io::Result<GpuFile> {
        let registered = match &source {
            Source::File(file) if self.cuda.has_cufile() => Some(self.cuda.register(file)?),
            _ => None,
        };
        Ok(GpuFile(self.clone(), registered, source))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Staging>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl GpuFile {
    /// Footers and indexes stay on the host.
    pub fn read(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        let Self(gpu, registered, source) = self;
        if !is_data {
            return source.read(offset, bytes);
        }
        let spare = gpu.idle().pop().filter(|staging| staging.len >= bytes.len());
        let mut staging = spare.map_or_else(|| gpu.cuda.stage(gpu.ordinal, bytes.len().max(gpu.request)), Ok)?;
        staging.enter()?;
        let len = if let Some(registered) = registered {
            staging.read(registered, offset, bytes.len())?.min(bytes.len())
        } else {
            let len = source.read(offset, &mut staging.pinned()[..bytes.len()])?;
            staging.upload(len).map(|()| len)?
        };
        // What is checked is what arrived.
        if gpu.comes_back {
            staging.download(&mut bytes[..len])?;
        }
        gpu.idle().push(staging);
        Ok(len)
    }
}
