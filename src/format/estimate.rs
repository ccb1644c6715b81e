//! Estimates the bytes and requests needed to read or write part of a file, without touching the file.

use std::collections::{HashMap, HashSet};

use super::extent::{Extent, Part, Rows};
use super::layout::{Layout, MetadataRange, Progress, Shape};
use super::{Entry, Files, Packing, table};
use crate::lang::spec::Compression;

/// If a part has more ranges than this, the remaining ranges are assumed to be like the first ones.
const MAX_WALKED_EXTENTS: usize = 512;
const MAX_COALESCED_EXTENTS: usize = 65_536;

#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub payload: f64,
    pub framing: f64,
    /// Bytes of other samples that must be read to decode these.
    pub over_read: f64,
    pub requests: f64,
    pub smallest_request: u64,
    pub largest_request: u64,
    pub first_request: u64,
    /// The requests' sizes, each with how often it occurs.
    pub sizes: Vec<(u64, f64)>,
    /// The bytes that decoding holds at once.
    pub decoded_at_once: u64,
    /// The objects that are opened beyond the first.
    pub further_opens: f64,
    /// The bytes of footer, header or index that are read after each open.
    pub index_bytes: f64,
    /// The nodes of the index that the first part needs, which are part of `index_bytes`.
    pub nodes: HashSet<MetadataRange>,
    /// The bytes of the other nodes that the further parts need.
    pub further_node_bytes: f64,
    /// The further objects that are opened for their metadata, each time that the file is opened.
    pub metadata_opens: f64,
    /// For a file with steps: the objects of the first and the last request.
    pub end_objects: Option<(u64, u64)>,
    /// Whether any of these numbers is approximate.
    pub is_rough: bool,
}

impl Estimate {
    /// The estimate for one range that is all payload.
    pub fn of_range(len: u64, request: u64) -> Self {
        let mut estimate = Self { payload: len as f64, ..Self::default() };
        estimate.add_ranges(1.0, len, request);
        estimate
    }

    /// The bytes of `nodes`.
    pub fn node_bytes(&self) -> f64 {
        self.nodes.iter().map(|node| node.len as f64).sum()
    }

    /// Splits the first request in two if it is longer than `first_len`. It stands for `times` requests of its size.
    pub fn split_first_request(&mut self, first_len: u64, times: f64) {
        let rest = self.first_request.saturating_sub(first_len);
        if rest == 0 || times == 0.0 {
            return;
        }
        if let Some((_, count)) = self.sizes.iter_mut().find(|(size, _)| *size == self.first_request) {
            *count = (*count - times).max(0.0);
        }
        self.sizes.extend([(first_len, times), (rest, times)]);
        self.sizes.retain(|(_, count)| *count > 0.0);
        self.requests += times;
        self.smallest_request = self.smallest_request.min(first_len).min(rest);
        self.largest_request = self.sizes.iter().map(|(size, _)| *size).max().unwrap_or(rest);
    }

    /// Counts the requests for `times` ranges of `len` bytes.
    pub(super) fn add_ranges(&mut self, times: f64, len: u64, request: u64) {
        let last = len.checked_sub(1).map_or(0, |len| len % request + 1);
        self.smallest_request = if self.requests == 0.0 { last } else { self.smallest_request.min(last) };
        if self.requests == 0.0 {
            self.first_request = len.min(request);
        }
        self.largest_request = self.largest_request.max(len.min(request));
        self.requests += times * len.div_ceil(request).max(1) as f64;
        self.sizes.push((last, times));
        if len > request {
            self.sizes.push((request, times * ((len - 1) / request) as f64));
        }
    }

    pub(super) fn add_bytes(&mut self, extent: &Extent, times: f64) {
        let whole = extent.slice(extent.start, u64::MAX);
        self.payload += whole.payload as f64 * times;
        self.over_read += whole.over_read as f64 * times;
        self.framing += (whole.len - whole.payload - whole.over_read) as f64 * times;
    }

    pub(super) fn add_extent(&mut self, extent: &Extent, times: f64, request: u64) {
        self.add_bytes(extent, times);
        self.add_ranges(times, extent.end - extent.start, request);
    }
}

/// The most bytes that decoding holds of extents that were listed together. Records are decoded one by one.
fn held_at_once(layout: &Layout, extents: &[Extent]) -> u64 {
    if let Shape::Joint(joint) = &layout.shape {
        let of_array = |extents: &[Extent]| Some(held_at_once(&joint.member(extents.last()?.array)?.layout, extents));
        return extents.split_inclusive(|extent| extent.ends_rows).filter_map(of_array).max().unwrap_or(0);
    }
    let rows = if layout.records().is_some() { extents[extents.len() - 1].rows.count.max(1) } else { 1 };
    extents.iter().map(|extent| extent.end - extent.start).sum::<u64>() / rows
}

/// The nodes of a file's index that lead to some parts.
fn nodes_for(layout: &Layout, parts: &[Part]) -> HashSet<MetadataRange> {
    let mut nodes = HashSet::new();
    for part in parts {
        layout.each_lookup(*part, &mut |node| _ = nodes.insert(node));
    }
    nodes
}

impl Files {
    /// The bytes of all nodes that a reader looks up if it reads each row of a file.
    pub fn node_bytes(&self, file: u64) -> u64 {
        let layout = if self.content().is_some() { Some(self.generated_layout(file)) } else { self.layout(file) };
        let Some(layout) = layout else { return 0 };
        let all = Part::Rows(Rows { first: 0, count: layout.rows() });
        nodes_for(&layout, &[all]).iter().map(|node| node.len).sum()
    }

    pub fn estimate(&self, file: u64, part: Part, request: u64) -> Estimate {
        self.estimate_all(file, &[part], request, None)
    }

    /// Estimates parts that are read together, in ascending order. Ranges at most `gap` bytes apart are read as one.
    pub fn estimate_all(&self, file: u64, parts: &[Part], request: u64, gap: Option<u64>) -> Estimate {
        // A fragment costs the same wherever its record lies, which saves listing the file's records.
        if let [Part::Fragment(fragment)] = parts {
            let mut estimate = Estimate::default();
            estimate.add_extent(&fragment.extent(0), 1.0, request);
            return estimate;
        }
        let Some(content) = self.content() else {
            return match self.layout(file) {
                Some(layout) => self.walk(&layout, parts, request, gap),
                None => self.of_existing_table(file, &self.entries()[file as usize], parts, request),
            };
        };
        if content.format.is_table() {
            return table::estimate(content, self.reading.as_deref(), parts, request, gap);
        }
        // Listing records of varying sizes takes a pass over the samples, so the first file stands for all files.
        let uses_first_file = content.varies_within_files() && !matches!(parts[0], Part::Bytes { .. });
        let layout = self.compressed_as_expected(self.generated_layout(if uses_first_file { 0 } else { file }));
        let estimate = self.walk(&self.sliced(file, layout), parts, request, gap);
        Estimate {
            is_rough: estimate.is_rough || uses_first_file || content.compression != Compression::None,
            ..estimate
        }
    }

    /// Wraps a layout of records in a compressed file of the expected length, if the dataset is compressed.
    pub(super) fn compressed_as_expected(&self, layout: Layout) -> Layout {
        let packing = self.content().and_then(|content| Packing::generated(content));
        let (Some(records), Some(_)) = (layout.records(), packing) else { return layout };
        let len = (records.len as f64 * self.format.compressed_share()) as u64 + 18;
        Layout::maybe_packed(records.clone(), packing, len)
    }

    /// Estimates a write. Only a file with steps is written in other ranges than it is read in.
    pub fn estimate_write(&self, file: u64, part: Part, request: u64) -> Estimate {
        match self.stepped(file) {
            Some(stepped) => stepped.estimate_write(part, request),
            None => self.estimate(file, part, request),
        }
    }

    /// A copy moves each object of a file whole.
    pub fn estimate_copy(&self, file: u64, request: u64) -> Estimate {
        if let Some(inventory) = &self.inventory {
            return inventory.estimate(file, request);
        }
        let known = self.lengths(file);
        let (stored, payload) = self.stored_bytes();
        let objects = self.objects(file).len() as u64;
        let mut estimate =
            Estimate { is_rough: known.is_none(), further_opens: (objects - 1) as f64, ..Estimate::default() };
        match &known {
            Some(lengths) => lengths.iter().for_each(|(_, len)| estimate.add_ranges(1.0, *len, request)),
            None => estimate.add_ranges(objects as f64, stored as u64 / objects, request),
        }
        Estimate { payload, framing: stored - payload, ..estimate }
    }

    /// The number of columns that `select` keeps, the total number of columns, and the kept columns' share of the
    /// bytes.
    pub fn selected(&self) -> Option<(u64, u64, f64)> {
        let reading = self.reading.as_ref().filter(|reading| reading.selection.is_some())?;
        if let Some((all, chosen)) = self.content().zip(reading.content()) {
            let count = |content: &crate::lang::spec::Content| content.blocks().iter().map(|block| block.count).sum();
            return Some((count(chosen), count(all), chosen.sample.mean_bytes() / all.sample.mean_bytes()));
        }
        let (chosen, all) = self.entries().iter().find_map(|entry| entry.taken_by(&reading.phase))?.leaves;
        let bytes: f64 = self.entries().iter().map(|entry| entry.payload_for(&reading.phase) as f64).sum();
        Some((chosen, all, bytes / self.payload()))
    }

    /// The bytes that a generated file takes on storage, and how many of them are payload.
    pub fn stored_bytes(&self) -> (f64, f64) {
        let whole = self.untaken().estimate(0, Part::Whole, u64::MAX);
        let Some(content) = self.content() else { return (0.0, 0.0) };
        let mean = content.sample.mean_bytes() * content.samples_per_file as f64;
        let payload = if content.shrinks() { whole.payload } else { mean };
        let framing = match self.lengths(0) {
            _ if self.format.has_steps() => self.estimate_write(0, Part::Whole, u64::MAX).framing,
            Some(lengths) => whole.framing + lengths[1..].iter().map(|(_, len)| *len as f64).sum::<f64>(),
            None if content.format.is_table() => whole.framing + table::footer_bytes(content),
            // The padding of compressed chunks takes next to nothing.
            None if content.chunked && content.compression != Compression::None => {
                self.with_grid(0, |grid| grid.description_bytes()) as f64
            }
            None if content.chunked => {
                self.generated_layout(0).totals().1 as f64 - self.generated_layout(0).totals().0 as f64
            }
            None => whole.framing,
        };
        (payload + framing, payload)
    }

    fn walk(&self, layout: &Layout, parts: &[Part], request: u64, gap: Option<u64>) -> Estimate {
        let mut estimate = Estimate::default();
        let mut extents = Vec::new();
        let mut walked = 0.0;
        let mut wanted_rows = 0.0;
        let max_extents = if gap.is_some() { MAX_COALESCED_EXTENTS } else { MAX_WALKED_EXTENTS };
        for part in parts {
            let mut progress = Progress::default();
            while !progress.is_done && extents.len() < max_extents {
                let known = extents.len();
                layout.extents(*part, &self.slab, &mut progress, &mut extents);
                estimate.decoded_at_once = estimate.decoded_at_once.max(held_at_once(layout, &extents[known..]));
            }
            let wanted = if let Part::Rows(rows) = part { rows.count } else { layout.rows() };
            wanted_rows += wanted as f64;
            walked += if progress.is_done { 1.0 } else { progress.rows as f64 / wanted as f64 };
        }
        let scale = parts.len() as f64 / walked;
        // Where a sample is a row of several arrays, the walk has got further in some arrays than in others.
        let mut walked_rows = HashMap::<u32, f64>::new();
        if scale > 1.0 && matches!(&layout.shape, Shape::Joint(joint) if !joint.has_groups()) {
            for extent in extents.iter().filter(|extent| extent.ends_rows) {
                *walked_rows.entry(extent.array).or_default() += extent.rows.count as f64;
            }
        }
        gap.inspect(|gap| layout.coalesce(&mut extents, *gap));
        for (position, extent) in extents.iter().enumerate() {
            let scale = walked_rows.get(&extent.array).map_or(scale, |rows| wanted_rows / rows);
            // A header occurs only once, so it is not scaled.
            estimate.add_extent(
                extent,
                if extent.samples == 0 && extent.members().is_none() { 1.0 } else { scale },
                request,
            );
            estimate.further_opens += f64::from(position > 0 && extents[position - 1].object != extent.object) * scale;
        }
        let index = extents.last().and_then(|last| layout.index_range(last.object, parts[0]));
        if self.format.has_steps() {
            estimate.end_objects = extents.first().zip(extents.last()).map(|(first, last)| (first.object, last.object));
        }
        let metadata = layout.metadata(parts[0]);
        let nodes = nodes_for(layout, &parts[..1]);
        let further_node_bytes: u64 = nodes_for(layout, &parts[1..]).difference(&nodes).map(|node| node.len).sum();
        let index_bytes =
            index.map_or(0, |(_, len)| len) + metadata.iter().chain(&nodes).map(|range| range.len).sum::<u64>();
        let objects = metadata.iter().map(|range| range.object).chain(extents.first().map(|first| first.object));
        let metadata_opens = objects.clone().zip(objects.skip(1)).filter(|(before, after)| before != after).count();
        Estimate {
            index_bytes: index_bytes as f64,
            nodes,
            further_node_bytes: further_node_bytes as f64,
            metadata_opens: metadata_opens as f64,
            is_rough: scale > 1.0,
            ..estimate
        }
    }

    /// Only the row counts of an existing table's groups are known, so each row is assumed to have the mean size.
    fn of_existing_table(&self, file: u64, entry: &Entry, parts: &[Part], request: u64) -> Estimate {
        let taken = self.reading.as_ref().and_then(|reading| entry.taken_by(&reading.phase));
        let payload = taken.map_or(entry.payload, |taken| taken.payload);
        let all_chunks = self.chunks_before(file, entry.samples);
        let footer = entry.stored.saturating_sub(entry.payload);
        let index_bytes = table::tail_bytes(self.format, entry.stored, footer) as f64;
        let mut estimate = Estimate { index_bytes, is_rough: true, ..Estimate::default() };
        for part in parts {
            let rows = if let Part::Rows(rows) = part { *rows } else { Rows { first: 0, count: entry.samples } };
            let chunks = self.chunks_before(file, rows.first + 1) - 1..self.chunks_before(file, rows.end());
            let read = self.chunk(file, chunks.end - 1).end() - self.chunk(file, chunks.start).first;
            let share = |rows: u64| rows as f64 / entry.samples as f64;
            let count = (chunks.end - chunks.start) as f64;
            estimate.payload += payload as f64 * share(rows.count);
            estimate.over_read += payload as f64 * share(read - rows.count);
            estimate.decoded_at_once = (payload as f64 * share(read) / count) as u64;
            let Some(taken) = taken else {
                estimate.add_ranges(count, estimate.decoded_at_once, request);
                continue;
            };
            estimate.over_read += taken.over_read as f64 * share(read);
            let times = taken.ranges as f64 * count / all_chunks as f64 / taken.lengths.len() as f64;
            taken.lengths.iter().for_each(|len| estimate.add_ranges(times, *len, request));
        }
        estimate
    }
}
