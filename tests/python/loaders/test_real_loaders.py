"""The stand-ins open and fetch as much as the real libraries do. `against_loaders.py` also compares AU."""

import os
from pathlib import Path

import pytest
from conftest import WLRUN

import slow_fs
from loader_jobs import LOADERS, comparison

PYTHON = Path(os.environ.get("LOADERS_PYTHON", Path(__file__).parents[3] / "target/loaders/bin/python"))
# wlrun checks each folder's times, and the image folder has 17.
SPARE_LOOKUPS = 20
SLOW_TO_INSTALL = {"megatron_blend", "mds", "tf_data", "scan"}


@pytest.mark.skipif(not slow_fs.can_mount(), reason="/dev/fuse cannot be opened")
@pytest.mark.skipif(not PYTHON.exists(), reason="tests/run installs the real loaders with micromamba")
@pytest.mark.parametrize(
    "loader", [loader for loader in LOADERS if loader.name not in SLOW_TO_INSTALL], ids=lambda loader: loader.name
)
def test_the_server_sees_the_same_opens_and_bytes(tmp_path, loader):
    with comparison(loader, tmp_path, PYTHON, WLRUN, delay_seconds=0) as both:
        both.write_stand_in()
        real = both.real(compute_seconds=0.001).counts
        ours = both.stand_in(compute_seconds=0.001, preprocess_seconds=0).counts
    assert ours.opens == pytest.approx(real.opens, rel=0.15)
    # A name that is looked up before the timed part is looked up twice, and the timed lookup is then too quick.
    assert ours.lookups <= 1.15 * real.lookups + SPARE_LOOKUPS
    assert ours.bytes == pytest.approx(real.bytes, rel=0.15)
