"""TFRecord, WebDataset, LMDB and safetensors, in both directions."""

import gzip
import io
import struct
import tarfile
import zlib

import crc32c
import lmdb
import numpy as np
import pytest
import safetensors.numpy
import webdataset
import zstd
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_loader
from tfrecord.writer import TFRecordWriter

SIZES = ["100 B", "3 kB", "uniform(1 B, 40 kB)"]


def frames(data):
    """The records of a TFRecord file, with both checksums checked, which the library leaves out."""

    def masked(part):
        crc = crc32c.crc32c(part)
        return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF

    stream = io.BytesIO(data)
    while head := stream.read(12):
        length, head_checksum = struct.unpack("<QI", head)
        record = stream.read(length)
        assert (head_checksum, *struct.unpack("<I", stream.read(4))) == (masked(head[:8]), masked(record))
        yield record


def check_samples(workload, payload, samples, count):
    assert len(samples) == count
    assert b"".join(samples) == payload((1, sum(map(len, samples))), "uint8").tobytes()
    phase = workload.run("exec")["phases"][0]
    assert (phase["samples"], phase["bytes"]) == (count, sum(map(len, samples)))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("codec", [None, "gzip"])
def test_tfrecord_examples(workload, payload, size, codec):
    records = workload(
        f"format = tfrecord; samples_per_file = 60; sample_size = {size}; compression = {codec or 'none'}"
    )
    (path,) = records.generate()
    examples = list(tfrecord_loader(str(path), None, compression_type=codec))
    assert all(example["size"] == int(len(example["image"]) ** 0.5) for example in examples)
    assert len(list(frames((gzip.decompress if codec else bytes)(path.read_bytes())))) == 60
    check_samples(records, payload, [bytes(example["image"]) for example in examples], 60)


@pytest.mark.parametrize("name", ["a.tfrecord", "train-00000-of-00001", "a.tfrecords.gz"])
def test_wlrun_reads_tfrecord(existing, blobs, name):
    writer = TFRecordWriter(str(existing / name))
    for blob in blobs:
        writer.write({"image": (blob, "byte"), "label": ([1, 2], "int"), "weight": (0.5, "float")})
    writer.close()
    data = (existing / name).read_bytes()
    if name.endswith(".gz"):
        (existing / name).write_bytes(gzip.compress(data[:5000]) + gzip.compress(data[5000:]))
    records = list(frames(data))
    assert example_pb2.Example.FromString(records[0]).features.feature["image"].bytes_list.value == [blobs[0]]
    assert existing.agrees(records)["decoded_bytes"] == sum(len(blob) + 16 + 4 for blob in blobs)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("names", ["###", "é.v2-" + "long" * 30 + "#"])
def test_webdataset_shards(workload, payload, size, names):
    shards = workload(f'format = webdataset; samples_per_file = 30; sample_size = {size}; names = "{names}"')
    (path,) = shards.generate()
    with tarfile.open(path) as archive:
        assert len(set(archive.getnames())) == 60
    samples = list(webdataset.WebDataset([str(path)], shardshuffle=False))
    assert all(int(sample["cls"]) >= 0 for sample in samples)
    check_samples(shards, payload, [sample["bin"] for sample in samples], 30)


def test_webdataset_columns_are_members(workload, payload):
    shards = workload(
        """format = webdataset; samples_per_file = 9
        column audio { type = uint8; length = uniform(1000, 9000) }
        column tokens { type = int32; length = 77 }"""
    )
    samples = list(webdataset.WebDataset([str(*shards.generate())], shardshuffle=False))
    assert {len(sample["tokens"]) for sample in samples} == {4 * 77}
    check_samples(shards, payload, [sample["audio"] + sample["tokens"] for sample in samples], 9)


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_wlrun_reads_webdataset(existing, blobs, name):
    with webdataset.TarWriter(str(existing / name)) as writer:
        for index, blob in enumerate(blobs):
            writer.write({"__key__": f"v1.0/{'x' * 5 * index}{index}", "a.bin": blob, "cls": index})
    existing.agrees([blob + str(index).encode() for index, blob in enumerate(blobs)])


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_wlrun_reads_tarfile(existing, blobs, dialect, tmp_path):
    folder = tmp_path / ("côté" * 15) / ("d" * 40)
    folder.mkdir(parents=True)
    for index, blob in enumerate(blobs):
        (folder / f"{index}.jpg").write_bytes(blob)
        (folder / f"{index}.txt").write_bytes(b"a cat")
        (folder / f"._{index}.jpg").write_bytes(b"from a Mac")
    with tarfile.open(existing / "a.tar", "w", format=dialect) as archive:
        archive.add(folder, folder.relative_to(tmp_path))
    existing.agrees([blob + b"a cat" for blob in blobs])


@pytest.mark.parametrize(
    ("size", "count"), [*((size, 700) for size in SIZES), ("9 B", 1), ("2022 B", 9), ("2023 B", 9), ("1500 B", 110_000)]
)
def test_lmdb_databases(workload, payload, size, count):
    database = workload(f"format = lmdb; samples_per_file = {count}; sample_size = {size}")
    (path,) = database.generate()
    with lmdb.open(str(path), readonly=True, lock=False) as env, env.begin() as reading:
        values = [value for _, value in reading.cursor()]
        assert env.stat()["entries"] == count
        assert all(reading.get(b"%08d" % index) == values[index] for index in range(count))
    check_samples(database, payload, values, count)
    with lmdb.open(str(path), map_size=1 << 30) as env, env.begin(write=True) as writing:
        assert writing.delete(b"00000000") and writing.put(b"00000000x", b"new" * 2000)


@pytest.mark.parametrize("layout", ["folder", "file", "named"])
def test_wlrun_reads_lmdb(existing, blobs, layout):
    values = [*blobs, b"", *(blob[:90] for blob in blobs * 9)]
    with lmdb.open(str(existing / "train.lmdb"), subdir=layout != "file", max_dbs=1) as env:
        tree = env.open_db(b"images") if layout == "named" else None
        for index, value in reversed(list(enumerate([b"to be deleted", *values]))):
            with env.begin(write=True, db=tree) as writing:
                writing.put(b"%d" % index, value)
        with env.begin(write=True, db=tree) as writing:
            writing.delete(b"0")
    existing.agrees(values, glob="*.lmdb")
    assert existing.inspect()["samples"] == len(values)


def test_safetensors(workload, payload):
    (path,) = workload("format = safetensors; samples_per_file = 12; shape = [5, 7]; type = float16").generate()
    tensors = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal([tensors[name] for name in sorted(tensors)], payload((12, 5, 7), "float16"))


def test_safetensors_of_unequal_size(workload, payload):
    weights = workload(f"format = safetensors; samples_per_file = 12; sample_size = {SIZES[2]}")
    tensors = safetensors.numpy.load_file(*weights.generate())
    check_samples(weights, payload, [tensors[name].tobytes() for name in sorted(tensors)], 12)


def test_wlrun_reads_safetensors(existing, array):
    tensors = {"w": array, "bias": np.arange(9), "empty": np.zeros((0, 3)), "scalar": np.array(2, np.int8)}
    safetensors.numpy.save_file(tensors, existing / "model.safetensors", {"format": "np"})
    existing.agrees(tensors.values())


@pytest.mark.parametrize(("name", "level"), [("a.tfrecord", 6), ("a.tfrecord.zz", 9), ("train-00000-of-00001", 3)])
def test_tfrecord_with_zlib(existing, blobs, tmp_path, name, level):
    writer = TFRecordWriter(str(tmp_path / "plain"))
    for blob in blobs:
        writer.write({"image": (blob, "byte")})
    writer.close()
    plain = (tmp_path / "plain").read_bytes()
    (existing / name).write_bytes(zlib.compress(plain, level))
    assert existing.agrees(list(frames(plain)))["decoded_bytes"] == sum(map(len, blobs))


def test_the_feature_lists_of_a_sequence_example_are_decoded(existing):
    writer = TFRecordWriter(str(existing / "a.tfrecord"))
    writer.write({"id": (1, "int")}, {"rgb": ([bytes(1024)] * 10, "byte"), "speed": ([[0.5, 1.5]] * 10, "float")})
    writer.close()
    assert existing.read(decode="full")["decoded_bytes"] == 8 + 10 * 1024 + 10 * 2 * 4


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"), [("a.tar.gz", lambda tar: gzip.compress(tar) + bytes(1500)), ("a.tar.zst", zstd.compress)]
)
def test_compressed_tar_files(existing, blobs, name, pack):
    (existing / name).write_bytes(pack(tar_of((f"{row}.bin", blob) for row, blob in enumerate(blobs))))
    existing.agrees(blobs)


def test_samples_that_lie_apart_are_named(existing):
    (existing / "0.tar").write_bytes(tar_of((f"{row}.jpg", b"x") for row in range(9)))
    assert not existing.inspect()["notes"]
    (existing / "1.tar").write_bytes(tar_of((name, b"x") for name in ["a.jpg", "b.jpg", "a.cls", "b.cls"]))
    (note,) = existing.inspect()["notes"]
    assert '"a" lie apart' in note and "2 partial samples" in note
    assert "samples_apart" in [warning["code"] for warning in existing.run("read = data")["warnings"]]
