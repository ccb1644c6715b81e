"""A CephFS in memory, which each of several machines mounts with a client of its own."""

import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from machines import BRIDGE_ADDRESS, Machines
from servers import running, until_it_works

MONITOR = f"[v2:{BRIDGE_ADDRESS}:3300]"


@contextmanager
def cephfs(machines: Machines) -> Iterator[Callable[[float], None]]:
    """While this lasts, each machine's directory `data` is that machine's mount.

    It gives a function that kills the metadata server, and starts it again after some seconds.
    """
    home = machines.folder / "ceph"
    for daemon in ("mon", "osd", "mds"):
        (home / daemon).mkdir(parents=True)
    fsid = str(uuid.uuid4())
    settings = {
        "fsid": fsid,
        "mon host": MONITOR,
        "public network": f"{BRIDGE_ADDRESS}/24",
        **{f"auth {peer} required": "none" for peer in ("cluster", "service", "client")},
        **{f"{daemon} data": home / daemon for daemon in ("mon", "osd", "mds")},
        "osd pool default size": 1,
        "osd objectstore": "memstore",
        "memstore device bytes": 10 << 30,
        "run dir": home,
        "log file": home / "$name.log",
    }
    config = home / "ceph.conf"
    config.write_text("[global]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))

    def run(command: str) -> None:
        variables = machines.environment | {"CEPH_CONF": str(config)}
        subprocess.run(command, shell=True, cwd=home, env=variables, check=True, capture_output=True, timeout=120)

    with ExitStack() as daemons:
        run(f"monmaptool --create --addv a {MONITOR} --fsid {fsid} map")
        run("ceph-mon --mkfs -i a --monmap map")
        daemons.enter_context(running(home, "ceph-mon", "-c", config, "-f", "-i", "a"))
        run("ceph osd create")
        run("ceph-osd -i 0 --mkfs")
        daemons.enter_context(running(home, "ceph-osd", "-c", config, "-f", "-i", "0"))
        run("ceph osd pool create files 8")
        run("ceph osd pool create names 8")
        run("ceph fs new test names files")
        metadata_server = daemons.enter_context(ExitStack())
        command = ("ceph-mds", "-c", str(config), "-f", "-i", "a")
        log = metadata_server.enter_context(running(home, *command))

        def restart(seconds: float) -> None:
            metadata_server.close()
            time.sleep(seconds)
            metadata_server.enter_context(running(home, *command))

        # A client gives up at once if the metadata server is not active yet.
        until_it_works(lambda: run("ceph mds stat | grep up:active"), log)
        for name in machines.names:
            mount = machines.folder / "mounts" / name
            mount.mkdir(parents=True)
            daemons.callback(mount.rmdir)
            client = ["nsenter", f"--net=/run/netns/{name}", "ceph-fuse", "-c", str(config), "-f", str(mount)]
            daemons.enter_context(running(home, *client))
            until_it_works(lambda: run(f"mountpoint {mount}"), log)  # noqa: B023 (it is called at once)
            daemons.callback(run, f"umount {mount}")
        yield restart
