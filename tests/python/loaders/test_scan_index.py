"""The cached index of a scan, judged by the requests that reach a file system."""

import io
import json
import os
import stat

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr
from PIL import Image

FOLDERS = 4
FILES = 200
# `plan` looks up this many files, and a scan that does not decode opens this many images.
SAMPLED_FILES = 32
OPENED_IMAGES = 8
# The mount's root is looked up a few times.
SPARE_LOOKUPS = 6


def workload(tmp_path, glob, phase="read = data"):
    source = f'workload w {{ dataset data {{ existing = "{glob}" }}; phase p {{ {phase}; cache = keep }} }}'
    (tmp_path / "w.wl").write_text(source)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def images(tmp_path, data):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "jpeg")
    for number in range(FILES):
        path = data / f"{number % FOLDERS}/{number:03}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(picture.getvalue())
    workload(tmp_path, "**/*.jpg")
    return data


@pytest.fixture
def on_new_mount(mounted, wlrun, data):
    """Runs a command with no name cached, and returns its JSON and the server's counts."""

    def run(command, *flags, **more):
        with mounted(data) as mount:
            return wlrun(command, "w.wl", "--data", mount.path, *flags, **more), mount.counts()

    return run


def planned(output):
    return output["datasets"][0]["files"], output["phases"][0]["bytes_per_epoch"]


def on_disk(folder, glob):
    sizes = [path.stat().st_size for path in folder.rglob(glob)]
    return len(sizes), sum(sizes)


def test_a_second_plan_looks_only_at_the_folders_and_a_few_files(images, on_new_mount):
    first, counts = on_new_mount("plan")
    assert planned(first) == on_disk(images, "*.jpg")
    assert counts.lookups >= FILES
    assert 0 < counts.opens <= 2 * OPENED_IMAGES
    second, counts = on_new_mount("plan", "--set", "p.workers=3", "--set", "ranks=1")
    assert planned(second) == planned(first)
    assert (counts.opens, counts.listings, counts.reads) == (0, 0, 0)
    # A forced check of a new name takes a lookup and then a request for its attributes.
    assert counts.lookups <= 2 * (FOLDERS + SAMPLED_FILES) + SPARE_LOOKUPS


def test_a_run_with_an_index_touches_only_the_files_that_it_reads(tmp_path, images, on_new_mount):
    workload(tmp_path, "**/*.jpg", "read = data | take(1)")
    on_new_mount("plan")
    _, counts = on_new_mount("exec")
    assert counts.listings == 0
    assert counts.lookups <= 2 * FOLDERS + 1 + SPARE_LOOKUPS


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", data=rows, chunks=(2, 50), compression="gzip")
        file["label"] = np.arange(len(rows))


def write_arrow(path, rows):
    words = pa.array(["a", "b"] * (len(rows) // 2)).dictionary_encode()
    table = pa.table({"tokens": rows.tolist(), "word": words})
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table, max_chunksize=4)


def write_zarr(path, rows):
    zarr.create_array(path, data=rows, chunks=(2, 50))


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps({"text": "x" * int(row[0])}) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("extension", "write"), [("h5", write_hdf5), ("arrow", write_arrow), ("zarr", write_zarr), ("jsonl", write_jsonl)]
)
def test_the_layouts_come_from_the_index(tmp_path, data, on_new_mount, extension, write):
    for number in range(3):
        write(data / f"{number}.{extension}", np.arange(1000).reshape(10, 100))
    workload(tmp_path, f"*.{extension}", "read = data | samples | shuffle")
    first, counts = on_new_mount("plan")
    assert first["phases"][0]["samples_per_epoch"] == 30
    assert counts.opens >= 3
    second, counts = on_new_mount("plan")
    assert second == first
    assert (counts.opens, counts.listings) == (0, 0)


@pytest.mark.parametrize("change", ["add", "remove", "replace", "add a folder"])
def test_a_changed_folder_is_scanned_again(images, on_new_mount, change):
    on_new_mount("plan")
    old = images / "1/005.jpg"
    longer = old.read_bytes() + b"more"
    if change in ("remove", "replace"):
        old.unlink()
    if change != "remove":
        new = {"add": images / "1/new.jpg", "replace": old, "add a folder": images / "1/deeper/new.jpg"}[change]
        new.parent.mkdir(exist_ok=True)
        new.write_bytes(longer)
    assert planned(on_new_mount("exec")[0]["plan"]) == on_disk(images, "*.jpg")


def test_a_new_file_that_the_glob_leaves_out_costs_no_open(images, on_new_mount):
    on_new_mount("plan")
    (images / "notes.txt").write_text("hello")
    assert on_new_mount("plan")[1].opens == 0
    assert on_new_mount("plan")[1].listings == 0


@pytest.mark.parametrize("appended", [b"", b"more"])
def test_a_file_that_was_edited_in_place_fails_one_run(images, on_new_mount, appended):
    on_new_mount("plan")
    edited = images / "1/005.jpg"
    edited.write_bytes(edited.read_bytes() + appended)
    (error,) = on_new_mount("exec", statuses=(3,))[0]["errors"]
    assert error["code"] == "changed_file"
    assert "1/005.jpg" in error["message"]
    assert on_new_mount("exec")[0]["phases"][0]["bytes"] == on_disk(images, "*.jpg")[1]


def test_on_a_local_disk_an_edited_file_leads_to_a_scan(images, wlrun):
    wlrun("plan", "w.wl", "--data", images)
    with (images / "1/005.jpg").open("ab") as file:
        file.write(b"more")
    assert wlrun("exec", "w.wl", "--data", images)["phases"][0]["bytes"] == on_disk(images, "*.jpg")[1]


def test_a_manifest_that_was_edited_in_place_is_read_again(tmp_path, data, on_new_mount):
    def keep(*names):
        (data / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))

    for name in ("a.arrow", "b.arrow"):
        write_arrow(data / name, np.arange(8).reshape(4, 2))
    (data / "dataset_info.json").write_text("{}")
    workload(tmp_path, "*.arrow")
    keep("a.arrow")
    assert planned(on_new_mount("plan")[0])[0] == 1
    keep("a.arrow", "b.arrow")
    assert planned(on_new_mount("exec")[0]["plan"])[0] == 2


def test_an_index_holds_no_values_of_a_dictionary(tmp_path, data, wlrun):
    table = pa.table({"word": pa.array(["a private word", "another"]).dictionary_encode()})
    with pa.ipc.new_stream(str(data / "a.arrow"), table.schema) as stream:
        stream.write_table(table)
    for decode in ("none", "none", "full", "full"):
        workload(tmp_path, "*.arrow", f"read = data | samples; decode = {decode}")
        assert wlrun("exec", "w.wl", "--data", data)["phases"][0]["samples"] == 2
    stored = b"".join(path.read_bytes() for path in (tmp_path / "cache").rglob("*.scan"))
    assert b"a.arrow" in stored
    assert b"private" not in stored


def test_a_damaged_or_unwritable_cache_only_means_a_scan(tmp_path, images, wlrun):
    expected = on_disk(images, "*.jpg")
    wlrun("plan", "w.wl", "--data", images)
    folder = tmp_path / "cache/wlrun/scans"
    index = max(folder.iterdir(), key=os.path.getsize)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, index)] == [0o700, 0o600]
    sound = index.read_bytes()
    for damaged in (b"", sound[: len(sound) // 2], sound[:-6] + bytes([sound[-6] ^ 1]) + sound[-5:]):
        index.write_bytes(damaged)
        assert planned(wlrun("plan", "w.wl", "--data", images)) == expected
        assert index.read_bytes() == sound
    folder.rename(tmp_path / "moved")
    folder.write_text("a file where the folder should be")
    assert planned(wlrun("plan", "w.wl", "--data", images)) == expected


def test_the_cache_is_bounded_and_never_among_the_data(tmp_path, images, wlrun):
    assert planned(wlrun("plan", "w.wl", "--data", tmp_path)) == on_disk(images, "*.jpg")
    assert not (tmp_path / "cache").exists()
    folder = tmp_path / "cache/wlrun/scans"
    folder.mkdir(parents=True)
    with (folder / "old.scan").open("wb") as file:
        file.truncate(2 << 30)
    os.utime(folder / "old.scan", (0, 0))
    wlrun("plan", "w.wl", "--data", images)
    assert not (folder / "old.scan").exists()
    assert list(folder.iterdir())


def test_the_check_of_an_index_leaves_the_folders_of_chunks_uncached(tmp_path, data, on_new_mount):
    # The array has a folder for each of its 100 rows of chunks.
    write_zarr(data / "rows.zarr", np.ones((200, 100), dtype=np.float32))
    workload(tmp_path, "*.zarr", "read = data | chunks | take(1)")
    _, counts = on_new_mount("plan")
    assert counts.lookups >= 100
    _, counts = on_new_mount("exec")
    assert counts.listings == 0
    assert counts.lookups <= 20
