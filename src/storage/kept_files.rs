//! Open files that a back end hands to a worker, which keeps them while it works on other files.

use std::any::Any;
use std::io;
use std::sync::Arc;

/// An open file of any back end. The file is closed when its last holder lets go of it.
pub type KeptFile = Arc<dyn OpenFile>;

pub trait OpenFile: Any + Send + Sync {
    /// Ends an epoch after which the file stays open. With `unmaps_pages`, nothing then holds the file's pages in the
    /// page cache.
    fn end_epoch(&self, _unmaps_pages: bool) -> io::Result<()> {
        Ok(())
    }
}

impl OpenFile for std::fs::File {}

impl OpenFile for super::handle::Handle {}

impl OpenFile for super::remote::Reader {}

/// Gives a kept file back the type that it has in its back end.
pub(super) fn restore<T: OpenFile>(file: KeptFile) -> Arc<T> {
    let file: Arc<dyn Any + Send + Sync> = file;
    file.downcast().expect("a file returns to the kind of back end that opened it")
}
