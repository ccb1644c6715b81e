//! Layers, which change how the blocking back end moves a file's bytes: the cache tier, `copy`, the GPU and MPI-IO.
//!
//! The back end knows no layer by name. The table in `lang/spec/io_modes.rs` says where each may be used.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use super::Access;

pub trait Layer: Debug + Send + Sync {
    /// Opens a file through the layer. `below` opens it as the phase would without the layer. `upload_size` is the
    /// final size of a written file, if it is known.
    fn open(self: Arc<Self>, below: &Access, name: &str, upload_size: Option<u64>) -> io::Result<Box<dyn LayerFile>>;

    /// The instance for a thread that serves one of this host's ranks with this queue depth, if threads cannot share
    /// the layer.
    fn for_rank(&self, _rank: usize, _queue_depth: usize) -> io::Result<Option<Arc<dyn Layer>>> {
        Ok(None)
    }
}

/// A file that is open through a layer. Several threads may transfer at once.
pub trait LayerFile: Send + Sync {
    /// The length of a file that is read.
    fn len(&self) -> io::Result<u64>;

    /// Reads or writes once. `is_data` is false for a footer or an index.
    fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize>;

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Returns the bytes of an upload that were never sent. `is_cut` says that a deadline stopped the writes early.
    fn close(self: Box<Self>, _is_cut: bool) -> io::Result<u64> {
        Ok(0)
    }
}
