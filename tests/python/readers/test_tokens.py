"""`sample_size` cuts files of tokens into the sequences that NumPy's `reshape` gives."""

import h5py
import numpy as np
import pytest
import safetensors
import zarr
from conftest import checksum, wlrun

TOKENS = np.random.default_rng(3).integers(0, 500, 10_037).astype(np.uint16)
SEQUENCES = TOKENS[:10_000].reshape(100, 100)


def hdf5(**settings):
    def write(folder):
        with h5py.File(folder / "a.h5", "w") as file:
            file.create_dataset("tokens", data=TOKENS, **settings)

    return write


WRITERS = {
    "raw": lambda folder: TOKENS.tofile(folder / "a.bin"),
    "npy": lambda folder: np.save(folder / "a", TOKENS),
    "npz": lambda folder: np.savez(folder / "a", TOKENS),
    "npz deflated": lambda folder: np.savez_compressed(folder / "a", TOKENS),
    "hdf5": hdf5(),
    "hdf5 chunked": hdf5(chunks=(333,)),
    "hdf5 small compressed chunks": hdf5(chunks=(64,), compression="gzip"),
    "zarr": lambda folder: zarr.create_array(folder / "a.zarr", data=TOKENS, chunks=(1024,)),
    "zarr aligned": lambda folder: zarr.create_array(folder / "a.zarr", data=TOKENS, chunks=(500,), shards=(2000,)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_tokens_are_cut_into_sequences(existing, kind):
    WRITERS[kind](existing)
    fields = f"format = {kind.split()[0]}; sample_size = 200 B"
    assert existing.agrees(SEQUENCES, fields=fields)["decoded_bytes"] == SEQUENCES.nbytes
    assert existing.run("read = data", fields=fields, command="plan")["datasets"][0]["tail_bytes"] == 74


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "raw"])
@pytest.mark.parametrize(("start", "count"), [(7, 60), (95, 5)])
def test_a_slice_keeps_part_of_each_sequence(existing, kind, start, count):
    WRITERS[kind](existing)
    kept = SEQUENCES[:, start : start + count]
    for units in ("data", "data | samples | shuffle", "data | chunks"):
        stream = f"{units} | slice(axis: 0, start: {start}, count: {count})"
        phase = existing.read(stream, fields="sample_size = 200 B")
        assert (phase["samples"], phase["checksum"]) == (100, checksum(row.tobytes() for row in kept))
        if kind in ("npy", "hdf5 chunked"):
            assert (phase["bytes"], phase["over_read_bytes"]) == (kept.nbytes, 0)
        assert phase["bytes"] <= kept.nbytes


def test_a_slice_cuts_each_array_of_a_sequence(existing):
    mask = (TOKENS % 2).astype(np.uint8)
    with h5py.File(existing / "a.h5", "w") as file:
        file.create_dataset("tokens", data=TOKENS, chunks=(333,), compression="gzip")
        file.create_dataset("mask", data=mask, chunks=(70,))
    rows = [*SEQUENCES[:, 7:67], *mask[:10_000].reshape(100, 100)[:, 7:67]]
    for units in ("data", "data | samples"):
        phase = existing.read(f"{units} | slice(axis: 0, start: 7, count: 60)", fields="sample_size = 300 B")
        assert (phase["samples"], phase["checksum"]) == (100, checksum(row.tobytes() for row in rows))


def test_the_plan_says_what_is_left_out(existing):
    TOKENS.tofile(existing / "a.bin")
    TOKENS[:10].tofile(existing / "b.bin")
    phase = existing.read("data | samples", decode="none", fields="format = raw; sample_size = 200 B")
    assert (phase["samples"], phase["requests"], phase["bytes"], phase["overhead_bytes"]) == (100, 100, 20_000, 0)
    assert "94 B at the end of 2 files" in wlrun(existing.work, "plan", "w.wl", "--data", existing.folder)


def test_a_sample_takes_equally_many_elements_of_each_array(existing):
    mask = (TOKENS % 2).astype(np.uint8)
    np.savez(existing / "a", tokens=TOKENS, mask=mask)
    existing.agrees(SEQUENCES, values=[*SEQUENCES, *mask[:10_000].reshape(100, 100)], fields="sample_size = 300 B")


@pytest.mark.parametrize(
    ("values", "fields", "reason"),
    [
        (TOKENS, "sample_size = 201 B", "not a multiple of the 2 B"),
        (SEQUENCES, "sample_size = 200 B", "arrays of one axis"),
        (TOKENS, "sample_size = uniform(2 B, 8 B)", "random sizes"),
        (TOKENS, "sample_size = 200 B; samples_per_file = 100", "beside `sample_size`"),
        (TOKENS, "sample_size = 200 B; format = csv", "say where their samples lie"),
    ],
)
def test_what_cannot_be_cut_is_refused(existing, values, fields, reason):
    np.save(existing / "a", values)
    assert reason in existing.run("read = data", fields=fields, status=2)["errors"][0]["message"]


def test_bfloat16_is_finite_and_has_its_name_in_safetensors(workload, existing):
    (path,) = workload("format = safetensors; samples_per_file = 3; shape = [500, 7]; type = bfloat16").generate()
    tensors = [tensor for _, tensor in safetensors.deserialize(path.read_bytes())]
    assert [(tensor["dtype"], tensor["shape"]) for tensor in tensors] == [("BF16", [500, 7])] * 3
    # A bfloat16 is the upper half of a float32.
    values = (np.frombuffer(b"".join(tensor["data"] for tensor in tensors), "<u2").astype("<u4") << 16).view("<f4")
    assert np.isfinite(values).all() and len(set(values)) > 5000
    (existing / "a.safetensors").write_bytes(path.read_bytes())
    assert existing.inspect()["type"] == "bfloat16"
    assert existing.read()["checksum"] == checksum(tensor["data"] for tensor in tensors)


@pytest.mark.parametrize("extension", ["npy", "npz", "hdf5", "zarr", "parquet", "arrow", "mds"])
def test_formats_without_bfloat16_refuse_it(workload, extension):
    refused = workload(f"format = {extension}; shape = [4]; type = bfloat16").run("plan", status=2)
    assert "has no `bfloat16`" in refused["errors"][0]["message"]
