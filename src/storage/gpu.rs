//! Reads that end in a GPU's memory: through pinned buffers, or with cuFile.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::cuda::{Cuda, Registered, Staging};
use super::layer::{Layer, LayerFile};
use super::{Access, Source};

/// cuFile reads straight into the GPU only if a read's offset and length are multiples of this.
pub const GDS_ALIGNMENT: u64 = 4096;

/// One thread's access to one GPU. A phase holds an instance without buffers, from which the threads' instances are
/// made.
pub struct Gpu {
    cuda: Arc<Cuda>,
    /// In a phase's instance, this is the GPU of the host's first rank.
    ordinal: usize,
    /// The largest request that is expected.
    request: usize,
    /// Whether the bytes are also wanted on the host, to be decoded.
    copies_to_host: bool,
    idle: Mutex<Vec<Staging>>,
}

/// An open file, with its cuFile registration if cuFile reads it. The registration is dropped before the file.
struct GpuFile(Arc<Gpu>, Option<Registered>, Source);

impl std::fmt::Debug for Gpu {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "GPU {}", self.ordinal)
    }
}

impl Gpu {
    /// `earlier_ranks` is the number of other ranks on this machine that take their GPUs first.
    pub fn new(with_cufile: bool, earlier_ranks: usize, request: u64, copies_to_host: bool) -> io::Result<Self> {
        let cuda = Cuda::load(with_cufile)?;
        Ok(Self {
            ordinal: earlier_ranks % cuda.devices,
            cuda,
            // Direct reads are padded at both ends.
            request: (request + 2 * crate::base::os::safe_alignment()) as usize,
            copies_to_host,
            idle: Mutex::default(),
        })
    }

    /// The GPU of one of this host's ranks. A machine's GPUs go to its ranks round-robin.
    pub fn ordinal_of(&self, rank: usize) -> usize {
        (self.ordinal + rank) % self.cuda.devices
    }

    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Staging>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Layer for Gpu {
    fn open(self: Arc<Self>, below: &Access, name: &str, _: Option<u64>) -> io::Result<Box<dyn LayerFile>> {
        // cuFile refuses a descriptor that was opened with the directory's guard flags.
        let source = Source::open_timed(&below.directory, name, below.direct_flag())?;
        if let Source::File(file) = &source {
            below.note_open(name, file)?;
        }
        let registered = match &source {
            Source::File(file) if self.cuda.has_cufile() => Some(self.cuda.register(file)?),
            _ => None,
        };
        Ok(Box::new(GpuFile(self, registered, source)))
    }

    /// The buffers are allocated now, since allocation is slow.
    fn for_rank(&self, rank: usize, queue_depth: usize) -> io::Result<Option<Arc<dyn Layer>>> {
        let ordinal = self.ordinal_of(rank);
        let idle = (0..queue_depth).map(|_| self.cuda.stage(ordinal, self.request)).collect::<io::Result<_>>()?;
        Ok(Some(Arc::new(Self { cuda: self.cuda.clone(), ordinal, idle: Mutex::new(idle), ..*self })))
    }
}

impl LayerFile for GpuFile {
    fn len(&self) -> io::Result<u64> {
        self.2.len()
    }

    /// Footers and indexes stay on the host.
    fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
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
        // Copy the bytes back, so that decoding checks what really arrived on the GPU.
        if gpu.copies_to_host {
            staging.download(&mut bytes[..len])?;
        }
        gpu.idle().push(staging);
        Ok(len)
    }
}
