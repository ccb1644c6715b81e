"""A PyTorch dataset for segmentation, in which each picture in `images/` has a mask in `masks/`."""

import os
from collections.abc import Iterable
from pathlib import Path

from PIL import Image
from torch.utils.data import Dataset

from .common import Job, data_loader, jpeg, noise


def write(folder: Path) -> None:
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    for index in range(384):
        (folder / f"images/{index}.jpg").write_bytes(jpeg())
        Image.fromarray(noise(64, 64)).save(folder / f"masks/{index}.png")


class Pairs(Dataset):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stems = sorted(Path(name).stem for name in os.listdir(folder / "images"))

    def __len__(self) -> int:
        return len(self.stems)

    def __getitem__(self, index: int) -> object:
        image = Image.open(self.folder / f"images/{self.stems[index]}.jpg").convert("RGB")
        mask = Image.open(self.folder / f"masks/{self.stems[index]}.png").convert("L")
        return image, mask


def batches(folder: Path, job: Job) -> Iterable[object]:
    return data_loader(Pairs(folder), job, shuffle=True)
