//! The speeds and latencies that a simulation takes from a `storage` block and a `cluster`.

use super::Fields;
use crate::lang::spec::{Device, Kind, Node, Reach};

/// The simulated device of a `storage` block, or `None` if the block sets no speed or latency.
pub fn device(node: &Node) -> Option<Device> {
    let fields = Fields { node, errors: &mut Vec::new() };
    let rate = |name| fields.number(name).map(|rate| rate.to_f64());
    ["bandwidth", "write_bandwidth", "iops", "latency", "open_latency"].iter().any(|name| fields.is_set(name)).then(
        || Device {
            name: node.name.clone(),
            url: fields.text("url").map(Into::into),
            read_bytes: rate("bandwidth"),
            write_bytes: rate("write_bandwidth").or(rate("bandwidth")),
            requests: rate("iops"),
            latency: fields.distribution("latency"),
            open_latency: fields.distribution("open_latency"),
            read_ahead: node.size("read_ahead"),
            count: fields.count("devices").unwrap_or(1),
            is_per_host: fields.word("scope") == Some(Reach::Host),
        },
    )
}

/// The bytes a second between shared storage and one of a workload's hosts.
pub fn network(workload: &Node) -> Option<f64> {
    let node = workload.children_of(Kind::Cluster).next()?;
    Fields { node, errors: &mut Vec::new() }.number("network").map(|rate| rate.to_f64())
}
