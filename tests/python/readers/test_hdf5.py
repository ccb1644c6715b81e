"""h5py and wlrun read each other's files."""

import h5py
import numcodecs
import numpy as np
import pytest
from conftest import checksum
from test_numpy import TYPES


@pytest.mark.parametrize("element", TYPES)
def test_contiguous_arrays(workload, payload, element):
    (path,) = workload(f"format = hdf5; samples_per_file = 3; shape = [5, 7]; type = {element}").generate()
    with h5py.File(path) as file:
        assert (file["records"].dtype, file["records"].chunks) == (np.dtype(element), None)
        np.testing.assert_array_equal(file["records"], payload((3, 5, 7), element))


@pytest.mark.parametrize(
    ("fields", "chunks", "compression"),
    [
        ("samples_per_chunk = 4", (4, 37, 19), None),
        ("compression = gzip", (90, 37, 19), "gzip"),
        ("samples_per_chunk = 7; chunk_shape = [10, 8]; compression = gzip", (7, 10, 8), "gzip"),
        # More than 64 times 64 chunks make an index of three levels.
        ("samples_per_chunk = 1; chunk_shape = [4, 4]", (1, 4, 4), None),
    ],
)
def test_chunked_arrays(workload, payload, fields, chunks, compression):
    chunked = workload(f"format = hdf5; samples_per_file = 90; shape = [37, 19]; type = int16; {fields}")
    with h5py.File(*chunked.generate()) as file:
        assert (file["records"].chunks, file["records"].compression) == (chunks, compression)
        np.testing.assert_array_equal(file["records"], payload((90, 37, 19), "int16"))
    assert chunked.run("exec")["phases"][0]["decoded_bytes"] == 90 * 37 * 19 * 2


@pytest.mark.parametrize("version", ["earliest", ("v114", "v114")])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"chunks": True},
        {"chunks": (5, 10, 8)},
        {"chunks": (1, 37, 19), "maxshape": (None, 37, 19)},
        {"compression": "gzip"},
        {"chunks": (5, 10, 8), "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"compression": "lzf"},
    ],
)
def test_wlrun_reads_what_h5py_wrote(existing, array, version, settings):
    with h5py.File(existing / "a.h5", "w", libver=version) as file:
        file["labels"] = np.arange(len(array))
        file.create_dataset("train/images", data=array, **settings).attrs["unit"] = "K"
    labels = np.arange(len(array))
    assert existing.agrees(array, values=[*array, *labels])["decoded_bytes"] == array.nbytes + labels.nbytes
    for stages, slab in [
        ("slice(axis: 0, start: 9, count: 12)", array[:, 9:21]),
        ("samples | slice(axis: 1, start: 2, count: 9) | slice(axis: 1, start: 4, count: 3)", array[:, :, 6:9]),
    ]:
        assert existing.read(f"data | {stages}")["checksum"] == checksum(row.tobytes() for row in [*slab, *labels])


def test_only_contiguous_arrays_take_a_chunk_size(existing, array):
    for name, chunks in [("plain", None), ("chunked", True)]:
        with h5py.File(existing / f"{name}.h5", "w") as file:
            file.create_dataset("x", data=array, chunks=chunks)
    assert existing.read("data | chunks", glob="plain.h5", fields="samples_per_chunk = 10")["requests"] == 3
    existing.run("read = data | chunks", "chunked.h5", "samples_per_chunk = 10", status=2)


def test_user_blocks_and_unwritten_chunks(existing, array):
    with h5py.File(existing / "a.h5", "w", userblock_size=512) as file:
        file["x"] = array
    with h5py.File(existing / "b.h5", "w") as file:
        file.create_dataset("x", (8, 4), "i4", chunks=(2, 2))[2:4, :2] = 7
        sparse = file["x"][:]
    existing.agrees([*array, *sparse])


def test_other_filters_are_read_but_not_decoded(existing, array):
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("x", data=array, scaleoffset=2)
    assert existing.read("data | chunks", decode="none")["samples"] == len(array)
    assert "scaleoffset" in existing.run("read = data; decode = full", status=2)["errors"][0]["message"]


def test_links_to_a_parent_hide_no_dataset(existing, array):
    with h5py.File(existing / "a.h5", "w") as file:
        file["small"] = np.arange(3)
        file["m/deep/x"] = array
        file["a"] = file["z"] = file["/"]
    assert existing.read()["checksum"] == checksum(row.tobytes() for row in array)


@pytest.mark.parametrize(("inner", "code"), [("lz4", 1), ("zstd", 5), ("blosclz", 0)])
def test_blosc_is_decoded_or_named(existing, array, inner, code):
    with h5py.File(existing / "a.h5", "w") as file:
        settings = {"compression": 32001, "compression_opts": (2, 2, 4, array.nbytes, 5, 1, code)}
        dataset = file.create_dataset("x", array.shape, "f4", chunks=array.shape, allow_unknown_filter=True, **settings)
        dataset.id.write_direct_chunk((0, 0, 0), numcodecs.Blosc(inner).encode(array))
    if inner == "blosclz":
        assert inner in existing.run("read = data; decode = full", status=2)["errors"][0]["message"]
    else:
        existing.agrees(array)


def test_a_shape_beyond_its_maximum_is_refused(existing):
    path = existing / "a.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.ones((6, 7), np.int32), chunks=(3, 7))
    shape = np.array([6, 7], "<u8").tobytes()
    path.write_bytes(path.read_bytes().replace(shape, np.array([2**44, 7], "<u8").tobytes(), 1))
    with h5py.File(path) as file, pytest.raises(KeyError):
        file["x"]
    assert "exceeds its maximum" in existing.run("read = data", status=3)["errors"][0]["message"]
