"""What the kernel fetches for `io = mmap`, against the plan and the verdict."""

import pytest

WORKLOAD = """workload w {{
  dataset data {{ existing = "*.bin"; format = raw; samples_per_file = {windows} }}
  phase train {{
    read = data | samples | shuffle | shard | group(batch)
    batch = 12; steps = 20; prefetch = 0; compute = 1 ms; min_au = 0.1%
    io = mmap; open = per_unit
  }}
}}"""


@pytest.mark.parametrize(("windows", "doubt"), [(1_000_000, None), (2_000, "cached")])
def test_random_windows_fetch_what_the_plan_says_and_pass_only_on_a_large_file(
    tmp_path, mounted, wlrun, windows, doubt
):
    (tmp_path / "data").mkdir()
    with open(tmp_path / "data/train.bin", "wb") as tokens:
        tokens.truncate(windows * 2050)
    (tmp_path / "w.wl").write_text(WORKLOAD.format(windows=windows))
    with mounted(tmp_path / "data") as mount:
        fetches = wlrun("plan", "w.wl", "--data", mount.path)["phases"][0]["fetches"]
        phase = wlrun("exec", "w.wl", "--data", mount.path, statuses=(0, 1))["phases"][0]
        counts = mount.counts()
    assert fetches["read_ahead_source"] == "device"
    assert fetches["bytes_per_epoch"] == pytest.approx(counts.bytes, rel=0.15)
    assert fetches["requests_per_epoch"] == pytest.approx(counts.reads, rel=0.15)
    assert phase["inconclusive"] == doubt
