//! A phase's part of the text of `wlrun plan`.

use super::page::Page;
use super::phrases::{about, extras, shortened, size_percentiles, spread, title};
use crate::base::human::{self, bandwidth, bytes, count, counted, large};
use crate::base::random::Distribution;
use crate::lang::expr::{Split, Stage, Value};
use crate::lang::spec::{
    BoundPhase, BoundWorkload, Cache, Cadence, Io, Node, Rate, ReadAheadSource, Readers, Steps, Verb,
};
use crate::plan::{PhasePlan, StagePlan};

/// The fastest flash takes about this long to answer, in seconds.
const FASTEST_STORAGE: f64 = 20e-6;
/// A stage's text is cut to this many characters, because a `select` may name hundreds of columns.
const MAX_STAGE_CHARS: usize = 56;
/// The fields of steps that are shown even if they are not set.
const STEP_SETTINGS: &[&str] = &["prefetch", "order", "barrier"];

pub fn describe(page: &mut Page, workload: &BoundWorkload, spec: &BoundPhase, plan: &PhasePlan) {
    PhaseText { page, spec, plan, node: workload.phase_node(&spec.name), workload }.write();
}

/// Writes the steps of a `mix` or an `each`, if it has any. `first` is its first member.
pub fn describe_group_steps(page: &mut Page, workload: &BoundWorkload, first: &BoundPhase, plan: &PhasePlan) {
    if let (Some(steps), Some(per_epoch)) = (&first.steps, plan.steps_per_epoch) {
        PhaseText { page, spec: first, plan, node: workload.phase_node(&plan.name), workload }.steps(steps, per_epoch);
    }
}

/// Writes the settings and the demand of the steps of a `mix` or an `each`, if it has any.
pub fn describe_group_demand(page: &mut Page, workload: &BoundWorkload, first: &BoundPhase, plan: &PhasePlan) {
    if first.steps.is_some() {
        let mut text = PhaseText { page, spec: first, plan, node: workload.phase_node(&plan.name), workload };
        let optional =
            ["deliver", "preprocess", "warmup"].into_iter().filter(|name| !text.node.setting(name).is_default);
        text.show_settings(&STEP_SETTINGS.iter().copied().chain(optional).collect::<Vec<_>>());
        text.demand();
    }
}

/// Writes a heading such as `phase train of rm1 · read · 2 epochs · at most 5 s`.
pub fn heading(page: &mut Page, spec: &BoundPhase, plan: &PhasePlan) {
    let noun = spec.epoch_noun();
    let epochs = plan.epochs.map_or(format!("unlimited {noun}s"), |epochs| counted(epochs, noun));
    let cap = spec.duration.map(|duration| format!("at most {}", human::seconds(duration.seconds())));
    let verb = plan.model.as_ref().map_or(plan.verb.to_string(), |model| format!("{} {model}", plan.verb));
    let facts: Vec<String> = match (&spec.group, &plan.parent) {
        (Some(_), Some(group)) => vec![verb, format!("in {group}")],
        _ => [verb, epochs].into_iter().chain(cap).collect(),
    };
    page.heading(&title(&plan.name, plan.job.as_deref()), &facts);
}

/// Writes the lower bound on the time of a phase or a workload, unless only the storage decides that time.
pub fn min_time(page: &mut Page, seconds: Option<f64>) {
    if let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0) {
        page.row("time", format!("at least {}", human::seconds(seconds)));
    }
}

/// Returns a phrase such as `21 samples per rank` for the dataset, and then one for the output of each stage.
pub fn stage_counts(spec: &BoundPhase, plan: &PhasePlan) -> Vec<String> {
    let mut noun = match spec.verb {
        Verb::List => "folder",
        _ if spec.takes_trees() => "tree",
        _ => "file",
    };
    let phrase = |(position, stage): (usize, &StagePlan)| {
        noun = match position.checked_sub(1).map(|index| &spec.stages[index].0) {
            Some(Stage::Split(Split::Samples)) => "sample",
            Some(Stage::Split(Split::Chunks)) => "chunk",
            Some(Stage::Split(Split::Blocks(_))) => "block",
            Some(Stage::Pack(_)) => "window",
            Some(Stage::Group(_)) => "group",
            _ => noun,
        };
        let fewest = if stage.fewest_units < stage.most_units {
            format!("{} to ", count(stage.fewest_units))
        } else {
            String::new()
        };
        format!("{fewest}{}{}", counted(stage.most_units, noun), if stage.per_rank { " per rank" } else { "" })
    };
    plan.stages.iter().enumerate().map(phrase).collect()
}

struct PhaseText<'a> {
    page: &'a mut Page,
    spec: &'a BoundPhase,
    plan: &'a PhasePlan,
    node: &'a Node,
    workload: &'a BoundWorkload,
}

impl PhaseText<'_> {
    fn write(mut self) {
        let spec = self.spec;
        let plan = self.plan;
        heading(self.page, spec, plan);
        self.nesting();
        self.stream();
        match (&spec.steps, plan.steps_per_epoch) {
            _ if spec.readers == Some(Readers::All) => {
                self.page.row("readers", "every replica reads the state that it needs")
            }
            _ if spec.readers.is_some() => self.page.row("readers", "each rank reads only what it wrote"),
            _ if spec.model().is_some() => {}
            _ if let Some(operations) = plan.operations_per_turn => {
                self.page.row("objects", format!("up to {} a turn on average", human::figure(operations)));
            }
            _ if let Some(entries) = plan.entries_per_epoch => {
                let folders = counted(plan.opens_per_epoch, "folder");
                self.page.row("entries", format!("at least {} an epoch, in {folders}", count(entries)));
            }
            _ if spec.group.is_some() => {
                self.page.row("samples", format!("{} an epoch", count(plan.samples_per_epoch)))
            }
            (Some(steps), Some(per_epoch)) => self.steps(steps, per_epoch),
            _ => self.page.row(
                "samples",
                format!("{} an epoch, in no steps: the phase runs free", count(plan.samples_per_epoch)),
            ),
        }
        if spec.moves_no_bytes {
            let requests = format!("{}{}", about(plan.requests_are_exact), count(plan.requests_per_epoch));
            self.page.row("requests", format!("{requests} an epoch, which move no bytes"));
        } else {
            self.transfers();
        }
        self.concurrency();
        if !spec.moves_no_bytes {
            self.page.row("memory", format!("{} of buffers", bytes(plan.memory_bytes as f64)));
        }
        if let Some(total) = plan.shuffle_buffer_bytes {
            let per_rank = bytes(total as f64 / self.workload.ranks as f64);
            let buffers = counted(spec.batch_makers(), "shuffle buffer");
            self.page.row("", format!("a real loader would also hold {per_rank} per rank, in {buffers}"));
        }
        self.settings();
        if spec.group.is_none() {
            min_time(self.page, plan.min_seconds);
        }
        self.demand();
        super::service::planned(self.page, spec, plan);
    }

    fn nesting(&mut self) {
        let (Some(nesting), Some(parent)) = (&self.spec.nesting, &self.plan.parent) else { return };
        let unit = if nesting.counts_steps { "step" } else { "epoch" };
        let Cadence { first, every } = nesting.cadence;
        let start = if first == every { String::new() } else { format!(", first after {}", counted(first, unit)) };
        let manner = if nesting.is_background { "goes on meanwhile" } else { "waits for it" };
        self.page.row("runs", format!("every {} of {parent}{start}; {parent} {manner}", counted(every, unit)));
        if !nesting.staging.is_zero() {
            let time = human::seconds(nesting.staging.seconds());
            self.page
                .row("staging", format!("{parent} first stalls for {time}, while the state is copied to the hosts"));
        }
        if self.plan.epochs == Some(0) {
            self.page.warning(&format!("It never runs, since {parent} ends before {unit} {}.", count(first)));
        }
    }

    /// `an epoch`, or `a checkpoint`.
    fn each(&self) -> &'static str {
        if self.spec.model().is_some() { "a checkpoint" } else { "an epoch" }
    }

    fn stream(&mut self) {
        let label = |position: usize, stage: &str| {
            if position == 0 { stage.into() } else { format!("| {}", shortened(stage, MAX_STAGE_CHARS)) }
        };
        let width = self
            .plan
            .stages
            .iter()
            .enumerate()
            .map(|(position, stage)| label(position, &stage.stage).chars().count())
            .max();
        let width = width.unwrap_or(0);
        for (position, (stage, units)) in self.plan.stages.iter().zip(stage_counts(self.spec, self.plan)).enumerate() {
            let line = format!("{:width$}   {units}", label(position, &stage.stage));
            self.page.row(if position == 0 { "stream" } else { "" }, line);
        }
        if self.workload.ranks > 1
            && self.spec.dataset().is_some()
            && self.spec.service.is_none()
            && !self.plan.stages.iter().any(|stage| stage.per_rank)
        {
            self.page.row(
                "",
                format!("without `shard`, each of the {} ranks takes the whole list", count(self.workload.ranks)),
            );
        }
        if let Some(selected) = &self.plan.selected {
            let share = human::percent(selected.columns as f64 / selected.of_columns as f64);
            let columns = format!("{} of {} ({share})", count(selected.columns), count(selected.of_columns));
            self.page.row("columns", format!("{columns}, with {} of the bytes", human::percent(selected.byte_share)));
        }
        for (index, chain) in self.spec.transforms.iter().flat_map(|transforms| &transforms.chains).enumerate() {
            self.page.row(if index == 0 { "transform" } else { "" }, chain.to_string());
        }
        if let (Some(_), Some(target)) = (self.spec.source, self.spec.dataset()) {
            self.page.row("to", self.workload.datasets[target].name());
        }
        if let Some(copy) = &self.plan.staged_by {
            self.page.row("staging", format!("proved: each rank reads only files that {copy} puts on its host"));
        }
        if !self.node.setting("shift").is_default {
            self.page.row(
                "shift",
                match self.spec.shift {
                    0 => "comes full circle on these ranks and `cluster.hosts`, so each rank reads its own list".into(),
                    shift => format!("each rank reads the list of the rank {} further on", count(shift)),
                },
            );
        }
    }

    fn steps(&mut self, steps: &Steps, per_epoch: u64) {
        let compute = match steps.compute {
            Distribution::Fixed(0) => "no".into(),
            time => spread(&time, |nanoseconds| human::seconds(nanoseconds / 1e9)) + " of",
        };
        self.page.row(
            "steps",
            format!(
                "{} an epoch, each with {} per rank and {compute} compute",
                count(per_epoch),
                counted(steps.batch, "sample")
            ),
        );
        if let Some(best_au) = steps.best_au() {
            let time = human::seconds(steps.handover.seconds());
            self.page
                .row("handover", format!("{time} before each step, which allows an AU of {}", human::percent(best_au)));
        }
        if let Some(time) = self.plan.all_reduce_seconds {
            self.page.row("all-reduce", format!("{} after each step, which counts as busy time", human::seconds(time)));
        }
        if let Some((time, link)) = self.plan.delivery_seconds.zip(steps.link) {
            self.page.row(
                "delivery",
                format!("{} for each batch at {}, during the step before", human::seconds(time), bandwidth(link)),
            );
            if let Some(step) = steps.mean_time().filter(|step| time * 1e9 > *step) {
                self.page.warning(&format!("The link alone allows an AU of {}.", human::percent(step / 1e9 / time)));
            }
        }
        let used = self.plan.samples_per_epoch;
        let dropped = self.plan.dropped_per_epoch;
        let dropped = match dropped {
            0 => "none dropped".into(),
            _ => format!("{} dropped ({})", count(dropped), human::percent(dropped as f64 / (used + dropped) as f64)),
        };
        self.page.row("samples", format!("{} an epoch, {dropped}", count(used)));
    }

    fn transfers(&mut self) {
        let spec = self.spec;
        let plan = self.plan;
        let is_exact = !plan.is_rough;
        let each = self.each();
        let beyond = extras(&[
            (plan.framing_bytes_per_epoch, "framing", is_exact),
            (plan.over_read_bytes_per_epoch, "over-read", false),
        ]);
        let expected = if plan.bytes_are_exact { "" } else { " expected" };
        self.page.row("bytes", format!("{}{expected} {each}{beyond}", bytes(plan.bytes_per_epoch as f64)));
        let is_existing = spec.dataset().is_some_and(|index| self.workload.datasets[index].generated().is_none());
        if is_existing
            && plan.is_rough
            && plan.over_read_bytes_per_epoch > 0
            && spec.has_stage(|stage| *stage == Stage::Split(Split::Samples))
        {
            self.page.row("", "that is for whole chunks; with a page index, requests are smaller and may be more");
        }
        let sizes = match (human::size(plan.smallest_request_bytes), human::size(plan.largest_request_bytes)) {
            (smallest, largest) if smallest == largest => largest,
            (smallest, largest) => format!("{smallest} to {largest}"),
        };
        let padding =
            if spec.io == Io::Direct && !plan.smallest_request_bytes.is_multiple_of(4096) && spec.verb == Verb::Read {
                " before padding"
            } else {
                ""
            };
        let requests = format!(
            "{}{} {each}, of {}{sizes}{padding}",
            about(plan.requests_are_exact),
            count(plan.requests_per_epoch),
            about(is_exact)
        );
        self.page.row("requests", requests);
        if (plan.selected.is_some() || spec.coalesce_gap.is_some())
            && let Some(sizes) = &plan.request_sizes
        {
            self.page.row("", size_percentiles([sizes.p10, sizes.p50, sizes.p90]));
        }
        self.fetches();
        let footers = match plan.index_bytes_per_epoch {
            0 => String::new(),
            total if spec.open.keeps_files() => format!(", with headers and indexes of about {}", bytes(total as f64)),
            total => format!(", each followed by a read of an index: about {} more", bytes(total as f64)),
        };
        let when = if plan.keeps_files_across_epochs { "in the first epoch".into() } else { each.to_string() };
        self.page
            .row("opens", format!("{}{} {when}{footers}", about(plan.opens_are_exact), count(plan.opens_per_epoch)));
    }

    fn fetches(&mut self) {
        let Some(fetches) = &self.plan.fetches else { return };
        let fetched = bytes(fetches.bytes_per_epoch as f64);
        self.page
            .row("fetched", format!("about {fetched} an epoch, in {}", counted(fetches.requests_per_epoch, "request")));
        let source = match fetches.read_ahead_source {
            ReadAheadSource::Declared => "the storage's `read_ahead`",
            ReadAheadSource::Device => "the device's `read_ahead_kb`",
            ReadAheadSource::Default => "the default `read_ahead`",
        };
        self.page.row("", format!("a page fault fetches up to {}, {source}", human::size(fetches.read_ahead_bytes)));
    }

    fn concurrency(&mut self) {
        let spec = self.spec;
        let plan = self.plan;
        let ((ranks, outer), inner) = match &spec.service {
            Some(service) => ((service.workers, "service worker"), "thread"),
            None => ((self.workload.ranks, "rank"), if spec.reads_inline { "inline reader" } else { "worker" }),
        };
        let in_flight = ranks * spec.workers * spec.depth;
        let factors = format!("{} × {} × depth {}", counted(ranks, outer), counted(spec.workers, inner), spec.depth);
        self.page.row("in flight", format!("up to {}: {factors}", count(in_flight)));
        if plan.requests_in_flight < in_flight {
            let limit = if spec.steps.is_some() && spec.service.is_none() {
                "the units and `prefetch` leave"
            } else {
                "the units leave"
            };
            self.page.row("", format!("but {limit} room for only {}", count(plan.requests_in_flight)));
        }
    }

    /// The fields that apply and that no other row shows.
    fn settings(&mut self) {
        let of_verb: &[&str] = match self.spec.verb {
            Verb::Read if self.spec.model().is_some() => &["io", "cache", "decode"],
            Verb::Write if self.spec.model().is_some() => &["io", "fsync"],
            Verb::Read if self.spec.moves_no_bytes => &["io"],
            Verb::Write if self.spec.moves_no_bytes => &["io", "fsync"],
            Verb::Read => &["io", "cache", "open", "decode"],
            Verb::Write if self.spec.syncs.field().is_some() && !self.spec.fsync => &["io", "cache", "open"],
            Verb::Write => &["io", "cache", "open", "fsync"],
            Verb::Stat | Verb::Delete | Verb::Mkdir | Verb::Rename | Verb::List => &[],
        };
        let of_steps: &[&str] = if self.plan.steps_per_epoch.is_some() { STEP_SETTINGS } else { &[] };
        let optional = ["deliver", "preprocess", "preprocess_sleeps", "think", "pause", "warmup", "rate"]
            .into_iter()
            .chain(["first_request", "footer_request", "persistent_workers"])
            .chain(["sync_every", "open_sync", "datasync", "stream_seed", "reshuffle", "arrivals", "replicas"])
            .chain(["continues", "users", "max_size", "memory", "concurrency", "capacity"])
            .filter(|name| !self.node.setting(name).is_default);
        self.show_settings(&of_verb.iter().chain(of_steps).copied().chain(optional).collect::<Vec<_>>());
    }

    fn show_settings(&mut self, names: &[&str]) {
        let shown: Vec<String> = names
            .iter()
            .map(|name| format!("{name}={}", self.node.setting(name).value.as_ref().unwrap_or(&Value::None)))
            .collect();
        if !shown.is_empty() {
            self.page.row("settings", shown.join(", "));
        }
    }

    /// `wanted` is the AU that the phase should reach.
    fn cores(&mut self, wanted: f64) {
        let Some(cores) = self.plan.cores_per_accelerator else { return };
        let ranks = self.workload.ranks.div_ceil(self.workload.host_count);
        let per_host = cores * ranks as f64;
        let mut text = format!("`preprocess` takes {} for each accelerator", self.page.strong(&human::cores(cores)));
        if ranks > 1 {
            text += &format!(", and {} on a host with {}", human::cores(per_host), counted(ranks, "rank"));
        }
        self.page.row("CPU", text);
        let members = &self.workload.tree_of(self.spec).members[..];
        let phases = if self.spec.group.is_some() { members } else { std::slice::from_ref(self.spec) };
        if phases.iter().all(|phase| phase.preprocess_sleeps || phase.preprocess.is_none()) {
            return self.page.row("", "but the workers sleep instead, so the run does not need those cores");
        }
        if let Some(usable) = self.workload.host_cores.filter(|usable| (*usable as f64) < per_host * wanted) {
            let allowed = human::percent(usable as f64 / per_host);
            self.page.warning(&format!("A host with {} allows an AU of {allowed}.", counted(usable, "core")));
        }
    }

    fn demand(&mut self) {
        let spec = self.spec;
        let plan = self.plan;
        let (Some(steps), Some(bytes), Some(requests), Some(opens)) = (
            &spec.steps,
            plan.storage_bytes_per_second(),
            plan.storage_requests_per_second(),
            plan.demand_opens_per_second,
        ) else {
            return;
        };
        let figures =
            [bandwidth(bytes), format!("{} requests/s", large(requests)), format!("{} opens/s", large(opens))];
        self.page.row("demand", format!("{} for full accelerator use", self.page.strong(&figures.join(" · "))));
        let asked_bytes = plan.demand_bytes_per_second.unwrap_or(bytes);
        let asked_requests = plan.demand_requests_per_second.unwrap_or(requests);
        if plan.fetches.is_some() {
            self.page.row("", format!("in page faults, for {} of samples", bandwidth(asked_bytes)));
        }
        let floor = steps.min_au.filter(|floor| *floor > 0.0);
        // A rank that reads inline also reads nothing during its steps.
        let asleep = plan.demand_worker_sleep.unwrap_or(0.0) + f64::from(spec.reads_inline);
        // Little's law: the time that each request may take at some AU, its share of the opens included.
        let allowance = |au: f64| plan.requests_in_flight as f64 * (1.0 - asleep * au) / (requests * au);
        if allowance(1.0) > 0.0 {
            let with_open = match (opens >= requests / 2.0, plan.index_bytes_per_epoch) {
                (true, 0) => ", its open included",
                (true, _) => ", its open and index read included",
                _ => "",
            };
            self.page.row("", format!("which leaves {} for each request{with_open}", human::seconds(allowance(1.0))));
        }
        let wanted = floor.unwrap_or(1.0);
        if floor.is_some() && allowance(wanted) > 0.0 {
            let bytes = bandwidth(bytes * wanted);
            let time = human::seconds(allowance(wanted));
            self.page.row(
                "AU floor",
                format!("{}: at least {bytes}, and at most {time} for each request", human::percent(wanted)),
            );
        }
        self.cores(wanted);
        if spec.reads_inline && floor.is_none() {
            return;
        }
        // A group's `rate` counts turns, and a turn has several requests.
        let requests_per_turn = plan.turns_per_epoch.map_or(1.0, |turns| plan.requests_per_epoch as f64 / turns as f64);
        let rate = spec.rate.or(spec.group.as_ref().and_then(|(group, _)| group.rate));
        let allowed_by_rate = rate.map_or(f64::MAX, |rate| match rate {
            Rate::Bytes(limit) => limit / asked_bytes,
            Rate::Requests(limit) => limit * requests_per_turn / asked_requests,
        });
        let reason = if plan.steps_per_epoch == Some(1) {
            return self.page.warning("AU leaves out an epoch's first step, so with one step it cannot be measured.");
        } else if allowance(wanted) <= 0.0 && spec.reads_inline {
            format!("without workers, even instant reads allow only {}. Add workers.", human::percent(1.0 / asleep))
        } else if allowance(wanted) <= 0.0 {
            let remedy = match plan.workers_for_preprocess().filter(|needed| *needed > spec.workers) {
                Some(needed) => format!("Whatever the cores, a rank needs at least {}.", counted(needed, "worker")),
                None => "Add workers.".into(),
            };
            format!(
                "the workers' `preprocess` and `think` time alone allows about {}. {remedy}",
                human::percent(1.0 / asleep)
            )
        } else if allowed_by_rate < wanted {
            format!("`rate` allows about {}.", human::percent(allowed_by_rate))
        } else if allowance(wanted) < FASTEST_STORAGE && (spec.cache != Cache::Keep || spec.io == Io::Direct) {
            format!(
                "even the fastest flash takes about {} to answer. It would take larger requests, or more workers.",
                human::seconds(FASTEST_STORAGE)
            )
        } else {
            return;
        };
        let outcome = if floor.is_some() { "Expect to miss the AU floor" } else { "Expect the accelerators to wait" };
        self.page.warning(&format!("{outcome}: {reason}"));
    }
}
