"""zarr-python and wlrun read each other's arrays."""

import numcodecs
import numpy as np
import pytest
import zarr
from conftest import checksum
from zarr import codecs


@pytest.mark.parametrize("codec", ["none", "zstd", "gzip"])
@pytest.mark.parametrize(
    ("fields", "chunks", "shards"),
    [
        ("", (23, 37, 19), None),
        ("samples_per_chunk = 5; chunk_shape = [10, 19]", (5, 10, 19), None),
        ("samples_per_shard = 10", (1, 37, 19), (10, 37, 19)),
        ("samples_per_chunk = 4; chunk_shape = [10, 8]; samples_per_shard = 8", (4, 10, 8), (8, 40, 24)),
    ],
)
def test_chunks_and_shards(workload, payload, codec, fields, chunks, shards):
    arrays = workload(
        f"format = zarr; samples_per_file = 23; shape = [37, 19]; type = float32; compression = {codec}; {fields}"
    )
    found = zarr.open_array(*arrays.generate(), mode="r")
    assert (found.metadata.zarr_format, found.chunks, found.shards) == (3, chunks, shards)
    np.testing.assert_array_equal(found[:], payload((23, 37, 19), "float32"))
    assert arrays.run("exec")["phases"][0]["decoded_bytes"] == found.nbytes


CHUNKS = {"chunks": (5, 20, 19)}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {**CHUNKS, "compressors": None},
        {**CHUNKS, "compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
        {**CHUNKS, "compressors": codecs.BloscCodec()},
        {"chunks": (8, 16, 16), "compressors": codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")},
        {**CHUNKS, "filters": codecs.TransposeCodec(order=(1, 2, 0))},
        {**CHUNKS, "shards": (10, 40, 19)},
        {"chunks": (2, 10, 8), "shards": {"shape": (4, 20, 16), "index_location": "start"}, "compressors": None},
        {"zarr_format": 2},
        {**CHUNKS, "zarr_format": 2, "compressors": numcodecs.Blosc()},
        {**CHUNKS, "zarr_format": 2, "compressors": numcodecs.LZ4(), "order": "F"},
        {
            **CHUNKS,
            "zarr_format": 2,
            "compressors": numcodecs.Zlib(),
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        },
    ],
)
def test_wlrun_reads_what_zarr_wrote(existing, array, settings):
    # Chunks that hold only the fill value are not stored.
    array[5:10] = 0
    zarr.create_array(existing / "a.zarr", data=array, **settings)
    assert existing.agrees(array, glob="*.zarr")["decoded_bytes"] == array.nbytes
    sliced = existing.read("data | samples | slice(axis: 1, start: 7, count: 2)")
    assert sliced["checksum"] == checksum(row.tobytes() for row in array[:, :, 7:9])


def test_a_glob_inside_a_group_makes_each_array_a_file(existing, array):
    group = zarr.open_group(existing / "all.zarr", mode="w")
    group.create_array("train/x", data=array[:20])
    group.create_array("test", data=array[20:])
    existing.agrees(array, glob="all.zarr/*")
    assert (existing.inspect()["files"], existing.inspect()["samples"]) == (1, 20)


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("settings", [{"zarr_format": 2}, {}, {"serializer": codecs.BytesCodec(endian="big")}])
@pytest.mark.parametrize(
    ("element", "fill"),
    [
        ("f4", float("nan")),
        ("f2", -1.5),
        (">f8", float("-inf")),
        ("i2", -3),
        ("u8", 2**64 - 1),
        ("bool", True),
        ("c8", 1 + 2j),
        ("M8[ns]", np.datetime64("NaT")),
        ("m8[s]", np.timedelta64(5, "s")),
        ("U4", "né"),
        ("S4", b"ab"),
    ],
)
def test_types_byte_orders_and_fill_values(existing, settings, element, fill):
    stored = zarr.create_array(
        existing / "a.zarr", shape=(6, 3), chunks=(2, 2), dtype=element, fill_value=fill, **settings
    )
    stored[1:3] = np.arange(6).reshape(2, 3).astype(element)
    expected = zarr.open_array(existing / "a.zarr")[...]
    assert existing.read()["checksum"] == checksum(row.tobytes() for row in expected)


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("values", [np.array(2.5), np.ones(5, [("a", "i1"), ("b", "f8")])])
def test_scalars_and_records(existing, version, values):
    zarr.create_array(existing / "a.zarr", data=values, zarr_format=version)
    assert existing.read()["checksum"] == checksum(row.tobytes() for row in np.atleast_1d(values))


def test_chunks_under_another_separator_are_not_taken_for_missing(existing, array):
    zarr.create_array(existing / "a.zarr", data=array, zarr_format=2)
    (existing / "a.zarr/0.0.0").rename(existing / "a.zarr/0/0/0")
    assert "chunks such as 0/0/0" in existing.inspect(status=3)["errors"][0]["message"]


def test_a_damaged_chunk_is_named(existing, array):
    zarr.create_array(existing / "a.zarr", data=array, chunks=(10, 10, 19))
    (existing / "a.zarr/c/1/0/0").write_bytes(b"damaged")
    (error,) = existing.run("read = data; decode = verify", status=3)["errors"]
    assert error["path"].endswith("a.zarr") and "c/1/0/0" in error["message"]


def test_other_codecs_are_read_but_not_decoded(existing, array):
    zarr.create_array(existing / "a.zarr", data=array, zarr_format=2, compressors=numcodecs.BZ2())
    assert existing.read(decode="none")["samples"] == len(array)
    assert "bz2" in existing.run("read = data; decode = full", status=2)["errors"][0]["message"]


def test_the_stored_bytes_of_text_are_all_payload(existing):
    texts = zarr.create_array(existing / "a.zarr", shape=(40,), chunks=(10,), dtype=str, compressors=None)
    texts[:] = [str(row) * 500 for row in range(40)]
    stored = sum(path.stat().st_size for path in (existing / "a.zarr/c").iterdir())
    assert existing.read(decode="none")["bytes"] == stored


@pytest.mark.parametrize("version", [2, 3])
def test_attributes_may_hold_numbers_that_json_lacks(existing, array, version):
    attributes = {"a": float("nan"), "b": float("-inf")}
    zarr.create_array(existing / "a.zarr", data=array, attributes=attributes, zarr_format=version)
    assert existing.read(glob="a.zarr")["checksum"] == checksum(row.tobytes() for row in array)


def test_the_values_of_a_sparse_matrix_are_not_taken_for_samples(existing):
    group = zarr.open_group(existing / "cells.zarr", mode="w")
    group["X/data"] = np.ones(50, np.float32)
    group["X/indices"] = np.arange(50, dtype=np.int32)
    group["X/indptr"] = np.arange(0, 51, 10, dtype=np.int32)
    group["labels"] = np.arange(5, dtype=np.int32)
    assert "`X/data` holds the non-zero values of a sparse matrix" in existing.refusal()
    assert existing.read(fields='arrays = ["labels"]')["samples"] == 5
