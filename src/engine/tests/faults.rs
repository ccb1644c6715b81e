use std::io::{self, ErrorKind};

use super::{MS, run, small_files};
use crate::base::diagnostic::Code;
use crate::base::units::Bytes;
use crate::storage::scripted::Model;

/// Every request succeeds, except the requests for the fourth file.
fn fourth_file(outcome: impl Fn() -> io::Result<u64> + 'static) -> Model {
    Box::new(move |seen| (MS, if seen.name == "3.bin" { outcome() } else { Ok(seen.len) }))
}

#[test]
fn a_fault_names_its_file_and_rank_and_stops_the_others() {
    let cases = [
        ("read", "; batch = 1; compute = 1 ms", fourth_file(|| Ok(0)), Code::ShortFile),
        ("read", "", fourth_file(|| Err(io::Error::from_raw_os_error(libc::EIO))), Code::Io),
        ("write", "", fourth_file(|| Err(ErrorKind::StorageFull.into())), Code::DiskFull),
    ];
    for (verb, steps, model, code) in cases {
        let outcome = run(&small_files(2, 1000, &format!("{verb} = data | shard{steps}")), model);
        let failure = outcome.report.failure.unwrap();
        assert_eq!((failure.code, failure.path.unwrap().to_str(), failure.rank), (code, Some("data/3.bin"), Some(1)));
        assert_eq!(outcome.report.elapsed, 2 * MS);
        assert!(outcome.log.transfers.len() <= 5);
    }
}

#[test]
fn short_and_interrupted_transfers_are_finished_and_counted_once() {
    let mut interrupts = [false, true].into_iter().cycle();
    let model: Model = Box::new(move |seen| {
        (MS, if interrupts.next().unwrap() { Err(ErrorKind::Interrupted.into()) } else { Ok(seen.len.min(3000)) })
    });
    let outcome = run(&small_files(1, 1, "read = data"), model);
    let asked: Vec<_> = outcome.log.transfers.iter().map(|seen| (seen.offset, seen.len)).collect();
    assert_eq!(asked, [(0, 4096), (3000, 1096), (3000, 1096)]);
    let counters = outcome.report.ranks[0].counters;
    assert_eq!(
        (counters.payload, counters.overhead, counters.requests, counters.overhead_requests),
        (Bytes(4096), Bytes::ZERO, 1, 2)
    );
}
