"""MosaicML Streaming and wlrun read each other's shards."""

import json
import shutil
import struct

import mosaic
import numpy as np
import pytest
from conftest import wlrun

SIZED = "format = mds; samples_per_file = 9; sample_size = 3000 B"


def generated(workload):
    workload.run("gen")
    return workload.folder / "wl-data/w/data"


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
@pytest.mark.parametrize("size", ["3000 B", "uniform(1 B, 5 kB)"])
def test_the_library_reads_what_wlrun_wrote(workload, payload, tmp_path, size, codec):
    fields = f"files = 3; folders = 2; samples_per_file = 9; sample_size = {size}; compression = {codec}"
    dataset = workload(f"format = mds; {fields}")
    samples = [sample["data"] for sample in mosaic.read(generated(dataset), tmp_path / "cache")]
    first_file = b"".join(samples[:9])
    assert len(samples) == 27 and first_file == payload((1, len(first_file)), "uint8").tobytes()
    phase = dataset.run("exec")["phases"][0]
    assert phase["bytes"] == phase["decoded_bytes"] == sum(map(len, samples))


def test_arrays_and_columns(workload, payload, tmp_path):
    arrays = workload("format = mds; samples_per_file = 4; shape = [3, 5]; type = float32")
    samples = [sample["data"] for sample in mosaic.read(generated(arrays), tmp_path / "cache")]
    assert np.array_equal(samples, payload((4, 3, 5), "float32"))
    arrays.run("clean")
    columns = "column x { type = uint8; length = uniform(5, 90) }; column y { type = int32; count = 2 }"
    samples = mosaic.read(generated(workload(f"format = mds; samples_per_file = 20; {columns}")), tmp_path / "cache")
    assert len({len(sample["x"]) for sample in samples}) > 5
    assert {(len(sample["y_0"]), len(sample["y_1"])) for sample in samples} == {(4, 4)}


def test_a_sample_is_read_after_its_two_offsets(workload, tmp_path):
    dataset = workload(SIZED, "read = data | samples")
    shard = (generated(dataset) / "00000000.mds").read_bytes()
    expected = []
    for row in range(9):
        start, end = struct.unpack_from("<II", shard, 4 + 4 * row)
        expected += [(4 + 4 * row, 8), (start, end - start)]
    requests = map(json.loads, wlrun(tmp_path, "plan", "w.wl", "--ops").splitlines())
    assert [(request["offset"], request["length"]) for request in requests] == expected


def test_coalescing_reads_the_offsets_once(workload):
    phase = workload(SIZED, "read = data | samples | group(9) | coalesce(gap: 1 B); decode = full").run("exec")[
        "phases"
    ][0]
    assert (phase["requests"], phase["decoded_bytes"], phase["overhead_bytes"]) == (2, 9 * 3000, 10 * 4 + 9 * 4)


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_the_index_follows_the_dataset(workload, tmp_path, codec):
    def count():
        return len(mosaic.read(folder, tmp_path / "cache"))

    fields = f"{SIZED}; compression = {codec}"
    folder = generated(workload(f"{fields}; files = 2"))
    assert count() == 18
    larger = workload(f"{fields}; files = 3")
    larger.run("gen")
    assert count() == 27
    (folder / "index.json").unlink()
    larger.run("gen")
    assert count() == 27
    shard = min(folder.glob("0*"))
    shard.write_bytes(shard.read_bytes()[:9000])
    larger.run("gen")
    assert count() == 27
    workload(f"{fields}; files = 3", "write = data").run("exec")
    assert count() == 27
    workload(f"{fields}; files = 3", "delete = data").run("exec")
    assert not list(folder.glob("[!.]*"))
    workload(f"{fields}; files = 3", "write = data").run("exec")
    assert count() == 27
    larger.run("clean")
    assert not folder.exists()


def test_an_index_of_someone_else_stays(workload):
    index = generated(workload(SIZED)) / "index.json"
    index.write_text('{"shards": [], "version": 2}')
    larger = workload(f"{SIZED}; files = 2")
    assert larger.run("gen", status=2)["errors"][0]["code"] == "foreign_folder"
    larger.run("clean")
    assert [path.name for path in index.parent.iterdir()] == ["index.json"]
    assert index.read_text() == '{"shards": [], "version": 2}'


def write(folder, blobs, **settings):
    """Writes several shards, and returns each sample's columns in the order of their names."""
    columns = {"blob": "bytes", "id": "int", "text": "str", "tokens": "ndarray:uint16:3"}
    samples = [
        {"blob": blob, "id": row, "text": "é" * (row % 3), "tokens": np.full(3, row, np.uint16)}
        for row, blob in enumerate(blobs)
    ]
    mosaic.write(folder, columns, samples, size_limit=50_000, **settings)
    return [s["blob"] + struct.pack("<q", s["id"]) + s["text"].encode() + s["tokens"].tobytes() for s in samples]


@pytest.mark.parametrize("codec", [None, "gz", "zstd:7"])
def test_wlrun_reads_what_the_library_wrote(existing, blobs, codec):
    samples = write(existing.folder, blobs, compression=codec, hashes=["sha1"])
    existing.agrees(samples)
    found = existing.inspect()
    assert (found["format"], found["samples"], found["notes"]) == ("mds", 40, [])
    assert [column["name"] for column in found["columns"]] == ["blob", "id", "text", "tokens"]


def test_only_listed_shards_count_and_each_counts_once(existing, blobs):
    samples = write(existing / "train", blobs, compression="zstd")
    next(mosaic.shards(existing / "train", existing / "train"))
    (existing / "train/shard.00099.mds").write_bytes((existing / "train/shard.00000.mds").read_bytes())
    samples += write(existing / "val", blobs[:3])
    existing.agrees(samples)
    assert existing.inspect()["samples"] == 43


def test_a_missing_shard_and_a_lacking_codec_are_named(existing, blobs):
    write(existing.folder, blobs, compression="bz2")
    assert "bzip2" in existing.error("unsupported")["message"]
    (existing / "shard.00000.mds.bz2").unlink()
    assert "shard.00000.mds.bz2 is missing" in existing.inspect(status=2)["errors"][0]["message"]


def test_a_count_that_looks_like_a_zlib_header(existing):
    mosaic.write(existing.folder, {"n": "uint8"}, [{"n": np.uint8(1)}] * 0x178)
    assert existing.inspect()["samples"] == 0x178


def test_an_index_without_its_shards_is_named(existing, blobs):
    write(existing / "train", blobs)
    write(existing / "val", blobs[:3])
    (existing / "val/shard.00000.mds").unlink()
    assert "val/shard.00000.mds is missing" in existing.error("missing_data")["message"]
    shutil.rmtree(existing / "train")
    assert "val/shard.00000.mds is missing" in existing.error("missing_data")["message"]
    (existing / "val/index.json").write_text('{"shards": [], "version": 2}')
    assert "lists no shards" in existing.error("missing_data")["message"]
    (existing / "val/index.json").write_text('{"title": "of another tool"}')
    assert "one JSON document" in existing.error("unknown_format")["message"]
