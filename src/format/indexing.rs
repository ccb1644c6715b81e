//! The layout of each of a dataset's files: computed, kept, or read from the file's end.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::TensorFile;
use super::extent::{Part, Rows};
use super::files::{Files, Origin};
use super::layout::Detail;
use super::layout::{Layout, Records, Shape};
use super::layout_cache::{layout_bytes, layouts_that_fit};
use super::stepped::SteppedFile;
use super::table::{Footer, FooterCache, ScanDetail, Table};
use super::{Corruption, Object, Packing, guarded, registry};
use crate::lang::spec::{Compression, Content};

pub enum Indexed {
    Done(Layout),
    /// Call again with this many of the file's last bytes.
    NeedsTail(u64),
}

/// Reads all of a file's index. `index` parses the file's tail, or asks for a longer tail.
pub fn read_index(object: &Object, index: impl Fn(&[u8]) -> Result<Indexed, Corruption>) -> Result<Layout, Corruption> {
    let mut tail = Vec::new();
    let layout = loop {
        match index(&tail)? {
            Indexed::Done(layout) => break layout,
            Indexed::NeedsTail(len) => tail = object.bytes("the footer", object.size() - len, len)?,
        }
    };
    while let Some((offset, len)) = layout.missing_range(Part::Whole) {
        layout.feed(offset, &object.bytes("a stripe's footer", offset, len)?)?;
    }
    Ok(layout)
}

impl Files {
    /// A generated file's layout before compression. The file must not be a table.
    pub(super) fn generated_layout(&self, file: u64) -> Layout {
        let (content, layout_cache) = match &self.origin {
            Origin::Generated { content, layout_cache, .. } => (content, layout_cache),
            Origin::Checkpoint { spec, .. } if let Some(tensors) = TensorFile::of(spec, file) => {
                let records = Records::regular(tensors.len, 1, 0, tensors.len, tensors.len);
                return records.with(Detail { tensor_file: Some(tensors), ..Detail::default() }).into();
            }
            Origin::Checkpoint { spec, .. } => {
                let len = spec.len_of(file);
                return Records::regular(len, 1, 0, len, len).into();
            }
            Origin::Existing(_) => unreachable!("only files that wlrun writes have one"),
        };
        // A simulation needs sizes like the real ones, but cannot afford to list the samples of a million files.
        let file =
            if self.is_modelled && content.varies_within_files() { file % layouts_that_fit(content) } else { file };
        let make = || match registry::array_format(self.format) {
            _ if let Some(stepped) = SteppedFile::of(content, file) => stepped.lay_out().into(),
            Some(array) if content.chunked => {
                let grid = array.lay_out_grid(content, file);
                let lookups = array.header_lookups(&grid);
                Layout::from(grid).with_lookups(lookups)
            }
            _ => Layout::from(registry::record_format(self.format).lay_out(content, file)),
        };
        if !content.varies_within_files() && !content.chunked && !self.format.descriptor().has_costly_layout {
            return make();
        }
        layout_cache.get_or_make(if self.are_alike() { 0 } else { file }, content, make)
    }

    /// The memory needed for the offsets of all samples, if they must be listed because the samples' sizes vary.
    pub fn index_bytes(&self) -> Option<u64> {
        let content = self.content().filter(|content| content.varies_within_files() && !content.format.is_table())?;
        Some(layout_bytes(content).saturating_mul(self.count))
    }

    /// Computes the offsets of a file's samples now, so that the timed part finds them cached. See
    /// [`Self::index_bytes`].
    pub fn load_index(&self, file: u64) {
        self.generated_layout(file);
    }

    /// Whether generated files have an index that must be read, and given to [`bind`](Self::bind).
    pub fn needs_binding(&self) -> bool {
        let has_compressed_chunks = |content: &Content| content.chunked && content.compression != Compression::None;
        self.content().is_some_and(|content| has_compressed_chunks(content) || content.format.is_scanned_table())
    }

    /// Finds the groups of a generated table that has no footer. `by_rows` says that parts of groups will be asked for.
    pub fn scan_table(&self, file: u64, object: &Object, by_rows: bool) -> Result<Layout, Corruption> {
        let detail = if by_rows { ScanDetail::Rows } else { ScanDetail::Groups };
        let catalog = guarded(|| registry::table_format(self.format).scan(object, detail))?;
        let origin = self.content().map(|content| (content, file));
        Ok(Footer::new(catalog, origin, self.reading.as_ref(), object.size())?.into())
    }

    pub fn bind(&mut self, layouts: HashMap<u64, Layout>) {
        if let Origin::Generated { bound, .. } = &mut self.origin {
            *bound = Arc::new(layouts);
        }
    }

    /// Checks that an index that was read describes the expected generated file.
    pub fn check_bound(&self, file: u64, layout: &Layout) -> Result<(), Corruption> {
        match (&layout.shape, self.generated_layout(file).shape) {
            (Shape::Grid(found), Shape::Grid(planned))
                if (&found.shape, &found.chunk) == (&planned.shape, &planned.chunk) =>
            {
                match (0..found.chunk_count()).find(|number| found.place(*number).is_none()) {
                    Some(number) => Err(Corruption::new(format!("chunk {number} is missing"))),
                    None => Ok(()),
                }
            }
            _ => Err(Corruption::new("it does not describe this dataset's array")),
        }
    }

    pub(super) fn sliced(&self, file: u64, layout: Layout) -> Layout {
        if self.slab.is_whole() {
            return layout;
        }
        layout.sliceable(
            self.content().map(|content| content.array(file)).map(|(shape, element)| (shape, element.bytes())),
        )
    }

    /// The layout of a file, or `None` if it must be read from the file's end with [`index`](Self::index).
    pub fn layout(&self, file: u64) -> Option<Layout> {
        self.known_layout(file).or_else(|| self.is_modelled.then(|| self.expected_layout(file)))
    }

    fn known_layout(&self, file: u64) -> Option<Layout> {
        let layout = match &self.origin {
            Origin::Existing(entries) => self.with_chosen_columns(file, entries[file as usize].layout.clone()?)?,
            Origin::Generated { bound, .. } if self.needs_binding() => bound.get(&file)?.clone(),
            Origin::Generated { content, .. }
                if content.format.is_table() || content.compression != Compression::None =>
            {
                return None;
            }
            Origin::Generated { .. } | Origin::Checkpoint { .. } => self.generated_layout(file),
        };
        Some(self.sliced(file, layout))
    }

    /// Applies the phase's `select` and `transform` to a scanned table. The scan has checked that they fit the table.
    fn with_chosen_columns(&self, file: u64, mut layout: Layout) -> Option<Layout> {
        let (Shape::Table(footer), Some(reading)) = (&mut layout.shape, &self.reading) else { return Some(layout) };
        if reading.selection.is_none() && reading.transformer.is_none() {
            return Some(layout);
        }
        let key = FooterCache::key(file, &[]);
        match self.footers.as_ref().and_then(|cache| cache.get(key)) {
            Some(known) => *footer = known,
            None => {
                *footer = Arc::new(footer.as_read_by(reading).ok()?);
                self.footers.iter().for_each(|cache| cache.put(key, footer));
            }
        }
        Some(layout)
    }

    /// Reads the layout from `tail`, the end of a file of `len` bytes. Start with an empty tail.
    /// `by_rows` says that parts of chunks will be asked for.
    pub fn index(&self, file: u64, len: u64, tail: &[u8], by_rows: bool) -> Result<Indexed, Corruption> {
        if self.format.is_table() {
            let mut indexed = self.footer(file, len, tail, by_rows)?;
            if let Indexed::Done(layout) = &mut indexed {
                if self.samples_in(file) == 1 {
                    *layout = layout.clone().into_one_sample();
                }
                if layout.samples() != self.samples_in(file) {
                    return Err(Corruption::new(format!(
                        "it has {} rows instead of {}",
                        layout.samples(),
                        self.samples_in(file)
                    )));
                }
            }
            return Ok(indexed);
        }
        let Some(records) = self.generated_layout(file).records().cloned() else {
            return Err(Corruption::new("it was never written"));
        };
        let packing = self.content().and_then(|content| Packing::generated(content));
        let packing = packing.expect("the layout of a plain file is known");
        Corruption::unless_inside(&format!("a {} stream", packing.name()), 0, 18, len)?;
        if tail.is_empty() {
            return Ok(Indexed::NeedsTail(packing.tail_bytes()));
        }
        if !packing.is_whole(tail, records.len) {
            let reason = format!("it ends before its {} stream does", packing.name());
            return Err(Corruption { is_short: true, ..Corruption::at(len, reason) });
        }
        Ok(Indexed::Done(Layout::maybe_packed(records, Some(packing), len)))
    }

    fn footer(&self, file: u64, len: u64, tail: &[u8], by_rows: bool) -> Result<Indexed, Corruption> {
        let cache = self.footers.as_ref().map(|cache| (cache, FooterCache::key(file, tail)));
        if let Some(footer) = cache.and_then(|(cache, key)| cache.get(key)) {
            return Ok(Indexed::Done(Shape::Table(footer).into()));
        }
        let origin = self.content().map(|content| (content, file));
        let indexed = Footer::read(self.format, origin, self.reading.as_ref(), len, tail, by_rows)?;
        if let (Some((cache, key)), Indexed::Done(Layout { shape: Shape::Table(footer), .. })) = (cache, &indexed) {
            cache.put(key, footer);
        }
        Ok(indexed)
    }

    /// The payload of a generated file.
    pub fn payload_of(&self, file: u64) -> u64 {
        match self.content().filter(|content| content.format.is_table()) {
            Some(content) => Table::new(content, file).payload(Rows { first: 0, count: content.samples_per_file }),
            None => self.generated_layout(file).totals().0,
        }
    }

    /// The bytes of `part`, for a plain file of records.
    pub fn byte_range(&self, file: u64, part: Part) -> Option<Range<u64>> {
        let layout = self.layout(file).filter(Layout::is_plain)?;
        if part == Part::Whole && layout.is_joint() {
            return Some(0..layout.totals().1);
        }
        match (part, layout.shape) {
            (Part::Bytes { offset, len }, _) => Some(offset..offset + len),
            (Part::Fragment(fragment), Shape::Records(records)) => {
                Some(fragment.extent(records.places.get(fragment.row).start)).map(|extent| extent.start..extent.end)
            }
            (Part::Rows(rows), Shape::Records(records)) => {
                Some(records.leading(rows)).map(|extent| extent.start..extent.end)
            }
            (_, Shape::Records(super::layout::Records { len, .. }) | Shape::Opaque { len, .. }) => Some(0..len),
            _ => None,
        }
    }

    /// The samples that lie wholly within a byte range of a plain file of records.
    pub fn rows_within(&self, file: u64, range: Range<u64>) -> Rows {
        self.layout(file).and_then(|layout| Some(layout.records()?.wholly_within(range))).unwrap_or_default()
    }
}
