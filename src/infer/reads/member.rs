//! Spells one stream's pipeline, and the fields that say how its files are opened and read.

use std::collections::HashMap;

use super::accesses::Accesses;
use super::extent::{Coverage, Extent};
use super::job::Job;
use super::opens::{self, Circumstances, Opening};
use super::order::{Order, Sequence, Sharing};
use super::requests;
use super::source::Source;
use super::streams::Stream;
use super::units::{Unit, Units};
use crate::infer::outline::Evidence::{Assumed, Inferred, Measured};
use crate::infer::outline::{self, Block};

/// The language allows no larger request.
const MAX_REQUEST_BYTES: u64 = 1 << 30;

/// A stream, with the pattern of its reads.
pub struct Member<'a> {
    pub job: &'a Job<'a>,
    pub source: &'a Source,
    pub stream: &'a Stream,
    pub units: Units,
    pub order: Order,
    pub is_mapped: bool,
}

/// What the phase asks of a member's pipeline.
#[derive(Clone, Copy)]
pub struct Demands {
    pub extent: Extent,
    /// Whether `steps` ends an epoch, so that no stage has to.
    pub has_steps: bool,
    pub groups_batches: bool,
    /// The members of an `each` must be equally long.
    pub max_units: Option<u64>,
}

impl<'a> Member<'a> {
    /// `steps` is the number of steps that the stream feeds, on all ranks together.
    pub fn new(job: &'a Job<'a>, source: &'a Source, stream: &'a Stream, steps: f64) -> Self {
        let is_mapped = stream.accesses.is_mapped();
        let units = Units::find(job, source, &stream.accesses, steps);
        let order = Order::find(job, source, &units);
        Self { job, source, stream, units, order, is_mapped }
    }

    fn accesses(&self) -> &Accesses {
        &self.stream.accesses
    }

    /// The share of the units that one rank takes.
    fn rank_share(&self) -> f64 {
        if self.order.sharing.divides() { 1.0 / f64::from(self.job.ranks) } else { 1.0 }
    }

    fn stride(&self) -> u64 {
        if let Sequence::InOrder { stride } = self.order.sequence {
            stride.max(self.units.stride)
        } else {
            self.units.stride
        }
    }

    /// The samples of one pass through the stream, by all ranks together.
    pub fn samples_per_pass(&self) -> f64 {
        self.units.all_samples / self.stride() as f64 * self.rank_share() * f64::from(self.job.ranks)
    }

    /// The samples that one request brings, on average over the bytes.
    pub fn samples_per_request(&self) -> f64 {
        let bytes = requests::usual_size(self.accesses()).map_or(f64::INFINITY, |size| size as f64);
        let run =
            self.accesses().runs.iter().map(|run| (run.len() as f64).powi(2)).sum::<f64>() / self.accesses().bytes();
        bytes.min(run) * self.units.samples_read() / self.accesses().bytes()
    }

    pub fn pipeline(&self, demands: &Demands) -> String {
        let Order { sequence, sharing, .. } = self.order;
        let coverage = demands.extent.coverage;
        let mut stages = vec![self.source.name.clone()];
        if self.order.interleaved_folders > 1 {
            stages.push(format!("interleave({})", outline::count(self.order.interleaved_folders)));
        }
        if sharing == Sharing::Repeated {
            stages.extend(["repeat(ranks)".into(), "shard(contiguous)".into()]);
        }
        if let Sequence::Windowed { are_files_shuffled: true, .. } = sequence {
            stages.push("shuffle".into());
        }
        match self.units.unit {
            Unit::File | Unit::Shard | Unit::CutShard(_) => {}
            Unit::Sample | Unit::Record(_) => stages.push("samples".into()),
            Unit::Chunk => stages.push("chunks".into()),
            Unit::Block(bytes) => stages.push(format!("blocks({})", outline::size(bytes))),
        }
        if self.stride() > 1 {
            stages.push(format!("stride({})", outline::count(self.stride())));
        }
        let all_units = demands.max_units.map_or(self.units.all_units, |units| units as f64) / self.stride() as f64;
        let count = |share: f64| outline::count(((all_units * share).round() as u64).max(1));
        match coverage {
            Coverage::Subset(share) if !demands.has_steps || self.units.unit.is_one_sample() => {
                stages.push(format!("take({})", count(share)));
            }
            _ if all_units * (self.stride() as f64) < self.units.all_units => {
                stages.push(format!("take({})", count(1.0)))
            }
            _ => {}
        }
        let ordering = match sequence {
            _ if matches!(coverage, Coverage::Drawn(_)) => None,
            Sequence::InOrder { .. } => None,
            Sequence::Reversed => Some("reverse".into()),
            Sequence::Shuffled | Sequence::Drawn => Some("shuffle".into()),
            Sequence::Windowed { units, .. } => Some(format!("shuffle(window: {})", outline::count(units))),
        };
        let sharding = match sharing {
            Sharing::Dealt | Sharing::Fixed => Some("shard".into()),
            Sharing::Contiguous => Some("shard(contiguous)".into()),
            Sharing::Same | Sharing::Repeated => None,
        };
        let in_order = if sharing == Sharing::Fixed { [sharding, ordering] } else { [ordering, sharding] };
        stages.extend(in_order.into_iter().flatten());
        match coverage {
            Coverage::Drawn(_) if demands.groups_batches => stages.push("draw(steps * batch)".into()),
            // The phase's `steps` ends the epoch, so a few more units than needed do no harm.
            Coverage::Drawn(_) if demands.has_steps => stages.push("draw(1e9)".into()),
            Coverage::Drawn(share) => stages.push(format!("draw({})", count(share * self.rank_share()))),
            Coverage::Part(share) if !demands.has_steps => {
                stages.push(format!("take({})", count(share * self.rank_share())))
            }
            _ => {}
        }
        if demands.groups_batches {
            stages.push("group(batch)".into());
        }
        if !matches!(self.units.unit, Unit::Block(_) | Unit::Record(_) | Unit::CutShard(_)) {
            stages.extend(self.source.selection(requests::usual_length(self.accesses())));
        }
        stages.join(" | ")
    }

    /// Says in a few words what the pipeline was found from.
    pub fn reason(&self) -> String {
        let what = match self.units.unit {
            Unit::File | Unit::Shard | Unit::CutShard(_) => "whole files",
            Unit::Sample => "single samples",
            Unit::Chunk => "chunks",
            Unit::Block(_) | Unit::Record(_) => "ranges of bytes",
        };
        let how = match self.order.sequence {
            _ if self.units.pieces.is_empty() => return "the page faults were not recorded".into(),
            Sequence::InOrder { .. } => "in order",
            Sequence::Reversed => "backwards",
            Sequence::Shuffled => "in random order",
            Sequence::Windowed { .. } => "in random order within windows",
            Sequence::Drawn => "at random, with replacement",
        };
        format!("{what} {how}")
    }

    /// `steps` counts the steps of all ranks, if the loop takes one batch of single samples at a time.
    pub fn opening(&self, extent: &Extent, steps: Option<f64>) -> Opening {
        if self.source.is_chunked_folder {
            return if self.units.unit == Unit::Sample { Opening::PerSample } else { Opening::PerFile };
        }
        let epochs_per_reader = if extent.has_new_workers { 1.0 } else { extent.epochs as f64 };
        let circumstances =
            Circumstances { setup_opens: self.stream.setup_opens, grouped_steps: steps, epochs_per_reader };
        opens::find(self.job, self.accesses(), &self.units, &circumstances)
    }

    /// The fields for how the files are opened and read. `may_map` is false if another member does not map its files.
    pub fn io_fields(&self, opening: Opening, may_map: bool) -> Block {
        let accesses = self.accesses();
        let mut block = Block::new("phase", format!("from_{}", self.source.name));
        if self.is_mapped && may_map {
            block.set("io", "mmap", Measured, "");
        } else if 2 * accesses.direct_opens > accesses.opens.len() {
            block.set("io", "direct", Measured, "");
        }
        let evidence = if self.units.pieces.is_empty() { Assumed } else { Inferred };
        match opening {
            Opening::PerFile => {}
            Opening::PerUnit => block.set("open", "per_unit", evidence, "the job opens its file again for each unit"),
            Opening::PerSample => block.set("open", "per_sample", evidence, "each sample takes an open"),
            Opening::Keep { .. } => block.set("open", "keep", evidence, "each worker opens a file once"),
            Opening::KeepLast(files) => {
                block.set("open", format!("keep({files})"), evidence, "each worker has that many open")
            }
            Opening::AtStart => block.set("open", "at_start", evidence, "the files are opened before the first batch"),
        }
        if opening == (Opening::Keep { is_persistent: true }) {
            block.set("persistent_workers", true, Inferred, "files stay open from epoch to epoch");
        }
        if self.is_mapped {
            return block;
        }
        if let Some(size) =
            requests::first_size(accesses).filter(|_| self.units.unit.is_whole_file() && opening != Opening::AtStart)
        {
            block.set("first_request", outline::size(size), Measured, "");
        }
        if self.source.format.is_none()
            && self.units.unit.is_whole_file()
            && opening != Opening::AtStart
            && let Some(size) = requests::footer_size(accesses)
        {
            block.set("footer_request", outline::size(size), Measured, "the job reads a file's end before its body");
        }
        // One range of the model may stand for several of the job's, which each take a request.
        let length = requests::usual_length(accesses);
        let is_joined = matches!(self.units.unit, Unit::Block(bytes) | Unit::Record(bytes) if bytes as f64 >= 1.5 * length && length >= 1.0);
        let size = requests::usual_size(accesses)
            .or(is_joined.then_some(length as u64))
            .map(|size| outline::size(size.min(MAX_REQUEST_BYTES)));
        block.set("request", size.unwrap_or("whole".into()), Measured, "");
        block
    }

    /// The most threads or worker processes of one rank that were in the middle of their reads at one time.
    pub fn concurrent_readers(&self) -> u64 {
        let mut spans = HashMap::new();
        for request in &self.accesses().requests {
            // A library's own threads may help with a file that one worker has opened.
            let visit = &self.accesses().visits[self.accesses().runs[request.run as usize].visit as usize];
            let thread = if self.units.unit.is_whole_file() { visit.thread } else { request.thread };
            spans.entry(self.job.reader(thread)).or_insert((request.time, request.time)).1 = request.time;
        }
        let ends = |(reader, (first, last))| [(self.job.rank(reader), first, -1), (self.job.rank(reader), last, 1)];
        let mut changes: Vec<_> = spans.into_iter().flat_map(ends).collect();
        changes.sort_unstable();
        let counts = changes.iter().scan(0i64, |count, (.., ended)| {
            *count -= ended;
            Some(*count)
        });
        counts.max().unwrap_or(1).max(1) as u64
    }
}
