"""A selection reads the column chunks that PyArrow lists, and finds the values that PyArrow does."""

import json
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from conftest import checksum, wlrun
from pyarrow import orc

WIDE = """files = 2; samples_per_file = 2500; samples_per_chunk = 1000
    column label { type = float32 }
    column dense { type = float32; count = 30; coverage = 50%; popularity = zipf(1.2) }"""
SPARSE = "\ncolumn ids { type = int64; count = 10; length = uniform(0, 7); coverage = 40%; popularity = zipf(1) }"


def ops(folder, *flags):
    lines = map(json.loads, wlrun(folder, "plan", "w.wl", "--ops", *flags).splitlines())
    return [(line["path"].rsplit("/", 1)[-1], line["offset"], line["length"]) for line in lines]


def column_chunks(paths):
    """Each chunk's range, with its top-level column."""
    for path in paths:
        metadata = pq.ParquetFile(path).metadata
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                start = chunk.dictionary_page_offset if chunk.has_dictionary_page else chunk.data_page_offset
                yield (path.name, start, chunk.total_compressed_size), chunk.path_in_schema.split(".")[0]


def values_of(table):
    for column in table.columns:
        flat = (pc.list_flatten(column) if pa.types.is_list(column.type) else column).drop_null()
        if pa.types.is_string(flat.type):
            yield from (text.encode() for text in flat.to_pylist())
        else:
            yield from (value.tobytes() for value in flat.to_numpy())


@pytest.mark.parametrize("extra", ["", "compression = zstd", "column_order = popular"])
def test_some_reads_the_same_whole_columns_everywhere(workload, tmp_path, extra):
    stream = "read = data | select(label, some(dense, 10%), some(ids, 2)); decode = full"
    table = workload(f"format = parquet; {WIDE}{SPARSE}\n{extra}", stream)
    paths = table.generate()
    chunks, read = dict(column_chunks(paths)), ops(tmp_path)
    names = {chunks[range_] for range_ in read}
    assert sorted(name.split("_")[0] for name in names) == ["dense"] * 3 + ["ids"] * 2 + ["label"]
    assert read == [range_ for range_, name in chunks.items() if name in names]
    useful = sum(len(value) for path in paths for value in values_of(pq.read_table(path, columns=list(names))))
    phase = table.run("exec")["phases"][0]
    assert (phase["bytes"], phase["decoded_bytes"], phase["requests"]) == (useful, useful, len(read))
    assert phase["request_sizes"]["p50"] == pytest.approx(
        np.quantile([n for *_, n in read], 0.5, method="lower"), rel=0.01
    )


def theirs(rows=3000):
    generator = np.random.default_rng(3)
    numbers = {
        f"f{n}": pa.array(generator.random(rows, np.float32), mask=generator.random(rows) < 0.3) for n in range(12)
    }
    lists = [list(generator.integers(0, 50, row % 5)) if row % 7 else None for row in range(rows)]
    others = {"ids": pa.array(lists, pa.list_(pa.int64())), "city": [f"c{row % 9}" for row in range(rows)]}
    return pa.table(numbers | others)


@pytest.mark.parametrize("coalesce", ["", "| coalesce(gap: 1 MB)"])
@pytest.mark.parametrize("format_", ["parquet", "orc"])
def test_existing_tables_decode_to_their_selected_values(existing, format_, coalesce):
    table, path = theirs(), existing / f"t.{format_}"
    if format_ == "orc":
        orc.write_table(table, path, stripe_size=1, batch_size=1100, dictionary_key_size_threshold=1)
        assert orc.ORCFile(path).nstripes > 1
    else:
        pq.write_table(table, path, row_group_size=1100)
    names = ["f1", "f10", "f11", "ids", "city"]
    for stream in ("data", "data | chunks | shuffle"):
        phase = existing.read(f'{stream} | select("f1*", "ids", "city") {coalesce}')
        assert (phase["samples"], phase["checksum"]) == (3000, checksum(values_of(table.select(names))))
    if format_ == "parquet" and not coalesce:
        listed = [range_ for range_, name in column_chunks([path]) if name in names]
        assert sorted(ops(existing.work, "--data", existing.folder)) == listed


def test_coalescing_joins_chunks_no_further_apart_than_the_gap(workload, tmp_path):
    table = workload(f"format = parquet; {WIDE}", 'read = data | chunks | select("*[015]") | coalesce(gap: 7 kB)')
    joined, last = [], None
    for (path, start, size), name in column_chunks(table.generate()):
        if name == "label":
            last = None
        elif name[-1] in "015" and last is not None and start - last <= 7000:
            joined[-1], last = (path, joined[-1][1], start + size - joined[-1][1]), start + size
        elif name[-1] in "015":
            joined, last = [*joined, (path, start, size)], start + size
    assert ops(tmp_path) == joined


def test_a_map_holds_what_the_flat_columns_do(workload):
    table = workload(f"format = parquet; {WIDE}{SPARSE}")
    flat = pq.read_table(table.generate()[0])
    table.run("gen", "--data", "maps", "--set", "data.column_layout=map")
    mapped = pq.read_table(min((table.folder / "maps/w/data").glob("*.parquet")))
    assert mapped.column_names == ["label", "dense", "ids"]
    for block, key, name in [("dense", 7, "dense_07"), ("ids", 9, "ids_9")]:
        assert [dict(row).get(key) for row in mapped[block].to_pylist()] == flat[name].to_pylist()


def test_partitions_are_those_of_hive(workload, existing):
    table = workload("format = parquet; files = 6; partitions = 3; samples_per_file = 5; column x { type = int32 }")
    table.run("gen")
    found = ds.dataset(table.folder / "wl-data/w/data", partitioning="hive").to_table()
    assert found["date"].to_pylist() == [f"2020-01-0{day}" for day in (1, 2, 3) for _ in range(10)]

    days = pa.table({"day": ["2024-02-28", "2024-02-29", "2024-03-01"] * 4, "x": pa.array(range(12), pa.int32())})
    pq.write_to_dataset(days, existing.folder, partition_cols=["day"])
    chosen = days.filter(pc.field("day") >= "2024-02-29").select(["x"])
    for stage in ('partitions(from: "2024-02-29")', "partitions(last: 2)"):
        assert existing.read(f"data | {stage}")["checksum"] == checksum(values_of(chosen))


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_generated_orc_holds_what_parquet_does(workload, codec):
    table = workload(
        f"format = orc; compression = {codec}; {WIDE}", "read = data | select(some(dense, 3)); decode = full"
    )
    file = orc.ORCFile(table.generate()[0])
    table.run("gen", "--data", "other", "--set", "data.format=parquet")
    expected = pq.read_table(min((table.folder / "other/w/data").glob("*.parquet")))
    assert (file.nstripes, file.read().to_pydict()) == (3, expected.to_pydict())
    phase = table.run("exec")["phases"][0]
    assert phase["bytes"] == phase["decoded_bytes"] == pytest.approx(3 * 5000 * 0.5 * 4, rel=0.05)


@pytest.mark.parametrize("version", ["0.11", "0.12"])
def test_orc_lists_of_any_length_decode(existing, version):
    generator = np.random.default_rng(5)
    outliers = np.where(generator.random(600) < 0.02, 70_000, generator.integers(0, 4, 600))
    lengths = np.concatenate([[3] * 5, range(300), generator.integers(0, 99, 600), outliers, np.arange(40, 0, -1) ** 2])
    offsets = np.cumsum([0, *lengths])
    lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), np.ones(offsets[-1], np.int8))
    orc.write_table(pa.table({"ids": lists}), existing / "t.orc", file_version=version)
    assert existing.read(decode="full")["decoded_bytes"] == lengths.sum()


def test_an_orc_list_of_absurd_length_is_named(existing):
    path = existing / "t.orc"
    orc.write_table(pa.table({"ids": [[1] * length for length in (900, 7, 500, 30)]}), path)
    # A direct run of four 16-bit lengths becomes one of a single length of 2^40.
    run = bytes([0x5E, 3]) + np.array([900, 7, 500, 30], ">u2").tobytes()
    assert path.read_bytes().count(run) == 1
    path.write_bytes(path.read_bytes().replace(run, bytes([0x7E, 0]) + (2**40).to_bytes(8, "big")))
    (error,) = existing.run("read = data; decode = full", status=3)["errors"]
    assert "t.orc" in error["message"]
    assert "column `ids` claims over 2^30 values" in error["message"]


@pytest.mark.parametrize(("compress", "dedup"), [(1, 1), (2, 1), (4, 1), (1, 3), (2.5, 1.5)])
def test_content_reduces_by_the_ratios_asked_for(workload, compress, dedup):
    ratios = f"compress_ratio = {compress}; dedup_ratio = {dedup}"
    data = workload(f"format = raw; files = 3; file_size = 2 MiB; {ratios}", "read = data; decode = verify")
    stored = b"".join(path.read_bytes() for path in data.generate())
    blocks = {stored[start : start + 4096] for start in range(0, len(stored), 4096)}
    assert len(stored) / 4096 / len(blocks) == pytest.approx(dedup, rel=0.02)
    assert 4096 * len(blocks) / sum(len(zlib.compress(block)) for block in blocks) == pytest.approx(compress, rel=0.08)
    assert data.run("exec")["status"] == "complete"


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_files_of_one_table_may_differ_in_their_schemas(existing, version):
    table, values = theirs(), []
    for number, names in enumerate(
        [["f1", "ids"], ["f1", "ids"], ["f2", "ids", "f1"], ["f1", "ids"], ["f1", "city", "ids"]]
    ):
        part = table.select(names).slice(100 * number)
        pq.write_table(
            part, existing / f"{number}.parquet", compression="zstd", data_page_version=version, data_page_size=999
        )
        values += values_of(part.select(["f1", "ids"]))
    assert existing.read('data | select("f1", "ids")')["checksum"] == checksum(values)


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        ([2, 9, 10], "`10` comes before `2`"),
        (["2024-1-9", "2024-1-10", "2024-1-11"], "`2024-1-11` comes before `2024-1-9`"),
        (["12-30-2023", "12-31-2023", "01-01-2024"], "year last"),
        (["2024-01-01", "2024-01-02", None], "__HIVE_DEFAULT_PARTITION__"),
    ],
)
def test_partitions_that_path_order_jumbles_are_refused(existing, days, cause):
    pq.write_to_dataset(pa.table({"day": days, "x": [1, 2, 3]}), existing.folder, partition_cols=["day"])
    (error,) = existing.run("read = data | partitions(last: 2)", status=2)["errors"]
    assert cause in str(error)
