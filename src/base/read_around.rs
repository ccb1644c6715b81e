//! A model of what Linux fetches when a process copies bytes out of a mapped file. `docs/simulation.md` has the rules.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::units::Nanos;

const PAGE: u64 = 4096;
/// A fault also maps the cached pages in its aligned block of this many pages, so those pages cause no further fault.
const FAULT_AROUND_PAGES: u64 = 16;
/// Once a mapping's misses exceed its hits by more than this, a miss fetches only its own page.
const MAX_MISSES_WITH_READ_AROUND: u32 = 100;
/// The kernel counts no further than this.
const MAX_MISSES: u32 = 1000;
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

/// What the kernel remembers for one open file.
pub struct Mapping {
    file: u64,
    len: u64,
    window_pages: u64,
    misses: u32,
    /// The marked page of the latest window, and the index after that window's last page.
    latest_window: Option<(u64, u64)>,
}

/// The rest of a copy out of a mapping.
pub struct PendingCopy {
    pages: Range<u64>,
    /// The cached pages before this index have been mapped by this copy's earlier faults.
    mapped_until: u64,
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
    /// A file whose `len` is unknown is taken to end where the furthest copy ends.
    pub fn new(file: u64, len: Option<u64>, read_ahead_bytes: u64) -> Self {
        let window_pages = (read_ahead_bytes / PAGE).max(1);
        Self { file, len: len.unwrap_or(0), window_pages, misses: 0, latest_window: None }
    }

    fn count_hits(&mut self, hits: u64) {
        self.misses = u64::from(self.misses).saturating_sub(hits) as u32;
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

    pub fn start_copy(&mut self, mapping: &mut Mapping, offset: u64, len: u64) -> PendingCopy {
        mapping.len = mapping.len.max(offset + len);
        self.counts.copies += 1;
        self.counts.copied_bytes = self.counts.copied_bytes.saturating_add(len);
        let pages = if len == 0 { 0..0 } else { offset / PAGE..(offset + len).div_ceil(PAGE) };
        PendingCopy { pages, mapped_until: 0 }
    }

    /// Goes on with a copy. Returns the time until which it must wait for a page, or `None` once it is complete.
    pub fn advance(&mut self, mapping: &mut Mapping, copy: &mut PendingCopy, now: Nanos, fetch: Fetch) -> Option<Nanos> {
        while !copy.pages.is_empty() {
            self.evict();
            let page = copy.pages.start;
            let id = (mapping.file, page);
            let held = self.holding(id);
            let mut end = page + 1;
            match held {
                None => self.miss(mapping, page, fetch),
                Some(_) if self.marks.remove(&id) => {
                    mapping.count_hits(1);
                    self.read_ahead(mapping, page, fetch);
                }
                Some((held_until, _)) => {
                    end = held_until.min(copy.pages.end);
                    end = self.marks.range(id..(mapping.file, end)).next().map_or(end, |(_, mark)| *mark);
                    let first_block = page.max(copy.mapped_until) / FAULT_AROUND_PAGES;
                    mapping.count_hits(end.div_ceil(FAULT_AROUND_PAGES).saturating_sub(first_block));
                }
            }
            copy.pages.start = end;
            copy.mapped_until = end.next_multiple_of(FAULT_AROUND_PAGES);
            let (_, ready) = held.or_else(|| self.holding(id)).expect("a miss fetches its page");
            self.counts.major_faults += u64::from(held.is_none() || ready > now);
            if ready > now {
                return Some(ready);
            }
        }
        None
    }

    /// The end of the request that fetched a page, as an index and as a time.
    fn holding(&self, (file, page): PageId) -> Option<(u64, Nanos)> {
        let (_, request) = self.requests.range((file, 0)..=(file, page)).next_back()?;
        Some(*request).filter(|(end, _)| *end > page)
    }

    fn miss(&mut self, mapping: &mut Mapping, page: u64, fetch: Fetch) {
        mapping.misses = (mapping.misses + 1).min(MAX_MISSES);
        if mapping.misses > MAX_MISSES_WITH_READ_AROUND || mapping.window_pages == 1 {
            return self.fetch_missing(mapping, page..page + 1, fetch);
        }
        let start = page.saturating_sub(mapping.window_pages / 2);
        self.fetch_window(mapping, start, start + mapping.window_pages - mapping.window_pages / 4, fetch);
    }

    /// Fetches the window after the latest one. If the marked `page` is not of that window, the new window starts at
    /// the next missing page, as long as that page is near.
    fn read_ahead(&mut self, mapping: &mut Mapping, page: u64, fetch: Fetch) {
        let start = match mapping.latest_window {
            Some((mark, end)) if mark == page => end,
            _ => {
                let mut start = page + 1;
                while let Some((end, _)) = self.holding((mapping.file, start)) {
                    start = end;
                    if start - page > mapping.window_pages {
                        return;
                    }
                }
                start
            }
        };
        self.fetch_window(mapping, start, start, fetch);
    }

    fn fetch_window(&mut self, mapping: &mut Mapping, start: u64, mark: u64, fetch: Fetch) {
        let end = start + mapping.window_pages;
        mapping.latest_window = Some((mark, end));
        let end = end.min(mapping.len.div_ceil(PAGE));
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
