//! Resolves the location of each dataset's and model's folder.

use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Dataset, Generated, Model};
use crate::storage::Location;

pub trait Located {
    /// `data` is the `--data` location.
    fn location(&self, data: &Path) -> Result<Location, Diagnostic>;
}

impl Located for Generated {
    fn location(&self, data: &Path) -> Result<Location, Diagnostic> {
        Location::reach(self.folder(data), &self.connection)
    }
}

impl Located for Model {
    fn location(&self, data: &Path) -> Result<Location, Diagnostic> {
        Location::reach(self.folder(data), &self.connection)
    }
}

impl Located for Dataset {
    fn location(&self, data: &Path) -> Result<Location, Diagnostic> {
        match self {
            Self::Generated(generated) => generated.location(data),
            Self::Existing(existing) => Location::reach(self.folder(data), &existing.connection),
        }
    }
}
