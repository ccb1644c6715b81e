"""The current build against an earlier release, on short versions of the other benchmarks."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from editor import editor_files, keystroke_times
from fio import (
    CACHED,
    CACHED_RANDOM,
    DEEP,
    MAPPED,
    NULL_PHASES,
    WRITE,
    checkpoint_rate,
    measure_wlrun,
    request_overhead,
    small_files_rate,
    unit,
)
from kit import Kit, header, ratio, row, spread, warm
from parts import FORMATS, PLAN_FLAGS, STEPS, format_rate, generate_inspected, inspect, plan_huge
from scale import first_read, generate_for_start
from table_scan import scan_rate, write_scan

# Lower is better in these units. All other units are rates.
TIME_UNITS = ("ms", "ns a request")
SMALL_FILE_COUNT = 40_000
DECODED_FORMATS = ["npz", "tfrecord", "jpeg", "parquet"]


@dataclass(frozen=True)
class Benchmark:
    """One row of the table. `measure` takes one sample with the binary of the kit that it is given."""

    name: str
    unit: str
    measure: Callable[[Kit], float]
    # Generates the files, if `measure` does not generate missing files itself.
    setup: Callable[[Kit], object] | None = None
    on_tmpfs: bool = False
    size_mib: int = 256


def ranks_label(ranks: int) -> str:
    return "1 rank" if ranks == 1 else f"{ranks} ranks"


def transfer(name: str, phase: str, ranks: int, engine: str = "auto") -> Benchmark:
    def measure(kit: Kit) -> float:
        return measure_wlrun(kit, name, phase, ranks, "--engine", engine).per_second

    engine_label = "" if engine == "auto" else f", `{engine}`"
    return Benchmark(f"{name}, {ranks_label(ranks)}{engine_label}", unit(name), measure)


def io_benchmarks() -> Iterator[Benchmark]:
    for name, phase in NULL_PHASES.items():
        for ranks in (1, 2):
            overhead = partial(request_overhead, phase=phase, jobs=ranks)
            yield Benchmark(f"`--engine null`, {name}, {ranks_label(ranks)}", "ns a request", overhead)
    for case in (CACHED, CACHED_RANDOM):
        for ranks in (1, 2):
            for engine in ("threads", "uring"):
                yield transfer(case.name, case.phase, ranks, engine)
    for case in (MAPPED, DEEP):
        yield transfer(case.name, case.phase, 1)
    small_files = partial(small_files_rate, files=SMALL_FILE_COUNT, ranks=1)
    yield Benchmark(f"{SMALL_FILE_COUNT:,} cached files of 4 KiB, one core", "k files/s", small_files)
    yield replace(transfer("1 MiB writes on tmpfs", WRITE, 2), on_tmpfs=True)
    yield Benchmark("checkpoint save on tmpfs", "MB/s", lambda kit: checkpoint_rate(kit, kit.folder), on_tmpfs=True)


def generate_table(kit: Kit) -> None:
    write_scan(kit, 2048, "none")
    kit.wlrun("gen", "p.wl", "--workload", "generated")


def has_format(kit: Kit, binary: Path, name: str) -> bool:
    source = kit.source(f"dataset data {{ format = {name}; sample_size = 1 kB }}; phase p {{ read = data }}")
    ran = subprocess.run([binary, "plan", source], cwd=kit.folder, capture_output=True, text=True, check=False)
    return "unknown_name" not in ran.stderr


def format_benchmarks(formats: list[str]) -> Iterator[Benchmark]:
    for name in formats:
        yield Benchmark(f"`{name}`, cached read", "MB/s", partial(format_rate, command="exec", name=name))
    for name in formats:
        generate = partial(format_rate, command="gen", name=name)
        yield Benchmark(f"`{name}`, `gen` on tmpfs", "MB/s", generate, on_tmpfs=True, size_mib=512)
    for name in DECODED_FORMATS:
        decode = partial(format_rate, command="exec", name=name, decode="full")
        yield Benchmark(f"`{name}`, `decode = full`", "MB/s", decode)
    scan = partial(scan_rate, workload="generated")
    yield Benchmark("warehouse table, every tenth column", "k rows/s", scan, setup=generate_table)


def plan_time(kit: Kit, flags: str) -> float:
    return statistics.median(plan_huge(kit, flags)[0] for _ in range(10))


def simulate_time(kit: Kit) -> float:
    (kit.folder / "s.wl").write_text(STEPS)
    settings = ("--set", "ranks=64", "--set", "train.epochs=3", "--set", "data.storage.bandwidth=10GB/s")
    return kit.timed(kit.binary, "simulate", "s.wl", *settings)[0]


def start_time(kit: Kit) -> float:
    return statistics.median(first_read(kit, kit.folder) for _ in range(3))


def keystroke_time(kit: Kit, text: str) -> float:
    return statistics.median(keystroke_times(kit.binary, kit.folder / "e.wl", text, 7))


def command_benchmarks() -> Iterator[Benchmark]:
    yield Benchmark(
        f"`inspect` of {SMALL_FILE_COUNT:,} cached npy files",
        "ms",
        lambda kit: inspect(kit)[0],
        setup=partial(generate_inspected, files=SMALL_FILE_COUNT, folders=1000),
    )
    for flags in PLAN_FLAGS:
        command = f"plan {flags}".strip()
        yield Benchmark(f"`{command}` of 10^12 samples", "ms", partial(plan_time, flags=flags))
    yield Benchmark("`simulate` of 64 ranks in steps", "ms", simulate_time)
    yield Benchmark(
        "start to first read, 100,000 files on tmpfs",
        "ms",
        start_time,
        setup=lambda kit: generate_for_start(kit, 100_000, kit.folder),
        on_tmpfs=True,
    )
    for name, text in editor_files().items():
        yield Benchmark(f"keystroke: {name}", "ms", partial(keystroke_time, text=text))


def compare(kit: Kit, baseline: Path, benchmark: Benchmark) -> None:
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/dev/shm" if benchmark.on_tmpfs else kit.folder) as folder:
        current_kit = replace(kit, folder=Path(folder), size_mib=benchmark.size_mib)
        baseline_kit = replace(current_kit, binary=baseline)
        warm([kit.binary, baseline])
        # The baseline generates the shared files, because it may refuse the marker that a later release writes.
        if benchmark.setup:
            benchmark.setup(baseline_kit)
        benchmark.measure(baseline_kit)
        # Writeback of the new files would slow down the first round.
        kit.output("sync", "-f", folder)
        contenders = {
            "current": partial(benchmark.measure, current_kit),
            "baseline": partial(benchmark.measure, baseline_kit),
        }
        current, earlier = kit.in_turn(contenders).values()
    speedup = ratio(earlier, current) if benchmark.unit in TIME_UNITS else ratio(current, earlier)
    digits = 1 if min(current + earlier) < 100 else 0
    row(benchmark.name, benchmark.unit, spread(current, digits), spread(earlier, digits), speedup)


def regression(kit: Kit, baseline: Path) -> None:
    header("Work", "Unit", "Current", "Baseline", "Ratio (above 1 is better)")
    formats = [name for name in FORMATS if has_format(kit, baseline, name)]
    for benchmark in [*io_benchmarks(), *format_benchmarks(formats), *command_benchmarks()]:
        if kit.only in benchmark.name:
            compare(kit, baseline, benchmark)
