"""pandas and wlrun read each other's CSV."""

import csv
import gzip

import pandas as pd
import pytest
from conftest import checksum


@pytest.mark.parametrize("size", [2, 15, 1001])
def test_lines_have_the_declared_size(workload, size):
    (path,) = workload(f"format = csv; samples_per_file = 500; sample_size = {size} B").generate()
    assert {len(line) for line in path.read_bytes().splitlines(keepends=True)[1:]} == {size}
    table = pd.read_csv(path)
    assert len(table) == 500 and all(table.dtypes == "int64")


def test_columns(workload):
    columns = "column age { type = int8 }; column x { type = float32; count = 2 }"
    table = pd.read_csv(*workload(f"format = csv; samples_per_file = 99; {columns}").generate())
    assert dict(table.dtypes) == {"age": "int64", "x_0": "float64", "x_1": "float64"}
    assert table["age"].max() <= 127 and table["x_0"].is_unique


def test_gzip_is_planned_at_its_stored_size(workload):
    packed = workload("format = csv; samples_per_file = 9000; sample_size = 1 kB; compression = gzip")
    (path,) = packed.generate()
    assert pd.read_csv(path).shape == (9000, 125)
    assert packed.run("exec")["phases"][0]["bytes"] == path.stat().st_size
    assert packed.run("plan")["phases"][0]["bytes_per_epoch"] == pytest.approx(path.stat().st_size, rel=0.05)


@pytest.fixture
def table():
    texts = ["plain", 'a "quoted" word', "two\nlines", "comma, semicolon;", "", "é\r\nè"]
    return pd.DataFrame({"id": range(60), "text; of, sorts": texts * 10, "score": [row / 4 for row in range(60)]})


def rows(table):
    return ["".join(row).encode() for row in table.astype(str).to_numpy()]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.csv", {}),
        ("a.CSV", {"encoding": "utf-8-sig", "lineterminator": "\r\n", "sep": ";"}),
        ("a.csv", {"quoting": csv.QUOTE_ALL}),
        ("a.tsv", {"sep": "\t"}),
        ("a.csv.gz", {}),
    ],
)
def test_wlrun_reads_what_pandas_wrote(existing, table, name, settings):
    table.to_csv(existing / name, index=False, **settings)
    existing.agrees(rows(table))
    assert [column["name"] for column in existing.inspect()["columns"]] == list(table.columns)


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n  \n3,4", "a,b\r\n\r\n1,2\r\n3,4\r\n\r\n", "a,b\r1,2\r3,4\r", "sep=;\na;b\n1;2\n3;4\n"]
)
def test_endings_and_blank_lines(existing, text):
    (existing / "a.csv").write_bytes(text.encode())
    existing.agrees([b"12", b"34"])


def test_a_page_of_text_is_no_gzip_file(existing):
    (existing / "a.csv.gz").write_text("<html>\n403 Forbidden\n")
    assert "gzip" in existing.inspect(status=3)["errors"][0]["message"]


def test_a_title_above_the_header_is_named(existing):
    (existing / "a.csv").write_text("Sales\na,b,c\n1,2,3\n")
    assert "at offset 6, a line has 3 fields" in existing.inspect(status=3)["errors"][0]["message"]


@pytest.mark.parametrize("block", [7, 100, 1000])
def test_blocks_parse_every_line_once(existing, table, block):
    table.to_csv(existing / "a.csv", index=False)
    phase = existing.read(f"data | blocks({block} B) | shuffle")
    assert (phase["checksum"], phase["bytes"]) == (checksum(rows(table)), (existing / "a.csv").stat().st_size)
    assert phase["overhead_bytes"] > 0, "a block reads on to the end of its last line"


def test_a_quote_that_is_never_closed_takes_bounded_memory(existing):
    (existing / "a.csv.gz").write_bytes(gzip.compress(b'a,b\n1,"') + gzip.compress(b"x" * 2**20) * 2000)
    assert "over 256 MiB" in existing.inspect(status=3)["errors"][0]["message"]
