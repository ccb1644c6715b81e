//! Puts together what each host has measured of an epoch.

use serde::{Deserialize, Serialize};

use super::caching::CacheEvidence;
use super::usage::Usage;
use crate::base::diagnostic::Diagnostic;
use crate::cluster::Comm;
use crate::dataset::{Eviction, Names};
use crate::engine::{Distributions, EpochReport};
use crate::format::transform::Output;
use crate::storage::remote::StoreCounts;
use crate::storage::tier::TierCounts;

/// What was measured in one epoch of a phase, or of one member of a group.
#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub report: EpochReport,
    /// The usage of each host.
    pub usages: Vec<Usage>,
    pub eviction: Option<Eviction>,
    pub cache: Option<CacheEvidence>,
    pub names: Option<Names>,
    /// A file that was found to have holes.
    pub sparse_file: Option<String>,
    /// Whether cuFile has counted a read through POSIX calls, if it keeps such counts.
    pub has_posix_reads: Option<bool>,
    /// The largest share of time that any host waited for a CPU. This field and the fields below count from the start
    /// of the phase.
    pub cpu_wait: Option<f64>,
    pub tier: Option<TierCounts>,
    pub store: Option<StoreCounts>,
    pub transforms: Vec<(String, Output)>,
}

impl Measured {
    fn append(&mut self, mut next: Self) {
        self.report.append(next.report);
        self.usages.append(&mut next.usages);
        self.eviction = self.eviction.max(next.eviction);
        self.cache = self.cache.zip(next.cache).map(|(sum, next)| sum.plus(next));
        self.names = self.names.into_iter().chain(next.names).reduce(Names::worst);
        self.sparse_file = self.sparse_file.take().or(next.sparse_file);
        self.has_posix_reads = self.has_posix_reads.max(next.has_posix_reads);
        self.cpu_wait = self.cpu_wait.zip(next.cpu_wait).map(|(worst, next)| worst.max(next));
        self.tier = self.tier.zip(next.tier).map(|(sum, next)| sum.plus(next));
        self.store = self.store.take().zip(next.store).map(|(sum, next)| sum.plus(next));
        self.transforms.iter_mut().zip(next.transforms).for_each(|((_, sum), (_, next))| sum.add(next));
    }
}

/// Replaces this host's measurements with the combined measurements of all hosts.
pub fn gather(comm: &Comm, members: &mut Vec<Measured>) -> Result<(), Diagnostic> {
    add_up(comm, members, Measured::append)
}

pub fn gather_distributions(comm: &Comm, members: &mut Vec<Distributions>) -> Result<(), Diagnostic> {
    add_up(comm, members, |sum, next| sum.add(&next))
}

fn add_up<T: Serialize + for<'de> Deserialize<'de>>(
    comm: &Comm,
    members: &mut Vec<T>,
    add: fn(&mut T, T),
) -> Result<(), Diagnostic> {
    if !comm.is_alone() {
        let mut hosts = comm.exchange::<Vec<T>>(members)?.into_iter();
        *members = hosts.next().unwrap_or_default();
        hosts.for_each(|next| members.iter_mut().zip(next).for_each(|(sum, next)| add(sum, next)));
    }
    Ok(())
}
