"""Arrow streams and files hold what PyArrow says they hold, and a row costs only its own bytes."""

import datetime
import decimal
import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import wlrun
from pyarrow import feather

from against_pyarrow import summary, values_of

COLUMNS = """files = 2; samples_per_file = 250; samples_per_chunk = 100
    column label { type = uint8 }
    column dense { type = float32; count = 3; coverage = 50% }
    column ids { type = int64; length = uniform(0, 7); coverage = 60% }"""


def every_type(rows=21):
    def column(value, kind=None):
        return pa.array([None if row % 5 == 3 else value(row) for row in range(rows)], kind)

    def words(row):
        return [f"word {row} " * (n + 1) for n in range(row % 3)]

    numbers = column(int, pa.int32())
    texts = column(lambda row: "é" * row)
    codes = pa.array([row % 2 for row in range(rows)], pa.int8())
    return pa.table(
        {
            "flag": column(lambda row: row % 3 == 0),
            "number": numbers,
            "time": column(lambda row: datetime.datetime(1960 + row, 1, 1, tzinfo=datetime.UTC)),
            "price": column(lambda row: decimal.Decimal(row) / 4),
            "text": texts,
            "large": texts.cast(pa.large_string()),
            "view": texts.cast(pa.string_view()),
            "hash": column(lambda row: bytes([row]) * 3, pa.binary(3)),
            "nothing": pa.nulls(rows),
            "words": column(words, pa.large_list(pa.string())),
            "viewed_words": column(words, pa.list_(pa.string_view())),
            "matrix": column(lambda row: [[row] * (row % 4), None, [1]], pa.list_(pa.list_(pa.int16()))),
            "embedding": column(lambda row: [row, 0.5], pa.list_(pa.float32(), 2)),
            "windows": column(lambda row: [row] * (row % 3), pa.list_view(pa.int8())),
            "image": column(lambda row: {"bytes": bytes(row), "path": None if row % 2 else "a.png"}),
            "tags": column(lambda row: [("k", row)], pa.map_(pa.string(), pa.int64())),
            "city": column(lambda row: f"city {row % 4}").dictionary_encode(),
            "cities": column(words, pa.list_(pa.dictionary(pa.int8(), pa.string()))),
            "runs": pa.RunEndEncodedArray.from_arrays([4, 5, rows], ["a", None, "ccc"]),
            "sparse": pa.UnionArray.from_sparse(codes, [numbers, texts]),
            "dense": pa.UnionArray.from_dense(codes, pa.array(np.arange(rows) // 2, pa.int32()), [numbers, texts]),
        }
    )


def write(path, table, new=pa.ipc.new_stream, rows=8, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)


def ranges(folder, *flags):
    lines = map(json.loads, wlrun(folder, "plan", "w.wl", "--ops", *flags).splitlines())
    return [(line["offset"], line["length"]) for line in lines]


def refusal(existing, status=3):
    (error,) = existing.run("read = data; decode = full", status=status)["errors"]
    return error["message"]


@pytest.mark.parametrize(
    ("new", "options"),
    [
        (pa.ipc.new_stream, {}),
        (pa.ipc.new_stream, {"compression": "zstd"}),
        (pa.ipc.new_stream, {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}),
        (pa.ipc.new_file, {}),
        (pa.ipc.new_file, {"compression": "lz4"}),
    ],
)
def test_every_type_decodes_to_its_values(existing, new, options):
    table = every_type()
    write(existing / "t.arrow", table, new, **options)
    full = existing.agrees(range(table.num_rows), [value for column in table.columns for value in values_of(column)])
    assert full["decoded_bytes"] == summary(table)[1]
    assert full["bytes"] + full["overhead_bytes"] == (existing / "t.arrow").stat().st_size
    for stream in ("data", "data | samples | shuffle | group(4) | coalesce(gap: 100 B)"):
        phase = existing.read(f'{stream} | select("image", "cit*")')
        rows, _, checksum = summary(table.select(["image", "city", "cities"]))
        assert (phase["samples"], phase["checksum"]) == (rows, checksum)


def test_a_row_reads_only_its_offsets_and_values(existing, blobs):
    table = pa.table({"image": blobs, "unused": blobs, "label": np.arange(len(blobs))})
    path = existing / "data-00000-of-00001.arrow"
    write(path, table, rows=16)
    # The addresses of a mapped file's buffers show where PyArrow finds each value.
    mapped = pa.memory_map(str(path)).read_buffer()
    expected = []
    for batch in pa.ipc.open_stream(mapped):
        _, offsets, data = batch["image"].buffers()
        starts = np.frombuffer(offsets, np.int32).tolist()
        for row in range(batch.num_rows):
            expected.append((offsets.address + 4 * row, 8))
            expected.append((data.address + starts[row], starts[row + 1] - starts[row]))
            expected.append((batch["label"].buffers()[1].address + 8 * row, 8))
    phase = existing.read('data | samples | select("image", "label")', settings="io = mmap")
    assert ranges(existing.work, "--data", existing.folder) == [(at - mapped.address, size) for at, size in expected]
    assert (phase["bytes"], phase["overhead_bytes"]) == (sum(map(len, blobs)) + 8 * 40, 8 * 40)


@pytest.mark.parametrize("deltas", [False, True])
def test_each_batch_decodes_with_its_own_dictionary(existing, deltas):
    dictionaries = [["a", "bb"], ["a", "bb", "ccc"], ["dddd", "a"]]
    chunks = [pa.DictionaryArray.from_arrays([0, len(words) - 1, 1], words) for words in dictionaries]
    write(existing / "t.arrow", pa.table({"word": pa.chunked_array(chunks)}), emit_dictionary_deltas=deltas)
    existing.agrees([word.encode() for chunk in chunks for word in chunk.to_pylist()])


def test_streams_and_files_are_known_by_their_content(existing):
    table = pa.table({"x": range(20)}, metadata={b"\xff": b"\xfe\x00"})
    write(existing / "stream", table)
    write(existing / "file", table, pa.ipc.new_file)
    feather.write_feather(table, existing / "t.feather")
    write(existing / "no rows.arrow", table.slice(0, 0))
    # The mark at a stream's end is optional.
    (existing / "open.arrow").write_bytes((existing / "stream").read_bytes()[:-8])
    found = existing.inspect()
    assert (found["format"], found["files"], found["samples"]) == ("arrow", 5, 80)


def test_a_saved_hugging_face_dataset_is_read_by_rows(existing):
    write(existing / "train/data-00000-of-00001.arrow", pa.table({"x": range(20)}))
    for name in ("dataset_dict.json", "train/state.json", "train/dataset_info.json"):
        (existing / name).write_text("{}")
    assert existing.read()["samples"] == 20
    wlrun(existing.work, "init", existing.folder)
    assert "extends hf_arrow" in (existing.work / "workload.wl").read_text()


@pytest.mark.parametrize("name", ["t.feather", "t"])
def test_feather_v1_is_named(existing, name):
    with warnings.catch_warnings(action="ignore"):
        feather.write_feather(pa.table({"x": range(20)}), existing / name, version=1)
    assert "Feather v1" in existing.error("unsupported")["message"]


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_truncated_file_is_short(existing, new):
    path = existing / "t.arrow"
    write(path, pa.table({"x": range(200)}), new, rows=100)
    path.write_bytes(path.read_bytes()[:-500])
    assert [error["code"] for error in existing.run("read = data", status=3)["errors"]] == ["short_file"]


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
def test_generated_streams_hold_what_parquet_does(workload, codec):
    stream = 'read = data | samples | shuffle | select(ids, "dense_1"); decode = verify'
    table = workload(f"format = arrow; compression = {codec}; {COLUMNS}", stream)
    paths = table.generate()
    assert [path.suffix for path in paths] == [".arrow"] * 2
    found = [pa.ipc.open_stream(path).read_all() for path in paths]
    found[0].validate(full=True)
    assert [batch.num_rows for batch in found[0].to_batches()] == [100, 100, 50]
    table.run("gen", "--data", "other", "--set", "data.format=parquet")
    assert found[0].equals(pq.read_table(min((table.folder / "other/w/data").glob("*.parquet"))))
    phase = table.run("exec")["phases"][0]
    assert phase["bytes"] == summary(pa.concat_tables(found).select(["ids", "dense_1"]))[1]


@pytest.mark.parametrize("sample", ["sample_size = uniform(1 kB, 3 kB)", "shape = [40, 50]; type = uint8"])
def test_generated_rows_are_read_alone_as_planned(workload, sample):
    table = workload(f"format = arrow; samples_per_file = 1500; {sample}", "read = data | samples | shuffle; io = mmap")
    (path,) = table.generate()
    found = pa.ipc.open_stream(path).read_all()
    assert [batch.num_rows for batch in found.to_batches()] == [1000, 500]
    payload = found["data"].nbytes - 4 * 1500
    assert path.stat().st_size == pytest.approx(payload + 4 * 1500, abs=1000)
    planned = table.run("plan")["phases"][0]
    phase = table.run("exec")["phases"][0]
    assert (phase["bytes"], phase["overhead_bytes"], phase["requests"]) == (payload, 8 * 1500, 2 * 1500)
    assert planned["requests_per_epoch"] == phase["requests"]
    assert planned["bytes_per_epoch"] == pytest.approx(payload, rel=0.03)
