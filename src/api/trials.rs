//! The runs of a search, for `max` and `min`. Each trial is made long enough that it can tell whether a floor holds.

use super::lengthen::{Lengthening, steps_ahead_in_service};
use super::options::RunOptions;
use super::series::{Event, Listener};
use crate::analysis::floor::STEPS_PER_PREFETCH;
use crate::base::diagnostic::{Code, Diagnostic, Fix, Severity};
use crate::base::human::{self, counted};
use crate::compiler::{Error, Workload};
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::spec::BoundPhase;
use crate::plan::Plan;
use crate::result::{Cause, Doubt, Obstacle, PhaseResult, Progress, RunResult, Status, Trial};

const MIN_TRIAL: f64 = 3.0;
const MAX_TRIAL: f64 = 120.0;
/// A full trial has this many times more steps than are prefetched. Its first step then costs 2% of the goodput or
/// less, and in a simulation, where steps cost nothing, 0.4% or less.
const FULL_STEPS_PER_PREFETCH: u64 = 32;
const SIMULATED_STEPS_PER_PREFETCH: u64 = 128;

pub struct Trials<'a> {
    pub workload: &'a Workload,
    /// The options without their choice of phases.
    options: RunOptions,
    /// The phases that a full run is limited to.
    phases: &'a [String],
    /// Whether a generated dataset gets the files that a trial needs, even on real storage.
    grows: bool,
    pub listener: Listener<'a>,
}

/// What one trial tries.
pub struct Candidate {
    /// Each is `PATH=EXPR`.
    pub sets: Vec<String>,
    /// Words for people, such as `8 ranks`.
    pub title: String,
    pub ranks: u64,
}

/// How long the epochs of a trial are made.
#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Ample,
    /// The epochs are only as long as a confirming run must have them.
    Sufficient,
}

/// The reason why a candidate was rejected.
pub type Refusal = (Obstacle, String);

pub enum End {
    Refused(Refusal),
    Failed(Box<RunResult>),
    Mistake(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Mistake(error)
    }
}

/// A `max_p99` counts as a floor.
fn has_floor(phase: &BoundPhase) -> bool {
    phase.steps.as_ref().is_some_and(|steps| steps.min_au.is_some())
        || phase.max_p99.or(phase.group.as_ref().and_then(|(group, _)| group.max_p99)).is_some()
}

impl<'a> Trials<'a> {
    /// Fails if the workload has no floor to hold.
    pub fn new(
        workload: &'a Workload,
        options: &'a RunOptions,
        grows: bool,
        listener: Listener<'a>,
    ) -> Result<Self, Error> {
        let unlimited = RunOptions { phases: Vec::new(), ..options.clone() };
        let trials = Self { workload, options: unlimited, phases: &options.phases, grows, listener };
        let spec = &workload.spec;
        if !spec.jobs.is_empty() || trials.phases_with_floor().next().is_none() {
            let stepped =
                spec.phases().find(|phase| phase.steps.is_some()).map(|phase| spec.path_of_field(phase, "min_au"));
            let help = match stepped {
                _ if !spec.jobs.is_empty() => {
                    "choose one job with `--workload`, or vary the jobs with `wlrun sweep`".into()
                }
                Some(path) => format!("add `--set {path}=90%`"),
                None => "give a phase `batch`, `compute` and `min_au`, or a `max_p99`".into(),
            };
            let error =
                Diagnostic::new(Code::MissingField, format!("`{}` has no phase with an AU floor to hold", spec.name));
            return Err(Error::one(error.at(&spec.settings.span, "this workload").help(help)));
        }
        Ok(trials)
    }

    pub fn is_simulated(&self) -> bool {
        self.options.simulation.is_some()
    }

    /// A `mix` or an `each` appears as its members.
    pub fn phases_with_floor(&self) -> impl Iterator<Item = &BoundPhase> {
        self.workload
            .spec
            .phases()
            .filter(|phase| has_floor(phase) && (self.phases.is_empty() || self.phases.contains(phase.outer_name())))
    }

    pub fn reads_existing_data(&self) -> bool {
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

    /// How well the trial did against its tightest target, up to 1, and the least value that meets that target. While
    /// the storage is the limit, the first number falls as the load rises.
    pub fn standing(&self, trial: &Trial) -> (f64, f64) {
        let of_au = (self.share_fed(trial), trial.min_au);
        let Some((p99, target)) = trial.p99.zip(trial.max_p99) else { return of_au };
        // A latency of half the target or less counts as 1.
        let of_latency = ((0.5 * target / p99).min(1.0), 0.5);
        if trial.has_only_latency_target() || of_latency.0 / of_latency.1 < of_au.0 / of_au.1 {
            of_latency
        } else {
            of_au
        }
    }

    /// Returns the workload with the candidate's settings, and the other settings that were changed for it. Fails if it has too
    /// little data.
    pub fn admit(&self, candidate: &Candidate, length: Length) -> Result<(Workload, Vec<String>), End> {
        let mut sets = candidate.sets.clone();
        let title = &candidate.title;
        let mut workload = self.workload.with(&sets)?;
        let lack = |reason: String| End::Refused((Obstacle::Data, reason));
        for finding in workload.lint().findings.iter().filter(|finding| finding.has_severity(Severity::Error)) {
            let Some(Fix::Set { path, value }) = finding.diagnostic.fix.as_deref() else { continue };
            if path.ends_with(".files") && !self.may_add_files() {
                return Err(lack(format!(
                    "For {title} the rules want `{path} = {value}`. Generate more, or add `--grow`."
                )));
            }
            if path.ends_with(".files") {
                sets.push(format!("{path}={value}"));
            }
        }
        if sets.len() > candidate.sets.len() {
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
        let path = |set: &str| set.split('=').next().map(String::from);
        let mut longer = lengthening.sets();
        // The value that is being tried stays as it is.
        longer.retain(|set| candidate.sets.iter().all(|tried| path(tried) != path(set)));
        if !longer.is_empty() {
            workload = workload.with(&longer)?;
            sets.retain(|set| longer.iter().all(|later| path(later) != path(set)));
            sets.extend(longer);
        }
        match Plan::sketch(&workload.spec) {
            Ok(plan) => self.check_steps(&plan).map(|()| (workload, sets.split_off(candidate.sets.len()))),
            Err(errors) => Err(refuse(Error::all(errors), candidate)),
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

    pub fn run(&mut self, candidate: &Candidate, is_full: bool) -> Result<(Trial, RunResult), End> {
        match self.run_with(candidate, is_full, Length::Ample) {
            // Longer epochs may need more data than a run generates by itself.
            Err(End::Refused((Obstacle::Data, _))) if self.grows && !self.reads_existing_data() => {
                self.run_with(candidate, is_full, Length::Sufficient)
            }
            outcome => outcome,
        }
    }

    fn run_with(&mut self, candidate: &Candidate, is_full: bool, length: Length) -> Result<(Trial, RunResult), End> {
        let (mut workload, sets) = self.admit(candidate, length)?;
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
                let step = match &phase.steps {
                    Some(steps) => steps.mean_time()? / 1e9,
                    None => phase.nesting.is_none().then_some(0.0)?,
                };
                let ahead = phase.batches_ahead().saturating_add(steps_ahead_in_service(&workload, phase));
                let wanted = (STEPS_PER_PREFETCH as f64 * (ahead as f64 + 1.0) * step).clamp(MIN_TRIAL, MAX_TRIAL);
                let wanted = wanted.max(4.0 * step) + phase.warmup().seconds();
                let time = Quantity::new(wanted.ceil() as i128, Dimension::TIME);
                let is_shorter = phase.duration.is_none_or(|duration| duration.seconds() > time.to_f64());
                is_shorter.then(|| format!("{}={time}", spec.path_of_field(phase, "duration")))
            });
            let mut caps: Vec<String> = caps.collect();
            caps.dedup();
            workload = workload.with(&caps)?;
        }
        let title = format!("{}, {}", candidate.title, if is_full { "in full" } else { "briefly" });
        let mut progress = |update: &Progress| {
            let progress = Progress { activity: format!("{title}: {}", update.activity), ..update.clone() };
            _ = (self.listener)(Event::Progress(&progress));
        };
        let mut run = workload.measure(&options, &mut progress).map_err(|error| refuse(error, candidate))?;
        if run.status != Status::Complete {
            return Err(End::Failed(Box::new(run)));
        }
        self.check_steps(&run.plan)?;
        workload.add_verdict(&mut run);
        let trial = |phase: &PhaseResult| {
            let trial = Trial {
                ranks: candidate.ranks,
                full: is_full,
                held: None,
                // Storage that is too slow for two steps in a trial meets no floor.
                au: phase.au.unwrap_or(0.0),
                goodput: phase.goodput,
                supply: phase.supply,
                inconclusive: phase.inconclusive,
                min_au: phase.min_au.unwrap_or(0.0),
                p99: phase.max_p99.and(phase.judged_p99()).map(|(p99, _)| p99),
                max_p99: phase.max_p99,
                bytes_per_second: phase.bytes_per_second.unwrap_or(0.0),
                cause: phase.diagnosis.as_ref().map(|diagnosis| diagnosis.cause),
                sets: sets.clone(),
            };
            let is_earned = if is_full {
                !phase.falls_short()
            } else {
                !matches!(phase.inconclusive, Some(Doubt::WarmNames | Doubt::Errors))
            };
            let (standing, needed) = self.standing(&trial);
            let is_held = standing >= needed && is_earned;
            Trial { held: Some(is_held), ..trial }
        };
        let trials = run
            .phases
            .iter()
            .filter(|result| {
                let is_judged = |phase: &BoundPhase| *phase.outer_name() == result.name || phase.name == result.name;
                self.phases_with_floor().any(is_judged)
                    && result.min_au.or(result.max_p99).is_some()
                    && result.epochs_run > 0
            })
            .map(trial);
        let margin = |trial: &Trial| {
            let (standing, needed) = self.standing(trial);
            standing - needed
        };
        let worst = trials.min_by(|a, b| a.held.cmp(&b.held).then(margin(a).total_cmp(&margin(b))));
        let never = || {
            Diagnostic::new(Code::MissingField, "no phase with an AU floor ever runs").help("choose one with `--phase`")
        };
        Ok((worst.ok_or_else(|| Error::one(never()))?, run))
    }
}

/// Turns an error that only means "too many ranks" into a rejection of that count. Any other error ends the search.
fn refuse(error: Error, Candidate { title, ranks, .. }: &Candidate) -> End {
    let first = &error.findings()[0];
    let obstacle = match first.diagnostic.code {
        Code::ZeroSteps | Code::EmptyStream | Code::MissingData if *ranks > 1 => Obstacle::Data,
        Code::Limit if *ranks > 1 => Obstacle::Client,
        _ => return End::Mistake(error),
    };
    End::Refused((obstacle, format!("With {title}, {}.", first.message)))
}

/// Says why a trial did not hold. Suggestions for the path that is being searched are left out.
pub fn explain(candidate: &Candidate, trial: &Trial, run: &RunResult) -> Refusal {
    let obstacle = match (trial.inconclusive, trial.cause) {
        (Some(Doubt::NullEngine), _) => Obstacle::Client,
        (Some(Doubt::Cached | Doubt::MissingData | Doubt::TooShort | Doubt::WarmNames), _) => Obstacle::Data,
        (_, Some(Cause::EpochStarts | Cause::TooShort)) => Obstacle::Data,
        (_, Some(cause)) if cause.is_the_clients() => Obstacle::Client,
        _ => Obstacle::Storage,
    };
    let title = &candidate.title;
    let mut sentences = vec![match (&run.headline, trial.supply) {
        (Some(headline), _) if run.falls_short() => format!("With {title}, {headline}"),
        (_, supply) => {
            format!("With {title}, samples arrived at {} of the demand.", human::percent(supply.unwrap_or(0.0)))
        }
    }];
    if let Some(diagnosis) = &run.diagnosis {
        sentences.extend([diagnosis.message.clone(), diagnosis.evidence.clone()]);
        let searched = candidate.sets[0].split('=').next();
        let others = diagnosis.try_next.iter().filter(|set| set.split('=').next() != searched);
        sentences.extend(others.map(|set| format!("Try `--set {set}`.")));
    }
    (obstacle, sentences.join(" "))
}
