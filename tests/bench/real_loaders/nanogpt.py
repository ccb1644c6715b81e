"""Random windows of one file of tokens, which is mapped anew for each batch, as nanoGPT does."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .common import RANDOM, Job

WINDOW = 1024


def write(folder: Path) -> None:
    with (folder / "train.bin").open("wb") as file:
        for _ in range(64):
            file.write(RANDOM.integers(50_257, size=8 << 20, dtype=np.uint16).tobytes())


def batches(folder: Path, job: Job) -> Iterable[object]:
    for _ in range(job.steps or 0):
        tokens = np.memmap(folder / "train.bin", dtype=np.uint16, mode="r")
        starts = RANDOM.integers(len(tokens) - WINDOW, size=job.batch)
        yield [np.array(tokens[start : start + WINDOW + 1]) for start in starts]
