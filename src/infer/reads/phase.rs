//! Writes the phase for one activity of the job.

use super::accesses::early_faults;
use super::batch::{Batch, Supply};
use super::extent::{Coverage, Extent, Signs, sets_of_workers};
use super::job::Job;
use super::member::{Demands, Member};
use super::opens::Opening;
use super::order::Sequence;
use super::timeline::Activity;
use super::units::{Arrival, Unit};
use crate::base::units::Nanos;
use crate::infer::numbers::{is_near, median};
use crate::infer::outline::Evidence::{Assumed, Inferred, Measured};
use crate::infer::outline::{self, Block};

/// A shorter time for a sample is within the cost of wlrun's own reads.
const MIN_PREPROCESS: Nanos = Nanos(2000);

/// A `handover` of less than this share of `compute` is not worth a line.
const MIN_HANDOVER_SHARE: f64 = 0.02;

/// A phase, and what its neighbours need to know of it.
pub struct Phase {
    pub block: Block,
    pub epochs: u64,
    /// The steps of one rank in all epochs.
    pub steps: u64,
    /// How each member opens its files.
    pub openings: Vec<Opening>,
}

/// How a phase stands among the other phases.
#[derive(Clone, Copy)]
pub struct Standing {
    /// Whether the phase's steps are all the steps that the job has.
    pub has_all_steps: bool,
    /// Whether the phase runs once for each of its activity's bursts, inside the main phase.
    pub is_nested: bool,
    /// Whether an earlier phase leaves the data in the page cache.
    pub is_cached: bool,
}

/// How the members of a phase make its samples.
#[derive(Clone, Copy, PartialEq)]
enum Joining {
    Alone,
    /// Each sample has a part in every member. The members are cut to this many units.
    Each(u64),
    Mix,
}

struct Writer<'a> {
    job: &'a Job<'a>,
    members: &'a [Member<'a>],
    activity: &'a Activity,
    standing: Standing,
    joining: Joining,
    /// The samples of all members, in the order of time.
    arrivals: Vec<Arrival>,
    step_times: Vec<Nanos>,
}

pub fn write<'a>(name: &str, members: &'a [Member<'a>], activity: &'a Activity, standing: Standing) -> Phase {
    let joining = joining(members);
    let counted = if joining == Joining::Mix { members } else { &members[..1] };
    let mut arrivals: Vec<Arrival> = counted.iter().flat_map(|member| &member.units.arrivals).copied().collect();
    arrivals.sort_by_key(|arrival| arrival.time);
    let step_times = activity.steps.iter().map(|step| step.compute_start()).collect();
    Writer { job: members[0].job, members, activity, standing, joining, arrivals, step_times }.write(name)
}

fn joining(members: &[Member]) -> Joining {
    let [first, _, ..] = members else { return Joining::Alone };
    let is_alike = |member: &Member| {
        member.units.unit.is_one_sample()
            && is_near(member.units.samples_read(), first.units.samples_read(), 0.05)
            && is_near(member.units.all_units, first.units.all_units, 0.2)
    };
    let shortest = members.iter().map(|member| member.units.all_units as u64).min().unwrap_or(0);
    if members.iter().all(is_alike) { Joining::Each(shortest) } else { Joining::Mix }
}

impl Writer<'_> {
    fn write(&self, name: &str) -> Phase {
        let job = self.job;
        let steps = self.step_times.len() as f64;
        let batch = (steps > 0.0).then(|| self.supply().batch());
        let extent = self.extent(batch.as_ref());
        let are_single = self.members.iter().all(|member| member.units.unit.is_one_sample());
        let takes_batches = batch.is_some() && (job.pace.workers_make_batches || job.pace.workers.value == 0);
        let may_group = takes_batches && are_single && self.joining == Joining::Alone;
        let openings: Vec<Opening> =
            self.members.iter().map(|member| member.opening(&extent, may_group.then_some(steps))).collect();
        let groups_batches = may_group
            && batch.as_ref().is_some_and(|batch| batch.samples > 1)
            && (job.pace.workers.value > 0 || !job.is_pool_of_loops());
        let max_units = if let Joining::Each(units) = self.joining { Some(units) } else { None };
        let demands = Demands { extent, has_steps: batch.is_some(), groups_batches, max_units };

        let mut block = Block::new("phase", name);
        let may_map = self.members.iter().all(|member| member.is_mapped);
        let mut inner: Vec<Block> =
            self.members.iter().zip(&openings).map(|(member, opening)| member.io_fields(*opening, may_map)).collect();
        self.add_verb(&mut block, &inner, &demands, batch.as_ref());
        match &batch {
            Some(batch) => self.add_loop(&mut block, batch, are_single),
            None => self.add_workers(&mut block),
        }
        self.add_shared_fields(&mut block, &mut inner);
        self.add_extent(&mut block, &demands);
        if self.joining != Joining::Alone {
            self.add_members(&mut block, inner, &demands);
        }
        Phase { block, epochs: extent.epochs, steps: (steps / f64::from(job.ranks)).round() as u64, openings }
    }

    fn supply(&self) -> Supply<'_> {
        Supply {
            job: self.job,
            arrivals: &self.arrivals,
            steps: &self.step_times,
            all_samples: self.samples_per_pass(),
            is_streamed: self.members.iter().any(|member| !member.units.unit.is_one_sample()),
            is_mapped: self.members.iter().any(|member| member.is_mapped && !member.units.unit.is_whole_file()),
        }
    }

    fn samples_read(&self) -> f64 {
        self.arrivals.iter().map(|arrival| arrival.samples).sum()
    }

    /// An epoch of a `mix` ends when its first member runs out.
    fn samples_per_pass(&self) -> f64 {
        let share = |member: &Member| match self.joining {
            Joining::Mix => member.units.samples_read().max(1.0) / self.samples_read().max(1.0),
            _ => 1.0,
        };
        self.members
            .iter()
            .map(|member| member.samples_per_pass() / share(member))
            .fold(f64::INFINITY, f64::min)
            .max(1.0)
    }

    fn extent(&self, batch: Option<&Batch>) -> Extent {
        let first = &self.members[0];
        let batch_samples = batch.map_or(0.0, |batch| batch.samples as f64);
        let in_steps = batch_samples * self.step_times.len() as f64;
        // A job that has read everything to the end has used it, even if a few of its steps were not told apart.
        let passes_read = self.samples_read() / self.samples_per_pass();
        // A loop that reads single samples for itself reads none ahead.
        let uses_all_reads = self.job.pace.workers.value == 0 && first.units.unit.is_one_sample() && !first.is_mapped;
        let has_finished = !self.job.is_cut_short()
            && is_near(passes_read, passes_read.round(), 0.005)
            && (uses_all_reads
                || is_near(in_steps, self.samples_read(), if first.units.unit.is_one_sample() { 0.35 } else { 0.15 }));
        let samples = if batch.is_none() || has_finished { self.samples_read() } else { in_steps };
        let readers = f64::from(self.job.pace.workers.value.max(1)) * f64::from(self.job.ranks);
        let bursts = self.activity.bursts;
        let signs = Signs {
            taken: samples / self.samples_per_pass(),
            passes: first.order.passes,
            is_drawn: self.members.iter().any(|member| member.order.sequence == Sequence::Drawn),
            known_epochs: if bursts > 1 || self.standing.is_nested {
                bursts
            } else {
                sets_of_workers(self.job, &first.units)
            },
            slack: (readers * batch_samples / self.samples_per_pass()).min(0.1),
        };
        Extent::find(self.job, &signs)
    }

    fn add_verb(&self, block: &mut Block, inner: &[Block], demands: &Demands, batch: Option<&Batch>) {
        let names = format!("[{}]", Vec::from_iter(inner.iter().map(|member| member.name.as_str())).join(", "));
        let first = &self.members[0];
        match self.joining {
            Joining::Each(_) => block.set("each", names, Inferred, "each sample takes one read from each dataset"),
            Joining::Mix => block.set("mix", names, Inferred, "the job takes turns among these datasets"),
            Joining::Alone => {
                let is_streamed = matches!(first.units.unit, Unit::Shard | Unit::CutShard(_));
                let buffer = batch
                    .filter(|_| is_streamed)
                    .and_then(|batch| self.supply().shuffle_buffer(batch.samples as f64, first.samples_per_request()));
                let evidence = if first.units.pieces.is_empty() { Assumed } else { Inferred };
                let pipeline = first.pipeline(demands);
                match buffer {
                    Some(buffer) => block.set(
                        "read",
                        format!("{pipeline} | {buffer}"),
                        evidence,
                        "the reads run ahead of the steps",
                    ),
                    None => block.set("read", pipeline, evidence, first.reason()),
                }
            }
        }
    }

    fn add_loop(&self, block: &mut Block, batch: &Batch, are_single: bool) {
        let pace = self.job.pace;
        let workers = pace.workers.value;
        if pace.workers_make_batches && workers > 0 {
            let order = if are_single || self.joining != Joining::Alone { "strict" } else { "round_robin" };
            block.set("order", order, Inferred, "each worker makes whole batches");
        }
        let is_cut = self.members.iter().any(|member| matches!(member.units.unit, Unit::CutShard(_)));
        block.set("batch", outline::count(batch.samples), if is_cut { Assumed } else { batch.evidence }, batch.reason);
        block.set(
            "workers",
            workers,
            pace.workers.evidence,
            if workers == 0 { "the loop reads for itself" } else { "" },
        );
        let prefetch = pace.prefetch.value;
        if workers > 0 {
            let follows_workers = pace.workers_make_batches && prefetch.is_multiple_of(workers);
            let value =
                if follows_workers { format!("{} * workers", prefetch / workers) } else { prefetch.to_string() };
            block.set("prefetch", value, pace.prefetch.evidence, "");
        }
        if self.job.is_pool_of_loops() {
            block.set("barrier", false, Inferred, "the ranks are threads of one pool");
        }
        if let Some(compute) = pace.compute {
            let computes = self.activity.steps.iter().map(|step| step.compute.as_f64());
            let own = Nanos::round(median(computes).unwrap_or(0.0));
            let time = if self.standing.has_all_steps { compute.value } else { own };
            block.set(
                "compute",
                outline::time(time.max(Nanos(1000))),
                compute.evidence,
                "a step, less its wait for data",
            );
            if let Some(handover) = pace.handover.filter(|handover| handover.ratio(time) >= MIN_HANDOVER_SHARE) {
                block.set("handover", outline::time(handover), Measured, "the loop's time to receive a batch");
            }
        }
        if let Some(cpu) = pace.loader_cpu {
            let steps: usize = pace.loops.iter().map(|one| one.steps.len()).sum();
            let batches: usize = self.job.workers().map(|worker| worker.batches.len()).sum();
            let time = Nanos::round(cpu.value.as_f64() / steps.max(batches) as f64 / batch.samples as f64);
            if time >= MIN_PREPROCESS {
                block.set("preprocess", outline::time(time), cpu.evidence, "the loader's CPU time for a sample");
            }
        }
    }

    fn add_workers(&self, block: &mut Block) {
        let workers = self.members.iter().map(Member::concurrent_readers).max().unwrap_or(1);
        if workers > 1 {
            block.set("workers", workers, Measured, "the threads or processes that read at the same time");
        }
    }

    /// Moves the fields on which all members agree to the outer phase.
    fn add_shared_fields(&self, block: &mut Block, inner: &mut [Block]) {
        for field in inner[0].fields.clone() {
            if inner.iter().all(|member| member.get(field.name) == Some(&field.value)) {
                inner.iter_mut().for_each(|member| member.fields.retain(|other| other.name != field.name));
                block.fields.push(field);
            }
        }
    }

    fn add_extent(&self, block: &mut Block, demands: &Demands) {
        let Extent { epochs, coverage, .. } = demands.extent;
        if epochs > 1 && !self.standing.is_nested {
            block.set("epochs", outline::count(epochs), Inferred, "");
        }
        let is_cut_by_stage = matches!(coverage, Coverage::Subset(_)) && self.members[0].units.unit.is_one_sample();
        if demands.has_steps && coverage != Coverage::All && !is_cut_by_stage {
            let steps = (self.step_times.len() as f64 / f64::from(self.job.ranks) / epochs as f64).round().max(1.0);
            let reason = match coverage {
                Coverage::Part(_) if self.job.is_cut_short() => {
                    "the recording ends here; remove this for a whole epoch"
                }
                _ => "",
            };
            block.set("steps", outline::count(steps as u64), Measured, reason);
        }
        let accesses = &self.members[0].stream.accesses;
        let uses_page_cache = accesses.evictions == 0 && 2 * accesses.direct_opens <= accesses.opens.len();
        if uses_page_cache && self.standing.is_cached {
            block.set("cache", "keep", Inferred, "the job has just read these files");
        } else if uses_page_cache && epochs > 1 {
            block.set("cache", "cold_once", Inferred, "later epochs find what fits in the page cache");
        }
    }

    fn add_members(&self, block: &mut Block, inner: Vec<Block>, demands: &Demands) {
        let early_end = self.arrivals.get(early_faults(self.arrivals.len())).map_or(Nanos::MAX, |arrival| arrival.time);
        let units_read = |member: &Member| match &member.units {
            units if member.is_mapped && units.unit.is_one_sample() => {
                units.arrivals.partition_point(|arrival| arrival.time < early_end).max(1) as f64
            }

            units if units.unit.is_whole_file() => units.pieces.len().max(1) as f64,
            units => (units.samples_read() / units.samples_per_unit()).max(1.0),
        };
        let percents = percents(&Vec::from_iter(self.members.iter().map(units_read)));
        for ((member, fields), percent) in self.members.iter().zip(inner).zip(percents) {
            let mut phase = Block::new("phase", fields.name);
            if self.joining == Joining::Mix {
                phase.set("share", format!("{percent}%"), Measured, "");
            }
            phase.set("read", member.pipeline(demands), Inferred, member.reason());
            phase.fields.extend(fields.fields);
            block.blocks.push(phase);
        }
    }
}

/// Whole percentages in proportion to the weights. Each is at least 1, and they add up to 100.
fn percents(weights: &[f64]) -> Vec<u64> {
    let total: f64 = weights.iter().sum();
    let mut percents: Vec<u64> =
        weights.iter().map(|weight| ((100.0 * weight / total).round() as u64).max(1)).collect();
    let sum: u64 = percents.iter().sum();
    if let Some(largest) = percents.iter_mut().max() {
        *largest = (*largest + 100).saturating_sub(sum);
    }
    percents
}
