"""ADIOS2's BP5, both ways. The `adios2` package has no MPI, so files with several writers start as wlrun's."""

import json
import re
import shutil
import subprocess
import sys

import adios2
import numpy as np
import pytest
from conftest import WLRUN, checksum, wlrun

STEPPED = "format = adios2; samples_per_file = 24; steps = 3; writers = 4; aggregators = 2"


def stream(path, mode="w", **parameters):
    io = adios2.Adios().declare_io("io")
    io.set_engine(parameters.pop("engine", "BP5"))
    io.set_parameters(parameters)
    return adios2.Stream(io, str(path), mode)


def put(writer, name, array, *cuts):
    """Writes a global array, in blocks that start at `cuts` along each axis."""
    edges = [[0, *cut, size] for cut, size in zip([*cuts, *[()] * array.ndim], array.shape, strict=False)]
    for cell in np.ndindex(*[len(along) - 1 for along in edges]):
        box = [slice(along[index], along[index + 1]) for along, index in zip(edges, cell, strict=True)]
        block = array[tuple(box)].copy()
        writer.write(name, block, list(array.shape), [side.start for side in box], list(block.shape))


def library_rows(path, *names):
    """The samples as the library reads them: in each step, each row of the named variables that the step has."""
    samples = []
    with adios2.Stream(str(path), "r") as reader:
        for _ in reader.steps():
            columns = []
            for name in filter(reader.available_variables().__contains__, names):
                if reader.inquire_variable(name).shape():
                    columns.append(list(reader.read(name)))
                else:
                    blocks = range(len(reader.engine.blocks_info(name, reader.current_step())))
                    columns.append([row for block in blocks for row in reader.read(name, block_id=block)])
            samples += [b"".join(part.tobytes() for part in row) for row in zip(*columns, strict=True)]
    return samples


def refusal(existing, status=3, **dataset):
    return json.dumps(existing.run("read = data", command="plan", status=status, **dataset))


@pytest.mark.parametrize("element", ["int8", "uint8", "int16", "uint32", "int64", "float32", "float64"])
def test_the_library_reads_a_generated_file(workload, payload, element):
    (path,) = workload(f"{STEPPED}; shape = [5, 7]; type = {element}").generate()
    expected = payload((24, 5, 7), element).reshape(3, 8, 5, 7)
    assert sorted(file.name for file in path.iterdir()) == ["data.0", "data.1", "md.0", "md.idx", "mmd.0"]
    assert library_rows(path, "records") == [row.tobytes() for step in expected for row in step]
    with adios2.FileReader(str(path)) as reader:
        assert np.array_equal(reader.read("records", block_id=3), expected[0, 6:])
        slab = reader.read("records", [1, 2, 3], [6, 2, 4], step_selection=[2, 1])
    assert slab.dtype == element and np.array_equal(slab, expected[2, 1:7, 2:4, 3:])


def test_the_library_reads_what_the_bundled_pattern_wrote(tmp_path, existing):
    settings = ["--set", "rows_per_rank=2", "--set", "output.shape=[9, 50]", "--set", "analyse.decode=verify"]
    result = wlrun(tmp_path, "exec", "std/patterns/adios2", "--data", existing.folder, "--format", "json", *settings)
    written, read = json.loads(result)["phases"]
    # Each of 4 steps has 8 blocks and 2 appends of metadata. `mmd.0` and the flag of an active writer take one each.
    assert (written["requests"], read["requests"]) == (4 * (8 + 2) + 2, 4 * 8)
    (path,) = existing.folder.rglob("*.bp")
    rows = library_rows(path, "records")
    assert len(set(rows)) == 4 * 8 * 2 and {len(row) for row in rows} == {9 * 50 * 8}
    existing.agrees(rows)


@pytest.mark.parametrize("parameters", [{}, {"StatsLevel": "0"}, {"StripeSize": "1"}])
def test_variables_that_share_the_first_axis(existing, array, parameters):
    with stream(existing / "a.bp", **parameters) as writer:
        writer.write_attribute("unit", "m")
        for step in range(4):
            writer.begin_step()
            writer.write("time", step / 2)
            writer.write("title", "text")
            if step != 2:
                put(writer, "field", array + step, [4, 5, 19], [30], [1, 8])
            if step > 0:
                put(writer, "mesh/label", np.arange(23, dtype=np.int16) * step, [11])
            put(writer, "grid", np.ones((5, 3)))
            writer.end_step()
    existing.agrees(library_rows(existing / "a.bp", "field", "mesh/label"))
    notes = " ".join(existing.inspect()["notes"])
    assert "4 steps" in notes and "left out: `grid`" in notes and "`time` and `title`" in notes


def test_arrays_chooses_the_variables(existing, array):
    with stream(existing / "a.bp") as writer:
        put(writer, "field", array)
        put(writer, "mesh/x", np.arange(10.0), [3])
        put(writer, "mesh/y", np.arange(10, dtype=np.uint8))
        writer.write("time", 1.5)
    existing.agrees(library_rows(existing / "a.bp", "mesh/x", "mesh/y"), fields='arrays = ["mesh/*"]')
    assert "`mesh/x` has 10 rows" in refusal(existing, 2, fields='arrays = ["field", "mesh/x"]')
    assert "a single value" in refusal(existing, 2, fields='arrays = ["time"]')
    assert "`field`, `mesh/x` and `mesh/y`" in refusal(existing, 2, fields='arrays = ["z"]')


def test_a_file_as_one_sample_has_all_its_arrays(existing, array):
    with stream(existing / "a.bp") as writer:
        put(writer, "field", array, [5])
        put(writer, "grid", np.ones(40))
    phase = existing.read(fields="samples_per_file = 1")
    assert (phase["samples"], phase["bytes"]) == (1, array.nbytes + 40 * 8)


def test_sample_size_cuts_arrays_of_one_axis(existing):
    positions, kinds = np.arange(100.0), np.arange(100, dtype=np.int16)
    with stream(existing / "a.bp") as writer:
        for step in (slice(0, 45), slice(45, 100)):
            writer.begin_step()
            put(writer, "position", positions[step], [3, 20])
            put(writer, "kind", kinds[step], [3, 20])
            writer.end_step()
    samples = [positions[at : at + 8].tobytes() + kinds[at : at + 8].tobytes() for at in range(0, 96, 8)]
    existing.agrees(samples, fields="sample_size = 80 B")


def test_a_slice_cuts_the_axes_that_are_as_long_as_in_the_largest_variable(existing, array):
    mask, label = array[:, :, 0].astype(np.uint8), array[:, 0, :3].copy()
    with stream(existing / "a.bp") as writer:
        for name, values in [("field", array), ("mask", mask), ("label", label)]:
            put(writer, name, values, [7], [2])
    parts = zip(array[:, 1:3], mask[:, 1:3], label, strict=True)
    expected = checksum(b"".join(part.tobytes() for part in row) for row in parts)
    assert existing.read("data | slice(axis: 0, start: 1, count: 2)")["checksum"] == expected


def test_local_arrays_and_shapes_that_change(existing):
    generator = np.random.default_rng(4)
    with stream(existing / "local.bp") as writer:
        for step in range(3):
            writer.begin_step()
            for shape in [(3 + step, 4), (1, 9), (6, 2)]:
                writer.write("x", generator.random(shape), [], [], list(shape))
            writer.end_step()
    with stream(existing / "growing.bp") as writer:
        for step in range(3):
            writer.begin_step()
            put(writer, "x", generator.random((4 + step, 3 + step)), [2])
            writer.end_step()
    existing.agrees(library_rows(existing / "local.bp", "x") + library_rows(existing / "growing.bp", "x"))


def test_a_column_major_array_has_its_axes_reversed(existing, array):
    with stream(existing / "a.bp") as writer:
        put(writer, "x", array, [10], [], [7])
    # Python cannot ask for Fortran's order, which differs only in this flag.
    with open(existing / "a.bp/md.idx", "r+b") as index:
        index.seek(40)
        index.write(b"y")
    assert existing.inspect()["shape"] == [37, 23]
    existing.agrees(library_rows(existing / "a.bp", "x"))


def test_flushes_within_a_step(existing, array):
    with stream(existing / "a.bp") as writer:
        for _ in writer.steps(2):
            for name in "abc":
                put(writer, name, array + ord(name), [9])
                writer.engine.impl.PerformDataWrite()
    existing.agrees(library_rows(existing / "a.bp", "a", "b", "c"))


def test_steps_that_another_count_of_writers_appended(workload, existing):
    (path,) = workload(f"{STEPPED}; shape = [5]; type = float32").generate()
    shutil.copytree(path, existing / "a.bp")
    with stream(existing / "a.bp", "a") as writer:
        for _ in writer.steps(2):
            put(writer, "records", np.arange(35, dtype=np.float32).reshape(7, 5), [2])
    rows = library_rows(existing / "a.bp", "records")
    assert len(rows) == 24 + 2 * 7
    existing.agrees(rows)


def test_only_the_finished_steps_of_an_active_writer_count(existing, array):
    with stream(existing / "a.bp") as writer:
        for step in range(2):
            writer.begin_step()
            put(writer, "x", array + step)
            writer.end_step()
        writer.begin_step()
        put(writer, "x", array)
        with open(existing / "a.bp/md.idx", "ab") as index:
            index.write(b"s\x20\0\0")
        existing.agrees([*array, *(array + 1)])
        assert "has not closed" in " ".join(existing.inspect()["notes"])
        writer.end_step()


def test_rows_that_no_block_holds_give_a_warning(existing):
    with stream(existing / "a.bp") as writer:
        writer.write("x", np.ones((2, 4)), [10, 4], [3, 0], [2, 4])
    result = existing.run("read = data; decode = verify")
    assert result["phases"][0]["checksum"] == checksum([bytes(32)] * 8 + [np.ones(4).tobytes()] * 2)
    assert "missing_data" in json.dumps(result)


def reads(folder, command):
    """The name, offset and length of each read of a `.bp` folder's files, as strace sees them."""
    strace = ["strace", "-ff", "-y", "-s0", "-e", "trace=read,pread64", "-o", "calls"]
    subprocess.run([*strace, *command], cwd=folder, check=True, capture_output=True)
    found = []
    for trace in folder.glob("calls.*"):
        calls = re.findall(r'\.bp/([\w.]+)>, ""(?:\.\.\.)?, \d+(?:, (\d+))?\) += (\d+)', trace.read_text())
        found += [(name, int(offset or 0), int(size)) for name, offset, size in calls]
        trace.unlink()
    return sorted(found)


@pytest.mark.parametrize(
    ("stages", "start", "count"),
    [
        ("", [0, 0, 0], [23, 37, 19]),
        ("| slice(axis: 1, start: 3, count: 4)", [0, 0, 3], [23, 37, 4]),
        ("| slice(axis: 0, start: 31, count: 2)", [0, 31, 0], [23, 2, 19]),
        ("| samples | skip(6) | take(1)", [6, 0, 0], [1, 37, 19]),
    ],
)
def test_the_requests_are_the_librarys(existing, array, stages, start, count):
    path = existing / "a.bp"
    with stream(path) as writer:
        put(writer, "x", array, [4, 15], [30], [5])
    script = f"import adios2; adios2.FileReader({str(path)!r}).read('x', {start}, {count})"
    expected = reads(existing.work, [sys.executable, "-c", script])
    phase = existing.read(f"data {stages}", settings="request = whole")
    box = tuple(slice(first, first + size) for first, size in zip(start, count, strict=True))
    assert phase["checksum"] == checksum(row.tobytes() for row in array[box])
    found = reads(existing.work, [WLRUN, "exec", "w.wl", "--data", existing.folder, "--engine", "threads"])
    metadata = [read for read in expected if not read[0].startswith("data")]
    assert metadata == [(name, 0, (path / name).stat().st_size) for name in ("md.0", "md.idx", "mmd.0")]
    # The first run has left an index, so no scan adds its reads.
    assert found == expected


def test_a_look_alike_has_the_steps_and_the_writers(workload, existing):
    (path,) = workload(f"{STEPPED}; shape = [5]; type = float32").generate()
    block = wlrun(existing.work, "inspect", path, "--synthetic")
    for line in [*STEPPED.split("; "), "shape = [5]", "type = float32"]:
        assert f"  {line}\n" in block


@pytest.mark.parametrize(("engine", "cause"), [("BP4", "it is BP4"), ("BP3", "as in BP3")])
def test_older_versions_are_named(existing, array, engine, cause):
    with stream(existing / "a.bp", engine=engine) as writer:
        put(writer, "x", array)
    assert cause in refusal(existing, 2, glob="a.bp")
    assert cause in refusal(existing, 2, glob="a.bp", fields="format = adios2")


def test_a_compressed_variable_is_named(existing, array):
    with stream(existing / "a.bp") as writer:
        writer.write("x", array, list(array.shape), [0, 0, 0], list(array.shape), operations=[("null", {})])
        put(writer, "y", array[:, 0].copy())
    assert "`x` is compressed" in refusal(existing, 2)
    existing.agrees(array[:, 0], fields='arrays = ["y"]')


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("md.idx", lambda sound: sound[:36] + b"\1" + sound[37:], "big-endian"),
        ("md.idx", lambda sound: sound[:-1], "md.idx ends inside a record"),
        ("md.0", lambda sound: sound[:-1], "md.0 ends inside step 0"),
        ("mmd.0", lambda sound: sound[:-1], "mmd.0 ends inside a format"),
        ("data.0", lambda sound: sound[:-20], "as for data.0, it ends at offset"),
    ],
)
def test_a_fault_is_named(existing, array, name, change, cause):
    with stream(existing / "a.bp") as writer:
        put(writer, "x", array)
    path = existing / f"a.bp/{name}"
    path.write_bytes(change(path.read_bytes()))
    assert cause in refusal(existing, 2 if cause == "big-endian" else 3)
