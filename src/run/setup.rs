//! Checks all that can be checked of the phases that will run, and then gets their data ready.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::caching::{CacheWatch, PageCaches};
use super::gpus;
use super::jobs::Gate;
use super::limits::{self, Footprint};
use super::name_cache::{OpenedDatasets, OtherUsers};
use super::object::Object;
use super::rewrite::Freedom;
use super::service::{self, Capacities, ServiceRecord};
use super::session::Session;
use super::shared_datasets::SharedDatasets;
use super::usage::ConcurrentActivity;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::base::units::{Bytes, Nanos};
use crate::cluster::Comm;
use crate::dataset::{self, Names, Need};
use crate::engine::{Engine, ThreadLayout, Trace, Traffic};
use crate::lang::spec::{self, BoundPhase, Deliver, Io, Phase, PhaseTree, Target, Verb};
use crate::monitor::Monitor;
use crate::plan::{self, PlannedJob, PlannedPhase, Schedule, ServicePlan};
use crate::storage::FirstOpens;
use crate::storage::gpu::{self, Gpu};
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
    pub largest_request: Bytes,
    /// The payload of the first epoch.
    pub planned_bytes: u128,
    /// The time that it takes to copy a batch to the accelerator.
    pub delivery: Nanos,
    pub concurrent_activity: ConcurrentActivity,
    pub cache_watch: CacheWatch,
    /// The watch on the opens in the phase's dataset, or in the source of a `copy`, if that is on a file system.
    pub first_opens: Option<Arc<FirstOpens>>,
    /// The state of that dataset's names when the run started.
    pub names: Option<Names>,
    pub other_users: OtherUsers,
    /// A communicator that only this phase uses.
    pub comm: Comm,
    /// The same hosts without those that are set aside for services. The barrier after each step uses it.
    pub trainers: Comm,
    pub service_plan: Option<ServicePlan>,
    /// The host that is the first worker of this job's services.
    pub first_service_host: usize,
    /// Whether no other phase of its job runs before it.
    pub is_first: bool,
    /// Where a job's first phase waits for the other jobs, and where all their reads are counted.
    pub gate: Option<Arc<Gate>>,
    pub traffic: Option<Arc<Traffic>>,
    pub trace: Option<Arc<Trace>>,
    pub monitor: Option<Monitor>,
}

/// The caches of a run, which all its phases and jobs share.
#[derive(Default)]
pub struct Caches {
    tiers: HashMap<PathBuf, (spec::Tier, Arc<Tier>)>,
    models: PageCaches,
    opened: OpenedDatasets,
}

/// The phases of one job, ready to run.
pub type JobSetup = Vec<PhaseTree<Setup>>;

/// The most that a phase's cache will hold.
fn cached_bytes(job: &PlannedJob, phase: &Phase) -> Option<u64> {
    let tier = phase.tier.as_ref()?;
    let dataset = &job.summary.datasets[phase.dataset()?];
    let rounded_up = dataset.bytes + dataset.framing_bytes + u128::from(dataset.files) * u128::from(tier.block);
    Some(rounded_up.min(tier.capacity.into()) as u64)
}

/// The bytes that this host's ranks may be receiving at once from a service's processes.
fn receive_buffers(planned: &PlannedPhase, comm: &Comm) -> u128 {
    let (Some(service), Some(steps), false) = (&planned.summary.service, &planned.phase().steps, comm.is_alone())
    else {
        return 0;
    };
    let batches = steps.prefetch.max(1).min(planned.summary.steps_per_epoch.unwrap_or(u64::MAX));
    (comm.local_ranks(service.ranks).count() as f64 * batches as f64 * steps.batch as f64 * service.sent_sample_bytes)
        as u128
}

/// Checks every phase of a job, and returns the set of concurrent phases that needs the most memory.
pub fn check<'a>(job: &'a PlannedJob, engine: Engine, comm: &Comm) -> Result<Vec<(&'a Phase, Footprint)>, Diagnostic> {
    let mut trees = Vec::new();
    for tree in &job.trees {
        let mut footprints = Vec::new();
        for planned in tree.iter() {
            footprints.push((&planned.phase().declared, check_phase(job, planned, engine, comm)?));
        }
        limits::check_memory(&footprints)?;
        trees.push(footprints);
    }
    let buffers = |tree: &Vec<(&Phase, Footprint)>| tree.iter().map(|(_, footprint)| footprint.buffers).sum::<u128>();
    Ok(trees.into_iter().max_by_key(buffers).unwrap_or_default())
}

fn check_phase(job: &PlannedJob, planned: &PlannedPhase, engine: Engine, comm: &Comm) -> Result<Footprint, Diagnostic> {
    let phase = planned.phase();
    let (ranks, all_ranks) = service::readers(&planned.schedule, comm);
    gpus::open(job, planned, comm, 0)?;
    if phase.io == Io::Mpiio {
        comm.files()?;
    }
    let blocks = cached_bytes(job, phase).zip(phase.tier.as_ref()).map_or(0, |(bytes, tier)| bytes / tier.block.get());
    let tier_index = u128::from(blocks) * u128::from(tier::BYTES_PER_BLOCK);
    let buffers = planned.summary.memory_bytes * u128::from(ranks) / u128::from(all_ranks)
        + tier_index
        + receive_buffers(planned, comm);
    limits::check_memory(&[(phase, Footprint { ranks, threads: 0, buffers })])?;
    limits::check_split_writes(&planned.schedule, job.spec)?;
    limits::check_index(&planned.schedule)?;
    let thread_layout = ThreadLayout::new(engine, &[phase], ranks, Bytes(planned.summary.largest_request_bytes))?;
    Ok(Footprint { ranks, threads: thread_layout.threads(), buffers })
}

/// Gets a job's data ready, and opens what its phases need. Earlier jobs have `gpus_taken` ranks on this machine.
pub fn set_up(
    job: &PlannedJob,
    engine: Engine,
    gpus_taken: usize,
    caches: &mut Caches,
    shared: &mut SharedDatasets,
    session: &mut Session,
) -> Result<JobSetup, Diagnostic> {
    let (datasets, models) = session.prepare(job, shared)?;
    let mut is_first = true;
    let mut set_up_phase = |planned: &PlannedPhase, tree: &PhaseTree<&BoundPhase>| {
        let PlannedPhase { schedule, summary } = planned;
        let phase = planned.phase();
        let object = match phase.target {
            Target::Dataset(index) => datasets[index].clone(),
            Target::Model(index) => models[index].clone(),
        };
        let object = object.expect("it was prepared");
        let source = phase.source.and_then(|index| datasets[index].clone());
        let tier =
            phase.tier.as_ref().map(|tier| caches.open_tier(tier, cached_bytes(job, phase), session)).transpose()?;
        let mut alignment = 1;
        if phase.io == Io::Direct {
            let of_tier = tier.iter().map(|tier| super::object::direct_alignment(&tier.directory, tier::FILE_NAME));
            for required in source.iter().chain([&object]).map(Object::direct_alignment).chain(of_tier) {
                alignment = required?.max(alignment);
            }
        }
        if phase.deliver == Deliver::Gds {
            alignment = alignment.max(gpu::GDS_ALIGNMENT);
        }
        plan::check_direct_writes(schedule, alignment)?;
        plan::check_tier_blocks(phase, alignment)?;
        let cache_handle = |tier: Arc<Tier>| {
            CacheHandle::new(&tier, phase.io == Io::Direct)
                .map_err(|error| Diagnostic::io("open", tier.directory.path(), &error))
        };
        let uses_store = source.iter().chain([&object]).any(|used| used.directory().location.is_remote());
        let concurrent_activity = if job.spec.is_job { ConcurrentActivity::Jobs } else { concurrent_activity(tree) };
        let is_shared =
            phase.dataset().is_some_and(|index| shared.contains(&job.spec.datasets[index].folder(session.data)));
        Ok(Setup {
            cache_watch: CacheWatch::new(phase, object.directory(), concurrent_activity, &mut caches.models),
            first_opens: caches.opened.watch(schedule, source.as_ref().unwrap_or(&object)),
            names: None,
            other_users: OtherUsers::default(),
            freedom: Freedom::of(schedule, tree, is_shared),
            metrics: uses_store.then(Arc::default),
            schedule: schedule.clone(),
            object,
            source,
            cache_handle: tier.map(cache_handle).transpose()?.map(Arc::new),
            alignment,
            engine,
            largest_request: Bytes(summary.largest_request_bytes),
            planned_bytes: summary.bytes_per_epoch,
            concurrent_activity,
            delivery: summary.delivery_time(),
            gpus: gpus::open(job, planned, session.comm, gpus_taken)?.map(Arc::new),
            comm: Comm::default(),
            trainers: Comm::default(),
            service_plan: summary.service.clone(),
            first_service_host: 0,
            is_first: std::mem::take(&mut is_first),
            gate: None,
            traffic: None,
            trace: None,
            monitor: None,
        })
    };
    let set_up_tree = |tree: &PhaseTree<PlannedPhase>| {
        let phases = tree.as_ref().map(PlannedPhase::phase);
        tree.as_ref().try_map(|planned| set_up_phase(planned, &phases))
    };
    job.trees.iter().map(set_up_tree).collect()
}

impl Setup {
    /// The number of ranks or service workers that read on this host.
    pub fn local_readers(&self) -> u64 {
        match self.schedule.phase.service {
            Some(_) => service::local_workers(&self.schedule.phase, &self.comm, self.first_service_host).count() as u64,
            None => self.local_lists().count() as u64,
        }
    }

    /// The ranks whose lists this host reads. A service's workers all read from the list of rank 0.
    pub fn local_lists(&self) -> Range<u64> {
        match self.schedule.phase.service {
            Some(_) => 0..self.local_readers().min(1),
            None => self.comm.local_ranks(self.schedule.ranks),
        }
    }

    /// The record of the phase's service. If the workers are processes, this measures their links, on all hosts.
    pub fn service_record(&self, cancel: &Cancel) -> Result<Option<ServiceRecord>, Diagnostic> {
        let phase = &self.schedule.phase;
        let Some(workers) = phase.service.as_ref().map(|service| service.workers as usize) else { return Ok(None) };
        let first_host = (!self.comm.is_alone()).then_some(self.first_service_host);
        let machine_cores = self.comm.machines()[first_host.unwrap_or(0)].usable_cores;
        let sharing = if first_host.is_some() { 1.0 } else { workers as f64 };
        let mut capacities = Capacities {
            worker_cores: machine_cores.map(|cores| (cores / sharing).min(phase.workers as f64)),
            // One thread receives all of a trainer's batches.
            trainer_cores: first_host.map(|_| 1.0),
            ..Capacities::default()
        };
        // Jobs would measure the links that they share at the same time.
        if let Some(first) = first_host.filter(|_| self.concurrent_activity != ConcurrentActivity::Jobs) {
            let (worker_link, trainer_link) = service::measure_links(&self.comm, first..first + workers, cancel)?;
            capacities.worker_link = Some(worker_link);
            capacities.trainer_link = Some(trainer_link);
        }
        Ok(Some(ServiceRecord::new(first_host, capacities)))
    }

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
        if hints.iter().any(|(key, _)| *key == "cb_nodes") {
            hints.push(("cb_config_list", "*:*".into()));
        }
        Ok(Some(Arc::new(MpiIo::new(calls, phase.verb == Verb::Write, hints, shared))))
    }
}

fn concurrent_activity(tree: &PhaseTree<&BoundPhase>) -> ConcurrentActivity {
    let is_group = tree.group.is_some();
    let concurrent = || tree.iter().filter(|phase| is_group || phase.runs_in_background());
    let readers = concurrent().filter(|phase| phase.read_dataset().is_some() || phase.verb == Verb::Read).count();
    if readers > usize::from(is_group) {
        ConcurrentActivity::Readers
    } else if concurrent().next().is_some() {
        ConcurrentActivity::Writers
    } else {
        ConcurrentActivity::Alone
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
