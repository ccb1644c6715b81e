//! Keeps the kernel's name cache from flattering a run. `docs/metrics.md` has the rules.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::object::Object;
use super::session::Session;
use super::setup::Setup;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::{Dropped, Names};
use crate::lang::spec::{BoundPhase, Cache, Io, Verb};
use crate::plan::Schedule;
use crate::result::{DroppedNames, NameCacheResult};
use crate::storage::cache::{self, Medium};
use crate::storage::{Directory, FirstOpens, Observed, OpenedFiles};

/// The opened files of each dataset on a file system. Datasets may share a folder, so the path of a dataset's first
/// file identifies it.
#[derive(Default)]
pub struct OpenedDatasets(HashMap<PathBuf, Arc<OpenedFiles>>);

impl OpenedDatasets {
    /// Returns the watch on a phase's opens in `object`, if that is a dataset on a file system.
    pub fn watch(&mut self, schedule: &Schedule, object: &Object) -> Option<Arc<FirstOpens>> {
        let phase = &schedule.phase;
        let directory = object.directory();
        let files = object.files().filter(|_| !directory.location.is_remote())?;
        let opened = self.0.entry(directory.path().join(files.name(0, 0))).or_default().clone();
        let watches_reopens = phase.verb == Verb::Read && cache::medium(&directory) == Medium::Fuse;
        Some(Arc::new(FirstOpens::new(opened, phase.cache != Cache::Keep, watches_reopens)))
    }
}

/// What the run's other phases do with a phase's dataset.
#[derive(Clone, Copy, Default)]
pub struct OtherUsers {
    pub has_earlier_phase: bool,
    /// Whether a later phase reads the dataset in steps.
    pub has_later_steps: bool,
}

/// Whether a phase leaves the dataset that it watches as it is. A `copy` watches its source.
fn only_looks(phase: &BoundPhase) -> bool {
    phase.source.is_some() || !phase.verb.changes_data()
}

impl Setup {
    /// The watch that the workers report their opens to. The MPI library opens its files by itself.
    pub fn watch_on_opens(&self) -> Option<Arc<FirstOpens>> {
        let phase = &self.schedule.phase;
        // A phase that follows a write evicts each unit by itself.
        self.first_opens.clone().filter(|_| only_looks(phase) && phase.io != Io::Mpiio && !phase.follows_write)
    }

    /// Returns the test of whether a file that the phase reads may be opened outside the timed part.
    pub fn may_touch(&self) -> impl Fn(&Directory, &str) -> bool + Send + Sync + use<> {
        let watch = self.watch_on_opens();
        move |directory, name| watch.as_ref().is_none_or(|watch| watch.may_touch(directory, name))
    }

    /// Returns what the workers' opens have shown. Call this once after each epoch.
    pub fn observed_opens(&self) -> Observed {
        let Some(watch) = &self.first_opens else { return Observed::default() };
        if matches!(self.schedule.phase.verb, Verb::Read | Verb::Write) {
            watch.opened.set_untouched(false);
        }
        let mut observed = watch.end_epoch();
        if !self.source.as_ref().unwrap_or(&self.object).forbids_holes() {
            observed.sparse_file = None;
        }
        observed
    }

    /// Drops the names of the dataset that the phase reads, where that is possible.
    pub fn cool_names(&self, evicts: bool, cancel: &Cancel) -> Result<Option<Names>, Diagnostic> {
        let object = self.source.as_ref().unwrap_or(&self.object);
        let directory = object.directory();
        let Some((watch, files)) = self.first_opens.as_ref().zip(object.files()) else { return Ok(None) };
        let medium = cache::medium(&directory);
        let has_just_scanned = files.scan.is_some_and(|scan| scan.is_fresh);
        if medium == Medium::Memory || !only_looks(&self.schedule.phase) || !(evicts || has_just_scanned) {
            return Ok(None);
        }
        let task_cancel = cancel.clone();
        let names = cancel.supervise(move || Names::cool(&directory, &files, evicts, &task_cancel), || {})?;
        // Where the kernel does not say which names are cached, only a local disk is cheap enough to touch them all.
        let may_be_cold = names.cached_share.is_none() && medium != Medium::Counted;
        watch.opened.set_untouched(names.are_cold() || may_be_cold);
        Ok(Some(names))
    }
}

/// Cools each dataset once, before any phase runs. The names that a phase then caches, by listing or reading, would be
/// cached in a real job too. `setups` are in the order in which they run.
pub fn cool_datasets(mut setups: Vec<&mut Setup>, session: &Session) -> Result<(), Diagnostic> {
    let dataset_of = |setup: &Setup| setup.first_opens.as_ref().map(|watch| Arc::as_ptr(&watch.opened));
    while let Some(first) = setups.first() {
        let dataset = dataset_of(first);
        let (users, others): (Vec<_>, Vec<_>) = setups.into_iter().partition(|setup| dataset_of(setup) == dataset);
        let reads = |setup: &&&mut Setup| setup.schedule.phase.read_dataset().is_some();
        let first_reader = users.iter().find(reads).unwrap_or(&users[0]);
        let names = users[0].cool_names(first_reader.schedule.phase.cache != Cache::Keep, session.cancel)?;
        let last_with_steps = users.iter().rposition(|setup| setup.schedule.phase.steps.is_some());
        for (position, setup) in users.into_iter().enumerate() {
            setup.names = names;
            setup.other_users =
                OtherUsers { has_earlier_phase: position > 0, has_later_steps: last_with_steps > Some(position) };
        }
        setups = others;
    }
    Ok(())
}

/// Returns the result for a phase that made `opens` opens on all its `hosts`, unless the names were cold anyway or a
/// lookup costs nothing.
pub fn result(names: &Names, opens: u64, hosts: usize) -> Option<NameCacheResult> {
    let dropped = names.dropped.map(|dropped| match dropped {
        Dropped::Mount => DroppedNames::Mount,
        Dropped::Machine => DroppedNames::Machine,
    });
    (dropped.is_some() || !names.cold_lookup.is_zero()).then(|| NameCacheResult {
        dropped,
        cached_share: names.cached_share,
        lookup_seconds: names.cold_lookup.seconds(),
        saved_seconds: names.saved_seconds((opens as f64).min(names.count * hosts as f64)),
    })
}
