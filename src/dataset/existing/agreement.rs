//! Checks that a sample means the same in all of a dataset's files.

use std::sync::OnceLock;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::About;

/// wlrun chooses each file's arrays from that file alone, so a file with few groups can look like a file of rows.
#[derive(Default)]
pub struct Agreement {
    /// A file whose samples are groups, and the glob for those groups.
    by_groups: OnceLock<(String, String)>,
    by_rows: OnceLock<String>,
}

impl Agreement {
    pub fn add(&self, file: &str, about: &About) {
        if let Some(glob) = &about.sample_groups {
            self.by_groups.get_or_init(|| (file.into(), glob.clone()));
        } else if about.chosen_arrays.as_ref().is_some_and(|arrays| !arrays.is_empty()) {
            self.by_rows.get_or_init(|| file.into());
        }
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        let (Some((grouped, glob)), Some(other)) = (self.by_groups.get(), self.by_rows.get()) else { return Ok(()) };
        let message = format!("a sample seems to be a group in {grouped}, but a row in {other}");
        Err(Diagnostic::new(Code::AmbiguousData, message)
            .help(format!("say what a sample is in the dataset, as in `arrays = [\"{glob}\"]`")))
    }
}
