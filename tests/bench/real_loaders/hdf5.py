"""A PyTorch dataset on h5py. Each worker opens a file when it first needs the file, and keeps it open."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
from torch.utils.data import Dataset

from .common import Job, data_loader, noise

ROWS_PER_FILE = 96


def write(folder: Path) -> None:
    for index in range(8):
        with h5py.File(folder / f"part_{index}.h5", "w") as file:
            file["image"] = noise(ROWS_PER_FILE, 256, 256, 3)
            file["mask"] = noise(ROWS_PER_FILE, 256, 256)
            file["label"] = noise(ROWS_PER_FILE)


class Rows(Dataset):
    def __init__(self, folder: Path) -> None:
        self.paths = [folder / name for name in sorted(os.listdir(folder))]
        self.arrays: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.paths) * ROWS_PER_FILE

    def __getitem__(self, index: int) -> object:
        file, row = divmod(index, ROWS_PER_FILE)
        if file not in self.arrays:
            self.arrays[file] = list(h5py.File(self.paths[file]).values())
        return [array[row] for array in self.arrays[file]]


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(Rows(folder), job, shuffle=True)
