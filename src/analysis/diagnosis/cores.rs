//! The test for a host that has too few cores, and the count of workers that `preprocess` needs.

use super::case::{Case, Limit, name_of};
use crate::analysis::cores::Shortage;
use crate::base::human::{cores, counted, percent};
use crate::result::{Cause, FULL_AU};

/// If the accelerators got less than this share of what the cores allow, something else held them back as well.
const MIN_EXPLAINED_SHARE: f64 = 0.7;

impl Case<'_> {
    pub fn too_few_cores(&self) -> Option<Limit> {
        let shortage = Shortage::of(self)?;
        let allowed = shortage.max_au();
        let fed = self.result.au.into_iter().chain(self.result.supply).fold(1.0, f64::min);
        let floor = self.result.min_au.unwrap_or(0.0);
        let explains_all = fed >= MIN_EXPLAINED_SHARE * allowed;
        if allowed >= floor && (!explains_all || allowed >= FULL_AU) {
            return None;
        }
        if !explains_all && self.is_mostly_backing_off() {
            return None;
        }
        let count = format!("The cores allow an AU of {}: {}.", percent(allowed), shortage.describe());
        let is_preprocess = shortage.for_preprocess > shortage.needed / 2.0;
        if !is_preprocess
            && self.is_cpu_bound()
            && let Some(limit) = self.decoding().or_else(|| self.client_cpu())
        {
            return Some(Limit { evidence: format!("{} {count}", limit.evidence), ..limit });
        }
        let mut sentences = vec![count];
        if shortage.for_preprocess > 0.0 {
            sentences.push(format!("`preprocess` takes {}.", cores(shortage.for_preprocess)));
        }
        sentences.extend(self.too_few_workers());
        if !explains_all {
            sentences.push(format!(
                "Samples arrived at only {} of the demand, so more cores may not be enough.",
                percent(fed)
            ));
        }
        let sets = if self.run.simulated {
            vec![format!("{}={}", self.qualified("cluster.cores"), shortage.needed.ceil())]
        } else {
            self.fewer_ranks()
        };
        Some(Limit::new(Cause::ClientCpu, name_of(Cause::ClientCpu), sentences.join(" "), sets))
    }

    /// A sentence that says how many workers `preprocess` needs, if a rank has fewer.
    pub fn too_few_workers(&self) -> Option<String> {
        let needed = self.plan.workers_for_preprocess().filter(|needed| *needed > self.phase.workers)?;
        Some(format!(
            "Whatever the cores, `preprocess` alone needs {} for each rank, and `workers` is {}.",
            counted(needed, "worker"),
            if self.phase.reads_inline { 0 } else { self.phase.workers }
        ))
    }
}
