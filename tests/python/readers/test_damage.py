"""Damages single bytes of small files. Wherever the format's own library refuses a file, wlrun must refuse it too.

Each format gets a seeded sample of damaged bytes. `WLRUN_DAMAGES=100000` tries every byte in four ways.
"""

import gzip
import io
import json
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import tarfile
import warnings

import adios2
import crc32c
import h5py
import lmdb
import mosaic
import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zarr
import zstd
from conftest import WLRUN
from PIL import Image
from pyarrow import orc
from tfrecord.writer import TFRecordWriter

DAMAGES = int(os.environ.get("WLRUN_DAMAGES", "60"))
ARRAY = np.arange(48, dtype=np.int32).reshape(6, 8) % 11
PIXELS = np.random.default_rng(3).integers(0, 255, (16, 16, 3), dtype=np.uint8)
FLAT = pa.table({"n": [None if row % 7 == 3 else row for row in range(20)], "s": [f"v{row % 5}" for row in range(20)]})
NESTED = pa.table(
    {
        "list": [None if row == 4 else [row, row + 1, row + 2][: row % 4] for row in range(12)],
        "map": pa.array([[(1, row), (2, None)] for row in range(12)], pa.map_(pa.int32(), pa.int32())),
    }
)


def parquet(table, **settings):
    def write(path):
        pq.write_table(table, path, store_schema=False, write_statistics=False, **settings)

    def read(path):
        pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False).validate(full=True)

    return "a.parquet", write, read


def orc_table(table, **settings):
    def read(path):
        orc.read_table(path).validate(full=True)

    return "a.orc", lambda path: orc.write_table(table, path, **settings), read


def arrow(table, new, reader, **options):
    def write(path):
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table)

    return "a.arrow", write, lambda path: reader(path).read_all().validate(full=True)


def hdf5(libver="earliest", data=ARRAY, **settings):
    def write(path):
        with h5py.File(path, "w", libver=libver) as file:
            file.create_dataset("x", data=data, **settings)

    def read(path):
        with h5py.File(path) as file:
            for name in file:
                file[name][...]

    return "a.h5", write, read


def zarr_array(**settings):
    def write(path):
        zarr.create_array(path, data=ARRAY, chunks=(3, 8), **settings)

    return "a.zarr", write, lambda path: zarr.open_array(path, mode="r")[...]


def write_adios2(path):
    with adios2.Stream(str(path), "w") as writer:
        for _ in writer.steps(2):
            for first in (0, 3):
                writer.write("x", ARRAY[first : first + 3], [6, 8], [first, 0], [3, 8])
    (path / "profiling.json").unlink()


def read_adios2(path):
    with adios2.FileReader(str(path)) as reader:
        for name, about in reader.available_variables().items():
            for step in range(int(about["AvailableStepsCount"])):
                reader.read(name, step_selection=[step, 1])


def image(name, **settings):
    return name, lambda path: Image.fromarray(PIXELS).save(path, **settings), lambda path: Image.open(path).load()


def write_tfrecord(path):
    writer = TFRecordWriter(str(path))
    for row in range(3):
        writer.write({"image": (bytes(range(9)), "byte"), "label": (row, "int")})
    writer.close()


def read_tfrecord(path):
    """The `tfrecord` package skips the checksums, so this checks them as TensorFlow does."""

    def masked(data):
        checksum = crc32c.crc32c(data)
        return struct.pack("<I", ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    file = io.BytesIO(path.read_bytes())
    while length := file.read(8):
        assert file.read(4) == masked(length)
        assert masked(file.read(struct.unpack("<Q", length)[0])) == file.read(4)


def tar(name, mode):
    def write(path):
        with tarfile.open(path, mode) as archive:
            for key in ["a", "long" * 30]:
                member = tarfile.TarInfo(f"{key}.bin")
                member.size = 40
                archive.addfile(member, io.BytesIO(bytes(range(40))))

    def read(path):
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                archive.extractfile(member).read()

    return name, write, read


def write_lmdb(path):
    with lmdb.open(str(path), subdir=False, lock=False) as database, database.begin(write=True) as transaction:
        for key in range(4):
            transaction.put(b"%d" % key, bytes(5000 if key == 2 else 9))


def read_lmdb(path):
    with lmdb.open(str(path), subdir=False, lock=False, readonly=True) as database, database.begin() as transaction:
        list(transaction.cursor())


def write_csv(path):
    text = b'id,name,score\n1,"a, b",0.5\n2,c,1.5\n3,"d ""e""",2.5\n4,f,3.5\n'
    path.write_bytes(gzip.compress(text, mtime=0) if path.suffix == ".gz" else text)


def read_csv(path):
    """wlrun leaves fields as bytes, so any encoding will do."""
    pd.read_csv(path, encoding="latin-1")


def jsonl(name, pack=bytes, unpack=bytes):
    text = b'{"id": 1, "text": "a \\"b\\" \xc3\xa9"}\n{"id": 2, "scores": [0.5, null]}\n{"id": 3}\n'

    def read(path):
        for line in unpack(path.read_bytes()).splitlines():
            json.loads(line.decode())

    return name, lambda path: path.write_bytes(pack(text)), read


def write_mds(path):
    """Only the shard is damaged, so the index lies outside its folder."""
    samples = [{"id": row, "meta": {"n": row}, "text": "é" * row} for row in range(1, 4)]
    mosaic.write(path.parents[1] / "whole", {"id": "int", "meta": "json", "text": "str"}, samples)
    shutil.copy(path.parents[1] / "whole" / path.name, path)


def read_mds(path):
    whole = path.parents[1] / "whole"
    shutil.copy(path, whole)
    mosaic.read(whole, path.parents[1] / "cache")


def read_npz(path):
    with np.load(path) as archive:
        for name in archive:
            archive[name]


CASES = {
    "npy": ("a.npy", lambda path: np.save(path, ARRAY), np.load),
    "npz": ("a.npz", lambda path: np.savez(path, x=ARRAY), read_npz),
    "npz_deflated": ("a.npz", lambda path: np.savez_compressed(path, x=ARRAY), read_npz),
    "parquet_plain": parquet(FLAT, compression="none", use_dictionary=False),
    "parquet_dictionary": parquet(FLAT, compression="snappy"),
    "parquet_checksums": parquet(FLAT, compression="zstd", write_page_checksum=True),
    "parquet_nested": parquet(NESTED, compression="none", use_dictionary=False),
    "parquet_nested_v2": parquet(NESTED, compression="zstd", data_page_version="2.0"),
    "orc": orc_table(FLAT),
    "orc_nested": orc_table(NESTED, compression="zlib"),
    "arrow_stream": arrow(NESTED, pa.ipc.new_stream, pa.ipc.open_stream),
    "arrow_file": arrow(FLAT, pa.ipc.new_file, pa.ipc.open_file, compression="lz4"),
    "hdf5": hdf5(),
    "hdf5_chunked": hdf5(chunks=(3, 8), compression="gzip", shuffle=True, fletcher32=True),
    "hdf5_checksummed": hdf5("v110", chunks=(3, 8)),
    "hdf5_growing": hdf5("latest", chunks=(1, 8), maxshape=(None, 8), compression="gzip"),
    "hdf5_strings": hdf5(data=["one", "three", "eleven"]),
    "zarr": zarr_array(),
    "zarr_sharded": zarr_array(shards=(6, 8), compressors=zarr.codecs.GzipCodec()),
    "zarr_v2": zarr_array(zarr_format=2, compressors=numcodecs.Blosc("lz4")),
    "adios2": ("a.bp", write_adios2, read_adios2),
    "tfrecord": ("a.tfrecord", write_tfrecord, read_tfrecord),
    "webdataset": tar("a.tar", "w"),
    "webdataset_gzip": tar("a.tar.gz", "w:gz"),
    "lmdb": ("a.lmdb", write_lmdb, read_lmdb),
    "csv": ("a.csv", write_csv, read_csv),
    "csv_gzip": ("a.csv.gz", write_csv, read_csv),
    "jsonl": jsonl("a.jsonl"),
    "jsonl_zstd": jsonl("a.jsonl.zst", zstd.compress, zstd.decompress),
    "mds": ("shard.00000.mds", write_mds, read_mds),
    "safetensors": (
        "a.safetensors",
        lambda path: safetensors.numpy.save_file({"a": ARRAY, "b": ARRAY[:2]}, path, {"k": "v"}),
        safetensors.numpy.load_file,
    ),
    "png": image("a.png", transparency=(1, 2, 3)),
    "jpeg": image("a.jpg"),
}


def refusal(read, path):
    """The library's complaint, or None. It runs in a child, because some libraries crash or loop on damage."""
    receiver, sender = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            for fatal in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE):
                signal.signal(fatal, signal.SIG_DFL)
            signal.alarm(5)
            resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
            warnings.simplefilter("ignore")
            read(path)
        except MemoryError:
            pass
        except Exception as error:  # noqa: BLE001
            os.write(sender, f"{type(error).__name__}: {error}"[:160].encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(sender)
    with open(receiver, "rb") as pipe:
        complaint = pipe.read().decode()
    os.waitpid(child, 0)
    return complaint or None


def damages(files):
    """Lists damages as a file, an offset and the new byte. Long runs of zeros are padding, and are left out."""
    found = []
    for file, sound in files.items():
        for offset, byte in enumerate(sound):
            if any(sound[max(0, offset - 12) : offset + 12]):
                found += [(file, offset, new) for new in sorted({0, byte ^ 1, byte ^ 0x10, byte ^ 0xFF} - {byte})]
    return sorted(random.Random(1).sample(found, min(DAMAGES, len(found))))


def passes(folder, decode):
    command = [WLRUN, "exec", "w.wl", "--data", "data", "--set", f"p.decode={decode}", "--format", "json"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, check=False, timeout=60)
    assert ran.returncode in (0, 2, 3) and b"internal error" not in ran.stderr, ran.stderr
    shutil.rmtree(folder / "wl-results", ignore_errors=True)
    return ran.returncode == 0 and json.loads(ran.stdout)["status"] == "complete"


@pytest.mark.parametrize("case", CASES)
def test_wlrun_refuses_what_the_library_refuses(tmp_path, case):
    name, write, read = CASES[case]
    path = tmp_path / "data" / name
    path.parent.mkdir()
    write(path)
    (tmp_path / "w.wl").write_text(
        f'workload w {{ dataset d {{ existing = "{name}" }}; phase p {{ read = d; cache = keep }} }}'
    )
    assert refusal(read, path) is None
    assert passes(tmp_path, "verify") and passes(tmp_path, "full")

    files = {file: file.read_bytes() for file in sorted(path.parent.rglob("*")) if file.is_file()}
    refused, missed = 0, []
    for file, offset, new in damages(files):
        sound = files[file]
        file.write_bytes(sound[:offset] + bytes([new]) + sound[offset + 1 :])
        if complaint := refusal(read, path):
            refused += 1
            if decodes := [decode for decode in ("verify", "full") if passes(tmp_path, decode)]:
                missed.append(f"{file.name}[{offset}] {sound[offset]:02x}->{new:02x} {decodes}: {complaint!r}")
        file.write_bytes(sound)
    assert refused > 0
    assert not missed, f"{len(missed)} of {refused}:\n" + "\n".join(missed)
