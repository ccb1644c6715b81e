#!/usr/bin/env python3
"""Records each real job on fast storage, runs the job and its inferred workload on slow storage, and prints a table.

It needs what `against_loaders.py` needs. Run nothing else meanwhile. The exit status is 1 if a workload differs from
its job by more than the tolerances.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

from kit import header, row
from loader_jobs import LOADERS, OTHER_JOBS, STARVED_AT, Comparison, best, comparison
from loader_options import parse_options

MAX_AU_DIFFERENCE = 0.05
MAX_COUNT_DIFFERENCE = 0.05


def compare(both: Comparison, rounds: int) -> bool:
    """Prints the job's row, and returns whether it is within the tolerances."""
    recorded = both.loader
    compute = STARVED_AT * both.seconds_per_step()
    both.record(compute)
    # The second case changes the workers of a workload that was recorded with the first case's.
    cases: list[tuple[int, dict[str, object]]] = [(recorded.workers, {})]
    if recorded.workers > 0:
        cases.append((recorded.other_workers, {recorded.workers_field: recorded.other_workers}))
    agrees = True
    cells = []
    counts = []
    for workers, fields in cases:
        both.loader = dataclasses.replace(recorded, workers=workers)
        turns = [(both.real(compute), both.inferred(fields)) for _ in range(rounds)]
        real = best([turn[0] for turn in turns])
        ours = best([turn[1] for turn in turns])
        ratios = [ours.counts.opens / real.counts.opens, ours.counts.bytes / real.counts.bytes]
        agrees &= abs(ours.au - real.au) <= MAX_AU_DIFFERENCE
        agrees &= all(abs(ratio - 1) <= MAX_COUNT_DIFFERENCE for ratio in ratios)
        cells.append(f"{workers}: {real.au:.1%} / {ours.au:.1%}")
        counts.append((real.counts, ours.counts))
    row(
        recorded.title,
        cells[0],
        "".join(cells[1:]),
        "; ".join(dict.fromkeys(f"{real.opens:,} / {ours.opens:,}" for real, ours in counts)),
        "; ".join(dict.fromkeys(f"{real.bytes / 1e6:.0f} / {ours.bytes / 1e6:.0f}" for real, ours in counts)),
    )
    return agrees


def main() -> None:
    options = parse_options(__doc__, LOADERS + OTHER_JOBS)
    header("Job", "Workers: AU, job / workload", "With other workers", "Opens", "MB")
    outside = []
    for loader in options.loaders:
        with (
            tempfile.TemporaryDirectory(prefix="recordings-") as folder,
            comparison(loader, Path(folder), options.python, options.binary, options.delay_seconds) as both,
        ):
            if not compare(both, options.rounds):
                outside.append(loader.name)
    if outside:
        sys.exit(f"outside the tolerances: {', '.join(outside)}")


if __name__ == "__main__":
    main()
