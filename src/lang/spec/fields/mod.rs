//! The field table. Checking, suggestions, `--set` and the reference page all come from it.

use std::sync::LazyLock;

use super::formats::Format;
use super::phase::MAX_REQUEST;
use super::types::Type;
use super::usage::Usage;
use super::words::{
    Arrivals, Cache, CheckpointLayout, ColumnLayout, ColumnOrder, Compression, Convention, Decode, Deliver, Element,
    Io, Kind, OnError, Open, Order, Precision, Readers, Word,
};
use crate::lang::expr::{Quantity, Value};

const MAX_FOOTER_REQUEST: u64 = 16 << 20;

#[derive(Debug)]
pub struct Field {
    pub kind: Kind,
    pub name: &'static str,
    pub ty: Type,
    pub default: FieldDefault,
    /// Every field of a phase has a usage, and no other field has one.
    pub usage: Option<Usage>,
    pub doc: &'static str,
}

/// A field's value while it is not set.
#[derive(Clone, Copy, Debug)]
pub enum FieldDefault {
    Unset,
    Count(u64),
    Percent(u8),
    Bool(bool),
    Word(&'static str),
    /// A word, for a field where `none` is an ordinary value and does not unset the field.
    WordUnlessNone(&'static str),
    Text(&'static str),
    TwiceWorkers,
    /// The block's name, under the name of the workload that declares it.
    OwnPath,
}

impl FieldDefault {
    pub fn spelling(self) -> Option<String> {
        match self {
            Self::Unset => None,
            Self::TwiceWorkers => Some("2 * workers".into()),
            Self::OwnPath => Some("WORKLOAD/NAME".into()),
            constant => constant.constant().map(|value| value.to_string()),
        }
    }

    /// The default's value, or `None` if it depends on the block.
    pub fn constant(self) -> Option<Value> {
        Some(match self {
            Self::Unset | Self::Word("none") => Value::None,
            Self::Count(count) => Value::count(count),
            Self::Percent(percent) => Value::Number(Quantity::percent(percent.into())),
            Self::Bool(value) => Value::Bool(value),
            Self::Word(word) | Self::WordUnlessNone(word) => Value::Word(word),
            Self::Text(text) => Value::Text(text.into()),
            Self::TwiceWorkers | Self::OwnPath => return None,
        })
    }
}

const POSITIVE: Type = Type::Count(1, Value::MAX);
const NATURAL: Type = Type::Count(0, Value::MAX);
const WIDTH: Type = Type::Count(1, 1 << 24);
const SEED: Type = Type::Count(0, u64::MAX);
/// The verbs that move data, as opposed to the metadata operations.
const DATA_VERBS: &[&str] = &["read", "write", "copy", "save", "load"];

macro_rules! usage {
    (Phase $applies_to:expr, $in_group:expr, $in_fio:expr) => {
        Some(Usage { applies_to: $applies_to, in_group: $in_group, in_fio: $in_fio })
    };
    (Phase) => {
        compile_error!("a field of a phase needs `[AppliesTo, InGroup, InFio]` after its default; see `usage.rs`")
    };
    ($kind:ident) => {
        None
    };
}

macro_rules! table {
    ($($kind:ident { $($name:literal: $ty:expr, $default:expr, $([$($usage:expr),*],)? $doc:literal;)* })*) => {{
        #[allow(unused_imports, reason = "only the fields of a phase have a usage")]
        use $crate::lang::spec::{fields::FieldDefault::*, AppliesTo::*, InFio::*, InGroup::*};
        &[$($(Field {
            kind: Kind::$kind,
            name: $name,
            ty: $ty,
            default: $default,
            usage: usage!($kind $($($usage),*)?),
            doc: $doc,
        },)*)*]
    }};
}

mod storage;

/// Every field, block by block.
pub fn all() -> impl Iterator<Item = &'static Field> {
    TABLES.into_iter().flatten()
}

const TABLES: [&[Field]; 3] = [OF_WORKLOADS, storage::FIELDS, OF_RULES];

const OF_WORKLOADS: &[Field] = table! {
    Workload {
        "ranks": Type::Count(1, 1 << 24), Count(1), "How many accelerators are emulated.";
        "accelerator": Type::Block(Kind::Accelerator), Unset, "The accelerator model, usually one from `std/accelerators`.";
        "cluster": Type::Block(Kind::Cluster), Unset, "The hosts that the workload is meant for.";
        "seed": SEED, Count(0), "The random seed for shuffles, draws and times.";
        "rules": Type::Block(Kind::Rules), Unset, "The rules that give the workload its verdict.";
        "default_data": Type::Text, Unset, "Where the `existing` datasets are if neither `--data` nor their storage's `url` gives a location. wlrun writes nothing there.";
        "caveat": Type::Text, Unset, "A reason to doubt the workload. Every result repeats it as the warning `caveat`.";
        "jobs": Type::Blocks(Kind::Workload), Unset, "Workloads to run at the same time. A workload with `jobs` has no datasets, models or phases itself.";
    }
    Dataset {
        "format": Type::Words(Format::WORDS), Unset, "The file format. Required unless `existing` or `directories` is set.";
        "existing": Type::Text, Unset, "A glob for your own files, relative to the storage. wlrun only reads them.";
        "arrays": Type::Texts, Unset, "With `existing`: globs for the arrays or groups inside each file that make up a sample. The default is the arrays that share the first axis.";
        "files": POSITIVE, Count(1), "The number of files. With `existing`, only this many of the first files are used, and the default is all of them.";
        "samples_per_file": POSITIVE, Count(1), "The number of samples in each file. With `existing`, the default is the number that each file really holds, and 1 treats each whole file as one sample.";
        "sample_size": Type::Sizes, Unset, "The size of a sample. A distribution is drawn once per sample, or once per file in formats where a file is one array. With `existing`, it cuts `raw` files and arrays of one axis into samples.";
        "sample_sizes": Type::List(&Type::Sizes), Unset, "For `raw` and `npy` files of one sample: classes of sizes. Each file draws a class, and then a size from that class.";
        "size_weights": Type::List(&Type::Number), Unset, "How common each class of `sample_sizes` is. By default all are equally common.";
        "weights_of": Type::Block(Kind::Model), Unset, "For `safetensors`: the transformer whose weights the files hold. Each tensor is a sample. `files` must divide the model's `layers`, and by default makes files of at most 5 GB. With `existing`, the files have their own tensors, and this field has no effect.";
        "shape": Type::Shape, Unset, "The shape of a sample that is an array. It needs `type`.";
        "type": Type::Words(Element::WORDS), Unset, "The element type (dtype) of a sample with a `shape`.";
        "file_size": Type::SizesOrZero, Unset, "For `raw`: each file is one sample of this size. With 0, the files are empty, and `read` and `write` only open and close them.";
        "directories": POSITIVE, Unset, "Makes the dataset this many empty directories in place of files, for `mkdir`, `stat`, `rename` and `delete`.";
        "header": Type::Bool, Unset, "For existing CSV and JSON Lines: whether each file's first line names the columns, and is no sample. By default, wlrun tells from a CSV file's first rows.";
        "skip_lines": NATURAL, Unset, "For existing CSV and JSON Lines: how many lines lie above the header, or above the first sample if there is no header. By default, wlrun skips comments and a title in CSV.";
        "samples_per_chunk": POSITIVE, Unset, "The number of samples in a unit of `chunks`: a Parquet row group or an ORC stripe (64 MiB by default), an Arrow record batch (1,000 rows by default), a Zarr chunk (16 MiB by default) or an HDF5 chunk. In other formats, a chunk is a run of consecutive samples.";
        "chunk_shape": Type::Shape, Unset, "For HDF5 and Zarr: a chunk's length along each axis of `shape`. The default is the whole sample.";
        "samples_per_shard": POSITIVE, Unset, "For Zarr: the number of samples whose chunks are stored together in one object (a shard).";
        "steps": POSITIVE, Count(1), "For ADIOS2: the number of steps in each file. The file's samples are divided evenly among the steps.";
        "writers": POSITIVE, Count(1), "For ADIOS2: the number of writers. Each writer stores one block of samples in each step, and a block is a unit of `chunks`.";
        "aggregators": POSITIVE, Count(1), "For ADIOS2: the number of data files in each `.bp` directory. The writers are divided evenly among them.";
        "compression": Type::Words(Compression::WORDS), Word("none"), "The compression codec. Depending on the format, it applies to pages, chunks or the whole file.";
        "column_layout": Type::Words(ColumnLayout::WORDS), Word("flat"), "For Parquet and ORC: `map` stores the columns of each `column` block as one map column, which can only be read whole.";
        "column_order": Type::Words(ColumnOrder::WORDS), Word("declared"), "For tables: `popular` stores the most popular columns side by side.";
        "compress_ratio": Type::Factor, Count(1), "How compressible the data is. With 2, each 4 KiB of payload compresses to half its size.";
        "dedup_ratio": Type::Factor, Count(1), "For `raw`: the deduplication ratio. With 2, each distinct 4 KiB block occurs twice.";
        "partitions": Type::Count(1, super::table::MAX_PARTITIONS), Unset, "The number of daily partitions. The files are divided evenly among directories named from `date=2020-01-01` on.";
        "folders": NATURAL, Count(0), "The number of subdirectories. File `i` goes into subdirectory `mod(i, folders)`; 0 means no subdirectories.";
        "tree_depth": Type::Count(0, 255), Unset, "Spreads the files over a tree of directories with this many levels below its root, like mdtest's `-z`. Each of the `folders` is the root of one tree.";
        "tree_branches": POSITIVE, Count(1), "With `tree_depth`: the number of subdirectories in each directory above the deepest level, like mdtest's `-b`.";
        "leaves_only": Type::Bool, Bool(false), "With `tree_depth`: whether only the directories of the deepest level hold files, like mdtest's `-L`.";
        "names": Type::Text, Text("########"), "A file's name without its extension. The run of `#` is replaced by the file's index, padded with zeros.";
        "layout": Type::Words(Convention::WORDS), Unset, "`dlio` names the files as DLIO does. If DLIO has already generated the files there, wlrun reads them in place. `dlio_exact` also takes DLIO's sizes for the samples, and for `request = auto` on a file system.";
        "path": Type::Text, OwnPath, "The dataset's directory, relative to its storage. Beside `existing`, it applies only to the destination of a `copy`.";
        "prefill": Type::Bool, Bool(false), "Whether the dataset is generated before the run even if its first use is a `write`. A job may write a prefilled `raw` dataset while other jobs use it.";
        "storage": Type::Block(Kind::Storage), Unset, "The storage that holds the dataset. The default is the `--data` location.";
        "seed": SEED, Count(0), "The random seed for sizes, content and which units are popular. The content also depends on the dataset's name and `path`.";
    }
    Column {
        "type": Type::Words(Element::WORDS), Unset, "The type of the values. Required.";
        "count": Type::Count(1, 100_000), Count(1), "The number of columns that the block declares. They are named `NAME_0`, `NAME_1` and so on, padded with zeros to the width of the last number, as in `NAME_07`.";
        "length": Type::Lengths, Count(1), "The number of values in a row. Anything but 1 makes a list column. In WebDataset, a column is a member of the tar file.";
        "coverage": Type::Ratio, Percent(100), "The share of rows that are not null.";
        "popularity": Type::Popularity, Unset, "How much `some` favours certain columns of this block. By default all are equally likely.";
    }
    Phase {
        "read": Type::Stream, Unset, [IsVerb, MemberOnly, Translated],
            "The stream to read. A phase has exactly one of `read`, `write`, `stat`, `delete`, `mkdir`, `rename`, `list`, `copy`, `save`, `load`, `mix` and `each`.";
        "write": Type::Stream, Unset, [IsVerb, MemberOnly, Translated],
            "The stream to write.";
        "stat": Type::Stream, Unset, [IsVerb, MemberOnly, Refused],
            "The files or directories whose metadata is looked up.";
        "delete": Type::Stream, Unset, [IsVerb, MemberOnly, Refused],
            "The files or directories to remove.";
        "mkdir": Type::Stream, Unset, [IsVerb, MemberOnly, Refused],
            "The directories to create.";
        "rename": Type::Stream, Unset, [IsVerb, MemberOnly, Refused],
            "The files or directories to rename. They get their names back after each epoch, which is not timed.";
        "list": Type::Stream, Unset, [IsVerb, MemberOnly, Refused],
            "The dataset whose folders every rank lists, as `os.walk` does. Each folder is a unit, so `shard` divides the folders among the ranks, and `draw` picks some at random.";
        "copy": Type::Stream, Unset, [IsVerb, Forbidden, Refused],
            "The files to copy.";
        "to": Type::Block(Kind::Dataset), Unset, [Verbs(&["copy"]), MemberOnly, Refused],
            "The destination of `copy`: the same dataset, on other storage.";
        "mix": Type::Blocks(Kind::Phase), Unset, [TopLevel, Forbidden, Refused],
            "Inner phases to interleave. Each turn runs one unit of one phase, in proportion to each phase's `share`.";
        "share": Type::Ratio, Unset, [MixMembers, MemberOnly, Refused],
            "The percentage of a `mix`'s turns that this phase gets.";
        "each": Type::Blocks(Kind::Phase), Unset, [TopLevel, Forbidden, Refused],
            "Inner phases to chain. Each turn runs the next unit of every phase, in this order.";
        "save": Type::Block(Kind::Model), Unset, [IsVerb, Forbidden, Refused],
            "The model to save. Each epoch writes one checkpoint.";
        "load": Type::Block(Kind::Model), Unset, [IsVerb, Forbidden, Refused],
            "The model to load. Each epoch reads one checkpoint.";
        "epochs": Type::Or(&POSITIVE, &["unlimited"]), Count(1), [AnyPhase, ForAll, Translated],
            "The number of passes through the stream. `unlimited` needs `duration`.";
        "steps": POSITIVE, Unset, [Steps, ForAll, LeftOut],
            "The maximum number of steps in each epoch.";
        "duration": Type::Time, Unset, [AnyPhase, ForAll, Translated],
            "The time limit, like fio's `runtime`. It counts from the start of the first epoch, or from the end of `warmup`. All ranks stop on the same step.";
        "workers": Type::Count(0, 1 << 16), Count(1), [AnyPhase, ForAll, Translated],
            "The number of readers or writers per rank, like `DataLoader` workers. Each worker handles one unit at a time. With 0, a phase with steps reads each batch only when the previous step has ended.";
        "depth": Type::Count(1, 4096), Count(1), [Verbs(DATA_VERBS), Inherited, Translated],
            "The queue depth, like fio's `iodepth`: the number of requests that each worker keeps in flight, within one file of its unit.";
        "request": Type::Or(&Type::Size(MAX_REQUEST), &["auto", "whole"]), Word("auto"), [Verbs(DATA_VERBS), Inherited, Translated],
            "The maximum size of one I/O request, like fio's `bs`. `auto` is 1 MiB, 8 MiB on an object store, or 64 MiB for a checkpoint made of tensors, unless the dataset has `layout = dlio_exact`. `whole` uses one request for each byte range, up to 1 GiB.";
        "first_request": Type::Size(MAX_REQUEST), Unset, [Verbs(&["read"]), Inherited, LeftOut],
            "The maximum size of the first request after each open. Pillow and NumPy read 4 KiB first, which changes the kernel's read-ahead.";
        "footer_request": Type::Size(MAX_FOOTER_REQUEST), Unset, [Verbs(&["read"]), Inherited, LeftOut],
            "For `raw` files, the size of an extra read at the file's end after each open. A reader of ZIP files, such as `torch.load`, finds its directory there.";
        "io": Type::Words(Io::WORDS), Word("buffered"), [Verbs(DATA_VERBS), Inherited, Translated],
            "How I/O is issued. `buffered` uses the page cache, `direct` bypasses it with `O_DIRECT`, `mmap` maps the file, and `mpiio` uses MPI-IO. `mpiio(...)` is collective, and takes hints.";
        "open": Type::Words(Open::WORDS), Word("per_file"), [Verbs(&["read", "write"]), Inherited, LeftOut],
            "When files are opened. With `per_file`, a worker keeps its last file open. With `per_unit` or `per_sample`, it opens the file again for each unit or sample. With `keep`, it keeps all its files open, and with `keep(N)` the N that it used last. With `at_start`, each rank opens every file once for all its workers.";
        "persistent_workers": Type::Bool, Bool(false), [Verbs(&["read"]), Inherited, LeftOut],
            "Whether the files and headers that a worker keeps outlive the epoch, like `DataLoader`'s argument of that name.";
        "decode": Type::Words(Decode::WORDS), Word("none"), [Verbs(&["read", "load"]), Inherited, LeftOut],
            "What happens to the bytes that are read. With `none`, they only reach memory. `verify` checks them, and compares them with what was written if wlrun wrote them. `full` builds arrays or record batches, as a data loader does.";
        "transform": Type::Transforms, Unset, [Verbs(&["read"]), MemberOnly, LeftOut],
            "Kernels to run on a table's decoded columns. It implies `decode = full`.";
        "cache": Type::Words(Cache::WORDS), Word("cold"), [Verbs(DATA_VERBS), Inherited, Translated],
            "When the phase's files are evicted from the page cache: before each epoch (`cold`), before the first epoch (`cold_once`), or never (`keep`).";
        "batch": POSITIVE, Unset, [Steps, ForAll, LeftOut],
            "The batch size: the number of samples per step and rank. Without it, the phase has no steps and does not wait for an accelerator.";
        "compute": Type::Times, Unset, [Steps, ForAll, LeftOut],
            "The accelerator's compute time for one step. A distribution is drawn once per step, and all ranks use that time.";
        "handover": Type::Time, Unset, [ComputeTime, ForAll, LeftOut],
            "The time that the training loop takes to receive a batch that is ready, as from a `DataLoader`'s worker process. The accelerator is idle meanwhile.";
        "min_au": Type::Ratio, Unset, [ComputeTime, ForAll, LeftOut],
            "The pass threshold (floor) for accelerator utilisation and for goodput. `exec` exits with 1 unless the run shows that both reach it.";
        "max_p99": Type::Time, Unset, [AnyPhase, PerTurnOrUnit, LeftOut],
            "The target for the 99th percentile of the latency of requests, or of the turns of a `mix` or `each` without steps. `exec` exits with 1 unless the run shows that the storage meets it.";
        "on_error": Type::Words(OnError::WORDS), Word("fail"), [AnyPhase, ForAll, LeftOut],
            "What happens when a request fails. `fail` ends the run. With `count`, the worker counts the error, gives up the rest of its unit, pauses and goes on, as a failover test needs.";
        "warmup": Type::Time, Unset, [ComputeTime, ForAll, LeftOut],
            "The time at the start of the phase that goodput leaves out, like fio's `ramp_time`. `duration` counts from its end.";
        "prefetch": NATURAL, TwiceWorkers, [Steps, ForAll, LeftOut],
            "The prefetch depth: the number of batches that a rank may have ready, or be reading, ahead of its accelerator.";
        "order": Type::Words(Order::WORDS), Word("ready"), [Steps, ForAll, LeftOut],
            "With `ready`, batches fill in the order in which samples arrive. With `strict`, they fill in stream order. With `round_robin`, each worker fills batches from its own units, and the workers take turns.";
        "barrier": Type::Bool, Bool(true), [Steps, ForAll, LeftOut],
            "Whether every rank waits for the slowest rank after each step.";
        "all_reduce": Type::Size(1 << 53), Unset, [Steps, ForAll, LeftOut],
            "The size of the gradients that the ranks sum after each step, in a ring all-reduce over their `interconnect`.";
        "deliver": Type::Words(Deliver::WORDS), Word("host"), [Delivery, ForAll, LeftOut],
            "Where a batch must arrive. `host` is the host's memory, and `emulated` adds the time of a copy over the accelerator's `link`. `cuda` copies to a real GPU through pinned buffers, and `gds` uses GPUDirect Storage (cuFile).";
        "served_by": Type::Block(Kind::Service), Unset, [Steps, Forbidden, Refused],
            "The preprocessing service that reads, decodes and transforms the stream. The ranks then only receive batches.";
        "preprocess": Type::Times, Unset, [Verbs(&["read", "write"]), OncePerSample, LeftOut],
            "The preprocessing time: the CPU time that a worker spends on each sample.";
        "preprocess_sleeps": Type::Bool, Bool(false), [Verbs(&["read", "write"]), Inherited, LeftOut],
            "Whether workers sleep for `preprocess` and so use no CPU, as they do for DLIO's `preprocess_time`.";
        "think": Type::Times, Unset, [AnyPhase, PerTurnOrUnit, LeftOut],
            "The think time, like fio's `thinktime`: how long a worker sleeps after each unit.";
        "pause": Type::Times, Unset, [AnyPhase, ForAll, LeftOut],
            "An untimed wait before each epoch.";
        "rate": Type::Rate, Unset, [AnyPhase, PerTurn, Translated],
            "An open-loop rate limit on the whole phase's requests (IOPS) or bytes, or on the turns of a `mix` or `each`. Latency counts from the scheduled start.";
        "arrivals": Type::Words(Arrivals::WORDS), Word("even"), [AnyPhase, PerTurn, LeftOut],
            "How `rate` spaces its requests or turns. With `random`, they arrive as a Poisson process, as the requests of many independent users do.";
        "fsync": Type::Bool, Bool(true), [Verbs(&["write", "copy", "save"]), Inherited, Translated],
            "Whether each rank syncs each file that it wrote. The sync is timed. A file written whole is synced when it is finished, and a file written in parts when the epoch ends. With `sync_every` or `open_sync`, the default is `false`.";
        "sync_every": POSITIVE, Unset, [Verbs(&["write"]), Inherited, Translated],
            "Makes each worker sync its file after this many writes, like fio's `fsync`. The worker first waits for its writes in flight.";
        "open_sync": Type::Bool, Bool(false), [Verbs(&["write"]), Inherited, Translated],
            "Whether files are opened with `O_SYNC`, so that a write ends only when it is durable.";
        "datasync": Type::Bool, Bool(false), [Verbs(&["write"]), Inherited, Translated],
            "Whether `sync_every` calls `fdatasync` instead of `fsync`, and `open_sync` uses `O_DSYNC` instead of `O_SYNC`.";
        "stream_seed": SEED, Count(0), [Verbs(&["read", "write", "stat", "delete", "mkdir", "rename", "list"]), MemberOnly, Translated],
            "Phases with different stream seeds shuffle and draw independently of each other. The same units stay popular.";
        "reshuffle": Type::Bool, Bool(true), [Verbs(&["read", "write", "stat", "rename"]), Inherited, Translated],
            "Whether each epoch shuffles and draws anew. With `false`, every epoch repeats the first, as fio's `loops` do.";
        "shift": Type::Shift, Unset, [Verbs(&["read", "stat", "delete", "rename", "load"]), MemberOnly, LeftOut],
            "Makes each rank read the units of another rank, like IOR's task reordering. With 1, that is the next rank; with `1 host`, a rank of the next host.";
        "replicas": WIDTH, Unset, [Verbs(&["read"]), Forbidden, Refused],
            "The number of equal groups of ranks that each read the whole stream, like the replicas of a model server. `shard` then divides the units within a group, and the result has `seconds_until_ready`.";
        "readers": Type::Words(Readers::WORDS), Unset, [Verbs(&["load"]), Forbidden, Refused],
            "Which ranks load a checkpoint. With `all`, every replica reads the state that it needs. With `writers`, each rank reads only what it wrote, as in DLIO. The default is `all`, or `writers` on storage with `scope = host`.";
        "staging": Type::Or(&Type::Bandwidth, &["instant"]), Unset, [Verbs(&["save"]), Forbidden, Refused],
            "The bandwidth at which a rank copies its state to the host before a `background` save. Training stalls meanwhile. The default is the rank's share of the accelerator's `link`, or 32 GB/s without one.";
        "times": Type::List(&Type::Number), Unset, [CacheMembers("read"), MemberOnly, Refused],
            "In an object cache: how often a turn reads its own object, on average. A list has one number for each class of the dataset's `sample_sizes`. The default is 1.";
        "max_size": Type::Size(Value::MAX), Unset, [CacheMembers("read"), MemberOnly, Refused],
            "In an object cache: a turn does not read its own object if the object is larger than this.";
        "continues": Type::Ratio, Unset, [CacheMembers("read"), MemberOnly, Refused],
            "In an object cache: the chance that a turn continues its user's conversation. The member then reads the objects of the conversation's earlier turns, and not the turn's own.";
        "users": WIDTH, Unset, [CacheMembers("read"), MemberOnly, Refused],
            "With `continues`: the number of users of each rank, whose turns arrive round-robin. The default is `workers`.";
        "forget_after": Type::Time, Unset, [CacheMembers("read"), MemberOnly, Refused],
            "With `continues`: a turn that has queued for longer than this under `rate` reads no earlier turns.";
        "memory": Type::Size(Value::MAX), Unset, [CacheMembers("write"), MemberOnly, Refused],
            "In an object cache: the size of each rank's tier in memory. New objects go there, and the least recently used are written to storage to make room. wlrun only counts this memory.";
        "concurrency": WIDTH, Unset, [CacheMembers("write"), MemberOnly, Refused],
            "In an object cache: how many of a rank's workers may store an object at once.";
        "capacity": Type::Size(Value::MAX), Unset, [CacheMembers("delete"), MemberOnly, Refused],
            "In an object cache: the bytes that each rank may keep on storage. The member deletes the least recently used objects beyond that.";
        "every": Type::Period, Unset, [Nested, MemberOnly, Refused],
            "The interval at which a nested phase runs. Steps are counted across epochs, and a time becomes the steps that compute for that long. By default it runs after each epoch.";
        "after": Type::Period, Unset, [Nested, MemberOnly, Refused],
            "When a nested phase first runs. The default is the value of `every`.";
        "background": Type::Bool, Bool(false), [Nested, MemberOnly, Refused],
            "Whether a nested phase is asynchronous, so that the outer phase continues while it runs.";
    }
    Model {
        "size": Type::Size(1 << 53), Unset, "The size of a whole checkpoint. Set one of this, `parameters` and the six dimensions of a transformer.";
        "parameters": Type::Count(1, 1 << 50), Unset, "The number of parameters, as in `70e9`.";
        "layers": Type::Count(1, 100_000), Unset, "The number of transformer layers.";
        "hidden": WIDTH, Unset, "The transformer's hidden size.";
        "ffn": WIDTH, Unset, "The width of the transformer's feed-forward layers.";
        "heads": WIDTH, Unset, "The number of attention heads.";
        "kv_heads": WIDTH, Unset, "The number of attention heads for keys and values.";
        "vocab": WIDTH, Unset, "The size of the vocabulary.";
        "head_size": WIDTH, Unset, "The width of an attention head. The default is `hidden` divided by `heads`.";
        "experts": Type::Count(1, 4096), Unset, "The number of experts in each layer of a mixture-of-experts model. `ffn` is then the width of one expert.";
        "tied_embeddings": Type::Bool, Bool(false), "Whether the output layer shares the embedding's weights. It cannot if there are several pipeline stages.";
        "layout": Type::Words(CheckpointLayout::WORDS), Word("flat"), "How checkpoints are written and read. `flat` files are streamed from start to end. `torch_save` makes the requests of `torch.save` and `torch.load`, and `distributed` makes the requests of `torch.distributed.checkpoint`.";
        "weights": Type::Words(Precision::WORDS), Word("fp16"), "The type of the weights.";
        "optimizer": Type::Words(Precision::WORDS), WordUnlessNone("fp32"), "The type of the optimizer's three values for each weight. With `none`, a checkpoint holds only the weights.";
        "tensor_parallel": WIDTH, Count(1), "The number of ranks that share each layer.";
        "pipeline_parallel": WIDTH, Count(1), "The number of pipeline stages that the layers are divided among.";
        "data_parallel": WIDTH, Unset, "The number of replicas of the model. The default is `ranks` divided by the ranks of one replica. If the replicas need more ranks than the workload has, only the first ranks run.";
        "zero": Type::Count(0, 3), Count(0), "The ZeRO stage. At 0, one replica writes everything. From 1, the optimizer's state is sharded across all replicas, and at 3 the weights are too.";
        "keep": Type::Or(&POSITIVE, &["all"]), Word("all"), "The number of complete checkpoints to keep. Older checkpoints are removed after each save, which is not timed.";
        "path": Type::Text, OwnPath, "The directory of the model's checkpoints, relative to its storage.";
        "storage": Type::Block(Kind::Storage), Unset, "The storage that holds the checkpoints. The default is the `--data` location.";
        "seed": SEED, Count(0), "The random seed for the checkpoints' content, which also differs with every save.";
    }
    Service {
        "workers": Type::Count(1, 1 << 20), Count(1), "The number of service workers. Under `mpirun`, each is a process.";
        "threads": Type::Count(1, 1 << 16), Count(1), "The threads of each worker. A thread reads and transforms one split at a time.";
        "buffer": Type::Count(1, 1 << 20), Count(4), "The number of finished batches that a worker holds before its threads wait.";
        "decoded_size": Type::Size(MAX_REQUEST), Unset, "The size of a decoded sample. By default, a run with `decode = full` measures it, and it is otherwise the stored size.";
        "sent_size": Type::Size(MAX_REQUEST), Unset, "The size of a sample as it is sent to a rank. The default is the decoded size.";
        "stragglers": Type::Count(0, 1 << 20), Count(0), "The number of workers that are slower than the others.";
        "slowdown": Type::Factor, Count(4), "How many times as long a straggler takes for each split.";
        "min_workers": Type::Count(1, 1 << 20), Unset, "Turns the autoscaler on. It starts with this many workers, and uses at most `workers`.";
        "scale_every": Type::Time, Unset, "The time between two decisions of the autoscaler. The default is 1 s.";
        "startup": Type::Time, Unset, "The time from the autoscaler's decision until an added worker takes its first split. The default is zero.";
        "sample_time": Type::Time, Unset, "For `plan` and simulation: the CPU time that reading, decoding and transforming one sample take, besides `preprocess`. `exec` measures it.";
        "cores": Type::Count(1, 1 << 20), Unset, "For `plan` and simulation: the CPU cores of one worker. The default is one for each thread.";
        "network": Type::Bandwidth, Unset, "For `plan` and simulation: the bandwidth of one worker's link, in each direction. The default is no limit.";
        "receive_rate": Type::Bandwidth, Unset, "For simulation: the bytes a second that one core of a trainer can receive. The default is no limit.";
    }
    Accelerator {
        "memory": Type::Size(Value::MAX), Unset, "The device's memory.";
        "link": Type::Bandwidth, Unset, "The bandwidth from the host to the device, for `deliver`.";
        "link_shared_by": POSITIVE, Count(1), "The number of accelerators that share one `link` evenly.";
        "interconnect": Type::Bandwidth, Unset, "The bandwidth from one device to the others, for `all_reduce`. Across hosts, this is the device's share of the network.";
    }
    Cluster {
        "hosts": Type::Count(1, 1 << 24), Unset, "The number of hosts that run ranks. The workers of a service come on top.";
        "cores": Type::Count(1, 1 << 20), Unset, "The CPU cores of one host. `plan` and `simulate` compare `preprocess` with them; `exec` finds the real number.";
        "memory": Type::Size(Value::MAX), Unset, "The memory of one host.";
        "network": Type::Bandwidth, Unset, "The bandwidth from storage, or from a service, to one host. `lint` compares the demand with it, and `simulate` models it.";
    }
};

const OF_RULES: &[Field] = table! {
    Rules {
        "references": Type::Blocks(Kind::Workload), Unset, "The reference workloads that other workloads are compared with. Required.";
        "score": Type::Formula, Unset, "The metric that sums up a `series` of runs, or a `record` of metrics. The default is the means over all runs.";
        "mlpstorage": Type::Formula, Unset, "The shell commands that `export --to mlpstorage` prints, as a list of texts.";
    }
    Division {
        "may_change": Type::Patterns, Unset, "The fields that may differ from the reference, in addition to the fields that earlier divisions allow.";
    }
    Rule {
        "when": Type::Formula, Unset, "Whether the rule applies. By default it always applies.";
        "require": Type::Formula, Unset, "The condition that must be true. Required.";
        "message": Type::Formula, Unset, "The message to show if `require` is false.";
        "otherwise": Type::Outcome, Unset, "The best verdict that remains if `require` is false. The default is `invalid`.";
        "suggest": Type::Pattern, Unset, "A field for which wlrun finds and suggests the smallest value that satisfies the rule.";
        "cites": Type::Text, Unset, "The rule's number in its rule book.";
    }
};

pub fn of(kind: Kind) -> impl Iterator<Item = &'static Field> {
    static RUNS: LazyLock<Vec<&[Field]>> =
        LazyLock::new(|| TABLES.iter().flat_map(|table| table.chunk_by(|a, b| a.kind == b.kind)).collect());
    RUNS.iter().copied().find(|run| run[0].kind == kind).unwrap_or_default().iter()
}

pub fn find(kind: Kind, name: &str) -> Option<&'static Field> {
    of(kind).find(|field| field.name == name)
}

/// What can be read from a block but not set.
pub fn readable(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Dataset => &["name", "samples", "bytes"],
        _ => &["name"],
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    #[test]
    fn the_reference_page_shows_the_table() {
        let mut page = String::from(
            "# Fields\n\nThis page is generated from the field table. \
             To refresh it, run `INSTA_UPDATE=always cargo test reference_page`.\n",
        );
        for kind in Kind::ALL {
            write!(page, "\n## `{kind}`\n\n| Field | Takes | Default | Meaning |\n|---|---|---|---|\n").unwrap();
            for field in of(*kind) {
                let default = field.default.spelling().map_or(String::new(), |text| format!("`{text}`"));
                writeln!(page, "| `{}` | {} | {default} | {} |", field.name, field.ty.describe(), field.doc).unwrap();
            }
            let readable = crate::base::human::quoted(readable(*kind), "and");
            writeln!(page, "\nExpressions can also read {readable}.").unwrap();
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/fields.md");
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(path, &page).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), page);
    }
}
