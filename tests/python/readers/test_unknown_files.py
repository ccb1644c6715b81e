"""A file that wlrun has no format for is named in an error, and is read only as `raw`."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import wave
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from conftest import wlrun

NOISE = np.random.default_rng(5).bytes(3000)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(member):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, NOISE)

    return written(write)


def write_sound(buffer):
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(NOISE)


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (a)")
    content = connection.serialize()
    connection.close()
    return content


FILES = [
    ("a.tar.xz", lzma.compress(NOISE), "xz"),
    ("a.lzma", lzma.compress(NOISE, lzma.FORMAT_ALONE), "lzma"),
    ("a.csv.bz2", bz2.compress(NOISE), "bzip2"),
    ("a.nii.gz", gzip.compress(NOISE), "gzip"),
    ("a.zst", pa.compress(NOISE, "zstd", asbytes=True), "zstd"),
    ("a.lz4", pa.compress(NOISE, "lz4", asbytes=True), "lz4"),
    ("a.zip", zipped("a.txt"), "ZIP"),
    ("pytorch_model.bin", zipped("archive/data.pkl"), "PyTorch"),
    *((f"a{protocol}.pkl", pickle.dumps({"a": NOISE}, protocol), "pickle") for protocol in (2, 3, 4, 5)),
    ("a.db", database(), "SQLite"),
    ("a.wav", written(write_sound), "WAV"),
    ("tokens.bin", POINTER, "Git LFS"),
    ("a.xyz", NOISE, "a format that wlrun knows"),
    ("corpus.txt", b"Some words.\n", "a format that wlrun knows"),
]


@pytest.mark.parametrize(("name", "content", "cause"), FILES, ids=[name for name, *_ in FILES])
def test_an_unknown_file_is_named_and_raw_is_the_way_on(existing, name, content, cause):
    (existing / name).write_bytes(content)
    for refused in (existing.inspect(status=2), existing.run("read = data", status=2)):
        (error,) = refused["errors"]
        assert error["code"] == "unknown_format"
        assert cause in error["message"].replace(str(existing / name), "")
        assert "format = raw" in error["help"]
    found = existing.inspect("--as", "raw")
    assert (found["format"], found["samples"], found["bytes"]) == ("raw", 1, len(content))
    assert existing.read(fields="format = raw")["bytes"] == len(content)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.tar", "a.npz", "a.jpg", "a.safetensors", "a.tfrecord"])
@pytest.mark.parametrize(("content", "cause"), [(POINTER, "Git LFS"), (lzma.compress(NOISE), "xz")], ids=["lfs", "xz"])
def test_a_file_that_is_not_what_its_extension_says(existing, name, content, cause):
    (existing / name).write_bytes(content)
    assert cause in existing.error("unknown_format")["message"].replace(str(existing.folder), "")


def test_a_header_that_looks_like_a_magic_number_is_text(existing):
    (existing / "a.csv").write_text("selftype,GGUF\na,1\nb,2\n")
    assert existing.inspect()["samples"] == 2


def test_a_small_table_does_not_stand_for_the_unknown_data_beside_it(existing):
    (existing / "a.wav").write_bytes(written(write_sound))
    (existing / "labels.csv").write_text("file,label\na.wav,1\n")
    assert "WAV" in existing.inspect(status=2)["errors"][0]["message"]
    assert existing.inspect("--as", "csv")["glob"] == "**/*.csv"
    wlrun(existing.work, "init", existing.folder, status=2)
    wlrun(existing.work, "init", existing.folder, "--as", "raw")
    planned = json.loads(wlrun(existing.work, "plan", "workload.wl", "--format", "json"))
    assert planned["datasets"][0]["bytes"] == (existing / "a.wav").stat().st_size


@pytest.mark.parametrize(("name", "content"), [("a.bin", NOISE), ("__0_0.distcp", zipped("a"))], ids=["bin", "distcp"])
def test_plain_bytes_are_raw_with_a_warning(existing, name, content):
    (existing / name).write_bytes(content)
    assert "no format that wlrun knows" in existing.inspect()["notes"][0]
    for fields, is_warned in [("", True), ("format = raw", False)]:
        result = existing.run("read = data", fields=fields)
        assert result["phases"][0]["bytes"] == len(content)
        assert ("assumed_raw" in [warning["code"] for warning in result["warnings"]]) == is_warned


def test_a_pointer_among_plain_files_is_found(existing):
    (existing / "a.bin").write_bytes(NOISE)
    (existing / "b.bin").write_bytes(POINTER)
    assert "b.bin" in existing.inspect(status=2)["errors"][0]["message"]


def test_wlrun_knows_its_own_checkpoints(tmp_path):
    (tmp_path / "w.wl").write_text("workload w { ranks = 2; model m { size = 1 MB; zero = 3 }; phase p { save = m } }")
    wlrun(tmp_path, "exec", "w.wl")
    found = json.loads(wlrun(tmp_path, "inspect", "wl-data", "--format", "json"))
    assert found["format"] == "raw"
    assert not any("no format" in note for note in found["notes"])
