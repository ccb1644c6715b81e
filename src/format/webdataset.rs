//! WebDataset: a tar file in which neighbouring members that share a name up to its first dot are one sample.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use tar::{EntryType, Header, PaxExtensions};

use super::about::{About, Column};
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat, SeeValue, ValueDecoder};
use super::layout::{Detail, Layout, Listing, Records};
use super::packing::Packing;
use super::source::{Store, Walk};
use super::window::{GeneratedFile, Window};
use super::{Corruption, Decoded};
use crate::base::human;
use crate::lang::spec::format_types::Webdataset;
use crate::lang::spec::{Container, Content, Described, Descriptor, Element, Magic, OnDisk, Sample};

const BLOCK: u64 = 512;
const MAGIC: Magic = Magic { offset: 257, bytes: b"ustar" };
const MAX_SHORT_NAME: usize = 100;
const MAX_EXTENSION_HEADER: u64 = 1 << 20;
/// The member that a sample without columns has besides its payload: a class, as text.
const LABEL: &str = "cls";
const LABEL_LEN: u64 = 3;

impl Described for Webdataset {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "webdataset",
        extension: "tar",
        known_extensions: &["tar", "tgz", "tzst"],
        magic: Some(MAGIC),
        companion_endings: &[".idx"],
        is_built_in: true,
        container: Container::Archive,
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: None,
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: true,
        usual_loader: "webdataset",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Webdataset);

fn refusal(content: &Content) -> Option<&'static str> {
    let has_gaps = content.blocks().iter().any(|column| column.coverage < 1.0);
    has_gaps.then_some("every `webdataset` sample has all its members: no `coverage`")
}

impl FileFormat for Webdataset {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        // A member's name may begin like a compressed stream.
        let is_plain = object.head(BLOCK)?.get(MAGIC.offset..).is_some_and(|rest| rest.starts_with(MAGIC.bytes));
        let packing = if is_plain { None } else { Packing::of(&object)? };
        let mut walk = Walk::new(&object, packing, 4096);
        let mut listing = Listing::default();
        let mut columns = Vec::new();
        let mut sample: Option<(Vec<u8>, [u64; 3])> = None;
        let mut keys = Keys::default();
        while let Some(member) = next_member(&mut walk)? {
            walk.skip("a member", member.size.checked_next_multiple_of(BLOCK).unwrap_or(u64::MAX))?;
            let Some((key, extension)) = member.key_and_extension() else { continue };
            count_member(&mut columns, extension, member.size);
            if let Some((_, [start, end, payload])) = sample.take_if(|(known, _)| known != key) {
                listing.push(start, end, payload);
            }
            if sample.is_none() {
                keys.start_sample(key, extension);
            }
            let (_, [_, end, payload]) = sample.get_or_insert_with(|| (key.into(), [member.start, 0, 0]));
            *end = walk.at;
            *payload += member.size;
        }
        sample.into_iter().for_each(|(_, [start, end, payload])| listing.push(start, end, payload));
        for column in &mut columns {
            column.length /= column.coverage;
            column.coverage /= listing.count() as f64;
        }
        let mut records = listing.finish(walk.finish()?);
        let samples_apart = keys.describe_repeats();
        let notes = samples_apart.iter().cloned().collect();
        if samples_apart.is_some() {
            records = records.with(Detail { samples_apart, ..Detail::default() });
        }
        let about =
            About { columns, notes, compression: packing.map(|packing| packing.name().into()), ..About::default() };
        Ok(Index { layout: Layout::maybe_packed(records, packing, object.size()), about })
    }
}

impl RecordFormat for Webdataset {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let key_len = key(content, file, 0).len();
        let size = |row| {
            members(content, file, row).iter().fold((0, 0), |(span, payload), (extension, size)| {
                let stored =
                    headers_len(key_len + 1 + extension.len()) + size.unwrap_or(LABEL_LEN).next_multiple_of(BLOCK);
                (span + stored, payload + size.unwrap_or(0))
            })
        };
        let records = Records::generated(content, 0, size);
        Records { len: records.len + 2 * BLOCK, ..records }
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        for (row, record) in generated.records.overlapping(window.range()) {
            let key = key(&generated.content, generated.file, row);
            let mut at = record.start;
            let mut payload_before = record.payload_before;
            window.seek(at);
            for (extension, size) in members(&generated.content, generated.file, row) {
                let name = format!("{key}.{extension}");
                let len = size.unwrap_or(LABEL_LEN);
                window.lazily(headers_len(name.len()), || headers(&name, len));
                match size {
                    Some(size) => window.payload(&generated.generator, payload_before, size),
                    None => window.bytes((100 + row % 900).to_string().as_bytes()),
                }
                at += headers_len(name.len()) + len.next_multiple_of(BLOCK);
                payload_before += size.unwrap_or(0);
                window.zeros_until(at);
            }
        }
        window.seek(generated.records.len - 2 * BLOCK);
        window.zeros_until(generated.records.len);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(|record, records, is_full, decoded| decode(record, records, is_full, decoded, &mut |_| {}))
    }

    fn value_decoder(&self) -> Option<ValueDecoder> {
        Some(decode)
    }
}

/// Finds keys that come back after the members of another sample, as in a tar file that was not sorted by name.
#[derive(Default)]
struct Keys {
    hasher: RandomState,
    /// For each key, the extension of its first member. Both are hashes.
    seen: HashMap<u64, u64>,
    repeats: u64,
    first_repeat: Option<String>,
}

impl Keys {
    fn start_sample(&mut self, key: &[u8], extension: &[u8]) {
        let extension = self.hasher.hash_one(extension);
        // A key that comes back with the same first member is another whole sample.
        if *self.seen.entry(self.hasher.hash_one(key)).or_insert(extension) != extension {
            self.repeats += 1;
            self.first_repeat.get_or_insert_with(|| String::from_utf8_lossy(key).into());
        }
    }

    fn describe_repeats(&self) -> Option<String> {
        Some(format!(
            "the members of samples such as {:?} lie apart, so a loader and wlrun count {} too many in that file; \
             pack it with `tar --sort=name`",
            self.first_repeat.as_ref()?,
            human::counted(self.repeats, "partial sample")
        ))
    }
}

/// Adds up the sizes in `length` and counts the members in `coverage`. The caller turns these sums into means.
fn count_member(columns: &mut Vec<Column>, extension: &[u8], size: u64) {
    let name = String::from_utf8_lossy(extension);
    if columns.len() < 64 && !columns.iter().any(|column| column.name == name) {
        columns.push(Column {
            name: name.to_string(),
            kind: "member".into(),
            element: Element::Uint8,
            length: 0.0,
            coverage: 0.0,
        });
    }
    if let Some(column) = columns.iter_mut().find(|column| column.name == name) {
        column.length += size as f64;
        column.coverage += 1.0;
    }
}

/// A sample's key. Its length is the same for all rows, and differs between files only if a file's number has more
/// digits than the name pattern.
fn key(content: &Content, file: u64, row: u64) -> String {
    let stem = content.stem(file).replace('.', "_");
    let digits = content.samples_per_file.ilog10() as usize + 1;
    format!("{stem}_{row:0digits$}")
}

/// Each member's extension and payload size. The label has no payload.
fn members(content: &Content, file: u64, row: u64) -> Vec<(String, Option<u64>)> {
    let Sample::Columns(columns) = &content.sample else {
        return vec![("bin".into(), Some(content.sample_bytes(file, row))), (LABEL.into(), None)];
    };
    let named = columns.iter().flat_map(|column| column.names().map(move |name| (name, column)));
    named
        .map(|(name, column)| {
            let values = column.length.draw(content.key("size", file).named(&name), row, 1);
            (name, Some(values * column.element.bytes()))
        })
        .collect()
}

fn headers_len(name_len: usize) -> u64 {
    if name_len > MAX_SHORT_NAME { 2 * BLOCK + (name_len as u64 + 1).next_multiple_of(BLOCK) } else { BLOCK }
}

/// The tar headers of a member. A long name is stored in an extra header before the member, as GNU tar does.
fn headers(name: &str, size: u64) -> Vec<u8> {
    let header = |name: &[u8], kind, size| {
        let mut header = Header::new_gnu();
        let len = name.len().min(MAX_SHORT_NAME);
        header.as_old_mut().name[..len].copy_from_slice(&name[..len]);
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        *header.as_bytes()
    };
    let mut out = Vec::new();
    if name.len() > MAX_SHORT_NAME {
        out.extend(header(b"././@LongLink", EntryType::GNULongName, name.len() as u64 + 1));
        out.extend(name.as_bytes());
        out.resize((headers_len(name.len()) - BLOCK) as usize, 0);
    }
    out.extend(header(name.as_bytes(), EntryType::Regular, size));
    out
}

struct Member {
    /// The offset of the member's first header.
    start: u64,
    name: Vec<u8>,
    size: u64,
    is_file: bool,
}

impl Member {
    /// Returns `None` for members that belong to no sample: directories, links, hidden files and names without a dot.
    fn key_and_extension(&self) -> Option<(&[u8], &[u8])> {
        let base = self.name.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        let dot =
            base + self.name[base..].iter().position(|byte| *byte == b'.').filter(|dot| self.is_file && *dot > 0)?;
        Some((&self.name[..dot], &self.name[dot + 1..]))
    }
}

/// Where headers are read from: a file, or a record in memory.
trait Blocks {
    fn at(&self) -> u64;
    fn is_at_end(&mut self) -> Result<bool, Corruption>;
    fn next(&mut self, len: u64) -> Result<Vec<u8>, Corruption>;
}

impl Blocks for Walk {
    fn at(&self) -> u64 {
        self.at
    }

    /// A tar file ends with a block of zeros, so a file that simply stops is truncated.
    fn is_at_end(&mut self) -> Result<bool, Corruption> {
        Ok(false)
    }

    fn next(&mut self, len: u64) -> Result<Vec<u8>, Corruption> {
        self.take("a tar header", len)
    }
}

impl Blocks for (&[u8], u64) {
    fn at(&self) -> u64 {
        self.1
    }

    fn is_at_end(&mut self) -> Result<bool, Corruption> {
        Ok(self.1 >= self.0.len() as u64)
    }

    fn next(&mut self, len: u64) -> Result<Vec<u8>, Corruption> {
        Corruption::unless_inside("a tar header", self.1, len, self.0.len() as u64)?;
        self.1 += len;
        Ok(self.0[(self.1 - len) as usize..self.1 as usize].into())
    }
}

/// Reads the headers of the next member, and stops before its data.
fn next_member(blocks: &mut impl Blocks) -> Result<Option<Member>, Corruption> {
    let start = blocks.at();
    let mut long_name = None;
    let mut long_size = None;
    while !blocks.is_at_end()? {
        let at = blocks.at();
        let block = blocks.next(BLOCK)?;
        if block.iter().all(|byte| *byte == 0) {
            break;
        }
        let header = Header::from_byte_slice(&block);
        let mut checked = header.clone();
        checked.set_cksum();
        let size = if header.cksum().ok() == checked.cksum().ok() { header.entry_size().ok() } else { None };
        let size = size.ok_or_else(|| Corruption::at(at, "there is no tar header: its checksum is wrong"))?;
        let kind = header.entry_type();
        if !(kind.is_gnu_longname() || kind.is_pax_local_extensions()) {
            let name = long_name.unwrap_or_else(|| header.path_bytes().into_owned());
            return Ok(Some(Member { start, name, size: long_size.unwrap_or(size), is_file: kind.is_file() }));
        }
        if size > MAX_EXTENSION_HEADER {
            return Err(Corruption::at(at, format!("a tar header claims {size} bytes")));
        }
        let mut data = blocks.next(size.next_multiple_of(BLOCK))?;
        data.truncate(size as usize);
        if kind.is_gnu_longname() {
            long_name = data.split(|byte| *byte == 0).next().map(Vec::from);
            continue;
        }
        for extension in PaxExtensions::new(&data).map_while(Result::ok) {
            match extension.key_bytes() {
                b"path" => long_name = Some(extension.value_bytes().into()),
                b"size" => long_size = extension.value().ok().and_then(|size| size.parse().ok()),
                _ => {}
            }
        }
    }
    Ok(None)
}

/// Decodes the members as byte strings, without looking at what they hold.
fn decode(record: &[u8], _: &Records, is_full: bool, decoded: &mut Decoded, see: SeeValue) -> Result<(), Corruption> {
    let mut blocks = (record, 0);
    let mut parts = Vec::new();
    let within = |corruption: Corruption| Corruption { is_short: false, ..corruption.after("within a sample,") };
    while let Some(member) = next_member(&mut blocks).map_err(within)? {
        Corruption::unless_inside("a member", blocks.1, member.size, record.len() as u64).map_err(within)?;
        parts.extend(member.key_and_extension().map(|_| &record[blocks.1 as usize..][..member.size as usize]));
        blocks.1 += member.size.next_multiple_of(BLOCK);
    }
    if is_full {
        for part in &parts {
            std::hint::black_box(part.to_vec());
            see(part);
        }
    }
    decoded.sample(parts);
    Ok(())
}
