//! A source and everything that it imports, parsed.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::bundled;
use super::evaluator::TopLevel;
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};
use crate::lang::syntax::{self, tree::Item};

const MAX_FILES: usize = 1000;

/// The interface through which the compiler reads files.
pub trait Reader {
    /// The text, and a path that is the same however the file is reached.
    fn read(&self, path: &Path) -> io::Result<(String, PathBuf)>;
}

#[derive(Debug, Default)]
pub struct Program {
    pub(super) files: Vec<File>,
    pub(super) errors: Vec<Diagnostic>,
    /// Whether every file that the caller asked for could be parsed.
    pub(super) is_whole: bool,
    pub(super) top_level: OnceLock<TopLevel>,
}

#[derive(Debug)]
pub(super) struct File {
    pub source: Arc<Source>,
    pub items: Vec<Item>,
    pub imports: Vec<Import>,
    location: Location,
}

#[derive(Debug)]
pub(super) struct Import {
    pub alias: Option<Span>,
    /// The index of the imported file, or `None` if it could not be loaded.
    pub file: Option<usize>,
}

#[derive(Debug, PartialEq)]
enum Location {
    Bundled,
    Disk(PathBuf),
    Memory,
}

impl Program {
    /// Loads a file or a bundled name.
    pub fn load(source: &Path, reader: &dyn Reader) -> Self {
        let mut program = Self { is_whole: true, ..Self::default() };
        program.add_root(source, reader);
        program
    }

    /// Loads a source from memory. Imports are relative to the source's name, as if it were a file.
    pub fn from_source(source: Arc<Source>, reader: &dyn Reader) -> Self {
        let mut program = Self::default();
        program.is_whole = program.add(source, Location::Memory).is_some();
        program.load_imports(0, reader);
        program
    }

    /// Loads a file that no other imports, and returns its index.
    pub fn add_root(&mut self, source: &Path, reader: &dyn Reader) -> Option<usize> {
        self.top_level.take();
        let first_new = self.files.len();
        let is_bundled = source.starts_with(bundled::PREFIX);
        let file = self.open(source, is_bundled, reader).unwrap_or_else(|error| {
            self.errors.push(error);
            None
        });
        self.is_whole &= file.is_some();
        self.load_imports(first_new, reader);
        file
    }

    fn load_imports(&mut self, mut next: usize, reader: &dyn Reader) {
        while let Some(file) = self.files.get(next) {
            let folder = Path::new(&file.source.name).parent().unwrap_or(Path::new("")).to_owned();
            let in_bundle = file.location == Location::Bundled;
            for item in file.items.clone() {
                let Item::Import(import) = item else { continue };
                let opened = if self.files[next].imports.len() >= MAX_FILES {
                    let error = Diagnostic::new(Code::Limit, format!("a file has more than {MAX_FILES} imports"));
                    self.errors.push(error.at(&import.span, "the limit is reached here"));
                    self.is_whole = false;
                    break;
                } else if import.path.starts_with(bundled::PREFIX) {
                    self.open(Path::new(&import.path), true, reader)
                } else {
                    self.open(&folder.join(&import.path), in_bundle, reader)
                };
                let file = opened.unwrap_or_else(|error| {
                    self.errors.push(error.at(&import.span, "imported here"));
                    None
                });
                self.files[next].imports.push(Import { alias: import.alias, file });
            }
            next += 1;
        }
    }

    fn open(&mut self, path: &Path, is_bundled: bool, reader: &dyn Reader) -> Result<Option<usize>, Diagnostic> {
        if self.files.len() >= MAX_FILES {
            return Err(Diagnostic::new(Code::Limit, format!("a program has more than {MAX_FILES} files")));
        }
        if is_bundled {
            return self.open_bundled(path);
        }
        let with_extension = path.with_added_extension("wl");
        let (path, read) = match (reader.read(path), path.extension().is_some_and(|extension| extension == "wl")) {
            (Err(error), false) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::IsADirectory) => {
                match reader.read(&with_extension) {
                    Err(second) if second.kind() == io::ErrorKind::NotFound => (path, Err(error)),
                    read => (with_extension.as_path(), read),
                }
            }
            (read, _) => (path, read),
        };
        let (text, canonical) = read.map_err(|error| Diagnostic::unreadable(path, &error))?;
        let location = Location::Disk(canonical);
        let known = self.files.iter().position(|file| file.location == location);
        Ok(known.or_else(|| self.add(Source::new(path.display().to_string(), text), location)))
    }

    fn open_bundled(&mut self, path: &Path) -> Result<Option<usize>, Diagnostic> {
        let mut normal = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => _ = normal.pop(),
                other => normal.push(other),
            }
        }
        let name = normal.to_string_lossy();
        let name = name.strip_suffix(".wl").unwrap_or(&name);
        let text = bundled::text(name).ok_or_else(|| {
            Diagnostic::new(Code::UnreadableSource, format!("wlrun bundles no `{name}`"))
                .choices(name, bundled::names().iter().map(String::as_str))
        })?;
        let known = self.files.iter().position(|file| file.location == Location::Bundled && file.source.name == name);
        Ok(known.or_else(|| self.add(Source::new(name, text), Location::Bundled)))
    }

    fn add(&mut self, source: Arc<Source>, location: Location) -> Option<usize> {
        let items = syntax::parse_file(&source, &mut self.errors)?;
        self.files.push(File { source, items, imports: Vec::new(), location });
        Some(self.files.len() - 1)
    }
}
