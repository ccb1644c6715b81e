#!/usr/bin/env python3
"""Holds a preprocessing service against arithmetic, on machines whose links have a known speed.

Needs root, Open MPI, iproute2 and a release build. Run nothing else meanwhile.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kit import ROOT, header, row
from machines import Machines, isolate

MAX_WORKERS = 7
FLOOR = 0.9
FAST_LINK = 1e9
# Two ranks take 12 samples each in 50 ms.
DEMAND = 480
WORKLOAD = f"""workload w {{
  ranks = 2
  cluster.hosts = 1
  dataset data {{ format = raw; files = 2400; samples_per_file = 4; sample_size = 4 kB }}
  service prep {{ workers = 2; threads = 2 }}
  phase train {{
    read = data | shuffle; served_by = prep; batch = 12; compute = 50 ms; min_au = {FLOOR:.0%}; preprocess_sleeps = true
  }}
}}"""


@dataclass(frozen=True)
class Case:
    limit: str
    cause: str
    # The seconds that a thread sleeps for each sample.
    preprocess: float = 0.001
    sent_size: float = 100e3
    worker_link: float = FAST_LINK
    trainer_link: float = FAST_LINK

    def fed(self, workers: int) -> float:
        """The share of their demand that the ranks get."""
        each_worker = min(2 / self.preprocess, self.worker_link / self.sent_size)
        return min(1, workers * each_worker / DEMAND, self.trainer_link / self.sent_size / DEMAND)

    def workers_needed(self) -> int | None:
        return next((workers for workers in range(1, MAX_WORKERS + 1) if self.fed(workers) >= FLOOR), None)

    def stage(self, machines: Machines) -> tuple[str, str]:
        """Limits the links, and returns the arguments of a real run and of a simulation."""
        machines.limit(machines.names[0], FAST_LINK, self.trainer_link)
        for worker in machines.names[1:]:
            machines.limit(worker, self.worker_link, FAST_LINK)
        both = f"--set train.preprocess={self.preprocess}s --set prep.sent_size={self.sent_size:.0f}B"
        links = f"--set prep.network={self.worker_link:.0f}B/s --set cluster.network={self.trainer_link:.0f}B/s"
        return f"{both} --hosts {','.join(machines.names)}", f"{both} {links} --set data.storage.latency=0.2ms"


CASES = [
    Case("16 ms for each sample", "worker_cpu", preprocess=0.016),
    Case("10 MB/s out of each worker", "worker_link", worker_link=10e6),
    Case("the same, with samples of 60 kB", "worker_link", worker_link=10e6, sent_size=60e3),
    Case("15 MB/s into the trainer", "trainer_link", trainer_link=15e6),
]


def au(result: Any) -> str:
    return f"{result['phases'][0]['au']:.1%}"


def limits(machines: Machines) -> None:
    header("Limit", "Workers needed", "`min`", "Simulated", "AU of 2 workers", "Measured", "Simulated", "Diagnosis")
    for case in CASES:
        real, model = case.stage(machines)
        searches = [machines.wlrun(f"min w.wl prep.workers {flags}") for flags in (real, f"{model} --simulate")]
        counts = [case.workers_needed(), *(search["value"] for search in searches)]
        measured = machines.wlrun(f"exec w.wl --set train.steps=100 {real}")
        simulated = machines.wlrun(f"simulate w.wl --set train.steps=100 {model}")
        causes = sorted({result["diagnosis"]["cause"] for result in (measured, simulated)})
        row(
            case.limit,
            *(count or "none" for count in counts),
            f"{case.fed(2):.1%}",
            au(measured),
            au(simulated),
            ", ".join(f"`{cause}`" for cause in causes) + ("" if causes == [case.cause] else " (wrong)"),
        )


def autoscaler(machines: Machines) -> None:
    header("Limit", "Run", "Workers for full use", "Counts", "Settled after", "Stall until then")
    scaling = f"w.wl --set prep.workers={MAX_WORKERS} --set prep.min_workers=1"
    for case in CASES[:2]:
        real, model = case.stage(machines)
        for name, command in [("real", f"exec {scaling} {real}"), ("simulated", f"simulate {scaling} {model}")]:
            scaled = machines.wlrun(command)["phases"][0]["service"]["autoscaler"]
            counts = ", ".join(str(change["workers"]) for change in scaled["changes"])
            times = [scaled["settle_seconds"], scaled["stall_seconds"]]
            texts = ["never" if seconds is None else f"{seconds:.1f} s" for seconds in times]
            row(case.limit, name, f"{1 / case.fed(1):.1f}", counts, *texts)


def main() -> None:
    parts = {"limits": limits, "autoscaler": autoscaler}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="run only this table; may be repeated")
    parser.add_argument("--wlrun", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        machines = Machines(1 + MAX_WORKERS, Path(folder), options.wlrun.resolve())
        (machines.folder / "w.wl").write_text(WORKLOAD)
        machines.wlrun("gen w.wl")
        for part in options.part or parts:
            parts[part](machines)


if __name__ == "__main__":
    main()
