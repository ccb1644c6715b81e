//! Finds the messages of a stream or a file, and parses their headers.

use std::ops::Range;

use arrow_ipc::{Block, Message, MessageHeader, MetadataVersion};
use flatbuffers::InvalidFlatbuffer;

use super::{CONTINUATION, FEATHER_V1_MAGIC, MAGIC};
use crate::format::source::{GZIP_MAGIC, little};
use crate::format::{Corruption, Object};

/// Each text that is not UTF-8 costs a pass over the header.
const MAX_BINARY_TEXTS: usize = 64;
/// A file ends with its footer's length and the magic number.
const FILE_END_BYTES: u64 = 10;

/// A message whose header was read, and is known to be well-formed.
pub struct Frame {
    /// The offset of the message's first byte.
    pub start: u64,
    pub body: Range<u64>,
    header: Vec<u8>,
}

impl Frame {
    /// Reads the message at `start`, or returns `None` at the mark that ends a stream.
    fn read(object: &Object, start: u64) -> Result<Option<Self>, Corruption> {
        let (header_start, header_len) = header_range(object, start)?;
        if header_len == 0 {
            return Ok(None);
        }
        let mut header = object.bytes("a message's header", header_start, header_len)?;
        verify(&mut header, |bytes| arrow_ipc::root_as_message(bytes).map(drop))
            .map_err(|reason| Corruption::at(start, format!("a message's header cannot be read ({reason})")))?;
        let body_start = header_start + header_len;
        let mut frame = Self { start, body: body_start..body_start, header };
        if frame.message().version() < MetadataVersion::V4 {
            return Err(Corruption::unsupported("a message has the format of Arrow 0.7 or older, which wlrun lacks")
                .within(start));
        }
        if frame.message().version() > MetadataVersion::V5 {
            return Err(
                Corruption::unsupported("a message has a format newer than V5, which wlrun lacks").within(start)
            );
        }
        let body_len = frame.message().bodyLength() as u64;
        Corruption::unless_inside("a message's body", body_start, body_len, object.size())?;
        frame.body.end += body_len;
        Ok(Some(frame))
    }

    pub fn message(&self) -> Message<'_> {
        arrow_ipc::root_as_message(&self.header).expect("the header was verified")
    }
}

/// The offset and the length of the header of the message at `start`.
fn header_range(object: &Object, start: u64) -> Result<(u64, u64), Corruption> {
    let prefix_len = object.size().saturating_sub(start).clamp(4, 8);
    let prefix = object.bytes("a message's length", start, prefix_len)?;
    if !prefix.starts_with(&CONTINUATION) {
        return Ok((start + 4, little(&prefix[..4])));
    }
    Corruption::unless_inside("a message's length", start, 8, object.size())?;
    Ok((start + 8, little(&prefix[4..])))
}

/// Checks a flatbuffer. PyArrow lets metadata be any bytes, so text that is not UTF-8 is overwritten.
fn verify(bytes: &mut [u8], check: impl Fn(&[u8]) -> Result<(), InvalidFlatbuffer>) -> Result<(), String> {
    for _ in 0..MAX_BINARY_TEXTS {
        match check(bytes) {
            Ok(()) => return Ok(()),
            Err(InvalidFlatbuffer::Utf8Error { range, error_trace, .. })
                if error_trace.to_string().contains("custom_metadata") =>
            {
                bytes[range].fill(b'?');
            }
            Err(error) => return Err(error.to_string().lines().next().unwrap_or_default().to_lowercase()),
        }
    }
    Err(format!("it has more than {MAX_BINARY_TEXTS} texts that are not UTF-8"))
}

pub fn starts_with_schema(object: &Object) -> bool {
    matches!(Frame::read(object, 0), Ok(Some(frame)) if frame.message().header_type() == MessageHeader::Schema)
}

/// The messages that follow the schema, in the order in which a reader takes them.
pub struct Frames {
    object: Object,
    /// The start and the end of each message that a file's footer lists, or `None` for a stream.
    listed: Option<std::vec::IntoIter<(u64, u64)>>,
    /// The end of the data that was found so far.
    pub end: u64,
}

impl Frames {
    /// Also returns what `convert` makes of the schema.
    pub fn open<T>(
        object: &Object,
        convert: impl FnOnce(arrow_ipc::Schema) -> Result<T, Corruption>,
    ) -> Result<(Self, T), Corruption> {
        let head = object.head(8)?;
        if head.starts_with(MAGIC) {
            return Self::open_file(object, convert);
        }
        if head.starts_with(FEATHER_V1_MAGIC) {
            return Err(Corruption::unsupported("it is a Feather v1 file, and wlrun reads only Feather v2"));
        }
        if head.starts_with(GZIP_MAGIC) {
            return Err(Corruption::unsupported(
                "it is compressed with gzip as a whole, so its record batches cannot be read",
            ));
        }
        let foreign = || Corruption::at(0, "it does not start as an Arrow stream or file does");
        let is_marked = head.iter().take(4).all(|byte| *byte == 0xff);
        let frame = Frame::read(object, 0).map_err(|fault| if is_marked { fault } else { foreign() })?;
        let frame = frame.ok_or_else(foreign)?;
        let schema = convert(frame.message().header_as_schema().ok_or_else(foreign)?)?;
        Ok((Self { object: object.clone(), listed: None, end: frame.body.end }, schema))
    }

    fn open_file<T>(
        object: &Object,
        convert: impl FnOnce(arrow_ipc::Schema) -> Result<T, Corruption>,
    ) -> Result<(Self, T), Corruption> {
        let len = object.size();
        Corruption::unless_inside("an Arrow file", 0, 8 + FILE_END_BYTES, len)?;
        let footer_end = len - FILE_END_BYTES;
        let end = object.bytes("the footer's length", footer_end, FILE_END_BYTES)?;
        if !end.ends_with(MAGIC) {
            return Err(Corruption { is_short: true, ..Corruption::at(len, "it ends without an Arrow footer") });
        }
        let fault = |reason: &str| Corruption::at(footer_end, format!("its footer {reason}"));
        let footer_start = footer_end.checked_sub(little(&end[..4])).ok_or_else(|| fault("is longer than the file"))?;
        let mut bytes = object.bytes("the footer", footer_start, footer_end - footer_start)?;
        verify(&mut bytes, |bytes| arrow_ipc::root_as_footer(bytes).map(drop))
            .map_err(|reason| fault(&format!("cannot be read ({reason})")))?;
        let footer = arrow_ipc::root_as_footer(&bytes).expect("the footer was verified");
        let schema = convert(footer.schema().ok_or_else(|| fault("has no schema"))?)?;

        // In a file, every dictionary is read before the first batch, wherever it lies.
        let blocks: Vec<&Block> = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().collect();
        let mut ranges = Vec::new();
        for block in &blocks {
            let parts = [block.offset() as u64, block.metaDataLength() as u64, block.bodyLength() as u64];
            let end = parts.into_iter().fold(0, u64::saturating_add);
            if end > footer_start || parts.iter().any(|part| part % 8 != 0) {
                return Err(fault("places a message outside the file, or does not align it"));
            }
            let (header_start, header_len) = header_range(object, parts[0])?;
            if header_start + header_len != parts[0] + parts[1] {
                return Err(fault("gives a message's header another length than the message does"));
            }
            ranges.push((parts[0], end));
        }
        let listed = Some(ranges.clone().into_iter());
        ranges.sort_unstable();
        if !ranges.is_sorted_by(|a, b| a.1 <= b.0) {
            return Err(fault("lists messages that overlap"));
        }
        Ok((Self { object: object.clone(), listed, end: len }, schema))
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame>, Corruption> {
        if let Some(listed) = &mut self.listed {
            let Some((start, end)) = listed.next() else { return Ok(None) };
            let frame = Frame::read(&self.object, start)?.filter(|frame| frame.body.end == end);
            return frame
                .ok_or_else(|| Corruption::at(start, "the message is not the one that its footer lists"))
                .map(Some);
        }
        // A stream need not have the mark at its end.
        if self.end == self.object.size() {
            return Ok(None);
        }
        let frame = Frame::read(&self.object, self.end)?;
        self.end = match &frame {
            Some(frame) => frame.body.end,
            None => header_range(&self.object, self.end)?.0,
        };
        Ok(frame)
    }
}
