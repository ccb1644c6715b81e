//! Random events, which no job would make.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::job::{Job, nanos};
use crate::recording::{Action, Channel, Transfer};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn steps_are_in_order_for_any_events(
        events in vec((0..7_usize, 0..600_u32, 0..4_u32, 0..13_u32, 0..3_u32), 0..400),
        unit in prop_oneof![Just(0.001), Just(1.0), Just(20.0), Just(4e10)],
    ) {
        let mut job = Job::new();
        let main = job.process(None, None, 0.0);
        let worker = job.process(Some(main), None, 0.0);
        let mut threads = vec![main, worker, job.process(Some(main), Some(1), 0.0)];
        threads.extend([main, main, main, worker].map(|other| job.thread_beside(other)));
        let file = job.builder.file("/data/file");
        let has_marks = events.len() % 8 == 0;
        for (thread, start, duration, kind, number) in events {
            let duration = f64::from(duration) * unit;
            let transfer = Transfer { file, offset: number.into(), bytes: 1 << (number * 31), request_size: 1, requests: 1 };
            let wait = |on| Action::Wait { on, calls: 1, blocked: nanos(duration) };
            let action = match kind {
                0 => wait(Channel::Semaphore),
                1 => wait(Channel::Condition),
                2 => wait(Channel::Descriptors),
                3 | 4 => Action::Wake { calls: 1 },
                5 => Action::Send { pipe: number, bytes: start % 20 },
                6 => Action::Receive { pipe: number, bytes: start % 20 },
                7 => Action::CpuTime { used: nanos(duration) },
                8 => Action::Write(transfer),
                9 => Action::Fault { file, offset: start.into() },
                10 if has_marks => Action::Step,
                _ => Action::Read(transfer),
            };
            job.push(threads[thread], f64::from(start) * unit, duration, action);
        }
        let pace = job.pace();
        prop_assert_eq!(pace.compute.is_some(), pace.loops.iter().any(|training| !training.steps.is_empty()));
        for training in &pace.loops {
            prop_assert!(training.steps.is_sorted_by_key(|step| step.start));
        }
    }
}
