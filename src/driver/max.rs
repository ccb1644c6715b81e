//! Finds the most ranks that hold the AU floor: short runs home in, and a full one confirms.

use super::compiler::Workload;
use super::error::Error;
use super::exec::RunOptions;
use crate::diagnostic::{Code, Diagnostic, Fix};
use crate::expr::{Dimension, Quantity};
use crate::human::{self, counted};
use crate::plan::Plan;
use crate::result::{MAX_SCHEMA, Obstacle, PhaseResult, Progress, RunResult, Search, Status, Trial};
use crate::spec::Phase;

const SHORTEST_TRIAL: f64 = 3.0;
const LONGEST_TRIAL: f64 = 120.0;
/// What is prefetched during the first step is free, so a trial has this many times more steps.
const STEPS_PER_PREFETCH: f64 = 16.0;

pub struct Seeker<'a> {
    pub workload: &'a Workload,
    pub options: &'a RunOptions,
    /// The phases that the full run is limited to.
    pub phases: &'a [String],
    pub up_to: u64,
    /// Whether a dataset gets the files that the rules ask of each count of ranks.
    pub grows: bool,
    pub progress: &'a mut dyn FnMut(&Progress),
    pub on_trial: &'a mut dyn FnMut(&Trial),
}

/// Why a count of ranks does not do.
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

fn has_floor(phase: &Phase) -> bool {
    phase.steps.as_ref().is_some_and(|steps| steps.min_au.is_some())
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    (1..=b).map(|times| a * times).find(|own| own.is_multiple_of(b)).unwrap_or(a)
}

impl Seeker<'_> {
    fn floored(&self) -> impl Iterator<Item = &Phase> {
        self.workload
            .spec
            .phases
            .iter()
            .filter(|own| has_floor(own) && (self.phases.is_empty() || self.phases.contains(&own.name)))
    }

    pub fn search(mut self) -> Result<Search, Error> {
        let spec = &self.workload.spec;
        if !spec.jobs.is_empty() || self.floored().next().is_none() {
            let stepped = spec
                .phases
                .iter()
                .find(|own| own.steps.is_some())
                .map(|own| spec.phase_node(&own.name).path_of("min_au"));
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
            schema: MAX_SCHEMA,
            status: Status::Complete,
            workload: spec.name.clone(),
            simulated: self.options.simulation.is_some(),
            ranks: None,
            stopped_by: None,
            reason: None,
            trials: Vec::new(),
            errors: Vec::new(),
            result: None,
        };
        match self.home_in(&mut search) {
            Ok(()) | Err(End::Refused(_)) => {}
            Err(End::Failed(run)) => (search.status, search.errors, search.result) = (run.status, run.errors, None),
            Err(End::Mistake(error)) => return Err(error),
        }
        Ok(search)
    }

    /// Counts are in strides: rules want equal hosts, and a model whole copies.
    fn home_in(&mut self, search: &mut Search) -> Result<(), End> {
        let spec = &self.workload.spec;
        let of_hosts = if spec.rules.is_some() { spec.host_count } else { 1 };
        let stride = spec.models.iter().map(|model| model.checkpoint.replica()).fold(of_hosts, least_common_multiple);
        let fewest = spec.host_count.div_ceil(stride);
        let bound = (Obstacle::Bound, format!("The search went no higher than {}.", counted(self.up_to, "rank")));
        // `held` holds, unless it is below `fewest`; `beyond` does not, for the reason given.
        let (mut held, mut beyond, mut refusal) = (fewest - 1, self.up_to / stride + 1, bound);
        if beyond <= fewest {
            let message = format!("`--up-to` must be at least {} for this workload", fewest * stride);
            return Err(End::Mistake(Error::one(Diagnostic::new(Code::Usage, message))));
        }
        let (mut guess, mut is_full, mut guesses) = ((spec.ranks / stride).max(fewest), search.simulated, 0);
        loop {
            let is_settled = beyond <= held + 1;
            if is_settled && (held < fewest || is_full) {
                search.ranks = Some(if held < fewest { 0 } else { held * stride });
                (search.stopped_by, search.reason) = (Some(refusal.0), Some(refusal.1));
                return Ok(());
            }
            if is_settled {
                // Only a full run counts, so the search starts again below what the short ones held.
                (guess, held, is_full, guesses) = (held, fewest - 1, true, 0);
            }
            let count = guess.clamp(held + 1, beyond - 1);
            let estimate = match self.trial(count * stride, is_full) {
                Ok((trial, run)) => {
                    (self.on_trial)(&trial);
                    search.trials.push(trial.clone());
                    if trial.holds() {
                        (held, search.result) = (count, is_full.then_some(run));
                    } else {
                        (beyond, refusal) = (count, explain(&trial, &run));
                    }
                    // Where storage is the limit, AU falls as the ranks rise.
                    let is_limited = trial.au < 0.98;
                    Some(if is_limited {
                        (count as f64 * trial.au / trial.min_au) as u64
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
                // Checking a count costs no run, so the largest that has enough data is tried next.
                None => self.most_admitted(held, beyond, stride, &mut refusal).inspect(|most| beyond = most + 1)?,
                Some(estimate) if guesses <= 3 && (refusal.0 == Obstacle::Bound || estimate <= beyond) => estimate,
                Some(_) => held.midpoint(beyond),
            };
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
            match self.admit(middle * stride) {
                Ok(_) => admitted = middle,
                Err(End::Refused(reason)) => (refused, *refusal) = (middle, reason),
                Err(end) => return Err(end),
            }
        }
        Ok(admitted)
    }

    /// The workload on so many ranks, if it has the data for them.
    fn admit(&self, ranks: u64) -> Result<Workload, End> {
        let (mut sets, those) = (vec![format!("ranks={ranks}")], counted(ranks, "rank"));
        let mut workload = self.workload.with(&sets)?;
        let lack = |reason: String| End::Refused((Obstacle::Data, reason));
        for finding in workload.lint().findings.iter().filter(|own| own.severity == "error") {
            let Some(Fix::Set { path, value }) = finding.diagnostic.fix.as_deref() else { continue };
            if path.ends_with(".files") && !self.grows {
                return Err(lack(format!(
                    "For {those} the rules want `{path} = {value}`. Generate more, or add `--grow`."
                )));
            }
            sets.extend(path.ends_with(".files").then(|| format!("{path}={value}")));
        }
        if sets.len() > 1 {
            workload = self.workload.with(&sets)?;
        }
        match Plan::sketch(&workload.spec) {
            Ok(plan) => self.check_steps(&plan).map(|()| workload),
            Err(errors) => Err(refuse(Error::all(errors), ranks)),
        }
    }

    /// An epoch that the prefetch window holds whole shows full use on any storage.
    fn check_steps(&self, plan: &Plan) -> Result<(), End> {
        let short = self.floored().find_map(|phase| {
            let (steps, needed) =
                (plan.phase(&phase.name)?.steps_per_epoch?, phase.steps.as_ref()?.prefetch.saturating_add(2));
            (steps < needed).then(|| {
                let (ranks, steps) = (counted(plan.ranks, "rank"), counted(steps, "step"));
                format!(
                    "With {ranks} an epoch of `{}` has {steps}, and telling its AU takes {needed}. Add files.",
                    phase.name
                )
            })
        });
        short.map_or(Ok(()), |reason| Err(End::Refused((Obstacle::Data, reason))))
    }

    fn trial(&mut self, ranks: u64, is_full: bool) -> Result<(Trial, RunResult), End> {
        let (mut workload, mut options) = (self.admit(ranks)?, self.options.clone());
        if is_full {
            options = self.phases.iter().fold(options, RunOptions::phase);
        } else {
            // What the phases read may have to be written first.
            let spec = &workload.spec;
            let writers = self.floored().filter_map(|own| spec.first_writer(own.dataset()?));
            options = writers.chain(self.floored()).fold(options, |options, phase| options.phase(&phase.name));
            let caps = self.floored().filter_map(|phase| {
                let steps = phase.steps.as_ref()?;
                let wanted = (STEPS_PER_PREFETCH * (steps.prefetch as f64 + 1.0) * steps.mean_time()? / 1e9)
                    .clamp(SHORTEST_TRIAL, LONGEST_TRIAL);
                let time = Quantity::new(wanted.max(4.0 * steps.mean_time()? / 1e9).ceil() as i128, Dimension::TIME);
                let is_shorter = phase.duration.is_none_or(|own| own as f64 / 1e9 > time.to_f64());
                is_shorter.then(|| format!("{}={time}", spec.phase_node(&phase.name).path_of("duration")))
            });
            workload = workload.with(&caps.collect::<Vec<_>>())?;
        }
        let title = format!("{}, {}", counted(ranks, "rank"), if is_full { "in full" } else { "briefly" });
        let mut progress = |own: &Progress| {
            (self.progress)(&Progress { activity: format!("{title}: {}", own.activity), ..own.clone() })
        };
        let mut run = workload.measure(&options, &mut progress).map_err(|error| refuse(error, ranks))?;
        if run.status != Status::Complete {
            return Err(End::Failed(Box::new(run)));
        }
        self.check_steps(&run.plan)?;
        workload.add_verdict(&mut run);
        let trial = |phase: &PhaseResult| Trial {
            ranks,
            full: is_full,
            // Storage too slow for two steps in a trial holds no floor.
            au: phase.au.unwrap_or(0.0),
            min_au: phase.min_au.unwrap_or(0.0),
            bytes_per_second: phase.bytes_per_second.unwrap_or(0.0),
            cause: phase.diagnosis.as_ref().map(|own| own.cause),
        };
        let trials = run
            .phases
            .iter()
            .filter(|own| self.floored().any(|phase| phase.name == own.name) && own.epochs_run > 0)
            .map(trial);
        let worst = trials.min_by(|a, b| (a.au - a.min_au).total_cmp(&(b.au - b.min_au)));
        let never = || {
            Diagnostic::new(Code::MissingField, "no phase with an AU floor ever runs").help("choose one with `--phase`")
        };
        Ok((worst.ok_or_else(|| Error::one(never()))?, run))
    }
}

/// Some errors only say that these are too many ranks.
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
    let obstacle =
        if trial.cause.is_some_and(|cause| cause.is_the_clients()) { Obstacle::Client } else { Obstacle::Storage };
    let diagnosis = run.phases.iter().filter(|own| own.au_met == Some(false)).find_map(|own| own.diagnosis.as_ref());
    let mut why = diagnosis.map_or(String::new(), |own| format!(" {} {}", own.message, own.evidence));
    let other_than_ranks = diagnosis.iter().flat_map(|own| &own.try_next).filter(|set| !set.starts_with("ranks="));
    why.extend(other_than_ranks.map(|set| format!(" Try `--set {set}`.")));
    (obstacle, format!("With {}, AU was {}.{why}", counted(trial.ranks, "rank"), human::percent(trial.au)))
}
