//! What was played, as a result of the usual shape.

use super::phase::Player;
use crate::base::human;
use crate::lang::spec::{Cache, Decode, Io, Verb, Workload};
use crate::result::{Load, PhaseResult, PhaseStatus, Sampling, Warning};
use crate::run::group;
use crate::run::runner::Runner;

/// Fills its own of `results`.
pub fn enter(player: &Player, results: &mut [PhaseResult]) {
    let measured =
        player.records.iter().zip(&player.distributions).map(|(record, own)| record.result(player.status, own));
    let measured: Vec<PhaseResult> = measured.collect();
    let outer =
        player.phase().group.as_ref().map(|(group, _)| group::result(group, &measured, &player.distributions, None));
    for own in measured.into_iter().chain(outer) {
        let Some(result) = results.iter_mut().find(|other| other.job == player.job && other.name == own.name) else {
            continue;
        };
        let stall_seconds = player.stall.map(|stall| stall as f64 / 1e9);
        let (parent, job) = (result.parent.take(), result.job.take());
        *result = PhaseResult { engine: Some("simulated"), stall_seconds, cache: None, parent, job, ..own };
        result.hosts.iter_mut().for_each(|host| host.device_bytes = None);
        if player.played > 0 {
            describe_sample(player, result);
        }
    }
}

fn describe_sample(player: &Player, result: &mut PhaseResult) {
    let (share, treatment) = (|busy: f64| (busy / player.played as f64).min(1.0), player.treatment);
    result.load = Some(Load {
        bandwidth: share(player.busy.bandwidth),
        iops: share(player.busy.iops),
        network: share(player.busy.network),
    });
    let sampling = Sampling {
        ranks: (treatment.scale.weight > 1.0).then_some(treatment.scale.ranks),
        time_share: Some(player.played as f64 / player.records[0].elapsed as f64).filter(|share| *share < 1.0),
        requests_joined: Some(treatment.requests_joined).filter(|joined| *joined > 1),
    };
    // The distributions hold only what was played.
    let played = player.distributions.iter().map(|own| own.request_latency.len()).sum::<u64>().max(1);
    let factor = player.records.iter().map(|own| own.total.requests as f64).sum::<f64>() / played as f64;
    let sizes = result.request_sizes.iter_mut().flat_map(|own| &mut own.histogram).map(|bucket| &mut bucket.requests);
    let latencies = result.latency_histogram.iter_mut().map(|bucket| &mut bucket.requests);
    sizes.chain(latencies).chain(&mut result.turns).for_each(|count| *count = (*count as f64 * factor).round() as u64);
    result.turns_per_second = result.turns.map(|turns| turns as f64 / result.seconds);
    result.timeline.take_if(|_| sampling.time_share.is_some());
    result
        .timeline
        .iter_mut()
        .flat_map(|own| &mut own.bytes)
        .for_each(|own| *own = (*own as f64 * treatment.scale.weight) as u64);
    if sampling.requests_joined.is_some() {
        (result.latency, result.unqueued_latency, result.request_sizes, result.latency_histogram) =
            (None, None, None, Vec::new());
    }
    result.sampled = Some(sampling).filter(|own| *own != Sampling::default());
}

pub fn warnings(spec: &Workload, results: &[PhaseResult]) -> Vec<Warning> {
    let message = "all phases: these figures come from a model, and no storage was measured".into();
    let mut warnings = vec![Warning { code: "simulated".into(), message, phase: String::new(), job: None }];
    for part in spec.parts() {
        let mut is_partial = vec![false; part.datasets.len()];
        for result in results.iter().filter(|own| own.job == part.job() && own.status != PhaseStatus::Skipped) {
            let phase = part.phases.iter().find(|own| own.name == result.name);
            let unmodelled = phase.iter().flat_map(|phase| {
                let is_buffered = phase.io != Io::Direct && phase.remote.is_none();
                let is_cached = match phase.verb {
                    Verb::Read => is_buffered && phase.cache != Cache::Cold,
                    verb => verb == Verb::Write && is_buffered && !phase.fsync,
                };
                let follows_cap = phase.dataset().is_some_and(|index| is_partial[index]);
                [
                    (is_cached, "the page cache"),
                    (phase.decode != Decode::None, "the time that decoding takes"),
                    (phase.hints.is_collective, "MPI-IO's aggregation"),
                    (follows_cap, "that a capped write left only part of the data"),
                ]
            });
            let unmodelled: Vec<&str> = unmodelled.filter_map(|(applies, what)| applies.then_some(what)).collect();
            let unmodelled =
                (!unmodelled.is_empty()).then(|| format!("the model leaves out {}", human::series(unmodelled, "and")));
            let found = [
                ("sampled", result.sampled.as_ref().map(|own| sampled(own, part.ranks))),
                ("not_modelled", unmodelled),
            ];
            warnings.extend(crate::run::warnings::about(result, found));
            if let Some(index) = phase.filter(|own| own.verb == Verb::Write).and_then(|own| own.dataset()) {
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
            .map(|own| format!("{} of the {} stood for all", human::count(own), human::counted(ranks, "rank"))),
        sampling.time_share.map(|own| format!("{} of its time was played and carried on", human::percent(own))),
        sampling
            .requests_joined
            .map(|own| format!("up to {} in a row were played as one", human::counted(own, "request"))),
    ];
    human::series(parts.into_iter().flatten(), "and")
}
