#!/usr/bin/env python3
"""Runs wlrun and DLIO 2.0.0 on each other's data, and side by side on a disk of known speed.

Needs a release build, Open MPI and micromamba; the disk also needs root and cgroup v1. Run nothing else meanwhile.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import ROOT, header, row

DISK_BYTES_PER_SECOND = 100_000_000
PACKAGES = "tensorflow-cpu hydra-core mpi4py h5py pandas pillow psutil pyyaml pydftracer==1.0.2"
# No cloud client looks for credentials, and MPI stays on this host.
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@dataclass(frozen=True)
class Case:
    """Sizes are squares, since DLIO rounds a sample down to one."""

    format: str
    loader: str
    files: int
    samples_per_file: int
    sample_bytes: int
    batch: int

    def config(self, compute: float) -> str:
        return f"""model: {self.format}
framework: {self.loader}
workflow: {{generate_data: false, train: true}}
dataset:
  data_folder: data
  format: {self.format}
  num_files_train: {self.files}
  num_samples_per_file: {self.samples_per_file}
  record_length: {self.sample_bytes}
  record_length_resize: 1024
reader: {{data_loader: {self.loader}, batch_size: {self.batch}, read_threads: 2}}
train: {{epochs: 1, computation_time: {compute}}}
metric: {{au: 0.9}}
"""


# Each has 200 steps of 8.39 MB, which the disk delivers in 84 ms.
CASES = [Case("npz", "pytorch", 400, 1, 2048**2, 2), Case("tfrecord", "tensorflow", 16, 400, 512**2, 32)]
SETTINGS = {"passes": 0.12, "starves": 0.04}


def run(*command: str | Path, **options: Any) -> str:
    return str(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout).strip()


def install_dlio(prefix: Path) -> None:
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python=3.12", "pip", "pytorch-cpu")
    run(prefix / "bin/pip", "install", *PACKAGES.split())
    # DALI cannot be installed from PyPI alone, and is needed only for indexes that nothing here reads.
    run(prefix / "bin/pip", "install", "--no-deps", "dlio-benchmark==2.0.0")
    (prefix / "bin/tfrecord2idx").symlink_to("/bin/true")


@contextmanager
def slow_disk(mount: Path) -> Iterator[Path]:
    """Mounts a disk that is slow for the members of a cgroup, and gives the cgroup."""
    with ExitStack() as undo:
        image = undo.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        image.truncate(2 << 30)
        device = run("losetup", "--find", "--show", image.name)
        undo.callback(run, "losetup", "--detach", device)
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", device)
        run("mount", device, mount)
        undo.callback(run, "umount", mount)
        group = Path(run("findmnt", "-nt", "cgroup", "-O", "blkio", "-o", "TARGET")) / f"wlrun-{os.getpid()}"
        group.mkdir()
        undo.callback(group.rmdir)
        number = run("lsblk", "-ndo", "MAJ:MIN", device)
        (group / "blkio.throttle.read_bps_device").write_text(f"{number} {DISK_BYTES_PER_SECOND}")
        yield group


class Tools:
    """Both tools, in a folder that holds the config and the data."""

    def __init__(self, wlrun: Path, dlio: Path, folder: Path, group: Path | None = None) -> None:
        self.binary, self.folder = wlrun, folder
        self.environment = os.environ | ENVIRONMENT | {"PATH": f"{dlio / 'bin'}:{os.environ['PATH']}"}
        self.prefix: list[str | Path] = ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', group] if group else []
        (folder / "workload").mkdir()

    def configure(self, config: str) -> None:
        (self.folder / "workload/w.yaml").write_text(config)

    def output(self, *command: str | Path) -> str:
        with (self.folder / "log").open("w+") as log:
            try:
                return run(*self.prefix, *command, cwd=self.folder, env=self.environment, stderr=log)
            except subprocess.CalledProcessError as error:
                log.seek(0)
                # wlrun exits with 1 when it starves.
                if command[0] == self.binary and error.returncode == 1:
                    return str(error.stdout)
                raise SystemExit(log.read()) from error

    def wlrun(self, command: str, *flags: str) -> Any:
        return json.loads(
            self.output(self.binary, command, "workload/w.yaml", "--data", ".", "--format", "json", *flags)
        )

    def dlio(self, *overrides: str) -> None:
        self.output("dlio_benchmark", "--config-dir", ".", "workload=w", "++hydra.run.dir=out", *overrides)

    def generate(self, maker: str) -> None:
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        if maker == "wlrun":
            self.wlrun("gen")
        else:
            self.dlio("++workload.workflow.generate_data=True", "++workload.workflow.train=False")

    def evict(self) -> None:
        os.sync()
        for path in (self.folder / "data").glob("train/*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def measure_dlio(self) -> tuple[float, float]:
        """Samples per second, and AU in percent."""
        self.evict()
        self.dlio()
        metric = json.loads((self.folder / "out/summary.json").read_text())["metric"]
        return metric["train_throughput_mean_samples_per_second"], metric["train_au_mean_percentage"]

    def measure_wlrun(self) -> tuple[float, float]:
        train = self.wlrun("exec")["phases"][0]
        return train["samples_per_second"], 100 * train["au"]


def exchange(tools: Tools) -> None:
    header("Format", "Generated by", "Samples", "DLIO read", "wlrun decoded")
    for case in [Case("npz", "pytorch", 8, 3, 100**2, 2), Case("tfrecord", "tensorflow", 4, 50, 100**2, 10)]:
        tools.configure(case.config(0.001))
        for maker in ("DLIO", "wlrun"):
            tools.generate(maker)
            tools.dlio()
            steps = json.loads((tools.folder / "out/0_output.json").read_text())["1"]["compute"]["block1"]
            train = tools.wlrun("exec", "--set", "train.decode=full")["phases"][0]
            counts = case.files * case.samples_per_file, len(steps) * case.batch, train["samples"]
            row(f"`{case.format}`", maker, *counts)
            if len(set(counts)) > 1:
                raise SystemExit("the tools did not read all samples")


def compare(tools: Tools, rounds: int) -> None:
    header("Format", "Setting", "DLIO samples/s", "wlrun samples/s", "Difference", "DLIO AU", "wlrun AU")
    for case in CASES:
        tools.configure(case.config(0))
        tools.generate("DLIO")
        for setting, compute in SETTINGS.items():
            tools.configure(case.config(compute))
            figures = [(*tools.measure_dlio(), *tools.measure_wlrun()) for _ in range(rounds)]
            peer, peer_au, own, own_au = map(statistics.median, zip(*figures, strict=True))
            rates = f"{peer:.2f}", f"{own:.2f}", f"{own / peer - 1:+.1%}"
            row(f"`{case.format}`", f"{setting}: {1000 * compute:.0f} ms", *rates, f"{peer_au:.1f}%", f"{own_au:.1f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["exchange", "disk"], help="run only this table")
    parser.add_argument("--dlio", type=Path, default=ROOT / "target/dlio", help="installed there if missing: 3.3 GB")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    wlrun, dlio = options.wlrun.resolve(), options.dlio.resolve()
    if not (dlio / "bin/tfrecord2idx").exists():
        install_dlio(dlio)
    if options.part != "disk":
        with tempfile.TemporaryDirectory() as folder:
            exchange(Tools(wlrun, dlio, Path(folder)))
    if options.part != "exchange":
        with tempfile.TemporaryDirectory() as folder, slow_disk(Path(folder)) as group:
            compare(Tools(wlrun, dlio, Path(folder), group), options.rounds)


if __name__ == "__main__":
    main()
