"""`wlrun init` on folders as people have them. The expected counts are those that the folders were written with."""

import io
import json
import subprocess
import tarfile

import h5py
import numpy as np
import pyarrow as pa
import pytest
import safetensors.numpy
from conftest import WLRUN
from PIL import Image
from pyarrow import parquet

RANDOM = np.random.default_rng(0)


def at(folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def pictures(folder, *names):
    for name in names:
        for index in range(64):
            Image.new("RGB", (8, 8)).save(at(folder, name.format(index)))


def classes(folder):
    pictures(folder, "train/cat/{}.jpg", "train/dog/{}.jpg", "val/cat/{}.jpg")


def pairs(folder):
    pictures(folder, "images/{}.jpg", "masks/{}.png")


def pairs_in_splits(folder):
    pictures(folder, "train/img/{}.png", "train/labels/{}.png", "test/img/{}.png", "test/labels/{}.png")


def volumes(folder):
    for index in range(64):
        np.save(at(folder, f"{index}.npy"), np.zeros((4, 8, 8)))


def rows(folder):
    for index in range(2):
        np.save(at(folder, f"{index}.npy"), np.zeros((100, 8), np.float32))


def token_file(folder):
    RANDOM.integers(50_000, size=1025 * 384, dtype=np.uint16).tofile(at(folder, "train.bin"))
    RANDOM.integers(50_000, size=1025 * 20, dtype=np.uint16).tofile(at(folder, "val.bin"))


def token_arrays(folder):
    for index in range(2):
        np.save(at(folder, f"{index}.npy"), np.arange(1025 * 64, dtype=np.uint32))


def episodes(folder):
    with h5py.File(at(folder, "demos.h5"), "w") as file:
        for index in range(64):
            file[f"data/demo_{index}/obs"] = np.zeros((10 + index, 4))


def shards(folder):
    for shard in range(2):
        with tarfile.open(at(folder, f"{shard}.tar"), "w") as archive:
            for index in range(64):
                member = tarfile.TarInfo(f"{shard}_{index}.txt")
                member.size = 4
                archive.addfile(member, io.BytesIO(b"text"))


def lines(folder):
    at(folder, "a.jsonl").write_text((json.dumps({"text": "a"}) + "\n") * 3200)


def hub_table(folder):
    table = pa.table({"x": range(128), "text": ["a" * row for row in range(128)]})
    parquet.write_table(table, at(folder, "train-00000-of-00001.parquet"), row_group_size=30)


def spark_table(folder):
    for day in range(8):
        parquet.write_table(pa.table({"x": range(50)}), at(folder, f"day={day}/part-0.parquet"))


def init(folder, *arguments):
    environment = {"XDG_CACHE_HOME": str(folder / "cache")}
    return subprocess.run([WLRUN, "init", *arguments], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("write", "loader", "samples"),
    [
        (classes, "image_folder", 128),
        (pairs, "image_pairs", 64),
        (pairs_in_splits, "image_pairs", 64),
        (volumes, "npy", 64),
        (rows, "memmap", 200),
        (episodes, "hdf5", 64),
        (shards, "webdataset", 128),
        (lines, "hf_streaming", 3200),
        (hub_table, "hf_streaming", 128),
        (spark_table, "scan", 400),
    ],
)
def test_the_usual_loader_reads_each_sample_once(tmp_path, wlrun, write, loader, samples):
    write(tmp_path / "data")
    assert f"the loader `{loader}`" in init(tmp_path, "data").stdout
    settings = ["--set=train.batch=2", "--set=train.compute=10 us", "--set=train.steps=5000", "--set=train.epochs=2"]
    for workers in [0, 2]:
        result = wlrun("exec", "workload.wl", *settings, f"--set=train.workers={workers}", statuses=(0, 1))
        (train,) = (phase for phase in result["phases"] if phase["name"] == "train")
        assert train["samples"] == 2 * samples
    (tmp_path / "disk.wl").write_text("storage disk { bandwidth = 1 GB/s }")
    simulated = wlrun("simulate", "workload.wl", "--storage=disk.wl", *settings, statuses=(0, 1))
    assert simulated["phases"][-1 if loader != "image_pairs" else 1]["samples"] == 2 * samples


@pytest.mark.parametrize(("write", "windows"), [(token_file, 384), (token_arrays, 128)])
def test_nanogpt_draws_more_windows_than_the_files_hold(tmp_path, wlrun, write, windows):
    write(tmp_path / "data")
    assert "the loader `nanogpt`" in init(tmp_path, "data").stdout
    assert wlrun("plan", "workload.wl")["datasets"][0]["samples"] == windows
    settings = ["--set=train.batch=2", "--set=train.compute=10 us", "--set=train.steps=500", "--set=train.epochs=2"]
    for workers in [0, 2]:
        result = wlrun("exec", "workload.wl", *settings, f"--set=train.workers={workers}", statuses=(0, 1))
        assert result["phases"][0]["samples"] == 2 * 500 * 2
    (tmp_path / "disk.wl").write_text("storage disk { bandwidth = 1 GB/s }")
    simulated = wlrun("simulate", "workload.wl", "--storage=disk.wl", *settings, statuses=(0, 1))
    assert simulated["phases"][0]["samples"] == 2 * 500 * 2


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_weights_are_loaded_and_not_trained_on(tmp_path, wlrun, name):
    at(tmp_path, "data/config.json").write_text("{}")
    at(tmp_path, "data/training_args.bin").write_bytes(bytes(5000))
    at(tmp_path, "data/optimizer.pt").write_bytes(bytes(130_000))
    tensors = {f"layer{index}": np.zeros((64, 64), np.float32) for index in range(4)}
    if name.endswith(".bin"):
        # `torch.save` writes a ZIP file.
        with (tmp_path / "data" / name).open("wb") as file:
            np.savez(file, **tensors)
    else:
        safetensors.numpy.save_file(tensors, tmp_path / "data" / name)
    assert "the loader `weights`" in init(tmp_path, "data").stdout
    (load,) = wlrun("exec", "workload.wl")["phases"]
    assert (load["name"], load["au"]) == ("load", None)
    assert load["bytes"] + load["overhead_bytes"] == (tmp_path / "data" / name).stat().st_size


def test_a_named_loader_replaces_the_usual_one(tmp_path, wlrun):
    rows(tmp_path / "data")
    assert "the loader `npy`" in init(tmp_path, "data", "--loader", "npy").stdout
    assert wlrun("plan", "workload.wl")["phases"][-1]["samples_per_epoch"] == 2


@pytest.mark.parametrize(
    ("loader", "message"), [("imagefolder", "did you mean `image_folder`?"), ("image_pairs", "reads two datasets")]
)
def test_a_loader_that_cannot_apply_writes_nothing(tmp_path, loader, message):
    rows(tmp_path / "data")
    ran = init(tmp_path, "data", "--loader", loader)
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr
    assert not (tmp_path / "workload.wl").exists()


def test_a_table_can_be_one_sample(tmp_path, wlrun):
    spark_table(tmp_path / "data")
    assert init(tmp_path, "data", "--loader", "npy").returncode == 0
    assert wlrun("exec", "workload.wl", "--set=train.compute=1 ms", statuses=(0, 1))["phases"][-1]["samples"] == 8


def samples_read(tmp_path, wlrun):
    """The samples of each phase that reads, in one epoch of the workload that `init` writes."""
    ran = init(tmp_path, "data")
    assert ran.returncode == 0, ran.stderr
    result = wlrun("exec", "workload.wl", "--set=train.batch=1", "--set=train.compute=10 us", statuses=(0, 1))
    return [phase["samples"] for phase in result["phases"] if phase["name"] != "index"]


@pytest.mark.parametrize(
    ("taken", "left_out"),
    [
        (["images/train/a/{}.jpg"], ["images/val/a/{}.jpg"]),
        (["en/train/{}.jpg", "de/train/{}.jpg"], ["en/test/{}.jpg", "de/Validation/{}.jpg"]),
        (["train2017/{}.jpg"], ["val2017/{}.jpg", "unlabeled2017/{}.jpg"]),
        (["a [1],/split=train/{}.jpg"], ["a [1],/split=test/{}.jpg"]),
        (["train/val/{}.jpg", "train/train/{}.jpg"], ["val/train/{}.jpg"]),
        (["pretrain_train_{}.jpg"], ["pretrain_val_{}.jpg"]),
        (["{}_pretrain.jpg"], ["{}_val_pretrain.jpg"]),
        (["bullet_train/{}.jpg", "test_tube/{}.jpg", "cat/{}.jpg"], []),
        (["train/{}.jpg", "truck/{}.jpg"], []),
    ],
)
def test_only_the_training_split_is_read(tmp_path, wlrun, taken, left_out):
    pictures(tmp_path / "data", *taken, *left_out)
    assert samples_read(tmp_path, wlrun) == [64 * len(taken)]
    assert ("the glob takes the split `train`" in (tmp_path / "workload.wl").read_text()) == bool(left_out)


@pytest.mark.parametrize("layout", ["{side}/{split}/{{}}.png", "{split}_{side}/{{}}.png", "{side}/{split}_{{}}.png"])
def test_pairs_leave_out_the_other_splits(tmp_path, wlrun, layout):
    names = [layout.format(side=side, split=split) for side in ["images", "masks"] for split in ["train", "val"]]
    pictures(tmp_path / "data", *names)
    assert samples_read(tmp_path, wlrun) == [64, 64, 64]


def test_a_split_that_cannot_be_told_apart_is_mentioned(tmp_path):
    for name in ["books", "wiki", "test"]:
        at(tmp_path, f"data/{name}.jsonl").write_text('{"text": "a"}\n' * 10)
    assert init(tmp_path, "data").returncode == 0
    assert "such as test.jsonl, which may be for validation" in (tmp_path / "workload.wl").read_text()


@pytest.mark.parametrize(
    ("shapes", "samples"),
    [
        ({"X": (100, 16), "y": (100,)}, [100] * 3),
        ({"image": (100, 4, 4), "depth": (100, 4), "y": (100,)}, [100] * 4),
        ({"X_train": (100, 16), "y_train": (100,), "X_test": (30, 16), "y_test": (30,)}, [100] * 3),
        ({"X_0": (70, 16), "X_1": (30, 16), "y_0": (70,), "y_1": (30,)}, [100] * 3),
        ({"arr_0": (100, 16), "arr_1": (100,)}, [100] * 3),
        ({"inputs": (100, 16), "targets": (100, 16)}, [100] * 3),
        ({"cats": (100, 16), "dogs": (100, 16)}, [200]),
        ({"X": (100, 16), "classes": (10, 2)}, [110]),
    ],
)
def test_arrays_with_equally_many_rows_are_parts_of_a_sample(tmp_path, wlrun, shapes, samples):
    for name, shape in shapes.items():
        np.save(at(tmp_path, f"data/{name}.npy"), np.zeros(shape))
    assert samples_read(tmp_path, wlrun) == samples


def test_hdf5_files_can_be_parts_of_a_sample(tmp_path, wlrun):
    for name, shape in [("X", (100, 16)), ("y", (100,))]:
        with h5py.File(at(tmp_path, f"data/{name}.h5"), "w") as file:
            file["values"] = np.zeros(shape)
    assert samples_read(tmp_path, wlrun) == [100] * 3


@pytest.mark.parametrize("files", [1, 2, 4, 7])
def test_a_scan_of_few_files_has_an_au(tmp_path, wlrun, files):
    for index in range(files):
        parquet.write_table(pa.table({"x": range(50)}), at(tmp_path, f"data/part-{index}.parquet"), row_group_size=30)
    init(tmp_path, "data")
    assert wlrun("exec", "workload.wl", "--set=train.compute=1 ms", statuses=(0, 1))["phases"][-1]["au"] is not None
    one_step = wlrun("exec", "workload.wl", f"--set=ranks={files}", "--set=train.batch=50", statuses=(1,))["headline"]
    assert ("Lower `ranks` or `train.batch`" if files > 1 else "Lower `train.batch`") in one_step


def test_slow_read_around_is_not_blamed_on_a_cache(tmp_path, wlrun):
    at(tmp_path, "data/train.bin").write_bytes(b"to" * 100_000_000)
    init(tmp_path, "data")
    # Windows of 8 MiB soon fetch all 200 MB, which takes 10 s. The 50 steps compute for 2.5 s.
    storage = ["--set=data.storage.bandwidth=20 MB/s", "--set=data.storage.read_ahead=8 MiB"]
    (train,) = wlrun("simulate", "workload.wl", *storage, statuses=(1,))["phases"]
    assert train["cached_share"] > 0.5
    assert train["diagnosis"]["cause"] == "bandwidth"
    assert train["stalled_seconds"] == 0


def test_masks_that_do_not_pair_up_are_named(tmp_path):
    pictures(tmp_path / "data", "images/{}.jpg", "masks/{}.png")
    Image.new("RGB", (8, 8)).save(tmp_path / "data/masks/stray.png")
    assert init(tmp_path, "data").returncode == 0
    assert "look like masks" in (tmp_path / "workload.wl").read_text()
