"""torchvision's `ImageFolder`."""

from collections.abc import Iterable
from pathlib import Path

from torchvision.datasets import ImageFolder

from .common import Job, data_loader, jpeg


def write(folder: Path) -> None:
    for index in range(768):
        path = folder / f"class_{index % 16}" / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(jpeg())


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(ImageFolder(folder), job, shuffle=True)
