"""A Dask scan of Parquet files. Each of its threads reads a whole file, and then computes on it."""

import threading
from collections import defaultdict
from pathlib import Path

import dask.dataframe
import pyarrow
from pyarrow import parquet

from .common import RANDOM, Job, Step, compute

ROWS_PER_FILE = 20_000


def write(folder: Path) -> None:
    for index in range(32):
        columns = {name: RANDOM.random(ROWS_PER_FILE) for name in "abcdefgh"}
        parquet.write_table(pyarrow.table(columns), folder / f"part-{index:02}.parquet")


def steps(folder: Path, job: Job) -> list[list[Step]]:
    """Each thread counts as an accelerator, and each of its tasks as a step."""
    by_thread: dict[int, list[Step]] = defaultdict(list)

    def task(partition: object) -> int:
        by_thread[threading.get_ident()].append(compute(job))
        return 0

    table = dask.dataframe.read_parquet(folder)
    table.map_partitions(task, meta=(None, int)).compute(scheduler="threads", num_workers=job.workers)
    return list(by_thread.values())
