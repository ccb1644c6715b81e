#!/usr/bin/env python3
"""Compares wlrun with PyArrow on each Arrow, ORC and Parquet file in a folder, and prints a tally.

A file agrees if both count the same rows, and wlrun decodes the same values, both from the whole file and row by row.
The exit status is 1 if wlrun gave another answer without an error.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import compute, orc, parquet

from kit import ROOT, header, row

FORMATS = {".orc": "orc", ".parquet": "parquet", ".encrypted": "parquet"}
FORMATS |= dict.fromkeys([".arrow", ".arrows", ".arrow_file", ".feather", ".ipc", ".stream"], "arrow")
# Each row of a compressed file decodes a whole group, so a larger file is only read whole.
MAX_ROWS_READ_SINGLY = 200
OUTCOMES = ["agree", "only without decoding", "refused", "both refuse", "only wlrun reads", "silently wrong"]


def read_table(path: Path, format_: str) -> Any:
    if format_ == "orc":
        return orc.read_table(path)
    if format_ == "parquet":
        return parquet.ParquetFile(path).read()
    with path.open("rb") as file:
        is_file = file.read(6) == b"ARROW1"
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(path).read_all()


def values_of(array: Any) -> Iterator[bytes]:
    """The bytes of each value that is not null, however it is nested or encoded."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        for chunk in array.chunks:
            yield from values_of(chunk)
    elif isinstance(kind, pa.BaseExtensionType):
        yield from values_of(array.storage)
    elif pa.types.is_dictionary(kind):
        yield from values_of(array.dictionary_decode())
    elif pa.types.is_run_end_encoded(kind):
        yield from values_of(compute.run_end_decode(array))
    elif pa.types.is_struct(kind):
        for field in array.flatten():
            yield from values_of(field)
    elif pa.types.is_union(kind):
        codes = array.buffers()[1].to_pybytes()[array.offset :][: len(array)] if len(array) else b""
        for position, code in enumerate(codes):
            child = array.field(kind.type_codes.index(code))
            offset = array.offsets[array.offset + position].as_py() if kind.mode == "dense" else position
            yield from values_of(child.slice(offset, 1))
    elif pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        yield from values_of(array.view(entries))
    elif kind.num_fields:
        yield from values_of(array.flatten())
    elif pa.types.is_boolean(kind):
        yield from (bytes([flag]) for flag in array.drop_null().to_pylist())
    elif not pa.types.is_null(kind):
        is_text = str(kind).startswith(("string", "large_string", "binary", "large_binary"))
        as_bytes = array.cast(pa.large_binary()) if is_text else array.view(pa.binary(kind.byte_width))
        yield from (value for value in as_bytes.to_pylist() if value is not None)


def summary(table: Any) -> tuple[int, int, str]:
    """The rows, the bytes of all values, and the checksum that wlrun reports for them."""
    size = 0
    checksum = 0
    for column in table.columns:
        for value in values_of(column):
            size += len(value)
            checksum += zlib.crc32(value)
    return table.num_rows, size, f"{checksum % 2**64:016x}"


def wlrun(binary: Path, path: Path, format_: str, *reads: tuple[str, str]) -> Any:
    """Runs a phase for each stream and `decode` in `reads`. Without any, it runs `inspect`."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / f"table.{format_}").symlink_to(path.resolve())
        phases = [
            f"phase p{n} {{ read = {read}; decode = {decode}; cache = keep }}" for n, (read, decode) in enumerate(reads)
        ]
        lines = ["workload w {", f'dataset data {{ existing = "table.{format_}" }}', *phases, "}"]
        (Path(folder) / "w.wl").write_text("\n".join(lines))
        words = ["exec", "w.wl", "--data", "."] if reads else ["inspect", f"table.{format_}"]
        ran = subprocess.run([binary, *words, "--format", "json"], cwd=folder, capture_output=True, check=False)
        return json.loads(ran.stdout)


def compare(binary: Path, path: Path, format_: str) -> tuple[str, str]:
    """Returns one of `OUTCOMES`, and a remark."""
    try:
        table = read_table(path, format_)
    except (pa.ArrowException, OSError) as complaint:
        errors = wlrun(binary, path, format_, ("data", "full")).get("errors")
        if errors:
            return "both refuse", errors[0]["message"]
        return "only wlrun reads", f"PyArrow: {complaint}"
    if table.num_rows == 0:
        found = wlrun(binary, path, format_)
        messages = [error["message"] for error in found.get("errors") or []]
        if found.get("samples") == 0 or any("no samples" in message for message in messages):
            return "agree", ""
        return ("refused", messages[0]) if messages else ("silently wrong", f"{found['samples']} rows instead of 0")

    reads = [("data", "full"), ("data", "verify")]
    if table.num_rows <= MAX_ROWS_READ_SINGLY:
        reads.append(("data | samples | shuffle", "verify"))
    decoded = wlrun(binary, path, format_, *reads)
    if decoded.get("errors"):
        plain = wlrun(binary, path, format_, ("data", "none"))
        if plain.get("errors"):
            return "refused", plain["errors"][0]["message"]
        if plain["phases"][0]["samples"] != table.num_rows:
            return "silently wrong", f"{plain['phases'][0]['samples']} rows instead of {table.num_rows}"
        return "only without decoding", decoded["errors"][0]["message"]
    rows, size, checksum = summary(table)
    full, *verified = decoded["phases"]
    for phase in verified:
        found = [full["samples"], phase["samples"], full["decoded_bytes"], phase["checksum"]]
        if found != [rows, rows, size, checksum]:
            return "silently wrong", f"{found} instead of {rows} rows, {size} bytes and the checksum {checksum}"
    return "agree", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/wlrun")
    options = parser.parse_args()
    tally: dict[str, Counter[str]] = {}
    for path in sorted(options.folder.rglob("*")):
        if path.is_file() and (format_ := FORMATS.get(path.suffix)):
            outcome, remark = compare(options.binary.resolve(), path, format_)
            tally.setdefault(format_, Counter())[outcome] += 1
            if outcome != "agree":
                print(f"{path.name}: {outcome}: {remark.splitlines()[0]}", flush=True)
    header("Format", "Files", *OUTCOMES)
    for format_, counts in tally.items():
        row(format_, counts.total(), *(counts[outcome] for outcome in OUTCOMES))
    return int(any(counts["silently wrong"] for counts in tally.values()))


if __name__ == "__main__":
    sys.exit(main())
