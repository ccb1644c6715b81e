//! wlrun changes or removes only what it can show that it wrote. A name is no proof, so the content decides.
//!
//! An empty file or directory has no content, and no data to lose. It is wlrun's if the marker has claimed its name.
//!
//! A dataset is opened for writing only through [`Owner::check`], and its files are removed only by [`Owner::remove`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::os;
use crate::base::supervise::Cancel;
use crate::format::{Authorship, Corruption, Files, MANIFEST_SCHEMA, ObjectSample};
use crate::lang::spec::RENAMED_SUFFIX;
use crate::storage::{Directory, Node, Source};

/// Something that has one of wlrun's names, and that wlrun must leave alone.
#[derive(Debug)]
pub struct Foreign {
    pub path: PathBuf,
    /// The words that follow the path in a message, such as "is a folder".
    reason: String,
    /// Whether it is a copy whose source is gone.
    pub is_orphan: bool,
}

impl Foreign {
    pub fn of(directory: &Directory, name: &str, node: Node) -> Self {
        Self { path: directory.path().join(name), reason: format!("is {}", node.noun()), is_orphan: false }
    }

    /// Something that has the name of one of wlrun's folders.
    pub fn obstacle(directory: &Directory, name: &str) -> Self {
        Self::of(directory, name, directory.node(name).unwrap_or(Node::Special))
    }

    pub fn content(path: &Path) -> Self {
        Self { path: path.into(), reason: "does not hold what wlrun writes there".into(), is_orphan: false }
    }

    pub fn orphan(path: &Path) -> Self {
        let reason = "may be the only copy of its data, because its source is gone or shorter".into();
        Self { path: path.into(), reason, is_orphan: true }
    }
}

impl From<Foreign> for Diagnostic {
    fn from(Foreign { path, reason, is_orphan }: Foreign) -> Self {
        let help = if is_orphan {
            "restore the source, move the file away, or remove it if you do not need it; or choose another `path`"
        } else {
            "move it away, or remove it if it is a damaged file of wlrun's; or choose another `path` or `--data`"
        };
        Self::new(Code::ForeignFolder, format!("{} {reason}, so wlrun leaves it alone", path.display()))
            .on(&path)
            .help(help)
    }
}

/// Checks which files of one dataset or checkpoint wlrun has written.
pub struct Owner<'a> {
    directory: &'a Directory,
    files: &'a Files,
    authorship: Authorship,
    /// The files below index `finished` were finished, and the files from index `claimed` on were never begun.
    finished: u64,
    claimed: u64,
}

impl<'a> Owner<'a> {
    pub fn new(directory: &'a Directory, files: &'a Files, salts: &[u64], finished: u64, claimed: u64) -> Self {
        Self { directory, files, authorship: Authorship::new(files, salts), finished, claimed }
    }

    /// Fails unless each of `files` is missing or wlrun's. A file that will be written in place must have no hard
    /// links.
    pub fn check(&self, files: &[u64], writes_in_place: bool, cancel: &Cancel) -> Result<(), Diagnostic> {
        let check = |file: &u64| {
            let _scope = cancel.enter_scope();
            cancel.check()?;
            self.examine(*file, writes_in_place)?.map(drop).map_err(Diagnostic::from)
        };
        let first_error = || files.par_iter().find_map_first(|file| check(file).err());
        self.directory.location.in_parallel(first_error).map_or(Ok(()), Err)
    }

    /// Checks one file that is about to be written in place.
    pub fn check_one(&self, file: u64) -> Result<(), Diagnostic> {
        self.examine(file, true)?.map(drop).map_err(Diagnostic::from)
    }

    /// Whether a file is missing or wlrun's.
    pub fn accepts(&self, file: u64) -> Result<bool, Diagnostic> {
        Ok(self.examine(file, false)?.is_ok())
    }

    /// Removes a file if it is wlrun's, and gives whether it was there.
    pub fn remove(&self, file: u64) -> Result<Result<bool, Foreign>, Diagnostic> {
        let names = match self.examine(file, false)? {
            Ok(names) => names,
            Err(foreign) => return Ok(Err(foreign)),
        };
        let failed = |name: &str, error| self.directory.location.join(name).fault("remove", &error);
        for name in self.files.objects(file).into_iter().map(|object| self.files.name(file, object)) {
            self.directory.remove_draft(&name).map_err(|error| failed(&name, error))?;
        }
        for name in &names {
            let remove = if self.files.are_directories() { Directory::remove_folder } else { Directory::remove };
            remove(self.directory, name).map_err(|error| failed(name, error))?;
        }
        if self.files.format.is_folder() {
            _ = self.directory.location.join(self.files.stem(file)).remove_folder();
        }
        Ok(Ok(!names.is_empty()))
    }

    /// The names under which a dataset's directory exists, if each is wlrun's. A `rename` that was stopped leaves a
    /// directory under its second name.
    fn examine_directory(&self, file: u64) -> Result<Result<Vec<String>, Foreign>, Diagnostic> {
        let directory = self.directory;
        let mut names = Vec::new();
        for name in [self.files.stem(file), self.files.stem(file) + RENAMED_SUFFIX] {
            let location = directory.location.join(&name);
            let failed = |error| location.fault("look at", &error);
            let reason = match directory.node(&name).map_err(failed)? {
                Node::Missing => continue,
                Node::Folder if file >= self.claimed => "is a folder that wlrun did not make",
                Node::Folder if location.path.read_dir().map_err(failed)?.next().is_some() => "is not empty",
                Node::Folder => {
                    names.push(name);
                    continue;
                }
                other => return Ok(Err(Foreign::of(directory, &name, other))),
            };
            return Ok(Err(Foreign { is_orphan: false, path: location.path, reason: reason.into() }));
        }
        Ok(Ok(names))
    }

    /// The names of the file's objects that exist, if all of them are wlrun's.
    fn examine(&self, file: u64, writes_in_place: bool) -> Result<Result<Vec<String>, Foreign>, Diagnostic> {
        if self.files.are_directories() {
            return self.examine_directory(file);
        }
        let directory = self.directory;
        let node =
            |name: &str| directory.node(name).map_err(|error| directory.location.join(name).fault("look at", &error));
        if self.files.format.is_folder() && !directory.location.is_remote() {
            let folder = self.files.stem(file);
            match node(&folder)? {
                Node::Folder => {}
                Node::Missing => return Ok(Ok(Vec::new())),
                other => return Ok(Err(Foreign::of(directory, &folder, other))),
            }
        }
        let failure = OnceLock::new();
        let mut objects = BTreeMap::new();
        for object in self.files.objects(file) {
            let name = self.files.name(file, object);
            match node(&name)? {
                Node::Missing => {}
                // An empty file has no content to judge by, so its name must have been wlrun's.
                Node::File { len: 0, .. } if file >= self.claimed => {
                    return Ok(Err(Foreign::content(&directory.path().join(name))));
                }
                Node::File { len, links } if links <= 1 || !writes_in_place => {
                    objects.insert(object, StoredObject { directory, name, len, failure: &failure });
                }
                other => return Ok(Err(Foreign::of(directory, &name, other))),
            }
        }
        let names: Vec<String> = objects.values().map(|object| object.name.clone()).collect();
        if names.is_empty() {
            return Ok(Ok(names));
        }
        let path = |object| directory.path().join(self.files.name(file, object));
        match self.authorship.first_foreign(file, objects, (self.finished..self.claimed).contains(&file)) {
            Ok(None) => Ok(Ok(names)),
            Ok(Some(object)) => Ok(Err(Foreign::content(&path(object)))),
            Err(corruption) => Err(failure.get().cloned().unwrap_or_else(|| super::unwritable(&path(0), corruption))),
        }
    }
}

/// Checks that the manifest called `name` is missing or wlrun's.
pub fn examine_manifest(directory: &Directory, name: &str) -> Result<Result<(), Foreign>, Diagnostic> {
    let start = format!("{{\n  \"schema\": \"{MANIFEST_SCHEMA}\"");
    let file = directory.location.join(name);
    let failed = |error| file.fault("check", &error);
    Ok(match directory.node(name).map_err(failed)? {
        Node::Missing => Ok(()),
        // On a mount without `rename`, a killed process leaves an empty manifest.
        Node::File { len: 0, .. } => Ok(()),
        Node::File { .. } if file.read(start.len() as u64).map_err(failed)? == Some(start.clone().into_bytes()) => {
            Ok(())
        }
        Node::File { .. } => Err(Foreign::content(&file.path)),
        other => Err(Foreign::of(directory, name, other)),
    })
}

/// Removes the manifest called `name` if it is wlrun's.
pub fn remove_manifest(directory: &Directory, name: &str) -> Result<Result<(), Foreign>, Diagnostic> {
    let examined = examine_manifest(directory, name)?;
    if examined.is_ok() {
        let removed = directory.remove_draft(name).and_then(|()| directory.remove(name));
        removed.map_err(|error| directory.location.join(name).fault("remove", &error))?;
    }
    Ok(examined)
}

/// An object that is reopened for each read, since a Zarr array may have more objects than a process has descriptors.
struct StoredObject<'a> {
    directory: &'a Directory,
    name: String,
    len: u64,
    /// The storage's error, if a read has failed.
    failure: &'a OnceLock<Diagnostic>,
}

impl ObjectSample for StoredObject<'_> {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>, Corruption> {
        let mut bytes = vec![0; len as usize];
        let mut read = || {
            let source = Source::open(self.directory, &self.name)?;
            let mut done = 0;
            while done < bytes.len() {
                let at = offset + done as u64;
                let rest = &mut bytes[done..];
                done += match &source {
                    Source::File(file) => os::read_uncached(file, at, rest),
                    Source::Object(_) => source.read(at, rest),
                }
                .and_then(|len| if len > 0 { Ok(len) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) })?;
            }
            Ok(())
        };
        read().map_err(|error: std::io::Error| {
            _ = self.failure.set(self.directory.location.join(&self.name).fault("check", &error));
            Corruption::new(error)
        })?;
        Ok(bytes)
    }

    fn next_data(&self, from: u64) -> Option<u64> {
        if self.directory.location.is_remote() {
            return Some(from);
        }
        match Source::open(self.directory, &self.name) {
            Ok(Source::File(file)) => os::next_data(&file, from),
            _ => Some(from),
        }
    }
}
