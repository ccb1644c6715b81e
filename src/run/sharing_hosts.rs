//! The hosts that see one folder. The first of them keeps it: it holds the lock, and writes the marker.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;
use crate::cluster::Comm;
use crate::lang::spec;

#[derive(Clone, Copy, Debug)]
pub struct SharingHosts {
    keeper: usize,
    /// That of this host among them, and how many they are.
    pub place: u64,
    pub count: u64,
}

impl SharingHosts {
    /// Storage that each host has for itself is still shared by the hosts on one machine.
    pub fn of(comm: &Comm, folder: &Path, is_per_host: bool) -> Result<Self, Diagnostic> {
        if !is_per_host || comm.is_alone() {
            return Ok(Self { keeper: 0, place: comm.index() as u64, count: comm.count() as u64 });
        }
        let own = (comm.machines().swap_remove(comm.index()).name, spec::absolute(folder));
        let all = comm.exchange::<(String, std::path::PathBuf)>(&own)?;
        let hosts: Vec<usize> = (0..all.len()).filter(|host| all[*host] == own).collect();
        let place = hosts.partition_point(|host| *host < comm.index()) as u64;
        Ok(Self { keeper: hosts[0], place, count: hosts.len() as u64 })
    }

    pub fn is_keeper(&self) -> bool {
        self.place == 0
    }

    /// What the keeper says. All hosts ask at the same point, and only keepers give anything.
    pub fn hear<T: Serialize + DeserializeOwned>(&self, comm: &Comm, own: Option<T>) -> Result<T, Diagnostic> {
        let said = if comm.is_alone() {
            own
        } else {
            comm.exchange::<Option<[T; 1]>>(&own.map(|own| [own]))?.swap_remove(self.keeper).map(|[said]| said)
        };
        said.ok_or_else(|| supervise::internal("a folder's keeper said nothing"))
    }
}
