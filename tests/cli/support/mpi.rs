//! Runs under Open MPI and MPICH, with all hosts on this machine.

use serde_json::Value;

use crate::support::sandbox::{Ran, Sandbox};

/// The MPI launchers, each restricted to shared memory and the loopback interface.
pub const LAUNCHERS: [&str; 2] = [
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader \
     --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo",
    "mpirun.mpich -launcher fork -localhost 127.0.0.1 -genv UCX_TLS self,posix -genv FI_PROVIDER shm",
];

pub fn on(hosts: u64, launcher: &str, sandbox: &Sandbox, arguments: &str) -> Ran {
    sandbox.shell(&format!("timeout 100 {launcher} -np {hosts} \"$WLRUN\" {arguments}"))
}

pub fn json(hosts: u64, launcher: &str, sandbox: &Sandbox, arguments: &str) -> Value {
    on(hosts, launcher, sandbox, &format!("{arguments} --format json")).exits(0).json()
}

pub fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}
