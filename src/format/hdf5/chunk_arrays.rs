//! Walks the two chunk indexes that are arrays. A fixed array serves a dataset that cannot grow, and an extensible
//! array a dataset with one unlimited axis. Blocks and pages that were never written are not read.

use super::fields::{Fields, UNDEFINED, ensure};
use super::file::{Block, CHECKSUM_LEN, File, Route};
use crate::format::Corruption;
use crate::format::layout::MetadataRange;

const WHAT: &str = "the index of a dataset's chunks";
/// No real array has more entries, and with this limit no length overflows.
const MAX_ENTRY_BITS: u64 = 48;

/// The visitor gets an entry's position in the array, the entry, and the blocks that lead to it.
pub type VisitEntry<'a> = dyn FnMut(u64, Fields, &[MetadataRange]) -> Result<(), Corruption> + 'a;

struct Walk<'a, 'visitor> {
    file: &'a File<'a>,
    /// The address of the array's header, which each block repeats.
    header: u64,
    entry_len: u64,
    /// A data block with more entries than this is divided into pages.
    page_entries: u64,
    route: Route,
    visit: &'a mut VisitEntry<'visitor>,
}

/// Bit 0 of a bitmap is the highest bit of its first byte.
fn is_set(bitmap: &[u8], bit: u64) -> bool {
    bitmap.get(bit as usize / 8).is_some_and(|byte| byte << (bit % 8) >= 0x80)
}

impl Walk<'_, '_> {
    /// Reads a block whose prefix is followed by `len` bytes, keeps only those bytes, and adds the block to the route.
    fn enter(&mut self, signature: &[u8], address: u64, len: u64) -> Result<Block, Corruption> {
        let prefix_len = 6 + self.file.address_len();
        let mut block = self.file.read_checked(WHAT, address, prefix_len + len)?;
        block.parse(|mut fields| {
            fields.expect(signature)?;
            let _version_and_client = fields.take(2)?;
            ensure(fields.address()? == self.header)
        })?;
        block.bytes.drain(..prefix_len as usize);
        self.route.push(block.range);
        Ok(block)
    }

    fn entries(&mut self, first: u64, bytes: &[u8]) -> Result<(), Corruption> {
        let mut entries = (first..).zip(bytes.chunks(self.entry_len as usize));
        entries
            .try_for_each(|(position, entry)| (self.visit)(position, Fields::new(entry, self.file.widths), &self.route))
    }

    fn page_count(&self, entries: u64) -> u64 {
        if entries > self.page_entries { entries.div_ceil(self.page_entries) } else { 0 }
    }

    /// Visits `count` entries in the pages that follow `block`.
    fn pages(
        &mut self,
        block: &Block,
        first: u64,
        count: u64,
        is_written: impl Fn(u64) -> bool,
    ) -> Result<(), Corruption> {
        let start = block.range.offset + block.range.len - self.file.base;
        for page in (0..self.page_count(count)).filter(|page| is_written(*page)) {
            let before = page * self.page_entries;
            let address = start + before * self.entry_len + page * CHECKSUM_LEN;
            let page = self.file.read_checked(WHAT, address, self.page_entries.min(count - before) * self.entry_len)?;
            self.route.push(page.range);
            self.entries(first + before, &page.bytes)?;
            self.route.pop();
        }
        Ok(())
    }

    /// Visits a data block of an extensible array. `offset_len` is the width of the block's position in the array.
    fn data_block(
        &mut self,
        address: u64,
        offset_len: u64,
        first: u64,
        count: u64,
        is_written: impl Fn(u64) -> bool,
    ) -> Result<(), Corruption> {
        if address == UNDEFINED {
            return Ok(());
        }
        let inline_entries = if self.page_count(count) == 0 { count } else { 0 };
        let block = self.enter(b"EADB", address, offset_len + inline_entries * self.entry_len)?;
        self.entries(first, &block.bytes[offset_len as usize..])?;
        self.pages(&block, first, count, is_written)?;
        self.route.pop();
        Ok(())
    }
}

pub fn walk_fixed(file: &File, address: u64, visit: &mut VisitEntry) -> Result<(), Corruption> {
    let header = file.read_checked(WHAT, address, 8 + file.length_len() + file.address_len())?;
    let (entry_len, page_bits, count, data) = header.parse(|mut fields| {
        fields.expect(b"FAHD\0")?;
        let [_client, entry_len @ 1..=255, page_bits @ 0..32] = *fields.take(3)? else { return None };
        let count = fields.length().filter(|count| *count < 1 << MAX_ENTRY_BITS)?;
        Some((u64::from(entry_len), page_bits, count, fields.address()?))
    })?;
    if data == UNDEFINED {
        return Ok(());
    }
    let mut walk =
        Walk { file, header: address, entry_len, page_entries: 1 << page_bits, route: vec![header.range], visit };
    match walk.page_count(count) {
        0 => {
            let block = walk.enter(b"FADB", data, count * entry_len)?;
            walk.entries(0, &block.bytes)
        }
        pages => {
            let bitmap = walk.enter(b"FADB", data, pages.div_ceil(8))?;
            walk.pages(&bitmap, 0, count, |page| is_set(&bitmap.bytes, page))
        }
    }
}

/// The index block holds the first entries itself. The other entries are in data blocks, which come in sets: from one
/// set to the next, the size and the number of the blocks double in turn. The index block points to the data blocks of
/// the first sets, and to one secondary block for each later set.
pub fn walk_extensible(file: &File, address: u64, visit: &mut VisitEntry) -> Result<(), Corruption> {
    let header = file.read_checked(WHAT, address, 12 + 6 * file.length_len() + file.address_len())?;
    let ([entry_len, entry_bits, inline_entries, min_entries, min_blocks, page_bits], root) =
        header.parse(|mut fields| {
            fields.expect(b"EAHD\0")?;
            let _client = fields.take(1)?;
            let settings = <[u8; 6]>::try_from(fields.take(6)?).ok()?.map(u64::from);
            let [entry_len, entry_bits, _, min_entries, min_blocks, page_bits] = settings;
            ensure(entry_len > 0 && entry_bits <= MAX_ENTRY_BITS && page_bits < 32)?;
            ensure(min_entries.is_power_of_two() && min_blocks.is_power_of_two())?;
            ensure(u64::from(min_entries.ilog2() + 2 * min_blocks.ilog2()) <= entry_bits)?;
            let _statistics = fields.take(6 * file.length_len())?;
            Some((settings, fields.address()?))
        })?;
    if root == UNDEFINED {
        return Ok(());
    }
    let sets = 1 + entry_bits - u64::from(min_entries.ilog2());
    let direct_sets = 2 * u64::from(min_blocks.ilog2());
    let offset_len = entry_bits.div_ceil(8);
    let pointer_count = 2 * (min_blocks - 1) + sets - direct_sets;
    let mut walk =
        Walk { file, header: address, entry_len, page_entries: 1 << page_bits, route: vec![header.range], visit };
    let index = walk.enter(b"EAIB", root, inline_entries * entry_len + pointer_count * file.address_len())?;
    let (inline, pointers) = index.bytes.split_at((inline_entries * entry_len) as usize);
    walk.entries(0, inline)?;
    let mut pointers = addresses(file, pointers);
    let mut first = inline_entries;
    for set in 0..sets {
        let blocks = 1 << (set / 2);
        let count = min_entries << set.div_ceil(2);
        if set < direct_sets {
            for (block, address) in (0..blocks).zip(&mut pointers) {
                walk.data_block(address, offset_len, first + block * count, count, |_| true)?;
            }
        } else if let Some(address) = pointers.next().filter(|address| *address != UNDEFINED) {
            let pages = walk.page_count(count);
            let bitmap_len = blocks * pages.div_ceil(8);
            let secondary = walk.enter(b"EASB", address, offset_len + bitmap_len + blocks * file.address_len())?;
            let (bitmap, pointers) = secondary.bytes[offset_len as usize..].split_at(bitmap_len as usize);
            for (block, address) in (0..blocks).zip(addresses(file, pointers)) {
                let is_written = |page| is_set(bitmap, block * pages + page);
                walk.data_block(address, offset_len, first + block * count, count, is_written)?;
            }
            walk.route.pop();
        }
        first += blocks * count;
    }
    Ok(())
}

fn addresses<'a>(file: &File, bytes: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
    let mut fields = Fields::new(bytes, file.widths);
    std::iter::from_fn(move || fields.address())
}
