#!/usr/bin/env python3
"""Measures the bundled warehouse workloads: against PyArrow, on a slow disk, and at scale.

Needs a release build and PyArrow; the ladder also needs root and cgroup v1. Run nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.dataset as ds  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from kit import ROOT, Kit, header, ratio, row, spread
from slow_disk import slow_disk, within
from table_scan import NAMES, scan_rate, write_scan

RUNGS = ["mapped", "flattened", "coalesced", "reordered", "large_stripes"]
# These limits are roughly what one hard disk delivers.
DISK_REQUESTS_PER_SECOND, DISK_BYTES_PER_SECOND = 150, 150_000_000
LADDER_SECONDS = 20


class Warehouse(Kit):
    def result(self, *arguments: str | Path) -> Any:
        return json.loads(self.output(self.binary, *arguments, "--format", "json"))

    def against_pyarrow(self) -> None:
        wlrun_columns = ("wlrun, generated", "Ratio", "wlrun, `existing`", "Ratio")
        header("Rows in a row group", "Codec", "PyArrow", "PyArrow's fastest way", *wlrun_columns)
        for stripe, codec in [(512, "none"), (2048, "none"), (2048, "zstd")]:
            write_scan(self, stripe, codec)
            flags = ("p.wl", "--data", ".", "--workload", "generated")
            self.result("gen", *flags)
            ways = pyarrow_ways(sorted((self.folder / "table").glob("*/*.parquet")))
            ours: dict[str, Callable[[], float]] = {
                name: partial(scan_rate, self, name) for name in ("generated", "existing")
            }
            figures = self.in_turn(ours | {name: partial(rows_per_millisecond, way) for name, way in ways.items()})
            best = max(ways, key=lambda name: statistics.median(figures[name]))
            cells = [cell for name in ours for cell in (spread(figures[name]), ratio(figures[name], figures[best]))]
            row(f"{stripe:,}", codec, spread(figures[best]), best, *cells)
            self.result("clean", *flags)

    def ladder(self) -> None:
        mount = self.folder / "disk"
        mount.mkdir()
        header("Rung", "Samples/s", "Relative to `mapped`", "Reads per sample", "Median read", "Useful share")
        foot = None
        with slow_disk(mount, DISK_BYTES_PER_SECOND, DISK_REQUESTS_PER_SECOND) as group:
            for rung in [rung for rung in RUNGS if self.only in rung]:
                flags = ("std/warehouse/ladder", "--workload", rung, "--data", mount)
                self.result("gen", *flags)
                timed = ("--set", "train.epochs=unlimited", "--set", f"train.duration={LADDER_SECONDS}s")
                ran = self.output(*within(group), self.binary, "exec", *flags, *timed, "--format", "json")
                self.result("clean", *flags)
                phase = json.loads(ran)["phases"][0]
                foot = foot or phase["samples_per_second"]
                row(
                    f"`{rung}`",
                    f"{phase['samples_per_second']:,.0f}",
                    f"{phase['samples_per_second'] / foot:.2f}",
                    f"{(phase['requests'] + phase['overhead_requests']) / phase['samples']:.3f}",
                    f"{phase['request_sizes']['p50'] / 1e3:,.1f} kB",
                    f"{phase['bytes'] / (phase['bytes'] + phase['overhead_bytes']):.0%}",
                )

    def scaling(self) -> None:
        header("`plan std/warehouse/combo`", "Files", "Slowest run", "Peak memory")
        for scale in (1, 1_700_000):
            flags = ["plan", "std/warehouse/combo", "--set", f"scale={scale}"]
            slowest, peak = map(max, zip(*(self.timed(self.binary, *flags) for _ in range(self.rounds)), strict=True))
            table = self.result(*flags)["datasets"][0]
            row(
                f"{table['bytes'] / 1e9:,.1f} GB",
                f"{table['files']:,}",
                f"{slowest:.0f} ms",
                f"{peak:.1f} MB",
            )
        header("`exec std/warehouse/rm1`, with 64 rows in each file", "Peak memory")
        for scale in (4, 16, 64):
            small = [f"--set={pair}" for pair in (f"scale={scale}", "table.samples_per_file=64", "train.batch=64")]
            flags = ["std/warehouse/rm1", *small, "--set=train.prefetch=8"]
            self.result("gen", *flags)
            row(f"{28 * scale:,} files", f"{self.result('exec', *flags)['peak_memory_bytes'] / 1e6:.1f} MB")
            self.result("clean", *flags)


def pyarrow_ways(paths: list[Path]) -> dict[str, Callable[[], int]]:
    """Returns functions that each read the chosen columns of all files, and return the number of rows."""

    def one(path: Path, *, threads: bool, **options: bool) -> int:
        return int(pq.ParquetFile(path, **options).read(NAMES, use_threads=threads).num_rows)

    def pooled(**options: bool) -> int:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return sum(pool.map(lambda path: one(path, threads=False, **options), paths))

    return {
        "`dataset`": lambda: sum(batch.num_rows for batch in ds.dataset(paths).to_batches(columns=NAMES)),
        "a file at a time": lambda: sum(one(path, threads=True) for path in paths),
        "a file a core": partial(pooled, pre_buffer=False),
        "a file a core, `pre_buffer`": partial(pooled, pre_buffer=True),
        "a file a core, mapped": partial(pooled, pre_buffer=False, memory_map=True),
    }


def rows_per_millisecond(way: Callable[[], int]) -> float:
    start = time.perf_counter()
    return way() / (time.perf_counter() - start) / 1e3


def main() -> None:
    parts = {"pyarrow": Warehouse.against_pyarrow, "ladder": Warehouse.ladder, "scale": Warehouse.scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="run only this table; may be repeated")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rungs whose name has this text")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "target") as folder:
        bench = Warehouse(Path(folder), options.wlrun.resolve(), Path(), 0, options.rounds, options.only)
        for part in options.part or parts:
            parts[part](bench)


if __name__ == "__main__":
    main()
