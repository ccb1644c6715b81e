"""Runs a real data loader, and a workload that stands in for it, on the slow file system."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from slow_fs import Counts, slow_fs

HERE = Path(__file__).resolve().parent
# No library may look for updates, send statistics, or ask a cloud for credentials.
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
QUIET = {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1", "PYTHONWARNINGS": "ignore", "TF_CPP_MIN_LOG_LEVEL": "3"}
# The job starves if a step computes for this share of the time that the real loader needs for a batch.
STARVED_AT = 0.6
BLEND = """import "std/loaders/megatron_blend"
workload training extends megatron_blend {
  storage corpora { url = "FOLDER" }
  dataset web { existing = "web.bin"; storage = corpora }
  dataset books { existing = "books.bin"; storage = corpora }
}
"""


@dataclass(frozen=True)
class Loader:
    # The module in `real_loaders`.
    name: str
    title: str
    batch: int
    workers: int
    steps: int | None = None
    # The job is fed if a step computes for this multiple of the loader's time for a batch. A loader that delivers in
    # bursts needs more, and one that does not read ahead needs far more.
    fed_at: float = 1.3
    workers_field: str = "train.workers"
    # The workload, for a job that `wlrun init` cannot tell from its data.
    source: str | None = None

    @property
    def other_workers(self) -> int:
        return {2: 3, 4: 2}[self.workers]


LOADERS = [
    Loader("image_folder", "torchvision `ImageFolder`", batch=16, workers=4),
    Loader("image_pairs", "Pillow, image and mask", batch=8, workers=4),
    Loader("npy", "`np.load`, a file for each sample", batch=8, workers=4),
    Loader("memmap", "`np.load`, mapped rows", batch=16, workers=4, fed_at=2),
    Loader("hdf5", "h5py, three arrays", batch=8, workers=2),
    Loader("zarr", "Zarr, three variables", batch=4, workers=2),
    Loader("webdataset", "WebDataset", batch=32, workers=2, fed_at=2.5),
    Loader("hf_arrow", "Hugging Face, Arrow", batch=32, workers=4, fed_at=2.5),
    Loader("hf_streaming", "Hugging Face, streamed Parquet", batch=32, workers=2, fed_at=6),
    Loader("hf_jsonl", "Hugging Face, streamed JSON Lines", batch=32, workers=2, fed_at=6),
    Loader("nanogpt", "nanoGPT's `np.memmap`", batch=4, workers=0, steps=30, fed_at=12),
    Loader("megatron_blend", "Megatron, two corpora", batch=8, workers=2, steps=60, source=BLEND),
    Loader("mds", "MosaicML Streaming", batch=8, workers=2),
    Loader("tf_data", "tf.data", batch=32, workers=2),
    Loader("scan", "Dask on Parquet", batch=20_000, workers=2, fed_at=12, workers_field="ranks"),
]
# No workload of `std/loaders/` describes these jobs.
OTHER_JOBS = [
    Loader("speech", "A thread pool on WAV files", batch=16, workers=4),
    Loader("replay_buffer", "A private format, without workers", batch=8, workers=0, steps=60),
    Loader("volumes", "`torch.load`, spawned workers, two epochs", batch=4, workers=2),
]


@dataclass(frozen=True)
class Measured:
    au: float
    counts: Counts


def best(runs: list[Measured]) -> Measured:
    """Noise can only lower AU."""
    return max(runs, key=lambda run: run.au)


@dataclass
class Comparison:
    """One loader's dataset in `folder / "data"`, and the process that runs the real job on it."""

    loader: Loader
    folder: Path
    python: Path
    binary: Path
    delay_seconds: float
    requests: IO[str]
    answers: IO[str]

    def ask(self, **request: object) -> Any:
        print(json.dumps(request, default=str), file=self.requests, flush=True)
        answer = self.answers.readline()
        if not answer:
            raise RuntimeError(f"the real job {self.loader.name} failed")
        return json.loads(answer)

    def job(self, compute_seconds: float) -> dict[str, float | None]:
        job = {"batch": self.loader.batch, "workers": self.loader.workers, "steps": self.loader.steps}
        return {**job, "compute_seconds": compute_seconds}

    def real_job(self, folder: Path, compute_seconds: float) -> Any:
        return self.ask(folder=folder, job=self.job(compute_seconds))

    def wlrun(self, *words: str | Path, stdin: str = "") -> str:
        command = [self.binary, *words]
        variables = environment(self.folder)
        ran = subprocess.run(command, cwd=self.folder, env=variables, input=stdin, capture_output=True, text=True)
        # A missed or inconclusive AU floor exits with 1, and is a figure like any other.
        if ran.returncode not in (0, 1):
            raise RuntimeError(ran.stderr)
        return ran.stdout

    def write_stand_in(self) -> None:
        """Writes the workload with `wlrun init`, which also scans the data."""
        with slow_fs(self.folder / "data", self.folder / "mount", self.delay_seconds) as mount:
            if self.loader.source is None:
                self.wlrun("init", mount.path)
            else:
                (self.folder / "workload.wl").write_text(self.loader.source.replace("FOLDER", str(mount.path)))
                self.wlrun("plan", "workload.wl")

    def record(self, compute_seconds: float) -> None:
        """Records the real job on the local data, and lets `wlrun plan` scan the data on the slow file system."""
        request = json.dumps({"folder": str(self.folder / "data"), "job": self.job(compute_seconds)})
        self.wlrun("record", "--out", "job", "--", *job_command(self.python, self.loader), stdin=request)
        with slow_fs(self.folder / "data", self.folder / "mount", self.delay_seconds) as mount:
            self.wlrun("plan", "job/workload.wl", "--data", mount.path)

    def seconds_per_step(self) -> float:
        """How often the real loader delivers a batch from the slow file system, if nothing holds the loader back."""
        with slow_fs(self.folder / "data", self.folder / "mount", self.delay_seconds) as mount:
            return float(self.real_job(mount.path, 0)["seconds_per_step"])

    def cpu_seconds_per_sample(self) -> float:
        """The real loader's own work, which is all of its time when the data is in memory and it has one worker."""
        job = {"batch": self.loader.batch, "workers": min(self.loader.workers, 1), "steps": self.loader.steps}
        times = [self.ask(folder=self.folder / "data", job=job | {"compute_seconds": 0}) for _ in range(2)]
        return float(times[-1]["seconds_per_step"]) / self.loader.batch

    def real(self, compute_seconds: float) -> Measured:
        with slow_fs(self.folder / "data", self.folder / "mount", self.delay_seconds) as mount:
            return Measured(self.real_job(mount.path, compute_seconds)["au"], mount.counts())

    def stand_in(self, compute_seconds: float, preprocess_seconds: float) -> Measured:
        """The counts cover the whole command, and so include what wlrun does before the timed part."""
        fields: dict[str, object] = {
            "train.batch": self.loader.batch,
            self.loader.workers_field: self.loader.workers,
            "train.compute": f"{compute_seconds * 1e6:.0f} us",
            "train.preprocess": f"{preprocess_seconds * 1e9:.0f} ns",
        }
        if self.loader.steps is not None:
            fields["train.steps"] = self.loader.steps
        return self.execute(fields, "workload.wl")

    def inferred(self, fields: dict[str, object]) -> Measured:
        """Runs the workload that `record` wrote."""
        return self.execute(fields, "job/workload.wl", "--data", self.folder / "mount")

    def execute(self, fields: dict[str, object], *words: str | Path) -> Measured:
        flags = [f"--set={name}={value}" for name, value in fields.items()]
        with slow_fs(self.folder / "data", self.folder / "mount", self.delay_seconds) as mount:
            result = json.loads(self.wlrun("exec", *words, "--format", "json", *flags))
            (train,) = (phase for phase in result["phases"] if phase["name"] == "train")
            return Measured(train["au"], mount.counts())


def environment(folder: Path) -> dict[str, str]:
    places = {"PYTHONPATH": HERE, "HF_HOME": folder / "huggingface", "XDG_CACHE_HOME": folder / "cache"}
    return {**os.environ, **OFFLINE, **QUIET, **{name: str(path) for name, path in places.items()}}


def job_command(python: Path, loader: Loader) -> list[str | Path]:
    return [python, "-B", "-m", "real_loaders", loader.name]


@contextmanager
def comparison(loader: Loader, folder: Path, python: Path, binary: Path, delay_seconds: float) -> Iterator[Comparison]:
    """Writes the dataset with the real library, which `python` has. `folder` is empty."""
    command = job_command(python, loader)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=environment(folder), stdin=pipe, stdout=pipe, text=True) as jobs:
        assert jobs.stdin and jobs.stdout
        both = Comparison(loader, folder, python, binary, delay_seconds, jobs.stdin, jobs.stdout)
        (folder / "data").mkdir()
        both.ask(folder=folder / "data")
        yield both
