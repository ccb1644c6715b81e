#!/usr/bin/env python3
"""Runs each real data loader and wlrun's stand-in for it in turn on a slow file system, and prints a table.

It needs FUSE and micromamba, and 6 GB for the libraries. Run nothing else meanwhile. The exit status is 1 if a stand-in
differs from its loader by more than the tolerances.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from kit import ROOT, header, row
from loader_jobs import LOADERS, Comparison, Measured, comparison
from peers import install_programs

MAX_AU_DIFFERENCE = 0.05
MAX_COUNT_DIFFERENCE = 0.15
# The job starves if a step computes for this share of the time that the real loader needs for a batch.
STARVED_AT = 0.6


def best(runs: list[Measured]) -> Measured:
    """Noise can only lower AU."""
    return max(runs, key=lambda run: run.au)


def compare(both: Comparison, rounds: int) -> bool:
    """Prints a row for each case, and returns whether all are within the tolerances."""
    preprocess = both.cpu_seconds_per_sample()
    batch_seconds = both.seconds_per_step()
    agrees = True
    for case, multiple in [("starved", STARVED_AT), ("fed", both.loader.fed_at)]:
        compute = multiple * batch_seconds
        turns = [(both.real(compute), both.stand_in(compute, preprocess)) for _ in range(rounds)]
        real = best([turn[0] for turn in turns])
        ours = best([turn[1] for turn in turns])
        ratios = [ours.counts.opens / real.counts.opens, ours.counts.bytes / real.counts.bytes]
        agrees &= abs(ours.au - real.au) <= MAX_AU_DIFFERENCE
        agrees &= all(abs(ratio - 1) <= MAX_COUNT_DIFFERENCE for ratio in ratios)
        row(
            both.loader.title,
            case,
            f"{real.au:.1%} / {ours.au:.1%}",
            f"{real.counts.opens:,} / {ours.counts.opens:,}",
            f"{real.counts.reads:,} / {ours.counts.reads:,}",
            f"{real.counts.bytes / 1e6:.0f} / {ours.counts.bytes / 1e6:.0f}",
        )
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[loader.name for loader in LOADERS], help="may be repeated")
    parser.add_argument("--wlrun", type=Path, help="by default, a release build is made")
    parser.add_argument("--python", type=Path, help="a Python with the libraries; by default, they are installed")
    parser.add_argument("--delay", type=float, default=0.003, help="the seconds that each request takes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    install_programs({"pkg-config": "pkg-config", "fusermount3": "fuse3"})
    if subprocess.run(["pkg-config", "--exists", "fuse3"], check=False).returncode != 0:
        sys.exit("please install the headers of libfuse 3, which Debian has in libfuse3-dev")
    if not options.wlrun:
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=ROOT, check=True)
    if not options.python:
        subprocess.run([ROOT / "tests/bench/real_loaders/install", ROOT / "target/loaders", "all"], check=True)
    binary = (options.wlrun or ROOT / "target/release/wlrun").resolve()
    python = (options.python or ROOT / "target/loaders/bin/python").absolute()

    header("Loader", "Case", "AU, real / wlrun", "Opens", "Reads", "MB")
    outside = []
    for loader in LOADERS:
        if options.only and loader.name not in options.only:
            continue
        with (
            tempfile.TemporaryDirectory(prefix="loaders-") as folder,
            comparison(loader, Path(folder), python, binary, options.delay) as both,
        ):
            if not compare(both, options.rounds):
                outside.append(loader.name)
    if outside:
        sys.exit(f"outside the tolerances: {', '.join(outside)}")


if __name__ == "__main__":
    main()
