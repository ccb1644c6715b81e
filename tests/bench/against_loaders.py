#!/usr/bin/env python3
"""Runs each real data loader and wlrun's stand-in for it in turn on a slow file system, and prints a table.

It needs FUSE and micromamba, and 6 GB for the libraries. Run nothing else meanwhile. The exit status is 1 if a stand-in
differs from its loader by more than the tolerances.
"""

import sys
import tempfile
from pathlib import Path

from kit import header, row
from loader_jobs import LOADERS, STARVED_AT, Comparison, best, comparison
from loader_options import parse_options

MAX_AU_DIFFERENCE = 0.05
MAX_COUNT_DIFFERENCE = 0.15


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
    options = parse_options(__doc__, LOADERS)
    header("Loader", "Case", "AU, real / wlrun", "Opens", "Reads", "MB")
    outside = []
    for loader in options.loaders:
        with (
            tempfile.TemporaryDirectory(prefix="loaders-") as folder,
            comparison(loader, Path(folder), options.python, options.binary, options.delay_seconds) as both,
        ):
            both.write_stand_in()
            if not compare(both, options.rounds):
                outside.append(loader.name)
    if outside:
        sys.exit(f"outside the tolerances: {', '.join(outside)}")


if __name__ == "__main__":
    main()
