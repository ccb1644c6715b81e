"""MosaicML Streaming on shards that are already in its `local` folder."""

from collections.abc import Iterable
from pathlib import Path

from streaming import MDSWriter, StreamingDataset

from .common import RANDOM, Job, data_loader


def write(folder: Path) -> None:
    with MDSWriter(out=str(folder), columns={"image": "bytes", "label": "int"}, size_limit="16mb") as writer:
        for index in range(768):
            writer.write({"image": RANDOM.bytes(100_000), "label": index})


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(StreamingDataset(local=str(folder), batch_size=job.batch, shuffle=True), job)
