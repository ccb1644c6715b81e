use flate2::bufread::ZlibDecoder;

use super::*;
use crate::recording::Tool;

#[test]
fn a_shared_record_is_dealt_out_to_the_ranks() {
    for (name, tool) in [("darshan_ranks", Tool::DarshanCounters), ("darshan_ranks_dxt", Tool::DarshanDxt)] {
        let recording = read(&sample(name)).unwrap();
        assert_eq!(recording.tool, tool);
        let mut written = offsets(&transfers(&recording, "/tmp/job/out/shared"));
        written.sort_unstable();
        assert_eq!(written, (0..32).map(|block| block * 64 * KIB).collect::<Vec<_>>());
        for rank in 0..2 {
            let of_rank = recording.events.iter().filter(|event| recording.rank_of(event.thread) == rank);
            let reads: Vec<_> = of_rank
                .filter_map(|event| if let Action::Read(read) = event.action { Some(read) } else { None })
                .collect();
            assert_eq!(reads.len(), 100);
            assert!(reads.iter().all(|read| read.bytes == 4 * KIB) && !offsets(&reads).is_sorted());
            if tool == Tool::DarshanDxt {
                let blocks = u64::from(rank) * 100..u64::from(rank + 1) * 100;
                assert_eq!(offsets(&reads), blocks.map(|block| block * 397 % 1024 * 4 * KIB).collect::<Vec<_>>());
            }
        }
        let log: Vec<_> =
            transfers(&recording, "/tmp/job/out/log").iter().map(|write| (write.bytes, write.requests)).collect();
        assert_eq!(log, [(8192, 2), (1808, 1)]);
    }
}

#[test]
fn the_parents_log_alone_lacks_its_workers() {
    assert!(missing_workers(&read(&files_of("darshan_workers")[0]).unwrap()).starts_with("the job ran Python"));
}

/// Writes a log of version 3.41 again without compression, in another version's layout or the other byte order.
fn rewrite(log: &[u8], version: &str, is_big_endian: bool) -> Vec<u8> {
    let word = |at: usize| u64::from_le_bytes(log[at..at + 8].try_into().unwrap()) as usize;
    let inflate = |mut rest: &[u8]| {
        let mut bytes = Vec::new();
        while !rest.is_empty() {
            ZlibDecoder::new(&mut rest).read_to_end(&mut bytes).unwrap();
        }
        bytes
    };
    let region = |at: usize| inflate(&log[word(at)..][..word(at + 8)]);
    let swap = |bytes: &mut [u8], width: usize| {
        if is_big_endian {
            bytes.chunks_mut(width).for_each(<[u8]>::reverse);
        }
    };
    let mut job = inflate(&log[1328..word(32)]);
    swap(&mut job[..56], 8);
    let mut names = region(32);
    let mut at = 0;
    while at < names.len() {
        swap(&mut names[at..at + 8], 8);
        at += 9 + names[at + 8..].iter().position(|&byte| byte == 0).unwrap();
    }
    let (modules, dxt, maps_at) = match version {
        "3.41" => (64, 10, 32),
        "3.21" => (16, 9, 24),
        _ => (16, 8, 24),
    };
    if modules == 16 {
        job.drain(32..40);
        job.drain(16..24);
    }
    let versions_at = maps_at + 16 + 16 * modules;
    let mut out = [vec![0; versions_at + 4 * modules], job].concat();
    out[..4].copy_from_slice(version.as_bytes());
    out[8..16].copy_from_slice(&log[8..16]);
    out[16] = 2;
    let mut append = |at: usize, bytes: Vec<u8>| {
        let place = [out.len(), bytes.len()].map(|number| (number as u64).to_le_bytes()).concat();
        out[at..at + 16].copy_from_slice(&place);
        out.extend(bytes);
    };
    append(maps_at, names);
    let moves = [(1, 1), (9, dxt - 1), (10, dxt)];
    for (from, to) in moves {
        let mut records = region(48 + 16 * from);
        swap(&mut records, 8);
        append(maps_at + 16 + 16 * to, records);
    }
    for (from, to) in moves {
        out[versions_at + 4 * to] = log[1072 + 4 * from];
    }
    swap(&mut out[8..16], 8);
    swap(&mut out[maps_at..versions_at], 8);
    swap(&mut out[versions_at..versions_at + 4 * modules], 4);
    out
}

#[test]
fn versions_and_byte_orders_give_the_same_events() {
    let log = fs::read(&files_of("darshan_ranks_dxt")[0]).unwrap();
    let expected = read_bytes(&log).unwrap().events;
    for version in ["3.10", "3.21", "3.41"] {
        for is_big_endian in [false, true] {
            assert_eq!(read_bytes(rewrite(&log, version, is_big_endian)).unwrap().events, expected, "{version}");
        }
    }
    assert_eq!(read_bytes(rewrite(&log, "3.00", false)).unwrap_err(), "trace has version 3.00 of Darshan's format");
}

#[test]
fn losses_and_damage_are_reported() {
    let mut log = fs::read(&files_of("darshan_ranks_dxt")[0]).unwrap();
    // The counters come before DXT, and stand in for it.
    let cut_off = read_bytes(&log[..log.len() * 3 / 4]).unwrap();
    assert_eq!(truncations(&cut_off), ["a log is cut off"]);
    assert_eq!(transfers(&cut_off, "/tmp/job/table").len(), 200);
    assert_eq!(read_bytes(&log[..100]).unwrap_err(), "trace is damaged at byte 100: it ends within its header");
    assert!(read_files(&[("a", &log), ("b", &log)]).unwrap_err().contains("a whole MPI job"));

    let mut plain = rewrite(&log, "3.41", false);
    let opens = usize::from(u16::from_le_bytes([plain[64], plain[65]])) + 16;
    plain[opens + 5] = 1;
    assert_eq!(read_bytes(plain).unwrap_err(), "trace stands for more than the 8000000 events that a recording holds");

    log[24] = 1 << 1;
    assert!(truncations(&read_bytes(&log).unwrap())[0].starts_with("Darshan's POSIX module ran out of memory"));
    let posix = usize::from(u16::from_le_bytes([log[64], log[65]]));
    log[posix + 40] ^= 0x55;
    assert!(
        read_bytes(&log)
            .unwrap_err()
            .starts_with(&format!("trace is damaged at the region `POSIX` from byte {posix}: "))
    );
}
