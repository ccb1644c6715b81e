//! What to tell the user of a file that is missing, short or corrupt, or that wlrun cannot read.

use std::io;
use std::path::Path;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::{Cause, Corruption, Files, FolderTree};
use crate::lang::spec::Format;
use crate::storage::mounts;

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
            None if matches!(files.folder_tree.as_deref(), Some(FolderTree::Existing(_))) => {
                Self::Existing(files.format)
            }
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

    /// The error for a file that a format refused.
    pub fn damaged(self, path: &Path, Corruption { reason, is_short, cause, help }: Corruption) -> Diagnostic {
        let file = path.display();
        let (code, message) = match (cause, self) {
            (Cause::Transform, _) => (Code::Inapplicable, format!("`transform` does not fit {file}: {reason}")),
            (Cause::TooLarge, _) => (Code::Limit, format!("cannot decode {file}: {reason}")),
            // wlrun can read all that it writes, so only damage explains any other refusal of its own file.
            (_, Self::Generated | Self::Checkpoint) => {
                let (code, state) = if is_short { (Code::ShortFile, "short") } else { (Code::CorruptFile, "corrupt") };
                return self.with_repair(Diagnostic::new(code, format!("{file} is {state}: {reason}")).on(path));
            }
            (Cause::Field, _) => (Code::Inapplicable, format!("in {file}, {reason}")),
            (_, Self::Existing(format)) => {
                let code = match cause {
                    Cause::Unsupported => Code::Unsupported,
                    Cause::Foreign => Code::UnknownFormat,
                    Cause::Ambiguous => Code::AmbiguousData,
                    Cause::Unwritten => Code::MissingData,
                    _ if is_short => Code::ShortFile,
                    _ => Code::CorruptFile,
                };
                (code, format!("cannot read {file} as `{format}`: {reason}"))
            }
        };
        let error = Diagnostic::new(code, message).on(path);
        match help {
            Some(help) => error.help(help),
            None => error,
        }
    }

    pub fn short(self, path: &Path, needed: u64) -> Diagnostic {
        let found = path.metadata().map_or("fewer".into(), |status| format!("only {}", status.len()));
        let reason = format!("it should have at least {needed} bytes, but has {found}");
        self.damaged(path, Corruption { is_short: true, ..Corruption::new(reason) })
    }

    /// A failed system call on one of a dataset's files.
    pub fn io(self, action: &str, path: &Path, error: &io::Error) -> Diagnostic {
        let diagnostic = Diagnostic::io(action, path, error);
        match self {
            _ if diagnostic.code == Code::MissingFile => self.with_repair(diagnostic),
            Self::Generated | Self::Checkpoint if action != "read" => mounts::explain_refusal(diagnostic, path, error),
            _ => diagnostic,
        }
    }
}

/// The error of an untimed write.
pub fn write_error(path: &Path, error: &io::Error) -> Diagnostic {
    mounts::explain_refusal(Diagnostic::io("write", path, error), path, error)
}

/// Encoding fails only on a limit of the format.
pub fn unwritable(path: &Path, corruption: Corruption) -> Diagnostic {
    Diagnostic::new(Code::Io, format!("cannot encode {}: {}", path.display(), corruption.reason)).on(path)
}
