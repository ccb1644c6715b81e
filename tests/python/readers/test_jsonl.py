"""Python's `json`, pandas and wlrun read each other's JSON Lines."""

import gzip
import json
import struct

import pandas as pd
import pytest
import zstd
from conftest import checksum

RECORDS = [{"id": row, "text": 'é\u2028 "a"\n' * (row % 7), "meta": {"scores": [row / 4]}} for row in range(60)]
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in RECORDS]
TEXT = b"".join(line + b"\n" for line in LINES)
SKIPPABLE_FRAME = struct.pack("<II", 0x184D2A50, 4) + bytes(4)


@pytest.mark.parametrize("size", [12, 13, 1001])
def test_lines_have_the_declared_size(workload, size):
    (path,) = workload(f"format = jsonl; samples_per_file = 500; sample_size = {size} B").generate()
    lines = path.read_bytes().splitlines(keepends=True)
    assert {(len(line), len(json.loads(line)["text"])) for line in lines} == {(size, size - 12)}
    assert len(pd.read_json(path, lines=True)) == 500


@pytest.mark.parametrize(
    ("codec", "ending", "unpack"), [("gzip", ".gz", gzip.decompress), ("zstd", ".zst", zstd.decompress)]
)
def test_compressed_lines_of_drawn_sizes(workload, codec, ending, unpack):
    packed = workload(
        f"format = jsonl; samples_per_file = 5000; sample_size = uniform(20 B, 2 kB); compression = {codec}"
    )
    (path,) = packed.generate()
    texts = [json.loads(line)["text"] for line in unpack(path.read_bytes()).splitlines()]
    assert path.suffix == ending and len(texts) == 5000 and len(set(map(len, texts))) > 1000
    assert packed.run("exec")["phases"][0]["bytes"] == path.stat().st_size
    assert packed.run("plan")["phases"][0]["bytes_per_epoch"] == pytest.approx(path.stat().st_size, rel=0.05)


def test_columns(workload):
    columns = "column age { type = int8 }; column x { type = float32; count = 2 }"
    tokens = "column tokens { type = uint16; length = uniform(1, 50) }"
    (path,) = workload(f"format = jsonl; samples_per_file = 99; {columns}; {tokens}").generate()
    table = pd.read_json(path, lines=True)
    assert list(table.columns) == ["age", "x_0", "x_1", "tokens"] and table["x_0"].is_unique
    assert table["age"].max() <= 127 and table["tokens"].map(len).nunique() > 20


FILES = {
    "a.jsonl": TEXT,
    "a.NDJSON": b"\xef\xbb\xbf" + b"\r\n \r\n".join(LINES),
    "a.json": b"\n" + TEXT + b"\n\n",
    "part-00000": TEXT,
    "c4-train.00000-of-01024.json.gz": gzip.compress(TEXT),
    "a.jsonl.gz": gzip.compress(TEXT[:999]) + gzip.compress(b"") + gzip.compress(TEXT[999:]) + bytes(1500),
    "a.jsonl.zst": SKIPPABLE_FRAME + zstd.compress(TEXT[:999]) + zstd.compress(TEXT[999:]) + SKIPPABLE_FRAME,
    "a.json.zstd": zstd.compress(TEXT),
}


@pytest.mark.parametrize("name", FILES)
def test_wlrun_reads_lines(existing, name):
    (existing / name).write_bytes(FILES[name])
    existing.agrees(LINES)
    found = existing.inspect()
    assert (found["format"], [column["name"] for column in found["columns"]]) == ("jsonl", ["id", "text", "meta"])


def test_wlrun_takes_what_python_writes_beyond_json(existing):
    values = [{"loss": float("nan"), "low": -float("inf")}, {"text": "\ud83d"}, [10**400], "text", 7]
    lines = [json.dumps(value).encode() for value in values]
    (existing / "a.jsonl").write_bytes(b"\n".join(lines))
    existing.agrees(lines)


@pytest.mark.parametrize("block", [7, 1000])
def test_blocks_parse_every_line_once(existing, block):
    (existing / "a.jsonl").write_bytes(TEXT)
    phase = existing.read(f"data | blocks({block} B) | shuffle")
    assert (phase["checksum"], phase["bytes"]) == (checksum(LINES), len(TEXT))


@pytest.mark.parametrize(
    "text", [json.dumps(RECORDS), json.dumps(RECORDS, indent=1), json.dumps(RECORDS[0])], ids="abc"
)
def test_one_document_is_named(existing, text):
    (existing / "a.json").write_text(text)
    assert "one JSON document" in existing.run("read = data", fields="format = jsonl", status=2)["errors"][0]["message"]
    assert "one JSON document" in existing.inspect(status=2)["errors"][0]["message"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", TEXT[:-9]), ("a.jsonl.gz", gzip.compress(TEXT)[:-3]), ("a.jsonl.zst", zstd.compress(TEXT)[:-3])],
    ids=["plain", "gzip", "zstd"],
)
def test_a_truncated_file_is_short(existing, name, content):
    (existing / name).write_bytes(content)
    assert existing.inspect(status=3)["errors"][0]["code"] == "short_file"


@pytest.mark.parametrize("decode", ["verify", "full"])
def test_decoding_parses_each_line(existing, decode):
    (existing / "a.jsonl").write_bytes(b'{"a": 1}\n{"a" 2}\n{"a": 3}\n')
    assert (
        "at offset 9, a line is not JSON"
        in existing.run(f"read = data; decode = {decode}", status=3)["errors"][0]["message"]
    )
