//! Reads that end in a GPU's memory: through pinned buffers, or with cuFile.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::pread;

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

pub struct GpuFile(Arc<Gpu>, Registered);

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

    pub fn open(self: &Arc<Self>, file: File) -> io::Result<GpuFile> {
        Ok(GpuFile(self.clone(), self.cuda.register(file)?))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Staging>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl GpuFile {
    /// Footers and indexes stay on the host.
    pub fn read(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        let Self(gpu, registered) = self;
        if !is_data {
            return Ok(pread(&registered.file, bytes, offset)?);
        }
        let spare = gpu.idle().pop().filter(|staging| staging.len >= bytes.len());
        let mut staging = spare.map_or_else(|| gpu.cuda.stage(gpu.ordinal, bytes.len().max(gpu.request)), Ok)?;
        staging.enter()?;
        let len = if gpu.cuda.has_cufile() {
            staging.read(registered, offset, bytes.len())?.min(bytes.len())
        } else {
            let len = pread(&registered.file, &mut staging.pinned()[..bytes.len()], offset)?;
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
