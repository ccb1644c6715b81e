"""NumPy and wlrun read each other's files."""

import json
import lzma
import struct
import zipfile

import numpy as np
import pytest
from conftest import checksum, wlrun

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


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_wlrun_reads_what_numpy_wrote(existing, array, save, order):
    for name, rows in [("a", array[:5]), ("b", array[5:]), ("empty", array[:0])]:
        others = {} if save is np.save else {"labels": np.arange(len(rows))}
        save(existing / name, np.asarray(rows, order=order), **others)
    labels = [] if save is np.save else [*np.arange(5), *np.arange(18)]
    assert existing.agrees(array, values=[*array, *labels])["decoded_bytes"] == array.nbytes + 8 * len(labels)
    assert existing.read("data | slice(axis: 1, start: 3, count: 4)")["checksum"] == checksum(
        row.tobytes() for row in [*array[:, :, 3:7], *labels]
    )
    found = existing.inspect()
    assert (found["files"], found["samples"], found["shape"], found["type"]) == (3, 23, [37, 19], "float32")


@pytest.mark.parametrize("element", [">i2", "bool", "U3", "M8[s]", "complex64", [("a", "i1"), ("b", "f8", 2)]])
def test_any_type_of_fixed_width(existing, element):
    rows = np.ones((4, 3), element)
    np.save(existing / "a", rows)
    existing.agrees(rows)


def test_a_file_may_be_one_sample(existing, array):
    np.save(existing / "a", array)
    np.savez_compressed(existing / "b", array)
    for glob in ("*.npy", "*.npz"):
        phase = existing.read("data | samples", "full", "batch = 1", glob=glob, fields="samples_per_file = 1")
        assert (phase["samples"], phase["decoded_bytes"]) == (1, array.nbytes)


def test_an_estimate_notices_one_large_file(existing):
    for index in range(600):
        np.save(existing / f"{index:04}", np.zeros((50_000 if index == 501 else 10, 100), np.uint8))
    found = existing.inspect()
    assert found["estimated"] and found["samples"] == pytest.approx(599 * 10 + 50_000, rel=0.05)


def test_a_look_alike_has_the_size_of_all_arrays(existing, workload, array):
    np.savez(existing / "a", image=array, mask=array[:, 1:])
    body = existing.inspect("--synthetic")["block"].split("{", 1)[1].rsplit("}", 1)[0]
    assert workload(body).generate()[0].stat().st_size == pytest.approx((existing / "a.npz").stat().st_size, rel=0.02)


def test_pickles_are_read_but_not_decoded(existing):
    np.save(existing / "a", np.array([{"a": 1}, "text"], object))
    assert existing.read(decode="none")["samples"] == 2
    assert "pickled" in existing.run("read = data; decode = full", status=2)["errors"][0]["message"]


def test_token_files_have_their_indexes(workload):
    tokens = workload("format = indexed_binary; samples_per_file = 50; sample_size = uniform(1 B, 9 kB)")
    (path,) = tokens.generate()
    offsets, sizes = (np.fromfile(f"{path}.{index}.idx", np.uint64) for index in ("off", "sz"))
    assert (len(sizes), offsets[0]) == (50, 0) and len(set(sizes)) > 40
    assert list(offsets + sizes) == [*offsets[1:], path.stat().st_size]
    assert tokens.run("exec")["phases"][0]["bytes"] == sizes.sum()


@pytest.mark.parametrize("layout", ["dlio", "megatron"])
def test_wlrun_reads_token_files(existing, layout):
    documents = [np.arange(length, dtype=np.uint16) for length in (5, 0, 3000, 17)]
    lengths = np.array([len(document) for document in documents], np.uint64)
    offsets = 2 * (lengths.cumsum() - lengths)
    np.concatenate(documents).tofile(existing / "tokens.bin")
    if layout == "dlio":
        offsets.tofile(existing / "tokens.bin.off.idx")
        (2 * lengths).tofile(existing / "tokens.bin.sz.idx")
    else:
        header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(documents), 0)
        (existing / "tokens.idx").write_bytes(header + lengths.astype(np.int32).tobytes() + offsets.tobytes())
    existing.agrees(documents)
    assert existing.inspect()["format"] == "indexed_binary"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_dlio_keeps_samples_on_the_last_axis(existing, save):
    array = np.random.default_rng(1).integers(256, size=(30, 20, 3), dtype=np.uint8)
    save(existing / "data/train/img_0_of_1.npz", x=array, y=[0, 0, 0])
    dataset = "{format: npz, num_files_train: 1, num_samples_per_file: 3, record_length: 600}"
    (existing / "c.yaml").write_text(f"framework: pytorch\ndataset: {dataset}")
    flags = ["--data", ".", "--set", "train.decode=verify", "--format", "json"]
    train = json.loads(wlrun(existing.folder, "exec", "c.yaml", *flags))["phases"][0]
    assert (train["samples"], train["bytes"]) == (3, 1800)
    assert train["checksum"] == checksum([array[..., sample].tobytes() for sample in range(3)])
