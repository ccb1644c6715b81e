"""A sample spans the arrays of an HDF5, npz or Zarr file as it does for a loader that uses the format's library."""

import json
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from conftest import checksum, wlrun


def write_hdf5(**settings):
    def write(folder, arrays):
        with h5py.File(folder / "a.h5", "w") as file:
            for name, values in arrays.items():
                file.create_dataset(name, data=values, **(settings if values.ndim else {}))

    return write


def write_zarr(version, **settings):
    def write(folder, arrays):
        group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=version)
        for rows, (name, values) in enumerate(arrays.items()):
            chunks = (2 + rows % 3, *values.shape[1:])[: values.ndim]
            shards = (2 * chunks[0], *chunks[1:]) if settings and chunks else None
            group.create_array(name, data=values, chunks=chunks, shards=shards, config={"write_empty_chunks": True})

    return write


WRITERS = {
    "hdf5": write_hdf5(),
    "hdf5_gzip": write_hdf5(compression="gzip"),
    "npz": lambda folder, arrays: np.savez(folder / "a.npz", **arrays),
    "npz_deflated": lambda folder, arrays: np.savez_compressed(folder / "a.npz", **arrays),
    "zarr_2": write_zarr(2),
    "zarr_sharded": write_zarr(3, sharded=True),
}


@pytest.fixture(params=WRITERS)
def write(request, existing):
    return lambda arrays: WRITERS[request.param](existing, arrays)


def noise(*shape, dtype="u1"):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def rows_of(*arrays):
    return [array[row : row + 1].tobytes() for array in arrays for row in range(len(array))]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def message(outcome):
    (error,) = outcome["errors"]
    return f"{error['message']} {error['help']}"


IMAGE, MASK, LABEL = noise(11, 12, 10, 3), noise(11, 12, 10), noise(11, dtype="i8")
SEGMENTATION = {"image": IMAGE, "extra/mask": MASK, "label": LABEL, "palette": noise(40, 3), "version": np.array(2)}


def test_a_sample_is_a_row_of_the_arrays_that_share_the_first_axis(existing, write):
    write(SEGMENTATION)
    full = existing.agrees(IMAGE, values=rows_of(IMAGE, MASK, LABEL))
    assert full["decoded_bytes"] == IMAGE.nbytes + MASK.nbytes + LABEL.nbytes
    found = existing.inspect()
    assert (found["files"], found["samples"], found["stored_bytes"]) == (1, 11, size_of(existing.folder))
    taken, left_out = found["notes"][:2]
    assert all(name in taken for name in ("image", "extra/mask", "label")) and "palette" in left_out

    cropped = existing.read("data | samples | slice(axis: 1, start: 2, count: 5) | slice(axis: 2, start: 1, count: 1)")
    assert cropped["checksum"] == checksum(rows_of(IMAGE[:, :, 2:7, 1:2], MASK[:, :, 2:7], LABEL))
    merged = existing.read("data | samples | shuffle | group(4) | coalesce(gap: 1 MiB)")
    assert (merged["samples"], merged["checksum"]) == (11, checksum(rows_of(IMAGE, MASK, LABEL)))


def test_globs_choose_arrays(existing, write):
    write(SEGMENTATION)
    chosen = existing.read(fields='arrays = ["/ima*", "extra"]')
    assert (chosen["samples"], chosen["checksum"]) == (11, checksum(rows_of(IMAGE, MASK)))
    small = existing.read(decode="full", fields='arrays = "palette"')
    assert (small["samples"], small["decoded_bytes"]) == (40, 120)

    for glob, meant in [("imgae", "`image`"), ("mask", "`extra/mask`"), ("nothing*", "`label`")]:
        refusal = message(existing.run("read = data", fields=f'arrays = ["image", "{glob}"]', status=2))
        assert f"`{glob}`" in refusal and meant in refusal
    assert "40 rows" in message(existing.run("read = data", fields='arrays = ["image", "palette"]', status=2))


def test_a_file_that_is_one_sample_takes_all_its_arrays(existing, write):
    write({"image": IMAGE, "palette": noise(40, 3)})
    phase = existing.read("data | samples", fields="samples_per_file = 1")
    assert (phase["samples"], phase["checksum"]) == (1, checksum(rows_of(IMAGE, noise(40, 3))))


def test_a_group_for_each_sample(existing, write):
    lengths = {"demo_0": 5, "demo_2": 9, "demo_10": 3}
    images = {f"data/{name}/obs/rgb": noise(steps, 8, 8) for name, steps in lengths.items()}
    actions = {f"data/{name}/actions": noise(steps, 7, dtype="f4") for name, steps in lengths.items()}
    write({**images, **actions, "mask/train": noise(2)})
    values = rows_of(*images.values(), *actions.values())
    existing.agrees([b""] * 3, values=values)
    named = existing.read("data | samples", fields='arrays = ["data/demo_*"]')
    assert (named["samples"], named["checksum"]) == (3, checksum(values))
    some = existing.read("data | samples | take(2)", "full", fields='arrays = ["data/demo_*/actions"]')
    assert some["decoded_bytes"] == (5 + 9) * 7 * 4


@pytest.mark.parametrize(
    ("shapes", "samples"),
    [
        ({f"image_{number}": (20 + number, 6) for number in range(9)}, 9),
        ({f"column_{number}": (20,) for number in range(120)}, 20),
        ({f"{level}": (512 >> level, 512 >> level) for level in range(9)}, 512),
        ({f"camera_{number}/rgb": (20, 6) for number in range(2)}, 20),
        ({"train/x": (50, 6), "validation/x": (20, 6), "test/x": (10, 6)}, 50),
        ({"a": (30, 10), "b": (30, 10), "wide": (5, 100)}, 30),
    ],
)
def test_the_default_is_what_a_loader_would_take(existing, shapes, samples):
    np.savez(existing / "a", **{name: noise(*shape) for name, shape in shapes.items()})
    assert existing.inspect()["samples"] == samples


def test_stored_bytes_decide_between_axes(existing):
    np.savez_compressed(existing / "a", zeros=np.zeros((1000, 100)), noise=noise(7, 1000))
    assert existing.inspect()["samples"] == 7


def test_an_unreadable_array_is_an_error_only_if_it_is_chosen(existing):
    np.savez(existing / "a", image=IMAGE)
    with zipfile.ZipFile(existing / "a.npz", "a", zipfile.ZIP_BZIP2) as file, file.open("odd.npy", "w") as member:
        np.save(member, LABEL)
    assert existing.read()["checksum"] == checksum(rows_of(IMAGE))
    assert "stored and deflated" in existing.inspect()["notes"][1]
    assert "`odd`" in message(existing.run("read = data", fields='arrays = ["odd"]', status=2))


@pytest.mark.parametrize("order", ["C", "F"])
def test_every_chosen_array_of_an_npz_file_has_its_crc_checked(existing, order):
    mask = np.asarray(MASK, order=order)
    np.savez(existing / "a", image=IMAGE, mask=mask)
    stored = bytearray((existing / "a.npz").read_bytes())
    stored[stored.index(mask.tobytes(order)) + 50] ^= 1
    (existing / "a.npz").write_bytes(stored)
    refusal = existing.run("read = data; decode = full", status=3)["errors"][0]["message"]
    assert "`mask`" in refusal and "CRC-32" in refusal
    assert existing.read(fields='arrays = "image"')["checksum"] == checksum(rows_of(IMAGE))


def test_large_arrays_are_read_in_turns(existing):
    arrays = {"image": noise(20, 1_000_000), "mask": noise(20, 600_000)}
    np.savez(existing / "a", **arrays)
    assert existing.read()["checksum"] == checksum(rows_of(*arrays.values()))
    listed = wlrun(existing.work, "plan", "w.wl", "--ops", "--data", existing.folder)
    offsets = [json.loads(line).get("offset") for line in listed.splitlines()]
    in_mask = [offset > 20_000_000 for offset in offsets if offset is not None]
    assert sum(before != after for before, after in zip(in_mask, in_mask[1:], strict=False)) >= 3


def test_plans_simulations_and_look_alikes_cover_all_arrays(existing, workload):
    arrays = {"image": noise(600, 900), "mask": noise(600, 300)}
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("image", data=arrays["image"], chunks=(1, 900))
        file.create_dataset("mask", data=arrays["mask"], chunks=(2, 300))
    assert existing.inspect()["sample_size"]["mean"] == 1200
    for stream, requests in [("data", 900), ("data | samples | shuffle", 1200)]:
        planned = existing.run(f"read = {stream}", command="plan")["phases"][0]
        assert (planned["bytes_per_epoch"], planned["requests_per_epoch"]) == (720_000, requests)
        ran = existing.read(stream, decode="none")
        assert (ran["bytes"], ran["requests"]) == (720_000, requests)
    flags = ["--data", existing.folder, "--set", "data.storage.bandwidth=1GB/s", "--format", "json"]
    assert json.loads(wlrun(existing.work, "simulate", "w.wl", *flags))["phases"][0]["bytes"] == 720_000
    body = existing.inspect("--synthetic")["block"].split("{", 1)[1].rsplit("}", 1)[0]
    assert workload(body).run("plan")["phases"][0]["bytes_per_epoch"] == 720_000


def test_blocks_split_a_file_of_several_arrays(existing):
    np.savez(existing / "a", image=IMAGE, mask=MASK)
    assert existing.read("data | blocks(1 kB)", decode="none")["bytes"] == size_of(existing.folder)
    assert "not one range" in message(existing.run("read = data | samples | blocks(100 B)", status=2))


def test_a_format_without_named_arrays_refuses_the_field(existing):
    np.save(existing / "a", IMAGE)
    assert "no named arrays" in message(existing.run("read = data", fields='arrays = "x"', status=2))


def test_numbered_cameras_are_parts_of_each_sample(existing):
    with h5py.File(existing / "a.h5", "w") as file:
        file["action"] = np.ones((40, 7))
        for camera in range(3):
            file[f"obs/camera_{camera}/rgb"] = np.ones((40, 8, 8, 3), np.uint8)
    phase = existing.read()
    assert (phase["samples"], phase["bytes"]) == (40, 40 * (7 * 8 + 3 * 192))


def test_a_sample_means_the_same_in_all_files(existing):
    for name, demos in [("a.h5", 2), ("b.h5", 3)]:
        with h5py.File(existing / name, "w") as file:
            for demo in range(demos):
                file[f"data/demo_{demo}/x"] = np.ones((40, 8))
    assert "a group in b.h5, but a row in a.h5" in existing.refusal()
    with pytest.raises(AssertionError, match="a group in b.h5, but a row in a.h5"):
        existing.read()
    assert existing.read(fields='arrays = ["data/demo_*"]')["samples"] == 5


def test_the_values_of_a_sparse_matrix_in_npz_are_not_taken_for_samples(existing):
    np.savez(existing / "a.npz", data=np.ones(300), indices=np.arange(300), indptr=np.arange(0, 301, 10))
    assert "sparse matrix" in existing.refusal()
    assert existing.read(fields="samples_per_file = 1")["samples"] == 1


def test_a_pickled_block_of_pandas_is_not_taken_for_a_row(existing):
    pd.DataFrame({"label": range(50), "text": [f"word {n} " * 500 for n in range(50)]}).to_hdf(
        existing / "a.h5", key="df"
    )
    assert "pandas pickled" in existing.refusal()
