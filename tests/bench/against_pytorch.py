#!/usr/bin/env python3
"""Sets wlrun's checkpoints and model loading beside PyTorch's and safetensors', on a real model, and prints two tables.

It needs strace, and a temporary directory on a disk.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from kit import ROOT, header, row

JOBS = Path(__file__).parent / "real_loaders"
CALL = re.compile(r"(read|write)\w*\(\d+<([^>]*)>.* = (\d+)$")
CHECKPOINT = """import "{config}"
workload w {{
  model m extends config {{ layout = {layout}; optimizer = none }}
  phase save {{ save = m }}
  phase load {{ load = m }}
}}"""


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def traced_requests(command: list[str | Path], folder: Path) -> list[str]:
    """Runs the command, and counts its writes and its reads of the checkpoint files in the folder."""
    calls = "trace=read,pread64,write,pwrite64,writev"
    with tempfile.TemporaryDirectory() as traces:
        traced: list[str | Path] = ["strace", "-ff", "-y", "-s", "0", "-e", calls, "-o", f"{traces}/t", *command]
        subprocess.run(traced, cwd=traces, capture_output=True, check=True)
        lines = [line for trace in Path(traces).glob("t.*") for line in trace.read_text().splitlines()]
    sizes: dict[str, list[int]] = {"write": [], "read": []}
    for call in filter(None, map(CALL.search, lines)):
        if call[2].startswith(str(folder)) and ".wlrun" not in call[2]:
            sizes[call[1]].append(int(call[3]))
    return [cell for moved in sizes.values() for cell in (f"{len(moved):,}", f"{sum(moved) / 1e6:.1f}")]


def compare_checkpoints(binary: Path, python: Path, model: Path) -> None:
    header("Layout", "Writes, PyTorch / wlrun", "MB written", "Reads", "MB read")
    for layout in ("torch_save", "distributed"):
        with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
            source = Path(ours) / "w.wl"
            source.write_text(CHECKPOINT.format(config=model / "config.json", layout=layout))
            real = traced_requests([python, "-P", JOBS / "checkpoint.py", layout, model, theirs], Path(theirs))
            data = Path(ours) / "data"
            modelled = traced_requests([binary, "exec", source, "--data", data, "--engine", "threads"], data)
        row(f"`{layout}`", *(" / ".join(pair) for pair in zip(real, modelled, strict=True)))


def mapped_phase(binary: Path, model: Path, ranks: int) -> Any:
    sets = ["weights.existing=model.safetensors", f"ranks={ranks}", f"llm.tensor_parallel={ranks}"]
    command = [str(binary), "exec", "std/inference/load_weights", "--data", str(model), "--phase", "mapped"]
    command += [word for value in sets for word in ("--set", value)]
    with tempfile.TemporaryDirectory() as results:
        phases = json.loads(subprocess.check_output([*command, "--format", "json"], cwd=results))["phases"]
    return next(phase for phase in phases if phase["name"] == "mapped")


def compare_loading(binary: Path, python: Path, model: Path) -> None:
    header("Ranks", "MB from the device, safetensors", "wlrun", "Difference")
    weights = model / "model.safetensors"
    for ranks in (1, 2, 4):
        evict(weights)
        commands = [[python, "-P", JOBS / "weights.py", weights, str(rank), str(ranks)] for rank in range(ranks)]
        loaders = [subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE) for words in commands]
        real = sum(int(loader.communicate()[0]) for loader in loaders)
        modelled = mapped_phase(binary, model, ranks)["device_bytes"]
        row(ranks, f"{real / 1e6:.1f}", f"{modelled / 1e6:.1f}", f"{modelled / real - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with the config.json and model.safetensors of a small Llama")
    parser.add_argument("--python", type=Path, required=True, help="a Python 3.11 or later with torch and safetensors")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    for compare in (compare_checkpoints, compare_loading):
        compare(options.wlrun.resolve(), options.python.absolute(), options.model.resolve())


if __name__ == "__main__":
    main()
