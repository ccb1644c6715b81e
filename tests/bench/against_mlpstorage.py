#!/usr/bin/env python3
"""Runs every script of `wlrun export --to mlpstorage` against the official tool's argument parser, and prints a table.

The tool only parses its arguments, so no benchmark runs and no host or store is contacted.
Run this with a Python that has PyYAML and psutil, which mlpstorage imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kit import ROOT, header, row

PARSERS = {"v2.0": "mlpstorage.cli", "v3.0": "mlpstorage_py.cli_parser"}
# The parser prints its help and exits with 0 for an incomplete command, so only a return counts as success.
MLPSTORAGE = """#!{python}
import sys
from {module} import parse_arguments
if {drops_accelerator} and "checkpointing" in sys.argv:
    at = sys.argv.index("--accelerator-type")
    del sys.argv[at : at + 2]
try:
    parse_arguments()
except SystemExit:
    sys.exit(1)
"""
VARIABLES = {"HOSTS": "localhost", "ORGANISATION": "example", "SYSTEM": "example", "ACCELERATOR": "b200"}
CLUSTER = ["--set", "cluster.hosts=1", "--set", "cluster.memory=64GiB"]


def install_stand_ins(edition: str, checkout: Path, folder: Path) -> None:
    """Puts programs in the folder that check an official command, and do not run it."""
    # v1.0 is a shell script, which parses its arguments and then calls `mpirun` or `python3`.
    programs = {"mpirun": "#!/bin/sh\n", "python3": "#!/bin/sh\n"}
    if edition == "v1.0":
        programs["benchmark.sh"] = f'#!/bin/sh\nexec bash "{checkout}/benchmark.sh" "$@"\n'
    else:
        # Checkpoints have needed `--accelerator-type` since September 2026. Earlier v3.0 parsers refuse it.
        arguments = checkout / "mlpstorage_py/cli/checkpointing_args.py"
        is_early = edition == "v3.0" and "--accelerator-type" not in arguments.read_text()
        programs["mlpstorage"] = MLPSTORAGE.format(
            python=sys.executable, module=PARSERS[edition], drops_accelerator=is_early
        )
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def outcome(binary: Path, source: str, flags: list[str], checkout: Path, folder: Path) -> str:
    command = [str(binary), "export", source, "--to", "mlpstorage", "--grow", *CLUSTER, *flags]
    exported = subprocess.run(command, capture_output=True, text=True, check=False)
    if exported.returncode != 0:
        print(exported.stderr, file=sys.stderr)
        return "not exported"
    variables = VARIABLES | {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "PYTHONPATH": str(checkout),
        "RESULTS": str(folder / "results"),
    }
    script = ["bash", "-eu", "-c", exported.stdout]
    ran = subprocess.run(script, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        print(exported.stdout, ran.stdout, ran.stderr, file=sys.stderr)
        return "REJECTED"
    return "accepted"


def direct_flags(source: str) -> list[str]:
    if "kv_cache" in source:
        return []
    phases = ["save", "load"] if "llama" in source else ["train"]
    return [word for phase in phases for word in ("--set", f"{phase}.io=direct")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for edition in ("v1.0", "v2.0", "v3.0"):
        parser.add_argument(edition, type=Path, help=f"a checkout of mlcommons/storage for {edition}")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = vars(parser.parse_args())
    binary = options["wlrun"].resolve()
    listed = json.loads(subprocess.check_output([binary, "list", "--format", "json"]))["workloads"]
    outcomes = []
    header("Workload", "Files", "S3", "Direct I/O")
    for source in sorted({entry["source"] for entry in listed if entry["source"].startswith("std/mlperf/v")}):
        edition = source.split("/")[2]
        checkout = options[edition].resolve()
        with tempfile.TemporaryDirectory(prefix="mlpstorage-") as name:
            folder = Path(name)
            install_stand_ins(edition, checkout, folder)
            cases = [["--data", name], ["--data", "s3://bucket/prefix"]]
            if direct_flags(source):
                cases.append(["--data", name, *direct_flags(source)])
            cells = [outcome(binary, source, flags, checkout, folder) for flags in cases]
        row(source, *cells)
        outcomes += cells
    sys.exit("REJECTED" in outcomes)


if __name__ == "__main__":
    main()
