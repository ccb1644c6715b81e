//! Works out how much of what a phase read came from this host's memory, and not from the storage.
//!
//! On a local file system the kernel counts what it fetches. Elsewhere, and beside other readers, a model of the page
//! cache follows the requests, and the kernel is asked what was cached beforehand. `docs/metrics.md` has the rules.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::usage::{ConcurrentActivity, Usage};
use crate::base::host;
use crate::base::units::Bytes;
use crate::dataset::{self, Eviction, MayTouch, Resident};
use crate::engine::{Counters, EpochReport, PageCache};
use crate::lang::expr::{Shuffle, Stage};
use crate::lang::spec::{BoundPhase, Cache, Io, Verb};
use crate::plan::Epoch;
use crate::storage::cache::{self, Medium, Residency};
use crate::storage::{Directory, Observed};

const PAGE: f64 = 4096.0;
/// The bytes that count as fetched where every request goes to the storage.
const EVERYTHING: f64 = 1e30;

/// The page cache model of each folder, which all phases and jobs of a run share.
#[derive(Default)]
pub struct PageCaches(HashMap<PathBuf, Arc<PageCache>>);

/// Follows the caching of one phase on this host.
#[derive(Clone)]
pub struct CacheWatch {
    directory: Arc<Directory>,
    pub medium: Medium,
    /// Whether the kernel's count of fetched bytes is complete, and this phase's alone.
    is_counted: bool,
    pub model: Option<Arc<PageCache>>,
}

/// What was known of an epoch's data before it started.
pub enum Beforehand {
    Cold,
    /// The sample has only the files whose names were cached. If the kernel hides the pages of the other files, the
    /// presumed share applies.
    Sampled {
        resident: Resident,
        presumed: f64,
    },
    /// Nobody can see the cache, so the share is judged from the sizes of the data and of memory.
    Presumed(f64),
}

/// The bytes that one host, or all hosts together, fetched from storage or found cached in one epoch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CacheEvidence {
    fetched: f64,
    cached_beforehand: f64,
}

impl CacheEvidence {
    pub fn plus(self, other: Self) -> Self {
        Self {
            fetched: self.fetched + other.fetched,
            cached_beforehand: self.cached_beforehand + other.cached_beforehand,
        }
    }
}

impl CacheWatch {
    pub fn new(
        phase: &BoundPhase,
        directory: Arc<Directory>,
        concurrent_activity: ConcurrentActivity,
        models: &mut PageCaches,
    ) -> Self {
        let medium = match cache::medium(&directory) {
            // The tier's file is local, and the page cache holds it like any other.
            Medium::Store if phase.tier.is_some() => Medium::Uncounted,
            medium => medium,
        };
        let is_counted = medium == Medium::Counted && concurrent_activity < ConcurrentActivity::Readers;
        let is_buffered = phase.io != Io::Direct || medium == Medium::Zfs;
        let needs_model = is_buffered
            && !is_counted
            && !matches!(medium, Medium::Store | Medium::Memory)
            && !phase.evicts_each_unit();
        let new_model = || Arc::new(PageCache::new(host::memory_bytes()));
        let model = needs_model.then(|| models.0.entry(directory.path().into()).or_insert_with(new_model).clone());
        Self { directory, medium, is_counted, model }
    }

    /// Call this after the eviction, if there was one. `ranks` are this host's ranks, and `memory` is the memory of all
    /// hosts.
    pub fn before_epoch(
        &self,
        epoch: &Epoch,
        eviction: Option<Eviction>,
        ranks: Range<u64>,
        memory: u64,
        may_touch: MayTouch,
    ) -> Beforehand {
        let phase = &epoch.schedule.phase;
        let Some(model) = &self.model else { return Beforehand::Cold };
        if eviction.is_some() {
            model.evict_all();
        }
        // After its first epoch, the model knows what a dataset has in the cache.
        let is_news = phase.cache == Cache::Keep && (epoch.index == 0 || phase.model().is_some());
        let presumed = (memory as f64 / epoch.schedule.files.payload()).powi(2).min(1.0);
        match self.medium {
            _ if phase.verb != Verb::Read || self.directory.location.is_remote() => Beforehand::Cold,
            Medium::Zfs | Medium::Gpfs => Beforehand::Presumed(presumed),
            _ if is_news || eviction == Some(Eviction::Failed) => {
                let sample = Resident::sample(&self.directory, epoch, ranks, may_touch);
                sample.map_or(Beforehand::Presumed(presumed), |resident| Beforehand::Sampled { resident, presumed })
            }
            _ => Beforehand::Cold,
        }
    }

    /// `report` and `usage` are this host's. Returns `None` unless the phase read from a file system.
    pub fn after_epoch(
        &self,
        epoch: &Epoch,
        (beforehand, observed): (&Beforehand, &Observed),
        (report, usage): (&EpochReport, &Usage),
        first_rank: u64,
    ) -> Option<CacheEvidence> {
        if epoch.schedule.phase.verb != Verb::Read || self.medium == Medium::Store {
            return None;
        }
        if report.readers().is_empty() {
            return Some(CacheEvidence { fetched: 0.0, cached_beforehand: 0.0 });
        }
        let total = total_of(report);
        let bytes = data_bytes(&total).as_f64();
        let claimed = report.readers().iter().map(|rank| rank.claimed_units).max().unwrap_or(0);
        let share_beforehand = match beforehand {
            Beforehand::Cold if self.model.is_some() && epoch.schedule.phase.cache != Cache::Keep => {
                observed.cached_share()
            }
            Beforehand::Cold => 0.0,
            Beforehand::Sampled { presumed, .. } if observed.is_hidden => *presumed,
            Beforehand::Sampled { resident, .. } => resident.share_of_first(claimed).max(observed.cached_share()),
            Beforehand::Presumed(share) => *share,
        };
        let modelled = |fetched: Bytes| bytes * fetched.as_f64() / total.pages.requested.as_f64();
        let has_reread_after_open = total.pages.fetched_per_open.as_f64() > 1.01 * total.pages.fetched.as_f64();
        let fetched = match usage.device_bytes {
            _ if self.medium == Medium::Memory => 0.0,
            Some(fetched) if self.is_counted => fetched as f64,
            _ if total.pages.requested.is_zero() => EVERYTHING,
            _ if self.medium != Medium::Fuse || report.failure.is_some() => modelled(total.pages.fetched),
            _ if observed.is_bypassed => EVERYTHING,
            _ if observed.keeps_pages || observed.is_hidden || !has_reread_after_open => modelled(total.pages.fetched),
            // The workers' opens found no pages, but may have missed them in a large file. Opening a file that was read
            // shows whether this mount keeps its pages from one open to the next.
            _ => {
                let last_unit = report.readers()[0].claimed_units.saturating_sub(1);
                let share = epoch.share(first_rank);
                let residency = |unit| dataset::residency_of_unit(&self.directory, epoch, &share, unit, &|_, _| true);
                match [0, last_unit].into_iter().filter(|unit| *unit < share.units).map(residency).collect::<Vec<_>>()[..]
                {
                    [Residency::Bypassed, _] => EVERYTHING,
                    [Residency::Share(0.0), Residency::Share(0.0)] => modelled(total.pages.fetched_per_open),
                    _ => modelled(total.pages.fetched),
                }
            }
        };
        Some(CacheEvidence { fetched, cached_beforehand: bytes * share_beforehand })
    }
}

fn total_of(report: &EpochReport) -> Counters {
    let mut total = Counters::default();
    report.readers().iter().for_each(|rank| total.add(&rank.counters));
    total
}

/// The bytes that were read, without footers and indexes, which are expected to be cached.
pub fn data_bytes(counters: &Counters) -> Bytes {
    counters.payload + counters.overhead - counters.index_bytes
}

/// The share of an epoch's reads that memory served. Every argument covers all hosts.
pub fn cached_share(epoch: &Epoch, report: &EpochReport, evidence: CacheEvidence, major_faults: Option<u64>) -> f64 {
    let total = total_of(report);
    let bytes = data_bytes(&total).as_f64();
    if bytes == 0.0 {
        return 0.0;
    }
    let mut share = (1.0 - evidence.fetched / bytes).max(evidence.cached_beforehand / bytes);
    // On a dataset larger than memory, each scattered read costs the storage a request. On a small one, the pages
    // and the read-ahead of earlier reads serve later ones, though every byte was fetched once.
    let phase = &epoch.schedule.phase;
    if phase.io != Io::Direct
        && let Some(seeks) = seeks(epoch, report)
    {
        share = share.max(1.0 - evidence.fetched / PAGE / seeks);
        if phase.io == Io::Mmap
            && let Some(faults) = major_faults
        {
            share = share.max(1.0 - faults as f64 / seeks);
        }
    }
    share.clamp(0.0, 1.0)
}

/// How many places an epoch has read, if the stream scatters parts of files over the whole dataset.
pub fn seeks(epoch: &Epoch, report: &EpochReport) -> Option<f64> {
    let units: u64 = report.readers().iter().map(|rank| rank.claimed_units).sum();
    Some((units as f64 * seeks_per_unit(epoch)?).min(total_of(report).requests as f64))
}

/// How many places a unit reads, if the stream scatters parts of files over the whole dataset.
pub fn seeks_per_unit(epoch: &Epoch) -> Option<f64> {
    let stages = || epoch.schedule.phase.stages.iter().map(|(stage, _)| stage);
    let after_split = || stages().skip_while(|stage| !matches!(stage, Stage::Split(_)));
    let scatter = after_split().position(|stage| matches!(stage, Stage::Shuffle(Shuffle::All) | Stage::Draw { .. }))?;
    let are_neighbours_grouped = after_split().take(scatter).any(|stage| matches!(stage, Stage::Group(_)));
    // A window of scattered documents reads one place in each document that it touches.
    let packs_scattered = after_split().skip(scatter).any(|stage| matches!(stage, Stage::Pack(_)));
    let window = epoch.schedule.phase.window_bytes().filter(|_| packs_scattered);
    let per_piece = window.map_or(1.0, |bytes| 1.0 + (bytes - 1) as f64 / epoch.schedule.files.mean_sample_bytes());
    Some(if are_neighbours_grouped { 1.0 } else { per_piece * epoch.pieces as f64 / epoch.units as f64 })
}
