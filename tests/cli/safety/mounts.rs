//! Mounts without `rename` or `flock`, which strace imitates by making those calls fail.

use std::process::Child;

use serde_json::Value;

use crate::support::sandbox::{Ran, Sandbox, WLRUN, codes, wait_until};

const READER: &str = "dataset data { format = raw; files = 2; file_size = 8 KiB }
    phase p { read = data; decode = verify }";

/// Starts wlrun with `rename` and `flock` failing with these errors, and with any further flags of strace.
fn start(sandbox: &Sandbox, [rename, flock]: [&str; 2], strace: &str, arguments: &str) -> Child {
    let faults = format!("-f -o /dev/null -e inject=/^rename:error={rename} -e inject=flock:error={flock} {strace}");
    let mut command = sandbox.command("strace");
    command.args(faults.split_whitespace()).arg(WLRUN).args(arguments.split_whitespace()).spawn().unwrap()
}

fn run(sandbox: &Sandbox, arguments: &str) -> Ran {
    start(sandbox, ["ENOSYS"; 2], "", arguments).into()
}

#[test]
#[ignore = "needs strace"]
fn datasets_checkpoints_copies_tiers_and_results_need_neither_call() {
    let sandbox = Sandbox::new();
    sandbox.write("wl-data/mine/a.bin", "mine");
    sandbox.write(
        "w.wl",
        r#"storage slow { url = "wl-data/slow" }
        storage fast { url = "wl-data/fast"; capacity = 1 MiB; backing = slow }
        storage other { url = "wl-data/other" }
        workload w {
          dataset data { format = mds; files = 2; sample_size = 1 kB; storage = fast }
          dataset mine { existing = "mine/*.bin"; format = raw }
          dataset staged extends mine { storage = other }
          model llm { hidden = 8; layers = 1; heads = 1; kv_heads = 1; ffn = 8; vocab = 8; layout = distributed }
          phase get { read = data; decode = verify }
          phase stage { copy = mine; to = staged }
          phase put { save = llm }
          phase back { load = llm; decode = verify }
        }"#,
    );
    for errors in [["ENOSYS", "ENOSYS"], ["EOPNOTSUPP", "ENOLCK"], ["EPERM", "EOPNOTSUPP"]] {
        Ran::from(start(&sandbox, errors, "", "exec w.wl --out out")).exits(0);
    }
    for name in ["result.json", "result.1.json", "result.2.json"] {
        assert_eq!(
            serde_json::from_slice::<Value>(&sandbox.read(&format!("out/{name}"))).unwrap()["status"],
            "complete"
        );
    }
    assert!(sandbox.tree("out").keys().all(|name| !name.starts_with('.')));
    run(&sandbox, "clean w.wl").exits(0);
    assert_eq!(Vec::from_iter(sandbox.tree("wl-data").into_keys()), ["mine/a.bin"]);
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_of_replacing_a_marker_leaves_a_dataset_that_is_whole_or_is_repaired() {
    for call in ["unlinkat", "write"] {
        let mut kills = 0;
        loop {
            let sandbox = Sandbox::in_memory(READER);
            // The marker that is replaced says that the dataset is complete, and the files then go.
            sandbox.run("gen w.wl").exits(0);
            let kill = format!("-e inject={call}:signal=KILL:when={}", kills + 1);
            let was_killed = !start(&sandbox, ["ENOSYS"; 2], &kill, "clean w.wl").wait().unwrap().success();
            run(&sandbox, "exec w.wl").exits(0);
            run(&sandbox, "clean w.wl").exits(0);
            assert!(sandbox.shell("find wl-data -type f").stdout.is_empty(), "{kill}");
            if !was_killed {
                break;
            }
            kills += 1;
        }
        assert!(kills >= 3, "{call}");
    }
}

#[test]
#[ignore = "needs strace"]
fn without_flock_readers_share_a_dataset_and_keep_writers_out() {
    let is_busy = |ran: Ran| codes(&ran.json()["errors"]) == ["dataset_busy"];
    let slow = "exec w.wl --set p.think=30s";
    let sandbox = Sandbox::with(READER);
    sandbox.run("gen w.wl").exits(0);
    let leases = sandbox.path("wl-data/w/data/.wlrun-leases");
    let mut strace = start(&sandbox, ["ENOSYS", "ENOLCK"], "", slow);
    wait_until(|| leases.read_dir().is_ok_and(|mut leases| leases.next().is_some()));
    run(&sandbox, "exec w.wl").exits(0);
    assert!(is_busy(run(&sandbox, "clean w.wl --format json")));
    // A process for which `flock` works respects the lease too.
    assert!(is_busy(sandbox.run("clean w.wl --format json")));

    // The lease of a killed process keeps nobody out on its own machine.
    sandbox.shell(&format!("kill -KILL $(cat /proc/{0}/task/{0}/children)", strace.id())).exits(0);
    strace.wait().unwrap();
    run(&sandbox, "clean w.wl").exits(0);
    assert!(!sandbox.path("wl-data/w").exists());
}
