"""Formats, `inspect`, `plan`, several hosts and the language server."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from editor import editor_files, keystroke_times
from kit import Kit, header, ratio, row, spread

FORMATS = ["raw", "npy", "npz", "parquet", "arrow", "tfrecord", "webdataset", "hdf5", "zarr", "lmdb", "csv"]
FORMATS += ["jsonl", "mds", "indexed_binary", "safetensors", "jpeg", "png", "adios2"]

HUGE = """workload huge {
  ranks = 100_000
  dataset data { format = npy; files = 1e9; samples_per_file = 1000; sample_size = 1 kB }
  phase train { read = data | samples | shuffle | shard; batch = 1000; compute = 1 s }
}"""
PLAN_FLAGS = ["", "--units --rank 99999 --limit 1000"]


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


def format_rate(kit: Kit, command: str, name: str, data: Path = Path(), decode: str = "none") -> float:
    """Measures the rate of `gen` on new files, or of `exec` on cached files."""
    if name in ("jpeg", "png"):
        sample = f"files = {kit.size_mib // 8}; sample_size = 8 MiB"
    else:
        sample = f"files = 4; samples_per_file = {2 * kit.size_mib}; sample_size = 128 KiB"
    phase = f"read = data; cache = keep; epochs = unlimited; duration = {kit.seconds} s"
    dataset = f'format = {name}; path = "{name}"; {sample}'
    (kit.folder / "f.wl").write_text(f"workload f {{ dataset data {{ {dataset} }}; phase p {{ {phase} }} }}")
    run = partial(kit.output, kit.binary)
    flags = ("f.wl", "--data", str(data), "--format", "json")
    if command == "exec":
        run("exec", *flags, "--set", "p.epochs=1", "--set", "p.duration=none")
        result = json.loads(run("exec", *flags, "--set", f"p.decode={decode}"))
        return float(result["phases"][0]["bytes_per_second"]) / 1e6
    made = json.loads(run("gen", *flags))["datasets"][0]
    run("clean", *flags)
    return float(made["bytes"] / made["seconds"]) / 1e6


def formats(kit: Kit) -> None:
    header("Format", "Cached read, MB/s", "Of `raw`", "`gen` on tmpfs, MB/s", "Of `raw`")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        for name in [name for name in FORMATS[1:] if kit.only in name]:
            cells = []
            for command, data in (("exec", kit.folder), ("gen", Path(memory))):
                figures = kit.in_turn({each: partial(format_rate, kit, command, each, data) for each in (name, "raw")})
                cells += [spread(figures[name]), ratio(figures[name], figures["raw"])]
            shutil.rmtree(kit.folder / name)
            row(f"`{name}`", *cells)


def generate_inspected(kit: Kit, files: int, folders: int) -> str:
    """Generates the files that `inspect` scans, and returns the name of their source."""
    dataset = f'format = npy; files = {files}; folders = {folders}; sample_size = 1 kB; path = "small"'
    source = kit.source(f"dataset d {{ {dataset} }}; phase p {{ read = d }}")
    kit.wlrun("gen", source)
    return source


def inspect(kit: Kit) -> tuple[float, float]:
    """Returns milliseconds, and the peak memory in MB."""
    return kit.timed(kit.binary, "inspect", "small")


def inspecting(kit: Kit) -> None:
    header("200,000 cached npy files", "`inspect`, ms", "`find` with sizes, ms", "Ratio", "Peak memory")
    for folders in (0, 1000):
        source = generate_inspected(kit, 200_000, folders)
        find = partial(kit.timed, "find", "small", "-type", "f", "-fprintf", "/dev/null", "%s %p")
        figures = kit.in_turn({"wlrun": partial(inspect, kit), "find": find})
        ours, peer = ([time for time, _ in runs] for runs in figures.values())
        name, peak = f"in {folders:,} folders" if folders else "in one folder", max(mb for _, mb in figures["wlrun"])
        row(name, spread(ours), spread(peer), ratio(ours, peer), f"{peak:.1f} MB")
        kit.wlrun("clean", source)


def hosts(kit: Kit) -> None:
    (kit.folder / "h.wl").write_text(STEPS)
    header("4 ranks at 3.5 ms a step", "AU with 1 process, %", "With 2, %")

    def au(launcher: str, processes: int) -> float:
        run = ("-np", str(processes), kit.binary, "exec", "h.wl", "--data", ".", "--format", "json")
        return 100 * float(json.loads(kit.output(*launcher.split(), *run))["phases"][0]["au"])

    for name, launcher in LAUNCHERS.items():
        figures = kit.in_turn({str(processes): partial(au, launcher, processes) for processes in (1, 2)})
        row(name, *(spread(values, 2) for values in figures.values()))


def plan_huge(kit: Kit, flags: str) -> tuple[float, float]:
    """Returns milliseconds, and the peak memory in MB."""
    (kit.folder / "huge.wl").write_text(HUGE)
    return kit.timed(kit.binary, "plan", "huge.wl", *flags.split())


def planning(kit: Kit) -> None:
    header("10^12 shuffled samples on 100,000 ranks", "Slowest run", "Peak memory")
    for flags in PLAN_FLAGS:
        runs = [plan_huge(kit, flags) for _ in range(kit.rounds)]
        slowest, peak = map(max, zip(*runs, strict=True))
        row(f"`{f'plan {flags}'.strip()}`", f"{slowest:.0f} ms", f"{peak:.1f} MB")


def editing(kit: Kit) -> None:
    header("A file of 1,000 lines", "From a keystroke to its diagnostics, ms")
    for name, text in editor_files().items():
        row(name, spread(keystroke_times(kit.binary, kit.folder / "e.wl", text, 10 * kit.rounds), 1))
