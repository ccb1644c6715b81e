//! Imports the `reader`, `train` and `evaluation` sections as phases.

use super::dataset::{Description, Split, TRAIN, VALID};
use super::place::Storage;
use super::{put, put_epochs, put_or, time, unfollowed, value};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::interop::dlio::config::{Config, Given};
use crate::interop::dlio::loader::{DEFAULT_PREFETCH, Loader};
use crate::interop::draft::Block;
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::spec::Format;

const DEFAULT_AU: i128 = 90;
const LINE_WIDTH: usize = 90;

/// The reader settings that training and evaluation share.
pub struct Reader {
    loader: Loader,
    /// The stages of the stream, without and with shuffling.
    stages: [&'static str; 2],
    /// The `select` stage, or nothing.
    select: String,
    format: Format,
    /// The datasets that have fewer files than there are ranks.
    scarce: Vec<String>,
    origin: Span,
    fields: Vec<(&'static str, String, Option<Span>)>,
}

fn shuffle(config: &mut Config, key: &str) -> Given<bool> {
    let (word, origin) = config.word(key, &["off", "seed", "random", "false"])?;
    Some((matches!(word, "seed" | "random"), origin))
}

/// Finds the differences that `read_type` makes under PyTorch, and returns whether DLIO then keeps what it opens.
fn check_read_type(config: &mut Config, data: &Description) -> bool {
    let Some((word, place)) = config.word("reader.read_type", &["on_demand", "memory"]) else { return false };
    let is_loaded_whole = matches!(data.format, Format::Npy | Format::Npz | Format::Csv | Format::Jpeg | Format::Png);
    let effect = match (word, is_loaded_whole) {
        (_, true) => {
            "each of DLIO's workers reads a file only once and keeps it in memory, and wlrun reads each sample from the storage"
        }
        ("on_demand", false) if data.samples_per_file > 1 => {
            "DLIO keeps each file open, and wlrun opens it for each sample"
        }
        _ => return true,
    };
    // DLIO compares the key's text with a member of an enum, so only the default counts as `on_demand`.
    let cause = if word == "memory" {
        "with `read_type: memory`"
    } else {
        "whenever `read_type` is given, even as `on_demand`"
    };
    let difference =
        Diagnostic::new(Code::NotCarried, format!("{cause}, {effect}")).at(&place, "wlrun cannot do the same");
    config.differences.push(difference.help("remove the key, so that both tools open a file for each sample"));
    true
}

impl Reader {
    pub fn read(
        config: &mut Config,
        data: &Description,
        storage: &Storage,
        is_framework_pytorch: bool,
        scarce: &[String],
    ) -> Self {
        let section = config.section("reader").unwrap_or(config.start.clone());
        let named = config.word(
            "reader.data_loader",
            &["pytorch", "tensorflow", "dali", "native_dali", "custom", "synthetic", "none"],
        );
        let (is_pytorch, mut origin) = match named {
            Some((word @ ("pytorch" | "tensorflow"), origin)) => (word == "pytorch", origin),
            Some((word @ ("synthetic" | "none"), origin)) => {
                let error = Diagnostic::new(Code::Unsupported, format!("the loader `{word}` reads nothing"));
                config
                    .findings
                    .push(error.at(&origin, "there would be no I/O to measure").help("use `pytorch` or `tensorflow`"));
                (true, origin)
            }
            Some((word, origin)) => {
                let is_pytorch = data.format != Format::Tfrecord;
                let like = if is_pytorch { "PyTorch's" } else { "TensorFlow's" };
                config.differences.add(&origin, format!("wlrun has no loader `{word}`, and reads as {like} does"));
                (is_pytorch, origin)
            }
            None => (is_framework_pytorch && data.format != Format::Tfrecord, section),
        };
        let loader = Loader::of(is_pytorch, data.format, data.samples_per_file, data.row_group);

        unfollowed::check_reader(config);
        if let Some(place) = config.first_release_key() {
            config.differs(&place, "only DLIO v1.0.0 reads this key, so the config is taken as that version reads it");
        }
        let by_file = shuffle(config, "reader.file_shuffle");
        let is_drawn_singly =
            loader == Loader::Batches || (data.samples_per_file == 1 && data.format != Format::Tfrecord);
        let by_sample = is_drawn_singly.then(|| shuffle(config, "reader.sample_shuffle")).flatten();
        if !is_drawn_singly
            && !matches!(data.format, Format::Tfrecord | Format::Parquet)
            && let Some((true, place)) = shuffle(config, "reader.sample_shuffle")
        {
            config.differences.add(&place, "DLIO reads the samples in a random order, and wlrun streams whole files");
        }
        match (&by_file, &by_sample) {
            (Some((false, place)), None | Some((false, _))) => {
                let message = "DLIO shuffles files whenever this key is given, even as `off`, and wlrun does not";
                let difference = Diagnostic::new(Code::NotCarried, message).at(place, "DLIO does not follow this");
                config.differences.push(difference.help("remove the key, so that neither tool shuffles"));
            }
            (_, Some((true, place))) if loader == Loader::Batches => {
                config.differs(place, "this key is read as in MLPerf v1.0; later versions ignore it under PyTorch");
            }
            (Some((true, place)), _) if loader == Loader::Batches => {
                config.differs(place, "this key is read as in MLPerf v3.0; v2.0 ignores it under PyTorch");
            }
            _ => {}
        }
        if loader == Loader::Batches
            && !check_read_type(config, data)
            && data.samples_per_file > 1
            && matches!(data.format, Format::Npy | Format::Npz | Format::Csv)
        {
            let place = config.peek("dataset.num_samples_per_file").map_or(&origin, |(_, place)| place).clone();
            config.differences_on_own_files.add(
                &place,
                "DLIO reads the whole file for each sample; wlrun does so only on files that DLIO generated",
            );
        }
        origin = by_sample.clone().or(by_file.clone()).map_or(origin, |(_, place)| place);
        let files = value(by_file).unwrap_or(false);
        let samples = value(by_sample).unwrap_or(false);
        if (files || samples)
            && value(config.count("train.epochs")) > Some(1)
            && let Some((false, place)) = config.flag("train.seed_change_epoch")
        {
            config.differences.add(&place, "DLIO repeats one order in every epoch, and wlrun shuffles each epoch anew");
        }
        let select = data.selected.as_ref().map_or(String::new(), |(names, _)| {
            let list = textwrap::fill(&names.join(", "), LINE_WIDTH);
            if list.contains('\n') {
                format!(" | select(\n{}\n)", textwrap::indent(&list, "  "))
            } else {
                format!(" | select({list})")
            }
        });
        let stages = [(false, false), (files, samples)].map(|(files, samples)| match loader {
            Loader::Batches if samples || (files && data.samples_per_file == 1) => {
                "samples | shuffle | shard | group(batch)"
            }
            Loader::Batches if files => "shuffle | samples | shard(contiguous) | group(batch)",
            Loader::Batches => "samples | shard(contiguous) | group(batch)",
            _ if files || samples => "shuffle | shard",
            _ => "shard",
        });
        let mut reader =
            Self { loader, stages, select, format: data.format, scarce: scarce.to_vec(), origin, fields: Vec::new() };
        reader.read_fields(config, data, storage);
        reader
    }

    fn read_fields(&mut self, config: &mut Config, data: &Description, storage: &Storage) {
        let mut push = |name, value: String, origin: Option<Span>| self.fields.push((name, value, origin));
        let (threads, origin) = config.count("reader.read_threads").unzip();
        push("workers", threads.unwrap_or(1).max(1).to_string(), origin.clone());
        if threads == Some(0) {
            // The training loop does the reading itself.
            push("prefetch", "0".into(), origin);
        } else {
            let (size, origin) = config.count("reader.prefetch_size").unzip();
            let formula = match (config.first_release_key(), self.loader) {
                (None, loader) => loader.prefetch_formula(size.unwrap_or(DEFAULT_PREFETCH)),
                // In DLIO v1.0.0, the size counts for each of PyTorch's workers, and needs `prefetch` under TensorFlow.
                (Some(_), Loader::Batches) => {
                    format!("{} * workers", size.filter(|size| *size > 0).unwrap_or(DEFAULT_PREFETCH))
                }
                (Some(_), loader) if config.is_on("reader.prefetch") => loader.prefetch_formula(size.unwrap_or(0)),
                (Some(_), loader) => loader.prefetch_formula(0),
            };
            push("prefetch", formula, origin);
        }
        if self.loader == Loader::Batches {
            push("order", "strict".into(), config.peek("reader.data_loader").map(|(_, origin)| origin.clone()));
        }
        if data.format == Format::Tfrecord
            && let Some((bytes, origin)) = config.count("reader.transfer_size").filter(|(bytes, _)| *bytes > 0)
        {
            push("request", Quantity::new(i128::from(bytes), Dimension::SIZE).to_string(), Some(origin));
        } else if data.format != Format::Tfrecord && storage.is_s3 {
            push("request", "whole".into(), None);
        }
        let direct = config.flag("reader.odirect").filter(|(is_on, _)| *is_on).map(|(_, origin)| origin);
        if !matches!(data.format, Format::Npy | Format::Npz)
            && let Some(origin) = &direct
        {
            config.differences.add(origin, "DLIO has `odirect` only for `npy` and `npz`, and wlrun for every format");
        }
        match (direct.or(storage.direct.clone()), config.text("dataset.format")) {
            (Some(origin), _) => push("io", "direct".into(), Some(origin)),
            (_, Some((format, origin))) if format == "mmap_indexed_binary" => push("io", "mmap".into(), Some(origin)),
            _ => {}
        }
        let keeps_open = value(config.word("reader.read_type", &["on_demand", "memory"])) == Some("memory");
        if self.loader == Loader::Batches && data.samples_per_file > 1 && !keeps_open {
            push("open", "per_unit".into(), None);
        }
        if let Some((time, origin)) = time::read(config, "reader.preprocess_time") {
            push("preprocess", time, Some(origin.clone()));
            push("preprocess_sleeps", "true".into(), Some(origin));
        }
    }

    /// The stream of a split. If there are too few files to deal out, it deals out their samples.
    fn stream(&self, config: &mut Config, split: &Split, stages: &str) -> String {
        let Self { select, origin, .. } = self;
        if !self.scarce.iter().any(|name| name == split.name) {
            return format!("{} | {stages}{select}", split.name);
        }
        let key = split.files_key();
        let place = config.peek(&key).map_or(origin, |(_, place)| place).clone();
        let effect = match self.format {
            Format::Tfrecord => {
                "each of DLIO's ranks reads every file and keeps a share of the records, and wlrun's read only their shares"
            }
            _ => "DLIO's ranks share files, and wlrun reads their samples one by one",
        };
        let difference = Diagnostic::new(Code::NotCarried, format!("with fewer files than ranks, {effect}"));
        let help = format!("make `{key}` at least the number of ranks");
        config.differences.push(difference.at(&place, "fewer than the ranks").help(help));
        format!("{} | {}{select}", split.name, stages.replace("shard", "samples | shard(contiguous)"))
    }

    fn phase(&self, name: &str, origin: &Span, stream: String, batch: Given<u64>) -> Block {
        let mut phase = Block::new("phase", name, origin);
        phase.field("read", stream, Some(&self.origin));
        put_or(&mut phase, "batch", batch, 1);
        self.fields
            .iter()
            .for_each(|(name, value, origin)| phase.field(name, value, origin.as_ref().or(Some(&self.origin))));
        phase
    }

    pub fn train(&self, config: &mut Config) -> Block {
        let origin = config.section("train").unwrap_or(self.origin.clone());
        let stream = self.stream(config, &TRAIN, self.stages[1]);
        let mut phase = self.phase("train", &origin, stream, config.count("reader.batch_size"));
        if let Some((time, origin)) = time::read(config, "train.computation_time") {
            phase.field("compute", time, Some(&origin));
            let (floor, origin) = config.number("metric.au").unzip();
            let floor = floor.map_or(Quantity::percent(DEFAULT_AU), |floor| Quantity { is_percent: true, ..floor });
            phase.field("min_au", floor, origin.as_ref());
        }
        put(&mut phase, "epochs", config.count("train.epochs"));
        put(
            &mut phase,
            "steps",
            config.unless_unset("train.total_training_steps", Config::count).filter(|(steps, _)| *steps > 0),
        );
        phase
    }

    pub fn eval(&self, config: &mut Config) -> Block {
        let origin = config.peek("workflow.evaluation").map_or(&self.origin, |(_, origin)| origin).clone();
        let stream = self.stream(config, &VALID, self.stages[0]);
        let mut phase = self.phase("eval", &origin, stream, config.count("reader.batch_size_eval"));
        time::read(config, "evaluation.eval_time").inspect(|(time, origin)| phase.field("compute", time, Some(origin)));
        phase.field("barrier", false, None);
        put_epochs(config, &mut phase, "evaluation.eval_after_epoch", "evaluation.epochs_between_evals");
        phase
    }
}
