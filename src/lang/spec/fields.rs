//! The field table. Checking, suggestions, `--set` and the reference page all come from it.

use std::sync::LazyLock;

use super::formats::Format;
use super::phase::MAX_REQUEST;
use super::types::Type;
use super::words::{
    Cache, ColumnLayout, ColumnOrder, Compression, Convention, Credentials, Decode, Deliver, Element, Io, Kind, Open,
    Order, Precision, Reach, Word,
};
use crate::lang::expr::{Quantity, Value};

#[derive(Debug)]
pub struct Field {
    pub kind: Kind,
    pub name: &'static str,
    pub ty: Type,
    pub default: Preset,
    pub doc: &'static str,
}

/// A field's value while it is not set.
#[derive(Clone, Copy, Debug)]
pub enum Preset {
    Unset,
    Count(u64),
    Percent(u8),
    Bool(bool),
    Word(&'static str),
    /// A word, for a field where `none` is a value of its own and does not unset it.
    WordUnlessNone(&'static str),
    Text(&'static str),
    TwiceWorkers,
    /// The block's name, under the name of the workload that declares it.
    OwnPath,
}

impl Preset {
    pub fn spelling(self) -> Option<String> {
        match self {
            Self::Unset => None,
            Self::TwiceWorkers => Some("2 * workers".into()),
            Self::OwnPath => Some("WORKLOAD/NAME".into()),
            constant => constant.constant().map(|value| value.to_string()),
        }
    }

    /// `None` for a default that depends on the block.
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

macro_rules! table {
    ($($kind:ident { $($name:literal: $ty:expr, $default:expr, $doc:literal;)* })*) => {{
        use Preset::*;
        &[$($(Field { kind: Kind::$kind, name: $name, ty: $ty, default: $default, doc: $doc },)*)*]
    }};
}

pub const ALL: &[Field] = table! {
    Workload {
        "ranks": Type::Count(1, 1 << 24), Count(1), "How many accelerators are emulated.";
        "accelerator": Type::Block(Kind::Accelerator), Unset, "The model of accelerator, usually one of `std/accelerators`.";
        "cluster": Type::Block(Kind::Cluster), Unset, "The hosts that the workload is meant for.";
        "seed": SEED, Count(0), "Seeds shuffles, draws and times.";
        "rules": Type::Block(Kind::Rules), Unset, "The rules that give the workload its verdict.";
        "jobs": Type::Blocks(Kind::Workload), Unset, "Workloads to run at the same time, in place of all else.";
    }
    Dataset {
        "format": Type::Words(Format::WORDS), Unset, "The file format. Required unless the files exist.";
        "existing": Type::Text, Unset, "A glob for your own files, relative to the storage. They are only ever read.";
        "files": POSITIVE, Count(1), "How many files. Of existing ones, the first so many; unset, all.";
        "samples_per_file": POSITIVE, Count(1), "How many samples each file holds. Of existing files, unset means as many as each has, and 1 makes each file one sample.";
        "sample_size": Type::Sizes, Unset, "A sample as so many bytes. A distribution is drawn per sample, or per file where a file is one array.";
        "shape": Type::Shape, Unset, "A sample as an array of this shape; needs `type`.";
        "type": Type::Words(Element::WORDS), Unset, "The type of the elements of `shape`.";
        "file_size": Type::Sizes, Unset, "For `raw`: each file is one sample of this size.";
        "samples_per_chunk": POSITIVE, Unset, "Samples in a unit of `chunks`: a Parquet row group or an ORC stripe (unset, 64 MiB), a Zarr chunk (unset, 16 MiB) or an HDF5 chunk. Of other formats, a run of samples.";
        "chunk_shape": Type::Shape, Unset, "For HDF5 and Zarr: a chunk's length along each axis of `shape`. Unset, the whole sample.";
        "samples_per_shard": POSITIVE, Unset, "For Zarr: stores the chunks of so many samples in one object.";
        "compression": Type::Words(Compression::WORDS), Word("none"), "The codec of pages, chunks or the whole file.";
        "column_layout": Type::Words(ColumnLayout::WORDS), Word("flat"), "For Parquet: `map` stores each block of like columns as one map column, which can only be read whole.";
        "column_order": Type::Words(ColumnOrder::WORDS), Word("declared"), "For tables: `popular` stores the most popular columns side by side.";
        "compress_ratio": Type::Factor, Count(1), "How many times smaller each 4 KiB of payload compresses.";
        "dedup_ratio": Type::Factor, Count(1), "For `raw`: how often each distinct block of 4 KiB occurs.";
        "partitions": Type::Count(1, super::table::MAX_PARTITIONS), Unset, "Divides the files evenly among so many days, in folders from `date=2020-01-01` on.";
        "folders": NATURAL, Count(0), "File `i` goes into subfolder `mod(i, folders)`; 0 means no subfolders.";
        "names": Type::Text, Text("########"), "A file's name without its extension. The run of `#` becomes its index, padded with zeros.";
        "layout": Type::Words(Convention::WORDS), Unset, "`dlio` names the files as DLIO does, and reads those that DLIO generated there in place.";
        "path": Type::Text, OwnPath, "The dataset's folder, relative to its storage.";
        "storage": Type::Block(Kind::Storage), Unset, "Where the dataset lives. Unset, at the `--data` location.";
        "seed": SEED, Count(0), "Seeds sizes, content and which units are popular. The content also depends on the dataset's name and `path`.";
    }
    Column {
        "type": Type::Words(Element::WORDS), Unset, "The type of the values. Required.";
        "count": Type::Count(1, 100_000), Count(1), "So many like columns, named `NAME_0` and on; with zeros in front to the width of the last, as in `NAME_07`.";
        "length": Type::Lengths, Count(1), "Values in a row. Anything but 1 makes a list column; in WebDataset, a column is a member.";
        "coverage": Type::Ratio, Percent(100), "The share of rows that are not null.";
        "popularity": Type::Popularity, Unset, "How unevenly `some` chooses among these columns. Unset, evenly.";
    }
    Phase {
        "read": Type::Stream, Unset, "The stream to read. A phase has exactly one of `read`, `write`, `stat`, `delete`, `copy`, `save`, `load`, `mix` and `each`.";
        "write": Type::Stream, Unset, "The stream to write.";
        "stat": Type::Stream, Unset, "The files whose metadata is looked up.";
        "delete": Type::Stream, Unset, "The files to remove.";
        "copy": Type::Stream, Unset, "The files to copy.";
        "to": Type::Block(Kind::Dataset), Unset, "Where `copy` puts them: the same dataset, on other storage.";
        "mix": Type::Blocks(Kind::Phase), Unset, "Inner phases to interleave: each turn takes a unit of one, by their `share`.";
        "share": Type::Ratio, Unset, "The part of a `mix`'s turns that this phase gets.";
        "each": Type::Blocks(Kind::Phase), Unset, "Inner phases to chain: each turn takes the next unit of all, in this order.";
        "save": Type::Block(Kind::Model), Unset, "The model to write a checkpoint of, once an epoch.";
        "load": Type::Block(Kind::Model), Unset, "The model to read a checkpoint of, once an epoch.";
        "epochs": Type::Or(&POSITIVE, &["unlimited"]), Count(1), "How often the stream is run. `unlimited` needs `duration`.";
        "steps": POSITIVE, Unset, "A cap on the steps of each epoch.";
        "duration": Type::Time, Unset, "A cap on the time since the first epoch began, or since `warmup` ended. All ranks stop on the same step.";
        "workers": Type::Count(1, 1 << 16), Count(1), "Units in progress at once, per rank.";
        "depth": Type::Count(1, 4096), Count(1), "Requests in flight per worker, within one file of its unit.";
        "request": Type::Or(&Type::Size(MAX_REQUEST), &["auto", "whole"]), Word("auto"), "The largest request. `auto` is 1 MiB, or 8 MiB on an object store; `whole` takes a range at once, up to 1 GiB.";
        "io": Type::Words(Io::WORDS), Word("buffered"), "Through the page cache, past it, through a mapping, or through MPI-IO. `mpiio(...)` is collective, and takes hints.";
        "open": Type::Words(Open::WORDS), Word("per_file"), "Whether a worker keeps its last file open, or opens it for each unit.";
        "decode": Type::Words(Decode::WORDS), Word("none"), "With `none`, bytes only reach memory. `verify` checks them, against what was written if wlrun wrote them. `full` makes arrays or record batches as a loader does.";
        "transform": Type::Transforms, Unset, "Kernels to run on a table's decoded columns. It implies `decode = full`.";
        "cache": Type::Words(Cache::WORDS), Word("cold"), "Evict the phase's files before each epoch, before the first, or never.";
        "batch": POSITIVE, Unset, "Samples in a step, per rank. Without it the phase runs free.";
        "compute": Type::Times, Unset, "The accelerator's time for a step, drawn once for all ranks.";
        "min_au": Type::Ratio, Unset, "The floor for accelerator utilisation and for goodput. `exec` exits with 1 unless the run shows that both reach it.";
        "warmup": Type::Time, Unset, "The time at the start of the phase that goodput leaves out. `duration` counts from its end.";
        "prefetch": NATURAL, TwiceWorkers, "Batches ready or being read ahead of the accelerator.";
        "order": Type::Words(Order::WORDS), Word("ready"), "Whether batches fill as samples arrive, or in stream order.";
        "barrier": Type::Bool, Bool(true), "Whether ranks meet after each step.";
        "all_reduce": Type::Size(1 << 53), Unset, "The gradients that all ranks add up after each step, round a ring of their `interconnect`.";
        "deliver": Type::Words(Deliver::WORDS), Word("host"), "Where a batch must be: in the host's memory; over the accelerator's `link`, in emulation; on a real GPU, through pinned buffers or with cuFile.";
        "preprocess": Type::Times, Unset, "A worker's sleep for each sample.";
        "think": Type::Times, Unset, "A worker's sleep after each unit.";
        "pause": Type::Times, Unset, "An untimed wait before each epoch.";
        "rate": Type::Rate, Unset, "An open-loop limit on the whole phase's requests or bytes, or on the turns of a `mix` or `each`. Latency counts from the scheduled start.";
        "fsync": Type::Bool, Bool(true), "Whether each rank syncs each file that it wrote, timed: a whole file as it ends, and parts when the epoch does.";
        "shift": Type::Shift, Unset, "Each rank reads the units of the rank, or the host, so many further on.";
        "every": Type::Period, Unset, "How often a nested phase runs. Steps are counted across epochs. Unset, after each epoch.";
        "after": Type::Period, Unset, "When a nested phase first runs. Unset, after `every`.";
        "background": Type::Bool, Bool(false), "Whether the outer phase goes on while a nested one runs.";
    }
    Model {
        "size": Type::Size(1 << 53), Unset, "The bytes of a whole checkpoint, in place of the six dimensions of a transformer.";
        "layers": Type::Count(1, 100_000), Unset, "The transformer's blocks.";
        "hidden": WIDTH, Unset, "Its hidden size.";
        "ffn": WIDTH, Unset, "The width of its feed-forward layers.";
        "heads": WIDTH, Unset, "Its attention heads.";
        "kv_heads": WIDTH, Unset, "Its heads for keys and values.";
        "vocab": WIDTH, Unset, "The size of its vocabulary.";
        "weights": Type::Words(Precision::WORDS), Word("fp16"), "The type of the weights.";
        "optimizer": Type::Words(Precision::WORDS), WordUnlessNone("fp32"), "The type of the optimizer's three values for each weight. With `none`, a checkpoint holds only the weights.";
        "tensor_parallel": WIDTH, Count(1), "The ranks that share each layer.";
        "pipeline_parallel": WIDTH, Count(1), "The stages that the layers are dealt to.";
        "data_parallel": WIDTH, Unset, "The copies of the model. Unset, what the ranks leave. If this makes more ranks than there are, the first ones run.";
        "zero": Type::Count(0, 3), Count(0), "The ZeRO stage. At 0 one copy writes everything; from 1 all copies share the optimizer, and at 3 the weights too.";
        "keep": Type::Or(&POSITIVE, &["all"]), Word("all"), "How many complete checkpoints stay. Older ones are removed after each save, untimed.";
        "path": Type::Text, OwnPath, "The folder of its checkpoints, relative to its storage.";
        "storage": Type::Block(Kind::Storage), Unset, "Where they live. Unset, at the `--data` location.";
        "seed": SEED, Count(0), "Seeds their content, which also differs with every save.";
    }
    Accelerator {
        "memory": Type::Size(Value::MAX), Unset, "The device's memory.";
        "link": Type::Bandwidth, Unset, "The bandwidth from the host to the device, for `deliver`.";
        "link_shared_by": POSITIVE, Count(1), "How many accelerators share that link evenly.";
        "interconnect": Type::Bandwidth, Unset, "What the device can send to the others, for `all_reduce`. Across hosts, that is its part of the network.";
    }
    Cluster {
        "hosts": Type::Count(1, 1 << 24), Unset, "How many hosts.";
        "memory": Type::Size(Value::MAX), Unset, "The memory of one host.";
        "network": Type::Bandwidth, Unset, "The bandwidth from storage to one host. `lint` holds the demand against it, and `simulate` models it.";
    }
    Storage {
        "url": Type::Text, Unset, "A folder, or an `s3://`, `gs://`, `az://` or `hdfs://` URL. Unset, the `--data` location.";
        "endpoints": Type::Texts, Unset, "The servers of an object store, which get requests in turn. Unset, the one that the environment names.";
        "region": Type::Text, Unset, "The region of an S3 bucket. Unset, the one that the environment names.";
        "credentials": Type::Words(Credentials::WORDS), Word("environment"), "Where a store's credentials come from. Only `instance` asks the metadata service.";
        "retries": Type::Count(0, 100), Unset, "How often a failed request to a store is repeated. Unset, 6.";
        "timeout": Type::Time, Unset, "How long a store may be silent before a request has failed. Unset, 30 s.";
        "scope": Type::Words(Reach::WORDS), Word("shared"), "Whether all hosts see the same files there, or each its own.";
        "backing": Type::Block(Kind::Storage), Unset, "Makes this a read-through cache in front of that storage, which holds the data.";
        "capacity": Type::Size(1 << 60), Unset, "The most that the cache holds.";
        "block": Type::Size(MAX_REQUEST), Unset, "What the cache fetches and keeps as one: a multiple of 4 KiB, and unset 4 KiB.";
        "bandwidth": Type::Bandwidth, Unset, "For simulation: the most that one device moves. Unset, no limit.";
        "write_bandwidth": Type::Bandwidth, Unset, "For simulation: the most that one device writes. Unset, `bandwidth`.";
        "iops": Type::Frequency, Unset, "For simulation: the most requests that one device takes. Unset, no limit.";
        "latency": Type::Times, Unset, "For simulation: what a request takes beyond its queueing and its transfer. Unset, no time.";
        "open_latency": Type::Times, Unset, "For simulation: what opening a file takes. Unset, no time.";
        "devices": Type::Count(1, 1 << 24), Count(1), "For simulation: how many such devices the data is spread over.";
    }
    Rules {
        "references": Type::Blocks(Kind::Workload), Unset, "The workloads that others are compared with. Required.";
        "score": Type::Formula, Unset, "The figure of a `series` of runs, or a `record` of figures. Unset, the means over all runs.";
        "mlpstorage": Type::Formula, Unset, "The shell commands that `export --to mlpstorage` prints, as a list of texts.";
    }
    Division {
        "may_change": Type::Patterns, Unset, "The fields that may differ from the reference, besides those of earlier divisions.";
    }
    Rule {
        "when": Type::Formula, Unset, "Whether the rule applies. Unset, always.";
        "require": Type::Formula, Unset, "What must be true. Required.";
        "message": Type::Formula, Unset, "What to say if it is not.";
        "otherwise": Type::Outcome, Unset, "What the verdict then falls to. Unset, `invalid`.";
        "suggest": Type::Pattern, Unset, "A field whose smallest value that satisfies the rule is found.";
        "cites": Type::Text, Unset, "The rule's number in its rule book.";
    }
};

pub fn of(kind: Kind) -> impl Iterator<Item = &'static Field> {
    static RUNS: LazyLock<Vec<&[Field]>> = LazyLock::new(|| ALL.chunk_by(|a, b| a.kind == b.kind).collect());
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
