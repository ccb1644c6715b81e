//! Which units each rank takes in an epoch, and how many steps they make.

use std::sync::Arc;

use super::list::{List, Measure, Piece, TooLong};
use super::order::{Seeds, share};
use super::{checkpoint, fit, supply};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::random::Key;
use crate::base::units::Nanos;
use crate::format::Files;
use crate::lang::expr::{Shard, Split, Stage, Value};
use crate::lang::spec::{BoundPhase, BoundWorkload, Cadence, Open, Parallelism, Phase, Readers, Steps, Target, Verb};

/// A pass over this many units takes a few seconds.
const MAX_PASS: u64 = 100_000_000;
/// Ranks with unequal units take a few hundred bytes each.
const MAX_UNLIKE_RANKS: usize = 1 << 19;
/// A worker holds all ranges of a unit that it coalesces.
const MAX_COALESCED_PIECES: u128 = 1 << 20;

/// A phase, together with everything that decides its units.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub phase: Arc<BoundPhase>,
    pub files: Arc<Files>,
    /// The name of the dataset or the model.
    pub dataset_name: String,
    /// The dataset that the stream starts with. For a `copy`, that is the source.
    pub stream_name: String,
    dataset_seed: u64,
    /// Whether a stage cuts files, and whether one cuts chunks.
    splits_files: bool,
    splits_chunks: bool,
    /// The number of ranks that have a list. A service deals all splits from one list, so there it is 1.
    pub ranks: u64,
    pub seed: u64,
    /// How the ranks of a `load` hold the model, if every replica reads what it needs.
    pub(super) loaders: Option<Parallelism>,
    /// The pieces that a partial write left. If set, they replace the dataset's files.
    pub written: Option<Arc<[Piece]>>,
    /// A limit on each rank's units, set if another member of the group runs out first.
    most_units: Option<u64>,
}

#[derive(Debug)]
pub struct Epoch {
    pub schedule: Schedule,
    pub index: u64,
    /// The list before `shard`, and how many stages made it.
    shared: Arc<List>,
    shared_stages: usize,
    pub steps: Option<u64>,
    /// The fewest and the most units that a rank has before the first stage and after each.
    pub lengths: Vec<(u64, u64)>,
    /// The counts below are summed over ranks. `samples_read` includes the samples beyond the last step, if a unit
    /// extends beyond that step.
    pub samples_listed: u128,
    pub samples_read: u128,
    pub units: u128,
    /// A window of `pack` counts as one piece, however many fragments it has.
    pub pieces: u128,
    fewest_samples: u64,
    /// In a `mix` with steps: how many of this member's units each rank's steps take.
    pub(super) units_by_rank: Option<Vec<u64>>,
    /// The steps, counted in this epoch, after which all ranks stop at a barrier for a nested phase.
    pub barriers: Vec<Cadence>,
    /// The part of the phase's `warmup` that is left when this epoch starts.
    pub warmup_left: Nanos,
}

/// One rank's work in an epoch: the first `units` of `list`.
#[derive(Clone, Debug)]
pub struct Share {
    pub list: Arc<List>,
    pub units: u64,
}

/// Ranks whose lists have the same totals.
struct Class {
    list: Arc<List>,
    share_len: u64,
    ranks: u64,
}

impl Schedule {
    /// Schedules a phase on its dataset's `files` if they are known, or on checkpoint 0 of its model.
    pub fn first(workload: &BoundWorkload, phase: &BoundPhase, files: &[Option<Files>]) -> Option<Self> {
        Some(match phase.target {
            Target::Dataset(index) => Self::new(workload, phase, files[index].as_ref()?),
            Target::Model(index) => {
                Self::new(workload, phase, &Files::checkpoint(&workload.models[index].checkpoint, 0))
            }
        })
    }

    pub fn new(workload: &BoundWorkload, phase: &BoundPhase, files: &Files) -> Self {
        let (dataset_name, dataset_seed) = match phase.target {
            Target::Dataset(index) => (workload.datasets[index].name().into(), workload.datasets[index].seed()),
            Target::Model(index) => (workload.models[index].name.clone(), 0),
        };
        let files = match phase.target {
            Target::Dataset(index) if phase.verb == Verb::List => files.as_folders(&workload.datasets[index]),
            _ if phase.takes_trees() => files.as_trees(),
            _ => files.as_taken_by(phase),
        };
        let (most, chunk) = (files.samples_per_file().1, files.samples_per_chunk());
        Self {
            phase: Arc::new(phase.clone()),
            files: Arc::new(files),
            stream_name: phase
                .source
                .map_or_else(|| String::clone(&dataset_name), |source| workload.datasets[source].name().into()),
            dataset_name,
            dataset_seed,
            splits_files: phase.has_stage(|stage| match stage {
                Stage::Split(Split::Samples) => most > 1,
                Stage::Split(Split::Chunks) => chunk.is_none_or(|chunk| most > chunk),
                stage => matches!(stage, Stage::Split(_) | Stage::Pack(_)),
            }),
            splits_chunks: chunk != Some(1) && phase.has_stage(|stage| *stage == Stage::Split(Split::Samples)),
            ranks: if phase.service.is_some() { 1 } else { workload.ranks },
            seed: workload.seed,
            loaders: match (phase.model(), phase.readers) {
                (Some(index), Some(Readers::All)) => Some(workload.models[index].parallelism),
                _ => None,
            },
            written: None,
            most_units: None,
        }
    }

    /// The same phase, on another checkpoint of its model.
    pub fn with_checkpoint(&self, number: u64) -> Self {
        let (spec, _) = self.files.as_checkpoint().expect("the phase saves or loads");
        Self { files: Arc::new(Files::checkpoint(spec, number)), ..self.clone() }
    }

    pub fn with_salts(&self, salts: &[u64]) -> Self {
        Self { files: Arc::new(self.files.with_salts(salts)), ..self.clone() }
    }

    pub(super) fn with_most_units(&self, most_units: Option<u64>) -> Self {
        Self { most_units, ..self.clone() }
    }

    /// The same phase, in which the same positions are popular as in the dataset of `other`.
    pub(super) fn with_popularity_of(&self, other: &Self) -> Self {
        Self { dataset_seed: other.dataset_seed, ..self.clone() }
    }

    /// The same phase without steps.
    pub fn without_steps(&self) -> Self {
        self.up_to_stage(self.phase.stages.len())
    }

    /// The schedule of the list that the phase's first `draw` picks from, if there is a `draw`.
    pub fn before_draws(&self) -> Option<Self> {
        let position = self.phase.stages.iter().position(|(stage, _)| matches!(stage, Stage::Draw { .. }))?;
        Some(self.up_to_stage(position).with_most_units(None))
    }

    /// Whether a write creates each file's folder only when it reaches the file. It does so if there are many folders
    /// and the phase may never reach most of them.
    pub fn makes_folders_on_demand(&self) -> bool {
        const MAX_UNUSED_FOLDERS: u64 = 4096;
        let Some(content) = self.files.content().filter(|_| self.phase.verb == Verb::Write) else { return false };
        let partitions = content.files_per_partition.map_or(0, |each| self.files.count / each);
        let folders = if content.format.is_folder() { self.files.count } else { content.folders.max(partitions) };
        let may_end_early = self.phase.duration.is_some() || !self.covers_dataset();
        folders > MAX_UNUSED_FOLDERS && content.tree.is_none() && may_end_early && self.phase.remote.is_none()
    }

    /// This schedule with only its first `count` stages, and with no steps to cut the list short.
    pub(super) fn up_to_stage(&self, count: usize) -> Self {
        let declared =
            Phase { stages: self.phase.stages[..count].to_vec(), steps: None, ..self.phase.declared.clone() };
        Self { phase: Arc::new(BoundPhase { declared, ..*self.phase }), ..self.clone() }
    }

    /// The number of ranks whose steps one list feeds.
    pub fn ranks_per_list(&self) -> u64 {
        self.phase.service.as_ref().map_or(1, |service| service.ranks)
    }

    /// The number of ranks in the workload.
    pub fn all_ranks(&self) -> u64 {
        self.ranks * self.ranks_per_list()
    }

    /// The workers of all ranks, or the threads of all service workers.
    pub fn all_workers(&self) -> u64 {
        self.ranks * self.phase.workers_per_list()
    }

    /// The position and kind of the `shard` stage.
    pub fn shard(&self) -> Option<(usize, Shard)> {
        let shard = |(position, (stage, _)): (usize, &(Stage, _))| {
            if let Stage::Shard(shard) = stage { Some((position, *shard)) } else { None }
        };
        self.phase.stages.iter().enumerate().find_map(shard)
    }

    /// How often all ranks together go through a stream that covers the dataset.
    pub fn passes(&self) -> u128 {
        if self.shard().is_some() { self.phase.replicas.unwrap_or(1).into() } else { self.ranks.into() }
    }

    /// The number of ranks that `shard` divides the units among.
    pub fn ranks_per_replica(&self) -> u64 {
        self.ranks / self.phase.replicas.unwrap_or(1)
    }

    /// Whether the stream holds every part of the dataset, and each once.
    pub fn covers_dataset(&self) -> bool {
        self.written.is_none() && self.most_units.is_none() && !self.phase.has_stage(Stage::chooses)
    }

    /// Whether no unit holds less than a file.
    pub fn takes_whole_files(&self) -> bool {
        (self.written.is_none() || self.files.have_no_bytes()) && !self.splits_files
    }

    /// Whether a unit may hold less than a chunk.
    pub fn takes_rows(&self) -> bool {
        self.splits_chunks
    }

    pub fn epoch(&self, index: u64) -> Result<Epoch, Diagnostic> {
        fit::check(self)?;
        let epoch = self.count(index).map_err(|error| self.too_long(error))?;
        match &self.phase.steps {
            _ if epoch.samples_listed == 0 => Err(self.empty(&epoch)),
            Some(steps) if epoch.steps == Some(0) => Err(self.zero_steps(&epoch, steps)),
            _ if self.phase.open == Open::PerSample && epoch.pieces < epoch.samples_read => {
                let message = "`open = per_sample` needs single samples, but this stream reads several together";
                Err(Diagnostic::new(Code::Inapplicable, message)
                    .at(&self.phase.stream_span, "this stream")
                    .help("add the stage `samples`, or use `open = per_unit`"))
            }
            _ if self.phase.coalesce_gap.is_some() && epoch.pieces > epoch.units * MAX_COALESCED_PIECES => {
                let message =
                    format!("`coalesce` takes units of at most {} pieces", human::count(MAX_COALESCED_PIECES));
                Err(Diagnostic::new(Code::Limit, message)
                    .at(&self.phase.stream_span, "this stream")
                    .help("lower its `group`"))
            }
            _ => Ok(epoch),
        }
    }

    fn count(&self, index: u64) -> Result<Epoch, TooLong> {
        // If sample sizes vary within a file, finding the file's length takes a pass over its samples.
        let has_blocks = self.phase.has_stage(|stage| matches!(stage, Stage::Split(Split::Blocks(_))));
        let summed = self.files.content().filter(|content| has_blocks && content.varies_within_files());
        let longest_pass = MAX_PASS / summed.map_or(1, |content| content.samples_per_file);
        let base = match &self.written {
            Some(pieces) => List::of_pieces(&self.files, pieces.clone(), longest_pass),
            None => List::of_files(&self.files, longest_pass),
        };
        let shared_stages = self.shard().map_or(self.phase.stages.len(), |(position, _)| position);
        let mut lengths = vec![(u64::MAX, 0); self.phase.stages.len() + 1];
        lengths[0] = (base.len, base.len);
        let shared = self.apply(base, 0..shared_stages, index, None, &mut lengths)?;
        let mut classes: Vec<Class> = Vec::new();
        if let Some((_, shard)) = self.shard() {
            let replicas = self.phase.replicas.unwrap_or(1);
            for rank in 0..self.ranks_per_replica() {
                let share_len = share(shard, shared.len, rank, self.ranks_per_replica()).1;
                let is_full = classes.len() == MAX_UNLIKE_RANKS;
                // Shares come in at most three lengths.
                match classes.iter_mut().take(3).find(|class| class.share_len == share_len && class.list.is_regular()) {
                    Some(class) => class.ranks += replicas,
                    None if is_full => return Err(TooLong::ForEachRank),
                    None => {
                        let list = self.apply(
                            shared.clone(),
                            shared_stages..self.phase.stages.len(),
                            index,
                            Some(rank),
                            &mut lengths,
                        )?;
                        classes.push(Class { list, share_len, ranks: replicas });
                    }
                }
            }
        } else {
            classes.push(Class { list: shared.clone(), share_len: shared.len, ranks: self.ranks });
        }

        let listed = classes.iter().map(|class| class.list.amount_before(Measure::Samples, class.list.len));
        let listed = listed.collect::<Result<Vec<u64>, _>>()?;
        let fewest_samples = listed.iter().copied().min().unwrap_or(0) / self.ranks_per_list();
        // The members of a `mix` fill their batches together, so `epochs_together` counts their steps.
        let is_in_mix = self.phase.group.as_ref().is_some_and(|(group, _)| group.turn_schedule.is_mix());
        let steps = if is_in_mix { None } else { self.phase.steps.as_ref() };
        let steps = steps.map(|steps| (fewest_samples / steps.batch).min(steps.cap.unwrap_or(u64::MAX)));
        let schedule = self.clone();
        let mut epoch = Epoch {
            schedule,
            index,
            shared,
            shared_stages,
            steps,
            lengths,
            fewest_samples,
            units_by_rank: None,
            samples_listed: 0,
            samples_read: 0,
            units: 0,
            pieces: 0,
            barriers: Vec::new(),
            warmup_left: Nanos::ZERO,
        };
        if self.files.as_checkpoint().is_some() {
            let pieces = checkpoint::piece_count(self);
            return Ok(Epoch { samples_listed: pieces, samples_read: pieces, units: pieces, pieces, ..epoch });
        }
        for (Class { list, ranks, .. }, listed) in classes.into_iter().zip(listed) {
            let (units, all_ranks) = (epoch.cut(&list), |amount: u64| u128::from(amount) * u128::from(ranks));
            epoch.samples_listed += all_ranks(listed);
            epoch.samples_read +=
                all_ranks(if units == list.len { listed } else { list.amount_before(Measure::Samples, units)? });
            epoch.pieces += all_ranks(list.amount_before(Measure::Pieces, units)?);
            epoch.units += all_ranks(units);
        }
        Ok(epoch)
    }

    /// Applies the stages at `positions`, and widens `lengths` to include the length after each stage.
    fn apply(
        &self,
        mut list: Arc<List>,
        positions: std::ops::Range<usize>,
        epoch: u64,
        rank: Option<u64>,
        lengths: &mut [(u64, u64)],
    ) -> Result<Arc<List>, TooLong> {
        let epoch = if self.phase.reshuffles { epoch } else { 0 };
        // The phase's name is left out, so that a read can retrace a write's order.
        let key = Key::new(self.seed, "order")
            .salted(self.phase.stream_seed)
            .child(epoch)
            .child(rank.map_or(0, |rank| rank + 1));
        let popularity = Key::new(self.dataset_seed, "popularity");
        for position in positions {
            let seeds = Seeds {
                key: key.child(position as u64),
                popularity,
                rank: rank.unwrap_or(0),
                ranks: self.ranks_per_replica(),
            };
            if !self.precedes_popular_draw(position) {
                list = list.then(&self.phase.stages[position].0, seeds)?;
            }
            if let Some((fewest, most)) = lengths.get_mut(position + 1) {
                (*fewest, *most) = (list.len.min(*fewest), list.len.max(*most));
            }
        }
        Ok(list)
    }

    /// A permutation just before a draw would change nothing but which units are popular.
    fn precedes_popular_draw(&self, position: usize) -> bool {
        let permutes = |stage: &Stage| matches!(stage, Stage::Shuffle(_) | Stage::Reverse);
        let mut rest = self.phase.stages[position..].iter().map(|(stage, _)| stage);
        permutes(&self.phase.stages[position].0)
            && matches!(rest.find(|stage| !permutes(stage)), Some(Stage::Draw { by: Some(_), .. }))
    }

    fn too_long(&self, error: TooLong) -> Diagnostic {
        let message = match error {
            TooLong::ToCount => format!("a stream holds at most {} samples", human::count(Value::MAX)),
            TooLong::ToWalk(units) => {
                format!("this stream has too many unequal units to count: {} in one list", human::count(units))
            }
            TooLong::ForEachRank => {
                format!("unequal units can be dealt to at most {} ranks", human::count(MAX_UNLIKE_RANKS as u64))
            }
        };
        let limit = Diagnostic::new(Code::Limit, message).at(&self.phase.stream_span, "this stream");
        match error {
            TooLong::ToCount => limit,
            _ => limit.help("make the units alike: fixed sizes, and chunks, blocks and groups that divide evenly"),
        }
    }

    fn empty(&self, epoch: &Epoch) -> Diagnostic {
        let error = Diagnostic::new(Code::EmptyStream, format!("phase `{}` has no units", self.phase.name));
        match epoch.lengths.iter().position(|(_, most)| *most == 0) {
            Some(after @ 1..) => {
                let label = format!("this leaves none of {}", human::counted(epoch.lengths[after - 1].1, "unit"));
                error.at(&self.phase.stages[after - 1].1, label)
            }
            _ if self.written.is_some() => error
                .at(&self.phase.stream_span, "nothing of this was written")
                .help("the `duration` of the phase that writes it ended first"),
            _ => error.at(&self.phase.stream_span, "this holds no samples"),
        }
    }

    fn zero_steps(&self, epoch: &Epoch, steps: &Steps) -> Diagnostic {
        let message = format!(
            "phase `{}` has no steps: a rank has {}, fewer than one batch of {}",
            self.phase.outer_name(),
            human::counted(epoch.fewest_samples, "sample"),
            human::count(steps.batch),
        );
        let files = self
            .fewest_files_for_a_step(epoch.index)
            .map(|files| format!("`{}.files` of at least {files}", self.dataset_name));
        let batch = (epoch.fewest_samples > 0).then(|| format!("a `batch` of at most {}", epoch.fewest_samples));
        let error = Diagnostic::new(Code::ZeroSteps, message).at(&steps.batch_span, "more than a rank has");
        match (files, batch) {
            (None, None) => {
                error.help("the stream leaves some ranks nothing: split it finer before `shard`, or use fewer ranks")
            }
            (files, batch) => {
                error.help(format!("one step needs {}", human::series(files.into_iter().chain(batch), "or")))
            }
        }
    }

    fn fewest_files_for_a_step(&self, epoch: u64) -> Option<u64> {
        let content = self.files.content()?;
        let with = |files: u64| Self { files: Arc::new(Files::generated(content, files)), ..self.clone() };
        let works = |files: u64| with(files).count(epoch).map(|epoch| epoch.steps > Some(0)).ok();
        // Where a bigger dataset never helps, the search would end only at the longest pass.
        let batch = self.phase.steps.as_ref()?.batch;
        let most =
            self.all_ranks().saturating_mul(batch).saturating_mul(10_000).min(Value::MAX / content.samples_per_file);
        let (mut too_few, mut enough) = (self.files.count, self.files.count);
        while !works(enough)? {
            (too_few, enough) = (enough, Some(enough * 2).filter(|files| *files <= most && self.written.is_none())?);
        }
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if works(middle)? { &mut enough } else { &mut too_few }) = middle;
        }
        Some(enough)
    }
}

impl Epoch {
    pub fn share(&self, rank: u64) -> Share {
        let Schedule { phase, ranks, files, loaders, .. } = &self.schedule;
        let units = self.units_by_rank.as_ref().map(|units| units[rank as usize]);
        let stages = self.shared_stages..phase.stages.len();
        let rank = (rank + phase.shift) % ranks % self.schedule.ranks_per_replica();
        let list = match (files.as_checkpoint(), loaders) {
            (Some((spec, _)), None) => self.shared.run(spec.files_of(rank)),
            (Some((spec, _)), Some(loaders)) => {
                List::of_pieces(files, checkpoint::pieces_to_load(spec, *loaders, rank).into(), MAX_PASS)
            }
            (None, _) => (self.schedule.apply(self.shared.clone(), stages, self.index, Some(rank), &mut []))
                .expect("every rank's list was counted when the epoch was made"),
        };
        Share { units: units.unwrap_or_else(|| self.cut(&list)), list }
    }

    fn cut(&self, list: &List) -> u64 {
        let phase = &self.schedule.phase;
        let units = match self.steps.zip(phase.steps.as_ref()) {
            Some((count, steps)) => {
                supply::units_for_steps(list, phase, count * self.schedule.ranks_per_list(), steps.batch)
            }
            None => list.len,
        };
        units.min(self.schedule.most_units.unwrap_or(u64::MAX))
    }

    fn samples_per_rank(&self) -> Option<u64> {
        if self.units_by_rank.is_some() {
            return None;
        }
        Some(self.steps? * self.schedule.phase.steps.as_ref()?.batch)
    }

    /// The samples that the accelerators consume. In a phase without steps, all samples that are moved.
    pub fn samples(&self) -> u128 {
        self.samples_per_rank()
            .map_or(self.samples_read, |samples| u128::from(samples) * u128::from(self.schedule.all_ranks()))
    }
}

impl Share {
    /// Every piece in order, with the position of its unit.
    pub fn pieces(&self) -> impl Iterator<Item = (u64, Piece)> {
        (0..self.units).flat_map(|unit| self.list.pieces(unit).map(move |piece| (unit, piece)))
    }
}
