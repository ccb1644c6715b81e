"""MLPerf Storage's training workloads, from DLIO 2.0.0's own configs, against DLIO and fio."""

import json
import re
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fio import CACHED, PSYNC, fio_unique_writes, measure_fio
from kit import Kit, header, ratio, row, spread, warm
from peers import dlio_environment, install_dlio


@dataclass(frozen=True)
class Training:
    name: str
    files: int
    times_dlio: int
    accelerators: int
    # The number of draws that gives a rank about ten seconds of steps.
    draws: int

    def overrides(self) -> list[str]:
        keys = [f"dataset.num_files_train={self.files}", "dataset.data_folder=data", "workflow.checkpoint=False"]
        return [f"++workload.{key}" for key in keys]

    def wlrun(self, kit: Kit, command: str, *sets: str, data: Path = Path()) -> Any:
        config = next(kit.dlio.glob(f"lib/*/site-packages/dlio_benchmark/configs/workload/{self.name}_h100.yaml"))
        return kit.wlrun(command, config, *self.overrides(), *(f"--set={setting}" for setting in sets), data=data)

    def dlio(self, kit: Kit, folder: Path, ranks: int, *keys: str) -> str:
        launch = ["mpirun.openmpi", "-np", str(ranks), "--oversubscribe", "--bind-to", "none", "dlio_benchmark"]
        words = [f"workload={self.name}_h100", "++hydra.run.dir=out", *self.overrides()]
        command = launch + words + [f"++workload.{key}" for key in keys]
        environment = dlio_environment(kit.dlio)
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        if ran.returncode:
            raise SystemExit(ran.stderr)
        return ran.stdout + ran.stderr

    def at_length(self, ranks: int) -> list[str]:
        """A short epoch flatters AU, since the first step does not count and the prefetch covers the rest."""
        stream = f"data | draw({ranks * self.draws}) | shard" + (" | group(batch)" if self.name == "unet3d" else "")
        return [f"ranks={ranks}", f"train.read={stream}", "train.epochs=1", "train.cache=keep"]


WORKLOADS = [
    Training("unet3d", 56, 8, 3, 210),
    Training("resnet50", 32, 8, 50, 16),
    Training("cosmoflow", 1024, 15, 15, 2800),
]


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("data/train/*") if path.is_file() and not path.name.startswith(".")]


def reading(kit: Kit, work: Training) -> list[list[str]]:
    made = work.wlrun(kit, "gen")["datasets"][0]
    sample_bytes = made["bytes"] / work.wlrun(kit, "plan")["datasets"][0]["samples"]

    def wlrun(decode: str) -> float:
        warm(files_in(kit.folder))
        sets = ["train.compute=0s", "train.min_au=none", "train.epochs=3", "train.cache=keep", f"train.decode={decode}"]
        return float(work.wlrun(kit, "exec", *sets)["phases"][0]["bytes_per_second"]) / 1e6

    def dlio() -> float:
        warm(files_in(kit.folder))
        work.dlio(kit, kit.folder, 1, "train.epochs=1", "train.computation_time=0")
        metric = json.loads((kit.folder / "out/summary.json").read_text())["metric"]
        return float(metric["train_throughput_mean_samples_per_second"] * sample_bytes) / 1e6

    def fio() -> float:
        return measure_fio(kit, CACHED, PSYNC, 2).per_second

    figures = kit.in_turn({"none": lambda: wlrun("none"), "fio": fio, "full": lambda: wlrun("full"), "dlio": dlio})
    none, of_fio, full, of_dlio = figures.values()
    by_fio, by_dlio = [spread(of_fio), ratio(none, of_fio), "0.85"], [spread(of_dlio), ratio(none, of_dlio)]
    return [
        [f"{work.name}, cached", spread(none), *by_fio, *by_dlio, str(work.times_dlio)],
        [f"{work.name}, `decode = full`", spread(full), "", "", "", spread(of_dlio), ratio(full, of_dlio), "3"],
    ]


def generating(kit: Kit, work: Training, memory: Path) -> list[str]:
    def wlrun() -> float:
        made = work.wlrun(kit, "gen", data=memory)["datasets"][0]
        shutil.rmtree(memory / "data")
        return float(made["bytes"] / made["seconds"]) / 1e6

    def dlio() -> float:
        """Measures DLIO between two lines of its log, so that its start-up does not count."""
        log = work.dlio(kit, memory, 2, "workflow.generate_data=True", "workflow.train=False")
        stamps = re.findall(r"(\d{4}-[\d-]+T[\d:.]+) (?:Starting data generation|Generation done)", log)
        seconds = (datetime.fromisoformat(stamps[-1]) - datetime.fromisoformat(stamps[0])).total_seconds()
        size = sum(path.stat().st_size for path in files_in(memory))
        shutil.rmtree(memory / "data")
        return size / seconds / 1e6

    contenders = {"wlrun": wlrun, "fio": lambda: fio_unique_writes(kit, memory), "dlio": dlio}
    ours, fio, peer = kit.in_turn(contenders).values()
    by_fio = [spread(fio), ratio(ours, fio), "0.85"]
    return [f"{work.name}, `gen` on tmpfs", spread(ours), *by_fio, spread(peer), ratio(ours, peer), "3"]


def feeding(kit: Kit, work: Training) -> list[str]:
    def train(ranks: int, *sets: str) -> Any:
        warm(files_in(kit.folder))
        return work.wlrun(kit, "exec", *work.at_length(ranks), *sets)

    runs = [train(work.accelerators)["phases"][0] for _ in range(kit.rounds)]
    au, floor = [100 * run["au"] for run in runs], 100 * runs[0]["min_au"]
    peak = train(8, "train.duration=3s")["peak_memory_bytes"] / 1e6
    held = "yes" if statistics.median(au) >= floor else "no"
    return [work.name, str(work.accelerators), spread(au, 1), f"{floor:.0f}", held, f"{peak:.0f}"]


def training(kit: Kit) -> None:
    install_dlio(kit.dlio)
    header("MB/s", "wlrun", "fio", "Ratio", "Target", "DLIO", "Ratio", "Target")
    fed = []
    for work in [work for work in WORKLOADS if kit.only in work.name]:
        for cells in reading(kit, work):
            row(*cells)
        fed.append(feeding(kit, work))
        work.wlrun(kit, "clean")
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            row(*generating(kit, work, Path(memory)))
    header("Cached, with compute", "H100s", "AU, %", "Floor", "Held", "Peak MB at 8 ranks")
    for cells in fed:
        row(*cells)
