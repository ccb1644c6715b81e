"""Small cached reads by wlrun and fio, beside a bare loop of the same system calls."""

import subprocess
from collections.abc import Callable
from functools import partial
from operator import truediv
from pathlib import Path

from fio import (
    CACHED_RANDOM,
    ONE_CORE,
    PSYNC,
    RANDOM,
    fio_small_files_rate,
    measure_fio,
    measure_wlrun,
    prepare,
    small_files_rate,
    small_files_source,
)
from kit import Kit, header, ratio, row, spread

FILES = 100_000


def bare_rate(kit: Kit, folder: str, jobs: list[str], within: tuple[str, ...] = ()) -> float:
    """Runs a process for each job, and returns the thousands of reads a second that all made together."""
    start = partial(subprocess.Popen, cwd=kit.folder / folder, stdout=subprocess.PIPE, text=True)
    processes = [start([*within, str(kit.folder / "bare_loop"), *job.split()]) for job in jobs]
    return sum(float(process.communicate()[0]) for process in processes) / 1e3


def report(name: str, figures: dict[str, list[float]]) -> None:
    ours, bare, fio = figures["wlrun"], figures["bare"], figures["fio"]
    row(name, spread(ours), spread(bare), ratio(ours, bare), spread(fio), ratio(ours, fio))


def random_blocks(kit: Kit, jobs: int) -> None:
    def bare() -> float:
        prepare(kit, RANDOM, jobs)
        return bare_rate(kit, "read", [f"blocks {job}.bin {kit.seconds}" for job in range(jobs)])

    contenders: dict[str, Callable[[], float]] = {
        "wlrun": lambda: measure_wlrun(kit, CACHED_RANDOM.name, RANDOM, jobs).per_second,
        "bare": bare,
        "fio": lambda: measure_fio(kit, CACHED_RANDOM, PSYNC, jobs).per_second,
    }
    report(f"4 KiB at random, {'one core' if jobs == 1 else 'two cores'}", kit.in_turn(contenders))


def small_files(kit: Kit) -> None:
    source = small_files_source(kit, FILES)
    kit.wlrun("gen", source)
    small_files_rate(kit, FILES, 2)
    halves = [f"files 0 {FILES // 2}", f"files {FILES // 2} {FILES}"]
    contenders: dict[str, Callable[[], float]] = {
        "wlrun": partial(small_files_rate, kit, FILES, 1),
        "bare": partial(bare_rate, kit, "tiny", [f"files 0 {FILES}"], ONE_CORE),
        "fio": partial(fio_small_files_rate, kit, FILES),
        "wlrun on two": partial(small_files_rate, kit, FILES, 2),
        "bare on two": partial(bare_rate, kit, "tiny", halves),
    }
    figures = kit.in_turn(contenders)
    report(f"{FILES:,} files of 4 KiB, one core", figures)
    ours, bare = (list(map(truediv, figures[f"{name} on two"], figures[name])) for name in ("wlrun", "bare"))
    row("the same on two cores, in times one core", spread(ours, 2), spread(bare, 2), ratio(ours, bare), "", "")
    kit.wlrun("clean", source)


def ceiling(kit: Kit) -> None:
    kit.output("rustc", "--edition=2024", "-O", Path(__file__).with_name("bare_loop.rs"))
    header("Thousands of cached reads a second", "wlrun", "Bare loop", "Ratio", "fio", "Ratio")
    if kit.only in "4 KiB at random":
        for jobs in (1, 2):
            random_blocks(kit, jobs)
    if kit.only in "files of 4 KiB":
        small_files(kit)
