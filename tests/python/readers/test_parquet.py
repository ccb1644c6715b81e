"""PyArrow and wlrun read each other's files."""

import json
import struct

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from conftest import wlrun

CLICKS = """format = parquet; samples_per_file = 50_000; samples_per_chunk = 22_000
    column label { type = float32 }
    column age { type = uint8; coverage = 70% }
    column dense { type = float16; count = 2; length = 4 }
    column ids { type = int64; length = uniform(0, 10); coverage = 40% }"""


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "lz4", "gzip"])
def test_columns_row_groups_and_codecs(workload, codec):
    clicks = workload(f"compression = {codec}; {CLICKS}")
    file = pq.ParquetFile(*clicks.generate())
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    assert [group.num_rows for group in groups] == [22_000, 22_000, 6000]
    assert groups[0].column(0).compression.startswith(codec.replace("none", "uncompressed").upper())

    table = file.read()
    table.validate(full=True)
    assert table.column_names == ["label", "age", "dense_0", "dense_1", "ids"]
    values = [pc.list_flatten(column) if pa.types.is_list(column.type) else column for column in table.columns]
    assert [column.type for column in values] == [pa.float32(), pa.uint8(), pa.float16(), pa.float16(), pa.int64()]
    assert table["age"].null_count == pytest.approx(0.3 * 50_000, rel=0.03)
    assert table["ids"].null_count == pytest.approx(0.6 * 50_000, rel=0.03)
    assert pc.min_max(pc.list_value_length(table["ids"])).as_py() == {"min": 0, "max": 10}

    payload = sum(pc.count(column).as_py() * column.type.byte_width for column in values)
    phase = clicks.run("exec")["phases"][0]
    assert (phase["samples"], phase["bytes"]) == (50_000, payload)
    assert clicks.run("plan")["datasets"][0]["bytes"] == pytest.approx(payload, rel=0.01)


def test_a_sample_size_alone_makes_one_binary_column(workload):
    table = pq.read_table(*workload("format = parquet; samples_per_file = 9; sample_size = 512 B").generate())
    assert (table.column_names, table["data"].type) == (["data"], pa.binary())
    assert {len(value) for value in table["data"].to_pylist()} == {512}
    assert len(table["data"].unique()) == 9


def test_a_shape_makes_one_list_column(workload):
    table = pq.read_table(*workload("format = parquet; samples_per_file = 9; shape = [3, 5]; type = int32").generate())
    assert pc.list_flatten(table["data"]).type == pa.int32()
    assert pc.list_value_length(table["data"]).to_pylist() == [15] * 9


def test_single_rows_decode_from_their_pages(workload):
    clicks = workload(CLICKS, "read = data | samples | stride(7001); decode = full")
    (path,) = clicks.generate()
    phase = clicks.run("exec")["phases"][0]
    assert phase["samples"] == len(range(0, pq.ParquetFile(path).metadata.num_rows, 7001))


@pytest.mark.parametrize(
    "dataset",
    [
        CLICKS,
        "format = parquet; sample_size = 512 B",
        "format = parquet; samples_per_file = 5000; sample_size = normal(1 kB, stdev: 100 B)",
        "format = parquet; samples_per_file = 100; column c { type = float32; count = 200 }",
    ],
)
def test_the_plan_predicts_the_size_on_disk(workload, dataset):
    table = workload(dataset)
    planned = table.run("plan")["datasets"][0]
    (path,) = table.generate()
    assert planned["bytes"] + planned["framing_bytes"] == pytest.approx(path.stat().st_size, rel=0.05)


def nested_table(rows):
    return pa.table(
        {
            "id": list(range(rows)),
            "city": pa.array([["Oslo", None, "São Paulo"][row % 3] for row in range(rows)]).dictionary_encode(),
            "scores": [[row / 2] * (row % 4) for row in range(rows)],
            "user": [{"name": f"u{row}", "tags": [row, None]} if row % 5 else None for row in range(rows)],
            "extra": pa.array([[("k", row)] for row in range(rows)], pa.map_(pa.string(), pa.int64())),
        }
    )


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    if isinstance(value, str):
        return [value.encode()]
    return [] if value is None else [struct.pack("<d" if isinstance(value, float) else "<q", value)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"compression": "zstd", "row_group_size": 40},
        {"compression": "none", "use_dictionary": False, "data_page_version": "2.0"},
        {"write_page_index": True, "data_page_size": 64, "write_batch_size": 10, "row_group_size": 70},
    ],
)
def test_wlrun_reads_what_pyarrow_wrote(existing, settings):
    table = nested_table(150)
    with pq.ParquetWriter(existing / "a.parquet", table.schema) as writer:
        for start, rows in [(0, 7), (7, 0), (7, 23)]:
            writer.write_table(table.slice(start, rows))
    pq.write_table(table.slice(30), existing / "b.parquet", **settings)
    pq.write_table(table.slice(0, 0), existing / "no rows.parquet")
    (existing / "no bytes.parquet").touch()
    existing.agrees([b""] * 150, values=leaves(table.to_pylist()))
    found = existing.inspect()
    assert (found["files"], found["samples"], found["columns"][1]["name"]) == (4, 150, "city")


def test_hive_partitions_with_the_clutter_of_spark(existing):
    pq.write_to_dataset(pa.table({"day": [1, 1, 2, 3], "x": [1.0, 2.0, 3.0, 4.0]}), existing.folder, ["day"])
    for name in ["_SUCCESS", "._SUCCESS.crc", "day=1/.part.parquet.crc", "_temporary/0/x.parquet", "_metadata"]:
        (existing / name).write_bytes(b"clutter")
    existing.agrees([b""] * 4, values=leaves([1.0, 2.0, 3.0, 4.0]))
    assert existing.inspect()["files"] == 3


def test_brotli_is_read_but_not_decoded(existing):
    pq.write_table(nested_table(9), existing / "a.parquet", compression="brotli")
    assert existing.read(decode="none")["samples"] == 9
    assert "brotli" in existing.run("read = data; decode = full", status=2)["errors"][0]["message"]


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_select_reads_only_the_chunks_of_its_columns(workload, codec):
    clicks = workload(f"compression = {codec}; {CLICKS}", 'read = data | chunks | select(label, "dense_1")')
    file = pq.ParquetFile(*clicks.generate())
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in (0, 3)]
    ops = [json.loads(line) for line in wlrun(clicks.folder, "plan", "w.wl", "--ops").splitlines()]
    assert [(op["offset"], op["length"]) for op in ops] == [
        (chunk.data_page_offset, chunk.total_compressed_size) for chunk in chunks
    ]
    for decode in ("none", "verify", "full"):
        phase = clicks.run("exec", "--set", f"p.decode={decode}")["phases"][0]
        assert (phase["samples"], phase["bytes"]) == (50_000, 50_000 * (4 + 4 * 2))


def test_select_names_the_columns_of_existing_files(existing):
    table = pa.table({"id": range(1000), "text": ["x" * 100] * 1000, "score": [0.5] * 1000})
    pq.write_table(table, existing / "t.parquet", row_group_size=300)
    phase = existing.read('data | select("id", "sc*")', decode="full")
    assert (phase["samples"], phase["decoded_bytes"]) == (1000, 16_000)
    assert existing.run('read = data | select("scroe")', status=2)["errors"][0]["code"] == "unknown_name"


def test_a_page_index_that_claims_billions_of_pages_is_named(existing):
    path = existing / "a.parquet"
    pq.write_table(pa.table({"id": range(100)}), path, write_page_index=True, use_dictionary=False)
    # A list of one page, whose offset is 4.
    index = b"\x19\x1c\x16\x08"
    assert path.read_bytes().count(index) == 1
    start, data = path.read_bytes().index(index), bytearray(path.read_bytes())
    data[start : start + 7] = b"\x19\xfc\xff\xff\xff\xff\x07"
    path.write_bytes(data)
    assert "more pages" in existing.run("read = data | samples", status=3)["errors"][0]["message"]


def test_a_dictionary_offset_of_zero_means_none(existing):
    path = existing / "a.parquet"
    pq.write_table(pa.table({"id": range(100)}), path, use_dictionary=False)
    # After `data_page_offset`, which is 4, comes field 12. Old parquet-mr puts an 11 with 0 between them.
    plain, blank = b"\x26\x08\x3c", b"\x26\x08\x26\x00\x1c"
    data = path.read_bytes()
    assert data.count(plain) == 1
    (length,) = struct.unpack("<I", data[-8:-4])
    path.write_bytes(data[:-8].replace(plain, blank) + struct.pack("<I", length + 2) + b"PAR1")
    assert pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset == 0
    existing.agrees([b""] * 100, values=leaves(list(range(100))))


@pytest.mark.parametrize("stream", ["data", "data | samples"])
def test_a_list_whose_levels_do_not_add_up_is_refused(existing, stream):
    path = existing / "a.parquet"
    table = pa.table({"x": [[row, row + 1, row + 2] for row in range(20)]})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)
    # A run of 60 definition levels of 3 becomes one of 0.
    path.write_bytes(path.read_bytes().replace(b"\x78\x03", b"\x78\x00", 1))
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(path).validate(full=True)
    result = existing.run(f"read = {stream}; decode = verify", status=3)
    assert "continue a list that is null" in result["errors"][0]["message"]


def test_metadata_need_not_be_utf8(existing):
    pq.write_table(pa.table({"x": [b"a", b"b"]}, metadata={b"pickle\xff": b"\x80\x04\xfe"}), existing / "t.parquet")
    existing.agrees([b"a", b"b"])
