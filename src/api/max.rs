//! Finds the largest number of ranks that meets the AU floor. Short runs narrow the range, and a full run confirms the
//! answer.

use super::options::RunOptions;
use super::saving::folder::{ResultFolder, SearchDocument};
use super::series::{Event, Listener, Saved};
use super::trials::{Candidate, End, Length, Refusal, Trials, explain};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human::counted;
use crate::compiler::{Error, Workload};
use crate::report;
use crate::result::{Finding, MAX_SCHEMA, Obstacle, Search, Status};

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
        let trials = Trials::new(self, options, limits.grows, listener)?;
        let mut search = MaxSearch { trials, up_to: limits.up_to }.search()?;
        let save = |result| {
            folder.save(result, |run| report::html::search(&search, run), false, Some(SearchDocument::Max(&search)))
        };
        let saved = search.result.as_ref().map_or(Ok(Vec::new()), save);
        let paths = saved.map_err(|error| search.errors.push(Finding::new(error))).unwrap_or_default();
        Ok(Saved { value: search, paths })
    }
}

struct MaxSearch<'a> {
    trials: Trials<'a>,
    up_to: u64,
}

fn candidate(ranks: u64) -> Candidate {
    Candidate { sets: vec![format!("ranks={ranks}")], title: counted(ranks, "rank"), ranks }
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    (1..=b).map(|times| a * times).find(|multiple| multiple.is_multiple_of(b)).unwrap_or(a)
}

impl MaxSearch<'_> {
    fn search(mut self) -> Result<Search, Error> {
        let spec = &self.trials.workload.spec;
        let mut search = Search {
            schema: MAX_SCHEMA.into(),
            status: Status::Complete,
            workload: spec.name.clone(),
            simulated: self.trials.is_simulated(),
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
        let spec = &self.trials.workload.spec;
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
            let tried = candidate(count * stride);
            let estimate = match self.trials.run(&tried, is_full) {
                Ok((trial, run)) => {
                    (self.trials.listener)(Event::Note(report::trial(&trial)))?;
                    search.trials.push(trial.clone());
                    if trial.holds() {
                        (held, search.result) = (count, is_full.then_some(run));
                    } else {
                        (beyond, refusal) = (count, explain(&tried, &trial, &run));
                    }
                    // Where storage is the limit, AU falls as the ranks rise.
                    let (share, needed) = self.trials.standing(&trial);
                    Some(if share < 0.98 { (count as f64 * share / needed) as u64 } else { count.saturating_mul(2) })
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
                None if self.trials.reads_existing_data() => held.midpoint(beyond),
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
            match self.trials.admit(&candidate(middle * stride), Length::Ample) {
                Ok(_) => admitted = middle,
                Err(End::Refused(reason)) => (refused, *refusal) = (middle, reason),
                Err(end) => return Err(end),
            }
        }
        Ok(admitted)
    }
}
