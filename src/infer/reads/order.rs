//! Finds in which order the job takes its units, how the ranks share them, and how often it goes through them.

use std::collections::{HashMap, HashSet};

use super::job::Job;
use super::source::Source;
use super::units::{Piece, Unit, Units};
use crate::infer::files::masked;
use crate::infer::numbers::{median, roundest, share_of};
use crate::recording::{FileId, ThreadId};

/// In a random order, half of the moves go forward.
pub const MIN_FORWARD_SHARE: f64 = 0.85;
/// The median distance between two random places in a range, as a share of the range: 1 - 1 / √2.
const MEDIAN_DISTANCE: f64 = 0.2929;
/// A window shows only among this many moves.
const MIN_MOVES: usize = 64;
/// Among fewer moves than this, nearly all may go backwards by chance.
const MIN_REVERSED_MOVES: usize = 16;
/// This many pieces tell whether a job goes forward.
const MAX_TRIED_PIECES: usize = 100_000;
/// Within windows, only this share of the moves may leave the window, as a move to the next file does.
const MAX_LONG_MOVES: f64 = 0.15;
/// A shuffle repeats nothing until it has taken everything, but a reader may repeat a few units to fill its last batch.
const MAX_EARLY_REPEATS: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequence {
    /// The job takes one of every `stride` units.
    InOrder {
        stride: u64,
    },
    Reversed,
    Shuffled,
    /// The job shuffles within windows of this many units.
    Windowed {
        units: u64,
        are_files_shuffled: bool,
    },
    /// The job draws units at random, with replacement.
    Drawn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// The ranks divide the units anew in each epoch.
    Dealt,
    /// Each rank has the same units in every epoch.
    Fixed,
    /// Each rank has one contiguous part.
    Contiguous,
    /// Every rank takes all units in the same order.
    Same,
    /// Every rank takes all units, in its own order.
    Repeated,
}

pub struct Order {
    pub sequence: Sequence,
    pub sharing: Sharing,
    /// How often the job read each unit that it read, on average. It is `None` if the pieces do not tell.
    pub passes: Option<f64>,
    /// The job takes a file from each of this many folders in turn. It is 1 if the job goes through one folder at a time.
    pub interleaved_folders: u64,
}

impl Sharing {
    pub fn divides(self) -> bool {
        !matches!(self, Self::Same | Self::Repeated)
    }
}

impl Order {
    pub fn find(job: &Job, source: &Source, units: &Units) -> Self {
        let pieces = &units.pieces;
        if pieces.is_empty() {
            return Self {
                sequence: Sequence::Shuffled,
                sharing: Sharing::Dealt,
                passes: None,
                interleaved_folders: 1,
            };
        }
        let mut places = Places::best(job, source, pieces);
        let mut interleaved_folders = 1;
        if units.unit.is_whole_file() && places.forward_share() < MIN_FORWARD_SHARE {
            let (across, folders) = Places::across_folders(job, source, pieces);
            if across.forward_share() >= MIN_FORWARD_SHARE && across.moves.len() >= MIN_MOVES {
                places = across;
                interleaved_folders = folders;
            }
        }
        let mut order = Self {
            sequence: places.sequence(job, source, units),
            sharing: Sharing::Dealt,
            passes: None,
            interleaved_folders,
        };
        if matches!(order.sequence, Sequence::InOrder { .. } | Sequence::Windowed { .. })
            && places.are_ranks_apart(job, pieces)
        {
            order.sharing = Sharing::Contiguous;
        }
        if units.shows_repeats {
            order.count_repeats(job, pieces, units.unit);
        }
        order
    }

    fn count_repeats(&mut self, job: &Job, pieces: &[Piece], unit: Unit) {
        let key = |piece: &Piece| (piece.file, piece.offset);
        let distinct = pieces.iter().map(key).collect::<HashSet<_>>().len();
        // Workers that read ahead blur the end of the first pass.
        let early = &pieces[..(distinct * 9).div_ceil(10)];
        let mut seen_by_rank = HashSet::new();
        let by_own_rank = share_of(early, |piece| !seen_by_rank.insert((key(piece), job.rank(piece.thread))));
        let mut seen = HashSet::new();
        let by_any_rank = share_of(early, |piece| !seen.insert(key(piece)));
        let mut passes = pieces.len() as f64 / distinct as f64;
        let mut times_read: HashMap<_, u64> = HashMap::new();
        pieces.iter().for_each(|piece| *times_read.entry(key(piece)).or_default() += 1);
        // Draws take some units more often than others.
        let is_even = passes >= 1.5 && share_of(times_read.values(), |times| *times as f64 == passes.round()) > 0.7;
        if !is_even && by_own_rank > MAX_EARLY_REPEATS && self.sequence == Sequence::Shuffled && distinct >= 8 {
            self.sequence = Sequence::Drawn;
            return;
        }
        // For each unit, how many ranks have read it.
        let mut ranks: HashMap<_, u32> = HashMap::new();
        if job.ranks > 1 {
            let pairs: HashSet<_> = pieces.iter().map(|piece| (key(piece), job.rank(piece.thread))).collect();
            pairs.into_iter().for_each(|(key, _)| *ranks.entry(key).or_default() += 1);
        }
        let read_by_all = share_of(ranks.values(), |ranks| *ranks == job.ranks);
        let read_by_one = share_of(ranks.values(), |ranks| *ranks == 1);
        if by_any_rank - by_own_rank > 0.15 || (read_by_all > 0.9 && passes < 1.1 * f64::from(job.ranks)) {
            let is_same_order = self.sequence != Sequence::Shuffled || by_any_rank > 0.9 - 1.0 / f64::from(job.ranks);
            self.sharing = if is_same_order { Sharing::Same } else { Sharing::Repeated };
            passes = pieces.len() as f64 / ranks.values().map(|ranks| f64::from(*ranks)).sum::<f64>().max(1.0);
        } else if passes >= 1.5 && read_by_one > 0.95 && self.sequence == Sequence::Shuffled && unit.is_whole_file() {
            self.sharing = Sharing::Fixed;
        }
        self.passes = Some(passes);
    }
}

/// The share of each reader's moves from one piece to its next piece that go forward in the dataset.
pub fn forward_share(job: &Job, source: &Source, pieces: &[Piece]) -> f64 {
    Places::best(job, source, &pieces[..pieces.len().min(MAX_TRIED_PIECES)]).forward_share()
}

/// Where the pieces lie if the files are laid end to end.
struct Places {
    starts: HashMap<FileId, f64>,
    bytes: f64,
    /// The distance of each move of a reader, and whether it is a move to another file.
    moves: Vec<(f64, bool)>,
}

impl Places {
    /// Jobs sort their files by name or by number. This takes the order that fits the reads better.
    fn best(job: &Job, source: &Source, pieces: &[Piece]) -> Self {
        let path = |file: &FileId| job.recording.file(*file).path.as_str();
        let mut files = source.files.clone();
        if let Some(piece) = pieces.last().filter(|_| source.is_chunked_folder) {
            // A sample takes a chunk of each array, so one array shows the order.
            let array = masked(path(&piece.file));
            files.retain(|file| masked(path(file)) == array);
        }
        let by_name = Self::new(job, &files, pieces);
        if files.len() == 1 || by_name.forward_share() >= MIN_FORWARD_SHARE {
            return by_name;
        }
        files.sort_by_cached_key(|file| (masked(path(file)), numbers_in(path(file))));
        let by_number = Self::new(job, &files, pieces);
        let certainty = |places: &Self| (places.forward_share() - 0.5).abs();
        if certainty(&by_number) > certainty(&by_name) { by_number } else { by_name }
    }

    /// The order of the files' own names, whichever folders they are in, and the number of those folders.
    fn across_folders(job: &Job, source: &Source, pieces: &[Piece]) -> (Self, u64) {
        let split = |file: &FileId| job.recording.file(*file).path.rsplit_once('/').unwrap_or_default();
        let mut files = source.files.clone();
        files.sort_by_key(|file| split(file).1);
        let folders: HashSet<&str> = files.iter().map(|file| split(file).0).collect();
        (Self::new(job, &files, pieces), folders.len() as u64)
    }

    fn new(job: &Job, files: &[FileId], pieces: &[Piece]) -> Self {
        let mut places = Self { starts: HashMap::new(), bytes: 0.0, moves: Vec::new() };
        for file in files {
            places.starts.insert(*file, places.bytes);
            places.bytes += job.sizes[*file as usize].max(1) as f64;
        }
        let mut latest: HashMap<ThreadId, (f64, FileId, u32)> = HashMap::new();
        let mut visits: HashMap<FileId, u32> = HashMap::new();
        let are_whole_files = pieces.iter().all(|piece| piece.offset == 0);
        // A move from one pass through whole files to the next pass says nothing of the order.
        let mut between_passes = Vec::new();
        for piece in pieces {
            let Some(place) = places.of(piece) else { continue };
            let pass = visits.entry(piece.file).or_default();
            *pass += u32::from(are_whole_files);
            if let Some((earlier, file, earlier_pass)) =
                latest.insert(job.reader(piece.thread), (place, piece.file, *pass))
            {
                let moves = if earlier_pass == *pass { &mut places.moves } else { &mut between_passes };
                moves.push((place - earlier, file != piece.file));
            }
        }
        if places.moves.len() < between_passes.len() {
            places.moves.extend(between_passes);
        }
        places
    }

    fn of(&self, piece: &Piece) -> Option<f64> {
        Some(self.starts.get(&piece.file)? + piece.offset as f64)
    }

    /// A move back by most of the dataset starts the next epoch, if such moves are rare or the files are few.
    fn forward_share(&self) -> f64 {
        let starts_over = |distance: f64| distance <= -0.5 * self.bytes;
        let restarts = share_of(&self.moves, |(distance, _)| starts_over(*distance));
        let forward = share_of(&self.moves, |(distance, _)| *distance >= 0.0);
        let has_only_restarts = forward > 0.0 && forward + restarts > 0.999;
        if self.moves.is_empty() || has_only_restarts { 1.0 } else { forward }
    }

    fn sequence(&self, job: &Job, source: &Source, units: &Units) -> Sequence {
        let forward = self.forward_share();
        if forward >= MIN_FORWARD_SHARE {
            return Sequence::InOrder { stride: self.stride(units) };
        }
        if forward <= 1.0 - MIN_FORWARD_SHARE && self.moves.len() >= MIN_REVERSED_MOVES {
            return Sequence::Reversed;
        }
        let distance = median(self.moves.iter().map(|(distance, _)| distance.abs())).unwrap_or(0.0);
        let window = distance / MEDIAN_DISTANCE;
        // Short moves also come from a sample that lies in several places, but then other moves are long.
        let has_long_moves = share_of(&self.moves, |(distance, _)| distance.abs() > 2.0 * window) > MAX_LONG_MOVES;
        let unit_bytes = if units.unit.is_whole_file() || source.is_chunked_folder {
            self.bytes / self.starts.len().max(1) as f64
        } else {
            source.bytes() / units.all_units
        };
        if has_long_moves
            || self.moves.len() < MIN_MOVES
            || window > 0.3 * self.bytes / f64::from(job.ranks)
            || window < 2.0 * unit_bytes
        {
            return Sequence::Shuffled;
        }
        let mut seen = HashSet::new();
        let first_visits = units.pieces.iter().filter(|piece| job.rank(piece.thread) == 0 && seen.insert(piece.file));
        let starts: Vec<f64> = first_visits.filter_map(|piece| self.starts.get(&piece.file).copied()).collect();
        let far_back = share_of(starts.windows(2), |pair| pair[1] < pair[0] - window);
        let are_files_shuffled = !units.unit.is_whole_file() && far_back > 0.1;
        Sequence::Windowed { units: roundest(window / unit_bytes, 0.1), are_files_shuffled }
    }

    fn stride(&self, units: &Units) -> u64 {
        let Unit::Block(bytes) = units.unit else { return 1 };
        let mut places: Vec<f64> = units.pieces.iter().filter_map(|piece| self.of(piece)).collect();
        places.sort_unstable_by(f64::total_cmp);
        places.dedup();
        let gap = median(places.windows(2).map(|pair| pair[1] - pair[0])).unwrap_or(0.0);
        let is_single = share_of(&units.pieces, |piece| piece.bytes <= bytes) > 0.9;
        if is_single { ((gap / bytes as f64).round() as u64).max(1) } else { 1 }
    }

    /// Whether the ranks read several pieces each, in parts of the dataset that do not overlap.
    fn are_ranks_apart(&self, job: &Job, pieces: &[Piece]) -> bool {
        let mut spans = vec![(f64::INFINITY, 0.0); job.ranks as usize];
        for (piece, place) in pieces.iter().filter_map(|piece| Some((piece, self.of(piece)?))) {
            let (first, last) = &mut spans[job.rank(piece.thread) as usize];
            *first = first.min(place);
            *last = place.max(*last);
        }
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        let are_apart = spans.windows(2).all(|pair| pair[0].1 < pair[1].0);
        job.ranks > 1 && are_apart && spans.iter().all(|(first, last)| first < last)
    }
}

fn numbers_in(path: &str) -> Vec<u64> {
    path.split(|char: char| !char.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
