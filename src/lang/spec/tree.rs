//! A tree of directories with a given depth and branching, like the tree that mdtest builds.
//!
//! The directories are numbered depth first, which is the order in which they are created. The root is directory 0.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The directories inside a directory are named `d0`, `d1` and so on.
const BRANCH_PREFIX: &str = "d";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    /// The number of levels below the root.
    pub depth: u8,
    pub branches: NonZeroU64,
    /// Whether only the directories of the deepest level hold entries.
    pub leaves_only: bool,
    /// How many of the dataset's files the fullest tree holds.
    pub entries: NonZeroU64,
}

impl Tree {
    /// A root and nothing else.
    pub const FLAT: Self = Self { depth: 0, branches: NonZeroU64::MIN, leaves_only: false, entries: NonZeroU64::MIN };

    /// The number of directories on one level.
    pub fn width(self, level: u8) -> u64 {
        self.branches.get().saturating_pow(level.into())
    }

    pub fn directories(self) -> u64 {
        (0..=self.depth).map(|level| self.width(level)).fold(0, u64::saturating_add)
    }

    /// The number of directories that the entries are spread over.
    fn holders(self) -> u128 {
        if self.leaves_only { self.width(self.depth) } else { self.directories() }.into()
    }

    /// The number of the directory that is at `position`, from the left, on its level.
    pub fn directory_at(self, level: u8, position: u64) -> u64 {
        let mut directory = 0u64;
        let mut subtree = self.directories();
        for levels_left in (0..level).rev() {
            subtree = subtree.saturating_sub(1) / self.branches;
            let branch = position / self.width(levels_left) % self.branches;
            directory = directory.saturating_add(1 + branch * subtree);
        }
        directory
    }

    /// The directory that holds an entry. Consecutive entries fill one directory after another, all equally.
    pub fn directory_of(self, entry: u64) -> u64 {
        let holder = (u128::from(entry % self.entries) * self.holders() / u128::from(self.entries.get())) as u64;
        if self.leaves_only { self.directory_at(self.depth, holder) } else { holder }
    }

    /// The entries in the directory at `position` on its level.
    pub fn entries_at(self, level: u8, position: u64) -> Range<u64> {
        let holder = match self.leaves_only {
            true if level < self.depth => return 0..0,
            true => position,
            false => self.directory_at(level, position),
        };
        let first = |holder: u64| (u128::from(holder) * u128::from(self.entries.get())).div_ceil(self.holders()) as u64;
        first(holder)..first(holder + 1)
    }

    /// Appends the path from the root to a directory, with a `/` before each name.
    pub fn push_path(self, directory: u64, out: &mut String) {
        let mut within_subtree = directory;
        let mut subtree = self.directories();
        for _ in 0..self.depth {
            let Some(below_root) = within_subtree.checked_sub(1) else { return };
            subtree = ((subtree - 1) / self.branches).max(1);
            _ = write!(out, "/{BRANCH_PREFIX}{}", below_root / subtree);
            within_subtree = below_root % subtree;
        }
    }

    pub fn branch_name(branch: u64) -> String {
        format!("{BRANCH_PREFIX}{branch}")
    }

    pub fn is_branch_name(self, name: &str) -> bool {
        let branch = name.strip_prefix(BRANCH_PREFIX).and_then(|digits| digits.parse().ok());
        branch.is_some_and(|branch| branch < self.branches.get() && Self::branch_name(branch) == name)
    }
}
