//! The records of Darshan's POSIX, STDIO and DXT modules.

use std::io;
use std::ops::Range;

use super::log::Input;
use crate::base::units::Nanos;

/// The largest request in each of Darshan's bins, except the last.
const BIN_LIMITS: [u64; 9] = [100, 1 << 10, 10 << 10, 100 << 10, 1 << 20, 4 << 20, 10 << 20, 100 << 20, 1 << 30];
/// glibc's buffer has the file system's block size, which is most often this.
const STREAM_BUFFER_BYTES: u64 = 4096;

/// What one rank did to one file, or all ranks together.
#[derive(Default)]
pub struct Counters {
    pub id: u64,
    pub rank: Option<u32>,
    pub opens: u64,
    pub stats: u64,
    pub maps: u64,
    pub syncs: u64,
    pub renamed_from: Option<u64>,
    pub first_open: Nanos,
    pub last_close: Nanos,
    pub reads: Traffic,
    pub writes: Traffic,
}

/// The reads, or the writes, of [`Counters`].
#[derive(Default)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
    /// The end of the request that reached furthest.
    pub extent: u64,
    /// The requests that started where the one before them ended.
    pub consecutive: u64,
    /// The requests that started there or later.
    pub forward: u64,
    /// The commonest sizes, each with its count.
    pub sizes: Vec<(u64, u64)>,
    /// From the first request's start to the last request's end.
    pub span: Range<Nanos>,
    /// The sum of the requests' durations.
    pub busy: Nanos,
}

/// A counter that Darshan did not keep is -1.
fn count(word: u64) -> u64 {
    (word as i64).max(0) as u64
}

fn time(word: u64) -> Nanos {
    Nanos((f64::from_bits(word) * 1e9) as u64)
}

/// A record of all ranks has the rank -1.
fn rank(input: &mut Input) -> io::Result<Option<u32>> {
    match input.word()? {
        u64::MAX => Ok(None),
        rank => Ok(Some(rank.try_into().map_err(io::Error::other)?)),
    }
}

fn unknown_version(version: u32) -> io::Error {
    io::Error::other(format!("wlrun does not know version {version} of the module"))
}

fn extent(bytes: u64, highest_byte: u64) -> u64 {
    if bytes == 0 { 0 } else { count(highest_byte) + 1 }
}

pub fn posix(input: &mut Input, version: u32) -> io::Result<Counters> {
    if !(2..=4).contains(&version) {
        return Err(unknown_version(version));
    }
    let id = input.word()?;
    let rank = rank(input)?;
    let mut counters = input.words(if version == 4 { 69 } else { 64 })?;
    let mut times = input.words(if version == 2 { 15 } else { 17 })?;
    // Gives an older record the indexes of version 4.
    if version < 4 {
        counters.splice(1..1, [0; 2]);
        counters.splice(10..10, [0; 3]);
    }
    if version == 2 {
        times.splice(3..3, [0; 2]);
    }
    let counter = |index: usize| count(counters[index]);
    // The commonest sizes cover reads and writes together, so the bins must tell them apart.
    let mut common: Vec<_> = (0..4).map(|index| (counter(57 + index), counter(61 + index))).collect();
    let mut traffic = |side: usize| {
        let mut bins: Vec<_> = (0..10).map(|bin| counter(29 + 10 * side + bin)).collect();
        let mut sizes = Vec::new();
        for (size, left) in &mut common {
            let bin = &mut bins[BIN_LIMITS.partition_point(|limit| limit < size)];
            let taken = (*left).min(*bin);
            *left -= taken;
            *bin -= taken;
            sizes.push((*size, taken));
        }
        // Darshan does not count a read at the end of a file among the commonest sizes.
        let rest = counter(14 + side).saturating_sub(
            sizes.iter().fold(0, |sum: u64, &(size, count)| sum.saturating_add(size.saturating_mul(count))),
        );
        if rest == 0 || bins[1..].iter().any(|&bin| bin > 0) && side == 0 {
            sizes.push((0, bins[0]));
        }
        Traffic {
            requests: counter(3 + side),
            bytes: counter(14 + side),
            extent: extent(counter(14 + side), counters[16 + side]),
            consecutive: counter(18 + side),
            forward: counter(20 + side),
            sizes,
            span: time(times[1 + side])..time(times[5 + side]),
            busy: time(times[8 + side]),
        }
    };
    Ok(Counters {
        id,
        rank,
        // Darshan counts `fileno` and `dup` as opens.
        opens: counter(0).saturating_sub(counter(1)).saturating_sub(counter(2)),
        stats: counter(6),
        maps: counter(7),
        syncs: counter(8) + counter(9),
        renamed_from: Some(counters[12]).filter(|&id| id != 0),
        first_open: time(times[0]),
        last_close: time(times[7]),
        reads: traffic(0),
        writes: traffic(1),
    })
}

pub fn stdio(input: &mut Input, version: u32) -> io::Result<Counters> {
    if !(1..=2).contains(&version) {
        return Err(unknown_version(version));
    }
    let id = input.word()?;
    let rank = rank(input)?;
    let mut counters = input.words(if version == 2 { 14 } else { 13 })?;
    let times = input.words(15)?;
    if version == 1 {
        counters.insert(1, 0);
    }
    let counter = |index: usize| count(counters[index]);
    let traffic = |calls: u64, bytes: u64, highest_byte: u64, span: Range<Nanos>, busy: Nanos| {
        // The kernel gets small calls as whole buffers, and one more for the rest of each open.
        let visits = counter(0).min(calls).max(1);
        let buffers = (bytes / visits).div_ceil(STREAM_BUFFER_BYTES).saturating_mul(visits);
        let full_buffers = bytes / visits / STREAM_BUFFER_BYTES * visits;
        let requests = calls.min(buffers).max(bytes.min(1));
        let sizes = if buffers <= calls { vec![(STREAM_BUFFER_BYTES, full_buffers)] } else { Vec::new() };
        let extent = extent(bytes, highest_byte);
        Traffic { requests, bytes, extent, consecutive: requests, forward: requests, sizes, span, busy }
    };
    Ok(Counters {
        id,
        rank,
        opens: counter(0).saturating_sub(counter(1)),
        first_open: time(times[3]),
        last_close: time(times[8]),
        reads: traffic(counter(2), counter(7), counters[8], time(times[6])..time(times[10]), time(times[2])),
        writes: traffic(counter(3), counter(6), counters[9], time(times[5])..time(times[9]), time(times[1])),
        ..Counters::default()
    })
}

/// The start of a DXT record, which the segments of its writes follow, and then the segments of its reads.
pub struct Traced {
    pub id: u64,
    pub rank: u32,
    pub host: [u8; 64],
    pub writes: u64,
    pub reads: u64,
}

/// One request.
pub struct Segment {
    pub offset: u64,
    pub length: u64,
    pub span: Range<Nanos>,
    /// The `pthread_t`, or 0 in version 1.
    pub thread: u64,
}

pub fn traced(input: &mut Input, version: u32) -> io::Result<Traced> {
    if !(1..=2).contains(&version) {
        return Err(unknown_version(version));
    }
    let id = input.word()?;
    let rank = rank(input)?.unwrap_or(0);
    let _is_shared = input.word()?;
    Ok(Traced { id, rank, host: input.bytes()?, writes: input.word()?, reads: input.word()? })
}

pub fn segment(input: &mut Input, version: u32) -> io::Result<Segment> {
    Ok(Segment {
        offset: count(input.word()?),
        length: count(input.word()?),
        span: time(input.word()?)..time(input.word()?),
        thread: if version == 2 { input.word()? } else { 0 },
    })
}
