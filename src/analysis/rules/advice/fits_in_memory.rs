//! A dataset that the hosts could cache says little about storage.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::spec::{Cache, Io, Verb};

pub(super) fn check(context: &Context, Subject { spec, dataset, .. }: &Subject) -> Option<Diagnostic> {
    if spec.verb != Verb::Read || spec.io == Io::Direct || spec.moves_no_bytes {
        return None;
    }
    let (node, planned) = (*dataset)?;
    // If no memory is declared, the run is assumed to be on this host, where wlrun can evict the page cache.
    let host_memory = (spec.cache != Cache::Cold).then_some(context.host_memory as f64);
    let memory = context.cluster("memory").map(|(each, _)| each).or(host_memory)? * context.hosts();
    let cached = human::bytes(memory);
    let bytes = human::bytes(planned.bytes as f64);
    (planned.bytes as f64 <= memory).then(|| {
        Diagnostic::new(
            Code::FitsInMemory,
            format!("dataset `{}` has {bytes}, which fits in {cached} of memory", node.name),
        )
        .at(node.place_of("files"), "this dataset")
        .help("a cache may serve it, and wlrun can evict only its own host's; use several times as much data as memory")
    })
}
