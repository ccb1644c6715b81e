//! `wlrun probe`.

use super::SMALL;
use crate::support::sandbox::Sandbox;

#[test]
#[ignore = "needs namespaces"]
fn a_probe_gives_a_block_that_simulate_takes_and_leaves_nothing() {
    let sandbox = Sandbox::with(SMALL);
    // The probe uses half of the free space that it finds.
    let script =
        "mkdir disk; mount -t tmpfs -o size=80m none disk; touch disk/mine; $WLRUN probe disk > s.wl; ls -A disk";
    assert_eq!(sandbox.shell_with_own_mounts(script).exits(0).stdout, "mine\n");
    sandbox.run("fmt --check s.wl").exits(0);
    assert_eq!(sandbox.json("simulate w.wl --storage s.wl")["phases"][0]["bytes"], 1 << 20);
}
