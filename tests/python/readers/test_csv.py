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


NUMBERS = "1,2.5\n2,3.5\n3,4.5\n"
# Each text holds three samples.
TABLES = {
    "no header": NUMBERS,
    "no header, semicolons": "1,5;2,5\n2,5;3,5\n3,5;4,5\n",
    "no header, missing values": "1,,\n2,3.5,x\n3,4.5,y\n",
    "no header, paths": "cats/1.jpg,cat\ndogs/2.jpg,dog\nowls/3.jpg,owl\n",
    "no header, colours": "#ff0000,1\n#00ff00,2\n#0000ff,3\n",
    "numpy.savetxt": "# x y\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n5.0e+00 6.0e+00\n",
    "comments": f'# made by a tool, "v2\n\n# on Monday\nx,y\n{NUMBERS}# end\n',
    "header after a hash": f"#x,y\n{NUMBERS}",
    "title": f"Sales\n\nx,y\n{NUMBERS}",
    "title from a spreadsheet": "Sales,,\r\nMade:,2024-01-01,\r\n,,\r\nx,y,z\r\n1,2,3\r\n4,5,6\r\n7,8,9\r\n",
    "title without a header": "Sales\n1,2,3\n4,5,6\n7,8,9\n",
    "years": "country,2019,2020\nChad,1,2\nPeru,3,4\nOman,5,6\n",
    "numbered by pandas": ",0,1\n0,7,8\n1,9,10\n2,11,12\n",
    "numbered floats": "0,1\n0.5,1.5\n2.5,3.5\n4.5,5.5\n",
    "R": '"x","y"\n"a",1,2\n"b",3,4\n"c",5,6\n',
    "lettered columns": "a,b\nann,rome\nbob,oslo\ncy,lima\n",
    "only text": "question,answer\nwho,me\nwhere,here\nwhen,now\n",
}


@pytest.mark.parametrize("case", TABLES)
def test_the_table_is_found(existing, case):
    (existing / "a.csv").write_bytes(TABLES[case].encode())
    assert existing.inspect()["samples"] == existing.read()["samples"] == 3


@pytest.mark.parametrize(
    ("text", "field", "counts"),
    [
        ("ann,rome\nbob,oslo\ncy,lima\n", "header", {"header = true": 2, "header = false": 3}),
        ('""\n0.5\n1.5\n', "header", {"header = true": 2, "header = false": 3}),
        ("0,1,2\n7,3,9\n4,4,1\n", "header", {"header = true": 2, "header = false": 3}),
        ("400.5,401.5\n" + "0.25,0.5\n0.5,0.75\n" * 5, "header", {"header = true": 10, "header = false": 11}),
        ("milk\nbread\n" + "milk,bread,eggs\n" * 4, "skip_lines", {"skip_lines = 2; header = false": 4}),
        (f"time,speed\ns,km/h\n{NUMBERS}", "skip_lines", {"skip_lines = 1": 3, "skip_lines = 2; header = false": 3}),
    ],
)
def test_an_unclear_start_names_the_field_that_settles_it(existing, text, field, counts):
    (existing / "a.csv").write_text(text)
    error = existing.error("ambiguous_data")
    assert f"`{field}`" in error["message"] and f"`--set {field}=" in error["help"]
    for fields, count in counts.items():
        assert existing.inspect(*(f"--set={field}" for field in fields.split("; ")))["samples"] == count
    assert {fields: existing.read(fields=fields)["samples"] for fields in counts} == counts


@pytest.mark.parametrize(
    "texts",
    [
        ['"Stop, he said', "fine", 'then" he left'],
        ['"Stop', "fine", 'he left"'],
        ["fine"] * 300 + ['a 5" disk', '"so"'],
    ],
    ids=["inside", "matching by chance", "late"],
)
def test_a_quote_in_tsv_is_an_ordinary_character(existing, texts):
    (existing / "a.tsv").write_text("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    existing.agrees(rows(pd.read_csv(existing / "a.tsv", sep="\t", quoting=csv.QUOTE_NONE)))


@pytest.mark.parametrize("block", [7, 100, 1000])
def test_blocks_parse_every_line_once(existing, table, block):
    table.to_csv(existing / "a.csv", index=False)
    phase = existing.read(f"data | blocks({block} B) | shuffle")
    assert (phase["checksum"], phase["bytes"]) == (checksum(rows(table)), (existing / "a.csv").stat().st_size)
    assert phase["overhead_bytes"] > 0, "a block reads on to the end of its last line"


def test_a_quote_that_is_never_closed_takes_bounded_memory(existing):
    (existing / "a.csv.gz").write_bytes(gzip.compress(b'a,b\n1,"') + gzip.compress(b"x" * 2**20) * 2000)
    assert "over 256 MiB" in existing.inspect(status=3)["errors"][0]["message"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_another_encoding_is_not_called_corrupt(existing, encoding):
    (existing / "a.csv").write_text("x,y\n1,2\n", encoding)
    assert "UTF-16 or UTF-32" in existing.error("unsupported")["message"]
