//! A list of units as a function from a position to pieces of files.
//!
//! If all units have the same size, everything here takes constant time and memory. Otherwise a total takes a pass over
//! the units, and a split takes a table.

use std::sync::Arc;

use super::order::{Order, Seeds};
use super::windows::Windows;
use crate::format::{Files, Fragment, Part, Rows, TensorSlice};
use crate::lang::expr::{BlockSizes, Shard, Split, Stage, Value};

/// A table keeps at most this many offsets. The others are found by counting from the nearest earlier offset.
const MAX_MARKS: u64 = 1 << 22;

/// The part of a unit that lies in one file. Only `group` makes units of more than one piece.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub file: u64,
    pub part: Part,
    /// The piece's index among the samples, chunks or blocks of its file. For a fragment of a window, the position of
    /// its sample in the list that was packed.
    pub index: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum TooLong {
    ToCount,
    /// The units are unequal, and a pass over this many would take too long.
    ToWalk(u64),
    /// The units are unequal, and each rank would need a separate list.
    ForEachRank,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Samples,
    Pieces,
}

#[derive(Debug)]
pub struct List {
    pub len: u64,
    files: Arc<Files>,
    form: Form,
    /// The amount in each unit, indexed by [`Measure`], if all units hold the same amount.
    each: [Option<u64>; 2],
    /// Whether all pieces hold equally many samples, and equally many bytes.
    same_samples: bool,
    pub same_bytes: bool,
    /// The samples in a chunk, if that is the same in all files.
    samples_per_chunk: Option<u64>,
    /// The length of every file, if the files are unframed and of equal size, which makes it cheap to know.
    file_len: Option<u64>,
    /// The size that the pieces were last cut to by `blocks`.
    block: Option<u64>,
    /// Whether the length may differ between ranks whose shares are equally long.
    counted_by_table: bool,
    /// The most units that a pass over this list may visit.
    pub longest_pass: u64,
}

#[derive(Debug)]
enum Form {
    Files,
    Listed(Arc<[Piece]>),
    Ordered(Arc<List>, Order),
    Grouped(Arc<List>, u64),
    /// `None` splits a group into its members.
    Split(Arc<List>, Option<Split>, Counts),
    Packed(Windows),
    /// Of each tensor, the slice with the first number, out of as many slices as the second.
    Sliced(Arc<List>, u32, u32),
}

/// How many parts each unit of a split's input gives.
#[derive(Debug)]
enum Counts {
    Each(u64),
    /// `marks` holds the number of parts before every `stride`-th unit.
    Table {
        stride: u64,
        marks: Vec<u64>,
    },
}

impl List {
    /// Lists the files, leaving out files without samples.
    pub fn of_files(files: &Arc<Files>, longest_pass: u64) -> Arc<Self> {
        let ((fewest, most), entries) = (files.samples_per_file(), files.entries());
        let (mut len, mut form) = (files.count, Form::Files);
        if entries.iter().any(|entry| entry.samples == 0) {
            let filled = (0..).zip(entries).filter(|(_, entry)| entry.samples > 0);
            let pieces: Arc<[Piece]> = filled.map(|(file, _)| Piece { file, part: Part::Whole, index: 0 }).collect();
            (len, form) = (pieces.len() as u64, Form::Listed(pieces));
        }
        Arc::new(Self {
            len,
            files: files.clone(),
            form,
            each: [(fewest == most).then_some(most), Some(1)],
            same_samples: fewest == most,
            same_bytes: files.are_alike(),
            samples_per_chunk: files.samples_per_chunk(),
            file_len: (files.format.is_unframed() && files.are_alike() && files.count > 0)
                .then(|| Some(files.byte_range(0, Part::Whole)?.end))
                .flatten(),
            block: None,
            counted_by_table: false,
            longest_pass,
        })
    }

    pub fn of_pieces(files: &Arc<Files>, pieces: Arc<[Piece]>, longest_pass: u64) -> Arc<Self> {
        let (all, len, form) = (Self::of_files(files, longest_pass), pieces.len() as u64, Form::Listed(pieces));
        Arc::new(Self { each: [None, Some(1)], same_samples: false, same_bytes: false, ..all.derived(len, form) })
    }

    fn derived(&self, len: u64, form: Form) -> Self {
        Self { len, form, files: self.files.clone(), ..*self }
    }

    /// The units at these positions.
    pub fn run(self: &Arc<Self>, units: std::ops::Range<u64>) -> Arc<Self> {
        let order = Order::Runs { start: units.start, run: 1, step: 1 };
        Arc::new(self.derived(units.end - units.start, Form::Ordered(self.clone(), order)))
    }

    pub fn then(self: &Arc<Self>, stage: &Stage, seeds: Seeds) -> Result<Arc<Self>, TooLong> {
        let list = match (stage, Order::new(stage, self.len, seeds)) {
            (Stage::Shard(Shard::Slices), _) => Self {
                same_bytes: false,
                ..self.derived(self.len, Form::Sliced(self.clone(), seeds.rank as u32, seeds.ranks as u32))
            },
            // From here on each rank makes separate passes, so the ranks divide the limit.
            (Stage::Shard(_), Some((order, len))) => Self {
                counted_by_table: false,
                longest_pass: (self.longest_pass / seeds.ranks).max(1),
                ..self.derived(len, Form::Ordered(self.clone(), order))
            },
            (_, Some((order, len))) => self.derived(len, Form::Ordered(self.clone(), order)),
            (Stage::Buffer(_) | Stage::Tree, _) => return Ok(self.clone()),
            (Stage::Partitions(chosen), _) => {
                // Files are in order here, though some may be missing.
                let files = self.files.in_partitions(chosen).unwrap_or(0..0);
                let place = |file: u64| match &self.form {
                    Form::Listed(pieces) => pieces.partition_point(|piece| piece.file < file) as u64,
                    _ => file,
                };
                return Ok(self.run(place(files.start)..place(files.end)));
            }
            (&Stage::Group(size), _) => {
                let size = size.min(self.len).max(1);
                let each = self.each.map(|each| each.filter(|_| self.len.is_multiple_of(size))?.checked_mul(size));
                Self { each, ..self.derived(self.len.div_ceil(size), Form::Grouped(self.clone(), size)) }
            }
            (&Stage::Pack(size), _) => {
                let windows = Windows::new(self, &self.files, size)?;
                Self {
                    each: [Some(1), Some(1)],
                    same_samples: true,
                    same_bytes: false,
                    counted_by_table: self.counted_by_table || !self.files.are_alike(),
                    ..self.derived(windows.count, Form::Packed(windows))
                }
            }
            (Stage::Split(by), _) if self.each(Measure::Pieces) == Some(1) => self.split(Some(by))?,
            (Stage::Split(by), _) => Arc::new(self.split(None)?).split(Some(by))?,
            _ => unreachable!("every other stage is an order"),
        };
        // No unit holds more samples than the dataset, so this keeps every total within 64 bits.
        let samples = list.each(Measure::Samples).unwrap_or(1);
        if list.len.checked_mul(samples).is_none_or(|total| total > Value::MAX) {
            return Err(TooLong::ToCount);
        }
        Ok(Arc::new(list))
    }

    fn split(self: &Arc<Self>, by: Option<&Split>) -> Result<Self, TooLong> {
        let is_uniform = match by {
            None => self.each(Measure::Pieces).is_some(),
            Some(Split::Blocks(_)) => self.same_bytes,
            Some(Split::Chunks) => self.same_samples && self.samples_per_chunk.is_some(),
            Some(Split::Samples) => self.same_samples,
        };
        let (len, counts) = if self.len == 0 {
            (0, Counts::Each(1))
        } else if is_uniform {
            let each = self.parts_in(0, by);
            (self.len.checked_mul(each).ok_or(TooLong::ToCount)?, Counts::Each(each))
        } else {
            self.tabulate(by)?
        };
        let first = (self.len > 0).then(|| self.piece(0, 0));
        let (same_samples, same_bytes) = match by {
            None => (self.same_samples, self.same_bytes),
            Some(Split::Samples) => (true, self.files.are_alike()),
            Some(Split::Chunks) => {
                let samples = first.map_or(0, |first| self.samples_of(first));
                let divides = is_uniform && self.samples_per_chunk.is_some_and(|chunk| samples.is_multiple_of(chunk));
                // Scattered records have gaps in some chunks, but not in others.
                (divides, divides && self.same_bytes && !self.files.format.descriptor().has_scattered_records)
            }
            Some(Split::Blocks(sizes)) => {
                let divides = |(start, end): (u64, u64)| {
                    sizes.count_in(end - start) <= 1
                        || sizes.fixed().is_some_and(|size| (end - start).is_multiple_of(size))
                };
                (true, self.same_bytes && first.is_none_or(|first| divides(self.byte_range(&first))))
            }
        };
        let mut list = Self {
            same_samples,
            same_bytes,
            block: if let Some(Split::Blocks(sizes)) = by { Some(sizes.largest()) } else { self.block },
            counted_by_table: self.counted_by_table || !is_uniform,
            ..self.derived(len, Form::Split(self.clone(), by.cloned(), counts))
        };
        let samples = if len > 0 { list.samples_of(list.piece(0, 0)) } else { 1 };
        list.each = [same_samples.then_some(samples), Some(1)];
        Ok(list)
    }

    fn tabulate(&self, by: Option<&Split>) -> Result<(u64, Counts), TooLong> {
        let stride = self.len.div_ceil(MAX_MARKS);
        let (mut total, mut marks) = (0u64, Vec::new());
        for unit in self.pass(self.len)? {
            if unit % stride == 0 {
                marks.push(total);
            }
            total = total.checked_add(self.parts_in(unit, by)).ok_or(TooLong::ToCount)?;
        }
        Ok((total, Counts::Table { stride, marks }))
    }

    fn pass(&self, units: u64) -> Result<std::ops::Range<u64>, TooLong> {
        if units > self.longest_pass { Err(TooLong::ToWalk(units)) } else { Ok(0..units) }
    }

    fn byte_range(&self, piece: &Piece) -> (u64, u64) {
        if let (Part::Whole, Some(len)) = (piece.part, self.file_len) {
            return (0, len);
        }
        let range = self.files.byte_range(piece.file, piece.part).expect("`blocks` is checked against the files");
        (range.start, range.end)
    }

    fn rows(&self, piece: &Piece) -> Rows {
        match piece.part {
            Part::Whole => Rows { first: 0, count: self.files.samples_in(piece.file) },
            Part::Rows(rows) => rows,
            Part::Fragment(Fragment { row, .. }) | Part::Slice(TensorSlice { row, .. }) => {
                Rows { first: row, count: 1 }
            }
            Part::Bytes { offset, len } => self.files.rows_within(piece.file, offset..offset + len),
        }
    }

    /// The numbers of the chunks that hold some of a piece's rows.
    fn chunks_of(&self, piece: &Piece) -> std::ops::Range<u64> {
        let rows = self.rows(piece);
        if rows.count == 0 {
            return 0..0;
        }
        self.files.chunks_before(piece.file, rows.first + 1) - 1..self.files.chunks_before(piece.file, rows.end())
    }

    fn samples_of(&self, piece: Piece) -> u64 {
        self.files.samples_of(piece.file, piece.part)
    }

    fn parts_in(&self, unit: u64, by: Option<&Split>) -> u64 {
        let Some(by) = by else { return self.amount_in(Measure::Pieces, unit) };
        let piece = self.piece(unit, 0);
        match by {
            Split::Samples => self.rows(&piece).count,
            Split::Chunks => self.chunks_of(&piece).count() as u64,
            Split::Blocks(sizes) => {
                let (start, end) = self.byte_range(&piece);
                sizes.count_in(end - start)
            }
        }
    }

    fn part_of(&self, unit: u64, by: Option<&Split>, position: u64) -> Piece {
        let Some(by) = by else { return self.piece(unit, position) };
        let (piece, files) = (self.piece(unit, 0), &self.files);
        let (part, index) = match by {
            Split::Samples => {
                let row = self.rows(&piece).first + position;
                (files.part(piece.file, Rows { first: row, count: 1 }), row)
            }
            Split::Chunks => {
                // A range that a partial write left may hold only some rows of its first and its last chunk.
                let rows = self.rows(&piece);
                let index = self.chunks_of(&piece).start + position;
                let chunk = files.chunk(piece.file, index);
                let shared = Rows::between(chunk.first.max(rows.first), chunk.end().min(rows.end()));
                (files.part(piece.file, shared), index)
            }
            Split::Blocks(sizes) => {
                let (start, end) = self.byte_range(&piece);
                let (within, size) = sizes.block(position);
                let offset = start + within;
                let earlier =
                    if piece.index == 0 { 0 } else { piece.index * sizes.count_in(self.block.unwrap_or(end - start)) };
                (Part::Bytes { offset, len: size.min(end - offset) }, earlier + position)
            }
        };
        Piece { file: piece.file, part, index }
    }

    /// The piece at `position` in a unit. A window of `pack` has one position, which gives its first fragment.
    #[inline(always)]
    pub fn piece(&self, unit: u64, position: u64) -> Piece {
        // Files, and blocks of equal files, in any order, are the commonest lists. They need no call.
        let (list, unit) = self.without_orders(unit);
        match &list.form {
            Form::Files => Piece { file: unit, part: Part::Whole, index: 0 },
            Form::Split(input, Some(Split::Blocks(BlockSizes::Fixed(size))), Counts::Each(each))
                if let Some(len) = input.file_len
                    && let (List { form: Form::Files, .. }, file) = input.without_orders(unit / each) =>
            {
                let index = unit % each;
                let offset = index * size;
                Piece { file, part: Part::Bytes { offset, len: (len - offset).min(*size) }, index }
            }
            _ => list.piece_of_any_form(unit, position),
        }
    }

    /// Follows a unit back through the stages that only choose and reorder units.
    #[inline(always)]
    fn without_orders(&self, mut unit: u64) -> (&Self, u64) {
        let mut list = self;
        while let Form::Ordered(input, order) = &list.form {
            unit = order.source(unit);
            list = input;
        }
        (list, unit)
    }

    #[inline(never)]
    fn piece_of_any_form(&self, unit: u64, mut position: u64) -> Piece {
        match &self.form {
            Form::Files => Piece { file: unit, part: Part::Whole, index: 0 },
            Form::Listed(pieces) => pieces[unit as usize],
            Form::Ordered(input, order) => input.piece(order.source(unit), position),
            Form::Packed(windows) => windows.first(unit),
            Form::Sliced(input, part, parts) => {
                let piece = input.piece(unit, position);
                let slice = TensorSlice { row: input.rows(&piece).first, part: *part, parts: *parts };
                Piece { part: Part::Slice(slice), ..piece }
            }
            Form::Grouped(input, size) => {
                let mut member = unit * size;
                if let Some(each) = input.each(Measure::Pieces) {
                    return input.piece(member + position / each, position % each);
                }
                while let Some(rest) = position.checked_sub(input.amount_in(Measure::Pieces, member)) {
                    (member, position) = (member + 1, rest);
                }
                input.piece(member, position)
            }
            Form::Split(input, by, Counts::Each(each)) => input.part_of(unit / each, by.as_ref(), unit % each),
            Form::Split(input, by, Counts::Table { stride, marks }) => {
                let mark = marks.partition_point(|before| *before <= unit) - 1;
                let (mut parent, mut position) = (mark as u64 * stride, unit - marks[mark]);
                while let Some(rest) = position.checked_sub(input.parts_in(parent, by.as_ref())) {
                    (parent, position) = (parent + 1, rest);
                }
                input.part_of(parent, by.as_ref(), position)
            }
        }
    }

    /// The fragment that follows `piece` in its window, if `piece` is a fragment and not the last.
    pub fn next_fragment(&self, piece: &Piece) -> Option<Piece> {
        match &self.form {
            Form::Packed(windows) => windows.after(piece),
            Form::Ordered(input, _) | Form::Grouped(input, _) => input.next_fragment(piece),
            Form::Files | Form::Listed(_) | Form::Split(..) | Form::Sliced(..) => None,
        }
    }

    /// The piece at `position` in a unit, or all fragments of the window at that position.
    pub fn pieces_at(&self, unit: u64, position: u64) -> impl Iterator<Item = Piece> {
        std::iter::successors(Some(self.piece(unit, position)), |piece| self.next_fragment(piece))
    }

    pub fn pieces(&self, unit: u64) -> impl Iterator<Item = Piece> {
        (0..self.amount_in(Measure::Pieces, unit)).flat_map(move |position| self.pieces_at(unit, position))
    }

    /// A unit's pieces, sorted by file and by position in the file, as `coalesce` reads them.
    pub fn sorted_pieces(&self, unit: u64) -> Vec<Piece> {
        let mut pieces: Vec<Piece> = self.pieces(unit).collect();
        pieces.sort_by_key(|piece| match piece.part {
            Part::Whole => (piece.file, 0),
            Part::Fragment(Fragment { row, .. }) | Part::Slice(TensorSlice { row, .. }) => (piece.file, row),
            Part::Rows(Rows { first: start, .. }) | Part::Bytes { offset: start, .. } => (piece.file, start),
        });
        pieces
    }

    /// The amount in each unit, if all units hold the same amount.
    #[inline]
    pub fn each(&self, measure: Measure) -> Option<u64> {
        self.each[measure as usize]
    }

    #[inline]
    pub fn amount_in(&self, measure: Measure, unit: u64) -> u64 {
        self.each(measure).unwrap_or_else(|| self.amount_in_unequal(measure, unit))
    }

    #[inline(never)]
    fn amount_in_unequal(&self, measure: Measure, unit: u64) -> u64 {
        match &self.form {
            Form::Ordered(input, order) => input.amount_in(measure, order.source(unit)),
            Form::Grouped(input, size) => {
                let members = unit * size..((unit + 1) * size).min(input.len);
                match input.each(measure) {
                    Some(each) => (members.end - members.start) * each,
                    None => members.map(|member| input.amount_in(measure, member)).sum(),
                }
            }
            _ => self.samples_of(self.piece(unit, 0)),
        }
    }

    /// How much the first `units` hold.
    pub fn amount_before(&self, measure: Measure, units: u64) -> Result<u64, TooLong> {
        match (&self.form, self.each(measure)) {
            (_, Some(each)) => Ok(units * each),
            (Form::Grouped(input, size), _) => input.amount_before(measure, (units * size).min(input.len)),
            _ => self
                .pass(units)?
                .try_fold(0u64, |sum, unit| sum.checked_add(self.amount_in(measure, unit)).ok_or(TooLong::ToCount)),
        }
    }

    /// The fewest leading units that hold `samples`.
    pub fn units_for(&self, samples: u64) -> u64 {
        match (&self.form, self.each(Measure::Samples)) {
            (_, Some(each)) => samples.div_ceil(each),
            (Form::Grouped(input, size), _) => input.units_for(samples).div_ceil(*size),
            _ => {
                let (mut units, mut held) = (0, 0);
                while held < samples {
                    (units, held) = (units + 1, held + self.amount_in(Measure::Samples, units));
                }
                units
            }
        }
    }

    /// Whether all units hold equally many samples, except that the last unit may hold fewer.
    pub fn has_equal_units_before_last(&self) -> bool {
        match &self.form {
            _ if self.each(Measure::Samples).is_some() => true,
            Form::Grouped(input, _) => input.has_equal_units_before_last(),
            _ => false,
        }
    }

    /// Whether the list's totals follow from the length of its rank's share alone.
    pub fn is_regular(&self) -> bool {
        match &self.form {
            _ if self.counted_by_table => false,
            _ if self.each.iter().all(Option::is_some) => true,
            Form::Grouped(input, _) => input.is_regular(),
            _ => false,
        }
    }
}
