//! A trace in Chrome's JSON format, which Perfetto opens. Each rank of each phase is a process.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use serde_json::{Value, json};

use crate::result::{Event, EventKind, PhaseTrace};

/// Slices on one track must not overlap, so each operation goes on the first free track. Track 0 has the steps.
#[derive(Default)]
struct Tracks {
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
    count: usize,
}

impl Tracks {
    fn place(&mut self, event: &Event) -> usize {
        while let Some(&Reverse((_, track))) = self.busy.peek().filter(|Reverse((end, _))| *end <= event.start) {
            self.busy.pop();
            self.free.push(Reverse(track));
        }
        let track = self.free.pop().map_or(self.count + 1, |Reverse(track)| track);
        self.count = self.count.max(track);
        self.busy.push(Reverse((event.end, track)));
        track
    }
}

pub fn write_trace(traces: &[PhaseTrace], out: &mut dyn Write) -> io::Result<()> {
    let origin = traces.iter().flat_map(|trace| &trace.events).map(|event| event.start).min().unwrap_or(0);
    let mut process = 0;
    let cut: Vec<&str> = traces.iter().filter(|trace| trace.is_cut).map(|trace| trace.title.as_str()).collect();
    write!(out, "{{\"otherData\":{},\"traceEvents\":[", json!({ "made_by": "wlrun", "cut_short": cut }))?;
    let mut separator = "";
    let mut emit = |event: Value| write!(out, "{}\n{event}", std::mem::replace(&mut separator, ","));
    let micros = |nanoseconds: u64| nanoseconds as f64 / 1e3;
    for trace in traces {
        let mut events: Vec<&Event> = trace.events.iter().collect();
        events.sort_by_key(|event| (event.rank, event.start, event.end));
        for of_rank in events.chunk_by(|a, b| a.rank == b.rank) {
            let mut tracks = Tracks::default();
            let suffix = if trace.is_cut { " (its start only)" } else { "" };
            process += 1;
            let name = format!("{}: rank {}{suffix}", trace.title, of_rank[0].rank);
            emit(json!({ "ph": "M", "name": "process_name", "pid": process, "args": { "name": name } }))?;
            for event in of_rank {
                let (name, track, args) = match &event.what {
                    EventKind::Step(step) => ("compute", 0, json!({ "step": step })),
                    EventKind::Operation { verb, file, range: None } => {
                        (*verb, tracks.place(event), json!({ "file": file }))
                    }
                    EventKind::Operation { verb, file, range: Some((offset, length)) } => {
                        (*verb, tracks.place(event), json!({ "file": file, "offset": offset, "length": length }))
                    }
                };
                let (start, duration) = (micros(event.start - origin), micros(event.end - event.start));
                // Perfetto takes thread 0 for the kernel's idle thread.
                emit(
                    json!({ "ph": "X", "name": name, "pid": process, "tid": track + 1, "ts": start, "dur": duration, "args": args }),
                )?;
            }
            for track in
                usize::from(!of_rank.iter().any(|event| matches!(event.what, EventKind::Step(_))))..=tracks.count
            {
                let name = if track == 0 { "accelerator".into() } else { format!("in flight {track}") };
                emit(
                    json!({ "ph": "M", "name": "thread_name", "pid": process, "tid": track + 1, "args": { "name": name } }),
                )?;
            }
        }
    }
    out.write_all(b"\n]}\n")
}
