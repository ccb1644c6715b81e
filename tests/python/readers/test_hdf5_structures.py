"""wlrun finds the samples through each of HDF5's structures, and reads the metadata that h5py reads."""

import io

import h5py
import numpy as np
import pytest
from conftest import checksum

ROWS = np.arange(60, dtype="i4").reshape(20, 3)


def expect(existing, rows, **dataset):
    phase = existing.read(**dataset)
    rows = [row if isinstance(row, bytes) else row.tobytes() for row in rows]
    assert (phase["samples"], phase["checksum"]) == (len(rows), checksum(rows))
    return phase


def refusal(existing, code="unsupported"):
    return existing.error(code)["message"]


def create(file, data, configure):
    """Creates the dataset `x` with settings that only h5py's low-level interface has."""
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    configure(settings)
    space = h5py.h5s.create_simple(data.shape)
    h5py.h5d.create(file.id, b"x", h5py.h5t.py_create(data.dtype), space, settings).write(space, space, data)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("chunks", "maxshape"),
    [
        pytest.param((700, 6), None, id="single chunk"),
        pytest.param((7, 4), (800, 20), id="fixed array"),
        pytest.param((1, 2), None, id="fixed array in pages"),
        pytest.param((1, 2), (None, 9), id="extensible array"),
        pytest.param((2, 1), (750, None), id="extensible array along the last axis"),
        pytest.param((1, 1), (None, None), id="B-tree of version 2"),
    ],
)
def test_each_index_of_the_latest_format(existing, chunks, maxshape, compression):
    data = np.arange(4200, dtype="i4").reshape(700, 6)
    with h5py.File(existing / "a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=data, chunks=chunks, maxshape=maxshape, compression=compression)
    expect(existing, data)


def test_chunks_without_an_index(existing):
    def configure(settings):
        settings.set_chunk((6, 2))
        settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)

    with h5py.File(existing / "a.h5", "w", libver="latest") as file:
        create(file, ROWS, configure)
    expect(existing, ROWS)


@pytest.mark.parametrize("version", ["earliest", "latest"])
def test_compact_datasets(existing, version):
    with h5py.File(existing / "a.h5", "w", libver=version, userblock_size=512) as file:
        create(file, ROWS, lambda settings: settings.set_layout(h5py.h5d.COMPACT))
    expect(existing, ROWS, stream="data | samples | shuffle")


@pytest.mark.parametrize(
    ("version", "maxshape"),
    [("earliest", None), ("latest", (None,)), ("latest", None)],
    ids=["tree", "growing", "fixed"],
)
def test_a_sparse_dataset_costs_what_it_stores(existing, version, maxshape):
    rows = 10**13 if (version, maxshape) != ("latest", None) else 10**9
    with h5py.File(existing / "a.h5", "w", libver=version) as file:
        dataset = file.create_dataset("x", (rows,), "u1", chunks=(10_000,), maxshape=maxshape)
        for row in (0, rows // 3, rows - 1):
            dataset[row] = 1
    found = existing.inspect()
    assert (found["samples"], found["bytes"]) == (rows, 30_000)
    if rows == 10**9:
        phase = existing.read()
        zero, one = checksum([b"\0"]), checksum([b"\1"])
        assert (phase["samples"], int(phase["checksum"], 16)) == (rows, (rows - 3) * int(zero, 16) + 3 * int(one, 16))
        assert phase["requests"] < 2000


@pytest.mark.parametrize("version", ["earliest", "latest"])
def test_links_add_no_array(existing, version):
    with h5py.File(existing / "a.h5", "w", libver=version) as file:
        file["group/x"] = ROWS
        file["hard"] = file["group/x"]
        file["soft"] = h5py.SoftLink("/group/x")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["loop"] = h5py.SoftLink("/loop")
        file["group/up"] = file["/"]
        file["outside"] = h5py.ExternalLink("other.h5", "/x")
    assert expect(existing, ROWS)["bytes"] == ROWS.nbytes


@pytest.mark.parametrize("settings", [{}, {"libver": "latest"}, {"track_order": True}])
def test_large_groups(existing, settings):
    with h5py.File(existing / "a.h5", "w", **settings) as file:
        # Long names fill a heap with indirect blocks inside indirect blocks, and the longest is a huge object.
        for number in range(700):
            file[f"{number:01000}"] = h5py.SoftLink("/nowhere")
        file["y" * 5000] = h5py.SoftLink("/nowhere")
        file["z"] = ROWS
        file["z"].attrs.update({f"attribute {number}": number for number in range(7)})
    expect(existing, ROWS)


@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize(
    "dtype",
    [
        ">f2",
        "c16",
        "S7",
        "V5",
        "?",
        h5py.enum_dtype({"a": 0, "b": 1}, "i2"),
        [("a", "i1"), ("b", "f4", (2, 3)), ("c", [("d", "S3"), ("e", "?")])],
    ],
    ids=str,
)
def test_named_types_of_fixed_width(existing, dtype, version):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(1).integers(0, 2, (9, dtype.itemsize), "u1").view(dtype)
    with h5py.File(existing / "a.h5", "w", libver=version) as file:
        file["type"] = dtype
        file.create_dataset("x", data=data, dtype=file["type"])
    expect(existing, data)


@pytest.mark.parametrize("settings", [{}, {"chunks": (7,)}, {"chunks": (7,), "compression": "gzip", "shuffle": True}])
def test_a_row_of_variable_length_is_its_value(existing, blobs, settings):
    rows = [blob[: len(blob) // 2 * 2] for blob in blobs]
    rows[0] = rows[17] = b""
    with h5py.File(existing / "a.h5", "w", userblock_size=512) as file:
        dataset = file.create_dataset("x", (len(rows),), h5py.vlen_dtype("u2"), **settings)
        for row in np.random.default_rng(1).permutation(np.arange(1, len(rows))):
            dataset[row] = np.frombuffer(rows[row], "u2")
    assert existing.agrees(rows)["bytes"] == sum(map(len, rows))


def test_strings_of_variable_length(existing):
    names = [f"größe {'x' * (number % 50)}" for number in range(3000)]
    with h5py.File(existing / "a.h5", "w", libver="latest") as file:
        file["names"] = names
    expect(existing, [name.encode() for name in names])


def virtual(file, shape=(9,)):
    layout = h5py.VirtualLayout(shape, "f8")
    layout[:] = h5py.VirtualSource("other.h5", "x", shape)
    file.create_virtual_dataset("other", layout)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (virtual, "virtual dataset"),
        (lambda file: file.create_dataset("other", (9,), "f8", external=[("raw", 0, 72)]), "external storage"),
        (lambda file: file.create_dataset("other", (10**6,), "f8"), "never written"),
        (lambda file: file.update(other=h5py.ExternalLink("b.h5", "x")), "external link to the file `b.h5`"),
    ],
)
def test_what_lies_elsewhere_is_named_and_hides_no_sibling(existing, write, cause):
    with h5py.File(existing / "a.h5", "w") as file:
        write(file)
    assert cause in refusal(existing, "missing_data" if cause == "never written" else "unsupported")
    with h5py.File(existing / "a.h5", "a") as file:
        file["x"] = ROWS
    expect(existing, ROWS)


def test_the_labels_beside_a_large_virtual_dataset_are_not_the_samples(existing):
    with h5py.File(existing / "a.h5", "w") as file:
        virtual(file, (20, 10**6))
        file["x"] = ROWS
    assert "virtual dataset" in refusal(existing)
    expect(existing, ROWS, fields='arrays = ["x"]')


def test_a_virtual_dataset_that_grows_is_not_empty(existing):
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_virtual_dataset("x", h5py.VirtualLayout((0, 3), "f8", maxshape=(None, 3)))
        assert file["x"].id.get_create_plist().get_layout() == h5py.h5d.VIRTUAL
    assert "virtual dataset" in refusal(existing)


def test_a_file_that_is_being_written_is_named(existing):
    with h5py.File(existing / "a.h5", "w", libver="latest") as file:
        file["x"] = ROWS
        file.flush()
        assert "a writer has it open" in refusal(existing, "corrupt_file")


def test_a_user_block_hides_no_file(existing):
    """MATLAB starts its files with 512 bytes of text."""
    with h5py.File(existing / "a.mat", "w", userblock_size=512) as file:
        file["x"] = ROWS
    with open(existing / "a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    expect(existing, ROWS)


class CountingFile(io.FileIO):
    def __init__(self, path):
        super().__init__(path)
        self.lengths = []

    def readinto(self, buffer):
        self.lengths.append(len(buffer))
        return super().readinto(buffer)


@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [None, (None, 16), (None, None)])
def test_an_open_reads_the_metadata_that_h5py_reads(existing, version, maxshape):
    rows = 150
    with h5py.File(existing / "a.h5", "w", libver=version) as file:
        for number in range(30):
            file[f"group/{number}"] = [number]
        file.create_dataset("group/x", data=np.ones((rows, 16), "u1"), chunks=(1, 16), maxshape=maxshape)

    def metadata_bytes(wanted):
        with CountingFile(existing / "a.h5") as counted, h5py.File(counted) as file:
            dataset = file["group/x"]
            for row in wanted:
                assert dataset[row].all()
            return sum(counted.lengths) - 16 * len(wanted)

    def overhead(stream, settings):
        return existing.read(stream, settings=f"workers = 1; {settings}")["overhead_bytes"]

    each_alone = sum(metadata_bytes([row]) for row in range(rows))
    assert overhead("data | samples | shuffle", "open = per_unit") == each_alone
    assert overhead("data | samples | shuffle", "open = per_file") == metadata_bytes(range(rows))
    assert overhead("data", "") == metadata_bytes(range(rows))


def test_an_open_of_a_generated_file_reads_one_path_through_the_index(workload):
    rows = 200
    generated = workload(
        f"format = hdf5; samples_per_file = {rows}; shape = [16]; type = uint8; samples_per_chunk = 1",
        "read = data | samples | shuffle; open = per_unit; decode = verify; cache = keep",
    )
    with CountingFile(*generated.generate()) as counted, h5py.File(counted) as file:
        dataset = file["records"]
        counted.lengths.clear()
        dataset[rows - 1]
    nodes = sum(counted.lengths) - 16
    assert generated.run("exec")["phases"][0]["overhead_bytes"] == rows * (1024 + nodes)


def test_links_name_arrays(existing):
    with h5py.File(existing / "a.h5", "w") as file:
        file["group/x"] = ROWS
        file["large"] = np.ones((50, 50))
        file["twin"] = file["group"]
        file["group/near"] = h5py.SoftLink("./x")
        file["far"] = h5py.SoftLink("/twin/near")
        file["loop"] = h5py.SoftLink("loop")
    for names in ('"twin/x"', '"far"', '"group/*"', '"far", "group/x"'):
        expect(existing, ROWS, fields=f"arrays = [{names}]")


def test_a_fill_value_stands_for_unwritten_chunks(existing):
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("x", (8, 4), "i4", chunks=(2, 2), fillvalue=-5)[2:4, :2] = 7
        rows = file["x"][:]
    expect(existing, rows)


def test_rows_with_several_values_of_variable_length(existing, blobs):
    """The values of the two datasets alternate in the heap, and neither read may pass over the other's values."""
    values = [blob + bytes(5000) for blob in blobs[:30]]
    with h5py.File(existing / "a.h5", "w") as file:
        pairs = file.create_dataset("pairs", (10, 2), h5py.vlen_dtype("u1"), chunks=(3, 1))
        single = file.create_dataset("single", (10,), h5py.vlen_dtype("u1"))
        for row in range(10):
            pairs[row, 0], pairs[row, 1], single[row] = (np.frombuffer(v, "u1") for v in values[3 * row : 3 * row + 3])
    for stream in ("data", "data | samples | shuffle"):
        phase = existing.read(stream)
        assert (phase["samples"], phase["bytes"], phase["checksum"]) == (10, sum(map(len, values)), checksum(values))
        assert phase["overhead_bytes"] < phase["bytes"] / 10


def test_records_with_a_string_keep_their_other_fields(existing):
    records = np.array([(row, "x" * row) for row in range(9)], [("id", "i8"), ("text", h5py.string_dtype())])
    with h5py.File(existing / "a.h5", "w") as file:
        file["x"] = records
        stored = file["x"].id.get_storage_size()
    phase = existing.read()
    assert (phase["samples"], phase["bytes"]) == (9, stored + sum(range(9)))


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_type_of_mostly_unused_bits_needs_a_checksum_as_in_h5py(existing, libver):
    with h5py.File(existing / "a.h5", "w", libver="latest") as file:
        wide = h5py.h5t.STD_I32LE.copy()
        wide.set_precision(12)
        h5py.h5d.create(file.id, b"x", wide, h5py.h5s.create_simple((9,)))
        file["x"][:] = np.arange(9)
    if libver == "latest":
        assert existing.inspect()["samples"] == 9
        return
    # libhdf5 does not write such a type without a checksum, so this lowers the precision of a plain type.
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("x", (9,), "<i4")
    path = existing / "a.h5"
    int32 = b"\x10\x08\0\0\4\0\0\0\0\0"
    path.write_bytes(path.read_bytes().replace(int32 + b"\x20", int32 + b"\x0c"))
    with h5py.File(path) as file, pytest.raises(KeyError, match="unused bits"):
        file["x"]
    assert "bits unused" in refusal(existing, "corrupt_file")


@pytest.mark.parametrize("stream", ["data | samples", "data | samples | shuffle", "data | chunks | group(7)"])
@pytest.mark.parametrize("opens", ["per_file", "per_unit"])
def test_the_plan_counts_the_index_nodes_of_a_file_that_stays_open(existing, stream, opens):
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("x", data=np.ones((700, 4), "u1"), chunks=(1, 4))
    settings = f"workers = 1; open = {opens}"
    planned = existing.run(f"read = {stream}; {settings}", command="plan")["phases"][0]
    measured = existing.read(stream, decode="none", settings=settings)
    assert planned["index_bytes_per_epoch"] == pytest.approx(measured["overhead_bytes"], rel=0.02)
