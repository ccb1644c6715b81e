//! Finds the largest number of ranks that meets the AU floor. Short runs narrow the range, and a full run confirms the
//! answer.

use super::lengthen::Lengthening;
use super::options::RunOptions;
use super::saving::folder::ResultFolder;
use super::series::{Event, Listener, Saved};
use crate::analysis::floor::STEPS_PER_PREFETCH;
use crate::base::diagnostic::{Code, Diagnostic, Fix, Severity};
use crate::base::human::{self, counted};
use crate::compiler::{Error, Workload};
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::spec::BoundPhase;
use crate::plan::Plan;
use crate::report;
use crate::result::{
    Cause, Doubt, Finding, MAX_SCHEMA, Obstacle, PhaseResult, Progress, RunResult, Search, Status, Trial,
};

const MIN_TRIAL: f64 = 3.0;
const MAX_TRIAL: f64 = 120.0;
/// A full trial has this many times more steps than are prefetched. Its first step then costs 2% of the goodput or
/// less, and in a simulation, where steps cost nothing, 0.4% or less.
const FULL_STEPS_PER_PREFETCH: u64 = 32;
const SIMULATED_STEPS_PER_PREFETCH: u64 = 128;

/// The limits of a search for the most ranks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaxOptions {
    /// The most ranks to try.
    pub up_to: u64,
    /// Whether a generated dataset gets the files that each count of ranks needs, even on real storage.
    pub grows: bool,
}

impl Default for MaxOptions {
    fn default() -> Self {
        Self { up_to: 1 << 20, grows: false }
    }
}

impl Workload {
    /// Finds the most ranks that hold the AU floor, and saves the run that confirms them.
    pub fn max(&self, limits: &MaxOptions, options: &RunOptions, listener: Listener) -> Result<Saved<Search>, Error> {
        let folder = ResultFolder::reserve(options.out.as_deref(), &format!("{}-max", self.spec.name))?;
        let MaxOptions { up_to, grows } = *limits;
        let unlimited = &RunOptions { phases: Vec::new(), ..options.clone() };
        let mut search =
            MaxSearch { workload: self, options: unlimited, phases: &options.phases, up_to, grows, listener }
                .search()?;
        let save = |result| folder.save(result, |run| report::html::search(&search, run), false, Some(&search));
        let saved = search.result.as_ref().map_or(Ok(Vec::new()), save);
        let paths = saved.map_err(|error| search.errors.push(Finding::new(error))).unwrap_or_default();
        Ok(Saved { value: search, paths })
    }
}

struct MaxSearch<'a> {
    workload: &'a Workload,
    options: &'a RunOptions,
    /// The phases that the full run is limited to.
    phases: &'a [String],
    up_to: u64,
    grows: bool,
    listener: Listener<'a>,
}

/// How long the epochs of a trial are made.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Ample,
    /// The epochs are only as long as a confirming run must have them.
    Sufficient,
}

/// The reason why a number of ranks was rejected.
type Refusal = (Obstacle, String);

enum End {
    Refused(Refusal),
    Failed(Box<RunResult>),
    Mistake(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Mistake(error)
    }
}

fn has_floor(phase: &BoundPhase) -> bool {
    phase.steps.as_ref().is_some_and(|steps| steps.min_au.is_some())
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    (1..=b).map(|times| a * times).find(|multiple| multiple.is_multiple_of(b)).unwrap_or(a)
}

impl MaxSearch<'_> {
    /// A `mix` or an `each` appears as its members.
    fn phases_with_floor(&self) -> impl Iterator<Item = &BoundPhase> {
        self.workload
            .spec
            .phases()
            .filter(|phase| has_floor(phase) && (self.phases.is_empty() || self.phases.contains(phase.outer_name())))
    }

    fn search(mut self) -> Result<Search, Error> {
        let spec = &self.workload.spec;
        if !spec.jobs.is_empty() || self.phases_with_floor().next().is_none() {
            let stepped =
                spec.phases().find(|phase| phase.steps.is_some()).map(|phase| spec.path_of_field(phase, "min_au"));
            let help = match stepped {
                _ if !spec.jobs.is_empty() => {
                    "choose one job with `--workload`, or vary the jobs' ranks with `wlrun sweep`".into()
                }
                Some(path) => format!("add `--set {path}=90%`"),
                None => "give a phase `batch`, `compute` and `min_au`".into(),
            };
            let error =
                Diagnostic::new(Code::MissingField, format!("`{}` has no phase with an AU floor to hold", spec.name));
            return Err(Error::one(error.at(&spec.settings.span, "this workload").help(help)));
        }
        let mut search = Search {
            schema: MAX_SCHEMA.into(),
            status: Status::Complete,
            workload: spec.name.clone(),
            simulated: self.options.simulation.is_some(),
            ranks: None,
            stopped_by: None,
            reason: None,
            trials: Vec::new(),
            errors: Vec::new(),
            warnings: crate::run::warnings::caveats(spec),
            result: None,
        };
        match self.narrow_down(&mut search) {
            Ok(()) | Err(End::Refused(_)) => {}
            Err(End::Failed(run)) => (search.status, search.errors, search.result) = (run.status, run.errors, None),
            Err(End::Mistake(error)) => return Err(error),
        }
        Ok(search)
    }

    /// Searches in multiples of `stride` ranks, because rule books want equal ranks on each host, and a model needs
    /// whole replicas.
    fn narrow_down(&mut self, search: &mut Search) -> Result<(), End> {
        let spec = &self.workload.spec;
        let of_hosts = if spec.rules.is_some() { spec.host_count } else { 1 };
        let stride = spec.models.iter().map(|model| model.checkpoint.replica()).fold(of_hosts, least_common_multiple);
        let fewest = spec.host_count.div_ceil(stride);
        let bound = (Obstacle::Bound, format!("The search went no higher than {}.", counted(self.up_to, "rank")));
        // The count `held` meets the floor, unless it is below `fewest`. The count `beyond` does not, for the reason in
        // `refusal`.
        let mut held = fewest - 1;
        let mut beyond = self.up_to / stride + 1;
        let mut refusal = bound;
        if beyond <= fewest {
            let message = format!("`--up-to` must be at least {} for this workload", fewest * stride);
            return Err(End::Mistake(Error::one(Diagnostic::new(Code::Usage, message))));
        }
        let mut guess = (spec.ranks / stride).max(fewest);
        let mut is_full = search.simulated;
        let mut guesses = 0;
        // The lowest count that was refused for another reason than a short run's miss.
        let mut certain = (beyond, refusal.clone());
        loop {
            if beyond == fewest && certain.0 > fewest && !is_full {
                // A short run may miss by chance, so the answer "none" needs a full run too.
                (beyond, refusal) = certain.clone();
                (guess, is_full, guesses) = (fewest, true, 0);
            }
            let is_settled = beyond <= held + 1;
            if is_settled && (held < fewest || is_full) {
                search.ranks = Some(if held < fewest { 0 } else { held * stride });
                (search.stopped_by, search.reason) = (Some(refusal.0), Some(refusal.1));
                return Ok(());
            }
            if is_settled {
                // Only a full run counts, so the search starts again from the largest count that passed a short run.
                (guess, held, is_full, guesses) = (held, fewest - 1, true, 0);
            }
            let count = guess.clamp(held + 1, beyond - 1);
            let estimate = match self.trial(count * stride, is_full) {
                Ok((trial, run)) => {
                    (self.listener)(Event::Note(report::trial(&trial)))?;
                    search.trials.push(trial.clone());
                    if trial.holds() {
                        (held, search.result) = (count, is_full.then_some(run));
                    } else {
                        (beyond, refusal) = (count, explain(&trial, &run));
                    }
                    // Where storage is the limit, AU falls as the ranks rise.
                    let share = self.share_fed(&trial);
                    Some(if share < 0.98 {
                        (count as f64 * share / trial.min_au) as u64
                    } else {
                        count.saturating_mul(2)
                    })
                }
                Err(End::Refused(reason)) => {
                    (beyond, refusal) = (count, reason);
                    None
                }
                Err(end) => return Err(end),
            };
            guesses += u32::from(refusal.0 != Obstacle::Bound);
            guess = match estimate {
                // Checking a count costs no run, so the largest count that has enough data is tried next.
                // Only a run plans existing data, so there the search bisects.
                None if self.reads_existing_data() => held.midpoint(beyond),
                None => self.most_admitted(held, beyond, stride, &mut refusal).inspect(|most| beyond = most + 1)?,
                Some(estimate) if guesses <= 3 && (refusal.0 == Obstacle::Bound || estimate <= beyond) => estimate,
                Some(_) => held.midpoint(beyond),
            };
            if estimate.is_none() {
                certain = (beyond, refusal.clone());
            }
        }
    }

    fn most_admitted(
        &self,
        mut admitted: u64,
        mut refused: u64,
        stride: u64,
        refusal: &mut Refusal,
    ) -> Result<u64, End> {
        while refused > admitted + 1 {
            let middle = admitted.midpoint(refused);
            match self.admit(middle * stride, Length::Ample) {
                Ok(_) => admitted = middle,
                Err(End::Refused(reason)) => (refused, *refusal) = (middle, reason),
                Err(end) => return Err(end),
            }
        }
        Ok(admitted)
    }

    fn reads_existing_data(&self) -> bool {
        let datasets = &self.workload.spec.datasets;
        self.phases_with_floor().filter_map(|phase| phase.dataset()).any(|index| datasets[index].generated().is_none())
    }

    /// Simulated data is free. Only a cache tier's hit ratio would change with the size of the data.
    fn may_add_files(&self) -> bool {
        self.grows || (self.options.simulation.is_some() && self.phases_with_floor().all(|phase| phase.tier.is_none()))
    }

    /// The lowest of the metrics that must reach the floor. A rule book does not count goodput, and a short run's
    /// goodput is lower than the full run's will be.
    fn share_fed(&self, trial: &Trial) -> f64 {
        let goodput = if trial.full && self.workload.spec.rules.is_none() { trial.goodput } else { None };
        trial.supply.into_iter().chain(goodput).fold(trial.au, f64::min)
    }

    /// Returns the workload with `ranks` ranks, and the other settings that were changed for it. Fails if it has too
    /// little data.
    fn admit(&self, ranks: u64, length: Length) -> Result<(Workload, Vec<String>), End> {
        let mut sets = vec![format!("ranks={ranks}")];
        let ranks_text = counted(ranks, "rank");
        let mut workload = self.workload.with(&sets)?;
        let lack = |reason: String| End::Refused((Obstacle::Data, reason));
        for finding in workload.lint().findings.iter().filter(|finding| finding.has_severity(Severity::Error)) {
            let Some(Fix::Set { path, value }) = finding.diagnostic.fix.as_deref() else { continue };
            if path.ends_with(".files") && !self.may_add_files() {
                return Err(lack(format!(
                    "For {ranks_text} the rules want `{path} = {value}`. Generate more, or add `--grow`."
                )));
            }
            if path.ends_with(".files") {
                sets.push(format!("{path}={value}"));
            }
        }
        if sets.len() > 1 {
            workload = self.workload.with(&sets)?;
        }
        let is_judged = |phase: &&BoundPhase| self.phases_with_floor().any(|other| other.name == phase.name);
        let lengthening = Lengthening {
            workload: &workload,
            phases: workload.spec.phases().filter(is_judged).collect(),
            steps_per_prefetch: match length {
                Length::Sufficient => STEPS_PER_PREFETCH,
                Length::Ample if self.options.simulation.is_some() => SIMULATED_STEPS_PER_PREFETCH,
                Length::Ample => FULL_STEPS_PER_PREFETCH,
            },
            may_add_files: self.may_add_files() && (length == Length::Ample || workload.spec.rules.is_none()),
            is_simulated: self.options.simulation.is_some(),
        };
        let longer = lengthening.sets();
        if !longer.is_empty() {
            workload = workload.with(&longer)?;
            let path = |set: &str| set.split('=').next().map(String::from);
            sets.retain(|set| longer.iter().all(|later| path(later) != path(set)));
            sets.extend(longer);
        }
        match Plan::sketch(&workload.spec) {
            Ok(plan) => self.check_steps(&plan).map(|()| (workload, sets.split_off(1))),
            Err(errors) => Err(refuse(Error::all(errors), ranks)),
        }
    }

    /// Rejects an epoch so short that its prefetch or a burst of the storage could decide the result. A rule book says
    /// how long a run is, so there an epoch need only outlast its prefetch.
    fn check_steps(&self, plan: &Plan) -> Result<(), End> {
        let spec = &self.workload.spec;
        let short = self.phases_with_floor().find_map(|phase| {
            let steps = plan.phase(phase.outer_name())?.steps_per_epoch?;
            let window = phase.batches_ahead().saturating_add(1);
            let needed =
                if spec.rules.is_some() { window.saturating_add(1) } else { window.saturating_mul(STEPS_PER_PREFETCH) };
            let has = format!("an epoch of `{}` has {}", phase.outer_name(), counted(steps, "step"));
            let buffer = if phase.shuffle_buffer().is_some() { " and its shuffle buffers" } else { "" };
            let needs = format!("it needs {} to outlast its prefetch{buffer}", human::count(needed));
            let ranks = counted(plan.ranks, "rank");
            let remedy = if self.reads_existing_data() || self.may_add_files() {
                format!("Give it more data, or lower `{}`", spec.path_of_field(phase, "batch"))
            } else {
                "Add files, or `--grow`".into()
            };
            (steps < needed).then(|| format!("With {ranks} {has}, and {needs}. {remedy}."))
        });
        short.map_or(Ok(()), |reason| Err(End::Refused((Obstacle::Data, reason))))
    }

    fn trial(&mut self, ranks: u64, is_full: bool) -> Result<(Trial, RunResult), End> {
        match self.trial_with(ranks, is_full, Length::Ample) {
            // Longer epochs may need more data than a run generates by itself.
            Err(End::Refused((Obstacle::Data, _))) if self.grows && !self.reads_existing_data() => {
                self.trial_with(ranks, is_full, Length::Sufficient)
            }
            outcome => outcome,
        }
    }

    fn trial_with(&mut self, ranks: u64, is_full: bool, length: Length) -> Result<(Trial, RunResult), End> {
        let (mut workload, sets) = self.admit(ranks, length)?;
        let mut options = self.options.clone();
        if is_full {
            options = self.phases.iter().fold(options, RunOptions::phase);
        } else {
            // What the phases read may have to be written first.
            let spec = &workload.spec;
            let writers = self.phases_with_floor().filter_map(|phase| spec.first_writer(phase.dataset()?));
            options =
                writers.chain(self.phases_with_floor()).fold(options, |options, phase| options.phase(&phase.name));
            let caps = self.phases_with_floor().filter_map(|phase| {
                let steps = phase.steps.as_ref()?;
                let wanted = (STEPS_PER_PREFETCH as f64 * (phase.batches_ahead() as f64 + 1.0) * steps.mean_time()?
                    / 1e9)
                    .clamp(MIN_TRIAL, MAX_TRIAL);
                let wanted = wanted.max(4.0 * steps.mean_time()? / 1e9) + phase.warmup().seconds();
                let time = Quantity::new(wanted.ceil() as i128, Dimension::TIME);
                let is_shorter = phase.duration.is_none_or(|duration| duration.seconds() > time.to_f64());
                is_shorter.then(|| format!("{}={time}", spec.path_of_field(phase, "duration")))
            });
            let mut caps: Vec<String> = caps.collect();
            caps.dedup();
            workload = workload.with(&caps)?;
        }
        let title = format!("{}, {}", counted(ranks, "rank"), if is_full { "in full" } else { "briefly" });
        let mut progress = |update: &Progress| {
            let progress = Progress { activity: format!("{title}: {}", update.activity), ..update.clone() };
            _ = (self.listener)(Event::Progress(&progress));
        };
        let mut run = workload.measure(&options, &mut progress).map_err(|error| refuse(error, ranks))?;
        if run.status != Status::Complete {
            return Err(End::Failed(Box::new(run)));
        }
        self.check_steps(&run.plan)?;
        workload.add_verdict(&mut run);
        let trial = |phase: &PhaseResult| {
            let trial = Trial {
                ranks,
                full: is_full,
                held: None,
                // Storage that is too slow for two steps in a trial meets no floor.
                au: phase.au.unwrap_or(0.0),
                goodput: phase.goodput,
                supply: phase.supply,
                inconclusive: phase.inconclusive,
                min_au: phase.min_au.unwrap_or(0.0),
                bytes_per_second: phase.bytes_per_second.unwrap_or(0.0),
                cause: phase.diagnosis.as_ref().map(|diagnosis| diagnosis.cause),
                sets: sets.clone(),
            };
            let is_earned =
                if is_full { phase.au_met == Some(true) } else { phase.inconclusive != Some(Doubt::WarmNames) };
            let is_held = self.share_fed(&trial) >= trial.min_au && is_earned;
            Trial { held: Some(is_held), ..trial }
        };
        let trials = run
            .phases
            .iter()
            .filter(|result| {
                self.phases_with_floor().any(|phase| *phase.outer_name() == result.name) && result.epochs_run > 0
            })
            .map(trial);
        let margin = |trial: &Trial| self.share_fed(trial) - trial.min_au;
        let worst = trials.min_by(|a, b| a.held.cmp(&b.held).then(margin(a).total_cmp(&margin(b))));
        let never = || {
            Diagnostic::new(Code::MissingField, "no phase with an AU floor ever runs").help("choose one with `--phase`")
        };
        Ok((worst.ok_or_else(|| Error::one(never()))?, run))
    }
}

/// Turns an error that only means "too many ranks" into a rejection of that count. Any other error ends the search.
fn refuse(error: Error, ranks: u64) -> End {
    let first = &error.findings()[0];
    let obstacle = match first.diagnostic.code {
        Code::ZeroSteps | Code::EmptyStream | Code::MissingData if ranks > 1 => Obstacle::Data,
        Code::Limit if ranks > 1 => Obstacle::Client,
        _ => return End::Mistake(error),
    };
    End::Refused((obstacle, format!("With {}, {}.", counted(ranks, "rank"), first.message)))
}

fn explain(trial: &Trial, run: &RunResult) -> Refusal {
    let obstacle = match (trial.inconclusive, trial.cause) {
        (Some(Doubt::NullEngine), _) => Obstacle::Client,
        (Some(Doubt::Cached | Doubt::MissingData | Doubt::TooShort | Doubt::WarmNames), _) => Obstacle::Data,
        (_, Some(Cause::EpochStarts | Cause::TooShort)) => Obstacle::Data,
        (_, Some(cause)) if cause.is_the_clients() => Obstacle::Client,
        _ => Obstacle::Storage,
    };
    let ranks = counted(trial.ranks, "rank");
    let mut sentences = vec![match (&run.headline, trial.supply) {
        (Some(headline), _) if run.falls_short() => format!("With {ranks}, {headline}"),
        (_, supply) => {
            format!("With {ranks}, samples arrived at {} of the demand.", human::percent(supply.unwrap_or(0.0)))
        }
    }];
    if let Some(diagnosis) = &run.diagnosis {
        sentences.extend([diagnosis.message.clone(), diagnosis.evidence.clone()]);
        let other_than_ranks = diagnosis.try_next.iter().filter(|set| !set.starts_with("ranks="));
        sentences.extend(other_than_ranks.map(|set| format!("Try `--set {set}`.")));
    }
    (obstacle, sentences.join(" "))
}
