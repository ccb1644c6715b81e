"""A run on slow storage pays for the lookups and reads that a real job would pay for, and makes no others."""

import json
import os
import subprocess
from pathlib import Path

import pytest

WLRUN = Path(os.environ.get("WLRUN", Path(__file__).parents[3] / "target/debug/wlrun"))
FILES = 96
FILE_BYTES = 8192
DELAY = 0.01
# With 4 workers, a batch of 4 takes an open and a read (20 ms) if the names are cached, and otherwise 30 ms or more.
TRAINING = "read = data | shuffle; batch = 4; workers = 4; prefetch = 2; compute = 24 ms; min_au = 85%"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    for index in range(FILES):
        (tmp_path / "source" / f"{index:03}.bin").write_bytes(os.urandom(FILE_BYTES))
    return tmp_path / "source"


@pytest.fixture
def run(tmp_path):
    """Runs a command on a phase that reads the mount, and returns the command's JSON."""

    def run(fields, *flags, command="exec", as_root=True):
        dataset = f'dataset data {{ existing = "*.bin"; format = raw; storage.url = "{tmp_path / "mount"}" }}'
        (tmp_path / "w.wl").write_text(f"workload w {{ {dataset}; phase p {{ {fields} }} }}")
        # Only its owner can use the mount, so root becomes an ordinary user in a user namespace.
        user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 and not as_root else []
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        words = [*user, WLRUN, command, "w.wl", "--format", "json", *flags]
        ran = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert ran.returncode in (0, 1), ran.stderr
        return json.loads(ran.stdout)

    return run


def read_all(folder):
    for path in folder.iterdir():
        path.read_bytes()


@pytest.mark.parametrize("fields", ["io = buffered", "io = mmap", "io = direct", "cache = keep"])
def test_the_server_sees_only_the_files_that_the_steps_read(source, mounted, run, fields):
    fields = f"read = data | shuffle; batch = 2; steps = 8; compute = 1 ms; {fields}"
    with mounted(source):
        run(fields, command="plan")
    with mounted(source) as mount:
        result = run(fields)["phases"][0]
        counts = mount.counts()
    assert (counts.opens, counts.bytes) == (16, 16 * FILE_BYTES)
    # The folder is looked at too.
    assert 16 <= counts.lookups <= 16 + 4
    assert result["cache"]["names"] is None


@pytest.fixture
def run_on_overlay(tmp_path, source, run):
    """Runs a command on a new overlay, which has no name cached, but shares its pages with the source."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount an overlay")
    for name in ["mount", "upper", "work"]:
        (tmp_path / name).mkdir()
    options = f"lowerdir={source},upperdir={tmp_path / 'upper'},workdir={tmp_path / 'work'}"

    def run_on_overlay(*arguments, **keywords):
        if subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", tmp_path / "mount"]).returncode != 0:
            pytest.skip("an overlay cannot be mounted here")
        try:
            return run(*arguments, **keywords)
        finally:
            subprocess.run(["umount", tmp_path / "mount"], check=True)

    return run_on_overlay


@pytest.mark.parametrize("engine", ["threads", "auto"])
def test_pages_that_outlive_their_names_are_evicted_once(source, run_on_overlay, engine):
    fields = "read = data | blocks(4 KiB) | shuffle; cache = "
    run_on_overlay(fields + "keep", command="plan")
    read_all(source)
    assert run_on_overlay(fields + "keep", "--engine", engine)["phases"][0]["cached_share"] > 0.9
    result = run_on_overlay(fields + "cold", "--engine", engine)["phases"][0]
    assert result["opens"] > FILES
    assert result["cache"]["outcome"] == "evicted"
    assert result["device_bytes"] == pytest.approx(FILES * FILE_BYTES, rel=0.1)


def test_holes_are_found_through_the_opens_of_the_workers(source, run_on_overlay):
    with (source / "000.bin").open("wb") as file:
        file.truncate(1 << 20)
    run_on_overlay("read = data", command="plan")
    assert "sparse_files" in [warning["code"] for warning in run_on_overlay("read = data")["warnings"]]


def test_root_drops_the_names_that_the_scan_cached(source, mounted, run):
    if os.geteuid() != 0:
        pytest.skip("only root can drop the names")
    with mounted(source, DELAY) as mount:
        result = run(TRAINING)["phases"][0]
        assert mount.counts().lookups >= 2 * FILES
    assert result["cache"]["names"]["dropped"] == "mount"
    assert result["au_met"] is False


def test_a_pass_that_cached_names_earned_is_inconclusive(source, mounted, run):
    with mounted(source, DELAY):
        # The first run follows its scan, and the second follows the first.
        for _ in range(2):
            result = run(TRAINING, as_root=False)["phases"][0]
            names = result["cache"]["names"]
            assert (names["dropped"], names["cached_share"]) == (None, 1)
            assert names["saved_seconds"] >= FILES * DELAY
            # A busy machine may make the phase miss even with cached names.
            assert result["inconclusive"] == "warm_names" or result["au_met"] is False
        fed = run(TRAINING, "--set", "p.compute=80ms", "--set", "p.min_au=80%", as_root=False)["phases"][0]
    assert fed["au_met"] is True
