"""WebDataset's tar shards, with a shuffle buffer."""

from collections.abc import Iterable
from pathlib import Path

import torch  # noqa: F401 (WebDataset needs PyTorch to be loaded.)
import webdataset

from .common import Job, data_loader, jpeg

SHARDS = 16


def write(folder: Path) -> None:
    for shard in range(SHARDS):
        with webdataset.TarWriter(str(folder / f"shard-{shard:02}.tar")) as writer:
            for index in range(256):
                writer.write({"__key__": f"{shard}_{index}", "jpg": jpeg(), "cls": index % 10})


def batches(folder: Path, job: Job) -> Iterable[object]:
    shards = webdataset.WebDataset(f"{folder}/shard-{{00..{SHARDS - 1}}}.tar", shardshuffle=SHARDS)
    return data_loader(shards.shuffle(1000), job)
