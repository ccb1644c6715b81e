//! Resolves the location of each dataset's and model's folder.

use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Dataset, Generated, Model};
use crate::storage::Place;

pub trait Placed {
    /// `data` is the `--data` location.
    fn place(&self, data: &Path) -> Result<Place, Diagnostic>;
}

impl Placed for Generated {
    fn place(&self, data: &Path) -> Result<Place, Diagnostic> {
        Place::reach(self.folder(data), &self.connection)
    }
}

impl Placed for Model {
    fn place(&self, data: &Path) -> Result<Place, Diagnostic> {
        Place::reach(self.folder(data), &self.connection)
    }
}

impl Placed for Dataset {
    fn place(&self, data: &Path) -> Result<Place, Diagnostic> {
        match self {
            Self::Generated(generated) => generated.place(data),
            Self::Existing(existing) => Place::reach(self.folder(data), &existing.connection),
        }
    }
}
