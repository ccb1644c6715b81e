#!/usr/bin/env python3
"""Compares wlrun with h5py on each dataset of each HDF5 file in a folder, such as the test files of HDF5 itself.

For each dataset, wlrun must find the rows and the checksum that h5py finds, or refuse the dataset. The script prints
every difference, and the number of refusals for each cause. It exits with 1 if wlrun misread anything.
"""

import argparse
import glob
import importlib
import json
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kit import ROOT, header, row

h5py: Any = importlib.import_module("h5py")
np: Any = importlib.import_module("numpy")

MAX_BYTES = 64 << 20
MAX_ROWS = 1 << 20


@dataclass
class Expected:
    path: str
    rows: int
    # The sum of the rows' CRC-32s, or None if h5py cannot read the values or they are too many.
    checksum: int | None


def variable_values(value: Any, dtype: Any) -> Iterator[bytes]:
    """The bytes of each variable-length value inside an element or an array of elements."""
    if dtype.subdtype:
        dtype = dtype.subdtype[0]
    if dtype.names:
        for name in dtype.names:
            yield from variable_values(value[name], dtype[name])
    elif dtype.hasobject:
        for item in value.flat:
            yield item if isinstance(item, bytes) else item.tobytes()


def is_variable(dtype: Any) -> bool:
    """Whether all of a type has variable length. Otherwise wlrun's checksum covers descriptors, which h5py hides."""
    if dtype.names:
        return all(is_variable(dtype[name]) for name in dtype.names)
    return is_variable(dtype.subdtype[0]) if dtype.subdtype else bool(dtype.hasobject)


def checksum(dataset: Any, rows: int) -> int | None:
    stored_type = dataset.id.get_type()
    if rows > MAX_ROWS or dataset.size * stored_type.get_size() > MAX_BYTES:
        return None
    is_string = stored_type.get_class() == h5py.h5t.STRING and stored_type.is_variable_str()
    if is_string or stored_type.detect_class(h5py.h5t.VLEN) or has_strings(stored_type):
        return (
            sum(map(zlib.crc32, variable_values(dataset[...], dataset.dtype))) if is_variable(dataset.dtype) else None
        )
    values = np.zeros(dataset.shape, f"V{stored_type.get_size()}")
    if stored_type.detect_class(h5py.h5t.REFERENCE) and dataset.id.get_offset():
        # libhdf5 converts references as it reads them, so their bytes come from the place that it gives.
        stored_dtype = f"V{dataset.id.get_storage_size() // dataset.size}"
        values = np.fromfile(dataset.file.filename, stored_dtype, dataset.size, offset=dataset.id.get_offset())
    else:
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values, stored_type)
    return sum(zlib.crc32(values_of_row.tobytes()) for values_of_row in values.reshape(rows, -1))


def has_strings(stored_type: Any) -> bool:
    if stored_type.get_class() == h5py.h5t.COMPOUND:
        return any(has_strings(stored_type.get_member_type(index)) for index in range(stored_type.get_nmembers()))
    if stored_type.get_class() == h5py.h5t.ARRAY:
        return has_strings(stored_type.get_super())
    return bool(stored_type.get_class() == h5py.h5t.STRING and stored_type.is_variable_str())


def ask_h5py(path: Path, max_datasets: int) -> list[Expected]:
    """Describes datasets that have elements, spread evenly over the file. PyTables' hidden indexes are left out."""
    with h5py.File(path) as file:
        names: list[str | bytes] = []
        file.visit(names.append)
        visible = [name for name in names if isinstance(name, str) and "/_i_" not in f"/{name}"]
        datasets = [name for name in visible if isinstance(file[name], h5py.Dataset) and file[name].size]
        found = []
        for name in datasets[:: -(-len(datasets) // max_datasets) or 1]:
            rows = (*file[name].shape, 1)[0]
            try:
                found.append(Expected(name, rows, checksum(file[name], rows)))
            except (OSError, TypeError, ValueError, KeyError, AttributeError):
                found.append(Expected(name, rows, None))
        return found


def ask_wlrun(binary: Path, path: Path, dataset: str | None, command: str) -> tuple[Any, str]:
    """Returns the phase's result, or else the message of the refusal."""

    def pattern(text: str) -> str:
        escaped = glob.escape(text).replace("\\", "\\\\").replace("{", "[{{]").replace("}", "[}}]")
        return json.dumps(escaped, ensure_ascii=False)

    arrays = f"arrays = [{pattern(dataset)}]" if dataset else ""
    decode = "verify" if command == "exec" else "none"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "w.wl").write_text(
            f"workload w {{ dataset d {{ existing = {pattern(path.name)}; format = hdf5; {arrays} }}\n"
            f"phase p {{ read = d; decode = {decode}; cache = keep }} }}"
        )
        words = [str(binary), command, "w.wl", "--data", str(path.parent), "--format", "json"]
        ran = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False, timeout=300)
    result = json.loads(ran.stdout)
    if result.get("errors") or ran.returncode > 1:
        return None, (result.get("errors") or [result.get("error", {"message": ran.stderr})])[0]["message"]
    return result["phases"][0], ""


def cause(message: str) -> str:
    """A refusal without the names and numbers that differ from file to file."""
    return re.sub(r"`[^`]*`|\b\d+\b", "_", re.sub(r"^.*? as `hdf5`: ", "", message))


def compare(binary: Path, path: Path, expected: Expected) -> str:
    if expected.checksum is not None:
        phase, refusal = ask_wlrun(binary, path, expected.path, "exec")
        if phase:
            agrees = (phase["samples"], int(phase["checksum"], 16)) == (expected.rows, expected.checksum)
            return "same rows and values" if agrees else "WRONG rows or values"
        if "cannot decode" not in refusal:
            return f"refused: {cause(refusal)}"
    phase, refusal = ask_wlrun(binary, path, expected.path, "plan")
    if not phase:
        return f"refused: {cause(refusal)}"
    if phase["samples_per_epoch"] != expected.rows:
        return "WRONG rows"
    return "same rows; " + ("values not compared" if expected.checksum is None else "wlrun lacks the filter")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/wlrun")
    parser.add_argument("--datasets", type=int, default=1000, help="the most datasets that are compared in each file")
    parser.add_argument("--verbose", action="store_true", help="also name each dataset that is refused")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    tally: Counter[str] = Counter()
    paths = sorted(path for path in arguments.folder.resolve().rglob("*") if path.is_file() and h5py.is_hdf5(path))
    for path in paths:
        try:
            # libhdf5 may crash, so it gets a process for each file.
            with ProcessPoolExecutor(1) as pool:
                datasets = pool.submit(ask_h5py, path, arguments.datasets).result()
            outcomes = [(expected.path, compare(binary, path, expected)) for expected in datasets]
        except (OSError, RuntimeError, KeyError, ValueError, BrokenProcessPool):
            phase, refusal = ask_wlrun(binary, path, None, "plan")
            outcomes = [("", "h5py refuses the file; wlrun " + ("reads it" if phase else f"too: {cause(refusal)}"))]
        for name, outcome in outcomes:
            tally[outcome] += 1
            if outcome.startswith("WRONG") or (arguments.verbose and not outcome.startswith("same")):
                print(f"{path} {name}: {outcome}", flush=True)
    header(f"Outcome in {len(paths)} files", "Datasets")
    for outcome, count in tally.most_common():
        row(outcome, count)
    sys.exit(any(outcome.startswith("WRONG") for outcome in tally))


if __name__ == "__main__":
    main()
