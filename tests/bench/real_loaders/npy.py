"""A PyTorch dataset that calls `np.load` on one file for each sample."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from .common import Job, data_loader, noise


def write(folder: Path) -> None:
    for index in range(384):
        np.save(folder / f"volume_{index}.npy", noise(32, 128, 128))


class Volumes(Dataset):
    def __init__(self, folder: Path) -> None:
        self.paths = [folder / name for name in sorted(os.listdir(folder))]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> object:
        return np.load(self.paths[index])


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(Volumes(folder), job, shuffle=True)
