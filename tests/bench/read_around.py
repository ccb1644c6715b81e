#!/usr/bin/env python3
"""Holds what `plan` and `simulate` expect a mapping to fetch against real runs.

Each pattern runs on a local disk, where the kernel counts the bytes, and on the slow file system, which counts bytes
and requests. Needs /dev/fuse, and 2 GB in the folder.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from kit import ROOT, header, row
from slow_fs import slow_fs

DELAY_SECONDS = 0.003
WINDOWS = "data | samples | shuffle | shard | group(batch)"
PACKED = "data | samples | shuffle | pack(4098 B) | shuffle | shard | group(batch)"
GENERATED = {
    "tokens": "format = raw; samples_per_file = 500_000; sample_size = 2050 B",
    "documents": "format = indexed_binary; samples_per_file = 100_000; sample_size = uniform(1 kB, 7 kB)",
    "rows": "format = arrow; files = 4; samples_per_file = 1000; samples_per_chunk = 100; sample_size = 100 kB",
}
EXISTING = {
    "tokens": 'existing = "tokens/*"; format = raw; samples_per_file = 500_000',
    "documents": 'existing = "documents/*.bin"',
    "rows": 'existing = "rows/*.arrow"',
}
PATTERNS = {
    "nanoGPT": ("tokens", f"read = {WINDOWS}; batch = 12; steps = 40; workers = 0; open = per_unit"),
    "Megatron": ("documents", f"read = {PACKED}; batch = 8; steps = 40; workers = 2; open = at_start"),
    "Arrow rows": ("rows", f"read = {WINDOWS}; batch = 32; steps = 20; workers = 2; open = at_start"),
    "file in order": ("tokens", "read = data | blocks(1 MiB); batch = 4; steps = 50"),
}


class Bench:
    def __init__(self, wlrun: Path, folder: Path) -> None:
        self.wlrun = wlrun
        self.folder = folder

    def run(self, command: str, dataset: str, phase: str, data: Path, *flags: str) -> Any:
        """Each command starts with an empty cache folder, so that each one scans existing data alike."""
        source = self.folder / "w.wl"
        source.write_text(f"workload w {{ dataset data {{ {dataset} }}\nphase train {{ {phase} }} }}")
        with tempfile.TemporaryDirectory() as cache:
            ran = subprocess.run(
                [self.wlrun, command, source, "--data", data, "--format", "json", *flags],
                cwd=self.folder,
                env=os.environ | {"XDG_CACHE_HOME": cache},
                stdout=subprocess.PIPE,
                check=True,
            )
        return json.loads(ran.stdout)["phases"][0]

    def compare(self, name: str) -> None:
        files, fields = PATTERNS[name]
        phase = f"{fields}; io = mmap; compute = 20 ms"
        data = self.folder / "data"
        latency = f"data.storage.latency={DELAY_SECONDS}s"

        generated = f'{GENERATED[files]}; path = "{files}"'
        real = self.run("exec", generated, phase, data)
        fetches = self.run("plan", generated, phase, data)["fetches"]
        simulated = self.run("simulate", generated, phase, data, "--set", latency)
        row(name, "ext4", *sizes(real, real["device_bytes"], fetches, simulated), "", "", "", "")

        with slow_fs(data, self.folder / "mount", DELAY_SECONDS) as mount:
            fetches = self.run("plan", EXISTING[files], phase, mount.path)["fetches"]
            scan = mount.counts()
            opens = f"data.storage.open_latency={DELAY_SECONDS}s"
            simulated = self.run("simulate", EXISTING[files], phase, mount.path, "--set", latency, "--set", opens)
        with slow_fs(data, self.folder / "mount", DELAY_SECONDS) as mount:
            real = self.run("exec", EXISTING[files], phase, mount.path)
            counts = mount.counts()
        row(
            name,
            "FUSE",
            *sizes(real, counts.bytes - scan.bytes, fetches, simulated),
            f"{counts.reads - scan.reads:,}",
            f"{fetches['requests_per_epoch']:,}",
            f"{real['au']:.0%}",
            f"{simulated['au']:.0%}",
        )


def sizes(real: Any, fetched: int, fetches: Any, simulated: Any) -> list[str]:
    expected = [fetches["bytes_per_epoch"], simulated["device_bytes"]]
    return [
        f"{fetches['read_ahead_bytes'] >> 10:,}",
        f"{real['bytes'] / 1e6:.1f}",
        f"{fetched / 1e6:.1f}",
        *(f"{figure / fetched - 1:+.1%}" for figure in expected),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--folder", type=Path, default=ROOT / "target", help="a folder on a local disk")
    arguments = parser.parse_args()
    columns = "Pattern,Storage,Read-ahead KiB,Samples MB,Fetched MB,`plan`,`simulate`,Requests,Planned,AU,Simulated"
    header(*columns.split(","))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.wlrun.resolve(), Path(folder).resolve())
        for name in PATTERNS:
            bench.compare(name)


if __name__ == "__main__":
    main()
