//! Lists the entries of a dataset's folder that have the dataset's names. The cost grows with the files that exist, not
//! with the files that are declared.

use std::io;
use std::ops::Range;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::lang::spec::{Content, RENAMED_SUFFIX};
use crate::storage::Directory;
use crate::storage::remote::wait_for;

#[derive(Default)]
pub struct Present {
    /// The index of each file that may be there, in order.
    pub files: Vec<u64>,
    /// The index of each file whose name is there with the suffix of a `rename`.
    pub renamed: Vec<u64>,
    /// Inner folders come before the folders around them.
    pub subfolders: Vec<String>,
    /// The links and other entries that have the name of one of the dataset's folders but are not folders.
    pub obstacles: Vec<String>,
}

impl Present {
    /// Lists the files in `indexes`. If that range is empty, it only looks for obstacles.
    pub fn list(
        directory: &Directory,
        content: &Content,
        indexes: Range<u64>,
        cancel: &Cancel,
    ) -> Result<Self, Diagnostic> {
        let mut walk = Walk { directory, content, indexes, cancel, present: Self::default() };
        let listed = if directory.location.is_remote() { walk.store() } else { walk.folder("", 0) };
        listed.map_err(|error| directory.location.fault("list", &error))?;
        cancel.check()?;
        walk.present.files.sort_unstable();
        walk.present.files.dedup();
        Ok(walk.present)
    }
}

struct Walk<'a> {
    directory: &'a Directory,
    content: &'a Content,
    indexes: Range<u64>,
    cancel: &'a Cancel,
    present: Present,
}

impl Walk<'_> {
    fn add_file(&mut self, name: &str) {
        self.present.files.extend(self.content.index_in(name).filter(|index| self.indexes.contains(index)));
    }

    fn store(&mut self) -> io::Result<()> {
        if self.indexes.is_empty() {
            return Ok(());
        }
        let Some((client, key)) = self.directory.location.object() else {
            return Ok(());
        };
        for entry in wait_for(client.list(key, true, |_| false))? {
            let parts: Vec<&str> = entry.name.split('/').collect();
            let levels = 0..self.content.depth().min(parts.len() - 1);
            let depth = levels.take_while(|level| self.content.is_subfolder(parts[*level], *level)).count();
            if self.content.has_files_at(depth) {
                self.add_file(parts[depth]);
                self.present.subfolders.extend((1..=depth).map(|len| parts[..len].join("/")));
            }
        }
        self.present.subfolders.sort_unstable_by(|a, b| b.cmp(a));
        self.present.subfolders.dedup();
        Ok(())
    }

    /// `prefix` is the folder's path from the dataset's, with a `/` after each part.
    fn folder(&mut self, prefix: &str, level: usize) -> io::Result<()> {
        let is_deepest = level == self.content.depth();
        if is_deepest && !self.content.format.is_folder() && self.indexes.is_empty() {
            return Ok(());
        }
        for entry in self.directory.path().join(prefix).read_dir()?.take_while(|_| !self.cancel.is_set()) {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let path = format!("{prefix}{name}");
            if !is_deepest && self.content.is_subfolder(&name, level) {
                if entry.file_type()?.is_dir() {
                    self.folder(&format!("{path}/"), level + 1)?;
                    self.present.subfolders.push(path);
                } else {
                    self.present.obstacles.push(path);
                }
            } else if self.content.has_files_at(level) {
                self.add_file(&name);
                let index_named =
                    |path: &str| self.content.index_in(&name).filter(|index| self.content.file_name(*index) == path);
                if let Some(index) = path.strip_suffix(RENAMED_SUFFIX).and_then(index_named) {
                    self.present.renamed.extend(Some(index).filter(|index| self.indexes.contains(index)));
                } else if self.content.format.is_folder()
                    && !entry.file_type()?.is_dir()
                    && index_named(&path).is_some()
                {
                    self.present.obstacles.push(path);
                }
            }
        }
        Ok(())
    }
}
