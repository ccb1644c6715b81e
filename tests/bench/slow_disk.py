"""A disk of known speed, for benchmarks. It needs root and cgroup v1."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


def run(*command: str | Path, **options: Any) -> str:
    return str(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout).strip()


@contextmanager
def slow_disk(mount: Path, bytes_per_second: int, requests_per_second: int = 0) -> Iterator[Path]:
    """Mounts a disk that is slow for the members of a cgroup, and gives the cgroup. 0 is no limit."""
    with ExitStack() as undo:
        image = undo.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        image.truncate(2 << 30)
        device = run("losetup", "--find", "--show", image.name)
        undo.callback(run, "losetup", "--detach", device)
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", device)
        run("mount", device, mount)
        undo.callback(run, "umount", mount)
        group = Path(run("findmnt", "-nt", "cgroup", "-O", "blkio", "-o", "TARGET")) / f"wlrun-{os.getpid()}"
        group.mkdir()
        undo.callback(group.rmdir)
        number = run("lsblk", "-ndo", "MAJ:MIN", device)
        (group / "blkio.throttle.read_bps_device").write_text(f"{number} {bytes_per_second}")
        (group / "blkio.throttle.read_iops_device").write_text(f"{number} {requests_per_second}")
        yield group


def within(group: Path) -> list[str | Path]:
    """Returns a command prefix that runs the rest of the command in a cgroup."""
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', group]
