import json
import os
import subprocess
from pathlib import Path

import pytest

WLRUN = os.environ.get("WLRUN", Path(__file__).parents[2] / "target/debug/wlrun")


class Workload:
    """A dataset `data` and a phase `p`, in a folder of their own."""

    def __init__(self, folder, dataset, phase):
        self.folder = folder
        source = f"workload w {{\ndataset data {{ {dataset} }}\nphase p {{ {phase} }}\n}}"
        (folder / "w.wl").write_text(source)

    def run(self, command, *flags, status=0):
        arguments = [WLRUN, command, "w.wl", "--format", "json", *flags]
        ran = subprocess.run(arguments, cwd=self.folder, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stderr
        return json.loads(ran.stdout)

    def generate(self):
        self.run("gen")
        return sorted(path for path in (self.folder / "wl-data").rglob("[!.]*") if path.is_file())


@pytest.fixture
def workload(tmp_path):
    return lambda dataset, phase="read = data; decode = full": Workload(tmp_path, dataset, phase)
