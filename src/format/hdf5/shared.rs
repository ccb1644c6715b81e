//! Finds messages that several objects share: a named type in a header of its own, or any message in the file's heaps
//! of shared messages.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::fields::{Fields, UNDEFINED};
use super::file::{File, Route};
use super::fractal_heap::FractalHeap;
use super::header::{FILL_VALUE, Header, Message, OLD_FILL_VALUE};
use crate::format::Corruption;

pub const HEAP_ID_LEN: u64 = 8;
/// These bytes start a reference to a message in a heap. The message's ID follows them.
pub const IN_HEAP: &[u8] = &[3, 1];

#[derive(Default)]
pub struct SharedMessages {
    /// Each heap, after the types of the messages in it as a set of bits.
    heaps: Vec<(u64, FractalHeap)>,
    /// The headers that have been read, by their address.
    headers: HashMap<u64, Header>,
}

enum Holder<'a> {
    Header(u64),
    Heap { id: &'a [u8] },
}

impl SharedMessages {
    /// Reads the table that a message in the superblock's extension points to.
    pub fn read(file: &File, message: &Message, route: &mut Route) -> Result<Self, Corruption> {
        let (address, count) = message.parse(file, |mut fields| {
            fields.expect(&[0])?;
            Some((fields.address()?, fields.number(1)?))
        })?;
        let table =
            file.read_checked("the table of shared messages", address, 4 + count * (14 + 2 * file.address_len()))?;
        route.push(table.range);
        let entries: Vec<(u64, u64)> = table.parse(|mut fields| {
            fields.expect(b"SMTB")?;
            let entry = |_| {
                fields.take(2)?;
                let kinds = fields.number(2)?;
                fields.take(10 + file.address_len())?;
                Some((kinds, fields.address()?))
            };
            (0..count).map(entry).collect()
        })?;
        let used = entries.into_iter().filter(|(_, heap)| *heap != UNDEFINED);
        let heaps = used.map(|(kinds, heap)| Ok((kinds, FractalHeap::read(file, heap)?)));
        Ok(Self { heaps: heaps.collect::<Result<_, Corruption>>()?, headers: HashMap::new() })
    }

    /// Parses a header's message of some type, if it has one. The reads for a shared message are added to `route`.
    pub fn parse<T>(
        &mut self,
        file: &File,
        header: &Header,
        kind: u64,
        route: &mut Route,
        parse: impl FnOnce(Fields) -> Option<T>,
    ) -> Result<Option<T>, Corruption> {
        match header.find(kind) {
            None => Ok(None),
            Some(message) if message.is_shared => self.resolve(file, message, route)?.parse(file, parse).map(Some),
            Some(message) => message.parse(file, parse).map(Some),
        }
    }

    /// Returns the message that a shared message stands for.
    pub fn resolve(&mut self, file: &File, reference: &Message, route: &mut Route) -> Result<Message, Corruption> {
        let damaged = || file.damaged("the reference to a shared message", reference.address);
        match reference.parse(file, holder)? {
            Holder::Header(address) => {
                let header = match self.headers.entry(address) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert(Header::read(file, address)?),
                };
                route.extend(&header.route);
                header.find(reference.kind).filter(|message| !message.is_shared).cloned().ok_or_else(damaged)
            }
            Holder::Heap { id } => {
                let kind = if reference.kind == OLD_FILL_VALUE { FILL_VALUE } else { reference.kind };
                let (_, heap) = self.heaps.iter_mut().find(|(kinds, _)| kinds >> kind & 1 == 1).ok_or_else(damaged)?;
                Ok(Message { is_shared: false, body: heap.object(file, id, route)?, ..reference.clone() })
            }
        }
    }
}

fn holder(mut fields: Fields<'_>) -> Option<Holder<'_>> {
    match fields.take(2)? {
        [1, _] => {
            fields.take(6 + fields.widths.length as u64)?;
            fields.address().map(Holder::Header)
        }
        IN_HEAP => Some(Holder::Heap { id: fields.take(HEAP_ID_LEN)? }),
        [2 | 3, _] => fields.address().map(Holder::Header),
        _ => None,
    }
}
