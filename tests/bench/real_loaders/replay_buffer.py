"""The training loop itself reads records of a private format at random, and computes on the CPU."""

import os
import struct
import time
from pathlib import Path

from .common import RANDOM, Job, Step

HEADER = struct.Struct("<8sII")
RECORD_BYTES = 84 * 84 * 4 + 12
RECORDS_PER_FILE = 2000
FILES = 6


def write(folder: Path) -> None:
    for index in range(FILES):
        header = HEADER.pack(b"EPISODES", RECORDS_PER_FILE, RECORD_BYTES)
        (folder / f"actor_{index}.replay").write_bytes(header + RANDOM.bytes(RECORDS_PER_FILE * RECORD_BYTES))


def steps(folder: Path, job: Job) -> list[list[Step]]:
    files = [os.open(path, os.O_RDONLY) for path in sorted(folder.iterdir())]
    counts = [HEADER.unpack(os.read(file, HEADER.size))[1] for file in files]
    taken = []
    for _ in range(job.steps or 0):
        for index in RANDOM.integers(len(files), size=job.batch):
            os.pread(files[index], RECORD_BYTES, HEADER.size + int(RANDOM.integers(counts[index])) * RECORD_BYTES)
        start = time.perf_counter()
        while time.perf_counter() < start + job.compute_seconds:
            pass
        taken.append((start, time.perf_counter()))
    return [taken]
