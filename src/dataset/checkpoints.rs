//! A model's folder of checkpoints, locked, and the ledger that says which of them are whole.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::clean::{self, Leftovers};
use super::lock::{self, Held, Lock};
use super::made::MadeFolders;
use super::ownership::{Foreign, Owner};
use super::sink::Sink;
use super::{Located, Tally, folder, marker, replace, salts};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::base::units::Bytes;
use crate::format::{Files, Part};
use crate::lang::spec::{Checkpoint, Model};
use crate::storage::remote::PartSizing;
use crate::storage::{Directory, Location, Node};

const SCHEMA: &str = "wlrun.checkpoints/1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    schema: String,
    /// The checkpoints below this number are wlrun's.
    claimed: u64,
    /// The checkpoints that every rank has synced, oldest first.
    complete: Vec<u64>,
    /// The salt of each checkpoint's payload, by its number. A checkpoint that is not listed has salt 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    salts: BTreeMap<u64, u64>,
    spec: Checkpoint,
}

impl Ledger {
    /// The ledger at a model's location, or an empty one if wlrun may start there. Changes nothing.
    pub fn peek(model: &Model, data: &Path) -> Result<Self, Diagnostic> {
        let location = model.location(data)?;
        match Self::read(&location)? {
            Some(found) => {
                marker::check_spec("checkpoints", &found.spec, &model.checkpoint, &model.name, &location.path)
                    .map(|()| found)
            }
            None => folder::check_is_empty(&location, marker::LEDGER_NAME).map(|()| Self::empty(model)),
        }
    }

    /// The description of the complete checkpoints at a model's location, if there are any and it can be read.
    pub fn stored_spec(model: &Model, data: &Path) -> Option<Checkpoint> {
        let ledger = Self::read(&model.location(data).ok()?).ok()??;
        (!ledger.complete.is_empty()).then_some(ledger.spec)
    }

    pub fn empty(model: &Model) -> Self {
        Self {
            schema: SCHEMA.into(),
            claimed: 0,
            complete: Vec::new(),
            salts: BTreeMap::new(),
            spec: model.checkpoint.clone(),
        }
    }

    fn read(folder: &Location) -> Result<Option<Self>, Diagnostic> {
        marker::read_json(&folder.join(marker::LEDGER_NAME), SCHEMA)
    }

    fn write(&self, directory: &Directory) -> Result<(), Diagnostic> {
        marker::write_json(directory, marker::LEDGER_NAME, self)
    }

    fn salt_of(&self, number: u64) -> u64 {
        self.salts.get(&number).copied().unwrap_or(0)
    }

    /// Returns the ownership checker for one checkpoint's files, any of which may be unfinished.
    fn owner<'a>(&self, directory: &'a Directory, files: &'a Files, number: u64) -> Owner<'a> {
        Owner::new(directory, files, &[self.salt_of(number)], 0, files.count)
    }

    pub fn complete(&self) -> &[u64] {
        &self.complete
    }

    /// Records a checkpoint as the newest, and returns the old checkpoints that exceed `keep`.
    pub fn enter(&mut self, number: u64, keep: Option<u64>) -> Vec<u64> {
        self.complete.retain(|known| *known != number);
        self.complete.push(number);
        let surplus = keep.map_or(0, |keep| self.complete.len().saturating_sub(keep as usize));
        self.complete.drain(..surplus).collect()
    }

    /// The checkpoint that a load reads in `epoch`. A load cycles through the newest `epochs` checkpoints, oldest
    /// first.
    pub fn to_load(&self, epochs: Option<u64>, epoch: u64) -> Option<u64> {
        let newest = &self.complete[self.complete.len().saturating_sub(epochs.unwrap_or(u64::MAX) as usize)..];
        epoch.checked_rem(newest.len() as u64).map(|index| newest[index as usize])
    }

    /// How many more checkpoints the storage must hold at once while `saves` checkpoints are saved.
    pub fn room_for(&self, saves: u64, keep: Option<u64>) -> u64 {
        let fresh = saves - self.complete.iter().filter(|number| **number < saves).count() as u64;
        keep.map_or(fresh, |keep| saves.min((keep + 1).saturating_sub(self.complete.len() as u64).max(1)))
    }
}

pub fn none_complete(model: &str, path: &Path) -> Diagnostic {
    Diagnostic::new(Code::MissingData, format!("{} holds no complete checkpoint of `{model}`", path.display()))
        .on(path)
        .help(format!("run a phase with `save = {model}` first, in the same `exec` or an earlier one"))
}

pub struct Checkpoints {
    pub directory: Arc<Directory>,
    pub model: Model,
    /// The ledger, and the number of saves that this run has begun.
    ledger: Mutex<(Ledger, u64)>,
    /// This is `None` on a host that works under another host's lock. Only the lock's holder writes the ledger.
    lock: Option<Held>,
}

impl Checkpoints {
    /// With an exclusive lock, the folder is made if it does not exist.
    pub fn open(model: &Model, data: &Path, mode: Lock) -> Result<Arc<Self>, Diagnostic> {
        let location = model.location(data)?;
        let mut made = MadeFolders::default();
        if Ledger::peek(model, data)?.claimed == 0 && mode == Lock::Exclusive {
            folder::create(&location, &mut made)?;
        }
        let directory = Directory::open(&location)?;
        let lock = Held::take(&directory, mode)?;
        made.store(&directory)?;
        let ledger = Ledger::peek(model, data)?;
        for number in &ledger.complete {
            has_folder(&directory, *number)??;
        }
        let ledger = Mutex::new((ledger, 0));
        Ok(Arc::new(Self { directory: Arc::new(directory), model: model.clone(), ledger, lock: Some(lock) }))
    }

    /// Returns the lock's signature, which other hosts pass to [`visit`](Self::visit). The lock must be exclusive.
    pub fn sign(&self) -> Result<Option<String>, Diagnostic> {
        self.lock.as_ref().map(|lock| lock.sign(&self.directory.location)).transpose()
    }

    /// Opens a folder under another host's lock.
    pub fn visit(model: &Model, data: &Path, signature: Option<&str>) -> Result<Arc<Self>, Diagnostic> {
        let location = model.location(data)?;
        match signature {
            Some(signature) => lock::check_signature(&location, signature)?,
            None if Ledger::peek(model, data)?.complete.is_empty() => return Err(lock::unseen(&location.path)),
            None => {}
        }
        let directory = Arc::new(Directory::open(&location)?);
        Ok(Arc::new(Self {
            directory,
            model: model.clone(),
            ledger: Mutex::new((Ledger::empty(model), 0)),
            lock: None,
        }))
    }

    fn locked(&self) -> MutexGuard<'_, (Ledger, u64)> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn to_load(&self, epochs: Option<u64>, epoch: u64) -> Option<u64> {
        self.locked().0.to_load(epochs, epoch)
    }

    fn confirm_lock(&self) -> Result<(), Diagnostic> {
        self.lock.iter().try_for_each(|lock| lock.confirm(&self.directory.location))
    }

    fn remove(&self, ledger: &Ledger, number: u64, cancel: &Cancel) -> Result<(), Diagnostic> {
        let kept = remove(&self.directory, ledger, number, &Tally::default(), cancel)?;
        kept.into_iter().next().map_or(Ok(()), |foreign| Err(foreign.into()))
    }

    pub fn salt_of(&self, number: u64) -> u64 {
        self.locked().0.salt_of(number)
    }

    /// Makes an empty folder for this run's next checkpoint, in place of an earlier run's, and gives its number.
    pub fn begin_save(&self, cancel: &Cancel) -> Result<u64, Diagnostic> {
        let (ledger, saves) = &mut *self.locked();
        let number = *saves;
        let name = Checkpoint::folder_name(*saves);
        let is_known = number < ledger.claimed;
        if !is_known && self.directory.is_taken(&name, true)? {
            return Err(folder::foreign(self.directory.path(), &name));
        }
        if is_known {
            check(&self.directory, ledger, number, cancel)?;
        }
        self.confirm_lock()?;
        *saves += 1;
        ledger.claimed = ledger.claimed.max(number + 1);
        ledger.complete.retain(|known| *known != number);
        if is_known {
            ledger.write(&self.directory)?;
            self.remove(ledger, number, cancel)?;
        }
        // The earlier salt stays in the ledger until the files that have it are gone.
        ledger.salts.insert(number, salts::fresh());
        ledger.write(&self.directory)?;
        self.directory.location.join(name).create_folder().map(|()| number)
    }

    /// Makes a checkpoint durable after every rank has written it, and then records it in the ledger.
    pub fn commit(&self, number: u64, files_are_synced: bool, cancel: &Cancel) -> Result<(), Diagnostic> {
        let checkpoint = Directory::open(&self.directory.location.join(Checkpoint::folder_name(number)))?;
        if !files_are_synced {
            checkpoint.sync_file_system()?;
        }
        checkpoint
            .sync()
            .and_then(|()| self.directory.sync())
            .map_err(|error| checkpoint.location.fault("sync", &error))?;
        let (ledger, _) = &mut *self.locked();
        self.confirm_lock()?;
        let dropped = ledger.enter(number, self.model.keep);
        ledger.write(&self.directory)?;
        for old in dropped {
            self.remove(ledger, old, cancel)?;
            ledger.salts.remove(&old);
        }
        Ok(())
    }
}

/// Writes the `.metadata` of a distributed checkpoint as PyTorch does: under another name, which it loses after a sync.
/// A store needs no rename, since it shows an object only when the object is whole. On a mount without `rename`, the
/// file is written again under its final name, and only the ledger says that the checkpoint is whole.
pub fn write_metadata(directory: &Directory, files: &Files) -> Result<(), Diagnostic> {
    const REQUEST: u64 = 8 << 20;
    let Some(file) = files.as_checkpoint().and_then(|(spec, _)| spec.metadata_file()) else { return Ok(()) };
    let name = files.name(file, 0);
    let draft = if directory.location.is_remote() { name.clone() } else { files.uncommitted().name(file, 0) };
    let path = directory.path().join(&draft);
    let encoder = files.encoder(file, Part::Whole).map_err(|corruption| super::unwritable(&path, corruption))?;
    let len = encoder.len_of(0).unwrap_or(0);
    let write = |name: &str| {
        let part_sizing = PartSizing { request: Bytes(REQUEST), usual_len: Bytes(len) };
        let mut sink = Sink::open(directory, name, Some(len), part_sizing, false)?;
        for offset in (0..len).step_by(REQUEST as usize) {
            let bytes = (len - offset).min(REQUEST) as usize;
            let mut buffer = vec![0; bytes];
            encoder.fill(0, offset, &mut buffer);
            sink.write(offset, &mut buffer, bytes, 1)?;
        }
        if let Sink::File(written) = &sink {
            written.sync_all()?;
        }
        sink.close()
    };
    let commit = || {
        write(&draft)?;
        if draft == name || replace::rename_or_discard(directory, &draft, &name)? { Ok(()) } else { write(&name) }
    };
    commit().map_err(|error| super::write_error(&path, &error))
}

/// Whether a checkpoint's folder exists. The inner error means that something else has the folder's name.
fn has_folder(directory: &Directory, number: u64) -> Result<Result<bool, Foreign>, Diagnostic> {
    let name = Checkpoint::folder_name(number);
    let failed = |error| directory.location.join(&name).fault("look at", &error);
    if directory.location.is_remote() {
        return directory.location.join(&name).exists().map(Ok).map_err(failed);
    }
    Ok(match directory.node(&name).map_err(failed)? {
        Node::Folder => Ok(true),
        Node::Missing => Ok(false),
        other => Err(Foreign::of(directory, &name, other)),
    })
}

/// Fails if anything that wlrun did not write has the name of one of the checkpoint's files.
fn check(directory: &Directory, ledger: &Ledger, number: u64, cancel: &Cancel) -> Result<(), Diagnostic> {
    let files = Files::checkpoint(&ledger.spec, number);
    let count = if has_folder(directory, number)?? { files.count } else { 0 };
    let metadata = Vec::from_iter(ledger.spec.metadata_file().filter(|file| *file < count));
    ledger.owner(directory, &files.uncommitted(), number).check(&metadata, false, cancel)?;
    ledger.owner(directory, &files, number).check(&Vec::from_iter(0..count), false, cancel)
}

/// Removes a checkpoint, and returns the foreign files that were left in place.
fn remove(
    directory: &Directory,
    ledger: &Ledger,
    number: u64,
    tally: &Tally,
    cancel: &Cancel,
) -> Result<Vec<Foreign>, Diagnostic> {
    let files = Files::checkpoint(&ledger.spec, number);
    let count = match has_folder(directory, number)? {
        Ok(exists) => files.count * u64::from(exists),
        Err(foreign) => return Ok(vec![foreign]),
    };
    let folder = directory.location.join(Checkpoint::folder_name(number));
    let owner = ledger.owner(directory, &files, number);
    let mut kept = clean::remove_files(&folder, &owner, &Vec::from_iter(0..count), tally, cancel)?;
    if let Some(metadata) = ledger.spec.metadata_file().filter(|file| *file < count) {
        kept.extend(ledger.owner(directory, &files.uncommitted(), number).remove(metadata)?.err());
    }
    _ = folder.remove_folder();
    Ok(kept)
}

/// Removes the checkpoints that the ledger lists, even if they were saved for a different model than the workload's.
pub fn clean_checkpoints(model: &Model, data: &Path, tally: &Tally, cancel: &Cancel) -> Result<Leftovers, Diagnostic> {
    let location = model.location(data)?;
    if Ledger::read(&location)?.is_none() && (!lock::was_taken(&location)? || replace::exists(&location, marker::NAME)?)
    {
        return Ok(Leftovers::default());
    }
    let directory = Directory::open(&location)?;
    let lock = Held::take(&directory, Lock::Exclusive)?;
    let mut foreign = Vec::new();
    if let Some(mut ledger) = Ledger::read(&location)? {
        ledger.complete.clear();
        marker::unless_disk_full(ledger.write(&directory))?;
        for number in 0..ledger.claimed {
            cancel.check()?;
            foreign.extend(remove(&directory, &ledger, number, tally, cancel)?);
        }
    }
    clean::close(&directory, lock, marker::LEDGER_NAME, clean::around(&location, &model.path), foreign)
}
