"""How soon wlrun starts, how many ranks and steps it keeps up with, and what ten times the size costs."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from kit import Kit, header, row, spread

BLOCKS = 'dataset data { format = raw; file_size = 64 MiB; path = "blocks" }'
DRAWN = "read = data | blocks(4 KiB) | draw(1e9); cache = keep"


def first_read(kit: Kit, data: Path) -> float:
    """Milliseconds from the program's start, under strace, which only adds to them."""
    trace = kit.folder / "trace"
    strace = ("strace", "-f", "--seccomp-bpf", "-ttt", "-y", "-e", "trace=execve,pread64", "-o", str(trace))
    kit.wlrun("exec", "w.wl", "--engine", "threads", data=data, within=strace)
    lines = trace.read_text().splitlines()
    first = next(line for line in lines if "pread64" in line and "/start/" in line and ".bin>" in line)
    return 1000 * (float(first.split()[1]) - float(lines[0].split()[1]))


def generate_for_start(kit: Kit, files: int, data: Path) -> None:
    """Writes the workload that `first_read` runs, and generates its files in `data`."""
    dataset = f'format = raw; files = {files}; folders = 1000; file_size = 100 B; path = "start"'
    phase = "read = data | shuffle | shard; workers = 4; batch = 32; steps = 10; compute = 1 ms; cache = keep"
    source = kit.source(f"ranks = 8; dataset data {{ {dataset} }}; phase p {{ {phase}; request = 1 MiB }}")
    kit.wlrun("gen", source, data=data)


def starting(kit: Kit) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        generate_for_start(kit, 1_000_000, Path(memory))
        times = [first_read(kit, Path(memory)) for _ in range(kit.rounds)]
    row("start to first read, a million files on tmpfs", "ms", spread(times), "under 50")


def limits(kit: Kit) -> None:
    header("Work", "Unit", "wlrun", "Target")
    if kit.only in "a million files":
        starting(kit)
    for name, ranks, phase in [
        ("2,048 ranks of 4 workers", 2048, "workers = 4; batch = 4; compute = 200 ms; steps = 15"),
        ("steps of 0.375 ms", 1, "workers = 4; batch = 1; compute = 0.375 ms; steps = 8000"),
    ]:
        source = kit.source(f"ranks = {ranks}; {BLOCKS}; phase p {{ {DRAWN}; {phase} }}")
        runs = [kit.wlrun("exec", source) for _ in range(kit.rounds)]
        row(name, "AU, %", spread([100 * result["phases"][0]["au"] for result in runs], 2), "above 99")
        if ranks > 1:
            row("the same", "peak MB", spread([result["peak_memory_bytes"] / 1e6 for result in runs]), "under 500")


def read(dataset: str, phase: str, ranks: int = 2) -> str:
    return f"ranks = {ranks}; dataset data {{ {dataset} }}; phase p {{ {phase}; cache = keep }}"


# Each function takes a factor, and returns a workload of that many times its usual size.
GROWING: dict[str, Callable[[int], str]] = {
    "50,000 files": lambda n: read(
        f"format = npy; files = {50_000 * n}; folders = 100; sample_size = 1 kB", "read = data | shuffle | shard"
    ),
    "200,000 samples": lambda n: read(
        f"format = tfrecord; files = 8; samples_per_file = {25_000 * n}; sample_size = 1 kB",
        "read = data | samples | shuffle | shard",
    ),
    "1,000 ranks": lambda n: read(
        "format = raw; file_size = 64 MiB",
        "read = data | blocks(4 KiB) | draw(100); batch = 10; compute = 1 ms",
        1000 * n,
    ),
    "500 columns": lambda n: read(
        f"format = parquet; files = 4; samples_per_file = 8192; samples_per_chunk = 2048"
        f"; column c {{ type = float32; count = {500 * n} }}",
        "read = data | chunks | shard | select(some(c, 10%)); decode = full",
    ),
    "50,000 steps": lambda n: read(
        "format = raw; file_size = 64 MiB",
        f"read = data | blocks(4 KiB) | draw({50_000 * n}); batch = 1; prefetch = 64; compute = 10 us",
    ),
    "2 s of epochs": lambda n: read(
        "format = raw; files = 8; file_size = 1 MiB", f"read = data | shard; epochs = unlimited; duration = {2 * n} s"
    ),
}


def tenfold(kit: Kit) -> None:
    header("Usual size", "Command", "ms", "At ten times", "Peak MB", "At ten times")
    for name, workload in [(name, workload) for name, workload in GROWING.items() if kit.only in name]:
        figures = []
        for times in (1, 10):
            source = kit.source(workload(times))
            with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
                run = [(kit.binary, command, source, "--data", Path(memory)) for command in ("gen", "exec")]
                figures.append([kit.timed(*command) for command in run])
        for command, (usual, large) in zip(("gen", "exec"), zip(*figures, strict=True), strict=True):
            if command == "exec" or name.endswith(("files", "samples", "columns")):
                row(name, f"`{command}`", *(f"{measured[nth]:,.0f}" for nth in (0, 1) for measured in (usual, large)))
