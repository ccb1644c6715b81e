import json
import os
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

WLRUN = os.environ.get("WLRUN", Path(__file__).parents[3] / "target/debug/wlrun")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Keeps the indexes of scans out of the user's home folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def wlrun(folder, *arguments, status=0):
    ran = subprocess.run([WLRUN, *arguments], cwd=folder, capture_output=True, text=True, check=False, timeout=120)
    assert ran.returncode == status, ran.stderr
    assert "panicked" not in ran.stderr
    return ran.stdout


class Workload:
    """A dataset `data` and a phase `p`, in a folder of their own."""

    def __init__(self, folder, dataset, phase):
        self.folder = folder
        source = f"workload w {{\ndataset data {{ {dataset} }}\nphase p {{ {phase} }}\n}}"
        (folder / "w.wl").write_text(source)

    def run(self, command, *flags, status=0):
        return json.loads(wlrun(self.folder, command, "w.wl", "--format", "json", *flags, status=status))

    def generate(self):
        """The dataset's files, which may be folders."""
        self.run("gen")
        return sorted(path for path in (self.folder / "wl-data/w/data").glob("[!.]*") if path.suffix != ".idx")


class Existing:
    """A folder for other libraries to write in, and wlrun's view of it."""

    def __init__(self, folder):
        self.work, self.folder = folder, folder / "their data"
        self.folder.mkdir()

    def __truediv__(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def inspect(self, *flags, status=0):
        return json.loads(wlrun(self.work, "inspect", self.folder, "--format", "json", *flags, status=status))

    def refusal(self):
        """The message of an `inspect` that finds sound files, but cannot tell what a sample is."""
        ran = subprocess.run([WLRUN, "inspect", self.folder], capture_output=True, text=True, check=False, timeout=120)
        assert ran.returncode == 2, ran.stderr
        return " ".join(ran.stderr.replace("│", "").split())

    def error(self, code, *flags):
        """The error of an `inspect` that must fail with `code`, and with the exit status that the manual gives it."""
        (error,) = self.inspect(*flags, status=3 if code in ("corrupt_file", "short_file") else 2)["errors"]
        assert error["code"] == code, error
        return error

    def run(self, phase, glob="**/*", fields="", command="exec", status=0):
        workload = Workload(self.work, f'existing = "{glob}"; {fields}', phase)
        return workload.run(command, "--data", self.folder, status=status)

    def read(self, stream="data", decode="verify", settings="", **dataset):
        return self.run(f"read = {stream}; decode = {decode}; cache = keep; {settings}", **dataset)["phases"][0]

    def agrees(self, samples, values=None, **dataset):
        """wlrun finds these samples, however the files are split and read. `values` are those of a table."""
        samples = [sample.tobytes() if isinstance(sample, np.ndarray | np.generic) else sample for sample in samples]
        expected = (len(samples), checksum(samples if values is None else values))
        for stream, settings in [
            ("data", ""),
            ("data", "request = 1000 B; depth = 3; io = direct"),
            ("data | samples | shuffle", "io = mmap"),
            ("data | chunks", "workers = 3"),
        ]:
            phase = self.read(stream, settings=settings, **dataset)
            assert (phase["samples"], phase["checksum"]) == expected, (stream, settings)
        full = self.read(decode="full", **dataset)
        planned = self.run("read = data", command="plan", **dataset)["phases"][0]
        assert (planned["samples_per_epoch"], planned["bytes_per_epoch"]) == (full["samples"], full["bytes"])
        return full


def checksum(samples):
    return f"{sum(map(zlib.crc32, samples)):016x}"


@pytest.fixture
def workload(tmp_path):
    return lambda dataset, phase="read = data; decode = full": Workload(tmp_path, dataset, phase)


@pytest.fixture
def existing(tmp_path):
    return Existing(tmp_path)


@pytest.fixture
def array():
    """Compressible, and with sides that no chunk divides."""
    return np.random.default_rng(1).integers(0, 50, (23, 37, 19)).astype(np.float32)


@pytest.fixture
def blobs():
    generator = np.random.default_rng(2)
    return [generator.bytes(size) for size in generator.integers(1, 9000, 40)]


@pytest.fixture
def payload(tmp_path):
    """The payload of file 0, which is the same in every format. A `raw` file holds only this payload."""

    def of(shape, element):
        (tmp_path / "raw").mkdir(exist_ok=True)
        dataset = f"format = raw; samples_per_file = {shape[0]}; shape = {list(shape[1:])}; type = {element}"
        return np.fromfile(*Workload(tmp_path / "raw", dataset, "read = data").generate(), element).reshape(shape)

    return of
