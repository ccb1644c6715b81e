//! Writes the phases of a job that reads or writes: its ramp, the job itself, and the reads that verify it.

use super::datasets::Dataset;
use super::files::{JobFiles, Service};
use super::job::Job;
use super::transfers::{Access, Direction, Transfers, WHOLE};
use super::{Fields, Surroundings, stream};
use crate::interop::draft::{Block, size};
use crate::lang::spec::TurnSchedule;

/// A stream that only its `duration` ends has about this many blocks.
const ENDLESS_BLOCKS: u64 = 1_000_000_000_000;
/// With this many copies of each block for a pass, a shuffle is within 0.1% of drawing with replacement.
const COPIES_PER_PASS: u64 = 1000;
/// A job's streams take the seeds from this multiple of its index on: reads and writes, and both again for its ramp.
const SEEDS_PER_JOB: u64 = 4;

struct Writer<'a> {
    transfers: &'a Transfers,
    files: &'a JobFiles,
    around: &'a Surroundings<'a>,
    /// Whether all passes of a `time_based` job are one epoch.
    joins_passes: bool,
}

pub fn of(transfers: &Transfers, files: &JobFiles, around: &Surroundings, job: &mut Job) -> Vec<Block> {
    let writer = Writer { transfers, files, around, joins_passes: joins_passes(transfers, job) };
    let mut phases = Vec::new();
    if let Some(time) = &transfers.ramp_time {
        phases.push(writer.phase(&format!("{}_ramp", around.name), Some(time), true, job));
    }
    phases.push(writer.phase(around.name, transfers.runtime.as_ref(), false, job));
    if let (Some(decode), Some(writes)) = (transfers.verify, transfers.directions.last())
        && writes.is_write
    {
        let mut phase = Block::new("phase", &format!("{}_verify", around.name), &job.span);
        phase.field("read", stream(around.dataset_name, writer.stages(writes)), None);
        phase.field("request", size(writes.sizes.largest()), None);
        phase.field("decode", decode, None);
        phase.fields(writer.stream_seed(writes, false));
        phase.fields(transfers.issuing.fields(false));
        phase.fields(writer.open());
        phases.push(phase);
    }
    phases
}

/// An epoch's end syncs the files, and starts both directions of a mix anew. A `time_based` job does neither after a pass.
fn joins_passes(transfers: &Transfers, job: &mut Job) -> bool {
    let ends_unevenly = transfers.access == Access::Sequential
        && matches!(&transfers.directions[..], [reads, writes]
            if reads.share as f64 * reads.sizes.mean() != writes.share as f64 * writes.sizes.mean());
    if transfers.epochs.is_some() || !(transfers.issuing.syncs_at_end || ends_unevenly) {
        return false;
    }
    if transfers.rereads_from_cache() {
        let effect = if ends_unevenly { "starts both reads and writes anew" } else { "also syncs them" };
        job.differs("time_based", &format!("when wlrun evicts the files after a pass, it {effect}"));
    }
    !transfers.rereads_from_cache()
}

impl Writer<'_> {
    fn phase(&self, name: &str, duration: Option<&String>, is_ramp: bool, job: &Job) -> Block {
        let transfers = self.transfers;
        let mut phase = Block::new("phase", name, &job.span);
        if let [only] = &transfers.directions[..] {
            phase.fields(self.direction_fields(only, is_ramp));
        } else {
            phase.field("mix", format!("[{name}_reads, {name}_writes]"), None);
            for (direction, suffix) in transfers.directions.iter().zip(["reads", "writes"]) {
                let mut member = Block::new("phase", &format!("{name}_{suffix}"), &job.span);
                member.fields(self.direction_fields(direction, is_ramp));
                phase.push(member);
            }
        }
        phase.fields(transfers.issuing.fields(true));
        phase.fields(self.open());
        phase.fields(transfers.rate.clone().map(|rate| ("rate", rate)));
        if transfers.repeats_order && transfers.epochs > Some(1) && transfers.access == Access::Shuffled {
            phase.field("reshuffle", false, None);
        }
        let epochs = if self.joins_passes { Some(1) } else { transfers.epochs.filter(|_| !is_ramp) };
        phase.fields(Transfers::length(epochs, duration));
        phase
    }

    fn direction_fields(&self, direction: &Direction, is_ramp: bool) -> Fields {
        let transfers = self.transfers;
        let mut stages = self.stages(direction);
        stages.extend(transfers.issuing.burst.filter(|burst| *burst > 1).map(|burst| format!("group({burst})")));
        let verb = if direction.is_write { "write" } else { "read" };
        let mut fields = vec![(verb, stream(self.around.dataset_name, stages))];
        if direction.share < WHOLE {
            fields.push(("share", format!("{}%", direction.share as f64 / 100.0)));
        }
        fields.push(("request", size(direction.sizes.largest())));
        fields.extend(self.stream_seed(direction, is_ramp));
        if direction.is_write {
            let syncs_at_end = transfers.issuing.syncs_at_end && !is_ramp;
            if syncs_at_end || transfers.issuing.syncs.is_empty() {
                fields.push(("fsync", syncs_at_end.to_string()));
            }
            fields.extend(transfers.issuing.syncs.clone());
        } else if transfers.verify == Some("verify") && !transfers.writes() {
            fields.push(("decode", "verify".into()));
        }
        fields.extend(self.cache(direction, is_ramp).map(|word| ("cache", word.into())));
        fields
    }

    /// The value of `cache`, unless the default fits.
    fn cache(&self, direction: &Direction, is_ramp: bool) -> Option<&'static str> {
        let transfers = self.transfers;
        // An eviction first syncs, untimed, so it would empty the page cache of writes at no cost. And fio evicts only
        // after a pass, which a `time_based` job without the random map never ends.
        let never_ends_pass = transfers.epochs.is_none() && matches!(transfers.access, Access::Drawn(_));
        let evicts_once = direction.is_write || never_ends_pass;
        let follows_ramp = transfers.ramp_time.is_some() && !is_ramp;
        if !transfers.invalidates || (evicts_once && follows_ramp) {
            Some("keep")
        } else if evicts_once && (transfers.epochs != Some(1) || is_ramp) && !self.joins_passes {
            Some("cold_once")
        } else {
            None
        }
    }

    fn open(&self) -> Option<(&'static str, String)> {
        self.transfers.alternates_files(self.files).then(|| ("open", "keep".into()))
    }

    /// fio has a separate random sequence for each job and direction. The clones already differ, since they are ranks.
    fn stream_seed(&self, direction: &Direction, is_ramp: bool) -> Option<(&'static str, String)> {
        let transfers = self.transfers;
        let is_second = direction.is_write && transfers.is_mix() && !transfers.shares_random_map();
        let seed = self.around.index * SEEDS_PER_JOB + 2 * u64::from(is_ramp) + u64::from(is_second);
        (seed > 0 && transfers.access != Access::Sequential).then(|| ("stream_seed", seed.to_string()))
    }

    /// The stages that give a clone one direction's blocks for an epoch.
    fn stages(&self, direction: &Direction) -> Vec<String> {
        let transfers = self.transfers;
        let files = self.files;
        let per_file = blocks_in(direction, files.len);
        let listed = per_file * files.count;
        let mut stages = self.around.dataset.file_stages(files, self.around.ranks);
        let ranges = range_stages(direction, files, self.around.dataset, self.around.ranks);
        let (skipped, count) = self.blocks_taken(direction, listed);
        let passes_joined = if self.joins_passes { ENDLESS_BLOCKS.div_ceil(count) } else { 1 };
        if let Access::Drawn(exponent) = transfers.access {
            let count = if self.joins_passes { ENDLESS_BLOCKS } else { count };
            if exponent.is_none() && files.count > 1 && files.service == Service::RoundRobin {
                // `draw` would pick the file too. The start of a shuffle of many copies of a file is a draw from it.
                let copies = COPIES_PER_PASS.saturating_mul(count.div_ceil(listed));
                stages.extend([format!("repeat({copies})"), format!("interleave({copies})")]);
                stages.extend(ranges);
                stages.push(format!("shuffle(window: {})", copies.saturating_mul(per_file)));
                stages.extend([format!("interleave({})", files.count), format!("take({count})")]);
                return stages;
            }
            stages.extend(ranges);
            stages.push(exponent.map_or(format!("draw({count})"), |zipf| format!("draw({count}, by: zipf({zipf}))")));
            return stages;
        }
        stages.extend(ranges);
        let is_shuffled = transfers.access == Access::Shuffled;
        if is_shuffled && (files.count == 1 || files.service == Service::Random) {
            stages.push("shuffle".into());
        } else {
            if is_shuffled && per_file > 1 {
                stages.push(format!("shuffle(window: {per_file})"));
            }
            if transfers.alternates_files(files) {
                stages.push(format!("interleave({})", files.count));
            }
        }
        let passes = (skipped + count).div_ceil(listed);
        if passes > 1 {
            stages.push(format!("repeat({passes})"));
        }
        if skipped > 0 {
            stages.push(format!("skip({skipped})"));
        }
        if skipped + count < passes * listed {
            stages.push(format!("take({count})"));
        }
        if passes_joined > 1 {
            stages.push(format!("repeat({passes_joined})"));
        }
        stages
    }

    /// How many blocks of its list a direction skips in an epoch, and how many it then takes. One pass has `listed`.
    fn blocks_taken(&self, direction: &Direction, listed: u64) -> (u64, u64) {
        let transfers = self.transfers;
        let [reads, writes] = &transfers.directions[..] else { return (0, transfers.requests.unwrap_or(listed)) };
        if transfers.epochs.is_none() && transfers.access == Access::Sequential {
            return (0, listed);
        }
        let pass_bytes = self.files.len * self.files.count;
        let in_pass = if reads.sizes == writes.sizes {
            listed
        } else {
            (pass_bytes as f64 / transfers.mean_block()).ceil() as u64
        };
        let turns = transfers.requests.unwrap_or(in_pass);
        let schedule = TurnSchedule::mix(&[reads.share, writes.share]);
        let taken = |member: usize| schedule.units_in(member, turns);
        let skipped = if direction.is_write && transfers.shares_random_map() { taken(0) } else { 0 };
        (skipped, taken(usize::from(direction.is_write)).max(1))
    }
}

/// The blocks in `len` bytes. fio issues no short block of a fixed size.
fn blocks_in(direction: &Direction, len: u64) -> u64 {
    direction.sizes.fixed().map_or_else(|| direction.sizes.count_in(len), |size| len / size)
}

/// The stages that cut a clone's files into blocks, and keep the blocks of the clone's range in each file.
fn range_stages(direction: &Direction, files: &JobFiles, dataset: &Dataset, ranks: u64) -> Vec<String> {
    let mut stages = vec![format!("blocks({})", direction.sizes)];
    let stored = direction.sizes.count_in(dataset.file_len);
    let used = blocks_in(direction, files.len);
    let skipped = blocks_in(direction, files.offset);
    if skipped > 0 {
        stages.push(format!("skip({skipped})"));
    }
    if files.increment > 0 {
        let apart = blocks_in(direction, files.increment);
        if files.clones < ranks || skipped + files.clones * apart < stored {
            stages.push(format!("take({})", files.clones * apart));
        }
        stages.push(format!("shard(block: {apart})"));
        if used < apart {
            stages.push(format!("take({used})"));
        }
    } else if files.count > 1 && used < stored {
        stages.push(format!("stride({stored}, take: {used})"));
    } else if skipped + used < stored {
        stages.push(format!("take({used})"));
    }
    stages
}
