//! Every key that some version of DLIO reads.

/// The older spellings of keys, each with its newest spelling.
const RENAMED: &[(&str, &str)] = &[
    ("model", "model.name"),
    ("model.model_size", "model.model_size_bytes"),
    ("checkpoint.model_size", "model.model_size_bytes"),
    ("checkpoint.num_layers", "model.num_layers"),
    ("checkpoint.layer_parameters", "model.layer_parameters"),
    ("checkpoint.optimization_groups", "model.optimization_groups"),
    ("checkpoint.tensor_parallelism", "model.parallelism.tensor"),
    ("checkpoint.pipeline_parallelism", "model.parallelism.pipeline"),
    ("dataset.record_length", "dataset.record_length_bytes"),
    ("dataset.record_length_stdev", "dataset.record_length_bytes_stdev"),
    ("dataset.record_length_resize", "dataset.record_length_bytes_resize"),
    ("dataset.batch_size", "reader.batch_size"),
    ("dataset.batch_size_eval", "reader.batch_size_eval"),
    ("reader.read_shuffle", "reader.file_shuffle"),
    ("reader.memory_shuffle", "reader.sample_shuffle"),
    ("reader.computatation_threads", "reader.computation_threads"),
];

/// The keys that DLIO v1.0.0 reads, and no later version.
const OF_FIRST_RELEASE: [&str; 5] = [
    "dataset.batch_size",
    "dataset.batch_size_eval",
    "data_reader.read_shuffle",
    "data_reader.memory_shuffle",
    "data_reader.prefetch",
];

/// Each section, its keys, and why those keys have no effect if the importer does not use them.
/// A key that ends in a dot stands for all keys below it.
const KNOWN: &[(&str, &str, &str)] = &[
    ("", "framework", "no framework runs"),
    ("", "defaults hydra.", "it is for Hydra"),
    ("workflow.", "generate_data train evaluation checkpoint", UNUSED),
    ("workflow.", "profiling debug", "wlrun measures by itself"),
    ("profiling.", "profiler iostat_devices devices darshan_preload", "wlrun measures by itself"),
    ("", "logdir", "results go to `--out`"),
    ("output.", "folder log_file", "results go to `--out`"),
    ("output.metric.", "exclude_start_steps exclude_end_steps", "AU always leaves out the first step, and no other"),
    ("metric.", "au", "there is no compute time"),
    ("storage.", "storage_type storage_root", UNUSED),
    (
        "storage.",
        "storage_options. storage_library s3_force_path_style post_generation_settle_seconds",
        "wlrun has its own way to storage, and takes credentials from the environment",
    ),
    (
        "dataset.",
        "format data_folder file_prefix num_files_train num_files_eval num_subfolders_train num_subfolders_eval \
         num_samples_per_file record_dims record_element_type compression enable_chunking parquet.columns \
         parquet.row_group_size parquet.generation_batch_size",
        UNUSED,
    ),
    (
        "dataset.",
        "record_length_bytes record_length_bytes_stdev record_element_bytes",
        "other keys give the sample, or no phase reads one",
    ),
    ("dataset.", "record_length_bytes_resize", "it sizes only a sample in DLIO's memory"),
    (
        "dataset.",
        "chunk_size hdf5.chunk_dims hdf5.max_shape hdf5.num_dset_per_record",
        "a generated HDF5 file has one array, and a chunk one sample",
    ),
    (
        "dataset.",
        "compression_level generation_buffer_size data_gen_method parquet.use_s3dlio_gen parquet.partition_by",
        "wlrun generates data in its own way",
    ),
    ("dataset.", "file_access", "DLIO reads it only under `reader`"),
    ("dataset.", "keep_files", "data stays until `wlrun clean`"),
    ("dataset.", "parquet.read_mode", "row groups are always read one by one"),
    (
        "dataset.",
        "skip_listing listing_validation_interval num_files_generated total_disk_bytes",
        "wlrun finds the files by itself",
    ),
    (
        "reader.",
        "data_loader batch_size batch_size_eval read_threads prefetch prefetch_size file_shuffle read_type odirect",
        UNUSED,
    ),
    ("reader.", "transfer_size", "DLIO uses it only to read TFRecord files"),
    ("reader.", "preprocess_time preprocess_time_stdev", UNUSED),
    ("reader.preprocess_time.", OF_TIMES, UNUSED_BY_TIME),
    ("train.computation_time.", OF_TIMES, UNUSED_BY_TIME),
    ("evaluation.eval_time.", OF_TIMES, UNUSED_BY_TIME),
    ("reader.", "sample_shuffle shuffle_size", "samples are shuffled in memory here, after they are read"),
    (
        "reader.",
        "computation_threads write_threads",
        "wlrun chooses its own threads, and decodes nothing unless `decode` is set",
    ),
    (
        "reader.",
        "multiprocessing_context pin_memory dont_use_mmap file_access transformed_record_dims \
         transformed_record_element_type iter_time",
        "it concerns only DLIO's own memory and processes",
    ),
    ("reader.", "data_loader_classname data_loader_sampler reader_classname", "wlrun runs no Python"),
    ("train.", "epochs seed computation_time computation_time_stdev total_training_steps", UNUSED),
    ("train.", "seed_change_epoch", "nothing is shuffled in more than one epoch"),
    ("evaluation.", "eval_time eval_time_stdev eval_after_epoch epochs_between_evals", "`workflow.evaluation` is off"),
    (
        "checkpoint.",
        "checkpoint_folder checkpoint_after_epoch epochs_between_checkpoints steps_between_checkpoints \
         num_checkpoints_write num_checkpoints_read time_between_checkpoints mode type fsync recovery_rank_shift",
        UNUSED,
    ),
    ("checkpoint.", "rank_sync", "a checkpoint always lasts until its slowest rank is done"),
    (
        "checkpoint.",
        "randomize_tensor ksm. checkpoint_mechanism_classname",
        "checkpoints are always unique bytes, made as they are written",
    ),
    (
        "model.",
        "name type model_size_bytes num_layers layer_parameters optimization_groups model_datatype optimizer_datatype",
        UNUSED,
    ),
    ("model.parallelism.", "tensor pipeline data zero_stage", UNUSED),
    ("model.transformer.", "vocab_size hidden_size ffn_hidden_size num_attention_heads num_kv_heads", UNUSED),
];

const UNUSED: &str = "this config's phases do not use it";
/// The keys of a time that is given as a dictionary.
const OF_TIMES: &str = "type mean stdev min max shape scale lam";
const UNUSED_BY_TIME: &str = "the time's `type` does not take it, or this config's phases do not use the time";

pub fn newest(key: &str) -> String {
    let key = key.strip_prefix("data_reader.").map_or(key.into(), |rest| format!("reader.{rest}"));
    RENAMED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| (*new).into())
}

pub fn is_of_first_release(written: &str) -> bool {
    OF_FIRST_RELEASE.contains(&written)
}

/// The spellings of a key in DLIO 2.0.0 and MLPerf Storage v1.0.
pub fn old_spellings(key: &str) -> impl Iterator<Item = &'static str> {
    RENAMED.iter().filter(move |(_, new)| *new == key).map(|(old, _)| *old).filter(|old| !is_of_first_release(old))
}

fn all() -> impl Iterator<Item = (String, &'static str)> {
    KNOWN.iter().flat_map(|(section, names, reason)| {
        names.split_whitespace().map(move |name| (format!("{section}{name}"), *reason))
    })
}

/// Says why an unused key has no effect. Returns `None` for a key that DLIO does not have.
pub fn reason_for_no_effect(key: &str) -> Option<&'static str> {
    all().find(|(known, _)| known == key || (known.ends_with('.') && key.starts_with(known))).map(|(_, reason)| reason)
}

pub fn is_section(key: &str) -> bool {
    all().any(|(known, _)| known.strip_prefix(key).is_some_and(|rest| rest.starts_with('.')))
}

/// Returns the known key that `key` most likely misspells, or puts in the wrong section.
pub fn meant(key: &str) -> Option<String> {
    let known: Vec<String> =
        all().map(|(known, _)| known).chain(RENAMED.iter().map(|(old, _)| (*old).into())).collect();
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    let split = || known.iter().map(|known| known.rsplit_once('.').unwrap_or(("", known)));
    let among = |keep: &dyn Fn(&str) -> bool| {
        let names = || split().filter(|(known_section, name)| keep(known_section) && !name.is_empty());
        let meant = names().find(|(_, known_name)| *known_name == name).map(|(_, known_name)| known_name);
        let meant =
            meant.or_else(|| crate::base::diagnostic::closest(name, names().map(|(_, known_name)| known_name)))?;
        names()
            .find(|(_, known_name)| *known_name == meant)
            .map(|(section, name)| format!("{section}.{name}").trim_start_matches('.').into())
    };
    among(&|known_section| known_section == section).or_else(|| among(&|_| true))
}
