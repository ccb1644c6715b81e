"""A PyTorch dataset that takes rows from arrays which `np.load` has mapped."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from .common import Job, data_loader, noise

ROWS_PER_FILE = 256


def write(folder: Path) -> None:
    for index in range(8):
        np.save(folder / f"part_{index}.npy", noise(ROWS_PER_FILE, 224, 224, 3))


class Rows(Dataset):
    def __init__(self, folder: Path) -> None:
        self.arrays = [np.load(folder / name, mmap_mode="r") for name in sorted(os.listdir(folder))]

    def __len__(self) -> int:
        return len(self.arrays) * ROWS_PER_FILE

    def __getitem__(self, index: int) -> object:
        file, row = divmod(index, ROWS_PER_FILE)
        return np.array(self.arrays[file][row])


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(Rows(folder), job, shuffle=True)
