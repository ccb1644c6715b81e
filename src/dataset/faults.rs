//! What to tell the user of a file that is missing, short or corrupt.

use std::io;
use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::{Corruption, Files};
use crate::lang::spec::Format;

const REPAIR: &str =
    "to repair the dataset, remove the file if it exists and run `wlrun gen`, or run the phase that writes it";

/// The origin of the files, which decides the advice for a repair. wlrun can only recreate files that it wrote.
#[derive(Clone, Copy)]
pub enum Faults {
    Generated,
    Checkpoint,
    Existing(Format),
}

impl Faults {
    pub fn of(files: &Files) -> Self {
        match files.as_checkpoint() {
            Some(_) => Self::Checkpoint,
            None if files.are_existing() => Self::Existing(files.format),
            None => Self::Generated,
        }
    }

    fn with_repair(self, error: Diagnostic) -> Diagnostic {
        match self {
            Self::Generated => error.help(REPAIR),
            Self::Checkpoint => error.help("to replace the checkpoint, run the phase that saves it"),
            Self::Existing(_) => error,
        }
    }

    pub fn damaged(
        self,
        path: &Path,
        Corruption { reason, is_short, is_of_transform, field_help }: Corruption,
    ) -> Diagnostic {
        if let Some(help) = field_help {
            return Diagnostic::new(Code::Inapplicable, format!("in {}, {reason}", path.display())).on(path).help(help);
        }
        if is_of_transform {
            return Diagnostic::new(
                Code::Inapplicable,
                format!("`transform` does not fit {}: {reason}", path.display()),
            )
            .on(path);
        }
        let (code, state) = if is_short { (Code::ShortFile, "short") } else { (Code::CorruptFile, "corrupt") };
        let message = match self {
            Self::Generated | Self::Checkpoint => format!("{} is {state}: {reason}", path.display()),
            Self::Existing(format) => format!("cannot read {} as `{format}`: {reason}", path.display()),
        };
        self.with_repair(Diagnostic::new(code, message).on(path))
    }

    pub fn short(self, path: &Path, needed: u64) -> Diagnostic {
        let found = path.metadata().map_or("fewer".into(), |status| format!("only {}", status.len()));
        let reason = format!("it should have at least {needed} bytes, but has {found}");
        self.damaged(path, Corruption { is_short: true, ..Corruption::new(reason) })
    }

    /// A failed system call on one of a dataset's files.
    pub fn io(self, action: &str, path: &Path, error: &io::Error) -> Diagnostic {
        let error = Diagnostic::io(action, path, error);
        if error.code == Code::MissingFile { self.with_repair(error) } else { error }
    }
}

/// Encoding fails only on a limit of the format.
pub fn unwritable(path: &Path, corruption: Corruption) -> Diagnostic {
    Diagnostic::new(Code::Io, format!("cannot encode {}: {}", path.display(), corruption.reason)).on(path)
}
