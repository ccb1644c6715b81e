//! The keys that change DLIO's I/O, and that nothing in a workload can stand for.

use super::value;
use crate::interop::Differences;
use crate::interop::dlio::config::Config;
use crate::interop::yaml::{Form, Node};
use crate::lang::spec::Format;

/// Each key, the values with which it changes nothing, and what it does otherwise.
type Unfollowed = [(&'static str, &'static [&'static str], &'static str)];

const OF_READERS: &Unfollowed = &[
    ("reader.data_loader_classname", &[], "loads the data with a Python class"),
    ("reader.reader_classname", &[], "reads the files with a Python class"),
    ("reader.file_access", &["multi"], "makes the ranks share files"),
    ("reader.iter_time", &["0", "0.0"], "sleeps in the loader"),
    ("storage.storage_options.prefetch_window", &[], "sets how many requests a worker has in flight"),
    ("storage.storage_options.prefetch_workers", &[], "sets how many threads read ahead"),
];
const OF_HDF5: &Unfollowed = &[
    ("dataset.hdf5.chunk_dims", &[], "gives the chunks another shape"),
    ("dataset.hdf5.max_shape", &[], "makes HDF5 store the samples in chunks of its own choice"),
    ("dataset.hdf5.num_dset_per_record", &["1"], "spreads a sample over several arrays"),
];
const OF_ELEMENTS: &Unfollowed =
    &[("dataset.record_element_type", &["uint8", "int8"], "multiplies a sample's size if there are no `record_dims`")];
const OF_CHUNKS: &Unfollowed = &[("dataset.chunk_size", &["0"], "cuts a sample into several chunks")];
const OF_PARQUET: &Unfollowed = &[("dataset.parquet.partition_by", &[], "splits the files by a column")];
const OF_CHECKPOINTS: &Unfollowed =
    &[("checkpoint.checkpoint_mechanism_classname", &[], "writes the checkpoints with a Python class")];

fn check(config: &mut Config, keys: &Unfollowed) {
    let found = find(config, keys);
    config.differences.append(found);
}

fn find(config: &mut Config, keys: &Unfollowed) -> Differences {
    let mut found = Differences::default();
    for (key, harmless, effect) in keys {
        let Some((node, span)) = config.node(key) else { continue };
        let changes_nothing = match &node.form {
            Form::Scalar(text) => harmless.iter().chain(&["none"]).any(|word| word.eq_ignore_ascii_case(text)),
            Form::List(items) => items.is_empty(),
            _ => true,
        };
        if !changes_nothing {
            found.add(&span, format!("`{key}` {effect}, and wlrun does not"));
        }
    }
    found
}

pub fn check_element_without_shape(config: &mut Config) {
    let found = find(config, OF_ELEMENTS);
    config.differences_on_own_files.append(found);
}

pub fn check_reader(config: &mut Config) {
    check(config, OF_READERS);
}

pub fn check_checkpoints(config: &mut Config) {
    check(config, OF_CHECKPOINTS);
}

pub fn check_dataset(config: &mut Config, format: Format) {
    if format == Format::Parquet {
        check(config, OF_PARQUET);
    } else if format == Format::Hdf5 {
        check(config, OF_HDF5);
        if value(config.flag("dataset.enable_chunking")) == Some(true) {
            check(config, OF_CHUNKS);
        }
    }
}

/// Hydra's `defaults` can take keys from other files, which wlrun does not read.
pub fn check_defaults(config: &mut Config) {
    let Some((Node { form: Form::List(items), .. }, _)) = config.node("defaults") else { return };
    for item in items {
        let name = if let Form::Map(entries) = &item.form { entries.first().map(|(key, _)| key) } else { Some(&item) };
        if let Some(name) = name
            && name.text().is_some_and(|name| name != "_self_" && !name.contains("hydra/"))
        {
            config.differences.add(&name.span, "`defaults` takes keys from another file, which wlrun does not read");
        }
    }
}
