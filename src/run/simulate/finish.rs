//! Turns what was simulated into a result of the usual shape.

use std::collections::HashMap;

use super::phase::SimulatedPhase;
use crate::base::human;
use crate::base::units::Nanos;
use crate::lang::spec::{BoundWorkload, Cache, Decode, Io, Verb};
use crate::result::{Load, PhaseResult, PhaseStatus, Sampling, Warning};
use crate::run::runner::Runner;
use crate::run::{group, group_steps};

/// Fills in the entries of `results` for the phases that have run.
pub fn enter_all(simulated_phases: &[SimulatedPhase], results: &mut [PhaseResult]) {
    let mut entries: Entries =
        results.iter_mut().map(|result| ((result.job.clone(), result.name.clone()), result)).collect();
    simulated_phases.iter().for_each(|simulated_phase| enter(simulated_phase, &mut entries));
}

/// The result of each phase, by its job and its name.
type Entries<'a> = HashMap<(Option<String>, String), &'a mut PhaseResult>;

fn enter(simulated_phase: &SimulatedPhase, entries: &mut Entries) {
    let measured = simulated_phase
        .records
        .iter()
        .zip(&simulated_phase.distributions)
        .map(|(record, distributions)| record.result(simulated_phase.status, distributions));
    let mut measured: Vec<PhaseResult> = measured.collect();
    measured.iter_mut().enumerate().for_each(|(member, result)| simulated_phase.add_fetches(member, result));
    let outer = simulated_phase.phase().group.as_ref().map(|(group, _)| {
        group::result(group, &measured, &simulated_phase.distributions, None, simulated_phase.records[0].object_cache)
    });
    let outer_record = simulated_phase.outer_record.as_ref();
    let outer = outer.map(|sums| group_steps::result(outer_record, sums, &measured, &simulated_phase.distributions));
    let outer = outer.map(|outer| with_fetches_of(&measured, outer));
    for phase_result in measured.into_iter().chain(outer) {
        let Some(result) = entries.remove(&(simulated_phase.job.clone(), phase_result.name.clone())) else { continue };
        let is_member = phase_result.name != *simulated_phase.phase().outer_name();
        let stall_seconds = if is_member { None } else { simulated_phase.stall.map(Nanos::seconds) };
        let parent = result.parent.take();
        let job = result.job.take();
        *result =
            PhaseResult { engine: Some("simulated".into()), stall_seconds, cache: None, parent, job, ..phase_result };
        result.hosts.iter_mut().for_each(|host| host.device_bytes = None);
        if !simulated_phase.simulated.is_zero() {
            describe_sample(simulated_phase, result);
        }
    }
}

/// Gives a `mix` or an `each` what its members' page faults fetched, and the share of its bytes that they found cached.
fn with_fetches_of(members: &[PhaseResult], outer: PhaseResult) -> PhaseResult {
    let device_bytes = members.iter().filter_map(|member| member.device_bytes).reduce(u64::saturating_add);
    let cached = members.iter().filter_map(|member| Some(member.cached_share? * member.bytes as f64));
    let cached_share = cached.reduce(|sum, bytes| sum + bytes).map(|bytes| bytes / outer.bytes.max(1) as f64);
    PhaseResult { device_bytes, cached_share, ..outer }
}

fn describe_sample(simulated_phase: &SimulatedPhase, result: &mut PhaseResult) {
    let share = |busy: f64| (busy / simulated_phase.simulated.as_f64()).min(1.0);
    let sampling_plan = simulated_phase.sampling_plan;
    result.load = Some(Load {
        bandwidth: share(simulated_phase.busy.bandwidth),
        iops: share(simulated_phase.busy.iops),
        network: share(simulated_phase.busy.network),
        request_latency: simulated_phase.routes.iter().map(|route| route.usual_latency().seconds()).reduce(f64::max),
    });
    let sampling = Sampling {
        ranks: (sampling_plan.scale.weight > 1.0).then_some(sampling_plan.scale.ranks),
        time_share: Some(simulated_phase.simulated.ratio(simulated_phase.records[0].elapsed))
            .filter(|share| *share < 1.0),
        requests_joined: Some(sampling_plan.requests_joined).filter(|joined| *joined > 1),
    };
    // The distributions hold only the simulated requests, so they are scaled up to all requests.
    let simulated = simulated_phase.distributions.iter().map(|member| member.request_latency.len()).sum::<u64>().max(1);
    let factor =
        simulated_phase.records.iter().map(|record| record.total.requests as f64).sum::<f64>() / simulated as f64;
    let sizes =
        result.request_sizes.iter_mut().flat_map(|sizes| &mut sizes.histogram).map(|bucket| &mut bucket.requests);
    let latencies = result.latency_histogram.iter_mut().map(|bucket| &mut bucket.requests);
    sizes.chain(latencies).chain(&mut result.turns).for_each(|count| *count = (*count as f64 * factor).round() as u64);
    result.turns_per_second = result.turns.map(|turns| turns as f64 / result.seconds);
    result.timeline.take_if(|_| sampling.time_share.is_some());
    result
        .timeline
        .iter_mut()
        .flat_map(|timeline| &mut timeline.bytes)
        .for_each(|bytes| *bytes = (*bytes as f64 * sampling_plan.scale.weight) as u64);
    if sampling.requests_joined.is_some() {
        (result.latency, result.unqueued_latency, result.request_sizes, result.latency_histogram) =
            (None, None, None, Vec::new());
    }
    result.sampled = Some(sampling).filter(|sampling| *sampling != Sampling::default());
}

pub fn warnings(spec: &BoundWorkload, results: &[PhaseResult]) -> Vec<Warning> {
    let message = "all phases: these figures come from a model, and no storage was measured".into();
    let mut warnings = vec![Warning { code: "simulated".into(), message, phase: String::new(), job: None }];
    for part in spec.parts() {
        let mut is_partial = vec![false; part.datasets.len()];
        for result in results.iter().filter(|result| result.job == part.job() && result.status != PhaseStatus::Skipped)
        {
            let phase = part.phase(&result.name);
            let unmodelled = phase.iter().flat_map(|phase| {
                let is_buffered = phase.io != Io::Direct && phase.remote.is_none();
                let is_cached = match phase.verb {
                    Verb::Read => is_buffered && phase.cache != Cache::Cold,
                    verb => verb == Verb::Write && is_buffered && !phase.times_syncs(),
                };
                let follows_cap = phase.dataset().is_some_and(|index| is_partial[index]);
                let service = phase.service.as_ref();
                let has_sample_time = service.is_some_and(|service| !service.sample_time.is_zero());
                let sends_decoded = service.is_some_and(|service| service.declared_sent_size().is_none());
                [
                    (is_cached, "the page cache"),
                    (phase.io == Io::Mmap && phase.verb == Verb::Read && phase.model().is_some(), "read-around"),
                    (phase.decode != Decode::None && !has_sample_time, "the time that decoding takes"),
                    (phase.decode == Decode::Full && sends_decoded, "the size that decoding gives a sample"),
                    (phase.hints.is_collective, "MPI-IO's aggregation"),
                    (follows_cap, "that a capped write left only part of the data"),
                ]
            });
            let unmodelled: Vec<&str> = unmodelled.filter_map(|(applies, what)| applies.then_some(what)).collect();
            let unmodelled =
                (!unmodelled.is_empty()).then(|| format!("the model leaves out {}", human::series(unmodelled, "and")));
            let found = [
                ("sampled", result.sampled.as_ref().map(|sampling| sampled(sampling, part.ranks))),
                ("not_modelled", unmodelled),
            ];
            warnings.extend(crate::run::warnings::about(result, found));
            if let Some(index) = phase.filter(|phase| phase.verb.creates()).and_then(|phase| phase.dataset()) {
                is_partial[index] = result.status == PhaseStatus::Capped && result.epochs_run <= 1;
            }
        }
    }
    warnings
}

fn sampled(sampling: &Sampling, ranks: u64) -> String {
    let parts = [
        sampling
            .ranks
            .map(|count| format!("{} of the {} stood for all", human::count(count), human::counted(ranks, "rank"))),
        sampling
            .time_share
            .map(|share| format!("the result was extrapolated from {} of its time", human::percent(share))),
        sampling
            .requests_joined
            .map(|joined| format!("up to {} in a row were simulated as one", human::counted(joined, "request"))),
    ];
    human::series(parts.into_iter().flatten(), "and")
}
