#!/usr/bin/env python3
"""Runs wlrun and its peers in turn on the same files, and prints medians, spreads and ratios.

Needs fio, GNU time, Open MPI, MPICH and a release build. Run nothing else meanwhile.
"""

import argparse
import json
import operator
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench_editor import editor_files, keystroke_times

ROOT = Path(__file__).resolve().parent.parent
PSYNC = "--ioengine=psync"
URING = "--ioengine=io_uring --iodepth=32"
AIO = "--ioengine=libaio --iodepth=32"
ALL_ENGINES = (PSYNC, "--ioengine=io_uring --iodepth=1", URING, AIO)
SEQUENTIAL = "read = data | shard"
RANDOM = "read = data | shard | blocks(4 KiB) | draw(1e9)"
WRITE = "write = data | shard"
FIO_WRITE = "--rw=write --bs=1M --end_fsync=1"
FIO_RANDOM = "--rw=randread --bs=4k --norandommap"


@dataclass(frozen=True)
class Case:
    """The same work for both tools. Each job has a file of 1 GiB to itself."""

    name: str
    unit: str
    phase: str
    fio: str
    fio_engines: tuple[str, ...]


CASES = [
    Case("cached 1 MiB reads", "MB/s", SEQUENTIAL, "--rw=read --bs=1M", ALL_ENGINES),
    Case("cached 4 KiB random reads", "kIOPS", RANDOM, FIO_RANDOM, ALL_ENGINES),
    Case("cached 4 KiB random reads, mmap", "kIOPS", f"{RANDOM}; io = mmap", FIO_RANDOM, ("--ioengine=mmap",)),
    Case(
        "direct 4 KiB random reads, depth 1",
        "kIOPS",
        f"{RANDOM}; io = direct",
        f"{FIO_RANDOM} --direct=1",
        ALL_ENGINES[:2],
    ),
    Case(
        "direct 4 KiB random reads, depth 32",
        "kIOPS",
        f"{RANDOM}; io = direct; workers = 32",
        f"{FIO_RANDOM} --direct=1",
        (URING, AIO),
    ),
    Case("1 MiB writes with fsync", "MB/s", WRITE, f"{FIO_WRITE} --fallocate=none", (PSYNC, URING)),
    Case("1 MiB writes with fsync, fio preallocating", "MB/s", WRITE, FIO_WRITE, (PSYNC, URING)),
]

ENGINE_PHASES = {
    "cached 1 MiB, 1 worker": "read = data | blocks(1 MiB)",
    "cached 1 MiB, 16 workers": "read = data | blocks(1 MiB); workers = 16",
    "cached 1 MiB, depth 8": "read = data; depth = 8",
    "cached 4 KiB, 1 worker": RANDOM,
    "cached 4 KiB, 64 workers": f"{RANDOM}; workers = 64",
    "cached 4 KiB, depth 32": f"{RANDOM} | group(1e6); depth = 32",
    "cold 4 KiB, 64 workers": f"{RANDOM}; workers = 64; cache = cold",
    "direct 4 KiB, 1 worker": f"{RANDOM}; io = direct",
    "direct 4 KiB, 4 workers": f"{RANDOM}; io = direct; workers = 4",
    "direct 4 KiB, 64 workers": f"{RANDOM}; io = direct; workers = 64",
    "direct 4 KiB, depth 32": f"{RANDOM} | group(1e6); io = direct; depth = 32",
    "1 MiB writes, 4 workers": "write = data | blocks(1 MiB); workers = 4",
}

FORMATS = ["raw", "npy", "npz", "parquet", "tfrecord", "webdataset", "hdf5", "zarr", "lmdb", "csv"]
FORMATS += ["indexed_binary", "safetensors", "jpeg", "png"]

HUGE = """workload huge {
  ranks = 100_000
  dataset data { format = npy; files = 1e9; samples_per_file = 1000; sample_size = 1 kB }
  phase train { read = data | samples | shuffle | shard; batch = 1000; compute = 1 s }
}"""


# Each rank reads a sample of CosmoFlow's size for each step, from the page cache.
STEPS = """workload steps {
  ranks = 4
  dataset data { format = tfrecord; files = 64; sample_size = 2_828_486 B; path = "steps" }
  phase train { read = data | shard | draw(1000); batch = 1; workers = 4; compute = 3.5 ms; cache = keep }
}"""
LAUNCHERS = {
    "Open MPI": "mpirun.openmpi --allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,vader"
    " --mca oob_tcp_if_include lo",
    "MPICH": "mpirun.mpich -launcher fork -localhost 127.0.0.1 -genv UCX_TLS self,posix -genv FI_PROVIDER shm",
}


def in_unit(unit: str, bytes_per_second: float, requests_per_second: float) -> float:
    return bytes_per_second / 1e6 if unit == "MB/s" else requests_per_second / 1e3


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def ratio(own: list[float], peer: list[float]) -> str:
    """The machine's speed drifts, so each run is compared with the one beside it."""
    return f"{statistics.median(map(operator.truediv, own, peer)):.2f}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


class Bench:
    def __init__(self, folder: Path, wlrun: Path, seconds: float, rounds: int) -> None:
        self.folder, self.binary, self.seconds, self.rounds = folder, wlrun, seconds, rounds
        self.peak_memory = 0

    def output(self, *command: str | Path) -> str:
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def wlrun(self, command: str, phase: str, jobs: int, *flags: str) -> Any:
        name = "written" if phase.startswith("write") else "read"
        if name == "read":
            phase += f"; epochs = unlimited; duration = {self.seconds} s"
            phase += "" if "cache =" in phase else "; cache = keep"
        dataset = f'format = raw; files = {jobs}; file_size = 1 GiB; names = "#"; path = "{name}"'
        source = f"workload w {{ ranks = {jobs}; dataset data {{ {dataset} }}; phase p {{ {phase} }} }}"
        (self.folder / "w.wl").write_text(source)
        return json.loads(self.output(self.binary, command, "w.wl", "--data", ".", "--format", "json", *flags))

    def prepare(self, phase: str, jobs: int) -> None:
        """Writes start without files; reads start with all of theirs cached, since idle pages get evicted."""
        if phase.startswith("write"):
            shutil.rmtree(self.folder / "written", ignore_errors=True)
            (self.folder / "written").mkdir()
            self.output("sync", "-f", ".")
            return
        self.wlrun("gen", phase, jobs)
        for job in range(0 if "direct" in phase else jobs):
            with (self.folder / "read" / f"{job}.bin").open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass

    def measure_wlrun(self, unit: str, phase: str, jobs: int, *flags: str) -> float:
        self.prepare(phase, jobs)
        result = self.wlrun("exec", phase, jobs, *flags)
        # Mapped pages count as resident, though they are the page cache's.
        self.peak_memory = max(self.peak_memory, 0 if "mmap" in phase else result["peak_memory_bytes"])
        return in_unit(unit, result["phases"][0]["bytes_per_second"], result["phases"][0]["requests_per_second"])

    def measure_fio(self, case: Case, engine: str, jobs: int) -> float:
        self.prepare(case.phase, jobs)
        writes = case.phase.startswith("write")
        own = (
            "--directory=written" if writes else f"--directory=read --time_based --runtime={self.seconds * 1000:.0f}ms"
        )
        # On some processors, copying into fio's default buffers is five times slower than into aligned ones.
        common = "--name=job --filename_format=$jobnum.bin --size=1G --invalidate=0 --iomem=mmap"
        common += " --group_reporting --output-format=json"
        report = json.loads(self.output("fio", *f"{common} --numjobs={jobs} {own} {case.fio} {engine}".split()))
        figures = report["jobs"][0]["write" if writes else "read"]
        return in_unit(case.unit, figures["bw_bytes"], figures["iops"])

    def in_turn(self, contenders: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Each round starts with another contender, so that none always follows the same one."""
        names = list(contenders)
        figures: dict[str, list[float]] = {name: [] for name in names}
        for start in range(self.rounds):
            for name in names[start % len(names) :] + names[: start % len(names)]:
                figures[name].append(contenders[name]())
        return figures

    def against_fio(self, only: str) -> None:
        header("Work", "Jobs", "Unit", "wlrun", "fio", "fio's best engine", "Ratio")
        for case, jobs in [(case, jobs) for case in CASES if only in case.name for jobs in (1, 2)]:
            contenders: dict[str, Callable[[], float]] = {
                engine: partial(self.measure_fio, case, engine, jobs) for engine in case.fio_engines
            }
            figures = self.in_turn({"wlrun": partial(self.measure_wlrun, case.unit, case.phase, jobs), **contenders})
            medians = {name: statistics.median(values) for name, values in figures.items()}
            best = max(case.fio_engines, key=medians.__getitem__)
            name = best.removeprefix("--ioengine=").replace(" --iodepth=", ", depth ")
            pair = figures["wlrun"], figures[best]
            row(case.name, jobs, case.unit, *map(spread, pair), name, ratio(*pair))
        print(f"\nwlrun's peak memory, mmap aside: {self.peak_memory / 1e6:.1f} MB")

    def engines(self, only: str) -> None:
        header("Work", "Unit", "`threads`", "`uring`", "`auto` picks")
        for name, phase in [(name, phase) for name, phase in ENGINE_PHASES.items() if only in name]:
            unit = "MB/s" if "MiB" in name else "kIOPS"
            measure = partial(self.measure_wlrun, unit, phase, 1, "--engine")
            figures = self.in_turn({engine: partial(measure, engine) for engine in ("threads", "uring")})
            picked = self.wlrun("exec", phase, 1)["engine"]
            row(name, unit, spread(figures["threads"]), spread(figures["uring"]), f"`{picked}`")

    def format_rate(self, command: str, name: str, data: Path) -> float:
        """Of `gen` on new files, or of `exec` on cached ones."""
        is_image = name in ("jpeg", "png")
        sample = (
            "files = 128; sample_size = 8 MiB"
            if is_image
            else "files = 4; samples_per_file = 2048; sample_size = 128 KiB"
        )
        phase = f"read = data; cache = keep; epochs = unlimited; duration = {self.seconds} s"
        dataset = f'format = {name}; path = "{name}"; {sample}'
        (self.folder / "f.wl").write_text(f"workload f {{ dataset data {{ {dataset} }}; phase p {{ {phase} }} }}")
        run = partial(self.output, self.binary)
        flags = ("f.wl", "--data", str(data), "--format", "json")
        if command == "exec":
            run("exec", *flags, "--set", "p.epochs=1", "--set", "p.duration=none")
            return float(json.loads(run("exec", *flags))["phases"][0]["bytes_per_second"]) / 1e6
        made = json.loads(run("gen", *flags))["datasets"][0]
        run("clean", *flags)
        return float(made["bytes"] / made["seconds"]) / 1e6

    def formats(self, only: str) -> None:
        header("Format", "Cached read, MB/s", "Of `raw`", "`gen` on tmpfs, MB/s", "Of `raw`")
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            for name in [name for name in FORMATS[1:] if only in name]:
                cells = []
                for command, data in (("exec", self.folder), ("gen", Path(memory))):
                    figures = self.in_turn(
                        {own: partial(self.format_rate, command, own, data) for own in (name, "raw")}
                    )
                    cells += [spread(figures[name]), ratio(figures[name], figures["raw"])]
                shutil.rmtree(self.folder / name)
                row(f"`{name}`", *cells)

    def timed(self, *command: str | Path) -> float:
        """Milliseconds. It also notes the peak memory."""
        start = time.perf_counter()
        self.output("time", "-f", "%M", "-o", "peak", *command)
        elapsed = 1000 * (time.perf_counter() - start)
        self.peak_memory = max(self.peak_memory, int((self.folder / "peak").read_text()) * 1024)
        return elapsed

    def inspecting(self, _only: str) -> None:
        header("200,000 cached npy files", "`inspect`, ms", "`find` with sizes, ms", "Ratio", "Peak memory")
        for folders in (0, 1000):
            dataset = f'format = npy; files = 200_000; folders = {folders}; sample_size = 1 kB; path = "small"'
            (self.folder / "s.wl").write_text(f"workload s {{ dataset d {{ {dataset} }}; phase p {{ read = d }} }}")
            self.output(self.binary, "gen", "s.wl", "--data", ".")
            self.peak_memory = 0
            find = partial(self.timed, "find", "small", "-type", "f", "-fprintf", "/dev/null", "%s %p")
            figures = self.in_turn({"wlrun": partial(self.timed, self.binary, "inspect", "small"), "find": find})
            times = figures["wlrun"], figures["find"]
            row(
                f"in {folders:,} folders" if folders else "in one folder",
                *map(spread, times),
                ratio(*times),
                f"{self.peak_memory / 1e6:.1f} MB",
            )
            self.output(self.binary, "clean", "s.wl", "--data", ".")

    def hosts(self, _only: str) -> None:
        (self.folder / "h.wl").write_text(STEPS)
        header("4 ranks at 3.5 ms a step", "AU with 1 process, %", "With 2, %")

        def au(launcher: str, processes: int) -> float:
            run = ("-np", str(processes), self.binary, "exec", "h.wl", "--data", ".", "--format", "json")
            return 100 * float(json.loads(self.output(*launcher.split(), *run))["phases"][0]["au"])

        for name, launcher in LAUNCHERS.items():
            figures = self.in_turn({str(processes): partial(au, launcher, processes) for processes in (1, 2)})
            row(name, *(f"{statistics.median(own):.2f} ({min(own):.2f} to {max(own):.2f})" for own in figures.values()))

    def planning(self, _only: str) -> None:
        (self.folder / "huge.wl").write_text(HUGE)
        header("10^12 shuffled samples on 100,000 ranks", "Slowest run", "Peak memory")
        for flags in ("", "--units --rank 99999 --limit 1000"):
            self.peak_memory = 0
            slowest = max(self.timed(self.binary, "plan", "huge.wl", *flags.split()) for _ in range(self.rounds))
            row(f"`{f'plan {flags}'.strip()}`", f"{slowest:.0f} ms", f"{self.peak_memory / 1e6:.1f} MB")

    def editing(self, _only: str) -> None:
        header("A file of 1,000 lines", "From a keystroke to its diagnostics, ms")
        for name, text in editor_files().items():
            times = keystroke_times(self.binary, self.folder / "e.wl", text, 10 * self.rounds)
            row(name, f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})")


def main() -> None:
    parts = {
        "fio": Bench.against_fio,
        "engines": Bench.engines,
        "formats": Bench.formats,
        "inspect": Bench.inspecting,
        "plan": Bench.planning,
        "hosts": Bench.hosts,
        "lsp": Bench.editing,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="run only this table; may be repeated")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rows whose name has this text")
    parser.add_argument("--data", type=Path, default=ROOT / "target", help="a folder on the storage; needs 7 GiB")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--seconds", type=float, default=1, help="of each timed read")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for program in ("fio", "time", options.wlrun):
        if not shutil.which(program):
            sys.exit(f"{program} is missing: install fio and GNU time, and run `cargo build --release`")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.data) as folder:
        bench = Bench(Path(folder), options.wlrun.resolve(), options.seconds, options.rounds)
        for part in options.part or parts:
            parts[part](bench, options.only)


if __name__ == "__main__":
    main()
