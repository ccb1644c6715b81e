//! Runs one phase, or the members of a `mix` or an `each`: the untimed work between epochs, and the epochs themselves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::background::Background;
use super::caching::Beforehand;
use super::object::Object;
use super::outages::{self, GapWatch, Patience};
use super::progress::Watch;
use super::record::Record;
use super::reports::{self, Measured};
use super::runner::{self, Epochs, Joined, Nested, Runner, block_on};
use super::session::Session;
use super::setup::Setup;
use super::usage::{ConcurrentActivity, CpuWatch, Usage};
use super::warnings;
use super::{gpus, group, group_steps, service};
use crate::base::clock::RealClock;
use crate::base::diagnostic::Diagnostic;
use crate::base::random::Key;
use crate::base::supervise::Cancel;
use crate::base::units::{Bytes, Nanos};
use crate::cluster::Comm;
use crate::dataset::{self, Eviction};
use crate::engine::{EpochReport, PhaseContext, PhaseHooks, ThreadLayout, ThreadPool};
use crate::lang::spec::{BoundPhase, Cache, Decode, Io, OnError, Verb};
use crate::monitor::{PhaseMeters, Watching};
use crate::plan::{self, Epoch};
use crate::result::{PhaseResult, PhaseStatus, Warning};
use crate::storage::mpiio::MpiIo;
use crate::storage::remote::PartSizing;
use crate::storage::{Access, CopyFrom, Directory, Layer};

/// The runner of a real host. It starts its threads when it first runs, and keeps them until it is finished.
pub struct PhaseRun {
    members: Vec<Setup>,
    status: PhaseStatus,
    started: Option<Started>,
}

struct Started {
    thread_pool: ThreadPool,
    thread_layout: ThreadLayout,
    /// The record of each member.
    records: Vec<Record>,
    /// The record of a `mix` or an `each` with steps.
    outer_record: Option<Record>,
    usage: Usage,
    cpu_watch: CpuWatch,
    comm: Comm,
    mpiio: Option<Arc<MpiIo>>,
    meters: Arc<PhaseMeters>,
    /// This is set from the first epoch of a run of the phase until that run ends.
    watching: Option<Watching>,
    gap_watch: GapWatch,
}

pub fn named<'a>(results: &'a mut [PhaseResult], name: &str) -> &'a mut PhaseResult {
    results.iter_mut().find(|result| result.name == name).expect("one of the workload's phases")
}

impl PhaseRun {
    pub fn new(members: Vec<Setup>) -> Self {
        Self { members, status: PhaseStatus::Skipped, started: None }
    }

    /// Marks a finished phase as interrupted, because its parent or one of its nested phases did not finish.
    pub fn cut_short(&mut self) {
        if matches!(self.status, PhaseStatus::Complete | PhaseStatus::Capped) {
            self.status = PhaseStatus::Interrupted;
        }
    }

    /// Stores what was measured in this phase's entries of `results`, even if the phase failed.
    pub fn finish(mut self, results: &mut [PhaseResult], warnings: &mut Vec<Warning>) {
        let mut is_scored = matches!(self.status, PhaseStatus::Complete | PhaseStatus::Capped);
        let shut_down = |Started { thread_pool, thread_layout, records, outer_record, usage, comm, mpiio, .. }| {
            let mut distributions = thread_pool.shut_down(!is_scored);
            if is_scored && reports::gather_distributions(&comm, &mut distributions).is_err() {
                (self.status, is_scored) = (PhaseStatus::Interrupted, false);
            }
            (distributions, thread_layout, records, outer_record, usage, mpiio)
        };
        let ended = self.started.map(shut_down);
        let group = self.members[0].schedule.phase.group.as_ref().map(|(group, _)| group);
        for name in self.members.iter().map(|setup| &setup.schedule.phase.name).chain(group.map(|group| &group.name)) {
            named(results, name).status = self.status;
        }
        let Some((distributions, thread_layout, records, outer_record, usage, mpiio)) = ended else { return };
        let is_serial = mpiio.as_ref().is_some_and(|mpiio| mpiio.is_serial());
        let measured = records
            .iter()
            .zip(&distributions)
            .map(|(record, member_distributions)| record.result(self.status, member_distributions));
        let measured: Vec<PhaseResult> = measured.collect();
        let outer = group.map(|group| {
            group::result(group, &measured, &distributions, records[0].group_usage(usage), records[0].object_cache)
        });
        let outer = outer.map(|sums| group_steps::result(outer_record.as_ref(), sums, &measured, &distributions));
        for (phase_result, record) in
            measured.into_iter().chain(outer).zip(records.iter().zip(&self.members).map(Some).chain([None]))
        {
            let result = named(results, &phase_result.name);
            *result = PhaseResult {
                engine: Some(thread_layout.method.name().into()),
                parent: result.parent.take(),
                job: result.job.take(),
                ..phase_result
            };
            // The time in which a call waited for the process's other calls is no time in flight.
            if let Some(concurrency) = result.concurrency.as_mut().filter(|_| is_serial) {
                concurrency.reached = concurrency.reached.min(result.hosts.len() as f64);
            }
            match record {
                _ if !is_scored => {}
                Some((record, setup)) => {
                    warnings.extend(warnings::find(record, result, &thread_layout, mpiio.as_deref(), setup))
                }
                None => warnings.extend(warnings::of_group(&records, result, &thread_layout)),
            }
        }
    }
}

impl Runner for PhaseRun {
    type Host<'a> = Session<'a>;
    type Background = Background<Joined<Self>>;

    fn phase(&self) -> &BoundPhase {
        &self.members[0].schedule.phase
    }

    fn record(&mut self) -> Option<&mut Record> {
        self.started.as_mut().map(Started::steps_record)
    }

    fn status(&mut self) -> &mut PhaseStatus {
        &mut self.status
    }

    fn begin(&mut self, session: &mut Session) -> Result<(), Diagnostic> {
        let started = match &mut self.started {
            Some(started) => started,
            None => self.started.insert(Started::new(&mut self.members, session)?),
        };
        started.thread_pool.rewind();
        Ok(())
    }

    async fn run_epochs(
        &mut self,
        session: &mut Self::Host<'_>,
        done: u64,
        _left: u64,
        nested: &mut [Nested<Self>],
    ) -> Result<Option<Epochs>, Diagnostic> {
        self.started.as_mut().expect("the runner has begun").run_epoch(&mut self.members, session, done, nested)
    }

    fn end(&mut self) {
        if let Some(started) = &mut self.started {
            started.watching = None;
        }
    }

    async fn sleep(&mut self, session: &mut Self::Host<'_>, time: Nanos) -> Result<(), Diagnostic> {
        session.cancel.sleep(time.into())
    }

    fn fail(&self, error: Diagnostic) -> Diagnostic {
        self.members[0].comm.fail(error)
    }

    fn detach(mut self, session: &mut Session, times: u64) -> Result<Self::Background, Diagnostic> {
        Background::spawn(session, move |session| {
            let outcome = block_on(runner::run(&mut self, session, times, &mut []));
            Joined { runner: self, outcome, waited: Nanos::ZERO }
        })
    }

    async fn join(background: &mut Self::Background, session: &mut Self::Host<'_>) -> Result<Joined<Self>, Diagnostic> {
        let (joined, waited) = background.wait(session.cancel)?;
        Ok(Joined { waited: waited.into(), ..joined })
    }
}

impl Started {
    fn new(members: &mut [Setup], session: &Session) -> Result<Self, Diagnostic> {
        for setup in members.iter().filter(|setup| setup.freedom.repeats_bytes) {
            setup.object.unify_salts(&members[0].comm, session.cancel)?;
        }
        members.iter_mut().try_for_each(|setup| setup.object.begin(&mut setup.schedule, session.cancel))?;
        // Reading the indexes of these files has just cached their names again.
        for setup in members.iter_mut().filter(|setup| setup.names.is_some() && setup.schedule.files.needs_binding()) {
            setup.names = setup.cool_names(setup.schedule.phase.cache != Cache::Keep, session.cancel)?;
        }
        let phases: Vec<&BoundPhase> = members.iter().map(|setup| &*setup.schedule.phase).collect();
        let largest_request = members.iter().map(|setup| setup.largest_request).max().unwrap_or_default();
        let comm = members[0].comm.clone();
        let thread_layout = ThreadLayout::new(members[0].engine, &phases, members[0].local_readers(), largest_request)?;
        let clock = Arc::new(RealClock::start());
        let mpiio = members[0].mpiio()?;
        let computes = phases[0].steps.as_ref().is_some_and(|steps| steps.mean_time().is_some());
        let accelerators = if computes { comm.local_ranks(members[0].schedule.all_ranks()).count() } else { 0 };
        let meters = Arc::new(PhaseMeters::new(thread_layout.event_loops as usize, accelerators));
        let assign = |setup: &Setup| {
            let counted = |object: &Object| {
                setup.metrics.iter().fold(object.directory(), |directory, metrics| directory.counted_by(metrics))
            };
            let phase = &setup.schedule.phase;
            let directory = counted(&setup.object);
            let source = setup.source.as_ref().map(counted);
            // The checker allows at most one layer.
            let layers: [Option<Arc<dyn Layer>>; 4] = [
                source.clone().map(|source| Arc::new(CopyFrom(source)) as _),
                setup.cache_handle.clone().map(|tier| tier as _),
                mpiio.clone().map(|mpiio| mpiio as _),
                setup.gpus.clone().map(|gpus| gpus as _),
            ];
            let evict_directory = phase.evicts_each_unit().then(|| directory.clone());
            let hooks = PhaseHooks {
                evict_directory,
                source,
                traffic: setup.traffic.clone(),
                page_cache: setup.cache_watch.model.clone(),
                delivery: setup.delivery,
                comm: members[0].trainers.clone(),
                all_hosts: (comm.trainers() < comm.count()).then(|| comm.clone()),
                service: (setup.service_plan.as_ref())
                    .and_then(|plan| service::context(phase, plan, &comm, setup.first_service_host)),
                trace: setup.trace.clone(),
                meters: meters.clone(),
                sampled_ranks: None,
                shared_files: Default::default(),
                modelled_cores: None,
            };
            let schedule = setup.schedule.clone();
            let folder = directory.path().into();
            let context = PhaseContext { schedule, folder, alignment: setup.alignment, clock: clock.clone(), hooks };
            let usual_len = if phase.uploads() && phase.model().is_none() {
                Bytes(setup.schedule.files.stored_bytes().0 as u64)
            } else {
                Bytes::ZERO
            };
            let writes = phase.verb == Verb::Write;
            let is_direct = phase.io == Io::Direct;
            let keeps_bytes = phase.decode != Decode::None;
            (
                context,
                Access {
                    directory,
                    writes,
                    lists_folders: phase.verb == Verb::List,
                    truncates: setup.freedom.truncates,
                    makes_folders: setup.schedule.makes_folders_on_demand(),
                    is_direct,
                    syncs: phase.syncs,
                    keeps_bytes,
                    part_sizing: PartSizing { request: phase.request, usual_len },
                    first_opens: setup.watch_on_opens(),
                    layer: layers.into_iter().flatten().next(),
                },
            )
        };
        let record = |setup: &Setup| {
            let hosts = (0..comm.trainers()).zip(comm.machines());
            let hosts = hosts.map(|(host, machine)| (machine, comm.ranks_of(host, setup.schedule.all_ranks())));
            let mut record =
                Record::new(&setup.schedule, setup.cache_watch.medium, setup.concurrent_activity, hosts.collect());
            record.service = setup.service_record(session.cancel)?;
            record.gpus = gpus::of_all_ranks(setup)?;
            if setup.source.is_some() || setup.schedule.phase.verb == Verb::Read {
                let object = setup.source.as_ref().unwrap_or(&setup.object);
                record.sparse_file = object.sparse_file(setup.may_touch(), session.cancel)?;
            }
            Ok(record)
        };
        let mut records = members.iter().map(record).collect::<Result<Vec<_>, Diagnostic>>()?;
        let outer_record = group_steps::split_off(&mut records);
        let thread_pool = ThreadPool::start(members.iter().map(assign).collect(), thread_layout)?;
        Ok(Self {
            thread_pool,
            thread_layout,
            records,
            outer_record,
            usage: Usage::ZERO,
            cpu_watch: CpuWatch::default(),
            comm,
            mpiio,
            meters,
            watching: None,
            gap_watch: GapWatch::default(),
        })
    }

    /// The record that counts the phase's steps and stalls.
    fn steps_record(&mut self) -> &mut Record {
        self.outer_record.as_mut().unwrap_or(&mut self.records[0])
    }

    fn start_watching(&mut self, members: &[Setup]) {
        let Some(monitor) = members[0].monitor.as_ref().filter(|_| self.watching.is_none()) else { return };
        let phase = &members[0].schedule.phase;
        let is_in_job = members[0].concurrent_activity == ConcurrentActivity::Jobs;
        let name = phase.outer_name();
        let path = if is_in_job { format!("{}.{name}", phase.workload_name) } else { name.clone() };
        let stores: Vec<_> = members.iter().filter_map(|setup| setup.metrics.clone()).collect();
        let retries = Box::new(move || stores.iter().map(|metrics| metrics.retries()).sum());
        self.watching = Some(monitor.watch(&path, self.meters.clone(), retries));
    }

    fn patience<'a>(&self, setup: &'a Setup, cancel: &'a Cancel) -> Patience<'a> {
        Patience { setup, cancel, time_left: self.thread_pool.time_left() }
    }

    /// Whether the phase's `duration` has passed on any host. This call is also a barrier for all hosts.
    fn is_out_of_time(&self) -> Result<bool, Diagnostic> {
        self.comm.any(self.thread_pool.time_left() == Some(Duration::ZERO))
    }

    /// Adds an outage since the last epoch to the time of a phase that runs by the clock, which it has kept from its work.
    fn count_gap(&mut self, phase: &BoundPhase) {
        let Some(gap) = self.gap_watch.begin_epoch(&self.meters) else { return };
        // Removing an old checkpoint may take long, and is no part of saving the next.
        if phase.duration.is_some() && phase.model().is_none() {
            self.records.iter_mut().chain(&mut self.outer_record).for_each(|record| record.add_outage(gap));
        }
    }

    /// Runs epoch `number` of this run of the phase, unless the phase is out of time.
    fn run_epoch(
        &mut self,
        members: &mut [Setup],
        session: &mut Session,
        number: u64,
        nested: &mut [Nested<PhaseRun>],
    ) -> Result<Option<Epochs>, Diagnostic> {
        if self.is_out_of_time()? {
            self.count_gap(&members[0].schedule.phase);
            return Ok(None);
        }
        let index = self.records[0].epochs_run;
        let steps = self.steps_record().steps;
        let cancel = session.cancel;
        let mut epochs = self.patience(&members[0], cancel).repeat(|| epochs_of(members, index, number, cancel))?;
        epochs[0].barriers = runner::barriers(nested, steps);
        epochs[0].warmup_left = self.steps_record().goodput.warmup_left();
        let (epochs, samples): (Vec<_>, _) =
            (epochs.into_iter().map(Arc::new).collect(), self.thread_pool.progress().1);
        let planned_bytes = members[0].planned_bytes;
        let mut watch = Watch {
            epochs: &epochs,
            number,
            samples,
            steps,
            planned_bytes,
            session,
            nested,
            nested_usage: Usage::ZERO,
        };
        let cached = self.prepare(members, &mut watch)?;
        // The check at the start of the run is out of date after another phase or a pause.
        if (number == 0 && !members[0].is_first) || members[0].schedule.phase.pause.is_some() {
            for setup in members.iter() {
                self.patience(setup, cancel).repeat(|| setup.object.check_again(&setup.schedule.phase, cancel))?;
            }
        }
        members[0].gate.take().iter().try_for_each(|gate| gate.pass(cancel))?;
        if self.is_out_of_time()? {
            self.count_gap(&members[0].schedule.phase);
            return Ok(None);
        }

        self.cpu_watch.start_epoch();
        // All hosts start the epoch together, even hosts that were slow to notice the end of the eviction.
        self.comm.barrier()?;
        self.set_deadlines(members);
        self.start_watching(members);
        self.count_gap(&members[0].schedule.phase);
        let cufile_reads = || members[0].gpus.as_ref()?.cuda().read_counts();
        let cufile_reads_before = cufile_reads();
        let before = Usage::now();
        let mut reports = self.thread_pool.run(&epochs, cancel, &mut watch);
        self.end_collective_calls(&members[0], &mut reports[0], cancel);
        if reports[0].failure.is_none() {
            match self.commit(&members[0], &epochs[0], &reports[0], cancel) {
                Ok(None) => {}
                Ok(Some(time)) => {
                    reports[0].elapsed += time;
                    *self.records[0].commit_time.get_or_insert_default() += time;
                }
                Err(failure) => reports[0].failure = Some(failure),
            }
        }
        let usage = Usage::now().since(&before).since(&watch.nested_usage);
        self.cpu_watch.end_epoch();
        // Pauses and nested phases make the gaps between epochs long on purpose.
        let phase = &members[0].schedule.phase;
        if phase.pause.is_none() && phase.nesting.is_none() && watch.nested.is_empty() {
            self.gap_watch.end_epoch();
        }
        let first_rank = members[0].local_lists().start;
        let measure = |(member, report): (usize, EpochReport)| {
            let setup = &members[member];
            let record = &self.records[member];
            let epoch = &epochs[member];
            let observed = setup.observed_opens();
            Measured {
                cache: setup.cache_watch.after_epoch(
                    epoch,
                    (&cached[member], &observed),
                    (&report, &usage),
                    first_rank,
                ),
                names: setup.names,
                report,
                usages: vec![usage],
                eviction: record
                    .eviction
                    .map(|eviction| eviction.including(&observed, epoch, self.comm.memory_bytes())),
                sparse_file: record.sparse_file.clone().or(observed.sparse_file),
                has_posix_reads: (cufile_reads_before.zip(cufile_reads()))
                    .and_then(|(before, after)| (after.0 > before.0).then_some(after.1 > before.1)),
                cpu_wait: Some(self.cpu_watch.share()),
                tier: setup.cache_handle.as_ref().map(|cache_handle| cache_handle.counts()),
                store: setup.metrics.as_ref().map(|metrics| metrics.counts()),
                transforms: setup.schedule.files.transformed(),
            }
        };
        let mut measured: Vec<Measured> = reports.into_iter().enumerate().map(measure).collect();
        let ended = measured[0].report.failure.clone().map_or_else(|| reports::gather(&self.comm, &mut measured), Err);
        self.usage = measured[0].usages.iter().fold(self.usage, |sum, host_usage| sum.plus(host_usage));
        if let Some(outer) = &mut self.outer_record {
            group_steps::add_epoch(outer, &Vec::from_iter(epochs.iter().map(Arc::as_ref)), &mut measured, 1);
        }
        for ((record, epoch), member) in self.records.iter_mut().zip(&epochs).zip(&measured) {
            record.add_epoch(epoch, member, 1);
        }
        ended?;
        let mut ended_members: Vec<_> = members.iter().zip(&epochs).zip(&measured).collect();
        // A member may have deleted what another has written.
        ended_members.sort_by_key(|((_, epoch), _)| epoch.schedule.phase.verb == Verb::Delete);
        for ((setup, epoch), member) in ended_members {
            self.end_epoch(setup, epoch, &member.report, cancel)?;
            member.report.check_against_plan(epoch)?;
        }
        Ok(Some(Epochs { count: 1, is_capped: measured[0].report.is_capped }))
    }

    /// Commits a distributed checkpoint, unless a rank on any host has lost a part of it.
    fn commit(
        &self,
        setup: &Setup,
        epoch: &Epoch,
        report: &EpochReport,
        cancel: &Cancel,
    ) -> Result<Option<Nanos>, Diagnostic> {
        if setup.schedule.phase.on_error == OnError::Count && self.comm.any(report.has_errors())? {
            return Ok(None);
        }
        self.patience(setup, cancel).repeat(|| setup.object.commit(epoch, &self.comm, cancel))
    }

    /// Takes note of what an epoch has changed. `report` has the ranks of all hosts.
    fn end_epoch(
        &self,
        setup: &Setup,
        epoch: &Arc<Epoch>,
        report: &EpochReport,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let patience = self.patience(setup, cancel);
        if !report.has_errors() {
            return patience.repeat(|| setup.object.end_epoch(epoch, report, &self.comm, cancel));
        }
        patience.await_storage()?;
        // A checkpoint that is never committed is never loaded, and the next save removes it.
        if epoch.schedule.files.as_checkpoint().is_some() {
            return Ok(());
        }
        // To a dataset, lost units are the same as units that a deadline has cut short.
        let partial = EpochReport { is_capped: true, ..report.clone() };
        patience.repeat(|| setup.object.end_epoch(epoch, &partial, &self.comm, cancel))
    }

    /// Lets `duration` end slow reads from a store. This does not apply where other hosts or members wait for the
    /// reads, or where the reads are part of a checkpoint. There the store's `timeout` ends them.
    fn set_deadlines(&self, members: &[Setup]) {
        let [Setup { schedule, metrics: Some(metrics), .. }] = members else { return };
        let phase = &schedule.phase;
        if phase.verb == Verb::Read && phase.model().is_none() && (phase.steps.is_none() || self.comm.is_alone()) {
            let left = self.thread_pool.time_left().or(phase.time_limit().map(Duration::from));
            metrics.set_deadline(left.map(|left| Instant::now() + left));
        }
    }

    /// Syncs and closes the file of collective MPI-IO. Both calls wait for all hosts, and count as part of the epoch.
    fn end_collective_calls(&self, setup: &Setup, report: &mut EpochReport, cancel: &Cancel) {
        let phase = &setup.schedule.phase;
        let Some(mpiio) = self.mpiio.clone().filter(|_| phase.hints.is_collective && report.failure.is_none()) else {
            return;
        };
        let syncs = phase.verb == Verb::Write && phase.fsync;
        let folder = setup.object.directory();
        let finish = move || {
            let start = Instant::now();
            mpiio.finish(syncs).map(|()| start.elapsed()).map_err(|error| Diagnostic::io("use", folder.path(), &error))
        };
        match cancel.supervise(finish, || {}) {
            Ok(took) => report.elapsed += took.into(),
            Err(failure) => report.failure = Some(failure),
        }
    }

    /// Evicts and pauses. Gives what each member's data has in the cache after that.
    fn prepare(&mut self, members: &[Setup], watch: &mut Watch<PhaseRun>) -> Result<Vec<Beforehand>, Diagnostic> {
        let epochs = watch.epochs;
        let cancel = watch.session.cancel;
        let mut cached = Vec::new();
        for ((setup, epoch), record) in members.iter().zip(epochs).zip(&mut self.records) {
            let phase = &epoch.schedule.phase;
            let ranks = setup.local_lists();
            if ranks.is_empty() {
                cached.push(Beforehand::Cold);
                continue;
            }
            let memory = self.comm.memory_bytes();
            let mut eviction = None;
            if phase.follows_write && phase.remote.is_none() {
                // Its files are not there yet, or the writer has just evicted them.
                if phase.evicts_each_unit() {
                    record.add_eviction(Eviction::Unverified);
                }
            } else if phase.cache == Cache::Cold || (phase.cache == Cache::ColdOnce && epoch.index == 0) {
                // A checkpoint's files are either new, or were synced when it was committed.
                let sync = phase.dataset().is_some() && (epoch.index == 0 || phase.verb == Verb::Write);
                let directories: Vec<_> = setup.source.iter().chain([&setup.object]).map(Object::directory).collect();
                let hosts = (ranks.clone(), memory);
                let epoch = epoch.clone();
                let cache_handle = setup.cache_handle.clone();
                let task_cancel = cancel.clone();
                // A file that stays open has no further open at which a worker could evict it.
                let holds_files = epoch.index > 0 && phase.keeps_files_across_epochs();
                let is_warm = setup.may_touch();
                let may_touch = move |directory: &Directory, name: &str| is_warm(directory, name) || holds_files;
                setup.first_opens.iter().for_each(|watch| watch.opened.forget());
                let evict = move || {
                    cache_handle.iter().try_for_each(|cache_handle| {
                        cache_handle.evict().map_err(|error| Diagnostic::io("evict", cache_handle.folder(), &error))
                    })?;
                    // A `copy` writes in the second directory, where no worker's open evicts anything.
                    let outcomes = directories.iter().zip([&may_touch as dataset::MayTouch, &|_, _| true]).map(
                        |(directory, may_touch)| {
                            dataset::evict(directory, &epoch, hosts.clone(), sync, may_touch, &task_cancel)
                        },
                    );
                    // The outcome for the directory that is read comes first, and is the one that matters.
                    outcomes.collect::<Result<Vec<_>, _>>().map(|outcomes| outcomes[0])
                };
                let outcome = match cancel.supervise(evict, || watch.show(&self.thread_pool, ", evicting")) {
                    // The epoch's requests will meet the same outage, and will count it.
                    Err(error) if phase.on_error == OnError::Count && outages::is_of_storage(&error) => {
                        Eviction::Unverified
                    }
                    outcome => outcome?,
                };
                record.add_eviction(*eviction.insert(outcome));
            }
            cached.push(if setup.cache_watch.model.is_some() {
                let cache_watch = setup.cache_watch.clone();
                let epoch = epoch.clone();
                let may_touch = setup.may_touch();
                cancel.supervise(
                    move || Ok(cache_watch.before_epoch(&epoch, eviction, ranks, memory, &may_touch)),
                    || {},
                )?
            } else {
                Beforehand::Cold
            });
        }
        let epoch = &epochs[0];
        if let Some(pause) = epoch.schedule.phase.pause {
            watch.show(&self.thread_pool, ", pausing");
            let pause = Duration::from(pause.draw_time(Key::new(epoch.schedule.seed, "pause"), epoch.index));
            cancel.sleep(self.thread_pool.time_left().map_or(pause, |left| left.min(pause)))?;
        }
        cancel.check().map(|()| cached)
    }
}

/// Prepares an epoch of each member, untimed. `number` counts epochs within the current run of the phase, and `index`
/// counts them over all its runs.
fn epochs_of(members: &[Setup], index: u64, number: u64, cancel: &Cancel) -> Result<Vec<Epoch>, Diagnostic> {
    // A copy takes the salts of its source, so the members that write their own bytes go first.
    let (copies, others): (Vec<&Setup>, Vec<&Setup>) = members.iter().partition(|setup| setup.source.is_some());
    for setup in others.into_iter().chain(copies) {
        setup.object.begin_write(
            &setup.schedule.phase,
            setup.freedom,
            setup.source.as_ref(),
            &members[0].comm,
            cancel,
        )?;
    }
    let schedules = members.iter().map(|setup| setup.object.bind(&setup.schedule, number, &members[0].comm, cancel));
    let epochs = plan::epochs_together(&schedules.collect::<Result<Vec<_>, _>>()?, index)?;
    for (setup, epoch) in members.iter().zip(&epochs) {
        let phase = &epoch.schedule.phase;
        let target = Some(&setup.object).filter(|_| !phase.verb.creates() && !phase.follows_write);
        setup.source.iter().chain(target).try_for_each(|object| object.check_is_written(epoch, cancel))?;
    }
    Ok(epochs)
}
