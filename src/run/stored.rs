//! A dataset during a run, and how much of it the phases so far have left.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::rewrite::{self, Freedom, Rewrite};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::dataset::{self, CopyFolder, Folder, LOCK_NAME};
use crate::engine::EpochReport;
use crate::format::{Files, Part, max_index_bytes};
use crate::lang::spec::{BoundPhase, Verb};
use crate::plan::{Epoch, Piece, Schedule, Written};
use crate::storage::Directory;

pub struct Stored {
    pub directory: Arc<Directory>,
    /// The folder of a generated dataset. It is `None` for the user's own files.
    folder: Option<Arc<Folder>>,
    /// The folder of a copy of existing data.
    copy: Option<Arc<CopyFolder>>,
    pub files: Files,
    /// The part of the dataset that is written. It is `None` while the whole dataset is there.
    written: Option<Written>,
    /// Whether a `duration` ended a write, so that later phases see only what was written.
    was_capped: bool,
    /// The epochs that are writing the dataset now, by the identities of their phases.
    rewrites: HashMap<Writer, Rewrite>,
    /// The phases that have begun an epoch of renames, and have not given the names back.
    renamers: HashSet<Writer>,
}

/// The names of a phase's workload and of the phase. Two jobs may have phases of the same name.
type Writer = (String, String);

fn writer(phase: &BoundPhase) -> Writer {
    (phase.workload_name.clone(), phase.name.clone())
}

impl Stored {
    /// A run that `creates` the dataset ignores what earlier runs wrote, so that all runs are alike.
    pub fn generated(folder: Arc<Folder>, files: Files, creates: bool) -> Self {
        let written = (creates || !folder.holds_all()).then(|| Written::nothing(&files));
        Self {
            directory: folder.directory.clone(),
            folder: Some(folder),
            copy: None,
            files,
            written,
            was_capped: false,
            rewrites: HashMap::new(),
            renamers: HashSet::new(),
        }
    }

    /// A run that `creates` the copy has emptied its folder.
    pub fn copy(copy: Arc<CopyFolder>, files: Files, creates: bool) -> Self {
        let written = creates.then(|| Written::nothing(&files));
        Self { copy: Some(copy.clone()), written, ..Self::existing(copy.directory.clone(), files) }
    }

    pub fn existing(directory: impl Into<Arc<Directory>>, files: Files) -> Self {
        Self {
            directory: directory.into(),
            folder: None,
            copy: None,
            files,
            written: None,
            was_capped: false,
            rewrites: HashMap::new(),
            renamers: HashSet::new(),
        }
    }

    /// Finds the alignment for direct I/O by probing a file that is sure to exist.
    pub fn direct_alignment(&self) -> std::io::Result<Option<u64>> {
        match &self.folder {
            Some(folder) => folder.marker_folder.direct_alignment(LOCK_NAME),
            None if self.copy.is_some() => self.directory.direct_alignment(LOCK_NAME),
            None => self.directory.direct_alignment(&self.files.name(0, 0)),
        }
    }

    /// Does what must be done, untimed, before a phase, and fits its schedule to what is there.
    pub fn begin(&mut self, schedule: &mut Schedule, cancel: &Cancel) -> Result<(), Diagnostic> {
        if schedule.phase.verb == Verb::List {
            return Ok(());
        }
        if schedule.phase.takes_trees() {
            return self.begin_trees(&schedule.phase, cancel);
        }
        self.check_new_names(&schedule.phase, cancel)?;
        // A file is removed once, in however many ranges it was written.
        let units = if schedule.phase.verb == Verb::Delete { Written::as_whole_files } else { Written::pieces };
        schedule.written = self.written.as_ref().filter(|_| self.was_capped).map(units);
        match (schedule.phase.verb, self.folder.clone()) {
            (Verb::Write | Verb::Mkdir, Some(folder)) => {
                // Creating is all that a phase does to an empty file, and opening an old one would be much faster.
                // A `mix` that deletes what it writes stands for a stream of new files.
                let needs_new_files = schedule.phase.moves_no_bytes || schedule.phase.is_trailed;
                let starts_anew = needs_new_files && self.written.as_ref().is_some_and(Written::is_empty);
                let starts_anew = starts_anew || schedule.phase.cache_role().is_some();
                let makes_folders = !schedule.makes_folders_on_demand();
                let task_cancel = cancel.clone();
                let claim = move || {
                    if starts_anew {
                        dataset::remove_earlier_files(&folder, &task_cancel)?;
                    }
                    folder.claim(false)?;
                    if makes_folders { folder.make_subfolders(&task_cancel) } else { Ok(()) }
                };
                cancel.supervise(claim, || {})?;
            }
            (Verb::Delete, Some(folder)) => folder.mark_incomplete()?,
            (Verb::Read, _) if self.files.needs_binding() => {
                let is_there = |file: &u64| self.holds(Piece { file: *file, part: Part::Whole, index: 0 });
                let begun = self.written.as_ref().map_or_else(|| (0..self.files.count).collect(), Written::files);
                let present = begun.into_iter().filter(is_there).collect();
                let task_cancel = cancel.clone();
                let directory = self.directory.clone();
                let files = schedule.files.clone();
                let by_rows = schedule.takes_rows();
                schedule.files = Arc::new(
                    cancel
                        .supervise(move || dataset::bind(&directory, &files, present, by_rows, &task_cancel), || {})?,
                );
            }
            _ => {}
        }
        let index_fits = schedule.files.index_bytes().is_some_and(|bytes| bytes <= max_index_bytes());
        if index_fits && !schedule.takes_whole_files() && (self.written.is_none() || schedule.covers_dataset()) {
            let files = schedule.files.clone();
            let task_cancel = cancel.clone();
            let load = move || {
                (0..files.count)
                    .into_par_iter()
                    .try_for_each(|file| task_cancel.check().map(|()| files.load_index(file)))
            };
            cancel.supervise(load, || {})?;
        }
        Ok(())
    }

    /// Readies the dataset for a phase that creates or removes its trees of directories.
    fn begin_trees(&mut self, phase: &BoundPhase, cancel: &Cancel) -> Result<(), Diagnostic> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        if phase.verb == Verb::Mkdir {
            self.written = Some(Written::nothing(&self.files));
            self.was_capped = false;
            let task_cancel = cancel.clone();
            let clear = move || dataset::remove_earlier_trees(&folder, &task_cancel).and_then(|()| folder.claim(false));
            return cancel.supervise(clear, || {});
        }
        if self.written.as_ref().is_some_and(Written::is_empty) {
            return Ok(());
        }
        let message = format!("the directories in {} still hold the dataset's files", self.directory.path().display());
        Err(Diagnostic::new(Code::Inapplicable, message)
            .at(&phase.stream_span, "removed here")
            .help("`delete` the files in an earlier phase of the same `exec`"))
    }

    fn check_new_names(&self, phase: &BoundPhase, cancel: &Cancel) -> Result<(), Diagnostic> {
        let Some(folder) = self.folder.clone().filter(|_| phase.verb == Verb::Rename) else { return Ok(()) };
        let task_cancel = cancel.clone();
        cancel.supervise(move || dataset::check_new_names_are_free(&folder, &task_cancel), || {})
    }

    /// See [`Folder::check_again`]. Files that another phase is writing at this moment cannot be judged.
    pub fn check_again(&self, phase: &BoundPhase, cancel: &Cancel) -> Result<(), Diagnostic> {
        if let Some(copy) = self.copy.clone() {
            let task_cancel = cancel.clone();
            return cancel.supervise(move || copy.check_again(&task_cancel), || {});
        }
        if phase.pause.is_some() {
            self.check_new_names(phase, cancel)?;
        }
        let is_alone = self.rewrites.keys().all(|other| *other == writer(phase));
        let Some(folder) = self.folder.clone().filter(|_| is_alone) else { return Ok(()) };
        let task_cancel = cancel.clone();
        cancel.supervise(move || folder.check_again(&task_cancel), || {})
    }

    /// The salts that the dataset's bytes may come from, oldest first. The user's own files have none.
    pub fn salts(&self) -> Vec<u64> {
        self.folder.as_ref().map_or(Vec::new(), |folder| folder.salts())
    }

    /// See [`rewrite::unify_salts`].
    pub fn unify_salts(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        self.folder.iter().try_for_each(|folder| rewrite::unify_salts(folder, cancel))
    }

    /// Removes the dataset's files, untimed, if the next epoch would overwrite all of them on a mount that cannot.
    pub fn make_way(&mut self, freedom: Freedom, cancel: &Cancel) -> Result<(), Diagnostic> {
        let is_in_the_way =
            |folder: &Arc<Folder>| freedom.replaces_dataset && !self.was_capped && folder.is_write_once();
        let Some(folder) = self.folder.clone().filter(is_in_the_way) else { return Ok(()) };
        self.written = Some(Written::nothing(&self.files));
        let task_cancel = cancel.clone();
        // A bucket mount forgets a folder with its last file.
        let remove = move || {
            dataset::remove_earlier_files(&folder, &task_cancel).and_then(|()| folder.make_subfolders(&task_cancel))
        };
        cancel.supervise(remove, || {})
    }

    /// Readies the dataset, untimed, for an epoch that writes. See [`Rewrite::begin`].
    pub fn begin_write(
        &mut self,
        phase: &BoundPhase,
        freedom: Freedom,
        copied: Option<Vec<u64>>,
        salt: u64,
    ) -> Result<(), Diagnostic> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let is_first = self.written.as_ref().is_some_and(Written::is_empty);
        if let Some(rewrite) = Rewrite::begin(folder, phase, freedom, copied, salt, is_first)? {
            self.rewrites.insert(writer(phase), rewrite);
        }
        Ok(())
    }

    /// Marks the dataset as incomplete while its files have other names, in case wlrun is stopped meanwhile.
    pub fn begin_rename(&mut self, phase: &BoundPhase) -> Result<(), Diagnostic> {
        self.renamers.insert(writer(phase));
        self.folder.iter().try_for_each(|folder| folder.set_renaming(true))
    }

    /// Call this once every host has given the phase's files their names back.
    pub fn end_rename(&mut self, phase: &BoundPhase) -> Result<(), Diagnostic> {
        self.renamers.remove(&writer(phase));
        self.folder.iter().try_for_each(|folder| folder.set_renaming(!self.renamers.is_empty()))
    }

    /// Looks for a file with holes.
    pub fn sparse_file(
        &self,
        may_touch: impl Fn(&Directory, &str) -> bool + Send + Sync + 'static,
        cancel: &Cancel,
    ) -> Result<Option<String>, Diagnostic> {
        if !self.forbids_holes() {
            return Ok(None);
        }
        let directory = self.directory.clone();
        let files = self.files.clone();
        cancel.supervise(move || Ok(dataset::sparse_file(&directory, &files, &may_touch)), || {})
    }

    /// Whether holes would mean missing data. They are expected, and never read, while this run is still writing the
    /// dataset. The same goes for files in folders, since a database reserves room that no reader visits.
    pub fn forbids_holes(&self) -> bool {
        self.written.is_none() && !self.files.format.is_folder()
    }

    fn holds(&self, piece: Piece) -> bool {
        self.written.as_ref().is_none_or(|written| written.contains(piece))
    }

    pub fn note_epoch(&mut self, epoch: &Epoch, report: &EpochReport, cancel: &Cancel) -> Result<(), Diagnostic> {
        let schedule = &epoch.schedule;
        if let Some(rewrite) = self.rewrites.remove(&writer(&schedule.phase)) {
            rewrite.end(epoch, report, self.written.as_ref(), cancel)?;
        }
        if schedule.phase.takes_trees() {
            return Ok(());
        }
        if schedule.phase.cache_role().is_some() {
            return if schedule.phase.verb == Verb::Write { self.empty_object_cache(cancel) } else { Ok(()) };
        }
        // Another member may just have marked the dataset as complete.
        if schedule.phase.verb == Verb::Delete && schedule.phase.group.is_some() {
            self.folder.iter().try_for_each(|folder| folder.mark_incomplete())?;
        }
        let is_partial = report.is_capped || !schedule.covers_dataset();
        match (schedule.phase.verb, &mut self.written, &self.folder) {
            (Verb::Write | Verb::Mkdir, Some(written), folder) => {
                self.was_capped |= report.is_capped;
                report
                    .pieces_done(epoch)
                    .take_while(|_| is_partial)
                    .for_each(|(piece, up_to)| written.add(piece, up_to));
                if !is_partial || written.is_everything() {
                    self.written = None;
                    folder.iter().try_for_each(|folder| folder.mark_complete())?;
                }
            }
            (Verb::Delete, ..) if is_partial => {
                let written = self.written.get_or_insert_with(|| Written::everything(&self.files));
                report
                    .pieces_done(epoch)
                    .filter(|(_, cut)| cut.is_none())
                    .for_each(|(piece, _)| written.remove(piece.file));
                // Once all that a deadline left is removed, the next write starts anew.
                self.was_capped &= !written.is_empty();
            }
            (Verb::Delete, ..) => (self.written, self.was_capped) = (Some(Written::nothing(&self.files)), false),
            _ => {}
        }
        if schedule.phase.verb == Verb::Write { self.record_copy(cancel) } else { Ok(()) }
    }

    /// Removes the objects that a cache holds at its end. No later phase could know which they are.
    fn empty_object_cache(&mut self, cancel: &Cancel) -> Result<(), Diagnostic> {
        self.written = Some(Written::nothing(&self.files));
        self.was_capped = false;
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        let task_cancel = cancel.clone();
        cancel.supervise(move || dataset::remove_earlier_files(&folder, &task_cancel), || {})
    }

    /// Enters what has been copied so far in the marker of a copy of existing data.
    fn record_copy(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        let (Some(copy), Some(inventory)) = (self.copy.clone(), &self.files.inventory) else { return Ok(()) };
        let positions =
            |written: &Written| written.files().into_iter().flat_map(|file| inventory.positions(file)).collect();
        let copied = self.written.as_ref().map(positions);
        let task_cancel = cancel.clone();
        cancel.supervise(move || copy.record(copied, &task_cancel), || {})
    }

    /// Fails if the epoch would read unwritten ranges. They read as zeros at the speed of memory, which would falsify
    /// every metric.
    pub fn check_is_written(&self, epoch: &Epoch, cancel: &Cancel) -> Result<(), Diagnostic> {
        let needs_files = epoch.schedule.phase.verb != Verb::List && !epoch.schedule.phase.takes_trees();
        if self.written.is_none() || epoch.schedule.written.is_some() || !needs_files {
            return Ok(());
        }
        // Many draws from a short list reach all of it, so that list is checked in their place.
        let drawn_from = epoch.schedule.before_draws().map(|schedule| schedule.epoch(epoch.index)).transpose()?;
        let epoch = drawn_from.as_ref().filter(|list| list.pieces < epoch.pieces).unwrap_or(epoch);
        let schedule = &epoch.schedule;
        for rank in 0..schedule.ranks {
            cancel.check()?;
            if let Some((_, piece)) = epoch.share(rank).pieces().find(|(_, piece)| !self.holds(*piece)) {
                let path = self.directory.path().join(self.files.stem(piece.file));
                let message = format!("unit {} of {} was never written, or was deleted", piece.index, path.display());
                return Err(Diagnostic::new(Code::UnwrittenRange, message)
                    .at(&schedule.phase.stream_span, "this needs it")
                    .help("write all of the dataset first, or use only what was written")
                    .on(&path)
                    .by_rank(rank));
            }
        }
        Ok(())
    }
}
