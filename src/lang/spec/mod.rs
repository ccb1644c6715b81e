//! The checked workload as plain typed data, and the table of the fields that describe one.

mod binding;
mod dataset;
mod descriptor;
mod device;
pub mod fields;
mod formats;
mod group;
mod io_modes;
mod location;
mod model;
mod object_cache;
mod phase;
mod phase_index;
mod phase_tree;
mod placement;
mod read_ahead;
mod read_around;
mod rulebook;
mod selection;
mod service;
mod settings;
mod table;
mod tensors;
mod transformer;
mod tree;
mod types;
mod usage;
mod words;
mod workload;

pub use binding::{BoundPhase, BoundWorkload};
pub use dataset::{
    ArrayScope, Content, CopyOf, Dataset, Existing, Generated, Names, RENAMED_SUFFIX, Sample, ScanOptions, SizeClass,
    Writers,
};
pub use descriptor::{
    Chunking, Container, Described, Descriptor, DlioFiles, MAX_LISTED_SAMPLES, Magic, OnDisk, TableAbilities,
};
pub use device::Device;
pub(crate) use formats::with_formats;
pub use formats::{Format, format_types};
pub use group::{Group, TurnSchedule};
pub use io_modes::{Ability, IoMode};
pub use location::{Connection, DEFAULT_DATA, Url, absolute, endpoint, location, may_hold_secret};
pub use model::{Checkpoint, Model, Parallelism, State};
pub use object_cache::{CacheRole, ObjectCache};
pub use phase::{Cadence, IoSettings, MAX_REQUEST, Nesting, Phase, Rate, Slab, Steps, Target, WriteSyncs};
pub use phase_index::PhaseIndex;
pub use phase_tree::PhaseTree;
pub use placement::{Placement, Tier};
pub use read_around::{ReadAhead, ReadAheadSource};
pub use rulebook::{Division, Facts, INVALID, Pattern, Rule, Rulebook, Ruling};
pub use selection::{Chooser, Leaf, Selection, Transforms};
pub use service::{Autoscaling, Service};
pub use settings::{Change, Node, Setting};
pub use table::{Column, Feature};
pub use tensors::{Component, TensorRun};
pub use transformer::{Transformer, Weights};
pub use tree::Tree;
pub use types::Type;
pub use usage::{AppliesTo, InFio, InGroup, phase_fields};
pub use words::{
    Arrivals, Cache, CheckpointLayout, ColumnLayout, ColumnOrder, Compression, Convention, Credentials, Decode,
    Deliver, Element, Encryption, Io, Kind, OnError, Open, Operation, Order, Precision, Reach, Readers, Scheme,
    Subject, Verb, Word, built_in_words,
};
pub use workload::{Workload, first_writer};
