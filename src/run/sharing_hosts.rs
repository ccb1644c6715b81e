//! The hosts that see one folder. The first of them is their leader: it holds the lock, and writes the marker.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;
use crate::cluster::Comm;
use crate::lang::spec;

#[derive(Clone, Copy, Debug)]
pub struct SharingHosts {
    leader: usize,
    /// The index of this host among the sharing hosts, and their number.
    pub place: u64,
    pub count: u64,
}

impl SharingHosts {
    /// Storage that each host has for itself is still shared by the hosts on one machine.
    pub fn of(comm: &Comm, folder: &Path, is_per_host: bool) -> Result<Self, Diagnostic> {
        if !is_per_host || comm.is_alone() {
            return Ok(Self { leader: 0, place: comm.index() as u64, count: comm.count() as u64 });
        }
        let local_key = (comm.machines().swap_remove(comm.index()).name, spec::absolute(folder));
        let all = comm.exchange::<(String, std::path::PathBuf)>(&local_key)?;
        let hosts: Vec<usize> = (0..all.len()).filter(|host| all[*host] == local_key).collect();
        let place = hosts.partition_point(|host| *host < comm.index()) as u64;
        Ok(Self { leader: hosts[0], place, count: hosts.len() as u64 })
    }

    pub fn is_leader(&self) -> bool {
        self.place == 0
    }

    /// Returns the leader's `value`. All hosts call this at the same point, and only leaders pass a value.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, comm: &Comm, value: Option<T>) -> Result<T, Diagnostic> {
        let message = if comm.is_alone() {
            value
        } else {
            comm.exchange::<Option<[T; 1]>>(&value.map(|value| [value]))?
                .swap_remove(self.leader)
                .map(|[message]| message)
        };
        message.ok_or_else(|| supervise::internal("the first host that shares a folder sent nothing"))
    }
}
