//! What limited each phase, from its own figures. `docs/answers.md` lists the tests in their order.

use super::warnings::FULL_AU;
use crate::check;
use crate::expr::{Dimension, Quantity};
use crate::human::{self, bandwidth, counted, large, percent, seconds};
use crate::plan::PhasePlan;
use crate::result::{Cause, Diagnosis, Load, PhaseResult, RankResult, RunResult, Status};
use crate::spec::{Decode, Io, Kind, Open, Phase, Rate, Verb, Workload};

const FULL_LOAD: f64 = 0.8;
/// In seconds. Over less, the spread of latencies is chance.
const SHORTEST_TELLING: f64 = 0.05;
/// Below this, a saturated device is taken to have run out of requests rather than of bytes.
const SMALL_REQUEST: f64 = 65_536.0;
/// One request that moves faster than this spends its time on the transfer, not on the way there.
const FAST_STREAM: f64 = 200e6;

struct Case<'a> {
    part: &'a Workload,
    phase: &'a Phase,
    plan: &'a PhasePlan,
    result: &'a PhaseResult,
    /// Those that are nested in it.
    inner: Vec<&'a PhaseResult>,
    /// Those of its `mix` or `each`.
    turns_per_second: Option<f64>,
    is_cpu_bound: bool,
}

/// A cause, the end of the sentence that names it, the evidence, and the fields to set next.
type Verdict = (Cause, String, String, Vec<(&'static str, String)>);

pub fn add(run: &mut RunResult, spec: &Workload) {
    if run.status != Status::Complete {
        return;
    }
    for index in 0..run.phases.len() {
        run.phases[index].diagnosis = diagnose(run, spec, &run.phases[index]);
    }
    // Accelerators that wait matter most; without any, the phase that took longest.
    let weight = |own: &&PhaseResult| match own.au {
        Some(au) => (
            1,
            1.0 - au * own.seconds / (own.seconds + own.stall_seconds.filter(|_| own.parent.is_none()).unwrap_or(0.0)),
        ),
        None => (
            0,
            own.seconds
                * own
                    .concurrency
                    .as_ref()
                    .filter(|_| own.parent.is_some())
                    .map_or(1.0, |all| all.reached / all.declared as f64),
        ),
    };
    let diagnosed = run.phases.iter().filter(|own| own.diagnosis.is_some());
    let worst = diagnosed.max_by(|a, b| weight(a).partial_cmp(&weight(b)).unwrap_or(std::cmp::Ordering::Equal));
    run.diagnosis = worst.and_then(|own| own.diagnosis.clone());
}

fn diagnose(run: &RunResult, spec: &Workload, result: &PhaseResult) -> Option<Diagnosis> {
    let (part, plan) = spec.parts().iter().zip(run.plan.parts()).find(|(part, _)| part.job() == result.job)?;
    let phase = part.phases.iter().find(|own| own.name == result.name).filter(|_| result.bytes_per_second.is_some())?;
    let group = phase.group.as_ref().map(|(group, _)| &group.name);
    let mut busy = run.warnings.iter().filter(|own| own.code == "client_bound");
    let case = Case {
        part,
        phase,
        plan: plan.phase(&phase.name)?,
        result,
        inner: run
            .phases
            .iter()
            .filter(|own| own.job == result.job && own.parent.as_ref() == Some(&result.name))
            .collect(),
        turns_per_second: run
            .phases
            .iter()
            .find(|own| own.job == result.job && Some(&own.name) == group)
            .and_then(|own| own.turns_per_second),
        is_cpu_bound: busy.any(|own| {
            own.phase.is_empty() || (own.job == result.job && (own.phase == result.name || Some(&own.phase) == group))
        }),
    };
    let tests = [
        Case::stalls,
        Case::all_prefetched,
        Case::nothing,
        Case::rate,
        Case::link,
        Case::sleeps,
        Case::decoding,
        Case::straggler,
        Case::opens,
        Case::client,
        Case::too_brief,
    ];
    let (cause, limit, evidence, sets) = tests.iter().find_map(|test| test(&case)).unwrap_or_else(|| case.storage());
    let prefix = part.job().map_or(String::new(), |job| format!("{job}."));
    let path = |field: &str| match field {
        "ranks" => field.into(),
        _ if cause == Cause::CheckpointStalls => {
            part.phase_node(&case.worst_inner().unwrap_or(result).name).path_of(field)
        }
        // The members of a group share these.
        "workers" | "rate" if let Some(group) = group => part.phase_node(group).path_of(field),
        _ => part.phase_node(&phase.name).path_of(field),
    };
    let subject = format!("`{prefix}{}`", result.name);
    Some(Diagnosis {
        cause,
        phase: result.name.clone(),
        job: result.job.clone(),
        message: match cause {
            Cause::Nothing => format!("Nothing limited {subject}: {limit}."),
            Cause::TooShort => format!("{subject} was too short to tell what limits it: {limit}."),
            _ => format!("{subject} was limited by {limit}."),
        },
        evidence,
        try_next: sets.iter().map(|(field, value)| format!("{prefix}{}={value}", path(field))).collect(),
    })
}

impl Case<'_> {
    fn mean(&self, figure: fn(&RankResult) -> f64) -> f64 {
        self.result.ranks.iter().map(figure).sum::<f64>() / self.result.ranks.len() as f64
    }

    fn io_seconds(&self) -> f64 {
        self.result.ranks.iter().map(|own| own.io_seconds).sum()
    }

    fn more_workers(&self, factor: u64) -> Vec<(&'static str, String)> {
        vec![("workers", (self.phase.workers * factor).min(1 << 16).to_string())]
    }

    /// Workers help only where there are units for them.
    fn more_in_flight(&self, factor: u64) -> Vec<(&'static str, String)> {
        let units = self.plan.stages.last().map_or(1, |last| last.most_units);
        match units > self.phase.workers || self.phase.io == Io::Mmap || self.phase.verb.is_metadata() {
            true => self.more_workers(factor),
            false => vec![("depth", (self.phase.depth * 4).min(4096).to_string())],
        }
    }

    /// As many as what was delivered would feed; failing that, more load on real storage, to see whether the limit holds.
    fn fewer_ranks(&self) -> Vec<(&'static str, String)> {
        let fed = self.result.au.map(|au| (self.part.ranks as f64 * au / self.result.min_au.unwrap_or(1.0)) as u64);
        fed.filter(|fed| (1..self.part.ranks).contains(fed))
            .map(|fed| vec![("ranks", fed.to_string())])
            .or_else(|| self.result.load.is_none().then(|| self.more_workers(2)))
            .unwrap_or_default()
    }

    fn larger_requests(&self) -> Option<Vec<(&'static str, String)>> {
        let is_split = self.result.request_sizes.as_ref()?.p50 as f64 >= 0.98 * self.phase.request as f64
            && self.phase.request < 1 << 20;
        is_split.then(|| vec![("request", "1MiB".into())])
    }

    fn worst_inner(&self) -> Option<&PhaseResult> {
        self.inner
            .iter()
            .copied()
            .max_by(|a, b| a.stall_seconds.unwrap_or(0.0).total_cmp(&b.stall_seconds.unwrap_or(0.0)))
    }

    fn stalls(&self) -> Option<Verdict> {
        let (inner, own) = (self.worst_inner().filter(|inner| inner.verb == "save")?, self.result.seconds);
        let nesting = self.part.phases.iter().find(|phase| phase.name == inner.name)?.nesting.as_ref()?;
        // The wait for one in the background is already part of the phase's time.
        let (stall, waited) = (inner.stall_seconds?, own * (1.0 - self.result.au.unwrap_or(0.0)));
        let (all, otherwise) = if nesting.is_background { (own, waited - stall) } else { (own + stall, waited) };
        let every = Quantity::new(
            i128::from(nesting.cadence.every) * 2,
            if nesting.counts_steps { Dimension::STEPS } else { Dimension::EPOCHS },
        );
        let set = if nesting.is_background {
            ("every", every.to_string().replace(['_', ' '], ""))
        } else {
            ("background", "true".into())
        };
        let evidence = format!(
            "Training stood still for {} of its time: {} over {}.",
            percent(stall / all),
            seconds(stall),
            counted(inner.epochs_run, "checkpoint")
        );
        (stall > 0.05 * all && stall > otherwise).then(|| {
            (Cause::CheckpointStalls, format!("waiting for the checkpoints of `{}`", inner.name), evidence, vec![set])
        })
    }

    /// The first step does not count, and may have waited for all the others' data.
    fn all_prefetched(&self) -> Option<Verdict> {
        let (steps, ahead) = (self.plan.steps_per_epoch?, self.phase.steps.as_ref()?.prefetch);
        let evidence = format!("An epoch has {}, and `prefetch` is {ahead}.", counted(steps, "step"));
        (self.result.au? >= FULL_AU && steps - 1 <= ahead).then(|| {
            (Cause::TooShort, "add files, so that an epoch outlasts its prefetch".into(), evidence, Vec::new())
        })
    }

    fn too_brief(&self) -> Option<Verdict> {
        let evidence =
            format!("It made {} in {}.", counted(self.result.requests, "request"), seconds(self.result.seconds));
        (self.result.load.is_none() && self.result.seconds < SHORTEST_TELLING)
            .then(|| (Cause::TooShort, "give it more data or more epochs".into(), evidence, Vec::new()))
    }

    fn nothing(&self) -> Option<Verdict> {
        let au = self.result.au.filter(|au| *au >= FULL_AU)?;
        let evidence =
            format!("They computed for {} of the time, on {}.", percent(au), bandwidth(self.result.bytes_per_second?));
        Some((
            Cause::Nothing,
            "the storage kept the accelerators busy".into(),
            evidence,
            vec![("ranks", (self.part.ranks * 2).to_string())],
        ))
    }

    fn rate(&self) -> Option<Verdict> {
        let result = self.result;
        let (share, reached) = match (self.phase.rate, &self.phase.group) {
            (Some(Rate::Bytes(limit)), _) => {
                ((result.bytes + result.overhead_bytes) as f64 / result.seconds / limit, bandwidth(limit))
            }
            (Some(Rate::Requests(limit)), _) => {
                (result.requests_per_second? / limit, format!("{} requests/s", large(limit)))
            }
            (None, Some((group, _))) if let Some(Rate::Requests(limit)) = group.rate => {
                (self.turns_per_second? / limit, format!("{} turns/s", large(limit)))
            }
            _ => return None,
        };
        (share >= 0.95).then(|| {
            (
                Cause::Rate,
                "its own `rate`".into(),
                format!("It kept to the {reached} that it was allowed."),
                vec![("rate", "none".into())],
            )
        })
    }

    fn link(&self) -> Option<Verdict> {
        let (link, data) = (self.mean(|own| own.delivery_wait_seconds), self.mean(|own| own.data_wait_seconds));
        let evidence = format!("The mean rank waited {} for its link, and {} for data.", seconds(link), seconds(data));
        (link > data).then(|| {
            (
                Cause::Link,
                "the link from the host to the accelerator".into(),
                evidence,
                vec![("deliver", "host".into())],
            )
        })
    }

    fn sleeps(&self) -> Option<Verdict> {
        let of_samples = self.phase.preprocess.map_or(0.0, |time| time.expectation(0) * self.result.samples as f64);
        let last = self.plan.stages.last().map_or(0, |own| own.most_units) as f64 * self.part.ranks as f64;
        let units = last * self.result.samples as f64 / self.plan.samples_per_epoch as f64;
        let asleep = (of_samples + self.phase.think.map_or(0.0, |time| time.expectation(0) * units)) / 1e9;
        // A `duration` cuts the last sleeps short.
        let asleep = asleep.min(self.result.seconds * (self.part.ranks * self.phase.workers) as f64);
        let evidence = format!(
            "They slept for {} in all, and waited {} for storage.",
            seconds(asleep),
            seconds(self.io_seconds())
        );
        (asleep > self.io_seconds()).then(|| {
            (Cause::Preprocessing, "its workers' `preprocess` and `think` time".into(), evidence, self.more_workers(2))
        })
    }

    fn decoding(&self) -> Option<Verdict> {
        let (decoding, result) = (self.result.decode_seconds, self.result);
        let rival = if self.is_cpu_bound { result.cpu_seconds - decoding } else { self.io_seconds() };
        let sets = match self.is_cpu_bound {
            true if self.phase.transforms.is_some() => vec![("transform", "none".into()), ("decode", "none".into())],
            true => vec![("decode", "none".into())],
            false => self.more_workers(2),
        };
        let evidence = format!(
            "Decoding took {} of the {} of processor time.",
            seconds(decoding.min(result.cpu_seconds)),
            seconds(result.cpu_seconds)
        );
        (self.phase.decode != Decode::None && decoding > rival)
            .then(|| (Cause::Decoding, "decoding".into(), evidence, sets))
    }

    fn straggler(&self) -> Option<Verdict> {
        let has_steps = self.result.au.is_some();
        let time = |rank: &RankResult| if has_steps { rank.data_wait_seconds } else { rank.seconds };
        let mut ranks: Vec<&RankResult> = self.result.ranks.iter().filter(|own| own.requests > 0).collect();
        ranks.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let (worst, others) = ranks.split_last()?;
        let (usual, load) = (time(others.get(others.len() / 2)?), self.result.load.as_ref());
        let is_apart = time(worst) > usual * if has_steps { 4.0 } else { 2.5 };
        // On saturated storage one rank falls behind for no fault of its own. A straggler has more to do, or is slower at it.
        let exceeds = |figure: fn(&RankResult) -> f64, factor: f64| {
            figure(worst) > factor * others.iter().map(|own| figure(own)).sum::<f64>() / others.len() as f64
        };
        let is_unlike =
            exceeds(|own| own.bytes as f64, 1.5) || exceeds(|own| own.io_seconds / own.requests as f64, 2.5);
        let is_saturated = load.is_some_and(|own| own.bandwidth.max(own.iops).max(own.network) >= FULL_LOAD);
        let verb = if has_steps { "waited for data for" } else { "took" };
        let share = worst.bytes as f64 / self.mean(|own| own.bytes as f64);
        let bytes = if share > 1.2 {
            format!(" It had {} times the mean rank's bytes.", human::figure(share))
        } else {
            String::new()
        };
        let evidence = format!("It {verb} {}, and the median rank {}.{bytes}", seconds(time(worst)), seconds(usual));
        (is_apart && is_unlike && !is_saturated)
            .then(|| (Cause::Straggler, format!("a straggler, rank {}", worst.rank), evidence, self.more_in_flight(2)))
    }

    fn opens(&self) -> Option<Verdict> {
        let result = self.result;
        let index = result.index_latency.as_ref().map_or(0.0, |own| own.mean * result.overhead_requests as f64);
        let (opening, all) = (result.open_latency.as_ref()?.mean * result.opens as f64 + index, self.io_seconds());
        let moving = result
            .latency
            .as_ref()
            .filter(|_| result.syncs == 0)
            .map_or(all - opening, |own| own.mean * result.requests as f64);
        let sets =
            if self.phase.open == Open::PerUnit { vec![("open", "per_file".into())] } else { self.more_workers(4) };
        let what = if index > 0.0 { "opens and their index reads" } else { "opens" };
        let evidence = format!(
            "Its {} {what} took {} of the time spent on I/O.",
            human::count(result.opens),
            percent((opening / all).min(1.0))
        );
        (opening > moving).then(|| (Cause::Opens, "opening files".into(), evidence, sets))
    }

    fn client(&self) -> Option<Verdict> {
        let (result, cores) = (self.result, self.result.hosts.iter().map(|own| own.cores as u64).sum::<u64>());
        let evidence = format!(
            "wlrun kept {} of {} busy.",
            human::figure(result.cpu_seconds / result.seconds),
            counted(cores, "core")
        );
        let is_cached = self.phase.verb == Verb::Read && self.phase.io != Io::Direct && self.phase.remote.is_none();
        let sets = match self.larger_requests() {
            _ if self.part.ranks * self.phase.workers < cores => {
                vec![("workers", cores.div_ceil(self.part.ranks).to_string())]
            }
            Some(sets) => sets,
            None if is_cached => vec![("io", "direct".into())],
            None => self.fewer_ranks(),
        };
        self.is_cpu_bound.then(|| (Cause::ClientCpu, "this client's processors".into(), evidence, sets))
    }

    /// By the figures of its `storage` block, if it came near one of them.
    fn declared_load(&self) -> Option<Load> {
        let (result, index) = (self.result, self.phase.dataset().filter(|_| self.phase.tier.is_none())?);
        let device = check::device(
            self.part.settings.children_of(Kind::Dataset).nth(index)?.children_of(Kind::Storage).next()?,
        )?;
        let devices = device.count * if device.is_per_host { self.part.host_count } else { 1 };
        let share = |amount: u64, limit: Option<f64>| {
            limit.map_or(0.0, |limit| amount as f64 / result.seconds / limit / devices as f64)
        };
        let bytes = if self.phase.verb == Verb::Write { device.write_bytes } else { device.read_bytes };
        let (bandwidth, iops) = (
            share(result.bytes + result.overhead_bytes, bytes),
            share(result.requests + result.overhead_requests, device.requests),
        );
        // Far beyond them, the figures are not this storage's.
        (FULL_LOAD..1.25).contains(&bandwidth.max(iops)).then_some(Load { bandwidth, iops, network: 0.0 })
    }

    /// Time went into requests: either the storage was full, or too little was asked of it at once.
    fn storage(&self) -> Verdict {
        let result = self.result;
        let (moved, in_flight) =
            ((result.bytes + result.overhead_bytes) as f64, result.concurrency.as_ref().map_or(0.0, |own| own.reached));
        let (size, each) = (moved / result.requests.max(1) as f64, self.io_seconds() / result.requests.max(1) as f64);
        let cause = match (&result.load.clone().or_else(|| self.declared_load()), &result.latency) {
            (Some(load), _) => {
                [
                    (load.bandwidth, Cause::Bandwidth),
                    (load.iops, Cause::Iops),
                    (load.network, Cause::Network),
                    // In a short epoch the storage idles during the last steps, however long its queue was before.
                    (
                        if result.unqueued_latency.is_some_and(|alone| each > 10.0 * alone) { 0.5 } else { FULL_LOAD },
                        Cause::Latency,
                    ),
                ]
                .into_iter()
                .fold((0.0, Cause::Latency), |most, own| if own.0 > most.0 { own } else { most })
                .1
            }
            (None, Some(latency)) => {
                let queued = each / result.unqueued_latency.unwrap_or(latency.p50);
                // A throttle lets most requests pass at once, and holds up the rest.
                let is_full =
                    each > 3.0 * latency.p50 || (queued > 4.0 && (in_flight >= 4.0 || size >= 2.0 * SMALL_REQUEST));
                match size {
                    ..SMALL_REQUEST if is_full => Cause::Iops,
                    _ if is_full || (size >= 2.0 * SMALL_REQUEST && size / each > FAST_STREAM) => Cause::Bandwidth,
                    _ => Cause::Latency,
                }
            }
            (None, None) => Cause::Latency,
        };
        let demand = self
            .plan
            .demand_bytes_per_second
            .map_or(String::new(), |own| format!(" of the {} demanded", bandwidth(own)));
        let bytes = if result.bytes > 0 {
            format!("{}{demand} in ", bandwidth(result.bytes as f64 / result.seconds))
        } else {
            String::new()
        };
        let evidence = format!(
            "It got {bytes}{} requests/s, with {} in flight that took {} each.",
            large(result.requests as f64 / result.seconds),
            human::figure(in_flight),
            seconds(each),
        );
        let (limit, sets) = match cause {
            Cause::Bandwidth => ("the storage's bandwidth", self.fewer_ranks()),
            Cause::Network => ("the hosts' network", self.fewer_ranks()),
            Cause::Iops => (
                "how many requests the storage takes a second",
                self.larger_requests().unwrap_or_else(|| self.fewer_ranks()),
            ),
            _ => {
                let mut sets = self.more_in_flight(4);
                let is_set = !self.part.phase_node(&self.phase.name).setting("prefetch").is_default;
                sets.extend(
                    self.phase
                        .steps
                        .iter()
                        .filter(|_| is_set)
                        .map(|steps| ("prefetch", (steps.prefetch.max(1).saturating_mul(4)).to_string())),
                );
                ("latency, with too few requests in flight to hide it", sets)
            }
        };
        (cause, limit.into(), evidence, sets)
    }
}
