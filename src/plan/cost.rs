//! What an epoch asks of storage: bytes, requests and opens.

use std::collections::HashMap;

use super::cursor::{Cursor, Op};
use super::list::{List, Measure, Piece};
use super::opens::{KeptPieces, Opening};
use super::schedule::{Epoch, Schedule};
use super::sizes::SizeTally;
use crate::base::random::Key;
use crate::base::units::Bytes;
use crate::format::{Estimate, Fragment, Part, Rows};
use crate::lang::expr::{Split, Stage};
use crate::lang::spec::{Content, MAX_REQUEST, Open, Sample, Slab, Verb};

/// Up to this many pieces, every piece is costed. Beyond that, a random sample is costed.
const SHORT_WALK: u128 = 20_000;
/// Existing files and unequal blocks have no other way to an exact total, so they get a longer walk.
const LONG_WALK: u128 = 2_000_000;
const SAMPLED_RANKS: u64 = 16;
const SAMPLED_PIECES: u64 = 4096;
const SKETCHED_PIECES: u64 = 8;

/// The cost of an epoch, summed over ranks.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub payload: u128,
    pub payload_is_exact: bool,
    /// In this estimate, `payload` is unused and `index_bytes` is for a single open.
    pub moved: Estimate,
    pub sizes: SizeTally,
    pub requests_are_exact: bool,
    pub opens: f64,
    pub opens_are_exact: bool,
    /// The opens after which an index is read.
    pub index_reads: f64,
    /// How often a worker turns to another file, even one that is open.
    pub file_changes: f64,
    /// The opens before the first epoch's workers start, which `opens` leaves out.
    pub opens_at_start: f64,
    /// The bytes that are read to open the files that are kept, besides the indexes that `index_reads` counts.
    pub opening_bytes: f64,
}

/// Costs an epoch. A sketch has the same payload, but only a rough count of requests and opens.
pub fn of(epoch: &Epoch, is_sketch: bool) -> Cost {
    let schedule = &epoch.schedule;
    let (phase, files) = (&schedule.phase, &schedule.files);
    if let Some(tree) = &files.folder_tree {
        // The requests depend on what else the folders hold, and on how the storage fills its pages.
        let requests = super::listing::total(epoch, tree, |holdings| holdings.filled_pages(phase.remote));
        return Cost {
            moved: Estimate { requests: requests as f64, ..Estimate::default() },
            opens: epoch.pieces as f64,
            payload_is_exact: true,
            opens_are_exact: true,
            ..Cost::default()
        };
    }
    if phase.moves_no_bytes {
        let calls = match &files.trees_of {
            Some(content) => content.tree().directories(),
            None if phase.verb == Verb::Delete => files.objects(0).len() as u64 + u64::from(files.format.is_folder()),
            None => 1,
        };
        let moved = Estimate { requests: epoch.pieces as f64 * calls as f64, ..Estimate::default() };
        return Cost {
            moved,
            opens: if phase.verb.is_metadata() { 0.0 } else { epoch.pieces as f64 },
            payload_is_exact: true,
            requests_are_exact: true,
            opens_are_exact: true,
            ..Cost::default()
        };
    }
    let has_blocks = phase.has_stage(|stage| matches!(stage, Stage::Split(Split::Blocks(_))));
    let is_whole_dataset = schedule.covers_dataset() && epoch.samples_read == epoch.samples_listed;
    let is_alike = epoch.share(0).list.same_bytes;
    // Some chunks of scattered records have gaps inside, which their blocks include.
    let has_gaps = files.format.descriptor().has_scattered_records
        && phase.has_stage(|stage| *stage == Stage::Split(Split::Chunks));
    let are_files_cut_alike = is_whole_dataset && files.are_alike() && !has_gaps;
    let window = phase.window_bytes();
    let is_sliced = phase.takes_tensor_slices();
    let has_formula =
        window.is_some() || is_sliced || files.content().is_some() && (!has_blocks || is_alike || are_files_cut_alike);
    // The time to cost a piece grows with its number of ranges, and a column of an array has many.
    let ranges = match window {
        Some(bytes) => bytes as f64 / files.mean_sample_bytes(),
        None if is_sliced => f64::MAX,
        None => files.estimate(first_file(epoch), Part::Whole, MAX_REQUEST).requests,
    };
    let effort = (ranges as u128).clamp(1, 512);
    let longest_walk =
        if has_formula { SHORT_WALK } else { LONG_WALK } / if has_blocks { 1 } else { effort.div_ceil(8) };
    let is_sketch = is_sketch && has_formula;
    let is_walked =
        epoch.pieces.max(schedule.ranks.into()) <= if is_sketch { SKETCHED_PIECES.into() } else { longest_walk };

    let mut tally = Tally {
        epoch,
        sum: Estimate::default(),
        sizes: SizeTally::default(),
        opens: 0.0,
        pieces: 0.0,
        open_object: None,
        later_nodes: LaterNodes::default(),
        kept: HashMap::new(),
        file_changes: 0.0,
        first_node_bytes: 0.0,
    };
    if is_walked {
        tally.walk()
    } else {
        tally.sample(if is_sketch { SKETCHED_PIECES } else { SAMPLED_PIECES / effort.div_ceil(32) as u64 })
    }
    let scale = epoch.pieces as f64 / tally.pieces;
    let Estimate { payload, framing, over_read, requests, further_opens, is_rough, .. } = tally.sum;
    let mut moved = Estimate {
        framing: framing * scale,
        over_read: over_read * scale,
        requests: requests * scale,
        index_bytes: tally.sum.index_bytes / tally.pieces,
        ..tally.sum.clone()
    };

    let readers = schedule.passes();
    // Blocks, and the ranges that a partial write left, need not be whole samples.
    let has_whole_samples = !has_blocks && schedule.written.is_none();
    let (payload, payload_is_exact) = match files
        .selected_content()
        .filter(|content| has_whole_samples && !content.shrinks())
    {
        _ if let Some(bytes) = window => (epoch.samples_read * u128::from(bytes), true),
        _ if is_sliced && is_walked => (payload.round() as u128, !is_rough),
        _ if is_sliced => {
            let mean_slice = files.mean_sample_bytes() / schedule.ranks_per_replica() as f64;
            ((epoch.samples_read as f64 * mean_slice).round() as u128, false)
        }
        Some(content) => match sliced_bytes(content, &files.slab) {
            Some(bytes) => (epoch.samples_read.saturating_mul(bytes.into()), true),
            None => ((epoch.samples_read as f64 * content.sample.mean_bytes()).round() as u128, false),
        },
        _ if let Some(inventory) = files.inventory.as_ref().filter(|_| is_whole_dataset) => {
            (inventory.bytes() * readers, true)
        }
        _ if has_blocks && is_alike => (epoch.pieces.saturating_mul((payload / tally.pieces).round() as u128), true),
        _ if has_blocks && has_formula => (bytes_of_all_blocks(epoch).saturating_mul(readers), true),
        _ if files.content().is_none() && is_whole_dataset && !has_blocks && files.slab.is_whole() => {
            let taken = files.entries().iter().map(|entry| u128::from(entry.payload_for(&phase.name)));
            (taken.sum::<u128>() * readers, files.has_exact_payloads())
        }
        _ => ((payload * scale).round() as u128, is_walked && !is_rough),
    };
    let draws = phase.has_stage(Stage::repeats);
    let opens_each_unit = phase.open == Open::PerUnit && epoch.pieces == epoch.units;
    let opens_every_piece = (schedule.takes_whole_files() && !draws)
        || ((opens_each_unit || phase.open == Open::PerSample) && window.is_none());
    // A sample can miss opens that are rare, but each worker opens a file and each file is opened.
    let files_touched =
        if draws { 0.0 } else { (payload as f64 / files.payload()).min(readers as f64) * files.count as f64 };
    let fewest_opens = files_touched.floor().max(epoch.units.min(schedule.all_workers().into()) as f64);
    let opens = if opens_every_piece
        || (files.format.is_folder_of_chunks()
            && !files.format.has_steps()
            && files.content().is_none_or(|content| content.samples_per_shard.is_none()))
    {
        epoch.pieces as f64
    } else if is_walked {
        tally.opens
    } else {
        (tally.opens * scale).max(fewest_opens).min(if window.is_some() { moved.requests } else { epoch.pieces as f64 })
    };
    // A rank syncs the files that it wrote parts of at the end, and opens them again for that.
    let reopens = if phase.fsync && !schedule.takes_whole_files() && files.count > 1 {
        let pairs = files.count as f64 * schedule.ranks as f64;
        (pairs * -libm::expm1(-opens / pairs) - schedule.ranks as f64).max(0.0)
    } else {
        0.0
    };
    // A worker syncs a file that it keeps without opening it again.
    let keeps_files = phase.open.keeps_files() && !opens_every_piece;
    let has_followed_files = is_walked && !files.format.is_folder_of_chunks();
    let file_changes = if has_followed_files { tally.file_changes } else { opens };
    let reopens = if keeps_files && phase.max_kept_files.is_none() { 0.0 } else { reopens };
    let (opens, further_opens) = match phase.open {
        _ if !keeps_files || has_followed_files => (opens, further_opens * scale),
        // The chunks in a folder are opened when they are needed.
        Open::AtStart if files.format.is_folder_of_chunks() => (opens, further_opens * scale),
        _ => (schedule.opens_despite_keeping(opens + further_opens * scale), 0.0),
    };
    // A write also creates objects that a read skips, and visits them in another order.
    let is_guess = is_rough || (phase.verb == Verb::Write && files.objects(0).len() > 1);
    let is_counted =
        opens_every_piece || (is_walked && phase.workers_per_list() == 1 && !files.format.is_folder_of_chunks());
    let all_opens = opens + further_opens + reopens;
    let index_reads = if files.format.has_steps() { opens } else { all_opens };
    let later_node_bytes = tally.later_nodes.bytes_per_open(scale / index_reads.max(1.0));
    moved.index_bytes += later_node_bytes;
    let opens_are_exact = is_counted && reopens == 0.0 && (!is_guess || files.objects(0).len() == 1);
    // The number of split requests is certain only if each piece follows an open, in every epoch.
    let are_splits_exact = opens_every_piece
        && !phase.persistent_workers
        && phase.repeats() == 1
        && !files.format.is_table()
        && !files.format.is_folder_of_chunks()
        && !schedule.opens_as_library();
    let is_guess = is_guess || (phase.wanted.first_request.is_some() && !are_splits_exact);
    let mut cost = Cost {
        payload,
        payload_is_exact,
        moved,
        sizes: tally.sizes,
        requests_are_exact: (is_walked || (is_alike && phase.coalesce_gap.is_none())) && !is_guess,
        opens: all_opens,
        index_reads,
        opens_are_exact,
        file_changes,
        ..Cost::default()
    };
    cost.add_openings(schedule, tally.first_node_bytes / tally.pieces + later_node_bytes);
    cost
}

impl Cost {
    /// Adds what the first open of each kept file costs. A worker reads `node_bytes` of the index of each file it uses.
    fn add_openings(&mut self, schedule: &Schedule, node_bytes: f64) {
        let opening = Opening::of(schedule);
        let has_chunk_files = schedule.files.format.is_folder_of_chunks();
        if schedule.phase.open == Open::AtStart {
            let openings = schedule.files.count as f64 * schedule.ranks as f64;
            self.opens_at_start = openings * (opening.visits + f64::from(!has_chunk_files));
            self.opening_bytes = openings * (opening.bytes + opening.usual_bytes);
            self.opens_are_exact = !has_chunk_files;
            if !has_chunk_files {
                self.opens = 0.0;
                self.moved.index_bytes = node_bytes;
            }
        } else if opening.bytes > 0.0 {
            let worker_file_pairs = schedule.worker_object_pairs(false) / schedule.files.objects(0).len() as f64;
            let openings = if has_chunk_files { self.opens.min(worker_file_pairs) } else { self.opens };
            self.opens += openings * opening.visits;
            self.opening_bytes = openings * opening.bytes;
            if !has_chunk_files {
                self.moved.index_bytes = node_bytes;
            }
        }
    }
}

fn first_file(epoch: &Epoch) -> u64 {
    epoch.schedule.files.entries().iter().position(|entry| entry.samples > 0).unwrap_or(0) as u64
}

/// The bytes that a phase takes from each sample, if all samples have the same size.
fn sliced_bytes(content: &Content, slab: &Slab) -> Option<u64> {
    match &content.sample {
        Sample::Array { shape, element } => {
            Some(slab.over(shape).iter().map(|(_, count)| count).product::<u64>() * element.bytes())
        }
        sample => sample.fixed_bytes(),
    }
}

/// The bytes of all blocks, for files of one size. Blocks of a whole file include its framing, but blocks of parts do
/// not.
fn bytes_of_all_blocks(epoch: &Epoch) -> u128 {
    let (phase, files) = (&epoch.schedule.phase, &epoch.schedule.files);
    let (samples, has) =
        (files.samples_in(0), |split| phase.has_stage(|stage| matches!(stage, Stage::Split(by) if *by == split)));
    let is_cut = has(Split::Samples) || (has(Split::Chunks) && files.chunk(0, 0).count < samples);
    let (part, parts) = if is_cut { (files.part(0, Rows { first: 0, count: 1 }), samples) } else { (Part::Whole, 1) };
    let range = files.byte_range(0, part).unwrap_or_default();
    u128::from((range.end - range.start) * parts) * u128::from(files.count)
}

struct Tally<'a> {
    epoch: &'a Epoch,
    sum: Estimate,
    sizes: SizeTally,
    opens: f64,
    pieces: f64,
    /// In a walk over files with steps: the object in which the previous piece ended.
    open_object: Option<u64>,
    later_nodes: LaterNodes,
    /// The files that each worker of the current rank keeps.
    kept: HashMap<u64, KeptPieces>,
    file_changes: f64,
    /// The sum, over the pieces, of the bytes of the nodes that a piece needs if its file has just been opened.
    first_node_bytes: f64,
}

/// Counts the nodes of an index that are read while a file stays open, after those for its first piece.
#[derive(Default)]
struct LaterNodes {
    /// The bytes of the nodes that a piece needs, and that the piece before it did not.
    bytes: f64,
    /// The sum, over those pieces, of the bytes of the file's other nodes.
    others: f64,
    pieces: f64,
    /// The bytes of all nodes of each file that has been looked at.
    by_file: HashMap<u64, u64>,
}

impl LaterNodes {
    /// A reader keeps the nodes while the file is open, so it reads none twice, in whatever order the pieces come.
    fn bytes_per_open(&self, scale: f64) -> f64 {
        (self.bytes * scale).min(self.others / self.pieces.max(1.0))
    }
}

impl Tally<'_> {
    fn walk(&mut self) {
        for rank in 0..self.epoch.schedule.ranks {
            let share = self.epoch.share(rank);
            self.kept.clear();
            (0..share.units).for_each(|unit| self.add_unit(&share.list, unit, true));
        }
    }

    fn sample(&mut self, pieces: u64) {
        let (ranks, key) = (self.epoch.schedule.ranks, Key::new(0, "estimate"));
        let shares =
            (0..ranks).step_by(ranks.div_ceil(SAMPLED_RANKS.min(pieces)) as usize).map(|rank| self.epoch.share(rank));
        let mut shares: Vec<_> = shares.filter(|share| share.units > 0).collect();
        if shares.is_empty() {
            shares.extend((0..ranks).map(|rank| self.epoch.share(rank)).find(|share| share.units > 0));
        }
        for (draw, share) in (0..pieces).zip(shares.iter().cycle()) {
            let unit = key.below(2 * draw, share.units);
            match self.epoch.schedule.phase.coalesce_gap {
                Some(_) if self.pieces >= SHORT_WALK as f64 => break,
                Some(_) => self.add_unit(&share.list, unit, false),
                None => self.add_piece(
                    &share.list,
                    unit,
                    key.below(2 * draw + 1, share.list.amount_in(Measure::Pieces, unit)),
                ),
            }
        }
    }

    fn add_piece(&mut self, list: &List, unit: u64, index: u64) {
        let previous = index.checked_sub(1).and_then(|index| list.pieces_at(unit, index).last());
        let mut previous = previous.or_else(|| self.left_open(list, unit));
        self.open_object = None;
        for piece in list.pieces_at(unit, index) {
            self.add(piece.file, &[piece.part], previous.replace(piece));
        }
    }

    /// `is_walk` says that the rank's earlier units have been added, so that the files which are kept are known.
    fn add_unit(&mut self, list: &List, unit: u64, is_walk: bool) {
        let schedule = &self.epoch.schedule;
        let mut previous = self.left_open(list, unit);
        let mut cursor = Cursor::default();
        cursor.start_unit(schedule, list, unit);
        while let Op::StartPiece = cursor.op() {
            let piece = cursor.piece();
            let parts = Vec::from_iter(cursor.parts());
            let last = Piece { part: parts[parts.len() - 1], ..piece };
            let mut open = previous.replace(last);
            self.file_changes += f64::from(open.is_none_or(|open| open.file != piece.file));
            let phase = &schedule.phase;
            if is_walk && phase.open.keeps_files() {
                open = self.kept.entry(unit % phase.workers_per_list()).or_default().take(last, phase.max_kept_files);
            }
            self.add(piece.file, &parts, open);
            cursor.skip_parts(list);
        }
    }

    /// The last piece in the file that a worker still has open when it starts `unit`. This assumes that workers take units
    /// round-robin, which is the usual outcome.
    fn left_open(&self, list: &List, unit: u64) -> Option<Piece> {
        let phase = &self.epoch.schedule.phase;
        let unit = unit.checked_sub(phase.workers_per_list()).filter(|_| !phase.open.closes_after_unit())?;
        if phase.coalesce_gap.is_some() {
            return list.sorted_pieces(unit).pop();
        }
        list.pieces_at(unit, list.amount_in(Measure::Pieces, unit) - 1).last()
    }

    /// Adds parts of a file that are read or written together. The worker still has the file of `previous` open.
    fn add(&mut self, file: u64, parts: &[Part], previous: Option<Piece>) {
        let Schedule { phase, files, .. } = &self.epoch.schedule;
        let previous = previous.filter(|_| phase.open != Open::PerSample);
        let open_file = previous.map(|piece| piece.file);
        let mut one = match phase.source {
            Some(_) => files.estimate_copy(file, phase.request.get()),
            None if phase.verb == Verb::Write => files.estimate_write(file, parts[0], phase.request.get()),
            None => files.estimate_all(file, parts, phase.request.get(), phase.coalesce_gap.map(Bytes::get)),
        };
        if let Some(first_request) = phase.wanted.first_request
            && one.index_bytes == 0.0
        {
            let opens = f64::from(open_file != Some(file) || files.format.is_folder_of_chunks()) + one.further_opens;
            one.split_first_request(first_request.get(), opens);
        }
        if let Some((_, len)) = phase.wanted.footer_request.and_then(|footer| files.tail(file, footer.get())) {
            one.index_bytes = len as f64;
        }
        self.first_node_bytes += one.node_bytes() * parts.len() as f64;
        one.sizes.iter().for_each(|(size, times)| self.sizes.add(*size, *times));
        let previous = previous.filter(|piece| piece.file == file);
        if !one.nodes.is_empty() && (previous.is_some() || parts.len() > 1) {
            let later = &mut self.later_nodes;
            if let Some(previous) = previous {
                let known = files.estimate(file, previous.part, MAX_REQUEST).nodes;
                later.bytes += one.nodes.difference(&known).map(|node| node.len as f64).sum::<f64>();
            }
            later.bytes += one.further_node_bytes;
            let all = *later.by_file.entry(file).or_insert_with(|| files.node_bytes(file));
            later.others += all.saturating_sub(one.nodes.iter().map(|node| node.len).sum()) as f64;
            later.pieces += 1.0;
        }
        let sum = &mut self.sum;
        sum.smallest_request =
            if sum.requests == 0.0 { one.smallest_request } else { sum.smallest_request.min(one.smallest_request) };
        sum.largest_request = sum.largest_request.max(one.largest_request);
        sum.decoded_at_once = sum.decoded_at_once.max(one.decoded_at_once);
        sum.payload += one.payload;
        sum.framing += one.framing;
        sum.over_read += one.over_read;
        sum.requests += one.requests;
        sum.further_opens += one.further_opens;
        if open_file != Some(file) {
            sum.further_opens += one.metadata_opens;
        } else if let (Some(open), Some((first, _))) = (self.open_object, one.end_objects) {
            sum.further_opens += f64::from(open != first);
        }
        self.open_object = one.end_objects.map(|(_, last)| last);
        sum.index_bytes += one.index_bytes * parts.len() as f64;
        sum.is_rough |= one.is_rough;
        // The fragments of a window count as one piece.
        self.pieces +=
            parts.iter().filter(|part| !matches!(part, Part::Fragment(Fragment { left: 1.., .. }))).count() as f64;
        self.opens += f64::from(open_file != Some(file));
    }
}
