#!/usr/bin/env python3
"""Installs wlrun's peers, runs them and wlrun in turn on the same files, and prints medians, spreads and ratios.

With --baseline, it also compares wlrun with an earlier release. Run nothing else meanwhile.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from ceiling import ceiling
from fio import against_fio, engine_overhead, engines
from kit import ROOT, Kit
from parts import editing, formats, hosts, inspecting, planning
from peers import install_programs
from regression import regression
from scale import limits, tenfold
from training import training

PARTS = {
    "ceiling": ceiling,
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
REGRESSION = "regression"
MEASURING_PROGRAMS = {"time": "time", "strace": "strace"}
PEER_PROGRAMS = {"fio": "fio", "mpirun.openmpi": "openmpi-bin", "mpirun.mpich": "mpich"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    all_parts = [*PARTS, REGRESSION]
    parser.add_argument("--part", choices=all_parts, action="append", help="run only this table; may be repeated")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rows whose name has this text")
    parser.add_argument("--data", type=Path, default=ROOT / "target", help="a folder on the storage; needs 15 GB")
    parser.add_argument("--wlrun", type=Path, help="by default, a release build is made")
    parser.add_argument("--baseline", type=Path, help="the binary of an earlier release, for the regression part")
    parser.add_argument("--dlio", type=Path, default=ROOT / "target/dlio", help="installed there if missing: 3.3 GB")
    parser.add_argument("--seconds", type=float, help="of each timed read; 1, or 0.25 in the regression part")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    parts = options.part or (all_parts if options.baseline else list(PARTS))
    if REGRESSION in parts and not options.baseline:
        parser.error("--part regression needs --baseline")
    if options.baseline and not options.baseline.is_file():
        parser.error(f"--baseline: {options.baseline} is not a file")
    install_programs(MEASURING_PROGRAMS if set(parts) == {REGRESSION} else MEASURING_PROGRAMS | PEER_PROGRAMS)
    if not options.wlrun:
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=ROOT, check=True)
    wlrun = (options.wlrun or ROOT / "target/release/wlrun").resolve()
    options.data.mkdir(exist_ok=True)
    for part in parts:
        seconds = options.seconds or (0.25 if part == REGRESSION else 1)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=options.data.resolve()) as folder:
            kit = Kit(Path(folder), wlrun, options.dlio.resolve(), seconds, options.rounds, options.only)
            if part == REGRESSION:
                regression(kit, options.baseline.resolve())
            else:
                PARTS[part](kit)


if __name__ == "__main__":
    main()
