//! The folders that a `list` phase walks: the dataset's top folder, and each folder on the way to one of its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Files;
use crate::lang::spec::{Content, Dataset, Scheme, Tree};

/// The buffer of glibc's `readdir` on a file system with small blocks.
const DIRENT_BUFFER_BYTES: u64 = 32 << 10;
const ENTRIES_PER_STORE_PAGE: u64 = 1000;
const ENTRIES_PER_AZURE_PAGE: u64 = 5000;

/// The folders are numbered level by level, so a folder comes before the folders inside it.
#[derive(Debug)]
pub enum FolderTree {
    /// A generated dataset with at most one level of subfolders.
    Generated {
        content: Arc<Content>,
        files: u64,
        subfolders: u64,
    },
    /// A generated dataset in which each subfolder is the root of a tree.
    Trees {
        content: Arc<Content>,
        files: u64,
    },
    Existing(Vec<Folder>),
}

/// Where a folder lies among a dataset's trees.
struct TreePosition {
    root: u64,
    level: u8,
    /// The folder's position on its level of its tree.
    position: u64,
}

impl TreePosition {
    /// Returns `None` for the dataset's top folder.
    fn of(folder: u64, content: &Content) -> Option<Self> {
        let index = folder.checked_sub(1)?;
        let mut found = Self { root: index % content.folders, level: 0, position: index / content.folders };
        while let Some(rest) = found.position.checked_sub(content.tree().width(found.level)) {
            found.position = rest;
            found.level += 1;
        }
        Some(found)
    }

    fn parent(self, content: &Content) -> u64 {
        let Some(level) = self.level.checked_sub(1) else { return 0 };
        let tree = content.tree();
        let above: u64 = (0..level).map(|higher| tree.width(higher)).sum();
        1 + (above + self.position / tree.branches) * content.folders + self.root
    }

    fn holdings(self, content: &Content, files: u64) -> Holdings {
        let tree = content.tree();
        let in_tree = files.saturating_sub(self.root).div_ceil(content.folders);
        let entries = tree.entries_at(self.level, self.position);
        let of_files = Holdings::of(entries.end.min(in_tree).saturating_sub(entries.start), &content.file_name(0));
        let branches = if self.level < tree.depth { tree.branches.get() } else { 0 };
        let of_branches = Holdings::of(branches, &Tree::branch_name(0));
        Holdings {
            entries: of_files.entries + of_branches.entries,
            dirent_bytes: of_files.dirent_bytes.saturating_add(of_branches.dirent_bytes),
        }
    }
}

#[derive(Debug)]
pub struct Folder {
    /// The path relative to the dataset's storage. It is empty for the storage's own folder.
    name: Box<str>,
    parent: Option<u64>,
    holdings: Holdings,
}

/// The entries that a folder is known to have. The folder may have more, which are not the dataset's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holdings {
    pub entries: u64,
    /// The size of the entries as `getdents64` returns them.
    dirent_bytes: u64,
}

impl Holdings {
    fn of(entries: u64, path: &str) -> Self {
        let name_len = path.rsplit('/').next().map_or(0, str::len) as u64;
        // An entry has a header of 19 bytes, and its name ends with a zero byte.
        Self { entries, dirent_bytes: entries.saturating_mul((19 + name_len + 1).next_multiple_of(8)) }
    }

    fn add(&mut self, path: &str) {
        self.entries += 1;
        self.dirent_bytes += Self::of(1, path).dirent_bytes;
    }

    /// The expected number of calls. On a file system, the last call only finds that no entry is left.
    pub fn calls(self, store: Option<Scheme>) -> u64 {
        self.filled_pages(store) + u64::from(store.is_none())
    }

    /// The expected number of entries that the request with this index returns.
    pub fn entries_in_page(self, page: u64, store: Option<Scheme>) -> u64 {
        let per_page = self.entries.div_ceil(self.filled_pages(store));
        self.entries.saturating_sub(page.saturating_mul(per_page)).min(per_page)
    }

    /// The expected number of calls that return entries. Only these count as requests.
    pub fn filled_pages(self, store: Option<Scheme>) -> u64 {
        let pages = match store {
            None => self.dirent_bytes.div_ceil(DIRENT_BUFFER_BYTES),
            Some(Scheme::Az) => self.entries.div_ceil(ENTRIES_PER_AZURE_PAGE),
            Some(_) => self.entries.div_ceil(ENTRIES_PER_STORE_PAGE),
        };
        pages.max(1)
    }
}

fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Sorts folders level by level.
fn sort_key(folder: &str) -> (usize, &str) {
    (folder.split_terminator('/').count(), folder)
}

impl FolderTree {
    fn of_existing(files: &Files, top: &str) -> Self {
        let mut found = BTreeMap::from([(sort_key(top), Holdings::default())]);
        for entry in files.entries() {
            let mut path = &*entry.name;
            // The climb ends at the first folder that is known, because that folder is counted in its own parent.
            while !path.is_empty() {
                let folder = sort_key(parent_of(path));
                let is_known = found.contains_key(&folder);
                found.entry(folder).or_default().add(path);
                path = if is_known { "" } else { folder.1 };
            }
        }
        let keys: Vec<(usize, &str)> = found.keys().copied().collect();
        let folder = |((_, name), holdings): ((usize, &str), Holdings)| {
            let parent = if name.is_empty() { None } else { keys.binary_search(&sort_key(parent_of(name))).ok() };
            Folder { name: name.into(), parent: parent.map(|index| index as u64), holdings }
        };
        Self::Existing(found.into_iter().map(folder).collect())
    }

    fn of_generated(content: &Arc<Content>, files: u64) -> Self {
        if content.tree.is_some() {
            return Self::Trees { content: content.clone(), files };
        }
        let subfolders = content.files_per_partition.map_or(content.folders.min(files), |each| files.div_ceil(each));
        Self::Generated { content: content.clone(), files, subfolders }
    }

    fn count(&self) -> u64 {
        match self {
            Self::Generated { subfolders, .. } => 1 + subfolders,
            Self::Trees { content, .. } => 1 + content.folders * content.tree().directories(),
            Self::Existing(folders) => folders.len() as u64,
        }
    }

    /// A folder's path inside the dataset's directory, which itself is `.`.
    pub(super) fn name(&self, folder: u64) -> String {
        match self {
            Self::Generated { content, .. } if folder > 0 => {
                let first_file = (folder - 1) * content.files_per_partition.unwrap_or(1);
                parent_of(&content.file_name(first_file)).into()
            }
            Self::Trees { content, .. } if let Some(at) = TreePosition::of(folder, content) => {
                content.tree_path(at.root, content.tree().directory_at(at.level, at.position))
            }
            Self::Existing(folders) if !folders[folder as usize].name.is_empty() => {
                folders[folder as usize].name.to_string()
            }
            _ => ".".into(),
        }
    }

    pub fn parent(&self, folder: u64) -> Option<u64> {
        match self {
            Self::Generated { .. } => (folder > 0).then_some(0),
            Self::Trees { content, .. } => TreePosition::of(folder, content).map(|at| at.parent(content)),
            Self::Existing(folders) => folders[folder as usize].parent,
        }
    }

    pub fn holdings(&self, folder: u64) -> Holdings {
        match self {
            Self::Existing(folders) => folders[folder as usize].holdings,
            Self::Trees { content, files } => match TreePosition::of(folder, content) {
                Some(at) => at.holdings(content, *files),
                None => Holdings::of(content.folders, &content.folder_name(0)),
            },
            Self::Generated { content, files, subfolders: 0 } => Holdings::of(*files, &content.file_name(0)),
            Self::Generated { subfolders, .. } if folder == 0 => Holdings::of(*subfolders, &self.name(1)),
            Self::Generated { content, files, subfolders } => {
                Holdings::of((files - (folder - 1)).div_ceil(*subfolders), &content.file_name(0))
            }
        }
    }

    /// The sum of a figure over all folders.
    pub fn total(&self, figure: impl Fn(Holdings) -> u64) -> u128 {
        let of = |folder: u64| u128::from(figure(self.holdings(folder)));
        match *self {
            // The first `fuller` subfolders have one file more than the others.
            Self::Generated { files, subfolders: subfolders @ 1.., .. } => {
                let fuller = files % subfolders;
                of(0) + of(1) * u128::from(fuller) + of(subfolders) * u128::from(subfolders - fuller)
            }
            _ => (0..self.count()).map(of).sum(),
        }
    }
}

impl Files {
    /// The folders of these files, as a dataset of directories. A file that is itself a folder, such as a Zarr array, is
    /// an entry and is not entered.
    pub fn as_folders(&self, dataset: &Dataset) -> Self {
        let tree = match dataset {
            Dataset::Existing(existing) => FolderTree::of_existing(self, existing.top_folder()),
            Dataset::Generated(generated) => FolderTree::of_generated(&Arc::new(generated.content.clone()), self.count),
        };
        let folders = Self::of_directories(tree.count());
        Self { folder_tree: Some(Arc::new(tree)), ..folders }
    }
}
