//! Reads an object's header, in version 1 or 2, as a list of messages.

use std::collections::{HashSet, VecDeque};

use super::fields::{Fields, ensure};
use super::file::{Block, CHECKSUM_LEN, File, Route};
use crate::format::Corruption;

const WHAT: &str = "an object header";
const MAX_PREFIX_LEN: u64 = 34;

/// The types of messages.
const PADDING: u64 = 0;
pub const DATASPACE: u64 = 1;
pub const LINK_INFO: u64 = 2;
pub const DATATYPE: u64 = 3;
pub const OLD_FILL_VALUE: u64 = 4;
pub const FILL_VALUE: u64 = 5;
pub const LINK: u64 = 6;
pub const EXTERNAL_FILES: u64 = 7;
pub const LAYOUT: u64 = 8;
pub const FILTERS: u64 = 11;
pub const ATTRIBUTE: u64 = 12;
pub const SHARED_TABLE: u64 = 15;
const CONTINUATION: u64 = 16;
pub const SYMBOL_TABLE: u64 = 17;
pub const CAPACITIES: u64 = 19;
pub const DRIVER: u64 = 20;
pub const ATTRIBUTE_INFO: u64 = 21;
pub const CACHE_IMAGE: u64 = 24;
const MAX_KNOWN_TYPE: u64 = 24;

/// The flags of a message.
pub const SHARED: u64 = 2;
const NEVER_SHARED: u64 = 4;
const MUST_KNOW_TO_WRITE: u64 = 8;
const MARK_IF_UNKNOWN: u64 = 0x10;
const WAS_UNKNOWN: u64 = 0x20;
const SHAREABLE: u64 = 0x40;
const MUST_KNOW: u64 = 0x80;

/// The flags of a header of version 2.
const TRACKS_ORDER: u64 = 4;
const HAS_ATTRIBUTE_LIMITS: u64 = 0x10;
const HAS_TIMES: u64 = 0x20;

pub struct Header {
    pub address: u64,
    pub has_checksums: bool,
    messages: Vec<Message>,
    /// The reads that load the header.
    pub route: Route,
}

#[derive(Clone)]
pub struct Message {
    pub kind: u64,
    /// Whether the body only says where the message is.
    pub is_shared: bool,
    /// The address of the body.
    pub address: u64,
    pub body: Vec<u8>,
}

struct Prefix {
    len: u64,
    /// The length of the messages in the first block.
    messages_len: u64,
    version: Version,
}

#[derive(Clone, Copy)]
enum Version {
    One { message_count: u64 },
    Two { tracks_order: bool },
}

impl Message {
    /// `parse` gives `None` if the message is damaged.
    pub fn parse<'a, T>(&'a self, file: &File, parse: impl FnOnce(Fields<'a>) -> Option<T>) -> Result<T, Corruption> {
        parse(Fields::new(&self.body, file.widths)).ok_or_else(|| {
            let what = match self.kind {
                DATASPACE => "a dataset's shape",
                DATATYPE => "a dataset's type",
                LAYOUT => "a dataset's layout",
                FILTERS => "a dataset's list of filters",
                LINK => "a link",
                _ => "a message in an object header",
            };
            file.damaged(what, self.address)
        })
    }
}

impl Header {
    pub fn read(file: &File, address: u64) -> Result<Self, Corruption> {
        let prefix = file.read_up_to(WHAT, address, MAX_PREFIX_LEN)?.parse(prefix)?;
        let has_checksums = matches!(prefix.version, Version::Two { .. });
        let read = |address: u64, len: u64| {
            let block = file.read(WHAT, address, len)?;
            if has_checksums { block.checked() } else { Ok(block) }
        };
        let len = prefix.messages_len.saturating_add(prefix.len + if has_checksums { CHECKSUM_LEN } else { 0 });
        let first = read(address, len)?;
        let mut header = Self { address, has_checksums, messages: Vec::new(), route: file.guessed_reads(address, len) };
        let mut continuations = VecDeque::new();
        let count = header.add_messages(file, &first, prefix.len, prefix.version, &mut continuations)?;
        // Old versions of libhdf5 miscounted messages, so only the first block is checked against the count.
        if matches!(prefix.version, Version::One { message_count } if count == 0 || count > message_count) {
            return Err(file.damaged(WHAT, address));
        }
        let mut seen = HashSet::from([address]);
        while let Some((address, len)) = continuations.pop_front() {
            let block = read(address, len)?;
            let signature: &[u8] = if has_checksums { b"OCHK" } else { b"" };
            block.parse(|mut fields| ensure(seen.insert(address) && len > 0).and(fields.expect(signature)))?;
            header.route.push(block.range);
            header.add_messages(file, &block, signature.len() as u64, prefix.version, &mut continuations)?;
        }
        Ok(header)
    }

    /// Takes the messages that follow the first `skipped` bytes of a block, and returns their number.
    fn add_messages(
        &mut self,
        file: &File,
        block: &Block,
        skipped: u64,
        version: Version,
        continuations: &mut VecDeque<(u64, u64)>,
    ) -> Result<u64, Corruption> {
        let end = block.range.offset - file.base + block.bytes.len() as u64;
        // In version 2, a gap that is too small for a message may end the block.
        let (kind_len, after_flags, max_gap) = match version {
            Version::One { .. } => (2, 3, 0),
            Version::Two { tracks_order: false } => (1, 0, 3),
            Version::Two { tracks_order: true } => (1, 2, 5),
        };
        block.parse(|mut fields| {
            fields.take(skipped)?;
            let mut count = 0;
            while fields.rest.len() > max_gap {
                let kind = fields.number(kind_len)?;
                let len = fields.number(2)?;
                let flags = fields.number(1)?;
                fields.take(after_flags)?;
                ensure(matches!(version, Version::Two { .. }) || len.is_multiple_of(8))?;
                check_flags(kind, flags)?;
                let address = end - fields.rest.len() as u64;
                let body = fields.take(len)?;
                match kind {
                    PADDING => {}
                    CONTINUATION => {
                        let mut body = Fields::new(body, file.widths);
                        continuations.push_back((body.address()?, body.length()?));
                    }
                    _ => {
                        self.messages.push(Message { kind, is_shared: flags & SHARED != 0, address, body: body.into() })
                    }
                }
                count += 1;
            }
            Some(count)
        })
    }

    pub fn all(&self, kind: u64) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub fn find(&self, kind: u64) -> Option<&Message> {
        self.all(kind).next()
    }

    pub fn has(&self, kind: u64) -> bool {
        self.find(kind).is_some()
    }

    /// The error for messages that contradict one another, or that lack one.
    pub fn misfit(&self, file: &File) -> Corruption {
        Corruption::at(file.base + self.address, "an object's shape, type and storage do not fit together")
    }
}

fn prefix(mut fields: Fields) -> Option<Prefix> {
    let available = fields.rest.len();
    if fields.rest.starts_with(&[1]) {
        fields.take(2)?;
        let message_count = fields.number(2)?;
        let _references = fields.number(4)?;
        return Some(Prefix { len: 16, messages_len: fields.number(4)?, version: Version::One { message_count } });
    }
    fields.expect(b"OHDR\x02")?;
    let flags = fields.number(1).filter(|flags| *flags < 0x40)?;
    if flags & HAS_TIMES != 0 {
        fields.take(16)?;
    }
    if flags & HAS_ATTRIBUTE_LIMITS != 0 {
        fields.take(4)?;
    }
    let messages_len = fields.number(1 << (flags & 3))?;
    let version = Version::Two { tracks_order: flags & TRACKS_ORDER != 0 };
    Some(Prefix { len: (available - fields.rest.len()) as u64, messages_len, version })
}

fn check_flags(kind: u64, flags: u64) -> Option<()> {
    let has = |flag: u64| flags & flag != 0;
    ensure(!(has(SHARED) && has(NEVER_SHARED)))?;
    ensure(!has(WAS_UNKNOWN) || (has(MARK_IF_UNKNOWN) && !has(MUST_KNOW_TO_WRITE)))?;
    if kind > MAX_KNOWN_TYPE {
        return ensure(!has(MUST_KNOW));
    }
    let can_be_shared = matches!(kind, DATASPACE | DATATYPE | OLD_FILL_VALUE | FILL_VALUE | FILTERS | ATTRIBUTE);
    ensure(can_be_shared || !has(SHARED | SHAREABLE))
}
