"""Several machines on one: each is a network namespace with a host name, on a bridge that leads nowhere else."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

BRIDGE_ADDRESS = "10.0.0.254"
MAX_SECONDS = 240
# Of an Ethernet frame of 1,514 bytes, TCP leaves 1,448 for data.
TCP_PAYLOAD_SHARE = 1448 / 1514

# This script takes the place of `ssh`. Each machine sees its own directory `mounts/NAME` as `data`.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec nsenter --net=/run/netns/$host unshare --uts --mount sh -c "hostname $host
[ ! -d FOLDER/mounts/$host ] || mount --bind FOLDER/mounts/$host FOLDER/data
exec sh -c \\"\\$0\\"" "$*"
"""


def isolate() -> None:
    """Starts this script again in new namespaces, so that its servers see no network, and end when it ends."""
    if os.getpid() != 1:
        namespaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, *sys.argv])


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


class Machines:
    """The machines `node0`, `node1` and so on. A script makes them once, after `isolate`."""

    def __init__(self, count: int, folder: Path, wlrun: Path) -> None:
        self.names = [f"node{index}" for index in range(count)]
        self.folder = folder
        self.remote_shell = folder / "remote-shell"
        self.remote_shell.write_text(REMOTE_SHELL.replace("FOLDER", str(folder)))
        self.remote_shell.chmod(0o755)
        (folder / "data").mkdir()
        self.environment = {
            "PATH": f"{wlrun.parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "OMPI_MCA_plm_rsh_agent": str(self.remote_shell),
            "PRTE_MCA_plm_ssh_agent": str(self.remote_shell),
            "HYDRA_LAUNCHER_EXEC": str(self.remote_shell),
            # Between namespaces, shared memory would work too, and would bypass the links.
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "UCX_TLS": "self,tcp",
        }
        addresses = {name: f"10.0.0.{index + 1}" for index, name in enumerate(self.names)}
        known = {"localhost": "127.0.0.1", "head": BRIDGE_ADDRESS} | addresses
        (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in known.items()))
        shell(f"hostname head && mount -t tmpfs tmpfs /run && mount --bind {folder}/hosts /etc/hosts")
        shell("ip link set lo up && ip link add switch up type bridge")
        shell(f"ip address add {BRIDGE_ADDRESS}/24 dev switch")
        for name, address in addresses.items():
            shell(f"ip netns add {name} && ip link add {name} up master switch type veth peer name eth0 netns {name}")
            shell(f"ip -n {name} address add {address}/24 dev eth0")
            shell(f"ip -n {name} link set eth0 up && ip -n {name} link set lo up")

    def limit(self, name: str, sending: float, receiving: float) -> None:
        """Limits a machine's link in each direction, in bytes of TCP payload a second."""
        for where, device, rate in [(f"-n {name}", "eth0", sending), ("", name, receiving)]:
            bucket = f"rate {rate / TCP_PAYLOAD_SHARE:.0f}bps burst {max(rate / 500, 16_000):.0f} latency 100ms"
            shell(f"tc {where} qdisc replace dev {device} root tbf {bucket}")

    def run(self, command: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Runs a shell command on the first machine."""
        return subprocess.run(
            [self.remote_shell, self.names[0], command],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=MAX_SECONDS,
        )

    def wlrun(self, arguments: str, **variables: str) -> Any:
        ran = self.run(f"wlrun {arguments} --data data --format json", **variables)
        # A missed floor exits with 1, and is a result like any other.
        if ran.returncode > 1 or not ran.stdout:
            raise SystemExit(ran.stdout + ran.stderr)
        return json.loads(ran.stdout)
