"""NumPy reads what wlrun wrote."""

import lzma
import zipfile

import numpy as np
import pytest

TYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("element", TYPES)
def test_arrays_have_their_shape_and_type(workload, element):
    (path,) = workload(f"format = npy; samples_per_file = 3; shape = [50, 7]; type = {element}").generate()
    array = np.load(path)
    assert (array.shape, array.dtype) == ((3, 50, 7), np.dtype(element))
    assert np.isfinite(array).all()


@pytest.mark.parametrize("extension", ["raw", "npy", "npz"])
def test_a_run_counts_the_bytes_that_numpy_finds(workload, extension):
    sized = workload(f"format = {extension}; files = 20; samples_per_file = 2; sample_size = uniform(1 B, 900 kB)")
    load = {"raw": lambda path: np.fromfile(path, np.uint8), "npy": np.load, "npz": lambda path: np.load(path)["x"]}
    paths = sized.generate()
    phase = sized.run("exec")["phases"][0]
    assert phase["bytes"] == sum(load[extension](path).nbytes for path in paths)
    assert phase["bytes"] + phase["overhead_bytes"] == sum(path.stat().st_size for path in paths)


def test_npz_checksums_are_right(workload):
    for path in workload("format = npz; files = 3; sample_size = 3 MB").generate():
        assert zipfile.ZipFile(path).testzip() is None


def test_payload_is_incompressible(workload):
    payload = b"".join(
        path.read_bytes() for path in workload("format = raw; files = 8; file_size = 256 KiB").generate()
    )
    assert len(lzma.compress(payload)) >= len(payload)


@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_sizes_follow_their_distribution(workload, distribution):
    paths = workload(f"format = raw; files = 4000; file_size = {distribution}(1000 B, stdev: 200 B)").generate()
    sizes = np.array([path.stat().st_size for path in paths])
    assert sizes.mean() == pytest.approx(1000, rel=0.01)
    assert sizes.std() == pytest.approx(200, rel=0.05)
