"""Hugging Face `datasets`: what `save_to_disk` wrote, mapped by `load_from_disk` and read in random order."""

from collections.abc import Iterable
from pathlib import Path

import datasets
import torch  # noqa: F401 (It is loaded here so that no run waits for it.)

from .common import RANDOM, Job, data_loader

ROWS = 3072


def write(folder: Path) -> None:
    columns = {"image": [RANDOM.bytes(100_000) for _ in range(ROWS)], "label": list(range(ROWS))}
    datasets.Dataset.from_dict(columns).save_to_disk(folder, num_shards=24)


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(datasets.load_from_disk(folder), job, shuffle=True)
