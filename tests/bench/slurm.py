"""A Slurm cluster with one node on each of several machines."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from machines import Machines
from servers import running, until_it_works


@contextmanager
def slurm(machines: Machines) -> Iterator[None]:
    """While this lasts, Slurm's commands work on the machines."""
    home = machines.folder / "slurm"
    home.mkdir()
    (home / "key").write_bytes(os.urandom(128))
    nodes = ",".join(machines.names)
    config = home / "slurm.conf"
    config.write_text(
        f"""ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={home}/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmdLogFile={home}/%n.log
SlurmdPidFile={home}/%n.pid
TmpFS={home}/%n
NodeName={nodes} CPUs=2
PartitionName=all Nodes={nodes} Default=YES
"""
    )
    machines.environment["SLURM_CONF"] = str(config)
    files = [f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "seed")]

    def expect_idle_nodes() -> None:
        if machines.run("sinfo --noheader --format=%t").stdout != "idle\n":
            raise RuntimeError("the nodes are not idle")

    with ExitStack() as daemons:
        log = daemons.enter_context(running(home, "munged", "--foreground", "--force", f"-S{home}/munge", *files))
        until_it_works((home / "munge").stat, log)
        daemons.enter_context(running(home, "slurmctld", "-D", **machines.environment))
        for name in machines.names:
            (home / name).mkdir()
            daemons.enter_context(running(home, machines.remote_shell, name, "exec slurmd -D", **machines.environment))
        until_it_works(expect_idle_nodes, log)
        yield
