#!/usr/bin/env python3
"""Holds `max`, `probe` and `simulate` against disks of known speed.

Needs root, cgroup v1 and a release build. Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kit import ROOT, header, row
from slow_disk import slow_disk, within

BANDWIDTH = 100_000_000
IOPS = 2000
TABLE = "format = parquet; files = 8; samples_per_file = 65_536; samples_per_chunk = 4096"
TABLE += "; column a { type = int64; count = 100 }"
SAMPLES = "format = raw; files = 4; samples_per_file = 8192; sample_size = 4 KiB"
SMALL_READS = "read = data | samples | shuffle | shard; io = direct; workers = 4; batch = 10; compute = 50 ms"

# Each case is a limit, a dataset and a phase, on four ranks.
PREDICTED = {
    "large samples, starved": (
        "bandwidth",
        "format = npz; files = 400; sample_size = normal(2 MB, stdev: 300 kB)",
        "read = data | shuffle | shard; batch = 2; workers = 2; compute = 100 ms",
    ),
    "streamed shards, fed": (
        "bandwidth",
        "format = tfrecord; files = 32; samples_per_file = 200; sample_size = 110 kB",
        "read = data | shuffle | shard; batch = 20; workers = 2; compute = 120 ms",
    ),
    "checkpoint load": ("bandwidth", "", "load = m; io = direct"),
    "shared file, running free": (
        "bandwidth",
        "format = raw; file_size = 768 MiB",
        "read = data | blocks(256 KiB) | shard; io = direct; workers = 2",
    ),
    "small random samples": ("IOPS", SAMPLES, f"{SMALL_READS}; batch = 40"),
    "selected columns": (
        "IOPS",
        TABLE,
        "read = data | chunks | shuffle | shard | select(some(a, 10%)); io = direct; workers = 2"
        "; batch = 4096; compute = 15 ms; epochs = 10",
    ),
}


class Disk:
    def __init__(self, wlrun: Path, folder: Path, group: Path) -> None:
        self.wlrun, self.folder, self.group = wlrun, folder, group

    def run(self, *words: str, is_slow: bool = True) -> Any:
        command = [*(within(self.group) if is_slow else []), self.wlrun, *words, "--data", "mnt", "--format", "json"]
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if ran.returncode > 1:
            raise RuntimeError(ran.stderr)
        return json.loads(ran.stdout)

    @contextmanager
    def workload(self, dataset: str, phase: str, ranks: int = 4) -> Iterator[None]:
        """Later fields of the phase replace earlier ones."""
        fields = "; ".join({field.split("=")[0].strip(): field for field in phase.split(";")}.values())
        data = f"dataset data {{ {dataset} }}" if dataset else "model m { size = 800 MB; zero = 3 }"
        save = "" if dataset else "phase save { save = m }"
        (self.folder / "w.wl").write_text(f"workload w {{ ranks = {ranks}\n{data}\n{save}\nphase p {{ {fields} }} }}")
        self.run("gen", "w.wl", is_slow=False)
        yield
        self.run("clean", "w.wl", is_slow=False)


@contextmanager
def disk(wlrun: Path, limit: str) -> Iterator[Disk]:
    with tempfile.TemporaryDirectory() as folder:
        (mount := Path(folder, "mnt")).mkdir()
        with slow_disk(mount, *((BANDWIDTH, 0) if limit == "bandwidth" else (0, IOPS))) as group:
            yield Disk(wlrun, Path(folder), group)


def au(phase: Any) -> str:
    return "" if phase["au"] is None else f"{100 * phase['au']:.1f}"


def predictions(wlrun: Path) -> None:
    header("Workload", "Limit", "Measured MB/s", "Simulated", "Off by", "Measured AU", "Simulated", "Diagnosis")
    probes = []
    for limit in ("bandwidth", "IOPS"):
        with disk(wlrun, limit) as slow:
            start = time.monotonic()
            block = slow.run("probe")["block"]
            probes.append(f"\nProbed in {time.monotonic() - start:.0f} s:\n{block}")
            (slow.folder / "s.wl").write_text(block)
            for name, (_, dataset, phase) in [case for case in PREDICTED.items() if case[1][0] == limit]:
                with slow.workload(dataset, phase):
                    real = slow.run("exec", "w.wl")["phases"][-1]
                    model = slow.run("simulate", "w.wl", "--storage", "s.wl")["phases"][-1]
                rates = [figures["bytes_per_second"] / 1e6 for figures in (real, model)]
                off = f"{rates[1] / rates[0] - 1:+.1%}"
                row(
                    name,
                    limit,
                    *(f"{rate:.1f}" for rate in rates),
                    off,
                    au(real),
                    au(model),
                    real["diagnosis"]["cause"],
                )
    print(*probes)


def searches(wlrun: Path) -> None:
    header("Limit", "A rank demands", "Arithmetic, at a floor of 90%", "`max`", "Stopped by", "Runs", "Seconds")
    large = "read = data | shuffle | shard; io = direct; workers = 2; batch = 1; compute = 100 ms"
    for limit, dataset, phase, demand, share in [
        ("bandwidth", "format = raw; files = 1000; file_size = 1 MB", large, "10 MB/s", 10e6 / BANDWIDTH),
        ("IOPS", SAMPLES, SMALL_READS, "200 requests/s", 200 / IOPS),
    ]:
        with disk(wlrun, limit) as slow, slow.workload(dataset, f"{phase}; min_au = 90%"):
            start = time.monotonic()
            found = slow.run("max", "w.wl")
            seconds = f"{time.monotonic() - start:.0f}"
            row(
                limit,
                demand,
                f"{1 / share / 0.9:.1f}",
                found["ranks"],
                found["stopped_by"],
                len(found["trials"]),
                seconds,
            )


def main() -> None:
    parts = {"simulate": predictions, "max": searches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="run only this table; may be repeated")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    for part in options.part or parts:
        parts[part](options.wlrun.resolve())


if __name__ == "__main__":
    main()
