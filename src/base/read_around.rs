//! A model of what Linux fetches when a process copies bytes out of a mapped file. `docs/simulation.md` has the rules.
//!
//! The kernel also counts each mapping's misses and hits, and stops reading around once the misses lead by 100. That is
//! left out, because a fault is retried once its page has arrived, and the retry counts as a hit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::units::Nanos;

const PAGE: u64 = 4096;
/// A longer fetch is split into requests of this many pages, which are in flight together.
const MAX_REQUEST_PAGES: u64 = 256;

/// A file's identity, and the index of one of its pages.
type PageId = (u64, u64);

/// One host's page cache. When it is full, the pages that were fetched first leave first.
pub struct MappedPages {
    /// Each request's first page, with the index after its last page and the time at which it ends.
    requests: BTreeMap<PageId, (u64, Nanos)>,
    oldest_first: VecDeque<PageId>,
    /// The pages whose first use starts asynchronous read-ahead.
    marks: BTreeSet<PageId>,
    held_pages: u64,
    capacity_pages: u64,
    pub counts: FetchCounts,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FetchCounts {
    /// The bytes and the requests that the storage saw.
    pub bytes: u64,
    pub requests: u64,
    /// The faults that found their page missing, or still on its way.
    pub major_faults: u64,
    /// The copies out of a mapping, and their bytes.
    pub copies: u64,
    pub copied_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Mapping {
    file: u64,
    len: u64,
    window_pages: u64,
}

/// The rest of a copy out of a mapping.
pub struct PendingCopy {
    mapping: Mapping,
    pages: Range<u64>,
}

/// Issues a request for an offset and a length, and returns the time at which the request ends.
type Fetch<'a> = &'a mut dyn FnMut(u64, u64) -> Nanos;

impl FetchCounts {
    pub fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            requests: self.requests + other.requests,
            major_faults: self.major_faults + other.major_faults,
            copies: self.copies + other.copies,
            copied_bytes: self.copied_bytes.saturating_add(other.copied_bytes),
        }
    }
}

impl Mapping {
    /// A file whose `len` is unknown is taken to end where each copy ends.
    pub fn new(file: u64, len: Option<u64>, read_ahead_bytes: u64) -> Self {
        Self { file, len: len.unwrap_or(0), window_pages: (read_ahead_bytes / PAGE).max(1) }
    }
}

impl MappedPages {
    pub fn new(capacity_bytes: u64) -> Self {
        Self {
            requests: BTreeMap::new(),
            oldest_first: VecDeque::new(),
            marks: BTreeSet::new(),
            held_pages: 0,
            capacity_pages: capacity_bytes / PAGE,
            counts: FetchCounts::default(),
        }
    }

    pub fn start_copy(&mut self, mut mapping: Mapping, offset: u64, len: u64) -> PendingCopy {
        mapping.len = mapping.len.max(offset + len);
        self.counts.copies += 1;
        self.counts.copied_bytes = self.counts.copied_bytes.saturating_add(len);
        let pages = if len == 0 { 0..0 } else { offset / PAGE..(offset + len).div_ceil(PAGE) };
        PendingCopy { mapping, pages }
    }

    /// Goes on with a copy. Returns the time until which it must wait for a page, or `None` once it is complete.
    pub fn advance(&mut self, copy: &mut PendingCopy, now: Nanos, fetch: Fetch) -> Option<Nanos> {
        let mapping = &copy.mapping;
        while !copy.pages.is_empty() {
            self.evict();
            let page = copy.pages.start;
            let id = (mapping.file, page);
            let held = self.holding(id);
            copy.pages.start = page + 1;
            match held {
                None => self.read_around(mapping, page, fetch),
                Some(_) if self.marks.remove(&id) => self.read_ahead(mapping, page, fetch),
                Some((held_until, _)) => {
                    let end = held_until.min(copy.pages.end);
                    copy.pages.start = self.marks.range(id..(mapping.file, end)).next().map_or(end, |(_, mark)| *mark);
                }
            }
            let (_, ready) = held.or_else(|| self.holding(id)).expect("a miss fetches its page");
            self.counts.major_faults += u64::from(held.is_none() || ready > now);
            if ready > now {
                return Some(ready);
            }
        }
        None
    }

    /// `MADV_WILLNEED` fetches no more than a window, or than one request if that is longer. It marks no page.
    pub fn will_need(&mut self, mapping: &Mapping, offset: u64, len: u64, fetch: Fetch) {
        self.evict();
        let start = offset / PAGE;
        let end = offset.saturating_add(len).min(mapping.len).div_ceil(PAGE);
        self.fetch_missing(mapping, start..end.min(start + mapping.window_pages.max(MAX_REQUEST_PAGES)), fetch);
    }

    /// The end of the request that fetched a page, as an index and as a time.
    fn holding(&self, (file, page): PageId) -> Option<(u64, Nanos)> {
        let (_, request) = self.requests.range((file, 0)..=(file, page)).next_back()?;
        Some(*request).filter(|(end, _)| *end > page)
    }

    /// Fetches the window around a missing page, and marks the first page of its last quarter.
    fn read_around(&mut self, mapping: &Mapping, page: u64, fetch: Fetch) {
        let start = page.saturating_sub(mapping.window_pages / 2);
        self.fetch_window(mapping, start, start + mapping.window_pages - mapping.window_pages / 4, fetch);
    }

    /// Fetches the window that starts at the first missing page after a marked `page`, if that is within a window.
    fn read_ahead(&mut self, mapping: &Mapping, page: u64, fetch: Fetch) {
        let mut start = page + 1;
        while let Some((end, _)) = self.holding((mapping.file, start)) {
            start = end;
            if start - page > mapping.window_pages {
                return;
            }
        }
        self.fetch_window(mapping, start, start, fetch);
    }

    fn fetch_window(&mut self, mapping: &Mapping, start: u64, mark: u64, fetch: Fetch) {
        let end = (start + mapping.window_pages).min(mapping.len.div_ceil(PAGE));
        if mark < end && self.holding((mapping.file, mark)).is_none() {
            self.marks.insert((mapping.file, mark));
        }
        self.fetch_missing(mapping, start..end, fetch);
    }

    fn fetch_missing(&mut self, mapping: &Mapping, mut pages: Range<u64>, fetch: Fetch) {
        while !pages.is_empty() {
            let id = (mapping.file, pages.start);
            if let Some((end, _)) = self.holding(id) {
                pages.start = end;
                continue;
            }
            let end = pages.end.min(pages.start + MAX_REQUEST_PAGES);
            let end = self.requests.range(id..(mapping.file, end)).next().map_or(end, |((_, held), _)| *held);
            let offset = pages.start * PAGE;
            let len = (end * PAGE).min(mapping.len) - offset;
            self.requests.insert(id, (end, fetch(offset, len)));
            self.oldest_first.push_back(id);
            self.held_pages += end - pages.start;
            self.counts.bytes = self.counts.bytes.saturating_add(len);
            self.counts.requests += 1;
            pages.start = end;
        }
    }

    fn evict(&mut self) {
        while self.held_pages > self.capacity_pages
            && let Some(id @ (file, start)) = self.oldest_first.pop_front()
            && let Some((end, _)) = self.requests.remove(&id)
        {
            self.held_pages -= end - start;
            self.marks.extract_if(id..(file, end), |_| true).for_each(drop);
        }
    }
}
