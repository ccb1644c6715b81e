//! The text of `wlrun exec`.

use console::Style;

use super::page::Page;
use super::phrases::{set_flags, size_percentiles, title};
use super::{jobs, long_run, summary, system};
use crate::base::human::{self, bandwidth, bytes, count, counted, large, percent, seconds};
use crate::base::json;
use crate::lang::spec::Operation;
use crate::plan::PhasePlan;
use crate::result::{Diagnosis, DroppedNames, Latency, PhaseResult, PhaseStatus, RankResult, RunResult, Status};

/// If a phase has more epochs than this, only the range of their rates is shown.
const MAX_SHOWN_EPOCHS: usize = 8;
/// If there are more hosts than this, the report shows the hosts that waited longest for data, or else took longest.
const MAX_SHOWN_HOSTS: usize = 8;

pub fn result(result: &RunResult, saved_to: &[String], colour: bool) -> String {
    let mut page = Page::new(colour);
    let status = match result.status {
        Status::Complete => "complete".into(),
        Status::Interrupted => page.styled(Style::new().yellow(), "interrupted"),
        Status::Failed => page.styled(Style::new().red(), "failed"),
    };
    let simulated = result.simulated.then(|| page.styled(Style::new().yellow().bold(), "simulated"));
    let hosts = (result.hosts > 1).then(|| counted(result.hosts, "host"));
    let facts: Vec<String> =
        [counted(result.ranks, "rank")].into_iter().chain(hosts).chain([status]).chain(simulated).collect();
    page.heading(&format!("workload {}", result.workload), &facts);
    for measured in &result.phases {
        let planned =
            result.plan.phases.iter().find(|planned| (&planned.job, &planned.name) == (&measured.job, &measured.name));
        phase(&mut page, measured, planned);
        warnings(&mut page, result, measured.job.as_deref(), &measured.name);
    }
    readiness(&mut page, &result.phases);
    if let Some(together) = &result.together {
        jobs::describe(&mut page, &result.jobs, together);
    }
    page.heading("run", &[]);
    if !result.simulated {
        page.row("measured", human::series(&result.locations, "and"));
    }
    for kind in result.systems.iter().filter_map(|tested| system::kind(tested, result)) {
        page.row("", kind);
    }
    if let Some(label) = &result.label {
        page.row("label", label);
    }
    if let Some(time) = result.preparation_seconds {
        page.row("prepared in", format!("{}, before anything was timed", seconds(time)));
    }
    if let Some(verdict) = &result.verdict {
        let pending = super::lint::pending(&result.findings);
        page.row("rules", format!("{verdict}{pending}; wlrun's results are never official MLPerf results"));
    }
    let memory =
        result.peak_memory_bytes.map_or(String::new(), |peak| format!(" and at most {} of memory", bytes(peak as f64)));
    page.row("wlrun used", format!("{} of CPU{memory}", seconds(result.cpu_seconds)));
    if let Some(library) = &result.mpi {
        page.row("", format!("the CPU of all hosts and the memory of the largest, under {library}"));
    }
    if result.retries > 0 {
        page.row("retries", format!("{} in all, timed or not", count(result.retries)));
    }
    for (index, path) in saved_to.iter().enumerate() {
        page.row(if index == 0 { "saved to" } else { "" }, path);
    }
    warnings(&mut page, result, None, "");
    if summary::is_suite(result) {
        suite(&mut page, result);
    }
    if let Some(headline) = &result.headline {
        page.sentence(headline);
    }
    result.diagnosis.iter().for_each(|diagnosis| conclusion(&mut page, diagnosis));
    page.finish()
}

fn suite(page: &mut Page, result: &RunResult) {
    page.heading("summary", &[]);
    let width = summary::main_phases(result).map(|phase| phase.path().len()).max().unwrap_or(0);
    for phase in summary::main_phases(result) {
        let verdict = summary::verdict(result, phase).map(|(verdict, _)| verdict);
        let parts = [summary::figure(phase), verdict.unwrap_or_default(), summary::caveats(result, phase)];
        let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        page.row(&format!("{:width$}", phase.path()), parts.join(" · "));
    }
}

/// Sets the ways of loading a model side by side.
fn readiness(page: &mut Page, phases: &[PhaseResult]) {
    let mut times: Vec<_> =
        phases.iter().filter_map(|phase| Some((phase.seconds_until_ready?, phase.path()))).collect();
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    if !times.is_empty() {
        page.heading("time until the last replica is ready", &[]);
    }
    for (time, name) in times {
        page.row(&name, page.strong(&seconds(time)));
    }
}

fn object_cache(page: &mut Page, result: &PhaseResult) {
    let Some(cache) = &result.object_cache else { return };
    let reads = page.strong(&bandwidth(cache.read_bytes_per_second));
    page.row("storage", format!("{reads} read · {} written", page.strong(&bandwidth(cache.write_bytes_per_second))));
    let p95 = |time: Option<f64>| time.map_or("none".into(), seconds);
    page.row("worst p95", format!("{} to read an object · {} to sync one", p95(cache.read_p95), p95(cache.sync_p95)));
    if let Some((memory, missed)) = cache.memory_share.zip(cache.miss_share) {
        page.row("lookups", format!("{} served from memory · {} missed", percent(memory), percent(missed)));
    }
}

fn syncs(page: &mut Page, result: &PhaseResult) {
    if let Some((latency, total)) =
        result.sync_latency.as_ref().filter(|latency| latency.max > 0.0).zip(result.sync_seconds)
    {
        let io_seconds = result.concurrency.as_ref().map_or(0.0, |concurrency| concurrency.reached * result.seconds);
        let share = percent((total / io_seconds).min(1.0));
        let times = format!("p50 {}, max {}", seconds(latency.p50), seconds(latency.max));
        page.row("syncs", format!("{}, {times}; {share} of the time in I/O", count(result.syncs)));
    }
    if let Some(time) = result.commit_seconds {
        page.row("commit", format!("{} a checkpoint, after its last write", seconds(time / result.epochs_run as f64)));
    }
}

fn conclusion(page: &mut Page, diagnosis: &Diagnosis) {
    page.sentence(&diagnosis.message);
    page.row("evidence", &diagnosis.evidence);
    if let Some(experiment) = &diagnosis.experiment {
        page.row("to be sure", experiment);
    }
    if !diagnosis.try_next.is_empty() {
        page.row("try next", set_flags(&diagnosis.try_next));
    }
}

fn warnings(page: &mut Page, result: &RunResult, job: Option<&str>, phase: &str) {
    for warning in result.warnings.iter().filter(|warning| (warning.job.as_deref(), &*warning.phase) == (job, phase)) {
        let message = warning.message.split_once(": ").map_or(&*warning.message, |(_, rest)| rest);
        page.warning(&format!("{}: {message}", warning.code));
    }
}

fn phase(page: &mut Page, result: &PhaseResult, plan: Option<&PhasePlan>) {
    let title = title(&result.name, result.job.as_deref());
    let moves_checkpoints = result.verb.moves_checkpoints();
    let noun = if moves_checkpoints { "checkpoint" } else { "epoch" };
    let epochs = format!("{} in {}", counted(result.epochs_run, noun), seconds(result.seconds));
    let (Some(rate), Some(samples), Some(requests)) =
        (result.bytes_per_second, result.samples_per_second, result.requests_per_second)
    else {
        let moved = bytes(result.so_far.as_ref().map_or(0, |so_far| so_far.bytes).max(result.bytes) as f64);
        let state = match result.status {
            PhaseStatus::Skipped => "not run".into(),
            PhaseStatus::Interrupted => format!("interrupted after {moved}; no score"),
            PhaseStatus::Failed => format!("failed after {moved}; no score"),
            _ => "its `duration` ended before anything was moved".into(),
        };
        page.heading(&title, &[state]);
        if let Some(so_far) = &result.so_far {
            page.row("so far", format!("{} over {}", long_run::so_far(so_far), seconds(so_far.seconds)));
        }
        return trouble(page, result);
    };
    let capped = (result.status == PhaseStatus::Capped).then(|| "ended by its duration".into());
    let engine = result.engine.as_ref().map(|engine| format!("engine {engine}"));
    page.heading(
        &title,
        &[result.verb.to_string(), epochs].into_iter().chain(capped).chain(engine).collect::<Vec<_>>(),
    );
    utilisation(page, result);
    if let Some(time) = result.seconds_to_first_step {
        page.row("first step", format!("{} after the workload's timed work began", seconds(time)));
    }
    if let Some(time) = plan.and_then(|plan| plan.all_reduce_seconds) {
        page.row("all-reduce", format!("{} of each step, which counts as compute", seconds(time)));
    }
    if moves_checkpoints {
        checkpoint_times(page, result);
    }
    stall(page, result);
    trouble(page, result);
    let times_turns = result.turns.is_some() && result.steps.is_none();
    if let (Some(turns), Some(rate), Some(latency)) = (result.turns, result.turns_per_second, &result.latency) {
        page.row("turns", format!("{} · {} in all", page.strong(&format!("{} turns/s", large(rate))), count(turns)));
        if times_turns {
            page.row("each turn", percentiles(latency));
        }
    }
    object_cache(page, result);
    let demand = plan
        .and_then(|plan| plan.demand_bytes_per_second)
        .map_or(String::new(), |demand| format!(" of {} demanded", bandwidth(demand)));
    let moved_no_bytes = result.is_metadata();
    if let (Some(entries), Some(folders), Some(rate)) = (result.entries, result.folders, result.entries_per_second) {
        let rate = page.strong(&format!("{} entries/s", large(rate)));
        page.row("listed", format!("{rate} · {} in all, in {}", count(entries), counted(folders, "folder")));
        page.row("requests", format!("{} requests/s · {} in all", large(requests), count(result.requests)));
    } else if moved_no_bytes || matches!(result.verb, Operation::Stat | Operation::Delete) {
        page.row(
            "throughput",
            format!(
                "{} · {} in all",
                page.strong(&format!("{} operations/s", large(requests))),
                count(result.requests)
            ),
        );
    } else {
        let samples = if moves_checkpoints { String::new() } else { format!(" · {} samples/s", large(samples)) };
        page.row(
            "throughput",
            format!("{}{demand}{samples} · {} requests/s", page.strong(&bandwidth(rate)), large(requests)),
        );
        let over_read = if result.over_read_bytes > 0 {
            format!(" ({} of over-read)", bytes(result.over_read_bytes as f64))
        } else {
            String::new()
        };
        let overhead = (result.overhead_bytes > 0)
            .then(|| format!(", plus {} of overhead{over_read}", bytes(result.overhead_bytes as f64)));
        let decoded = result.decoded_bytes.map(|decoded| format!("; decoded to {}", bytes(decoded as f64)));
        page.row(
            "moved",
            format!("{}{}{}", bytes(result.bytes as f64), overhead.unwrap_or_default(), decoded.unwrap_or_default()),
        );
    }
    if let Some(checksum) = &result.checksum {
        page.row("checksum", checksum);
    }
    if matches!(result.verb, Operation::Read | Operation::Load)
        && !moved_no_bytes
        && result.store.is_none()
        && let Some(cache) = &result.cache
    {
        let fetched =
            result.device_bytes.map_or("unknown".into(), |fetched| format!("{} fetched", bytes(fetched as f64)));
        let from_memory = result.cached_share.filter(|share| *share >= 0.01);
        let from_memory = from_memory.map_or(String::new(), |share| format!("; {} from memory", percent(share)));
        page.row("device", format!("{fetched}; cache {}, {}{from_memory}", cache.policy, json::word(cache.outcome)));
    }
    match result.cache.as_ref().and_then(|cache| cache.names.as_ref()?.dropped) {
        Some(DroppedNames::Mount) => page.row("name cache", "dropped before the run, for this file system"),
        Some(DroppedNames::Machine) => page.row("name cache", "dropped before the run, for the whole machine"),
        None => {}
    }
    if let Some(fetched) = result.device_bytes
        && (result.turns.is_some() || result.load.is_some())
    {
        page.row("device", format!("{} fetched", bytes(fetched as f64)));
    }
    if let (Some(sizes), Some(concurrency)) = (&result.request_sizes, &result.concurrency) {
        let range = if sizes.min == sizes.max {
            human::size(sizes.max)
        } else {
            format!("{} to {}", human::size(sizes.min), human::size(sizes.max))
        };
        let in_flight =
            format!("{} of {} in flight on average", human::figure(concurrency.reached), count(concurrency.declared));
        page.row("requests", format!("{} of {range}; {in_flight}", count(result.requests)));
        if sizes.p10 < sizes.p90 {
            page.row("", size_percentiles([sizes.p10, sizes.p50, sizes.p90]));
        }
    }
    tier(page, result);
    if !times_turns && let Some(latency) = &result.latency {
        page.row("latency", percentiles(latency));
    }
    latency_target(page, result);
    syncs(page, result);
    store(page, result);
    if let Some(latency) = result.open_latency.as_ref().filter(|latency| latency.max > 0.0) {
        page.row(
            "opens",
            format!("{}, p50 {}, p99 {}", count(result.opens), seconds(latency.p50), seconds(latency.p99)),
        );
    }
    if let Some(latency) = &result.index_latency {
        page.row("index reads", format!("p50 {}, p99 {}", seconds(latency.p50), seconds(latency.p99)));
    }
    epoch_rates(page, result);
    let busiest = result.ranks.iter().max_by(|a, b| a.io_seconds.total_cmp(&b.io_seconds));
    if let (Some(skew), Some(busiest), 2..) = (result.io_skew, busiest, result.ranks.len()) {
        page.row("I/O skew", format!("rank {} spent {} more time on I/O than the mean", busiest.rank, percent(skew)));
    }
    if let Some(load) = &result.load {
        let limits = [(load.bandwidth, "bandwidth"), (load.iops, "IOPS"), (load.network, "network")]
            .into_iter()
            .filter(|(share, _)| *share > 0.0);
        let shares: Vec<String> = limits.map(|(share, name)| format!("{} of the {name}", percent(share))).collect();
        shares.first().iter().for_each(|_| page.row("load", shares.join(" · ")));
    } else if result.parent.is_none() || result.stall_seconds.is_some() {
        // A member of a `mix` or an `each` has no threads of its own.
        page.row("client CPU", format!("{} cores on average", human::figure(result.cpu_seconds / result.seconds)));
    }
    cpu_split(page, result);
    cores(page, result);
    super::service::rows(result).into_iter().for_each(|(label, text)| page.row(label, text));
    gpus(page, result);
    hosts(page, result);
}

fn gpus(page: &mut Page, result: &PhaseResult) {
    for (index, gpu) in result.gpus.iter().take(MAX_SHOWN_HOSTS).enumerate() {
        let facts = [Some(format!("GPU {} of {}", gpu.ordinal, gpu.machine)), gpu.name.clone(), gpu.pci_bus_id.clone()];
        let facts: Vec<String> = facts.into_iter().flatten().collect();
        page.row(if index == 0 { "GPUs" } else { "" }, format!("rank {}: {}", gpu.rank, facts.join(", ")));
    }
    if let Some(others @ 1..) = result.gpus.len().checked_sub(MAX_SHOWN_HOSTS) {
        page.row("", format!("and {}", counted(others as u64, "more rank")));
    }
}

fn hosts(page: &mut Page, result: &PhaseResult) {
    let is_member = result.parent.is_some() && result.stall_seconds.is_none();
    if result.hosts.len() < 2 || is_member || result.load.is_some() {
        return;
    }
    let mut shown: Vec<_> = result.hosts.iter().collect();
    shown.sort_by(|a, b| b.data_wait_seconds.total_cmp(&a.data_wait_seconds).then(b.seconds.total_cmp(&a.seconds)));
    let others = shown.split_off(shown.len().min(MAX_SHOWN_HOSTS)).len() as u64;
    shown.sort_by_key(|host| host.host);
    for host in shown {
        let rate = match host.bytes_per_second {
            Some(rate) if host.bytes > 0 => bandwidth(rate),
            _ => counted(host.requests, "request"),
        };
        let wait =
            result.steps.map_or(String::new(), |_| format!(", waited {} for data", seconds(host.data_wait_seconds)));
        page.row(
            &format!("host {}", host.host),
            format!("{}: {}, {rate} in {}{wait}", host.name, counted(host.ranks, "rank"), seconds(host.seconds)),
        );
    }
    if others > 0 {
        page.row("", format!("and {}", counted(others, "faster host")));
    }
}

fn store(page: &mut Page, result: &PhaseResult) {
    let Some(store) = &result.store else { return };
    let requests = counted(store.requests, "request");
    let retries = count(store.retries);
    page.row("store", format!("{requests}; {retries} retried, {} throttled", count(store.throttled)));
    for (label, text) in super::store::rows(store) {
        page.row(&label, text);
    }
    for (name, latency) in [("first byte", &store.first_byte), ("uploads", &store.upload_latency)] {
        latency.iter().for_each(|latency| page.row(name, percentiles(latency)));
    }
}

fn tier(page: &mut Page, result: &PhaseResult) {
    let Some((tier, ratio)) = result.tier.as_ref().and_then(|tier| Some((tier, tier.hit_ratio?))) else { return };
    let fill = format!("{} of {} in use", bytes(tier.used_bytes as f64), bytes(tier.capacity_bytes as f64));
    page.row("cache tier", format!("{} of the bytes hit; {fill}", page.strong(&percent(ratio))));
    page.row(
        "",
        format!(
            "its backing served {} in {}",
            bytes(tier.backing_bytes as f64),
            counted(tier.backing_requests, "request")
        ),
    );
    if let Some(written) = tier.written_bytes {
        page.row("", format!("{} were written to the cache", bytes(written as f64)));
    }
}

fn cpu_split(page: &mut Page, result: &PhaseResult) {
    let Some(split) = &result.cpu_split else { return };
    let parts = [("reading", split.read), ("decoding", split.decode), ("transforming", split.transform)];
    let total: f64 = parts.iter().map(|(_, time)| time).sum();
    let shown = parts
        .iter()
        .filter(|(_, time)| *time > 0.0)
        .map(|(name, time)| format!("{name} {} ({})", seconds(*time), percent(time / total)));
    page.row("", shown.collect::<Vec<_>>().join(" · "));
    if split.check > 0.05 * total {
        page.row("", format!("and {} for wlrun's own checks", seconds(split.check)));
    }
}

fn cores(page: &mut Page, result: &PhaseResult) {
    let Some(cores) = result.cores_per_accelerator else { return };
    let is_simulated = result.load.is_some();
    let kind = if is_simulated { "for `preprocess`" } else { "like these" };
    page.row("to feed", format!("one accelerator takes {} {kind}", page.strong(&human::cores(cores))));
    if is_simulated && result.hosts.iter().all(|host| host.usable_cores.is_none()) {
        page.row("", "each worker is assumed to have a core; `cluster.cores` sets a host's cores");
    }
}

fn utilisation(page: &mut Page, result: &PhaseResult) {
    let Some(au) = result.au else {
        if let (Some(_), Some(reason)) = (result.steps, &result.au_reason) {
            page.row("AU", format!("none: {reason}"));
        }
        return;
    };
    let verdict = |floor| format!(", {} the floor of {}", judged(page, result.au_met), percent(floor));
    let verdict = result.min_au.map_or(String::new(), verdict);
    // The verdict is printed beside the metric that decided it.
    let is_by_goodput = result.au_met == Some(false) && result.au >= result.min_au;
    let (of_au, of_goodput) = if is_by_goodput { ("", &*verdict) } else { (&*verdict, "") };
    page.row("AU", format!("{}{of_au}", page.strong(&percent(au))));
    let mean = |wait: fn(&RankResult) -> f64| result.ranks.iter().map(wait).sum::<f64>() / result.ranks.len() as f64;
    let data = mean(|rank| rank.data_wait_seconds);
    let barrier = mean(|rank| rank.barrier_wait_seconds);
    let link = mean(|rank| rank.delivery_wait_seconds);
    if data + barrier + link > 0.0 {
        let link = if link > 0.0 {
            format!(", {} for batches to reach its accelerator", seconds(link))
        } else {
            String::new()
        };
        let others = if barrier > 0.0 { format!(" and {} for other ranks", seconds(barrier)) } else { String::new() };
        page.row("", format!("the mean rank waited {} for data{link}{others}", seconds(data)));
    }
    if let Some(goodput) = result.goodput {
        let basis = format!("compute over all {}, with first steps and stalls", seconds(result.wall_seconds));
        page.row("goodput", format!("{}{of_goodput}; {basis}", page.strong(&percent(goodput))));
    }
}

fn latency_target(page: &mut Page, result: &PhaseResult) {
    if let Some((target, (p99, noun))) = result.max_p99.zip(result.judged_p99()) {
        let verdict = judged(page, result.p99_met);
        page.row("p99 target", format!("{} for {noun}, {verdict} the target of {}", seconds(p99), seconds(target)));
    }
}

/// The words of a verdict that come before its target.
fn judged(page: &Page, is_met: Option<bool>) -> String {
    match is_met {
        Some(true) => page.styled(Style::new().green().bold(), "meets"),
        Some(false) => page.styled(Style::new().red().bold(), "misses"),
        None => page.styled(Style::new().yellow().bold(), "inconclusive") + " against",
    }
}

fn checkpoint_times(page: &mut Page, result: &PhaseResult) {
    let Some(worst) = result.epochs.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)) else { return };
    let mean = page.strong(&seconds(result.seconds / result.epochs_run as f64));
    let among = if result.epochs_run > result.epochs.len() as u64 { " in the first 1,000" } else { "" };
    let worst = format!("{} at most{among}, by rank {}", seconds(worst.seconds), worst.slowest_rank);
    page.row("time", format!("{mean} a checkpoint until its slowest rank is done; {worst}"));
}

fn stall(page: &mut Page, result: &PhaseResult) {
    match (result.stall_seconds, &result.parent) {
        (Some(stall), Some(parent)) => page.row("stall", format!("{parent} lost {} to it", seconds(stall))),
        (Some(stall), None) => page.row("stall", format!("{} lost to nested phases", seconds(stall))),
        (None, _) => {}
    }
}

fn trouble(page: &mut Page, result: &PhaseResult) {
    match &result.errors {
        Some(errors) if errors.count > 0 => page.row("errors", page.styled(Style::new().red(), &errors.kinds())),
        Some(_) => page.row("errors", "none"),
        None => {}
    }
    if let Some(longest) = result.longest_stall_seconds {
        page.row(
            "outages",
            format!(
                "requests hung or failed for {} in all; the longest stall lasted {}",
                seconds(result.stalled_seconds),
                seconds(longest)
            ),
        );
    }
    for (index, sentence) in long_run::incidents(result).iter().enumerate() {
        page.row(if index == 0 { "incidents" } else { "" }, sentence);
    }
}

fn percentiles(latency: &Latency) -> String {
    let points = [
        ("p50", latency.p50),
        ("p90", latency.p90),
        ("p99", latency.p99),
        ("p99.9", latency.p999),
        ("max", latency.max),
    ];
    points.map(|(name, value)| format!("{name} {}", seconds(value))).join(" · ")
}

fn epoch_rates(page: &mut Page, result: &PhaseResult) {
    let timed = result.epochs.iter().filter(|epoch| epoch.seconds > 0.0);
    let rates = timed.clone().map(|epoch| epoch.bytes as f64 / epoch.seconds);
    match result.epochs.len() {
        _ if result.bytes == 0 => {}
        0..=1 => {}
        2..=MAX_SHOWN_EPOCHS => {
            for (epoch, rate) in timed.zip(rates) {
                let au = epoch.au.map_or(String::new(), |au| format!(", AU {}", percent(au)));
                let hits = epoch.hit_ratio.map_or(String::new(), |ratio| format!(", {} hit", percent(ratio)));
                page.row(
                    &epoch.checkpoint.map_or(format!("epoch {}", epoch.epoch), |number| format!("number {number}")),
                    format!("{} in {}{au}{hits}", bandwidth(rate), seconds(epoch.seconds)),
                );
            }
        }
        _ => page.row(
            "epochs",
            format!(
                "from {} to {}",
                bandwidth(rates.clone().fold(f64::MAX, f64::min)),
                bandwidth(rates.fold(0.0, f64::max))
            ),
        ),
    }
}
