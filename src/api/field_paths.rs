//! The field behind a path that `min` searches or that `sweep` varies.

use crate::compiler::Workload;
use crate::lang::spec::{Kind, Node, Setting};

/// A real run's figures do not depend on these fields.
const ONLY_SIMULATED: [(Kind, &[&str]); 3] = [
    (Kind::Storage, &["bandwidth", "write_bandwidth", "iops", "latency", "open_latency", "devices", "read_ahead"]),
    (Kind::Service, &["cores", "network", "receive_rate"]),
    (Kind::Cluster, &["cores", "network", "memory"]),
];

/// The setting that `path` names, if that is a field.
pub fn setting<'a>(workload: &'a Workload, path: &str) -> Option<(&'a Node, &'a Setting)> {
    let name = path.rsplit('.').next()?;
    let node = workload.spec.settings.descendants().into_iter().find(|node| node.path_of(name) == path)?;
    Some((node, node.settings.iter().find(|setting| setting.field.name == name)?))
}

pub fn is_only_simulated(workload: &Workload, path: &str) -> bool {
    let Some((node, setting)) = setting(workload, path) else { return false };
    ONLY_SIMULATED.iter().any(|(kind, names)| *kind == node.kind && names.contains(&setting.field.name))
}
