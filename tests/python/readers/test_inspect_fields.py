"""`inspect` and `init` take the fields that say what a sample is, and print a dataset that has them."""

import json
import re
import shlex

import h5py
import numpy as np
import pytest
from conftest import wlrun

TOKENS = np.arange(10_037, dtype=np.uint16)


def write_arrays(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file["image"] = np.ones((40, 300), "u1")
        file['my "{labels}"'] = np.ones((25, 100), "f4")
        file.create_dataset("tokens", data=TOKENS, chunks=(1000,))


def phase_of(existing, block):
    (existing.work / "b.wl").write_text(f"workload b {{\n{block}\nphase p {{ read = data; decode = verify }}\n}}")
    phase = json.loads(wlrun(existing.work, "exec", "b.wl", "--format", "json"))["phases"][0]
    return phase["samples"], phase["bytes"]


@pytest.mark.parametrize(
    ("write", "fields", "samples", "size"),
    [
        (lambda folder: TOKENS.tofile(folder / "a.bin"), ["sample_size=100 * 2 B"], 100, 200),
        (lambda folder: TOKENS.tofile(folder / "a.xyz"), ["format=raw", "data.samples_per_file=2"], 2, 10_037),
        (lambda folder: np.save(folder / "a", TOKENS), ["sample_size=1kB"], 20, 1000),
        (lambda folder: np.save(folder / "a", np.ones((9, 500))), ["samples_per_file=1"], 1, 36_000),
        (write_arrays, ['arrays=["image"]'], 40, 300),
        (write_arrays, [r'arrays=["my \"*"]'], 25, 400),
        (write_arrays, ['arrays="tokens"', "sample_size=500B"], 40, 500),
    ],
)
def test_the_block_and_the_look_alike_have_the_given_samples(existing, write, fields, samples, size):
    write(existing)
    flags = [f"--set={field}" for field in fields]
    found = existing.inspect(*flags)
    assert (found["samples"], found["bytes"]) == phase_of(existing, found["block"]) == (samples, samples * size)
    assert phase_of(existing, existing.inspect("--synthetic", *flags)["block"]) == (samples, samples * size)


def test_the_flags_in_an_error_work(existing):
    (existing / "a.csv").write_text("ann,rome\nbob,oslo\ncy,lima\n")
    counts = []
    for flag in re.findall("`(--set .*?)`", existing.error("ambiguous_data")["help"]):
        wlrun(existing.work, "init", existing.folder, *shlex.split(flag))
        counts.append(
            json.loads(wlrun(existing.work, "plan", "workload.wl", "--format=json"))["datasets"][0]["samples"]
        )
        (existing.work / "workload.wl").unlink()
    assert counts == [2, 3]


@pytest.mark.parametrize(
    ("field", "code"),
    [
        ("heder=true", "usage"),
        ("files=1", "usage"),
        ("header", "syntax"),
        ("header=7", "wrong_type"),
        ("header=true", "inapplicable"),
        ('arrays="x"', "inapplicable"),
        ("sample_size=3B", "inapplicable"),
        ("samples_per_file=5", "different_dataset"),
    ],
)
def test_a_field_that_does_not_fit_is_refused(existing, field, code):
    np.save(existing / "a", TOKENS)
    existing.error(code, "--set", field)
