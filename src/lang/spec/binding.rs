//! Binds a workload to its storage.
//!
//! Some settings depend on where a phase's files are, and `--data` decides that only after the source is checked. For
//! example, `request = auto` means 1 MiB on a file system and 8 MiB on S3. A [`Phase`] keeps what the source asked for,
//! and a [`BoundPhase`] adds what will be done.

use std::ops::Deref;
use std::path::Path;

use super::words::{Cache, CheckpointLayout, Io, Scheme, Verb, Word};
use super::{
    Content, DEFAULT_DATA, Dataset, DlioFiles, IoMode, Kind, MAX_REQUEST, Node, Phase, ReadAhead, Target, Workload,
};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Bytes;
use crate::lang::expr::Value;

const AUTO_REQUEST_OF_FILES: Bytes = Bytes(1 << 20);
const AUTO_REQUEST_OF_OBJECTS: Bytes = Bytes(8 << 20);
/// PyTorch moves each tensor with one call. This limit keeps a buffer from growing with the model.
const AUTO_REQUEST_OF_TENSORS: Bytes = Bytes(64 << 20);
/// The size in which TensorFlow reads a TFRecord file, NumPy an npz file and pandas a CSV file.
const DLIO_STREAMED_REQUEST: Bytes = Bytes(256 << 10);
/// Python reads small samples through a buffer of one block.
const MIN_DLIO_REQUEST: u64 = 4096;

/// A workload whose storage is known. Plans and runs take only this type.
pub type BoundWorkload = Workload<BoundPhase>;

/// A phase whose storage is known.
#[derive(Clone, Debug)]
pub struct BoundPhase {
    pub declared: Phase,
    /// The kind of store that holds the phase's target, or `None` for a file system.
    pub remote: Option<Scheme>,
    /// The largest request.
    pub request: Bytes,
    pub io: Io,
    pub fsync: bool,
    pub read_ahead: ReadAhead,
}

impl Deref for BoundPhase {
    type Target = Phase;

    fn deref(&self) -> &Phase {
        &self.declared
    }
}

impl From<BoundPhase> for Phase {
    fn from(bound: BoundPhase) -> Self {
        bound.declared
    }
}

impl<P: Into<Phase>> Workload<P> {
    /// Binds each phase to its storage, which is `data` unless the source names another. A workload that is already
    /// bound is bound anew, from what its source asked for.
    pub fn bind(mut self, data: &Path) -> Result<BoundWorkload, Diagnostic> {
        let jobs = std::mem::take(&mut self.jobs).into_iter().map(|job| job.bind(data)).collect::<Result<_, _>>()?;
        // The compiler binds to an empty path, before any location is known.
        let is_data_given = !data.as_os_str().is_empty() && data != Path::new(DEFAULT_DATA);
        for dataset in &mut self.datasets {
            if let Dataset::Existing(existing) = dataset
                && existing.default_root.is_some()
            {
                existing.root = if is_data_given { None } else { existing.default_root.clone() };
            }
        }
        let phase_trees = std::mem::take(&mut self.phase_trees)
            .into_iter()
            .map(|tree| tree.try_map(|phase| self.bind_phase(phase.into(), data)))
            .collect::<Result<_, _>>()?;
        Ok(Workload {
            name: self.name,
            bases: self.bases,
            ranks: self.ranks,
            seed: self.seed,
            accelerator: self.accelerator,
            hosts: self.hosts,
            host_count: self.host_count,
            host_cores: self.host_cores,
            datasets: self.datasets,
            placements: self.placements,
            models: self.models,
            phase_trees,
            phase_index: self.phase_index,
            jobs,
            is_job: self.is_job,
            rules: self.rules,
            settings: self.settings,
            changes: self.changes,
        })
    }

    fn bind_phase(&self, phase: Phase, data: &Path) -> Result<BoundPhase, Diagnostic> {
        if phase.tier.as_ref().is_some_and(|tier| Scheme::of(&tier.folder(data)).is_some()) {
            return Err(Diagnostic::new(Code::Inapplicable, "a cache must be on a file system")
                .at(&phase.stream_span, "this reads through one")
                .help("set the cache's `url` to a folder, and the `url` of its `backing` to the store"));
        }
        if phase.follows_write && phase.keeps_files_across_epochs() {
            let field = if phase.persistent_workers { "persistent_workers" } else { "open" };
            let message = format!("phase `{}` cannot hold files open before its turn has written them", phase.name);
            return Err(Diagnostic::new(Code::Inapplicable, message)
                .at(self.phase_node(&phase.name).place_of(field), "set here")
                .help("use `open = per_file` or `open = keep`, without `persistent_workers`"));
        }
        let source_scheme = phase.source.and_then(|index| Scheme::of(&self.datasets[index].folder(data)));
        let remote = Scheme::of(&match phase.target {
            Target::Dataset(index) => self.datasets[index].folder(data),
            Target::Model(index) => self.models[index].folder(data),
        });
        if let Some(scheme) = remote {
            self.check_store_applies(&phase, scheme)?;
        }
        let uses_objects = [remote, source_scheme].into_iter().flatten().any(Scheme::is_object_store);
        let uses_files =
            remote.is_none() || phase.tier.is_some() || (phase.source.is_some() && source_scheme.is_none());
        let auto_request = if uses_objects { AUTO_REQUEST_OF_OBJECTS } else { self.auto_request_of_files(&phase) };
        // A store has no page cache in front of it, so every request is already direct, and every upload is durable.
        Ok(BoundPhase {
            remote,
            request: phase.wanted.request.unwrap_or(auto_request),
            io: if uses_files { phase.wanted.io } else { Io::Buffered },
            fsync: phase.wanted.fsync && remote.is_none(),
            read_ahead: self.read_ahead_of(phase.target),
            declared: phase,
        })
    }

    /// Checkpoints made of tensors, and reads under `layout = dlio_exact`, have the requests of the library that they stand for.
    fn auto_request_of_files(&self, phase: &Phase) -> Bytes {
        if phase.model().is_some_and(|index| self.models[index].checkpoint.layout != CheckpointLayout::Flat) {
            return AUTO_REQUEST_OF_TENSORS;
        }
        let dataset = phase.dataset().and_then(|index| self.datasets[index].generated());
        let exact = dataset.filter(|dataset| dataset.declared_sample.is_some() && phase.verb == Verb::Read);
        let Some(content) = exact.map(|dataset| &dataset.content) else { return AUTO_REQUEST_OF_FILES };
        match content.format.descriptor().dlio {
            Some(files) if files.are_streamed() && phase.wanted.io != Io::Direct => DLIO_STREAMED_REQUEST,
            // A worker that streams a file would otherwise read all of the file's samples with one request.
            Some(DlioFiles::Uncountable) if content.samples_per_file > 1 && !content.format.is_table() => {
                Bytes((content.sample.high_bytes() as u64).clamp(MIN_DLIO_REQUEST, MAX_REQUEST))
            }
            // A GPU's staging buffers each have the size of the largest request.
            Some(_) if IoMode::of_delivery(phase.deliver).is_none() => Bytes(MAX_REQUEST),
            _ => AUTO_REQUEST_OF_FILES,
        }
    }

    fn check_store_applies(&self, phase: &Phase, scheme: Scheme) -> Result<(), Diagnostic> {
        let refuse = |field: &str, value: String, help: &str| {
            let message = format!("`{field} = {value}` does not apply to `{scheme}://` storage");
            Err(Diagnostic::new(Code::Inapplicable, message)
                .at(self.phase_node(&phase.name).place_of(field), "this needs a file system")
                .help(help))
        };
        if let Some(dataset) = phase.dataset().and_then(|index| self.datasets[index].generated())
            && dataset.content.directories
        {
            return Err(no_directories(scheme).at(&phase.stream_span, "these are directories"));
        }
        if phase.takes_trees() {
            return Err(Diagnostic::new(Code::Inapplicable, format!("`tree` does not apply to `{scheme}://` storage"))
                .at(&phase.stream_span, "these are directories")
                .help("leave this phase out; a store makes the folders of a tree as it needs them"));
        }
        if phase.verb == Verb::Rename {
            let reason = if scheme.is_object_store() { "which has no such request" } else { "where wlrun lacks it" };
            let message = format!("`rename` does not apply to `{scheme}://` storage, {reason}");
            return Err(Diagnostic::new(Code::Inapplicable, message)
                .at(&phase.stream_span, "renamed here")
                .help("use a mounted file system, or a `copy` and then a `delete`"));
        }
        if !IoMode::of_io(phase.wanted.io).combines_with(IoMode::Store) {
            return refuse("io", phase.wanted.io.to_string(), "use `io = buffered`");
        }
        if phase.open.keeps_files() && phase.verb == Verb::Write {
            return refuse(
                "open",
                phase.open.to_string(),
                "use `open = per_file`; an upload ends only when it is closed",
            );
        }
        if let Some(field) = phase.syncs.field() {
            let value = phase.syncs.every.map_or("true".into(), |writes| writes.to_string());
            return refuse(field, value, "remove it; a store makes a file durable only when its upload ends");
        }
        if IoMode::of_delivery(phase.deliver).is_some_and(|gpu| !gpu.combines_with(IoMode::Store)) {
            return refuse("deliver", phase.deliver.to_string(), "use `deliver = cuda`");
        }
        Ok(())
    }
}

impl BoundWorkload {
    /// Whether no phase saves or loads a model, which only gives the shapes of a dataset's tensors.
    pub fn is_only_shape(&self, model: usize) -> bool {
        let names_model = |dataset: &Node| matches!(&dataset.setting("weights_of").value, Some(Value::Block(named)) if *named.name == self.models[model].name);
        self.users(Target::Model(model)).next().is_none() && self.settings.children_of(Kind::Dataset).any(names_model)
    }
}

impl BoundPhase {
    /// Whether each unit must be evicted, because the same turn has just put it in the page cache.
    pub fn evicts_each_unit(&self) -> bool {
        (self.follows_write || self.repeats() > 1)
            && self.remote.is_none()
            && (self.verb, self.cache, self.io) == (Verb::Read, Cache::Cold, Io::Buffered)
    }

    /// Whether the phase's time includes a sync of what it writes.
    pub fn times_syncs(&self) -> bool {
        self.fsync || self.syncs.field().is_some()
    }

    /// Whether a write ends in the page cache, and a later sync in the phase's time takes it to the storage.
    pub fn is_durable_only_when_synced(&self) -> bool {
        self.times_syncs() && self.io != Io::Direct && !self.syncs.on_each_write
    }

    /// Whether each written file is an upload, which becomes visible only when it is closed.
    pub fn uploads(&self) -> bool {
        self.verb == Verb::Write && self.remote.is_some()
    }

    /// Every mode that the phase uses, except io_uring, which the engine chooses.
    pub fn io_modes(&self) -> Vec<IoMode> {
        let modes = [
            Some(IoMode::of_io(self.io)),
            self.remote.map(|_| IoMode::Store),
            self.tier.as_ref().map(|_| IoMode::Tier),
            self.source.map(|_| IoMode::Copy),
            IoMode::of_delivery(self.deliver),
        ];
        modes.into_iter().flatten().collect()
    }

    /// A copy that is a top-level phase: not nested, and not a member of a `mix` or `each`. A member leaves the steps of
    /// its group behind.
    pub fn alone(&self) -> Self {
        let steps = if self.has_group_steps() { None } else { self.steps.clone() };
        let declared = Phase {
            nesting: None,
            group: None,
            follows_write: false,
            follows_rename: false,
            trails: None,
            is_trailed: false,
            steps,
            ..self.declared.clone()
        };
        Self { declared, ..*self }
    }
}

fn no_directories(scheme: Scheme) -> Diagnostic {
    Diagnostic::new(Code::Inapplicable, format!("`directories` does not apply to `{scheme}://` storage"))
        .help("use a mounted file system, or empty files with `file_size = 0`")
}

impl Content {
    /// Directories need a file system. The header of a chunked array is written last, which HDFS allows only if
    /// the header is a separate object.
    pub fn check_can_go_to(&self, scheme: Option<Scheme>) -> Result<(), Diagnostic> {
        if let Some(scheme) = scheme.filter(|_| self.directories) {
            return Err(no_directories(scheme));
        }
        if scheme != Some(Scheme::Hdfs) || !self.chunked || self.format.is_folder_of_chunks() {
            return Ok(());
        }
        let name = self.format.word().to_uppercase();
        Err(Diagnostic::new(
            Code::Inapplicable,
            format!("chunked {name} cannot be generated on HDFS, which only appends"),
        )
        .help("generate it in a folder, and `copy` it there"))
    }
}
