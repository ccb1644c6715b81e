"""A PyTorch dataset whose sample is one time step of three variables in a Zarr group."""

from collections.abc import Iterable
from pathlib import Path

import zarr
from torch.utils.data import Dataset

from .common import Job, data_loader, noise

VARIABLES = ["humidity", "temperature", "wind"]
TIME_STEPS = 256


def write(folder: Path) -> None:
    group = zarr.create_group(folder / "weather.zarr")
    for name in VARIABLES:
        group.create_array(name, data=noise(TIME_STEPS, 256, 256), chunks=(1, 256, 256))


class TimeSteps(Dataset):
    def __init__(self, folder: Path) -> None:
        self.arrays = [zarr.open_array(folder / "weather.zarr" / name, mode="r") for name in VARIABLES]

    def __len__(self) -> int:
        return TIME_STEPS

    def __getitem__(self, index: int) -> object:
        return [array[index] for array in self.arrays]


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(TimeSteps(folder), job, shuffle=True)
