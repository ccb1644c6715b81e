//! Words for the system that a run has tested.

use crate::base::human::{bytes, size};
use crate::result::{RunResult, System};

/// Words such as `nfs4 from filer:/vol1, mounted at /mnt/data`.
pub fn kind(system: &System, run: &RunResult) -> Option<String> {
    let name = system.file_system.as_ref()?;
    Some(match system.source.as_ref().zip(system.mount_point.as_ref()) {
        Some((source, mount_point)) => format!("{name} from {source}, mounted at {mount_point}"),
        None if run.endpoints.is_empty() => name.clone(),
        None => format!("{name} at {}", run.endpoints.join(", ")),
    })
}

/// The label and the text of each fact about a run's storage.
pub fn rows(run: &RunResult) -> Vec<(&'static str, String)> {
    if run.systems.is_empty() && !run.simulated {
        return vec![("Location", run.place())];
    }
    let facts = |system: &System| {
        [
            ("Location", Some(system.location.clone())),
            ("Storage", kind(system, run)),
            ("Mount options", system.mount_options.as_ref().map(|options| options.replace(',', ", "))),
            ("Read-ahead", system.read_ahead_bytes.map(size)),
            ("Capacity", system.capacity_bytes.map(|capacity| bytes(capacity as f64))),
        ]
    };
    run.systems.iter().flat_map(facts).filter_map(|(label, text)| Some((label, text?))).collect()
}
