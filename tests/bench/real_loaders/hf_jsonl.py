"""Hugging Face `datasets` with `streaming=True`, on JSON Lines."""

import json
from collections.abc import Iterable
from pathlib import Path

import datasets
import torch  # noqa: F401 (It is loaded here so that no run waits for it.)

from .common import RANDOM, Job, data_loader


def write(folder: Path) -> None:
    for index in range(16):
        lines = (json.dumps({"text": RANDOM.bytes(30_000).hex()}) + "\n" for _ in range(256))
        (folder / f"train-{index:02}.jsonl").write_text("".join(lines))


def batches(folder: Path, job: Job) -> Iterable[object]:
    rows = datasets.load_dataset("json", data_files=f"{folder}/*.jsonl", split="train", streaming=True)
    return data_loader(rows.shuffle(seed=1, buffer_size=1000, max_buffer_input_shards=1), job)
