"""The opens and reads that reach a file server, from wlrun and from the libraries that it stands in for."""

import io
import struct

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

RANDOM = np.random.default_rng(1)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def run(tmp_path, wlrun):
    """Runs a phase on the files in a folder, and returns the phase's plan and its result."""

    def run(folder, pattern, fields):
        dataset = f'dataset data {{ existing = "{pattern}"; storage.url = "{folder}" }}'
        (tmp_path / "w.wl").write_text(f"workload w {{ {dataset}; phase p {{ {fields} }} }}")
        return wlrun("plan", "w.wl")["phases"][0], wlrun("exec", "w.wl")["phases"][0]

    return run


def test_mapped_arrays_are_opened_as_often_as_numpy_opens_them(source, mounted, run):
    for index in range(3):
        np.save(source / f"{index}.npy", RANDOM.random((8, 1024)))
    with mounted(source) as mount:
        for path in mount.path.iterdir():
            np.load(path, mmap_mode="r")
        by_numpy = mount.counts().opens
    plan, result = run(source, "*.npy", "read = data | samples | shuffle; workers = 4; io = mmap; open = at_start")
    assert plan["opens_per_epoch"] == result["opens"] == by_numpy


def test_a_start_reads_the_header_of_each_record_batch(source, run):
    batch = pa.record_batch({"image": [RANDOM.bytes(5000) for _ in range(4)]})
    with pa.ipc.new_stream(source / "a.arrow", batch.schema) as writer:
        for _ in range(5):
            writer.write_batch(batch)
    messages = pa.ipc.MessageReader.open_stream(source / "a.arrow")
    header_bytes = sum(8 + message.metadata.size for message in messages)
    plan, result = run(source, "*.arrow", "read = data | samples | shuffle; workers = 4; io = mmap; open = at_start")
    assert plan["opens_per_epoch"] == result["opens"] == 1
    _, without_start = run(source, "*.arrow", "read = data | samples | shuffle; io = mmap")
    assert plan["index_bytes_per_epoch"] == result["overhead_bytes"] - without_start["overhead_bytes"] == header_bytes


def test_a_start_fetches_as_much_of_each_mapped_batch_as_pyarrow_does(tmp_path, source, mounted, wlrun):
    with pa.ipc.new_stream(source / "a.arrow", pa.schema({"image": pa.binary()})) as writer:
        for _ in range(4):
            writer.write_batch(pa.record_batch({"image": [RANDOM.bytes(5000) for _ in range(400)]}))

    def settled_bytes(mount):
        """Nobody waits for these fetches, but they are queued before the reads of a file that is opened later."""
        (mount.path / "later").read_bytes()
        return mount.counts().bytes

    (source / "later").write_bytes(b"x")
    with mounted(source) as mount:
        with pa.memory_map(str(mount.path / "a.arrow")) as mapped:
            pa.ipc.open_stream(mapped).read_all()
        by_pyarrow = settled_bytes(mount)
    with mounted(source) as mount:
        dataset = f'dataset data {{ existing = "*.arrow"; storage.url = "{mount.path}" }}'
        phase = "phase p { read = data | samples | take(1); io = mmap; open = at_start }"
        (tmp_path / "w.wl").write_text(f"workload w {{ {dataset}; {phase} }}")
        wlrun("plan", "w.wl")
    with mounted(source) as mount:
        wlrun("exec", "w.wl")
        assert settled_bytes(mount) == pytest.approx(by_pyarrow, rel=0.05)
        (tmp_path / "disk.wl").write_text("storage disk { bandwidth = 1 GB/s }")
        simulated = wlrun("simulate", "w.wl", "--storage=disk.wl")["phases"][0]
        assert simulated["device_bytes"] == pytest.approx(by_pyarrow, rel=0.05)


def test_a_start_opens_megatrons_index_twice_and_reads_all_of_it(source, run):
    count = 1000
    (source / "web.bin").write_bytes(RANDOM.bytes(count * 20))
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, count, count + 1)
    arrays = [np.full(count, 10, "<i4"), np.arange(count, dtype="<i8") * 20, np.arange(count + 1, dtype="<i8")]
    index = header + b"".join(array.tobytes() for array in arrays)
    (source / "web.idx").write_bytes(index)
    plan, result = run(source, "*.bin", "read = data | samples | shuffle; workers = 2; io = mmap; open = at_start")
    assert plan["opens_per_epoch"] == result["opens"] == 3
    assert plan["index_bytes_per_epoch"] == result["overhead_bytes"] == 4096 + len(index)


def test_a_small_first_request_costs_the_server_as_many_reads_as_pillow_does(source, mounted, run):
    picture = io.BytesIO()
    Image.new("RGB", (64, 64)).save(picture, "jpeg", comment=RANDOM.bytes(62_000))
    for index in range(20):
        (source / f"{index}.jpg").write_bytes(picture.getvalue())
    with mounted(source) as mount:
        for path in mount.path.iterdir():
            Image.open(path).load()
        by_pillow = mount.counts().reads

    # Only the first command scans, so its reads must not enter the difference below.
    with mounted(source) as mount:
        run(mount.path, "*.jpg", "read = data")

    def reads(fields):
        with mounted(source) as mount:
            run(mount.path, "*.jpg", f"read = data; request = 64 KiB; epochs = 1; {fields}")
            one_epoch = mount.counts().reads
        with mounted(source) as mount:
            run(mount.path, "*.jpg", f"read = data; request = 64 KiB; epochs = 2; {fields}")
            return mount.counts().reads - one_epoch

    assert reads("first_request = 4 KiB") == by_pillow
