"""ORC that PyArrow or pyorc writes decodes to their values, and PyArrow reads the ORC that wlrun generates."""

import datetime
import zoneinfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyorc
import pytest
from conftest import wlrun
from pyarrow import orc

from against_pyarrow import summary

NESTED = """samples_per_file = 1500; samples_per_chunk = 700
    column flag { type = int8; coverage = 70% }
    column dense { type = float32; count = 3; coverage = 50% }
    column bytes { type = int8; length = 200 }
    column codes { type = int16; length = uniform(0, 3) }
    column tokens { type = int32; length = uniform(250, 300); coverage = 10% }
    column weights { type = float64; length = 2; coverage = 99.9% }
    column ids { type = int64; count = 2; length = uniform(0, 7); coverage = 40% }"""


def assert_decodes_as_in_pyarrow(existing, path):
    phase = existing.read()
    rows, _, checksum = summary(orc.read_table(path))
    assert (phase["samples"], phase["checksum"]) == (rows, checksum)


@pytest.mark.parametrize(
    "fields",
    [
        NESTED,
        *(f"{NESTED}\ncompression = {codec}" for codec in ("snappy", "zstd", "lz4", "gzip")),
        f"{NESTED}\ncolumn_layout = map",
        "samples_per_file = 1500; samples_per_chunk = 700; shape = [3, 4]; type = int32",
    ],
    ids=["plain", "snappy", "zstd", "lz4", "gzip", "map", "array"],
)
def test_generated_lists_hold_what_parquet_does(workload, fields):
    table = workload(f"format = orc; {fields}", "read = data; decode = verify")
    file = orc.ORCFile(*table.generate())
    table.run("gen", "--data", "other", "--set", "data.format=parquet")
    expected = pq.read_table(*(table.folder / "other/w/data").glob("*.parquet"))
    assert file.nstripes == 3
    assert file.read().cast(expected.schema).equals(expected)
    assert table.run("exec")["phases"][0]["samples"] == 1500


def test_unsigned_arrays_cannot_be_generated(workload):
    (error,) = workload("format = orc; shape = [4]; type = uint8").run("gen", status=2)["errors"]
    assert "no unsigned integers" in error["message"]


@pytest.mark.parametrize(("version", "codec"), [("0.11", "uncompressed"), ("0.12", "zstd")])
def test_timestamps_before_1970_decode(existing, version, codec):
    generator = np.random.default_rng(1)
    edges = [-1, -500_000_000, -999_999_999, -1_000_000_000, -1_000_000_001, 0, 1, *[-1_500_000_000] * 9]
    outliers = np.where(generator.random(600) < 0.02, -123_456_789, -generator.integers(1, 50, 600))
    nanoseconds = np.concatenate(
        [edges, outliers, np.arange(-300, 300) * 1001, generator.integers(-(2**62), 2**62, 600)]
    )
    times = pa.array(nanoseconds, pa.timestamp("ns"), mask=np.arange(len(nanoseconds)) % 50 == 49)
    columns = {
        "t": times,
        "utc": times.cast(pa.timestamp("ns", "UTC")),
        "in": pa.StructArray.from_arrays([times], ["t"]),
    }
    orc.write_table(pa.table(columns), existing / "t.orc", file_version=version, compression=codec)
    assert orc.read_table(existing / "t.orc")["t"].combine_chunks().equals(times)
    assert_decodes_as_in_pyarrow(existing, existing / "t.orc")


def test_timestamps_are_on_the_writers_clock(existing):
    zone = zoneinfo.ZoneInfo("America/Los_Angeles")
    times = [datetime.datetime(year, month, 1, 2, 3, 4, 5000, zone) for year in (1950, 2020, 2150) for month in (1, 7)]
    with (existing / "t.orc").open("wb") as file, pyorc.Writer(file, "struct<t:timestamp>", timezone=zone) as writer:
        writer.writerows((time,) for time in times)
    assert_decodes_as_in_pyarrow(existing, existing / "t.orc")


def test_timestamps_beyond_64_bits_of_nanoseconds_decode(existing):
    times = pa.array([-62_135_596_800, 253_402_300_799], pa.timestamp("s"))
    orc.write_table(pa.table({"valid_until": times}), existing / "t.orc")
    assert existing.read(decode="full")["decoded_bytes"] == 16


@pytest.mark.parametrize(
    ("schema", "rows", "values"),
    [
        ("int", [1, None, 3], [np.int32(1).tobytes(), np.int32(3).tobytes()]),
        ("array<string>", [["a", "bc"], None, ["d"]], [b"a", b"bc", b"d"]),
    ],
)
def test_a_root_that_is_no_struct_is_one_column(existing, schema, rows, values):
    with (existing / "t.orc").open("wb") as file, pyorc.Writer(file, schema) as writer:
        writer.writerows(rows)
    existing.agrees(rows, values)


def test_a_present_stream_of_the_row_is_passed_over(existing):
    """ORC's C++ writer gave every column such a stream until version 1.7. This moves a column's stream to the row."""
    path = existing / "t.orc"
    with path.open("wb") as file, pyorc.Writer(file, "struct<a:bigint,b:bigint>", compression=0) as writer:
        writer.writerows([(1, 5), (2, 6), (3, None)])
    present_of_b = bytes([0x08, 0, 0x10, 2, 0x18, 2])
    assert path.read_bytes().count(present_of_b) == 1
    path.write_bytes(path.read_bytes().replace(present_of_b, bytes([0x08, 0, 0x10, 0, 0x18, 2])))
    assert existing.read('data | select("a")', decode="full")["decoded_bytes"] == 24


@pytest.mark.parametrize(
    ("schema", "rows", "cause"),
    [
        ("struct<a:int>", [(1,), None, (3,)], "rows that are null as a whole"),
        ("struct<a:struct<>>", [((),)] * 3, "struct without fields"),
    ],
)
def test_what_the_decoder_lacks_is_named_and_can_be_read(existing, schema, rows, cause):
    with (existing / "t.orc").open("wb") as file, pyorc.Writer(file, schema) as writer:
        writer.writerows(rows)
    (error,) = existing.run("read = data; decode = full", status=2)["errors"]
    assert "wlrun cannot decode" in error["message"] and cause in error["message"]
    assert existing.read(decode="none")["samples"] == 3


def test_statistics_need_not_be_utf8(existing):
    path = existing / "t.orc"
    orc.write_table(pa.table({"text": pa.array([b"\xff\xfe", b"a"]).view(pa.string()), "n": [1, 2]}), path)
    assert existing.read('data | select("n")', decode="full")["decoded_bytes"] == 16


def test_the_bundled_warehouse_table_can_be_orc(tmp_path):
    changes = ["table.format=orc", "table.partitions=1", "days=1", "table.samples_per_file=16", "train.batch=8"]
    wlrun(tmp_path, "exec", "std/warehouse/rm1", *(f"--set={change}" for change in [*changes, "train.prefetch=2"]))
    assert orc.read_table(*tmp_path.glob("wl-data/**/*.orc")).shape == (16, 2000)
