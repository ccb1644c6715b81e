//! Makes `shift = 1 host` go to another machine, however many processes each machine runs.
//!
//! The point of that shift is to read data that is not in the reader's page cache, and the processes on one machine
//! share a page cache.

use crate::cluster::Comm;
use crate::lang::spec::BoundWorkload;
use crate::result::Warning;

/// Sets the `shift` of each phase that shifts by hosts, and warns of each phase that no shift takes off its machines.
pub fn by_machines(spec: &mut BoundWorkload, comm: &Comm) -> Vec<Warning> {
    let mut warnings: Vec<Warning> = spec.jobs.iter_mut().flat_map(|job| by_machines(job, comm)).collect();
    let names: Vec<String> = comm.machines().into_iter().take(comm.trainers()).map(|machine| machine.name).collect();
    // A run on one machine has the warning `shared_machine`.
    if names.iter().all(|name| *name == names[0]) {
        return warnings;
    }
    let ranks = spec.ranks;
    let job = spec.job();
    let machine_of = |rank: u64| &names[comm.host_of(rank % ranks, ranks)];
    for phase in spec.phase_trees.iter_mut().flat_map(|tree| tree.iter_mut()) {
        let Some(hosts) = phase.shift_in_hosts.filter(|hosts| *hosts > 0) else { continue };
        match shift(ranks, hosts, machine_of) {
            Some(shift) => phase.declared.shift = shift,
            None => warnings.push(Warning {
                code: "shift_same_machine".into(),
                message: format!(
                    "phase `{}`: no shift takes every rank to another machine, so some read what their own machine wrote; give each machine as many ranks",
                    phase.name
                ),
                phase: phase.name.clone(),
                job: job.clone(),
            }),
        }
    }
    warnings
}

/// A shift in ranks that takes every rank to another machine: `hosts` machines further on, if that does it.
fn shift<M: PartialEq>(ranks: u64, hosts: u64, machine_of: impl Fn(u64) -> M) -> Option<u64> {
    let leaves_machine = |shift: &u64| (0..ranks).all(|rank| machine_of(rank) != machine_of(rank + shift));
    let smallest = (1..ranks).find(leaves_machine)?;
    Some(hosts % ranks * smallest % ranks).filter(leaves_machine).or(Some(smallest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shift_takes_every_rank_to_another_machine() {
        let shift = |machines: &str, hosts| {
            super::shift(machines.len() as u64, hosts, |rank| machines.as_bytes()[rank as usize % machines.len()])
        };
        assert_eq!(shift("aabb", 1), Some(2));
        assert_eq!(shift("abab", 1), Some(1));
        assert_eq!(shift("aaabbbcc", 1), Some(3));
        assert_eq!(shift("aabbcc", 2), Some(4));
        assert_eq!(shift("aabb", 2), Some(2));
        assert_eq!(shift("aaab", 1), None);
    }
}
