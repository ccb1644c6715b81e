"""What the benchmarks share: running the contenders in turn, and printing tables."""

import json
import operator
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")


def spread(values: list[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def ratio(ours: list[float], peer: list[float]) -> str:
    """The machine's speed drifts, so each run is compared with the one beside it."""
    return f"{statistics.median(map(operator.truediv, ours, peer)):.2f}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def warm(paths: Iterable[Path]) -> None:
    """Idle pages get evicted, so this comes just before each cached run."""
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


@dataclass
class Kit:
    folder: Path
    binary: Path
    dlio: Path
    seconds: float
    rounds: int
    only: str
    # The size of each job's file, and of each format's dataset.
    size_mib: int = 1024

    def output(self, *command: str | Path) -> str:
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def wlrun(self, *words: str | Path, data: Path = Path(), within: tuple[str, ...] = ()) -> Any:
        command = [*within, self.binary, *words, "--data", data, "--format", "json"]
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        # A missed or inconclusive AU floor exits with 1, and is a figure like any other.
        if ran.returncode not in (0, 1):
            raise SystemExit(ran.stderr)
        return json.loads(ran.stdout)

    def source(self, body: str) -> str:
        (self.folder / "w.wl").write_text(f"workload w {{ {body} }}")
        return "w.wl"

    def fio(self, options: str, within: tuple[str, ...] = ()) -> Any:
        # On some processors, copying into fio's default buffers is five times slower than into aligned ones.
        common = "--name=job --invalidate=0 --iomem=mmap --group_reporting --output-format=json"
        return json.loads(self.output(*within, "fio", *f"{common} {options}".split()))["jobs"][0]

    def in_turn(self, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Each round starts with another contender, so that none always follows the same one."""
        names = list(contenders)
        figures: dict[str, list[T]] = {name: [] for name in names}
        for start in range(self.rounds):
            for name in names[start % len(names) :] + names[: start % len(names)]:
                figures[name].append(contenders[name]())
        return figures

    def timed(self, *command: str | Path) -> tuple[float, float]:
        """Milliseconds, and the peak memory in MB."""
        start = time.perf_counter()
        self.output("time", "-f", "%M", "-o", "peak", *command)
        elapsed = 1000 * (time.perf_counter() - start)
        return elapsed, int((self.folder / "peak").read_text()) * 1024 / 1e6
