//! Gives each epoch of a write new bytes, and keeps the dataset readable while it holds old and new bytes.
//!
//! Storage arrays deduplicate, so writing the bytes that are already stored would flatter them. Each epoch takes a
//! new salt, and the dataset's marker lists the salts that its bytes may come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::{self, Folder, Suspended, salts};
use crate::engine::EpochReport;
use crate::format::Part;
use crate::lang::spec::{BoundPhase, PhaseTree, Verb};
use crate::plan::{Epoch, Piece, Schedule, Written};

/// What a phase that writes a dataset may do, given the other members of its `mix` or `each`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Freedom {
    /// Whether it may replace stored bytes with different ones. Otherwise it repeats them.
    changes_bytes: bool,
    is_only_writer: bool,
    /// Whether it repeats the stored bytes, which must then all have one salt.
    pub repeats_bytes: bool,
    /// Whether it must cut off a file's old bytes, because new bytes may compress to another length.
    pub truncates: bool,
    /// Whether each epoch writes all of the dataset, and nothing needs the old files meanwhile.
    pub replaces_dataset: bool,
}

impl Freedom {
    /// `tree` is the tree that the phase of `schedule` is in. `is_shared` says that other jobs use the dataset too.
    pub fn of(schedule: &Schedule, tree: &PhaseTree<&BoundPhase>, is_shared: bool) -> Self {
        let phase = &schedule.phase;
        let (Some(dataset), Some(content), Verb::Write) = (phase.dataset(), schedule.files.content(), phase.verb)
        else {
            return Self::default();
        };
        let others = || tree.iter().copied().filter(|other| other.name != phase.name && other.uses(dataset));
        let is_only_writer =
            !is_shared && !others().any(|other| other.verb == Verb::Write && other.dataset() == Some(dataset));
        // An upload replaces a whole object at once, so no object ever has a mix.
        let can_mix_salts = content.can_mix_salts() || (phase.uploads() && content.is_plain());
        let has_one_rank_a_file = schedule.takes_whole_files() && (schedule.ranks == 1 || schedule.shard().is_some());
        let waits_for_file = |other: &BoundPhase| other.follows_write && has_one_rank_a_file;
        let ends_its_files = schedule.takes_whole_files() || schedule.covers_dataset();
        let changes_bytes = can_mix_salts || (is_only_writer && ends_its_files && others().all(waits_for_file));
        let truncates = changes_bytes && !content.is_plain() && !phase.uploads();
        let replaces_dataset = is_only_writer && schedule.covers_dataset() && others().all(|other| other.follows_write);
        let repeats_bytes = !changes_bytes && phase.source.is_none();
        Self { changes_bytes, is_only_writer, repeats_bytes, truncates, replaces_dataset }
    }
}

/// Writes all files again, untimed, if they may have different salts. A write can then repeat what they hold.
pub fn unify_salts(folder: &Arc<Folder>, cancel: &Cancel) -> Result<(), Diagnostic> {
    let salts = folder.salts();
    if salts.len() == 1 {
        return Ok(());
    }
    let suspended = folder.suspend()?;
    if folder.holds_lock() {
        let folder = folder.clone();
        let task_cancel = cancel.clone();
        cancel
            .supervise(move || dataset::rewrite(&folder, &folder.present_files(&task_cancel)?, &task_cancel), || {})?;
    }
    folder.resume(suspended)?;
    if folder.has_other_files() { Ok(()) } else { folder.set_salts(&salts[salts.len() - 1..]) }
}

/// One epoch of a write that is under way.
pub struct Rewrite {
    folder: Arc<Folder>,
    /// The salts of the bytes that the epoch writes.
    salts: Vec<u64>,
    is_only_writer: bool,
    /// This is set if a partly rewritten file would be corrupt.
    suspended: Option<Suspended>,
}

impl Rewrite {
    /// Enters the epoch's salts in the marker. If the epoch copies a dataset, `copied` are that dataset's salts.
    /// Otherwise the epoch may take `salt`. `is_first` says that this run can read nothing of the dataset yet.
    pub fn begin(
        folder: &Arc<Folder>,
        phase: &BoundPhase,
        freedom: Freedom,
        copied: Option<Vec<u64>>,
        salt: u64,
        is_first: bool,
    ) -> Result<Option<Self>, Diagnostic> {
        let has_no_readers = is_first && freedom.is_only_writer;
        let stored = folder.salts();
        let salts = match copied {
            Some(copied) => copied,
            None if freedom.changes_bytes || (has_no_readers && folder.content.is_plain()) => vec![salt],
            None => return Ok(None),
        };
        let all = salts::union(&stored, &salts);
        let may_damage = all.len() > 1 && !folder.content.can_mix_salts() && !phase.uploads();
        let suspended = if may_damage || freedom.truncates { Some(folder.suspend()?) } else { None };
        folder.set_salts(&all)?;
        Ok(Some(Self { folder: folder.clone(), salts, is_only_writer: freedom.is_only_writer, suspended }))
    }

    /// Finishes, untimed, the older files that the epoch has left half rewritten. `written` is what this run had
    /// written before the epoch, or `None` if the whole dataset was there.
    pub fn end(
        self,
        epoch: &Epoch,
        report: &EpochReport,
        written: Option<&Written>,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let is_partial = report.is_capped || !epoch.schedule.covers_dataset();
        if let Some(suspended) = self.suspended {
            if is_partial && self.folder.holds_lock() {
                let is_older =
                    |file: &u64| *file < suspended.complete_files || written.is_none_or(|some| some.has_some_of(*file));
                let damaged: Vec<u64> = unfinished_files(epoch, report).into_iter().filter(is_older).collect();
                if !damaged.is_empty() {
                    let folder = self.folder.clone();
                    let task_cancel = cancel.clone();
                    cancel.supervise(move || dataset::rewrite(&folder, &damaged, &task_cancel), || {})?;
                }
            }
            self.folder.resume(suspended)?;
        } else if !self.folder.content.is_plain() {
            self.folder.update_manifest()?;
        }
        if !is_partial && self.is_only_writer && !self.folder.has_other_files() {
            self.folder.set_salts(&self.salts)?;
        }
        Ok(())
    }
}

/// The files that the epoch has begun to write, and has not written to their ends.
fn unfinished_files(epoch: &Epoch, report: &EpochReport) -> BTreeSet<u64> {
    let mut written = Written::nothing(&epoch.schedule.files);
    let mut begun = BTreeSet::new();
    let mut unfinished = BTreeSet::new();
    for (piece, cut_at) in report.pieces_done(epoch) {
        if cut_at.is_some() {
            unfinished.insert(piece.file);
        } else {
            begun.insert(piece.file);
            written.add(piece, None);
        }
    }
    let is_whole = |file: u64| written.contains(Piece { file, part: Part::Whole, index: 0 });
    unfinished.extend(begun.into_iter().filter(|file| !is_whole(*file)));
    unfinished
}
