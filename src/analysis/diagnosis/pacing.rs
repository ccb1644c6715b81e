//! The tests that ask whether the run measured the storage at all, and whether its schedule cost the time.

use super::case::{Case, Limit};
use crate::base::human::{bandwidth, counted, percent, seconds};
use crate::lang::expr::{Dimension, Quantity};
use crate::lang::spec::{Cache, Io, Operation};
use crate::result::FULL_AU;
use crate::result::{Cause, Doubt, MAX_CACHED, PhaseResult};

/// In a phase that is shorter than this many seconds, the distribution of latencies is noise.
const MIN_TELLING_TIME: f64 = 0.05;
/// Samples arrived fast enough if the supply is at least this share of the demand.
const FULL_SUPPLY: f64 = 0.95;
/// Below this goodput, the waits that AU leaves out are worth reporting.
const GOOD_GOODPUT: f64 = 0.9;

impl Case<'_> {
    fn misses_goodput(&self) -> bool {
        self.result.goodput.zip(self.result.min_au).is_some_and(|(goodput, floor)| goodput < floor)
    }

    /// Whether the accelerators hardly waited after their first step, and reading ahead did not hide a shortfall.
    fn is_fed(&self) -> bool {
        let floor = self.result.min_au.unwrap_or(0.0);
        self.result.au >= Some(FULL_AU.max(floor))
            && self.result.supply.is_none_or(|supply| supply >= FULL_SUPPLY.max(floor))
    }

    pub fn nested_phase(&self) -> Option<Limit> {
        let result = self.result;
        // An evaluation's compute is no loss.
        let cost = |inner: &PhaseResult| {
            inner.stall_seconds.unwrap_or(0.0) - inner.goodput.unwrap_or(0.0) * inner.wall_seconds
        };
        let nested = self
            .run
            .phases
            .iter()
            .filter(|inner| inner.job == result.job && inner.parent.as_ref() == Some(&result.name));
        let inner = nested.max_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        let nesting = self.part.phase(&inner.name)?.nesting.as_ref()?;
        let stall = cost(inner);
        let other_losses = self.lost_seconds().unwrap_or(result.wall_seconds) - stall;
        if stall <= other_losses || (stall <= 0.05 * result.wall_seconds && !self.misses_goodput()) {
            return None;
        }
        // A nested phase also waits behind the parent's reads. If those reads alone are too slow, the nested phase is
        // not the cause.
        if result
            .supply
            .zip(result.goodput)
            .is_some_and(|(supply, goodput)| supply < FULL_SUPPLY && supply < 1.25 * goodput)
        {
            return None;
        }
        let is_save = inner.verb == Operation::Save;
        let path = |field| self.qualified(&self.part.phase_node(&inner.name).path_of(field));
        let set = if is_save && !nesting.is_background {
            format!("{}=true", path("background"))
        } else {
            let unit = if nesting.counts_steps { Dimension::STEPS } else { Dimension::EPOCHS };
            let every = Quantity::new(i128::from(nesting.cadence.every) * 2, unit);
            format!("{}={}", path("every"), every.to_string().replace(['_', ' '], ""))
        };
        let evidence = format!(
            "Training stood still for {} of its time: {} over {}.",
            percent(stall / result.wall_seconds),
            seconds(stall),
            counted(inner.epochs_run, if is_save { "checkpoint" } else { "epoch" })
        );
        Some(if is_save {
            Limit::new(
                Cause::CheckpointStalls,
                format!("waiting for the checkpoints of `{}`", inner.name),
                evidence,
                vec![set],
            )
        } else {
            Limit::new(
                Cause::NestedPhase,
                format!("waiting for the nested phase `{}`", inner.name),
                evidence,
                vec![set],
            )
        })
    }

    pub fn missing_data(&self) -> Option<Limit> {
        let evidence = format!("That is because {}.", self.0.missing_data()?);
        Some(Limit::new(Cause::MissingData, "data is missing", evidence, Vec::new()))
    }

    /// A cache decides the result if it served most reads, or if it is what kept the accelerators busy.
    fn cache(&self) -> Option<Limit> {
        let share = self.result.cached_share.filter(|share| *share > if self.is_fed() { MAX_CACHED } else { 0.5 })?;
        // Read-around serves many samples from memory, but the storage may be too slow for the read-around itself.
        let has_fetched_more = self.fetched().is_some_and(|(fetched, _)| fetched > self.result.bytes as f64);
        let is_counted = self.result.device_bytes.is_some();
        let held_floor = self.is_fed() || self.result.inconclusive == Some(Doubt::Cached);
        if has_fetched_more && (is_counted || self.phase.cache == Cache::Cold) && !held_floor {
            return None;
        }
        let sets = match self.phase.cache {
            Cache::Keep if self.phase.io != Io::Direct => self.set("cache", "cold"),
            _ if self.suits_direct_io() => self.set("io", "direct"),
            _ => Vec::new(),
        };
        let rate = bandwidth(self.result.bytes_per_second?);
        let evidence = format!("Of the {rate} that it read, {} came from memory.", percent(share));
        Some(Limit::new(Cause::Cache, "a cache served its reads", evidence, sets))
    }

    pub fn unwanted_cache(&self) -> Option<Limit> {
        if self.phase.cache != Cache::Keep || self.is_fed() { self.cache() } else { None }
    }

    /// A user who sets `cache = keep` wants to see what the client can do, so this test follows the client's tests.
    pub fn kept_cache(&self) -> Option<Limit> {
        self.cache()
    }

    /// The first step does not count in AU, and may have waited for the data of all other steps.
    pub fn all_prefetched(&self) -> Option<Limit> {
        let steps = self.steps_within_prefetch()?;
        let evidence = format!(
            "An epoch has {}, and `prefetch` is {}{}.",
            counted(steps, "step"),
            self.phase.steps.as_ref()?.prefetch,
            self.and_buffers()
        );
        let remedy =
            if self.steps_in_data() > self.phase.batches_ahead().saturating_add(1) && steps < self.steps_in_data() {
                "run more of the data, so that an epoch outlasts its prefetch"
            } else {
                "add files, so that an epoch outlasts its prefetch"
            };
        (self.result.au? >= FULL_AU || self.result.inconclusive == Some(Doubt::TooShort))
            .then(|| Limit::new(Cause::TooShort, remedy, evidence, Vec::new()))
    }

    pub fn ended_in_warmup(&self) -> Option<Limit> {
        let warmup = self.phase.warmup();
        let evidence = format!("It read nothing after its `warmup` of {}.", seconds(warmup.seconds()));
        (!warmup.is_zero() && self.result.au.is_some() && self.result.supply.is_none())
            .then(|| Limit::new(Cause::TooShort, "give it more data, or a shorter `warmup`", evidence, Vec::new()))
    }

    pub fn too_brief(&self) -> Option<Limit> {
        let evidence =
            format!("It made {} in {}.", counted(self.result.requests, "request"), seconds(self.result.seconds));
        (self.result.load.is_none() && self.result.seconds < MIN_TELLING_TIME)
            .then(|| Limit::new(Cause::TooShort, "give it more data or more epochs", evidence, Vec::new()))
    }

    pub fn nothing(&self) -> Option<Limit> {
        let goodput = self.result.goodput.or(self.result.au)?;
        let evidence = format!(
            "They computed for {} of the time, on {}.",
            percent(goodput),
            bandwidth(self.result.bytes_per_second?)
        );
        let sets = self.set("ranks", self.part.ranks * 2);
        (self.is_fed() && goodput >= GOOD_GOODPUT && !self.misses_goodput())
            .then(|| Limit::new(Cause::Nothing, "the storage kept the accelerators busy", evidence, sets))
    }

    pub fn epoch_starts(&self) -> Option<Limit> {
        let result = self.result;
        let first_waits = self.mean(|rank| rank.first_wait_seconds);
        let is_most = first_waits >= 0.5 * self.lost_seconds()?;
        let is_supplied = result.supply? >= FULL_SUPPLY.max(result.min_au.unwrap_or(0.0));
        if !is_most || !is_supplied || result.au.is_none() || self.outages().is_some() {
            return None;
        }
        let evidence = format!(
            "The mean rank waited {} for the first batch of its {}, which is {} of the time. Longer epochs make that share smaller.",
            seconds(first_waits),
            counted(result.epochs_run, "epoch"),
            percent(first_waits / result.wall_seconds)
        );
        Some(Limit::new(Cause::EpochStarts, "the wait for each epoch's first batch", evidence, Vec::new()))
    }
}
