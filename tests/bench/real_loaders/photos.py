"""torchvision's `ImageFolder` as it is used on ImageNet: it decodes, crops and stacks pictures of the usual size."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from .common import Job, noise


def write(folder: Path) -> None:
    for index in range(768):
        path = folder / f"class_{index % 16}" / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(noise(150, 200, 3)).resize((500, 375)).save(path, quality=85)


def batches(folder: Path, job: Job) -> Iterable[object]:
    transform = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
    loader: Iterable[object] = DataLoader(
        ImageFolder(folder, transform), job.batch, shuffle=True, num_workers=job.workers
    )
    return loader
