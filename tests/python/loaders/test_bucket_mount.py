"""Runs on a FUSE file system that has the limits of Mountpoint for S3. See `support/bucket_fs.c`."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

import slow_fs

SOURCE = Path(slow_fs.__file__).with_name("bucket_fs.c")
WORKLOAD = """workload w {
  dataset data { format = raw; files = 3; file_size = 2 MiB }
  dataset fresh { format = npy; files = 3; sample_size = 10 kB }
  model llm { hidden = 8; layers = 1; heads = 1; kv_heads = 1; ffn = 8; vocab = 8; layout = distributed; keep = 1 }
  phase get { read = data; decode = verify }
  phase put { write = fresh; epochs = 2 }
  phase check { read = fresh; decode = verify }
  phase store { save = llm; epochs = 2 }
  phase restore { load = llm; decode = verify }
}"""


def wait_until(has_happened):
    deadline = time.monotonic() + 10
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def bucket(tmp_path):
    """The folder behind the mounts `a` and `b`, which stand for two machines."""
    if not slow_fs.can_mount():
        pytest.skip("/dev/fuse cannot be opened, so the bucket cannot be mounted")
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
    subprocess.run(["cc", "-Wall", "-Werror", SOURCE, *flags, "-o", tmp_path / "bucket_fs"], check=True)
    (tmp_path / "w.wl").write_text(WORKLOAD)
    for name in ["bucket", "a", "b"]:
        (tmp_path / name).mkdir()
    servers = [subprocess.Popen([tmp_path / "bucket_fs", tmp_path / "bucket", tmp_path / name]) for name in "ab"]
    try:
        wait_until(lambda: all((tmp_path / name).is_mount() for name in "ab"))
        yield tmp_path / "bucket"
    finally:
        for server in servers:
            server.terminate()
            server.wait()


def test_runs_repeat_and_save_their_results_there(bucket, wlrun):
    for mount in "ab":
        wlrun("exec", "w.wl", "--data", mount, "--out", f"{mount}/out")
    for name in ["result.json", "result.1.json"]:
        assert json.loads((bucket / "out" / name).read_text())["status"] == "complete"
    wlrun("clean", "w.wl", "--data", "a")
    assert [path.name for path in bucket.iterdir()] == ["out"]
    assert not list(bucket.rglob(".*"))


def test_gen_replaces_a_file_that_was_cut_short(bucket, wlrun):
    wlrun("gen", "w.wl", "--data", "a")
    file = bucket / "w/data/00000001.bin"
    whole = file.read_bytes()
    os.truncate(file, 1 << 20)
    wlrun("gen", "w.wl", "--data", "a")
    assert file.read_bytes() == whole


def test_a_write_out_of_order_is_explained(bucket, wlrun):
    stream = "put.write=data | blocks(1 MiB) | reverse"
    failed = wlrun("exec", "w.wl", "--data", "a", "--phase", "put", "--set", stream, statuses=(3,))
    assert "from start to end" in failed["errors"][0]["help"]


def test_a_run_keeps_out_a_writer_on_another_mount(bucket, wlrun, tmp_path):
    wlrun("gen", "w.wl", "--data", "a")
    binary = os.environ.get("WLRUN", SOURCE.parents[3] / "target/debug/wlrun")
    command = [binary, "exec", "w.wl", "--data", "a", "--phase", "get", "--set", "get.think=30s"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as reader:
        try:
            wait_until(lambda: list(bucket.glob("w/data/.wlrun-leases/reader-*")))
            assert wlrun("clean", "w.wl", "--data", "b", statuses=(2, 3))["errors"][0]["code"] == "dataset_busy"
        finally:
            reader.terminate()
    wlrun("clean", "w.wl", "--data", "b")
    assert not list(bucket.iterdir())
