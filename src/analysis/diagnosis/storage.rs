//! The tests that tell one limit of the storage from another.

use super::case::{Case, Limit, SHORT_OF_CPU, name_of};
use super::endpoints::failing_server;
use crate::analysis::subject::Subject;
use crate::base::human::{self, bandwidth, counted, large, percent, seconds};
use crate::lang::check;
use crate::lang::spec::{Kind, Node, Verb};
use crate::result::{Cause, Load, RankResult};

const FULL_LOAD: f64 = 0.8;
/// If requests are smaller than this, a saturated device is more likely limited by IOPS than by bandwidth.
const SMALL_REQUEST: f64 = 65_536.0;
/// A page fault that fetches at least this much spends its time on the transfer.
const LARGE_FETCH: f64 = 1_048_576.0;
/// A request that moves more bytes a second than this is dominated by transfer time, not by latency.
const FAST_STREAM: f64 = 200e6;
/// Opens and requests are both possible causes if each takes at least this share of the time spent on I/O.
const MIN_RIVAL_SHARE: f64 = 0.35;

fn storage_of<'a>(subject: &Subject<'a>) -> Option<&'a Node> {
    subject.dataset_node()?.children_of(Kind::Storage).next()
}

/// The bytes and the requests that a phase asked of the storage.
fn reaching_storage(subject: &Subject) -> (f64, f64) {
    let result = subject.result;
    let issued = ((result.bytes + result.overhead_bytes) as f64, (result.requests + result.overhead_requests) as f64);
    subject.fetched().unwrap_or(issued)
}

impl Case<'_> {
    /// Whether the requests spent most of their time in the waits before retries. More CPU would not shorten those.
    pub fn is_mostly_backing_off(&self) -> bool {
        self.result.store.as_ref().is_some_and(|store| store.backoff_seconds > 0.5 * self.io_seconds())
    }

    /// A store refused requests or failed them, and repeating them cost much of the time.
    pub fn retries(&self) -> Option<Limit> {
        let store = self.result.store.as_ref().filter(|store| store.retries > 0)?;
        if store.backoff_seconds < 0.25 * self.io_seconds() && store.retries * 10 < store.requests {
            return None;
        }
        let evidence = |count, verb| {
            let of_all = counted(store.requests, "request");
            format!(
                "The store {verb} {} of {of_all}, and the waits before repeating them add up to {}.{}",
                human::count(count),
                seconds(store.backoff_seconds),
                failing_server(store).unwrap_or_default()
            )
        };
        Some(if store.throttled * 2 >= store.retries {
            let sets = self.larger_requests().unwrap_or_else(|| self.fewer_ranks());
            Limit::new(Cause::Throttling, name_of(Cause::Throttling), evidence(store.throttled, "refused"), sets)
        } else {
            // A request's last attempt may fail too, without being repeated.
            let failed = store.endpoints.iter().map(|endpoint| endpoint.failed).sum::<u64>().max(store.retries);
            Limit::new(Cause::Stalls, "requests that failed and were repeated", evidence(failed, "failed"), Vec::new())
        })
    }

    /// The share of the lost time that outages took. For a phase without compute, 40% of its time counts as lost.
    fn stalled_share(&self) -> f64 {
        self.result.stalled_seconds / self.lost_seconds().unwrap_or(0.4 * self.result.seconds)
    }

    pub fn outages(&self) -> Option<Limit> {
        let longest = self.result.longest_stall_seconds?;
        let evidence = format!(
            "Requests {} for {} in all, of {}. The longest stall lasted {}.",
            if self.result.error_count() > 0 { "failed or hung" } else { "hung" },
            seconds(self.result.stalled_seconds),
            seconds(self.result.seconds),
            seconds(longest)
        );
        (self.stalled_share() >= 0.5).then(|| Limit::new(Cause::Stalls, name_of(Cause::Stalls), evidence, Vec::new()))
    }

    pub fn straggler(&self) -> Option<Limit> {
        // The ranks that a service feeds make no requests of their own.
        if self.result.service.is_some() {
            return None;
        }
        let has_steps = self.result.au.is_some();
        let time = |rank: &RankResult| if has_steps { rank.data_wait_seconds } else { rank.seconds };
        let mut ranks: Vec<&RankResult> = self.result.ranks.iter().filter(|rank| rank.requests > 0).collect();
        ranks.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let (worst, others) = ranks.split_last()?;
        let usual = time(others.get(others.len() / 2)?);
        let is_apart = time(worst) > usual * if has_steps { 4.0 } else { 2.5 };
        // On saturated storage any rank may fall behind. A real straggler has more bytes to move, or slower requests.
        let exceeds = |figure: fn(&RankResult) -> f64, factor: f64| {
            figure(worst) > factor * others.iter().map(|rank| figure(rank)).sum::<f64>() / others.len() as f64
        };
        let is_unlike =
            exceeds(|rank| rank.bytes as f64, 1.5) || exceeds(|rank| rank.io_seconds / rank.requests as f64, 2.5);
        let is_saturated =
            self.result.load.as_ref().is_some_and(|load| load.bandwidth.max(load.iops).max(load.network) >= FULL_LOAD);
        if !is_apart || !is_unlike || is_saturated {
            return None;
        }
        let verb = if has_steps { "waited for data for" } else { "took" };
        let mut evidence = format!("It {verb} {}, and the median rank {}.", seconds(time(worst)), seconds(usual));
        let share = worst.bytes as f64 / self.mean(|rank| rank.bytes as f64);
        if share > 1.2 {
            evidence += &format!(" It had {} times the mean rank's bytes.", human::figure(share));
        }
        Some(Limit::new(
            Cause::Straggler,
            format!("a straggler, rank {}", worst.rank),
            evidence,
            self.more_in_flight(2),
        ))
    }

    fn index_seconds(&self) -> f64 {
        self.result.index_latency.as_ref().map_or(0.0, |latency| latency.mean * self.result.overhead_requests as f64)
    }

    /// The time in opens and in the index reads that follow them, summed over all workers.
    fn opening_seconds(&self) -> f64 {
        let opens = self.result.open_latency.as_ref().map_or(0.0, |latency| latency.mean * self.result.opens as f64);
        opens + self.index_seconds()
    }

    pub fn opens(&self) -> Option<Limit> {
        let result = self.result;
        result.open_latency.as_ref()?;
        let opening = self.opening_seconds();
        let moving = match &result.latency {
            Some(latency) if result.syncs == 0 => latency.mean * result.requests as f64,
            _ => self.io_seconds() - opening,
        };
        let sets =
            if self.phase.open.closes_after_unit() { self.set("open", "per_file") } else { self.more_in_flight(4) };
        let what = if self.index_seconds() > 0.0 { "opens and their index reads" } else { "opens" };
        let share = percent((opening / self.io_seconds()).min(1.0));
        let evidence = format!("Its {} {what} took {share} of the time spent on I/O.", human::count(result.opens));
        (opening > moving).then(|| Limit::new(Cause::Opens, "opening files", evidence, sets))
    }

    /// The load relative to the limits in the `storage` block, if the phase came near one of those limits.
    fn declared_load(&self) -> Option<Load> {
        let result = self.result;
        if self.phase.tier.is_some() {
            return None;
        }
        let storage = storage_of(self)?;
        let device = check::device(storage)?;
        let mut users = self.members();
        users.retain(|member| storage_of(member).is_some_and(|other| other.span == storage.span));
        let moved: f64 = users.iter().map(|user| reaching_storage(user).0).sum();
        let requests: f64 = users.iter().map(|user| reaching_storage(user).1).sum();
        let devices = device.count * if device.is_per_host { self.part.host_count } else { 1 };
        let share = |amount: f64, limit: Option<f64>| {
            limit.map_or(0.0, |limit| amount / result.seconds / limit / devices as f64)
        };
        let max_bytes = if self.phase.verb == Verb::Write { device.write_bytes } else { device.read_bytes };
        let bandwidth = share(moved, max_bytes);
        let iops = share(requests, device.requests);
        // If the load is far above the limits, they do not describe this storage.
        (FULL_LOAD..1.25).contains(&bandwidth.max(iops)).then_some(Load { bandwidth, iops, ..Load::default() })
    }

    /// The load on the storage, if a simulation has found it or a `storage` block gives the limits.
    pub fn known_load(&self) -> Option<Load> {
        self.result.load.clone().or_else(|| self.declared_load())
    }

    fn mean_latency(&self) -> f64 {
        self.io_seconds() / self.result.requests.max(1) as f64
    }

    fn in_flight(&self) -> f64 {
        self.result.concurrency.as_ref().map_or(0.0, |concurrency| concurrency.reached)
    }

    /// Diagnoses a phase whose time went into requests: the storage was saturated, or too few requests were in flight.
    pub fn storage(&self) -> Limit {
        let Some(load) = self.known_load() else {
            return self.infer_from_latencies();
        };
        // In a short epoch the storage idles during the last steps, however long its queue was before.
        let has_queued = self.result.unqueued_latency.is_some_and(|alone| self.mean_latency() > 10.0 * alone);
        // A limit below the demand is the bottleneck, even if the loader leaves the storage idle part of the time.
        let moved = self.result.bytes_per_second;
        let demand = self.plan.demand_bytes_per_second;
        let fed = moved.zip(demand).map_or(1.0, |(moved, demand)| moved / demand);
        let is_below_demand = load.bandwidth.max(load.iops).max(load.network) > fed / self.result.min_au.unwrap_or(1.0);
        let shares = [
            (load.bandwidth, Cause::Bandwidth),
            (load.iops, Cause::Iops),
            (load.network, Cause::Network),
            (if has_queued || is_below_demand { 0.5 } else { FULL_LOAD }, Cause::Latency),
        ];
        let greatest = |shares: &[(f64, Cause)]| {
            shares.iter().fold((0.0, Cause::Latency), |most, next| if next.0 > most.0 { *next } else { most }).1
        };
        let mut limit = self.limit(greatest(&shares));
        let busiest = greatest(&shares[..3]);
        if limit.cause == Cause::Latency && busiest != Cause::Latency && self.has_little_latency(&load) {
            let used = percent(load.bandwidth.max(load.iops).max(load.network));
            let what = format!("{}, of which too few requests in flight used only {used}", name_of(busiest));
            return Limit::new(busiest, what, limit.evidence, limit.sets);
        }
        if limit.cause == Cause::Latency && is_below_demand {
            limit.add_other_cause(busiest, "Put more requests in flight: that limit is below the demand too.");
        }
        limit
    }

    /// Whether a simulated storage's latency and opens took less of the requests' time than transfers and queues did.
    fn has_little_latency(&self, load: &Load) -> bool {
        let opens = self.opening_seconds() - self.index_seconds();
        load.request_latency.is_some_and(|latency| latency * reaching_storage(self).1 + opens < 0.5 * self.io_seconds())
    }

    /// Infers the bottleneck when the storage's limits are unknown. One run seldom rules out all causes but one.
    fn infer_from_latencies(&self) -> Limit {
        let result = self.result;
        let Some(latency) = &result.latency else { return self.limit(Cause::Latency) };
        let size = (result.bytes + result.overhead_bytes) as f64 / result.requests.max(1) as f64;
        // The storage sees a mapped phase's windows of read-ahead, and not its reads.
        let fetch_size = self.fetched().map(|(bytes, requests)| bytes / requests);
        let is_large = size >= 2.0 * SMALL_REQUEST || fetch_size >= Some(LARGE_FETCH);
        // The time in opens says nothing about how long a request queues.
        let share_in_requests = (1.0 - self.opening_seconds() / self.io_seconds()).clamp(0.0, 1.0);
        let each = self.mean_latency() * share_in_requests;
        let in_flight = self.in_flight() * share_in_requests;
        // On saturated storage with N requests in flight, a request takes N times as long as it would alone.
        let slowdown = each / result.unqueued_latency.unwrap_or(latency.p50);
        let is_serial = in_flight >= 3.0 && slowdown >= 0.7 * in_flight;
        // A throttle lets most requests pass at once, and holds up the rest.
        let is_throttled = each > 3.0 * latency.p50;
        let is_full = is_serial || is_throttled || (slowdown > 4.0 && (in_flight >= 4.0 || is_large));
        let (likelier, other) = if fetch_size.unwrap_or(size) < SMALL_REQUEST {
            (Cause::Iops, Cause::Bandwidth)
        } else {
            (Cause::Bandwidth, Cause::Iops)
        };
        let by_depth = |sets: &[String]| {
            match sets {
            [] => "Run `wlrun probe`, which tries more requests in flight: only under a limit of latency do they raise the throughput.".into(),
            _ => format!("Put more requests in flight with `--set {}`: only under a limit of latency does the throughput rise.", sets.join(" --set ")),
        }
        };
        let is_fast_stream = is_large && size / each > FAST_STREAM;
        if !is_full && !is_fast_stream {
            let mut limit = self.limit(Cause::Latency);
            if slowdown >= 1.5 || in_flight < 1.5 || is_large {
                limit.add_other_cause(likelier, by_depth(&limit.sets));
            }
            return limit;
        }
        let mut limit = self.limit(likelier);
        if result.bytes > 0 && is_full {
            let half = self.set(
                "request",
                human::size(((size / 2.0) as u64).max(1).next_power_of_two().min(size as u64)).replace(' ', ""),
            );
            let test = match fetch_size {
                Some(_) => "Halve the mount's `read_ahead_kb`".into(),
                None if size >= 8192.0 => format!("Try `--set {}`", half[0]),
                None => "Try larger samples".into(),
            };
            limit.add_other_cause(
                other,
                format!("{test}: a limit of bandwidth keeps the bytes/s, and a limit of IOPS keeps the requests/s."),
            );
        }
        if !is_serial {
            limit.add_other_cause(Cause::Latency, by_depth(&[]));
        }
        limit
    }

    fn limit(&self, cause: Cause) -> Limit {
        let result = self.result;
        let demand = self
            .plan
            .demand_bytes_per_second
            .map_or(String::new(), |demand| format!(" of the {} demanded", bandwidth(demand)));
        let bytes = match result.bytes {
            0 => String::new(),
            bytes => format!("{}{demand} in ", bandwidth(bytes as f64 / result.seconds)),
        };
        let mut evidence = format!(
            "It got {bytes}{} requests/s, with {} in flight that took {} each.",
            large(result.requests as f64 / result.seconds),
            human::figure(self.in_flight()),
            seconds(self.mean_latency()),
        );
        if let Some((bytes, _)) = self.fetched().filter(|(bytes, _)| *bytes >= 2.0 * result.bytes as f64) {
            evidence += &format!(" Its page faults fetched about {}.", bandwidth(bytes / result.seconds));
        }
        match cause {
            Cause::Latency => Limit::new(
                cause,
                "latency, with too few requests in flight to hide it",
                evidence,
                self.more_in_flight(4),
            ),
            Cause::Iops => Limit::new(
                cause,
                name_of(cause),
                evidence,
                self.larger_requests().unwrap_or_else(|| self.fewer_ranks()),
            ),
            Cause::Network if result.service.is_some() => {
                Limit::new(Cause::WorkerLink, name_of(Cause::WorkerLink), evidence, self.fewer_ranks())
            }
            _ => Limit::new(cause, name_of(cause), evidence, self.fewer_ranks()),
        }
    }

    /// If the likeliest cause is the storage, adds the other causes of which the run shows a sign.
    pub fn add_rivals(&self, limit: &mut Limit) {
        let result = self.result;
        if !matches!(
            limit.cause,
            Cause::Bandwidth | Cause::Iops | Cause::Latency | Cause::Opens | Cause::Straggler | Cause::Stalls
        ) {
            return;
        }
        let opening = self.opening_seconds() / self.io_seconds();
        let rival = match limit.cause {
            Cause::Latency if opening >= MIN_RIVAL_SHARE => Some(Cause::Opens),
            Cause::Opens if 1.0 - opening >= MIN_RIVAL_SHARE => Some(Cause::Latency),
            _ => None,
        };
        if let Some(rival) = rival {
            let test = "Try fewer and larger files, which saves only the opens";
            limit.add_other_cause(rival, format!("{test}: they took {} of the time spent on I/O.", percent(opening)));
        }
        if let Some(share) = result.cpu_wait_share.filter(|share| *share >= SHORT_OF_CPU) {
            let waited = format!("wlrun waited for a CPU for {} of the time", percent(share));
            limit.add_other_cause(Cause::ClientCpu, format!("Repeat the run with more free cores, since {waited}."));
        }
        if let Some(store) = result.store.as_ref().filter(|store| store.throttled * 100 > store.requests) {
            let refused = counted(store.throttled, "request");
            limit.add_other_cause(
                Cause::Throttling,
                format!("Raise the store's request quota, since it refused {refused}."),
            );
        }
        if limit.cause != Cause::Stalls && self.stalled_share() >= 0.2 {
            let longest = seconds(result.longest_stall_seconds.unwrap_or(0.0));
            limit.add_other_cause(
                Cause::Stalls,
                format!("Repeat the run, to see whether its stalls of up to {longest} come back."),
            );
        }
        if self.warning("cached").is_some() {
            limit.add_other_cause(Cause::Cache, "Follow the warning `cached`, and see whether the figures stay.");
        }
    }
}
