//! Finds the least value of a field that holds the AU floor. Short runs narrow the range, and a full run confirms the
//! answer.

mod scale;

use serde_json::Number;

use super::options::RunOptions;
use super::saving::folder::{ResultFolder, SearchDocument};
use super::series::{Event, Listener, Saved};
use super::trials::{Candidate, End, Trials, explain};
use crate::base::human::counted;
use crate::compiler::{Error, Workload};
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::spec::Kind;
use crate::plan::{PhasePlan, Plan};
use crate::report;
use crate::result::{Finding, MIN_SCHEMA, Minimum, Status, ValueTrial};
use scale::Scale;

/// After this many trials, the search stops estimating, and doubles or bisects.
const MAX_ESTIMATES: usize = 6;
/// If the value has grown by this factor and the accelerators have gained nothing, something else is the limit.
const MAX_FRUITLESS_GROWTH: f64 = 8.0;
/// The factor by which the accelerators' share must grow to count as a gain, and not as noise.
const MIN_GAIN: f64 = 1.02;

/// What a search for the least value may change.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MinOptions {
    /// Whether a generated dataset gets the files that a long enough trial needs, even on real storage.
    pub grows: bool,
}

impl Workload {
    /// Finds the least value of `field` that holds the AU floor, and saves the run that confirms it. `field` is a path
    /// as for `--set`, and a higher value must never lower the AU.
    pub fn min(
        &self,
        field: &str,
        how: &MinOptions,
        options: &RunOptions,
        listener: Listener,
    ) -> Result<Saved<Minimum>, Error> {
        let scale = Scale::of(self, field, options.simulation.is_some())?;
        let trials = Trials::new(self, options, how.grows, listener)?;
        let folder = ResultFolder::reserve(options.out.as_deref(), &format!("{}-min", self.spec.name))?;
        let mut minimum = Minimum {
            schema: MIN_SCHEMA.into(),
            status: Status::Complete,
            workload: self.spec.name.clone(),
            simulated: trials.is_simulated(),
            field: field.into(),
            value: None,
            text: None,
            reason: None,
            trials: Vec::new(),
            errors: Vec::new(),
            warnings: crate::run::warnings::caveats(&self.spec),
            result: None,
        };
        let mut search = MinSearch { trials, field, scale, last_index: scale.last_index(), fixed_sets: Vec::new() };
        search.fit_to_processes(options.comm.count() as u64);
        match search.narrow_down(&mut minimum) {
            Ok(()) => {}
            Err(End::Refused((_, reason))) => minimum.reason = Some(reason),
            Err(End::Failed(run)) => (minimum.status, minimum.errors) = (run.status, run.errors),
            Err(End::Mistake(error)) => return Err(error),
        }
        minimum.result.take_if(|_| minimum.value.is_none());
        let document = Some(SearchDocument::Min(&minimum));
        let save = |result| folder.save(result, |run| report::html::minimum(&minimum, run), false, document);
        let saved = minimum.result.as_ref().map_or(Ok(Vec::new()), save);
        let paths = saved.map_err(|error| minimum.errors.push(Finding::new(error))).unwrap_or_default();
        Ok(Saved { value: minimum, paths })
    }
}

struct MinSearch<'a> {
    trials: Trials<'a>,
    field: &'a str,
    scale: Scale,
    last_index: u64,
    /// What every trial sets besides the field.
    fixed_sets: Vec<String>,
}

fn number(value: Quantity) -> Number {
    let amount = value.to_f64();
    let whole = value.floor_u64().filter(|whole| *whole as f64 == amount);
    whole.map(Number::from).or(Number::from_f64(amount)).expect("a quantity is finite")
}

impl MinSearch<'_> {
    /// Whether the field is the number of a service's workers.
    fn sizes_service(&self) -> bool {
        super::field_paths::setting(self.trials.workload, self.field)
            .is_some_and(|(node, setting)| (node.kind, setting.field.name) == (Kind::Service, "workers"))
    }

    /// Under a launcher, the trainers stay the same in all trials, and the processes that a trial does not need are idle.
    fn fit_to_processes(&mut self, processes: u64) {
        let spec = &self.trials.workload.spec;
        if processes > 1 && self.sizes_service() {
            let trainers = if spec.hosts.is_some() { spec.host_count } else { spec.host_count.min(spec.ranks) };
            self.fixed_sets.push(format!("cluster.hosts={trainers}"));
            self.last_index = processes.saturating_sub(trainers).max(1);
        }
    }

    /// The plan's estimate if there is one, and otherwise the field's present value.
    fn first_guess(&self) -> u64 {
        let plan = Plan::sketch(&self.trials.workload.spec).ok();
        let phase = self.trials.phases_with_floor().find_map(|phase| plan.as_ref()?.phase(phase.outer_name()));
        let planned = |phase: &PhasePlan| match self.scale.dimension {
            Dimension::BANDWIDTH => phase.storage_bytes_per_second(),
            Dimension::FREQUENCY => phase.storage_requests_per_second(),
            _ if self.sizes_service() => Some(phase.service.as_ref()?.workers_needed? as f64),
            _ => None,
        };
        let usual = if self.scale.dimension == Dimension::PLAIN {
            1.0
        } else if self.scale.dimension == Dimension::TIME {
            0.01
        } else {
            1e6
        };
        let estimate = phase.and_then(planned).map(|amount| self.scale.index(amount));
        estimate.or(self.present_index()).unwrap_or(self.scale.index(usual)).min(self.last_index)
    }

    fn present_index(&self) -> Option<u64> {
        Some(self.scale.index(scale::value_of(self.trials.workload, self.field)?.to_f64()))
    }

    /// Returns the error of the compiler if it refuses the value.
    fn candidate(&self, index: u64) -> Result<Candidate, Error> {
        let value = self.scale.text(self.scale.value(index));
        let mut sets = vec![format!("{}={}", self.field, value.replace([' ', '_'], ""))];
        sets.extend_from_slice(&self.fixed_sets);
        let ranks = self.trials.workload.with(&sets)?.spec.ranks;
        Ok(Candidate { sets, title: format!("{} = {value}", self.field), ranks })
    }

    fn narrow_down(&mut self, minimum: &mut Minimum) -> Result<(), End> {
        // No index below `lowest` holds the floor, and `held` does.
        let mut lowest = 0;
        let mut held: Option<u64> = None;
        let mut guess = self.first_guess();
        let mut is_full = minimum.simulated;
        // The value and the accelerators' share at the latest miss that was a gain.
        let mut best_miss: Option<(f64, f64)> = None;
        let mut reduction = 2.0_f64;
        // A count, such as the count of threads, costs memory and time in each trial.
        let max_growth = if self.scale.dimension == Dimension::PLAIN { MAX_FRUITLESS_GROWTH } else { 1e6 };
        loop {
            if held == Some(lowest) {
                if is_full {
                    let value = self.scale.value(lowest);
                    minimum.value = Some(number(value));
                    minimum.text = Some(self.scale.text(value));
                    return Ok(());
                }
                // Only a full run counts, so the search goes on from the least value that passed a short run.
                (guess, held, is_full, best_miss) = (lowest, None, true, None);
            }
            if lowest > self.last_index {
                if !self.fixed_sets.is_empty() {
                    let room = format!(" The processes leave room for only {}.", counted(self.last_index, "worker"));
                    minimum.reason.get_or_insert_default().push_str(&room);
                }
                return Ok(());
            }
            let index = guess.clamp(lowest, held.map_or(self.last_index, |held| held - 1));
            let value = self.scale.value(index);
            let candidate = match self.candidate(index) {
                Ok(candidate) => candidate,
                // The value lies below the field's range, or above it.
                Err(_) if let Some(held) = held => {
                    lowest = index + 1;
                    guess = lowest.midpoint(held);
                    continue;
                }
                Err(_) if !minimum.trials.is_empty() => return Ok(()),
                Err(_) if let Some(present) = self.present_index().filter(|present| *present > index) => {
                    lowest = index + 1;
                    guess = present;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let (trial, run) = match self.trials.run(&candidate, is_full) {
                // The value is too low to be judged, as a count of files can be.
                Err(End::Refused((_, reason))) if let Some(held) = held => {
                    minimum.reason = Some(reason);
                    lowest = index + 1;
                    guess = lowest.midpoint(held);
                    continue;
                }
                outcome => outcome?,
            };
            let (share, needed) = self.trials.standing(&trial);
            let tried = ValueTrial { value: number(value), text: self.scale.text(value), trial: trial.clone() };
            (self.trials.listener)(Event::Note(report::value_trial(self.field, &tried)))?;
            minimum.trials.push(tried);
            let may_estimate = minimum.trials.len() <= MAX_ESTIMATES;
            let amount = value.to_f64();
            // While the field is the limit, the accelerators' share grows in proportion to it.
            let estimate = self.scale.index(amount * (needed / share).min(max_growth));
            if trial.holds() {
                held = Some(index);
                minimum.result = is_full.then_some(run);
                guess = if may_estimate && (share < 0.995 || best_miss.is_some()) {
                    estimate.min(index.saturating_sub(1))
                } else if best_miss.is_some() {
                    lowest.midpoint(index)
                } else {
                    let lower = self.scale.index(amount / reduction);
                    reduction *= reduction;
                    lower
                };
                continue;
            }
            lowest = index + 1;
            minimum.reason = Some(explain(&candidate, &trial, &run).1);
            let is_gain = best_miss.is_none_or(|(at, best_share)| share > best_share * MIN_GAIN || at == 0.0);
            if is_gain {
                best_miss = Some((amount, share));
            }
            let is_fruitless = best_miss.is_some_and(|(at, _)| !is_gain && amount >= at * MAX_FRUITLESS_GROWTH);
            guess = match held {
                None if is_fruitless || (is_full && trial.inconclusive.is_some() && share >= needed) => {
                    return Ok(());
                }
                None if may_estimate && is_gain => estimate,
                None => estimate.max(self.scale.index(2.0 * amount)),
                Some(held) if may_estimate && estimate < held => estimate,
                Some(held) => lowest.midpoint(held),
            };
        }
    }
}
