//! The tests of what becomes of each kind of output are in `tests/cli/recording`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::base::units::Nanos;
use crate::infer::reads::formats::Absent;
use crate::infer::{model, usage};
use crate::recording::{Action, Builder, Event, OpenMode, Process, Tool, Transfer};

const PATHS: [&str; 6] = ["/run/1.pt", "/run/2.pt", "/run/x.tmp", "/run/a.log", "/data/a.smp", "b"];

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![0..3u64, (0..8u64).prop_map(|blocks| blocks << 19), any::<u64>(), Just(u64::MAX)]
}

fn action() -> impl Strategy<Value = Action> {
    (0..12, 0..PATHS.len() as u32, number(), number(), number()).prop_map(|(kind, file, offset, bytes, size)| {
        let transfer = Transfer { file, offset, bytes, request_size: size as u32, requests: size as u32 % 3 };
        let mode =
            OpenMode { reads: size % 2 == 0, writes: true, creates: true, is_direct: offset == 0, is_sync: false };
        match kind {
            0..4 => Action::Write(transfer),
            4..6 => Action::Read(transfer),
            6 => Action::Open { file, mode },
            7 => Action::Sync { file },
            8 => Action::Rename { from: file, to: (size % PATHS.len() as u64) as u32 },
            9 => Action::Remove { file },
            10 => Action::Map { file, offset, length: bytes, is_writable: size % 2 == 0 },
            _ => Action::Step,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_writes_give_a_model_or_none(events in vec((0..3usize, 0..300u64, 0..30u64, action()), 0..120)) {
        let mut builder = Builder::new(Tool::Wlrun);
        PATHS.iter().for_each(|path| _ = builder.file(path));
        builder.recording.files[0].size = Some(0);
        let ranks = [0, 1].map(|rank| builder.add_process(Process { pid: 1, rank: Some(rank), ..Process::default() }));
        let threads = [(ranks[0], 1), (ranks[0], 2), (ranks[1], 1)].map(|(process, tid)| builder.thread(process, tid));
        let mut start = Nanos::ZERO;
        for (thread, pause, duration, action) in events {
            start += Nanos::MILLISECOND * pause;
            builder.push(Event { start, duration: Nanos::MILLISECOND * duration, thread: threads[thread], action });
        }
        let recording = builder.finish();
        prop_assert_eq!(usage::by_file(&recording).len(), PATHS.len());
        if let Some(model) = model(&recording, &Absent) {
            prop_assert!(model.workload.blocks.iter().any(|block| block.kind == "phase"));
        }
    }
}
