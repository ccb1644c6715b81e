"""Mounts a folder as a slow network file system that counts the requests which reach it. See `slow_fs.c`."""

import functools
import os
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().with_suffix(".c")
COUNTERS = struct.Struct("5q")
MAX_START_SECONDS = 10


class Counts(NamedTuple):
    lookups: int
    opens: int
    listings: int
    reads: int
    bytes: int


@dataclass
class Mount:
    path: Path
    counters: Path

    def counts(self) -> Counts:
        return Counts(*COUNTERS.unpack(self.counters.read_bytes()))


def can_mount() -> bool:
    return os.access("/dev/fuse", os.R_OK | os.W_OK)


@functools.cache
def program() -> bytes:
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-Wall", "-Werror", SOURCE, *flags, "-o", "slow_fs"], cwd=folder, check=True)
        return Path(folder, "slow_fs").read_bytes()


@contextmanager
def slow_fs(source: Path, mount_point: Path, delay_seconds: float) -> Iterator[Mount]:
    """Each lookup, open, listing and read takes `delay_seconds`. A new mount has no name and no page cached."""
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "slow_fs")
        binary.write_bytes(program())
        binary.chmod(0o700)
        mount = Mount(mount_point.resolve(), Path(folder, "counters"))
        mount.path.mkdir(exist_ok=True)
        mount.counters.write_bytes(bytes(COUNTERS.size))
        server = subprocess.Popen([binary, source.resolve(), mount.path, mount.counters, f"{delay_seconds * 1e6:.0f}"])
        try:
            deadline = time.monotonic() + MAX_START_SECONDS
            while not mount.path.is_mount():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the slow file system did not come up on {mount.path}")
                time.sleep(0.01)
            yield mount
        finally:
            # The server unmounts when it is told to end.
            server.terminate()
            server.wait()
