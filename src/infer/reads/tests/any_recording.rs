//! The inference takes any consistent recording.

use proptest::prelude::*;

use super::script::{Here, Script, records};
use crate::infer::reads::formats::Absent;
use crate::recording::{Action, Tool, Transfer};

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, 0..300_000u64, (0..8u64).prop_map(|blocks| blocks << 16), any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_dataset_is_read_by_a_phase(
        batches in prop::collection::vec(prop::collection::vec((0..6usize, 0..6u8, number(), number()), 0..8), 0..40),
        size in number(),
        workers in 0..3u32,
        has_steps: bool,
        tool in prop::sample::select(&[Tool::Wlrun, Tool::Strace][..]),
        samples in prop::option::of(1..5000u64),
    ) {
        let mut script = Script::new(workers);
        script.builder.recording.tool = tool;
        let files = ["/d/a1.x", "/d/a2.x", "/d/b.x", "/d/val/c.x", "é/1", "/e"].map(|path| script.file(path, size));
        for (events, worker) in batches.into_iter().zip(script.start_workers().into_iter().cycle()) {
            script.step(worker, |script, thread| {
                for (file, kind, offset, bytes) in events {
                    let file = files[file];
                    let transfer = Transfer { file, offset, bytes, request_size: bytes as u32, requests: 1 };
                    match kind {
                        0 => script.open(thread, file),
                        1 => script.push(thread, Action::Close { file }),
                        2 => script.push(thread, Action::Fault { file, offset }),
                        3 => script.push(thread, Action::Map { file, offset, length: bytes, is_writable: false }),
                        _ => script.push(thread, Action::Read(transfer)),
                    }
                }
            });
        }
        script.pace.compute = script.pace.compute.filter(|_| has_steps);
        let reads = match samples {
            Some(samples) => script.model(&Here(vec![size.max(1); 6], Some(records(samples, size / samples)))),
            None => script.model(&Absent),
        };
        let phases = format!("{:?}", reads.phases);
        prop_assert!(!phases.contains("NaN") && !phases.contains("inf "), "{phases}");
        for dataset in &reads.datasets {
            prop_assert!(phases.contains(&format!("value: \"{}", dataset.block.name)), "{phases}");
        }
    }
}
