//! Warns if a phase demands more bandwidth than the hosts' network can carry.

use super::{Context, Subject};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human::{bandwidth, percent};

pub(super) fn check(context: &Context, Subject { spec, plan, .. }: &Subject) -> Option<Diagnostic> {
    let (network, place) = context.cluster("network")?;
    let ranks = context.workload.ranks as f64;
    let plan = (*plan)?;
    let into_hosts =
        plan.service.as_ref().map_or(plan.storage_bytes_per_second(), |service| service.demand_bytes_per_second);
    let demand = into_hosts? / ranks * (ranks / context.hosts()).ceil();
    (demand > network).then(|| {
        let message = format!(
            "phase `{}` demands {} of a host whose network has {}",
            spec.outer_name(),
            bandwidth(demand),
            bandwidth(network)
        );
        Diagnostic::new(Code::DemandAboveNetwork, message)
            .at(place, format!("this allows an AU of at most {}", percent(network / demand)))
            .help("spread the ranks over more hosts")
    })
}
