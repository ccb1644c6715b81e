//! The block that stands for one output, which is a `model` or a generated `dataset`, and the phases that use it.

use super::families::{Access, Family};
use super::traffic::{Stream, Target, Traffic};
use crate::base::human;
use crate::infer::outline::{Block, Evidence, count, round_size, size};
use crate::recording::{Action, OpenMode, Recording};

/// A `model` has one file for each rank that writes. It stands for up to this many files of the job.
const MAX_FILES_PER_WRITER: u64 = 4;
/// Direct writes must be multiples of a sector.
const SECTOR_BYTES: u64 = 512;

pub struct Store<'a> {
    recording: &'a Recording,
    family: &'a Family<'a>,
    /// The writes of one usual burst.
    written: Traffic,
    pub block: Block,
    files: u64,
    file_bytes: u64,
    ranks: u64,
}

impl<'a> Store<'a> {
    /// `burst` is a usual burst of the family's writes. With `is_checkpoint`, the block is a `model` if one fits.
    pub fn new(
        recording: &'a Recording,
        family: &'a Family<'a>,
        burst: &[Access],
        name: &str,
        ranks: u64,
        is_checkpoint: bool,
    ) -> Self {
        let written = Traffic::of(recording, burst);
        let read = Traffic::of(recording, &family.reads);
        let mut extents = written.extents.clone();
        for (file, extent) in &mut extents {
            let read = read.extents.get(file).filter(|_| !is_checkpoint).unwrap_or(extent);
            *extent = extent.start.min(read.start)..extent.end.max(read.end);
        }
        let files = written.files().max(1);
        let all_bytes = extents.values().fold(0u64, |sum, extent| sum.saturating_add(extent.end - extent.start));
        let file_bytes = (all_bytes / files).max(1);
        let block = Block::new("dataset", name);
        let mut store = Self { recording, family, written, block, files, file_bytes, ranks };
        if is_checkpoint && store.fits_model(&read) {
            store.describe_model();
        } else {
            store.describe_dataset();
        }
        store
    }

    pub fn is_model(&self) -> bool {
        self.block.kind == "model"
    }

    fn fits_model(&self, read: &Traffic) -> bool {
        let written = &self.written;
        let loads = read.bytes as f64 / written.bytes as f64;
        let is_loaded_alike =
            read.is_of_whole_files() && read.ranks == written.ranks && (loads - loads.round()).abs() < 0.1;
        written.is_of_whole_files()
            && written.workers == 1
            && !written.is_mapped
            && self.files <= MAX_FILES_PER_WRITER * written.ranks
            && self.ranks.is_multiple_of(written.ranks)
            && (read.bytes == 0 || (loads > 0.5 && is_loaded_alike))
    }

    fn describe_model(&mut self) {
        let writers = self.written.ranks;
        self.block.kind = "model";
        let bytes = self.written.bytes;
        let spelling = if self.is_direct(true) { size(bytes) } else { round_size(bytes) };
        self.block.set("size", spelling, Evidence::Measured, format!("in {}", human::counted(self.files, "file")));
        if writers > 1 && writers == self.ranks {
            self.block.set("zero", 3, Evidence::Measured, "every rank writes its part");
        } else if writers > 1 {
            self.block.set("tensor_parallel", writers, Evidence::Inferred, "only this many ranks write");
        }
    }

    fn describe_dataset(&mut self) {
        let request = self.written.request();
        if self.is_direct(true) {
            self.file_bytes = self.file_bytes.div_ceil(SECTOR_BYTES).saturating_mul(SECTOR_BYTES);
        }
        let is_one_for_each_rank = self.ranks > 1 && self.files == self.ranks && self.written.ranks == self.ranks;
        let files = if is_one_for_each_rank { "ranks".into() } else { count(self.files) };
        let lengths = || self.written.extents.values().map(|extent| extent.end - extent.start);
        let spread = lengths().max().unwrap_or(0) - lengths().min().unwrap_or(0);
        let reason = if spread > self.file_bytes / 10 { "the mean of unequal files" } else { "" };
        let is_in_blocks = self.file_bytes.is_multiple_of(request) || self.is_direct(true);
        let file_size = if is_in_blocks { size(self.file_bytes) } else { round_size(self.file_bytes) };
        self.block.set("format", "raw", Evidence::Assumed, "");
        self.block.set("files", files, Evidence::Measured, "");
        self.block.set("file_size", file_size, Evidence::Measured, reason);
        if !self.stream(&self.written, false).is_complete {
            self.prefill();
        }
    }

    fn prefill(&mut self) {
        if self.block.get("prefill").is_none() {
            self.block.set("prefill", true, Evidence::Inferred, "the job writes into files that exist");
        }
    }

    /// Sets `keep`, if the job removed or overwrote its older checkpoints.
    pub fn set_kept(&mut self, bursts: u64) {
        let names = Traffic::of(self.recording, &self.family.writes).files();
        let removed = self.family.count(|action| matches!(action, Action::Remove { .. }));
        let kept = (names.saturating_sub(removed) / self.files).max(1);
        if self.is_model() && kept < bursts {
            self.block.set("keep", kept, Evidence::Measured, "");
        }
    }

    fn has_open(&self, is_wanted: impl Fn(&OpenMode) -> bool) -> bool {
        self.family.count(|action| matches!(action, Action::Open { mode, .. } if is_wanted(mode))) > 0
    }

    fn is_direct(&self, writes: bool) -> bool {
        let is_aligned = !writes || self.written.request().is_multiple_of(SECTOR_BYTES);
        is_aligned && self.has_open(|mode| mode.is_direct && if writes { mode.writes } else { mode.reads })
    }

    fn stream(&self, traffic: &Traffic, is_mixed: bool) -> Stream {
        let Self { files, file_bytes, ranks, .. } = *self;
        traffic.stream(Target { name: &self.block.name, files, file_bytes, ranks }, is_mixed)
    }

    /// A phase that writes the usual burst `times` times.
    pub fn writing(&self, name: String, times: u64) -> Block {
        let mut phase = Block::new("phase", name);
        let mut epochs = times;
        if self.is_model() {
            phase.set("save", &self.block.name, Evidence::Inferred, "");
        } else {
            let stream = self.stream(&self.written, false);
            phase.set("write", stream.text, Evidence::Inferred, "");
            epochs = epochs.saturating_mul(stream.epochs);
        }
        self.written.set_issuing(&mut phase, self.is_direct(true));
        self.set_syncs(&mut phase);
        set_epochs(&mut phase, epochs);
        phase
    }

    fn set_syncs(&self, phase: &mut Block) {
        let syncs = self.family.count(|action| matches!(action, Action::Sync { .. }));
        let opens = self.family.count(|action| matches!(action, Action::Open { mode, .. } if mode.writes));
        let requests: u64 = self.family.writes.iter().map(|access| u64::from(access.transfer.requests)).sum();
        if self.has_open(|mode| mode.writes && mode.is_sync) && !self.written.is_mapped {
            phase.set("open_sync", true, Evidence::Measured, "");
        } else if syncs > 2 * opens.max(self.files) && !self.is_model() {
            phase.set("sync_every", ((requests + syncs / 2) / syncs).max(1), Evidence::Measured, "");
        } else {
            phase.set("fsync", syncs > 0, Evidence::Measured, "");
        }
    }

    /// A phase that makes the family's reads.
    pub fn reading(&self, name: String) -> Block {
        let read = Traffic::of(self.recording, &self.family.reads);
        let mut phase = Block::new("phase", name);
        let epochs = if self.is_model() {
            phase.set("load", &self.block.name, Evidence::Inferred, "");
            if self.ranks > 1 {
                phase.set("readers", "writers", Evidence::Assumed, "");
            }
            (read.bytes as f64 / self.written.bytes as f64).round() as u64
        } else {
            let stream = self.stream(&read, false);
            phase.set("read", stream.text, Evidence::Inferred, "");
            stream.epochs
        };
        read.set_issuing(&mut phase, self.is_direct(false));
        set_epochs(&mut phase, epochs);
        phase
    }

    /// A phase that interleaves the family's reads and writes. The names of its members end in `suffix`.
    pub fn mixing(&mut self, suffix: &str) -> Block {
        self.prefill();
        let read = Traffic::of(self.recording, &self.family.reads);
        let streams = [self.stream(&read, true), self.stream(&self.written, true)];
        let all_units = streams[0].units as f64 + streams[1].units as f64;
        let read_percent = (100.0 * streams[0].units as f64 / all_units).round().clamp(1.0, 99.0);
        let mut phase = Block::new("phase", format!("mixed{suffix}"));
        phase.set("mix", format!("[reads{suffix}, writes{suffix}]"), Evidence::Inferred, "");
        let workers = read.workers.max(self.written.workers);
        if workers > 1 {
            phase.set("workers", workers, Evidence::Measured, "");
        }
        let sides = [("read", &read, read_percent), ("write", &self.written, 100.0 - read_percent)];
        for ((verb, traffic, percent), stream) in sides.into_iter().zip(streams) {
            let mut member = Block::new("phase", format!("{verb}s{suffix}"));
            member.set(verb, stream.text, Evidence::Inferred, "");
            member.set("share", format!("{percent}%"), Evidence::Measured, "");
            traffic.set_issuing(&mut member, self.is_direct(verb == "write"));
            member.fields.retain(|field| field.name != "workers");
            if verb == "write" {
                self.set_syncs(&mut member);
            }
            phase.blocks.push(member);
        }
        phase
    }
}

fn set_epochs(phase: &mut Block, epochs: u64) {
    if epochs > 1 {
        phase.set("epochs", count(epochs), Evidence::Measured, "");
    }
}
