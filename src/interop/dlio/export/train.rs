//! Exports datasets, training and evaluation as DLIO's keys.

use std::collections::HashSet;

use super::{Part, Writer, plain};
use crate::interop::dlio::loader::{DEFAULT_PREFETCH, Loader};
use crate::lang::expr::{Shuffle, Split, Stage, Value};
use crate::lang::spec::{
    BoundPhase, Compression, Content, Dataset, Feature, Format, Generated, Io, Kind, Leaf, Node, Open, Order, Sample,
    Selection,
};

/// The fields that training and evaluation must have in common, since DLIO has one reader.
const READER_FIELDS: [&str; 7] = ["workers", "request", "io", "open", "order", "preprocess", "preprocess_sleeps"];

/// The properties of a stream whose shape DLIO supports.
#[derive(Default)]
struct Stream {
    by_samples: bool,
    shuffles_files: bool,
    shuffles_samples: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn training(&mut self, train: Option<Part>, eval: Option<Part>) {
        let first = (self.workload.phase_trees.is_empty()).then_some(0);
        let Some(data) = train.and_then(|(phase, _)| phase.dataset()).or(first).and_then(|index| self.generated(index))
        else {
            return self.put("framework", "pytorch");
        };
        self.dataset(data, train.and_then(|(phase, _)| phase.selection.as_deref()));
        let second = (first.is_some() && self.workload.datasets.len() > 1).then_some(1);
        if let Some((held_out, node)) =
            eval.and_then(|(phase, _)| phase.dataset()).or(second).and_then(|index| self.generated(index))
        {
            let Content { names, folders, seed, .. } = data.0.content.clone();
            if data.0.content != (Content { names, folders, seed, ..held_out.content.clone() }) {
                self.refuse(
                    &format!("dataset `{}`", held_out.name),
                    &node.span,
                    "DLIO evaluates on the same kind of files as it trains on",
                );
            }
            self.put_split("eval", held_out);
        }
        if let Some(train) = train {
            self.train(train, &data.0.content);
            eval.inspect(|eval| self.eval(*eval, train.1));
        }
    }

    fn generated(&mut self, index: usize) -> Option<(&'a Generated, &'a Node)> {
        let node = self.workload.settings.children_of(Kind::Dataset).nth(index)?;
        if let Dataset::Existing(_) = self.workload.datasets[index] {
            self.refuse_field(
                node,
                "existing",
                "DLIO reads only files like its own; `wlrun inspect --synthetic` describes a look-alike",
            );
        }
        Some((self.workload.datasets[index].generated()?, node))
    }

    fn put_split(&mut self, split: &str, dataset: &Generated) {
        self.put(&format!("dataset.num_files_{split}"), dataset.files);
        if dataset.content.folders > 1 {
            self.put(&format!("dataset.num_subfolders_{split}"), dataset.content.folders);
        }
    }

    fn dataset(&mut self, (dataset, node): (&Generated, &Node), selection: Option<&Selection>) {
        let content = &dataset.content;
        let mut carried =
            vec!["format", "files", "samples_per_file", "sample_size", "shape", "type", "compression", "folders"];
        carried.extend(["names", "layout", "path", "storage", "seed"]);
        let within = dataset
            .path
            .strip_suffix("train")
            .filter(|rest| content.layout.is_some() && (rest.is_empty() || rest.ends_with('/')));
        // Unless the dataset has DLIO's layout, DLIO needs a separate folder.
        self.put_folder(
            "dataset.data_folder",
            dataset.root.as_deref(),
            within.unwrap_or(&format!("data/{}", self.workload.name)),
        );
        if !content.format.is_in_dlio() {
            self.refuse_field(node, "format", "DLIO has no such format");
        }
        self.put("dataset.format", content.format);
        self.put_split("train", dataset);
        self.put("dataset.num_samples_per_file", content.samples_per_file);
        match &content.sample {
            _ if !content.size_classes.is_empty() => {
                self.refuse_field(node, "sample_sizes", "DLIO has one distribution of sizes")
            }
            Sample::Bytes(_) => self.put_distribution("dataset.record_length_bytes", node, "sample_size"),
            Sample::Array { shape, element } => {
                self.put("dataset.record_length_bytes", content.sample.mean_bytes());
                self.put("dataset.record_dims", format!("{shape:?}"));
                self.put("dataset.record_element_type", element);
            }
            Sample::Columns(_) => self.columns(node, content, selection),
        }
        match (content.compression, content.format) {
            (Compression::None, _) => {}
            (_, Format::Tfrecord) => self.refuse_field(node, "compression", "DLIO does not compress TFRecord files"),
            (codec, _) => self.put("dataset.compression", codec),
        }
        if content.format == Format::Parquet {
            self.put("dataset.parquet.row_group_size", content.samples_per_chunk);
            carried.push("samples_per_chunk");
        } else if content.chunked && content.samples_per_chunk == 1 {
            self.put("dataset.enable_chunking", "True");
            carried.push("samples_per_chunk");
        }
        self.allow_only(node, &carried);
    }

    fn columns(&mut self, node: &Node, content: &Content, selection: Option<&Selection>) {
        let Sample::Columns(columns) = &content.sample else { return };
        let mut lines = Vec::new();
        let leaves: Vec<Leaf> = content.features().iter().map(Feature::leaf).collect();
        let chosen = selection.map(|selection| selection.among(&leaves, "").unwrap_or_default());
        let chosen: Option<HashSet<&String>> =
            chosen.map(|places| places.into_iter().map(|place| &leaves[place][0]).collect());
        for (column, column_node) in columns.iter().zip(node.children_of(Kind::Column)) {
            if content.format != Format::Parquet {
                return self.refuse(
                    &format!("the columns of a `{}` file", content.format),
                    &column_node.span,
                    "give `sample_size`",
                );
            }
            self.allow_only(column_node, &["type", "count", "length"]);
            let Some(length) = column.length.fixed() else {
                self.refuse_field(column_node, "length", "DLIO's columns have one length");
                continue;
            };
            lines.extend(column.names().map(|name| {
                let read =
                    chosen.as_ref().map_or(String::new(), |chosen| format!(", read: {}", chosen.contains(&name)));
                format!("- {{name: \"{name}\", dtype: {}, size: {length}{read}}}", column.element)
            }));
        }
        self.put("dataset.record_length_bytes", content.sample.mean_bytes());
        self.put("dataset.parquet.columns", lines.join("\n"));
    }

    fn stream(&mut self, phase: &BoundPhase, content: &Content) -> Stream {
        let mut stream = Stream::default();
        let batch = phase.steps.as_ref().map(|steps| steps.batch);
        let is_streamed = content.samples_per_file > 1 && matches!(content.format, Format::Tfrecord | Format::Parquet);
        for (stage, span) in &phase.stages {
            match stage {
                Stage::Split(Split::Samples) if !is_streamed => stream.by_samples = true,
                Stage::Shuffle(Shuffle::All) if stream.by_samples => stream.shuffles_samples = true,
                Stage::Shuffle(Shuffle::All) => stream.shuffles_files = true,
                Stage::Group(size) if Some(*size) == batch && (stream.by_samples || content.samples_per_file == 1) => {}
                Stage::Shard(crate::lang::expr::Shard::Block(1) | crate::lang::expr::Shard::Contiguous)
                | Stage::Select(_) => {}
                _ => {
                    let help = "DLIO deals out whole files, or the samples of files that are not TFRecord or Parquet, shuffled or not";
                    self.refuse(&format!("the stage `{stage}`"), span, help);
                }
            }
        }
        if self.workload.ranks > 1 && !phase.has_stage(|stage| matches!(stage, Stage::Shard(_))) {
            self.refuse("a stream without `shard`", &phase.stream_span, "DLIO always deals the data out");
        }
        stream
    }

    fn train(&mut self, (phase, node): Part, content: &Content) {
        let Some(steps) = &phase.steps else {
            return self.refuse(
                &format!("phase `{}`, which has no steps", phase.name),
                &node.span,
                "give it a `batch`",
            );
        };
        let stream = self.stream(phase, content);
        if phase.is_round_robin() {
            self.refuse_field(node, "order", "DLIO's loaders have the order `strict` or `ready`");
        }
        let is_pytorch = match content.format {
            Format::Tfrecord => false,
            Format::Parquet => true,
            _ => stream.by_samples || steps.order == Order::Strict,
        };
        let framework = if is_pytorch { "pytorch" } else { "tensorflow" };
        self.put("framework", framework);
        self.put("reader.data_loader", framework);
        self.put("reader.batch_size", steps.batch);
        let loader = Loader::of(is_pytorch, content.format, content.samples_per_file, content.samples_per_chunk);
        if (steps.prefetch, phase.workers) == (0, 1) {
            self.put("reader.read_threads", 0);
        } else {
            let size = loader.prefetch_size(steps.prefetch, phase.workers, steps.batch);
            if size.is_none() && !node.setting("prefetch").is_default {
                self.refuse_field(
                    node,
                    "prefetch",
                    &format!("DLIO reads `{}` batches ahead, for any number in place of 2", loader.prefetch_formula(2)),
                );
            }
            self.put("reader.read_threads", phase.workers);
            self.put("reader.prefetch_size", size.unwrap_or(DEFAULT_PREFETCH));
        }
        if stream.shuffles_files || stream.shuffles_samples {
            self.put("reader.file_shuffle", "seed");
        }
        if stream.shuffles_samples {
            self.put("reader.sample_shuffle", "seed");
        }
        if let Some(Value::Number(_)) = node.setting("request").value {
            self.put("reader.transfer_size", phase.request.get());
        }
        if !matches!(phase.open, Open::PerFile | Open::PerUnit) {
            self.refuse_field(node, "open", "DLIO's readers open files `per_file` or `per_unit`");
        }
        if loader == Loader::Batches && content.samples_per_file > 1 && phase.open == Open::PerFile {
            self.put("reader.read_type", "memory");
        }
        match (phase.io, content.format) {
            (Io::Buffered, _) => {}
            (Io::Direct, Format::Npy | Format::Npz) => self.put("reader.odirect", "True"),
            (Io::Mmap, Format::IndexedBinary) => {
                self.entries
                    .iter_mut()
                    .filter(|(key, _)| key == "dataset.format")
                    .for_each(|(_, format)| format.insert_str(0, "mmap_"));
            }
            _ => self.refuse_field(
                node,
                "io",
                "DLIO has direct I/O only for `npy` and `npz`, and maps only `indexed_binary`",
            ),
        }
        if phase.computes() {
            let path = node.path_of("preprocess_sleeps");
            self.refuse_field(node, "preprocess", &format!("DLIO sleeps for this time; add `--set {path}=true`"));
        }
        self.put_distribution("reader.preprocess_time", node, "preprocess");
        self.put_distribution("train.computation_time", node, "compute");
        phase.epochs.inspect(|epochs| self.put("train.epochs", epochs));
        steps.cap.inspect(|cap| self.put("train.total_training_steps", cap));
        if self.workload.seed != 0 {
            self.put("train.seed", self.workload.seed);
        }
        if let Some(Value::Number(floor)) = node.setting("min_au").value {
            self.put("metric.au", plain(floor));
        }
        // Whether DLIO evicts, and how much it decodes, depends on its version and not on its config.
        let carried = ["read", "batch", "prefetch", "compute", "epochs", "steps", "min_au", "cache"];
        let decodes = (phase.decode == crate::lang::spec::Decode::Full).then_some("decode");
        self.allow_only(node, &carried.into_iter().chain(READER_FIELDS).chain(decodes).collect::<Vec<_>>());
    }

    fn eval(&mut self, (phase, node): Part, train: &Node) {
        let (Some(steps), Some(nesting)) =
            (&phase.steps, phase.nesting.as_ref().filter(|nesting| !nesting.counts_steps))
        else {
            return self.refuse(
                &format!("phase `{}`", phase.name),
                &node.span,
                "DLIO evaluates in batches, after whole epochs",
            );
        };
        if let Some(dataset) = phase.dataset().and_then(|index| self.workload.datasets[index].generated()) {
            self.stream(phase, &dataset.content);
        }
        for field in READER_FIELDS.into_iter().filter(|field| node.setting(field).value != train.setting(field).value) {
            self.refuse_field(node, field, &format!("DLIO evaluates with the reader of `{}`", train.name));
        }
        self.put("reader.batch_size_eval", steps.batch);
        self.put_distribution("evaluation.eval_time", node, "compute");
        self.put("evaluation.eval_after_epoch", nesting.cadence.first);
        self.put("evaluation.epochs_between_evals", nesting.cadence.every);
        let carried = ["read", "batch", "prefetch", "compute", "barrier", "every", "after", "cache"];
        self.allow_only(node, &[&carried[..], &READER_FIELDS].concat());
    }
}
