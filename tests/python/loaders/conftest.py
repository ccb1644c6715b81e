import json
import os
import subprocess
from pathlib import Path

import pytest

import slow_fs

WLRUN = Path(os.environ.get("WLRUN", Path(__file__).parents[3] / "target/debug/wlrun"))


@pytest.fixture
def mounted(tmp_path):
    """`with mounted(folder) as mount:` shows the folder as a slow file system, with nothing cached."""
    if not slow_fs.can_mount():
        pytest.skip("/dev/fuse cannot be opened, so the slow file system cannot be mounted")
    return lambda folder, delay=0.0: slow_fs.slow_fs(folder, tmp_path / "mount", delay)


@pytest.fixture
def wlrun(tmp_path):
    """Runs wlrun in the test's folder, with a cache folder that starts empty, and returns its JSON."""

    def run(*arguments, statuses=(0,)):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        command = [WLRUN, *arguments, "--format", "json"]
        ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert ran.returncode in statuses, ran.stderr
        return json.loads(ran.stdout)

    return run
