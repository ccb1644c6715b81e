"""A thread pool reads WAV clips with the standard library, and a thread of its own queues the batches."""

import queue
import random
import threading
import wave
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .common import RANDOM, Job


def write(folder: Path) -> None:
    for speaker in range(20):
        (folder / f"speaker{speaker}").mkdir()
        for clip in range(32):
            with wave.open(str(folder / f"speaker{speaker}" / f"take-{clip}.wav"), "wb") as sound:
                sound.setparams((1, 2, 16_000, 0, "NONE", ""))
                sound.writeframes(RANDOM.bytes(2 * int(RANDOM.integers(16_000, 48_000))))


def load(path: Path) -> bytes:
    with wave.open(str(path)) as sound:
        frames: bytes = sound.readframes(sound.getnframes())
    return frames


def batches(folder: Path, job: Job) -> Iterable[object]:
    paths = sorted(folder.glob("*/*.wav"))
    random.shuffle(paths)
    ready: queue.Queue[list[bytes] | None] = queue.Queue(maxsize=3)

    def produce() -> None:
        with ThreadPoolExecutor(job.workers) as pool:
            for start in range(0, len(paths), job.batch):
                ready.put(list(pool.map(load, paths[start : start + job.batch])))
        ready.put(None)

    threading.Thread(target=produce).start()
    return iter(ready.get, None)
