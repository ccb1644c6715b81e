//! Checks all that can be checked of the phases that will run, and then gets their data ready.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::caching::{CacheWatch, PageCaches};
use super::jobs::Gate;
use super::limits::{self, Footprint};
use super::object::Object;
use super::rewrite::Freedom;
use super::session::Session;
use super::usage::ConcurrentActivity;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::cluster::Comm;
use crate::dataset::{self, Need};
use crate::engine::{Engine, ThreadLayout, Trace, Traffic};
use crate::format::Files;
use crate::lang::spec::{self, Decode, Deliver, Io, Phase, Target, Verb, Workload};
use crate::plan::{self, Plan, Schedule};
use crate::storage::gpu::Gpu;
use crate::storage::mpiio::MpiIo;
use crate::storage::remote::RequestMetrics;
use crate::storage::tier::{self, CacheHandle, Tier};

pub struct Setup {
    pub schedule: Schedule,
    pub object: Object,
    /// What `copy` reads.
    pub source: Option<Object>,
    pub freedom: Freedom,
    pub cache_handle: Option<Arc<CacheHandle>>,
    /// The counters for the phase's requests to stores, if it makes any.
    pub metrics: Option<Arc<RequestMetrics>>,
    pub gpus: Option<Arc<Gpu>>,
    pub alignment: u64,
    pub engine: Engine,
    pub largest_request: u64,
    /// The time that it takes to copy a batch to the accelerator.
    pub delivery: u64,
    pub concurrent_activity: ConcurrentActivity,
    pub cache_watch: CacheWatch,
    /// A communicator that only this phase uses.
    pub comm: Comm,
    /// Whether no other phase of its job runs before it.
    pub is_first: bool,
    /// Where a job's first phase waits for the other jobs, and where all their reads are counted.
    pub gate: Option<Arc<Gate>>,
    pub traffic: Option<Arc<Traffic>>,
    pub trace: Option<Arc<Trace>>,
}

/// The caches of a run, which all its phases and jobs share.
#[derive(Default)]
pub struct Caches {
    tiers: HashMap<PathBuf, (spec::Tier, Arc<Tier>)>,
    models: PageCaches,
}

/// One job, or a whole workload without jobs, and the phases of it that run.
pub struct Part<'a> {
    pub spec: &'a Workload,
    pub files: &'a [Option<Files>],
    pub phases: &'a [Phase],
    pub plan: &'a Plan,
}

/// Whether two phases run together, as the members of one `mix` or `each` do.
pub fn is_one_run(first: &Phase, next: &Phase) -> bool {
    first.group.is_some() && next.group.is_some() && next.continues_outer_phase()
}

impl Part<'_> {
    fn planned(&self, phase: &Phase) -> &plan::PhasePlan {
        self.plan.phase(&phase.name).expect("the files of all phases are known")
    }

    /// The most that a phase's cache will hold.
    fn cached_bytes(&self, phase: &Phase) -> Option<u64> {
        let tier = phase.tier.as_ref()?;
        let dataset = &self.plan.datasets[phase.dataset()?];
        let rounded_up = dataset.bytes + dataset.framing_bytes + u128::from(dataset.files) * u128::from(tier.block);
        Some(rounded_up.min(tier.capacity.into()) as u64)
    }

    fn gpus(&self, phase: &Phase) -> Result<Option<Gpu>, Diagnostic> {
        let load = || {
            Gpu::new(
                phase.deliver == Deliver::Gds,
                self.planned(phase).largest_request_bytes,
                phase.decode != Decode::None,
            )
        };
        phase.uses_gpu().then(load).transpose().map_err(|error| {
            Diagnostic::new(
                Code::EngineUnavailable,
                format!("`deliver = {}` needs an NVIDIA GPU, but {error}", phase.deliver),
            )
            .at(self.spec.phase_node(&phase.name).place_of("deliver"), "set here")
            .help("`deliver = emulated` needs none")
        })
    }

    /// Checks every phase, and returns the set of concurrent phases that needs the most memory.
    pub fn check(&self, engine: Engine, comm: &Comm) -> Result<Vec<(&Phase, Footprint)>, Diagnostic> {
        let ranks = comm.local_ranks(self.spec.ranks).count() as u64;
        let mut phase_trees = Vec::new();
        for phase_tree in self.phases.chunk_by(|_, next| next.continues_outer_phase()) {
            let footprints = phase_tree.iter().map(|phase| Ok((phase, self.check_phase(phase, engine, ranks, comm)?)));
            let footprints = footprints.collect::<Result<Vec<_>, Diagnostic>>()?;
            limits::check_memory(&footprints)?;
            phase_trees.push(footprints);
        }
        let buffers = |phase_tree: &Vec<(&Phase, Footprint)>| {
            phase_tree.iter().map(|(_, footprint)| footprint.buffers).sum::<u128>()
        };
        Ok(phase_trees.into_iter().max_by_key(buffers).unwrap_or_default())
    }

    /// `ranks` is the number of ranks on this host.
    fn check_phase(&self, phase: &Phase, engine: Engine, ranks: u64, comm: &Comm) -> Result<Footprint, Diagnostic> {
        self.gpus(phase)?;
        if phase.io == Io::Mpiio {
            comm.files()?;
        }
        let blocks = self.cached_bytes(phase).zip(phase.tier.as_ref()).map_or(0, |(bytes, tier)| bytes / tier.block);
        let tier_index = u128::from(blocks) * u128::from(tier::BYTES_PER_BLOCK);
        let buffers = self.planned(phase).memory_bytes * u128::from(ranks) / u128::from(self.spec.ranks) + tier_index;
        limits::check_memory(&[(phase, Footprint { ranks, threads: 0, buffers })])?;
        if let Some(schedule) = Schedule::first(self.spec, phase, self.files) {
            limits::check_split_writes(&schedule, self.spec)?;
            limits::check_index(&schedule)?;
        }
        let thread_layout = ThreadLayout::new(engine, &[phase], ranks, self.planned(phase).largest_request_bytes)?;
        Ok(Footprint { ranks, threads: thread_layout.threads(), buffers })
    }

    pub fn set_up(&self, engine: Engine, caches: &mut Caches, session: &mut Session) -> Result<Vec<Setup>, Diagnostic> {
        let (datasets, models) = session.prepare(self.spec, self.files, self.phases, self.plan)?;
        let mut setups = Vec::new();
        for phase_tree in self.phases.chunk_by(|_, next| next.continues_outer_phase()) {
            for phase in phase_tree {
                let object = match phase.target {
                    Target::Dataset(index) => datasets[index].clone(),
                    Target::Model(index) => models[index].clone(),
                };
                let (object, schedule) =
                    object.zip(Schedule::first(self.spec, phase, self.files)).expect("it was prepared");
                let source = phase.source.and_then(|index| datasets[index].clone());
                let tier = phase
                    .tier
                    .as_ref()
                    .map(|tier| caches.open_tier(tier, self.cached_bytes(phase), session))
                    .transpose()?;
                let mut alignment = 1;
                if phase.io == Io::Direct {
                    let of_tier =
                        tier.iter().map(|tier| super::object::direct_alignment(&tier.directory, tier::FILE_NAME));
                    for required in source.iter().chain([&object]).map(Object::direct_alignment).chain(of_tier) {
                        alignment = required?.max(alignment);
                    }
                }
                plan::check_direct_writes(&schedule, alignment)?;
                let cache_handle = |tier: Arc<Tier>| {
                    CacheHandle::new(&tier, phase.io == Io::Direct)
                        .map_err(|error| Diagnostic::io("open", tier.directory.path(), &error))
                };
                let uses_store = source.iter().chain([&object]).any(|used| used.directory().place.is_remote());
                let concurrent_activity =
                    if self.spec.is_job { ConcurrentActivity::Jobs } else { concurrent_activity(phase_tree) };
                setups.push(Setup {
                    cache_watch: CacheWatch::new(phase, object.directory(), concurrent_activity, &mut caches.models),
                    freedom: Freedom::of(&schedule, phase_tree),
                    metrics: uses_store.then(Arc::default),
                    schedule,
                    object,
                    source,
                    cache_handle: tier.map(cache_handle).transpose()?.map(Arc::new),
                    alignment,
                    engine,
                    largest_request: self.planned(phase).largest_request_bytes,
                    concurrent_activity,
                    delivery: self.planned(phase).delivery_time(),
                    gpus: self.gpus(phase)?.map(Arc::new),
                    comm: Comm::default(),
                    is_first: phase.name == self.phases[0].name,
                    gate: None,
                    traffic: None,
                    trace: None,
                });
            }
        }
        Ok(setups)
    }
}

impl Setup {
    /// The phase's handle to the MPI library, if it has `io = mpiio`.
    pub fn mpiio(&self) -> Result<Option<Arc<MpiIo>>, Diagnostic> {
        let phase = &self.schedule.phase;
        let mut hints = Vec::from_iter(self.schedule.phase.hints.keys());
        let Some((calls, channel)) = (phase.io == Io::Mpiio).then(|| self.comm.files()).transpose()? else {
            return Ok(None);
        };
        let shared = phase
            .hints
            .is_collective
            .then(|| (channel, self.object.directory().path().join(self.schedule.files.name(0, 0))));
        // Left to itself, ROMIO may skip the aggregators, and has at most one on each machine.
        hints.extend(
            ["romio_cb_read", "romio_cb_write"]
                .map(|key| (key, "enable".into()))
                .into_iter()
                .filter(|_| shared.is_some()),
        );
        hints.extend(hints.iter().any(|(key, _)| *key == "cb_nodes").then(|| ("cb_config_list", "*:*".into())));
        Ok(Some(Arc::new(MpiIo::new(calls, phase.verb == Verb::Write, hints, shared))))
    }
}

fn concurrent_activity(phase_tree: &[Phase]) -> ConcurrentActivity {
    let is_background = |phase: &&Phase| phase.nesting.as_ref().is_some_and(|nesting| nesting.is_background);
    let readers = |phases: &mut dyn Iterator<Item = &Phase>| {
        phases.filter(|phase| phase.read_dataset().is_some() || phase.verb == Verb::Read).count()
    };
    let is_group = phase_tree[0].group.is_some();
    match readers(&mut phase_tree.iter().filter(|phase| is_group || is_background(phase))) {
        readers if readers > usize::from(is_group) => ConcurrentActivity::Readers,
        _ if is_group || phase_tree.iter().any(|phase| is_background(&phase)) => ConcurrentActivity::Writers,
        _ => ConcurrentActivity::Alone,
    }
}

impl Caches {
    fn open_tier(&mut self, spec: &spec::Tier, bytes: Option<u64>, session: &Session) -> Result<Arc<Tier>, Diagnostic> {
        let path = spec.folder(session.data);
        match self.tiers.get(&path) {
            Some((known, tier)) if known == spec => return Ok(tier.clone()),
            Some(_) => {
                let error =
                    Diagnostic::new(Code::BadPath, format!("two different caches would share {}", path.display()));
                return Err(error.help("give each its own `url`"));
            }
            None => {}
        }
        let tier = Arc::new(dataset::open_tier(spec, session.data, session.comm.index())?);
        dataset::check_space([Need { path: path.clone(), files: 1, bytes: bytes.unwrap_or(0).into() }])?;
        self.tiers.insert(path, (spec.clone(), tier.clone()));
        Ok(tier)
    }
}
