//! What a phase works on during a run: a dataset, or a model's checkpoints.

use std::sync::{Arc, Mutex};

use std::time::Instant;

use super::rewrite::Freedom;
use super::sharing_hosts::SharingHosts;
use super::stored::Stored;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::cluster::Comm;
use crate::dataset::{self, Checkpoints, LOCK_NAME, salts};
use crate::engine::EpochReport;
use crate::format::Files;
use crate::lang::spec::{BoundPhase, Verb};
use crate::plan::{Epoch, Schedule};
use crate::storage::Directory;

/// A dataset or a model. A background phase may share it with the foreground phase.
#[derive(Clone)]
pub enum Object {
    Dataset(Arc<Mutex<Stored>>),
    Model(Arc<Checkpoints>, SharingHosts),
}

/// Finds the alignment for direct I/O by probing the existing file `name`.
pub fn direct_alignment(directory: &Directory, name: &str) -> Result<u64, Diagnostic> {
    probed(directory, directory.direct_alignment(name))
}

fn probed(directory: &Directory, alignment: std::io::Result<Option<u64>>) -> Result<u64, Diagnostic> {
    let path = directory.path();
    alignment.map_err(|error| Diagnostic::io("probe", path, &error))?.ok_or_else(|| {
        Diagnostic::new(Code::EngineUnavailable, format!("the file system of {} has no direct I/O", path.display()))
            .on(path)
            .help("use `io = buffered`")
    })
}

impl Object {
    pub fn directory(&self) -> Arc<Directory> {
        match self {
            Self::Dataset(stored) => locked(stored).directory.clone(),
            Self::Model(checkpoints, _) => checkpoints.directory.clone(),
        }
    }

    /// The files of a dataset.
    pub fn files(&self) -> Option<Files> {
        if let Self::Dataset(stored) = self { Some(locked(stored).files.clone()) } else { None }
    }

    /// What direct I/O must be aligned to here.
    pub fn direct_alignment(&self) -> Result<u64, Diagnostic> {
        let directory = self.directory();
        match self {
            Self::Dataset(stored) => probed(&directory, locked(stored).direct_alignment()),
            Self::Model(..) => direct_alignment(&directory, LOCK_NAME),
        }
    }

    /// Does what must be done, untimed, before a phase.
    pub fn begin(&self, schedule: &mut Schedule, cancel: &Cancel) -> Result<(), Diagnostic> {
        if let Self::Dataset(stored) = self { locked(stored).begin(schedule, cancel) } else { Ok(()) }
    }

    /// Checks that a dataset which `phase` changes still holds only wlrun's files. Checkpoints are checked at each save.
    pub fn check_again(&self, phase: &BoundPhase, cancel: &Cancel) -> Result<(), Diagnostic> {
        match self {
            Self::Dataset(stored) if phase.verb.changes_data() => locked(stored).check_again(phase, cancel),
            _ => Ok(()),
        }
    }

    /// The salts that a dataset's bytes may come from.
    pub fn salts(&self) -> Vec<u64> {
        if let Self::Dataset(stored) = self { locked(stored).salts() } else { Vec::new() }
    }

    /// Readies a dataset for a write that must repeat its bytes. All hosts call this together.
    pub fn unify_salts(&self, comm: &Comm, cancel: &Cancel) -> Result<(), Diagnostic> {
        if let Self::Dataset(stored) = self {
            locked(stored).unify_salts(cancel)?;
        }
        comm.barrier()
    }

    /// Readies a dataset for an epoch that writes or renames it, or that copies `source` to it. All hosts call this
    /// together.
    pub fn begin_write(
        &self,
        phase: &BoundPhase,
        freedom: Freedom,
        source: Option<&Self>,
        comm: &Comm,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let stored = match (self, phase.verb) {
            (Self::Dataset(stored), Verb::Rename) => return locked(stored).begin_rename(phase),
            (Self::Dataset(stored), Verb::Write) => stored,
            _ => return Ok(()),
        };
        locked(stored).make_way(freedom, cancel)?;
        let salt: u64 = comm.exchange(&salts::next(&self.salts(), salts::fresh()))?[0];
        let copied = source.map(Self::salts);
        locked(stored).begin_write(phase, freedom, copied, salt)
    }

    /// The schedule for epoch `index` of the phase's current run. For a model, the schedule refers to one checkpoint.
    pub fn bind(&self, schedule: &Schedule, index: u64, comm: &Comm, cancel: &Cancel) -> Result<Schedule, Diagnostic> {
        let Self::Model(checkpoints, sharing_hosts) = self else { return Ok(schedule.with_salts(&self.salts())) };
        let choose = || match schedule.phase.verb {
            Verb::Write => {
                let checkpoints = checkpoints.clone();
                let task_cancel = cancel.clone();
                cancel.supervise(move || checkpoints.begin_save(&task_cancel), || {})
            }
            _ => checkpoints
                .to_load(schedule.phase.epochs, index)
                .ok_or_else(|| dataset::none_complete(&checkpoints.model.name, checkpoints.directory.path())),
        };
        let chosen = sharing_hosts.is_leader().then(choose).transpose()?;
        let (number, salt) =
            sharing_hosts.broadcast(comm, chosen.map(|number| (number, checkpoints.salt_of(number))))?;
        Ok(schedule.with_checkpoint(number).with_salts(&[salt]))
    }

    pub fn forbids_holes(&self) -> bool {
        matches!(self, Self::Dataset(stored) if locked(stored).forbids_holes())
    }

    pub fn sparse_file(
        &self,
        may_touch: impl Fn(&Directory, &str) -> bool + Send + Sync + 'static,
        cancel: &Cancel,
    ) -> Result<Option<String>, Diagnostic> {
        if let Self::Dataset(stored) = self { locked(stored).sparse_file(may_touch, cancel) } else { Ok(None) }
    }

    pub fn check_is_written(&self, epoch: &Epoch, cancel: &Cancel) -> Result<(), Diagnostic> {
        if let Self::Dataset(stored) = self { locked(stored).check_is_written(epoch, cancel) } else { Ok(()) }
    }

    /// Commits a distributed checkpoint that every rank has just saved, and returns the time that this took. All hosts
    /// call this together.
    pub fn commit(&self, epoch: &Epoch, comm: &Comm, cancel: &Cancel) -> Result<Option<Nanos>, Diagnostic> {
        let files = epoch.schedule.files.clone();
        let Self::Model(checkpoints, sharing_hosts) = self else { return Ok(None) };
        if epoch.schedule.phase.verb != Verb::Write || !checkpoints.model.checkpoint.is_distributed() {
            return Ok(None);
        }
        let start = Instant::now();
        comm.barrier()?;
        if sharing_hosts.is_leader() {
            let directory = self.directory();
            cancel.supervise(move || dataset::write_metadata(&directory, &files), || {})?;
        }
        Ok(Some(start.elapsed().into()))
    }

    /// Takes note, untimed, of what an epoch has written or removed.
    pub fn end_epoch(
        &self,
        epoch: &Arc<Epoch>,
        report: &EpochReport,
        comm: &Comm,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let phase = &epoch.schedule.phase;
        let (checkpoints, sharing_hosts, number) = match (self, epoch.schedule.files.as_checkpoint()) {
            (Self::Dataset(stored), _) if phase.verb == Verb::Rename => {
                // Each host undoes its own renames, so that no other host gets the names into its cache.
                let ranks = comm.local_ranks(epoch.schedule.ranks);
                let directory = self.directory();
                let epoch = epoch.clone();
                let task_cancel = cancel.clone();
                cancel.supervise(move || dataset::restore_names(&directory, &epoch, ranks, &task_cancel), || {})?;
                comm.barrier()?;
                return locked(stored).end_rename(phase);
            }
            (Self::Dataset(stored), _) => {
                locked(stored).note_epoch(epoch, report, cancel)?;
                // No host may read a file while another is still finishing it.
                return if phase.verb.creates() { comm.barrier() } else { Ok(()) };
            }
            (Self::Model(checkpoints, sharing_hosts), Some((_, number))) if phase.verb == Verb::Write => {
                (checkpoints.clone(), sharing_hosts, number)
            }
            _ => return Ok(()),
        };
        let is_synced = phase.fsync;
        let task_cancel = cancel.clone();
        let directory = self.directory();
        if !is_synced && !sharing_hosts.is_leader() {
            cancel.supervise(move || directory.sync_file_system(), || {})?;
        }
        comm.barrier()?;
        if sharing_hosts.is_leader() {
            cancel.supervise(move || checkpoints.commit(number, is_synced, &task_cancel), || {})
        } else {
            Ok(())
        }
    }
}
