#!/usr/bin/env python3
"""Installs wlrun's peers, runs them and wlrun in turn on the same files, and prints medians, spreads and ratios.

Run nothing else meanwhile.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from fio import against_fio, engine_overhead, engines
from kit import ROOT, Kit
from parts import editing, formats, hosts, inspecting, planning
from peers import install_programs
from scale import limits, tenfold
from training import training

PARTS = {
    "fio": against_fio,
    "training": training,
    "limits": limits,
    "null": engine_overhead,
    "tenfold": tenfold,
    "engines": engines,
    "formats": formats,
    "inspect": inspecting,
    "plan": planning,
    "hosts": hosts,
    "lsp": editing,
}
PROGRAMS = {"fio": "fio", "time": "time", "strace": "strace", "mpirun.openmpi": "openmpi-bin", "mpirun.mpich": "mpich"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="run only this table; may be repeated")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rows whose name has this text")
    parser.add_argument("--data", type=Path, default=ROOT / "target", help="a folder on the storage; needs 15 GB")
    parser.add_argument("--wlrun", type=Path, help="by default, a release build is made")
    parser.add_argument("--dlio", type=Path, default=ROOT / "target/dlio", help="installed there if missing: 3.3 GB")
    parser.add_argument("--seconds", type=float, default=1, help="of each timed read")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    install_programs(PROGRAMS)
    if not options.wlrun:
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=ROOT, check=True)
    wlrun = (options.wlrun or ROOT / "target/release/wlrun").resolve()
    options.data.mkdir(exist_ok=True)
    for part in options.part or PARTS:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=options.data.resolve()) as folder:
            PARTS[part](Kit(Path(folder), wlrun, options.dlio.resolve(), options.seconds, options.rounds, options.only))


if __name__ == "__main__":
    main()
