//! What an epoch asks of storage: bytes, requests and opens.

use super::list::{List, Measure};
use super::schedule::Epoch;
use crate::expr::{Split, Stage};
use crate::format::{self, Estimate, Part};
use crate::random::Key;
use crate::spec::Open;

/// Up to this many pieces are all visited; of more, a sample is.
const SHORT_WALK: u128 = 20_000;
/// Blocks of unequal size have no other way to an exact total, so they get a longer walk.
const LONG_WALK: u128 = 2_000_000;
const SAMPLED_RANKS: u64 = 16;
const SAMPLED_PIECES: u64 = 4096;

/// Summed over ranks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub payload: u128,
    pub payload_is_exact: bool,
    /// `payload` is unused here.
    pub moved: Estimate,
    pub requests_are_exact: bool,
    pub opens: f64,
    pub opens_are_exact: bool,
}

pub fn of(epoch: &Epoch) -> Cost {
    let schedule = &epoch.schedule;
    let (phase, content) = (&schedule.phase, &schedule.content);
    let has_blocks = phase.has_stage(|stage| matches!(stage, Stage::Split(Split::Blocks(_))));
    let (first, sample_bytes) = (epoch.share(0), content.sample.fixed_bytes());
    let is_whole_dataset =
        schedule.covers_dataset() && epoch.samples_read == epoch.samples_listed && sample_bytes.is_some();
    let is_alike = first.list.same_bytes;
    let longest_walk = if has_blocks && !is_alike && !is_whole_dataset { LONG_WALK } else { SHORT_WALK };
    let is_walked = epoch.pieces.max(schedule.ranks.into()) <= longest_walk;

    let mut tally = Tally { epoch, sum: Estimate::default(), opens: 0.0, pieces: 0.0 };
    if is_walked {
        tally.walk()
    } else {
        tally.sample()
    }
    let scale = epoch.pieces as f64 / tally.pieces;
    let Estimate { payload, framing, over_read, requests, .. } = tally.sum;
    let moved =
        Estimate { framing: framing * scale, over_read: over_read * scale, requests: requests * scale, ..tally.sum };

    let (payload, payload_is_exact) = match sample_bytes {
        Some(bytes) if !has_blocks => (epoch.samples_read.saturating_mul(bytes.into()), true),
        None if !has_blocks => ((epoch.samples_read as f64 * content.sample.mean_bytes()).round() as u128, false),
        _ if is_alike => (epoch.pieces.saturating_mul((payload / tally.pieces).round() as u128), true),
        _ if is_whole_dataset => (bytes_of_all_blocks(epoch), true),
        _ => ((payload * scale).round() as u128, is_walked),
    };
    let draws = phase.has_stage(|stage| matches!(stage, Stage::Draw { .. }));
    let opens_every_piece =
        (schedule.takes_whole_files() && !draws) || (phase.open == Open::PerUnit && epoch.pieces == epoch.units);
    // A sample can miss opens that are rare, but each worker opens a file and each file is opened.
    let files_touched =
        if draws { 0.0 } else { payload as f64 / (content.sample.mean_bytes() * content.samples_per_file as f64) };
    let fewest_opens = files_touched.floor().max(epoch.units.min((schedule.ranks * phase.workers).into()) as f64);
    // A rank syncs the files that it wrote parts of at the end, and opens them again for that.
    let reopens = if phase.fsync && !schedule.takes_whole_files() && schedule.files > 1 {
        let pairs = schedule.files as f64 * schedule.ranks as f64;
        (pairs * -libm::expm1(-tally.opens * scale / pairs) - schedule.ranks as f64).max(0.0)
    } else {
        0.0
    };
    Cost {
        payload,
        payload_is_exact,
        moved,
        requests_are_exact: (is_walked || is_alike) && !content.format.is_table(),
        opens: if opens_every_piece {
            epoch.pieces as f64
        } else {
            (tally.opens * scale).max(fewest_opens).min(epoch.pieces as f64)
        } + reopens,
        opens_are_exact: reopens == 0.0 && (opens_every_piece || (is_walked && phase.workers == 1)),
    }
}

/// For files of one size: blocks of a file include its framing, but blocks of samples do not.
fn bytes_of_all_blocks(epoch: &Epoch) -> u128 {
    let schedule = &epoch.schedule;
    let content = &schedule.content;
    let by_samples = schedule.phase.has_stage(|stage| *stage == Stage::Split(Split::Samples));
    let (part, parts) =
        if by_samples { (Part::rows(content, 0, 1), content.samples_per_file) } else { (Part::Whole, 1) };
    let (start, end) = format::byte_range(content, 0, part).unwrap_or_default();
    let readers = if schedule.shard().is_some() { 1 } else { schedule.ranks };
    (u128::from((end - start) * parts) * u128::from(schedule.files)).saturating_mul(readers.into())
}

struct Tally<'a> {
    epoch: &'a Epoch,
    sum: Estimate,
    opens: f64,
    pieces: f64,
}

impl Tally<'_> {
    fn walk(&mut self) {
        for rank in 0..self.epoch.schedule.ranks {
            let share = self.epoch.share(rank);
            for unit in 0..share.units {
                (0..share.list.amount_in(Measure::Pieces, unit)).for_each(|nth| self.add(&share.list, unit, nth));
            }
        }
    }

    fn sample(&mut self) {
        let (ranks, key) = (self.epoch.schedule.ranks, Key::new(0, "estimate"));
        let shares = (0..ranks).step_by(ranks.div_ceil(SAMPLED_RANKS) as usize).map(|rank| self.epoch.share(rank));
        let mut shares: Vec<_> = shares.filter(|share| share.units > 0).collect();
        if shares.is_empty() {
            shares.extend((0..ranks).map(|rank| self.epoch.share(rank)).find(|share| share.units > 0));
        }
        for (draw, share) in (0..SAMPLED_PIECES).zip(shares.iter().cycle()) {
            let unit = key.below(2 * draw, share.units);
            self.add(&share.list, unit, key.below(2 * draw + 1, share.list.amount_in(Measure::Pieces, unit)));
        }
    }

    fn add(&mut self, list: &List, unit: u64, nth: u64) {
        let (phase, piece) = (&self.epoch.schedule.phase, list.piece(unit, nth));
        let one = format::estimate(&self.epoch.schedule.content, piece.file, piece.part, phase.request);
        let sum = &mut self.sum;
        sum.smallest_request =
            if self.pieces == 0.0 { one.smallest_request } else { sum.smallest_request.min(one.smallest_request) };
        sum.largest_request = sum.largest_request.max(one.largest_request);
        sum.decoded_at_once = sum.decoded_at_once.max(one.decoded_at_once);
        sum.payload += one.payload;
        sum.framing += one.framing;
        sum.over_read += one.over_read;
        sum.requests += one.requests;
        self.pieces += 1.0;

        // Workers take units as they come free; taking them in turn is the usual outcome.
        let previous = match unit.checked_sub(phase.workers) {
            _ if nth > 0 => Some(list.piece(unit, nth - 1)),
            Some(unit) if phase.open == Open::PerFile => {
                Some(list.piece(unit, list.amount_in(Measure::Pieces, unit) - 1))
            }
            _ => None,
        };
        self.opens += f64::from(previous.is_none_or(|previous| previous.file != piece.file));
    }
}
