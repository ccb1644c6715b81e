#!/usr/bin/env python3
"""Stages limits that are known, and holds the diagnosis against each.

Needs root, cgroup v1, a release build and what `tests/run` installs. Run it with the Python of `target/venv`, and
run nothing else meanwhile. The workloads declare no limits, so wlrun has only its own measurements to go by.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import servers
from kit import ROOT, header, row
from proxy import Proxy
from slow_disk import run, slow_disk, within


@dataclass
class Stage:
    """Where the data is generated, where it is then read, and what the run starts under."""

    source: str
    data: str
    prefix: list[str | Path] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    arm: Callable[[], object] = lambda: None


Staging = Callable[[Path], AbstractContextManager[Stage]]


@contextmanager
def plain(folder: Path) -> Iterator[Stage]:
    yield Stage(str(folder), str(folder))


@contextmanager
def throttled(folder: Path, bytes_per_second: int = 0, iops: int = 0) -> Iterator[Stage]:
    with slow_disk(folder, bytes_per_second, iops) as group:
        yield Stage(str(folder), str(folder), within(group))


@contextmanager
def overlay(folder: Path) -> Iterator[Stage]:
    for name in ("lower", "upper", "work", "mount"):
        (folder / name).mkdir()
    run("mount", "-t", "overlay", "o", "-o", "lowerdir=lower,upperdir=upper,workdir=work", "mount", cwd=folder)
    try:
        yield Stage(str(folder / "mount"), str(folder / "mount"))
    finally:
        run("umount", folder / "mount")


@contextmanager
def fuse(folder: Path, latency_ms: int, program: Path) -> Iterator[Stage]:
    source, mount = folder / "source", folder / "mount"
    source.mkdir()
    mount.mkdir()
    environment = os.environ | {"SOURCE": str(source), "LATENCY_US": str(1000 * latency_ms)}
    with subprocess.Popen([program, "-f", "-o", "ro,max_threads=128", mount], env=environment) as server:
        try:
            while not mount.is_mount() and server.poll() is None:
                time.sleep(0.05)
            yield Stage(str(source), str(mount))
        finally:
            server.terminate()


@contextmanager
def quota(folder: Path, cores: float) -> Iterator[Stage]:
    group = Path(run("findmnt", "-nt", "cgroup", "-O", "cpu", "-o", "TARGET")) / f"wlrun-{os.getpid()}"
    group.mkdir()
    try:
        (group / "cpu.cfs_quota_us").write_text(str(int(cores * 100_000)))
        yield Stage(str(folder), str(folder), within(group))
    finally:
        group.rmdir()


@contextmanager
def neighbour(folder: Path) -> Iterator[Stage]:
    with subprocess.Popen(["taskset", "-c", "0", "sh", "-c", "while :; do :; done"]) as busy:
        try:
            yield Stage(str(folder), str(folder), ["taskset", "-c", "0", "nice", "-n", "10"])
        finally:
            busy.kill()


@contextmanager
def store(folder: Path, spoil: Callable[[int], int | None]) -> Iterator[Stage]:
    """`spoil` gets the number of each read, and may give a status to answer with. While it sleeps, all reads wait."""
    with servers.minio(folder) as server, Proxy(server.port) as proxy:

        def arm() -> None:
            proxy.seen.clear()
            proxy.spoil = lambda seen: spoil(len(proxy.seen)) if seen.is_data else None

        yield Stage(server.url, server.url, [], server.environment | {"AWS_ENDPOINT_URL": proxy.url}, arm)


def hang(every: int, seconds: float, number: int) -> None:
    if number % every == every - 1:
        time.sleep(seconds)


LARGE = "format = raw; files = 600; file_size = 1 MB"
SMALL = "format = raw; files = 4; samples_per_file = 8192; sample_size = 4 KiB"
TINY = "format = raw; files = 3000; file_size = 4 kB"
OBJECTS = "format = raw; files = 300; file_size = 4 kB"
SHARDS = "format = tfrecord; files = 16; samples_per_file = 200; sample_size = 110 kB"
FILES = "read = data | shuffle | shard"
SAMPLES = "read = data | samples | shuffle | shard; io = direct"
TIMED = "epochs = unlimited; duration = 3 s"
SAVING = "read = data | samples; batch = 1; compute = 10 ms; phase c { every = 10 steps; save = m }"
PACED = f"{FILES}; workers = 2; batch = 1; compute = 20 ms"
HASTY = f"{PACED}; compute = 5 ms"

# A case has the true cause, a description, the staging, the ranks, the dataset and the phase.
Case = tuple[str, str, Staging, int, str, str]


def cases(slowfs: Path) -> list[Case]:
    def bandwidth(megabytes: int) -> Staging:
        return partial(throttled, bytes_per_second=megabytes * 1_000_000)

    def iops(limit: int) -> Staging:
        return partial(throttled, iops=limit)

    def nas(latency_ms: int) -> Staging:
        return partial(fuse, latency_ms=latency_ms, program=slowfs)

    def s3(spoil: Callable[[int], int | None]) -> Staging:
        return partial(store, spoil=spoil)

    def cpu(cores: float) -> Staging:
        return partial(quota, cores=cores)

    hungry = f"{SAMPLES}; workers = 8; batch = 100; compute = 10 ms"
    training = f"{FILES}; workers = 2; batch = 2; compute = 50 ms"
    varied = "format = tfrecord; files = 30; samples_per_file = 100_000; sample_size = uniform(10 B, 30 B)"
    uneven = "format = raw; files = 4; file_size = lognormal(100 MB, stdev: 900 MB); seed = 2"
    images = "format = png; files = 16; sample_size = 4 MB"
    return [
        ("bandwidth", "100 MB/s disk, 1 MB files", bandwidth(100), 4, LARGE, training),
        ("bandwidth", "the same, direct", bandwidth(100), 4, LARGE, f"{training}; io = direct"),
        ("bandwidth", "the same, mapped", bandwidth(100), 4, LARGE, f"{training}; io = mmap"),
        ("bandwidth", "50 MB/s disk, shards", bandwidth(50), 4, SHARDS, f"{FILES}; batch = 20; compute = 60 ms"),
        ("bandwidth", "50 MB/s disk, one reader", bandwidth(50), 1, LARGE, f"{FILES}; io = direct"),
        ("bandwidth", "8 MB/s disk, 4 KiB samples", bandwidth(8), 2, SMALL, hungry),
        ("iops", "2,000 IOPS disk, 4 KiB samples", iops(2000), 2, SMALL, hungry),
        ("iops", "500 IOPS disk, one reader", iops(500), 1, SMALL, SAMPLES),
        ("iops", "500 IOPS disk, 4 kB files", iops(500), 4, TINY, f"{FILES}; workers = 4; batch = 10; compute = 30 ms"),
        ("iops", "400 IOPS disk, 128 KiB requests", iops(400), 4, LARGE, f"{training}; io = direct; request = 128 KiB"),
        ("nothing", "100 MB/s disk, 40 MB/s demanded", bandwidth(100), 1, LARGE, training),
        ("latency", "local disk, one reader of 4 KiB", plain, 1, SMALL, SAMPLES),
        ("latency", "FUSE, 3 ms, one reader", nas(3), 1, SMALL, f"{SAMPLES}; batch = 10; compute = 10 ms"),
        (
            "latency",
            "FUSE, 10 ms, 8 readers",
            nas(10),
            2,
            SMALL,
            f"{SAMPLES}; workers = 4; batch = 20; compute = 10 ms",
        ),
        ("opens", "FUSE, 3 ms, 4 kB files", nas(3), 2, TINY, f"{FILES}; batch = 10; compute = 10 ms"),
        ("nothing", "FUSE, 3 ms, enough workers", nas(3), 1, TINY, f"{FILES}; workers = 8; batch = 4; compute = 30 ms"),
        ("cache", "FUSE, 8 ranks without `shard`", nas(3), 8, LARGE, "read = data; batch = 1; compute = 50 ms"),
        ("cache", "overlayfs, 8 ranks without `shard`", overlay, 8, LARGE, "read = data; batch = 1; compute = 30 ms"),
        ("cache", "local disk, `cache = keep`", plain, 2, LARGE, f"{training}; cache = keep"),
        ("cache", "local disk, small mapped reads", plain, 1, SMALL, f"{hungry}; io = mmap; compute = 5 ms"),
        ("stalls", "S3 hangs once for 2 s", s3(partial(hang, 60, 2)), 1, OBJECTS, PACED),
        ("stalls", "S3 hangs for 0.5 s, often", s3(partial(hang, 30, 0.5)), 1, OBJECTS, PACED),
        ("stalls", "S3 fails every 4th read", s3(lambda number: None if number % 4 else 500), 1, OBJECTS, HASTY),
        ("throttling", "S3 refuses every 3rd read", s3(lambda number: None if number % 3 else 503), 2, OBJECTS, PACED),
        ("iops", "S3 serves 50 reads a second", s3(partial(hang, 1, 0.02)), 4, OBJECTS, PACED),
        ("client_cpu", "a quota of 0.05 cores", cpu(0.05), 1, SMALL, hungry),
        ("client_cpu", "a quota of 0.1 cores, 1 MB files", cpu(0.1), 2, LARGE, f"{FILES}; workers = 4"),
        ("client_cpu", "a busy process on the same core", neighbour, 2, SMALL, hungry),
        ("client_cpu", "3 million cached samples", plain, 2, varied, f"{SAMPLES}; io = buffered; cache = keep"),
        ("decoding", "PNG to pixels", plain, 2, images, f"{FILES}; decode = full"),
        (
            "preprocessing",
            "40 ms for each sample",
            plain,
            2,
            LARGE,
            f"{training}; preprocess = 40 ms; preprocess_sleeps = true; workers = 1",
        ),
        ("rate", "`rate = 30 MB/s`", plain, 2, LARGE, f"{training}; rate = 30 MB/s"),
        ("straggler", "one file far larger than the rest", plain, 4, uneven, "read = data | shard; io = direct"),
        ("checkpoint_stalls", "a save every 10 steps", plain, 1, f"{SMALL} }}; model m {{ size = 200 MB", SAVING),
    ]


def diagnose(wlrun: Path, case: Case) -> Any:
    _, _, staging, ranks, dataset, phase = case
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target")))
        (folder / "stage").mkdir()
        stage = stack.enter_context(staging(folder / "stage"))
        # A later field replaces an earlier one. A nested phase comes last, and stays whole.
        outer, nested, inner = phase.partition("; phase ")
        fields = {text.split("=")[0].strip(): text for text in f"{outer}; {TIMED}".split(";")}
        body = (
            f"ranks = {ranks}; dataset data {{ {dataset} }}; phase p {{ {';'.join(fields.values())}{nested}{inner} }}"
        )
        (folder / "w.wl").write_text(f"workload w {{ {body} }}")
        environment = servers.bare_environment(folder) | stage.environment
        run(wlrun, "gen", "w.wl", "--data", stage.source, "--format", "json", cwd=folder, env=environment)
        stage.arm()
        command = [*stage.prefix, wlrun, "exec", "w.wl", "--data", stage.data, "--format", "json"]
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        if ran.returncode > 1:
            raise RuntimeError(ran.stderr)
        return json.loads(ran.stdout)["diagnosis"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--slowfs",
        type=Path,
        required=True,
        help="a libfuse program that mirrors the folder $SOURCE, and takes $LATENCY_US for each lookup, open and read",
    )
    parser.add_argument("--only", default="", help="run only the cases whose description has this text")
    parser.add_argument("--verbose", action="store_true", help="also print the evidence")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    header("Staged", "True cause", "Diagnosis", "Other candidates", "Outcome")
    outcomes: Counter[str] = Counter()
    for case in [case for case in cases(options.slowfs.resolve()) if options.only in case[1]]:
        diagnosis = diagnose(options.wlrun.resolve(), case)
        truth, cause, others = case[0], diagnosis["cause"], diagnosis["candidates"][1:]
        outcome = "right" if cause == truth else "a candidate" if truth in others else "**wrong**"
        outcomes[outcome] += 1
        row(case[1], f"`{truth}`", f"`{cause}`", ", ".join(f"`{other}`" for other in others), outcome)
        if options.verbose:
            print(diagnosis["message"], diagnosis["evidence"], diagnosis["try_next"])
    print("\n" + ", ".join(f"{outcome}: {count}" for outcome, count in outcomes.items()))


if __name__ == "__main__":
    main()
