"""A `DataLoader` with spawned, persistent workers loads tensors with `torch.load`, and stacks them, for two epochs."""

from pathlib import Path

import torch
from torch.utils.data import DataLoader

from .common import Job, Step, compute


def write(folder: Path) -> None:
    for index in range(240):
        torch.save({"scan": torch.rand(32, 32, 32), "label": index % 3}, folder / f"patient{index:04}.pt")


class Scans:
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*.pt"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> object:
        return torch.load(self.paths[index])


def steps(folder: Path, job: Job) -> list[list[Step]]:
    """AU is the mean over the epochs, so each epoch has a list of its own."""
    loader = DataLoader(
        Scans(folder),
        batch_size=job.batch,
        shuffle=True,
        num_workers=job.workers,
        prefetch_factor=3,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )
    return [[compute(job) for _ in loader] for _ in range(2)]
