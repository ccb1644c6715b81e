//! Compares the cores that a phase's ranks need with the cores that their hosts have.

use super::subject::Subject;
use crate::base::human::{cores, counted};
use crate::result::HostResult;

/// A host that has fewer cores than it takes to keep its accelerators fully busy.
pub struct Shortage<'a> {
    pub host: &'a HostResult,
    pub needed: f64,
    pub usable: f64,
    /// The part of `needed` that is for `preprocess`.
    pub for_preprocess: f64,
    is_only_host: bool,
}

impl<'a> Shortage<'a> {
    /// Finds the host with the greatest shortage. A `preprocess` that sleeps needs no cores.
    pub fn of(subject: &Subject<'a>) -> Option<Self> {
        let declared = subject.plan.cores_per_accelerator.unwrap_or(0.0);
        let sleepers = subject.members().into_iter().filter(|member| member.phase.preprocess_sleeps);
        let asleep: f64 = sleepers.filter_map(|member| member.plan.cores_per_accelerator).sum();
        let per_rank = subject.result.cores_per_accelerator? - asleep;
        let of_host = |host: &'a HostResult| {
            Some(Self {
                host,
                needed: per_rank * host.ranks as f64,
                usable: host.usable_cores?,
                for_preprocess: (declared - asleep) * host.ranks as f64,
                is_only_host: subject.result.hosts.len() == 1,
            })
        };
        let short = subject.result.hosts.iter().filter_map(of_host).filter(|host| host.needed > host.usable);
        short.min_by(|a, b| a.max_au().total_cmp(&b.max_au()))
    }

    /// The highest AU that the host's cores can sustain.
    pub fn max_au(&self) -> f64 {
        self.usable / self.needed
    }

    /// A clause such as `feeding 4 ranks takes 12 cores, and the host has 2 cores`.
    pub fn describe(&self) -> String {
        let host = if self.is_only_host { "the host".into() } else { format!("host {}", self.host.host) };
        let ranks = counted(self.host.ranks, "rank");
        format!("feeding {ranks} takes {}, and {host} has {}", cores(self.needed), cores(self.usable))
    }
}
