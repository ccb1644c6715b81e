//! What `--trace` records. Times are nanoseconds on the run's clock.

#[derive(Clone, Debug)]
pub struct Event {
    pub rank: u64,
    pub start: u64,
    pub end: u64,
    pub what: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    Step(u64),
    /// A storage operation. For a transfer, `range` is the offset and the length.
    Operation {
        verb: &'static str,
        file: String,
        range: Option<(u64, u64)>,
    },
}

#[derive(Clone, Debug)]
pub struct PhaseTrace {
    pub title: String,
    pub events: Vec<Event>,
    /// Whether later events were left out.
    pub is_cut: bool,
}
