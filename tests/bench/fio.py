"""wlrun against fio on plain files, and wlrun's engines against each other."""

import shutil
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kit import Kit, header, ratio, row, spread, warm

PSYNC = "--ioengine=psync"
URING = "--ioengine=io_uring --iodepth=32"
AIO = "--ioengine=libaio --iodepth=32"
ALL_ENGINES = (PSYNC, "--ioengine=io_uring --iodepth=1", URING, AIO)
SEQUENTIAL = "read = data | shard"
RANDOM = "read = data | shard | blocks(4 KiB) | draw(1e9)"
WRITE = "write = data | shard"
ONE_CORE = ("taskset", "-c", "0")
# By default, fio allocates a file before its clock starts.
FIO_WRITE = "--rw=write --bs=1M --end_fsync=1 --fallocate=none"
FIO_RANDOM = "--rw=randread --bs=4k --norandommap"


@dataclass(frozen=True)
class Case:
    """The same work for both tools. Each job has a file to itself."""

    name: str
    target: str
    phase: str
    fio: str
    fio_engines: tuple[str, ...]


class Figure(NamedTuple):
    """A measurement, in MB or in thousands of requests."""

    per_second: float
    per_cpu_second: float


DIRECT, FIO_DIRECT = f"{RANDOM}; io = direct", f"{FIO_RANDOM} --direct=1"
DEEP = Case("direct 4 KiB random reads, depth 32", "1.0", f"{DIRECT}; workers = 32", FIO_DIRECT, (URING, AIO))
CACHED = Case("cached 1 MiB reads", "1.0", SEQUENTIAL, "--rw=read --bs=1M", ALL_ENGINES)
MAPPED = Case("cached 4 KiB random reads, mmap", "", f"{RANDOM}; io = mmap", FIO_RANDOM, ("--ioengine=mmap",))
CACHED_RANDOM = Case("cached 4 KiB random reads", "1.2", RANDOM, FIO_RANDOM, ALL_ENGINES)
CASES = [
    CACHED,
    Case(
        "direct 1 MiB reads, depth 32",
        "1.0",
        f"{SEQUENTIAL}; io = direct; depth = 32",
        "--rw=read --bs=1M --direct=1",
        (PSYNC, URING, AIO),
    ),
    Case("1 MiB writes with fsync", "1.0", WRITE, FIO_WRITE, (PSYNC, URING)),
    MAPPED,
    Case("direct 4 KiB random reads, depth 1", "", DIRECT, FIO_DIRECT, ALL_ENGINES[:2]),
    DEEP,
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
NULL_PHASES = {
    "4 KiB in order": f"{SEQUENTIAL}; request = 4 KiB",
    "4 KiB at random": RANDOM,
    "4 KiB in steps": f"{RANDOM}; batch = 1000; compute = 1 us; barrier = false",
}


def unit(name: str) -> str:
    return "MB/s" if "MiB" in name else "kIOPS"


def fio_files(kit: Kit, jobs: int) -> str:
    return f"--filename_format=$jobnum.bin --size={kit.size_mib}M --numjobs={jobs}"


def run(kit: Kit, command: str, phase: str, jobs: int, *flags: str) -> Any:
    name = "written" if phase.startswith("write") else "read"
    if name == "read":
        phase += f"; epochs = unlimited; duration = {kit.seconds} s"
        phase += "" if "cache =" in phase else "; cache = keep"
    dataset = f'format = raw; files = {jobs}; file_size = {kit.size_mib} MiB; names = "#"; path = "{name}"'
    return kit.wlrun(
        command, kit.source(f"ranks = {jobs}; dataset data {{ {dataset} }}; phase p {{ {phase} }}"), *flags
    )


def empty(kit: Kit, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    kit.output("sync", "-f", folder)


def prepare(kit: Kit, phase: str, jobs: int) -> None:
    """Writes start without files, and buffered reads with all of theirs cached."""
    if phase.startswith("write"):
        empty(kit, kit.folder / "written")
        return
    run(kit, "gen", phase, jobs)
    warm(kit.folder / "read" / f"{job}.bin" for job in range(0 if "direct" in phase else jobs))


def measure_wlrun(kit: Kit, name: str, phase: str, jobs: int, *flags: str) -> Figure:
    prepare(kit, phase, jobs)
    result = run(kit, "exec", phase, jobs, *flags)["phases"][0]
    amount = result["bytes"] / 1e6 if unit(name) == "MB/s" else result["requests"] / 1e3
    return Figure(amount / result["seconds"], amount / result["cpu_seconds"])


def measure_fio(kit: Kit, case: Case, engine: str, jobs: int) -> Figure:
    prepare(kit, case.phase, jobs)
    writes = case.phase.startswith("write")
    options = "--directory=written" if writes else f"--directory=read --time_based --runtime={kit.seconds * 1000:.0f}ms"
    job = kit.fio(f"{fio_files(kit, jobs)} {options} {case.fio} {engine}")
    figures = job["write" if writes else "read"]
    rate = figures["bw_bytes"] / 1e6 if unit(case.name) == "MB/s" else figures["iops"] / 1e3
    # A group's shares of the processor are the mean of its jobs'.
    return Figure(rate, rate / (jobs * (job["usr_cpu"] + job["sys_cpu"]) / 100))


def against_best(name: str, jobs: int, in_unit: str, target: str, figures: dict[str, list[float]]) -> None:
    ours = figures.pop("wlrun")
    best = max(figures, key=lambda engine: statistics.median(figures[engine]))
    engine = best.removeprefix("--ioengine=").replace(" --iodepth=", ", depth ")
    row(name, jobs, in_unit, spread(ours), spread(figures[best]), engine, ratio(ours, figures[best]), target)


def transfers(kit: Kit) -> None:
    for case, jobs in [(case, jobs) for case in CASES if kit.only in case.name for jobs in (1, 2)]:
        peers: dict[str, Callable[[], Figure]] = {
            engine: partial(measure_fio, kit, case, engine, jobs) for engine in case.fio_engines
        }
        peers["wlrun"] = partial(measure_wlrun, kit, case.name, case.phase, jobs)
        figures = kit.in_turn(peers)
        rates, costs = ({name: [pair[index] for pair in all] for name, all in figures.items()} for index in (0, 1))
        against_best(case.name, jobs, unit(case.name), case.target, rates)
        if case is DEEP:
            against_best("the same, per CPU second", jobs, "thousands", "1.2", costs)


def fio_unique_writes(kit: Kit, place: Path, engine: str = PSYNC) -> float:
    empty(kit, place / "written")
    job = kit.fio(f"{fio_files(kit, 2)} --directory={place}/written {FIO_WRITE} --refill_buffers {engine}")
    shutil.rmtree(place / "written")
    return float(job["write"]["bw_bytes"]) / 1e6


def checkpoint_rate(kit: Kit, place: Path) -> float:
    """Returns the MB/s at which two ranks save a model into `place`."""
    empty(kit, place / "written")
    model = f'size = {2 * kit.size_mib} MiB; zero = 3; path = "written"'
    source = kit.source(f"ranks = 2; model m {{ {model} }}; phase p {{ save = m }}")
    rate = kit.wlrun("exec", source, data=place)["phases"][0]["bytes_per_second"]
    shutil.rmtree(place / "written")
    return float(rate) / 1e6


def checkpoints(kit: Kit) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        for name, place in [("checkpoint save, tmpfs", Path(memory)), ("checkpoint save, disk", kit.folder)]:
            peers: dict[str, Callable[[], float]] = {
                engine: partial(fio_unique_writes, kit, place, engine) for engine in (PSYNC, URING)
            }
            if kit.only in name:
                against_best(
                    name, 2, "MB/s", "1.0", kit.in_turn({"wlrun": partial(checkpoint_rate, kit, place), **peers})
                )


def small_files_source(kit: Kit, files: int) -> str:
    dataset = f'format = raw; files = {files}; file_size = 4 KiB; names = "#"; path = "tiny"'
    return kit.source(f"dataset data {{ {dataset} }}; phase p {{ {SEQUENTIAL}; cache = keep }}")


def small_files_rate(kit: Kit, files: int, ranks: int) -> float:
    """Returns thousands of files a second. A single rank is pinned to one core."""
    within = ONE_CORE if ranks == 1 else ()
    result = kit.wlrun("exec", small_files_source(kit, files), "--set", f"ranks={ranks}", within=within)
    return float(result["phases"][0]["requests_per_second"]) / 1e3


def fio_small_files_rate(kit: Kit, files: int) -> float:
    names = f"--directory=tiny --filename_format=$filenum.bin --nrfiles={files} --filesize=4k --openfiles=1"
    options = "--bs=4k --rw=read --file_service_type=sequential --fadvise_hint=0 --alloc-size=262144"
    return float(kit.fio(f"{names} {options}", within=ONE_CORE)["read"]["iops"]) / 1e3


def against_fio(kit: Kit) -> None:
    header("Work", "Jobs", "Unit", "wlrun", "fio", "fio's best engine", "Ratio", "Target")
    transfers(kit)
    checkpoints(kit)


def engines(kit: Kit) -> None:
    header("Work", "Unit", "`threads`", "`uring`", "`auto` picks")
    for name, phase in [(name, phase) for name, phase in ENGINE_PHASES.items() if kit.only in name]:
        measure = partial(measure_wlrun, kit, name, phase, 1, "--engine")
        figures = kit.in_turn({engine: partial(measure, engine) for engine in ("threads", "uring")})
        cells = [spread([figure.per_second for figure in runs]) for runs in figures.values()]
        row(name, unit(name), *cells, f"`{run(kit, 'exec', phase, 1)['engine']}`")


def request_overhead(kit: Kit, phase: str, jobs: int) -> float:
    """Returns the nanoseconds that a rank spends on a request that moves no data."""
    run(kit, "gen", phase, jobs)
    result = run(kit, "exec", phase, jobs, "--engine", "null")["phases"][0]
    return 1e9 * jobs / float(result["requests_per_second"])


def engine_overhead(kit: Kit) -> None:
    header("With `--engine null`", "Ranks", "ns a request")
    for name, phase in NULL_PHASES.items():
        for jobs in (1, 2):
            row(name, jobs, spread([request_overhead(kit, phase, jobs) for _ in range(kit.rounds)]))
