//! Divides the event limit of a run's trace among its phases.

use std::sync::Arc;

use crate::engine::Trace;
use crate::lang::spec::{BoundWorkload, Phase};
use crate::result::PhaseTrace;

/// This many events make about 30 MB of JSON, which a browser still opens at once.
const MAX_EVENTS: usize = 200_000;

pub struct Traces {
    /// The most events for each phase. It is `None` without `--trace`.
    room: Option<usize>,
    started: Vec<(String, Arc<Trace>)>,
}

impl Traces {
    pub fn new(is_wanted: bool, phases: usize) -> Self {
        Self { room: is_wanted.then(|| MAX_EVENTS / phases.max(1)), started: Vec::new() }
    }

    pub fn start(&mut self, part: &BoundWorkload, phase: &Phase) -> Option<Arc<Trace>> {
        let trace = Arc::new(Trace::new(self.room?));
        self.started
            .push((part.job().map_or(phase.name.clone(), |job| format!("{job}.{}", phase.name)), trace.clone()));
        Some(trace)
    }

    pub fn finish(self) -> Vec<PhaseTrace> {
        let finish = |(title, trace): (String, Arc<Trace>)| {
            let (events, is_cut) = trace.take();
            PhaseTrace { title, events, is_cut }
        };
        self.started.into_iter().map(finish).collect()
    }
}
