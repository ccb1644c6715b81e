#!/usr/bin/env python3
"""Runs option 1 of MLPerf Storage's KV cache benchmark, made small, and then wlrun's, and prints a table.

A token has 16 bytes here, so that neither tool falls behind its users.
Run this with a Python that has NumPy and PyYAML.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from kit import ROOT, header, row

USERS = 50
SECONDS = 15
TOKEN_BYTES = 16
MODEL = "model_configs: {small: {name: small, num_layers: 1, hidden_dim: 4, num_heads: 1, kv_heads: 1, dtype: float16}}"

# The requests a second, the mean tokens of an object, and the bytes read for each byte written.
Figures = tuple[float, float, float]


def official(checkout: Path, folder: Path, seed: int) -> Figures:
    (folder / "config.yaml").write_text(MODEL)
    flags = f"--config config.yaml --model small --num-users {USERS} --duration {SECONDS} --seed {seed} --gpu-mem-gb 0"
    flags += " --cpu-mem-gb 0 --max-concurrent-allocs 16 --generation-mode none --cache-dir cache --output result.json"
    command = [sys.executable, str(checkout / "kv_cache_benchmark/kv-cache.py"), *flags.split()]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    summary = json.loads((folder / "result.json").read_text())["summary"]
    cache = summary["cache_stats"]
    written = cache["tier_storage_kv_bytes_written_gb"] * 2**30
    read = cache["tier_storage_kv_bytes_read_gb"] * 2**30
    return summary["total_requests"] / SECONDS, written / cache["prefill_writes"] / TOKEN_BYTES, read / written


def modelled(binary: Path, folder: Path, seed: int) -> Figures:
    sets = [f"scale={TOKEN_BYTES}/131072", f"seconds={SECONDS}s", f"option_1.workers={USERS}", f"seed={seed}"]
    command = [str(binary), "exec", "std/mlperf/v3.0/kv_cache", "--phase", "option_1", "--format", "json"]
    command += [word for value in sets for word in ("--set", value)]
    # The run breaks the rules on purpose, so it exits with 1.
    ran = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    phases = {phase["name"]: phase for phase in json.loads(ran.stdout)["phases"]}
    written = phases["prefill_1"]["bytes"]
    read = phases["recall_1"]["bytes"] + phases["decode_1"]["bytes"]
    return phases["option_1"]["turns"] / SECONDS, written / phases["prefill_1"]["samples"] / TOKEN_BYTES, read / written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of mlcommons/storage for v3.0")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    header("Tool", "Requests a second", "Tokens in an object", "Bytes read for each byte written")
    for name, run, path in [("official", official, options.checkout), ("wlrun", modelled, options.wlrun)]:
        figures = []
        for seed in range(42, 42 + options.seeds):
            with tempfile.TemporaryDirectory(prefix="kv-cache-") as folder:
                figures.append(run(path.resolve(), Path(folder), seed))
        columns = zip(zip(*figures, strict=True), (0, 0, 1), strict=True)
        row(name, *(f"{statistics.mean(c):,.{d}f} ({min(c):,.{d}f} to {max(c):,.{d}f})" for c, d in columns))


if __name__ == "__main__":
    main()
