//! The tests for bottlenecks that faster storage would not remove.

use super::case::{Case, Limit, name_of};
use crate::base::human::{self, bandwidth, counted, large, percent, seconds};
use crate::lang::spec::{Decode, Rate, Verb};
use crate::result::Cause;
use crate::result::MAX_CPU_WAIT_SHARE;

impl Case<'_> {
    pub fn is_cpu_bound(&self) -> bool {
        self.warning("client_bound").is_some()
    }

    pub fn rate(&self) -> Option<Limit> {
        let result = self.result;
        let (share, allowed) = match (self.phase.rate, &self.phase.group) {
            (Some(Rate::Bytes(limit)), _) => {
                ((result.bytes + result.overhead_bytes) as f64 / result.seconds / limit, bandwidth(limit))
            }
            (Some(Rate::Requests(limit)), _) => {
                (result.requests_per_second? / limit, format!("{} requests/s", large(limit)))
            }
            (None, Some((group, _))) if let Some(Rate::Requests(limit)) = group.rate => {
                let of_group =
                    self.run.phases.iter().find(|phase| phase.job == result.job && phase.name == group.name)?;
                (of_group.turns_per_second? / limit, format!("{} turns/s", large(limit)))
            }
            _ => return None,
        };
        let evidence = format!("It kept to the {allowed} that it was allowed.");
        (share >= 0.95).then(|| Limit::new(Cause::Rate, "its own `rate`", evidence, self.set("rate", "none")))
    }

    /// `handover` is the limit if it rules out the floor, or if the wait for data is small beside it. Without a floor, it
    /// is the limit if it outweighs the wait for data.
    pub fn handover(&self) -> Option<Limit> {
        let steps = self.phase.steps.as_ref()?;
        let best_au = steps.best_au()?;
        let outweighs_data = |factor: f64| self.handover_seconds() > factor * self.mean(|rank| rank.data_wait_seconds);
        steps.min_au.map_or(outweighs_data(1.0), |floor| best_au < floor || outweighs_data(4.0)).then(|| {
            let time = seconds(steps.handover.seconds());
            let evidence = format!("That takes {time} before each step, and allows an AU of {}.", percent(best_au));
            Limit::new(Cause::Link, "the `handover` of its batches", evidence, self.set("handover", "none"))
        })
    }

    /// The mean rank's time in `handover`, without the first step of each epoch.
    fn handover_seconds(&self) -> f64 {
        let best_au = self.phase.steps.as_ref().and_then(|steps| steps.best_au()).unwrap_or(1.0);
        self.mean(|rank| rank.compute_seconds) * (1.0 / best_au - 1.0)
    }

    pub fn link(&self) -> Option<Limit> {
        self.phase.steps.as_ref()?.link?;
        let link = self.mean(|rank| rank.delivery_wait_seconds) - self.handover_seconds();
        let data = self.mean(|rank| rank.data_wait_seconds);
        let evidence = format!("The mean rank waited {} for its link, and {} for data.", seconds(link), seconds(data));
        (link > data).then(|| {
            Limit::new(Cause::Link, "the link from the host to the accelerator", evidence, self.set("deliver", "host"))
        })
    }

    pub fn sleeps(&self) -> Option<Limit> {
        let asleep = self.sleep_seconds();
        let mut evidence = format!(
            "That took them {} in all, and they waited {} for storage.",
            seconds(asleep),
            seconds(self.io_seconds())
        );
        if let Some(sentence) = self.too_few_workers() {
            evidence = format!("{evidence} {sentence}");
        }
        (asleep > self.io_seconds()).then(|| {
            Limit::new(
                Cause::Preprocessing,
                "its workers' `preprocess` and `think` time",
                evidence,
                self.more_in_flight(2),
            )
        })
    }

    pub fn decoding(&self) -> Option<Limit> {
        let decoding = self.result.decode_seconds;
        let cpu = self.result.cpu_seconds;
        let rival = if self.is_cpu_bound() { cpu - decoding } else { self.io_seconds() };
        if self.phase.decode == Decode::None || decoding <= rival {
            return None;
        }
        let sets = match self.is_cpu_bound() {
            true if self.phase.transforms.is_some() => {
                [self.set("transform", "none"), self.set("decode", "none")].concat()
            }
            true => self.set("decode", "none"),
            false => self.more_in_flight(2),
        };
        let mut evidence =
            format!("Decoding took {} of the {} of processor time.", seconds(decoding.min(cpu)), seconds(cpu));
        if self.phase.decode == Decode::Verify {
            evidence += " That includes the checks of `decode = verify`, which no real job makes.";
        }
        Some(Limit::new(Cause::Decoding, "decoding", evidence, sets))
    }

    /// The processes' calls were always in flight, so they could have used more of them at once.
    pub fn mpi_library(&self) -> Option<Limit> {
        self.warning("one_call_at_a_time")?;
        let concurrency = self.result.concurrency.as_ref()?;
        let processes = self.result.hosts.len() as u64;
        let evidence = format!(
            "It declares {} in flight, and ran in {}. Start a process for each rank, with one worker each.",
            counted(concurrency.declared, "request"),
            if processes == 1 { "1 process".into() } else { format!("{processes} processes") }
        );
        (concurrency.reached >= 0.8 * processes as f64).then(|| {
            Limit::new(
                Cause::MpiLibrary,
                "the MPI library, which makes one call at a time in a process",
                evidence,
                Vec::new(),
            )
        })
    }

    pub fn client_cpu(&self) -> Option<Limit> {
        if !self.is_cpu_bound() || self.is_mostly_backing_off() {
            return None;
        }
        let result = self.result;
        let cores: u64 = result.hosts.iter().map(|host| host.cores as u64).sum();
        let busy = format!(
            "wlrun kept {} of {} busy",
            human::figure(result.cpu_seconds / result.seconds),
            counted(cores, "core")
        );
        let starved = result.cpu_wait_share.filter(|share| *share >= MAX_CPU_WAIT_SHARE);
        let evidence = match starved {
            Some(share) => format!("{busy}, and waited for a CPU for {} of the time.", percent(share)),
            None => format!("{busy}."),
        };
        let is_buffered = self.phase.verb == Verb::Read && self.suits_direct_io();
        let sets = match self.larger_requests() {
            _ if starved.is_none() && self.part.ranks * self.phase.workers < cores => {
                self.set("workers", cores.div_ceil(self.part.ranks))
            }
            Some(sets) => sets,
            None if is_buffered => self.set("io", "direct"),
            None => self.fewer_ranks(),
        };
        Some(Limit::new(Cause::ClientCpu, name_of(Cause::ClientCpu), evidence, sets))
    }
}
