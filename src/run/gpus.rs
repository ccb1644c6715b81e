//! Gives each rank a GPU of its own, as far as its machine has enough, and finds out which GPU that is.

use super::setup::Setup;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::cluster::Comm;
use crate::lang::spec::{Decode, Deliver};
use crate::plan::{PlannedJob, PlannedPhase};
use crate::result::GpuResult;
use crate::storage::gpu::Gpu;

/// How many of a job's `ranks` run on this machine, on the hosts before `end`.
pub fn ranks_on_this_machine(comm: &Comm, ranks: u64, end: usize) -> usize {
    let machines = comm.machines();
    let neighbours = (0..end).filter(|host| machines[*host].name == machines[comm.index()].name);
    neighbours.map(|host| comm.ranks_of(host, ranks).count()).sum()
}

/// Loads NVIDIA's libraries, if the phase needs them on this host. `of_earlier_jobs` counts the ranks that earlier jobs
/// have on this machine.
pub fn open(
    job: &PlannedJob,
    planned: &PlannedPhase,
    comm: &Comm,
    of_earlier_jobs: usize,
) -> Result<Option<Gpu>, Diagnostic> {
    let phase = planned.phase();
    if !phase.uses_gpu() || comm.local_ranks(job.spec.ranks).is_empty() {
        return Ok(None);
    }
    let earlier_ranks = of_earlier_jobs + ranks_on_this_machine(comm, job.spec.ranks, comm.index());
    let request = planned.summary.largest_request_bytes;
    let gpu = Gpu::new(phase.deliver == Deliver::Gds, earlier_ranks, request, phase.decode != Decode::None);
    gpu.map(Some).map_err(|error| {
        let message = format!("`deliver = {}` needs an NVIDIA GPU, but {error}", phase.deliver);
        Diagnostic::new(Code::EngineUnavailable, message)
            .at(job.spec.phase_node(&phase.name).place_of("deliver"), "set here")
            .help("NVIDIA's libraries must be on `LD_LIBRARY_PATH`; `deliver = emulated` needs no GPU")
    })
}

/// The GPU of every rank on every host. All hosts call this at the same point.
pub fn of_all_ranks(setup: &Setup) -> Result<Vec<GpuResult>, Diagnostic> {
    if !setup.schedule.phase.uses_gpu() {
        return Ok(Vec::new());
    }
    let machine = setup.comm.machines().swap_remove(setup.comm.index()).name;
    let mut local = Vec::new();
    if let Some(gpus) = &setup.gpus {
        for (index, rank) in setup.local_lists().enumerate() {
            let ordinal = gpus.ordinal_of(index);
            let [name, pci_bus_id] = gpus.cuda().describe(ordinal).unwrap_or_default();
            local.push(GpuResult { rank, machine: machine.clone(), ordinal, name, pci_bus_id });
        }
    }
    Ok(setup.comm.exchange::<Vec<GpuResult>>(&local)?.concat())
}
