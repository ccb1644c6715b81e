#!/usr/bin/env python3
"""Reads the same objects from MinIO on loopback with wlrun and with boto3 on threads, and compares the clients' CPU.

Needs a release build, and what `tests/run` installs: run it with `target/venv/bin/python`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import servers
from kit import ROOT, header, row

THREADS = 16
# The files, their size, and how often they are read.
CASES = {"64 MiB objects": (16, 64 << 20, 3), "100 kB objects": (4000, 100_000, 1)}
Figures = tuple[float, float]


def with_wlrun(wlrun: Path, folder: Path, server: servers.Server) -> Figures:
    """CPU seconds for each GB, and MB/s."""
    command = (str(wlrun), "exec", "w.wl", "--data", server.url, "--format", "json")
    environment = servers.bare_environment(folder) | server.environment
    output = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True).stdout
    phase = json.loads(output)["phases"][0]
    return phase["cpu_seconds"] / phase["bytes"] * 1e9, phase["bytes_per_second"] / 1e6


def with_boto3(client: Any, keys: list[str], piece: int | None) -> Figures:
    def fetch(key: str) -> int:
        body = client.get_object(Bucket=servers.BUCKET, Key=key)["Body"]
        return len(body.read()) if piece is None else sum(map(len, body.iter_chunks(piece)))

    cpu, start = time.process_time(), time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        moved = sum(pool.map(fetch, keys))
    return (time.process_time() - cpu) / moved * 1e9, moved / (time.perf_counter() - start) / 1e6


def compare(name: str, wlrun: Path, folder: Path, server: servers.Server, rounds: int) -> None:
    (files, size, epochs), client = CASES[name], server.s3(THREADS)
    (folder / "w.wl").write_text(f"""workload w {{
      dataset data {{ format = raw; files = {files}; file_size = {size} B; path = "{size}" }}
      phase p {{ read = data; workers = {THREADS}; epochs = {epochs} }}
    }}""")
    with_wlrun(wlrun, folder, server)
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=servers.BUCKET, Prefix=f"{size}/")
    keys = [item["Key"] for page in pages for item in page["Contents"] if item["Size"] == size] * epochs
    contenders = {
        "wlrun": partial(with_wlrun, wlrun, folder, server),
        "boto3, `read()`": partial(with_boto3, client, keys, None),
        "boto3, in pieces of 1 MiB": partial(with_boto3, client, keys, 1 << 20),
    }
    runs = [[run() for run in contenders.values()] for _ in range(rounds)]
    wlrun_cpu = statistics.median(run[0][0] for run in runs)
    for nth, contender in enumerate(contenders):
        cpu, rate = ([run[nth][figure] for run in runs] for figure in (0, 1))
        shown = f"{statistics.median(cpu):.2f} ({min(cpu):.2f} to {max(cpu):.2f})"
        share = f"{wlrun_cpu / statistics.median(cpu):.2f}" if nth else ""
        row(name, contender, shown, f"{statistics.median(rate):,.0f}", share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/dev/shm"), help="a folder for the server; needs 2 GB")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.data) as folder,
        servers.minio(Path(folder)) as server,
    ):
        header("Work", "Client", "CPU seconds per GB", "MB/s", "wlrun's CPU time ÷ this client's")
        for name in CASES:
            compare(name, options.wlrun.resolve(), Path(folder), server, options.rounds)


if __name__ == "__main__":
    main()
