#!/usr/bin/env python3
"""Times real data loaders on cached data, with and without `wlrun record` in turn, and prints a table.

The steps compute nothing, so the loader alone sets the pace. Run nothing else meanwhile.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from kit import header, row
from loader_jobs import LOADERS, Comparison, Loader, comparison, environment, job_command
from loader_options import parse_options

JOBS = [Loader("photos", "torchvision `ImageFolder`, decoding and cropping photos", batch=16, workers=2)]
JOBS += [loader for loader in LOADERS if loader.name in ("image_folder", "webdataset", "memmap")]
# Each process loads its library once, and runs this many epochs.
EPOCHS = 5


def seconds_per_step(both: Comparison, is_recorded: bool) -> float:
    command = job_command(both.python, both.loader)
    if is_recorded:
        shutil.rmtree(both.folder / "job", ignore_errors=True)
        command = [both.binary, "record", "--out", "job", "--", *command]
    requests = EPOCHS * (json.dumps({"folder": str(both.folder / "data"), "job": both.job(0)}) + "\n")
    variables = environment(both.folder)
    ran = subprocess.run(
        command, cwd=both.folder, env=variables, input=requests, capture_output=True, text=True, check=True
    )
    return float(statistics.median(json.loads(line)["seconds_per_step"] for line in ran.stdout.splitlines()))


def main() -> None:
    options = parse_options(__doc__, JOBS, rounds=7)
    header("Loader", "Samples/s", "Recorded", "Slower by", "Rounds")
    for loader in options.loaders:
        with (
            tempfile.TemporaryDirectory(prefix="overhead-") as folder,
            comparison(loader, Path(folder), options.python, options.binary, 0) as both,
        ):
            pairs = [(seconds_per_step(both, False), seconds_per_step(both, True)) for _ in range(options.rounds)]
        plain, recorded = (statistics.median(times) for times in zip(*pairs, strict=True))
        slowdowns = [with_recorder / without - 1 for without, with_recorder in pairs]
        row(
            loader.title,
            f"{loader.batch / plain:,.0f}",
            f"{loader.batch / recorded:,.0f}",
            f"{statistics.median(slowdowns):.1%}",
            f"{min(slowdowns):.1%} to {max(slowdowns):.1%}",
        )


if __name__ == "__main__":
    main()
