"""Hugging Face `datasets` with `streaming=True`, on Parquet files."""

from collections.abc import Iterable
from pathlib import Path

import datasets
import pyarrow
import torch  # noqa: F401 (It is loaded here so that no run waits for it.)
from pyarrow import parquet

from .common import RANDOM, Job, data_loader

ROWS_PER_FILE = 256


def write(folder: Path) -> None:
    for index in range(16):
        columns = {"image": [RANDOM.bytes(60_000) for _ in range(ROWS_PER_FILE)], "label": range(ROWS_PER_FILE)}
        parquet.write_table(pyarrow.table(columns), folder / f"train-{index:02}.parquet", row_group_size=32)


def batches(folder: Path, job: Job) -> Iterable[object]:
    rows = datasets.load_dataset("parquet", data_files=f"{folder}/*.parquet", split="train", streaming=True)
    return data_loader(rows.shuffle(seed=1, buffer_size=1000, max_buffer_input_shards=1), job)
