//! Turns a unit into a flat sequence of operations.
//!
//! The engine's workers, in real runs and in simulations, issue these operations, and `plan --ops` prints them. The
//! plan's totals take their pieces from here too. The cursor does no I/O: where a piece needs its file's index, the
//! cursor stops at [`Op::StartPiece`], and its caller supplies the layout.

use std::num::NonZeroU64;

use super::list::{List, Measure, Piece};
use super::schedule::Schedule;
use crate::format::{Corruption, Encoder, Extent, Layout, Members, Part, Progress, Slice};
use crate::lang::spec::Verb;

/// What to do next.
#[derive(Clone, Copy, Debug, Default)]
pub enum Op {
    /// A piece is next. The caller goes on with [`Cursor::start_read`], [`Cursor::start_write`] or
    /// [`Cursor::start_metadata`].
    StartPiece,
    /// One request that reads or writes.
    Transfer(Slice),
    /// One request that moves no bytes: a metadata call, or the open and the close of an empty file.
    Metadata {
        /// One of the file's objects, or `None` for the directory that holds them.
        object: Option<u64>,
        /// The samples that count as done after this call.
        completes: u64,
    },
    #[default]
    EndUnit,
}

/// A position within one unit. It keeps its memory from unit to unit.
///
/// The methods take the epoch's schedule and the rank's list, which must be the same throughout a unit.
#[derive(Default)]
pub struct Cursor {
    op: Op,
    unit: u64,
    pieces: u64,
    pieces_done: u64,
    piece: Piece,
    /// The range that is being requested, and the piece's next ranges, last first.
    extent: Extent,
    extents: Vec<Extent>,
    /// The payload bytes and the complete samples of `extent` that lie before the current request.
    extent_done: (u64, u64),
    progress: Progress,
    /// What remains of a request that was split in two, while its first part is the current operation.
    rest_of_split: Option<NonZeroU64>,
    encoder: Option<Box<Encoder>>,
    queues: Option<Box<Queues>>,
}

/// The lists that few cursors need. They are boxed because a host may have 100,000 cursors.
#[derive(Default)]
struct Queues {
    /// Under `coalesce`, the unit's pieces in the order in which they are read.
    sorted: Vec<Piece>,
    /// The objects that still need a metadata call for the piece, last first.
    objects: Vec<Option<u64>>,
}

impl Cursor {
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// The current operation, without a copy. Copying an operation that has just been written stalls the CPU.
    #[inline(always)]
    pub fn peek(&self) -> &Op {
        &self.op
    }

    /// The current request. The current operation must be a transfer.
    #[inline(always)]
    pub fn slice(&self) -> &Slice {
        let Op::Transfer(slice) = &self.op else { unreachable!("the operation is a transfer") };
        slice
    }

    pub fn unit(&self) -> u64 {
        self.unit
    }

    pub fn piece(&self) -> Piece {
        self.piece
    }

    /// How many of the unit's pieces come before the current one.
    pub fn pieces_done(&self) -> u64 {
        self.pieces_done
    }

    /// The current piece's part. Under `coalesce`, the unit's later parts of the same file follow it.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let later = self.sorted().iter().skip(self.pieces_done as usize + 1);
        let in_same_file = later.take_while(|piece| piece.file == self.piece.file);
        [&self.piece].into_iter().chain(in_same_file).map(|piece| piece.part)
    }

    #[inline]
    fn sorted(&self) -> &[Piece] {
        self.queues.as_ref().map_or(&[], |queues| &queues.sorted)
    }

    /// The source of the bytes of the piece that is being written.
    pub fn encoder(&mut self) -> Option<&mut Encoder> {
        self.encoder.as_deref_mut()
    }

    /// The ranges that were coalesced into the current request.
    pub fn members(&self) -> Option<&Members> {
        self.extent.members()
    }

    #[inline(always)]
    pub fn start_unit(&mut self, schedule: &Schedule, list: &List, unit: u64) {
        self.unit = unit;
        self.pieces = list.amount_in(Measure::Pieces, unit);
        self.pieces_done = 0;
        if schedule.phase.coalesce_gap.is_some() {
            self.queues.get_or_insert_default().sorted = list.sorted_pieces(unit);
        }
        self.take_piece(list);
    }

    #[inline(always)]
    fn take_piece(&mut self, list: &List) {
        if self.pieces_done == self.pieces { self.op = Op::EndUnit } else { self.find_piece(list) }
    }

    #[inline(never)]
    fn find_piece(&mut self, list: &List) {
        match self.sorted().get(self.pieces_done as usize) {
            Some(piece) => self.piece = *piece,
            None => self.piece = list.piece(self.unit, self.pieces_done),
        }
        self.op = Op::StartPiece;
    }

    /// Moves past the current [`parts`](Self::parts) without their operations.
    pub fn skip_parts(&mut self, list: &List) {
        self.pieces_done += self.parts().count() as u64 - 1;
        self.next_piece(list);
    }

    /// Moves to the first request that reads the current piece from a file with this layout.
    #[inline]
    pub fn start_read(&mut self, schedule: &Schedule, layout: &Layout) {
        let phase = &schedule.phase;
        self.progress = Progress::DONE;
        match (phase.coalesce_gap, self.piece.part) {
            // Small random reads are the commonest test of speed, and such a block needs no list of ranges.
            (None, Part::Bytes { offset, len })
                if len <= phase.request.get() && layout.has_plain_blocks() && phase.wanted.first_request.is_none() =>
            {
                self.extent.end = 0;
                self.op = Op::Transfer(Slice::of_block(offset, len));
            }
            _ => self.start_ranges(schedule, layout),
        }
    }

    #[inline(never)]
    fn start_ranges(&mut self, schedule: &Schedule, layout: &Layout) {
        match schedule.phase.coalesce_gap {
            None => self.progress = Progress::default(),
            Some(gap) => {
                let parts: Vec<Part> = self.parts().collect();
                layout.coalesced(parts.iter().copied(), &schedule.files.slab, gap.get(), &mut self.extents);
                self.extents.reverse();
                self.pieces_done += parts.len() as u64 - 1;
            }
        }
        let extent = self.next_extent_to_read(schedule, layout).expect("a part has at least one range");
        self.enter(extent, schedule);
    }

    /// Moves to the first request that writes the current piece with this encoder.
    pub fn start_write(&mut self, schedule: &Schedule, list: &List, encoder: Encoder) -> Result<(), Corruption> {
        match &mut self.encoder {
            Some(earlier) => **earlier = encoder,
            None => self.encoder = Some(Box::new(encoder)),
        }
        self.next_extent(schedule, list, None)
    }

    /// Moves to the first request of a piece that moves no bytes. A `delete` removes all the file's objects, and then
    /// their directory. Any other verb takes only the file's first object. A tree is created from its root, and is
    /// removed in the opposite order.
    pub fn start_metadata(&mut self, schedule: &Schedule, list: &List) {
        let files = &schedule.files;
        let objects = &mut self.queues.get_or_insert_default().objects;
        if let Some(content) = &files.trees_of {
            objects.extend((0..content.tree().directories()).map(Some));
            if schedule.phase.verb == Verb::Mkdir {
                objects.reverse();
            }
        } else if files.are_directories() {
            objects.push(None);
        } else if schedule.phase.verb != Verb::Delete {
            objects.push(Some(0));
        } else {
            if files.format.is_folder() {
                objects.push(None);
            }
            objects.extend(files.objects(self.piece.file).into_iter().rev().map(Some));
        }
        self.next_object(schedule, list);
    }

    /// Splits the current request in two if it is longer than `first_len`, and returns whether it was.
    pub fn split_request(&mut self, first_len: u64) -> bool {
        match self.op {
            Op::Transfer(Slice { offset, len, .. }) if len > first_len => {
                self.rest_of_split = NonZeroU64::new(len - first_len);
                self.op = Op::Transfer(self.extent.slice(offset, first_len));
                true
            }
            _ => false,
        }
    }

    /// A cursor at the end of the same unit, with nothing left of its operations.
    pub fn abandoned(&self) -> Self {
        Self { unit: self.unit, piece: self.piece, ..Self::default() }
    }

    /// Makes a piece the current one, outside any unit, so that the headers of its file can be read.
    pub fn point_at(&mut self, piece: Piece) {
        self.piece = piece;
    }

    /// Moves past a transfer or a metadata call. A read passes the layout that it started the piece with.
    #[inline(always)]
    pub fn advance(&mut self, schedule: &Schedule, list: &List, layout: Option<&Layout>) -> Result<(), Corruption> {
        match self.op {
            Op::Transfer(Slice { offset, len, payload, completes, .. }) if offset + len < self.extent.end => {
                self.extent_done = (self.extent_done.0 + payload, self.extent_done.1 + completes);
                let largest = self.rest_of_split.take().map_or(schedule.phase.request.get(), NonZeroU64::get);
                self.op = Op::Transfer(self.extent.slice_after(self.extent_done, offset + len, largest));
            }
            Op::Transfer(_) if self.has_read_all_ranges() => self.next_piece(list),
            Op::Transfer(_) => self.next_extent(schedule, list, layout)?,
            Op::Metadata { .. } => self.next_object(schedule, list),
            Op::StartPiece | Op::EndUnit => {}
        }
        Ok(())
    }

    #[inline]
    fn has_read_all_ranges(&self) -> bool {
        self.progress.is_done && self.extents.is_empty() && self.encoder.is_none()
    }

    #[inline(never)]
    fn next_extent(&mut self, schedule: &Schedule, list: &List, layout: Option<&Layout>) -> Result<(), Corruption> {
        let extent = match &mut self.encoder {
            Some(encoder) => encoder.next_extent()?,
            None => layout.and_then(|layout| self.next_extent_to_read(schedule, layout)),
        };
        match extent {
            Some(extent) => self.enter(extent, schedule),
            None => self.next_piece(list),
        }
        Ok(())
    }

    #[inline]
    fn next_extent_to_read(&mut self, schedule: &Schedule, layout: &Layout) -> Option<Extent> {
        if self.extents.is_empty() && !self.progress.is_done {
            // Most pieces have one range, and a host may have 100,000 cursors.
            self.extents.reserve_exact(1);
            layout.extents(self.piece.part, &schedule.files.slab, &mut self.progress, &mut self.extents);
            self.extents.reverse();
        }
        self.extents.pop()
    }

    fn enter(&mut self, extent: Extent, schedule: &Schedule) {
        self.op = Op::Transfer(extent.slice(extent.start, schedule.phase.request.get()));
        self.extent = extent;
        self.extent_done = (0, 0);
    }

    #[inline(always)]
    fn next_piece(&mut self, list: &List) {
        if let Part::Fragment(_) = self.piece.part
            && let Some(fragment) = list.next_fragment(&self.piece)
        {
            self.piece = fragment;
            self.op = Op::StartPiece;
            return;
        }
        self.pieces_done += 1;
        self.take_piece(list);
    }

    #[inline(never)]
    fn next_object(&mut self, schedule: &Schedule, list: &List) {
        let objects = &mut self.queues.get_or_insert_default().objects;
        let Some(object) = objects.pop() else { return self.next_piece(list) };
        let completes = if objects.is_empty() { schedule.files.samples_in(self.piece.file) } else { 0 };
        self.op = Op::Metadata { object, completes };
    }
}
