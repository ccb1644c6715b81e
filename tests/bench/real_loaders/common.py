"""What the real jobs share."""

import io
import time
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean
from typing import Any

import numpy as np

RANDOM = np.random.default_rng(1)


@dataclass(frozen=True)
class Job:
    batch: int
    workers: int
    compute_seconds: float
    # `None` runs one whole epoch.
    steps: int | None = None


# The start and the end of a step's compute time.
Step = tuple[float, float]


def compute(job: Job) -> Step:
    start = time.perf_counter()
    time.sleep(job.compute_seconds)
    return start, time.perf_counter()


def figures(accelerators: list[list[Step]]) -> dict[str, float]:
    """Both figures count from the end of an accelerator's first step, as MLPerf Storage's AU does."""
    au = []
    seconds_per_step = []
    for first, *steps in accelerators:
        elapsed = steps[-1][1] - first[1]
        au.append(sum(end - start for start, end in steps) / elapsed)
        seconds_per_step.append(elapsed / len(steps))
    return {"au": mean(au), "seconds_per_step": mean(seconds_per_step)}


def noise(*shape: int) -> Any:
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def jpeg() -> bytes:
    """A picture of 64 by 64 pixels. A comment pads it to the size of a photo, so that decoding it takes little CPU."""
    from PIL import Image

    picture = io.BytesIO()
    Image.fromarray(noise(64, 64, 3)).save(picture, "jpeg", comment=RANDOM.bytes(60_000))
    return picture.getvalue()


def data_loader(dataset: object, job: Job, **options: Any) -> Iterable[object]:
    """A worker hands over only the length of a batch, since stacking tensors asks nothing of the storage."""
    from torch.utils.data import DataLoader

    loader: Iterable[object] = DataLoader(
        dataset, batch_size=job.batch, num_workers=job.workers, drop_last=True, collate_fn=len, **options
    )
    return loader
